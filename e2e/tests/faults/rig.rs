//! A control plane to oneself, a proxy in front of it, and one tenant to replicate to.

use std::sync::Mutex;
use std::time::Instant;

pub use e2e::contents::Contents;
pub use e2e::prelude::*;
pub use e2e::proxy::{Call, Fault, Network, Proxy};
use tokio::sync::{Semaphore, SemaphorePermit};

/// Starting a control plane costs more than most tests, so they are emptied and used again.
static IDLE: Mutex<Vec<ControlPlane>> = Mutex::new(Vec::new());
static ROOM: Semaphore = Semaphore::const_new(4);
static NAMES: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Long enough for a write that should not happen to show itself.
pub const MOMENT: Duration = Duration::from_millis(1200);

pub struct Rig {
    pub api: Client,
    pub proxy: Proxy,
    /// The name of the tenant and of the main resource, and the prefix of all namespaces.
    pub name: String,
    pub targets: Vec<String>,
    plane: Option<ControlPlane>,
    _room: SemaphorePermit<'static>,
}

impl Rig {
    pub async fn new(name: &str, namespaces: usize) -> Self {
        reserve(name);
        let room = ROOM.acquire().await.unwrap();
        let idle = IDLE.lock().unwrap().pop();
        let plane = match idle {
            Some(plane) => plane,
            None => ControlPlane::start().await,
        };
        let api = plane.admin.clone();
        for kind in [
            GLOBAL_TENANT_RESOURCE,
            TENANT_RESOURCE,
            TENANT,
            LEASE,
            EVENT,
            SECRET,
            CONFIG_MAP,
        ] {
            remove_all(&api, kind).await;
        }
        Self {
            targets: api.add_tenant(name, namespaces).await,
            api,
            proxy: Proxy::start(&plane),
            name: name.to_owned(),
            plane: Some(plane),
            _room: room,
        }
    }

    pub fn plane(&self) -> &ControlPlane {
        self.plane.as_ref().unwrap()
    }

    pub fn plane_mut(&mut self) -> &mut ControlPlane {
        self.plane.as_mut().unwrap()
    }

    pub async fn start(&self, args: &[&str]) -> Controller {
        self.proxy.controller().args(args).start().await
    }

    pub fn source(&self, name: &str) -> String {
        format!("{}-system/{name}", self.name)
    }

    /// The key of `regcred` in the target with this index.
    pub fn replica(&self, index: usize) -> String {
        format!("{}/regcred", self.targets[index])
    }

    /// Sets the source Secret `regcred`.
    pub async fn rotate(&self, value: &str) {
        self.api
            .apply(&secret(&self.source("regcred"), &[("value", value)]))
            .await;
    }

    /// A resource for this tenant. It never resyncs, so that no timer hides a missed event.
    pub fn resource(&self, name: &str, block: Value) -> Value {
        let resource = with_spec(
            global_resource(&self.name, json!([block])),
            json!({"resyncPeriod": "0s"}),
        );
        merged(resource, json!({"metadata": {"name": name}}))
    }

    /// The main resource, which copies `regcred`.
    pub fn copier(&self) -> Value {
        self.resource(&self.name, copy_of(SECRET, &self.source("regcred")))
    }

    /// Starts the controller, and returns once `regcred` is everywhere with the value `one`.
    pub async fn replicating(&self, args: &[&str]) -> Controller {
        self.rotate("one").await;
        self.api.apply(&self.copier()).await;
        let controller = self.start(args).await;
        self.wait_copies("one").await;
        self.api.wait_ready(&self.copier()).await;
        controller
    }

    pub fn copies(&self, value: &str) -> Contents {
        Contents::default().with(SECRET, &self.targets, "regcred", value)
    }

    pub async fn wait_copies(&self, value: &str) {
        self.wait_exactly(&self.copies(value)).await;
    }

    pub async fn wait_exactly(&self, wanted: &Contents) {
        self.api.wait_contents(&self.name, wanted).await;
    }

    pub async fn stays_exactly(&self, wanted: &Contents) {
        let unchanged = async || self.api.has_contents(&self.name, wanted).await;
        consistently(MOMENT, "the replicas to stay as they are", unchanged).await;
    }

    pub async fn wait_value(&self, key: &str, value: &str) -> Value {
        let holds = |live: &Value| secret_value(live, "value").as_deref() == Some(value);
        self.api.wait_for(SECRET, key, holds).await
    }

    /// Waits until exactly one apply has failed, and returns the first target's failure.
    pub async fn wait_one_failure(&self, resource: &Value) -> String {
        let failed = self
            .api
            .wait_failed(resource, "applying of 1 resources failed")
            .await;
        failure_in(&failed, &self.targets[0]).to_owned()
    }

    /// Waits for a [`MOMENT`] without writes, and returns the writes not yet taken before it.
    pub async fn wait_quiet(&self) -> Vec<Call> {
        let (mut writes, mut last) = (Vec::new(), Instant::now());
        eventually("the writes to stop", async || {
            for call in self.proxy.take_calls().into_iter().filter(Call::is_write) {
                last = Instant::now();
                writes.push(call);
            }
            last.elapsed() > MOMENT
        })
        .await;
        writes
    }

    /// Returns once the controller has looked at the resource again and has no work left for it.
    pub async fn wait_reviewed(&self, resource: &Value) -> Value {
        let (kind, key) = (Kind::of(resource), key_of(resource));
        let request = annotated(json!({}), REQUESTED_AT, "now");
        self.api.patch(kind, &key, &request).await;
        let answered = |live: &Value| live["metadata"]["annotations"][REQUESTED_AT].is_null();
        self.api.wait_for(kind, &key, answered).await
    }

