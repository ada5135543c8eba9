//! Starting a child that has no network, and no files but its own.

use std::io;
use std::path::Path;
use std::process::{Child, Command};

pub(super) struct Confined {
    pub(super) child: Child,
    /// False where the kernel cannot do it.
    pub(super) files_are_fenced: bool,
}

/// Landlock and seccomp bind one thread and its children for good, so a thread is spent on this. That needs no
/// privilege, and no code between fork and exec.
pub(super) fn spawn(command: &mut Command, program: &Path, workspace: &Path) -> io::Result<Confined> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, || {
            let files_are_fenced = restrict_this_thread(program, workspace).map_err(io::Error::other)?;
            Ok(Confined { child: command.spawn()?, files_are_fenced })
        })?;
        thread.join().map_err(|_| io::Error::other("confining it failed"))?
    })
}

#[cfg(target_os = "linux")]
fn restrict_this_thread(program: &Path, workspace: &Path) -> Result<bool, Box<dyn std::error::Error + Send + Sync>> {
    use landlock::{
        ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, path_beneath_rules,
    };
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

    /// For a program that is linked dynamically, and for dates in templates.
    const SYSTEM_FILES: [&str; 6] =
        ["/lib", "/lib64", "/usr/lib", "/usr/lib64", "/etc/ld.so.cache", "/usr/share/zoneinfo"];

    let (read, all) = (AccessFs::from_read(ABI::V3), AccessFs::from_all(ABI::V3));
    let status = Ruleset::default()
        .handle_access(all)?
        .create()?
        .add_rules(path_beneath_rules(SYSTEM_FILES.map(Path::new).into_iter().chain([program]), read))?
        .add_rules(path_beneath_rules([workspace, Path::new("/dev/null")], all & !AccessFs::Execute))?
        .restrict_self()?;

    let (sockets, refuse) = ([(libc::SYS_socket, Vec::new())], SeccompAction::Errno(libc::EACCES.unsigned_abs()));
    let filter = SeccompFilter::new(sockets.into(), SeccompAction::Allow, refuse, std::env::consts::ARCH.try_into()?)?;
    seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?;
    Ok(status.ruleset != RulesetStatus::NotEnforced)
}

#[cfg(not(target_os = "linux"))]
fn restrict_this_thread(_program: &Path, _workspace: &Path) -> io::Result<bool> {
    Ok(false)
}
