//! Resources, Tenants and namespaces, as they are or as the manifests would leave them.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    rc::Rc,
    sync::Arc,
};

use anyhow::Context;
use futures::future::OptionFuture;
use serde_json::Value;

use super::{
    connection::{Connection, Unreadable, unreadable},
    files::{Files, known_scope, stored},
    lint,
};
use crate::{
    api::{CAPSULE_GROUP, TENANT_KIND, spec::ServiceAccount},
    attach::Accounts,
    client::{Call, Collection, Reach},
    engine::preflight::{Kinds, tenant_kind},
    model::{
        Failure, GroupKind, Kind, Name, NamespaceList, ObjectKey, PruneLimit, ResourceId, TypeName,
        cluster::{Cluster, Namespaces, TenantOrNamespace},
        marks::{Owner, TENANT_LABEL},
        observed::{Metadata, Observed},
    },
    objects::Account,
    plan::{
        StripKeys,
        source::{Selection, Sources},
    },
    stored::Resource,
    watch::capsule::{self, DefaultAccounts},
};

/// The controller's flags that change what is planned.
pub struct Settings {
    pub api_group: String,
    pub strip_keys: StripKeys,
    pub capsule_configuration: String,
    pub default_accounts: DefaultAccounts,
    pub prune_limit: Option<PruneLimit>,
    pub reach: Reach,
    /// Whether statuses stand in for what the user may not read. Otherwise a refusal is an error.
    pub trusts_statuses: bool,
}

pub struct World<'a> {
    /// `None` offline.
    pub(super) connection: Option<&'a Connection>,
    pub(super) settings: &'a Settings,
    pub(super) files: &'a Files,
    pub cluster: Cluster,
    pub(super) resources: BTreeMap<ResourceId, Arc<Resource>>,
    /// Where the files have each resource that they have.
    pub places: BTreeMap<ResourceId, String>,
    pub(super) accounts: DefaultAccounts,
    /// The controller's own account, if a status or its Lease tells it.
    pub(super) controller: Option<Arc<ServiceAccount>>,
    /// Beside Capsule, the resources that it serves.
    pub(super) capsule_owners: Option<Arc<HashSet<Owner>>>,
    /// The controller's `--prune-limit`, if a flag or a status tells it.
    pub(super) prune_limit: Option<PruneLimit>,
    /// The resources to assess, if not all.
    pub(super) concerned: Option<BTreeSet<ResourceId>>,
    /// Whether replicas are searched for, beside those that plans and statuses name.
    pub(super) lists_replicas: bool,
    /// The files lack a Tenant, which counts as deleted.
    pub(super) deletes_tenants: bool,
    /// What looks like a slip in a resource of the files.
    pub warnings: Vec<(ResourceId, String)>,
    /// A refusal of the user's own read, which says nothing of the resource that reads it too.
    pub(super) unreadable_source: RefCell<Option<Failure>>,
    pub(super) notes: RefCell<BTreeSet<String>>,
    pub(super) reading: Rc<RefCell<Reading>>,
}

/// What has been read of the cluster. Reading it twice would pass others' changes off as the files'.
#[derive(Default)]
pub(super) struct Reading {
    lists: BTreeMap<TypeName, Arc<[String]>>,
    pub sources: HashMap<(Selection, Account), Sources>,
    /// By the namespace that was listed, which is empty for all.
    pub accounts: HashMap<Name, Accounts>,
    pub replicas_listed: HashSet<Arc<GroupKind>>,
    /// `None` where there is no object.
    pub objects: HashMap<ObjectKey, Option<Arc<Observed>>>,
    /// The kinds that the user may not read: the refusal, and the resources whose status has stood in.
    pub hidden: HashMap<Arc<GroupKind>, (Failure, HashSet<ResourceId>)>,
    /// The objects of those kinds, as statuses tell of them.
    pub reported: HashMap<ObjectKey, Value>,
    /// Why `TenantResource`s are left out.
    local_refusal: Option<Failure>,
}

impl<'a> World<'a> {
    pub async fn load(
        connection: Option<&'a Connection>,
        settings: &'a Settings,
        files: &'a Files,
    ) -> anyhow::Result<Self> {
        let mut world = Self::build(connection, settings, files, Rc::default()).await?;
        let leader = connection.map(|it| it.leader(&settings.api_group, &world.cluster));
        let leader = OptionFuture::from(leader).await.flatten();
        if !world.cluster.listed.is_limited() {
            let told = leader.as_ref().map(|leader| leader.namespaces.clone());
            world.cluster.listed = told
                .or_else(|| world.reported_namespaces())
                .unwrap_or_default();
        }
        world.controller = world
            .controller_account()
            .or(leader.and_then(|it| it.account).map(Arc::new));
        world.prune_limit = settings
            .prune_limit
            .or_else(|| world.reported_prune_limit());
        Ok(world)
    }

