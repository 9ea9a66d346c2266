//! The library's way in: run new code beside old code without the caller noticing.

mod bindings;
mod ending;
mod experiment;
mod failures;
mod floats;
mod pool;

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, bounded};
use serde::Serialize;

use self::bindings::Bindings;
pub use self::experiment::Experiment;
use self::failures::OnFailure;
use self::pool::{Call, Job, Pool};
use crate::clock::Clock;
use crate::compare::evidence::Loss;
use crate::diagnostics::Diagnostics;
use crate::model::text::Key;
use crate::panic_guard;
use crate::policy::Policy;
use crate::store::append::AppendSettings;
use crate::store::writer::{BackgroundWriter, WriterMode, WriterSettings};

/// Compares a candidate with a legacy value on background threads, and logs the outcome.
///
/// Nothing reaches the caller: not a candidate that panics or hangs, a full queue, or a log that is
/// locked, broken or out of space. Failures go to standard error or to
/// [`ShadowBuilder::on_failure`], at a limited rate.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let log = dir.path().join("assess.db");
/// let shadow = assess::Shadow::new(log);
/// let price = shadow.observe("order-17", "price", 1250, || 1249);
/// assert_eq!(price, 1250);
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// Dropping it writes what is left, and gives up after [`ShadowBuilder::flush_timeout`].
///
/// A candidate shares the process, so what ends a process cannot be contained: `panic = "abort"`, a stack
/// overflow, running out of memory or calling `exit`. Set your own panic hook before making a `Shadow`,
/// which then keeps candidates' panics from it.
pub struct Shadow {
    queue: Sender<Job>,
    writer: BackgroundWriter,
    /// Dropped to tell the pool to finish.
    open: Option<Sender<()>>,
    /// Closes when it has.
    finished: Receiver<()>,
    /// Started by the first binding.
    bindings: OnceLock<Bindings>,
    settings: ShadowBuilder,
    diagnostics: Diagnostics,
}

/// Settings for a [`Shadow`].
#[derive(Clone, Debug)]
#[must_use = "call `start` to get the shadow"]
pub struct ShadowBuilder {
    log: PathBuf,
    policy: Policy,
    version: Option<Key>,
    threads: usize,
    queue: usize,
    timeout: Duration,
    flush_timeout: Duration,
    on_failure: OnFailure,
}

impl ShadowBuilder {
    /// The policy whose `[surfaces]` and `[retention]` apply.
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }

    /// The version of the candidates. Another version restarts the clean run.
    pub fn version(self, version: &str) -> Self {
        Self { version: Some(Key::new(version.into())), ..self }
    }

    /// How many candidates run at once. Default 2.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: threads.max(1), ..self }
    }

    /// How many candidates may wait; more are dropped and counted. Default 65,536.
    pub fn queue(self, queue: usize) -> Self {
        Self { queue: queue.max(1), ..self }
    }

    /// After this long, a candidate is logged as `error:timeout` and its thread is replaced. Default 10 seconds.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// The longest that dropping the shadow takes. Half is for waiting candidates. Default 4 seconds.
    pub fn flush_timeout(self, flush_timeout: Duration) -> Self {
        Self { flush_timeout, ..self }
    }

    /// Takes every failure, in place of standard error. It is called on a background thread, at a limited rate.
    pub fn on_failure(self, report: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { on_failure: OnFailure::Host(std::sync::Arc::new(report)), ..self }
    }

    /// Starts the background threads. It cannot fail: the log is opened by them, when there is something to write.
    pub fn start(mut self) -> Shadow {
        self.log = std::path::absolute(&self.log).unwrap_or(self.log);
        let diagnostics = Diagnostics::new(self.on_failure.clone());
        let append = AppendSettings::new(&self.policy, Clock::default());
        let writer = self.start_writer(Loss::Record, append, &diagnostics);
        let ((queue, jobs), (open, closed), (finishing, finished)) =
            (bounded(self.queue), bounded(0), bounded(0));
        let pool = Pool::new(self.clone(), jobs, writer.clone(), diagnostics.clone());
        if let Err(error) =
            panic_guard::spawn("assess-shadow", &diagnostics, move || pool.supervise(&closed, finishing))
        {
            diagnostics.failed(format_args!("cannot start a thread: {error}"));
        }
        Shadow {
            queue,
            writer,
            open: Some(open),
            finished,
            bindings: OnceLock::new(),
            settings: self,
            diagnostics,
        }
    }

    fn start_writer(&self, of: Loss, append: AppendSettings, diagnostics: &Diagnostics) -> BackgroundWriter {
        let mode = WriterMode::Stream { of, wait_when_full: Duration::ZERO };
        BackgroundWriter::start(
            WriterSettings { log: self.log.clone(), append, mode, acknowledge: None, files: None },
            diagnostics,
        )
    }
}

