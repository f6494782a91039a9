# shellcheck shell=bash
# What a run asserts.

WORKLOADS=20

# The spec of a pod that needs the registry's password: a cached image would start without one.
pod_spec() {
  echo "{terminationGracePeriodSeconds: 0, imagePullSecrets: [${1:+"{name: $1}"}]," \
    "containers: [{name: app, image: '$PRIVATE_IMAGE', imagePullPolicy: Always}]}"
}

# pod NAMESPACE NAME [PULL-SECRET]
pod() {
  cat <<YAML
---
apiVersion: v1
kind: Pod
metadata: {namespace: $1, name: $2, labels: {$RUN_KEY: $RUN, from: pod}}
spec: $(pod_spec "${3:-}")
YAML
}

# deployment NAMESPACE NAME
deployment() {
  cat <<YAML
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: $1, name: $2}
spec:
  selector: {matchLabels: {from: deployment}}
  template:
    metadata: {labels: {$RUN_KEY: $RUN, from: deployment}}
    spec: $(pod_spec)
YAML
}

# start_pod NAMESPACE NAME [PULL-SECRET]
start_pod() {
  eventually "the account $1/default" shows default '{.metadata.name}' serviceaccount default --namespace "$1"
  pod "$@" | kube create --filename - >/dev/null
}

expect_to_run() {
  eventually "pod $1/$2 to run" shows Running '{.status.phase}' pod "$2" --namespace "$1"
}

expect_not_to_pull() {
  eventually "pod $1/$2 to pull or to fail" shows 'ErrImagePull|ImagePullBackOff|startedAt' \
    '{.status.containerStatuses[0].state}' pod "$2" --namespace "$1"
  shows Pending '{.status.phase}' pod "$2" --namespace "$1" ||
    fail "pod $1/$2 pulled $PRIVATE_IMAGE without the password, so this registry proves nothing"
}

wait_for_reason() {
  eventually "the resource to be Ready with the reason $1" shows "^True True $1\$" \
    "$(printf '{.status.conditions[?(@.type=="%s")].%s} ' Ready status PullSecretsAttached status)"'{.status.conditions[?(@.type=="PullSecretsAttached")].reason}' \
    globaltenantresources.capsule.clastix.io "$RUN"
}

# Prints the name of the pod that holds the Lease, and fails unless that pod exists.
leader() {
  local holder
  holder=$(kube --namespace "$RUN" get lease tenant-replicator.capsule.clastix.io --ignore-not-found \
    --output 'jsonpath={.spec.holderIdentity}')
  [[ -n $holder ]] && kube --namespace "$RUN" get pod "${holder%%_*}" --output name 2>/dev/null
}

check_handover() {
  local before after
  before=$(eventually "a leader" leader)
  kube --namespace "$RUN" rollout restart "deployment/$RUN-tenant-replicator" >/dev/null
  wait_for_rollout
  after=$(eventually "a new leader" leader)
  [[ $after != "$before" ]] || fail "$before still leads after a rolling restart"
  shows '^0 0$' '{.items[*].status.containerStatuses[0].restartCount}' pods --namespace "$RUN" ||
    fail "a controller crashed"
  say "ok: a rolling restart hands the Lease to a new pod"
}

attach_pull_secret() {
  kube create --filename - >/dev/null <<YAML
apiVersion: capsule.clastix.io/v1beta2
kind: Tenant
metadata: {name: $RUN, labels: {$RUN_KEY: $RUN}}
spec: {owners: [{kind: User, name: $RUN}]}
$(namespace "$RUN-tenant" "$RUN")
$(namespace "$RUN-control")
---
apiVersion: capsule.clastix.io/v1beta2
kind: GlobalTenantResource
metadata: {name: $RUN, labels: {$RUN_KEY: $RUN}}
spec:
  tenantSelector: {matchLabels: {$RUN_KEY: $RUN}}
  resources:
    - namespacedItems: [{apiVersion: v1, kind: Secret, namespace: $RUN, name: regcred, optional: false}]
      attachPullSecrets: {}
YAML
  if serves_mutating_policies; then
    wait_for_reason Admission
  else
    wait_for_reason ServiceAccounts
  fi
  eventually "the tenant's account" shows regcred '{.imagePullSecrets}' serviceaccount default --namespace "$RUN-tenant"
}

is_replicated() {
  [[ $(kube --namespace "$RUN-tenant" get secret regcred --output 'jsonpath={.data}') == \
    "$(kube --namespace "$RUN" get secret regcred --output 'jsonpath={.data}')" ]]
}

