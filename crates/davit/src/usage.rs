//! Reads the command line with kubectl's habits, also as the plugin `kubectl davit`.

use std::ffi::OsString;
use std::path::Path;

use clap::Parser;
use clap::error::ErrorKind;

use crate::terminal::{Exit, Outcome, one_line, print_data};

const PLUGIN: &str = "kubectl-davit";
const CLUSTER_FLAGS: [&str; 4] = ["-n", "--namespace", "--context", "--kubeconfig"];

/// Help and the version end the process. A mistake is one line.
pub(crate) fn parse<C: Parser>() -> Outcome<C> {
    let arguments = cluster_flags_last(std::env::args_os().collect());
    let is_plugin = arguments.first().is_some_and(|program| Path::new(program).ends_with(PLUGIN));
    let command = C::command().bin_name(if is_plugin { "kubectl davit" } else { "davit" });
    let parsed = command.try_get_matches_from(arguments).and_then(|matches| C::from_arg_matches(&matches));
    parsed.map_err(|error| {
        if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
            error.exit();
        }
        let text = error.to_string();
        let said = text.split("\n\n").take_while(|part| !part.starts_with("Usage:") && !part.starts_with("For more"));
        let said = said.map(one_line).collect::<Vec<_>>().join("; ");
        Exit::with(Exit::USAGE, format!("{} (see --help)", said.trim_start_matches("error: ")))
    })
}

/// kubectl takes these ahead of the command too. They are not global, as most commands use no cluster.
fn cluster_flags_last(mut arguments: Vec<OsString>) -> Vec<OsString> {
    let (mut at, mut flags) = (1, Vec::new());
    while let Some(argument) = arguments.get(at).and_then(|argument| argument.to_str()) {
        let words = match argument.split_once('=') {
            Some((flag, _)) if CLUSTER_FLAGS.contains(&flag) => 1,
            None if CLUSTER_FLAGS.contains(&argument) => 2,
            None if argument.starts_with("-n") => 1,
            None if argument == "package" && at == 1 => 0,
            _ => break,
        };
        flags.extend(arguments.drain(at..arguments.len().min(at + words)));
        at += usize::from(words == 0);
    }
    arguments.append(&mut flags);
    arguments
}

pub(crate) fn print_completion<C: Parser>(shell: clap_complete::Shell) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut C::command(), "davit", &mut script);
    Ok(print_data(&String::from_utf8(script)?)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cluster_flags_may_come_before_the_command() {
        let moved = |line: &str| cluster_flags_last(line.split(' ').map(Into::into).collect()).join(" ".as_ref());
        assert_eq!(moved("davit -nteam --context=a status web"), "davit status web -nteam --context=a");
        assert_eq!(moved("davit package -n team list"), "davit package list -n team");
        assert_eq!(moved("davit -n"), "davit -n");
    }
}
