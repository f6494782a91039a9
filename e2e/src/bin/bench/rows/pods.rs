//! What `attachPullSecrets` costs: the server for each pod, and the controller for each account.

use std::collections::{BTreeMap, HashSet};
use std::time::Instant;

use e2e::client::{ApiResult, JSON};
use e2e::prelude::*;
use e2e::watch::Watch;

use super::Bench;
use crate::bare::BareLoop;
use crate::fleet::{self, Fleet, SOURCES, namespace_name, tenant_name};
use crate::observer::STALL;
use crate::report::{Section, Target};
use crate::run::{BARE, OURS, server_millis, server_share, settle};

const POD: Kind = Kind::new("v1", "Pod");
const SECRET_NAME: &str = "regcred";
/// A pod's label, which names the one policy whose binding selects it.
const POLICY: &str = "bench.example.com/policy";
const MUTATING: &str = "mutating";
const REFUSING: &str = "refusing";
const NO_POLICY: &str = "no policy";
const UNSELECTED: &str = "none";
/// Of a long list of Tenants or names, so many have a namespace, evenly spread over the list.
const INHABITED: usize = 50;
/// The kinds of pod take turns this often in a round, so that the server's garbage collections fall on all alike.
const TURNS: usize = 20;
const ACCOUNTS_PER_NAMESPACE: usize = 10;

#[derive(Clone, Copy)]
enum Rules {
    /// One resource for each customer, which selects that customer's Tenant.
    Resources(usize),
    /// The same, each for the accounts that match a pattern, so that the policy runs again after webhooks.
    ByAccount(usize),
    /// One resource for all Tenants.
    Tenants(usize),
    /// One resource that lists namespaces by names of the greatest length.
    Names(usize),
}

pub async fn measure(bench: &mut Bench<'_>, section: &mut Section) {
    let options = bench.options;
    section.title = "Pull secrets for pods and accounts".into();
    for (case, rules) in [
        ("pod, 1 resource", Rules::Resources(1)),
        ("pod, 60 resources", Rules::Resources(60)),
        ("pod, 300 resources", Rules::Resources(300)),
        ("pod, 300 by account", Rules::ByAccount(300)),
        ("pod, 10,000 Tenants", Rules::Tenants(10_000)),
        ("pod, 10,000 listed names", Rules::Names(10_000)),
    ] {
        if options.has_case(case) {
            pods(bench, case, rules, section).await;
        }
    }
    let case = "20 resources reach a new account";
    if options.has_case(case) {
        new_accounts(bench, case, 20, section).await;
    }
    let cases =
        ["attached", "detached"].map(|work| format!("{} accounts {work}", options.accounts));
    if cases.iter().any(|case| options.has_case(case)) {
        all_accounts(bench, &cases, section).await;
    }
}

