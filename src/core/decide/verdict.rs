//! What becomes of the fields of an item that is no longer wanted. docs/ownership.md has the same
//! rules as a table, in the same order.

use super::prune::Prune;

/// Stands for the token of an object that has no part of ours, such as a replica of Capsule 0.7.
pub const NO_PART: u64 = 0;

/// All that is known of one unwanted part.
#[derive(Clone, Debug)]
pub struct Leftover {
    pub token: u64,
    /// Whether it is certain to be unwanted, and not only missing from a plan that has failed.
    pub prune: Prune,
    /// Its namespace has gone to another Tenant, one that exists.
    pub reassigned: bool,
    pub irreplaceable: bool,
    /// Its block says `deletion: Remove`.
    pub destroys: bool,
    /// Why the user wants it left in place.
    pub left: Option<Disown>,
    pub cordoned: bool,
    /// Why its removal needs an approval that it does not have.
    pub held: Option<Hold>,
}

/// What the object as a whole is to the resource.
#[derive(Clone, Copy, Debug)]
pub struct Standing {
    /// The resource created it, and nobody else has a claim on it or has left content in it.
    pub is_own: bool,
    pub is_irreplaceable: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Delete,
    /// The part's fields go, and the object stays.
    Withdraw,
    /// The fields stay, and are no longer the resource's.
    Disown(Disown),
    /// The removal waits for a person.
    Hold(Hold),
    /// The part may yet be wanted.
    Keep(Prune),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disown {
    /// By `--cascade=orphan`, by the deletion of the CRD, or for Capsule.
    Orphaning,
    Approval,
    Policy,
    Irreplaceable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    Cordon,
    /// A selector or a reference finds nothing.
    NothingFound,
    /// As `NothingFound` if the copy's source is deleted, and no hold if it only lost a label.
    SourceUnknown,
    Limit,
}

pub fn verdict(part: &Leftover, object: Standing) -> Verdict {
    let destroys_data = part.irreplaceable || object.is_own && object.is_irreplaceable;
    let is_spared = destroys_data && !part.destroys;
    let removal = match object.is_own {
        true => Verdict::Delete,
        false => Verdict::Withdraw,
    };
    match (part.left, part.held) {
        _ if part.reassigned && !is_spared => removal,
        _ if part.prune > Prune::Now => Verdict::Keep(part.prune.clone()),
        (Some(why), _) => Verdict::Disown(why),
        _ if is_spared => Verdict::Disown(Disown::Irreplaceable),
        _ if part.cordoned => Verdict::Hold(Hold::Cordon),
        (None, Some(why)) => Verdict::Hold(why),
        (None, None) => removal,
    }
}

impl Verdict {
    pub fn removes(&self) -> bool {
        matches!(self, Self::Delete | Self::Withdraw)
    }
}

impl Disown {
    /// For a user, who may have expected a delete.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Orphaning => "its resource is deleted without its replicas",
            Self::Approval => "keeping it was approved",
            Self::Policy => "its block says deletion: Orphan, or pruningOnDelete is false",
            Self::Irreplaceable => "it cannot be made again, so only deletion: Remove deletes it",
        }
    }
}

#[cfg(test)]
impl Leftover {
    /// One that nothing speaks for.
    pub fn plain(token: u64) -> Self {
        Self {
            token,
            prune: Prune::Now,
            reassigned: false,
            irreplaceable: false,
            destroys: false,
            left: None,
            cordoned: false,
            held: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::Wait;

    #[test]
    fn each_row_outranks_those_below_it() {
        let (own, shared) = [true, false]
            .map(|is_own| Standing {
                is_own,
                is_irreplaceable: false,
            })
            .into();
        let blocked = Prune::Blocked(Wait::AllTargets);
        let mut part = Leftover {
            reassigned: true,
            prune: blocked.clone(),
            left: Some(Disown::Policy),
            cordoned: true,
            held: Some(Hold::Limit),
            ..Leftover::plain(1)
        };
        assert_eq!(verdict(&part, own), Verdict::Delete);
        assert_eq!(verdict(&part, shared), Verdict::Withdraw);
        part.irreplaceable = true;
        assert_eq!(verdict(&part, own), Verdict::Keep(blocked));
        part.prune = Prune::Evict;
        assert_eq!(verdict(&part, own), Verdict::Disown(Disown::Policy));
        part.left = None;
        assert_eq!(
            verdict(&part, shared),
            Verdict::Disown(Disown::Irreplaceable)
        );
        (part.destroys, part.reassigned) = (true, false);
        assert_eq!(verdict(&part, own), Verdict::Hold(Hold::Cordon));
        part.cordoned = false;
        assert_eq!(verdict(&part, own), Verdict::Hold(Hold::Limit));
        part.held = None;
        assert_eq!(verdict(&part, own), Verdict::Delete);
    }

    #[test]
    fn an_irreplaceable_kind_is_spared_a_delete_and_no_withdrawal() {
        let verdict = |is_own| {
            verdict(
                &Leftover::plain(1),
                Standing {
                    is_own,
                    is_irreplaceable: true,
                },
            )
        };
        assert_eq!(
            [true, false].map(verdict),
            [Verdict::Disown(Disown::Irreplaceable), Verdict::Withdraw]
        );
        assert_eq!([true, false].map(|it| verdict(it).removes()), [false, true]);
        assert!(
            Disown::Irreplaceable
                .reason()
                .ends_with("only deletion: Remove deletes it")
        );
    }
}
