//! The threads that run candidates, and the one that watches them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use compact_str::CompactString;
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use serde::Serialize;

use super::floats::KeepFloats;
use super::{ShadowBuilder, ending};
use crate::clock::Clock;
use crate::compare::evidence::Loss;
use crate::compare::recorded::Recorder;
use crate::diagnostics::{Diagnostics, RateLimited};
use crate::model::record::{AnyJson, Record};
use crate::model::text::{Id, Key, count};
use crate::model::traits::Tags;
use crate::panic_guard::{self, contain, lock};
use crate::store::batch::Addition;
use crate::store::records::{JudgedCalls, Judgement};
use crate::store::writer::BackgroundWriter;

/// A thread cannot be killed. Past this many that hang, none is replaced until one returns.
const MAX_HUNG: usize = 32;
/// Idle workers poll, because waking one would cost the caller a system call.
const MAX_NAP: Duration = Duration::from_millis(20);
const WATCH_EVERY: Duration = Duration::from_millis(50);

pub(super) type Job = Box<dyn FnOnce(&CandidateThread) + Send>;

/// What the caller said about a comparison. It is checked later, at no cost to the caller.
#[derive(Debug)]
pub(super) struct Call {
    pub binding: CompactString,
    pub surface: CompactString,
    pub tags: Vec<(CompactString, CompactString)>,
    pub old_time: Option<Duration>,
}

impl Call {
    fn into_record(self) -> Result<Record, String> {
        let tags = self.tags.into_iter().map(|(key, value)| (key, Key::new(value)));
        Ok(Record {
            binding: Id::new(&self.binding).map_err(|why| format!("binding: {why}"))?,
            surface: Id::new(&self.surface).map_err(|why| format!("surface: {why}"))?,
            tags: Tags::new(tags).map_err(|why| format!("tags: {why}"))?,
            old_ms: self.old_time.map(milliseconds),
            at: Some(Clock::default().now()),
            ..Record::default()
        })
    }
}

fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

/// A value as JSON, or the kind of error that came in its place.
type Side = (AnyJson, Option<Key>);

pub(super) fn json<T: Serialize>(make: impl FnOnce() -> T) -> Side {
    match contain(|| serde_json::value::to_raw_value(&KeepFloats(&make())).ok()) {
        Some(Some(json)) => (AnyJson::from(&*json), None),
        Some(None) => error("serialize"),
        None => error("panic"),
    }
}

fn error(kind: &str) -> Side {
    (AnyJson::default(), Some(Key::new(kind.into())))
}

pub(super) struct Pool {
    settings: ShadowBuilder,
    jobs: Receiver<Job>,
    writer: BackgroundWriter,
    recorder: Recorder,
    failures: RateLimited,
    diagnostics: Diagnostics,
    closing: AtomicBool,
}

pub(super) struct CandidateThread {
    pool: Arc<Pool>,
    /// The comparison whose candidate is running. Whoever takes it logs it.
    running: Mutex<Option<(Instant, Record)>>,
    /// It has a job, and has not yet counted it anywhere.
    busy: AtomicBool,
    abandoned: AtomicBool,
}

impl Pool {
    pub fn new(
        settings: ShadowBuilder,
        jobs: Receiver<Job>,
        writer: BackgroundWriter,
        diagnostics: Diagnostics,
    ) -> Arc<Self> {
        let (recorder, failures) = (Recorder::new(settings.policy.clone()), diagnostics.limited(3));
        Arc::new(Self { settings, jobs, writer, recorder, failures, diagnostics, closing: false.into() })
    }

    /// Keeps the workers going until `closed` closes, then flushes, and closes `finishing`.
    pub fn supervise(self: Arc<Self>, closed: &Receiver<()>, finishing: Sender<()>) {
        let (mut workers, mut reported) = (Vec::new(), 0);
        let losses = self.diagnostics.limited(1);
        self.tend(&mut workers);
        while closed.recv_timeout(WATCH_EVERY) == Err(RecvTimeoutError::Timeout) {
            self.tend(&mut workers);
            if self.writer.lost() > reported {
                reported = self.writer.lost();
                losses.failed(lost_message(reported));
            }
        }

        let (started, allowed) = (Instant::now(), self.settings.flush_timeout);
        self.closing.store(true, Ordering::SeqCst);
        while !workers.iter().all(|worker| worker.has_ended() || worker.is_abandoned())
            && started.elapsed() < allowed / 2
        {
            std::thread::sleep(Duration::from_millis(1));
        }
        // Jobs are counted now and dropped last, since dropping one runs the host's code.
        let waiting: Vec<_> = self.jobs.try_iter().collect();
        let running = workers.iter().filter(|worker| {
            !worker.abandoned.swap(true, Ordering::SeqCst) && worker.busy.load(Ordering::SeqCst)
        });
        self.writer.lose((waiting.len() + running.count()) as u64);
        let (log, time) = (&self.settings.log, (started, allowed));
        if let lost @ 1.. = ending::finish(&self.writer, log, Loss::Record, time) {
            self.diagnostics.failed(lost_message(lost));
        }
        drop(finishing);
        for job in waiting {
            contain(|| drop(job));
        }
    }

