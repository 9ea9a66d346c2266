//! One tick: read, assess, compare, store, prune. Other threads read and write, and this one joins them.

mod commands;
mod observe;
pub(crate) mod sidecar;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use crossbeam_channel::{Receiver, Sender, bounded};
use serde::Serialize;

use self::observe::{Observed, Observer, Pending};
use crate::cli::messages;
use crate::cli::progress::Progress;
use crate::clock::Clock;
use crate::compare::evidence::{Divergence, Loss};
use crate::diagnostics::{Level, RateLimited};
use crate::input::bindings::Format;
use crate::input::json::Rejection;
use crate::input::parallel_reader::{Chunk, Streams};
use crate::input::policy::PolicySource;
use crate::model::text::{count, hash};
use crate::model::time::Time;
use crate::ops::assessor::Assessor;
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
    pub rejections: RateLimited,
    pub commands: RateLimited,
    /// Observations that the log has not been told it missed.
    pub lost: u64,
    /// The last tick's time, and `lost` before it, if it failed.
    pub failed: Option<(Time, u64)>,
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
    /// The records that the rejections stand for, and a digest of the rejections.
    #[serde(skip)]
    unread: u64,
    #[serde(skip)]
    digest: u64,
    /// The first failure to read a file.
    #[serde(skip)]
    unreadable: Option<String>,
}

impl Summary {
    fn is_all_outdated(&self) -> bool {
        self.bindings > 0 && self.counts.outdated == self.bindings
    }

    /// An error unless all of the input was stored.
    pub fn check(&self) -> Result<()> {
        self.unreadable.as_ref().map_or_else(|| none_rejected(self.rejected), |why| Err(anyhow!("{why}")))
    }

    /// Why a tick that did nothing did nothing.
    pub fn advice(&self) -> Option<&'static str> {
        let Counts { agreed, diverged, undecided, .. } = self.counts;
        if self.is_all_outdated() {
            Some(
                "every observation is outdated: the log has one as new or newer of each binding, so no count was \
                  raised; send a later `observed_at`, or none",
            )
        } else if self.bindings == 0 && self.check().is_ok() {
            Some("the input is empty, so nothing was compared; check the command that should have filled it")
        } else if self.bindings > 0 && agreed + diverged + undecided == 0 {
            Some(
                "nothing was compared; give legacy answers in each binding's `legacy` map, with a surface's \
                  `command`, as the mergeStateStatus of open pulls under `--from gh`, or with `[legacy] stock = [\"*\"]`",
            )
        } else {
            None
        }
    }
}

pub(crate) fn none_rejected(rejected: u64) -> Result<()> {
    anyhow::ensure!(rejected == 0, "{} rejected; every other one is stored", count(rejected, "record"));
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
    /// `again` says that the input is that of the last tick. If that failed, this one takes its place and its
    /// time, so that what it did store is now outdated.
    pub fn tick(
        &mut self,
        source: &PolicySource,
        streams: Streams,
        progress: Progress,
        again: bool,
    ) -> Result<Summary> {
        let retried = self.failed.filter(|_| again);
        let (now, lost) = retried.unwrap_or((self.clock.now(), self.lost));
        (self.failed, self.lost) = (Some((now, lost)), lost);
        let (log, patience) = (self.log, self.patience);
        let intake =
            Assessor::new(source.policy.clone(), self.format, Some(log.to_owned()), self.commands.clone());
        let observer = Arc::new(Observer::new(source, intake, self.clock, now));
        // A transaction must not stay open while the team's scripts run.
        let linger = (!observer.runs_commands()).then_some(LINGER);
        let mut summary =
            Summary { log: log.display().to_string(), policy: source.name(), ..Summary::default() };
        let (latest, stored) = std::thread::scope(|scope| -> Result<_> {
            let (writer, batches) = bounded(8);
            let storing = std::thread::Builder::new()
                .spawn_scoped(scope, move || store(log, patience, linger, &batches))?;
            let (pending, batch, summary) = (Vec::new(), Vec::new(), &mut summary);
            let reading = Reading {
                reconciler: self,
                observer,
                progress,
                writer,
                pending,
                batch,
                bytes: 0,
                latest: None,
                summary,
            };
            let latest = reading.all(streams)?;
            Ok((latest, storing.join().map_err(|_| anyhow!("the thread that writes the log crashed"))?))
        })?;

        let Stored { log, counts, written, observations } = stored;
        (summary.counts, summary.new_divergences, summary.new) =
            (counts, written.new_divergences, written.new);
        self.lost += summary.bindings - observations + summary.unread;
        let mut log = log?;
        // A file that is loaded again counts for nothing, and nor do its bad lines.
        if summary.rejected > 0 && log.repeats_rejections(summary.digest)? && summary.is_all_outdated() {
            self.lost -= summary.unread;
        }
        let mut losses = Batch::default();
        losses.lose(Loss::Reconcile, self.lost, now);
        summary.pruned = log.commit(&losses, &source.policy.file.retention, latest)?.1;
        (self.failed, self.lost) = (None, 0);
        Ok(summary)
    }
}

