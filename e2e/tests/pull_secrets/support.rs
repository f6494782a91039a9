use e2e::client::{ApiResult, JSON};
use e2e::prelude::*;
use e2e::shared::Shared;
use tokio::sync::OnceCell;

use crate::install::{NAME, run, start_as_deployed, text};

pub const POD: Kind = Kind::new("v1", "Pod");
pub const TABLE: &str = "tenant-replicator-attach-rules";
pub const MUTATING_BINDING: Kind = Kind::new(
    "admissionregistration.k8s.io/v1beta1",
    "MutatingAdmissionPolicyBinding",
);

pub const ATTACHED: &str = "PullSecretsAttached";
pub const NONE: [&str; 0] = [];

type Cluster = OnceCell<(ControlPlane, Controller)>;

/// The chart with its defaults, where MutatingAdmissionPolicy is served.
pub async fn admission_cluster() -> Shared {
    static CLUSTER: Cluster = OnceCell::const_new();
    let start = async || {
        let crds = ["crds", "crds/standalone", "crds/beside-capsule"].map(tools::repository);
        let builder = ControlPlane::builder().with_mutating_policies();
        builder.crds(&crds).start().await
    };
    charted(&CLUSTER, start).await
}

/// The same where MutatingAdmissionPolicy is not served.
pub async fn accounts_cluster() -> Shared {
    static CLUSTER: Cluster = OnceCell::const_new();
    charted(&CLUSTER, ControlPlane::start).await
}

async fn charted(cell: &'static Cluster, start: impl AsyncFnOnce() -> ControlPlane) -> Shared {
    let install = async || {
        let mut plane = start().await;
        plane.start_controller_manager();
        let line = format!("helm install {NAME} config/chart -n {NAME} --create-namespace");
        run(&plane, &line);
        let controller = start_as_deployed(&plane, &format!("{NAME}/{NAME}")).await;
        wait_for_policy(&plane.admin).await;
        (plane, controller)
    };
    let (plane, controller) = cell.get_or_init(install).await;
    Shared { plane, controller }
}

/// The API server takes a moment to follow a new policy. A cordoned resource serves no new account.
async fn wait_for_policy(api: &Client) {
    let resource = tenant_with_source(api, "probe", 1).await;
    apply_ready(api, &resource, 1).await;
    cordon(api, "probe", true).await;
    api.create(&account("probe-0/late", &[])).await;
    eventually("the policy to act", async || {
        match try_admit(api, &pod("probe-0/late", &[])).await {
            Ok(names) => !names.is_empty(),
            Err(error) => error.message.contains("does not name the pull secret"),
        }
    })
    .await;
}

pub async fn cordon(api: &Client, name: &str, cordoned: bool) {
    let patch = json!({"spec": {"cordoned": cordoned}});
    let edited = api.patch(GLOBAL_TENANT_RESOURCE, name, &patch).await;
    api.wait_for(GLOBAL_TENANT_RESOURCE, name, |it| {
        it["status"]["observedGeneration"] == edited["metadata"]["generation"]
    })
    .await;
}

pub fn robots_secret(key: &str) -> Value {
    pull_secret(key, &login("registry.example", "x"))
}

/// `block`, attached to every account.
pub fn attaching(block: Value) -> Value {
    merged(block, json!({"attachPullSecrets": {}}))
}

pub fn attaching_to(accounts: &[&str], block: Value) -> Value {
    let attach = json!({"attachPullSecrets": {"serviceAccounts": accounts}});
    merged(block, attach)
}

/// Adds a tenant with `count` namespaces, and returns a resource that attaches `regcred` in them.
pub async fn tenant_with_source(api: &Client, name: &str, count: usize) -> Value {
    for namespace in api.add_tenant(name, count).await {
        api.wait_present(SERVICE_ACCOUNT, &format!("{namespace}/default"))
            .await;
    }
    let source = format!("{name}-system/regcred");
    api.apply(&robots_secret(&source)).await;
    global_resource(name, json!([attaching(copy_of(SECRET, &source))]))
}

