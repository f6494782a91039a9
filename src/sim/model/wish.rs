//! What one resource wants, given the Tenants, namespaces, sources and context.

use std::collections::{BTreeMap, btree_map::Entry};

use super::{Object, Resource, Undecided, World, undecided_if};
use crate::sim::{
    fields::{Fields, PULL_SECRETS, RANDOM, SHARE, fields},
    history::{
        ACCOUNT, Block, Content, EMPTY, Id, Item, KEY, Key, Kind, Name, SETTINGS, Selection,
    },
};

/// Stands for the tenant of a target whose label is absent, or names no Tenant.
pub(super) const NO_TENANT: Name = EMPTY;

#[derive(Default)]
pub struct Wish {
    pub targets: BTreeMap<Name, Target>,
    pub wants: BTreeMap<Key, Want>,
}

pub struct Target {
    /// The blocks that reach it, each with whether it found a source.
    pub blocks: Vec<(Block, bool)>,
    /// The blocks that fail to render here.
    pub failing: Vec<Block>,
}

pub struct Want {
    pub fields: Fields,
    pub block: Block,
    pub origin: Origin,
    /// Only a cluster-scoped object has more than one.
    pub targets: BTreeMap<Name, Name>,
}

/// What tells one resource's field managers apart. The number is the index of the block.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    Copy,
    Raw(usize),
    Generator(usize),
}

impl Item {
    pub(super) fn origin(self, block: usize) -> Origin {
        match self {
            Self::Raw(..) => Origin::Raw(block),
            _ if self.is_copy() => Origin::Copy,
            _ => Origin::Generator(block),
        }
    }

    pub(super) fn is_copy(self) -> bool {
        matches!(
            self,
            Self::Copy(..) | Self::CopyRequired(..) | Self::CopyShared(_)
        )
    }
}

impl Selection {
    fn matches(self, name: Name, stage: Name) -> bool {
        let fits = |pattern: Name| {
            pattern
                .strip_suffix('*')
                .map_or(pattern == name, |start| name.starts_with(start))
        };
        self.stage.is_none_or(|wanted| wanted == stage)
            && self.name.is_none_or(fits)
            && !self.except.is_some_and(fits)
    }
}

impl World {
    /// The Tenant that a TenantResource serves, if that exists.
    pub(super) fn own_tenant(&self, id: Id) -> Option<Name> {
        self.tenant_of(id.namespace)
            .filter(|tenant| self.tenants.contains_key(tenant))
    }

    /// A TenantResource elsewhere cannot act as its account.
    pub(super) fn is_listed(&self, namespace: Name) -> bool {
        Some(namespace) != self.install.unlisted
    }

    fn selects(&self, id: Id, resource: &Resource, tenant: Name) -> bool {
        match self.tenants.get(tenant) {
            Some(plan) if id.is_global() => resource.spec.plan.is_none_or(|wanted| wanted == *plan),
            _ => self.own_tenant(id) == Some(tenant),
        }
    }

    pub(super) fn wish(&self, id: Id, resource: &Resource) -> Result<Wish, Undecided> {
        let mut wish = Wish::default();
        let runs = !resource.deleting && self.is_listed(id.namespace);
        let is_reached = |(name, _): &(&Name, _)| runs && self.is_listed(name);
        for (name, namespace) in self.namespaces.iter().filter(is_reached) {
            let selection = resource.spec.namespaces;
            let needs_no_tenant = selection.is_some() && resource.spec.plan.is_none();
            let Some(tenant) = namespace
                .tenant
                .filter(|tenant| self.selects(id, resource, tenant))
                .or(needs_no_tenant.then_some(NO_TENANT))
                .filter(|_| {
                    selection.is_none_or(|selection| selection.matches(name, namespace.stage))
                })
            else {
                continue;
            };
            let reaches = |block: &Block| block.stage.is_none_or(|stage| stage == namespace.stage);
            if !resource.spec.blocks.iter().any(reaches) {
                continue;
            }
            let (mut blocks, mut failing) = (Vec::new(), Vec::new());
            for (index, block) in resource
                .spec
                .blocks
                .iter()
                .enumerate()
                .filter(|(_, block)| reaches(block))
            {
                let output = self.render(id, block, name, tenant)?;
                blocks.push((
                    *block,
                    output.as_ref().is_some_and(|output| !output.is_empty()),
                ));
                let Some(mut output) = output else {
                    failing.push(*block);
                    continue;
                };
                if block.item.is_copy() && *name == id.source_namespace() {
                    output.clear();
                }
                let origin = block.item.origin(index);
                for (key, fields) in output {
                    let targets = [(*name, tenant)].into();
                    wish.add(
                        key,
                        Want {
                            fields,
                            block: *block,
                            origin,
                            targets,
                        },
                    )?;
                }
            }
            wish.targets.insert(name, Target { blocks, failing });
        }
        Ok(wish)
    }

