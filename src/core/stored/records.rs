//! The annotations in which a resource keeps what a restart or a restore must not lose.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::approval::Id;
use crate::model::{GroupKind, TypeName, marks};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Records {
    /// The kinds of which it may have replicas.
    pub kinds: Vec<TypeName>,
    /// It is being deleted with `--cascade=orphan`.
    pub orphan: bool,
    pub attached: Attached,
    pub removed: Removed,
    /// By the ID of each selector that is not new: whether it is expected to find something.
    pub selectors: Option<Arc<BTreeMap<String, bool>>>,
    /// A `deletion: Remove` in its spec may be one that the CRD of 0.2.0 filled in.
    pub defaulted: bool,
    pub rollout: Option<Progress>,
}

/// How far a staged change has got.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    /// The last stage that may be written, counted from zero.
    pub stage: usize,
    pub id: Id,
    /// How many replicas the stage had to change.
    pub changes: usize,
    /// When the last of them was written, in milliseconds since 1970.
    pub done_at: Option<i64>,
    /// How many replicas of earlier stages lack the change, because someone approved going on.
    pub passed_over: usize,
    /// Sums up what the later stages wait for, so that the next process can tell a newer change.
    /// In the last stage it stands for what one replica is to have.
    pub waiting: u64,
    /// By the API server's clock, in seconds: a replica that was applied later has had this rollout.
    pub began_after: i64,
}

/// Where a resource may have attached pull secrets, and so has to look after a restart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attached {
    pub accounts: bool,
    pub admission: bool,
}

/// What counts against the prune limit.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Removed {
    /// How many replicas went before each time, in seconds since 1970.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub before: BTreeMap<i64, u32>,
    /// During a hold: the replicas that a percentage refers to, and the cause.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_of: Option<(u32, String)>,
}

impl Records {
    /// What cannot be read counts as lost.
    pub(super) fn read<'a>(annotation: impl Fn(&str) -> Option<&'a str>, is_global: bool) -> Self {
        let list = |key| annotation(key).unwrap_or_default().split(',');
        let selector = |word: &str| (word.trim_start_matches('!').into(), !word.starts_with('!'));
        Self {
            kinds: list(marks::KINDS).filter_map(TypeName::parse).collect(),
            orphan: annotation(marks::ORPHAN).is_some(),
            attached: Attached {
                accounts: list(marks::ATTACHED).any(|word| word == "accounts"),
                // A tenant can write its own resource's annotations, and must get no say in admission.
                admission: is_global && list(marks::ATTACHED).any(|word| word == "admission"),
            },
            removed: annotation(marks::REMOVALS)
                .and_then(|text| serde_json::from_str(text).ok())
                .unwrap_or_default(),
            selectors: annotation(marks::SELECTORS)
                .map(|text| Arc::new(text.split_whitespace().map(selector).collect())),
            defaulted: annotation(marks::DEFAULTED).is_some(),
            rollout: annotation(marks::ROLLOUT).and_then(|text| serde_json::from_str(text).ok()),
        }
    }

    /// Each key, with its value if it has one.
    pub fn annotations(&self) -> [(&'static str, Option<String>); 7] {
        let list = |words: Vec<String>| (!words.is_empty()).then(|| words.join(","));
        let flag = |is_set: bool| is_set.then(|| "true".into());
        let Attached {
            accounts,
            admission,
        } = self.attached;
        let attached = [
            accounts.then_some("accounts"),
            admission.then_some("admission"),
        ];
        let removed = Some(&self.removed).filter(|removed| **removed != Removed::default());
        let selectors = self.selectors.as_ref().map(|selectors| {
            let word =
                |(id, expected): (_, &bool)| format!("{}{id}", if *expected { "" } else { "!" });
            Vec::from_iter(selectors.iter().map(word)).join(" ")
        });
        [
            (
                marks::KINDS,
                list(self.kinds.iter().map(ToString::to_string).collect()),
            ),
            (marks::ORPHAN, flag(self.orphan)),
            (
                marks::ATTACHED,
                list(attached.into_iter().flatten().map(Into::into).collect()),
            ),
            (
                marks::REMOVALS,
                removed.and_then(|removed| serde_json::to_string(removed).ok()),
            ),
            (marks::SELECTORS, selectors),
            (marks::DEFAULTED, flag(self.defaulted)),
            (
                marks::ROLLOUT,
                self.rollout
                    .and_then(|progress| serde_json::to_string(&progress).ok()),
            ),
        ]
    }

    pub fn has_kind(&self, kind: &GroupKind) -> bool {
        self.kinds
            .iter()
            .any(|name| kind.is(name.group(), &name.kind))
    }
}
