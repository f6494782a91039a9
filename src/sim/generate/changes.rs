//! Makes up what people do, mostly to things that exist.

use super::{Generator, NAMESPACES, PLANS, STAGES, TENANTS};
use crate::sim::{
    features::Feature,
    history::{
        ACCOUNT, Approval, Backup, Change, Content, Group, Id, Key, Kind, Listing, Name, Namespace,
        PLATFORM, POD_ACCOUNTS, SETTINGS,
    },
};

impl Generator {
    pub(super) fn setup(&mut self) -> Vec<Change> {
        let tenants = &TENANTS[..self.random.pick(&[2, 2, 3])];
        let mut setup: Vec<_> = tenants
            .iter()
            .map(|name| Change::PutTenant(name, self.random.pick(&PLANS)))
            .collect();
        for (index, name) in NAMESPACES[..self.random.pick(&[3, 3, 4, 5])]
            .iter()
            .enumerate()
        {
            // The first tenant has two namespaces, so that a TenantResource has somewhere to copy to.
            let tenant = if index < 2 {
                Some(tenants[0])
            } else {
                (!self.uses(Feature::Namespaces, 40)).then(|| self.random.pick(tenants))
            };
            setup.push(Change::PutNamespace(
                name,
                Namespace {
                    tenant,
                    stage: self.random.pick(&STAGES),
                },
            ));
            if self.uses(Feature::Generators, 75) {
                setup.push(Change::Create(
                    Kind::ConfigMap.at(name, SETTINGS),
                    Content::Value(5),
                ));
            }
            if self.uses(Feature::WriteBack, 75) {
                setup.push(Change::Create(
                    Kind::ServiceAccount.at(name, ACCOUNT),
                    Content::Value(1),
                ));
            }
            for account in POD_ACCOUNTS {
                if self.uses(Feature::PullSecrets, 70) {
                    setup.push(Change::PutAccount(name, account, Some(self.listing())));
                }
            }
            if self.uses(Feature::Strangers, 35) {
                let (kind, object) = self.subject();
                setup.push(Change::Create(kind.at(name, object), self.content()));
            }
        }
        if self.uses(Feature::PullSecrets, 50) {
            setup.push(Change::InstallMutatingPolicy(true));
        }
        for _ in 0..5 {
            let (kind, name) = self.subject();
            let key = kind.at(PLATFORM, name);
            let known = setup
                .iter()
                .any(|change| matches!(change, Change::Create(other, _) if *other == key));
            if !known && self.uses(Feature::Copies, 100) {
                setup.push(Change::Create(key, self.content()));
                setup.push(Change::Share(key, self.random.percent(60)));
                if self.uses(Feature::TakeOver, 70) {
                    let copy = kind.at(self.random.pick(&NAMESPACES[..3]), name);
                    setup.push(Change::Reflect(copy, self.content()));
                }
            }
        }
        setup
    }

    pub(super) fn change(&mut self) -> Option<Change> {
        let resources = self.writer.world().resources.len();
        if self.random.percent([100, 40, 12, 5, 0][resources.min(4)]) {
            return self.new_resource();
        }
        if let Some(id) = self.some_holder().filter(|_| self.random.percent(15)) {
            return Some(Change::Approve(
                id,
                self.random.pick(&[Approval::Prune, Approval::Keep]),
            ));
        } else if let Some(id) = self.some_waiter().filter(|_| self.random.percent(20)) {
            return Some(Change::Approve(id, Approval::Change));
        } else if [Feature::BadValues, Feature::Verifying, Feature::Stages]
            .into_iter()
            .any(|it| self.uses(it, 25))
        {
            return self.rotation();
        } else if self.uses(Feature::PullSecrets, 15) {
            return self.change_for_pods();
        } else if self.uses(Feature::TakeOver, 10) {
            return self.reflection();
        } else if self.uses(Feature::EtcdRestores, 15) {
            return Some(if self.writer.has_saved() {
                Change::RestoreEtcd
            } else {
                Change::SaveEtcd
            });
        } else if self.uses(Feature::Backups, 10) {
            return Some(self.backup());
        }
        match self.random.below(100) {
            0..18 => self.edit_resource(),
            18..23 => self
                .random
                .among(self.writer.world().resources.keys().copied())
                .map(Change::DeleteResource),
            23..31 => Some(self.change_tenant()),
            31..44 => self.change_namespace(),
            44..58 => self.change_source(),
            58..70 => self.change_settings(),
            70..76 => self.change_account(),
            76..83 => self.change_stranger(),
            83..93 => self.change_replica(),
            _ => self.change_refusal(),
        }
    }

    /// A resource with a removal that waits for an approval.
    fn some_holder(&mut self) -> Option<Id> {
        let parts = self
            .writer
            .world()
            .objects
            .values()
            .flat_map(|object| &object.parts);
        self.random
            .among(parts.filter(|(_, part)| part.is_held()).map(|(id, _)| *id))
    }

    /// A resource with a value or a stage that waits for an approval.
    fn some_waiter(&mut self) -> Option<Id> {
        let resources = self.writer.world().resources.iter();
        self.random.among(
            resources
                .filter(|(_, it)| it.awaits_approval)
                .map(|(id, _)| *id),
        )
    }

    /// Another replicator's copy of one of the platform's sources.
    fn reflection(&mut self) -> Option<Change> {
        let keys = self.writer.world().objects.keys().copied();
        let source = self
            .random
            .among(keys.filter(|key| key.namespace == PLATFORM))?;
        let key = source.kind.at(self.some_namespace()?, source.name);
        Some(Change::Reflect(key, self.content()))
    }

