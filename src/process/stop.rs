//! Noticing SIGINT and SIGTERM. Only commands install this: the library leaves its host's signals alone.

use std::sync::atomic::{AtomicI32, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

/// How often loops that wait look at [`requested`].
pub(crate) const POLL: Duration = Duration::from_millis(20);

static SIGNAL: AtomicI32 = AtomicI32::new(0);

/// On SIGTERM or SIGINT, sets [`requested`] and calls `then` on a thread of its own.
/// `then` should end the process, since the main thread may be blocked on its input.
pub(crate) fn on_signal(then: impl FnOnce() + Send + 'static) -> Result<()> {
    let mut signals = Signals::new([SIGTERM, SIGINT]).context("cannot listen for signals")?;
    let listen = move || {
        if let Some(signal) = signals.forever().next() {
            SIGNAL.store(signal, Ordering::Relaxed);
            then();
        }
    };
    std::thread::Builder::new().spawn(listen).map(drop).context("cannot start a thread")
}

pub(crate) fn requested() -> bool {
    SIGNAL.load(Ordering::Relaxed) != 0
}

/// If a signal came, dies of it, so that a calling shell sees why.
pub(crate) fn obey() {
    if requested() {
        let _ = signal_hook::low_level::emulate_default_handler(SIGNAL.load(Ordering::Relaxed));
    }
}

/// Sleeps for `span` after `from`, or until a stop is requested.
pub(crate) fn sleep(from: Instant, span: Duration) {
    while !requested() && from.elapsed() < span {
        std::thread::sleep(span.saturating_sub(from.elapsed()).min(5 * POLL));
    }
}
