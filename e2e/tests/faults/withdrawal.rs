//! A value leaves with its reason, even where the kind's validation refuses to let it be withdrawn.

use crate::rig::*;

const DEPLOYMENT: Kind = Kind::new("apps/v1", "Deployment");

/// A type of Secret, with keys that it requires and the blank that it accepts in them.
struct Credential {
    name: &'static str,
    type_name: &'static str,
    keys: &'static [&'static str],
    blank: &'static str,
}

const fn credential(
    name: &'static str,
    type_name: &'static str,
    keys: &'static [&'static str],
    blank: &'static str,
) -> Credential {
    Credential {
        name,
        type_name,
        keys,
        blank,
    }
}

const CREDENTIALS: [Credential; 6] = [
    credential(
        "pull",
        "kubernetes.io/dockerconfigjson",
        &[".dockerconfigjson"],
        r#"{"auths":{}}"#,
    ),
    credential("old-pull", "kubernetes.io/dockercfg", &[".dockercfg"], "{}"),
    credential("tls", "kubernetes.io/tls", &["tls.crt", "tls.key"], ""),
    credential(
        "login",
        "kubernetes.io/basic-auth",
        &["username", "password"],
        "",
    ),
    credential("ssh", "kubernetes.io/ssh-auth", &["ssh-privatekey"], "\n"),
    // It requires no key, but a type cannot change.
    credential("custom", "example.com/token", &[], ""),
];

impl Credential {
    /// It has a key called `owner` besides. Each value is one that may replace a copy's.
    fn of(&self, owner: &str, namespace: &str) -> Value {
        let pair = e2e::transport::Certificate::generate();
        let logins = json!({"r.example": {"username": "ci", "password": owner}});
        let value = |key| match key {
            ".dockerconfigjson" => json!({"auths": logins}).to_string(),
            ".dockercfg" => logins.to_string(),
            "tls.crt" => pair.cert_pem.clone(),
            "tls.key" => pair.key_pem.clone(),
            _ => json!({"of": owner}).to_string(),
        };
        let values = Vec::from_iter(
            self.keys
                .iter()
                .chain([&owner])
                .map(|key| (*key, value(key))),
        );
        let data = Vec::from_iter(values.iter().map(|(key, value)| (*key, value.as_str())));
        typed(secret(&self.key(namespace), &data), self.type_name)
    }

    fn key(&self, namespace: &str) -> String {
        format!("{namespace}/{}", self.name)
    }
}

/// Why the main resource no longer wants anything in the first namespace.
#[derive(Clone, Copy)]
enum Parting {
    Moved,
    Deselected,
    Deleted,
}

impl Parting {
    async fn happen(self, rig: &Rig) {
        let (api, name) = (&rig.api, &rig.targets[0]);
        match self {
            Self::Moved => {
                let next = api.apply(&tenant(&format!("{}-next", rig.name))).await;
                api.patch(NAMESPACE, name, &tenant_namespace(name, &next))
                    .await;
            }
            Self::Deselected => {
                api.patch(NAMESPACE, name, &set_labels(json!({"opt-out": "yes"})))
                    .await;
            }
            Self::Deleted => api.delete(GLOBAL_TENANT_RESOURCE, &rig.name).await,
        }
    }

    /// Waits until the main resource is Ready, if it lives, and then until it can be deleted.
    async fn wait_no_trouble(self, rig: &Rig, resource: &Value) {
        if !matches!(self, Self::Deleted) {
            rig.api.wait_ready(resource).await;
            Self::Deleted.happen(rig).await;
        }
        rig.api.wait_absent(GLOBAL_TENANT_RESOURCE, &rig.name).await;
    }
}

/// The main resource, for the namespaces that have not opted out.
fn optional(rig: &Rig, block: Value) -> Value {
    let selector = json!({"matchExpressions": [{"key": "opt-out", "operator": "DoesNotExist"}]});
    rig.resource(
        &rig.name,
        merged(block, json!({"namespaceSelector": selector})),
    )
}

fn forcing(resource: Value) -> Value {
    with_spec(
        resource,
        json!({"settings": {"adopt": true, "force": true}}),
    )
}

/// Creates the platform's credentials, and returns a resource that copies them.
async fn platform_credentials(rig: &Rig) -> Value {
    let (home, shared) = (format!("{}-system", rig.name), json!({"shared": "yes"}));
    let sources = CREDENTIALS.map(|each| labelled(each.of("platform", &home), shared.clone()));
    rig.api.apply_all(&sources).await;
    optional(rig, copies_of(SECRET, &home, shared))
}

fn is_unmarked(object: &Value) -> bool {
    let metadata = &object["metadata"];
    metadata["labels"][MANAGED_BY].is_null()
        && !metadata["annotations"]
            .to_string()
            .contains("tenant-replicator.dev/")
}