    /// The same reading of the cluster, so that the two differ by the files alone.
    pub async fn with_files(&self, files: &'a Files) -> anyhow::Result<Self> {
        let mut world =
            Self::build(self.connection, self.settings, files, self.reading.clone()).await?;
        world.cluster.listed = self.cluster.listed.clone();
        Ok(Self {
            controller: self.controller.clone(),
            prune_limit: self.prune_limit,
            ..world
        })
    }

    async fn build(
        connection: Option<&'a Connection>,
        settings: &'a Settings,
        files: &'a Files,
        reading: Rc<RefCell<Reading>>,
    ) -> anyhow::Result<Self> {
        let group = &settings.api_group;
        let kinds = match connection {
            Some(connection) => connection.kinds(group).await?,
            None => kinds_in(group),
        };
        let mut world = Self {
            cluster: Cluster::default(),
            resources: BTreeMap::new(),
            places: BTreeMap::new(),
            accounts: settings.default_accounts.clone(),
            controller: None,
            capsule_owners: None,
            prune_limit: None,
            concerned: None,
            lists_replicas: true,
            deletes_tenants: false,
            warnings: Vec::new(),
            unreadable_source: RefCell::default(),
            notes: RefCell::default(),
            reading,
            connection,
            settings,
            files,
        };
        let namespace = Kind::namespace();
        let resource = |object: &str| Resource::decode(group, object).map(Arc::new);
        let (global, local, tenants, members) = futures::try_join!(
            world.all(&kinds.global, resource),
            world.all(&kinds.local, resource),
            world.all(&kinds.tenant, |object| TenantOrNamespace::decode(
                &kinds.tenant,
                object
            )
            .map(Arc::new)),
            world.all(&namespace, |object| TenantOrNamespace::decode(
                &namespace, object
            )
            .map(Arc::new)),
        )?;
        let mut namespaces = Namespaces::default();
        for member in members {
            namespaces.set(&member.name.clone(), Some(member));
        }
        world.cluster = Cluster {
            tenants: Arc::new(
                tenants
                    .into_iter()
                    .map(|tenant| (tenant.name.clone(), tenant))
                    .collect(),
            ),
            namespaces: Arc::new(namespaces),
            listed: settings.reach.namespaces.clone(),
        };
        for (key, _) in files.of_kind(&namespace) {
            let label = world.cluster.tenant_of(&key.name);
            if let Some(tenant) =
                label.filter(|tenant| !world.cluster.tenants.contains_key(*tenant))
            {
                world.note(format!("the label {TENANT_LABEL} of a namespace names Tenant {tenant}, which does not exist"));
            }
        }
        let resources = global.into_iter().chain(local);
        world.resources = resources
            .map(|resource| (resource.id.clone(), resource))
            .collect();
        for (key, manifest) in files
            .of_kind(&kinds.global)
            .chain(files.of_kind(&kinds.local))
        {
            let namespace = Some(&*key.namespace).filter(|namespace| !namespace.is_empty());
            let id = ResourceId::new(group, namespace, &key.name);
            let slips = world.resources.get(&id).map(|it| lint::slips(it));
            world
                .warnings
                .extend(slips.into_iter().flatten().map(|slip| (id.clone(), slip)));
            world.places.insert(id, manifest.place.clone());
        }
        world.read_capsule().await?;
        Ok(world)
    }

    pub fn resource_ids(&self) -> impl Iterator<Item = &ResourceId> {
        self.resources.keys()
    }

    pub fn has_resource(&self, id: &ResourceId) -> bool {
        self.resources.contains_key(id)
    }

    /// Whether any resource reaches namespaces through Tenants alone.
    pub fn needs_tenants(&self) -> bool {
        let mut specs = self
            .resources
            .values()
            .filter_map(|resource| resource.spec().ok());
        specs
            .any(|parsed| parsed.spec.namespaces.is_none() || parsed.spec.tenant_selector.is_some())
    }

    /// The resources of the cluster that the files lack.
    pub fn missing_from_files(&self) -> impl Iterator<Item = &ResourceId> {
        let live = self
            .resources
            .values()
            .filter(|resource| !resource.deleting);
        live.map(|resource| &resource.id)
            .filter(|id| !self.places.contains_key(id))
    }

