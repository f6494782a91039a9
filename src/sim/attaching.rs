//! Written-out histories of attaching: what pods get at every moment, fights and timing.

use std::time::Duration;

use fake_apiserver::Key;

use tokio::time::sleep;

use super::{
    admission::admit,
    history::{
        Approval, Block, Change, Content, Id, Item, Kind, Listing, Namespace, PLATFORM, POLICY,
        PULL, Spec,
    },
    manifests::{self, account},
    observe::{ready_condition, text},
    pull_secrets::entries_of,
    simulation::{Options, Simulation, simulate},
};

const RESOURCE: Id = Id::global("a");
const SOLAR: Namespace = Namespace {
    tenant: Some("solar"),
    stage: "prod",
};
const MINUTE: Duration = Duration::from_secs(60);

fn attaching(plan: &'static str, accounts: &'static [&'static str]) -> Change {
    let block = Block {
        stage: None,
        item: Item::Copy(Kind::Secret, PULL),
        policy: None,
    };
    let spec = Spec {
        plan: Some(plan),
        attach: Some(accounts),
        blocks: vec![block],
        ..Spec::default()
    };
    Change::PutResource(RESOURCE, spec)
}

/// Starts from a resource that serves `app-1` and `app-2`.
fn served(
    pull_secret_policy: Option<&'static str>,
    prune_limit: &'static str,
    history: impl AsyncFn(&mut Simulation),
) {
    for seed in 0..3 {
        simulate(
            Options {
                seed,
                pull_secret_policy,
                prune_limit,
                ..Options::default()
            },
            async |sim| {
                sim.change(&Change::InstallMutatingPolicy(true)).await;
                sim.change(&Change::Create(
                    Kind::Secret.at(PLATFORM, PULL),
                    Content::Value(1),
                ))
                .await;
                for (tenant, name) in [("solar", "app-1"), ("wind", "app-2")] {
                    sim.change(&Change::PutTenant(tenant, "gold")).await;
                    sim.change(&Change::PutNamespace(
                        name,
                        Namespace {
                            tenant: Some(tenant),
                            ..SOLAR
                        },
                    ))
                    .await;
                    sim.change(&Change::PutAccount(name, "default", Some(Listing::Nothing)))
                        .await;
                }
                sim.change(&attaching("gold", &["*"])).await;
                sim.start();
                sim.until(|sim| sim.ready(RESOURCE) == Some(true)).await;
                assert_eq!(
                    of_a_new_pod(sim, "app-1"),
                    ["pull"],
                    "Ready comes after the attachment"
                );
                history(sim).await;
            },
        );
    }
}

/// From its account and from admission.
fn of_a_new_pod(sim: &Simulation, namespace: &str) -> Vec<String> {
    let server = &sim.network.lock().server;
    let account = server
        .get(&Key::new("ServiceAccount", namespace, "default"))
        .unwrap();
    let admitted = admit(
        server,
        server.get(&Key::new("Namespace", "", namespace)).unwrap(),
        "default",
    );
    let mut names: Vec<_> = entries_of(account).into_iter().map(str::to_owned).collect();
    let added: Vec<_> = admitted
        .into_iter()
        .filter(|name| !names.contains(name))
        .collect();
    names.extend(added);
    names
}

fn complaint(sim: &Simulation) -> String {
    let server = &sim.network.lock().server;
    text(&ready_condition(server.get(&RESOURCE.stored()).unwrap()).unwrap()["message"]).to_owned()
}

#[test]
fn pods_keep_getting_a_secret_whose_removal_is_held_until_it_is_approved() {
    for policy in [None, Some(POLICY)] {
        for mistake in 0..4 {
            served(policy, "0", async |sim| {
                match mistake {
                    0 => sim.change(&attaching("glod", &["*"])).await,
                    1 => {
                        sim.change(&Change::Delete(Kind::Secret.at(PLATFORM, "pull")))
                            .await
                    }
                    2 => sim.change(&Change::PutTenant("solar", "none")).await,
                    _ => sim.change(&Change::DeleteResource(RESOURCE)).await,
                }
                for tick in 0..400 {
                    if tick % 150 == 20 {
                        sim.kill();
                        sim.start();
                    }
                    sleep(Duration::from_millis(50)).await;
                    assert_eq!(
                        of_a_new_pod(sim, "app-1"),
                        ["pull"],
                        "{policy:?}, mistake {mistake}, tick {tick}"
                    );
                }
                sim.change(&Change::Approve(RESOURCE, Approval::Prune))
                    .await;
                assert!(
                    sim.until(|sim| of_a_new_pod(sim, "app-1").is_empty()).await
                        < Duration::from_secs(2)
                );
            });
        }
    }
}

#[test]
fn a_secret_that_is_kept_on_approval_stays_attached_whenever_the_controller_dies() {
    for policy in [None, Some(POLICY)] {
        for millis in [10, 25, 5000] {
            served(policy, "0", async |sim| {
                sim.change(&Change::DeleteResource(RESOURCE)).await;
                sleep(MINUTE / 4).await;
                sim.change(&Change::Approve(RESOURCE, Approval::Keep)).await;
                sleep(Duration::from_millis(millis)).await;
                sim.kill();
                sim.start();
                sim.until(|sim| sim.network.lock().server.get(&RESOURCE.stored()).is_none())
                    .await;
                assert_eq!(
                    of_a_new_pod(sim, "app-1"),
                    ["pull"],
                    "{policy:?}, {millis} ms"
                );
            });
        }
    }
}

#[test]
fn a_new_account_is_served_at_once_by_one_request() {
    served(None, "", async |sim| {
        sim.change(&Change::PutNamespace("app-3", SOLAR)).await;
        sleep(Duration::from_millis(7)).await;
        sim.network
            .lock()
            .put(account("app-3", "default", Listing::Nothing));
        assert!(
            sim.until(|sim| of_a_new_pod(sim, "app-3") == ["pull"])
                .await
                < Duration::from_millis(100)
        );
        sleep(MINUTE).await;
        let sent = sim
            .requests(|record| record.process > 0 && record.uri.contains("/app-3/serviceaccounts"));
        assert_eq!(
            sent.iter()
                .map(|record| (record.method.as_str(), record.code))
                .collect::<Vec<_>>(),
            [("PATCH", 200)]
        );
    });
}

#[test]
fn a_new_namespace_and_a_restart_cost_no_write_of_the_rules() {
    served(Some(POLICY), "", async |sim| {
        sim.network.lock().put(manifests::namespace("app-3", SOLAR));
        sleep(MINUTE).await;
        sim.kill();
        sim.start();
        sleep(MINUTE).await;
        let writes =
            sim.requests(|record| record.is_write() && (record.uri.contains("clusterroles")));
        assert_eq!(writes.len(), 1, "{writes:?}");
    });
}

#[test]
fn an_owner_that_keeps_undoing_the_entry_is_reported_and_not_fought() {
    served(None, "", async |sim| {
        let key = Key::new("ServiceAccount", "app-1", "default");
        for _ in 0..6000 {
            if of_a_new_pod(sim, "app-1").contains(&"pull".into()) {
                sim.network.lock().send(
                    "PATCH",
                    &key,
                    "",
                    &account("app-1", "default", Listing::Own),
                );
            }
            sleep(Duration::from_millis(5)).await;
        }
        let writes = sim
            .requests(|record| record.is_write() && record.uri.contains("/app-1/serviceaccounts"))
            .len();
        assert!((10..20).contains(&writes), "{writes} writes");
        assert!(
            complaint(sim).contains(
                "ServiceAccount app-1/default: backing off: something keeps removing entries"
            ),
            "{}",
            complaint(sim)
        );
        sim.until(|sim| sim.ready(RESOURCE) == Some(true)).await;
        assert_eq!(of_a_new_pod(sim, "app-1"), ["own", "pull"]);
    });
}

#[test]
fn a_typo_in_the_accounts_and_a_source_that_is_being_replaced_take_nothing_from_pods() {
    for policy in [None, Some(POLICY)] {
        served(policy, "", async |sim| {
            sim.change(&attaching("gold", &["Builder"])).await;
            sleep(MINUTE).await;
            assert_eq!(
                (of_a_new_pod(sim, "app-1"), sim.ready(RESOURCE)),
                (vec!["pull".into()], Some(false))
            );
            sim.change(&attaching("gold", &["*"])).await;
            sim.until(|sim| sim.ready(RESOURCE) == Some(true)).await;

            sim.change(&Change::Delete(Kind::Secret.at(PLATFORM, "pull")))
                .await;
            sleep(Duration::from_secs(1)).await;
            let admitted = admit(
                &sim.network.lock().server,
                &manifests::namespace("app-3", SOLAR),
                "default",
            );
            assert_eq!(
                admitted.contains("pull"),
                policy.is_some(),
                "a new namespace gets the name during the grace"
            );
        });
    }
}

#[test]
fn a_resource_that_has_attached_under_a_cordon_and_stopped_can_attach_again() {
    served(Some(POLICY), "", async |sim| {
        sim.change(&Change::DeleteResource(RESOURCE)).await;
        sleep(MINUTE).await;
        let Change::PutResource(_, spec) = attaching("gold", &["*"]) else {
            unreachable!()
        };
        for (cordoned, attach) in [(true, spec.attach), (true, None), (false, spec.attach)] {
            let spec = Spec {
                cordoned,
                attach,
                ..spec.clone()
            };
            sim.change(&Change::PutResource(RESOURCE, spec)).await;
            sleep(MINUTE).await;
        }
        assert_eq!(sim.ready(RESOURCE), Some(true));
    });
}

#[test]
fn a_name_stays_with_a_secret_that_was_once_pruned_and_is_now_disowned() {
    served(Some(POLICY), "", async |sim| {
        sim.change(&Change::InstallMutatingPolicy(false)).await;
        sim.change(&Change::PutAccount("app-2", "web", Some(Listing::Declared)))
            .await;
        let Change::PutResource(_, spec) = attaching("gold", &["*"]) else {
            unreachable!()
        };
        for change in [
            Change::PutTenant("solar", "basic"),
            Change::PutTenant("solar", "gold"),
            Change::PutResource(
                RESOURCE,
                Spec {
                    disowns: true,
                    ..spec
                },
            ),
            Change::DeleteResource(RESOURCE),
        ] {
            sim.change(&change).await;
            sleep(MINUTE).await;
        }
        assert_eq!(
            (of_a_new_pod(sim, "app-1"), sim.ready(RESOURCE)),
            (vec!["pull".into()], None)
        );
    });
}