    /// Lets the default account of `namespace` do anything. Returns the binding's name.
    pub async fn empower(&self, namespace: &str) -> String {
        key_of(&self.api.empower(namespace).await)
    }

    /// Does the namespace controller's work, without its five seconds of waiting.
    pub async fn destroy_namespace(&self, name: &str) {
        self.api.delete(NAMESPACE, name).await;
        for kind in [SECRET, CONFIG_MAP] {
            let collection = format!("/api/v1/namespaces/{name}/{}", kind.plural());
            self.api.request("DELETE", &collection, None).await.unwrap();
        }
        let released = merged(
            self.api.get(NAMESPACE, name).await.unwrap(),
            json!({"spec": null}),
        );
        let path = format!("{}/finalize", NAMESPACE.path(name));
        let body = Some((e2e::client::JSON, &released));
        self.api.request("PUT", &path, body).await.unwrap();
        self.api.wait_absent(NAMESPACE, name).await;
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        // A test that failed may have left anything behind.
        if !std::thread::panicking() {
            IDLE.lock().unwrap().extend(self.plane.take());
        }
    }
}

/// Namespaces, and the rights and webhooks that name them, stay on a control plane. Two tests with
/// overlapping names must therefore fail on every run, and not only when they get the same one.
fn reserve(name: &str) {
    let prefix = format!("{name}-");
    let mut taken = NAMES.lock().unwrap();
    let overlaps = |other: &&String| other.starts_with(&prefix) || prefix.starts_with(*other);
    let clash = taken.iter().find(overlaps).cloned();
    taken.push(prefix);
    drop(taken);
    if let Some(other) = clash {
        panic!("the namespaces {name}-* overlap with another test's {other}*: rename one rig");
    }
}

#[test]
fn a_rig_cannot_share_namespaces_with_another() {
    reserve("reserved-twice");
    reserve("reserved-twicer");
    for name in ["reserved-twice", "reserved-twice-over", "reserved"] {
        let refusal = std::panic::catch_unwind(|| reserve(name)).unwrap_err();
        let message = refusal.downcast_ref::<String>().unwrap();
        assert!(message.contains("reserved-twice-*"), "{message}");
    }
}

/// Deletes every object of a kind, whatever its finalizers.
pub async fn remove_all(api: &Client, kind: Kind<'_>) {
    for object in api.list(&kind.all().metadata_only()).await {
        let key = key_of(&object);
        if key.starts_with("kube-system/") {
            continue;
        }
        let _ = api.try_delete(kind, &key).await;
        if object["metadata"]["finalizers"].is_array() {
            let _ = api
                .try_patch(kind, &key, &json!({"metadata": {"finalizers": null}}))
                .await;
        }
    }
}

/// A block with one raw Secret or ConfigMap, whose one key is `value`.
pub fn raw(kind: Kind<'_>, name: &str, value: &str) -> Value {
    let field = if kind == SECRET { "stringData" } else { "data" };
    raw_items(&[object(kind, name, json!({field: {"value": value}}))])
}

pub fn generator(template: &str) -> Value {
    json!({"generators": [{"template": template}]})
}

/// `block`, with the objects that the block `copier` would copy as its context.
pub fn with_context(block: Value, mut copier: Value) -> Value {
    let references = copier["namespacedItems"].take();
    merged(block, json!({"context": {"resources": references}}))
}

/// A resource with several blocks.
pub fn with_blocks(resource: Value, blocks: &[Value]) -> Value {
    with_spec(resource, json!({"resources": blocks}))
}

pub fn typed(secret: Value, name: &str) -> Value {
    merged(secret, json!({"type": name}))
}

pub fn annotated(object: Value, key: &str, value: &str) -> Value {
    merged(object, json!({"metadata": {"annotations": {key: value}}}))
}

pub fn set_labels(labels: Value) -> Value {
    labelled(json!({}), labels)
}

pub fn set_value(value: &str) -> Value {
    json!({"data": {"value": base64(value)}})
}

pub fn uid(object: &Value) -> &Value {
    &object["metadata"]["uid"]
}

/// The message of the failed entry for this namespace.
pub fn failure_in<'a>(resource: &'a Value, namespace: &str) -> &'a str {
    let failed =
        |entry: &&Value| entry["namespace"] == namespace && entry["status"]["status"] == "False";
    let entry = entries(resource).iter().find(failed);
    entry
        .and_then(|entry| entry["status"]["message"].as_str())
        .unwrap_or_default()
}

/// The copies of a last source are pruned like any others.
pub fn never_holding(resource: Value) -> Value {
    with_spec(resource, json!({"pruneLimit": "100%"}))
}

/// `FAULTS_SEED`, for other histories than the one that CI repeats.
pub fn seed() -> u64 {
    let chosen = std::env::var("FAULTS_SEED").ok();
    chosen.map_or(1, |text| text.parse().expect("FAULTS_SEED is a number"))
}

/// `FAULTS_ROUNDS`, for longer runs of the random tests than CI has time for.
pub fn rounds(default: usize) -> usize {
    let chosen = std::env::var("FAULTS_ROUNDS").ok();
    chosen.map_or(default, |text| {
        text.parse().expect("FAULTS_ROUNDS is a number")
    })
}

pub async fn leave_tenant(rig: &Rig, index: usize) {
    let patch = json!({"metadata": {"labels": {TENANT_LABEL: null}, "ownerReferences": null}});
    rig.api.patch(NAMESPACE, &rig.targets[index], &patch).await;
}
