//! The command line.

mod abandon;
mod approve;
mod budgets;
mod completions;
mod crds;
mod explain;
mod import;
mod markdown;
mod named;
mod output;
mod pause;
pub mod plan;
pub mod run;
mod status;
mod strip_keys;
mod wait;

use std::{io::ErrorKind, path::PathBuf, process::ExitCode};

use anyhow::Context;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::{
    api::CAPSULE_GROUP,
    client::load_config,
    inspect::{Connection, Settings},
    migrate,
    model::ResourceId,
};

/// Above 1, which `plan` uses for "there are changes".
const ERROR: u8 = 2;

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the controller
    Run(run::Args),
    /// Show what applying manifests would create, change, delete or be refused
    Plan(plan::Args),
    /// Show progress, and failures by their cause
    Status(status::Args),
    /// Show which resources reach a namespace, and what stops the others
    Explain(explain::Args),
    /// Wait until a namespace has its replicas
    Wait(wait::Args),
    /// Show the removals, the value or the stage that a resource holds, and let that go on
    Approve(approve::Args),
    /// Stop a resource's writes, in a way that Flux and Argo CD do not undo
    Pause(named::NamedArgs),
    /// End a pause
    Resume(named::NamedArgs),
    /// Move resources from Capsule's API group to ours, or back, keeping their replicas
    Migrate {
        #[command(flatten)]
        connection: ConnectionArgs,
        #[command(flatten)]
        args: migrate::Args,
        #[command(flatten, next_help_heading = "As the controller was started")]
        planning: run::PlanningArgs,
    },
    /// Print the resources that do what the annotations of reflector and kubernetes-replicator do
    Import(import::Args),
    /// Delete the resources of a Helm release and keep their replicas; the chart's uninstall hook
    Abandon(abandon::Args),
    /// Print the CustomResourceDefinitions
    Crds {
        #[command(flatten)]
        group: GroupArgs,
        #[command(flatten)]
        args: crds::Args,
    },
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(clap::Args)]
struct ConnectionArgs {
    /// The kubeconfig file [default: KUBECONFIG, else the pod's account, else ~/.kube/config]
    #[arg(long, env = "TENANT_REPLICATOR_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context; status takes several, and compares them
    #[arg(long, env = "TENANT_REPLICATOR_CONTEXT", value_name = "NAME")]
    context: Vec<String>,
    /// The user to act as, such as system:serviceaccount:solar-prod:deployer
    #[arg(long = "as", env = "TENANT_REPLICATOR_AS", value_name = "USER")]
    as_user: Option<String>,
    /// A group to act as, beside --as; repeat it for several
    #[arg(
        long,
        env = "TENANT_REPLICATOR_AS_GROUP",
        value_name = "GROUP",
        requires = "as_user"
    )]
    as_group: Vec<String>,
}

#[derive(clap::Args)]
struct GroupArgs {
    /// The resources' API group; tenant-replicator.dev beside a running Capsule
    #[arg(long, env = "TENANT_REPLICATOR_API_GROUP", default_value = CAPSULE_GROUP, value_name = "GROUP", value_parser = api_group)]
    api_group: String,
}

#[derive(clap::Args)]
struct ClusterArgs {
    #[command(flatten)]
    connection: ConnectionArgs,
    #[command(flatten)]
    group: GroupArgs,
}

/// For the commands that plan as the controller does, and so take its flags.
#[derive(clap::Args)]
struct InspectArgs {
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten, next_help_heading = "As the controller was started")]
    planning: run::PlanningArgs,
}

impl InspectArgs {
    fn settings(&self) -> Settings {
        Settings {
            trusts_statuses: true,
            ..self.planning.settings(&self.cluster.group.api_group)
        }
    }

    async fn connect(&self) -> anyhow::Result<Connection> {
        Connection::open(&self.cluster.config().await?)
    }
}