async fn pods(bench: &Bench<'_>, case: &str, rules: Rules, section: &mut Section) {
    let options = bench.options;
    let plane = (ControlPlane::builder().with_mutating_policies().start()).await;
    let api = &plane.admin;
    install_policy(api, MUTATING, "config/mutating-policy/mutating-policy.yaml").await;
    install_policy(api, REFUSING, "config/base/refusing-policy.yaml").await;
    let (resources, namespaces) = rules.create(api).await;
    let accounts = |name: &'static str| namespaces.iter().map(move |it| account(it, name));
    api.create_all(accounts("default")).await;
    let command = bench.controller(&plane, &plane.unaudited_token);
    let command = command.args(["--pull-secret-policy", "tenant-replicator-attach"]);
    let controller = command.start().await;
    for resource in &resources {
        api.wait_ready(resource).await;
    }
    for namespace in &namespaces {
        eventually("the mutating policy to act", async || {
            let admitted = dry_run(api, &pod(namespace, MUTATING, &["own"])).await;
            admitted.is_ok_and(|pod| names(&pod["spec"]) == ["own", SECRET_NAME])
        })
        .await;
    }
    // The rules outlast the controller, and nobody serves these accounts.
    drop(controller);
    api.create_all(accounts("unserved")).await;
    for namespace in &namespaces {
        let early = |policy| {
            let spec = json!({"spec": {"serviceAccountName": "unserved"}});
            merged(pod(namespace, policy, &[]), spec)
        };
        eventually("the refusing policy to act", async || {
            let answer = dry_run(api, &early(REFUSING)).await;
            answer.is_err_and(|error| error.message.contains("does not name the pull secret"))
        })
        .await;
        let unselected = dry_run(api, &early(UNSELECTED)).await;
        assert!(unselected.is_ok(), "{unselected:?}");
    }

    // Each policy gets its dearest pod: the mutating one patches a pod that names a secret of its
    // own, and the refusing one looks only at a pod that names none.
    let mut batches: [(_, _, &[&str], &[&str]); 4] = [
        (MUTATING, MUTATING, &["own"], &["own", SECRET_NAME]),
        (MUTATING, UNSELECTED, &["own"], &["own"]),
        (REFUSING, REFUSING, &[], &[SECRET_NAME]),
        (REFUSING, UNSELECTED, &[], &[SECRET_NAME]),
    ];
    let measure = |policy| format!("{}, {policy}", server_share(case));
    let creator = BareLoop::new(&plane, 8);
    let api = api.with_token(&plane.unaudited_token);
    // The first round pays for the server's cold caches, and does not count.
    for round in 0..=options.repeats {
        let (count, mut spent) = (options.pods.div_ceil(TURNS), BTreeMap::<_, f64>::new());
        for turn in 0..TURNS {
            for (policy, label, own, expected) in batches {
                let before = server_millis(&plane);
                let create = async |index: usize| {
                    let namespace = &namespaces[(turn * count + index) % namespaces.len()];
                    let created = api.create(&pod(namespace, label, own)).await;
                    assert_eq!(names(&created["spec"]), expected, "in {namespace}");
                };
                creator.each(count, create).await;
                let subject = if label == policy { OURS } else { NO_POLICY };
                *spent.entry((policy, subject)).or_default() += server_millis(&plane) - before;
            }
            batches.reverse();
        }
        for ((policy, subject), millis) in spent.into_iter().filter(|_| round > 0) {
            let each = millis / (count * TURNS) as f64;
            eprintln!("{}, {subject}: {each:.2} ms", measure(policy));
            section.record(&measure(policy), subject, "ms a pod", each);
        }
    }
    for policy in [MUTATING, REFUSING] {
        section.compare(&measure(policy), [OURS, NO_POLICY], Target::AtMost(2.0));
    }
}

/// As it is shipped, but only for the pods whose label names it.
async fn install_policy(api: &Client, policy: &str, file: &str) {
    for mut manifest in read_manifests(&tools::repository(file)) {
        if policy == MUTATING {
            manifest["apiVersion"] = json!("admissionregistration.k8s.io/v1beta1");
        }
        if manifest["spec"]["policyName"].is_string() {
            manifest["spec"]["matchResources"]["objectSelector"] =
                json!({"matchLabels": {POLICY: policy}});
        }
        api.create(&manifest).await;
    }
}

impl Rules {
    /// Creates the source, Tenants, namespaces and resources, and returns the last two.
    async fn create(self, api: &Client) -> (Vec<Value>, Vec<String>) {
        api.create(&namespace(SOURCES)).await;
        api.create(&source(SECRET_NAME)).await;
        let accounts = matches!(self, Self::ByAccount(_)).then_some(["default", "un*"]);
        let block = merged(
            attaching(SECRET_NAME),
            json!({"attachPullSecrets": {"serviceAccounts": accounts}}),
        );
        let resource = |name: &str| global_resource(name, json!([block]));
        let spread = |count: usize| (0..count).step_by(count.div_ceil(INHABITED));
        let of_tenant = |index| {
            let labels = json!({TENANT_LABEL: tenant_name(index)});
            labelled(namespace(&namespace_name(index)), labels)
        };
        let (resources, namespaces): (Vec<_>, Vec<_>) = match self {
            Self::Resources(count) | Self::ByAccount(count) => {
                let customers = (0..count).map(tenant_name);
                api.create_all(customers.map(|name| tenant(&name))).await;
                let each = |index| (resource(&tenant_name(index)), of_tenant(index));
                (0..count).map(each).unzip()
            }
            Self::Tenants(count) => {
                let member = |index| labelled(tenant(&tenant_name(index)), json!({"team": "all"}));
                api.create_all((0..count).map(member)).await;
                (
                    vec![resource("all")],
                    spread(count).map(of_tenant).collect(),
                )
            }
            Self::Names(count) => {
                let names: Vec<_> = (0..count).map(|index| format!("{index:n>63}")).collect();
                let spec = json!({"tenantSelector": null, "namespaces": {"names": names}});
                let namespaces = spread(count).map(|index| namespace(&names[index]));
                (vec![with_spec(resource("all"), spec)], namespaces.collect())
            }
        };
        let names = namespaces.iter().map(key_of).collect();
        api.create_all(namespaces).await;
        api.create_all(resources.clone()).await;
        (resources, names)
    }
}

