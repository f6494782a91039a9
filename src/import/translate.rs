//! Finds, for each source and tool, the resources that give the same copies.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    inventory::{Inventory, Key, Object},
    manifest::Manifest,
    pattern::Pattern,
    reach::{self, Reach},
    reflector,
    remarks::Remarks,
    replicator,
};
use crate::{
    model::{marks, replicators::Tool},
    plan::StripKeys,
};

/// What the tools were told by flags, which no annotation shows.
#[derive(Default)]
pub struct Options {
    pub except: Vec<Pattern>,
    /// kubernetes-replicator's `--allow-all`.
    pub allow_all: bool,
}

struct Translator<'a> {
    inventory: &'a Inventory,
    options: &'a Options,
    namespaces: &'a BTreeSet<&'a str>,
    remarks: &'a mut Remarks,
    manifests: Vec<Manifest>,
}

pub fn translate(inventory: &Inventory, options: &Options, remarks: &mut Remarks) -> Vec<Manifest> {
    let mut translator = Translator {
        inventory,
        options,
        namespaces: &inventory.namespace_names(),
        remarks,
        manifests: Vec::new(),
    };
    // By source and tool, the objects that ask for it.
    let mut sources: BTreeMap<(Key, Tool), Vec<&Key>> = BTreeMap::new();
    for (key, object) in &inventory.objects {
        for tool in Tool::ALL {
            if !translator.concerns(tool, key, object) {
                continue;
            }
            if object
                .settings(tool)
                .any(|name| settings(tool).contains(&name))
            {
                sources.entry((key.clone(), tool)).or_default();
            }
            if let Some(source) = translator.asked_for(tool, key, object) {
                sources.entry((source, tool)).or_default().push(key);
            }
        }
    }
    for ((key, tool), askers) in &sources {
        translator.source(*tool, key, askers);
    }
    translator.note_orphans();
    translator.manifests
}

fn settings(tool: Tool) -> &'static [&'static str] {
    match tool {
        Tool::Reflector => reflector::SETTINGS,
        Tool::Replicator => replicator::SETTINGS,
    }
}

/// The source that an object names.
fn named_by(tool: Tool, key: &Key, object: &Object) -> Option<Key> {
    let (namespace, name) = object.annotation(tool.pointer())?.trim().split_once('/')?;
    Some(Key {
        name: name.into(),
        ..key.within(namespace)
    })
}

