//! Comparisons from a host that must never wait on the log. They add up in memory, and a thread writes them.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::clock::Clock;
use crate::compare::evidence::{Loss, MAX_SURFACES};
use crate::compare::recorded::Judged;
use crate::diagnostics::RateLimited;
use crate::model::text::count;
use crate::model::time::Time;
use crate::policy::file::Retention;
use crate::store::batch::Batch;
use crate::store::{Log, PATIENCE};

/// Well inside the second in which a recorded line must be visible.
const FLUSH_EVERY: Duration = Duration::from_millis(500);
/// One batch of this size fills while another is being written.
const MAX_BATCH_BYTES: usize = 16 << 20;
/// How long one attempt waits for a lock. A full batch holds up its host no longer than this.
const ATTEMPT: Duration = Duration::from_secs(2);
/// A write that has neither ended nor failed by now is on a disk that hangs.
const HUNG: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(crate) struct BackgroundWriter(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    changed: Condvar,
    /// Lost, and not yet in any batch.
    unreported: AtomicU64,
    lost: AtomicU64,
}

#[derive(Default)]
struct State {
    batch: Batch,
    /// When the writer took the batch that it still holds, and whether writing it has failed.
    writing: Option<(Instant, bool)>,
    closing: bool,
    ended: bool,
    totals: Totals,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Totals {
    pub stored: u64,
    pub new_divergences: u64,
    pub pruned: u64,
}

impl BackgroundWriter {
    pub fn start(log: PathBuf, retention: Retention, clock: Clock) -> Self {
        let shared =
            Shared { state: Mutex::default(), changed: Condvar::new(), unreported: 0.into(), lost: 0.into() };
        let sink = Self(Arc::new(shared));
        let writer = Writer {
            sink: sink.clone(),
            log,
            retention,
            clock,
            failures: crate::cli::messages::diagnostics().limited(3),
        };
        if let Err(error) = crate::panic_guard::spawn("assess-log", move || writer.run()) {
            crate::cli::messages::failed(format_args!(
                "cannot start the thread that writes the log: {error}"
            ));
        }
        sink
    }

    /// While the batch is full, waits for a writer that is making progress, and for `patience` for one that is not.
    /// False if it was lost instead.
    pub fn add(&self, binding: &str, at: Time, judged: &Judged, patience: Duration) -> bool {
        let mut state = self.lock();
        while state.batch.bytes() > MAX_BATCH_BYTES {
            let stuck =
                |(since, failed): (Instant, bool)| since.elapsed() >= if failed { patience } else { HUNG };
            if state.ended || state.writing.is_some_and(stuck) {
                self.lose(1);
                return false;
            }
            self.0.changed.notify_all();
            state = self.wait(state, FLUSH_EVERY);
        }
        state.batch.add(binding, at, &judged.comparison, judged.inputs.as_ref());
        true
    }

    /// Counts comparisons that will never reach the log. It takes no lock.
    pub fn lose(&self, count: u64) {
        self.0.unreported.fetch_add(count, Ordering::Relaxed);
        self.0.lost.fetch_add(count, Ordering::Relaxed);
    }

    pub fn lost(&self) -> u64 {
        self.0.lost.load(Ordering::Relaxed)
    }

    /// Writes what is left, waiting no longer than `limit`.
    pub fn finish(&self, limit: Duration) -> Totals {
        let mut state = self.lock();
        state.closing = true;
        self.0.changed.notify_all();
        let waited = self.0.changed.wait_timeout_while(state, limit, |state| !state.ended);
        waited.unwrap_or_else(PoisonError::into_inner).0.totals
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        crate::panic_guard::lock(&self.0.state)
    }

    fn wait<'a>(&self, state: MutexGuard<'a, State>, limit: Duration) -> MutexGuard<'a, State> {
        self.0.changed.wait_timeout(state, limit).unwrap_or_else(PoisonError::into_inner).0
    }
}

struct Writer {
    sink: BackgroundWriter,
    log: PathBuf,
    retention: Retention,
    clock: Clock,
    failures: RateLimited,
}

/// However the writer ends, nobody waits for it any longer.
impl Drop for Writer {
    fn drop(&mut self) {
        self.sink.lock().ended = true;
        self.sink.0.changed.notify_all();
    }
}

impl Writer {
    fn run(mut self) {
        loop {
            let (mut batch, last) = self.take();
            batch.lose(Loss::Record, self.sink.0.unreported.swap(0, Ordering::Relaxed), self.clock.now());
            let written = batch.is_empty() || self.write(&batch);
            if !written || last {
                let left = self.sink.lock().batch.comparisons();
                self.sink.lose(left + if written { 0 } else { batch.comparisons() });
                return;
            }
        }
    }

    /// The next batch, and whether it is the last.
    fn take(&self) -> (Batch, bool) {
        let mut state = self.sink.lock();
        state.writing = None;
        if !state.closing && state.batch.bytes() <= MAX_BATCH_BYTES {
            state = self.sink.wait(state, FLUSH_EVERY);
        }
        state.writing = Some((Instant::now(), false));
        self.sink.0.changed.notify_all();
        (std::mem::take(&mut state.batch), state.closing)
    }

    /// Tries until it works, or until an attempt fails after the host has finished.
    fn write(&mut self, batch: &Batch) -> bool {
        loop {
            let last_try = self.sink.lock().closing;
            // Opened anew each time, so that a log that was replaced or repaired is picked up.
            let log = Log::create(&self.log, if last_try { PATIENCE } else { ATTEMPT });
            match log.and_then(|mut log| log.commit(batch, &self.retention, batch.latest())) {
                Ok((written, pruned)) => {
                    self.sink.0.lost.fetch_add(written.refused, Ordering::Relaxed);
                    if written.refused > 0 {
                        self.failures.failed(format_args!("the log is at its limit of {MAX_SURFACES} surfaces; use a new log, with ids in `binding`"));
                    }
                    let totals = &mut self.sink.lock().totals;
                    totals.stored += batch.comparisons() - written.refused;
                    totals.new_divergences += written.new_divergences;
                    totals.pruned += pruned;
                    return true;
                }
                Err(error) => self
                    .failures
                    .failed(format_args!("{} waiting: {error:#}", count(batch.comparisons(), "comparison"))),
            }
            if last_try {
                return false;
            }
            let mut state = self.sink.lock();
            state.writing = state.writing.map(|(since, _)| (since, true));
            self.sink.0.changed.notify_all();
            drop(self.sink.0.changed.wait_timeout_while(state, FLUSH_EVERY, |state| !state.closing));
        }
    }
}
