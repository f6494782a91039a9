# shellcheck shell=bash
# What a run adds to the cluster, and its removal.

made_crds=()
password_changed=false

# The controller under test would act on other people's resources, and its guards on their namespaces.
refuse_a_cluster_in_use() {
  local found crds kind
  found=$(kube get deployments --all-namespaces --output name \
    --selector 'app.kubernetes.io/name in (tenant-replicator, capsule)')
  crds=$(kube get crds --output name)
  for kind in {globaltenantresources,tenantresources,tenants}.capsule.clastix.io ; do
    if [[ $crds == *"/$kind"* ]]; then
      found+=$'\n'$(kube get "$kind" --all-namespaces --output name)
    fi
  done
  [[ -z ${found//$'\n'/} ]] || fail "use a cluster without Capsule, tenant-replicator or their objects. This one has:"$'\n'"$found"
}

serves_mutating_policies() {
  local served
  served=$(kube api-resources --api-group admissionregistration.k8s.io --output name) || fail "cannot list the cluster's APIs"
  [[ $served == *mutatingadmissionpolicies* ]]
}

install() {
  local file existing
  for file in crds/*.yaml crds/standalone/*.yaml; do
    existing=$(kube get --filename "$file" --ignore-not-found --output name)
    if [[ -z $existing ]]; then
      kube create --filename "$file" >/dev/null
      made_crds+=("$file")
    fi
    eventually "$file to be served" shows True '{.status.conditions[?(@.type=="Established")].status}' --filename "$file"
  done
  namespace "$RUN" | kube create --filename - >/dev/null
  kube label namespace "$RUN" pod-security.kubernetes.io/enforce=restricted >/dev/null
  # It is the source to replicate, and lets IMAGE be in the private registry too.
  store_login "$RUN" regcred "$REGISTRY_PASSWORD"
  chart install "$RUN" config/chart --set 'imagePullSecrets[0].name=regcred' \
    --set-string "image.repository=${IMAGE%:*},image.tag=${IMAGE##*:}" >/dev/null
  wait_for_rollout
  say "ok: both pods are Ready, with in-cluster credentials"
}

wait_for_rollout() {
  kube --namespace "$RUN" rollout status "deployment/$RUN-tenant-replicator" --timeout "${PATIENCE}s" >/dev/null
  eventually "two Ready pods and no other" shows '^True True$' \
    '{.items[*].status.conditions[?(@.type=="Ready")].status}' pods --namespace "$RUN"
}

remove_mutating_policy() {
  chart upgrade "$RUN" config/chart --reuse-values \
    --set pullSecrets.mutatingPolicy=false >/dev/null
  wait_for_rollout
}

describe_failure() {
  kube get globaltenantresources.capsule.clastix.io "$RUN" --output 'jsonpath={.status.conditions}{"\n"}'
  kube get pods --all-namespaces | grep -E "^(NAMESPACE|$RUN)"
  kube --namespace "$RUN" logs --selector "app.kubernetes.io/instance=$RUN" --prefix --tail 30
}

clean_up() {
  local status=$? file ours=(--selector "$RUN_KEY=$RUN" --timeout "${PATIENCE}s")
  set +e
  ((status == 0)) || describe_failure >&2
  if $password_changed; then
    set_password "$REGISTRY_PASSWORD" || status=1
  fi
  # A controller that never ran set no finalizer. One that broke later leaves it to us.
  if ! kube delete globaltenantresources.capsule.clastix.io --selector "$RUN_KEY=$RUN" --timeout 60s >/dev/null; then
    status=1
    kube patch globaltenantresources.capsule.clastix.io "$RUN" --type merge --patch '{"metadata":{"finalizers":null}}'
  fi
  chart uninstall "$RUN" --ignore-not-found >/dev/null || status=1
  kube delete namespaces,tenants.capsule.clastix.io "${ours[@]}" >/dev/null || status=1
  kube delete clusterrole "$RUN-tenant-replicator-attach-rules" --ignore-not-found >/dev/null || status=1
  for file in ${made_crds[@]+"${made_crds[@]}"}; do
    kube delete --filename "$file" >/dev/null || status=1
  done
  if ((status == 0)); then
    say "removed all that this run made"
  else
    say "FAILED. Anything that could not be removed is named $RUN, or is a CRD."
  fi
  exit "$status"
}
