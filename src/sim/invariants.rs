//! What must hold at every request.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use fake_apiserver::{Change, Key, Server};
use serde_json::Value;
use tokio::time::Instant;

use super::{
    fields::SECRET_MARKER,
    forecast::Forecast,
    history::{Id, Install, PLATFORM, TABLE},
    manifests::TENANT_LABEL,
    observe::{
        Observed, claims, elements, is_attached_to, is_replicated, is_resource, is_strangers,
        ready, spell, text,
    },
    pull_secrets,
    request::{AT_HUB, Process, Request},
    violation::{Violation, require},
};

/// How a Secret's value begins: as it is, in base64, and in the base64 of a pull secret.
const LEAKS: [&str; 3] = [SECRET_MARKER, "aHVzaC", "eyJhdXRocyI6eyJodXNo"];

#[derive(Default)]
pub struct Monitor {
    pub install: Install,
    /// Of the present burst. A hand-written history has none.
    pub forecast: Option<Arc<Forecast>>,
    /// The resources whose last edit in this burst has been made.
    pub edited: BTreeSet<Id>,
    /// The resources that this burst edits.
    pub to_be_edited: BTreeSet<Id>,
    /// Whether the history so far can have left a Secret behind.
    pub may_disown: bool,
    /// Whether a fault in this burst can make a read of a source fail.
    pub reads_fail: bool,
    /// Who last took or renewed the Lease.
    pub leader: Option<Process>,
    /// The first, since the others may only follow from it.
    pub violation: Option<Violation>,
    /// What each process has been told of a namespace's tenant, and since when.
    tenants: BTreeMap<(Process, String), (String, Instant)>,
    /// When a job last got the answer to its own read of a namespace.
    checks: BTreeMap<(Process, String), Instant>,
}

impl Monitor {
    /// A list of namespaces, or a watch event, has reached a process.
    pub fn told(&mut self, process: Process, message: &[u8]) {
        let message: Value = serde_json::from_slice(message).unwrap_or_default();
        for namespace in elements(&message["items"])
            .iter()
            .chain(message.get("object"))
        {
            let (metadata, gone) = (&namespace["metadata"], message["type"] == "DELETED");
            let tenant = if gone {
                ""
            } else {
                text(&metadata["labels"][TENANT_LABEL])
            };
            let key = (process, text(&metadata["name"]).to_owned());
            if self
                .tenants
                .get(&key)
                .is_none_or(|(known, _)| known != tenant)
            {
                self.tenants
                    .insert(key, (tenant.to_owned(), Instant::now()));
            }
        }
    }

    pub fn checked(&mut self, process: Process, namespace: &[u8]) {
        let namespace: Value = serde_json::from_slice(namespace).unwrap_or_default();
        let name = text(&namespace["metadata"]["name"]).to_owned();
        self.checks.insert((process, name), Instant::now());
    }

    pub fn sent(&mut self, process: Process, request: &Request) {
        let verdict = self
            .check_tenant(process, request)
            .and_then(|()| self.check_reach(process, request))
            .and_then(|()| check_form(request));
        self.note(verdict);
    }

    /// `revision` is the server's from before the request.
    pub fn handled(&mut self, process: Process, request: &Request, server: &Server, revision: u64) {
        let verdict = require(
            !request.is_write() || self.leader.is_none_or(|leader| leader == process),
            "only the leader writes",
            || format!("process {process} sent {}", request.uri()),
        );
        self.note(verdict);
        for change in server.changes_since(revision) {
            self.may_disown |= pull_secrets::disowns(change);
            let verdict = match &*change.key.kind {
                "Lease" => {
                    self.leader = Some(process);
                    Ok(())
                }
                "Event" => check_secrecy(change, ""),
                _ if is_attached_to(&change.key) => check_secrecy(change, "").and_then(|()| {
                    let check = |forecast: &Arc<Forecast>| {
                        pull_secrets::check_write(change, forecast, &self.to_be_edited)
                    };
                    self.forecast.as_ref().map_or(Ok(()), check)
                }),
                kind if is_resource(kind) => {
                    check_secrecy(change, "/status").and_then(|()| self.check_ready(change, server))
                }
                kind if is_replicated(kind) => self.check_replica(request, change, server),
                _ => require(false, "only replicas and resources are written", || {
                    spell(&change.key)
                }),
            };
            self.note(verdict);
        }
    }

    fn note(&mut self, verdict: Result<(), Violation>) {
        self.violation = self.violation.take().or(verdict.err());
    }

    fn check_reach(&self, process: Process, request: &Request) -> Result<(), Violation> {
        let (key, detail) = (request.replica.as_ref(), || request.uri().to_owned());
        if process > AT_HUB {
            let is_source = key.is_some_and(|key| key.namespace == PLATFORM);
            return require(
                is_source && request.http.method() == "GET",
                "another cluster gets only reads of sources",
                detail,
            );
        }
        let is_outside = self.install.listed().zip(key).is_some_and(|(listed, key)| {
            !listed.contains(&&*key.namespace) && !request.uri().contains(TABLE)
        });
        require(
            !is_outside,
            "a limited install stays in its namespaces",
            detail,
        )
    }

