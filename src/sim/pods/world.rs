//! What people have asked for, and how the cluster must then look.

use std::collections::{BTreeMap, BTreeSet};

use fake_apiserver::{Key, Server};
use serde_json::{Value, json};

use super::admission::admit;
use crate::sim::{
    history::{Change, Content, Kind, Name, Namespace, PLATFORM},
    manifests::{self, named},
    network::Cluster,
    observe::{elements, ready, text},
    random::Random,
};

const TENANTS: [Name; 3] = ["solar", "wind", "tide"];
const NAMESPACES: [Name; 4] = ["app-1", "app-2", "app-test", "ci"];
const STAGES: [Name; 2] = ["prod", "dev"];
const ACCOUNTS: [Name; 2] = ["default", "builder-1"];
const RESOURCE: &str = "GlobalTenantResource";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Secret {
    Copied,
    Renamed,
    PerTenant,
    /// Named after a label of the namespace, which no forecast can know.
    PerStage,
}

#[derive(Clone, Copy, Debug)]
pub struct Spec {
    /// Selects the Tenants with this plan.
    pub plan: Option<Name>,
    /// Selects the namespaces `app-*` except `*-test`.
    pub by_name: bool,
    pub stage: Option<Name>,
    pub secret: Secret,
    /// The pattern for accounts.
    pub attach: Option<Name>,
}

#[derive(Default)]
pub struct World {
    plans: BTreeMap<Name, Name>,
    namespaces: BTreeMap<Name, Namespace>,
    /// With the entries that their owners have put there.
    accounts: BTreeMap<(Name, Name), Vec<Name>>,
    resources: BTreeMap<Name, Spec>,
    has_source: bool,
    keeps_rules: bool,
    is_bound: bool,
}

impl Spec {
    pub fn manifest(self, name: Name) -> Value {
        let pull_secret = |name: &str| {
            json!({
                "apiVersion": "v1", "kind": "Secret", "metadata": {"name": name},
                "type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": "{}"},
            })
        };
        let mut source = json!({"kind": "Secret", "namespace": PLATFORM, "name": "pull"});
        if self.secret == Secret::Renamed {
            source["targetName"] = "{{namespace}}-pull".into();
        }
        let mut block = match self.secret {
            Secret::Copied | Secret::Renamed => json!({"namespacedItems": [source]}),
            Secret::PerTenant => json!({"rawItems": [pull_secret("{{tenant.name}}-pull")]}),
            Secret::PerStage => {
                let template =
                    pull_secret("pull-{{ .namespace.metadata.labels.stage | default `any` }}");
                json!({"generators": [{"template": template.to_string()}]})
            }
        };
        block["attachPullSecrets"] = self
            .attach
            .map(|accounts| json!({"serviceAccounts": [accounts]}))
            .into();
        block["namespaceSelector"] = self
            .stage
            .map(|stage| json!({"matchLabels": {"stage": stage}}))
            .into();
        let mut resource = named(RESOURCE, "", name);
        resource["spec"] = json!({
            "resources": [block],
            "resyncPeriod": "24h",

            "tenantSelector": self.plan.map(|plan| json!({"matchLabels": {"plan": plan}})),
            "namespaces": self.by_name.then(|| json!({"names": ["app-*"], "except": ["*-test"]})),
        });
        resource
    }
}

pub fn account(namespace: &str, name: &str, entries: &[&str]) -> Value {
    let mut account = named("ServiceAccount", namespace, name);
    account["imagePullSecrets"] = entries.iter().map(|name| json!({"name": name})).collect();
    account
}

pub fn entries_of(account: &Value) -> Vec<&str> {
    elements(&account["imagePullSecrets"])
        .iter()
        .map(|entry| text(&entry["name"]))
        .collect()
}

fn same<T: PartialEq + std::fmt::Debug>(
    what: impl std::fmt::Display,
    found: T,
    expected: T,
) -> Result<(), String> {
    (found == expected)
        .then_some(())
        .ok_or_else(|| format!("{what}: {found:?}, not {expected:?}"))
}

