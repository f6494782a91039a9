//! Plans every resource, finds the objects concerned, and follows each to where it would end.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::{
    World,
    case::{Case, Scene},
    connection::CONCURRENCY,
    holds::{hold, outlook},
    inputs::Account,
    objects::Objects,
    outcome::{Assessment, Finding, Obstacle},
    progress::Standing,
};
use crate::{
    api::spec::Scope,
    index::Outlook,
    model::{Failure, GroupKind, Name, ObjectKey, ResourceId, TypeName, resource::Resource},
    plan::{
        Program, TargetPlan, decide::Memory, dependencies, fate::is_released, listed::Listed,
        rivalry::Want, wanted::Wanted,
    },
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// Only whether each object is in place, and its next step. There are no diffs.
    Glance,
    /// Every step, taken on a copy.
    Reads,
    /// Every step, with each apply also tried as a dry run.
    DryRun,
}

/// One resource while it is assessed.
struct Work {
    assessment: Assessment,
    account: Account,
    cases: BTreeMap<ObjectKey, Case>,
}

/// Assesses every resource, or what they do to the namespace `focus` and to what it waits for.
///
/// `before` is the cluster without the files. With it, the answer is where things end. Without it,
/// the answer is where they are now, and an object may be queued behind a dependency.
pub async fn assess(
    world: &World<'_>,
    depth: Depth,
    focus: Option<&str>,
    before: Option<&[Assessment]>,
) -> anyhow::Result<Vec<Assessment>> {
    let earlier: HashMap<_, _> = before
        .into_iter()
        .flatten()
        .map(|old| (&old.program.id, old))
        .collect();
    let planned = stream::iter(world.resources.values())
        .map(|resource| Work::plan(world, resource, focus, earlier.get(&resource.id).copied()));
    let mut works: Vec<_> = planned.buffered(CONCURRENCY).collect().await;
    let objects = find_objects(world, &mut works, focus).await?;
    introduce_rivals(&mut works);
    for work in &mut works {
        if let Some(old) = earlier.get(&work.assessment.program.id) {
            work.release(old);
        }
    }
    let assessments = works
        .iter()
        .map(|work| &work.assessment)
        .chain(before.into_iter().flatten());
    let secret_owners: HashSet<_> = assessments
        .filter(|assessment| assessment.reads_secrets)
        .map(|assessment| assessment.program.owner)
        .collect();
    let mut works = in_order(world, works);
    let mut outlooks: HashMap<ResourceId, Outlook> = HashMap::new();
    // Applies come first. The second round prunes, and lets rivals settle.
    for first in [true, false] {
        for Work {
            assessment,
            account,
            cases,
        } in &mut works
        {
            let old = earlier.get(&assessment.program.id).copied();
            let progress = Standing::of(assessment, old, cases, &objects, first);
            let scene = Scene {
                world,
                objects: &objects,
                progress: &progress,
                secret_owners: &secret_owners,
                assessment,
                account,
                depth,
            };
            let due = cases
                .values_mut()
                .filter(|case| case.open && !(first && case.wanted.is_empty()));
            let steps = stream::iter(due).map(async |case| {
                let hold = hold(world, assessment, case, &outlooks).filter(|hold| {
                    before.is_none() || matches!(hold.obstacle(), Obstacle::Held(_))
                });
                case.advance(&scene, hold).await
            });
            steps
                .buffer_unordered(CONCURRENCY)
                .try_collect::<()>()
                .await?;
            outlooks.insert(
                assessment.program.id.clone(),
                outlook(world, assessment, cases, before.is_none()),
            );
        }
    }
    let mut assessments: Vec<_> = works.into_iter().map(|work| work.finish(world)).collect();
    assessments.sort_by(|a, b| a.program.id.cmp(&b.program.id));
    Ok(assessments)
}

