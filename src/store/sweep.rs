//! Deleting the facts and traits that no row refers to any more.
//!
//! Finding them takes a scan, which costs less than the indexes that would find each at once.

use rusqlite::{OptionalExtension, Result, Transaction};

use super::row_counts::DIVERGENCES;
use crate::model::time::{DAY, Time};

/// A scan is worth it once one row in this many has let go of something.
const ROWS_PER_RELEASE: u64 = 16;

/// Notes that this many rows were deleted, or now refer to other facts or traits.
pub(super) fn release(transaction: &Transaction<'_>, rows: u64) -> Result<()> {
    if rows > 0 {
        transaction.prepare_cached("UPDATE log_state SET released = released + ?")?.execute([rows])?;
    }
    Ok(())
}

/// Sweeps if enough was released, and otherwise once a day.
pub(super) fn sweep_if_due(transaction: &Transaction<'_>, now: Time) -> Result<()> {
    // Counting the pruned rows would take a scan. Those that have a binding leave oldest first, so their ids tell roughly.
    let sql = "SELECT released, swept_on IS NOT ?,
                      (SELECT coalesce(sum(agreements), 0) FROM surfaces) + coalesce(
                          (SELECT max(id) FROM pruned_divergences) - (SELECT min(id) FROM pruned_divergences WHERE binding != ''), 0)
               FROM log_state WHERE released > 0";
    let found = transaction.query_row(sql, [now.floor(DAY)], |row| <(u64, bool, u64)>::try_from(row));
    let Some((released, is_new_day, others)) = found.optional()? else { return Ok(()) };
    if is_new_day || released * ROWS_PER_RELEASE > DIVERGENCES.rows(transaction)? + others {
        sweep(transaction)?;
        transaction.execute("UPDATE log_state SET swept_on = ?", [now.floor(DAY)])?;
    }
    Ok(())
}

pub(super) fn sweep(transaction: &Transaction<'_>) -> Result<()> {
    transaction.execute_batch(
        "DELETE FROM facts WHERE id IN (
             SELECT id FROM facts EXCEPT SELECT facts_id FROM assessment_divergences EXCEPT SELECT facts_id FROM agreements);
         DELETE FROM trait_sets WHERE id IN (
             SELECT id FROM trait_sets EXCEPT SELECT traits_id FROM assessment_divergences
             EXCEPT SELECT traits_id FROM pruned_divergences EXCEPT SELECT traits_id FROM agreements);
         UPDATE log_state SET released = 0",
    )
}
