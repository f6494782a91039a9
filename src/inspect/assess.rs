//! Plans every resource, finds the objects concerned, and follows each to where it would end.

use std::{collections::HashMap, rc::Rc, sync::Arc};

use futures::{StreamExt, stream};
use serde_json::json;

use super::{
    attachments::Attachments,
    connection::{CONCURRENCY, Unreadable},
    diff,
    jobs::Scene,
    outcome::Assessment,
    preview::Shared,
    reported,
    steps::Depth,
    work::{View, Work, reads_secrets},
    world::World,
};
use crate::{
    api::{
        spec::Scope,
        status::{OVER_LIMIT, PRUNE_HELD},
    },
    machine::{Event, News},
    model::{Change, Failure, ObjectKey, PruneLimit, Trigger, marks::Owner, observed::Observed},
    objects::{Context, TrackedKind},
    plan::Item,
    stored::{Resource, approval::Id},
};

/// Each round lets one more link of a chain of dependencies through. The rest are for rivals.
const SPARE_ROUNDS: usize = 16;

/// Assesses the resources that are concerned, or what they do to the namespace `focus` and to what it waits for.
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
        .map(|old| (&old.spec.id, old))
        .collect();
    let shared = Rc::new(Shared::default());
    let is_concerned = |id| {
        world
            .concerned
            .as_ref()
            .is_none_or(|concerned| concerned.contains(id))
    };
    let concerned = world
        .resources
        .values()
        .filter(|resource| is_concerned(&resource.id));
    let view = match (before, focus) {
        (Some(_), _) => View::Plan,
        (None, None) => View::Cluster,
        (None, Some(_)) => View::Namespace,
    };
    let planned = stream::iter(concerned).map(|resource| {
        plan(
            world,
            &shared,
            resource,
            (view, focus),
            earlier.get(&resource.id).copied(),
        )
    });
    let mut works: Vec<_> = planned.buffered(CONCURRENCY).collect().await;

    if let Some(refusal) = world
        .unreadable_source
        .take()
        .filter(|_| view != View::Plan)
    {
        return Err(Unreadable(refusal).into());
    }
    let keys: Vec<_> = works
        .iter()
        .flat_map(|work| &work.cx().around.keys)
        .collect();
    shared.store.find(world, &keys, focus).await?;
    for work in &mut works {
        work.imagine_hidden(world);
    }
    shared.store.take_reported(world);
    let mut claims = shared.store.claims();
    for work in &mut works {
        let id = work.cx().spec.id.clone();
        let mut claimed = claims.remove(&id).unwrap_or_default();
        claimed.retain(|key| is_leftover_in_focus(work.cx(), focus, key));
        work.note_replicas(claimed);
        let cx = work.cx();
        let status = cx.resource.status();
        let (failed, is_current) = (
            reported::failures(&status),
            status.observed_generation == Some(cx.spec.generation),
        );
        let has_gaps = reported::has_unlisted_failures(&status);
        let (old, spec) = (earlier.get(&id).copied(), cx.spec.clone());
        // The controller repairs no edit while it is stopped, nor on an object that it does not want.
        let is_unattended = |key: &ObjectKey| {
            let spec = old.map_or(&spec, |old| &old.spec);
            spec.cordoned
                || !spec.depends_on.is_empty()
                || old.is_some_and(|old| old.finding(key).is_none_or(|finding| !finding.wanted))
        };
        trust_digests(world, work, old, |key, observed| {
            let has_other_writers = observed.last_editor.is_some() || observed.claims.len() > 1;
            failed.contains_key(key) || has_other_writers && (has_gaps || is_unattended(key))
        })
        .await?;
        let with_id = |it: &Failure| Some((Id::in_message(&it.message)?, it.clone()));
        work.refusals = failed.values().filter_map(with_id).collect();
        if is_current {
            work.recorded = failed;
        }
    }

    // A resource that is not assessed may have left a field in an object that is.
    let readers = world
        .resources
        .values()
        .map(|resource| (reads_secrets(resource), Owner::of(&resource.id)));
    let readers = readers.chain(
        earlier
            .values()
            .map(|old| (old.reads_secrets, old.spec.owner)),
    );
    let scene = Scene {
        world,
        depth,
        secret_owners: readers
            .filter_map(|(reads, owner)| reads.then_some(owner))
            .collect(),
    };
    works.sort_by(|a, b| a.cx().spec.rank.order().cmp(&b.cx().spec.rank.order()));
    let attachments = Attachments::read(world, focus, &mut works).await?;
    for round in 0..works.len() + SPARE_ROUNDS {
        settle(&mut works);
        let mut any = false;
        for work in &mut works {
            if round == 0 && before.is_none() {
                work.note_queued();
            }
            render_again(world, work).await;
            while work.advance(&scene).await? {
                any = true;
            }
        }
        if !any {
            break;
        }
    }
    let found = attachments.assess(world, &works);
    let assessments = works
        .into_iter()
        .zip(found)
        .map(|(work, findings)| work.finish(findings));
    let mut assessments: Vec<_> = assessments.collect();
    assessments.sort_by(|a, b| a.spec.id.cmp(&b.spec.id));
    Ok(assessments)
}

