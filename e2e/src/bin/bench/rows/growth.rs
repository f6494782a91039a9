//! The controller's processor time for each object that it writes, at two sizes of a cluster.

use e2e::controller::ControllerCommand;
use e2e::prelude::*;
use e2e::watch::Watch;
use futures::future::join_all;

use super::Bench;
use crate::fleet::{SOURCES, namespace_name, tenant_name};
use crate::report::{Section, Target};
use crate::run::settle;

/// For each sample, in changes that follow each other at once.
const WRITES: usize = 80;
const LONE_CHANGES: usize = 2;
/// By then the status of 1,000 replicas is written.
const LONE_PAUSE: Duration = Duration::from_secs(2);
const SUBJECTS: [&str; 2] = ["N", "10 N"];

#[derive(Clone, Copy, Debug)]
enum Scene {
    /// A source for each tenant, chosen by a selector with a placeholder, and a template that reads
    /// each namespace's settings.
    Tenants,
    /// One target with many objects.
    Objects,
    /// Resources that each have a key of one ConfigMap.
    Sharers,
    /// Resources with a source each, beside one that selects another tenant.
    Resources,
    /// One ClusterRole that every namespace wants.
    Role,
    /// A resource for each tenant, which has seven namespaces.
    Fleet,
}

#[derive(Clone, Copy, PartialEq)]
enum Change {
    OneSource,
    LoneSource,
    OneContext,
    RenameAll,
    OneSharer,
    AllSharers,
    TenantLabel,
    OwnSource,
    Role,
    Restart,
}

impl Scene {
    fn smaller(self) -> usize {
        match self {
            Self::Sharers => 8,
            Self::Fleet => 30,
            Self::Role => 300,
            _ => 100,
        }
    }

    fn changes(self) -> &'static [(Change, &'static str)] {
        match self {
            Self::Tenants => &[
                (Change::OneSource, "one tenant's source, of N = 100"),
                (
                    Change::LoneSource,
                    "the same, with a status for each change",
                ),
                (Change::OneContext, "one namespace's context, of N = 100"),
            ],
            Self::Objects => &[(Change::RenameAll, "renaming N = 100 objects of one target")],
            Self::Sharers => &[
                (
                    Change::OneSharer,
                    "one of N = 8 resources that share an object",
                ),
                (Change::AllSharers, "all of them at once"),
            ],
            Self::Resources => &[
                (
                    Change::TenantLabel,
                    "a Tenant's label, beside N = 100 resources",
                ),
                (Change::OwnSource, "the source of one of them"),
            ],
            Self::Role => &[(Change::Role, "one ClusterRole, for each of N = 300 targets")],
            Self::Fleet => &[(
                Change::Restart,
                "a restart with N = 30 resources of 7 replicas",
            )],
        }
    }

    /// Returns the number of replicas.
    async fn create(self, api: &Client, size: usize) -> usize {
        let (tenants, namespaces) = match self {
            Self::Tenants => (size, size),
            Self::Role => (1, size),
            Self::Fleet => (size, 7 * size),
            _ => (2, 2),
        };
        let member = |index| {
            labelled(
                namespace(&namespace_name(index)),
                json!({TENANT_LABEL: tenant_name(index % tenants)}),
            )
        };
        api.create_all((0..tenants).map(|index| tenant(&tenant_name(index))))
            .await;
        api.create_all((0..namespaces).map(member).chain([namespace(SOURCES)]))
            .await;
        let each = |object: fn(usize, usize) -> Value| {
            api.create_all((0..size).map(move |index| object(index, 0)))
        };
        match self {
            Self::Tenants => {
                tokio::join!(each(source), each(settings));
                let context = json!({"kind": "ConfigMap", "name": "settings", "index": "found"});
                let made = config_map("made", &[("value", "{{ (first .found).data.value }}")]);
                let template = json!({"context": {"resources": [context]}, "generators": [{"template": made.to_string()}]});
                let copies = copies_of(CONFIG_MAP, SOURCES, json!({"tenant": "{{tenant.name}}"}));
                api.apply_all(&[
                    resource("copies", None, copies),
                    resource("made", None, template),
                ])
                .await;
                2 * size
            }
            Self::Objects => {
                api.apply(&renamed(size, 0)).await;
                size
            }
            Self::Role => {
                api.apply(&role(0)).await;
                1
            }
            Self::Fleet => {
                let copier = |index, _| {
                    let copy = copy_of(CONFIG_MAP, &key_of(&source(index, 0)));
                    resource(&format!("copier-{index}"), Some(&tenant_name(index)), copy)
                };
                tokio::join!(each(source), each(copier));
                namespaces
            }
            Self::Sharers => {
                each(sharer).await;
                size
            }
            Self::Resources => {
                let copier = |index, _| {
                    resource(
                        &format!("copier-{index}"),
                        Some(&tenant_name(0)),
                        copy_of(CONFIG_MAP, &key_of(&source(index, 0))),
                    )
                };
                tokio::join!(each(source), each(copier));
                let made = config_map(
                    "made",
                    &[("value", "{{ .tenant.metadata.labels.version }}")],
                );
                api.apply(&versioned_tenant(0)).await;
                api.apply(&resource(
                    "made",
                    Some(&tenant_name(1)),
                    json!({"generators": [{"template": made.to_string()}]}),
                ))
                .await;
                size + 1
            }
        }
    }
}