/// Gathers observations into batches for the writer, and runs their commands on the way.
struct Reading<'a> {
    reconciler: &'a Reconciler<'a>,
    observer: Arc<Observer>,
    progress: Progress,
    writer: Sender<Vec<Observation>>,
    /// Waiting for their commands.
    pending: Vec<Pending>,
    batch: Vec<Observation>,
    /// Read since the last batch was sent.
    bytes: usize,
    latest: Option<Time>,
    summary: &'a mut Summary,
}

impl Reading<'_> {
    /// Reads to the end even if the writer has failed: a host on the other side of a pipe must not notice.
    /// Returns the time of the latest observation.
    fn all(mut self, streams: Streams) -> Result<Option<Time>> {
        let observer = self.observer.clone();
        let chunks =
            self.reconciler.format.read(streams, move |facts, records| observer.observe(facts, records))?;
        for chunk in chunks.take_while(|_| !stop::requested()) {
            match chunk {
                Ok(chunk) => self.chunk(chunk)?,
                Err(error) => drop(self.summary.unreadable.get_or_insert(format!("{error:#}"))),
            }
        }
        self.send()?;
        if !self.reconciler.quiet {
            self.observer.warn();
        }
        Ok(self.latest)
    }

    fn chunk(&mut self, Chunk { results, bytes }: Chunk<Observed>) -> Result<()> {
        let share = bytes / results.len();
        for result in results {
            match result {
                Ok(Observed::Done(observation)) => self.batch.push(observation),
                Ok(Observed::Pending(binding)) => self.pending.push(*binding),
                Err(rejection) => self.reject(rejection),
            }
            self.progress.advance(share);
            self.bytes += share;
            if self.batch.len() >= BATCH || self.bytes >= BATCH_BYTES || self.pending.len() >= ASKED_TOGETHER
            {
                self.send()?;
            }
        }
        Ok(())
    }

    fn reject(&mut self, rejection: Rejection) {
        self.summary.rejected += 1;
        self.summary.unread += rejection.records;
        self.summary.digest =
            self.summary.digest.wrapping_add(hash(rejection.why.as_bytes()) ^ rejection.line as u64);
        self.reconciler.rejections.say(Level::Error, rejection);
    }

    fn send(&mut self) -> Result<()> {
        self.observer.ask(&mut self.pending);
        // If a stop cut the commands short, these observations are not whole.
        for binding in self.pending.drain(..).filter(|_| !stop::requested()) {
            self.batch.push(self.observer.compare(binding)?);
        }
        self.bytes = 0;
        self.latest = self.batch.iter().map(|observation| observation.at).max().max(self.latest);
        self.summary.bindings += self.batch.len() as u64;
        if !self.batch.is_empty() {
            let _ = self.writer.send(std::mem::take(&mut self.batch));
        }
        Ok(())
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
