//! The ledger, and what went wrong around it, as a status and as a report.

use std::collections::BTreeSet;

use super::{
    Ledger, State,
    items::{self, Row, Versions},
};
use crate::{
    api::{
        spec::ServiceAccount,
        status::{Condition, HOLDING_REASON, READY, Status, Truth},
    },
    index::Trouble,
    model::{Failure, Name},
    plan::Program,
    telemetry::report::{FailureReport, ResourceReport},
};

/// etcd refuses an object of 1.5 MiB.
const MAX_OBJECT_BYTES: usize = 1280 * 1024;
/// For the record of our own write in `managedFields`, and the note that the list is cut.
const MARGIN_BYTES: usize = 2048;
const CAUSES_TOLD: usize = 5;
const FAILURES_REPORTED: usize = 50;

/// A snapshot of one resource, borrowed from its reconciler.
pub struct Facts<'a> {
    pub program: &'a Program,
    pub ledger: &'a Ledger,
    pub versions: Versions<'a>,
    /// Failures that belong to no entry, each with its namespace if it has one.
    pub problems: Vec<(Name, Failure)>,
    pub clashes: BTreeSet<&'a Failure>,
    /// Why kinds are polled and not watched.
    pub polled: BTreeSet<Failure>,
    pub selected_tenants: Vec<String>,
    pub service_account: Option<ServiceAccount>,
    /// False while it is being deleted, whatever the spec says.
    pub cordoned: bool,
    /// Whether the work for this generation, or after a restart, is still under way.
    pub behind: bool,
    /// The failure that the status reports is over, but not the work that it held up.
    pub recovering: bool,
}

