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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use rusqlite::types::Value;

    use super::*;
    use crate::store::values::bind;

    /// Few enough that a row is often like the one that was last in its place.
    fn value() -> impl Strategy<Value = Value> {
        let texts = ["", "a", "b"].map(|text| [Value::Text(text.into()), Value::Blob(text.into())]);
        let others = [Value::Null, Value::Integer(0), Value::Integer(1), Value::Real(0.5)];
        proptest::sample::select([texts.as_flattened(), &others].concat())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default() })]

        #[test]
        fn every_row_is_stored_as_it_was_given(
            runs in prop::collection::vec(prop::collection::vec((value(), value()), 0..3 * ROWS), 1..5),
        ) {
            let mut log = rusqlite::Connection::open_in_memory()?;
            let transaction = log.transaction()?;
            transaction.execute_batch("CREATE TABLE pairs (one, other)")?;
            let mut inserts = Inserts::new(&transaction, "INSERT INTO pairs", 2);
            for run in &runs {
                for (one, other) in run {
                    bind!(inserts.row()?; one, other);
                }
                inserts.flush()?;
            }
            let mut select = transaction.prepare("SELECT * FROM pairs")?;
            let stored: Vec<(Value, Value)> = select.query_map([], |row| row.try_into())?.collect::<Result<_>>()?;
            prop_assert_eq!(stored, runs.concat());
        }
    }
}
