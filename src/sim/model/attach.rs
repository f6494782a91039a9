//! Which accounts must name the pull secret, and what stands in the way.

use std::collections::BTreeSet;

use super::{Undecided, World};
use crate::sim::history::{Block, Content, Id, Item, Kind, Listing, Name, PULL, Spec};

/// What one resource's `attachPullSecrets` comes to.
#[derive(Default)]
pub struct Attaching {
    /// The namespaces in which a block that attaches gives [`PULL`].
    pub gives: BTreeSet<Name>,
    /// The namespaces in which some block fails, so that no name goes.
    pub unsure: BTreeSet<Name>,
    /// The namespaces with an account whose declared list lacks the name, and whose pods get none.
    pub unserved: BTreeSet<Name>,
    /// A block that attaches gives no pull secret anywhere.
    pub is_idle: bool,
}

impl Spec {
    pub fn attaches(&self, block: &Block) -> bool {
        let may_give = match block.item {
            Item::Raw(.., Content::Label(_)) => false,
            Item::Raw(kind, name, _) | Item::Copy(kind, name) | Item::CopyRequired(kind, name) => {
                (kind, name) == (Kind::Secret, PULL)
            }
            item => item == Item::CopyShared(Kind::Secret),
        };
        may_give && self.attach.is_some()
    }

    pub fn attaches_to(&self, account: &str) -> bool {
        let mut patterns = self.attach.into_iter().flatten();
        patterns.any(|pattern| account.starts_with(pattern.trim_end_matches('*')))
    }
}

impl World {
    pub fn attaching(&self, id: Id) -> Result<Attaching, Undecided> {
        let (resource, mut attaching) = (&self.resources[&id], Attaching::default());
        let spec = &resource.spec;
        if spec.attach.is_none() && self.accounts.is_empty() {
            return Ok(attaching);
        }
        let targets = self.wish(id, resource)?.targets;
        for block in spec.blocks.iter().filter(|block| spec.attaches(block)) {
            let (mut rendered, mut given) = (false, false);
            for (name, target) in &targets {
                if target.blocks.iter().any(|(reaching, _)| reaching == block)
                    && let Some(output) =
                        self.render(id, block, name, self.tenant_of(name).unwrap_or_default())?
                {
                    let gives = output.iter().any(|(key, _)| key.name == PULL);
                    attaching.gives.extend(gives.then_some(*name));
                    (rendered, given) = (true, given || gives);
                }
            }
            attaching.is_idle |= rendered && !given;
        }
        let failing = targets.iter().filter(|(_, it)| !it.failing.is_empty());
        attaching.unsure = failing.map(|(name, _)| *name).collect();
        let unserved = self.accounts.iter().filter(|((namespace, name), listing)| {
            **listing == Listing::Declared
                && attaching.gives.contains(namespace)
                && spec.attaches_to(name)
                && !(self.has_mutating_policy && id.is_global())
        });
        attaching.unserved = unserved.map(|((namespace, _), _)| *namespace).collect();
        Ok(attaching)
    }
}
