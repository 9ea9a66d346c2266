//! One tick: read, assess, compare, store, prune. One thread parses and assesses while another writes.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, anyhow};
use crossbeam_channel::{Receiver, Sender, bounded};
use serde::Serialize;

use super::context::Clock;
use super::messages::{self, Failures};
use super::observe::{Observer, Pending};
use crate::compare::evidence::{Divergence, Loss};
use crate::input::bindings::{Bindings, Format};
use crate::input::files::Stream;
use crate::input::policy::PolicySource;
use crate::model::text::count;
use crate::model::time::Time;
use crate::process::stop;
use crate::store::batch::Batch;
use crate::store::tick::{Counts, Observation};
use crate::store::{Log, Written};

/// The writer is handed this many observations, or this many bytes of input, at a time.
const BATCH: usize = 512;
const BATCH_BYTES: usize = 1 << 20;
/// Each commit rewrites the indexes' pages, so batches that follow closely share one, up to a point.
const LINGER: Duration = Duration::from_millis(20);
const HOLD: Duration = Duration::from_millis(500);
/// With commands, bindings are gathered so that several can be asked about at once.
const ASKED_TOGETHER: usize = 64;

pub(crate) struct Reconciler<'a> {
    pub log: &'a Path,
    pub format: Format,
    pub clock: Clock,
    /// How long to wait for another process's lock.
    pub patience: Duration,
    /// Say nothing but failures.
    pub quiet: bool,
    pub rejections: Failures,
    pub commands: Failures,
    /// Observations that the log has not been told it missed.
    pub lost: u64,
}

#[derive(Default, Serialize)]
pub(crate) struct Summary {
    pub bindings: u64,
    pub rejected: u64,
    #[serde(flatten)]
    pub counts: Counts,
    pub new_divergences: u64,
    pub pruned: u64,
    pub log: String,
    pub policy: String,
    /// The first few new divergences.
    #[serde(skip)]
    pub new: Vec<Divergence>,
}

impl Summary {
    fn is_all_outdated(&self) -> bool {
        self.bindings > 0 && self.counts.outdated == self.bindings
    }

    pub fn check(&self) -> Result<()> {
        none_rejected(self.rejected)
    }

    /// Why a tick that did nothing did nothing.
    pub fn advice(&self) -> Option<&'static str> {
        let Counts { agreed, diverged, undecided, .. } = self.counts;
        if self.is_all_outdated() {
            Some(
                "every observation is outdated: the log has one as new or newer of each binding, so nothing was counted; send a later `observed_at`, or none",
            )
        } else if self.bindings > 0 && agreed + diverged + undecided == 0 {
            Some(
                "nothing was compared; give legacy answers in each binding's `legacy` map, with a surface's `command`, through `--from gh` with mergeStateStatus, or with `[legacy] stock = [\"*\"]` in the policy",
            )
        } else {
            None
        }
    }
}

pub(crate) fn none_rejected(rejected: u64) -> Result<()> {
    anyhow::ensure!(rejected == 0, "{} rejected; the rest is stored", count(rejected, "record"));
    Ok(())
}

/// What the writing thread did.
struct Stored {
    log: Result<Log>,
    counts: Counts,
    written: Written,
    observations: u64,
}

