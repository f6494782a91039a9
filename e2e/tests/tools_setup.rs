//! The scripts in hack/, on machines that the tests make up from a few programs and a file server.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc::{self, Receiver};

use e2e::controller::isolated;
use e2e::process::Scratch;
use e2e::tools;

const UTILITIES: &str = "bash cksum curl cut gzip ln mkdir mktemp mv rm sha512sum shasum tar uname";

/// A machine without conda, and with an empty cache.
struct Machine(Scratch);

impl Machine {
    fn new() -> Self {
        let machine = Self(Scratch::new());
        fs::create_dir(machine.path("bin")).unwrap();
        for name in UTILITIES.split(' ') {
            if let Some(program) = tools::find(name) {
                symlink(program, machine.path("bin").join(name)).unwrap();
            }
        }
        machine
    }

    fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join(relative)
    }

    fn add_program(&self, relative: &str, body: &str) {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, format!("#!/bin/sh\n{body}\n")).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// An archive laid out like envtest's, and its SHA-512 sum.
    fn archive(&self) -> (Vec<u8>, String) {
        for tool in ["etcd", "kube-apiserver", "kubectl"] {
            self.add_program(
                &format!("controller-tools/envtest/{tool}"),
                &format!("echo {tool}"),
            );
        }
        let pack = "tar -czf archive controller-tools && (sha512sum || shasum -a 512) <archive";
        let sum = run(Command::new("sh")
            .args(["-c", pack])
            .current_dir(self.0.path()))
        .unwrap();
        (
            fs::read(self.path("archive")).unwrap(),
            sum[..128].to_owned(),
        )
    }

    fn set_up(&self, server: &FileServer, env: &[(&str, &str)]) -> Result<String, String> {
        run(isolated(tools::repository("hack/tools.sh"))
            .arg("control-plane")
            .env("PATH", self.path("bin"))
            .env("TOOLS_DIR", self.path("cache"))
            .env("ENVTEST_URL", &server.url)
            .envs(env.iter().copied()))
    }
}

/// Standard output on success, standard error on failure.
fn run(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap();
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => Err(String::from_utf8_lossy(&output.stderr).into_owned()),
    }
}

/// Gives one answer to every request.
struct FileServer {
    url: String,
    requests: Receiver<String>,
}

impl FileServer {
    fn start(status: &'static str, body: Vec<u8>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (log, requests) = mpsc::channel();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                log.send(head[0].clone()).unwrap();
                write!(stream, "HTTP/1.0 {status}\r\n\r\n").unwrap();
                stream.write_all(&body).unwrap();
            }
        });
        Self { url, requests }
    }

    fn empty() -> Self {
        Self::start("404 Not Found", Vec::new())
    }

    fn requests(&self) -> Vec<String> {
        self.requests.try_iter().collect()
    }
}

#[test]
fn without_conda_the_envtest_archive_is_downloaded_once() {
    let machine = Machine::new();
    let (archive, sum) = machine.archive();
    let server = FileServer::start("200 OK", archive);
    for _ in 0..2 {
        machine
            .set_up(&server, &[("ENVTEST_SHA512", &sum)])
            .unwrap();
    }
    let requests = server.requests();
    assert_eq!(requests.len(), 1, "{requests:?}");
    assert!(
        requests[0].starts_with("GET /envtest-v1.34.1-"),
        "{requests:?}"
    );
    for tool in ["etcd", "kube-apiserver", "kubectl"] {
        let said = run(&mut Command::new(machine.path("cache/bin").join(tool)));
        assert_eq!(said.unwrap().trim(), tool);
    }
}

#[test]
fn an_archive_without_the_published_sum_is_not_unpacked() {
    let machine = Machine::new();
    let (archive, sum) = machine.archive();
    let error = machine
        .set_up(&FileServer::start("200 OK", archive), &[])
        .unwrap_err();
    assert!(
        error.contains(&format!("has the SHA-512 sum {sum}, not")),
        "{error}"
    );
    assert_eq!(fs::read_dir(machine.path("cache")).unwrap().count(), 1);
    assert_eq!(fs::read_dir(machine.path("cache/bin")).unwrap().count(), 0);
}

#[test]
fn a_failed_download_names_the_other_routes() {
    let error = Machine::new()
        .set_up(&FileServer::empty(), &[])
        .unwrap_err();
    assert!(
        error.contains("install micromamba, or set KUBEBUILDER_ASSETS"),
        "{error}"
    );
}

#[test]
fn conda_comes_before_the_archive_and_is_asked_once_for_pinned_versions() {
    let machine = Machine::new();
    let calls = machine.path("calls");
    let record = format!("echo \"$*\" >>{}; mkdir -p \"$5/bin\"", calls.display());
    machine.add_program("bin/mamba", &record);
    let server = FileServer::empty();
    for _ in 0..2 {
        machine.set_up(&server, &[]).unwrap();
    }
    let calls = fs::read_to_string(calls).unwrap();
    assert_eq!(calls.lines().count(), 1, "{calls}");
    assert!(
        calls.contains("conda-forge kubernetes-server=1.34.3"),
        "{calls}"
    );
    assert!(
        machine
            .path("cache/bin/kube-controller-manager")
            .is_symlink()
    );
    assert_eq!(server.requests().len(), 0);
}

#[test]
fn the_archive_is_the_fallback_when_conda_fails() {
    let machine = Machine::new();
    machine.add_program("bin/micromamba", "exit 1");
    let (archive, sum) = machine.archive();
    let server = FileServer::start("200 OK", archive);
    machine
        .set_up(&server, &[("ENVTEST_SHA512", &sum)])
        .unwrap();
    assert!(machine.path("cache/bin/etcd").is_file());
}

#[test]
fn kubebuilder_assets_is_checked_and_nothing_is_fetched() {
    let machine = Machine::new();
    let server = FileServer::empty();
    let assets = machine.path("assets");
    let env = [("KUBEBUILDER_ASSETS", assets.to_str().unwrap())];
    machine.add_program("assets/etcd", "");
    let error = machine.set_up(&server, &env).unwrap_err();
    assert!(error.contains("has no kube-apiserver"), "{error}");
    machine.add_program("assets/kube-apiserver", "");
    machine.set_up(&server, &env).unwrap();
    assert_eq!(server.requests().len(), 0);
}

#[test]
fn the_crd_check_fails_on_a_stale_file() {
    let binary = tools::controller_binary();
    let check = |folder: &Path| {
        run(Command::new(tools::repository("hack/check-crds.sh"))
            .arg(&binary)
            .arg(folder))
    };
    let crds = Scratch::new();
    run(Command::new(&binary)
        .args(["crds", "--write"])
        .arg(crds.path()))
    .unwrap();
    check(crds.path()).unwrap();
    crds.write("tenantresources.yaml", "kind: CustomResourceDefinition\n");
    assert!(check(crds.path()).unwrap_err().contains("run make crds"));
}
