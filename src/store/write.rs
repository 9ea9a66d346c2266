//! The one writer. Whatever made a comparison, it is deduped and tallied here.

use rusqlite::{OptionalExtension, Result, Transaction, params};

use super::batch::{Batch, LATEST, SurfaceDelta};
use super::bindings::Rows;
use super::columns::Packed;
use super::divergences::{Divergences, Written};
use super::{Log, prune};
use crate::assessment::Assessment;
use crate::compare::evidence::{Loss, MAX_SURFACES, Sighted};
use crate::model::time::{HOUR, Time};
use crate::policy::file::Retention;

impl Log {
    /// Stores the batch and prunes, wholly or not at all. Age is measured from `latest`.
    /// Also returns how many divergences were pruned.
    pub fn commit(
        &mut self,
        batch: &Batch,
        retention: &Retention,
        latest: Option<Time>,
    ) -> anyhow::Result<(Written, u64)> {
        let done = self.write(|transaction| {
            let mut written = Written::default();
            flush(transaction, batch, &mut written)?;
            Ok((written, prune::prune(transaction, retention, latest)?))
        })?;
        // Closing does this too, but not while another program has the log open. The batch is stored either way.
        let _ = self.connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)");
        Ok(done)
    }

    /// Puts `assessment`'s boundary into the binding's stored assessment, or stores all of it if there is none.
    /// The rest, and its time, stay: an audit knows nothing of pulls or workers.
    pub fn store_boundary(&mut self, assessment: &Assessment, at: Time) -> anyhow::Result<()> {
        self.write(|transaction| {
            let mut batch = Batch::default();
            let binding = batch.binding(&assessment.binding);
            batch.touch(binding, at);
            flush(transaction, &batch, &mut Written::default())?;
            let sql = "SELECT assessment FROM assessments WHERE binding = ?";
            let stored: Option<Assessment> =
                transaction.query_row(sql, [&assessment.binding], |row| row.get(0))?;
            let merged = stored.map(|stored| Assessment { boundary: assessment.boundary.clone(), ..stored });
            let packed = Packed::new(merged.as_ref().unwrap_or(assessment))?;
            transaction
                .execute(
                    "UPDATE assessments SET assessment = ? WHERE binding = ?",
                    (packed, &assessment.binding),
                )
                .map(drop)
        })
    }
}

/// Returns the log's id for each of the batch's surfaces.
pub(super) fn flush(
    transaction: &Transaction<'_>,
    batch: &Batch,
    written: &mut Written,
) -> Result<Vec<Option<i64>>> {
    let mut ids = Vec::new();
    for (name, surface) in &batch.surfaces {
        let id = surface_id(transaction, name, surface)?;
        match id {
            Some(id) => tally(transaction, id, surface)?,
            None => {
                for tally in surface.tallies.values() {
                    written.refused += tally.total();
                    lose(
                        transaction,
                        Loss::Record,
                        0,
                        tally.total(),
                        tally.last_agreed.unwrap_or(tally.first_seen),
                    )?;
                }
            }
        }
        ids.push(id);
    }

    let mut rows = Rows::new(transaction)?;
    for (binding, delta) in &batch.bindings {
        rows.save(binding, delta, &ids)?;
    }
    if let Some(oldest) = batch.bindings.values().filter_map(|delta| delta.last_seen).min() {
        let sql =
            "UPDATE log_state SET oldest_binding = ?1 WHERE oldest_binding IS NULL OR oldest_binding > ?1";
        transaction.prepare_cached(sql)?.execute([oldest])?;
    }

    let mut divergences = Divergences::new(transaction, batch, &ids, written)?;
    for (key, row) in &batch.rows {
        divergences.count(key, row)?;
    }
    for (key, row) in &batch.late_rows {
        divergences.note_late(key, row)?;
    }
    divergences.finish()?;

    for ((_, kind), lost) in &batch.losses {
        lose(transaction, *kind, 0, lost.count, lost.last_seen)?;
    }
    Ok(ids)
}

fn surface_id(transaction: &Transaction<'_>, name: &str, surface: &SurfaceDelta) -> Result<Option<i64>> {
    let sql = "INSERT INTO surfaces (name, answer) SELECT ?1, ?2
               WHERE ?2 IS NOT NULL OR EXISTS (SELECT 1 FROM surfaces WHERE name = ?1)
                   OR (SELECT count(*) FROM surfaces) < ?3
               ON CONFLICT DO UPDATE SET answer = coalesce(excluded.answer, answer) RETURNING id";
    transaction
        .prepare_cached(sql)?
        .query_row(params![name, surface.answer, MAX_SURFACES], |row| row.get(0))
        .optional()
}

fn tally(transaction: &Transaction<'_>, id: i64, surface: &SurfaceDelta) -> Result<()> {
    let mut add = transaction.prepare_cached(
        "INSERT INTO tallies VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) ON CONFLICT DO UPDATE SET
         agreed = agreed + ?3, diverged = diverged + ?4, undecided = undecided + ?5, first_seen = min(first_seen, ?6),
         first_agreed = coalesce(min(first_agreed, ?7), first_agreed, ?7),
         last_agreed = coalesce(max(last_agreed, ?8), last_agreed, ?8), minutes = minutes | ?9",
    )?;
    for (hour, sum) in &surface.tallies {
        let (first, last) = (sum.first_agreed, sum.last_agreed);
        add.execute(params![
            hour,
            id,
            sum.agreed,
            sum.diverged,
            sum.undecided,
            sum.first_seen,
            first,
            last,
            sum.minutes
        ])?;
    }

    sight(
        transaction,
        id,
        Sighted::Logic,
        surface.logics.0.iter().map(|(logic, at)| (logic.to_string(), *at)),
    )?;
    sight(transaction, id, Sighted::Origin, surface.origins.0.iter().copied())?;
    sight(transaction, id, Sighted::Answer, surface.answers.0.iter().map(|(word, at)| (word.as_str(), *at)))?;
    sight(transaction, id, Sighted::Reason, surface.reasons.0.iter().copied())
}

fn sight(
    transaction: &Transaction<'_>,
    surface: i64,
    kind: Sighted,
    values: impl Iterator<Item = (impl rusqlite::ToSql, Time)>,
) -> Result<()> {
    let sql = "INSERT INTO sightings VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET last_seen = max(last_seen, ?4)";
    for (value, at) in values {
        transaction.prepare_cached(sql)?.execute(params![surface, kind, value, at])?;
    }
    let sql = "DELETE FROM sightings WHERE surface_id = ?1 AND kind = ?2 AND value IN (
               SELECT value FROM sightings WHERE surface_id = ?1 AND kind = ?2 ORDER BY last_seen DESC LIMIT -1 OFFSET ?3)";
    transaction.prepare_cached(sql)?.execute(params![surface, kind, LATEST]).map(drop)
}

pub(super) fn lose(
    transaction: &Transaction<'_>,
    kind: Loss,
    surface: i64,
    count: u64,
    at: Time,
) -> Result<()> {
    let sql = "INSERT INTO losses VALUES (?1, ?2, ?3, ?4, ?5)
               ON CONFLICT DO UPDATE SET count = count + ?4, last_seen = max(last_seen, ?5)";
    transaction.prepare_cached(sql)?.execute(params![at.floor(HOUR), kind, surface, count, at]).map(drop)
}