impl World {
    pub fn new(cluster: &mut Cluster, keeps_rules: bool) -> Self {
        let mut world = Self {
            keeps_rules,
            is_bound: true,
            ..Self::default()
        };
        cluster.set_policy(true);
        world.set_source(cluster, true);
        for (tenant, namespace) in TENANTS.into_iter().zip(NAMESPACES).take(2) {
            world.plans.insert(tenant, "gold");
            cluster.change(&Change::PutTenant(tenant, "gold"));
            world.put_namespace(
                cluster,
                namespace,
                Namespace {
                    tenant: Some(tenant),
                    stage: "prod",
                },
            );
        }
        world
    }

    fn set_source(&mut self, cluster: &mut Cluster, exists: bool) {
        let source = Kind::Secret.at(PLATFORM, "pull");
        self.has_source = exists;
        cluster.change(&if exists {
            Change::Create(source, Content::Value(1))
        } else {
            Change::Delete(source)
        });
    }

    fn put_namespace(&mut self, cluster: &mut Cluster, name: Name, namespace: Namespace) {
        cluster.change(&Change::PutNamespace(name, namespace));
        if self.namespaces.insert(name, namespace).is_none() {
            self.accounts.insert((name, "default"), Vec::new());
            cluster.put(account(name, "default", &[]));
        }
    }

    /// Makes one change, and says which.
    pub fn change(&mut self, random: &mut Random, cluster: &mut Cluster) -> String {
        let (name, resource, plan) = (
            random.pick(&NAMESPACES),
            random.pick(&["a", "a", "b"]),
            random.pick(&["gold", "gold", "basic"]),
        );
        match random.below(20) {
            0..=5 => self.put_resource(random, cluster, resource, plan),
            6 => {
                self.resources.remove(resource);
                cluster.delete(&Key::new(RESOURCE, "", resource));
                format!("delete resource {resource}")
            }
            7 | 8 => {
                let tenant = random.pick(&TENANTS);
                self.plans.insert(tenant, plan);
                cluster.change(&Change::PutTenant(tenant, plan));
                format!("Tenant {tenant} has plan {plan}")
            }
            9..=12 => {
                let namespace = Namespace {
                    tenant: random.percent(75).then(|| random.pick(&TENANTS)),
                    stage: random.pick(&STAGES),
                };
                self.put_namespace(cluster, name, namespace);
                format!("{name} is {namespace:?}")
            }
            13 => {
                self.namespaces.remove(name);
                self.accounts.retain(|(namespace, _), _| *namespace != name);
                cluster.change(&Change::DeleteNamespace(name));
                format!("delete namespace {name}")
            }
            14 => {
                self.set_source(cluster, !self.has_source || random.percent(50));
                format!("the source exists: {}", self.has_source)
            }
            15 => {
                self.is_bound ^= true;
                cluster.set_policy(self.is_bound);
                format!("the policy is bound: {}", self.is_bound)
            }
            _ if self.namespaces.contains_key(name) => self.change_account(random, cluster, name),
            _ => "nothing".into(),
        }
    }

    fn put_resource(
        &mut self,
        random: &mut Random,
        cluster: &mut Cluster,
        name: Name,
        plan: Name,
    ) -> String {
        let stored = cluster.server.get(&Key::new(RESOURCE, "", name));
        if stored.is_some_and(|stored| !stored["metadata"]["deletionTimestamp"].is_null()) {
            return "nothing".into();
        }
        let mut spec = Spec {
            plan: random.percent(50).then_some(plan),
            by_name: random.percent(40),
            stage: random.percent(25).then(|| random.pick(&STAGES)),
            secret: random.pick(&[
                Secret::Copied,
                Secret::Copied,
                Secret::Renamed,
                Secret::PerTenant,
                Secret::PerStage,
            ]),
            attach: random
                .percent(88)
                .then(|| random.pick(&["*", "*", "builder-*"])),
        };
        spec.by_name &= spec.secret != Secret::PerTenant || spec.plan.is_some();
        self.resources.insert(name, spec);
        cluster.put(spec.manifest(name));
        format!("resource {name} is {spec:?}")
    }

