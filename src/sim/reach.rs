//! What the model leaves out of a limited install and of a hub: a list that changes, and the time
//! that an outage takes.

use std::time::Duration;

use serde_json::Value;
use tokio::time::sleep;

use super::{
    fields::fields,
    history::{
        Block, Change, Content, Fault, Id, Install, Item, Key, Kind, Name, Namespace, PLATFORM,
        Spec,
    },
    observe::{elements, ready_condition, text},
    simulation::{Options, Simulation, simulate},
};

const RESOURCE: Id = Id::global("a");
const SOURCE: Key = Key {
    kind: Kind::Secret,
    namespace: PLATFORM,
    name: "app",
};

fn join(name: Name) -> Change {
    Change::PutNamespace(
        name,
        Namespace {
            tenant: Some("solar"),
            stage: "prod",
        },
    )
}

fn from_two_copies(install: Install, history: impl AsyncFn(&mut Simulation)) {
    for seed in 0..3 {
        simulate(
            Options {
                seed,
                install,
                ..Options::default()
            },
            async |sim| {
                let block = Block {
                    stage: None,
                    item: Item::Copy(SOURCE.kind, SOURCE.name),
                    policy: None,
                };
                let copier = Change::PutResource(
                    RESOURCE,
                    Spec {
                        blocks: vec![block],
                        ..Spec::default()
                    },
                );
                let source = Change::Create(SOURCE, Content::Value(1));
                for change in [
                    Change::PutTenant("solar", "gold"),
                    join("n1"),
                    join("n3"),
                    source,
                    copier,
                ] {
                    sim.change(&change).await;
                }
                sim.start();
                sim.until(|sim| sim.ready(RESOURCE) == Some(true)).await;
                history(sim).await;
                sim.assert_no_violation();
            },
        );
    }
}

impl Simulation {
    fn has_copy(&self, namespace: Name, version: u8) -> bool {
        let copy = self.object(Key {
            namespace,
            ..SOURCE
        });
        copy.is_some_and(|copy| copy.has(&fields(SOURCE, Content::Value(version), "")))
    }

    fn manifest(&self) -> Option<Value> {
        self.network
            .lock()
            .server
            .get(&RESOURCE.stored())
            .map(|it| Value::clone(it))
    }

    async fn restart_with(&mut self, unlisted: Option<Name>) {
        self.kill();
        self.options.install.unlisted = unlisted;
        self.start();
        sleep(Duration::from_secs(10)).await;
    }
}

#[test]
fn a_namespace_that_leaves_the_list_keeps_its_replica_and_holds_up_no_deletion() {
    from_two_copies(Install::default(), async |sim| {
        let left_behind = |sim: &Simulation| {
            let resource = sim.manifest().unwrap();
            let mut conditions = elements(&resource["status"]["conditions"]).iter();
            let found = conditions.find(|condition| condition["type"] == "LeftBehind");
            found.map(|condition| text(&condition["message"]).to_owned())
        };
        // The second start knows of it from the status alone.
        for version in [2, 3] {
            sim.restart_with(Some("n3")).await;
            sim.change(&Change::Edit(SOURCE, Content::Value(version)))
                .await;
            sim.until(|sim| sim.has_copy("n1", version)).await;
            assert!(sim.has_copy("n3", 1) && sim.ready(RESOURCE) == Some(true));
            assert!(left_behind(sim).is_some_and(|message| message.contains("n3/app")));
        }
        sim.restart_with(Some("n4")).await;
        assert!(sim.has_copy("n3", 3) && left_behind(sim).is_none());

        sim.restart_with(Some("n3")).await;
        sim.change(&Change::DeleteResource(RESOURCE)).await;
        assert!(sim.until(|sim| sim.manifest().is_none()).await < Duration::from_secs(5));
        assert!(sim.has_copy("n3", 3) && !sim.has_copy("n1", 3));
    });
}

#[test]
fn an_outage_of_the_hub_is_told_after_ten_seconds_and_changes_nothing() {
    from_two_copies(
        Install {
            has_hub: true,
            unlisted: None,
        },
        async |sim| {
            let versions = |sim: &Simulation| sim.manifest().unwrap()["status"]["sources"].clone();
            let before = versions(sim);
            assert!(before[0]["cluster"] == "hub" && before[0]["version"].is_string());
            sim.fault(Fault::HubDown(300_000)).await;
            sim.change(&Change::Edit(SOURCE, Content::Value(2))).await;
            sim.change(&join("n2")).await;
            assert!(sim.until(|sim| sim.has_copy("n2", 1)).await < Duration::from_secs(1));
            let told_after = sim.until(|sim| sim.ready(RESOURCE) == Some(false)).await;
            assert!((9..15).contains(&told_after.as_secs()), "{told_after:?}");

            for _ in 0..2 {
                let resource = sim.manifest().unwrap();
                let message = text(&ready_condition(&resource).unwrap()["message"]);
                assert!(message.starts_with("source cluster: hub: "), "{message}");
                assert!(["n1", "n2", "n3"].iter().all(|name| sim.has_copy(name, 1)));
                assert_eq!(versions(sim), before);
                sim.restart_with(None).await;
            }
            let writes = |sim: &Simulation| sim.requests(|record| record.is_write()).len();
            let at_rest = writes(sim);
            sleep(Duration::from_secs(120)).await;
            assert_eq!(writes(sim), at_rest);

            sim.until(|sim| sim.has_copy("n3", 2) && sim.ready(RESOURCE) == Some(true))
                .await;
            assert_ne!(versions(sim)[0]["version"], before[0]["version"]);
        },
    );
}

#[test]
fn a_version_is_in_force_only_once_every_replica_has_it() {
    from_two_copies(Install::default(), async |sim| {
        let source = |sim: &Simulation| sim.manifest().unwrap()["status"]["sources"][0].clone();
        let (first, last) = (
            source(sim),
            Key {
                namespace: "n3",
                ..SOURCE
            },
        );
        sim.change(&Change::Refuse(last, true)).await;
        sim.change(&Change::Edit(SOURCE, Content::Value(2))).await;
        sim.until(|sim| sim.ready(RESOURCE) == Some(false)).await;
        sim.restart_with(None).await;
        let stuck = source(sim);
        assert_eq!(
            [&stuck["version"], &stuck["since"]],
            [&first["version"], &first["since"]]
        );
        assert!(stuck["next"].is_string());

        sim.change(&Change::Refuse(last, false)).await;
        sim.until(|sim| sim.ready(RESOURCE) == Some(true)).await;
        let done = source(sim);
        assert_eq!(
            [&done["version"], &done["next"]],
            [&stuck["next"], &Value::Null]
        );
        assert_ne!(done["since"], first["since"]);
    });
}
