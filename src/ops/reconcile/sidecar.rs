//! Where a tick's input comes from, and the loop that schedules ticks. The loop does none of the work.

use std::collections::HashMap;
use std::io::Seek;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail};

use super::{Reconciler, TickSummary};
use crate::compare::evidence::Loss;
use crate::diagnostics::Level;
use crate::input::files::{self, Stream};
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
        counted: HashMap<PathBuf, Stamp>,
        tried: Vec<(PathBuf, Stamp)>,
        /// Of the files that the last tick read.
        identity: Option<u64>,
    },
    /// A shell command's output.
    Command {
        line: String,
        timeout: Duration,
    },
    GitHub(GitHubSource),
}

/// A file's inode, size and mode, and its modification time.
type Stamp = (u64, u64, u32, i64, i64);

impl Feed {
    pub fn path(path: PathBuf) -> Self {
        Self::Path { path, counted: HashMap::new(), tried: Vec::new(), identity: None }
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
            Self::Path { path, counted, tried, identity } => {
                let stamp = |file: PathBuf| {
                    let stamp = file
                        .metadata()
                        .map(|meta| (meta.ino(), meta.len(), meta.mode(), meta.mtime(), meta.mtime_nsec()));
                    (file, stamp.unwrap_or_default())
                };
                let stamps: Vec<_> = files::list(path)?.into_iter().map(stamp).collect();
                let fresh: Vec<_> = stamps
                    .iter()
                    .filter(|(file, stamp)| counted.get(file) != Some(stamp))
                    .map(|(file, _)| file.clone())
                    .collect();
                if fresh.is_empty() && !stamps.is_empty() {
                    return Ok(None);
                }
                let size = files::total_size(&fresh);
                *identity =
                    files::identity(&fresh).inspect(|it| Log::withdraw_note(reconciler.settings.log, *it));
                let again = std::mem::replace(tried, stamps.clone()) == stamps;
                let summary = reconciler.tick(policy, files::streams(fresh), size, again)?;
                *counted = stamps.into_iter().collect();
                Ok(Some(summary))
            }
        }
    }

    /// For the end of the process: leaves a note of what its ticks could not store. A client keeps its own.
    pub fn note_losses(&self, reconciler: &Reconciler<'_>) {
        let Some((_, earlier)) = reconciler.failed.filter(|_| reconciler.settings.acknowledge.is_none())
        else {
            return;
        };
        let files = if let Self::Path { identity, .. } = self { *identity } else { None };
        Log::note_loss(reconciler.settings.log, Loss::Reconcile, earlier);
        Log::note_loss_of(
            reconciler.settings.log,
            files,
            Loss::Reconcile,
            reconciler.lost.saturating_sub(earlier),
        );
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
    feed.note_losses(reconciler);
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
