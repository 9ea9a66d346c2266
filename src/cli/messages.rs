//! Standard error.

use std::fmt::Display;
use std::io::Write;

use crate::diagnostics::{Diagnostic, Diagnostics, Handler, Progress, stderr_has_room};

struct StandardError;

impl Handler for StandardError {
    /// A closed standard error is no reason to stop.
    fn handle(&self, diagnostic: Diagnostic) {
        // GitHub's runner takes `##[` for the start of a command, anywhere in a line, and a path may hold it.
        let line = format!("{diagnostic}\n").replace("##[", r"##\[");
        super::progress::aside(|| drop(std::io::stderr().write_all(line.as_bytes())));
    }

    fn has_room(&self) -> bool {
        stderr_has_room()
    }

    fn progress(&self, total: u64) -> Progress {
        let mut bar = super::progress::DelayedBar::new(total);
        Box::new(move |steps| bar.advance(steps))
    }
}

pub(crate) fn diagnostics() -> Diagnostics {
    Diagnostics::new(StandardError)
}

pub(crate) fn error(message: impl Display) {
    diagnostics().error(message);
}

pub(crate) fn warn(message: impl Display) {
    diagnostics().warn(message);
}

pub(crate) fn note(message: impl Display) {
    diagnostics().note(message);
}

pub(crate) fn failed(cause: impl Display) {
    diagnostics().failed(cause);
}
