//! Makes up resources, and edits of them.

use super::{Generator, NAMESPACES, PLANS, STAGES};
use crate::sim::{
    features::Feature,
    history::{
        Block, Change, Content, Deletion, Id, Item, KEY, Kind, Name, PULL, Policy, Selection, Spec,
        StageWait,
    },
};

pub(super) const GLOBALS: [Name; 3] = ["a", "b", "c"];
const LOCALS: [Name; 2] = ["x", "y"];
const MAX_RESOURCES: usize = 4;
pub(super) const MAX_BLOCKS: usize = 3;

impl Generator {
    /// The kind and name of a namespaced replica.
    pub(super) fn subject(&mut self) -> (Kind, Name) {
        let meeting = self
            .some_replica()
            .filter(|key| matches!(key.kind, Kind::Secret | Kind::ConfigMap) && key.name != KEY);
        if let Some(key) = meeting.filter(|_| self.random.percent(30)) {
            return (key.kind, key.name);
        } else if self.uses(Feature::BadValues, 50) {
            return (Kind::Secret, self.random.pick(&[PULL, PULL, "cert"]));
        } else if self.uses(Feature::PullSecrets, 55) || self.uses(Feature::Verifying, 55) {
            return (Kind::Secret, PULL);
        } else if self.uses(Feature::TypedSecrets, 45) {
            return (
                Kind::Secret,
                self.random
                    .pick(&["pull", "pull", "pull", "pull", "cert", "ssh"]),
            );
        }
        self.random.pick(&[
            (Kind::ConfigMap, "app"),
            (Kind::ConfigMap, "app"),
            (Kind::ConfigMap, "db"),
            (Kind::Secret, "app"),
        ])
    }

    pub(super) fn content(&mut self) -> Content {
        if self.uses(Feature::BadValues, 30) {
            return Content::BROKEN;
        } else if self.uses(Feature::Verifying, 25) {
            return Content::REVOKED;
        }
        let version = 1 + self.random.below(4) as u8;
        self.random.pick(&[
            Content::Value,
            Content::Value,
            Content::Value,
            Content::Extra,
            Content::Both,
        ])(version)
    }

    fn item(&mut self) -> Item {
        if self.uses(Feature::WriteBack, 25) {
            return Item::AttachPullSecret;
        } else if self.uses(Feature::Irreplaceable, 35) {
            let version = self.random.pick(&[1, 1, 2]);
            let claim = Item::Raw(Kind::PersistentVolumeClaim, "data", Content::Label(version));
            return self.random.pick(&[claim, Item::Password(version)]);
        } else if self.uses(Feature::ClusterScoped, 25) {
            return match self.uses(Feature::Generators, 60) {
                true => Item::Generate(Kind::ClusterRole, "viewer"),
                false => Item::Raw(
                    Kind::ClusterRole,
                    "viewer",
                    Content::Label(self.random.pick(&[1, 1, 2])),
                ),
            };
        } else if self.uses(Feature::Generators, 35) {
            let name = self.random.pick(&["app", "app", "db"]);
            return if self.random.percent(15) {
                Item::Fail
            } else {
                Item::Generate(Kind::ConfigMap, name)
            };
        }
        let (kind, name) = self.subject();
        if self.uses(Feature::Labels, 25) {
            Item::Raw(kind, name, Content::Label(self.random.pick(&[1, 1, 2])))
        } else if self.uses(Feature::Copies, 60) {
            self.random.pick(&[
                Item::Copy(kind, name),
                Item::Copy(kind, name),
                Item::CopyRequired(kind, name),
                Item::CopyShared(kind),
            ])
        } else if kind == Kind::ConfigMap && self.random.percent(25) {
            Item::Raw(kind, name, Content::TenantName)
        } else {
            Item::Raw(kind, name, self.content())
        }
    }

    fn block(&mut self) -> Block {
        let stage = self.random.percent(20).then(|| self.random.pick(&STAGES));
        Block {
            stage,
            item: self.item(),
            policy: self.policy(),
        }
    }

    pub(super) fn policy(&mut self) -> Option<Policy> {
        self.uses(Feature::Policy, 60).then(|| Policy {
            deletion: self.random.pick(&[
                None,
                Some(Deletion::Remove),
                Some(Deletion::Orphan),
                Some(Deletion::Orphan),
            ]),
            once: self.random.percent(20),
        })
    }

    fn plan(&mut self, id: Id) -> Option<Name> {
        (id.is_global() && self.random.percent(50)).then(|| self.random.pick(&PLANS))
    }

    fn namespaces(&mut self, id: Id) -> Option<Selection> {
        (id.is_global() && self.uses(Feature::Namespaces, 70)).then(|| {
            let stage = self.random.percent(40).then(|| self.random.pick(&STAGES));
            let name = self.random.pick(&["n*", "n*", "n*", "n3"]);
            Selection {
                stage,
                name: (stage.is_none() || self.random.percent(30)).then_some(name),
                except: self
                    .random
                    .percent(25)
                    .then(|| self.random.pick(&NAMESPACES)),
            }
        })
    }

