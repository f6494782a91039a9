//! `run`: the controller.

use std::{collections::BTreeSet, net::SocketAddr, path::PathBuf, time::Duration};

use crate::{
    api::spec::ServiceAccount,
    client::{HttpVersion, Options, Reach, SourceClusters},
    engine::{self, Addresses, Settings},
    model::{Name, NamespaceList, PruneLimit, is_dns_label, parse_duration, positive_duration},
    plan::StripKeys,
    telemetry::{LogFormat, LogLevel, Telemetry},
    watch::capsule::DefaultAccounts,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    cluster: super::ClusterArgs,
    /// Where to serve /healthz, /readyz and /metrics; [::] is every IPv4 and IPv6 address
    #[arg(long, env = "TENANT_REPLICATOR_HTTP_ADDRESS", default_value = "[::]:8080", value_name = "ADDRESS", value_parser = address)]
    http_address: SocketAddr,
    /// Where to serve the status page, which names tenants; or "off"
    #[arg(long, env = "TENANT_REPLICATOR_PAGE_ADDRESS", default_value = "127.0.0.1:8081", value_name = "ADDRESS", value_parser = page_address)]
    page_address: PageAddress,
    /// How many jobs may be in flight, for all resources together
    #[arg(long, env = "TENANT_REPLICATOR_WORKERS", default_value_t = 32, value_parser = clap::value_parser!(u16).range(1..=4096))]
    workers: u16,
    /// Requests per second, watches and the Lease aside; 0 for no limit
    #[arg(long, env = "TENANT_REPLICATOR_QPS", default_value_t = 0.0, value_parser = rate)]
    qps: f64,
    /// The HTTP version for everything but watches
    #[arg(long, env = "TENANT_REPLICATOR_HTTP_VERSION", default_value = "1.1")]
    http_version: HttpVersion,
    /// The deadline of each request
    #[arg(long, env = "TENANT_REPLICATOR_REQUEST_TIMEOUT", default_value = "30s", value_name = "DURATION", value_parser = positive_duration)]
    request_timeout: Duration,
    /// A watch is reopened after this long, which should be less than a load balancer lets it idle; five more seconds of silence count as a dead connection
    #[arg(long, env = "TENANT_REPLICATOR_WATCH_TIMEOUT", default_value = "15s", value_name = "DURATION", value_parser = positive_duration)]
    watch_timeout: Duration,
    /// /healthz fails when a global resource's reconciler is stuck for this long
    #[arg(long, env = "TENANT_REPLICATOR_STALL_TIMEOUT", default_value = "120s", value_name = "DURATION", value_parser = positive_duration)]
    stall_timeout: Duration,
    /// Write only while holding a Lease, so that a second replica can stand by
    #[arg(long, env = "TENANT_REPLICATOR_LEADER_ELECT", num_args = 0..=1, require_equals = true, default_value_t = false, default_missing_value = "true", action = clap::ArgAction::Set, value_parser = clap::builder::BoolishValueParser::new())]
    leader_elect: bool,
    /// The namespace of the Lease [default: NAMESPACE, else the kubeconfig's or the pod's]
    #[arg(
        long,
        env = "TENANT_REPLICATOR_LEADER_ELECT_NAMESPACE",
        value_name = "NAMESPACE"
    )]
    leader_elect_namespace: Option<String>,
    /// How long a replica outlives its source, in case the source is being recreated
    #[arg(long, env = "TENANT_REPLICATOR_SOURCE_GRACE", default_value = "30s", value_name = "DURATION", value_parser = duration)]
    source_grace: Duration,
    /// The name of the admission policies that give pods their pull secrets; the chart sets it
    #[arg(long, env = "TENANT_REPLICATOR_PULL_SECRET_POLICY", value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pull_secret_policy: Option<String>,
    /// A PEM file of certificate authorities that verifyImages trusts beside the system's
    #[arg(long, env = "TENANT_REPLICATOR_REGISTRY_CA", value_name = "FILE")]
    registry_ca: Option<PathBuf>,
    #[command(flatten)]
    planning: PlanningArgs,
    /// The least severe messages to log
    #[arg(long, env = "TENANT_REPLICATOR_LOG_LEVEL", default_value = "info")]
    log_level: LogLevel,
    /// The format of the log, on standard error
    #[arg(long, env = "TENANT_REPLICATOR_LOG_FORMAT", default_value = "json")]
    log_format: LogFormat,
    #[command(flatten)]
    budgets: super::budgets::BudgetArgs,
}

/// The flags that change what is planned.
#[derive(clap::Args)]
pub struct PlanningArgs {
    #[command(flatten)]
    strip_keys: super::strip_keys::StripKeysArgs,
    /// How many replicas a resource may remove in ten minutes unless its spec says otherwise, such as 50 or 20% [default: any]
    #[arg(
        long,
        env = "TENANT_REPLICATOR_PRUNE_LIMIT",
        value_name = "COUNT|PERCENT"
    )]
    pub prune_limit: Option<PruneLimit>,

    /// Read and write in these namespaces only, with commas between them [default: all]
    #[arg(long, env = "TENANT_REPLICATOR_NAMESPACES", value_name = "NAMES")]
    namespaces: Option<NamespaceList>,
    /// Another cluster that a reference may name, and the kubeconfig to read it with; repeat it for several
    #[arg(long, env = "TENANT_REPLICATOR_SOURCE_CLUSTER", value_name = "NAME=KUBECONFIG", value_parser = source_cluster)]
    source_cluster: Vec<(Name, PathBuf)>,
    /// The CapsuleConfiguration whose default accounts override the next two flags
    #[arg(
        long,
        env = "TENANT_REPLICATOR_CAPSULE_CONFIGURATION",
        default_value = "default",
        value_name = "NAME"
    )]
    pub capsule_configuration: String,
    /// Whom a GlobalTenantResource impersonates when it names nobody [default: nobody]
    #[arg(long, env = "TENANT_REPLICATOR_GLOBAL_DEFAULT_SERVICE_ACCOUNT", value_name = "NAMESPACE/NAME", value_parser = account)]
    global_default_service_account: Option<ServiceAccount>,
    /// Whom a TenantResource impersonates, in its own namespace, when it names nobody
    #[arg(long, env = "TENANT_REPLICATOR_TENANT_DEFAULT_SERVICE_ACCOUNT", default_value = "default", value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    tenant_default_service_account: String,
}

