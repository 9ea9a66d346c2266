//! One tick: read, assess, compare, store, prune. Other threads read and write, and this one joins them.

mod commands;
mod observe;
pub(crate) mod sidecar;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use serde::Serialize;

use self::observe::{ObservedChunk, Observer, Pending};
use crate::clock::Clock;
use crate::compare::evidence::Loss;
use crate::diagnostics::{Diagnostics, Level, Progress, RateLimited};
use crate::input::bindings::Format;
use crate::input::files::StaleFiles;
use crate::input::json::Rejection;
use crate::input::parallel_reader::{Chunk, Streams};
use crate::input::policy::PolicySource;
use crate::model::text::{hash, quoted};
use crate::model::time::Time;
use crate::ops::assessor::Assessor;
use crate::process::stop;
use crate::store::append::{AppendSettings, Counts};
use crate::store::batch::{Addition, Rejected};
use crate::store::observations::Observations;
use crate::store::writer::{Acknowledge, BackgroundWriter, Finished, Input, WriterMode, WriterSettings};
use crate::store::{LOCK_TIMEOUT, NewDivergence};

/// A sidecar has another tick coming, so it waits less long for a lock.
const SIDECAR_LOCK_TIMEOUT: Duration = Duration::from_secs(3);
/// A pipe that closes within this time may be a file that is loaded again, whose bad lines must not count twice.
const BRIEF_PIPE: Duration = Duration::from_secs(2);
/// With commands, bindings are gathered so that several can be asked about at once.
const ASKED_TOGETHER: usize = 64;
/// One of this many bytes is asked about without waiting for more, which bounds memory.
const LARGE_BINDING: usize = 256 << 10;

pub(crate) struct TickSettings<'a> {
    pub log: &'a Path,
    pub format: Format,
    pub clock: Clock,
    pub is_sidecar: bool,
    /// Say nothing but failures.
    pub quiet: bool,
    pub acknowledge: Option<Acknowledge>,
}

pub(crate) struct Reconciler<'a> {
    settings: TickSettings<'a>,
    diagnostics: Diagnostics,
    rejections: RateLimited,
    commands: RateLimited,
    /// Observations that the log has not been told it missed.
    lost: u64,
    /// The last tick's time, and `lost` before it, if it failed.
    failed: Option<(Time, u64)>,
    /// The identity of the files that this tick reads, if they can be loaded again.
    files: Option<u64>,
    /// Those files, if they were written long ago.
    stale: Option<StaleFiles>,
}

#[derive(Default, Serialize)]
pub(crate) struct TickSummary {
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
    pub new: Vec<NewDivergence>,
    /// The first failure to read a file.
    #[serde(skip)]
    unreadable: Option<String>,
    /// The note that lines were dated by their file.
    #[serde(skip)]
    stale: Option<String>,
    /// The surfaces that the policy has retired.
    #[serde(skip)]
    retired: Vec<String>,
}

impl TickSummary {
    fn is_all_outdated(&self) -> bool {
        self.bindings > 0 && self.counts.outdated == self.bindings
    }

    /// An error unless all of the input was stored.
    pub fn check(&self) -> Result<()> {
        self.unreadable
            .as_ref()
            .map_or_else(|| super::none_rejected(self.rejected), |why| Err(anyhow!("{why}")))
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.stale.clone().into_iter().chain(self.advice())
    }

    /// Why a tick that did nothing did nothing.
    fn advice(&self) -> Option<String> {
        let Counts { agreed, diverged, undecided, .. } = self.counts;
        if self.is_all_outdated() {
            self.stale.is_none().then(|| {
                "every observation is outdated: the log has one as new or newer of each binding, so no count was \
                  raised; send a later `observed_at`, or none".to_owned()
            })
        } else if self.bindings == 0 && self.check().is_ok() {
            Some(
                "the input is empty, so nothing was compared; check the command that should have filled it"
                    .to_owned(),
            )
        } else if self.bindings == 0 || agreed + diverged + undecided > 0 {
            None
        } else if self.retired.is_empty() {
            Some(
                "nothing was compared; give legacy answers in each binding's `legacy` map, with a surface's \
                  `command`, as the mergeStateStatus of open pulls under `--from gh`, or with `[legacy] stock = [\"*\"]`".to_owned(),
            )
        } else {
            Some(format!(
                "nothing was compared, and the policy has retired {}; stop this loop, unless another check is to \
                 get legacy answers",
                self.retired.join(", ")
            ))
        }
    }
}

impl<'a> Reconciler<'a> {
    pub fn new(settings: TickSettings<'a>, diagnostics: &Diagnostics) -> Self {
        let (rejections, commands) = (diagnostics.limited(50), diagnostics.limited(3));
        Self {
            settings,
            diagnostics: diagnostics.clone(),
            rejections,
            commands,
            lost: 0,
            failed: None,
            files: None,
            stale: None,
        }
    }

