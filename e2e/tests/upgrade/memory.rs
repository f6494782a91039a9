//! State that cannot be worked out again from the specs: holds, approvals, random values, storage,
//! and the records of attached pull secrets. Releases before 0.2.0 have no recording of it.

use e2e::client::JSON;
use e2e::prelude::*;
use e2e::proxy::{Fault, Proxy};

use crate::scene::Scene;

pub const SCENE: Scene = Scene::in_place("tide");
const CLAIM: Kind = Kind::new("v1", "PersistentVolumeClaim");

/// The kinds that the recording has, after those of every scene.
pub const KINDS: [Kind; 2] = [CLAIM, CLUSTER_ROLE];
const ARGS: [&str; 2] = ["--pull-secret-policy", "tenant-replicator-attach"];
const HOME: &str = "tide-stays";
const APPROVAL: &str = "tenant-replicator.dev/approve-prune";

const IRREPLACEABLE: [(Kind, &str); 3] = [
    (SECRET, "tide-stays/key"),
    (SECRET, "tide-stays/password"),
    (CLAIM, "tide-stays/data"),
];

fn generated(name: &str, value: &str) -> Value {
    let template = format!(
        "{{apiVersion: v1, kind: Secret, metadata: {{name: {name}}}, stringData: {{value: '{{{{ {value} }}}}'}}}}"
    );
    json!({"generators": [{"template": template}]})
}

/// A resource whose blocks go to the namespaces that have its name as a label.
fn global(name: &str, blocks: &[Value]) -> Value {
    let selector = json!({"namespaceSelector": {"matchLabels": {name: "yes"}}});
    let blocks = blocks.iter().map(|it| merged(it.clone(), selector.clone()));
    let resource = global_resource(SCENE.tenant, blocks.collect());
    merged(resource, json!({"metadata": {"name": SCENE.name(name)}}))
}

fn limited(name: &str) -> Value {
    let resource = global(name, &[raw_items(&[config_map(name, &[("a", "b")])])]);
    with_spec(resource, json!({"pruneLimit": 0}))
}

fn random() -> Value {
    let storage =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let once = json!({"policy": {"condition": "object == null"}});
    let blocks = [
        merged(generated("key", "randBytes 32"), once),
        generated("password", "randAlphaNum 24"),
        raw_items(&[object(CLAIM, "data", json!({"spec": storage}))]),
    ];
    global("random", &blocks)
}

fn orphaning() -> Value {
    let block = raw_items(&[config_map("orphan", &[("a", "b")])]);
    global(
        "orphan",
        &[merged(block, json!({"policy": {"deletion": "Orphan"}}))],
    )
}