    /// Gives up on candidates that are past the timeout, and starts workers in their place.
    fn tend(self: &Arc<Self>, workers: &mut Vec<Arc<CandidateThread>>) {
        workers.retain(|worker| !worker.has_ended());
        for worker in workers.iter() {
            let mut running = lock(&worker.running);
            if let Some((_, record)) = running.take_if(|(since, _)| since.elapsed() > self.settings.timeout) {
                worker.abandoned.store(true, Ordering::SeqCst);
                drop(running);
                self.log(record, error("timeout"));
            }
        }
        let working = workers.iter().filter(|worker| !worker.is_abandoned()).count();
        let room = (self.settings.threads + MAX_HUNG).saturating_sub(workers.len());
        for _ in 0..self.settings.threads.saturating_sub(working).min(room) {
            let worker = CandidateThread {
                pool: self.clone(),
                running: None.into(),
                busy: false.into(),
                abandoned: false.into(),
            };
            let worker = Arc::new(worker);
            workers.push(worker.clone());
            if let Err(error) =
                panic_guard::spawn("assess-candidate", &self.diagnostics, move || worker.work())
            {
                self.failures.failed(format_args!("cannot start a thread: {error}"));
            }
        }
    }

    fn log(&self, record: Record, (new, new_error): Side) {
        let mut record = Record { new, new_error, version: self.settings.version.clone(), ..record };
        if let Some(kind) = record.new_error.as_ref().or(record.old_error.as_ref()) {
            self.failures.failed(format_args!("{} on {}: {}", record.surface.0, record.binding.0, kind.0));
        }
        match record.take_call().and_then(|call| Ok((call, self.recorder.judge(&record)?))) {
            Ok((call, Some(judged))) => {
                let mut calls = JudgedCalls::with_capacity(1);
                let judgement = calls.add_judgement(Judgement::new(judged));
                calls.push(call, judgement);
                self.writer.add(Addition::Calls(calls, Clock::default().now()));
            }
            Ok((_, None)) => {}
            Err(why) => self.reject(why),
        }
    }

    fn reject(&self, why: String) {
        self.writer.lose(1);
        self.failures.failed(why);
    }
}

impl CandidateThread {
    fn work(&self) {
        let mut nap = Duration::ZERO;
        while !self.is_abandoned() {
            let closing = self.pool.closing.load(Ordering::SeqCst);
            match self.pool.jobs.try_recv() {
                Ok(job) => {
                    self.busy.store(true, Ordering::SeqCst);
                    if contain(|| job(self)).is_none() {
                        self.pool.writer.lose(1);
                    }
                    self.busy.store(false, Ordering::SeqCst);
                    nap = Duration::ZERO;
                }
                Err(_) if closing => return,
                Err(_) => {
                    nap = (nap * 2).clamp(Duration::from_micros(500), MAX_NAP);
                    std::thread::sleep(nap);
                }
            }
        }
    }

    pub fn compare<New: Serialize>(
        &self,
        call: Call,
        (old, old_error): Side,
        candidate: impl FnOnce() -> New,
    ) {
        let record = match call.into_record() {
            Ok(record) => Record { old, old_error, ..record },
            Err(why) => return self.pool.reject(why),
        };
        let started = Instant::now();
        *lock(&self.running) = Some((started, record));
        let mut new_ms = None;
        let new = json(|| {
            let value = candidate();
            new_ms = Some(milliseconds(started.elapsed()));
            value
        });
        let running = lock(&self.running).take();
        if let Some((_, record)) = running {
            self.pool.log(Record { new_ms, ..record }, new);
        }
    }

    fn is_abandoned(&self) -> bool {
        self.abandoned.load(Ordering::SeqCst)
    }

    /// Its thread holds the only other reference.
    fn has_ended(self: &Arc<Self>) -> bool {
        Arc::strong_count(self) == 1
    }
}

fn lost_message(lost: u64) -> String {
    format!(
        "{} lost so far; check the log, and for candidates that are slow or hang",
        count(lost, "comparison")
    )
}
