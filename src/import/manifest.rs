//! One resource that an import prints.

use serde_json::{Value, json};

use super::{inventory::Key, pattern::Pattern, reach::Reach};
use crate::{
    api::{GLOBAL_KIND, VERSION},
    model::{Digest, replicators::Tool},
    yaml,
};

const LONGEST_NAME: usize = 253;

pub struct Manifest {
    pub source: Key,
    pub tool: Tool,
    /// Counts the resources of one source, from 1.
    pub number: usize,
    pub reach: Reach,
    /// The copies' name.
    pub name: String,
    /// The source's labels that the tool did not copy.
    pub dropped_labels: Vec<String>,
}

impl Manifest {
    pub fn to_yaml(&self, group: &str) -> String {
        let mut text = format!("---\n# {}, as {} copies it.\n", self.source, self.tool);
        if !self.dropped_labels.is_empty() {
            text += "# The item's selector only keeps those labels off the copies.\n";
        }
        text + &yaml::to_string(&self.to_value(group))
    }

    pub fn to_value(&self, group: &str) -> Value {
        let Key {
            kind,
            namespace,
            name,
        } = &self.source;
        let mut item = json!({
            "apiVersion": kind.api_version, "kind": kind.kind, "namespace": namespace, "name": name,
        });
        if self.name != *name {
            item["targetName"] = json!(self.name);
        }
        if !self.dropped_labels.is_empty() {
            let exists = |key| json!({"key": key, "operator": "Exists"});
            item["selector"]["matchExpressions"] = self.dropped_labels.iter().map(exists).collect();
        }
        json!({
            "apiVersion": format!("{group}/{VERSION}"),
            "kind": GLOBAL_KIND,
            "metadata": {"name": self.resource_name()},
            "spec": {
                "namespaces": namespaces(&self.reach),
                "settings": {"takeOver": true},
                "resources": [{"namespacedItems": [item]}],
            },
        })
    }

    /// Depends on the source alone, so that a later import replaces the same resource.
    fn resource_name(&self) -> String {
        let (source, mut kind) = (&self.source, self.source.kind.kind.to_lowercase());
        if self.number > 1 {
            kind += &format!("-{}", self.number);
        }
        let exact = format!("{kind}.{}.{}", source.namespace, source.name);
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        let parts = exact.split('.').map(|part| {
            let part = part.to_lowercase().replace(|c| !is_plain(c), "-");
            part.trim_matches('-').to_owned()
        });
        let parts: Vec<_> = parts.filter(|part| !part.is_empty()).collect();
        let mut valid = parts.join(".");
        if valid == exact && valid.len() <= LONGEST_NAME {
            return valid;
        }
        // The names of roles may have any characters.
        valid.truncate(LONGEST_NAME - 9);
        let digest = Digest::of(&[exact.as_bytes()]).to_string();
        format!("{}-{}", valid.trim_end_matches(['.', '-']), &digest[..8])
    }
}

fn namespaces(reach: &Reach) -> Value {
    let spelt = |patterns: &[Pattern]| patterns.iter().map(Pattern::to_string).collect();
    let mut namespaces = json!({});
    if let Some(names) = &reach.names {
        namespaces["names"] = spelt(names);
    }
    if !reach.except.is_empty() {
        namespaces["except"] = spelt(&reach.except);
    }
    let mut expressions = Vec::new();
    for requirement in &reach.selector {
        let key = &requirement.key;
        let is_free = namespaces["selector"]["matchLabels"][key].is_null();
        match (&*requirement.operator, requirement.values.as_deref()) {
            ("In", Some([value])) if is_free => {
                namespaces["selector"]["matchLabels"][key] = json!(value);
            }
            _ => expressions.push(requirement),
        }
    }
    if !expressions.is_empty() {
        namespaces["selector"]["matchExpressions"] = json!(expressions);
    }
    if reach.names.is_none() && reach.selector.is_empty() {
        namespaces["selector"] = json!({});
    }
    namespaces
}