impl ConnectionArgs {
    async fn config(&self) -> anyhow::Result<kube::Config> {
        anyhow::ensure!(
            self.context.len() <= 1,
            "only status takes several --context"
        );
        self.config_of(self.context.first().map(String::as_str))
            .await
    }

    async fn config_of(&self, context: Option<&str>) -> anyhow::Result<kube::Config> {
        let mut config = load_config(self.kubeconfig.as_deref(), context).await?;
        if self.as_user.is_some() {
            let auth = &mut config.auth_info;
            auth.impersonate.clone_from(&self.as_user);
            auth.impersonate_groups = Some(self.as_group.clone());
            // The kubeconfig's own describe another user.
            (auth.impersonate_uid, auth.impersonate_user_extra) = (None, None);
        }
        Ok(config)
    }
}

impl ClusterArgs {
    async fn config(&self) -> anyhow::Result<kube::Config> {
        self.connection.config().await
    }
}

/// The resources that `NAME` or `NAMESPACE/NAME` may mean, the likelier first. `namespace` is that of
/// `-n`, and `own` the context's.
fn meant_by(name: &str, namespace: Option<&str>, own: &str, group: &str) -> Vec<ResourceId> {
    match (name.split_once('/'), namespace) {
        (Some((namespace, name)), _) => vec![ResourceId::new(group, Some(namespace), name)],
        (None, Some(_)) => vec![ResourceId::new(group, namespace, name)],
        (None, None) => [None, Some(own)]
            .map(|namespace| ResourceId::new(group, namespace, name))
            .into(),
    }
}

fn api_group(text: &str) -> Result<String, String> {
    let valid = text.contains('.')
        && text
            .chars()
            .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || matches!(c, '.' | '-'));
    valid
        .then(|| text.to_owned())
        .ok_or_else(|| "expected a domain name, such as tenant-replicator.dev".into())
}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    let cli = match completions::program_name().as_str() {
        completions::PLUGIN => Cli::command().bin_name("kubectl replicator"),
        completions::PLUGIN_COMPLETER => {
            let words = std::env::args_os()
                .skip(1)
                .map(|word| word.to_string_lossy().into_owned());
            let answer = completions::for_kubectl(&Cli::command(), &words.collect::<Vec<_>>());
            return output::print(&answer).map_or(ERROR.into(), |_| ExitCode::SUCCESS);
        }
        _ => Cli::command(),
    };
    let parsed = Cli::from_arg_matches(&cli.get_matches());
    let command = parsed.unwrap_or_else(|error| error.exit()).command;
    let failure = if matches!(command, Command::Run(_)) {
        ExitCode::FAILURE
    } else {
        ExitCode::from(ERROR)
    };
    let result = tokio::runtime::Runtime::new()
        .context("cannot start the runtime")
        .and_then(|runtime| {
            let result = runtime.block_on(dispatch(command));
            // A template or a stuck reconciler must not hold up the exit.
            runtime.shutdown_background();
            result
        });
    match result {
        Ok(code) => code,
        Err(error)
            if error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            failure
        }
    }
}

async fn dispatch(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Run(args) => run::run(args).await?,
        Command::Plan(args) => return plan::run(args).await,
        Command::Status(args) => return status::run(args).await,
        Command::Explain(args) => explain::run(args).await?,
        Command::Wait(args) => return wait::run(args).await,
        Command::Approve(args) => return approve::run(args).await,
        Command::Pause(args) => return pause::run(args, true).await,
        Command::Resume(args) => return pause::run(args, false).await,
        Command::Abandon(args) => abandon::run(args).await?,
        Command::Import(args) => return import::run(args).await,
        Command::Completions { shell } => completions::script(Cli::command(), shell)?,
        Command::Migrate {
            connection,
            args,
            planning,
        } => {
            migrate::run(connection.config().await?, args, |group| {
                planning.settings(group)
            })
            .await?
        }
        Command::Crds { group, args } => crds::run(&group.api_group, args)?,
    }
    Ok(ExitCode::SUCCESS)
}
