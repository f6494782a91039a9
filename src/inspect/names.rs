//! Objects as a user names them: `secret/regcred`, `cm/settings`, `deployments.apps/web`.

use std::{fmt, str::FromStr, sync::Arc};

use anyhow::anyhow;
use serde_json::Value;

use super::Connection;
use crate::{
    client::Call,
    model::{Kind, ObjectKey, elements, is_path_segment},
};

#[derive(Clone)]
pub struct ObjectName {
    kind: String,
    name: String,
}

pub struct Named {
    pub kind: Arc<Kind>,
    pub name: String,
}

impl FromStr for ObjectName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('/') {
            Some((kind, name)) if !kind.is_empty() && is_path_segment(name) => Ok(Self {
                kind: kind.to_lowercase(),
                name: name.into(),
            }),
            _ => Err("expected KIND/NAME, such as secret/regcred"),
        }
    }
}

impl ObjectName {
    /// Needs only discovery, which every user may read. The core group wins, as in kubectl.
    pub async fn resolve(&self, connection: &Connection) -> anyhow::Result<Named> {
        let get = async |call| -> anyhow::Result<Value> {
            let reply = connection.api.send(call).await;
            Ok(serde_json::from_str(&reply.map_err(|error| {
                anyhow!("cannot look up kind {}: {error}", self.kind)
            })?)?)
        };
        let (word, group) = self.kind.split_once('.').unwrap_or((&self.kind, ""));
        let found_in = |api_version: &str, list: &Value| {
            let entry = elements(&list["resources"]).iter().find(|entry| {
                let words = ["name", "singularName", "kind"].map(|field| &entry[field]);
                let mut words = words
                    .into_iter()
                    .chain(elements(&entry["shortNames"]))
                    .filter_map(Value::as_str);
                entry["name"].as_str().is_some_and(is_path_segment)
                    && words.any(|known| known.eq_ignore_ascii_case(word))
            })?;
            Some(Named {
                kind: Kind::new(
                    api_version,
                    entry["kind"].as_str()?,
                    entry["name"].as_str()?,
                    entry["namespaced"] == true,
                ),
                name: self.name.clone(),
            })
        };
        if matches!(group, "" | "v1" | "v1.")
            && let Some(named) = found_in("v1", &get(Call::discover("v1")).await?)
        {
            return Ok(named);
        }
        for served in elements(&get(Call::discover_group("")).await?["groups"]) {
            let preferred = served["preferredVersion"]["groupVersion"]
                .as_str()
                .unwrap_or_default();
            let (name, version) = preferred.split_once('/').unwrap_or_default();
            // A broken aggregated API must not hide the groups after it.
            if (group.is_empty() || group == name || group == format!("{version}.{name}"))
                && let Ok(list) = get(Call::discover(preferred)).await
                && let Some(named) = found_in(preferred, &list)
            {
                return Ok(named);
            }
        }
        Err(anyhow!("the server has no kind {:?}", self.kind))
    }
}

impl Named {
    pub fn is(&self, key: &ObjectKey) -> bool {
        key.group_kind == self.kind.group_kind && *key.name == *self.name
    }
}

impl fmt::Display for Named {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.name.kind, self.name)
    }
}
