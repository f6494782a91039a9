//! What a command cannot read: another cluster, or a kind that its user has no right to. The
//! controller's status stands in for it.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use serde_json::{Value, json};

use super::{
    diff, fields,
    outcome::{Finding, Obstacle},
    reported,
    work::Work,
    world::World,
};
use crate::{
    aggregate::State,
    api::{
        spec::Scope,
        status::{
            CORDONED, ItemStatus, PRUNE_HELD, ProcessedItem, READY, ROLLING_OUT, Status, Truth,
        },
    },
    decide::Keep,
    model::{
        Digest, Failure, Kind, Name, ObjectKey, Reason, TypeName,
        marks::{self, Claim, Manager},
    },
    plan::{CompiledSpec, Item},
    stored::{Resource, entry},
};

const UNREPORTED: &str =
    "it has a source that this command cannot read, and the controller has not reported on it";

impl World<'_> {
    pub(super) fn note_unseen(&self, kind: &Kind, refusal: &Failure) {
        let user = refusal
            .refusal()
            .and_then(|text| text.split('"').nth(1))
            .unwrap_or("you");
        self.note(format!(
            "{user} may not read {}, so what is in them or made from them is as the controller last reported, and is not checked",
            kind.plural
        ));
    }

    /// The entries that a cut status has no room for. They are known if all is in place, and the
    /// status's size is just that of the listed objects in every target.
    pub fn implied_entries(&self, resource: &Arc<Resource>, status: &Status) -> Vec<ProcessedItem> {
        let listed = &status.processed_items;
        let is_settled = resource.is_ready()
            && [CORDONED, ROLLING_OUT]
                .iter()
                .all(|it| status.notice(it).is_none());
        if listed.len() as i64 >= status.size
            || !is_settled
            || CompiledSpec::compile(resource).scope != Scope::Namespace
        {
            return Vec::new();
        }
        fn shape(it: &ProcessedItem) -> [&String; 4] {
            [&it.group, &it.kind, &it.name, &it.origin]
        }
        let shapes = HashMap::<_, _>::from_iter(listed.iter().map(|it| (shape(it), it)));
        let targets = self.targets_of(resource);
        if (shapes.len() * targets.len()) as i64 != status.size {
            return Vec::new();
        }
        let known = BTreeSet::from_iter(listed.iter().map(|it| (&*it.namespace, shape(it))));
        let pairs = targets
            .iter()
            .flat_map(|target| shapes.values().map(move |like| (target, *like)));
        let unlisted =
            pairs.filter(|(target, like)| !known.contains(&(&*target.name, shape(like))));
        let implied = unlisted.map(|(target, like)| ProcessedItem {
            namespace: target.name.to_string(),
            tenant: target.tenant.name.to_string(),
            status: Some(ItemStatus {
                r#type: READY.into(),
                status: Truth::True,
                message: String::new(),
                last_apply: None,
                source_version: like
                    .status
                    .as_ref()
                    .and_then(|it| it.source_version.clone()),
                created: true,
                cluster_scoped: false,
            }),
            ..like.clone()
        });
        implied.collect()
    }
}

/// The manager and the body of the apply that an entry tells of. Without its `item`, only our marks are known.
fn applied(
    spec: &CompiledSpec,
    entry: &ProcessedItem,
    (key, kind): &(ObjectKey, TypeName),
    item: Option<&Item>,
) -> (String, Value) {
    let claim = Claim {
        resource: spec.id.clone(),
        created: entry.status.as_ref().is_none_or(|status| status.created),
        kindless: false,
    };
    if let Some(item) = item {
        return (
            item.manager(spec.owner),
            diff::claimed_body(spec, item, &claim),
        );
    }
    let manager = Manager {
        owner: spec.owner,
        namespace: &entry.namespace,
        tenant: &entry.tenant,
        origin: &entry.origin,
    }
    .name();
    let mut body = json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {
        "name": key.name,
        "labels": {marks::MANAGED_BY: marks::REPLICATIONS},
        "annotations": {
            marks::claim_key(&spec.id): claim.value(key),
            marks::item_key(&manager): format!("{} {}", Digest::of(&[]), entry.origin),
        },
    }});
    if claim.created {
        body["metadata"]["labels"][marks::CREATED_BY] = marks::REPLICATIONS.into();
    }
    (manager, body)
}