async fn new_accounts(bench: &Bench<'_>, case: &str, resources: usize, section: &mut Section) {
    const ACCOUNTS: usize = 10;
    let plane = ControlPlane::start().await;
    let api = &plane.admin;
    let command = bench.controller(&plane, &plane.controller_token);
    let _controller = command.start().await;
    api.create(&namespace(SOURCES)).await;
    let existing = api.add_tenant("team", 1).await.remove(0);
    for index in 0..resources {
        let name = fleet::secret_name(index);
        api.create(&source(&name)).await;
        let resource = global_resource("team", json!([attaching(&name)]));
        apply_ready(
            api,
            &merged(resource, json!({"metadata": {"name": name}})),
            1,
        )
        .await;
    }
    for (subject, is_new) in [("existing namespace", false), ("new namespace", true)] {
        settle(&plane).await;
        let (mark, mut keys) = (plane.audit().mark(), Vec::new());
        for index in 0..ACCOUNTS {
            let namespace = match is_new {
                true => key_of(&api.add_namespace(&namespace_name(index), "team").await),
                false => existing.clone(),
            };
            let key = key_of(
                &api.create(&account(&namespace, &format!("new-{index}")))
                    .await,
            );
            api.wait_for(SERVICE_ACCOUNT, &key, |it| names(it).len() == resources)
                .await;
            keys.push(key);
        }
        settle(&plane).await;
        let sent = plane.audit().since(mark).on("serviceaccounts");
        let counts = keys.iter().map(|key| {
            let own = sent.matching(|it| format!("{}/{}", it.namespace, it.name) == *key);
            assert!(!own.is_empty(), "the audit log has nothing on {key}");
            own.len()
        });
        let worst = counts.max().expect("there are accounts") as f64;
        let subject = format!("{subject}, worst of {ACCOUNTS}");
        (section.record(case, &subject, "requests", worst)).aim(Target::AtMost(2.0));
    }
}

