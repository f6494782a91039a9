use std::path::PathBuf;

use clap::builder::RangedU64ValueParser;
use clap::{Parser, ValueEnum};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Row {
    /// First fan-out, rotation and prune, beside the bare loop and the peers
    FanOut,
    /// A new namespace and repaired drift in a small, quiet cluster
    Latency,
    /// The work of those two rows, beside each --build
    Builds,
    /// Many rotations in quick succession
    Burst,
    /// Peak memory: plain, with unrelated Secrets, and with a large source
    Memory,
    /// Many resources of five replicas each
    Many,
    /// The platform's work and another tenant's, beside tenants that ask for far too much
    Neighbours,
    /// The controller's processor time for one change, in a cluster and in one ten times its size
    Growth,
    /// status, plan, explain and wait for one small resource, beside few and many replicas of another
    Commands,
    /// Pull secrets: the server's processor time for a pod, and requests and time for accounts
    Pods,
    /// A rotation of a pull secret without rollout, with verifyImages, and in stages that do not wait
    Rollout,
    /// A rotation in 200 namespaces, with and without --namespaces
    Limited,
    /// A rotation from another cluster against a local one, and what 200 readers cost that cluster
    Hub,
    /// One large run: fan-out, latency during and after it, rotation, memory, restart and idling
    Large,
    /// HTTP versions and worker counts, with and without added round trip
    Sweep,
    /// The fan-out row's work, once, by the peer with its default rate limit
    PeerDefaults,
}

impl Row {
    pub fn name(self) -> String {
        let value = self.to_possible_value().expect("no row is hidden");
        value.get_name().to_owned()
    }
}

fn positive() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..)
}

/// Measures tenant-replicator beside a bare apply loop and, if given, Capsule and kubernetes-replicator
#[derive(Parser)]
pub struct Options {
    /// The rows to measure
    #[arg(long, value_delimiter = ',', value_enum, default_values_t = Row::value_variants().to_vec())]
    pub rows: Vec<Row>,
    /// Of the neighbours, growth and pods rows, only the cases with one of these words, such as refused or sharers
    #[arg(long, value_delimiter = ',')]
    pub cases: Vec<String>,
    /// Where the figures are kept; rows that are not measured again stay
    #[arg(long, default_value = "target/bench.json")]
    pub json: PathBuf,
    /// Draw the fan-out row into this SVG file
    #[arg(long)]
    pub chart: Option<PathBuf>,
    /// Measure nothing: print, and draw, what --json holds
    #[arg(long)]
    pub report_only: bool,

    /// Capsule 0.14's controller
    #[arg(long, env = "CAPSULE_BINARY", requires = "peer_crds")]
    pub peer: Option<PathBuf>,
    /// The folder with all CRDs of Capsule's chart
    #[arg(long, env = "CAPSULE_CRDS")]
    pub peer_crds: Option<PathBuf>,
    /// kubernetes-replicator's controller, which the fan-out row runs once
    #[arg(long, env = "KUBERNETES_REPLICATOR_BINARY")]
    pub kubernetes_replicator: Option<PathBuf>,
    /// Another build of our controller, for the builds row; may be repeated
    #[arg(long = "build")]
    pub builds: Vec<PathBuf>,
    /// A flag for our controller, such as --flag=--workers=16; may be repeated
    #[arg(long = "flag", allow_hyphen_values = true)]
    pub flags: Vec<String>,

    /// Runs behind each median
    #[arg(long, default_value_t = 5, value_parser = positive())]
    pub repeats: usize,
    /// Runs of the tuned peer [default: --repeats]
    #[arg(long, value_parser = positive())]
    pub peer_repeats: Option<usize>,
    /// Samples behind each percentile
    #[arg(long, default_value_t = 100, value_parser = positive())]
    pub samples: usize,
    /// Requests in flight for the bare loop; of several, the fastest is found and used
    #[arg(long, value_delimiter = ',', default_value = "8,16,32,64", value_parser = positive())]
    pub bare_in_flight: Vec<usize>,

    /// Namespaces of the fan-out, burst, memory and sweep rows
    #[arg(long, default_value_t = 1680, value_parser = positive())]
    pub namespaces: usize,
    /// Namespaces of the latency row
    #[arg(long, default_value_t = 100, value_parser = positive())]
    pub latency_namespaces: usize,
    /// Namespaces of the neighbours row, besides the hostile tenants'
    #[arg(long, default_value_t = 500, value_parser = positive())]
    pub neighbour_namespaces: usize,
    /// Namespaces of the large row
    #[arg(long, default_value_t = 10_000, value_parser = positive())]
    pub large_namespaces: usize,
    /// Secrets in each of them
    #[arg(long, default_value_t = 10, value_parser = positive())]
    pub large_secrets: usize,
    /// Resources of the many row
    #[arg(long, default_value_t = 3000, value_parser = positive())]
    pub resources: usize,
    /// Pods of each kind in each run of the pods row; the server's garbage collector makes few noisy
    #[arg(long, default_value_t = 600, value_parser = positive())]
    pub pods: usize,
    /// Accounts that the pods row attaches and detaches
    #[arg(long, default_value_t = 4000, value_parser = positive())]
    pub accounts: usize,
    /// Rotations of the burst row, ten a second
    #[arg(long, default_value_t = 100, value_parser = positive())]
    pub rotations: usize,
    /// Secrets that are neither source nor replica, in the memory and large rows
    #[arg(long, default_value_t = 50_000)]
    pub unrelated: usize,
    /// Size of the memory row's large source
    #[arg(long, default_value_t = 500, value_parser = positive())]
    pub source_kib: usize,
    /// How long the large row idles; it should span a 60 s resync
    #[arg(long, default_value_t = 70, value_parser = positive())]
    pub idle_seconds: usize,
    /// Worker counts of the sweep
    #[arg(long, value_delimiter = ',', default_value = "8,32,128", value_parser = positive())]
    pub sweep_workers: Vec<usize>,
    /// Added round trips of the sweep, in milliseconds
    #[arg(long, value_delimiter = ',', default_value = "0,20")]
    pub sweep_round_trips: Vec<u64>,
}

impl Options {
    pub fn has_case(&self, name: &str) -> bool {
        self.cases.is_empty()
            || self
                .cases
                .iter()
                .any(|word| name.to_lowercase().contains(word))
    }
}
