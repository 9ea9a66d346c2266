//! A progress bar for work that turns out to be long. It shows only on a terminal.

use std::io::IsTerminal;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use crate::panic_guard::lock;

/// Work that ends sooner shows nothing.
const DELAY: Duration = Duration::from_millis(500);

static SHOWN: Mutex<Option<ProgressBar>> = Mutex::new(None);

pub(crate) struct DelayedBar {
    /// `None` if it is never to be shown.
    started: Option<Instant>,
    total: u64,
    done: u64,
    bar: Option<ProgressBar>,
}

impl DelayedBar {
    /// Without a `total`, it only shows that the work goes on.
    pub fn new(total: u64) -> Self {
        Self { started: std::io::stderr().is_terminal().then(Instant::now), total, done: 0, bar: None }
    }

    pub fn advance(&mut self, by: usize) {
        let Some(started) = self.started else { return };
        self.done += by as u64;
        if self.bar.is_none() && started.elapsed() >= DELAY {
            let template = if self.total > 0 { "{wide_bar} {percent}%" } else { "{spinner} working" };
            let style =
                ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
            self.bar = Some(ProgressBar::new(self.total).with_style(style));
            lock(&SHOWN).clone_from(&self.bar);
        }
        if let Some(bar) = &self.bar {
            bar.set_position(self.done);
        }
    }
}

impl Drop for DelayedBar {
    fn drop(&mut self) {
        if let Some(bar) = &self.bar {
            *lock(&SHOWN) = None;
            bar.finish_and_clear();
        }
    }
}

/// Takes the bar off the screen while a message is written.
pub(crate) fn aside(write: impl FnOnce()) {
    let shown = lock(&SHOWN).clone();
    match shown {
        Some(bar) => bar.suspend(write),
        None => write(),
    }
}
