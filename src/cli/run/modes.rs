//! How each mode runs the command, and which status it exits with.

use std::io::{self, ErrorKind};
use std::time::Duration;

use super::reporter::Reporter;
use crate::cli::messages;
use crate::cli::shield::{shadow_timeout, shielded};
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
    let standby = reporter.run.standby();
    match command.supervise(reporter.run.limits(), true, confinement, &standby) {
        Ok(ended) => {
            let is_allowed = reporter.conclude(Some(&ended));
            standby.dismiss();
            if is_allowed { pass_on(ended.status) } else { REFUSED }
        }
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
    let timeout = shadow_timeout(SHADOW_TIMEOUT);
    let verdict = AwaitedVerdict::new(request.context, [&*request.repo]);
    let unwatched = |why| {
        verdict.note_lost();
        unwatched(command, why)
    };
    let reporter = match shielded(timeout, unwatched, || Reporter::prepare(request, false)) {
        Ok(prepared) => prepared,
        Err(status) => return status,
    };
    verdict.expect_in(request.context);
    if reporter.run.lacks_its_log() {
        verdict.note_lost();
    }
    let standby = reporter.run.standby();
    let ended = match command.supervise(reporter.run.limits(), false, None, &standby) {
        Ok(ended) => Ok(ended),
        Err(NotStarted::Command(error)) => Err(cannot_run(command, &error)),
        Err(other) => return unwatched(other.into()),
    };
    let status = || {
        standby.dismiss();
        ended.as_ref().map_or_else(|status| *status, |ended| pass_on(ended.status))
    };
    let unjudged = |why| {
        messages::failed(why);
        verdict.note_lost();
        status()
    };
    shielded(timeout, unjudged, || reporter.conclude(ended.as_ref().ok()))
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