async fn assert_adopted_secrets_are_blanked(name: &str, parting: Parting) {
    let rig = Rig::new(name, 1).await;
    let target = &rig.targets[0];
    rig.api
        .create_all(CREDENTIALS.map(|each| each.of("tenant", target)))
        .await;
    let resource = forcing(platform_credentials(&rig).await);
    let _controller = rig.start(&[]).await;
    apply_ready(&rig.api, &resource, CREDENTIALS.len()).await;
    let mut adopted = Vec::new();
    for each in &CREDENTIALS {
        let live = rig.api.get(SECRET, &each.key(target)).await.unwrap();
        let source = rig.api.get(SECRET, &rig.source(each.name)).await.unwrap();
        for key in each.keys.iter().chain(&["platform"]) {
            assert_eq!(
                secret_value(&live, key).unwrap(),
                secret_value(&source, key).unwrap()
            );
        }
        adopted.push(live);
    }

    parting.happen(&rig).await;
    for (each, before) in CREDENTIALS.iter().zip(&adopted) {
        let live = rig
            .api
            .wait_for(SECRET, &each.key(target), is_unmarked)
            .await;
        assert_eq!((uid(&live), &live["type"]), (uid(before), &before["type"]));
        assert_eq!(live["data"]["tenant"], before["data"]["tenant"]);
        let keys = live["data"].as_object().unwrap().keys();
        for key in keys.filter(|key| *key != "tenant") {
            assert!(each.keys.contains(&key.as_str()), "{key} is left in {live}");
            let value = secret_value(&live, key).unwrap_or_default();
            assert_eq!(value, each.blank, "{key}");
        }
    }
    parting.wait_no_trouble(&rig, &resource).await;
}

#[tokio::test]
async fn adopted_secrets_are_blanked_when_their_namespace_moves() {
    assert_adopted_secrets_are_blanked("blank-moved", Parting::Moved).await;
}

#[tokio::test]
async fn adopted_secrets_are_blanked_when_their_namespace_is_deselected() {
    assert_adopted_secrets_are_blanked("blank-deselected", Parting::Deselected).await;
}

#[tokio::test]
async fn adopted_secrets_are_blanked_when_their_resource_is_deleted() {
    assert_adopted_secrets_are_blanked("blank-deleted", Parting::Deleted).await;
}

async fn assert_shared_secrets_are_made_anew(name: &str, parting: Parting) {
    let rig = Rig::new(name, 1).await;
    let resource = platform_credentials(&rig).await;
    let _controller = rig.start(&[]).await;
    apply_ready(&rig.api, &resource, CREDENTIALS.len()).await;
    let label = set_labels(json!({"audited": "yes"}));
    let items = CREDENTIALS.map(|each| object(SECRET, each.name, label.clone()));
    let everywhere = json!({"tenantSelector": null});
    let labeller = with_spec(rig.resource("labeller", raw_items(&items)), everywhere);
    apply_ready(&rig.api, &labeller, items.len()).await;
    let shared = rig.api.list(&SECRET.within(&rig.targets[0])).await;
    assert_eq!(shared.len(), items.len());

    parting.happen(&rig).await;
    for before in &shared {
        assert!(before["data"]["platform"].is_string());
        let anew = |live: &Value| uid(live) != uid(before);
        let live = rig.api.wait_for(SECRET, &key_of(before), anew).await;
        assert_eq!(live["data"], Value::Null);
        assert_eq!(live["metadata"]["labels"]["audited"], "yes");
    }
    rig.api.wait_ready(&labeller).await;
    parting.wait_no_trouble(&rig, &resource).await;
}

#[tokio::test]
async fn shared_secrets_are_made_anew_without_the_value_when_their_namespace_moves() {
    assert_shared_secrets_are_made_anew("anew-moved", Parting::Moved).await;
}

#[tokio::test]
async fn shared_secrets_are_made_anew_without_the_value_when_their_namespace_is_deselected() {
    assert_shared_secrets_are_made_anew("anew-deselected", Parting::Deselected).await;
}

#[tokio::test]
async fn shared_secrets_are_made_anew_without_the_value_when_their_resource_is_deleted() {
    assert_shared_secrets_are_made_anew("anew-deleted", Parting::Deleted).await;
}

/// Forces an image on a tenant's Deployment, which is not valid without one.
#[tokio::test]
async fn a_field_that_cannot_be_withdrawn_is_reported_and_does_not_hold_up_a_deletion() {
    let rig = Rig::new("indelible", 1).await;
    let running = |key: &str, image: &str| {
        let pod = json!({"spec": {"containers": [{"name": "app", "image": image}]}});
        object(DEPLOYMENT, key, json!({"spec": {"template": pod}}))
    };
    let key = format!("{}/storefront", rig.targets[0]);
    let app = json!({"app": "shop"});
    let rest = json!({"selector": {"matchLabels": app}, "template": set_labels(app.clone())});
    let theirs = with_spec(running(&key, "theirs"), rest);
    rig.api.create(&theirs).await;
    let resource = forcing(optional(&rig, raw_items(&[running("storefront", "ours")])));
    let _controller = rig.start(&[]).await;
    apply_ready(&rig.api, &resource, 1).await;
    let before = rig.api.get(DEPLOYMENT, &key).await.unwrap();
    assert!(!is_unmarked(&before));

    Parting::Deselected.happen(&rig).await;
    rig.api
        .wait_failed(&resource, "image: Required value")
        .await;
    assert!(!is_unmarked(&rig.api.get(DEPLOYMENT, &key).await.unwrap()));

    Parting::Deleted.happen(&rig).await;
    let live = rig.api.wait_for(DEPLOYMENT, &key, is_unmarked).await;
    assert_eq!((uid(&live), &live["spec"]), (uid(&before), &before["spec"]));
    Parting::Deleted.wait_no_trouble(&rig, &resource).await;
    let warnings = EVENT.all().with_fields("reason=FieldsLeftBehind");
    eventually("an Event that names the Deployment", async || {
        let events = rig.api.list(&warnings).await;
        (events.iter()).any(|event| event.to_string().contains("storefront"))
    })
    .await;
}
