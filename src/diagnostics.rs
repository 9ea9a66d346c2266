//! What an operation has to say besides its result. The caller decides where it goes.

use std::fmt::{self, Display};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::model::text::{count, cut, printable};

pub(crate) const MAX_MESSAGE: usize = 3000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Level {
    /// The shadow itself failed.
    Failure,
    Error,
    Warning,
    Note,
}

/// One line for a person. It has no control characters.
pub(crate) struct Diagnostic {
    pub level: Level,
    pub message: String,
}

impl Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let label = match self.level {
            // Alerts search for these words, so they never change.
            Level::Failure => "error: shadow assessment failed",
            Level::Error => "error",
            Level::Warning => "warning",
            Level::Note => "note",
        };
        write!(f, "{label}: {}", self.message)
    }
}

/// Takes the number of steps that were just done. Dropping it ends the work.
pub(crate) type Progress = Box<dyn FnMut(usize)>;

fn no_progress() -> Progress {
    Box::new(drop)
}

/// False if standard error is a full pipe. A host may never read the pipe that it gave us.
pub(crate) fn stderr_has_room() -> bool {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    let stderr = std::io::stderr();
    poll(&mut [PollFd::new(&stderr, PollFlags::OUT)], Some(&Timespec::default())) != Ok(0)
}

/// Where diagnostics end up.
pub(crate) trait Handler: Send + Sync {
    fn handle(&self, diagnostic: Diagnostic);

    /// False if `handle` would block. Rate-limited diagnostics are then held back.
    fn has_room(&self) -> bool {
        true
    }

    /// Long work begins, with this many steps, or zero if that is not known.
    fn progress(&self, _total: u64) -> Progress {
        no_progress()
    }
}

/// A handle to the [`Handler`], which operations pass around.
#[derive(Clone)]
pub(crate) struct Diagnostics(Arc<dyn Handler>);

impl Diagnostics {
    pub fn new(handler: impl Handler + 'static) -> Self {
        Self(Arc::new(handler))
    }

    pub fn say(&self, level: Level, message: impl Display) {
        let message = printable(&cut(&format!("{message:#}"), MAX_MESSAGE)).to_string();
        self.0.handle(Diagnostic { level, message });
    }

    pub fn failed(&self, cause: impl Display) {
        self.say(Level::Failure, cause);
    }

    /// A failure of `assess` itself, which is the shadow's only if it does not enforce.
    pub fn failed_while(&self, enforcing: bool, cause: impl Display) {
        self.say(if enforcing { Level::Error } else { Level::Failure }, cause);
    }

    pub fn error(&self, message: impl Display) {
        self.say(Level::Error, message);
    }

    pub fn warn(&self, message: impl Display) {
        self.say(Level::Warning, message);
    }

    pub fn note(&self, message: impl Display) {
        self.say(Level::Note, message);
    }

    /// `total` is the number of steps, or zero if that is not known. With `None`, nothing is shown.
    pub fn progress(&self, total: Option<u64>) -> Progress {
        total.map_or_else(no_progress, |total| self.0.progress(total))
    }

    /// For something that keeps running: `burst` diagnostics, and then one a minute.
    pub fn limited(&self, burst: u32) -> RateLimited {
        let allowance = Allowance { burst, left: burst, refilled: Instant::now(), held_back: 0 };
        RateLimited { diagnostics: self.clone(), allowance: Arc::new(Mutex::new(allowance)) }
    }
}

/// Clones share one allowance.
#[derive(Clone)]
pub(crate) struct RateLimited {
    diagnostics: Diagnostics,
    allowance: Arc<Mutex<Allowance>>,
}

impl RateLimited {
    pub fn say(&self, level: Level, message: impl Display) {
        let held_back = self
            .allowance
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take(|| self.diagnostics.0.has_room());
        match held_back {
            None => {}
            Some(0) => self.diagnostics.say(level, message),
            Some(others) => self.diagnostics.say(
                level,
                format_args!("{message:#} (and {} since the last message)", count(others, "other")),
            ),
        }
    }

    pub fn failed(&self, cause: impl Display) {
        self.say(Level::Failure, cause);
    }
}

struct Allowance {
    burst: u32,
    left: u32,
    refilled: Instant,
    held_back: u64,
}

impl Allowance {
    const REFILL: Duration = Duration::from_mins(1);

    /// If a message may go out, how many were held back before it.
    fn take(&mut self, has_room: impl FnOnce() -> bool) -> Option<u64> {
        let earned =
            u32::try_from(self.refilled.elapsed().as_secs() / Self::REFILL.as_secs()).unwrap_or(u32::MAX);
        if earned > 0 {
            self.left = self.left.saturating_add(earned).min(self.burst);
            self.refilled = Instant::now();
        }
        if self.left == 0 || !has_room() {
            self.held_back += 1;
            return None;
        }
        self.left -= 1;
        Some(std::mem::take(&mut self.held_back))
    }
}
