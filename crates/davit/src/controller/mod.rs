//! `davit controller`.

mod args;

use std::io::IsTerminal;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

pub(crate) use self::args::Args;
use self::args::LogFormat;

/// How long a render that is under way may hold up the exit.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(1);

pub(crate) fn run(args: Args) -> crate::Outcome {
    start_logging(&args)?;
    // Renders have threads of their own. The rest mostly waits, and each further thread adds wake-ups and memory.
    let threads = (std::thread::available_parallelism()?.get() / 2).clamp(1, 4);
    share_heaps(threads);
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
    let outcome = runtime.block_on(async {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let stop = async {
            tokio::select! {
                _ = terminate.recv() => tracing::info!("stopping on SIGTERM"),
                _ = interrupt.recv() => tracing::info!("stopping on SIGINT"),
            }
        };
        Ok(davit_controller::run(args.settings(), stop).await?)
    });
    runtime.shutdown_timeout(SHUTDOWN_GRACE);
    outcome
}

/// glibc otherwise gives each thread a heap of its own, and keeps each at its peak: twice the memory.
#[allow(unsafe_code, reason = "the only other way to set this is a variable, before the process starts")]
fn share_heaps(#[cfg_attr(not(target_env = "gnu"), allow(unused_variables))] count: usize) {
    // SAFETY: mallopt takes two integers, and no other thread runs yet.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, count as i32);
    }
}

fn start_logging(args: &Args) -> crate::Outcome {
    // Libraries stay silent, as some log the bodies of replies, which can hold Secrets.
    let filter = EnvFilter::try_new(format!("davit={}", args.log_level))?;
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).with_target(false);
    match args.log_format {
        LogFormat::Text => {
            logs.with_ansi(std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none()).init()
        }
        LogFormat::Json => logs.json().flatten_event(true).with_span_list(false).init(),
    }
    Ok(())
}