/// It never resyncs, so that no sample has a resync in it.
fn resource(name: &str, team: Option<&str>, block: Value) -> Value {
    let selector = team.map(|team| json!({"matchLabels": {"team": team}}));
    with_spec(
        global_resource(name, json!([block])),
        json!({"tenantSelector": selector, "resyncPeriod": "0s"}),
    )
}

fn source(index: usize, version: usize) -> Value {
    let source = config_map(
        &format!("{SOURCES}/source-{index}"),
        &[("value", &version.to_string())],
    );
    labelled(source, json!({"tenant": tenant_name(index)}))
}

fn settings(index: usize, version: usize) -> Value {
    config_map(
        &format!("{}/settings", namespace_name(index)),
        &[("value", &version.to_string())],
    )
}

fn renamed(size: usize, version: usize) -> Value {
    let object = config_map(&format!("v{version}-{{{{ . }}}}"), &[("value", "one")]);
    let template = format!("{{{{ range until {size} }}}}{object}{{{{ end }}}}");
    resource(
        "renamed",
        Some(&tenant_name(0)),
        json!({"generators": [{"template": template}]}),
    )
}

fn sharer(index: usize, version: usize) -> Value {
    let name = format!("sharer-{index}");
    resource(
        &name,
        Some(&tenant_name(0)),
        raw_items(&[config_map("shared", &[(&name, &version.to_string())])]),
    )
}

fn role(version: usize) -> Value {
    let role = object(CLUSTER_ROLE, "shared", json!({}));
    let role = labelled(role, json!({"version": version.to_string()}));
    resource("role", None, raw_items(&[role]))
}

fn versioned_tenant(version: usize) -> Value {
    labelled(
        tenant(&tenant_name(1)),
        json!({"version": version.to_string()}),
    )
}

struct Cluster {
    command: ControllerCommand,
    controller: Controller,
    replicas: Watch,
    size: usize,
    version: usize,
    plane: ControlPlane,
}

impl Cluster {
    async fn new(bench: &Bench<'_>, scene: Scene, size: usize) -> Self {
        let plane = ControlPlane::start().await;
        let count = scene.create(&plane.admin, size).await;
        let kind = match scene {
            Scene::Role => CLUSTER_ROLE,
            _ => CONFIG_MAP,
        };
        let replicas = kind.all().labelled(MANAGED_BY).metadata_only();
        let replicas = plane.admin.watch(&replicas).await;
        let command = bench.controller(&plane, &plane.unaudited_token);
        let mut cluster = Self {
            controller: command.start().await,
            command,
            replicas,
            size,
            version: 0,
            plane,
        };
        cluster.wait_for_writes(count).await;
        settle(&cluster.plane).await;
        cluster
    }

