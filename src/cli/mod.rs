//! The command line.

mod crds;
mod run;

use std::{io::ErrorKind, path::PathBuf, process::ExitCode};

use anyhow::Context;
use clap::{Parser, Subcommand};

use crate::{api::CAPSULE_GROUP, client::load_config, migrate};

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
    /// Move resources from Capsule's API group to ours, or back, keeping their replicas
    Migrate {
        #[command(flatten)]
        connection: ConnectionArgs,
        #[command(flatten)]
        args: migrate::Args,
    },
    /// Print the CustomResourceDefinitions
    Crds {
        #[command(flatten)]
        group: GroupArgs,
        #[command(flatten)]
        args: crds::Args,
    },
}

#[derive(clap::Args)]
struct ConnectionArgs {
    /// The kubeconfig file [default: KUBECONFIG, else the pod's account, else ~/.kube/config]
    #[arg(long, env = "TENANT_REPLICATOR_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context
    #[arg(long, env = "TENANT_REPLICATOR_CONTEXT", value_name = "NAME")]
    context: Option<String>,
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

impl ConnectionArgs {
    async fn config(&self) -> anyhow::Result<kube::Config> {
        load_config(self.kubeconfig.as_deref(), self.context.as_deref()).await
    }
}

impl ClusterArgs {
    async fn config(&self) -> anyhow::Result<kube::Config> {
        self.connection.config().await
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
    let command = Cli::parse().command;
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
        Command::Migrate { connection, args } => {
            migrate::run(connection.config().await?.try_into()?, args).await?
        }
        Command::Crds { group, args } => crds::run(&group.api_group, args)?,
    }
    Ok(ExitCode::SUCCESS)
}