    fn change_account(
        &mut self,
        random: &mut Random,
        cluster: &mut Cluster,
        namespace: Name,
    ) -> String {
        let (name, entry) = (random.pick(&ACCOUNTS), random.pick(&["own1", "own2"]));
        let key = Key::new("ServiceAccount", namespace, name);
        let did = match (self.accounts.get_mut(&(namespace, name)), random.below(4)) {
            (None, _) => {
                // An owner who names our Secret first keeps that entry for good.
                let own = random.pick(&[&[][..], &[entry], &["pull"]]).to_vec();
                cluster.put(account(namespace, name, &own));
                self.accounts.insert((namespace, name), own);
                "create"
            }
            (Some(_), 0) => {
                self.accounts.remove(&(namespace, name));
                cluster.delete(&key);
                "delete"
            }
            (Some(own), 1) => {
                *own = vec![entry];
                cluster.send("PATCH", &key, "", &account(namespace, name, own));
                "replace the list of"
            }
            (Some(own), _) => {
                let stored = Value::clone(cluster.server.get(&key).expect("the model has it"));
                own.push(entry);
                cluster.send(
                    "PATCH",
                    &key,
                    "",
                    &account(
                        namespace,
                        name,
                        &[entries_of(&stored), vec![entry]].concat(),
                    ),
                );
                "append to"
            }
        };
        format!(
            "{did} account {namespace}/{name}: {:?}",
            self.accounts.get(&(namespace, name))
        )
    }

    /// `None` if the resource does not reach the namespace, and `Some(None)` if it has nothing to give.
    fn secret(&self, spec: &Spec, name: &str, namespace: &Namespace) -> Option<Option<String>> {
        let plan = namespace.tenant.and_then(|tenant| self.plans.get(tenant));
        let reaches = match (spec.plan, plan) {
            (Some(wanted), plan) => plan == Some(&wanted),
            (None, plan) => plan.is_some() || spec.by_name,
        } && (!spec.by_name || name.starts_with("app-") && !name.ends_with("-test"))
            && spec.stage.is_none_or(|stage| stage == namespace.stage);
        reaches.then(|| match spec.secret {
            Secret::Copied => self.has_source.then(|| "pull".into()),
            Secret::Renamed => self.has_source.then(|| format!("{name}-pull")),
            Secret::PerTenant => namespace.tenant.map(|tenant| format!("{tenant}-pull")),
            Secret::PerStage => Some(format!("pull-{}", namespace.stage)),
        })
    }

    fn attached(&self, name: &str, namespace: &Namespace, account: &str) -> BTreeSet<String> {
        let is_for = |spec: &&Spec| {
            spec.attach
                .is_some_and(|pattern| account.starts_with(pattern.trim_end_matches('*')))
        };
        self.resources
            .values()
            .filter(is_for)
            .filter_map(|spec| self.secret(spec, name, namespace)?)
            .collect()
    }

