#!/usr/bin/env bash
# release.sh FOLDER builds static binaries for this Linux machine, and puts an archive and its checksum in FOLDER.
set -euo pipefail
mkdir -p "${1:?which folder?}"
folder=$(cd "$1" && pwd) archive=lockstep-$(uname -m)-linux.tar.gz target=$(rustc --print host-tuple)
cd "$(dirname "$0")/.."

# With --target, the flag leaves build scripts and macros alone, which cannot be static.
RUSTFLAGS="-C target-feature=+crt-static" CARGO_PROFILE_RELEASE_STRIP=true \
  cargo build --locked --release --target "$target" -p lockstep -p lockstep-server
binaries=${CARGO_TARGET_DIR:-target}/$target/release
"$binaries/lockstep" check "cmd:exec '$binaries/lockstep-server' --listen {addr}"
tar -czf "$folder/$archive" LICENSE-* -C "$binaries" lockstep lockstep-server
cd "$folder"
sha256sum "$archive" >"$archive.sha256"