    fn some_namespace(&mut self) -> Option<Name> {
        self.random
            .among(self.writer.world().namespaces.keys().copied())
    }

    pub(super) fn some_replica(&mut self) -> Option<Key> {
        let replicas = self
            .writer
            .world()
            .objects
            .iter()
            .filter(|(_, object)| !object.parts.is_empty());
        self.random.among(replicas.map(|(key, _)| *key))
    }

    fn change_tenant(&mut self) -> Change {
        let name = self.random.pick(&TENANTS);
        match self.random.percent(20) {
            true => Change::DeleteTenant(name),
            false => Change::PutTenant(name, self.random.pick(&PLANS)),
        }
    }

    fn change_namespace(&mut self) -> Option<Change> {
        let name = self.random.pick(&NAMESPACES);
        let (tenant, stage) = (Some(self.random.pick(&TENANTS)), self.random.pick(&STAGES));
        let Some(old) = self.writer.world().namespaces.get(name).copied() else {
            return Some(Change::PutNamespace(name, Namespace { tenant, stage }));
        };
        Some(if self.uses(Feature::Moves, 65) {
            Change::PutNamespace(
                name,
                Namespace {
                    tenant: tenant.filter(|_| self.random.percent(88)),
                    ..old
                },
            )
        } else if self.random.percent(30) {
            Change::DeleteNamespace(name)
        } else {
            Change::PutNamespace(name, Namespace { stage, ..old })
        })
    }

    fn change_source(&mut self) -> Option<Change> {
        self.uses(Feature::Copies, 100).then_some(())?;
        let reader = self
            .random
            .among(self.writer.world().resources.keys().copied())?;
        let (kind, name) = self.subject();
        let key = kind.at(reader.source_namespace(), name);
        if !self.writer.world().objects.contains_key(&key) {
            return Some(Change::Create(key, self.content()));
        }
        Some(match self.random.below(10) {
            0..4 => Change::Edit(key, self.content()),
            4..8 => Change::Delete(key),
            _ => Change::Share(key, self.random.percent(50)),
        })
    }

    fn change_settings(&mut self) -> Option<Change> {
        self.uses(Feature::Generators, 100).then_some(())?;
        let key = Kind::ConfigMap.at(self.some_namespace()?, SETTINGS);
        let content = self.random.pick(&[
            Content::BAD,
            Content::BAD,
            Content::Value(5),
            Content::Value(6),
        ]);
        Some(self.write_or_delete(key, content))
    }

    fn change_account(&mut self) -> Option<Change> {
        self.uses(Feature::WriteBack, 100).then_some(())?;
        let (key, content) = (
            Kind::ServiceAccount.at(self.some_namespace()?, ACCOUNT),
            self.content(),
        );
        Some(self.write_or_delete(key, content))
    }

    fn listing(&mut self) -> Listing {
        let rare = self.random.pick(&[Listing::Pull, Listing::Declared]);
        self.random.pick(&[
            Listing::Nothing,
            Listing::Nothing,
            Listing::Nothing,
            Listing::Own,
            rare,
        ])
    }

    fn change_for_pods(&mut self) -> Option<Change> {
        let (namespace, name) = (self.some_namespace()?, self.random.pick(&POD_ACCOUNTS));
        Some(match self.random.below(8) {
            0 | 1 => Change::InstallMutatingPolicy(!self.writer.world().has_mutating_policy),
            2 | 3 => Change::WipeAccount(namespace, name),
            4 => Change::PutAccount(namespace, name, None),
            _ => Change::PutAccount(namespace, name, Some(self.listing())),
        })
    }

    fn write_or_delete(&mut self, key: Key, content: Content) -> Change {
        match self.writer.world().objects.contains_key(&key) {
            false => Change::Create(key, content),
            true if self.random.percent(30) => Change::Delete(key),
            true => Change::Edit(key, content),
        }
    }

    fn change_stranger(&mut self) -> Option<Change> {
        self.uses(Feature::Strangers, 100).then_some(())?;
        let (kind, name) = self.subject();
        let (key, content) = (kind.at(self.some_namespace()?, name), self.content());
        Some(match self.writer.world().objects.get(&key) {
            Some(object) if !object.created => self.write_or_delete(key, content),
            _ => Change::Create(key, content),
        })
    }

    fn change_replica(&mut self) -> Option<Change> {
        self.uses(Feature::HandEdits, 100).then_some(())?;
        let key = self.some_replica()?;
        Some(self.write_or_delete(key, Content::Value(9)))
    }

    fn change_refusal(&mut self) -> Option<Change> {
        self.uses(Feature::Refusals, 100).then_some(())?;
        let standing = self
            .random
            .among(self.writer.world().refused.iter().copied());
        if let Some(key) = standing.filter(|_| self.random.percent(50)) {
            return Some(Change::Refuse(key, false));
        }
        let (kind, name) = self.random.pick(&[
            (Kind::ConfigMap, "app"),
            (Kind::ConfigMap, "db"),
            (Kind::Secret, "app"),
        ]);
        Some(Change::Refuse(kind.at(self.some_namespace()?, name), true))
    }

    fn backup(&mut self) -> Change {
        let mut order = vec![Group::Namespaces];
        order.insert(self.random.index(2), Group::Resources);
        if self.random.percent(75) {
            order.insert(self.random.index(3), Group::Tenants);
        }
        let pause_ms = self.random.pick(&[0, 20, 10_000]);
        Change::RestoreBackup(Backup {
            order,
            pause_ms,
            keeps_managed_fields: self.random.percent(50),
        })
    }
}
