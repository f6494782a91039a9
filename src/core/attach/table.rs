//! The rules of all resources, laid out so that the admission policy finds a pod's without a search.
//! The chart's CEL reads this layout, so it is a stored format.
//!
//! The policy turns a pod into facts such as `@tenant=solar` and `stage=prod`. A term of a rule is a
//! numbered set of facts, and the index gives the sets that each fact is in. A rule is filed under
//! one set that it requires, or else under set 0, which every pod is in.
//!
//! | List | Entries |
//! |---|---|
//! | `keys` | The keys of the facts in the index |
//! | `lengths` | Each N for which the key `@firstN` has the first N letters of the namespace |
//! | `bounds` | The first fact of each piece of the index but the first |
//! | `index` | Pieces of text, sorted by fact: ` <fact>:<set>,<set>` for each |
//! | `rules` | By set, a line for each rule: `<resource> <secrets> <required sets> <excluded sets> <accounts> <names> <except>` |
//!
//! Each list is the `resourceNames` of one rule of a ClusterRole, which is bound to nobody. The API
//! server has every ClusterRole in memory from its first request on. It cannot find a custom kind for
//! 30 s after a restart (kubernetes#124237), and stops following ConfigMaps for good once a policy
//! has been removed (kubernetes#130887).

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::{Value, json};

use crate::model::{Kind, Name, elements};

/// No API has this group, so the ClusterRole would allow nothing even if it were bound.
const GROUP: &str = "pull-secrets.tenant-replicator.dev";
/// etcd refuses an object of 1.5 MiB.
const MAX_BYTES: usize = 1024 * 1024;
/// Both keep the policy within the API server's budget for one expression.
const MAX_RULES: usize = 5000;
const MAX_REGEX_BYTES: usize = 128 * 1024;
const MAX_PIECES: usize = 32;
const SMALL_PIECE: usize = 16 * 1024;

pub const TENANT: &str = "@tenant";
pub const NAMESPACE: &str = "@namespace";
/// Its values are `<namespace>/<name>`.
pub const ACCOUNT: &str = "@account";
pub const FIRST: &str = "@first";
/// Leads the key of a label that need only exist. The value is empty.
pub const EXISTS: char = '?';

pub type Rules = BTreeSet<Rule>;
pub type Values = BTreeSet<String>;

/// A pod gets the secrets if it meets all the rest. An empty expression is no condition.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rule {
    /// `{{tenant.name}}` and `{{namespace}}` are filled.
    pub secrets: Vec<String>,
    /// By key, the values of which the pod must have one.
    pub required: BTreeMap<String, Values>,
    pub excluded: BTreeMap<String, Values>,
    /// A regular expression for the name of the pod's account.
    pub accounts: String,
    /// Those that the name of its namespace must match, and must not.
    pub names: String,
    pub except: String,
}

impl Rule {
    pub fn require(&mut self, key: &str, values: impl IntoIterator<Item: Into<String>>) {
        let mut values: Values = values.into_iter().map(Into::into).collect();
        if let Some(earlier) = self.required.get(key) {
            values.retain(|value| earlier.contains(value));
        }
        self.required.insert(key.into(), values);
    }

    pub fn exclude(&mut self, key: &str, values: impl IntoIterator<Item: Into<String>>) {
        for value in values {
            self.excluded
                .entry(key.into())
                .or_default()
                .insert(value.into());
        }
    }

    /// Adds one expression of a label selector.
    pub fn select(&mut self, key: &str, operator: &str, values: &[String]) {
        match operator {
            "In" => self.require(key, values),
            "NotIn" => self.exclude(key, values),
            "Exists" => self.require(&format!("{EXISTS}{key}"), [""]),
            _ => self.exclude(&format!("{EXISTS}{key}"), [""]),
        }
    }