/// Admission serves global resources only.
fn attaching() -> [(Value, &'static str); 2] {
    let block = |name| {
        let mut item = SCENE.pull_secret(name, "first");
        item["metadata"] = json!({"name": name});
        merged(raw_items(&[item]), json!({"attachPullSecrets": {}}))
    };
    let local = tenant_resource("tide-stays/accounts", json!([block("by-account")]));
    [
        (global("pods", &[block("by-policy")]), "Admission"),
        (local, "ServiceAccounts"),
    ]
}

/// The mutating policy belongs to the installation, so it is always the present one.
async fn install_policy(api: &Client) {
    let version = json!({"apiVersion": "admissionregistration.k8s.io/v1beta1"});
    for object in read_manifests(&tools::repository(
        "config/mutating-policy/mutating-policy.yaml",
    )) {
        api.apply(&merged(object, version.clone())).await;
    }
}

async fn add_namespace(api: &Client, name: &str) {
    api.add_namespace(name, SCENE.tenant).await;
    api.create(&object(
        SERVICE_ACCOUNT,
        &format!("{name}/default"),
        json!({}),
    ))
    .await;
    for label in ["held", "approved", "random", "orphan", "pods"] {
        set_label(api, name, label, json!("yes")).await;
    }
}

async fn set_label(api: &Client, namespace: &str, label: &str, value: Value) {
    let patch = json!({"metadata": {"labels": {label: value}}});
    api.patch(NAMESPACE, namespace, &patch).await;
}

async fn wait_attached(api: &Client) {
    for (resource, route) in attaching() {
        api.wait_for(Kind::of(&resource), &key_of(&resource), |live| {
            let attached = condition(live, "PullSecretsAttached");
            attached["status"] == "True" && attached["reason"] == route
        })
        .await;
    }
}

/// The ID that the condition `PruneHeld` says to approve.
fn hold_id(resource: &Value) -> Option<&str> {
    let message = condition(resource, "PruneHeld")["message"].as_str()?;
    message.split_once("--id ")?.1.split('`').next()
}

async fn approve(api: &Client, name: &str, id: &str) {
    let patch = json!({"metadata": {"annotations": {APPROVAL: id}}});
    api.patch(GLOBAL_TENANT_RESOURCE, name, &patch).await;
}

/// Has the release that is being recorded store all of it.
pub async fn set_up(plane: &ControlPlane) {
    let (api, proxy) = (&plane.admin, Proxy::start(plane));
    install_policy(api).await;
    api.add_tenant(SCENE.tenant, 0).await;
    add_namespace(api, HOME).await;
    SCENE.grant_rights(api).await;
    let _controller = proxy.controller().args(ARGS).start().await;
    apply_ready(api, &random(), 3).await;
    let others = [orphaning(), limited("held"), limited("approved")];
    for resource in others.into_iter().chain(attaching().map(|(it, _)| it)) {
        apply_ready(api, &resource, 1).await;
    }
    wait_attached(api).await;

    let hold = async |name| {
        set_label(api, HOME, name, Value::Null).await;
        let is_held = |live: &Value| hold_id(live).is_some();
        api.wait_for(GLOBAL_TENANT_RESOURCE, &SCENE.name(name), is_held)
            .await
    };
    hold("held").await;
    // The controller stops between an approval and the removal.
    let deletes = proxy.inject(Fault::Refuse(500), |call| call.method == "DELETE");
    approve(
        api,
        "tide-approved",
        hold_id(&hold("approved").await).unwrap(),
    )
    .await;
    deletes.wait_hits(1).await;
    api.wait_for(GLOBAL_TENANT_RESOURCE, "tide-approved", |live| {
        hold_id(live).is_none()
    })
    .await;
}

/// What makes each irreplaceable object itself. Its marks may change.
async fn irreplaceable(api: &Client) -> Vec<Value> {
    let mut essences = Vec::new();
    for (kind, key) in IRREPLACEABLE {
        let live = api.get(kind, key).await.expect(key);
        let metadata = &live["metadata"];
        essences.push(json!([
            key,
            metadata["uid"],
            metadata["deletionTimestamp"],
            live["data"],
            live["spec"]
        ]));
    }
    essences
}

pub async fn upgrade(plane: &ControlPlane) {
    let api = &plane.admin;
    install_policy(api).await;
    let before = irreplaceable(api).await;
    let held = api.get(GLOBAL_TENANT_RESOURCE, "tide-held").await.unwrap();
    let id = hold_id(&held).expect("a hold is recorded");
    assert!(api.get(CONFIG_MAP, "tide-stays/approved").await.is_some());

    let mut status = std::process::Command::new(tools::controller_binary());
    let status = status
        .args(["status", "tide-random", "--kubeconfig"])
        .arg(plane.kubeconfig(&plane.unaudited_token));
    let told = String::from_utf8(status.output().unwrap().stdout).unwrap();
    for words in [
        "PersistentVolumeClaim/data, Secret/key, Secret/password will be disowned",
        "deletion: Remove deletes nothing irreplaceable",
    ] {
        assert!(told.contains(words), "{told}");
    }
    add_namespace(api, "tide-joins").await;
    let _controller = plane.controller().args(ARGS).start().await;
    // A status that names the new namespace is this controller's.
    let taken_up = async |name| {
        api.wait_for(GLOBAL_TENANT_RESOURCE, &SCENE.name(name), |live| {
            let joined = entries(live)
                .iter()
                .any(|it| it["namespace"] == "tide-joins");
            joined && condition(live, "Ready")["status"] == "True"
        })
        .await
    };
    for name in ["random", "orphan", "pods", "approved"] {
        taken_up(name).await;
    }
    assert_eq!(hold_id(&taken_up("held").await), Some(id));
    api.wait_absent(CONFIG_MAP, "tide-stays/approved").await;

    // A change to the namespace renders its templates again.
    set_label(api, HOME, "unrelated", json!("yes")).await;
    consistently(Duration::from_secs(2), "all to stay", async || {
        assert_eq!(irreplaceable(api).await, before);
        api.get(CONFIG_MAP, "tide-stays/held").await.is_some()
    })
    .await;
    approve(api, "tide-held", id).await;
    api.wait_absent(CONFIG_MAP, "tide-stays/held").await;

    detach(api).await;
    // The key's block has a `deletion: Remove` that only the old CRD wrote.
    set_label(api, HOME, "random", Value::Null).await;
    for (kind, key) in IRREPLACEABLE {
        api.wait_for(kind, key, |live| {
            live["metadata"]["labels"][MANAGED_BY].is_null()
        })
        .await;
    }
    assert_eq!(irreplaceable(api).await, before);

    // With the resource's block gone, only the object's own marks know of its policy.
    let emptied = json!({"spec": {"resources": []}});
    api.patch(GLOBAL_TENANT_RESOURCE, "tide-orphan", &emptied)
        .await;
    api.wait_for(CONFIG_MAP, "tide-stays/orphan", |live| {
        live["metadata"]["labels"][MANAGED_BY].is_null() && live["data"] == json!({"a": "b"})
    })
    .await;
}

/// A cordon keeps the new controller from marking what cannot be made again.
pub async fn delete_while_cordoned(plane: &ControlPlane) {
    let api = &plane.admin;
    let before = irreplaceable(api).await;
    let cordon = json!({"spec": {"cordoned": true}});
    api.patch(GLOBAL_TENANT_RESOURCE, "tide-random", &cordon)
        .await;
    let _controller = plane.controller().args(ARGS).start().await;
    api.wait_for(GLOBAL_TENANT_RESOURCE, "tide-random", |live| {
        condition(live, "Cordoned")["status"] == "True"
    })
    .await;
    api.delete(GLOBAL_TENANT_RESOURCE, "tide-random").await;
    api.wait_absent(GLOBAL_TENANT_RESOURCE, "tide-random").await;
    assert_eq!(irreplaceable(api).await, before);
}

/// A pod still gets both names, until their resources go.
async fn detach(api: &Client) {
    let containers = json!({"spec": {"containers": [{"name": "app", "image": "app"}]}});
    let pod = object(Kind::new("v1", "Pod"), "tide-stays/app", containers);
    let wait_admitted_with = async |expected: Value| {
        eventually(&format!("a pod with {expected}"), async || {
            let path = "/api/v1/namespaces/tide-stays/pods?dryRun=All";
            match api.request("POST", path, Some((JSON, &pod))).await {
                Ok(pod) if pod["spec"]["imagePullSecrets"] == expected => Ok(()),
                other => Err(other),
            }
        })
        .await
    };
    wait_attached(api).await;
    wait_admitted_with(json!([{"name": "by-account"}, {"name": "by-policy"}])).await;
    for (resource, _) in attaching() {
        api.delete(Kind::of(&resource), &key_of(&resource)).await;
    }
    wait_admitted_with(Value::Null).await;
}
