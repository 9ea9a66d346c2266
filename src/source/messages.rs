//! Standard error. Every failure of the shadow reaches [`Failures`] or [`failed`].

use std::fmt::Display;
use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::model::text::{count, cut, printable};

const MAX_MESSAGE: usize = 3000;

/// Writes one line. A closed standard error is no reason to stop.
fn say(label: &str, message: impl Display) {
    let line = format!("{label}: {}\n", printable(&cut(&format!("{message:#}"), MAX_MESSAGE)));
    super::progress::aside(|| drop(std::io::stderr().write_all(line.as_bytes())));
}

/// A host may never read the pipe that it gave us, and waiting on that would stop us reading its input.
fn has_room() -> bool {
    let stderr = std::io::stderr();
    poll(&mut [PollFd::new(&stderr, PollFlags::OUT)], Some(&Timespec::default())) != Ok(0)
}

pub(crate) fn error(message: impl Display) {
    say("error", message);
}

pub(crate) fn warn(message: impl Display) {
    say("warning", message);
}

pub(crate) fn note(message: impl Display) {
    say("note", message);
}

/// Alerts search for these words, so they never change.
pub(crate) fn failed(cause: impl Display) {
    error(format_args!("shadow assessment failed: {cause:#}"));
}

/// Reports the failures of something that keeps running, without flooding: a burst, and then one a minute.
/// Clones share one allowance.
#[derive(Clone)]
pub(crate) struct Failures(Arc<Mutex<Allowance>>);

struct Allowance {
    burst: u32,
    left: u32,
    refilled: Instant,
    held_back: u64,
}

impl Allowance {
    const REFILL: Duration = Duration::from_mins(1);

    /// If a message may go out, how many were held back before it.
    fn take(&mut self) -> Option<u64> {
        let earned =
            u32::try_from(self.refilled.elapsed().as_secs() / Self::REFILL.as_secs()).unwrap_or(u32::MAX);
        if earned > 0 {
            (self.left, self.refilled) = (self.left.saturating_add(earned).min(self.burst), Instant::now());
        }
        if self.left == 0 || !has_room() {
            self.held_back += 1;
            return None;
        }
        self.left -= 1;
        Some(std::mem::take(&mut self.held_back))
    }
}

impl Failures {
    pub fn new(burst: u32) -> Self {
        Self(Arc::new(Mutex::new(Allowance { burst, left: burst, refilled: Instant::now(), held_back: 0 })))
    }

    /// Hands the message to `say`, unless too many came before it.
    pub fn limit(&self, say: fn(String), message: impl Display) {
        let held_back = super::quiet::lock(&self.0).take();
        match held_back {
            None => {}
            Some(0) => say(format!("{message:#}")),
            Some(others) => {
                say(format!("{message:#} (and {} since the last message)", count(others, "other")))
            }
        }
    }

    pub fn report(&self, cause: impl Display) {
        self.limit(failed, cause);
    }
}