    pub fn compare(&self, server: &Server) -> Result<(), String> {
        let of_kind = |kind: &'static str| {
            server
                .objects()
                .filter(move |(key, _)| key.kind == kind && key.namespace != PLATFORM)
        };
        let keys = |kind| {
            of_kind(kind)
                .map(|(key, _)| format!("{}/{}", key.namespace, key.name))
                .collect::<BTreeSet<_>>()
        };
        let secrets = self.namespaces.iter().flat_map(|(name, namespace)| {
            self.resources.values().filter_map(move |spec| {
                Some(format!("{name}/{}", self.secret(spec, name, namespace)??))
            })
        });
        same("Secrets", keys("Secret"), secrets.collect())?;
        same(
            "resources",
            keys(RESOURCE),
            self.resources
                .keys()
                .map(|name| format!("/{name}"))
                .collect(),
        )?;
        same(
            "accounts",
            keys("ServiceAccount"),
            self.accounts
                .keys()
                .map(|(namespace, name)| format!("{namespace}/{name}"))
                .collect(),
        )?;
        let attaching = self
            .resources
            .values()
            .filter(|spec| spec.attach.is_some() && self.keeps_rules);
        same(
            "attachments",
            keys("ClusterRole").len() > attaching.count(),
            false,
        )?;
        self.compare_accounts(server)?;
        self.compare_conditions(server)?;
        if self.keeps_rules {
            self.compare_rules(server)
        } else {
            Ok(())
        }
    }

    fn admits(&self) -> bool {
        self.keeps_rules && self.is_bound
    }

    fn compare_accounts(&self, server: &Server) -> Result<(), String> {
        for (&(namespace, name), own) in &self.accounts {
            let account = server
                .get(&Key::new("ServiceAccount", namespace, name))
                .expect("it was listed");
            let (theirs, ours): (Vec<_>, Vec<_>) = entries_of(account)
                .into_iter()
                .partition(|entry| own.contains(entry));
            same(
                format_args!("the owner's entries in {namespace}/{name}"),
                &theirs,
                own,
            )?;
            let attached = self.attached(namespace, &self.namespaces[namespace], name);
            let expected: Vec<_> = attached
                .iter()
                .map(String::as_str)
                .filter(|secret| !own.contains(secret))
                .collect();
            let mut sorted = ours.clone();
            sorted.sort_unstable();
            same(
                format_args!("our entries in {namespace}/{name}"),
                sorted,
                expected,
            )?;
            let is_marked = account["metadata"]["annotations"]
                .as_object()
                .is_some_and(|marks| !marks.is_empty());
            same(
                format_args!("whether {namespace}/{name} has a record"),
                is_marked,
                !ours.is_empty(),
            )?;
        }
        Ok(())
    }

    fn compare_conditions(&self, server: &Server) -> Result<(), String> {
        for (name, spec) in &self.resources {
            let resource = server
                .get(&Key::new(RESOURCE, "", name))
                .expect("it was listed");
            let mut given = self
                .namespaces
                .iter()
                .filter_map(|(name, namespace)| self.secret(spec, name, namespace));
            let first = given.next();
            let copies_nothing =
                first == Some(None) && matches!(spec.secret, Secret::Copied | Secret::Renamed);
            let reason = spec.attach.map(|_| match first {
                Some(None) => "NoPullSecret",
                _ if self.admits() => "Admission",
                _ => "ServiceAccounts",
            });
            let mut conditions = elements(&resource["status"]["conditions"]).iter();
            let found = conditions.find(|condition| condition["type"] == "PullSecretsAttached");
            let found = (
                ready(resource),
                found.map(|condition| text(&condition["reason"])),
            );
            same(
                format_args!("{name} with {}", resource["status"]["conditions"]),
                found,
                (
                    Some(reason != Some("NoPullSecret") && !copies_nothing),
                    reason,
                ),
            )?;
        }
        Ok(())
    }

    /// For the namespaces that exist, and for those that could come next.
    fn compare_rules(&self, server: &Server) -> Result<(), String> {
        let can_foresee = self
            .resources
            .values()
            .all(|spec| spec.secret != Secret::PerStage);
        let tenants = self
            .plans
            .keys()
            .copied()
            .map(Some)
            .chain([None])
            .filter(|_| can_foresee);
        let future = tenants.flat_map(|tenant| {
            [
                ("app-new", "prod"),
                ("app-new", "dev"),
                ("new-test", "prod"),
            ]
            .map(|(name, stage)| (name, Namespace { tenant, stage }))
        });
        for (name, namespace) in self.namespaces.clone().into_iter().chain(future) {
            for account in ACCOUNTS {
                let admitted = admit(server, &manifests::namespace(name, namespace), account);
                same(
                    format_args!("a pod of {account} in {name}, {namespace:?}"),
                    admitted,
                    self.attached(name, &namespace, account),
                )?;
            }
        }
        Ok(())
    }
}