    /// `None` if the block fails.
    pub(super) fn render(
        &self,
        id: Id,
        block: &Block,
        target: Name,
        tenant: Name,
    ) -> Result<Option<Vec<(Key, Fields)>>, Undecided> {
        let home = id.source_namespace();
        if block.item.is_copy() && id.is_global() && self.is_hub_away {
            return Ok(None);
        }
        let mut output = Vec::new();
        match block.item {
            Item::Fail => return Ok(None),
            Item::Password(version) => {
                let key = Kind::Secret.at(target, KEY);
                let live = self.objects.get(&key).filter(|_| !block.is_made_once());
                let value = live.and_then(|live| live.content().remove("value"));
                let mut fields = fields(key, Content::Extra(version), "");
                fields.insert("value", value.unwrap_or(RANDOM.into()));
                output.push((key, fields));
            }
            Item::Raw(Kind::ClusterRole, ..) if !id.is_global() => return Ok(None),
            Item::Raw(.., Content::TenantName) if tenant == NO_TENANT => return Ok(None),
            Item::Raw(kind, name, content) => {
                let key = kind.at(target, name);
                output.push((key, fields(key, content, tenant)));
            }
            Item::Copy(kind, name) | Item::CopyRequired(kind, name) => {
                match self.objects.get(&kind.at(home, name)) {
                    Some(source) => output.push((kind.at(target, name), copy(source)?)),
                    None if matches!(block.item, Item::Copy(..)) => {}
                    None => return Ok(None),
                }
            }
            Item::CopyShared(kind) => {
                let sources = self.objects.iter().filter(|(key, source)| {
                    (key.kind, key.namespace) == (kind, home)
                        && !source.created
                        && source.content().contains_key(SHARE)
                });
                for (key, source) in sources {
                    let mut fields = copy(source)?;
                    fields.remove(SHARE);
                    output.push((kind.at(target, key.name), fields));
                }
            }
            Item::Generate(kind, name) => {
                let settings = Kind::ConfigMap.at(target, SETTINGS);
                if let Some(found) = self.objects.get(&settings) {
                    let (key, value) = (kind.at(target, name), found.content().remove("value"));
                    if value == fields(settings, Content::BAD, "").remove("value") {
                        return Ok(None);
                    }
                    output.push(match kind {
                        Kind::ClusterRole => (key, fields(key, Content::Label(1), "")),
                        _ => (
                            key,
                            value.into_iter().map(|value| ("value", value)).collect(),
                        ),
                    });
                }
            }
            Item::AttachPullSecret => {
                let key = Kind::ServiceAccount.at(target, ACCOUNT);
                if let Some(account) = self.objects.get(&key) {
                    let listed = account.content().remove(PULL_SECRETS).unwrap_or_default();
                    let others = listed
                        .split(',')
                        .filter(|name| !["", "pull"].contains(name));
                    let names: Vec<_> = others.chain(["pull"]).collect();
                    output.push((key, [(PULL_SECRETS, names.join(","))].into()));
                }
            }
        }
        let is_out_of_reach =
            |(key, _): &(Key, _)| key.namespace.is_empty() && self.install.unlisted.is_some();
        Ok((!output.iter().any(is_out_of_reach)).then_some(output))
    }
}

fn copy(source: &Object) -> Result<Fields, Undecided> {
    undecided_if(
        source.created || !source.parts.is_empty(),
        "a source is or was a replica",
    )?;
    Ok(source.content())
}

impl Wish {
    fn add(&mut self, key: Key, want: Want) -> Result<(), Undecided> {
        match self.wants.entry(key) {
            Entry::Vacant(vacant) => drop(vacant.insert(want)),
            Entry::Occupied(mut first) => {
                undecided_if(
                    first.get().origin != want.origin || first.get().fields != want.fields,
                    "two items of one resource share an object",
                )?;
                first.get_mut().targets.extend(want.targets);
            }
        }
        Ok(())
    }
}
