//! Objects restored from a backup, in any order, are as fully ours as they were.

use crate::rig::*;

const CLAIM: Kind = Kind::new("v1", "PersistentVolumeClaim");

#[derive(Clone, Copy, PartialEq)]
enum Tool {
    /// Creates an object, and then patches its `managedFields` back.
    Velero,
    /// Creates an object, and so becomes the manager of all its fields.
    Kubectl,
}

struct Backup {
    tool: Tool,
    tenant: Vec<Value>,
    namespaces: Vec<Value>,
    sources: Vec<Value>,
    replicas: Vec<Value>,
    resource: Vec<Value>,
}

impl Backup {
    /// Replicates two Secrets and a volume claim, dumps everything, and leaves an empty cluster.
    /// The source `edited` loses its key `spare` after its replicas were dumped.
    async fn take(rig: &Rig, tool: Tool) -> Self {
        let api = &rig.api;
        let names = ["regcred", "edited"].map(|name| rig.source(name));
        for name in &names {
            api.apply(&secret(name, &[("value", "one"), ("spare", "one")]))
                .await;
        }
        let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        let volume = raw_items(&[object(CLAIM, "data", json!({"spec": spec}))]);
        let volume = merged(volume, json!({"policy": {"deletion": "Remove"}}));
        let blocks = [
            copy_of(SECRET, &names[0]),
            copy_of(SECRET, &names[1]),
            volume,
        ];
        let mut controller = rig.start(&[]).await;
        let resource = apply_ready(
            api,
            &with_blocks(rig.copier(), &blocks),
            3 * rig.targets.len(),
        )
        .await;
        controller.kill();
        api.apply(&secret(&names[1], &[("value", "one")])).await;

        let dump = async |kind, keys: &[String]| {
            let mut objects = Vec::new();
            for key in keys {
                objects.push(api.get(kind, key).await.unwrap());
            }
            objects
        };
        let mut replicas = Vec::new();
        for (kind, name) in [(SECRET, "regcred"), (SECRET, "edited"), (CLAIM, "data")] {
            let keys: Vec<_> =
                (rig.targets.iter().map(|target| format!("{target}/{name}"))).collect();
            replicas.extend(dump(kind, &keys).await);
        }
        let backup = Self {
            tool,
            tenant: dump(TENANT, std::slice::from_ref(&rig.name)).await,
            namespaces: dump(NAMESPACE, &rig.targets).await,
            sources: dump(SECRET, &names).await,
            replicas,
            resource: vec![resource],
        };
        for kind in [GLOBAL_TENANT_RESOURCE, TENANT, SECRET, CLAIM] {
            remove_all(api, kind).await;
        }
        for target in &rig.targets {
            rig.destroy_namespace(target).await;
        }
        backup
    }

    /// Creates the objects without what the server assigns, and returns them as created.
    async fn restore(&self, rig: &Rig, objects: &[Value]) -> Vec<Value> {
        let api = rig.api.with_manager(match self.tool {
            Tool::Velero => "velero-server",
            Tool::Kubectl => "kubectl-create",
        });
        let assigned = json!({"status": null, "metadata": {
            "uid": null, "resourceVersion": null, "generation": null, "creationTimestamp": null,
            "ownerReferences": null, "managedFields": null,
        }});
        let mut created = Vec::new();
        for object in objects {
            created.push(api.create(&merged(object.clone(), assigned.clone())).await);
            if self.tool == Tool::Velero {
                let managers =
                    json!({"metadata": {"managedFields": object["metadata"]["managedFields"]}});
                api.patch(Kind::of(object), &key_of(object), &managers)
                    .await;
            }
        }
        created
    }

    /// Restores the namespaces and the replicas in them, and returns the replicas.
    async fn restore_namespaces(&self, rig: &Rig) -> Vec<Value> {
        self.restore(rig, &self.namespaces).await;
        self.restore(rig, &self.replicas).await
    }
}

/// A volume claim that is deleted stays, held by its finalizer.
fn is_deleted(live: &Option<Value>) -> bool {
    live.as_ref()
        .is_none_or(|live| live["metadata"]["deletionTimestamp"].is_string())
}

async fn all_live(rig: &Rig, replicas: &[Value]) -> Result<(), String> {
    for replica in replicas {
        let live = rig.api.get(Kind::of(replica), &key_of(replica)).await;
        if is_deleted(&live) || live.as_ref().map(uid) != Some(uid(replica)) {
            return Err(format!(
                "{} {} was deleted",
                replica["kind"],
                key_of(replica)
            ));
        }
    }
    Ok(())
}

async fn assert_kept(rig: &Rig, replicas: &[Value]) {
    consistently(MOMENT, "the replicas to stay", async || {
        all_live(rig, replicas).await
    })
    .await;
}

/// The replicas follow their sources without being recreated, and go with their resource.
async fn assert_ours(rig: &Rig, replicas: &[Value]) {
    let holding = |value| {
        rig.copies(value)
            .with(SECRET, &rig.targets, "edited", "one")
    };
    let with_spare = |mut contents: Contents| {
        for index in 0..rig.targets.len() {
            contents.set(SECRET, &rig.replica(index), "spare", "one");
        }
        contents
    };
    let source = rig.source("regcred");
    rig.api.wait_ready(&rig.copier()).await;
    rig.wait_exactly(&with_spare(holding("one"))).await;
    rig.api.patch(SECRET, &source, &set_value("two")).await;
    rig.wait_exactly(&with_spare(holding("two"))).await;
    rig.api
        .patch(SECRET, &source, &json!({"data": {"spare": null}}))
        .await;
    rig.wait_exactly(&holding("two")).await;
    all_live(rig, replicas).await.unwrap();

    rig.api.delete(GLOBAL_TENANT_RESOURCE, &rig.name).await;
    for replica in replicas {
        let (kind, key) = (Kind::of(replica), key_of(replica));
        eventually(&format!("{key} to be pruned"), async || {
            is_deleted(&rig.api.get(kind, &key).await)
        })
        .await;
    }
    remove_all(&rig.api, CLAIM).await;
    rig.api.wait_absent(GLOBAL_TENANT_RESOURCE, &rig.name).await;
}

