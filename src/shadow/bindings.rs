//! The thread that assesses a `Shadow`'s bindings. There is one, so that they are stored in the order of the calls.

use std::any::Any;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, bounded};
use serde::Serialize;

use super::{ShadowBuilder, ending};
use crate::assessment::assess;
use crate::clock::Clock;
use crate::compare::evidence::Loss;
use crate::de::read::Required;
use crate::diagnostics::{Diagnostics, RateLimited};
use crate::model::facts::Facts;
use crate::model::text::quoted;
use crate::model::time::Time;
use crate::panic_guard::{self, contain};
use crate::store::append::AppendSettings;
use crate::store::assessed::AssessedBinding;
use crate::store::batch::Addition;
use crate::store::observations::{Dating, Observations};
use crate::store::writer::BackgroundWriter;

type ReadFacts = Box<dyn FnOnce() -> serde_json::Result<Box<Facts>> + Send>;

pub(super) struct Bindings {
    queue: Sender<(Time, ReadFacts)>,
    waiting: Receiver<(Time, ReadFacts)>,
    /// Closes when the thread has ended.
    ended: Receiver<()>,
    pub writer: BackgroundWriter,
    log: PathBuf,
    diagnostics: Diagnostics,
}

impl Bindings {
    pub fn start(settings: &ShadowBuilder, diagnostics: &Diagnostics) -> Self {
        let append = AppendSettings::new(&settings.policy, Clock::default());
        let writer = settings.start_writer(Loss::Reconcile, append.clone(), diagnostics);
        let (queue, waiting) = bounded(settings.queue);
        let (ending, ended) = bounded(0);
        let thread = Thread { append, writer: writer.clone(), failures: diagnostics.limited(3) };
        let bindings = waiting.clone();
        if let Err(error) =
            panic_guard::spawn("assess-bindings", diagnostics, move || thread.run(&bindings, ending))
        {
            diagnostics.failed(format_args!("cannot start a thread: {error}"));
        }
        Self { queue, waiting, ended, writer, log: settings.log.clone(), diagnostics: diagnostics.clone() }
    }

    pub fn add(&self, binding: impl Serialize + Send + 'static) {
        // `Facts` leaves its legacy answers out when it is serialized.
        let read = move || match (&binding as &dyn Any).downcast_ref::<Facts>() {
            Some(facts) => Ok(Box::new(facts.clone())),
            None => serde_json::from_str(&serde_json::to_string(&binding)?).map(|Required(facts)| facts),
        };
        // A binding that is refused is dropped here, and its `Drop` is the caller's code too.
        if contain(|| self.queue.try_send((Clock::default().now(), Box::new(read))).ok()).flatten().is_none()
        {
            self.writer.lose(1);
        }
    }

    /// Half of the time that is left is for the bindings that still wait.
    pub fn finish(self, allowed: Duration) {
        let started = Instant::now();
        drop(self.queue);
        let _ = self.ended.recv_timeout(allowed / 2);
        let left_over: Vec<_> = self.waiting.try_iter().collect();
        self.writer.lose(left_over.len() as u64);
        let time = (started, allowed);
        if let lost @ 1.. = ending::finish(&self.writer, &self.log, Loss::Reconcile, time) {
            self.diagnostics
                .failed(format_args!("{} lost; check the log", crate::model::text::count(lost, "binding")));
        }
        contain(|| drop(left_over));
    }
}

struct Thread {
    append: AppendSettings,
    writer: BackgroundWriter,
    failures: RateLimited,
}

impl Thread {
    fn run(&self, bindings: &Receiver<(Time, ReadFacts)>, _ending: Sender<()>) {
        for (now, read) in bindings {
            match contain(|| self.observe(now, read)).unwrap_or_else(|| Err("it panicked".to_owned())) {
                Ok(observations) => self.writer.add(Addition::Observations(observations)),
                Err(why) => {
                    self.writer.lose(1);
                    self.failures.failed(format_args!("a binding was rejected: {why}"));
                }
            }
        }
    }

    fn observe(&self, now: Time, read: ReadFacts) -> Result<Observations, String> {
        let AppendSettings { policy, clock, sample } = &self.append;
        let mut facts = read().map_err(|error| error.to_string())?;
        facts.check()?;
        if facts.worktree.is_some() {
            return Err("worktree: only the command audits one; send `changes`".to_owned());
        }
        policy.complete_scope(&mut facts)?;
        let at = facts.observed_at.unwrap_or(now);
        clock.admit(at, now).map_err(|why| format!("observed_at: {why}"))?;
        let assessment = assess(&facts, policy, at);
        let mut binding = AssessedBinding::new(facts, assessment, at, policy, |name| {
            self.failures
                .failed(format_args!("skipped a legacy answer for the unknown surface {}", quoted(&name)));
        });
        binding.dating = if binding.facts.observed_at.is_some() { Dating::Given } else { Dating::Line };
        let mut observations = Observations::with_capacity(1);
        binding.compare(policy, sample, &mut observations).map_err(|error| error.to_string())?;
        Ok(observations)
    }
}