impl Reconciler<'_> {
    pub fn tick(
        &mut self,
        source: &PolicySource,
        streams: impl Iterator<Item = Result<Stream>>,
    ) -> Result<Summary> {
        let now = self.clock.now();
        let mut summary =
            Summary { log: self.log.display().to_string(), policy: source.name(), ..Summary::default() };
        let mut latest = None;
        let (log, patience, observer) = (self.log, self.patience, Observer::new(source, self.format));
        // A transaction must not stay open while the team's scripts run.
        let linger = (!observer.runs_commands()).then_some(LINGER);
        let (read, stored) = std::thread::scope(|scope| -> Result<_> {
            let (sender, receiver) = bounded(16);
            let writer = std::thread::Builder::new()
                .spawn_scoped(scope, move || store(log, patience, linger, &receiver))?;
            let read = self.read(observer, streams, now, sender, &mut summary, &mut latest);
            Ok((read, writer.join().map_err(|_| anyhow!("the thread that writes the log crashed"))?))
        })?;

        let Stored { log, counts, written, observations } = stored;
        (summary.counts, summary.new_divergences, summary.new) =
            (counts, written.new_divergences, written.new);
        // A file that is loaded again counts for nothing, and nor do its bad lines.
        self.lost +=
            summary.bindings - observations + if summary.is_all_outdated() { 0 } else { summary.rejected };
        let mut log = log?;

        let mut losses = Batch::default();
        losses.lose(Loss::Reconcile, self.lost, now);
        // Input that is all bad says nothing of the time, and must not age anything out.
        let latest = latest.or((summary.rejected == 0 && read.is_ok()).then_some(now));
        summary.pruned = log.commit(&losses, &source.policy.file.retention, latest)?.1;
        self.lost = 0;
        read.map(|()| summary)
    }

    /// Reads to the end even if the writer has failed: a host on the other side of a pipe must not notice.
    fn read(
        &mut self,
        mut observer: Observer<'_>,
        streams: impl Iterator<Item = Result<Stream>>,
        now: Time,
        writer: Sender<Vec<Observation>>,
        summary: &mut Summary,
        latest: &mut Option<Time>,
    ) -> Result<()> {
        let (mut pending, mut batch, mut bytes) = (Vec::new(), Vec::new(), 0);
        let mut unreadable = Ok(());
        for stream in streams {
            let read = stream.and_then(|stream| {
                let mut bindings = Bindings::new(stream, self.format, observer.policy());
                while !stop::requested()
                    && let Some(record) = bindings.next()?
                {
                    let admitted = record.and_then(|facts| {
                        let at = self.clock.admit(facts.observed_at.unwrap_or(now), now);
                        Ok((at.map_err(|why| bindings.records.reject(format!("observed_at: {why}")))?, facts))
                    });
                    let (at, mut facts) = match admitted {
                        Ok(admitted) => admitted,
                        Err(rejection) => {
                            summary.rejected += 1;
                            self.rejections.limit(messages::error, rejection);
                            continue;
                        }
                    };
                    if facts.worktree.is_some()
                        && let Err(error) = super::audit::fill(&mut facts)
                    {
                        self.commands.report(bindings.records.reject(format!("worktree: {error:#}")));
                    }
                    *latest = Some(at).max(*latest);
                    bytes += bindings.records.raw().len();
                    let live = facts.observed_at.is_none() && self.clock.0.is_none();
                    let full = batch.len() >= BATCH || bytes >= BATCH_BYTES;
                    if observer.runs_commands() {
                        let json = bindings.json(&facts);
                        pending.push(observer.assess(facts, at, live, json));
                    } else {
                        let binding = observer.assess(facts, at, live, Vec::new());
                        batch.push(observer.compare(binding)?);
                    }
                    if full || pending.len() >= ASKED_TOGETHER {
                        summary.bindings += self.send(&mut observer, &mut pending, &mut batch, &writer)?;
                        bytes = 0;
                    }
                }
                Ok(())
            });
            // One file that cannot be read does not keep the others out.
            unreadable = unreadable.and(read);
        }
        summary.bindings += self.send(&mut observer, &mut pending, &mut batch, &writer)?;
        if !self.quiet {
            observer.warn();
        }
        unreadable.with_context(|| format!("only {} could be read", count(summary.bindings, "binding")))
    }

    fn send(
        &mut self,
        observer: &mut Observer<'_>,
        pending: &mut Vec<Pending>,
        batch: &mut Vec<Observation>,
        writer: &Sender<Vec<Observation>>,
    ) -> Result<u64> {
        observer.ask(pending, &mut self.commands);
        // If a stop cut the commands short, these observations are not whole.
        for binding in pending.drain(..).filter(|_| !stop::requested()) {
            batch.push(observer.compare(binding)?);
        }
        let sent = batch.len() as u64;
        if sent > 0 {
            let _ = writer.send(std::mem::take(batch));
        }
        Ok(sent)
    }
}

/// `linger` is how long a transaction waits for another batch to join it.
fn store(
    path: &Path,
    patience: Duration,
    linger: Option<Duration>,
    batches: &Receiver<Vec<Observation>>,
) -> Stored {
    let (mut counts, mut written, mut observations) = Default::default();
    let log = Log::create(path, patience).and_then(|mut log| {
        for first in batches {
            let (began, mut taken) = (Instant::now(), 0);
            let more =
                std::iter::from_fn(|| batches.recv_timeout(linger.filter(|_| began.elapsed() < HOLD)?).ok());
            let together = std::iter::once(first).chain(more).inspect(|batch| taken += batch.len() as u64);
            log.observe(together, &mut counts, &mut written)?;
            observations += taken;
        }
        Ok(log)
    });
    Stored { log, counts, written, observations }
}
