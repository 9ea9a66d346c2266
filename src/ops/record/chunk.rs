//! Judging a chunk of records. Most repeat a few values, such as `true`, and each thread judges those once.

use std::cell::RefCell;
use std::sync::Arc;

use indexmap::IndexMap;

use crate::clock::Clock;
use crate::compare::Outcome;
use crate::compare::recorded::Recorder;
use crate::input::files::StaleFiles;
use crate::input::json::{Records, Rejection};
use crate::input::not_finite::with_stand_ins;
use crate::input::parallel_reader::Results;
use crate::model::record::{Call, Record};
use crate::model::time::Time;
use crate::model::traits::Traits;
use crate::store::append::Counts;
use crate::store::records::{JudgedCalls, Judgement};

/// Past this many, a thread starts afresh. More would crowd the cache where values do not repeat.
const MAX_KNOWN: usize = 1024;
/// The values of a longer line are not remembered.
const MAX_KNOWN_BYTES: usize = 1024;

type Known = IndexMap<Box<Record>, Arc<Judgement>, foldhash::fast::RandomState>;

thread_local! {
    /// The threads that read an input end with it, so all of these were judged under one policy.
    static KNOWN: RefCell<Known> = RefCell::default();
}

pub(super) struct Judge {
    pub recorder: Recorder,
    pub clock: Clock,
    pub started: Time,
    pub stale: Option<StaleFiles>,
}

impl Judge {
    /// As [`Record::take_call`], for a line of the stream with this name.
    #[inline(always)]
    fn take_call(&self, record: &mut Record, stream: &str) -> Result<Call, String> {
        match record.at {
            Some(at) => self.clock.admit(at, self.started).map_err(|why| format!("at: {why}"))?,
            None => record.at = self.stale.as_ref().and_then(|stale| stale.date(stream)),
        }
        record.take_call()
    }
}

pub(super) struct JudgedChunk {
    pub calls: JudgedCalls,
    pub counts: Counts,
    pub rejections: Vec<Rejection>,
    /// For each of the thread's known judgements that `calls` has, its outcome and its place there.
    shared: Vec<Option<(Outcome, u32)>>,
}

impl Results for JudgedChunk {
    fn with_capacity(expected: usize) -> Self {
        Self {
            calls: JudgedCalls::with_capacity(expected),
            counts: Counts::default(),
            rejections: Vec::new(),
            shared: vec![None; MAX_KNOWN],
        }
    }

    fn reject(&mut self, rejection: Rejection) {
        self.rejections.push(rejection);
    }
}

impl JudgedChunk {
    /// For the record that `records` read last.
    pub fn add(&mut self, record: Box<Record>, records: &Records, judge: &Judge) -> Result<(), String> {
        self.add_whole(record, records, judge).inspect_err(|_| {
            if let Some((call, judgement)) = self.salvage(records.raw(), records.name(), judge) {
                self.calls.push(call, judgement);
            }
        })
    }

    #[inline(always)]
    fn add_whole(&mut self, mut record: Box<Record>, records: &Records, judge: &Judge) -> Result<(), String> {
        let (call, recorder) = (judge.take_call(&mut record, records.name())?, &judge.recorder);
        let judged = if records.raw().len() > MAX_KNOWN_BYTES {
            recorder.judge(&record)?.map(|judged| add_to(&mut self.calls, Judgement::new(judged)))
        } else {
            KNOWN.with_borrow_mut(|known| self.judge_once(record, known, recorder))?
        };
        match judged {
            Some((outcome, judgement)) => {
                self.counts.add(outcome);
                self.calls.push(call, judgement);
            }
            None => self.counts.skipped += 1,
        }
        Ok(())
    }

    /// Only the first line of a chunk can fail to be parsed.
    pub fn add_unparsed_divergence(&mut self, judge: &Judge) -> Option<()> {
        let first = self.rejections.first_mut()?;
        let (text, file) = (first.text.take()?, first.file.clone());
        let (call, judgement) = self.salvage(&text, &file, judge)?;
        self.calls.push_first(call, judgement);
        Some(())
    }

    /// A fault in a line must not hide its divergence. Any of its traits may then be missing.
    #[cold]
    fn salvage(&mut self, line: &[u8], stream: &str, judge: &Judge) -> Option<(Call, u32)> {
        let mut record = Record::salvage(with_stand_ins(line).as_deref().unwrap_or(line))?;
        record.at = record.at.filter(|at| judge.clock.admit(*at, judge.started).is_ok());
        let call = judge.take_call(&mut record, stream).ok()?;
        let mut judged = judge.recorder.judge(&record).ok()?.filter(|judged| judged.class.is_some())?;
        judged.traits.extend(&Traits::unknown());
        let (outcome, judgement) = add_to(&mut self.calls, Judgement::new(judged));
        self.counts.add(outcome);
        Some((call, judgement))
    }

    /// `None` on a retired surface.
    fn judge_once(
        &mut self,
        record: Box<Record>,
        known: &mut Known,
        recorder: &Recorder,
    ) -> Result<Option<(Outcome, u32)>, String> {
        if known.len() == MAX_KNOWN {
            known.clear();
            self.shared.fill(None);
        }
        let place = match known.get_index_of(&record) {
            Some(place) => place,
            None => {
                let Some(judged) = recorder.judge(&record)? else { return Ok(None) };
                known.insert_full(record, Judgement::new(judged)).0
            }
        };
        Ok(Some(*self.shared[place].get_or_insert_with(|| add_to(&mut self.calls, known[place].clone()))))
    }
}

fn add_to(calls: &mut JudgedCalls, judgement: Arc<Judgement>) -> (Outcome, u32) {
    (judgement.comparison.outcome, calls.add_judgement(judgement))
}
