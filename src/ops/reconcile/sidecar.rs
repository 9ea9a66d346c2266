//! Where a tick's input comes from, and the loop that schedules ticks. The loop does none of the work.

use std::collections::HashMap;
use std::io::Seek;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail};

use super::{Reconciler, TickSettings, TickSummary};
use crate::compare::evidence::Loss;
use crate::diagnostics::Level;
use crate::input::files::{self, StaleFiles, Stream};
use crate::input::policy::PolicySource;
use crate::ops::context::Context;
use crate::ops::github::GitHubSource;
use crate::process::capture::{self, Bounds};
use crate::process::stop;
use crate::store::Log;

/// Twice a million bindings of a kilobyte.
const MAX_SOURCE_OUTPUT: u64 = 2 << 30;

pub(crate) enum Feed {
    /// A file, a folder or standard input.
    Path {
        path: PathBuf,
        /// Files with their [`files::stamp`].
        counted: HashMap<PathBuf, u64>,
        tried: Vec<(PathBuf, u64)>,
    },
    /// A shell command's output.
    Command {
        line: String,
        timeout: Duration,
    },
    GitHub(GitHubSource),
}

impl Feed {
    pub fn path(path: PathBuf) -> Self {
        Self::Path { path, counted: HashMap::new(), tried: Vec::new() }
    }

    /// `None` if no file was rewritten since the last tick.
    pub fn tick(
        &mut self,
        reconciler: &mut Reconciler<'_>,
        policy: &PolicySource,
    ) -> Result<Option<TickSummary>> {
        match self {
            Self::Command { line, timeout } => {
                let stream = run_source(line, *timeout)?;
                reconciler.tick(policy, Box::new(std::iter::once(Ok(stream))), Some(0), false).map(Some)
            }
            Self::GitHub(source) => reconciler.tick(policy, source.fetch()?, Some(0), false).map(Some),
            Self::Path { path, counted, tried } => {
                let with_stamp = |file: PathBuf| {
                    let stamp = files::stamp(&file);
                    (file, stamp)
                };
                let stamps: Vec<_> = files::list(path)?.into_iter().map(with_stamp).collect();
                let fresh: Vec<_> = stamps
                    .iter()
                    .filter(|(file, stamp)| counted.get(file) != Some(stamp))
                    .map(|(file, _)| file.clone())
                    .collect();
                if fresh.is_empty() && !stamps.is_empty() {
                    return Ok(None);
                }
                let size = files::total_size(&fresh);
                reconciler.files = files::identity(&fresh);
                reconciler.stale = StaleFiles::find(&fresh, reconciler.settings.clock);
                let again = std::mem::replace(tried, stamps.clone()) == stamps;
                let summary = reconciler.tick(policy, files::streams(fresh), size, again)?;
                *counted = stamps.into_iter().collect();
                Ok(Some(summary))
            }
        }
    }
}

impl Reconciler<'_> {
    /// For the end of the process: leaves a note of what its ticks could not store. A client keeps its own.
    pub fn note_losses(&self) {
        let TickSettings { log, acknowledge, .. } = self.settings;
        if let Some((_, earlier)) = self.failed.filter(|_| acknowledge.is_none()) {
            Log::note_loss(log, Loss::Reconcile, earlier);
            Log::note_loss_of(log, self.files, Loss::Reconcile, self.lost.saturating_sub(earlier));
        }
    }
}

/// The output is set aside until the command has succeeded: half of a listing is not the fleet.
fn run_source(line: &str, timeout: Duration) -> Result<Stream> {
    let mut output = tempfile::spooled_tempfile(8 << 20);
    let bounds = Bounds { timeout, max_output: MAX_SOURCE_OUTPUT };
    let finished =
        capture::run(Command::new("sh").args(["-c", line]), &[], &mut output, bounds).map_err(|failure| {
            anyhow::anyhow!("the --source command {failure}; run it by hand, or see --source-timeout")
        })?;
    if !finished.status.success() {
        let stderr = String::from_utf8_lossy(&finished.stderr);
        let last_words =
            stderr.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("it printed no error");
        bail!(
            "the --source command failed ({}): {}",
            finished.status,
            crate::model::text::cut(last_words, 300)
        );
    }
    output.rewind().context("cannot read the --source command's output")?;
    Ok(Stream { name: "<source>".to_owned(), bytes: Box::new(output) })
}

/// Ticks until it is asked to stop. `report` gets each tick that ran.
pub(crate) fn run(
    context: &Context,
    mut policy: PolicySource,
    feed: &mut Feed,
    reconciler: &mut Reconciler<'_>,
    every: Duration,
    mut report: impl FnMut(&TickSummary) -> Result<()>,
) {
    let (failures, mut failing, mut bad_policy) = (context.diagnostics.limited(3), false, None);
    while !stop::requested() {
        let started = Instant::now();
        match reread(context, &policy) {
            Ok(current) => {
                if current.warnings != policy.warnings {
                    current.warn(&context.diagnostics);
                }
                policy = current;
                bad_policy = None;
            }
            Err(error) => {
                let message = format!("keeping the last good policy: {error:#}");
                if bad_policy.as_ref() != Some(&message) {
                    context.diagnostics.warn(bad_policy.insert(message));
                }
            }
        }
        match feed.tick(reconciler, &policy) {
            Ok(None) => {}
            Ok(Some(summary)) => {
                if std::mem::take(&mut failing) {
                    failures.say(Level::Note, "the shadow assessment works again");
                }
                report(&summary)
                    .and_then(|()| summary.check())
                    .unwrap_or_else(|error| failures.failed(error));
            }
            Err(_) if stop::requested() => {}
            Err(error) => {
                failing = true;
                failures.failed(error);
            }
        }
        stop::sleep(started, every);
    }
    reconciler.note_losses();
}

/// A policy file that is gone or empty is in the middle of being saved, and is not a wish for the defaults.
fn reread(context: &Context, last: &PolicySource) -> Result<PolicySource> {
    let Some(path) = &last.path else { return context.policy() };
    let current = PolicySource::read(path, last.named)?;
    let is_empty = |file: &PathBuf| file.metadata().is_ok_and(|meta| meta.len() == 0);
    if current.policy.file != last.policy.file
        && let Some(empty) = [path.clone()].into_iter().chain(current.codeowners_path()).find(is_empty)
    {
        bail!("{} is empty", empty.display());
    }
    Ok(current)
}
