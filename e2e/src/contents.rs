//! The Secrets and ConfigMaps of a set of namespaces, in a form that compares exactly.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::client::{ApiResult, Client};
use crate::fixtures::{key_of, secret_value};
use crate::kind::{CONFIG_MAP, Kind, SECRET};
use crate::wait::eventually;

/// Decoded data by key, for each `Kind namespace/name`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Contents(BTreeMap<String, BTreeMap<String, String>>);

impl Contents {
    /// Sets one key, and leaves the object's others alone.
    pub fn set(&mut self, kind: Kind<'_>, object: &str, key: &str, value: &str) {
        let data = self.0.entry(format!("{} {object}", kind.name)).or_default();
        data.insert(key.to_owned(), value.to_owned());
    }

    /// Adds an object called `name`, with the one key `value`, to each namespace.
    pub fn with(mut self, kind: Kind<'_>, namespaces: &[String], name: &str, value: &str) -> Self {
        for namespace in namespaces {
            self.set(kind, &format!("{namespace}/{name}"), "value", value);
        }
        self
    }

    /// Drops the objects and keys of one kind and namespace that `wanted` does not have.
    pub fn forgive_surplus(&mut self, kind: &str, namespace: &str, wanted: &Self) {
        let prefix = format!("{kind} {namespace}/");
        self.0.retain(|object, data| {
            if !object.starts_with(&prefix) {
                return true;
            }
            let Some(right) = wanted.0.get(object) else {
                return false;
            };
            data.retain(|key, _| right.contains_key(key));
            true
        });
    }

    pub fn has(&self, kind: Kind<'_>, object: &str) -> bool {
        self.0.contains_key(&format!("{} {object}", kind.name))
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Fails with the first few differences.
    pub fn must_equal(&self, wanted: &Self) -> Result<(), String> {
        let missing = (wanted.0.keys()).filter(|object| !self.0.contains_key(*object));
        let mut faults: Vec<_> = missing
            .map(|object| format!("{object} is missing"))
            .collect();
        for (object, data) in &self.0 {
            match wanted.0.get(object) {
                None => faults.push(format!("{object} should not exist")),
                Some(right) if right != data => {
                    faults.push(format!("{object} holds {data:?}, not {right:?}"));
                }
                Some(_) => {}
            }
        }
        match faults.len() {
            0 => Ok(()),
            count => Err(format!(
                "{count} differences: {}",
                faults[..count.min(8)].join("; ")
            )),
        }
    }

    fn add(&mut self, kind: Kind<'_>, object: &Value) {
        let decoded = |(key, value): (&String, &Value)| {
            let text = match kind == SECRET {
                true => secret_value(object, key),
                false => value.as_str().map(str::to_owned),
            };
            (key.clone(), text.unwrap_or_default())
        };
        let data = object["data"]
            .as_object()
            .into_iter()
            .flatten()
            .map(decoded);
        self.0
            .insert(format!("{} {}", kind.name, key_of(object)), data.collect());
    }
}

impl Client {
    /// What is in the namespaces `<family>-*`, whoever made it. Sources, which live in
    /// `<family>-system`, are left out.
    pub async fn contents(&self, family: &str) -> ApiResult<Contents> {
        let prefix = format!("{family}-");
        let mut contents = Contents::default();
        for kind in [SECRET, CONFIG_MAP] {
            for object in self.try_list(&kind.all()).await? {
                let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default();
                if namespace
                    .strip_prefix(&prefix)
                    .is_some_and(|rest| rest != "system")
                {
                    contents.add(kind, &object);
                }
            }
        }
        Ok(contents)
    }

    pub async fn has_contents(&self, family: &str, wanted: &Contents) -> Result<(), String> {
        let found = self.contents(family).await;
        found.map_err(|error| error.to_string())?.must_equal(wanted)
    }

    pub async fn wait_contents(&self, family: &str, wanted: &Contents) {
        let what = format!("the namespaces of {family} to hold exactly what is wanted");
        eventually(&what, async || self.has_contents(family, wanted).await).await;
    }
}