check_rotation() {
  local password
  start_pod "$RUN-tenant" before
  start_pod "$RUN-control" without
  expect_to_run "$RUN-tenant" before
  expect_not_to_pull "$RUN-control" without
  say "ok: a tenant's pod pulls the private image, and a pod outside the tenant cannot"

  password=$(od -An -N12 -tx1 /dev/urandom | tr -d ' ')
  # shellcheck disable=SC2034 # clean_up reads it.
  password_changed=true
  set_password "$password" || fail "SET_PASSWORD failed"
  store_login "$RUN" regcred "$password"
  store_login "$RUN-control" outdated "$REGISTRY_PASSWORD"
  eventually "the new password to be replicated" is_replicated
  start_pod "$RUN-tenant" after
  start_pod "$RUN-control" outdated outdated
  expect_to_run "$RUN-tenant" after
  expect_not_to_pull "$RUN-control" outdated
  say "ok: after a rotation a tenant's pod pulls, and a pod with the old password cannot"
  kube delete pods --all-namespaces --selector "$RUN_KEY=$RUN" >/dev/null
}

# A wrong password in the source, which verifyImages keeps from the copies.
check_bad_rotation() {
  local resource=globaltenantresources.capsule.clastix.io/$RUN password
  kube patch "$resource" --type merge --patch "{\"spec\": {\"rollout\": {\"verifyImages\": [\"$PRIVATE_IMAGE\"]}}}" >/dev/null
  eventually "the password in force to be verified" shows '^2 True $' \
    '{.status.observedGeneration} {.status.conditions[?(@.type=="Ready")].status} {.status.conditions[?(@.type=="NotVerified")].message}' "$resource"
  password=$(od -An -N12 -tx1 /dev/urandom | tr -d ' ')
  store_login "$RUN" regcred "$password"
  eventually "the registry to refuse the wrong password" shows 'answers 40[13]' \
    '{.status.conditions[?(@.type=="Ready")].message}' "$resource"
  start_pod "$RUN-tenant" meanwhile
  expect_to_run "$RUN-tenant" meanwhile
  say "ok: with a wrong password in the source, a tenant's pod still pulls"

  set_password "$password" || fail "SET_PASSWORD failed"
  eventually "the password to spread once the registry takes it" is_replicated
  kube patch "$resource" --type merge --patch '{"spec": {"rollout": null}}' >/dev/null
  say "ok: it spreads by itself once the registry has it too"
  kube delete pods --all-namespaces --selector "$RUN_KEY=$RUN" >/dev/null
}

# are_running FROM COUNT
are_running() {
  (($(kube get pods --all-namespaces --selector "$RUN_KEY=$RUN,from=$1" \
    --field-selector status.phase=Running --output name | wc -l) == $2))
}

is_refused_as_early() {
  [[ $(pod "$1" probe | kube create --dry-run=server --filename - 2>&1) == *"does not name the pull secret"* ]]
}

# An API server takes a moment to follow a new policy. A cordoned resource serves no new account,
# so a pod of a new namespace shows when it does.
wait_for_refusals() {
  local resource=globaltenantresources.capsule.clastix.io/$RUN generation
  generation=$(kube patch "$resource" --type merge --patch '{"spec":{"cordoned":true}}' --output 'jsonpath={.metadata.generation}')
  eventually "the cordon" shows "^$generation\$" '{.status.observedGeneration}' "$resource"
  namespace "$RUN-early" "$RUN" | kube create --filename - >/dev/null
  eventually "an early pod to be refused" is_refused_as_early "$RUN-early"
  kube patch "$resource" --type merge --patch '{"spec":{"cordoned":false}}' >/dev/null
  eventually "the cordon to end" shows regcred '{.imagePullSecrets}' serviceaccount default --namespace "$RUN-early"
}

# check_pods_with_their_namespaces REASON
check_pods_with_their_namespaces() {
  local reason=$1 index kind name errors refused=0 names=()
  wait_for_reason "$reason"
  [[ $reason == Admission ]] || wait_for_refusals
  for ((index = 0; index < WORKLOADS; index++)); do
    for kind in pod deployment; do
      name=$RUN-$(tr '[:upper:]' '[:lower:]' <<<"$reason")-$kind-$index
      names+=("$name")
      errors=$({ namespace "$name" "$RUN" && "$kind" "$name" app; } | kube create --filename - 2>&1) && continue
      # Kubernetes itself refuses a pod until its namespace has the default account.
      if [[ $errors == *'serviceaccount "default" not found'* ]]; then
        eventually "the account $name/default" shows default '{.metadata.name}' serviceaccount default --namespace "$name"
        errors=$(pod "$name" app | kube create --filename - 2>&1) && continue
      fi
      [[ $reason == ServiceAccounts && $errors == *"does not name the pull secret"* ]] || fail "$errors"
      refused=$((refused + 1))
    done
  done
  eventually "$WORKLOADS Deployments to run" are_running deployment "$WORKLOADS"
  eventually "every admitted Pod to run" are_running pod $((WORKLOADS - refused))
  say "ok: $reason: $WORKLOADS of $WORKLOADS Deployments and $((WORKLOADS - refused)) of $WORKLOADS Pods run;" \
    "$refused Pods were refused as too early"
  kube delete namespaces "${names[@]}" --timeout "${PATIENCE}s" >/dev/null
}
