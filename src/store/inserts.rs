//! Inserting many rows with one statement, which spares SQLite finding the table's end for each.

use rusqlite::{CachedStatement, Result, Statement, ToSql, Transaction};

const ROWS: usize = 32;

/// Binds a statement's parameters one after another. For long lists, that is faster than `params!`.
pub(super) struct Values<'s, 'a> {
    statement: &'s mut Statement<'a>,
    bound: usize,
}

impl<'s, 'a> Values<'s, 'a> {
    pub fn of(statement: &'s mut Statement<'a>) -> Self {
        Self { statement, bound: 0 }
    }

    #[inline]
    pub fn bind(&mut self, value: impl ToSql) -> Result<()> {
        self.bound += 1;
        self.statement.raw_bind_parameter(self.bound, value)
    }
}

/// Binds each value, or returns the error.
macro_rules! bind {
    ($values:expr; $($value:expr),+) => {{
        let values = &mut $values;
        $(values.bind($value)?;)+
    }};
}

pub(super) use bind;

/// A row is in its table only after [`Self::flush`].
pub(super) struct Inserts<'a> {
    transaction: &'a Transaction<'a>,
    /// Such as `INSERT OR FAIL INTO facts`. If it could abort, SQLite would keep a journal for each statement.
    head: &'static str,
    columns: usize,
    statement: Option<CachedStatement<'a>>,
    rows: usize,
}

impl<'a> Inserts<'a> {
    pub fn new(transaction: &'a Transaction<'a>, head: &'static str, columns: usize) -> Self {
        Self { transaction, head, columns, statement: None, rows: 0 }
    }

    /// Adds a row, all of whose values must then be bound.
    pub fn row(&mut self) -> Result<Values<'_, 'a>> {
        if self.rows == ROWS {
            self.flush()?;
        }
        let statement = match &mut self.statement {
            Some(statement) => statement,
            empty => {
                let rows = vec![format!("({})", vec!["?"; self.columns].join(",")); ROWS].join(",");
                // With a bare parameter as its limit, SQLite would prepare it again for each value.
                let sql = format!("{} SELECT * FROM (VALUES {rows}) LIMIT ? + 0", self.head);
                empty.insert(self.transaction.prepare_cached(&sql)?)
            }
        };
        self.rows += 1;
        Ok(Values { statement, bound: (self.rows - 1) * self.columns })
    }

    pub fn flush(&mut self) -> Result<()> {
        if let Some(statement) = self.statement.as_mut().filter(|_| self.rows > 0) {
            statement.raw_bind_parameter(ROWS * self.columns + 1, std::mem::take(&mut self.rows))?;
            statement.raw_execute()?;
        }
        Ok(())
    }
}
