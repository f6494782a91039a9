#!/usr/bin/env bash
# Checks the shell scripts, the workflows and the status page's JavaScript.
set -euo pipefail
cd "$(dirname "$0")/.."

page=(src/telemetry/page/*.js)
shellcheck .ci/run config/*.sh hack/*.sh hack/test-cluster/*.sh
actionlint .github/workflows/*.yaml
biome lint --error-on-warnings "${page[@]}"
tsc --noEmit --allowJs --checkJs --strict --target es2023 --module es2022 "${page[@]}"