impl Work {
    /// Makes up its replicas of the kinds that cannot be read. The first look at the cluster stands,
    /// so that manifests are compared with what the resource wanted without them.
    pub(super) fn imagine_hidden(&mut self, world: &World<'_>) {
        let is_hidden = |name: &TypeName| {
            world
                .reading
                .borrow()
                .hidden
                .contains_key(&name.group_kind())
        };
        self.goes_by_status |= self.kinds.iter().any(|tracked| is_hidden(&tracked.name));
        if !self.goes_by_status {
            return;
        }
        let status = self.resource.status();
        self.reported = [
            world.implied_entries(&self.resource, &status),
            status.processed_items,
        ]
        .concat();

        let (cx, mut reading) = (self.machine.context(), world.reading.borrow_mut());
        let first_seen = reading
            .hidden
            .iter_mut()
            .filter_map(|(kind, (_, seen))| seen.insert(cx.spec.id.clone()).then(|| kind.clone()));
        let kinds = HashSet::<_>::from_iter(first_seen);
        let items = cx.targets.plans().flat_map(|plan| &plan.items);
        let items =
            HashMap::<_, _>::from_iter(items.map(|item| ((&item.key, &*item.origin), &**item)));
        let is_current = status.observed_generation == Some(cx.spec.generation);
        for entry in &self.reported {
            let Some(object) = entry::object_of(entry, |_| None)
                .filter(|(key, _)| kinds.contains(&key.group_kind))
            else {
                continue;
            };
            let is_in_place = entry
                .status
                .as_ref()
                .is_none_or(|it| it.status == Truth::True && it.message.is_empty());
            let was_written = entry
                .status
                .as_ref()
                .is_some_and(|it| it.last_apply.is_some());
            if !(is_in_place || was_written)
                || !cx.around.keys.contains(&object.0)
                    && cx.is_partial
                    && cx.targets.plan(&entry.namespace).is_none()
            {
                continue;
            }
            let item = items
                .get(&(&object.0, &*entry.origin))
                .filter(|_| is_current && is_in_place);
            let (manager, mut body) = applied(&cx.spec, entry, &object, item.copied());
            if !object.0.namespace.is_empty() {
                body["metadata"]["namespace"] = object.0.namespace.as_str().into();
            }
            let whole = reading.reported.entry(object.0).or_default();
            *whole = fields::apply(whole, &manager, &body, true).unwrap_or_default();
        }
    }

    /// To the machine these copies are leftovers of a block that fails. Returns the targets of which
    /// nothing is known.
    pub(super) fn take_from_status(
        &self,
        status: &Status,
        findings: &mut Vec<Finding>,
    ) -> Vec<(Name, Failure)> {
        let (cx, entries) = (self.cx(), self.machine.objects().entries());
        let is_current = status.observed_generation == Some(cx.spec.generation);
        let held: HashSet<_> = reported::held(status)
            .filter_map(|it| Some(entry::object_of(it, |_| None)?.0))
            .collect();
        let told = |condition| Some(Failure::new(Reason::Kept, status.notice(condition)?));
        let mut known: HashSet<Name> = self
            .reported
            .iter()
            .map(|it| it.namespace.as_str().into())
            .collect();
        for finding in findings.iter_mut() {
            let state = entries.get(&finding.key).map(|entry| entry.state());
            if state != Some(&State::Kept(Keep::RenderFailure)) {
                continue;
            }
            known.insert(finding.key.namespace.clone());
            finding.wanted = !held.contains(&finding.key);
            finding.obstacle = match self.recorded.get(&finding.key) {
                _ if !is_current => {
                    Some(Obstacle::Queued(Failure::new(Reason::Unseen, UNREPORTED)))
                }
                Some(failure) => Some(Obstacle::Refused(failure.clone())),
                None if finding.wanted => told(ROLLING_OUT).map(Obstacle::Staged),
                None => told(PRUNE_HELD).map(Obstacle::Held),
            };
        }
        // An object that could never be written is no leftover, so the machine has nothing of it.
        let found = HashSet::<_>::from_iter(findings.iter().map(|it| it.key.clone()));
        for (key, failure) in self.recorded.iter().filter(|(key, _)| !found.contains(key)) {
            if cx
                .targets
                .plan(&key.namespace)
                .is_some_and(|plan| !plan.is_complete())
            {
                findings.push(Finding {
                    key: key.clone(),
                    tenant: cx
                        .cluster
                        .tenant_of(&key.namespace)
                        .cloned()
                        .unwrap_or_default(),
                    wanted: true,
                    is_attachment: false,
                    digests: Vec::new(),
                    effects: Vec::new(),
                    obstacle: Some(Obstacle::Refused(failure.clone())),
                });
            }
        }
        findings.sort_by(|a, b| a.key.cmp(&b.key));
        let unrendered = cx
            .targets
            .plans()
            .filter(|plan| !plan.is_complete() && plan.failures.is_empty());
        let unknown = unrendered.filter(|plan| {
            !is_current || plan.target.namespace.is_some() && !known.contains(&plan.target.name)
        });
        unknown
            .map(|plan| {
                (
                    plan.target.name.clone(),
                    Failure::new(Reason::Unseen, UNREPORTED),
                )
            })
            .collect()
    }
}
