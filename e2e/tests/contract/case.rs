//! One tenant on the shared control plane, and the words that the tests say about it.

use std::ops::Deref;

use e2e::capsule::{CAPSULE_CONFIGURATION, Capsule, RunningCapsule, TUNED};
use e2e::prelude::*;
use tokio::sync::OnceCell;

pub use crate::objects::*;

/// How long something that must not happen is given to happen.
pub const QUIET: Duration = Duration::from_millis(800);

enum Subject {
    Ours(Controller),
    Capsule(RunningCapsule),
}

static CLUSTER: OnceCell<(ControlPlane, Subject)> = OnceCell::const_new();

fn against_capsule() -> bool {
    std::env::var("CONTRACT_SUBJECT").as_deref() == Ok("capsule")
}

async fn cluster() -> &'static (ControlPlane, Subject) {
    let start = async || {
        if against_capsule() {
            let capsule = Capsule::from_environment();
            let crds = std::slice::from_ref(&capsule.crds);
            let plane = ControlPlane::builder().crds(crds).start().await;
            let running = start_capsule(&capsule, &plane).await;
            return (plane, Subject::Capsule(running));
        }
        let plane = ControlPlane::start().await;
        let controller = plane.controller().args(["--source-grace", "1s"]);
        let controller = controller.start().await;
        (plane, Subject::Ours(controller))
    };
    CLUSTER.get_or_init(start).await
}

/// Configured as its Helm chart does, where a TenantResource acts as `default`.
pub async fn start_capsule(capsule: &Capsule, plane: &ControlPlane) -> RunningCapsule {
    let running = capsule.start(plane, &plane.unaudited_token, TUNED).await;
    let patch = json!({"spec": {"impersonation": {"tenantDefaultServiceAccount": "default"}}});
    let api = &plane.admin;
    api.patch(CAPSULE_CONFIGURATION, "default", &patch).await;
    running
}

/// A Tenant with the namespaces `<name>-0` to `<name>-2`, and `<name>-system` outside it.
pub struct Case {
    api: Client,
    pub name: String,
    /// Whether [`Case::resource`] makes GlobalTenantResources, or TenantResources in `<name>-0`.
    pub global: bool,
}

/// Runs `test` for both kinds.
pub async fn for_both_kinds(name: &str, test: impl AsyncFn(Case)) {
    tokio::join!(
        async { test(Case::global(&format!("{name}-g")).await).await },
        async { test(Case::tenant(&format!("{name}-t")).await).await },
    );
}

impl Case {
    pub async fn global(name: &str) -> Self {
        Self::seen_on(&cluster().await.0, name, true).await
    }

    pub async fn tenant(name: &str) -> Self {
        Self::seen_on(&cluster().await.0, name, false).await
    }

    /// Returns once the running controller knows the tenant's namespaces. Its watches are not
    /// ordered among each other, so a resource could otherwise be Ready for too few targets.
    pub async fn seen_on(plane: &ControlPlane, name: &str, global: bool) -> Self {
        let case = Self::on(plane, name, true).await;
        let probe = case.resource_named("probe", json!([raw_map("probe", &[])]));
        case.apply(&probe).await;
        case.wait_until(&probe, |live| {
            live["status"]["size"] == 3 && has_finalizer(live)
        })
        .await;
        case.remove(&probe).await;
        if global { case } else { case.other_kind() }
    }

    /// The tenant's default account may do anything, so that RBAC hides no fault of the controller.
    pub async fn on(plane: &ControlPlane, name: &str, global: bool) -> Self {
        let case = Self {
            api: plane.admin.clone(),
            name: name.to_owned(),
            global,
        };
        case.add_tenant(name, 3).await;
        let user = user_of(&case.key(0, "default"));
        case.apply(&cluster_role_binding(name, "cluster-admin", &user))
            .await;
        case
    }

    /// The same tenant, for resources of the other kind.
    pub fn other_kind(&self) -> Self {
        Self {
            api: self.api.clone(),
            name: self.name.clone(),
            global: !self.global,
        }
    }

    pub async fn audit(&self) -> e2e::audit::AuditLog {
        cluster().await.0.audit()
    }

    pub fn namespace(&self, index: usize) -> String {
        format!("{}-{index}", self.name)
    }

    pub fn key(&self, index: usize, name: &str) -> String {
        format!("{}/{name}", self.namespace(index))
    }

    /// The object of this name in each of the tenant's namespaces.
    pub fn keys(&self, name: &str) -> [String; 3] {
        [0, 1, 2].map(|index| self.key(index, name))
    }

    /// Where this kind of resource usually has its sources.
    pub fn home(&self) -> String {
        match self.global {
            true => format!("{}-system", self.name),
            false => self.namespace(0),
        }
    }

    pub fn source(&self, name: &str) -> String {
        format!("{}/{name}", self.home())
    }

    pub fn resource(&self, blocks: Value) -> Value {
        self.resource_named("main", blocks)
    }

    /// A resource with one raw item, the ConfigMap `settings`.
    pub fn settings_resource(&self, name: &str, data: &[(&str, &str)]) -> Value {
        self.resource_named(name, json!([raw_map("settings", data)]))
    }

    pub fn resource_named(&self, suffix: &str, blocks: Value) -> Value {
        let name = format!("{}-{suffix}", self.name);
        let resource = match self.global {
            true => merged(
                global_resource(&self.name, blocks),
                json!({"metadata": {"name": name}}),
            ),
            false => tenant_resource(&self.key(0, &name), blocks),
        };
        // Capsule needs its timer. Ours must manage without.
        let period = if against_capsule() { "2s" } else { "1h" };
        with_spec(resource, json!({"resyncPeriod": period}))
    }

