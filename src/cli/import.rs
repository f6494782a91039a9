//! `import`: the resources that do what reflector and kubernetes-replicator do now.

use std::{path::PathBuf, process::ExitCode};

use super::{ClusterArgs, output};
use crate::{
    import::{Inventory, Options, Pattern, Remarks, translate},
    inspect::Connection,
    manifests,
};

#[derive(clap::Args)]
pub struct Args {
    /// Read a file or folder of manifests, or - for standard input, and no cluster; may be repeated
    #[arg(short, long, value_name = "FILE|DIR|-", value_hint = clap::ValueHint::AnyPath)]
    filename: Vec<PathBuf>,
    /// Read folders within folders too
    #[arg(short = 'R', long, requires = "filename")]
    recursive: bool,
    /// The namespace of objects in the files that name none
    #[arg(short, long, requires = "filename")]
    namespace: Option<String>,
    /// Namespaces that the old tool was told to leave out: a glob, or a regular expression between slashes; may be repeated
    #[arg(long, value_name = "PATTERN")]
    except: Vec<Pattern>,
    /// kubernetes-replicator runs with --allow-all, so any object may ask for any source
    #[arg(long)]
    allow_all: bool,
    #[command(flatten)]
    cluster: ClusterArgs,
}

/// Exits with 1 if something is not expressed.
pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (group, mut remarks) = (&args.cluster.group.api_group, Remarks::default());
    let inventory = if args.filename.is_empty() {
        let connection = Connection::open(&args.cluster.config().await?)?;
        Inventory::of_cluster(&connection, &mut remarks).await?
    } else {
        let manifests = manifests::read(&args.filename, args.recursive, group)?;
        Inventory::of_files(manifests, args.namespace.as_deref(), &mut remarks)?
    };
    let options = Options {
        except: args.except,
        allow_all: args.allow_all,
    };
    let manifests = translate(&inventory, &options, &mut remarks);
    let documents = manifests.iter().map(|manifest| manifest.to_yaml(group));
    output::print(&documents.collect::<String>())?;

    output::tell_notes(&Vec::from_iter(remarks.notes));
    for gap in &remarks.gaps {
        output::tell(&format!("not expressed: {gap}"));
    }
    let resources = output::counted(manifests.len(), "resource");
    output::tell(&match remarks.gaps.len() {
        0 if manifests.is_empty() => {
            "Neither reflector nor kubernetes-replicator is told to copy anything.".into()
        }
        0 => format!("{resources}."),
        gaps => format!(
            "{resources}, and {} not expressed.",
            output::counted(gaps, "thing")
        ),
    });
    Ok(u8::from(!remarks.gaps.is_empty()).into())
}
