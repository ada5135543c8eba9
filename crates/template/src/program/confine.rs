//! Starting a child that has no network but its [line](super::line), and no files but its own.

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
pub(super) fn spawn(command: &mut Command, program: &Path, workspace: &Path, has_line: bool) -> io::Result<Confined> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, || {
            let files_are_fenced = fence_files(program, workspace).map_err(io::Error::other)?;
            fence_network(has_line).map_err(io::Error::other)?;
            Ok(Confined { child: command.spawn()?, files_are_fenced })
        })?;
        thread.join().map_err(|_| io::Error::other("confining it failed"))?
    })
}

#[cfg(target_os = "linux")]
fn fence_files(program: &Path, workspace: &Path) -> Result<bool, Box<dyn std::error::Error + Send + Sync>> {
    use landlock::{
        ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, path_beneath_rules,
    };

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
    Ok(status.ruleset != RulesetStatus::NotEnforced)
}

/// The kernel never makes or connects a socket for the child, so this needs none of Landlock's network rules.
///
/// A call that seccomp fails with error 0 returns 0. So a child with a line that asks for a TCP socket is told that it
/// has number 0, its standard input, and that connecting, polling and closing that have succeeded.
#[cfg(target_os = "linux")]
fn fence_network(has_line: bool) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    use seccompiler::SeccompCmpOp::{Eq, MaskedEq};
    use seccompiler::{
        BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule, apply_filter,
    };

    /// The bits of a socket's type that are no flags.
    const TYPE: u64 = 0xf;

    let argument = |index, comparison, value: i32| {
        SeccompCondition::new(index, SeccompCmpArgLen::Dword, comparison, value.unsigned_abs().into())
    };
    let when = |conditions| SeccompRule::new(conditions).map(|rule| vec![rule]);
    let refused = vec![
        (libc::SYS_socket, Vec::new()),
        (libc::SYS_connect, Vec::new()),
        // A ring can make sockets too, and a pair for datagrams can send to any local name.
        (libc::SYS_io_uring_setup, Vec::new()),
        (libc::SYS_socketpair, when(vec![argument(1, MaskedEq(TYPE & !1), libc::SOCK_DGRAM)?])?),
    ];
    let faked = vec![
        (
            libc::SYS_socket,
            when(vec![argument(0, Eq, libc::AF_INET)?, argument(1, MaskedEq(TYPE), libc::SOCK_STREAM)?])?,
        ),
        (libc::SYS_connect, when(vec![argument(0, Eq, 0)?])?),
        (libc::SYS_epoll_ctl, when(vec![argument(2, Eq, 0)?])?),
        (libc::SYS_close, when(vec![argument(0, Eq, 0)?])?),
    ];
    // Where both filters give an error, that of the later one counts.
    for (rules, error) in [(refused, libc::EACCES)].into_iter().chain(has_line.then_some((faked, 0))) {
        let (action, arch) = (SeccompAction::Errno(error.unsigned_abs()), std::env::consts::ARCH.try_into()?);
        let filter = SeccompFilter::new(rules.into_iter().collect(), SeccompAction::Allow, action, arch)?;
        apply_filter(&BpfProgram::try_from(filter)?)?;
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn fence_files(_program: &Path, _workspace: &Path) -> io::Result<bool> {
    Ok(false)
}

#[cfg(not(target_os = "linux"))]
fn fence_network(_has_line: bool) -> io::Result<()> {
    Ok(())
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::net::{TcpListener, TcpStream, UdpSocket};
    use std::os::unix::net::{UnixDatagram, UnixListener, UnixStream};

    use super::*;

    #[test]
    fn no_socket_leads_anywhere_but_to_the_line() {
        let (listener, dir) = (TcpListener::bind("127.0.0.1:0").unwrap(), tempfile::tempdir().unwrap());
        let (address, path) = (listener.local_addr().unwrap(), dir.path().join("socket"));
        let _local = UnixListener::bind(&path).unwrap();
        for has_line in [false, true] {
            let confined = || {
                fence_network(has_line).unwrap();
                let number = TcpStream::connect(address).ok().map(std::os::fd::IntoRawFd::into_raw_fd);
                assert_eq!(number, has_line.then_some(0));
                assert!(UdpSocket::bind("127.0.0.1:0").is_err() && UnixDatagram::pair().is_err());
                assert!(UnixStream::connect(&path).is_err());
            };
            std::thread::scope(|scope| scope.spawn(confined).join().unwrap());
        }
        listener.set_nonblocking(true).unwrap();
        assert!(listener.accept().is_err());
    }
}
