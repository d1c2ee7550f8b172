#!/usr/bin/env bash
# fuzz/run.sh SECONDS [TARGET...] fuzzes each target for that long. It needs cargo-fuzz, and no nightly.
set -euo pipefail
cd "$(dirname "$0")"
seconds=${1:?how many seconds a target?}
shift
for target in ${@:-$(ls seeds)}; do
  mkdir -p "corpus/$target"
  cargo fuzz run --sanitizer none --codegen-units 16 "$target" "corpus/$target" "seeds/$target" -- \
    -max_total_time="$seconds" -max_len=2048 -timeout=20 -rss_limit_mb=3072 -print_final_stats=1
done