impl Facts<'_> {
    fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        items::rows(self.program, self.ledger, &self.versions)
    }

    fn failed_rows(&self) -> impl Iterator<Item = Row<'_>> {
        let any = self.ledger.total(Trouble::Failed) > 0;
        any.then(|| self.rows())
            .into_iter()
            .flatten()
            .filter(|row| row.failure.is_some())
    }

    /// Why the resource is not ready, if something has failed.
    fn complaint(&self) -> Option<String> {
        let problems: BTreeSet<_> = self.problems.iter().map(|(_, failure)| failure).collect();
        let mut lines: Vec<_> = problems
            .iter()
            .take(CAUSES_TOLD)
            .map(|failure| failure.to_string())
            .collect();
        if problems.len() > CAUSES_TOLD {
            lines.push(format!("and {} more", problems.len() - CAUSES_TOLD));
        }
        for (wanted, doing) in [(true, "applying"), (false, "pruning")] {
            let mut failed = self
                .failed_rows()
                .filter(|row| row.wanted == wanted)
                .filter_map(|row| Some((row.key, row.failure?)));
            if let Some((key, failure)) = failed.next() {
                lines.push(format!(
                    "{doing} of {} resources failed: {key}: {failure}",
                    failed.count() + 1
                ));
            }
        }
        (!lines.is_empty()).then(|| lines.join("\n"))
    }

    /// `other_bytes` is the size of the resource without its status.
    pub fn status(&self, previous: Status, other_bytes: usize, now: jiff::Timestamp) -> Status {
        let program = self.program;
        let condition = |kind: &str, status: Truth, reason: &str, message: &str| {
            let unchanged = previous
                .condition(kind)
                .filter(|previous| previous.status == status);
            let last_transition_time = unchanged.map_or_else(
                || format!("{now:.0}"),
                |previous| previous.last_transition_time.clone(),
            );
            Condition {
                r#type: kind.into(),
                status,
                reason: reason.into(),
                message: message.into(),
                last_transition_time,
                observed_generation: None,
            }
        };
        let current = Some(program.generation);
        let last_ready = previous
            .condition(READY)
            .filter(|last| last.reason != HOLDING_REASON)
            .cloned();
        let reconciling = |message| condition(READY, Truth::Unknown, "Reconciling", message);
        let complaint = self.complaint();
        let (ready, observed_generation) = match (&complaint, last_ready) {
            (_, Some(last)) if self.cordoned => {
                let unfulfilled =
                    last.status == Truth::True && (self.behind || complaint.is_some());
                (
                    last,
                    if unfulfilled {
                        previous.observed_generation
                    } else {
                        current
                    },
                )
            }
            (_, None) if self.cordoned => (reconciling("is cordoned"), current),
            (Some(complaint), _) => (condition(READY, Truth::False, "Failed", complaint), current),
            (None, Some(last))
                if self.behind && !self.recovering && previous.observed_generation == current =>
            {
                (last, current)
            }
            (None, _) if self.behind => (reconciling("processing"), previous.observed_generation),
            (None, _) => (
                condition(READY, Truth::True, "Succeeded", "reconciled"),
                current,
            ),
        };
        let cordoned = match self.cordoned {
            true => condition("Cordoned", Truth::True, "Cordoned", "is cordoned"),
            false => condition("Cordoned", Truth::False, "Active", "not cordoned"),
        };
        let mut conditions = vec![ready, cordoned];
        let notices = [
            ("SourceClash", "SameName", self.clashes.clone()),
            ("Polling", "WatchRefused", self.polled.iter().collect()),
        ];
        for (kind, reason, causes) in notices
            .into_iter()
            .filter(|(_, _, causes)| !causes.is_empty())
        {
            let causes: Vec<_> = causes
                .iter()
                .take(CAUSES_TOLD)
                .map(|cause| &*cause.message)
                .collect();
            conditions.push(condition(kind, Truth::True, reason, &causes.join("\n")));
        }
        let truncated = |listed: usize, size: i64| {
            let message = format!(
                "processedItems is cut to {listed} of {size} entries, failures first; `tenant-replicator status` shows all"
            );
            (listed < size as usize)
                .then(|| condition("ItemsTruncated", Truth::True, "TooLarge", &message))
        };
        // The entries of the last complete pass say more than those of half a pass.
        if self.cordoned || self.behind && complaint.is_none() {
            conditions.extend(truncated(previous.processed_items.len(), previous.size));
            return Status {
                conditions,
                observed_generation,
                ..previous
            };
        }
        let mut status = Status {
            size: self.rows().count() as i64,
            service_account: self.service_account.clone(),
            selected_tenants: self.selected_tenants.clone(),
            processed_items: Vec::new(),
            observed_generation,
            conditions,
        };
        let room = MAX_OBJECT_BYTES
            .saturating_sub(other_bytes + items::stored_size(&status) + MARGIN_BYTES);
        status.processed_items = items::listed(
            || self.rows(),
            self.failed_rows(),
            status.size as usize,
            room,
        );
        status
            .conditions
            .extend(truncated(status.processed_items.len(), status.size));
        status
    }

    /// `last` is the verdict that the status has.
    pub fn report(&self, last: Option<bool>) -> ResourceReport {
        let id = &self.program.id;
        let complaint = self.complaint();
        let ready = match &complaint {
            _ if self.cordoned => last,
            Some(_) => Some(false),
            None if self.behind => last,
            None => Some(true),
        };
        let problems = self
            .problems
            .iter()
            .map(|(namespace, failure)| FailureReport {
                namespace: namespace.to_string(),
                object: String::new(),
                cause: failure.to_string(),
            });
        let failed = self.failed_rows().filter_map(|row| {
            let object = |cause: &Failure| FailureReport {
                namespace: row.key.namespace.to_string(),
                object: format!("{}/{}", row.key.group_kind.kind, row.key.name),
                cause: cause.to_string(),
            };
            row.failure.map(object)
        });
        let mut report = ResourceReport {
            namespace: id.namespace().map(str::to_owned),
            name: id.name().to_owned(),
            message: complaint.unwrap_or_else(|| {
                if self.behind {
                    "processing"
                } else {
                    "reconciled"
                }
                .into()
            }),
            cordoned: self.cordoned,
            failures: problems.chain(failed).take(FAILURES_REPORTED).collect(),
            ready,
            ..ResourceReport::default()
        };
        if self.ledger.total(Trouble::Pending) + self.ledger.total(Trouble::Failed) == 0 {
            report.replicas_ready = self.ledger.live();
            return report;
        }
        for (_, entry) in self
            .ledger
            .iter()
            .filter(|(_, entry)| entry.state() != State::Dormant)
        {
            report.queued +=
                usize::from(matches!(entry.state(), State::Queued(_)) && !self.cordoned);
            match entry.trouble() {
                None => report.replicas_ready += 1,
                Some(Trouble::Failed) => report.replicas_failed += 1,
                Some(Trouble::Pending) => {
                    report.replicas_pending += 1;
                    let since = entry
                        .cause
                        .as_ref()
                        .filter(|_| !self.cordoned)
                        .map(|cause| cause.at);
                    report.oldest_pending = report.oldest_pending.into_iter().chain(since).min();
                }
            }
        }
        report
    }
}
