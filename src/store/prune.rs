//! The only code that deletes. It leaves behind whatever counts against a surface, so no verdict improves.

use std::collections::BTreeMap;
use std::time::Duration;

use rusqlite::{Result, Transaction, params};

use super::bindings::{key, unpack};
use super::columns::text;
use super::{Log, each, write};
use crate::compare::evidence::{Loss, Seen};
use crate::model::glob::Wildcard;
use crate::model::time::{DAY, HOUR, Time};
use crate::policy::file::Retention;

/// How long hourly tallies are kept, and so the longest clean run that can be shown.
const TALLY_AGE: Duration = DAY.saturating_mul(400);
/// How long daily counts per class are kept. Only the report's chart reads them.
const CLASS_DAY_AGE: Duration = DAY.saturating_mul(92);

/// What a purge takes.
#[derive(Default)]
pub(crate) struct Purged {
    pub bindings: u64,
    pub divergences: u64,
}

impl Log {
    /// Takes the matching bindings' assessments, divergences and facts; under `dry_run`, only counts them.
    pub fn purge(&mut self, glob: &Wildcard, dry_run: bool) -> anyhow::Result<Purged> {
        let purged = self.write(|transaction| {
            let sql = "SELECT binding FROM assessments UNION SELECT binding FROM assessment_divergences
                       UNION SELECT binding FROM samples";
            let mut select = transaction.prepare(sql)?;
            let all = select.query_map([], |row| text(row, 0))?;
            let mut bindings =
                all.filter(|id| !matches!(id, Ok(id) if !glob.matches(id))).collect::<Result<Vec<_>>>()?;
            let mut purged = Purged { bindings: bindings.len() as u64, divergences: 0 };
            for binding in &bindings {
                let sql = "SELECT count(*) FROM assessment_divergences WHERE binding = ?";
                purged.divergences +=
                    transaction.prepare_cached(sql)?.query_row([&**binding], |row| row.get::<_, u64>(0))?;
            }
            if !dry_run {
                bindings.extend(glob.is_literal().then(|| glob.prefix().into()));
                erase(transaction, &bindings)?;
            }
            Ok(purged)
        })?;
        if !dry_run {
            // Pages that were split or freed earlier may still hold the text, and so may the WAL.
            let scrub = self.connection.execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);");
            scrub.map_err(|error| super::explain(&self.path, &error))?;
        }
        Ok(purged)
    }
}

fn erase(transaction: &Transaction<'_>, bindings: &[compact_str::CompactString]) -> Result<()> {
    let mut forgotten = Forgotten::default();
    for binding in bindings {
        forgotten.take(
            transaction,
            "DELETE FROM assessments WHERE binding = ? RETURNING marks, last_seen",
            &**binding,
        )?;
        forgotten.take(
            transaction,
            "DELETE FROM pruned_bindings WHERE hash = ? RETURNING marks, last_seen",
            key(binding),
        )?;
    }
    let list = serde_json::json!(bindings).to_string();
    transaction.execute("DELETE FROM samples WHERE binding IN (SELECT value FROM json_each(?))", [&list])?;
    delete_divergences(transaction, "binding IN (SELECT value FROM json_each(?))", &list)?;
    forgotten.save(transaction)
}

/// Applies both bounds, with age measured from `latest`. Returns how many divergences went.
pub(super) fn prune(
    transaction: &Transaction<'_>,
    retention: &Retention,
    latest: Option<Time>,
) -> Result<u64> {
    let retention = &in_force(transaction, retention)?;
    let cutoff = latest.map_or(Time::from_micros(i64::MIN), |latest| latest.minus(retention.max_age()));
    let mut pruned = 0;
    let sql = "SELECT EXISTS (SELECT 1 FROM assessment_divergences WHERE last_seen < ?)";
    if transaction.query_row(sql, [cutoff], |row| row.get(0))? {
        pruned += delete_divergences(transaction, "last_seen < ?", cutoff)?;
    }
    if let over @ 1.. = excess(transaction, "assessment_divergences", retention)? {
        let oldest = "id IN (SELECT id FROM assessment_divergences ORDER BY last_seen, id LIMIT ?)";
        pruned += delete_divergences(transaction, oldest, over)?;
    }
    prune_bindings(transaction, retention, cutoff)?;
    if let Some(latest) = latest {
        prune_tallies(transaction, latest)?;
    }

    // A little room is kept, since the next tick would only ask for it again.
    let sql = "SELECT freelist_count > 8 + page_count / 16 FROM pragma_freelist_count, pragma_page_count";
    if transaction.query_row(sql, [], |row| row.get(0))? {
        each(transaction, "PRAGMA incremental_vacuum", [], |_| Ok(()))?;
    }
    Ok(pruned)
}

/// A hook or a script that was given no policy must not prune what the loop's policy says to keep.
fn in_force(transaction: &Transaction<'_>, given: &Retention) -> Result<Retention> {
    let sql = "UPDATE log_state SET max_age = coalesce(?, max_age), max_rows = coalesce(?, max_rows) RETURNING max_age, max_rows";
    let values = [given.max_age.map(|age| age.as_secs()), given.max_rows]
        .map(|bound| bound.map(|bound| bound.min(i64::MAX as u64)));
    let (seconds, rows): (Option<u64>, Option<u64>) =
        transaction.query_row(sql, values, |row| row.try_into())?;
    Ok(Retention {
        max_age: given.max_age.or(seconds.map(Duration::from_secs).max(Some(given.max_age()))),
        max_rows: given.max_rows.or(rows.max(Some(given.max_rows()))),
    })
}