impl Shadow {
    /// A shadow with the default settings that writes to the log at this path.
    pub fn new(log: impl Into<PathBuf>) -> Self {
        Self::builder(log).start()
    }

    /// As [`Shadow::new`], with settings.
    pub fn builder(log: impl Into<PathBuf>) -> ShadowBuilder {
        ShadowBuilder {
            log: log.into(),
            policy: Policy::default(),
            version: None,
            threads: 2,
            queue: 1 << 16,
            timeout: Duration::from_secs(10),
            flush_timeout: Duration::from_secs(4),
            on_failure: OnFailure::StandardError,
        }
    }

    /// Returns `legacy_value` at once. Later, on another thread, `candidate` runs and the two are compared as JSON.
    ///
    /// The caller pays for one clone of the value; put a large one in an `Arc`.
    pub fn observe<Old, New>(
        &self,
        binding: impl AsRef<str>,
        surface: &str,
        legacy_value: Old,
        candidate: impl FnOnce() -> New + Send + 'static,
    ) -> Old
    where
        Old: Clone + Serialize + Send + 'static,
        New: Serialize,
    {
        self.experiment(binding, surface).observe(legacy_value, candidate)
    }

    /// As [`Shadow::observe`], with tags and with the time that the legacy code takes.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let shadow = assess::Shadow::new(dir.path().join("assess.db"));
    /// let price = shadow.experiment("order-17", "price").tag("currency", "EUR").run(|| 1250, || 1249);
    /// assert_eq!(price, 1250);
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn experiment(&self, binding: impl AsRef<str>, surface: &str) -> Experiment<'_> {
        let call = Call {
            binding: binding.as_ref().into(),
            surface: surface.into(),
            tags: Vec::new(),
            old_time: None,
        };
        Experiment { shadow: self, call }
    }

    /// Later, on another thread, assesses a binding and compares that with its `legacy` answers.
    ///
    /// Give it [`Facts`](crate::Facts), or anything that serializes as a binding's JSON. Without an `observed_at`, its
    /// time is that of this call. Legacy commands are not run.
    pub fn reconcile(&self, binding: impl Serialize + Send + 'static) {
        self.bindings.get_or_init(|| Bindings::start(&self.settings, &self.diagnostics)).add(binding);
    }

    /// How many comparisons and bindings were dropped so far. The log is told too, and readiness counts them against it.
    pub fn lost(&self) -> u64 {
        self.writer.lost() + self.bindings.get().map_or(0, |bindings| bindings.writer.lost())
    }
}

impl Drop for Shadow {
    fn drop(&mut self) {
        self.open = None;
        let (started, allowed) = (Instant::now(), self.settings.flush_timeout);
        if let Some(bindings) = self.bindings.take() {
            bindings.finish(allowed);
        }
        let _ = self.finished.recv_timeout(allowed.saturating_sub(started.elapsed()));
    }
}

impl std::fmt::Debug for Shadow {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Shadow")
            .field("waiting", &self.queue.len())
            .field("lost", &self.lost())
            .finish_non_exhaustive()
    }
}