    /// Takes a resource for deleted.
    pub fn delete(&mut self, id: &ResourceId) {
        if let Some(resource) = self.resources.get_mut(id) {
            Arc::make_mut(resource).deleting = true;
            self.places.insert(id.clone(), "not in the files".into());
        }
    }

    /// The Tenants of the cluster that the files lack.
    pub fn tenants_missing_from_files(&self) -> Vec<Name> {
        let kind = tenant_kind();
        let written = BTreeSet::from_iter(self.files.of_kind(&kind).map(|(key, _)| key.name));
        let live = self
            .cluster
            .tenants
            .values()
            .filter(|it| !it.terminating && !written.contains(&it.name));
        live.map(|it| it.name.clone()).collect()
    }

    pub fn delete_tenant(&mut self, name: &Name) {
        Arc::make_mut(&mut self.cluster.tenants).remove(name);
        self.deletes_tenants = true;
    }

    /// Fails if `TenantResource`s are left out, for a question about one.
    pub fn require_local_resources(&self) -> anyhow::Result<()> {
        let refusal = self.reading.borrow().local_refusal.clone();
        refusal.map_or(Ok(()), |refusal| Err(Unreadable(refusal).into()))
    }

    /// The resources of the cluster in `group` that have these labels, as far as the user may list them.
    pub async fn resources_labelled(
        &self,
        group: &str,
        selector: &str,
    ) -> anyhow::Result<Vec<ResourceId>> {
        let with_local = self.require_local_resources().is_ok();
        let found = self
            .connection
            .map(|it| it.resources_labelled(group, selector, with_local));
        OptionFuture::from(found).await.unwrap_or(Ok(Vec::new()))
    }

    /// What was assumed or could not be checked, so far.
    pub fn notes(&self) -> Vec<String> {
        self.notes.borrow().iter().cloned().collect()
    }

    pub fn note(&self, note: impl Into<String>) {
        self.notes.borrow_mut().insert(note.into());
    }

    /// The kind, and whether the cluster serves it already.
    pub(super) async fn kind(&self, name: &TypeName) -> Result<(Arc<Kind>, bool), Failure> {
        let defined = self.files.defined_kind(name).map(|kind| (kind, false));
        if let Some(connection) = self.connection {
            let served = connection.discovery.resolve(name, false).await;
            return served
                .map(|kind| (kind, true))
                .or_else(|failure| defined.ok_or(failure));
        }
        Ok(defined.unwrap_or_else(|| {
            let namespaced = known_scope(name, &self.settings.api_group).unwrap_or_else(|| {
                self.note(format!(
                    "{name} is assumed to be namespaced; add its CRD to the files to be sure"
                ));
                true
            });
            (
                Kind::new(&name.api_version, &name.kind, "", namespaced),
                false,
            )
        }))
    }

    /// Every object of a kind. Those of the files come last, so that they replace the cluster's.
    async fn all<T>(
        &self,
        kind: &Arc<Kind>,
        decode: impl Fn(&str) -> serde_json::Result<T>,
    ) -> anyhow::Result<Vec<T>> {
        let mut written: BTreeMap<_, _> = (self.files.of_kind(kind))
            .map(|(key, manifest)| {
                (
                    (key.namespace.to_string(), key.name.to_string()),
                    (key, manifest, None),
                )
            })
            .collect();
        let mut all = Vec::new();
        if let Some(connection) = self.connection
            && !matches!(connection.discovery.find(&kind.name, false).await, Ok(None))
        {
            let known = self.reading.borrow().lists.get(&kind.name).cloned();
            let texts = match known {
                Some(texts) => texts,
                None => self.list(connection, kind).await?.into(),
            };
            if let Some(why) = self
                .reading
                .borrow()
                .local_refusal
                .as_ref()
                .and_then(Failure::refusal)
            {
                self.note(format!("TenantResources are left out: {why}"));
            }
            self.reading
                .borrow_mut()
                .lists
                .insert(kind.name.clone(), texts.clone());
            for text in texts.iter() {
                let metadata = Metadata::of(text)?;
                match written.get_mut(&(metadata.namespace.into(), metadata.name.into())) {
                    Some((_, _, live)) => *live = Some(serde_json::from_str::<Value>(text)?),
                    None => all.push(decode(text)?),
                }
            }
        }
        for (key, manifest, live) in written.values() {
            let mut object = stored(key, manifest, live.as_ref());
            // A selector is replaced whole, and what is created now is the youngest.
            for path in ["/spec/tenantSelector", "/spec/namespaces/selector"] {
                let written = manifest
                    .object
                    .pointer(path)
                    .filter(|selector| !selector.is_null());
                if let Some((written, stored)) = written.zip(object.pointer_mut(path)) {
                    stored.clone_from(written);
                }
            }
            if object["metadata"]["creationTimestamp"].is_null() {
                object["metadata"]["creationTimestamp"] =
                    format!("{:.0}", jiff::Timestamp::now()).into();
            }
            all.push(decode(&object.to_string()).with_context(|| manifest.place.clone())?);
        }
        Ok(all)
    }

