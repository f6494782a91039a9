//! Finds the programs and files that tests need. A test that lacks one fails.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A path inside the repository.
pub fn repository(relative: &str) -> PathBuf {
    let harness = Path::new(env!("CARGO_MANIFEST_DIR"));
    harness.parent().unwrap_or(harness).join(relative)
}

/// Runs a command from the repository's root, and returns its standard output.
pub fn output(command: &mut Command) -> String {
    let output = command.current_dir(repository("")).output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {errors}");
    String::from_utf8(output.stdout).unwrap()
}

/// The controller under test: `E2E_BINARY`, else the one built with the running program's profile.
pub fn controller_binary() -> PathBuf {
    if let Some(path) = path_variable("E2E_BINARY") {
        return path;
    }
    let running = env::current_exe().expect("the running program has a path");
    (running.ancestors().skip(1).take(2))
        .map(|folder| folder.join("tenant-replicator"))
        .find(|path| path.is_file())
        .expect("the controller is not built: run `cargo build`, or set E2E_BINARY")
}

/// Looks in `KUBEBUILDER_ASSETS`, in the folder that `hack/tools.sh` fills, and on `PATH`.
pub fn find(name: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    (path_variable("KUBEBUILDER_ASSETS").into_iter())
        .chain(cache().map(|cache| cache.join("bin")))
        .chain(env::split_paths(&path))
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
}

/// A tool that the caller cannot do without.
pub fn expect(name: &str) -> PathBuf {
    find(name).unwrap_or_else(|| panic!("{name} is not installed: see docs/maintaining.md#tools"))
}

/// An input from outside the repository. A test that needs one is `#[ignore]`d.
///
/// | Variable | Names |
/// |---|---|
/// | `CAPSULE_BINARY` | Capsule 0.14's controller |
/// | `CAPSULE_CRDS` | the folder with all CRDs of its chart |
/// | `CAPSULE_DIR` | a folder with Capsule's `crds-0.7.2/`, `crds-0.14.0/` and `manifests/` |
/// | `FLUX_BINARY` | Flux's kustomize-controller |
/// | `FLUX_CRDS` | a folder with its CRD and those of source-controller |
/// | `KUBERNETES_REPLICATOR_BINARY` | kubernetes-replicator's controller |
pub fn input(variable: &str) -> PathBuf {
    let path = path_variable(variable).unwrap_or_else(|| panic!("{variable} is not set"));
    assert!(path.exists(), "{variable}: {} is missing", path.display());
    path
}

fn cache() -> Option<PathBuf> {
    path_variable("TOOLS_DIR").or_else(|| {
        let base = path_variable("XDG_CACHE_HOME")
            .or_else(|| path_variable("HOME").map(|home| home.join(".cache")))?;
        Some(base.join("tenant-replicator"))
    })
}

fn path_variable(name: &str) -> Option<PathBuf> {
    env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}