/// Lets the resources react to each other until none has news.
fn settle(works: &mut [Work]) {
    let mut any = true;
    while std::mem::take(&mut any) {
        for at in 0..works.len() {
            any |= works[at].review();
            let id = works[at].cx().spec.id.clone();
            for moved in works[at].tell_dependants() {
                for dependant in works
                    .iter()
                    .filter(|work| work.cx().spec.depends_on.contains(&id))
                {
                    dependant.cx().around.send(News::Dependency(moved.clone()));
                    any = true;
                }
            }
        }
    }
}

/// Takes a resource through what the controller would see: its stored status, its plans without
/// the files, and then its plans with them.
async fn plan(
    world: &World<'_>,
    shared: &Rc<Shared>,
    resource: &Arc<Resource>,
    (view, focus): (View, Option<&str>),
    old: Option<&Assessment>,
) -> Work {
    let mut cx = world.context(resource, shared);
    cx.is_partial = view == View::Namespace;
    let spec_of = |resource: &Resource| resource.spec().ok().map(|parsed| json!(parsed.spec));
    if let Some(spec) = Arc::get_mut(&mut cx.spec)
        .filter(|_| old.is_some_and(|old| spec_of(&old.resource) != spec_of(resource)))
    {
        spec.generation += 1;
    }
    // The removals of one namespace say nothing of the limit, and Capsule's CRDs have no place to
    // report one. The controller's verdict stands in for it.
    if let Some(spec) = Arc::get_mut(&mut cx.spec).filter(|spec| {
        view == View::Namespace
            || view == View::Cluster && spec.prune_limit.or(world.prune_limit).is_none()
    }) {
        let status = resource.status();
        let over_limit = status
            .condition(PRUNE_HELD)
            .filter(|held| held.reason == OVER_LIMIT);
        spec.prune_limit = over_limit.map(|_| PruneLimit::Count(0));
        cx.default_prune_limit = None;
    }
    let names = match focus {
        Some(namespace) if cx.spec.scope == Scope::Namespace => vec![namespace.into()],
        _ => cx.spec.candidates(&cx.cluster),
    };
    let (mut plans, goes_by_status) = world.plan(&cx, names).await;
    let mut read_back = Vec::new();
    for (target, plan) in &mut plans {
        plan.items.retain(|item| is_in_focus(&cx, focus, &item.key));
        // The objects are read once, so only another resource's step can change one.
        let keys = plan.read_back.drain(..).filter(|_| view == View::Plan);
        read_back.extend(keys.map(|(key, _)| (key, target.clone())));
    }
    let (names, change) = (
        plans.keys().cloned().collect(),
        Change::own(Trigger::Spec, cx.now.at),
    );
    let mut work = Work::new(cx, world.settings.strip_keys.clone(), view);
    (work.goes_by_status, work.read_back) = (goes_by_status, read_back);
    work.machine.handle(Event::Start(change.clone()));
    let listed = Vec::from_iter(
        work.machine
            .objects()
            .entries()
            .iter()
            .map(|(key, _)| key.clone()),
    );
    let earlier = old.into_iter().flat_map(|old| &old.plans);
    work.machine.handle(Event::Replan(
        earlier.clone().map(|(name, _)| name.clone()).collect(),
        change.clone(),
    ));
    work.repeat_plans(|_, target| old?.plans.get(target).cloned());
    work.machine.handle(Event::Replan(
        [work.cx().targets.names(), names].concat(),
        change,
    ));
    work.repeat_plans(|_, target| plans.remove(target));

    let cx = work.machine.context();
    let plans = cx.targets.plans().chain(earlier.map(|(_, plan)| plan));
    let items = plans.flat_map(|plan| &plan.items);
    let kinds = items.clone().map(|item| &item.content.kind.name);
    for name in kinds.chain(cx.kinds.values().map(|tracked| &tracked.name)) {
        if !work
            .kinds
            .iter()
            .any(|known| (known.name.group(), &known.name.kind) == (name.group(), &name.kind))
        {
            let tracked = shared.store.locate(world, name).await;
            tracked
                .problem()
                .inspect(|problem| world.note(problem.to_string()));
            work.kinds.push(tracked);
        }
    }
    let is_served = |key: &ObjectKey| {
        let mut served = work.kinds.iter().filter_map(TrackedKind::served);
        served.any(|kind| {
            kind.group_kind == key.group_kind && kind.namespaced != key.namespace.is_empty()
        })
    };
    let listed = listed
        .into_iter()
        .filter(|key| is_served(key) && is_leftover_in_focus(cx, focus, key));
    work.machine.surroundings().keys = listed.chain(items.map(|item| item.key.clone())).collect();
    work
}

