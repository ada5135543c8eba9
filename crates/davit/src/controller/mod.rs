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
/// Unoptimised, a reconcile's nested futures outgrow tokio's 2 MiB. Only the pages that are used take memory.
const STACK_BYTES: usize = 16 << 20;

pub(crate) fn run(args: Args) -> crate::Outcome {
    start_logging(&args)?;
    // Freed pages go back at once. Otherwise a burst of renders leaves a peak that is a fifth higher.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
    // Renders have threads of their own. The rest mostly waits, and each further thread adds wake-ups and memory.
    let threads = (std::thread::available_parallelism()?.get() / 2).clamp(1, 4);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build()?;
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