    /// A write that was decided in the instant of the news may have been decided just before it.
    /// One that follows its job's own read of the namespace was decided before that read.
    fn check_tenant(&self, process: Process, request: &Request) -> Result<(), Violation> {
        let Some(key) = request
            .replica
            .as_ref()
            .filter(|_| request.is_write() && request.claimant().is_some())
        else {
            return Ok(());
        };
        let manager = request.parameter("fieldManager").unwrap_or_default();
        let [_, target, written_for, ..] = manager.split('/').collect::<Vec<_>>()[..] else {
            return Ok(());
        };
        let Some((tenant, since)) = self.tenants.get(&(process, target.to_owned())) else {
            return Ok(());
        };
        require(
            [tenant, "None"].contains(&written_for)
                || [Some(since), self.checks.get(&(process, target.to_owned()))]
                    .contains(&Some(&Instant::now())),
            "nothing is written for a tenant that a namespace is known to have left",
            || {
                format!(
                    "{} for {written_for}, {:?} after the news",
                    spell(key),
                    since.elapsed()
                )
            },
        )
    }

    fn check_replica(
        &self,
        request: &Request,
        change: &Change,
        server: &Server,
    ) -> Result<(), Violation> {
        let key = spell(&change.key);
        let Some(after) = &change.after else {
            let claims = change.before.as_deref().map(claims).unwrap_or_default();
            require(
                claims.values().any(|created| *created),
                "only what a resource created is deleted",
                || key.clone(),
            )?;
            let protected = self.forecast.iter().any(|forecast| {
                let mut keys = forecast.protected.iter();
                keys.any(|key| {
                    key.stored() == change.key && forecast.protects(*key, self.reads_fail)
                })
            });
            return require(
                !protected,
                "what is wanted or kept at every moment is not deleted",
                || key,
            );
        };
        require(
            after["metadata"].get("ownerReferences").is_none(),
            "no replica has an owner reference",
            || key.clone(),
        )?;
        let [old, new] =
            [change.before.as_deref(), Some(after)].map(|object| Observed::of(object?).random);
        require(
            old.is_none() || new.is_none() || old == new,
            "a random value is written once",
            || key.clone(),
        )?;
        let claimant = request.claimant();
        let is_claimant = |id: &Id| claimant.as_ref() == Some(&format!("{id:?}"));
        let detail = || {
            format!(
                "{key} by {}",
                claimant.as_deref().unwrap_or("a request without a claim")
            )
        };
        if let Some(claimant) = &claimant {
            require(
                is_recorded(server, claimant, &change.key.kind),
                "the finalizer and the kind are stored before a write",
                detail,
            )?;
        }
        let Some(forecast) = &self.forecast else {
            return Ok(());
        };
        let is_inherited = forecast
            .trail
            .inherited
            .iter()
            .any(|key| key.stored() == change.key);
        let taken = change.before.as_deref().is_some_and(is_strangers) && !is_inherited;
        require(
            !taken || forecast.adopting.iter().any(is_claimant),
            "a stranger's object is written only with adopt",
            detail,
        )?;
        let allowed = forecast.trail.writable.iter().any(|(id, key)| {
            key.name == change.key.name && key.stored() == change.key && is_claimant(id)
        });
        let rule = match &claimant {
            None => return Ok(()),
            Some(claimant) if claimant.starts_with("Global") => {
                "a resource writes only what it wants"
            }
            Some(_) => "a TenantResource stays in its tenant and off global objects",
        };
        require(allowed, rule, detail)
    }

    fn check_ready(&self, change: &Change, server: &Server) -> Result<(), Violation> {
        let is_ready =
            |resource: &Option<Arc<Value>>| resource.as_deref().and_then(ready) == Some(true);
        let edited = self.edited.iter().find(|id| id.stored() == change.key);
        let Some((id, forecast)) = edited
            .zip(self.forecast.as_ref())
            .filter(|_| is_ready(&change.after) && !is_ready(&change.before))
        else {
            return Ok(());
        };
        for (key, fields) in forecast.due.get(id).into_iter().flatten() {
            let replica = server.get(&key.stored()).map(|object| Observed::of(object));
            // A rival that has not yet heard of its defeat may have written over it.
            let written = replica.is_some_and(|replica| {
                replica.claims.contains_key(&format!("{id:?}"))
                    && (replica.has(fields) || replica.claims.len() > 1)
            });
            require(
                written,
                "Ready comes after the replicas of a new generation",
                || format!("{id:?} has not written {key:?}"),
            )?;
        }
        Ok(())
    }
}

fn check_form(request: &Request) -> Result<(), Violation> {
    let is_set = |name: &str| !text(&request.body["preconditions"][name]).is_empty();
    let guarded = request.http.method() != "DELETE" || is_set("uid") && is_set("resourceVersion");
    require(guarded, "a delete names a UID and a version", || {
        request.uri().to_owned()
    })
}

/// `pointer` leads to the part of the object that the controller writes.
fn check_secrecy(change: &Change, pointer: &str) -> Result<(), Violation> {
    let written = change
        .after
        .as_ref()
        .and_then(|object| object.pointer(pointer))
        .map(Value::to_string)
        .unwrap_or_default();
    require(
        !LEAKS.iter().any(|leak| written.contains(leak)),
        "a Secret's value is in no status or Event",
        || written,
    )
}

fn is_recorded(server: &Server, claimant: &str, kind: &str) -> bool {
    let key = match claimant.split('/').collect::<Vec<_>>()[..] {
        [kind, namespace, name] => Key::new(kind, namespace, name),
        [kind, name] => Key::new(kind, "", name),
        _ => return false,
    };
    server.get(&key).is_some_and(|resource| {
        let metadata = &resource["metadata"];
        let mut kinds = text(&metadata["annotations"]["tenant-replicator.dev/kinds"]).split(',');
        elements(&metadata["finalizers"])
            .iter()
            .any(|name| name == "controller.projectcapsule.dev/finalize")
            && kinds.any(|stored| stored.rsplit('/').next() == Some(kind))
    })
}