/// A template that reads its own object sees what another resource has written there first, such as
/// a random value to keep.
async fn render_again(world: &World<'_>, work: &mut Work) {
    let Context {
        spec, around, now, ..
    } = work.machine.context();
    let is_overtaken = |(key, _): &mut (ObjectKey, _)| {
        let store = &around.shared.store;
        store.served_as_it_is(key).is_none()
            && store
                .observed(key)
                .is_some_and(|it| !it.claims.is_empty() && it.claim_of(&spec.id).is_none())
    };
    let overtaken = work.read_back.extract_if(.., is_overtaken);
    let targets = Vec::from_iter(overtaken.map(|(_, target)| target));
    let change = Change::own(Trigger::Source, now.at);
    let (mut plans, _) = world.plan(work.cx(), targets.clone()).await;
    plans.values_mut().for_each(|plan| plan.read_back.clear());
    work.machine.handle(Event::Replan(targets, change));
    work.repeat_plans(|cx, target| {
        plans
            .remove(target)
            .or_else(|| cx.targets.plan(target).cloned())
    });
}

fn is_in_focus(cx: &Context, focus: Option<&str>, key: &ObjectKey) -> bool {
    focus.is_none_or(|namespace| *key.namespace == *namespace || cx.place_of(key).is_empty())
}

/// Where only one namespace is planned, an object outside it may be another's.
fn is_leftover_in_focus(cx: &Context, focus: Option<&str>, key: &ObjectKey) -> bool {
    is_in_focus(cx, focus, key)
        && (cx.spec.scope != Scope::Namespace
            || focus.is_none_or(|namespace| *key.namespace == *namespace))
}

/// The controller learns from its own apply how the server records keyed lists and atomic maps.
/// Here the digest has to do, except for the kinds whose content can simply be compared, and where
/// the controller has found fault.
async fn trust_digests(
    world: &World<'_>,
    work: &mut Work,
    old: Option<&Assessment>,
    may_have_failed: impl Fn(&ObjectKey, &Observed) -> bool,
) -> anyhow::Result<()> {
    let Context {
        spec,
        resource,
        targets,
        around,
        ..
    } = work.cx();
    let mut intact = Vec::new();
    let is_observed =
        spec.is_volatile() && resource.status().observed_generation == Some(spec.generation);
    for plan in targets.plans() {
        // The controller runs a random or time function again only for a changed spec or input.
        let is_unchanged = old.is_none_or(|old| {
            old.plans
                .get(&plan.target.name)
                .is_some_and(|old| old.input_hash == plan.input_hash)
        });
        for item in &plan.items {
            let Item {
                key,
                token,
                content,
                ..
            } = &**item;
            let Some(observed) = around
                .shared
                .store
                .observed(key)
                .filter(|observed| observed.managed_label)
            else {
                continue;
            };
            let Some((claim, part)) = observed.claim_of(&spec.id).zip(observed.part(*token)) else {
                continue;
            };
            let trusted = match part.digest {
                Some(_) if is_observed && is_unchanged && spec.may_vary(item) => true,
                Some(digest) if digest == content.digest && !content.has_fields(part.fields) => {
                    let comparable =
                        key.group_kind.is_secret() || key.group_kind.is("", "ConfigMap");
                    !comparable && !may_have_failed(key, &observed)
                        || crate::model::contains(
                            &around.shared.store.whole(world, key).await?,
                            &diff::claimed_body(spec, item, claim),
                        )
                }
                _ => false,
            };
            intact.extend(trusted.then(|| Event::Intact(key.clone(), *token)));
        }
    }
    intact
        .into_iter()
        .for_each(|event| work.machine.handle(event));
    Ok(())
}
