//! Keeping the log within its bounds. What counts against a surface is left behind, so no verdict improves.

use std::cmp::Reverse;
use std::time::Duration;

use rusqlite::{Result, Transaction};

use super::bindings::{keep_remains, key};
use super::fold::{self, Folder};
use super::forget::Forgotten;
use super::room::Rooms;
use super::row_counts::{self, BINDINGS, DIVERGENCES};
use super::rows::{self, DivergenceRow, IDENTITY, SIGHTINGS};
use super::trait_sets::TraitSets;
use super::{agreements, each, sweep};
use crate::compare::evidence::LONGEST_RUN;
use crate::compare::sample::MAX_AGREEMENTS;
use crate::model::text::count;
use crate::model::time::{DAY, HOUR, Time, spell};
use crate::policy::file::Retention;

/// How long daily counts per class, and timings, are kept.
const CHART_AGE: Duration = DAY.saturating_mul(92);
/// Finding the oldest bindings takes a scan. From this many on, one scan takes a hundredth more than it must,
/// so that the next writes need none.
const SLOW_TO_SCAN: u64 = 10_000;
/// So many folded bindings are remembered however low `max_rows` is, as they take little room.
const FEWEST_FOLDED: u64 = 1000;

#[derive(Clone, Default)]
pub(crate) struct Pruned {
    pub divergences: u64,
    /// Rows that went as soon as they were stored, for being older than this `max_age`.
    too_old: Option<(u64, Duration)>,
}

impl Pruned {
    pub fn warning(&self) -> Option<String> {
        let (rows, max_age) = self.too_old?;
        Some(format!(
            "pruned {} from the time that this input covers, as over {} older than its latest observation; to keep them for \
             `show`, `why` and `replay`, raise [retention] max_age and load it into a new log",
            count(rows, "row"),
            spell(max_age)
        ))
    }

    fn add_too_old(&mut self, rows: u64, max_age: Duration) {
        if rows > 0 {
            self.too_old.get_or_insert((0, max_age)).0 += rows;
        }
    }
}

/// `stored` has the times of the first and the last observation of this write. Age is measured from the last.
pub(super) fn prune(
    transaction: &Transaction<'_>,
    retention: &Retention,
    stored: Option<(Time, Time)>,
    now: Time,
    rooms: &Rooms,
    pruned: &mut Pruned,
) -> Result<()> {
    let (max_age, max_rows) = (retention.max_age(), retention.max_rows());
    let (earliest, latest) = stored.unzip();
    let oldest = latest.map(|latest| latest.minus(max_age));
    let is_too_old = |last_seen: Time| Some(last_seen) < oldest && Some(last_seen) >= earliest;

    let sql = "SELECT count(*), count(*) FILTER (WHERE last_seen >= ?) FROM assessment_divergences WHERE last_seen < ?";
    let (aged, too_old): (u64, u64) = transaction.query_row(sql, [earliest, oldest], |row| row.try_into())?;
    let rows = DIVERGENCES.rows(transaction)?;
    let going = aged.max(rows.saturating_sub(max_rows));
    if going > 0 || rooms.divergences.room.has_overflowed() {
        prune_divergences(transaction, going, max_rows)?;
        sweep::release(transaction, going)?;
        DIVERGENCES.set(transaction, rows.saturating_sub(going))?;
        pruned.divergences += going;
        pruned.add_too_old(too_old, max_age);
    }
    let removed = prune_bindings(transaction, retention, oldest)?;
    pruned.add_too_old(removed.iter().filter(|last_seen| is_too_old(**last_seen)).count() as u64, max_age);
    if !removed.is_empty() || rooms.bindings.room.has_overflowed() {
        forget_bindings(transaction, max_rows)?;
    }
    agreements::prune(transaction, MAX_AGREEMENTS.min(max_rows as usize), max_age, latest)?;
    sweep::sweep_if_due(transaction, now)?;
    if let Some(latest) = latest {
        prune_tallies(transaction, latest)?;
    }

    // A little room is kept, since the next tick would only ask for it again.
    let sql = "SELECT freelist_count > 8 + page_count / 16 FROM pragma_freelist_count, pragma_page_count";
    if transaction.query_row(sql, [], |row| row.get(0))? {
        each(transaction, "PRAGMA incremental_vacuum", [], |_| Ok(()))?;
    }
    Ok(())
}

