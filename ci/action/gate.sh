#!/usr/bin/env bash
# The gate of action.yml, whose inputs come in the environment.
set -euo pipefail

target=${TARGET?} adapter=${ADAPTER?} known_failures=${KNOWN_FAILURES?} report=${REPORT?}
read -r -d '' -a options <<<"${OPTIONS?}" || true
command=(lockstep "$SUITE")
# The server's own build may read these names.
unset SUITE TARGET ADAPTER KNOWN_FAILURES OPTIONS REPORT

# With neither, Lockstep would judge its own implementation, and the gate could never fail.
if [[ -z $target$adapter ]]; then
  echo "lockstep: the action needs a target, or an adapter" >&2
  exit 2
fi

mkdir -p -- "$report"
rm -f -- "$report"/{junit.xml,report.json,report.html,summary.md}
command+=("${options[@]}" --junit="$report/junit.xml" --json="$report/report.json")
command+=(--html="$report/report.html" --markdown="$report/summary.md")
[[ -z $known_failures ]] || command+=(--known-failures="$known_failures")
[[ -z $target ]] || command+=("$target")
[[ -z $adapter ]] || command+=(-- sh -c "$adapter")

status=0
"${command[@]}" || status=$?
[[ ! -f $report/summary.md ]] || cat -- "$report/summary.md" >>"$GITHUB_STEP_SUMMARY"
exit "$status"
