use e2e::prelude::*;

/// A tenant whose namespaces get a copy of one Secret, with no resync timer to help.
pub struct PullSecret {
    pub source: String,
    /// The keys of the replicas.
    pub replicas: Vec<String>,
    pub resource: Value,
}

impl PullSecret {
    /// Everything but the resource exists afterwards.
    pub async fn prepare(api: &Client, name: &str, namespaces: usize) -> Self {
        let targets = api.add_tenant(name, namespaces).await;
        let source = format!("{name}-system/regcred");
        api.apply(&secret(&source, &[("token", "one")])).await;
        let resource = global_resource(name, json!([copy_of(SECRET, &source)]));
        Self {
            source,
            replicas: targets
                .iter()
                .map(|target| format!("{target}/regcred"))
                .collect(),
            resource: with_spec(resource, json!({"resyncPeriod": "0s"})),
        }
    }

    pub async fn replicate(api: &Client, name: &str, namespaces: usize) -> Self {
        let this = Self::prepare(api, name, namespaces).await;
        apply_ready(api, &this.resource, namespaces).await;
        this
    }

    pub async fn rotate(&self, api: &Client, token: &str) {
        api.apply(&secret(&self.source, &[("token", token)])).await;
    }
}

pub async fn delete_and_wait(api: &Client, resource: &Value) {
    api.delete(Kind::of(resource), &key_of(resource)).await;
    api.wait_absent(Kind::of(resource), &key_of(resource)).await;
}

pub async fn wait_token(api: &Client, key: &str, token: &str) -> Value {
    api.wait_for(SECRET, key, |live| live["data"]["token"] == base64(token))
        .await
}

/// An object that must be there now, as Ready=True promises.
pub async fn existing(api: &Client, kind: Kind<'_>, key: &str) -> Value {
    (api.get(kind, key).await).unwrap_or_else(|| panic!("{} {key} does not exist", kind.name))
}

/// The replicas of this kind in the whole cluster.
pub fn replicas_of(kind: Kind<'_>) -> Collection {
    kind.all()
        .labelled(&format!("{MANAGED_BY}=replications"))
        .metadata_only()
}

/// A block with one raw ConfigMap.
pub fn raw_note(name: &str) -> Value {
    raw_items(&[config_map(name, &[("text", "hello")])])
}