/// Applies a resource, and waits until it is ready and gives this reason.
pub async fn attach(api: &Client, resource: &Value, reason: &str) {
    api.apply(resource).await;
    let live = api.wait_ready(resource).await;
    let attached = condition(&live, ATTACHED);
    assert!(
        attached["status"] == "True" && attached["reason"] == reason,
        "{attached}"
    );
}

pub async fn remove(api: &Client, resource: &Value) {
    let (kind, key) = (Kind::of(resource), key_of(resource));
    api.delete(kind, &key).await;
    api.wait_absent(kind, &key).await;
}

pub fn references(names: &[&str]) -> Value {
    names.iter().map(|name| json!({"name": name})).collect()
}

pub fn account(key: &str, names: &[&str]) -> Value {
    let list = (!names.is_empty()).then(|| references(names));
    merged(
        object(SERVICE_ACCOUNT, key, json!({})),
        json!({"imagePullSecrets": list}),
    )
}

/// A pod of the account `namespace/name`, which names `own` itself.
pub fn pod(account: &str, own: &[&str]) -> Value {
    let (namespace, account) = account.split_once('/').unwrap();
    let spec = json!({
        "serviceAccountName": account,
        "imagePullSecrets": references(own),
        "containers": [{"name": "app", "image": "registry.example/app"}],
    });
    object(POD, &format!("{namespace}/app"), json!({"spec": spec}))
}

/// As a kubelet reports a static pod.
pub fn mirror_pod(namespace: &str) -> Value {
    let fields = json!({
        "metadata": {"annotations": {"kubernetes.io/config.mirror": "digest"}},
        "spec": {"nodeName": "node", "serviceAccountName": null},
    });
    merged(pod(&format!("{namespace}/"), &[]), fields)
}

/// The pull secrets of an account, or of a pod's spec.
pub fn names(holder: &Value) -> Vec<String> {
    let entries = elements(&holder["imagePullSecrets"]).iter();
    entries.map(|it| text(&it["name"]).to_owned()).collect()
}

/// The pull secrets that admission leaves a pod with. Nothing is stored.
pub async fn try_admit(api: &Client, pod: &Value) -> ApiResult<Vec<String>> {
    let namespace = text(&pod["metadata"]["namespace"]);
    let path = format!("/api/v1/namespaces/{namespace}/pods?dryRun=All");
    let admitted = api.request("POST", &path, Some((JSON, pod))).await?;
    Ok(names(&admitted["spec"]))
}

/// Tries again only while the pod's account is missing, so the first admitted pod counts.
pub async fn admit(api: &Client, pod: &Value) -> Vec<String> {
    let answer = eventually("the pod's account", async || {
        match try_admit(api, pod).await {
            Err(error) if error.message.contains("looking up service account") => None,
            answer => Some(answer),
        }
    });
    answer.await.unwrap()
}

/// What the mutating policy gives a pod that takes nothing from its account, sorted.
pub async fn admission_adds(api: &Client, account: &str) -> Vec<String> {
    let mut added = admit(api, &pod(account, &["own"])).await.split_off(1);
    added.sort();
    added
}

pub async fn wait_admitted_with(api: &Client, pod: &Value, expected: &[&str]) {
    eventually(
        &format!("a pod with {expected:?}"),
        async || match try_admit(api, pod).await {
            Ok(names) if names == expected => Ok(()),
            other => Err(other),
        },
    )
    .await;
}

pub async fn wait_listing(api: &Client, account: &str, expected: &[&str]) -> Value {
    api.wait_for(SERVICE_ACCOUNT, account, |it| names(it) == expected)
        .await
}

/// The annotations in which the controller remembers what it added to an account.
pub fn records(account: &Value) -> usize {
    let annotations = account["metadata"]["annotations"].as_object();
    (annotations.into_iter().flatten())
        .filter(|(key, _)| key.starts_with("pull-secrets.tenant-replicator.dev/"))
        .count()
}