impl Work {
    async fn plan(
        world: &World<'_>,
        resource: &Arc<Resource>,
        focus: Option<&str>,
        old: Option<&Assessment>,
    ) -> Self {
        let (program, cluster) = (Program::compile(resource), &world.cluster);
        let account = world
            .accounts
            .account_of(&program.id, program.service_account.as_ref());
        let names = match focus {
            _ if resource.deleting => Vec::new(),
            Some(namespace) if program.scope == Scope::Namespace => vec![namespace.into()],
            _ => program.candidates(cluster),
        };
        let targets = names
            .iter()
            .filter_map(|name| program.target(cluster, name));
        let mut plans = world.plan(&program, &account, targets.collect()).await;
        let standing = keep_renders(resource, &program, &mut plans, old);
        let mut cases: BTreeMap<ObjectKey, Case> = BTreeMap::new();
        for item in plans
            .values()
            .flat_map(|plan| &plan.items)
            .filter(|item| is_in_focus(world, focus, &item.key))
        {
            let case = cases
                .entry(item.key.clone())
                .or_insert_with(|| Case::new(item.key.clone()));
            case.wanted.push(Wanted::new(item.clone()));
            if standing.contains(&item.target) && program.may_vary(item) {
                case.any_render_will_do.push(item.token);
            }
        }
        for case in cases.values_mut() {
            case.wanted.sort_by(|a, b| a.position().cmp(&b.position()));
        }
        let blocks = resource
            .spec()
            .map(|parsed| parsed.spec.resources)
            .unwrap_or_default();
        let mut context = blocks
            .iter()
            .flat_map(|block| &block.context)
            .flat_map(|context| &context.resources);
        let problems = [
            account.clone().err(),
            program.own_tenant(cluster).and_then(Result::err),
        ];
        Self {
            assessment: Assessment {
                reads_secrets: context.any(|entry| entry.reference.kind == "Secret"),
                problems: problems.into_iter().flatten().collect(),
                resource: resource.clone(),
                findings: Vec::new(),
                program,
                plans,
            },
            account: account.unwrap_or_default(),
            cases,
        }
    }

    /// A kind that cannot be searched fails the resources that have used it, and no other.
    fn pass_over(&mut self, kind: &GroupKind, failure: &Failure) {
        if self.assessment.resource.stores_kind(kind) {
            self.assessment.problems.push(failure.clone());
        }
    }

    /// Marks what the files drop for a reason of its own.
    fn release(&mut self, old: &Assessment) {
        for (name, plan) in &self.assessment.plans {
            let old_items = old.plans.get(name).map_or(&[][..], |old| &old.items);
            let old_keys: HashSet<_> = old_items.iter().map(|item| &item.key).collect();
            let added = plan
                .items
                .iter()
                .filter(|item| !old_keys.contains(&item.key));
            let added: Vec<_> = added.map(|item| &item.key).collect();
            for was in old_items {
                if let Some(case) = self.cases.get_mut(&was.key) {
                    let dropped = !case.wanted.iter().any(|wanted| wanted.item.continues(was));
                    let released = dropped && is_released(was, &old.program, plan, &added);
                    case.released.extend(released.then_some(was.token));
                }
            }
        }
    }

    fn finish(self, world: &World) -> Assessment {
        let findings = self
            .cases
            .into_values()
            .map(|case| case.into_finding(world));
        let matters = |finding: &Finding| {
            finding.wanted || !finding.effects.is_empty() || finding.obstacle.is_some()
        };
        Assessment {
            findings: findings.filter(matters).collect(),
            ..self.assessment
        }
    }
}

/// The controller runs a random or time function again only for a changed spec or input, so where
/// the files change neither, the earlier render is kept. Returns the targets whose render stands.
fn keep_renders(
    resource: &Resource,
    program: &Program,
    plans: &mut BTreeMap<Name, TargetPlan>,
    old: Option<&Assessment>,
) -> HashSet<Name> {
    let spec = |resource: &Resource| resource.spec().ok().map(|parsed| json!(parsed.spec));
    let mut standing = HashSet::new();
    if !program.is_volatile() || old.is_some_and(|old| spec(&old.resource) != spec(resource)) {
        return standing;
    }
    let observed = resource.status().observed_generation == Some(resource.generation);
    for (name, plan) in plans {
        match old.map(|old| old.plans.get(name)) {
            Some(Some(old)) if old.fingerprint == plan.fingerprint => {
                plan.keep_random_items(old, program)
            }
            Some(_) => continue,
            None => {}
        }
        standing.extend(observed.then(|| name.clone()));
    }
    standing
}

fn is_in_focus(world: &World, focus: Option<&str>, key: &ObjectKey) -> bool {
    focus.is_none_or(|namespace| {
        *key.namespace == *namespace || world.cluster.place_of(&key.namespace).is_empty()
    })
}

