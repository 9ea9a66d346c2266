//! Supervised runs: pre-flight, snapshot, run and audit. The two modes differ in what they do with the verdict.

pub(crate) mod declared;
mod lock;
pub(crate) mod preflight;
mod report;
mod stages;

use std::io::{self, ErrorKind};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow};

use self::declared::Declared;
use self::stages::Run;
use crate::cli::messages;
use crate::ops::context::Context;
use crate::process::supervise::{Job, NotStarted, pass_on, watchdog};

/// As `env`, `timeout` and `docker run` use it: the wrapper's own no.
const REFUSED: u8 = 125;
/// How long the shadow may hold up the command's start, and then its status.
const SHADOW_PATIENCE: Duration = Duration::from_mins(1);

pub(crate) struct Request<'a> {
    pub repo: PathBuf,
    pub binding: Option<String>,
    pub report: Option<PathBuf>,
    /// Within `repo`.
    pub context: &'a Context,
    /// Reads the scope. It is called here so that its failures are the run's.
    pub declare: &'a dyn Fn() -> Result<Declared>,
}

/// Gives the status to exit with.
pub(crate) fn enforce(request: &Request<'_>, job: &Job) -> u8 {
    let run = Run::prepare(request, true);
    if run.may_not_start() {
        let _ = run.conclude(None);
        return REFUSED;
    }
    match job.supervise(run.limits(), true) {
        Ok(ended) if run.conclude(Some(&ended)) => pass_on(ended.status),
        Ok(_) => REFUSED,
        Err(not_started) => {
            let _ = run.conclude(None);
            match not_started {
                NotStarted::Command(error) => cannot_run(job, &error),
                other => {
                    messages::error(other);
                    REFUSED
                }
            }
        }
    }
}

/// Gives the command's status, whatever else happens.
pub(crate) fn shadow(request: &Request<'_>, job: &Job) -> u8 {
    let unwatched = |why| unwatched(job, why);
    let run = match shielded(unwatched, || Run::prepare(request, false)) {
        Ok(run) => run,
        Err(status) => return status,
    };
    let ended = match job.supervise(run.limits(), false) {
        Ok(ended) => Ok(ended),
        Err(NotStarted::Command(error)) => Err(cannot_run(job, &error)),
        Err(other) => return unwatched(other.into()),
    };
    let status = || ended.as_ref().map_or_else(|status| *status, |ended| pass_on(ended.status));
    let unjudged = |why| {
        messages::failed(why);
        status()
    };
    shielded(unjudged, || run.conclude(ended.as_ref().ok())).map_or_else(|status| status, |_| status())
}

/// Becomes the command. Returns only if that cannot be started.
pub(crate) fn unwatched(job: &Job, why: anyhow::Error) -> u8 {
    messages::failed(format_args!("{why:#}; the command runs unwatched"));
    cannot_run(job, &job.exec())
}

/// If `work` panics or hangs, `instead` takes over and gives the status to exit with.
fn shielded<T>(instead: impl Fn(anyhow::Error) -> u8 + Sync, work: impl FnOnce() -> T) -> Result<T, u8> {
    let give_up = || std::process::exit(instead(anyhow!("it took over a minute")).into());
    watchdog::within(SHADOW_PATIENCE, give_up, || catch_unwind(AssertUnwindSafe(work)))
        .map_err(|_| instead(anyhow!("it crashed; please report this")))
}

/// The status that a shell would give.
fn cannot_run(job: &Job, error: &io::Error) -> u8 {
    messages::error(format_args!("cannot run {}: {error}", job.program()));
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
