//! The next step for one object, from what is wanted and what is there.
//!
//! # Guarantees
//!
//! - An intact object needs no step.
//! - [`Step::Delete`] needs our proof that we created the object, no other claim on it, no
//!   other resource wanting it, and every resource having planned what we have seen.

use std::{collections::HashSet, sync::Arc};

use super::{
    Program,
    item::{Guard, Item},
    ownership,
    program::Home,
    rivalry::{self, Verdict, Want},
    wanted::{Wanted, applier},
};
use crate::model::{
    Failure, ObjectKey,
    cluster::Cluster,
    marks::{self, Owner},
    observed::{Observed, Part},
};

#[derive(Clone, Debug)]
pub enum Seen {
    /// Nothing is known to be there. A create that finds otherwise is harmless.
    Absent,
    /// It has to be read before any verdict.
    Unsure,
    Present(Arc<Observed>),
}

/// What we know of an object apart from its marks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    Nothing,
    /// The resource's status lists it.
    Listed {
        created: bool,
    },
    /// We saw our claim on the object with this hash of a UID.
    Claimed {
        uid: u64,
        created: bool,
    },
}

/// What may become of a piece that is no longer wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    /// It goes whatever else happens: it is another tenant's.
    Moved,
    Goes,
    /// It stays for a while: its source may come back, or its successor is on the way.
    Lingers,
    /// It stays, but others may write it: what should replace it could not be applied.
    StandsIn,
    /// It stays: its block could not be rendered, so it may still be wanted.
    Held,
}

pub struct Situation<'a> {
    pub program: &'a Program,
    pub key: &'a ObjectKey,
    /// Sorted by `position`.
    pub wanted: &'a [Wanted],
    pub seen: &'a Seen,
    pub memory: Memory,
    /// The other resources that want it.
    pub rivals: &'a [Want],
    /// Whether every resource has planned the changes that led here.
    pub settled: bool,
    /// False with `pruningOnDelete: false`, and while the resource is orphaning.
    pub prune: bool,
    pub deleting: bool,
    /// A dependency has failed here, so nothing will be applied.
    pub blocked: bool,
    /// Beside Capsule, the resources that it serves.
    pub capsule_owners: Option<&'a HashSet<Owner>>,
    pub fate: &'a dyn Fn(Option<&Part>) -> Fate,
    pub keeps_source: &'a dyn Fn(&Part, &Item) -> Option<Fate>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Nothing can be done now. What is not in place is resting.
    Rest,
    /// It is neither wanted nor ours.
    Forget,
    Read,
    /// Applies `wanted[item]`.
    Apply {
        item: usize,
        guard: Guard,
        force: bool,
        created: bool,
    },
    /// `wanted[item]` cannot be applied. Without `retry`, only a change that we will see can help.
    Refuse {
        item: usize,
        failure: Failure,
        retry: bool,
    },
    /// Removes Capsule's owner reference and old label, and takes over its old manager's fields.
    TakeOver {
        manager: Option<String>,
    },
    /// Removes the fields of one manager.
    Withdraw {
        manager: Box<str>,
    },
    Delete,
    /// Removes our marks, and leaves the content.
    Disown,
    /// Waits until every resource has planned.
    AwaitPlans,
    /// Waits for another resource to write.
    AwaitRival,
    /// It, or the source that it came from, is unwanted, but it stays.
    Keep(Fate),
    /// It is unwanted, but stays for a resource that cannot write it yet.
    KeepFor(Failure),
}

impl Step {
    /// Whether it takes away what another tenant left behind. That waits for no dependency.
    pub fn evicts(
        &self,
        program: &Program,
        cluster: &Cluster,
        key: &ObjectKey,
        observed: &Observed,
    ) -> bool {
        matches!(self, Self::Delete | Self::Withdraw { .. })
            && observed
                .parts_of(program.owner)
                .any(|part| program.home(cluster, key, Some(part)) == Home::Moved)
    }
}

pub fn decide(situation: &Situation) -> Step {
    match situation.seen {
        Seen::Unsure => Step::Read,
        Seen::Absent if situation.wanted.is_empty() => Step::Forget,
        Seen::Present(observed) if situation.wanted.is_empty() => situation.release(observed),
        Seen::Absent => situation.converge(None),
        Seen::Present(observed) => situation.converge(Some(observed)),
    }
}

