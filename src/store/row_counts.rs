//! The number of rows in the two tables that every write must keep within `max_rows`. Counting takes a scan.
//!
//! A new row gets the id after the highest, so only a deletion changes how far that is from the number of rows.

use rusqlite::{Result, Transaction};

#[derive(Clone, Copy)]
pub(super) struct Counted(&'static str);

pub(super) const BINDINGS: Counted = Counted("assessments");
pub(super) const DIVERGENCES: Counted = Counted("assessment_divergences");

impl Counted {
    pub fn rows(self, transaction: &Transaction<'_>) -> Result<u64> {
        let sql =
            format!("SELECT (SELECT coalesce(max(id), 0) FROM {0}) - gaps_in_{0} FROM log_state", self.0);
        match transaction.query_row(&sql, [], |row| row.get::<_, Option<i64>>(0))? {
            Some(rows @ 0..) => Ok(rows.cast_unsigned()),
            _ => self.count_again(transaction),
        }
    }

    /// After a deletion.
    pub fn set(self, transaction: &Transaction<'_>, rows: u64) -> Result<()> {
        let sql =
            format!("UPDATE log_state SET gaps_in_{0} = (SELECT coalesce(max(id), 0) FROM {0}) - ?", self.0);
        transaction.execute(&sql, [rows]).map(drop)
    }

    pub fn count_again(self, transaction: &Transaction<'_>) -> Result<u64> {
        let rows = count(transaction, self.0)?;
        self.set(transaction, rows).map(|()| rows)
    }
}

pub(super) fn count(transaction: &Transaction<'_>, table: &str) -> Result<u64> {
    transaction.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0))
}
