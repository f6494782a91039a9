//! Finding nothing is no order to delete.
//!
//! A selector that matches nothing may be a typo, or its Tenants may have been relabelled one by
//! one. A reference may have lost its last source, or may never have had one. An annotation tells
//! these apart, also after a restart: it lists the selectors that are not new, and says which
//! references are expected to find something.

use std::{
    collections::{BTreeMap, HashMap},
    num::NonZeroU32,
    sync::Arc,
};

use super::context::Context;
use crate::{
    decide::Hold,
    model::{Digest, Failure, Name, ObjectKey, Reason, observed::Part},
    plan::{
        CompiledSpec, Selecting, TargetPlan,
        item::{COPY_ORIGIN, origin_of},
    },
    stored::ready::Lead,
};

/// Keeps the annotation under 20 kB. Any further selectors hold nothing.
const MOST_RECORDED: usize = 2000;
const TOLD: usize = 3;

type Record = Arc<BTreeMap<String, bool>>;

#[derive(Clone, Debug, PartialEq)]
struct Selector {
    part: Selecting,
    id: Name,
    /// From the annotation: whether it is expected to find something. `None` if it is new.
    expected: Option<bool>,
    found: Found,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Found {
    Something,
    Nothing,
    /// Its block fails, or it is yet to be planned.
    Unknown,
    /// A reference whose block reaches no target.
    Unused,
}

#[derive(Default)]
pub struct Selectors {
    all: Vec<Selector>,
    /// What `all` follows from: the spec, the annotation, and the number of plans made.
    spec: Option<Arc<CompiledSpec>>,
    stored: Option<Record>,
    planned: Option<u32>,
    /// The annotation as it should be, while there are unwanted replicas and once there are none.
    records: [Record; 2],
    problem: Option<Failure>,
    /// By provenance, whether the sources that were looked for exist.
    sources: HashMap<NonZeroU32, bool>,
}

impl Selector {
    fn is_reference(&self) -> bool {
        matches!(self.part, Selecting::Reference(..))
    }

    /// Whether finding nothing would be news.
    fn is_expected(&self) -> bool {
        self.expected
            .is_none_or(|expected| expected && self.is_reference())
    }

    fn to_expect(&self, has_leftovers: bool) -> Option<bool> {
        match self.found {
            Found::Something => Some(true),
            _ if has_leftovers => self.expected,
            found => {
                Some(!self.is_reference() || self.expected == Some(true) && found != Found::Nothing)
            }
        }
    }
}

impl Selectors {
    /// Returns whether anything has changed.
    pub(super) fn follow(&mut self, cx: &Context) -> bool {
        let Context {
            spec,
            targets,
            resource,
            ..
        } = cx;
        let is_edited = self
            .spec
            .as_ref()
            .is_none_or(|known| !Arc::ptr_eq(known, spec));
        let planned = (targets.all_planned() && !cx.is_partial).then(|| targets.made());
        if !is_edited
            && self.stored == resource.records.selectors
            && (planned.is_none() || planned == self.planned)
        {
            return false;
        }
        let before = self.all.clone();
        if is_edited {
            let selector = |(part, asked): (Selecting, String)| Selector {
                part,
                id: Digest::of(&[asked.as_bytes()]).to_string()[..8].into(),
                expected: None,
                found: Found::Unknown,
            };
            self.all = spec.selectors().take(MOST_RECORDED).map(selector).collect();
        }
        (self.spec, self.stored, self.planned) = (
            Some(spec.clone()),
            resource.records.selectors.clone(),
            planned,
        );
        let stored = self.stored.as_deref();
        // `kubectl replace` drops the annotation in the very edit that may bring a typo.
        let is_lost = stored.is_none() && spec.generation > 1 && resource.status().size > 0;
        for selector in &mut self.all {
            selector.expected = match stored {
                Some(stored) => stored.get(&*selector.id).copied(),
                None => (!is_lost).then_some(true),
            };
            if planned.is_some() && spec.knows_its_targets() {
                selector.found = if selector.is_reference() {
                    Found::Unused
                } else {
                    Found::Nothing
                };
                for finding in spec.findings(selector.part, targets.plans()) {
                    selector.found = match (finding, selector.found) {
                        (Some(true), _) => Found::Something,
                        (None, _) | (_, Found::Unknown) => Found::Unknown,
                        (Some(false), _) => Found::Nothing,
                    };
                    if selector.found == Found::Something {
                        break;
                    }
                }
            }
        }
        let changed = is_edited || before != self.all;
        if changed {
            self.sources.clear();
            self.records = [true, false].map(|has_leftovers| self.record_if(has_leftovers));
            let mut used = self
                .all
                .iter()
                .filter(|selector| selector.is_reference() && selector.found != Found::Unused)
                .peekable();
            let copies_nothing =
                used.peek().is_some() && used.all(|selector| selector.found == Found::Nothing);
            self.problem = copies_nothing.then(|| {
                let why = self.why_empty(cx, Selector::is_reference);
                Lead::NothingToCopy.before(&Failure::new(Reason::SourceMissing, why))
            });
        }
        changed
    }

