//! Merging a batch's sums into the tables.

use rusqlite::{OptionalExtension, Result, Transaction, params};

use super::append::Totals;
use super::batch::Observation;
use super::bindings::Rows;
use super::columns;
use super::divergences::Divergences;
use super::sums::{LATEST, Sums, SurfaceDelta};
use crate::compare::evidence::{Loss, MAX_SURFACES, Sighted, Tally};
use crate::model::time::{HOUR, Time};

/// Returns the log's id for each of the batch's surfaces.
pub(super) fn flush(
    transaction: &Transaction<'_>,
    batch: &Sums,
    observations: &[Observation],
    written: &mut Totals,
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
        rows.save(binding, delta, &ids, observations)?;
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
    let mut select = transaction.prepare_cached("SELECT * FROM tallies WHERE hour = ? AND surface_id = ?")?;
    let mut replace =
        transaction.prepare_cached("REPLACE INTO tallies VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
    for (hour, mut sum) in surface.tallies.iter().map(|(hour, sum)| (hour, *sum)) {
        if let Some(stored) = select.query_row((hour, id), |row| columns::tally(row, 2)).optional()? {
            sum.merge(stored);
        }
        let Tally { agreed, diverged, undecided, first_seen, first_agreed, last_agreed, minutes } = sum;
        replace.execute((
            hour,
            id,
            agreed,
            diverged,
            undecided,
            first_seen,
            first_agreed,
            last_agreed,
            minutes,
        ))?;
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