impl Situation<'_> {
    fn appliers(&self) -> impl Iterator<Item = (usize, &Wanted)> {
        self.wanted
            .iter()
            .enumerate()
            .filter(|(_, wanted)| std::ptr::eq(applier(self.wanted, wanted), *wanted))
    }

    /// The `GlobalTenantResource` that keeps a `TenantResource` from this object.
    fn overlord(&self) -> Option<&Want> {
        self.rivals
            .iter()
            .find(|rival| rival.rank.id.is_global() && !self.program.id.is_global())
    }

    fn converge(&self, observed: Option<&Observed>) -> Step {
        let awake = || self.appliers().filter(|(_, wanted)| !wanted.resting);
        let refuse = |failure, retry| {
            awake().next().map_or(Step::Rest, |(item, _)| Step::Refuse {
                item,
                failure,
                retry,
            })
        };
        if let Some(overlord) = self.overlord() {
            return refuse(
                Failure::new(format_args!(
                    "{} is managed by {}",
                    self.key, overlord.rank.id
                )),
                false,
            );
        }
        let Some(observed) = observed else {
            let create = |(item, _)| Step::Apply {
                item,
                guard: Guard::Absent,
                force: false,
                created: !self.key.is_default_account(),
            };
            return awake().next().map_or(Step::Rest, |first| {
                self.once_settled(!self.program.id.is_global(), create(first))
            });
        };
        if observed.terminating {
            return refuse(
                Failure::new(format_args!(
                    "{} is being deleted, and waits for its finalizers",
                    self.key
                )),
                true,
            );
        }
        let created = match ownership::standing(self, observed) {
            Ok(created) => created,
            Err(failure) => return refuse(failure, true),
        };
        let step = if observed.legacy_label || observed.capsule_owner_reference && created {
            Step::TakeOver {
                manager: Some(self.wanted[0].item.manager(self.program.owner)),
            }
        } else if let Some((item, wanted)) =
            awake().find(|(_, wanted)| !wanted.is_intact(self.program, observed))
        {
            let part = observed.part(wanted.item.token);
            if let Some(part) = part.filter(|part| wanted.item.displaces(part))
                && let Some(fate) = (self.keeps_source)(part, &wanted.item)
            {
                return Step::Keep(fate);
            }
            // The apply would have replaced another tenant's part, which must not wait with it.
            let eviction = self.blocked.then(|| self.tidy(observed, created));
            eviction
                .filter(|step| *step != Step::Rest)
                .unwrap_or_else(|| self.apply(observed, item, created))
        } else {
            self.tidy(observed, created)
        };
        // A claim without a want is either given up or not planned yet.
        let unexplained = |claim: &marks::Claim| {
            claim.resource != self.program.id
                && !self
                    .rivals
                    .iter()
                    .any(|rival| rival.rank.id == claim.resource)
        };
        let needs_plans = !self.program.id.is_global() || observed.claims.iter().any(unexplained);
        self.once_settled(
            needs_plans && !matches!(step, Step::Rest | Step::Keep(_)),
            step,
        )
    }

    fn apply(&self, observed: &Observed, item: usize, created: bool) -> Step {
        let wanted = &self.wanted[item];
        let apply = |force| Step::Apply {
            item,
            guard: Guard::Same {
                uid: observed.uid.clone(),
                version: Some(observed.version),
            },
            force,
            created,
        };
        let Some(conflict) = wanted
            .conflict
            .as_ref()
            .filter(|conflict| conflict.version == observed.version)
        else {
            // With a contender, the server is first asked who holds what.
            let contended = !self.rivals.is_empty() || self.appliers().nth(1).is_some();
            return apply(!contended && (created || self.program.settings.force));
        };
        match rivalry::settle(self, observed, wanted, conflict, created) {
            Verdict::Force => apply(true),
            Verdict::Wait => Step::AwaitRival,
            Verdict::LoseToRival(failure) => self.once_settled(
                true,
                Step::Refuse {
                    item,
                    failure,
                    retry: false,
                },
            ),
            Verdict::LoseToOwner(failure) => Step::Refuse {
                item,
                failure,
                retry: true,
            },
        }
    }

    /// Withdraws what earlier items left on an object that is still wanted.
    fn tidy(&self, observed: &Observed, created: bool) -> Step {
        let program = self.program;
        let in_place = self
            .appliers()
            .all(|(_, wanted)| wanted.is_intact(program, observed));
        let is_live = |part: &Part| {
            self.appliers()
                .any(|(_, wanted)| wanted.item.token == part.token)
        };
        let mut stays = None;
        for part in observed
            .parts_of(program.owner)
            .filter(|part| !is_live(part) && observed.claim_of(&program.id).is_some())
        {
            let fate = (self.fate)(Some(part));
            // A part with the fields of a live one only had its item moved, and removes nothing.
            let superseded = observed
                .parts_of(program.owner)
                .any(|other| is_live(other) && other.fields == part.fields);
            if fate == Fate::Moved && !in_place && self.prune && !self.is_still_needed(part) {
                let alone =
                    created && observed.claims.len() == 1 && !observed.parts.iter().any(is_live);
                return if alone {
                    self.once_settled(true, Step::Delete)
                } else {
                    Step::Withdraw {
                        manager: part.manager.clone(),
                    }
                };
            } else if in_place
                && (superseded && fate != Fate::Held
                    || fate == Fate::Moved
                    || fate == Fate::Goes && self.prune)
            {
                return Step::Withdraw {
                    manager: part.manager.clone(),
                };
            } else if in_place && self.prune {
                stays = stays.max(Some(fate));
            }
        }
        // What a tenant added must not loosen what the platform wants, as a second rule in a policy would.
        // What it added under Capsule has no claim.
        let holds = self
            .appliers()
            .any(|(_, wanted)| wanted.is_intact(program, observed));
        let claimants = observed.claims.iter().map(|claim| &claim.resource);
        let intruder = claimants
            .chain(self.rivals.iter().map(|rival| &rival.rank.id))
            .filter(|other| holds && program.id.is_global() && !other.is_global())
            .flat_map(|other| observed.parts_of(Owner::of(other)))
            .next();
        intruder.map_or_else(
            || stays.map_or(Step::Rest, Step::Keep),
            |part| Step::Withdraw {
                manager: part.manager.clone(),
            },
        )
    }

    /// Whether what a namespace's previous tenant left is wanted just as it is or, being
    /// cluster-scoped, for another namespace.
    fn is_still_needed(&self, part: &Part) -> bool {
        let own = part.parsed().map_or("", |manager| manager.namespace);
        self.wanted.iter().any(|Wanted { item, .. }| {
            part.digest == Some(item.content.digest)
                || self.key.namespace.is_empty() && !marks::stands_for(own, &item.place)
        })
    }

    fn release(&self, observed: &Observed) -> Step {
        let program = self.program;
        let Some(created) = ownership::proof(self, observed).filter(|_| !observed.terminating)
        else {
            return Step::Forget;
        };
        let fate = observed
            .parts_of(program.owner)
            .map(|part| (self.fate)(Some(part)))
            .max()
            .unwrap_or_else(|| (self.fate)(None));
        let others_claim = observed
            .claims
            .iter()
            .any(|claim| claim.resource != program.id);
        let deletes = self.prune && created && !others_claim && fate <= Fate::Goes;
        // Capsule's owner reference would let the garbage collector delete what we leave.
        if !deletes && observed.capsule_owner_reference {
            return Step::TakeOver { manager: None };
        }
        if fate > Fate::Goes {
            return Step::Keep(fate);
        }
        if !self.settled {
            return Step::AwaitPlans;
        }
        // It finds a tenant's part by its claim, so without one there is nothing to wait for.
        if self.overlord().is_some() && observed.claim_of(&program.id).is_none() {
            return Step::Forget;
        }
        let heirs = || {
            self.rivals
                .iter()
                .filter(|_| deletes || self.overlord().is_some())
        };
        if heirs().any(|heir| !heir.stalled) {
            return Step::AwaitRival;
        }
        match heirs().next().filter(|_| fate != Fate::Moved || !deletes) {
            Some(_) if self.deleting && self.overlord().is_some() => Step::Forget,
            Some(_) if self.deleting && observed.capsule_owner_reference => {
                Step::TakeOver { manager: None }
            }
            Some(_) if self.deleting => Step::Disown,
            Some(heir) => Step::KeepFor(Failure::new(format_args!(
                "{} is kept for {}, which wants it but cannot apply it yet",
                self.key, heir.rank.id
            ))),
            None if deletes => Step::Delete,
            None => match observed
                .parts_of(program.owner)
                .next()
                .filter(|_| self.prune)
            {
                Some(_) if rivalry::heir_is_on_its_way(self.rivals, observed) => Step::AwaitRival,
                Some(part) => Step::Withdraw {
                    manager: part.manager.clone(),
                },
                None => Step::Disown,
            },
        }
    }

    fn once_settled(&self, needed: bool, step: Step) -> Step {
        if needed && !self.settled {
            Step::AwaitPlans
        } else {
            step
        }
    }
}