    fn record_if(&self, has_leftovers: bool) -> Record {
        let mut known = BTreeMap::new();
        for selector in &self.all {
            if let Some(expected) = selector.to_expect(has_leftovers) {
                *known.entry(selector.id.to_string()).or_default() |= expected;
            }
        }
        Arc::new(known)
    }

    /// What the annotation should be. `None` where it has to stay as it is.
    pub fn record(&self, cx: &Context, is_at_rest: impl FnOnce() -> bool) -> Option<&Record> {
        let is_current = self
            .spec
            .as_ref()
            .is_some_and(|spec| Arc::ptr_eq(spec, &cx.spec))
            && self.stored == cx.resource.records.selectors;
        let is_known = self.stored.is_none() || self.planned.is_some() && cx.targets.all_planned();
        let [before, after] = &self.records;
        (is_current && is_known && cx.spec.knows_its_targets()).then(|| {
            if before != after && is_at_rest() {
                after
            } else {
                before
            }
        })
    }

    /// The resource has targets, and none of its references finds anything to copy.
    pub fn problem(&self) -> Option<&Failure> {
        self.problem.as_ref()
    }

    fn why_empty(&self, cx: &Context, chosen: fn(&Selector) -> bool) -> String {
        let empty = self
            .all
            .iter()
            .filter(|selector| selector.found == Found::Nothing && chosen(selector));
        let told = empty
            .take(TOLD)
            .map(|selector| cx.spec.why_empty(selector.part, &cx.cluster));
        told.collect::<Vec<_>>().join("; ").replace('\n', "; ")
    }

    pub(super) fn why_held(&self, cx: &Context) -> String {
        self.why_empty(cx, Selector::is_expected)
    }

    pub(super) fn note_source(&mut self, part: &Part, exists: bool) {
        self.sources
            .extend(part.provenance.map(|source| (source, exists)));
    }

    /// Whether an unwanted part may be so only because something finds nothing. `None` until every
    /// target is planned, where that matters. `was_held` is whether its source was known to be deleted.
    pub(super) fn hold(
        &self,
        cx: &Context,
        key: &ObjectKey,
        part: Option<&Part>,
        was_held: bool,
    ) -> Option<Option<Hold>> {
        let Context { spec, targets, .. } = cx;
        if cx.is_partial {
            return Some(was_held.then_some(Hold::NothingFound));
        }
        let is_copy = origin_of(part) == COPY_ORIGIN;
        // A source that is there, and may not be copied here, has not gone missing.
        let is_withheld = |plan: &&TargetPlan| {
            part.and_then(|part| part.provenance)
                .is_some_and(|source| plan.outranked.contains(&source))
        };
        let plan = targets
            .plan(&key.namespace)
            .filter(|plan| is_copy && !is_withheld(plan));
        let mut hold = None;
        for selector in self.all.iter().filter(|selector| selector.is_expected()) {
            let concerns = match selector.part {
                Selecting::Targets => Some(Hold::NothingFound),
                Selecting::Block(block) => spec
                    .may_give(block, key, part)
                    .then_some(Hold::NothingFound),
                Selecting::Reference(block, at) => {
                    let is_empty_here = plan.is_some_and(|plan| {
                        plan.found_nothing.contains(&(block as u32, at as u32))
                    });
                    let source_exists = || {
                        part.and_then(|part| part.provenance)
                            .map_or(Some(false), |source| self.sources.get(&source).copied())
                    };
                    match is_empty_here
                        .then(|| spec.copies_kind((block, at), key))
                        .flatten()
                    {
                        None => None,
                        Some(_) if selector.expected.is_none() => Some(Hold::NothingFound),
                        Some(Some(is_its_copy)) => is_its_copy.then_some(Hold::NothingFound),
                        Some(None) if was_held => Some(Hold::NothingFound),
                        Some(None) => source_exists().map_or(Some(Hold::SourceUnknown), |exists| {
                            (!exists).then_some(Hold::NothingFound)
                        }),
                    }
                }
            };
            if concerns.is_some() && !targets.all_planned() {
                return None;
            } else if selector.found == Found::Nothing && hold != Some(Hold::NothingFound) {
                hold = concerns.or(hold);
            }
        }
        Some(hold)
    }
}
