#!/usr/bin/env bash
# hack/check-crds.sh BINARY FOLDER: fails if FOLDER is not what BINARY generates.
set -euo pipefail

generated=$(mktemp -d)
trap 'rm -rf "$generated"' EXIT
"$1" crds --write "$generated"
if ! diff -ru "$2" "$generated"; then
  echo "$2 is stale: run make crds" >&2
  exit 1
fi
