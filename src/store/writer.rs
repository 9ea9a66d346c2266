//! The thread that writes the log. Observations gather in one batch while it appends the one before.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use super::append::{AppendSettings, Totals};
use super::batch::{Addition, Batch, Rejected};
use super::loss_notes::LossNotes;
use super::open::FirstWrite;
use super::senders::Sender;
use super::{LOCK_TIMEOUT, Log};
use crate::clock::Clock;
use crate::compare::evidence::{Loss, MAX_SURFACES};
use crate::diagnostics::{Diagnostics, RateLimited};
use crate::model::text::count;
use crate::panic_guard;

/// Well inside the second in which a recorded line must be visible.
const FLUSH_EVERY: Duration = Duration::from_millis(500);
/// A client holds on to its lines until they are acknowledged, so then they are stored sooner.
const ACKNOWLEDGE_EVERY: Duration = Duration::from_millis(100);
/// Each commit rewrites the indexes' pages, so a tick's batches that follow within this time share one.
const LINGER: Duration = Duration::from_millis(20);
/// A tick commits this soon, so that the WAL is copied while it goes on. The indexes grow, so each observation that is
/// stored adds a microsecond.
const FIRST_TRANSACTION: Duration = Duration::from_millis(100);
/// Readers wait for a write that has no WAL, so it takes batches for no longer.
const WITHOUT_WAL: Duration = Duration::from_secs(1);
/// The bytes of several hundred bindings.
const LARGE_BATCH: usize = 256 << 10;
/// How long a stream waits for a lock before it reports that, and tries again.
const ATTEMPT: Duration = Duration::from_secs(2);
/// A write that has neither ended nor failed by now is on a disk that hangs.
const HUNG: Duration = Duration::from_secs(30);

pub(crate) struct WriterSettings {
    pub log: PathBuf,
    pub append: AppendSettings,
    pub mode: WriterMode,
    pub acknowledge: Option<Acknowledge>,
    /// The input's identity, if it can be loaded again.
    pub files: Option<u64>,
}

/// For a client, which keeps each call until it is in the log, as an observation or as a loss.
#[derive(Clone, Copy)]
pub(crate) struct Acknowledge {
    /// Is told how many calls are.
    pub tell: fn(u64),
    /// How many were before this stream began.
    pub before: u64,
    /// The id under which each transaction stores that number too.
    pub sender: Option<u64>,
}

/// A part of a stream's input.
#[derive(Clone, Copy, Default)]
pub(crate) struct Input {
    /// Records that were read whole.
    pub accepted: usize,
    /// Calls that the others stand for.
    pub lost: u64,
}

#[derive(Clone, Copy)]
pub(crate) enum WriterMode {
    /// Prunes at the end. After a failure it drops the rest, since the next tick brings the fleet again.
    Tick {
        lock_timeout: Duration,
        /// False while the team's scripts run, since they may want the log's lock.
        share_transactions: bool,
    },
    /// Prunes as it goes, and retries until it is finished.
    Stream {
        /// What its losses are.
        of: Loss,
        /// How long a full batch holds up the source while the log fails. Then observations are dropped.
        wait_when_full: Duration,
    },
}

impl WriterMode {
    fn flush_every(self) -> Duration {
        match self {
            // A file of records, whose lines nobody is waiting for.
            Self::Stream { of: Loss::Record, wait_when_full } if !wait_when_full.is_zero() => {
                10 * FLUSH_EVERY
            }
            _ => FLUSH_EVERY,
        }
    }

    /// The size of a batch that is worth writing at once, and of one that is full.
    fn batch_bytes(self) -> (usize, usize) {
        match self {
            Self::Tick { .. } => (LARGE_BATCH, 4 << 20),
            Self::Stream { of: Loss::Reconcile, .. } => (6 << 20, 6 << 20),
            Self::Stream { wait_when_full: Duration::ZERO, .. } => (16 << 20, 16 << 20),
            // A file of records. Each write goes over the same rows again, so there should be few.
            Self::Stream { .. } => (40 << 20, 40 << 20),
        }
    }
}

#[derive(Clone)]
pub(crate) struct BackgroundWriter(Arc<Shared>);

struct Shared {
    settings: WriterSettings,
    state: Mutex<State>,
    changed: Condvar,
    /// Lost, and not yet in any batch.
    unreported: AtomicU64,
    lost: AtomicU64,
}

#[derive(Default)]
struct State {
    batch: Batch,
    /// When the thread took the batch that it still holds, and whether writing it has failed.
    writing: Option<(Instant, bool)>,
    closing: bool,
    ended: bool,
    /// Observations that were put into a batch, and those that were dropped instead.
    added: u64,
    dropped: u64,
    /// Calls of the input that are accounted for, and how many were when the thread took its batch.
    read: u64,
    read_when_taken: u64,
    totals: Totals,
    error: Option<anyhow::Error>,
}

pub(crate) struct Finished {
    pub totals: Totals,
    /// Observations that were given to [`BackgroundWriter::add`] and are not in the log.
    pub unstored: u64,
    /// Those, and the ones that were given to [`BackgroundWriter::lose`].
    pub lost: u64,
    /// Why the last write failed.
    pub error: Option<anyhow::Error>,
}

