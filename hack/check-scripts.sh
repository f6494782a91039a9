#!/usr/bin/env bash
# Runs shellcheck on the project's scripts. Without shellcheck it fails only under CI=true.
set -euo pipefail
cd "$(dirname "$0")/.."

if ! command -v shellcheck >/dev/null; then
  echo "*** SKIPPED: shellcheck is not installed ***" >&2
  [[ ${CI:-} != true ]]
  exit
fi
find .ci config e2e hack -type f \( -name '*.sh' -o -path .ci/run \) -exec shellcheck {} +
