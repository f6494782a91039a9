//! Finds the fields of an object that hold random output, and the values that they have now.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::probes::{Probe, Probes};
use crate::model::{Failure, Reason};

pub struct Field {
    /// The position of its object in the output.
    pub object: usize,
    pub pointer: String,
    pub random: bool,
    pub salted: bool,
    /// What the cluster has in it.
    pub live: Option<Value>,
}

impl Field {
    pub fn of<'p>(&self, probe: &'p Probe) -> Option<&'p Value> {
        let object = probe.objects.get(self.object)?.as_ref().ok()?;
        object.pointer(&self.pointer)
    }
}

/// One place in an object, as each probe and the cluster have it.
struct Place<'v> {
    pointer: String,
    base: &'v Value,
    /// Each with whether its probe changed the salts.
    others: Vec<(&'v Value, bool)>,
    live: Option<&'v Value>,
}

/// `object` must be valid in every probe.
pub fn find(probes: &Probes, object: usize, live: Option<&Value>) -> Result<Vec<Field>, Failure> {
    let random = probes.random.iter().map(|probe| (probe, false));
    let others = random.chain(probes.salted.iter().map(|probe| (probe, true)));
    let others = others.flat_map(|(probe, salted)| {
        probe.objects[object]
            .iter()
            .map(move |value| (value, salted))
    });
    let root = Place {
        pointer: String::new(),
        base: probes.valid(object).map_err(Failure::clone)?,
        others: others.collect(),
        live,
    };
    let mut fields = Vec::new();
    root.search(object, &mut fields)?;
    Ok(fields)
}

impl<'v> Place<'v> {
    fn search(self, object: usize, fields: &mut Vec<Field>) -> Result<(), Failure> {
        let all =
            |holds: &dyn Fn(&Value) -> bool| self.others.iter().all(|(other, _)| holds(other));
        match self.base {
            base if all(&|other| other == base) => {}
            Value::Object(entries) if all(&Value::is_object) => {
                if !all(&|other| {
                    other
                        .as_object()
                        .is_some_and(|other| other.keys().eq(entries.keys()))
                }) {
                    return Err(self.failure("a random value decides which keys there are"));
                }
                for key in entries.keys() {
                    let step = key.replace('~', "~0").replace('/', "~1");
                    let live = self.live.and_then(|live| live.get(key));
                    self.child(key, step, live).search(object, fields)?;
                }
            }
            Value::Array(items)
                if all(&|other| other.as_array().map(Vec::len) == Some(items.len())) =>
            {
                for (at, live) in self.varying_items(items)? {
                    self.child(at, at, live).search(object, fields)?;
                }
            }
            base => {
                let varies = |by_salt| {
                    self.others
                        .iter()
                        .any(|&(other, salted)| salted == by_salt && other != base)
                };
                // An emptied field has no value, unless the template can leave it empty.
                let is_emptied = |live: &Value| {
                    live.is_null() || live == "" && base != "" && all(&|other| other != "")
                };
                fields.push(Field {
                    object,
                    random: varies(false),
                    salted: varies(true),
                    live: self.live.filter(|live| !is_emptied(live)).cloned(),
                    pointer: self.pointer,
                });
            }
        }
        Ok(())
    }

    fn child(
        &self,
        index: impl serde_json::value::Index,
        step: impl std::fmt::Display,
        live: Option<&'v Value>,
    ) -> Self {
        let others = self.others.iter();
        Self {
            pointer: format!("{}/{step}", self.pointer),
            base: &self.base[&index],
            others: others
                .map(|&(other, salted)| (&other[&index], salted))
                .collect(),
            live,
        }
    }

    /// The items that vary, each with its counterpart in the cluster. An edit may have moved it.
    fn varying_items(
        &self,
        items: &'v [Value],
    ) -> Result<Vec<(usize, Option<&'v Value>)>, Failure> {
        let (varying, fixed): (Vec<_>, Vec<_>) = (0..items.len())
            .partition(|&at| self.others.iter().any(|(other, _)| other[at] != items[at]));
        let live = self
            .live
            .and_then(Value::as_array)
            .map_or(&[][..], Vec::as_slice);
        let name = |item: &'v Value| item["name"].as_str();
        let has_fixed_name = |&at: &usize| {
            self.others
                .iter()
                .all(|(other, _)| name(&other[at]) == name(&items[at]))
        };
        let names: HashSet<_> = items.iter().filter_map(name).collect();
        let counterparts: Vec<_> =
            if names.len() == items.len() && varying.iter().all(has_fixed_name) {
                let by_name: HashMap<_, _> = live.iter().map(|item| (name(item), item)).collect();
                varying
                    .iter()
                    .map(|&at| by_name.get(&name(&items[at])).copied())
                    .collect()
            } else {
                let fixed: HashSet<_> = fixed.iter().map(|&at| &items[at]).collect();
                let rest: Vec<_> = live.iter().filter(|item| !fixed.contains(item)).collect();
                if rest.len() <= varying.len() {
                    (0..varying.len()).map(|at| rest.get(at).copied()).collect()
                } else if live.len() == items.len() {
                    varying.iter().map(|&at| live.get(at)).collect()
                } else {
                    return Err(Failure::new(
                        Reason::TemplateFailed,
                        format_args!(
                            "{}: cannot tell which item of the stored list holds the random value; \
                        change the list's length and its other items in separate edits",
                            path(&self.pointer)
                        ),
                    ));
                }
            };
        Ok(varying.into_iter().zip(counterparts).collect())
    }

    fn failure(&self, why: &str) -> Failure {
        Failure::new(
            Reason::TemplateFailed,
            format_args!(
                "{}: {why}, so it cannot be kept; use fixed keys, or give the block a policy.condition",
                path(&self.pointer)
            ),
        )
    }
}

/// A pointer as the manual writes paths, such as `.data.password`.
pub fn path(pointer: &str) -> String {
    let path = pointer
        .replace('/', ".")
        .replace("~1", "/")
        .replace("~0", "~");
    if path.is_empty() { ".".into() } else { path }
}