/// A hook or a script that was given no policy must not prune what the loop's policy says to keep.
pub(super) fn in_force(transaction: &Transaction<'_>, given: &Retention) -> Result<Retention> {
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

/// How many of a table's rows must go, with the room that spares the next writes a scan.
fn excess(rows: u64, max_rows: u64) -> u64 {
    let room = if max_rows >= SLOW_TO_SCAN { max_rows / 100 } else { 0 };
    if rows > max_rows { rows - max_rows + room } else { 0 }
}

/// Runs `delete`, which the table's trigger would otherwise refuse.
pub(super) fn with_deletion_allowed(
    transaction: &Transaction<'_>,
    delete: impl FnOnce() -> Result<()>,
) -> Result<()> {
    transaction.execute("UPDATE log_state SET may_delete = 1", [])?;
    delete()?;
    transaction.execute("UPDATE log_state SET may_delete = 0", []).map(drop)
}

/// Moves the `going` oldest to `pruned_divergences`, and folds that table's oldest.
fn prune_divergences(transaction: &Transaction<'_>, going: u64, max_rows: u64) -> Result<()> {
    let (mut folder, mut traits) = (Folder::new(transaction), TraitSets::new(transaction));
    let oldest = "ORDER BY last_seen, id LIMIT ?";
    let sql = format!("SELECT id FROM assessment_divergences {oldest} OFFSET ?");
    let mut select = transaction.prepare(&format!("{} WHERE id = ?", rows::select(false)))?;
    let mut read = |id: i64| select.query_row([id], DivergenceRow::read);
    let folded_at_once = going.saturating_sub(max_rows);
    each(transaction, &sql, [folded_at_once, 0], |id| folder.add(read(id.get(0)?)?, false))?;
    let mut copy = transaction.prepare(&format!(
        "INSERT OR IGNORE INTO pruned_divergences ({IDENTITY}, {SIGHTINGS}, home)
         SELECT {IDENTITY}, {SIGHTINGS}, home FROM assessment_divergences WHERE id = ?"
    ))?;
    each(transaction, &sql, [going - folded_at_once, folded_at_once], |id| {
        let id = id.get(0)?;
        let was_pruned_before = copy.execute([id])? == 0;
        if was_pruned_before { read(id)?.merge_into_pruned(transaction, &mut traits) } else { Ok(()) }
    })?;
    let sql = format!(
        "DELETE FROM assessment_divergences WHERE id IN (SELECT id FROM assessment_divergences {oldest})"
    );
    with_deletion_allowed(transaction, || transaction.execute(&sql, [going]).map(drop))?;

    let folded: u64 =
        transaction
            .query_row("SELECT count(*) FROM pruned_divergences WHERE home = ''", [], |row| row.get(0))?;
    if let over @ 1.. = excess(row_counts::count(transaction, "pruned_divergences")? - folded, max_rows) {
        let first = format!("WHERE id IN (SELECT id FROM pruned_divergences WHERE binding != '' {oldest})");
        each(transaction, &format!("{} {first}", rows::select(true)), [over], |row| {
            folder.add(DivergenceRow::read(row)?, true)
        })?;
        transaction.execute(&format!("DELETE FROM pruned_divergences {first}"), [over])?;
    }
    folder.save()?;
    fold::forget_bindings(transaction, max_rows.clamp(FEWEST_FOLDED, i64::MAX as u64))
}

/// A pruned binding leaves its marks under a hash, so that it still counts once, and an old observation of it is
/// still outdated. Returns when each was last seen.
fn prune_bindings(
    transaction: &Transaction<'_>,
    retention: &Retention,
    oldest: Option<Time>,
) -> Result<Vec<Time>> {
    let max_rows = retention.max_rows();
    let first: Option<Time> =
        transaction.query_row("SELECT oldest_binding FROM log_state", [], |row| row.get(0))?;
    let all = BINDINGS.rows(transaction)?;
    let grace = if all >= SLOW_TO_SCAN { retention.max_age() / 100 } else { Duration::ZERO };
    if all <= max_rows && first.is_none_or(|first| Some(first.plus(grace)) >= oldest) {
        return Ok(Vec::new());
    }
    let mut select = transaction.prepare("SELECT last_seen, id FROM assessments")?;
    let mut rows: Vec<(Time, i64)> = select.query_map([], |row| row.try_into())?.collect::<Result<_>>()?;
    // Of those that are equally old the first stay, as they do when a tick fills the table.
    rows.sort_unstable_by_key(|(last_seen, id)| (*last_seen, Reverse(*id)));
    let over = excess(rows.len() as u64, max_rows) as usize;
    let (going, staying) =
        rows.split_at(over.max(rows.partition_point(|(last_seen, _)| Some(*last_seen) < oldest)));
    transaction.execute("UPDATE log_state SET oldest_binding = ?", [staying.first().map(|row| row.0)])?;

    let mut forgotten = Forgotten::new(transaction)?;
    let mut read = transaction.prepare("SELECT marks, binding, observed_at FROM assessments WHERE id = ?")?;
    let mut delete = transaction.prepare("DELETE FROM assessments WHERE id = ?")?;
    for (index, (last_seen, id)) in going.iter().enumerate() {
        read.query_row([id], |row| {
            let (marks, hash) = (row.get_ref(0)?.as_blob()?, key(row.get_ref(1)?.as_str()?));
            if (going.len() - index) as u64 > max_rows {
                return forgotten.add(hash, marks, *last_seen);
            }
            keep_remains(transaction, hash, *last_seen, marks, row.get(2)?)
        })?;
        delete.execute([id])?;
    }
    BINDINGS.set(transaction, staying.len() as u64)?;
    forgotten.save()?;
    Ok(going.iter().map(|(last_seen, _)| *last_seen).collect())
}

/// The pruned bindings are bounded by `max_rows` too.
fn forget_bindings(transaction: &Transaction<'_>, max_rows: u64) -> Result<()> {
    let mut forgotten = Forgotten::new(transaction)?;
    if let over @ 1.. = excess(row_counts::count(transaction, "pruned_bindings")?, max_rows) {
        let sql = "DELETE FROM pruned_bindings WHERE hash IN (SELECT hash FROM pruned_bindings ORDER BY last_seen LIMIT ?)
                   RETURNING hash, marks, last_seen";
        each(transaction, sql, [over], |row| {
            forgotten.add(row.get(0)?, row.get_ref(1)?.as_blob()?, row.get(2)?)
        })?;
    }
    forgotten.save()
}

/// Old agreements just go. Old losses are summed into the first hour that stays.
fn prune_tallies(transaction: &Transaction<'_>, latest: Time) -> Result<()> {
    let first_hour = latest.minus(LONGEST_RUN).floor(HOUR);
    transaction.execute("DELETE FROM class_days WHERE day < ?", [latest.minus(CHART_AGE)])?;
    transaction.execute("DELETE FROM timings WHERE day < ?", [latest.minus(CHART_AGE)])?;
    transaction.execute("DELETE FROM sightings WHERE day < ?", [first_hour.floor(DAY)])?;
    transaction.execute("DELETE FROM tallies WHERE hour < ?", [first_hour])?;
    transaction.execute(
        "INSERT INTO losses SELECT ?1, kind, surface_id, sum(count), max(last_seen) FROM losses WHERE hour < ?1
         GROUP BY kind, surface_id ON CONFLICT DO UPDATE SET count = count + excluded.count",
        [first_hour],
    )?;
    transaction.execute("DELETE FROM losses WHERE hour < ?", [first_hour]).map(drop)
}