/// Reads the objects, and opens a case for each that a resource claims or lists but does not want.
async fn find_objects(
    world: &World<'_>,
    works: &mut [Work],
    focus: Option<&str>,
) -> anyhow::Result<Objects> {
    let mut objects = Objects::default();
    for work in works.iter() {
        for wanted in work.cases.values().flat_map(|case| &case.wanted) {
            locate(world, &mut objects, &wanted.item.content.kind.name).await;
        }
    }
    for Work {
        assessment, cases, ..
    } in works.iter_mut()
    {
        for name in &assessment.resource.stored_kinds {
            locate(world, &mut objects, name).await;
        }
        let entries = assessment.resource.status().processed_items;
        for listed in entries
            .iter()
            .filter_map(|entry| Listed::of(entry, &assessment.program))
        {
            locate(world, &mut objects, &listed.type_name).await;
            let key = ObjectKey {
                namespace: listed.namespace,
                group_kind: Arc::new(listed.type_name.group_kind()),
                name: listed.name,
            };
            let kind = objects.kinds.get(&key.group_kind);
            if kind.is_some_and(|(kind, _)| kind.namespaced != key.namespace.is_empty())
                && is_in_focus(world, focus, &key)
            {
                let case = cases.entry(key.clone()).or_insert_with(|| Case::new(key));
                case.memory = Memory::Listed {
                    created: listed.created,
                };
            }
        }
    }
    let keys: Vec<_> = works.iter().flat_map(|work| work.cases.keys()).collect();
    objects.find(world, &keys, focus).await?;
    for (kind, failure) in &objects.unsearchable {
        world.note(failure.to_string());
        works
            .iter_mut()
            .for_each(|work| work.pass_over(kind, failure));
    }
    let mut by_id: HashMap<_, _> = works
        .iter_mut()
        .map(|work| (work.assessment.program.id.clone(), &mut work.cases))
        .collect();
    for (id, key) in objects.claims() {
        if let Some(cases) = by_id
            .get_mut(&id)
            .filter(|_| is_in_focus(world, focus, &key))
        {
            cases.entry(key.clone()).or_insert_with(|| Case::new(key));
        }
    }
    // What is in a namespace that is going goes with it.
    for cases in by_id.into_values() {
        cases.retain(|key, _| {
            key.namespace.is_empty() || world.cluster.open_namespace(&key.namespace).is_some()
        });
    }
    Ok(objects)
}

async fn locate(world: &World<'_>, objects: &mut Objects, name: &TypeName) {
    let group_kind = name.group_kind();
    if objects.kinds.contains_key(&group_kind) || objects.unsearchable.contains_key(&group_kind) {
        return;
    }
    let found = match (world.kind(name).await, world.connection) {
        (Err(_), Some(connection)) => {
            match connection.discovery.find_any_version(name, false).await {
                Ok(found) => found.map(|kind| (kind, true)),
                Err(error) => return objects.give_up(name, &error),
            }
        }
        (found, _) => found.ok(),
    };
    objects
        .kinds
        .extend(found.map(|found| (found.0.group_kind.clone(), found)));
}

fn introduce_rivals(works: &mut [Work]) {
    let mut wants: HashMap<ObjectKey, Vec<Want>> = HashMap::new();
    for Work {
        assessment, cases, ..
    } in works.iter()
    {
        for case in cases.values().filter(|case| !case.wanted.is_empty()) {
            wants.entry(case.key.clone()).or_default().push(Want {
                rank: assessment.program.rank.clone(),
                digests: case
                    .wanted
                    .iter()
                    .map(|wanted| wanted.item.content.digest)
                    .collect(),
                // A preview shows the outcome, which waiting for an heir does not change.
                footprint: None,
                stalled: assessment.program.cordoned,
            });
        }
    }
    for Work {
        assessment, cases, ..
    } in works
    {
        for case in cases.values_mut() {
            let all = wants.get(&case.key).into_iter().flatten();
            case.rivals = all
                .filter(|want| want.rank.id != assessment.program.id)
                .cloned()
                .collect();
        }
    }
}

/// Dependencies before their dependants, and otherwise the stronger first.
fn in_order(world: &World, mut works: Vec<Work>) -> Vec<Work> {
    let depends_on: HashMap<_, _> = works
        .iter()
        .map(|work| &work.assessment.program)
        .map(|program| (program.id.clone(), program.depends_on.clone()))
        .collect();
    for Work { assessment, .. } in &mut works {
        let problem = dependencies::problem(&assessment.program, |id| depends_on.get(id).cloned());
        assessment
            .problems
            .extend(problem.filter(|_| !assessment.resource.deleting));
    }
    works.sort_by(|a, b| {
        let (a, b) = (&a.assessment.program.rank, &b.assessment.program.rank);
        b.beats(a).cmp(&a.beats(b))
    });
    let (mut ordered, mut done) = (Vec::new(), HashSet::new());
    while !works.is_empty() {
        let is_free = |work: &mut Work| {
            let mut dependencies = work.assessment.program.depends_on.iter();
            dependencies.all(|id| done.contains(id) || !world.has_resource(id))
        };
        let mut free: Vec<_> = works.extract_if(.., is_free).collect();
        if free.is_empty() {
            free = std::mem::take(&mut works);
        }
        done.extend(free.iter().map(|work| work.assessment.program.id.clone()));
        ordered.extend(free);
    }
    ordered
}
