//! How each mode runs the command, and which status it exits with.

use std::io::{self, ErrorKind};
use std::time::Duration;

use super::reporter::Reporter;
use crate::cli::messages;
use crate::cli::shield::shielded;
use crate::ops::boundary_log::AwaitedVerdict;
use crate::ops::run::Request;
use crate::process::supervise::{NotStarted, UserCommand, pass_on};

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
    let verdict = AwaitedVerdict::default();
    let unwatched = |why| {
        verdict.note_lost();
        unwatched(command, why)
    };
    let prepare = || {
        verdict.find_log(request.context);
        Reporter::prepare(request, false)
    };
    let reporter = match shielded(SHADOW_TIMEOUT, unwatched, prepare) {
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
        verdict.note_lost();
        status()
    };
    shielded(SHADOW_TIMEOUT, unjudged, || reporter.conclude(ended.as_ref().ok()))
        .map_or_else(|status| status, |_| status())
}

/// Replaces this process with the command. Returns only if that cannot be started.
pub(crate) fn unwatched(command: &UserCommand, why: anyhow::Error) -> u8 {
    messages::failed(format_args!("{why:#}; the command runs unwatched"));
    cannot_run(command, &command.exec())
}

/// The status that a shell would give.
fn cannot_run(command: &UserCommand, error: &io::Error) -> u8 {
    messages::error(format_args!("cannot run {}: {error}", command.program()));
    if error.kind() == ErrorKind::NotFound { 127 } else { 126 }
}