async fn all_accounts(bench: &mut Bench<'_>, cases: &[String; 2], section: &mut Section) {
    let (options, in_flight) = (bench.options, bench.best_in_flight().await);
    let fleet = Fleet::of(options.accounts.div_ceil(ACCOUNTS_PER_NAMESPACE));
    let plane = bench.plane(fleet).await;
    let (api, bare) = (&plane.admin, BareLoop::new(&plane, in_flight));
    let accounts = (0..options.accounts).map(|index| {
        let namespace = namespace_name(index / ACCOUNTS_PER_NAMESPACE);
        account(&namespace, &format!("app-{index}"))
    });
    let keys: Vec<_> = accounts.clone().map(|it| key_of(&it)).collect();
    api.create_all(accounts).await;
    api.create(&source(SECRET_NAME)).await;
    let command = bench.controller(&plane, &plane.unaudited_token);
    let _controller = command.start().await;
    let copying = copy_of(SECRET, &format!("{SOURCES}/{SECRET_NAME}"));
    let [attached, detached] =
        [attaching(SECRET_NAME), copying].map(|block| global_resource("fleet", json!([block])));
    apply_ready(api, &detached, fleet.namespaces).await;
    let mut watch = api.watch(&SERVICE_ACCOUNT.all()).await;

    let steps: [(_, &[&str]); 2] = [(&attached, &[SECRET_NAME]), (&detached, &[])];
    let mut order = [BARE, OURS];
    for _ in 0..options.repeats {
        for subject in order {
            for (case, (resource, wanted)) in cases.iter().zip(steps) {
                settle(&plane).await;
                watch.drain();
                let patch = json!({"imagePullSecrets": references(wanted)});
                let (before, start) = (server_millis(&plane), Instant::now());
                let work = async {
                    if subject == OURS {
                        return drop(api.apply(resource).await);
                    }
                    let send = async |index: usize| {
                        bare.api.patch(SERVICE_ACCOUNT, &keys[index], &patch).await;
                    };
                    bare.each(keys.len(), send).await;
                };
                let ((), end) = tokio::join!(work, all_name(&mut watch, wanted, keys.len()));
                let seconds = (end - start).as_secs_f64();
                let each = (server_millis(&plane) - before) / keys.len() as f64;
                eprintln!("{subject}, {case}: {seconds:.2} s, {each:.2} ms of the server each");
                section.record(case, subject, "s", seconds);
                section.record(&server_share(case), subject, "ms a write", each);
                api.wait_ready(resource).await;
            }
        }
        order.reverse();
    }
    for case in cases {
        section.compare(case, [OURS, BARE], Target::AtMost(1.3));
        section.compare(&server_share(case), [OURS, BARE], None);
    }
}

/// When the last of `count` accounts came to name just these pull secrets.
async fn all_name(watch: &mut Watch, wanted: &[&str], count: usize) -> Instant {
    let mut arrived = HashSet::new();
    loop {
        let event = watch.next_within(STALL).await;
        let event = event.expect("attaching has stalled");
        match names(&event.object) == wanted {
            true => arrived.insert(key_of(&event.object)),
            false => arrived.remove(&key_of(&event.object)),
        };
        if arrived.len() == count {
            return event.seen;
        }
    }
}

fn source(name: &str) -> Value {
    let config = r#"{"auths":{"registry.example":{"auth":"cm9ib3Q6eA=="}}}"#;
    let secret = secret(
        &format!("{SOURCES}/{name}"),
        &[(".dockerconfigjson", config)],
    );
    merged(secret, json!({"type": "kubernetes.io/dockerconfigjson"}))
}

/// A block that copies this source, and attaches it to every account.
fn attaching(source: &str) -> Value {
    let block = copy_of(SECRET, &format!("{SOURCES}/{source}"));
    merged(block, json!({"attachPullSecrets": {}}))
}

fn account(namespace: &str, name: &str) -> Value {
    object(SERVICE_ACCOUNT, &format!("{namespace}/{name}"), json!({}))
}

/// As small as a pod can be, so that a policy's share of its cost is as large as it gets.
fn pod(namespace: &str, policy: &str, own: &[&str]) -> Value {
    let fields = json!({
        "metadata": {"name": null, "generateName": "app-", "labels": {POLICY: policy}},
        "spec": {
            "imagePullSecrets": references(own),
            "containers": [{"name": "app", "image": "registry.example/app"}],
        },
    });
    object(POD, &format!("{namespace}/"), fields)
}

async fn dry_run(api: &Client, pod: &Value) -> ApiResult {
    let namespace = pod["metadata"]["namespace"].as_str().unwrap_or_default();
    let path = format!("/api/v1/namespaces/{namespace}/pods?dryRun=All");
    api.request("POST", &path, Some((JSON, pod))).await
}

/// Null for no names, which leaves the field out of a manifest and removes it in a patch.
fn references(names: &[&str]) -> Value {
    let list = names.iter().map(|name| json!({"name": name}));
    json!((!names.is_empty()).then(|| list.collect::<Value>()))
}

/// The pull secrets of an account, or of a pod's spec.
fn names(holder: &Value) -> Vec<&str> {
    let entries = elements(&holder["imagePullSecrets"]).iter();
    entries.filter_map(|it| it["name"].as_str()).collect()
}
