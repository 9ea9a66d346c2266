//! Inserting many rows with one statement, which spares SQLite finding the table's end for each.

use rusqlite::{CachedStatement, Result, Transaction};

use super::values::Values;

const ROWS: usize = 32;

/// A row is in its table only after [`Self::flush`].
pub(super) struct Inserts<'a> {
    transaction: &'a Transaction<'a>,
    /// Such as `INSERT OR FAIL INTO facts`. If it could abort, SQLite would keep a journal for each statement.
    head: &'static str,
    columns: usize,
    /// For one row, and for [`ROWS`].
    statements: [Option<CachedStatement<'a>>; 2],
    values: Values,
}

impl<'a> Inserts<'a> {
    pub fn new(transaction: &'a Transaction<'a>, head: &'static str, columns: usize) -> Self {
        Self { transaction, head, columns, statements: [None, None], values: Values::default() }
    }

    /// Adds a row, all of whose values must then be bound.
    pub fn row(&mut self) -> Result<&mut Values> {
        if self.values.len() == ROWS * self.columns {
            self.flush()?;
        }
        Ok(&mut self.values)
    }

    pub fn flush(&mut self) -> Result<()> {
        if self.values.len() == 0 {
            return Ok(());
        }
        let is_full = self.values.len() == ROWS * self.columns;
        let statement = match &mut self.statements[usize::from(is_full)] {
            Some(statement) => statement,
            empty => {
                let row = format!("({})", vec!["?"; self.columns].join(","));
                let rows = vec![row; if is_full { ROWS } else { 1 }].join(",");
                empty.insert(self.transaction.prepare_cached(&format!("{} VALUES {rows}", self.head))?)
            }
        };
        if is_full { self.values.execute(statement) } else { self.values.execute_each(statement) }
    }
}
