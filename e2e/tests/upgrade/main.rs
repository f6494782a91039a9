//! The controller takes up what earlier releases stored: it rewrites nothing that is in place,
//! and rotates and prunes as if it had written all of it.

mod earlier;
mod memory;
mod pods;
mod recording;
mod scene;
mod steps;

#[expect(dead_code, reason = "the rest serves the tests of the installation")]
#[path = "../install/support.rs"]
mod install;

use e2e::prelude::*;
use futures::future::join_all;

use recording::{Recording, crd_folders};
use scene::SCENES;

#[tokio::test]
async fn stored_state_is_taken_up_under_the_old_crds() {
    for recording in Recording::all() {
        upgrade(&recording.restore().await).await;
    }
}

#[tokio::test]
async fn stored_state_is_taken_up_under_the_current_crds() {
    for recording in Recording::all() {
        let plane = recording.restore().await;
        install_current_crds(&plane).await;
        upgrade(&plane).await;
    }
}

#[tokio::test]
async fn an_upgrade_changes_no_random_value_and_loses_no_hold() {
    let mut upgrades = 0;
    for recording in Recording::all() {
        for upgrades_crds in [false, true] {
            let Some(plane) = recording.restore_memory(true).await else {
                continue;
            };
            if upgrades_crds {
                install_current_crds(&plane).await;
            }
            memory::upgrade(&plane).await;
            upgrades += 1;
        }
    }
    assert_ne!(upgrades, 0);
}

#[tokio::test]
async fn what_an_earlier_release_left_unmarked_outlasts_its_resource() {
    let mut deletions = 0;
    for recording in Recording::all() {
        if let Some(plane) = recording.restore_memory(true).await {
            memory::delete_while_cordoned(&plane).await;
            deletions += 1;
        }
    }
    assert_ne!(deletions, 0);
}

async fn install_current_crds(plane: &ControlPlane) {
    let folders = crd_folders(&tools::repository("crds"));
    let crds: Vec<_> = folders.iter().flat_map(|f| read_manifests(f)).collect();
    plane.install_crds(&crds).await;
}

async fn upgrade(plane: &ControlPlane) {
    join_all(SCENES.map(async |scene| {
        steps::change_namespaces(plane, scene).await;
        let _controller = scene.start_controller(plane).await;
        steps::take_up(plane, scene).await;
        steps::rotate(plane, scene).await;
        steps::drop_blocks(plane, scene).await;
        steps::delete_resources(plane, scene).await;
    }))
    .await;
}
