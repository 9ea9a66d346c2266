//! Storing assessed bindings. Unlike a recorded comparison, an observation counts only if it is news.

use std::sync::Arc;

use anyhow::Result;
use compact_str::CompactString;
use rusqlite::{Transaction, params};

use super::batch::Batch;
use super::bindings::Rows;
pub(crate) use super::columns::Packed;
use super::{Log, Written, write};
use crate::compare::{Comparison, Outcome};
use crate::model::time::Time;

/// One binding at one time, ready to store.
pub(crate) struct Observation {
    pub binding: CompactString,
    pub at: Time,
    /// `at` was read from this machine's clock when the tick began.
    pub live: bool,
    pub assessment: Packed,
    pub comparisons: Vec<Comparison>,
    pub skipped: u64,
    /// The facts as JSON, if it diverged or is sampled.
    pub inputs: Option<Arc<str>>,
    pub samples: Vec<Sample>,
}

/// Keeps one of an observation's agreements for replay.
pub(crate) struct Sample {
    pub comparison: usize,
    /// The word or reason code that it stands for.
    pub covers: &'static str,
    pub slot: u8,
}

#[derive(Default, serde::Serialize)]
pub(crate) struct Counts {
    pub outdated: u64,
    pub agreed: u64,
    pub diverged: u64,
    pub undecided: u64,
    pub skipped: u64,
}

impl Counts {
    pub fn add(&mut self, outcome: Outcome) {
        match outcome {
            Outcome::Agreed => self.agreed += 1,
            Outcome::Diverged(_) => self.diverged += 1,
            Outcome::Undecided => self.undecided += 1,
        }
    }
}

impl Log {
    /// Stores batches of observations in one transaction, and adds what became of them to `counts` and `written`.
    pub fn observe(
        &mut self,
        mut batches: impl Iterator<Item = Vec<Observation>>,
        counts: &mut Counts,
        written: &mut Written,
    ) -> Result<()> {
        self.write(|transaction| {
            batches.try_for_each(|mut batch| observe(transaction, &mut batch, counts, written))
        })
    }

    /// Notes a digest of a tick's rejections, and says whether the last tick that had any had the same.
    pub fn repeats_rejections(&mut self, digest: u64) -> Result<bool> {
        let sql = "UPDATE log_state SET rejections = ?1 WHERE rejections IS NOT ?1";
        self.write(|transaction| Ok(transaction.execute(sql, [digest.cast_signed()])? == 0))
    }
}

fn observe(
    transaction: &Transaction<'_>,
    observations: &mut [Observation],
    counts: &mut Counts,
    written: &mut Written,
) -> rusqlite::Result<()> {
    let clock = Time::from(std::time::SystemTime::now());
    let (mut batch, mut rows) = (Batch::default(), Rows::new(transaction)?);
    batch.bindings.reserve(observations.len());
    for seen in observations.iter_mut() {
        let place = batch.binding(&seen.binding);
        let delta = &mut batch.bindings[place];
        if delta.stored.is_none() {
            delta.stored = Some(rows.load(&seen.binding)?);
        }
        let in_batch = delta.assessment.as_ref().map(|(at, _)| *at);
        let stored = in_batch.or(delta.stored.as_ref().and_then(|stored| stored.observed_at));
        // A tick that began later may have stored first. This one still saw the binding afresh.
        let is_news = stored
            .is_none_or(|stored| seen.at > stored || (seen.live && seen.at < stored && stored <= clock));
        if !is_news {
            counts.outdated += 1;
            for comparison in &seen.comparisons {
                batch.add_late(place, seen.at, comparison, seen.inputs.as_ref());
            }
            continue;
        }
        if in_batch < Some(seen.at) {
            delta.assessment = Some((seen.at, std::mem::take(&mut seen.assessment)));
        }
        delta.marks.reserve_exact(seen.comparisons.len().saturating_sub(delta.marks.len()));
        batch.touch(place, seen.at);
        counts.skipped += seen.skipped;
        for comparison in &seen.comparisons {
            counts.add(comparison.outcome);
            batch.count(place, seen.at, comparison, seen.inputs.as_ref());
        }
    }
    drop(rows);
    let ids = write::flush(transaction, &batch, written)?;

    let sql =
        "INSERT INTO samples (surface_id, covers, slot, binding, old, new, origin, last_seen, inputs, logic)
               VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10) ON CONFLICT DO UPDATE
               SET (binding, old, new, origin, last_seen, inputs, logic) = (?4, ?5, ?6, ?7, ?8, ?9, ?10)
               WHERE ?8 >= last_seen";
    for seen in observations.iter() {
        for Sample { comparison, covers, slot } in &seen.samples {
            let Comparison { surface, old, new, origin, logic, .. } = &seen.comparisons[*comparison];
            let Some(id) = batch.surfaces.get_index_of(surface).and_then(|place| ids[place]) else {
                continue;
            };
            let (binding, inputs) = (seen.binding.as_str(), seen.inputs.as_deref());
            let values = params![
                id,
                covers,
                slot,
                binding,
                old.as_str(),
                new.as_str(),
                origin,
                seen.at,
                inputs,
                logic.to_string()
            ];
            transaction.prepare_cached(sql)?.execute(values)?;
        }
    }
    Ok(())
}
