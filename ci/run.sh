#!/usr/bin/env bash
# The whole CI run, on Debian with a Rust toolchain.
set -euo pipefail
cd "$(dirname "$0")/.."

# php-cli judges the codec. libclang-dev lets the `fdb` feature be checked.
packages=(php-cli libclang-dev)
if ! dpkg -s "${packages[@]}" >/dev/null 2>&1; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"
fi

cargo fmt --all --check
cargo check --workspace --all-targets --all-features --locked
cargo clippy --workspace --all-targets --all-features --locked -- -D warnings
cargo test --workspace