    /// `again` says that the input is that of the last tick. If that failed, this one takes its place and its
    /// time, so that what it did store is now outdated. An input without a `size` is a pipe, which may stay open
    /// for days: its bindings are stamped, asked about, stored and pruned as they come.
    pub fn tick(
        &mut self,
        source: &PolicySource,
        streams: Streams,
        size: Option<u64>,
        again: bool,
    ) -> Result<TickSummary> {
        let TickSettings { log, format, clock, is_sidecar, quiet, acknowledge } = self.settings;
        let is_pipe = !is_sidecar && (size.is_none() || acknowledge.is_some());
        let (now, lost_before) = self.failed.filter(|_| again).unwrap_or((clock.now(), self.lost));
        self.failed = Some((now, lost_before));
        let assessor =
            Assessor::new(source.policy.clone(), format, Some(log.to_owned()), self.commands.clone());
        let append = AppendSettings::new(&source.policy, clock);
        let observer = Arc::new(Observer::new(
            source,
            assessor,
            clock,
            (!is_pipe).then_some(now),
            self.stale.take(),
            append.sample.clone(),
        ));
        let mode = if is_pipe {
            WriterMode::Stream { of: Loss::Reconcile, wait_when_full: LOCK_TIMEOUT }
        } else {
            WriterMode::Tick {
                lock_timeout: if is_sidecar { SIDECAR_LOCK_TIMEOUT } else { LOCK_TIMEOUT },
                share_transactions: !observer.runs_commands(),
            }
        };
        let settings = WriterSettings { log: log.to_owned(), append, mode, acknowledge, files: self.files };
        let mut reading = Reading {
            rejections: &self.rejections,
            observer: &observer,
            progress: self.diagnostics.progress(size.filter(|_| !quiet)),
            writer: BackgroundWriter::start(settings, &self.diagnostics),
            pipe_opened: is_pipe.then(Instant::now),
            is_acknowledging: acknowledge.is_some(),
            pending: Vec::new(),
            rejected: Rejected::default(),
            summary: TickSummary {
                log: log.display().to_string(),
                policy: source.name(),
                ..TickSummary::default()
            },
        };
        let read = reading.all(format, streams);
        let Reading { writer, rejected, summary, .. } = reading;
        if !quiet {
            observer.warn(&self.diagnostics);
        }
        writer.lose(lost_before);
        writer.reject(Rejected { at: (rejected.records > 0).then_some(now), ..rejected });
        let finished = writer.finish(Duration::MAX);
        if read.is_ok() && summary.unreadable.is_none() && !stop::requested() {
            writer.withdraw_note(&finished);
        }
        let Finished { totals, unstored, error, .. } = finished;
        if let Some(error) = error {
            self.lost = lost_before + unstored + rejected.records;
            return Err(error);
        }
        if let Some(warning) = totals.pruned.warning().filter(|_| !quiet) {
            self.diagnostics.warn(warning);
        }
        self.lost = 0;
        self.failed = None;
        let retired = source.policy.surfaces.iter().filter(|surface| surface.rules.retired);
        read.map(|()| TickSummary {
            counts: totals.counts,
            new_divergences: totals.new_divergences,
            pruned: totals.pruned.divergences,
            new: totals.new,
            stale: observer.stale.as_ref().and_then(StaleFiles::note),
            retired: retired.map(|surface| quoted(&surface.name)).collect(),
            ..summary
        })
    }
}

/// Hands observations to the writer, and runs their commands on the way.
struct Reading<'a> {
    rejections: &'a RateLimited,
    observer: &'a Arc<Observer>,
    progress: Progress,
    writer: BackgroundWriter,
    pipe_opened: Option<Instant>,
    is_acknowledging: bool,
    /// Waiting for their commands.
    pending: Vec<Pending>,
    rejected: Rejected,
    summary: TickSummary,
}

impl Reading<'_> {
    /// Reads to the end even if the writer has failed: a host on the other side of a pipe must not notice.
    fn all(&mut self, format: Format, streams: Streams) -> Result<()> {
        let observer = self.observer.clone();
        let chunks =
            format.read(streams, move |facts, records, chunk| observer.observe(facts, records, chunk))?;
        for chunk in chunks.take_while(|_| !stop::requested()) {
            match chunk {
                Ok(chunk) => self.chunk(chunk)?,
                // Records may have been passed over, so later ones would be acknowledged under the wrong number.
                Err(error) if self.is_acknowledging => return Err(error),
                Err(error) => drop(self.summary.unreadable.get_or_insert(format!("{error:#}"))),
            }
        }
        self.ask()
    }

    fn chunk(&mut self, Chunk { results, records, bytes }: Chunk<ObservedChunk>) -> Result<()> {
        let ObservedChunk { done, pending, rejections } = results;
        let share = bytes / records;
        (self.progress)(bytes - share * pending.len());
        let mut input = Input { accepted: records - rejections.len(), lost: 0 };
        for rejection in rejections {
            self.reject(rejection);
        }
        for binding in pending {
            self.pending.push(binding);
            (self.progress)(share);
            if self.pending.len() >= ASKED_TOGETHER || share >= LARGE_BINDING {
                self.ask()?;
            }
        }
        if let Some(opened) = self.pipe_opened {
            self.ask()?;
            if self.is_acknowledging || opened.elapsed() > BRIEF_PIPE {
                input.lost = std::mem::take(&mut self.rejected).records;
            }
        }
        // A part that a stop cut short is left for the client to send again.
        if !(self.is_acknowledging && stop::requested()) {
            self.send(input, done);
        }
        Ok(())
    }

    fn reject(&mut self, rejection: Rejection) {
        self.summary.rejected += 1;
        self.rejected.records += rejection.records;
        self.rejected.digest =
            self.rejected.digest.wrapping_add(hash(rejection.why.as_bytes()) ^ rejection.line as u64);
        self.rejections.say(Level::Error, rejection);
    }

    fn ask(&mut self) -> Result<()> {
        self.observer.ask(&mut self.pending);
        // If a stop cut the commands short, these observations are not whole.
        let mut observations = Observations::with_capacity(self.pending.len());
        for pending in self.pending.drain(..).filter(|_| !stop::requested()) {
            self.observer.compare(pending.binding, &mut observations)?;
        }
        self.send(Input::default(), observations);
        Ok(())
    }

    fn send(&mut self, input: Input, observations: Observations) {
        self.summary.bindings += observations.len() as u64;
        self.writer.add_from_input(input, Addition::Observations(observations));
    }
}
