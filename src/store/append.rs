//! The one way into the log.

use std::time::SystemTime;

use rusqlite::{Result, Transaction, params};

use super::batch::{Batch, Observation, Packed, Rejected, Sample, Subject};
use super::bindings::Rows;
use super::sums::Sums;
use super::{Log, prune, write};
use crate::assessment::Assessment;
use crate::compare::evidence::{Divergence, Loss};
use crate::compare::{Comparison, Outcome};
use crate::model::time::Time;
use crate::policy::file::Retention;

#[derive(Clone, Copy, Default, serde::Serialize)]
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

/// What a series of appends has done.
#[derive(Clone, Default)]
pub(crate) struct Totals {
    pub observations: u64,
    /// Of the assessed observations.
    pub counts: Counts,
    pub new_divergences: u64,
    /// The first few of them.
    pub new: Vec<Divergence>,
    /// Comparisons on surfaces past the limit. They were counted as lost.
    pub refused: u64,
    pub pruned: u64,
    /// The latest observation since the last pruning, from which age is measured.
    latest: Option<Time>,
}

impl Log {
    /// Stores batches in one transaction, and adds what became of them to `totals`.
    /// It then prunes, if `retention` gives bounds.
    pub fn append<'a>(
        &mut self,
        first: &Batch,
        mut more: impl Iterator<Item = Batch>,
        retention: impl FnOnce() -> Option<&'a Retention>,
        totals: &mut Totals,
    ) -> anyhow::Result<()> {
        let mut after = totals.clone();
        let pruned = self.write(|transaction| {
            store(transaction, first, &mut after)?;
            more.try_for_each(|batch| store(transaction, &batch, &mut after))?;
            let Some(retention) = retention() else { return Ok(false) };
            after.pruned += prune::prune(transaction, retention, after.latest.take())?;
            Ok(true)
        })?;
        *totals = after;
        if pruned {
            // Closing does this too, but not while another program has the log open.
            let _ = self.connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)");
        }
        Ok(())
    }
}

fn store(transaction: &Transaction<'_>, batch: &Batch, totals: &mut Totals) -> Result<()> {
    totals.observations += batch.observations();
    totals.latest =
        batch.waiting.iter().map(|seen| seen.at).chain(batch.sums.latest).chain(totals.latest).max();
    if !batch.waiting.is_empty() {
        let sums = add_up(transaction, &batch.waiting, &mut totals.counts)?;
        let ids = write::flush(transaction, &sums, &batch.waiting, totals)?;
        for observation in &batch.waiting {
            match &observation.subject {
                Subject::Assessed { samples, .. } => keep(transaction, observation, samples, &sums, &ids)?,
                Subject::Boundary(assessment) => replace_boundary(transaction, assessment)?,
                Subject::Recorded => {}
            }
        }
    }
    write::flush(transaction, &batch.sums, &[], totals)?;
    count_rejected(transaction, batch.rejected, totals)
}

/// Adds up the observations that are not outdated.
fn add_up(transaction: &Transaction<'_>, observations: &[Observation], counts: &mut Counts) -> Result<Sums> {
    let clock = Time::from(SystemTime::now());
    let (mut sums, mut rows) = (Sums::default(), Rows::new(transaction)?);
    sums.bindings.reserve(observations.len());
    for (index, seen) in observations.iter().enumerate() {
        let place = sums.binding(&seen.binding);
        if let Subject::Assessed { live, skipped, .. } = seen.subject {
            let delta = &mut sums.bindings[place];
            if delta.stored.is_none() {
                delta.stored = Some(rows.load(&seen.binding)?);
            }
            let in_batch = delta.assessment.map(|index| observations[index].at);
            let stored = in_batch.or(delta.stored.as_ref().and_then(|stored| stored.observed_at));
            // A tick that began later may have stored first. This one still saw the binding afresh.
            if stored
                .is_some_and(|stored| seen.at == stored || (seen.at < stored && (!live || stored > clock)))
            {
                counts.outdated += 1;
                sums.add_outdated(place, seen);
                continue;
            }
            if in_batch < Some(seen.at) {
                delta.assessment = Some(index);
            }
            counts.skipped += skipped;
            seen.comparisons.iter().for_each(|comparison| counts.add(comparison.outcome));
        }
        sums.count(place, seen);
    }
    Ok(sums)
}

fn keep(
    transaction: &Transaction<'_>,
    seen: &Observation,
    samples: &[Sample],
    sums: &Sums,
    ids: &[Option<i64>],
) -> Result<()> {
    let sql =
        "INSERT INTO samples (surface_id, covers, slot, binding, old, new, origin, last_seen, inputs, logic)
               VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10) ON CONFLICT DO UPDATE
               SET (binding, old, new, origin, last_seen, inputs, logic) = (?4, ?5, ?6, ?7, ?8, ?9, ?10)
               WHERE ?8 >= last_seen";
    for Sample { comparison, covers, slot } in samples {
        let Comparison { surface, old, new, origin, logic, .. } = &seen.comparisons[*comparison];
        let Some(id) = sums.surfaces.get_index_of(surface).and_then(|place| ids[place]) else { continue };
        let (binding, inputs, logic) = (&*seen.binding, seen.inputs.as_deref(), logic.to_string());
        let values = params![id, covers, slot, binding, &**old, &**new, origin, seen.at, inputs, logic];
        transaction.prepare_cached(sql)?.execute(values)?;
    }
    Ok(())
}

/// The rest of a stored assessment, and its time, stay: an audit knows nothing of pulls or workers.
fn replace_boundary(transaction: &Transaction<'_>, assessment: &Assessment) -> Result<()> {
    let sql = "SELECT assessment FROM assessments WHERE binding = ?";
    let stored: Option<Assessment> = transaction.query_row(sql, [&assessment.binding], |row| row.get(0))?;
    let merged = stored.map(|stored| Assessment { boundary: assessment.boundary.clone(), ..stored });
    let packed = Packed::new(merged.as_ref().unwrap_or(assessment))?;
    let sql = "UPDATE assessments SET assessment = ? WHERE binding = ?";
    transaction.execute(sql, (packed, &assessment.binding)).map(drop)
}

/// A file that is loaded again counts for nothing, and nor do its bad lines.
fn count_rejected(transaction: &Transaction<'_>, rejected: Rejected, totals: &Totals) -> Result<()> {
    let Some(at) = rejected.at else { return Ok(()) };
    let sql = "UPDATE log_state SET rejections = ?1 WHERE rejections IS NOT ?1";
    let repeated = transaction.execute(sql, [rejected.digest.cast_signed()])? == 0;
    if repeated && totals.observations > 0 && totals.counts.outdated == totals.observations {
        return Ok(());
    }
    write::lose(transaction, Loss::Reconcile, 0, rejected.records, at)
}