fn excess(transaction: &Transaction<'_>, table: &str, retention: &Retention) -> Result<u64> {
    let rows: u64 = transaction.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0))?;
    Ok(rows.saturating_sub(retention.max_rows()))
}

fn delete_divergences(
    transaction: &Transaction<'_>,
    condition: &str,
    value: impl rusqlite::ToSql,
) -> Result<u64> {
    transaction.execute("UPDATE log_state SET may_delete = 1", [])?;
    let deleted =
        transaction.execute(&format!("DELETE FROM assessment_divergences WHERE {condition}"), [value])?;
    transaction.execute("UPDATE log_state SET may_delete = 0", [])?;
    Ok(deleted as u64)
}

/// A pruned binding leaves its marks under a hash, so that it still counts once, and an old
/// observation of it is still outdated. Those are bounded by `max_rows` too.
fn prune_bindings(transaction: &Transaction<'_>, retention: &Retention, cutoff: Time) -> Result<()> {
    let oldest: Option<Time> =
        transaction.query_row("SELECT oldest_binding FROM log_state", [], |row| row.get(0))?;
    let over = excess(transaction, "assessments", retention)? as usize;
    if over == 0 && oldest.is_none_or(|oldest| oldest >= cutoff) {
        return Ok(());
    }
    let mut select = transaction.prepare("SELECT last_seen, id FROM assessments")?;
    let mut rows: Vec<(Time, i64)> = select.query_map([], |row| row.try_into())?.collect::<Result<_>>()?;
    rows.sort_unstable();
    let (going, staying) =
        rows.split_at(over.max(rows.partition_point(|(last_seen, _)| *last_seen < cutoff)));
    transaction.execute("UPDATE log_state SET oldest_binding = ?", [staying.first().map(|row| row.0)])?;

    let mut forgotten = Forgotten::default();
    let mut read =
        transaction.prepare("SELECT marks, last_seen, binding, observed_at FROM assessments WHERE id = ?")?;
    let mut keep = transaction.prepare("INSERT OR REPLACE INTO pruned_bindings VALUES (?, ?, ?, ?)")?;
    let mut delete = transaction.prepare("DELETE FROM assessments WHERE id = ?")?;
    for (index, (last_seen, id)) in going.iter().enumerate() {
        read.query_row([id], |row| {
            let (marks, observed_at) = (row.get_ref(0)?.as_blob()?, row.get::<_, Option<Time>>(3)?);
            if (going.len() - index) as u64 > retention.max_rows() {
                return forgotten.add(marks, *last_seen);
            }
            keep.execute(params![key(row.get_ref(2)?.as_str()?), last_seen, marks, observed_at]).map(drop)
        })?;
        delete.execute([id])?;
    }
    if let over @ 1.. = excess(transaction, "pruned_bindings", retention)? {
        let sql = "DELETE FROM pruned_bindings WHERE hash IN (SELECT hash FROM pruned_bindings ORDER BY last_seen LIMIT ?)
                   RETURNING marks, last_seen";
        forgotten.take(transaction, sql, over)?;
    }
    forgotten.save(transaction)
}

/// Old agreements just go. Old losses are summed into the first hour that stays.
fn prune_tallies(transaction: &Transaction<'_>, latest: Time) -> Result<()> {
    let first_hour = latest.minus(TALLY_AGE).floor(HOUR);
    transaction.execute("DELETE FROM class_days WHERE day < ?", [latest.minus(CLASS_DAY_AGE)])?;
    transaction.execute("DELETE FROM tallies WHERE hour < ?", [first_hour])?;
    transaction.execute(
        "INSERT INTO losses SELECT ?1, kind, surface_id, sum(count), max(last_seen) FROM losses WHERE hour < ?1
         GROUP BY kind, surface_id ON CONFLICT DO UPDATE SET count = count + excluded.count",
        [first_hour],
    )?;
    transaction.execute("DELETE FROM losses WHERE hour < ?", [first_hour]).map(drop)
}

/// Bindings that leave the log while their last outcome on a surface was unseen, by surface and hour.
#[derive(Default)]
struct Forgotten(BTreeMap<(i64, Time), Seen>);

impl Forgotten {
    fn add(&mut self, marks: &[u8], last_seen: Time) -> Result<()> {
        unpack(marks, last_seen, |surface, mark| {
            if let Some(at) = mark.unseen.filter(|at| Some(*at) > mark.agreed.max(mark.diverged)) {
                let once = Seen::once(at);
                self.0.entry((surface, at.floor(HOUR))).and_modify(|seen| seen.merge(once)).or_insert(once);
            }
        })
    }

    /// Runs a `DELETE` that returns `marks, last_seen`.
    fn take(&mut self, transaction: &Transaction<'_>, sql: &str, value: impl rusqlite::ToSql) -> Result<()> {
        let mut delete = transaction.prepare_cached(sql)?;
        delete.query_map([value], |row| self.add(row.get_ref(0)?.as_blob()?, row.get(1)?))?.collect()
    }

    fn save(self, transaction: &Transaction<'_>) -> Result<()> {
        self.0.into_iter().try_for_each(|((surface, _), seen)| {
            write::lose(transaction, Loss::Forgotten, surface, seen.count, seen.last_seen)
        })
    }
}