impl PlanningArgs {
    pub fn settings(&self, api_group: &str) -> crate::inspect::Settings {
        crate::inspect::Settings {
            reach: self.reach(),
            trusts_statuses: false,
            api_group: api_group.to_owned(),
            strip_keys: self.strip_keys(),
            capsule_configuration: self.capsule_configuration.clone(),
            default_accounts: self.default_accounts(),
            prune_limit: self.prune_limit,
        }
    }

    fn reach(&self) -> Reach {
        Reach {
            namespaces: self.namespaces.clone().unwrap_or_default(),
            clusters: SourceClusters::from_files(&self.source_cluster),
        }
    }

    pub fn strip_keys(&self) -> StripKeys {
        self.strip_keys.keys()
    }

    pub fn default_accounts(&self) -> DefaultAccounts {
        DefaultAccounts {
            global: Ok(self.global_default_service_account.clone()),
            tenant: self.tenant_default_service_account.clone(),
        }
    }
}

#[derive(Clone)]
struct PageAddress(Option<SocketAddr>);

impl Args {
    /// `namespace` is the kubeconfig's.
    pub fn settings(&self, namespace: &str) -> anyhow::Result<Settings> {
        let mut names = BTreeSet::new();
        for (name, _) in &self.planning.source_cluster {
            anyhow::ensure!(names.insert(name), "--source-cluster names {name} twice");
        }
        let workers = usize::from(self.workers);
        let own_namespace = || {
            std::env::var("NAMESPACE")
                .ok()
                .filter(|name| !name.is_empty())
                .unwrap_or_else(|| namespace.to_owned())
        };
        Ok(Settings {
            registries: crate::registry::connect(self.registry_ca.as_deref())?,
            api_group: self.cluster.group.api_group.clone(),
            // Reads of sources and lists go on beside a full pool.
            client: Options {
                deadline: self.request_timeout,
                concurrency: workers + 8,
                qps: self.qps,
                http_version: self.http_version,
            },
            reach: self.planning.reach(),
            tenant_workers: self.budgets.tenant_workers(),
            budgets: self.budgets.limits(),
            watch_timeout: self.watch_timeout,
            stall_timeout: self.stall_timeout,
            source_grace: self.source_grace,
            pull_secret_policy: self.pull_secret_policy.clone(),
            prune_limit: self.planning.prune_limit,
            strip_keys: self.planning.strip_keys(),
            default_accounts: self.planning.default_accounts(),
            capsule_configuration: self.planning.capsule_configuration.clone(),
            lease_namespace: self.leader_elect.then(|| {
                self.leader_elect_namespace
                    .clone()
                    .unwrap_or_else(own_namespace)
            }),
            workers,
        })
    }
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let config = args.cluster.config().await?;
    let settings = args.settings(&config.default_namespace)?;
    let telemetry = Telemetry::start(args.log_level, args.log_format)?;
    allow_all_open_files();
    let result = engine::run(
        config,
        settings,
        Addresses {
            http: args.http_address,
            page: args.page_address.0,
        },
        &telemetry,
    )
    .await;
    telemetry.shutdown().await;
    result
}

/// Each watch holds a connection, and a container may start with a soft limit of 1,024.
fn allow_all_open_files() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let maximum = getrlimit(Resource::Nofile).maximum;
    // macOS reports no maximum, but refuses more than this.
    let current = maximum.or(Some(10_240));
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current, maximum }) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}

/// Also takes `:8080`, as Go programs do.
fn address(text: &str) -> Result<SocketAddr, String> {
    let text = text.strip_prefix(':').map_or_else(
        || text.replace("localhost:", "127.0.0.1:"),
        |port| format!("[::]:{port}"),
    );
    text.parse()
        .map_err(|_| "expected an address and a port, such as 127.0.0.1:8080".into())
}

fn page_address(text: &str) -> Result<PageAddress, String> {
    if text == "off" {
        Ok(PageAddress(None))
    } else {
        address(text).map(|address| PageAddress(Some(address)))
    }
}

fn rate(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|rate: &f64| *rate == 0.0 || (0.001..=1e9).contains(rate))
        .ok_or_else(|| "expected requests per second, or 0 for no limit".into())
}

pub fn duration(text: &str) -> Result<Duration, String> {
    parse_duration(text).map(Option::unwrap_or_default)
}

fn source_cluster(text: &str) -> Result<(Name, PathBuf), String> {
    let parts = text
        .split_once('=')
        .filter(|(name, path)| is_dns_label(name) && !path.is_empty());
    parts
        .map(|(name, path)| (name.into(), path.into()))
        .ok_or_else(|| {
            "expected a lower-case name and a file, such as hub=/etc/hub/kubeconfig".into()
        })
}

fn account(text: &str) -> Result<ServiceAccount, String> {
    let parts = text
        .split_once('/')
        .filter(|(namespace, name)| !namespace.is_empty() && !name.is_empty());
    parts
        .map(|(namespace, name)| ServiceAccount {
            name: name.into(),
            namespace: namespace.into(),
        })
        .ok_or_else(|| "expected NAMESPACE/NAME".into())
}
