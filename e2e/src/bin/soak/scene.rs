//! What the soak declares, and the state that must follow from it.

use std::collections::BTreeMap;

use e2e::contents::Contents;
use e2e::marker::{MARKER, failing_resources};
use e2e::prelude::*;

use crate::Options;

const FAMILY: &str = "soak";
const NAMESPACES_PER_TENANT: usize = 10;
pub const PULL_SECRET: &str = "soak-system/regcred";
pub const SETTINGS: &str = "soak-system/settings";
pub const PROBE_SOURCE: &str = "probe-system/probe";
pub const PROBE_REPLICA: &str = "probe-0/probe";
const REFUSED_SOURCE: &str = "refused-system/planted";

pub struct Scene {
    pub namespaces: usize,
    rivals: usize,
    /// The one namespace that is out of its tenant at present.
    pub departed: Option<usize>,
    pub pull_secret: String,
    pub settings: String,
    /// The value that each small resource wants.
    pub items: Vec<String>,
    /// The values of Secrets and ConfigMaps that are nobody's replica, by kind and key.
    pub bystanders: BTreeMap<(&'static str, String), String>,
}

pub fn namespace_name(index: usize) -> String {
    format!("{FAMILY}-{index}")
}

pub fn tenant_of(namespace: usize) -> String {
    format!("tenant-{}", namespace / NAMESPACES_PER_TENANT)
}

pub fn marked(version: impl std::fmt::Display) -> String {
    format!("{MARKER}-{version}")
}

/// A Secret or a ConfigMap with the one key `value`.
pub fn holding(kind: Kind<'_>, key: &str, value: &str) -> Value {
    let build = if kind == SECRET { secret } else { config_map };
    labelled(build(key, &[("value", value)]), json!({"shared": "yes"}))
}

impl Scene {
    pub async fn create(api: &Client, options: &Options) -> Self {
        let mut scene = Self {
            namespaces: options.namespaces as usize,
            rivals: options.rivals as usize,
            departed: None,
            pull_secret: marked(0),
            settings: "0".into(),
            items: vec!["0".into(); options.resources as usize],
            bystanders: BTreeMap::new(),
        };
        let tenants = (0..scene.namespaces)
            .step_by(NAMESPACES_PER_TENANT)
            .map(tenant_of);
        api.create_all(
            tenants.map(|name| labelled(tenant(&name), json!({"team": FAMILY, "name": name}))),
        )
        .await;
        let member = |index| {
            labelled(
                namespace(&namespace_name(index)),
                json!({TENANT_LABEL: tenant_of(index)}),
            )
        };
        api.create_all((0..scene.namespaces).map(member)).await;
        api.add_tenant("probe", 1).await;
        api.add_tenant("refused", 1).await;
        api.add_tenant("passing", 3).await;
        api.empower("passing-0").await;
        // The churn leaves ten of thirteen bystanders in place, so their number is steady from the start.
        for kind in [SECRET, CONFIG_MAP] {
            let present = (0..scene.namespaces).filter(|index| index % 13 < 10);
            let keys: Vec<_> = present
                .map(|index| format!("{}/bystander", namespace_name(index)))
                .collect();
            api.create_all(keys.iter().map(|key| holding(kind, key, "0")))
                .await;
            scene
                .bystanders
                .extend(keys.into_iter().map(|key| ((kind.name, key), "0".into())));
        }

        let everywhere = |name: &str, kind| {
            let blocks = json!([copies_of(kind, "soak-system", json!({"shared": "yes"}))]);
            merged(
                global_resource(FAMILY, blocks),
                json!({"metadata": {"name": name}}),
            )
        };
        api.apply_all(&[
            namespace("soak-system"),
            holding(SECRET, PULL_SECRET, &scene.pull_secret),
            holding(CONFIG_MAP, SETTINGS, &scene.settings),
            holding(SECRET, PROBE_SOURCE, &marked(0)),
            holding(SECRET, REFUSED_SOURCE, &marked(0)),
            everywhere("pull-secrets", SECRET),
            everywhere("settings", CONFIG_MAP),
            global_resource("probe", json!([copy_of(SECRET, PROBE_SOURCE)])),
        ])
        .await;
        api.create_all(failing_resources("refused", REFUSED_SOURCE))
            .await;
        // The rivals are younger, and sort later, so they lose.
        api.create_all((0..scene.items.len()).map(|index| scene.item(index)))
            .await;
        api.create_all((0..scene.rivals).map(|index| scene.rival(index, "rival")))
            .await;
        scene
    }

    pub fn item(&self, index: usize) -> Value {
        self.aimed_at(index, &format!("item-{index}"), &self.items[index])
    }

    pub fn rival(&self, index: usize, value: &str) -> Value {
        self.aimed_at(index % self.items.len(), &format!("rival-{index}"), value)
    }

    pub fn item_key(&self, index: usize) -> String {
        format!("{}/item-{index}", namespace_name(index % self.namespaces))
    }

    fn aimed_at(&self, item: usize, name: &str, value: &str) -> Value {
        let namespace = item % self.namespaces;
        let block = json!({
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace_name(namespace)}},
            "rawItems": [config_map(&format!("item-{item}"), &[("value", value)])],
        });
        let spec = json!({"tenantSelector": {"matchLabels": {"name": tenant_of(namespace)}}, "resources": [block]});
        object(GLOBAL_TENANT_RESOURCE, name, json!({"spec": spec}))
    }

    fn is_served(&self, item: usize) -> bool {
        self.departed != Some(item % self.namespaces)
    }

    /// The number of objects if the cluster is exactly as it should be, else a difference.
    pub async fn check(&self, api: &Client) -> Result<usize, String> {
        self.check_statuses(api).await?;
        let members = (0..self.namespaces).filter(|index| self.is_served(*index));
        let members: Vec<_> = members.map(namespace_name).collect();
        let mut wanted = Contents::default()
            .with(SECRET, &members, "regcred", &self.pull_secret)
            .with(CONFIG_MAP, &members, "settings", &self.settings);
        for (index, value) in self.items.iter().enumerate() {
            if self.is_served(index) {
                wanted.set(CONFIG_MAP, &self.item_key(index), "value", value);
            }
        }
        for ((kind, key), value) in &self.bystanders {
            wanted.set(Kind::new("v1", kind), key, "value", value);
        }
        api.has_contents(FAMILY, &wanted).await?;
        Ok(wanted.count())
    }

    async fn check_statuses(&self, api: &Client) -> Result<(), String> {
        let resources = api.try_list(&GLOBAL_TENANT_RESOURCE.all()).await;
        let members = self.namespaces - self.departed.iter().len();
        for live in resources.map_err(|error| error.to_string())? {
            let (name, status) = (key_of(&live), &live["status"]);
            let served = |index: &str| {
                index
                    .parse()
                    .is_ok_and(|index: usize| self.is_served(index % self.items.len()))
            };
            let (ready, size) = match name.split_once('-') {
                Some(("item", index)) => (true, Some(served(index).into())),
                Some(("rival", index)) => (!served(index), Some(served(index).into())),
                Some(("refused", _)) => (false, None),
                _ if name == "probe" => (true, Some(1)),
                _ => (true, Some(members)),
            };
            let verdict = condition(&live, "Ready");
            if status["observedGeneration"] != live["metadata"]["generation"]
                || verdict["status"] != if ready { "True" } else { "False" }
                || size.is_some_and(|size: usize| status["size"] != size)
            {
                let found = &status["size"];
                return Err(format!(
                    "{name} has size {found}, not {size:?}, or is wrongly {verdict}"
                ));
            }
        }
        Ok(())
    }
}
