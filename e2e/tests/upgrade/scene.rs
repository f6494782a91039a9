//! What a release is given to replicate when its state is recorded. Recordings cannot be made
//! again, so the checks may rely only on what the oldest one has.

use e2e::prelude::*;

/// One API group, with a controller and a tenant of its own.
#[derive(Clone, Copy)]
pub struct Scene {
    pub group: &'static str,
    api_version: &'static str,
    pub tenant: &'static str,
}

pub const SCENES: [Scene; 2] = [
    Scene::in_place("solar"),
    Scene {
        group: "tenant-replicator.dev",
        api_version: "tenant-replicator.dev/v1beta2",
        tenant: "wind",
    },
];

/// The kinds of the sources and replicas.
pub const CONTENT: [Kind; 4] = [SECRET, CONFIG_MAP, SERVICE_ACCOUNT, CLUSTER_ROLE];

const GENERATOR: &str = r#"apiVersion: v1
kind: Secret
metadata: {name: generated}
data:
  config: {{ index (index .credentials 0).data ".dockerconfigjson" }}
  tenant: {{ .tenant.metadata.name | b64enc }}
"#;

impl Scene {
    pub const fn in_place(tenant: &'static str) -> Self {
        Self {
            group: "capsule.clastix.io",
            api_version: "capsule.clastix.io/v1beta2",
            tenant,
        }
    }

    pub fn name(self, suffix: &str) -> String {
        format!("{}-{suffix}", self.tenant)
    }

    pub fn resource_kinds(self) -> [Kind<'static>; 2] {
        [GLOBAL_TENANT_RESOURCE, TENANT_RESOURCE].map(|kind| Kind::new(self.api_version, kind.name))
    }

    pub fn pull_secret(self, name: &str, password: &str) -> Value {
        let login = json!({"username": "puller", "password": password});
        let config = json!({"auths": {"registry.example.com": login}}).to_string();
        let key = self.name(&format!("system/{name}"));
        pull_secret(&key, &config)
    }

    /// The objects that a namespace has before they are adopted.
    pub fn tenants_own(namespace: &str) -> [Value; 2] {
        let account = json!({"automountServiceAccountToken": false});
        [
            config_map(&format!("{namespace}/adopted"), &[("theirs", "kept")]),
            object(SERVICE_ACCOUNT, &format!("{namespace}/default"), account),
        ]
    }

    /// `base`, `extra`, `roles` and `local`, oldest first.
    pub fn resources(self) -> [Value; 4] {
        let global = |name: &str, spec: Value| {
            let resource = with_spec(global_resource(self.tenant, Value::Null), spec);
            merged(resource, json!({"metadata": {"name": self.name(name)}}))
        };
        let copy = |name: &str| copy_of(SECRET, &self.name(&format!("system/{name}")));
        let pull_secrets = json!({"imagePullSecrets": [{"name": "created"}]});
        let credentials = merged(
            copy("created")["namespacedItems"][0].clone(),
            json!({"index": "credentials"}),
        );
        let base = json!([
            copy("created"),
            copy("shared"),
            raw_items(&[
                config_map("shared", &[("base", "{{namespace}}")]),
                config_map("adopted", &[("ours", "{{tenant.name}}")]),
                object(SERVICE_ACCOUNT, "default", pull_secrets),
            ]),
            {"context": {"resources": [credentials]}, "generators": [{"template": GENERATOR}]},
        ]);
        let extra = json!([
            copy("shared"),
            raw_items(&[config_map("shared", &[("extra", "kept")])])
        ]);
        let rules =
            json!({"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]});
        let roles = json!([raw_items(&[object(
            CLUSTER_ROLE,
            "{{tenant.name}}-reader",
            rules
        )])]);
        let local = json!([raw_items(&[config_map("local", &[("from", "tenant")])])]);
        [
            global(
                "base",
                json!({"resources": base, "settings": {"adopt": true}}),
            ),
            global("extra", json!({"resources": extra})),
            global("roles", json!({"resources": roles, "scope": "Tenant"})),
            tenant_resource(&self.name("stays/local"), local),
        ]
        .map(|resource| merged(resource, json!({"apiVersion": self.api_version})))
    }

    /// Lets the account of the TenantResource write.
    pub async fn grant_rights(self, api: &Client) {
        let account = format!("system:serviceaccount:{}:default", self.name("stays"));
        api.apply(&cluster_role_binding(
            self.tenant,
            "cluster-admin",
            &account,
        ))
        .await;
        api.wait_allowed(&account, json!({"resource": "configmaps", "verb": "patch"}))
            .await;
    }

    pub async fn start_controller(self, plane: &ControlPlane) -> Controller {
        plane
            .controller()
            .args(["--api-group", self.group])
            .start()
            .await
    }

    /// Everything but the resources.
    pub async fn set_up(self, api: &Client) {
        api.add_tenant(self.tenant, 0).await;
        for name in ["created", "shared"] {
            api.create(&self.pull_secret(name, "first")).await;
        }
        for namespace in [self.name("stays"), self.name("leaves")] {
            api.add_namespace(&namespace, self.tenant).await;
            api.create_all(Self::tenants_own(&namespace)).await;
        }
        self.grant_rights(api).await;
    }
}
