//! Standard error.

use std::fmt::Display;
use std::io::Write;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::diagnostics::{Diagnostic, Diagnostics, Handler};

struct StandardError;

impl Handler for StandardError {
    /// A closed standard error is no reason to stop.
    fn handle(&self, diagnostic: Diagnostic) {
        let line = format!("{diagnostic}\n");
        super::progress::aside(|| drop(std::io::stderr().write_all(line.as_bytes())));
    }

    /// A host may never read the pipe that it gave us, and waiting on that would stop us reading its input.
    fn has_room(&self) -> bool {
        let stderr = std::io::stderr();
        poll(&mut [PollFd::new(&stderr, PollFlags::OUT)], Some(&Timespec::default())) != Ok(0)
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
