#!/usr/bin/env bash
# Installs both binaries as a user would, and runs them outside the checkout.
#
#     ci/install.sh git|packages [OPTIONS FOR cargo install]
#
# `git` installs the last commit. Each way is a cold build of several minutes.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
way=${1:?say git or packages}
shift
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

case $way in
git)
  git clone --quiet "$checkout" "$scratch/repository"
  cargo install --root "$scratch" --locked --git "file://$scratch/repository" "$@" lockstep lockstep-server
  ;;
packages)
  cargo package --manifest-path "$checkout/Cargo.toml" --target-dir "$scratch" \
    --workspace --exclude lockstep-zoo --no-verify --quiet
  # The packages depend on each other through the registry, which does not have them.
  echo '[patch.crates-io]' >"$scratch/patch.toml"
  for package in "$scratch"/package/*.crate; do
    name=$(basename "${package%-[0-9]*}")
    mkdir "$scratch/$name"
    tar -xzf "$package" -C "$scratch/$name" --strip-components 1
    echo "$name.path = '$scratch/$name'" >>"$scratch/patch.toml"
  done
  for name in lockstep lockstep-server; do
    cargo install --root "$scratch" --config "$scratch/patch.toml" --path "$scratch/$name" "$@"
  done
  ;;
*)
  echo "say git or packages" >&2
  exit 2
  ;;
esac

mkdir "$scratch/elsewhere"
cd "$scratch/elsewhere"
export PATH=$scratch/bin:$PATH
lockstep check 'cmd:lockstep-server --listen {addr}' --filter basic,cas,generated/sequences
lockstep check-client --filter commands
lockstep chunks --filter spec
lockstep export kit
