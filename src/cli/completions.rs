//! Shell completions, and the names under which kubectl runs this binary.

use std::path::Path;

use clap::Command;
use clap_complete::Shell;

use super::output;

/// As a link of this name on `PATH`, the binary is `kubectl replicator`.
pub const PLUGIN: &str = "kubectl-replicator";
/// kubectl runs a link of this name to complete the plugin's arguments.
pub const PLUGIN_COMPLETER: &str = "kubectl_complete-replicator";

/// The name that this process was started by.
pub fn program_name() -> String {
    let path = std::env::args_os().next().unwrap_or_default();
    let name = Path::new(&path).file_stem().unwrap_or_default();
    name.to_string_lossy().into_owned()
}

pub fn script(mut command: Command, shell: Shell) -> anyhow::Result<()> {
    let (name, mut script) = (command.get_name().to_owned(), Vec::new());
    clap_complete::generate(shell, &mut command, name, &mut script);
    // For bash, clap_complete spells a name with a hyphen in two ways, and then finds no flags.
    let script =
        String::from_utf8(script)?.replace("tenant__subcmd__replicator", "tenant__replicator");
    output::print(&script).map(drop)
}

/// Answers kubectl: a candidate for the last of `words` on each line, then whether files are too.
pub fn for_kubectl(command: &Command, words: &[String]) -> String {
    const WITH_FILES: &str = ":0\n";
    const WITHOUT_FILES: &str = ":4\n";
    let (typed, before) = words
        .split_last()
        .map_or(("", words), |(typed, before)| (typed, before));
    let candidates: Vec<String> = match before
        .first()
        .and_then(|name| command.find_subcommand(name))
    {
        None => command
            .get_subcommands()
            .map(|command| command.get_name().to_owned())
            .collect(),
        Some(command) => {
            let spellings = |flag: &clap::Arg| {
                [
                    flag.get_long().map(|long| format!("--{long}")),
                    flag.get_short().map(|short| format!("-{short}")),
                ]
            };
            let mut flags = command.get_arguments();
            match flags.find(|flag| {
                flag.get_action().takes_values()
                    && spellings(flag).contains(&before.last().cloned())
            }) {
                Some(flag) if flag.get_possible_values().is_empty() => return WITH_FILES.into(),
                Some(flag) => flag
                    .get_possible_values()
                    .iter()
                    .map(|value| value.get_name().to_owned())
                    .collect(),
                None => command
                    .get_arguments()
                    .filter_map(|flag| spellings(flag)[0].take())
                    .collect(),
            }
        }
    };
    let matching = candidates
        .into_iter()
        .filter(|candidate| candidate.starts_with(typed));
    matching
        .map(|candidate| candidate + "\n")
        .chain([WITHOUT_FILES.into()])
        .collect()
}
