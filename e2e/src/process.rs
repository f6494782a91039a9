//! Child processes and scratch folders that cannot outlive their owner.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Mutex;
use std::time::Duration;

pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};
use tempfile::TempDir;

use crate::wait::eventually;

/// A loopback port that nothing listens on, and that this process has not handed out before.
pub fn free_port() -> u16 {
    static TAKEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    loop {
        // Below the ephemeral range, so no outgoing connection takes it while a server restarts.
        let port = rand::random_range(15_000..32_000);
        let unused = TAKEN.lock().expect("inserts do not panic").insert(port);
        if unused && TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok() {
            return port;
        }
    }
}

/// A shell that cleans up if this process dies without running destructors: its input then ends.
struct Watchdog(Child);

impl Watchdog {
    fn start(clean_up: &str, argument: impl AsRef<OsStr>) -> Self {
        let shell = Command::new("/bin/sh")
            .args(["-c", &format!("read -r _; {clean_up} \"$1\""), "watchdog"])
            .arg(argument)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // Ctrl-C must not end it before it has done its job.
            .process_group(0)
            .spawn();
        Self(shell.expect("/bin/sh starts"))
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A temporary folder, in memory where the machine has room for that.
pub struct Scratch {
    folder: TempDir,
    _watchdog: Watchdog,
}

impl Scratch {
    pub fn new() -> Self {
        // A container's default of 64 MiB does not hold one etcd.
        let roomy = rustix::fs::statvfs("/dev/shm")
            .is_ok_and(|memory| memory.f_bavail * memory.f_frsize > 2 << 30);
        let parent = match roomy {
            true => PathBuf::from("/dev/shm"),
            false => std::env::temp_dir(),
        };
        let folder = TempDir::with_prefix_in("tenant-replicator-", parent)
            .expect("a temporary folder can be made");
        Self {
            _watchdog: Watchdog::start("sleep 1; rm -rf", folder.path()),
            folder,
        }
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(name);
        fs::write(&path, content).unwrap_or_else(|error| panic!("writing {name}: {error}"));
        path
    }
}

impl Default for Scratch {
    fn default() -> Self {
        Self::new()
    }
}

/// A running program whose output is kept.
pub struct Process {
    name: String,
    child: Child,
    /// Gone once the child is reaped, because its id may then be given to another process.
    watchdog: Option<Watchdog>,
    output: Scratch,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let program = Path::new(command.get_program());
        let name = program
            .file_name()
            .unwrap_or_default()
            .display()
            .to_string();
        let output = Scratch::new();
        let log = File::create(output.path().join("log")).expect("the log can be created");
        let child = command
            .stdin(Stdio::null())
            .stdout(log.try_clone().expect("the log can be shared"))
            .stderr(log)
            .spawn()
            .unwrap_or_else(|error| panic!("starting {name}: {error}"));
        Self {
            watchdog: Some(Watchdog::start("kill -9", child.id().to_string())),
            name,
            child,
            output,
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log_path(&self) -> PathBuf {
        self.output.path().join("log")
    }

    /// Everything written to standard output and standard error so far.
    pub fn logs(&self) -> String {
        let bytes = fs::read(self.log_path()).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    pub fn print_log_tail(&self, count: usize) {
        let logs = self.logs();
        let lines: Vec<_> = logs.lines().collect();
        let tail = lines[lines.len().saturating_sub(count)..].join("\n");
        eprintln!("--- end of the log of {} ---\n{tail}", self.name);
    }

    /// `None` while it runs.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        let status = self.child.try_wait().expect("the child can be polled");
        if status.is_some() {
            self.watchdog = None;
        }
        status
    }

    pub fn assert_running(&mut self) {
        if let Some(status) = self.exit_status() {
            self.print_log_tail(20);
            panic!("{} has ended: {status}", self.name);
        }
    }

    pub fn signal(&mut self, signal: Signal) {
        self.assert_running();
        kill_process(Pid::from_child(&self.child), signal).expect("the child can be signalled");
    }

    pub async fn wait_exit(&mut self) -> ExitStatus {
        eventually(&format!("{} to end", self.name), async || {
            self.exit_status()
        })
        .await
    }

    /// Sends SIGTERM and waits for the end.
    pub async fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.wait_exit().await
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        self.watchdog = None;
        let _ = self.child.wait();
    }

    /// The highest resident size so far, where `/proc` tells it.
    pub fn peak_memory_mib(&self) -> Option<f64> {
        self.memory_mib("VmHWM:")
    }

    pub fn resident_memory_mib(&self) -> Option<f64> {
        self.memory_mib("VmRSS:")
    }

    /// User and system time so far, where `/proc` tells it.
    pub fn cpu_time(&self) -> Option<Duration> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.id())).ok()?;
        let fields = stat.rsplit_once(')')?.1.split_whitespace();
        let ticks: Option<u64> = fields.skip(11).take(2).map(|n| n.parse::<u64>().ok()).sum();
        // Linux reports hundredths of a second on every architecture that Kubernetes supports.
        Some(Duration::from_millis(ticks? * 10))
    }

    /// The processor time of each thread that is alive, to the nanosecond, where `/proc` tells it.
    pub fn thread_times(&self) -> Option<BTreeMap<PathBuf, Duration>> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.id()))
            .ok()?
            .flatten();
        let time = |thread: PathBuf| {
            let nanos = fs::read_to_string(thread.join("schedstat"))
                .ok()?
                .split(' ')
                .next()?
                .parse()
                .ok()?;
            Some((thread, Duration::from_nanos(nanos)))
        };
        Some(threads.filter_map(|thread| time(thread.path())).collect())
    }

    fn memory_mib(&self, field: &str) -> Option<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).ok()?;
        let value = status.lines().find_map(|line| line.strip_prefix(field))?;
        let kib: f64 = value.split_whitespace().next()?.parse().ok()?;
        Some(kib / 1024.0)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
