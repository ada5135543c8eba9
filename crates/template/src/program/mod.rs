//! Running `helm`, `kustomize` and `cue` on a package's files, which are not trusted.

mod confine;
mod report;
mod supervise;
mod workspace;

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Arc, Weak};

use davit_fetch::memory::{self, Peak};
use davit_yaml::Value;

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
        let Self { name, path, limits, wanted, workspace } = self;
        let mut command = Command::new(path);
        command.args(args).current_dir(workspace.files_dir()).env_clear();
        // Without a home, helm would look for plugins among the package's files.
        command.env("HOME", workspace.home_dir()).env("TMPDIR", workspace.home_dir()).env("CUE_REGISTRY", "none");
        // Go collects garbage harder near this size, so that only memory in use meets the limit.
        command.env("GOMEMLIMIT", (limits.memory_bytes / 4 * 3).to_string()).env("GOMAXPROCS", "2");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());

        let cannot_run = |error| Error::new(ErrorKind::Program, format!("the program `{name}` cannot run: {error}"));
        memory::reach(Peak::Child, workspace.bytes() + STARTING_BYTES)?;
        let confined = confine::spawn(&mut command, path, workspace.root()).map_err(cannot_run)?;
        let output =
            supervise::finish(confined.child, limits, wanted, workspace.bytes()).map_err(|stop| match stop {
                supervise::Stop::Limit(limit) => Error::new(ErrorKind::Limit, format!("{name} exceeded the {limit}")),
                supervise::Stop::NoRoom(error) => error.into(),
                supervise::Stop::Io(error) => cannot_run(error),
            })?;

        let said = workspace.with_users_names(&String::from_utf8_lossy(&output.stderr));
        let said = report::without_secrets(&said, workspace.public_texts(), &state.secrecy);
        if !output.status.success() {
            return Err(Error::invalid(report::failure(&said).unwrap_or_else(|| format!("{name}: {}", output.status))));
        }
        if !confined.files_are_fenced {
            state.log(&format!("warning: without Landlock in the kernel, {name} can read the controller's files"));
        }
        state.log(&said);
        let documents = Budget::new(limits).read_yaml(&output.stdout);
        let mut documents = documents.map_err(|error| error.within(format!("the output of {name}")))?;
        documents.retain(|document| !document.is_null());
        Ok(documents)
    }
}