    async fn list(&self, connection: &Connection, kind: &Arc<Kind>) -> anyhow::Result<Vec<String>> {
        let listed = connection
            .list(&Collection::all(kind.clone()), |object| {
                Ok(object.to_owned())
            })
            .await;
        let may_lack = self.settings.trusts_statuses && kind.name.kind == TENANT_KIND;
        match listed {
            Err(error) if may_lack && unreadable(&error).is_some() => {
                self.reading.borrow_mut().local_refusal = Some(error.downcast::<Unreadable>()?.0);
                Ok(Vec::new())
            }
            listed => listed,
        }
    }

    async fn read_capsule(&mut self) -> anyhow::Result<()> {
        let name = &self.settings.capsule_configuration;
        let kind = capsule::configuration(name).kind;
        let mut live = None;
        if let Some(connection) = self.connection {
            match connection.api.send(Call::get(&kind, "", name)).await {
                Ok(object) => live = serde_json::from_str(&object).ok(),
                Err(error) if error.code == 404 => {}
                Err(_)
                    if matches!(connection.discovery.find(&kind.name, false).await, Ok(None)) => {}
                Err(error) => self.note(format!(
                    "Capsule's default accounts are ignored: {}",
                    error.failure(false)
                )),
            }
            if self.settings.api_group == CAPSULE_GROUP {
                // Only a hint, so a user who may not list Leases goes without it.
                let leases = connection
                    .list(&capsule::leases(), |lease| serde_json::from_str(lease))
                    .await;
                if leases
                    .iter()
                    .flatten()
                    .any(|lease| !capsule::lease_remaining(None, lease).is_zero())
                {
                    self.note("Capsule is running, so tenant-replicator holds still in this API group; see --api-group");
                }
            } else {
                let theirs = self.resources_labelled(CAPSULE_GROUP, "").await?;
                self.capsule_owners = Some(Arc::new(theirs.iter().map(Owner::of).collect()));
            }
        }
        let written = self
            .files
            .of_kind(&kind)
            .find(|(key, _)| *key.name == **name);
        let configuration = written.map(|(key, manifest)| stored(&key, manifest, live.as_ref()));
        self.accounts = self.accounts.under(configuration.or(live).as_ref());
        Ok(())
    }

    fn reported_namespaces(&self) -> Option<NamespaceList> {
        let global = self.resources.values().filter(|it| it.id.is_global());
        let reported = global
            .map(|it| it.summary())
            .find(|status| status.replicas.is_some())?;
        reported.namespaces.parse().ok()
    }

    /// A resource that sets no limit reports the controller's.
    fn reported_prune_limit(&self) -> Option<PruneLimit> {
        let unset = self.resources.values().filter(|resource| {
            resource
                .spec()
                .is_ok_and(|parsed| parsed.spec.prune_limit.is_none())
        });
        let mut statuses = unset.map(|resource| (resource.generation, resource.summary()));
        let (_, status) = statuses.find(|(generation, status)| {
            status.observed_generation == Some(*generation) && status.replicas.is_some()
        })?;
        status.prune_limit?.parse().ok()
    }

    /// A resource that impersonates nobody reports the controller's own account.
    fn controller_account(&self) -> Option<Arc<ServiceAccount>> {
        self.resources.values().find_map(|resource| {
            let named = resource.spec().ok()?.spec.service_account;
            let account = self
                .accounts
                .account_of(&resource.id, named.as_ref())
                .ok()?;
            if account.is_some() {
                return None;
            }
            let status = resource.summary();
            let current = status.observed_generation == Some(resource.generation);
            status.service_account.filter(|_| current).map(Arc::new)
        })
    }
}

fn kinds_in(group: &str) -> Kinds {
    let [global, local] = capsule::resources_in(group).map(|collection| collection.kind);
    Kinds {
        global,
        local,
        tenant: tenant_kind(),
    }
}
