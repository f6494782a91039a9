//! Reads what `attachPullSecrets` depends on, and starts its writes.

use std::{sync::Arc, time::Instant};

use futures::{FutureExt, future::BoxFuture};

use super::live::Live;
use crate::{
    api::attachment::{self, AttachmentSpec},
    decide::job::JobError,
    engine::Engine,
    index::Handle,
    model::{Digest, Failure, Kind, Name, Reason, Selector, marks, quick_hash},
    objects::{AccountJob, AccountOutcome, Context, Objects, PodInputs, RulesJob},
    plan::{
        Lookup,
        source::{Query, Selection, Source},
    },
    watch::{Health, Position, accounts::AccountWatch, sources::SourceWatch},
    worker::attach::{attachment_kind, edit_account, keep_rules},
};

/// For each lane. Each job waits for the pool by itself, so more would crowd out other resources.
const IN_FLIGHT: usize = 8;

pub(super) struct Attaching {
    engine: Arc<Engine>,
    handle: Arc<Handle>,
    accounts: Option<AccountWatch>,
    rules: Option<Watched>,
    /// The mutating policy and its binding.
    policy: Option<[Watched; 2]>,
    /// Bulk, then urgent.
    in_flight: [usize; 2],
    /// When the tenant's budget will allow the next retry.
    retry_at: Option<Instant>,
}

/// One cluster-scoped object.
struct Watched {
    query: Query,
    watch: SourceWatch,
    /// The digest of the version that was read last.
    seen: Option<Digest>,
}

pub(super) enum Attached {
    Account {
        job: AccountJob,
        urgent: bool,
        outcome: AccountOutcome,
    },
    Rules(RulesJob, Result<Option<String>, JobError>),
}

impl Watched {
    fn new(engine: &Engine, handle: &Arc<Handle>, kind: Arc<Kind>, name: &str) -> Self {
        let selection = Selection {
            kind,
            namespace: Name::default(),
            name: Some(name.into()),
            selector: Selector::default(),
        };
        Self {
            watch: engine
                .sources
                .subscribe(&engine.feeds, &engine.index, &selection, handle),
            query: Query {
                exact: selection.clone(),
                watched: selection,
            },
            seen: None,
        }
    }

    /// A kind that is not served has no object.
    fn read(&self) -> Lookup<Option<Arc<Source>>> {
        let snapshot = self.watch.snapshot();
        match &snapshot.health {
            Health::Syncing => Lookup::Pending,
            Health::Gone => Lookup::Ready(None),
            Health::Synced => Lookup::Ready(snapshot.select(&self.query).first().cloned()),
            Health::Denied(cause) | Health::Failing(cause) => {
                Lookup::Failed(cause.within(format_args!("cannot watch {}", self.query.exact)))
            }
        }
    }
}

/// Rules that the policy's binding would not find count as wrong ones.
fn rules_in(source: &Source, group: &str) -> AttachmentSpec {
    let is_found = source
        .labels
        .get(attachment::GROUP_LABEL)
        .is_some_and(|label| label == group);
    let spec = source
        .value()
        .ok()
        .and_then(|mut object| serde_json::from_value(object["spec"].take()).ok());
    let spec: AttachmentSpec = spec.unwrap_or_default();
    AttachmentSpec {
        revision: if is_found {
            spec.revision
        } else {
            "unlabelled".into()
        },
        ..spec
    }
}

impl Attaching {
    pub fn new(engine: Arc<Engine>, handle: Arc<Handle>) -> Self {
        Self {
            engine,
            handle,
            accounts: None,
            rules: None,
            policy: None,
            in_flight: [0; 2],
            retry_at: None,
        }
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.retry_at
    }

    pub fn positions(&self) -> Vec<Position> {
        self.accounts.iter().map(AccountWatch::position).collect()
    }

    /// Looks at the attachments with inputs that are as new as the messages.
    pub fn review(&mut self, cx: &mut Context<Live>, objects: &mut Objects) {
        loop {
            let (needed, stored) = (objects.attachments().watched(), cx.resource.stored_attached);
            self.follow_accounts(needed.accounts || stored.accounts, &mut cx.pods);
            let needs_crd = cx.forecasts() && !cx.resource.deleting;
            self.follow_rules(
                needed.admission || stored.admission,
                needs_crd,
                &mut cx.pods,
            );
            self.follow_policy(cx.forecasts(), &mut cx.pods);
            objects.review_attachments(cx);
            // A watch that others have started sends no first message.
            if objects.attachments().watched() == needed {
                return;
            }
        }
    }

    fn follow_accounts(&mut self, needed: bool, pods: &mut PodInputs) {
        let Self {
            engine,
            handle,
            accounts,
            ..
        } = self;
        if !needed {
            (*accounts, pods.accounts) = (None, Lookup::Pending);
            return;
        }
        let watch = accounts.get_or_insert_with(|| {
            engine
                .accounts
                .subscribe(&engine.feeds, &engine.cluster, handle)
        });
        pods.accounts = match &*watch.snapshot() {
            (Health::Synced, accounts) => Lookup::Ready(accounts.clone()),
            (Health::Denied(cause) | Health::Failing(cause), _) => {
                Lookup::Failed(cause.within("cannot watch ServiceAccounts"))
            }
            (Health::Syncing | Health::Gone, _) => Lookup::Pending,
        };
    }