    /// Applies a resource and returns it once it is Ready.
    pub async fn ready(&self, resource: &Value) -> Value {
        self.apply(resource).await;
        self.wait_ready(resource).await
    }

    /// Applies a resource and returns it once it has failed with `cause`.
    pub async fn fails(&self, resource: &Value, cause: &str) -> Value {
        self.apply(resource).await;
        self.wait_failed(resource, cause).await
    }

    pub async fn remove(&self, object: &Value) {
        let (kind, key) = (Kind::of(object), key_of(object));
        self.delete(kind, &key).await;
        self.wait_absent(kind, &key).await;
    }

    pub async fn edit(&self, object: &Value, patch: Value) -> Value {
        self.patch(Kind::of(object), &key_of(object), &patch).await
    }

    pub async fn wait_until(&self, object: &Value, accept: impl Fn(&Value) -> bool) -> Value {
        self.wait_for(Kind::of(object), &key_of(object), accept)
            .await
    }

    pub async fn label(&self, kind: Kind<'_>, key: &str, labels: Value) {
        let patch = json!({"metadata": {"labels": labels}});
        self.patch(kind, key, &patch).await;
    }

    pub async fn read(&self, kind: Kind<'_>, key: &str) -> Value {
        let object = self.try_get(kind, key).await;
        object.unwrap_or_else(|error| panic!("{error}"))
    }

    pub async fn data(&self, config_map: &str) -> Value {
        self.read(CONFIG_MAP, config_map).await["data"].take()
    }

    pub async fn wait_data(&self, config_map: &str, data: Value) -> Value {
        self.wait_for(CONFIG_MAP, config_map, |found| found["data"] == data)
            .await
    }

    pub async fn wait_data_everywhere(&self, name: &str, data: Value) {
        for key in self.keys(name) {
            self.wait_data(&key, data.clone()).await;
        }
    }

    pub async fn wait_absent_everywhere(&self, kind: Kind<'_>, name: &str) {
        for key in self.keys(name) {
            self.wait_absent(kind, &key).await;
        }
    }

    pub async fn assert_absent(&self, kind: Kind<'_>, key: &str) {
        assert_eq!(self.get(kind, key).await, None);
    }

    pub async fn assert_absent_everywhere(&self, kind: Kind<'_>, name: &str) {
        for key in self.keys(name) {
            self.assert_absent(kind, &key).await;
        }
    }

    pub async fn assert_stays_absent(&self, kind: Kind<'_>, key: &str) {
        let absent = async || self.get(kind, key).await.is_none();
        consistently(QUIET, &format!("no {key}"), absent).await;
    }

    pub async fn assert_data_stays(&self, config_map: &str, data: Value) {
        let unchanged = async || self.data(config_map).await == data;
        consistently(QUIET, &format!("{config_map} to hold {data}"), unchanged).await;
    }

    pub async fn uids(&self, kind: Kind<'_>, name: &str) -> Vec<Value> {
        let mut uids = Vec::new();
        for key in self.keys(name) {
            uids.push(self.read(kind, &key).await["metadata"]["uid"].take());
        }
        uids
    }

    /// Gives the account `name` in [`Case::home`] these verbs, and no others, everywhere.
    pub async fn grant(&self, name: &str, secrets: &[&str], config_maps: &[&str]) {
        let rules: Vec<_> = [("secrets", secrets), ("configmaps", config_maps)]
            .into_iter()
            .filter(|(_, verbs)| !verbs.is_empty())
            .map(
                |(plural, verbs)| json!({"apiGroups": [""], "resources": [plural], "verbs": verbs}),
            )
            .collect();
        let role = format!("{}-{name}", self.name);
        self.apply_all(&[
            object(CLUSTER_ROLE, &role, json!({"rules": rules})),
            cluster_role_binding(&role, &role, &user_of(&self.source(name))),
        ])
        .await;
    }

    /// Leaves the account its ConfigMaps only, and waits until the server knows.
    pub async fn revoke_secrets(&self, name: &str) {
        self.grant(name, &[], WRITE).await;
        let account = self.impersonating(&user_of(&self.source(name)), &[]);
        let secrets = SECRET.within(&self.home());
        eventually("the refusal", async || {
            account.try_list(&secrets).await.is_err()
        })
        .await;
    }

    /// `resource`, acting as the account `name` in [`Case::home`].
    pub fn acting_as(&self, name: &str, resource: Value) -> Value {
        let namespace = self.global.then(|| self.home());
        let account = json!({"name": name, "namespace": namespace});
        with_spec(resource, json!({"serviceAccount": account}))
    }
}

impl Deref for Case {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.api
    }
}

impl Drop for Case {
    fn drop(&mut self) {
        let log = match CLUSTER.get() {
            _ if !std::thread::panicking() => return,
            Some((_, Subject::Ours(controller))) => controller.logs(),
            Some((_, Subject::Capsule(capsule))) => capsule.logs(),
            None => return,
        };
        let about_this_case = log.lines().filter(|line| line.contains(&self.name));
        about_this_case
            .take(20)
            .for_each(|line| eprintln!("{line}"));
    }
}

/// Sets the request annotation, and returns the resource once that is gone again.
pub async fn request_pass(api: &Client, resource: &Value) -> Value {
    let (kind, key) = (Kind::of(resource), key_of(resource));
    let request = json!({"metadata": {"annotations": {REQUESTED_AT: "now"}}});
    api.patch(kind, &key, &request).await;
    let answered = |live: &Value| live["metadata"]["annotations"].get(REQUESTED_AT).is_none();
    api.wait_for(kind, &key, answered).await
}
