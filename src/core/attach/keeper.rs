//! Joins the rules of all resources into one table, and keeps the stored table equal to it.
//!
//! A resource that has not asked yet, as after a restart, keeps the rules that are stored for it.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    former::Former,
    messages::Admission,
    table::{Rules, Table},
};
use crate::{
    aggregate::Retry,
    decide::job::JobError,
    model::{Failure, Name, Now, Reason},
    plan::Lookup,
};

/// Changes that come this soon after the table was made share the next write.
const GATHERING: Duration = Duration::from_millis(100);
/// How long a write may take to show in the watch before it is sent again.
const ECHO_PATIENCE: Duration = Duration::from_secs(5);

/// Each API server reads the table from a cache, so the former rules stay this long beside it.
const OVERLAP: Duration = Duration::from_secs(5);

type ByResource = BTreeMap<Name, Arc<Rules>>;

pub enum TableJob {
    /// `None` deletes the table, so that the policy costs a pod nothing.
    Write(Option<Table>),
    DeleteFormer(Name),
}

#[derive(Default)]
pub struct Keeper {
    stored: Lookup<Option<Table>>,
    stored_rules: ByResource,
    is_mutating: Lookup<bool>,
    /// What release 0.2 has stored, until the table has it.
    former: Lookup<ByResource>,
    former_objects: Vec<Name>,
    overlap_until: Option<Instant>,
    /// By resource: what it has asked for, and what it was last told.
    askers: BTreeMap<Name, (Option<Arc<Rules>>, Admission)>,
    /// The table as it should be, what is in it, and what did not fit.
    wanted: (Option<Table>, ByResource, ByResource),
    is_current: bool,
    make_at: Option<Instant>,
    is_running: bool,
    /// Until when the watch is given to show the last write.
    echo_by: Option<Instant>,
    retry: Retry,
    failure: Option<Failure>,
    has_news: bool,
}

impl Keeper {
    pub fn ask(&mut self, resource: Name, rules: Option<Arc<Rules>>) {
        self.askers.entry(resource).or_default().0 = rules;
        self.retry.due = None;
        self.touch();
    }

    pub fn forget(&mut self, resource: &str) {
        self.askers.remove(resource);
        self.touch();
    }

    pub fn table_changed(&mut self, stored: Lookup<Option<Table>>) {
        let rules = stored.ready().into_iter().flatten().flat_map(Table::rules);
        self.stored_rules = rules.map(|(name, rules)| (name, Arc::new(rules))).collect();
        self.stored = stored;
        self.touch();
    }

    pub fn policy_changed(&mut self, is_mutating: Lookup<bool>) {
        self.is_mutating = is_mutating;
        self.touch();
    }

    pub fn carry_over(&mut self, former: Vec<Former>) {
        self.former_objects = former.iter().map(|it| it.name.clone()).collect();
        let rules = former
            .into_iter()
            .map(|it| (it.resource, Arc::new(it.rules)));
        self.former = Lookup::Ready(rules.collect());
        self.touch();
    }

    fn touch(&mut self) {
        (self.is_current, self.has_news) = (false, true);
    }

    pub fn next_timer(&self) -> Option<Instant> {
        let make_at = self.make_at.filter(|_| !self.is_current);
        [make_at, self.echo_by, self.retry.due, self.overlap_until]
            .into_iter()
            .flatten()
            .min()
    }

    fn is_stored(&self) -> bool {
        self.stored.ready() == Some(&self.wanted.0)
    }

    fn is_writing(&self) -> bool {
        self.is_running || self.echo_by.is_some()
    }

    /// Returns what there is to tell. `attaches` is whether a resource of that name looks after rules.
    pub fn review(&mut self, now: Now, attaches: impl Fn(&str) -> bool) -> Vec<(Name, Admission)> {
        self.retry.due.take_if(|due| *due <= now.at);
        self.make_at.take_if(|at| *at <= now.at);
        self.overlap_until.take_if(|at| *at <= now.at);
        let is_stored = self.is_stored();
        if self
            .echo_by
            .take_if(|by| is_stored || *by <= now.at)
            .is_some()
        {
            self.has_news = true;
            if is_stored {
                (self.failure, self.retry) = (None, Retry::default());
            } else {
                let failure = Failure::new(
                    Reason::Undone,
                    "the rules of the admission policy do not stay as they are written",
                );
                self.fail(
                    &JobError {
                        transient: true,
                        ..failure.into()
                    },
                    now,
                );
            }
        }
        if !self.is_current && !self.is_writing() && self.make_at.is_none() {
            self.make(now, attaches);
        }
        let mut told = Vec::new();
        if std::mem::take(&mut self.has_news) {
            for (name, (asked, before)) in &self.askers {
                let admission = self.admission(name, asked.as_ref());
                told.extend((admission != *before).then(|| (name.clone(), admission)));
            }
        }
        for (name, admission) in &told {
            self.askers.entry(name.clone()).or_default().1 = admission.clone();
        }
        told
    }

