//! Random histories, checked against a model of the desired state.

mod history;
mod world;

use rand::Rng;

use self::history::{HOME, History};
use self::world::{FAMILY, World};
use crate::rig::*;

#[tokio::test]
async fn random_histories_end_in_the_modelled_state_and_touch_nothing_foreign() {
    let rig = Rig::new(FAMILY, 0).await;
    rig.empower(HOME).await;
    let flags = ["--source-grace", "0s"];
    let mut controller = rig.start(&flags).await;
    let mut history = History::begin(&rig, seed()).await;

    for round in 0..rounds(15) {
        println!("round {round}");
        let mut faults = Vec::new();
        for _ in 0..history.random.random_range(1..12) {
            history.step().await;
            match history.random.random_range(0..30) {
                0 => {
                    println!("kill");
                    controller.kill();
                    controller = rig.proxy.controller().args(flags).spawn();
                    // Until it serves its probes, it takes a broken connection for a wrong address.
                    eventually("/healthz", async || controller.get("/healthz").await).await;
                }
                1 => {
                    println!("break every connection");
                    rig.proxy.set_network(Network::Cut).await;
                    rig.proxy.set_network(Network::Up).await;
                }
                2 => {
                    println!("expire every watch");
                    rig.proxy.set_network(Network::Cut).await;
                    faults.push(rig.proxy.expire_history());
                    rig.proxy.set_network(Network::Up).await;
                }
                draw @ 3..7 => {
                    let fault = [Fault::LoseReply, Fault::Refuse(500)][draw as usize % 2];
                    println!("{fault:?} for the next writes");
                    faults.push(rig.proxy.inject_at(0..3, fault, Call::is_write));
                }
                pause => tokio::time::sleep(Duration::from_millis(pause)).await,
            }
        }
        settle(&rig, &history.world).await;
        controller.assert_running();
        history
            .tamper(Some(json!({"metadata": {"labels": null}})))
            .await;
        settle(&rig, &history.world).await;
    }
}

async fn settle(rig: &Rig, world: &World) {
    let expected = world.expectation();
    eventually("the modelled state", async || {
        for ((_, key), created) in &world.foreign {
            let live = rig.api.get(Kind::of(created), key).await;
            assert_eq!(
                live.as_ref(),
                Some(created),
                "someone else's object was touched"
            );
        }
        let mut found = rig.api.contents(FAMILY).await.unwrap();
        for (kind, namespace) in &expected.blocked {
            found.forgive_surplus(kind, namespace, &expected.contents);
        }
        found.must_equal(&expected.contents)?;
        for kind in [SECRET, CONFIG_MAP] {
            for bare in rig
                .api
                .list(&kind.all().labelled(&format!("!{MANAGED_BY}")))
                .await
            {
                let key = key_of(&bare);
                if expected.contents.has(kind, &key)
                    && !world.foreign.contains_key(&(kind.name, key.clone()))
                {
                    return Err(format!("{} {key} lacks its label", kind.name));
                }
            }
        }

        let mut ready = std::collections::BTreeMap::new();
        for kind in [GLOBAL_TENANT_RESOURCE, TENANT_RESOURCE] {
            for live in rig.api.list(&kind.all()).await {
                let name = live["metadata"]["name"].as_str().unwrap();
                if live["status"]["observedGeneration"] != live["metadata"]["generation"] {
                    return Err(format!("{name} has not been observed: {}", live["status"]));
                }
                ready.insert(
                    name.to_owned(),
                    condition(&live, "Ready")["status"] == "True",
                );
            }
        }
        match ready == expected.ready {
            true => Ok(()),
            false => Err(format!("Ready is {ready:?}, not {:?}", expected.ready)),
        }
    })
    .await;
}
