//! The binary needs nothing from the checkout.

use std::path::Path;
use std::process::Command;

use e2e::controller::isolated;
use e2e::prelude::*;

use crate::support::*;

fn assert_prints_the_crds(binary: &Path) {
    let by_name = |mut crds: Vec<Value>| {
        crds.sort_by_key(key_of);
        crds
    };
    for (flags, folders) in [
        ("", &["crds"][..]),
        ("--standalone", &["crds", "crds/standalone"]),
        (
            "--api-group tenant-replicator.dev",
            &["crds/beside-capsule"],
        ),
    ] {
        let printed = isolated(binary)
            .current_dir("/")
            .arg("crds")
            .args(flags.split_whitespace())
            .output()
            .unwrap();
        let printed = manifests(&String::from_utf8(printed.stdout).unwrap());
        let stored = folders
            .iter()
            .flat_map(|folder| read_manifests(&tools::repository(folder)));
        assert!(
            by_name(printed) == by_name(stored.collect()),
            "crds {flags}"
        );
    }
}

#[test]
fn the_binary_prints_the_crds_of_each_mode() {
    assert_prints_the_crds(&tools::controller_binary());
}

#[test]
#[ignore = "compiles every dependency again"]
fn cargo_installs_it_from_the_path_and_from_a_git_url() {
    let url = format!("file://{}", tools::repository("").display());
    for source in [&["--path", "."][..], &["--git", &url, NAME]] {
        let root = tempfile::tempdir().unwrap();
        let mut install = Command::new(env!("CARGO"));
        install.args([
            "install",
            "--locked",
            "--debug",
            "--target-dir",
            env!("CARGO_TARGET_TMPDIR"),
        ]);
        output(install.arg("--root").arg(root.path()).args(source));
        assert_prints_the_crds(&root.path().join("bin").join(NAME));
    }
}
