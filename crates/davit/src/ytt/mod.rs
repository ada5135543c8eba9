//! `davit ytt`: ytt's command line over the native renderer.

mod heap;
mod inputs;
mod outputs;
#[cfg(test)]
mod tests;
mod values;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use davit_ytt::{Cache, Input, Limits, Mode};

use self::inputs::Reader;

/// Render ytt templates, with ytt's own flags
#[derive(Debug, clap::Args)]
#[command(args_override_self = true, mut_args = accept_go_syntax)]
#[command(after_help = "Example:\n  davit ytt -f config/ --data-values-file values.yml")]
pub struct Args {
    /// File or directory to process; `-` is standard input, and `NAME=PATH` gives a file another name
    #[arg(short = 'f', long = "file", value_name = "PATH")]
    files: Vec<String>,
    /// Change how files are treated: path, exclude, type, for-output or exclusive-for-output
    #[arg(long, value_name = "FILE:KEY=VALUE")]
    file_mark: Vec<String>,
    /// Allow symbolic links that lead into these paths
    #[arg(long, value_name = "PATH", value_delimiter = ',')]
    allow_symlink_destination: Vec<PathBuf>,
    /// Allow symbolic links that lead anywhere
    #[arg(long)]
    dangerous_allow_all_symlink_destinations: bool,

    #[command(flatten)]
    values: values::Flags,
    /// Skip the validation of data values
    #[arg(long)]
    dangerous_data_values_disable_validation: bool,

    /// Allow comments that start with neither `#@` nor `#!` in templates
    #[arg(long)]
    ignore_unknown_comments: bool,
    /// Let a repeated map key replace the earlier one
    #[arg(long)]
    implicit_map_key_overrides: bool,
    /// Accept only the strict subset of YAML
    #[arg(short, long)]
    strict: bool,

    /// Print the final data values instead of rendering
    #[arg(long)]
    data_values_inspect: bool,
    /// Print the data values schema instead of rendering; needs `-o openapi-v3`
    #[arg(long)]
    data_values_schema_inspect: bool,
    /// Print the files that would be processed
    #[arg(long)]
    files_inspect: bool,

    /// Output format: yaml or json, and openapi-v3 for a schema
    #[arg(short, long, value_name = "FORMAT", value_delimiter = ',')]
    output: Vec<String>,
    /// Write the output files into this directory
    #[arg(long, value_name = "DIR")]
    output_files: Option<PathBuf>,
    /// Delete this directory, then write the output files into it
    #[arg(long, value_name = "DIR")]
    dangerous_emptied_output_directory: Option<PathBuf>,

    /// Change a limit: depth, call-depth, alias-nodes, steps, memory-bytes, output-bytes or seconds
    #[arg(long, value_name = "NAME=NUMBER")]
    limit: Vec<String>,
    /// Print the ytt version that templates see
    #[arg(long)]
    version: bool,
    /// List the input files and the render's duration on standard error
    #[arg(long)]
    debug: bool,
    /// ytt's own subcommands, of which `template` is the default.
    #[arg(hide = true, value_parser = ["template", "tpl", "t", "version"])]
    command: Option<String>,
}

#[derive(clap::Parser)]
#[command(name = "davit ytt", bin_name = "davit ytt")]
struct Cli {
    #[command(flatten)]
    args: Args,
}

/// Runs `davit ytt` without building the other commands' flags. As in ytt, a wrong flag gives exit status 1.
pub fn main() -> ExitCode {
    heap::prefer_speed();
    match <Cli as clap::Parser>::try_parse_from(std::env::args_os().skip(1)) {
        Ok(cli) => run(cli.args),
        Err(error) if error.print().is_err() || error.use_stderr() => ExitCode::FAILURE,
        Err(_) => ExitCode::SUCCESS,
    }
}