    /// Only such a rule can be stored.
    pub fn can_give(&self) -> bool {
        !self.secrets.is_empty() && self.required.values().all(|values| !values.is_empty())
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    lists: [Vec<String>; 5],
    /// Whether a rule depends on the pod's account. `None` for a stored table whose label is wrong.
    by_account: Option<bool>,
}

/// By `by_account`, the label that makes one of two mutating policies read the table. A webhook may
/// give a pod another account, so the second runs again after webhooks, at twice the cost.
const LABELS: [&str; 2] = [
    "tenant-replicator.dev/rules",
    "tenant-replicator.dev/rules-by-account",
];

/// The table's name, as far as a label can hold it.
fn label_value(name: &str) -> &str {
    name.get(..63).unwrap_or(name).trim_end_matches('-')
}

const LISTS: [&str; 5] = ["keys", "lengths", "bounds", "index", "rules"];

impl Table {
    pub fn kind() -> Arc<Kind> {
        Kind::new(
            "rbac.authorization.k8s.io/v1",
            "ClusterRole",
            "clusterroles",
            false,
        )
    }

    pub fn name_for(policy: &str) -> String {
        format!("{policy}-rules")
    }

    pub fn limits() -> String {
        format!("{MAX_RULES} rules, {MAX_BYTES} bytes, and {MAX_REGEX_BYTES} bytes of patterns")
    }

    /// `None` if the rules are past a limit.
    pub fn of(resources: &[(&Name, &Arc<Rules>)]) -> Option<Self> {
        let all = || {
            resources
                .iter()
                .flat_map(|(name, rules)| rules.iter().map(move |rule| (name, rule)))
        };
        let regex_bytes =
            all().map(|(_, rule)| rule.accounts.len() + rule.names.len() + rule.except.len());
        if all().count() > MAX_RULES || regex_bytes.sum::<usize>() > MAX_REGEX_BYTES {
            return None;
        }
        let mut uses = BTreeMap::<_, usize>::new();
        all()
            .flat_map(|(_, rule)| &rule.required)
            .for_each(|set| *uses.entry(set).or_default() += 1);
        let mut numbers = BTreeMap::new();
        let mut number = |set| {
            let next = numbers.len() + 1;
            *numbers.entry(set).or_insert(next)
        };
        // The set that fewest rules require brings up fewest that do not apply.
        let homes = all().map(|(_, rule)| rule.required.iter().min_by_key(|set| uses[set]));
        let homes: Vec<_> = homes.map(|home| home.map_or(0, &mut number)).collect();
        let mut lines = vec![Vec::new(); homes.iter().max().map_or(1, |last| last + 1)];
        for ((resource, rule), home) in all().zip(homes) {
            let [required, excluded] = [&rule.required, &rule.excluded].map(|sets| {
                Vec::from_iter(sets.iter().map(|set| number(set).to_string())).join(",")
            });
            let Rule {
                accounts,
                names,
                except,
                ..
            } = rule;
            let secrets = rule.secrets.join(",");
            lines[home].push(format!(
                "{resource} {secrets} {required} {excluded} {accounts} {names} {except}"
            ));
        }
        let mut facts = BTreeMap::<_, Vec<_>>::new();
        for ((key, values), number) in &numbers {
            for value in *values {
                facts
                    .entry(format!("{key}={value}"))
                    .or_default()
                    .push(number.to_string());
            }
        }
        let keys: BTreeSet<_> = numbers.keys().map(|(key, _)| key.as_str()).collect();
        let lengths = keys.iter().filter_map(|key| key.strip_prefix(FIRST));
        let (bounds, index) = in_pieces(facts);
        let by_account = keys.contains(ACCOUNT) || all().any(|(_, rule)| !rule.accounts.is_empty());
        let lists = [
            keys.iter().copied().map(str::to_owned).collect(),
            lengths.map(str::to_owned).collect(),
            bounds,
            index,
            lines.iter().map(|lines| lines.join("\n")).collect(),
        ];
        let table = Self {
            lists,
            by_account: Some(by_account),
        };
        (table.bytes() <= MAX_BYTES).then_some(table)
    }