    fn make(&mut self, now: Now, attaches: impl Fn(&str) -> bool) {
        let (Some(_), Some(is_mutating), Some(former)) = (
            self.stored.ready(),
            self.is_mutating.ready(),
            self.former.ready(),
        ) else {
            return;
        };
        let mut all: BTreeMap<_, _> = former.iter().chain(&self.stored_rules).collect();
        // A resource that left its Secrets leaves its rules. Nobody serves new accounts for it, so
        // the refusing policy would refuse their pods for ever.
        all.retain(|name, _| *is_mutating || attaches(name));
        all.extend(
            self.askers
                .iter()
                .filter_map(|(name, (asked, _))| Some((name, asked.as_ref()?))),
        );
        let mut all: Vec<_> = all
            .into_iter()
            .filter(|(_, rules)| !rules.is_empty())
            .collect();
        let mut table = Table::of(&all);
        let mut left_out = Vec::new();
        if table.is_none() {
            // The largest give way, so that one resource cannot take admission from the others.
            all.sort_by_cached_key(|&resource| {
                Table::of(&[resource]).map_or(usize::MAX, |table| table.bytes())
            });
            let counts = Vec::from_iter(1..all.len());
            left_out =
                all.split_off(counts.partition_point(|count| Table::of(&all[..*count]).is_some()));
            table = Table::of(&all);
        }
        let owned = |resources: Vec<(&Name, &Arc<Rules>)>| {
            resources
                .into_iter()
                .map(|(name, rules)| (name.clone(), rules.clone()))
                .collect()
        };
        self.wanted = (
            table.filter(|_| !all.is_empty()),
            owned(all),
            owned(left_out),
        );
        (self.is_current, self.has_news, self.make_at) = (true, true, Some(now.at + GATHERING));
        if self.is_stored() && !former.is_empty() {
            self.former = Lookup::Ready(ByResource::new());
            self.overlap_until = Some(now.at + OVERLAP);
        }
    }

    fn admission(&self, name: &Name, asked: Option<&Arc<Rules>>) -> Admission {
        let (Some(_), Some(is_mutating), Some(former)) = (
            self.stored.ready(),
            self.is_mutating.ready(),
            self.former.ready(),
        ) else {
            let failure = self.stored.failure().or(self.is_mutating.failure());
            return Admission {
                failure: failure.cloned(),
                ..Admission::default()
            };
        };
        let (_, made_from, left_out) = &self.wanted;
        let of = |rules: &ByResource| rules.get(name).cloned().unwrap_or_default();
        let is_left_out = asked.is_some() && left_out.get(name) == asked;
        let expected = asked.filter(|_| !is_left_out).cloned().unwrap_or_default();
        let is_settled =
            of(&self.stored_rules) == expected && (!self.is_writing() || of(made_from) == expected);
        let stored = self.stored_rules.get(name).or(former.get(name));
        Admission {
            stored: Lookup::Ready(stored.cloned().unwrap_or_default()),
            is_mutating: *is_mutating,
            settled: asked.filter(|_| is_settled).cloned(),
            is_left_out,
            failure: self
                .failure
                .clone()
                .filter(|_| asked.is_some() && !is_settled),
        }
    }

    pub fn draw(&mut self) -> Option<TableJob> {
        if !self.is_current || self.is_writing() || self.retry.due.is_some() {
            return None;
        }
        let job = match self.is_stored() {
            true if self.overlap_until.is_some() => return None,
            true => TableJob::DeleteFormer(self.former_objects.last()?.clone()),
            false => TableJob::Write(self.wanted.0.clone()),
        };
        self.is_running = true;
        Some(job)
    }

    pub fn merge(&mut self, job: &TableJob, outcome: Result<(), JobError>, now: Now) {
        (self.is_running, self.has_news) = (false, true);
        match job {
            TableJob::Write(_) if outcome.as_ref().err().is_none_or(|error| error.uncertain) => {
                self.echo_by = Some(now.at + ECHO_PATIENCE);
            }
            TableJob::DeleteFormer(_) if outcome.is_ok() => _ = self.former_objects.pop(),
            _ => {}
        }
        if let Err(error) = outcome {
            self.fail(&error, now);
        }
    }

    fn fail(&mut self, error: &JobError, now: Now) {
        self.failure = self.retry.back_off(error, now).or(self.failure.take());
    }
}
