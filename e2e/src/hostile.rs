//! TenantResources that ask for far more than they should. Only the reader's account needs rights.

use serde_json::{Value, json};

use crate::fixtures::{config_map, raw_items, tenant_resource};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hostile {
    /// One resource of 8,000 generators, each just within the limits of a render.
    Runaway,
    /// Five resources that each render 14 ConfigMaps of 900 kB, different in each namespace.
    Hoarder,
    /// One resource with 1,500 context references to the ConfigMap from [`large_source`].
    Reader,
    /// 60 resources of 50 items.
    Refused,
}

/// A ConfigMap of 1 MB.
pub fn large_source(namespace: &str) -> Value {
    config_map(
        &format!("{namespace}/large"),
        &[("value", &"x".repeat(1_000_000))],
    )
}

impl Hostile {
    pub const ALL: [Self; 4] = [Self::Runaway, Self::Hoarder, Self::Reader, Self::Refused];

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// Its resources in `namespace`. Another `version` makes each an edit.
    pub fn resources(self, namespace: &str, version: usize) -> Vec<Value> {
        let count = match self {
            Self::Runaway | Self::Reader => 1,
            Self::Hoarder => 5,
            Self::Refused => 60,
        };
        let resource = |index| {
            let name = format!("{}-{index}", self.name());
            let mut block = self.block(namespace, &name);
            block["additionalMetadata"] = json!({"labels": {"version": version.to_string()}});
            tenant_resource(&format!("{namespace}/{name}"), json!([block]))
        };
        (0..count).map(resource).collect()
    }

    fn block(self, namespace: &str, name: &str) -> Value {
        let generator = |template: &str| json!({"template": template});
        match self {
            Self::Runaway => {
                json!({"generators": vec![generator("{{range until 900}}{{range until 900}}{{end}}{{end}}"); 8000]})
            }
            Self::Hoarder => {
                let value = r#"{{ $.namespace.metadata.name }}-{{ . }}-{{ repeat 900000 `x` }}"#;
                let object = config_map(&format!("{name}-{{{{ . }}}}"), &[("value", value)]);
                json!({"generators": [generator(&format!("{{{{ range until 14 }}}}{object}{{{{ end }}}}"))]})
            }
            Self::Reader => {
                let reference = json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": namespace, "name": "large"});
                let object = config_map(name, &[("value", "{{ len . }}")]);
                json!({"context": {"resources": vec![reference; 1500]}, "generators": [generator(&object.to_string())]})
            }
            Self::Refused => {
                let item = |index| config_map(&format!("{name}-{index}"), &[("value", "one")]);
                raw_items(&(0..50).map(item).collect::<Vec<_>>())
            }
        }
    }
}
