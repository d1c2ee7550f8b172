#!/usr/bin/env bash
# Prints the action's cache key, and the name of its artifact.
set -euo pipefail
cd "$(dirname "$0")/../.."

digest=$({ echo "${FEATURES?}"; find Cargo.* ci conformance impl model vectors -type f -print0 | sort -z | xargs -0 shasum; } | shasum)
echo "cache=lockstep-${ImageOS:-$RUNNER_OS}-$RUNNER_ARCH-${digest%% *}"
# An artifact's name may hold none of these.
echo "artifact=$(printf %s "${REPORT?}" | tr '":<>|*?\r\n\\/' '[-*]')"