    fn attach(&mut self) -> Option<&'static [Name]> {
        const PATTERNS: [&[Name]; 3] = [&["default", "web"], &["default", "w*"], &["w*"]];
        self.uses(Feature::PullSecrets, 85)
            .then(|| self.random.pick(&PATTERNS))
    }

    fn staged(&mut self, id: Id) -> Option<StageWait> {
        (id.is_global() && self.uses(Feature::Stages, 80)).then(|| {
            self.random.pick(&[
                StageWait::Approval,
                StageWait::Approval,
                StageWait::Seconds(1),
            ])
        })
    }

    /// Another value for what a resource has written.
    pub(super) fn rotation(&mut self) -> Option<Change> {
        let (id, mut spec) = self.some_resource()?;
        let (at, content) = (self.random.index(spec.blocks.len()), self.content());
        match &mut spec.blocks[at].item {
            Item::Raw(Kind::ConfigMap | Kind::Secret, _, old) => *old = content,
            Item::Copy(kind, name) | Item::CopyRequired(kind, name) => {
                return Some(Change::Edit(kind.at(id.source_namespace(), name), content));
            }
            _ => return None,
        }
        Some(put(id, spec))
    }

    fn dependency(&mut self, id: Id) -> Option<Name> {
        let peers = self
            .writer
            .world()
            .resources
            .keys()
            .filter(|other| other.namespace == id.namespace && **other != id);
        let peer = self.random.among(peers.map(|other| other.name));
        peer.filter(|_| self.uses(Feature::Dependencies, 60))
    }

    pub(super) fn new_resource(&mut self) -> Option<Change> {
        let id = match self.uses(Feature::TenantResources, 40) {
            true => Id {
                namespace: self.random.pick(&["n1", "n1", "n2"]),
                name: self.random.pick(&LOCALS),
            },
            false => Id::global(self.random.pick(&GLOBALS)),
        };
        let resources = &self.writer.world().resources;
        if resources.len() >= MAX_RESOURCES || resources.contains_key(&id) {
            return None;
        }
        let namespaces = self.namespaces(id);
        let spec = Spec {
            plan: self
                .plan(id)
                .filter(|_| namespaces.is_none() || self.random.percent(40)),
            namespaces,
            adopt: self.uses(Feature::Strangers, 50),
            force: self.random.percent(35),
            disowns: self.uses(Feature::Disowning, 35),
            cordoned: false,
            pauses: self.uses(Feature::Pauses, 100),
            verifies: id.is_global() && self.uses(Feature::Verifying, 80),
            staged: self.staged(id),
            limited: self.uses(Feature::Limits, 60),
            take_over: self.uses(Feature::TakeOver, 60),
            depends_on: self.dependency(id),
            attach: self.attach(),
            blocks: (0..self.random.pick(&[1, 1, 2, 2, 3]))
                .map(|_| self.block())
                .collect(),
        };
        Some(put(id, spec))
    }

    fn some_resource(&mut self) -> Option<(Id, Spec)> {
        let resources = &self.writer.world().resources;
        let id = self.random.among(resources.keys().copied())?;
        Some((id, resources[&id].spec.clone()))
    }

    pub(super) fn edit_resource(&mut self) -> Option<Change> {
        let (id, mut spec) = self.some_resource()?;
        let at = self.random.index(spec.blocks.len());
        let cordon = if spec.pauses {
            Feature::Pauses
        } else {
            Feature::Cordons
        };
        if self.uses(cordon, if spec.cordoned { 70 } else { 30 }) {
            spec.cordoned ^= true;
            return Some(put(id, spec));
        }
        if self.uses(Feature::Policy, 30) {
            spec.blocks[at].policy = self.policy();
        }
        if self.uses(Feature::Namespaces, 20) {
            spec.namespaces = self.namespaces(id);
        }
        if self.uses(Feature::PullSecrets, 20) {
            spec.attach = self.attach();
        }
        if self.uses(Feature::Stages, 10) {
            spec.staged = self.staged(id);
        }
        spec.verifies ^= id.is_global() && self.uses(Feature::Verifying, 10);
        spec.limited ^= self.uses(Feature::Limits, 10);
        spec.take_over ^= self.uses(Feature::TakeOver, 15);
        match self.random.below(13) {
            12 => {
                spec.blocks[at].stage = self.random.pick(&[None, Some(STAGES[0]), Some(STAGES[1])])
            }
            0..=3 => spec.blocks[at] = self.block(),
            4 | 5 if spec.blocks.len() < MAX_BLOCKS => {
                spec.blocks.insert(at + self.random.index(2), self.block())
            }
            6 if spec.blocks.len() > 1 => drop(spec.blocks.remove(at)),
            7 => spec.plan = self.plan(id),
            8 => spec.force ^= true,
            9 if self.uses(Feature::Strangers, 100) => spec.adopt ^= true,
            10 => spec.depends_on = self.dependency(id),
            _ => match &mut spec.blocks[at].item {
                Item::Raw(Kind::ConfigMap | Kind::Secret, _, content) => *content = self.content(),
                _ => return None,
            },
        }
        Some(put(id, spec))
    }
}

pub(super) fn put(id: Id, mut spec: Spec) -> Change {
    if spec
        .blocks
        .iter()
        .any(|block| block.item == Item::AttachPullSecret)
    {
        (spec.adopt, spec.force) = (true, true);
    }
    // A random field keeps its first value whoever wrote it, so any other writer would race with it.
    for block in &mut spec.blocks {
        if let Item::Raw(_, KEY, content @ (Content::Value(_) | Content::Both(_))) = &mut block.item
        {
            *content = Content::Extra(2);
        }
    }
    // The model knows one way to refuse a TenantResource a cluster-scoped kind.
    for block in spec.blocks.iter_mut().filter(|_| !id.is_global()) {
        if let Item::Generate(Kind::ClusterRole, name) = block.item {
            block.item = Item::Raw(Kind::ClusterRole, name, Content::Label(1));
        }
    }
    Change::PutResource(id, spec)
}
