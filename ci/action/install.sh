#!/usr/bin/env bash
# install.sh FOLDER puts `lockstep` in FOLDER/bin: the one at the URL in RELEASE if there is one, or else a new build.
set -euo pipefail
root=${1:?which folder?} source=$(cd "$(dirname "$0")/../.." && pwd)
archive=lockstep-$(uname -m)-$(uname -s | tr '[:upper:]' '[:lower:]').tar.gz
mkdir -p "$root/bin"
cd "$(mktemp -d)"

if [[ -z ${FEATURES?} ]] && curl -fsSL -O "${RELEASE?}/$archive" -O "$RELEASE/$archive.sha256" --fail-early 2>/dev/null; then
  sha256sum --check "$archive.sha256"
  exec tar -xzf "$archive" -C "$root/bin" lockstep
fi

if [[ $FEATURES == *fdb* ]] && command -v apt-get >/dev/null; then
  sudo=$(command -v sudo || true)
  $sudo apt-get update -qq
  $sudo apt-get install -y -qq --no-install-recommends libclang-dev
fi
# In a folder of its own, so that the job's other steps keep their Rust, or their lack of one.
export RUSTUP_HOME=$PWD/rustup CARGO_HOME=$PWD/cargo
curl --proto '=https' -fsSL https://sh.rustup.rs | sh -s -- -y -q --no-modify-path --profile minimal --default-toolchain 1.100
"$CARGO_HOME/bin/cargo" +1.100 install --locked --force --path "$source/conformance" --features "$FEATURES" --root "$root"
