//! A release's CRDs and stored objects, in a folder of `recordings/`. To add one:
//!
//! ```sh
//! E2E_BINARY=path/to/the/release RECORD_AS=its-commit cargo test --test upgrade -- --ignored
//! ```

use std::path::{Path, PathBuf};
use std::{env, fs};

use e2e::controller::isolated;
use e2e::prelude::*;

use crate::memory;
use crate::scene::{CONTENT, SCENES, Scene};

/// One object on each line, in an order in which they can be created.
const OBJECTS: &str = "objects.jsonl";
/// The same for the objects of [`memory`].
const MEMORY: &str = "memory.jsonl";

pub struct Recording(PathBuf);

fn folder() -> PathBuf {
    tools::repository("e2e/tests/upgrade/recordings")
}

/// The folders of a tree that is laid out like `crds/`.
pub fn crd_folders(root: &Path) -> [PathBuf; 3] {
    ["", "standalone", "beside-capsule"].map(|name| root.join(name))
}

impl Recording {
    pub fn all() -> Vec<Self> {
        let entries = fs::read_dir(folder()).unwrap();
        let paths = entries.map(|entry| entry.unwrap().path());
        let all: Vec<_> = paths.filter(|path| path.is_dir()).map(Self).collect();
        assert!(!all.is_empty(), "there is no recording");
        all
    }

    /// Only [`memory`] needs mutating policies, which older servers lack.
    async fn start_plane(&self, mutates: bool) -> ControlPlane {
        let crds = crd_folders(&self.0.join("crds"));
        let builder = ControlPlane::builder().crds(&crds);
        match mutates {
            true => builder.with_mutating_policies().start().await,
            false => builder.start().await,
        }
    }

    /// A cluster as the release left it, with no controller running.
    pub async fn restore(&self) -> ControlPlane {
        self.restore_file(OBJECTS, &SCENES, false).await
    }

    /// The same for [`memory`], if the release has such a recording.
    pub async fn restore_memory(&self, mutates: bool) -> Option<ControlPlane> {
        self.0.join(MEMORY).exists().then_some(())?;
        Some(self.restore_file(MEMORY, &[memory::SCENE], mutates).await)
    }

    /// One of the release's own policies, if a later one has to take over from it.
    pub fn former_policy(&self, file: &str) -> Option<String> {
        fs::read_to_string(self.0.join(file)).ok()
    }

    async fn restore_file(&self, file: &str, scenes: &[Scene], mutates: bool) -> ControlPlane {
        let path = self.0.join(file);
        println!("restoring {}", path.display());
        let plane = self.start_plane(mutates).await;
        for line in fs::read_to_string(path).unwrap().lines() {
            restore_object(&plane.admin, serde_json::from_str(line).unwrap()).await;
        }
        for scene in scenes {
            scene.grant_rights(&plane.admin).await;
        }
        plane
    }
}

async fn restore_object(api: &Client, mut recorded: Value) {
    let owners = recorded.pointer_mut("/metadata/ownerReferences");
    for owner in owners.and_then(Value::as_array_mut).into_iter().flatten() {
        let live = api
            .get(Kind::of(owner), owner["name"].as_str().unwrap())
            .await;
        owner["uid"] = live.unwrap()["metadata"]["uid"].take();
    }
    let (kind, key) = (Kind::of(&recorded), key_of(&recorded));
    // Under a name of its own: the server ignores a patch that changes only the managers' times.
    api.with_manager("restore").create(&recorded).await;
    // A create drops the status, and gives every field to the creator.
    if let Some(status) = recorded.get("status") {
        api.patch_status(kind, &key, &json!({"status": status}))
            .await;
    }
    let managers = elements(&recorded["metadata"]["managedFields"]);
    let live = api
        .patch(
            kind,
            &key,
            &json!({"metadata": {"managedFields": managers}}),
        )
        .await;
    assert_eq!(
        portable(live),
        recorded,
        "{key} was not restored as recorded"
    );
}

/// Without what a server insists on setting itself.
fn portable(object: Value) -> Value {
    let unset = json!({"uid": null, "resourceVersion": null, "creationTimestamp": null});
    merged(object, json!({"metadata": unset}))
}

/// One line for each object of the scene.
async fn stored_objects(api: &Client, scene: Scene, more: &[Kind<'static>]) -> String {
    let kinds = [TENANT, NAMESPACE]
        .into_iter()
        .chain(CONTENT)
        .chain(scene.resource_kinds())
        .chain(more.iter().copied());
    let mut lines = String::new();
    for kind in kinds {
        let listed = api.list(&kind.all()).await;
        for key in listed
            .iter()
            .map(key_of)
            .filter(|key| key.contains(scene.tenant) || key.ends_with("-attach-rules"))
        {
            // The items of a list do not name their kind.
            lines += &format!("{}\n", portable(api.get(kind, &key).await.unwrap()));
        }
    }
    lines
}

#[tokio::test]
#[ignore = "adds a recording to the repository"]
async fn record() {
    let name = env::var("RECORD_AS").expect("RECORD_AS names the new recording");
    let recording = Recording(folder().join(name));
    assert!(!recording.0.exists(), "a recording is never replaced");
    let mut write_crds = isolated(tools::controller_binary());
    write_crds
        .args(["crds", "--write"])
        .arg(recording.0.join("crds"));
    assert!(write_crds.status().unwrap().success());

    let plane = recording.start_plane(false).await;
    let mut lines = String::new();
    for scene in SCENES {
        scene.set_up(&plane.admin).await;
        let controller = scene.start_controller(&plane).await;
        for (resource, size) in scene.resources().iter().zip([12, 4, 1, 2]) {
            apply_ready(&plane.admin, resource, size).await;
        }
        drop(controller);
        lines += &stored_objects(&plane.admin, scene, &[]).await;
    }
    fs::write(recording.0.join(OBJECTS), lines).unwrap();

    let plane = recording.start_plane(true).await;
    memory::set_up(&plane).await;
    let lines = stored_objects(&plane.admin, memory::SCENE, &memory::KINDS).await;
    fs::write(recording.0.join(MEMORY), lines).unwrap();
}
