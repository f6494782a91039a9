# shellcheck shell=bash
# The settings of a run, and its way to the cluster.

# Every object of a run has this name, or starts with it, and has this label.
RUN=replicator-test-$(od -An -N3 -tx1 /dev/urandom | tr -d ' ')
RUN_KEY=tenant-replicator.dev/test-run
# In seconds. A kubelet waits up to five minutes before it pulls again.
PATIENCE=${PATIENCE:-420}

say() {
  printf '%4ds  %s\n' "$SECONDS" "$*"
}

fail() {
  echo "test-cluster: $*" >&2
  exit 1
}

read_settings() {
  local name missing=()
  for name in CLUSTER_KUBECONFIG CLUSTER_CONTEXT IMAGE PRIVATE_IMAGE REGISTRY_USER REGISTRY_PASSWORD SET_PASSWORD; do
    [[ -n ${!name:-} ]] || missing+=("$name")
  done
  ((${#missing[@]} == 0)) ||
    fail "set ${missing[*]}, as docs/maintaining.md describes. KUBECONFIG and the current context are never used."
  [[ -f $CLUSTER_KUBECONFIG ]] || fail "CLUSTER_KUBECONFIG: $CLUSTER_KUBECONFIG is not a file"
  [[ ${IMAGE##*/} == *:* ]] || fail "IMAGE needs a tag"
  [[ $PRIVATE_IMAGE == */* ]] || fail "PRIVATE_IMAGE must start with its registry"
  for name in kubectl helm; do
    command -v "$name" >/dev/null || fail "$name is not installed: run make tools"
  done
  kube config get-contexts "$CLUSTER_CONTEXT" >/dev/null 2>&1 ||
    fail "$CLUSTER_KUBECONFIG has no context $CLUSTER_CONTEXT"
  # Helm would put these before the kubeconfig.
  unset "${!HELM_KUBE@}"
}

kube() {
  kubectl --kubeconfig "$CLUSTER_KUBECONFIG" --context "$CLUSTER_CONTEXT" "$@"
}

chart() {
  helm --kubeconfig "$CLUSTER_KUBECONFIG" --kube-context "$CLUSTER_CONTEXT" --namespace "$RUN" "$@"
}

# eventually WHAT COMMAND...
eventually() {
  local deadline=$((SECONDS + PATIENCE))
  until "${@:2}"; do
    ((SECONDS < deadline)) || fail "waited $PATIENCE s for $1"
    sleep 1
  done
}

# shows PATTERN JSONPATH ARGUMENT...: whether what `kubectl get` finds there matches.
shows() {
  [[ $(kube get "${@:3}" --output "jsonpath=$2" 2>/dev/null) =~ $1 ]]
}

# namespace NAME [TENANT]
namespace() {
  cat <<YAML
---
apiVersion: v1
kind: Namespace
metadata:
  name: $1
  labels: {$RUN_KEY: $RUN${2:+, capsule.clastix.io/tenant: $2}}
YAML
}

# store_login NAMESPACE NAME PASSWORD. The password stays out of kubectl's arguments.
store_login() {
  local auth config
  auth=$(printf '%s:%s' "$REGISTRY_USER" "$3" | base64 | tr -d '\n')
  config=$(printf '{"auths":{"%s":{"auth":"%s"}}}' "${PRIVATE_IMAGE%%/*}" "$auth" | base64 | tr -d '\n')
  kube apply --server-side --filename - >/dev/null <<YAML
apiVersion: v1
kind: Secret
metadata: {namespace: $1, name: $2}
type: kubernetes.io/dockerconfigjson
data: {.dockerconfigjson: $config}
YAML
}

set_password() {
  sh -c "$SET_PASSWORD \"\$1\"" sh "$1"
}
