#!/usr/bin/env bash
# Installs the chart on a cluster with nodes, and checks what only a kubelet can show.
# docs/maintaining.md describes the variables.
set -euo pipefail
cd "$(dirname "$0")/../.."

# shellcheck source=hack/test-cluster/support.sh
. hack/test-cluster/support.sh
# shellcheck source=hack/test-cluster/installation.sh
. hack/test-cluster/installation.sh
# shellcheck source=hack/test-cluster/checks.sh
. hack/test-cluster/checks.sh

read_settings
refuse_a_cluster_in_use

trap clean_up EXIT
trap 'exit 130' INT TERM
install
check_handover
attach_pull_secret
check_rotation
check_bad_rotation
if serves_mutating_policies; then
  check_pods_with_their_namespaces Admission
  remove_mutating_policy
else
  say "SKIPPED: the mutating policy, since this cluster does not serve MutatingAdmissionPolicy"
fi
check_pods_with_their_namespaces ServiceAccounts
say "every check that ran has passed"
