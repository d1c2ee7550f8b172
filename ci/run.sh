#!/usr/bin/env bash
# The whole CI run, on Debian with a Rust toolchain.
set -euo pipefail
cd "$(dirname "$0")/.."

# php-cli judges the codec, chromium the report pages, and pytest the exported vectors.
# libclang-dev lets `fdb` be checked.
packages=(php-cli chromium python3-pytest libclang-dev)
if ! dpkg -s "${packages[@]}" >/dev/null 2>&1; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"
fi

# Nothing here is built twice, or debugged.
export CARGO_INCREMENTAL=0 CARGO_PROFILE_DEV_DEBUG=false
# The tests pass gigabytes through large buffers. Without this, glibc asks the kernel for each anew.
export MALLOC_MMAP_THRESHOLD_=33000000 MALLOC_TRIM_THRESHOLD_=1000000000

cargo fmt --all --check
cargo fmt --manifest-path fuzz/Cargo.toml --check
cargo check --workspace --all-targets --all-features --locked
cargo clippy --workspace --all-targets --all-features --locked -- -D warnings

# The container tests need an image of the server. With no registry, it is the binary, its libraries and `sleep`.
if docker info >/dev/null 2>&1; then
  cargo test --workspace --no-run
  server=$(realpath "${CARGO_TARGET_DIR:-target}/debug/lockstep-server")
  export LOCKSTEP_SERVER_IMAGE=lockstep-ci-server
  { echo "$server"; command -v sleep; ldd "$server" | grep -o '/[^ ]*'; } | tar -chPf - -T - |
    docker import -c "ENTRYPOINT [\"$server\"]" -c 'ENV LOCKSTEP_LISTEN=0.0.0.0:8008' - "$LOCKSTEP_SERVER_IMAGE"
fi
cargo test --workspace
