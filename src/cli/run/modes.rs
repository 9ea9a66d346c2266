//! How each mode runs the command, and which status it exits with.

use std::io::{self, ErrorKind};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use anyhow::anyhow;

use super::reporter::Reporter;
use crate::cli::messages;
use crate::ops::run::Request;
use crate::process::supervise::{NotStarted, UserCommand, pass_on, watchdog};

/// The status with which `env`, `timeout` and `docker run` also say that the wrapper failed, not the command.
const REFUSED: u8 = 125;
/// How long the shadow may hold up the command's start, and then its status.
const SHADOW_TIMEOUT: Duration = Duration::from_mins(1);

/// Gives the status to exit with.
pub(super) fn enforce(request: &Request<'_>, command: &UserCommand) -> u8 {
    let reporter = Reporter::prepare(request, true);
    if reporter.run.may_not_start() {
        reporter.conclude(None);
        return REFUSED;
    }
    reporter.announce_fence();
    let confinement = reporter.run.fence.as_ref().map(|fence| &fence.confinement);
    match command.supervise(reporter.run.limits(), true, confinement) {
        Ok(ended) if reporter.conclude(Some(&ended)) => pass_on(ended.status),
        Ok(_) => REFUSED,
        Err(not_started) => {
            reporter.conclude(None);
            match not_started {
                NotStarted::Command(error) => cannot_run(command, &error),
                other => {
                    messages::error(other);
                    REFUSED
                }
            }
        }
    }
}

/// Gives the command's status, whatever else happens.
pub(super) fn shadow(request: &Request<'_>, command: &UserCommand) -> u8 {
    let unwatched = |why| unwatched(command, why);
    let reporter = match shielded(unwatched, || Reporter::prepare(request, false)) {
        Ok(prepared) => prepared,
        Err(status) => return status,
    };
    let ended = match command.supervise(reporter.run.limits(), false, None) {
        Ok(ended) => Ok(ended),
        Err(NotStarted::Command(error)) => Err(cannot_run(command, &error)),
        Err(other) => return unwatched(other.into()),
    };
    let status = || ended.as_ref().map_or_else(|status| *status, |ended| pass_on(ended.status));
    let unjudged = |why| {
        messages::failed(why);
        status()
    };
    shielded(unjudged, || reporter.conclude(ended.as_ref().ok())).map_or_else(|status| status, |_| status())
}

/// Replaces this process with the command. Returns only if that cannot be started.
pub(crate) fn unwatched(command: &UserCommand, why: anyhow::Error) -> u8 {
    messages::failed(format_args!("{why:#}; the command runs unwatched"));
    cannot_run(command, &command.exec())
}

/// If `work` panics or hangs, `instead` takes over and gives the status to exit with.
fn shielded<T>(instead: impl Fn(anyhow::Error) -> u8 + Sync, work: impl FnOnce() -> T) -> Result<T, u8> {
    let give_up = || std::process::exit(instead(anyhow!("it took over a minute")).into());
    watchdog::within(SHADOW_TIMEOUT, give_up, || catch_unwind(AssertUnwindSafe(work)))
        .map_err(|_| instead(anyhow!("it crashed; please report this")))
}

/// The status that a shell would give.
fn cannot_run(command: &UserCommand, error: &io::Error) -> u8 {
    messages::error(format_args!("cannot run {}: {error}", command.program()));
    if error.kind() == ErrorKind::NotFound { 127 } else { 126 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_in_the_shadow_hands_over() {
        assert_eq!(shielded(|_| 3, || panic!("a bug")), Err::<(), _>(3));
        assert_eq!(shielded(|_| 3, || "done"), Ok("done"));
    }
}
