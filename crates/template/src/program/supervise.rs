//! Holding a child to the limits on time, memory and output.

use std::io::{self, Read};
use std::process::{Child, ExitStatus, Output};
use std::sync::Weak;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, ScopedJoinHandle};
use std::time::{Duration, Instant};

use davit_fetch::memory::{self, NoRoom, Peak};

use crate::Limits;

/// A child can touch only a few MiB more in this time.
const CHECK_EVERY: Duration = Duration::from_millis(4);
const MAX_STDERR_BYTES: u64 = 16 << 10;

pub(super) enum Stop {
    /// Which, as in `time limit of 60s`.
    Limit(String),
    NoRoom(NoRoom),
    Io(io::Error),
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

/// Kills and reaps the child on every way out.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// `file_bytes` is the size of the child's files, which counts against the shared budget along with the child.
pub(super) fn finish(
    child: Child,
    limits: &Limits,
    more_output: usize,
    wanted: &Weak<()>,
    file_bytes: usize,
) -> Result<Output, Stop> {
    let most_output = limits.output_bytes.saturating_add(more_output);
    let held = AtomicUsize::new(file_bytes);
    thread::scope(|scope| {
        let mut child = Running(child);
        let pipes = child.0.stdout.take().zip(child.0.stderr.take());
        let (stdout, mut stderr) = pipes.ok_or(io::Error::from(io::ErrorKind::BrokenPipe))?;
        // Past the limit the pipe closes, which ends the child.
        let stdout = thread::Builder::new()
            .spawn_scoped(scope, || head(Counted(stdout, &held), (most_output as u64).saturating_add(1)))?;
        let stderr = thread::Builder::new().spawn_scoped(scope, move || {
            let mut kept = head(&mut stderr, MAX_STDERR_BYTES)?;
            if io::copy(&mut stderr, &mut io::sink())? > 0 {
                // Half a secret would not be recognised as one.
                kept.truncate(kept.iter().rposition(u8::is_ascii_whitespace).unwrap_or_default());
            }
            Ok(kept)
        })?;
        let status = watch(child, limits, wanted, &held)?;
        let output = Output { status, stdout: joined(stdout)?, stderr: joined(stderr)? };
        if output.stdout.len() > most_output {
            return Err(Stop::Limit(format!("output limit of {} bytes", limits.output_bytes)));
        }
        Ok(output)
    })
}

/// `held` is what this process holds for the child: its files, and its output so far.
fn watch(mut child: Running, limits: &Limits, wanted: &Weak<()>, held: &AtomicUsize) -> Result<ExitStatus, Stop> {
    let start = Instant::now();
    loop {
        if let Some(status) = child.0.try_wait()? {
            return Ok(status);
        }
        if wanted.strong_count() == 0 {
            return Err(Stop::Io(io::ErrorKind::Interrupted.into()));
        }
        if start.elapsed() > limits.time {
            return Err(Stop::Limit(format!("time limit of {:?}", limits.time)));
        }
        let used = memory_bytes(child.0.id()).unwrap_or(0);
        if used > limits.memory_bytes {
            return Err(Stop::Limit(format!("memory limit of {} bytes", limits.memory_bytes)));
        }
        memory::reach(Peak::Child, used + held.load(Ordering::Relaxed)).map_err(Stop::NoRoom)?;
        thread::sleep(CHECK_EVERY);
    }
}

/// Measured, because an rlimit counts address space, of which Go reserves far more than it uses.
fn memory_bytes(pid: u32) -> Option<usize> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB"))?;
    kib.trim().parse::<usize>().ok()?.checked_mul(1024)
}

/// Adds what is read to a count.
struct Counted<'a, R>(R, &'a AtomicUsize);

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|count| _ = self.1.fetch_add(*count, Ordering::Relaxed))
    }
}

fn head(pipe: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    pipe.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn joined(reader: ScopedJoinHandle<'_, io::Result<Vec<u8>>>) -> io::Result<Vec<u8>> {
    reader.join().map_err(|_| io::Error::other("reading its output failed"))?
}