impl Translator<'_> {
    /// Whether the tool acts on an object's annotations. Reports those that it would not.
    fn concerns(&mut self, tool: Tool, key: &Key, object: &Object) -> bool {
        if object.is_replica() || object.settings(tool).next().is_none() {
            return false;
        }
        if tool == Tool::Reflector && !["Secret", "ConfigMap"].contains(&&*key.kind.kind) {
            self.remarks.gap(key, "reflector does not copy this kind");
            return false;
        }
        for name in object.settings(tool) {
            let full = format!("{}{name}", tool.prefix());
            if !settings(tool).contains(&name)
                && !tool.stamps().contains(&&*full)
                && full != tool.pointer()
            {
                let what = format!("{tool} has no annotation {name:?}");
                self.remarks.gap(key, what);
            }
        }
        true
    }

    fn asked_for(&mut self, tool: Tool, key: &Key, object: &Object) -> Option<Key> {
        let pointer = object.annotation(tool.pointer());
        let pointer = pointer.filter(|_| !object.is_pushed_by(tool))?;
        let source = named_by(tool, key, object);
        if source.is_none() {
            let what = format!("its source {pointer:?} is not NAMESPACE/NAME");
            self.remarks.gap(key, what);
        }
        source
    }

    /// The source, or why it cannot be one.
    fn usable(&self, key: &Key) -> Result<&Object, &'static str> {
        let missing = match self.inventory.is_live {
            true => "does not exist",
            false => "is not in the files",
        };
        let source = self.inventory.objects.get(key).ok_or(missing)?;
        let is_copy_by =
            |tool: &Tool| source.is_filled_by(*tool) || source.annotation(tool.pointer()).is_some();
        if source.is_replica() || Tool::ALL.iter().any(is_copy_by) {
            Err("is a copy itself, and a replica is never a source; use the original")
        } else if source.secret_type.as_deref() == Some("kubernetes.io/service-account-token") {
            Err("is a service-account token, which cannot be copied")
        } else {
            Ok(source)
        }
    }

    fn source(&mut self, tool: Tool, key: &Key, askers: &[&Key]) {
        if let Err(cause) = self.usable(key) {
            for asker in askers {
                self.remarks
                    .gap(asker, format_args!("its source {key} {cause}"));
            }
            let object = self.inventory.objects.get(key);
            let is_set = |name| settings(tool).contains(&name);
            if object
                .is_some_and(|object| !object.is_replica() && object.settings(tool).any(is_set))
            {
                self.remarks.gap(key, format_args!("it {cause}"));
            }
            return;
        }
        let (source, before) = (&self.inventory.objects[key], self.manifests.len());
        let (allowed, mut pushed) = self.read(tool, key, source);
        if tool == Tool::Reflector {
            self.spare_strangers(key, &mut pushed);
        }
        let mut asked: BTreeMap<&str, Vec<Pattern>> = BTreeMap::new();
        for asker in askers {
            let is_served = asker.name == key.name && self.is_in(&pushed, asker) == Some(true);
            if self.admits(tool, (key, source), asker, &allowed) && !is_served {
                let names = asked.entry(&asker.name).or_default();
                names.extend(Pattern::name(&asker.namespace));
            }
        }
        if pushed.is_empty() && allowed.iter().any(|reach| !reach.is_empty()) {
            let what = "a namespace can no longer ask for it; add new ones to a resource's `names`";
            self.remarks.note(key, what);
        }
        // Only a pushed copy of kubernetes-replicator has its source's labels.
        let keeps_labels =
            tool == Tool::Replicator && source.setting(tool, "strip-labels").is_none();
        for reach in pushed {
            self.add(tool, key, &key.name, reach, keeps_labels);
        }
        for (name, namespaces) in asked {
            self.add(tool, key, name, Reach::named(namespaces), false);
        }
        let gained = copied_keys(&key.kind.kind, source.annotations.keys());
        if self.manifests.len() > before && !gained.is_empty() {
            let what = format!("its copies gain the annotations {}", gained.join(", "));
            self.remarks.note(key, what);
        }
    }

    /// Where a copy may be asked for, and where one is pushed.
    fn read(&mut self, tool: Tool, key: &Key, source: &Object) -> (Vec<Reach>, Vec<Reach>) {
        let (namespaces, remarks) = (self.namespaces, &mut *self.remarks);
        let (allowed, pushed) = match tool {
            Tool::Reflector => {
                let mut reader = reflector::Reader {
                    key,
                    source,
                    namespaces,
                    remarks,
                };
                (reader.allowed(), reader.pushed())
            }
            Tool::Replicator => {
                let mut reader = replicator::Reader {
                    key,
                    source,
                    remarks,
                };
                (reader.allowed(), reader.pushed())
            }
        };
        let patterns = pushed.iter().flat_map(|reach| reach.names.iter().flatten());
        for pattern in patterns.filter(|pattern| pattern.looks_like_a_glob()) {
            let what = format!("{tool} reads {pattern} as a regular expression, not as a glob");
            self.remarks.note(key, what);
        }
        (allowed, reach::simplified(pushed))
    }

    /// Reflector passes over a namespace in which another object has the name.
    fn spare_strangers(&mut self, source: &Key, pushed: &mut [Reach]) {
        for namespace in self
            .namespaces
            .iter()
            .filter(|name| **name != source.namespace)
        {
            let key = source.within(namespace);
            let is_stranger = self.inventory.objects.get(&key).is_some_and(|object| {
                !object.is_replica()
                    && named_by(Tool::Reflector, &key, object).as_ref() != Some(source)
            });
            let labels = self.inventory.namespaces.get(*namespace);
            for reach in pushed.iter_mut() {
                if is_stranger && reach.contains(namespace, labels) != Some(false) {
                    reach.except.extend(Pattern::name(namespace));
                    let what =
                        format!("{namespace} has its own object of that name, and is excepted");
                    self.remarks.note(source, what);
                }
            }
        }
    }

    fn is_in(&self, union: &[Reach], key: &Key) -> Option<bool> {
        let labels = self.inventory.namespaces.get(&key.namespace);
        reach::any_contains(union, &key.namespace, labels)
    }

    /// Whether the tool would fill `asker`. Anyone can ask, so only the source's word counts.
    fn admits(
        &mut self,
        tool: Tool,
        source: (&Key, &Object),
        asker: &Key,
        allowed: &[Reach],
    ) -> bool {
        let (key, source) = source;
        let is_lenient = tool == Tool::Replicator;
        let refusal = match self.is_in(allowed, asker) {
            Some(true) => None,
            _ if is_lenient && self.options.allow_all => None,
            _ if is_lenient && &*key.kind.kind == "ConfigMap" => {
                let what = format!("{key} does not allow it, but {tool} checks no ConfigMap");
                self.remarks.note(asker, what);
                None
            }
            Some(false) => Some(format!("its source {key} does not allow its namespace")),
            None => Some(format!(
                "its source {key} allows namespaces by label; add Namespace {} to the files",
                asker.namespace
            )),
        };
        if let Some(refusal) = refusal {
            self.remarks.gap(asker, refusal);
            return false;
        }
        let object = &self.inventory.objects[asker];
        let types = object.secret_type.as_ref().zip(source.secret_type.as_ref());
        if let Some((own, wanted)) = types.filter(|(own, wanted)| own != wanted) {
            let what = format!(
                "its type is {own} and its source's {wanted}; a type cannot change, so delete it to get a replica"
            );
            self.remarks.gap(asker, what);
        } else if self.inventory.is_live && !object.is_filled_by(tool) {
            let what = format!("{tool} has never filled it; delete it to get a replica");
            self.remarks.gap(asker, what);
        }
        let what =
            "it becomes a replica, so take it out of whatever deploys it, without deleting it";
        self.remarks.note(asker, what);
        true
    }

    fn add(&mut self, tool: Tool, source: &Key, name: &str, mut reach: Reach, keeps_labels: bool) {
        reach.except.extend(self.options.except.iter().cloned());
        let labels = self.inventory.objects[source].labels.keys();
        let earlier = self.manifests.iter().rev();
        let number = 1 + earlier.take_while(|other| other.source == *source).count();
        self.manifests.push(Manifest {
            source: source.clone(),
            name: name.into(),
            dropped_labels: copied_keys(&source.kind.kind, labels.filter(|_| !keeps_labels)),
            tool,
            number,
            reach,
        });
    }

    /// Pushed copies that no resource wants, such as those whose source is gone.
    fn note_orphans(&mut self) {
        let mut by_name: BTreeMap<_, Vec<&Manifest>> = BTreeMap::new();
        for manifest in &self.manifests {
            let name = (&manifest.source.kind, &manifest.name);
            by_name.entry(name).or_default().push(manifest);
        }
        for (key, object) in &self.inventory.objects {
            let Some(tool) = Tool::ALL
                .into_iter()
                .find(|tool| object.is_pushed_by(*tool))
            else {
                continue;
            };
            let labels = self.inventory.namespaces.get(&key.namespace);
            let mut manifests = by_name.get(&(&key.kind, &key.name)).into_iter().flatten();
            if manifests.all(|found| found.reach.contains(&key.namespace, labels) == Some(false)) {
                let what = format!("no resource wants this copy by {tool}, so it stays as it is");
                self.remarks.note(key, what);
            }
        }
    }
}

/// Those of a source's labels or annotations that a replica gets by default.
fn copied_keys<'k>(kind: &str, keys: impl Iterator<Item = &'k String>) -> Vec<String> {
    let stripped = StripKeys::default();
    keys.filter(|key| !stripped.matches(kind, key) && !marks::is_mark(key))
        .cloned()
        .collect()
}