impl BackgroundWriter {
    pub fn start(settings: WriterSettings, diagnostics: &Diagnostics) -> Self {
        let (state, changed) = Default::default();
        let writer =
            Self(Arc::new(Shared { settings, state, changed, unreported: 0.into(), lost: 0.into() }));
        let thread = Thread { writer: writer.clone(), log: None, failures: diagnostics.limited(3) };
        if let Err(error) = panic_guard::spawn("assess-log", diagnostics, move || thread.run()) {
            diagnostics.failed(format_args!("cannot start the thread that writes the log: {error}"));
        }
        writer
    }

    /// While the batch is full, this waits for a write that is making progress, and otherwise drops and counts.
    pub fn add(&self, addition: Addition) {
        self.add_from_input(Input::default(), addition);
    }

    /// As [`Self::add`], for all that came of a part of the input. One transaction stores the whole part.
    pub fn add_from_input(&self, input: Input, addition: Addition) {
        let mode = self.0.settings.mode;
        let (ready, full) = mode.batch_bytes();
        let is_stuck = |(since, failed): (Instant, bool)| match mode {
            WriterMode::Tick { .. } => false,
            WriterMode::Stream { wait_when_full, .. } => {
                since.elapsed() >= if failed { wait_when_full } else { HUNG }
            }
        };
        let mut state = self.lock();
        let count = addition.count();
        while count > 0 && state.batch.bytes() > full && !state.ended && !state.writing.is_some_and(is_stuck)
        {
            self.0.changed.notify_all();
            state = self.wait(state, FLUSH_EVERY, |state| state.batch.bytes() > full && !state.ended);
        }
        if state.batch.bytes() > full {
            state.dropped += count;
            self.lose(count);
        } else {
            state.added += count;
            state.batch.add(addition);
        }
        self.lose(input.lost);
        state.read += input.accepted as u64 + input.lost;
        if state.batch.bytes() > ready {
            self.0.changed.notify_all();
        }
    }

    /// Counts observations that will never reach the log. It takes no lock.
    pub fn lose(&self, count: u64) {
        self.0.unreported.fetch_add(count, Ordering::Relaxed);
        self.0.lost.fetch_add(count, Ordering::Relaxed);
    }

    /// For a tick, after its last observation.
    pub fn reject(&self, rejected: Rejected) {
        self.lock().batch.rejected = rejected;
    }

    pub fn settings(&self) -> &WriterSettings {
        &self.0.settings
    }

    pub fn lost(&self) -> u64 {
        self.0.lost.load(Ordering::Relaxed)
    }

    /// Writes what is left, waiting no longer than `limit`.
    pub fn finish(&self, limit: Duration) -> Finished {
        let mut state = self.lock();
        state.closing = true;
        self.0.changed.notify_all();
        state = self.wait(state, limit, |state| !state.ended);
        let unwritten = state.added - state.totals.observations;
        Finished {
            totals: state.totals.clone(),
            unstored: unwritten + state.dropped + state.totals.refused,
            lost: unwritten + self.lost(),
            error: state.error.take(),
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        panic_guard::lock(&self.0.state)
    }

    fn wait<'a>(
        &self,
        state: MutexGuard<'a, State>,
        limit: Duration,
        keep_waiting: impl FnMut(&mut State) -> bool,
    ) -> MutexGuard<'a, State> {
        self.0
            .changed
            .wait_timeout_while(state, limit, keep_waiting)
            .unwrap_or_else(PoisonError::into_inner)
            .0
    }

    /// The batch, once it is worth writing or `limit` has passed, and whether it is the last.
    fn take(&self, limit: Duration) -> (Batch, bool) {
        let (mode, clock) = (self.0.settings.mode, self.0.settings.append.clock);
        let mut state = self.lock();
        state.writing = None;
        state =
            self.wait(state, limit, |state| !state.closing && state.batch.bytes() <= mode.batch_bytes().0);
        state.writing = Some((Instant::now(), false));
        self.0.changed.notify_all();
        let mut batch = std::mem::take(&mut state.batch);
        let read = state.read;
        let has_read = std::mem::replace(&mut state.read_when_taken, read) < read;
        let kind = match mode {
            WriterMode::Tick { .. } if !state.closing => return (batch, false),
            WriterMode::Tick { .. } => Loss::Reconcile,
            WriterMode::Stream { of, .. } => of,
        };
        batch.sums.lose(kind, self.0.unreported.swap(0, Ordering::Relaxed), clock.now());
        if has_read && let Some(Acknowledge { before, sender: Some(id), .. }) = self.0.settings.acknowledge {
            let (id, seen) = (format!("{id:016x}"), Clock::default().now());
            batch.senders.changed.push(Sender {
                id,
                kind,
                made: 0,
                settled: before + read,
                unnoted: 0,
                seen,
            });
        }
        (batch, state.closing)
    }
}

struct Thread {
    writer: BackgroundWriter,
    /// A stream opens it for each write, so that a log that was replaced or repaired is picked up.
    log: Option<Log>,
    failures: RateLimited,
}