    async fn wait_for_writes(&mut self, count: usize) {
        for _ in 0..count {
            self.replicas.next().await;
        }
    }

    /// Returns the number of entries in `processedItems` that it concerns.
    async fn make(&mut self, change: Change) -> usize {
        self.version += 1;
        let (size, version) = (self.size, self.version);
        let (objects, writes) = match change {
            Change::OneSource | Change::LoneSource | Change::OwnSource => {
                (vec![source(version % size, version)], 1)
            }
            Change::OneContext => (vec![settings(version % size, version)], 1),
            Change::RenameAll => (vec![renamed(size, version)], 2 * size),
            Change::OneSharer => (vec![sharer(version % size, version)], 1),
            Change::AllSharers => (
                (0..size).map(|index| sharer(index, version)).collect(),
                size,
            ),
            Change::TenantLabel => (vec![versioned_tenant(version)], 1),
            Change::Role => {
                self.plane.admin.apply(&role(version)).await;
                self.wait_for_writes(1).await;
                self.plane.admin.wait_ready(&role(version)).await;
                return size;
            }
            Change::Restart => {
                self.controller.kill();
                self.controller = self.command.start().await;
                tokio::time::sleep(LONE_PAUSE).await;
                return 7 * size;
            }
        };
        join_all(objects.iter().map(|object| self.plane.admin.apply(object))).await;
        self.wait_for_writes(writes).await;
        if change == Change::LoneSource {
            tokio::time::sleep(LONE_PAUSE).await;
        }
        writes
    }

    /// Milliseconds for each write, up to the last status.
    async fn sample(&mut self, change: Change) -> Option<f64> {
        let (mut before, mut writes) = (self.controller.thread_times()?, 0);
        before.retain(|_, _| change != Change::Restart);
        while writes
            < if change == Change::LoneSource {
                LONE_CHANGES
            } else {
                WRITES
            }
        {
            writes += self.make(change).await;
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
        settle(&self.plane).await;
        assert_eq!(
            self.replicas.drain().len(),
            0,
            "a change wrote more than it should"
        );
        // A thread ends only after ten idle seconds, so none that worked for the sample is missing.
        let since =
            |(thread, time): (_, Duration)| time - before.get(&thread).copied().unwrap_or_default();
        let used: Duration = self.controller.thread_times()?.into_iter().map(since).sum();
        Some(used.as_secs_f64() * 1000.0 / writes as f64)
    }
}

pub async fn measure(bench: &mut Bench<'_>, section: &mut Section) {
    section.title =
        "The controller's processor time for each replica that a change concerns".into();
    for scene in [
        Scene::Tenants,
        Scene::Objects,
        Scene::Sharers,
        Scene::Resources,
        Scene::Role,
        Scene::Fleet,
    ] {
        if !bench.options.has_case(&format!("{scene:?}")) {
            continue;
        }
        let (small, large) = tokio::join!(
            Cluster::new(bench, scene, scene.smaller()),
            Cluster::new(bench, scene, 10 * scene.smaller())
        );
        let mut clusters = [small, large];
        for &(change, work) in scene.changes() {
            for _ in 0..bench.options.repeats {
                for (cluster, subject) in clusters.iter_mut().zip(SUBJECTS) {
                    let Some(millis) = cluster.sample(change).await else {
                        return eprintln!(
                            "Processor time is read from /proc, which this system lacks."
                        );
                    };
                    eprintln!("{work}, {subject}: {millis:.2} ms");
                    section.record(work, subject, "ms", millis);
                }
            }
            let most = match change {
                Change::Role => 1.5,
                Change::Restart => 1.2,
                _ => 2.0,
            };
            section.compare(work, [SUBJECTS[1], SUBJECTS[0]], Target::AtMost(most));
        }
    }
}