async fn restore_the_tenant_last(name: &str, tool: Tool) {
    let rig = Rig::new(name, 2).await;
    let backup = Backup::take(&rig, tool).await;
    let mut controller = rig.start(&[]).await;
    let replicas = backup.restore_namespaces(&rig).await;
    backup.restore(&rig, &backup.sources).await;
    backup.restore(&rig, &backup.resource).await;
    let missing = format!("Tenant {name} does not exist");
    assert_kept(&rig, &replicas).await;
    rig.api.wait_failed(&rig.copier(), &missing).await;

    // What the status says of them by now must not pass for a Tenant that was served.
    controller.kill();
    let _controller = rig.start(&[]).await;
    assert_kept(&rig, &replicas).await;
    rig.api.wait_failed(&rig.copier(), &missing).await;

    backup.restore(&rig, &backup.tenant).await;
    assert_ours(&rig, &replicas).await;
}

async fn restore_the_resource_last(name: &str, tool: Tool) {
    let rig = Rig::new(name, 2).await;
    let backup = Backup::take(&rig, tool).await;
    let _controller = rig.start(&[]).await;
    backup.restore(&rig, &backup.tenant).await;
    let replicas = backup.restore_namespaces(&rig).await;
    backup.restore(&rig, &backup.sources).await;
    backup.restore(&rig, &backup.resource).await;
    assert_ours(&rig, &replicas).await;
}

async fn restore_the_sources_last(name: &str, tool: Tool) {
    let rig = Rig::new(name, 2).await;
    let backup = Backup::take(&rig, tool).await;
    let _controller = rig.start(&[]).await;
    backup.restore(&rig, &backup.tenant).await;
    let replicas = backup.restore_namespaces(&rig).await;
    backup.restore(&rig, &backup.resource).await;
    assert_kept(&rig, &replicas).await;

    backup.restore(&rig, &backup.sources).await;
    assert_ours(&rig, &replicas).await;
}

#[tokio::test]
async fn replicas_restored_with_their_managers_before_their_tenant_stay_ours() {
    restore_the_tenant_last("velero-tenant", Tool::Velero).await;
}

#[tokio::test]
async fn replicas_restored_without_their_managers_before_their_tenant_stay_ours() {
    restore_the_tenant_last("kubectl-tenant", Tool::Kubectl).await;
}

#[tokio::test]
async fn replicas_restored_with_their_managers_before_their_resource_stay_ours() {
    restore_the_resource_last("velero-resource", Tool::Velero).await;
}

#[tokio::test]
async fn replicas_restored_without_their_managers_before_their_resource_stay_ours() {
    restore_the_resource_last("kubectl-resource", Tool::Kubectl).await;
}

#[tokio::test]
async fn replicas_restored_with_their_managers_before_their_sources_stay_ours() {
    restore_the_sources_last("velero-sources", Tool::Velero).await;
}

#[tokio::test]
async fn replicas_restored_without_their_managers_before_their_sources_stay_ours() {
    restore_the_sources_last("kubectl-sources", Tool::Kubectl).await;
}

#[tokio::test]
async fn restored_keys_that_were_never_applied_again_leave_a_shared_replica() {
    let rig = Rig::new("restored-shared", 2).await;
    let backup = Backup::take(&rig, Tool::Kubectl).await;
    let _controller = rig.start(&[]).await;
    backup.restore_namespaces(&rig).await;
    backup.restore(&rig, &backup.sources).await;
    let rest = [copy_of(SECRET, &rig.source("edited"))];
    backup
        .restore(&rig, &[with_blocks(backup.resource[0].clone(), &rest)])
        .await;
    let other = [raw_items(&[secret("regcred", &[("other", "x")])])];
    let sharer = merged(
        with_blocks(rig.copier(), &other),
        json!({"metadata": {"name": "sharer"}}),
    );
    apply_ready(&rig.api, &sharer, 0).await;

    backup.restore(&rig, &backup.tenant).await;
    let mut expected = Contents::default().with(SECRET, &rig.targets, "edited", "one");
    for index in 0..rig.targets.len() {
        expected.set(SECRET, &rig.replica(index), "other", "x");
    }
    rig.wait_exactly(&expected).await;
}

#[tokio::test]
async fn a_tenant_that_was_served_loses_its_replicas_when_it_is_deleted() {
    let rig = Rig::new("dissolved", 2).await;
    let _controller = rig.replicating(&[]).await;
    rig.api.delete(TENANT, "dissolved").await;
    rig.wait_exactly(&Contents::default()).await;
    apply_ready(&rig.api, &rig.copier(), 0).await;
}

#[tokio::test]
async fn a_tenant_that_was_served_loses_its_replicas_when_it_is_deleted_unseen() {
    let rig = Rig::new("disbanded", 2).await;
    let mut controller = rig.replicating(&[]).await;
    apply_ready(&rig.api, &rig.copier(), 2).await;
    controller.kill();
    rig.api.delete(TENANT, "disbanded").await;

    let _controller = rig.start(&[]).await;
    rig.wait_exactly(&Contents::default()).await;
    apply_ready(&rig.api, &rig.copier(), 0).await;
}
