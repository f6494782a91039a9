//! The built controller as a child process.

use std::ffi::OsStr;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::metrics::Metrics;
use crate::process::{Process, free_port};
use crate::tools;
use crate::transport::http_get;
use crate::wait::eventually;

/// How to run the controller. It can be started many times, each time on new ports.
#[derive(Clone)]
pub struct ControllerCommand {
    binary: PathBuf,
    kubeconfig: PathBuf,
    args: Vec<String>,
    env: Vec<(String, String)>,
}

impl ControllerCommand {
    pub fn new(kubeconfig: &Path) -> Self {
        Self {
            binary: tools::controller_binary(),
            kubeconfig: kubeconfig.to_owned(),
            args: Vec::new(),
            env: Vec::new(),
        }
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl ToString>) -> Self {
        self.args
            .extend(args.into_iter().map(|arg| arg.to_string()));
        self
    }

    /// Runs another build of the controller.
    pub fn binary(mut self, path: &Path) -> Self {
        self.binary = path.to_owned();
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Starts it without waiting.
    pub fn spawn(&self) -> Controller {
        let [http_address, page_address] = [(); 2].map(|()| format!("127.0.0.1:{}", free_port()));
        let mut command = isolated(&self.binary);
        // Through the environment, so that a test's own flags can override them.
        command
            .env("TENANT_REPLICATOR_HTTP_ADDRESS", &http_address)
            .env("TENANT_REPLICATOR_PAGE_ADDRESS", &page_address)
            // As in the image.
            .env("MALLOC_MMAP_THRESHOLD_", "131072")
            .env("MALLOC_ARENA_MAX", "1")
            .envs(self.env.iter().cloned())
            .args(["run", "--kubeconfig"])
            .arg(&self.kubeconfig)
            .args(&self.args);
        Controller {
            process: Process::spawn(&mut command),
            http_address,
            page_address,
        }
    }

    /// Starts it and waits for `/readyz`.
    pub async fn start(&self) -> Controller {
        let mut controller = self.spawn();
        controller.wait_ready().await;
        controller
    }
}

/// A command with an empty environment, so that it cannot find the user's own cluster.
pub fn isolated(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("HOME", "/nonexistent");
    command
}

/// A running controller. [`Process`] gives `logs`, `terminate`, `kill` and `wait_exit`.
pub struct Controller {
    process: Process,
    pub http_address: String,
    pub page_address: String,
}

impl Controller {
    /// The status code and body of a path on `--http-address`.
    pub async fn get(&self, path: &str) -> anyhow::Result<(u16, String)> {
        http_get(&format!("http://{}{path}", self.http_address)).await
    }

    /// What the status page shows, as JSON text.
    pub async fn page_state(&self) -> String {
        let state = http_get(&format!("http://{}/state.json", self.page_address)).await;
        state.expect("the page answers").1
    }

    pub async fn is_ready(&self) -> bool {
        matches!(self.get("/readyz").await, Ok((200, _)))
    }

    pub async fn wait_ready(&mut self) {
        eventually("the controller's /readyz", async || {
            self.assert_running();
            self.is_ready().await
        })
        .await;
    }

    pub async fn metrics(&self) -> Metrics {
        let (code, text) = self.get("/metrics").await.expect("/metrics answers");
        assert_eq!(code, 200, "/metrics: {text}");
        Metrics { text }
    }

    /// Waits for a log line that contains `text`, and returns it.
    pub async fn wait_log(&self, text: &str) -> String {
        eventually(&format!("a log line with {text:?}"), async || {
            let logs = self.logs();
            logs.lines()
                .find(|line| line.contains(text))
                .map(str::to_owned)
        })
        .await
    }

    pub(crate) fn print_log_if_panicking(&self) {
        if std::thread::panicking() {
            self.print_log_tail(60);
        }
    }
}

impl Deref for Controller {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Controller {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        self.print_log_if_panicking();
    }
}