    /// About its size as JSON.
    pub fn bytes(&self) -> usize {
        self.lists.iter().flatten().map(|text| text.len() + 4).sum()
    }

    /// By resource. What cannot be read gives nothing.
    pub fn rules(&self) -> BTreeMap<Name, Rules> {
        let [.., index, lines] = &self.lists;
        let mut sets = BTreeMap::<&str, (&str, Values)>::new();
        let entries = index
            .iter()
            .flat_map(|piece| piece.split(' '))
            .filter_map(|entry| {
                let (fact, numbers) = entry.split_once(':')?;
                Some((fact.split_once('=')?, numbers))
            });
        for ((key, value), numbers) in entries {
            for number in numbers.split(',') {
                sets.entry(number)
                    .or_insert((key, Values::new()))
                    .1
                    .insert(value.into());
            }
        }
        let terms = |numbers: &str| {
            let found = numbers.split_terminator(',').map(|number| sets.get(number));
            found
                .map(|set| set.map(|(key, values)| (key.to_string(), values.clone())))
                .collect::<Option<_>>()
        };
        let mut resources = BTreeMap::<Name, Rules>::new();
        for line in lines.iter().flat_map(|lines| lines.lines()) {
            if let [
                resource,
                secrets,
                required,
                excluded,
                accounts,
                names,
                except,
            ] = Vec::from_iter(line.split(' '))[..]
                && let Some((required, excluded)) = terms(required).zip(terms(excluded))
            {
                let secrets = secrets.split(',').map(str::to_owned).collect();
                let [accounts, names, except] = [accounts, names, except].map(str::to_owned);
                let rule = Rule {
                    secrets,
                    required,
                    excluded,
                    accounts,
                    names,
                    except,
                };
                resources.entry(resource.into()).or_default().insert(rule);
            }
        }
        resources
    }

    pub fn decode(object: &str) -> serde_json::Result<Self> {
        let object: Value = serde_json::from_str(object)?;
        let lists = std::array::from_fn(|at| {
            let entries = elements(&object["rules"][at]["resourceNames"]).iter();
            entries
                .filter_map(Value::as_str)
                .map(str::to_owned)
                .collect()
        });
        let metadata = &object["metadata"];
        let value = label_value(metadata["name"].as_str().unwrap_or_default());
        let [once, twice] = LABELS.map(|key| metadata["labels"][key] == value);
        Ok(Self {
            lists,
            by_account: (once != twice).then_some(twice),
        })
    }

    pub fn manifest(&self, name: &str) -> Value {
        let rules = LISTS.iter().zip(&self.lists).map(|(list, entries)| {
            json!({"apiGroups": [GROUP], "resources": [list], "verbs": ["read"], "resourceNames": entries})
        });
        let label = LABELS[usize::from(self.by_account == Some(true))];
        let about =
            "Grants nothing. tenant-replicator keeps the rules of its pull secret policy here.";
        json!({
            "apiVersion": Self::kind().name.api_version,
            "kind": Self::kind().name.kind,
            "metadata": {"name": name, "labels": {label: label_value(name)}, "annotations": {"kubernetes.io/description": about}},
            "rules": Vec::from_iter(rules),
        })
    }
}

/// The bounds and the index. The API server's work on a text grows with its length.
fn in_pieces(facts: BTreeMap<String, Vec<String>>) -> (Vec<String>, Vec<String>) {
    let entries = facts
        .iter()
        .map(|(fact, sets)| (fact, format!(" {fact}:{}", sets.join(","))));
    let entries: Vec<_> = entries.collect();
    let bytes: usize = entries.iter().map(|(_, entry)| entry.len()).sum();
    let (mut bounds, mut index, mut piece) = (Vec::new(), Vec::new(), String::new());
    for (fact, entry) in entries {
        if piece.len() > SMALL_PIECE.max(bytes / MAX_PIECES) {
            bounds.push(fact.clone());
            index.push(std::mem::take(&mut piece));
        }
        piece.push_str(&entry);
    }
    index.push(piece);
    (bounds, index)
}
