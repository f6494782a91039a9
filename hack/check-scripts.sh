#!/usr/bin/env bash
# Checks the shell scripts, the workflows and the status page's JavaScript.
# A missing checker fails only under CI=true.
set -euo pipefail
cd "$(dirname "$0")/.."

# check PROGRAM ARGUMENT...
check() {
  if command -v "$1" >/dev/null; then
    "$@"
  else
    echo "*** SKIPPED: $1 is not installed ***" >&2
    [[ ${CI:-} != true ]]
  fi
}

page=(src/telemetry/page/*.js)
check shellcheck .ci/run config/*.sh hack/*.sh hack/test-cluster/*.sh
check actionlint .github/workflows/*.yaml
check biome lint --error-on-warnings "${page[@]}"
check tsc --noEmit --allowJs --checkJs --strict --target es2023 --module es2022 "${page[@]}"