    fn follow_rules(&mut self, needed: bool, needs_crd: bool, pods: &mut PodInputs) {
        let (engine, handle, id) = (&self.engine, &self.handle, &self.handle.id);
        if !needed {
            (self.rules, pods.stored) = (None, Lookup::Pending);
            return;
        }
        let watched = self.rules.get_or_insert_with(|| {
            Watched::new(
                engine,
                handle,
                attachment_kind(),
                &marks::attachment_name(id),
            )
        });
        let seen = watched.seen.take();
        pods.stored = match watched.read() {
            _ if needs_crd && watched.watch.snapshot().health == Health::Gone => {
                Lookup::Failed(Failure::new(
                    Reason::UnknownKind,
                    "the CRD pullsecretattachments.tenant-replicator.dev is not installed; create it from crds/pullsecretattachments.yaml",
                ))
            }
            Lookup::Ready(Some(source)) => {
                watched.seen = Some(source.digest);
                if watched.seen == seen {
                    return;
                }
                Lookup::Ready(Some(Arc::new(rules_in(&source, id.group()))))
            }
            Lookup::Ready(None) => Lookup::Ready(None),
            Lookup::Pending => Lookup::Pending,
            Lookup::Failed(failure) => Lookup::Failed(failure),
        };
    }

    fn follow_policy(&mut self, needed: bool, pods: &mut PodInputs) {
        let (engine, handle) = (&self.engine, &self.handle);
        let installed = engine
            .policy_kinds
            .as_ref()
            .zip(engine.settings.pull_secret_policy.as_ref());
        let Some((kinds, name)) = installed.filter(|_| needed) else {
            (self.policy, pods.policy) = (None, Lookup::Ready(None));
            return;
        };
        let watched = self.policy.get_or_insert_with(|| {
            kinds
                .clone()
                .map(|kind| Watched::new(engine, handle, kind, name))
        });
        pods.policy = match watched.each_ref().map(Watched::read) {
            [Lookup::Failed(failure), _] | [_, Lookup::Failed(failure)] => Lookup::Failed(failure),
            [Lookup::Ready(policy), Lookup::Ready(binding)] => Lookup::Ready(
                policy
                    .zip(binding)
                    .map(|(policy, binding)| quick_hash((policy.digest, binding.digest))),
            ),
            _ => Lookup::Pending,
        };
    }

    /// The next write to start, if there is room for one.
    pub fn next_job(
        &mut self,
        cx: &Context,
        objects: &mut Objects,
    ) -> Option<BoxFuture<'static, Attached>> {
        let (engine, id, budget) = (
            self.engine.clone(),
            cx.spec.id.clone(),
            self.handle.tab.budget(),
        );
        if let Some(job) = objects.draw_rules(cx) {
            let slot = engine.pool.clone().slot(self.handle.queue(true));
            return Some(
                async move {
                    let _slot = slot.await;
                    let outcome = keep_rules(&job, &id, &engine.api).await;
                    Attached::Rules(job, outcome)
                }
                .boxed(),
            );
        }
        // Retries are bulk work, so a tenant that has used up its budget still has new accounts served.
        let failed = objects.attachments().failed_accounts().next();
        self.retry_at = failed
            .and(budget.as_ref())
            .and_then(|budget| budget.retries.ready_at(1.0));
        let has_room = |urgent: &bool| {
            self.in_flight[usize::from(*urgent)] < IN_FLIGHT && (*urgent || self.retry_at.is_none())
        };
        let (urgent, job) = [true, false]
            .into_iter()
            .filter(has_room)
            .find_map(|urgent| Some((urgent, objects.draw_account(cx, urgent)?)))?;
        self.in_flight[usize::from(urgent)] += 1;
        let slot = engine.pool.clone().slot(self.handle.queue(urgent));
        let api = engine
            .api
            .acting_as(cx.account.clone().unwrap_or_default())
            .for_tenant(budget.is_some());
        Some(async move {
            let _slot = slot.await;
            let outcome = edit_account(&job, api.with_secrets(false)).await;
            let (namespace, account) = (&*job.account.key.0, &*job.account.key.1);
            match &outcome {
                AccountOutcome::Written(_) => tracing::debug!(resource = %id, namespace, account, "pull secrets written"),
                AccountOutcome::Failed(error) => {
                    tracing::debug!(resource = %id, namespace, account, cause = %error.failure, "attaching failed");
                    budget.filter(|_| job.is_retry).inspect(|budget| budget.retries.spend(1.0));
                }
                AccountOutcome::Read(_) => {}
            }
            Attached::Account { job, urgent, outcome }
        }.boxed())
    }

    pub fn pause(&mut self) {
        self.retry_at = None;
    }

    pub fn merge(&mut self, cx: &Context, objects: &mut Objects, attached: Attached) {
        match attached {
            Attached::Account {
                job,
                urgent,
                outcome,
            } => {
                self.in_flight[usize::from(urgent)] -= 1;
                objects.merge_account(cx, job, outcome);
            }
            Attached::Rules(job, outcome) => objects.merge_rules(cx, &job, outcome),
        }
    }
}