/// As in ytt, a switch can be written `--strict=false`.
fn accept_go_syntax(arg: clap::Arg) -> clap::Arg {
    if !matches!(arg.get_action(), clap::ArgAction::SetTrue) {
        return arg;
    }
    let arg = arg
        .action(clap::ArgAction::Set)
        .num_args(0..=1)
        .require_equals(true)
        .value_parser(clap::builder::BoolishValueParser::new())
        .required(false)
        .value_name("BOOL");
    arg.default_value("false").default_missing_value("true").hide_default_value(true).hide_possible_values(true)
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("{0}")]
    Usage(String),
    #[error("{action} '{}': {source}", path.display())]
    Io { action: &'static str, path: PathBuf, source: std::io::Error },
    #[error(transparent)]
    Render(#[from] davit_ytt::Error),
}

impl Error {
    fn io(action: &'static str, path: impl Into<PathBuf>) -> impl FnOnce(std::io::Error) -> Self {
        move |source| Self::Io { action, path: path.into(), source }
    }
}

pub fn run(args: Args) -> ExitCode {
    match render(&args) {
        Ok(()) => ExitCode::SUCCESS,
        Err(Error::Io { source, .. }) if source.kind() == std::io::ErrorKind::BrokenPipe => ExitCode::FAILURE,
        Err(error) => {
            let _ = writeln!(std::io::stderr(), "davit ytt: Error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn render(args: &Args) -> Result<(), Error> {
    if args.version || args.command.as_deref() == Some("version") {
        return outputs::print(&format!("ytt version {}\n", davit_ytt::YTT_VERSION));
    }
    let format = outputs::Format::of(args)?;
    let limits = limits(&args.limit)?;
    let mut reader = Reader::new(args, limits.memory_bytes);
    let mut input = Input::default();
    for argument in &args.files {
        input.files.extend(reader.files(argument)?);
    }
    input.file_marks = args.file_mark.iter().map(|mark| mark.parse()).collect::<Result<_, _>>()?;
    input.data_values = args.values.read(&mut reader)?;
    input.options.strict = args.strict;
    input.options.ignore_unknown_comments = args.ignore_unknown_comments;
    input.options.implicit_map_key_overrides = args.implicit_map_key_overrides;
    input.options.skip_validation = args.dangerous_data_values_disable_validation;
    input.options.mode = match (args.files_inspect, args.data_values_schema_inspect, args.data_values_inspect) {
        (true, _, _) => Mode::Files,
        (_, true, _) => Mode::OpenApiSchema,
        (_, _, true) => Mode::DataValues,
        _ => Mode::Templates,
    };
    let started = std::time::Instant::now();
    let output = davit_ytt::render(&input, &limits, &Cache::new(0));
    if args.debug {
        let paths: Vec<_> = input.files.iter().map(davit_ytt::File::path).collect();
        let _ = writeln!(std::io::stderr(), "files: {}\ntotal: {:?}", paths.join(", "), started.elapsed());
    }
    let output = output?;
    let _ = std::io::stderr().write_all(output.printed().as_bytes());
    let result = outputs::write(args, format, &output, input.options.mode);
    // The process ends now, which frees a large tree sooner than dropping it would.
    std::mem::forget((input, output));
    result
}

fn limits(settings: &[String]) -> Result<Limits, Error> {
    let mut limits = Limits::default();
    for setting in settings {
        match setting.split_once('=').and_then(|(name, number)| Some((name, number.parse::<usize>().ok()?))) {
            Some(("depth", number)) => limits.depth = number,
            Some(("call-depth", number)) => limits.call_depth = number,
            Some(("alias-nodes", number)) => limits.alias_nodes = number,
            Some(("steps", number)) => limits.steps = number as u64,
            Some(("memory-bytes", number)) => limits.memory_bytes = number,
            Some(("output-bytes", number)) => limits.output_bytes = number,
            Some(("seconds", number)) => limits.time = std::time::Duration::from_secs(number as u64),
            _ => {
                return Err(Error::Usage(format!(
                    "--limit {setting}: expected NAME=NUMBER with a name that --help lists"
                )));
            }
        }
    }
    Ok(limits)
}