/// However the thread ends, nobody waits for it any longer.
impl Drop for Thread {
    fn drop(&mut self) {
        self.log = None;
        let mut state = self.writer.lock();
        state.ended = true;
        if std::thread::panicking() {
            state.error = Some(anyhow!("the thread that writes the log crashed"));
        }
        self.writer.0.changed.notify_all();
    }
}

impl Thread {
    fn run(mut self) {
        let WriterSettings { mode, acknowledge, files, .. } = self.writer.0.settings;
        let is_tick = matches!(mode, WriterMode::Tick { .. });
        let is_of_records = matches!(mode, WriterMode::Stream { of: Loss::Record, .. });
        let mut acknowledged = 0;
        if is_of_records && files.is_some() {
            self.open_early();
        }
        loop {
            let (batch, mut last) =
                self.writer.take(acknowledge.map_or(mode.flush_every(), |_| ACKNOWLEDGE_EVERY));
            // Even an empty tick makes the log, and prunes it.
            while !batch.is_empty() || (last && !is_of_records) {
                let gives_up = is_tick || self.writer.lock().closing;
                let Err(error) = self.append(&batch, &mut last) else { break };
                if is_of_records || !gives_up {
                    let waiting =
                        count(batch.observations(), if is_of_records { "comparison" } else { "binding" });
                    self.failures.failed(format_args!("{waiting} waiting: {error:#}"));
                }
                let mut state = self.writer.lock();
                if gives_up {
                    state.error = Some(error);
                    return;
                }
                state.writing = state.writing.map(|(since, _)| (since, true));
                self.writer.0.changed.notify_all();
                drop(self.writer.wait(state, FLUSH_EVERY, |state| !state.closing));
            }
            let stored = self.writer.lock().read_when_taken;
            if let Some(acknowledge) = acknowledge.filter(|_| stored > acknowledged) {
                (acknowledge.tell)(acknowledge.before + stored);
                acknowledged = stored;
            }
            if last {
                // Nobody need wait while a large batch is freed.
                drop(self);
                return;
            }
        }
    }

    /// A large file is written once it is read. Making the log waits for the disk, which can be done meanwhile.
    fn open_early(&mut self) {
        let (writer, settings) = (&self.writer, &self.writer.0.settings);
        let bytes = writer.wait(writer.lock(), LINGER, |state| !state.closing).batch.bytes();
        if bytes > LARGE_BATCH {
            self.log =
                Log::create_for(FirstWrite::Large, &settings.log, LOCK_TIMEOUT, &settings.append.policy).ok();
        }
    }

    /// Sets `last` if the last batch joined the transaction.
    fn append(&mut self, batch: &Batch, last: &mut bool) -> Result<()> {
        let (writer, settings) = (&self.writer, &self.writer.0.settings);
        let (lock_timeout, shares, is_stream) = match settings.mode {
            WriterMode::Tick { lock_timeout, share_transactions } => {
                (lock_timeout, share_transactions, false)
            }
            WriterMode::Stream { .. } if writer.lock().closing => (LOCK_TIMEOUT, false, true),
            WriterMode::Stream { .. } => (ATTEMPT, false, true),
        };
        let first = if batch.bytes() > LARGE_BATCH { FirstWrite::Large } else { FirstWrite::Usual };
        let create = || Log::create_for(first, &settings.log, lock_timeout, &settings.append.policy);
        let mut log = self.log.take().map_or_else(create, Ok)?;
        let (began, last) = (Instant::now(), std::cell::Cell::from_mut(last));
        let stored = writer.lock().totals.observations;
        let span = if log.lacks_wal {
            WITHOUT_WAL
        } else {
            (FIRST_TRANSACTION + Duration::from_micros(stored)).min(FLUSH_EVERY)
        };
        let more = std::iter::from_fn(|| {
            (shares && !last.get() && began.elapsed() < span).then_some(())?;
            let (batch, is_last) = writer.take(LINGER);
            last.set(is_last);
            Some(batch).filter(|batch| !batch.is_empty())
        });
        let mut totals = writer.lock().totals.clone();
        let refused_before = totals.refused;
        let notes = LossNotes::claim(&log, settings.files);
        let more = notes.iter().map(LossNotes::batch).chain(more);
        let appended = log.append(batch, more, || is_stream || last.get(), &settings.append, &mut totals);
        // Nobody could open the log during a pause.
        let has_more_at_once = appended.is_ok() && shares && writer.lock().batch.bytes() > LARGE_BATCH;
        if !(has_more_at_once && log.is_alone()) {
            log.start_wal();
        }
        appended?;
        if let Some(notes) = notes {
            notes.remove();
        }
        if totals.refused > refused_before {
            writer.0.lost.fetch_add(totals.refused - refused_before, Ordering::Relaxed);
            self.failures.failed(format_args!(
                "the log is at its limit of {MAX_SURFACES} surfaces; use a new log, with ids in `binding`"
            ));
        }
        writer.lock().totals = totals;
        self.log = (!is_stream).then_some(log);
        Ok(())
    }
}
