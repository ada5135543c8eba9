//! Running `helm`, `kustomize` and `cue` on a package's files, which are not trusted.

mod confine;
mod line;
mod report;
mod supervise;
mod workspace;

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::sync::{Arc, Weak};

use davit_fetch::memory::{self, Peak};
use davit_yaml::Value;

pub(crate) use self::line::Line;
pub(crate) use self::workspace::Workspace;
use crate::budget::Budget;
use crate::chain::{StepData, Tools};
use crate::{Error, ErrorKind, Limits};

/// About what a program takes to start. Without room for that, it is not started.
const STARTING_BYTES: usize = 16 << 20;

/// Where programs are found, and where they work.
#[derive(Clone)]
pub(crate) struct Host {
    pub(crate) program_dirs: Vec<PathBuf>,
    pub(crate) scratch_dir: PathBuf,
}

/// A program, with the files that it may see.
pub(crate) struct Program {
    name: &'static str,
    path: PathBuf,
    limits: Limits,
    /// Dead once the render is dropped.
    wanted: Weak<()>,
    pub(crate) workspace: Workspace,
}

/// One run of a program.
pub(crate) struct Call<'a> {
    pub(crate) args: &'a [String],
    pub(crate) env: &'a [(&'a str, &'a str)],
    /// Without one, the program can connect to nothing.
    pub(crate) line: Option<&'a Line>,
    /// The bytes that it prints beside what the output limit is for.
    pub(crate) more_output: usize,
}

pub(crate) struct Finished {
    output: Output,
    files_are_fenced: bool,
}

/// Does `job` on a worker. The workspace is removed when the job ends, however it does.
pub(crate) async fn with(
    name: &'static str,
    tools: &Tools,
    job: impl FnOnce(Program) -> Result<StepData, Error> + Send + 'static,
) -> Result<StepData, Error> {
    let render = Arc::new(());
    let (host, limits, wanted) = (tools.host.clone(), tools.limits.clone(), Arc::downgrade(&render));
    let start = move || {
        let path = host.find(name)?;
        let workspace = Workspace::new(&host.scratch_dir, &limits)?;
        job(Program { name, path, limits, wanted, workspace })
    };
    tools.workers.run(start).await
}

impl Host {
    fn find(&self, name: &str) -> Result<PathBuf, Error> {
        let runnable =
            |path: &PathBuf| path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
        let found = self.program_dirs.iter().filter_map(|dir| dir.join(name).canonicalize().ok()).find(runnable);
        found.ok_or_else(|| {
            Error::new(ErrorKind::Program, format!("the program `{name}` is not installed where davit runs"))
        })
    }
}

impl Program {
    pub(crate) fn limits(&self) -> &Limits {
        &self.limits
    }

    /// Runs it among the workspace's files, and gives the documents that it prints, without the null ones.
    pub(crate) fn run(&self, args: &[String], state: &mut StepData) -> Result<Vec<Value>, Error> {
        let (output, warnings) = self.outcome(self.execute(Call::of(args))?, state)?;
        state.log(&warnings);
        self.documents(&output)
    }

    pub(crate) fn execute(&self, call: Call<'_>) -> Result<Finished, Error> {
        let Self { name, path, limits, wanted, workspace } = self;
        let cannot_run = |error| Error::new(ErrorKind::Program, format!("the program `{name}` cannot run: {error}"));
        let mut command = Command::new(path);
        command.args(call.args).current_dir(workspace.files_dir()).env_clear().envs(call.env.iter().copied());
        // Without a home, helm would look for plugins among the package's files.
        command.env("HOME", workspace.home_dir()).env("TMPDIR", workspace.home_dir()).env("CUE_REGISTRY", "none");
        // Go collects garbage harder near this size, so that only memory in use meets the limit.
        command.env("GOMEMLIMIT", (limits.memory_bytes / 4 * 3).to_string()).env("GOMAXPROCS", "2");
        let stdin = call.line.map_or(Ok(Stdio::null()), Line::stdin).map_err(cannot_run)?;
        command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped());

        memory::reach(Peak::Child, workspace.bytes() + STARTING_BYTES)?;
        let confined = confine::spawn(&mut command, path, workspace.root(), call.line.is_some()).map_err(cannot_run)?;
        let output = supervise::finish(confined.child, limits, call.more_output, wanted, workspace.bytes());
        let output = output.map_err(|stop| match stop {
            supervise::Stop::Limit(limit) => Error::new(ErrorKind::Limit, format!("{name} exceeded the {limit}")),
            supervise::Stop::NoRoom(error) => error.into(),
            supervise::Stop::Io(error) => cannot_run(error),
        })?;
        Ok(Finished { output, files_are_fenced: confined.files_are_fenced })
    }

    /// What a run that succeeded printed, and its warnings.
    pub(crate) fn outcome(&self, finished: Finished, state: &StepData) -> Result<(Vec<u8>, String), Error> {
        let (name, Finished { output, files_are_fenced }) = (self.name, finished);
        let said = self.workspace.with_users_names(&String::from_utf8_lossy(&output.stderr));
        let mut said = self.without_secrets(&report::without_verdict(&said), state);
        if !output.status.success() {
            return Err(Error::invalid(report::failure(&said).unwrap_or_else(|| format!("{name}: {}", output.status))));
        }
        if !files_are_fenced {
            said = format!("warning: without Landlock in the kernel, {name} can read the controller's files\n{said}");
        }
        Ok((output.stdout, said))
    }

    pub(crate) fn without_secrets(&self, message: &str, state: &StepData) -> String {
        report::without_secrets(message, self.workspace.public_texts(), &state.secrecy)
    }

    /// Leaves out the null ones.
    pub(crate) fn documents(&self, output: &[u8]) -> Result<Vec<Value>, Error> {
        let documents = Budget::new(&self.limits).read_yaml(output);
        let mut documents = documents.map_err(|error| error.within(format!("the output of {}", self.name)))?;
        documents.retain(|document| !document.is_null());
        Ok(documents)
    }
}

impl<'a> Call<'a> {
    pub(crate) fn of(args: &'a [String]) -> Self {
        Self { args, env: &[], line: None, more_output: 0 }
    }
}

impl Finished {
    /// Whether the program printed `text`.
    pub(crate) fn mentions(&self, text: &str) -> bool {
        let finder = memchr::memmem::Finder::new(text);
        finder.find(&self.output.stdout).or_else(|| finder.find(&self.output.stderr)).is_some()
    }
}
