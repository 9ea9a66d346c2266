//! Telling the user how a run ended: on standard error, and in the JSON report.

use std::fs;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::channel;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::cli::annotations::Annotations;
use crate::cli::{messages, render};
use crate::disk::draft::replace;
use crate::input::log_files::refuse_a_log;
use crate::ops::audit::Audit;
use crate::ops::run::fence::Fence;
use crate::ops::run::report::{BoundaryReport, Refusal, RunReport};
use crate::ops::run::{Request, SupervisedRun};
use crate::process::supervise::Ended;

/// Standard error gets a summary of many paths. This option gives them all.
const OPTION: &str = "--report";
/// How long a pipe may take to find a reader, and to be read.
const READER_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Reporter {
    pub run: SupervisedRun,
    suggest: Option<PathBuf>,
    path: Option<PathBuf>,
    /// Before the run, the path was a link, pipe or device, so it is written through. Anything else is replaced,
    /// so that a link which the command puts there is not followed.
    is_special: bool,
    annotates: bool,
}

impl Reporter {
    /// Prepares the run, and shows the warnings about its scope.
    pub fn prepare(request: &Request<'_>, enforce: bool) -> Self {
        let run = SupervisedRun::prepare(request, enforce);
        let path = request.report.clone();
        let is_special = path.as_ref().is_some_and(|it| it.symlink_metadata().is_ok_and(|it| !it.is_file()));
        let suggest = request.suggest.clone();
        let reporter = Self { run, suggest, path, is_special, annotates: request.annotates };
        if reporter.speaks() {
            reporter.run.warnings().iter().for_each(messages::warn);
        }
        reporter
    }

    pub fn announce_fence(&self) {
        let Some(Fence { terms, .. }) = &self.run.fence else { return };
        messages::note(format_args!("prevented: any write outside $TMPDIR, {}", terms.writable.join(", ")));
        messages::note(format_args!("only found afterwards: {}", terms.only_found.join(", ")));
    }

    fn suggest(&self, file: &Path, audit: Option<&Audit<'_>>, ended: Option<&Ended>) -> Result<()> {
        let text = self.run.suggest(file, audit, ended)?;
        if file == "-" {
            return Ok(io::stdout().write_all(text.as_bytes())?);
        }
        self.run.write_suggestion(file, &text)?;
        messages::note(format_args!(
            "wrote {}; review it, commit it, and run with --manifest",
            file.display()
        ));
        Ok(())
    }

    /// The kernel tells only the command what it refused.
    fn hint_at_fence(&self, ended: Option<&Ended>) {
        let has_failed = ended.is_some_and(|ended| !ended.status.success() && !ended.interrupted);
        let Some(Fence { terms, .. }) = self.run.fence.as_ref().filter(|_| has_failed) else { return };
        let inside = if terms.scope_prevented { " To open the whole worktree, allow its root." } else { "" };
        messages::note(format_args!(
            "the command failed while confined to $TMPDIR, {}. If it said \"Permission denied\", EACCES or \"Invalid \
             cross-device link\", allow that folder with --allow-outside or a manifest's allowed_outside; a cache \
             such as ~/.npm, ~/.cache or ~/.cargo is the usual one.{inside}",
            terms.writable.join(", ")
        ));
    }

    /// Concludes, reports and logs the run. Returns whether enforcement lets the command's status stand.
    pub fn conclude(&self, ended: Option<&Ended>) -> bool {
        let (report, audit) = self.run.conclude(ended);
        self.say(&report, audit.as_ref());
        if self.annotates && !self.run.is_only_learning() {
            self.annotate(&report);
        }
        self.hint_at_fence(ended);
        if let Some(file) = &self.suggest
            && let Err(error) = self.suggest(file, audit.as_ref(), ended)
        {
            messages::error(format_args!("cannot suggest {}: {error:#}", file.display()));
        }
        let written = self.path.as_ref().map_or(Ok(()), |path| {
            self.write(path, &report).with_context(|| format!("cannot write the report {}", path.display()))
        });
        let failed = |error| messages::diagnostics().failed_while(self.run.enforce, error);
        self.run.record(&report, audit.as_ref(), ended).unwrap_or_else(failed);
        written.map_err(failed).is_ok() && report.allowed
    }

    /// Where standard error is captured it is part of the command's output, so the shadow adds only failures.
    fn speaks(&self) -> bool {
        self.run.enforce || (io::stderr().is_terminal() && !self.run.is_only_learning())
    }

    fn say(&self, report: &RunReport<'_>, audit: Option<&Audit<'_>>) {
        if !self.run.enforce && report.refusal == Some(Refusal::Preflight) {
            return report.reasons.iter().for_each(messages::failed);
        }
        if report.allowed || !self.speaks() || !(report.started || report.refusal.is_some()) {
            return;
        }
        let say = if self.run.enforce { messages::error } else { messages::warn };
        let BoundaryReport { boundary, rolled_back } = &report.boundary;
        let tracked = audit.map(Audit::tracked).unwrap_or_default();
        let faults = [
            render::boundary::not_restored(rolled_back, OPTION),
            report.reasons.clone(),
            render::boundary::breaches(boundary, &tracked, OPTION),
            Vec::from_iter(boundary.unknown_because.clone().filter(|_| report.started)),
        ];
        faults.into_iter().flatten().for_each(say);
        if let Some(audit) = audit {
            audit.warn(&messages::diagnostics());
        }
        render::boundary::rollback(rolled_back, OPTION).into_iter().for_each(messages::note);
        if !self.run.enforce {
            messages::note("assess only watched; with --enforce this run would have been refused");
        }
    }

    /// Standard output stays the command's. The runner reads both streams, but only commands that start a line.
    fn annotate(&self, report: &RunReport<'_>) {
        let verdict = match (report.allowed, self.run.enforce) {
            (true, _) => "pass",
            (false, true) => "refused",
            (false, false) => "--enforce would refuse this run",
        };
        let heading = format!("assess run --{}: {verdict}", report.mode);
        let BoundaryReport { boundary, rolled_back } = &report.boundary;
        let annotations = Annotations::of_audit(heading, &report.reasons, boundary, rolled_back, OPTION);
        let _ = writeln!(io::stderr(), "\n{}", annotations.publish(!self.run.enforce));
    }

    fn write(&self, path: &Path, report: &RunReport<'_>) -> Result<()> {
        refuse_a_log(path)?;
        ensure!(!self.run.logs_to(path), "it is to be the log; name another file");
        let text = serde_json::to_string_pretty(report)? + "\n";
        Ok(match path.to_str() {
            // If one of these is redirected to a file, opening it again would overwrite the command's output.
            Some("-" | "/dev/stdout" | "/dev/fd/1") => io::stdout().write_all(text.as_bytes()),
            Some("/dev/stderr" | "/dev/fd/2") => io::stderr().write_all(text.as_bytes()),
            _ if self.is_special => write_or_give_up(path.to_owned(), text),
            _ => replace(path, text.as_bytes()),
        }?)
    }
}

/// A FIFO can block for ever, at a time when no signal ends us. The thread that waits ends with the process.
fn write_or_give_up(path: PathBuf, text: String) -> io::Result<()> {
    let (sender, written) = channel();
    std::thread::Builder::new().spawn(move || sender.send(fs::write(path, text)))?;
    written
        .recv_timeout(READER_TIMEOUT)
        .map_err(|_| io::Error::other("nothing is reading it; start its reader first"))?
}
