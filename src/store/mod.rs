//! The log: one SQLite file. All SQL is here.

pub(crate) mod append;
pub(crate) mod batch;
mod bindings;
mod columns;
mod divergences;
pub(crate) mod history;
mod open;
mod prune;
pub(crate) mod query;
mod rulings;
mod sums;
mod write;
pub(crate) mod writer;

use std::path::{Path, PathBuf};

use anyhow::Result;
use rusqlite::{Connection, ErrorCode, Params, Row, Transaction, TransactionBehavior};

pub(crate) use self::open::{LOCK_TIMEOUT, skip_memory_statistics};

pub(crate) struct Log {
    connection: Connection,
    path: PathBuf,
}

impl Log {
    /// Does all of `work` or none. The lock is taken first, as a reader that upgrades cannot wait for it.
    fn write<T>(&mut self, work: impl FnOnce(&Transaction<'_>) -> rusqlite::Result<T>) -> Result<T> {
        self.transaction(TransactionBehavior::Immediate, work)
    }

    /// Sees the log as it was at one moment.
    fn read<T>(&mut self, work: impl FnOnce(&Transaction<'_>) -> rusqlite::Result<T>) -> Result<T> {
        self.transaction(TransactionBehavior::Deferred, work)
    }

    fn transaction<T>(
        &mut self,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Transaction<'_>) -> rusqlite::Result<T>,
    ) -> Result<T> {
        let done = self.connection.transaction_with_behavior(behavior).and_then(|transaction| {
            let result = work(&transaction)?;
            transaction.commit().map(|()| result)
        });
        done.map_err(|error| explain(&self.path, &error))
    }
}

/// Runs a query, and visits each of its rows.
fn each(
    log: &Connection,
    sql: &str,
    values: impl Params,
    visit: impl FnMut(&Row<'_>) -> rusqlite::Result<()>,
) -> rusqlite::Result<()> {
    log.prepare(sql)?.query_map(values, visit)?.collect()
}

fn explain(path: &Path, error: &rusqlite::Error) -> anyhow::Error {
    let advice = match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => "end the process that holds it",
        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => "check the disk and its free space",
        Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen) => {
            "check the path, and its and its folder's permissions"
        }
        _ => "restore it, or move it aside to start a new log",
    };
    anyhow::anyhow!("{}: {error}; {advice}", path.display())
}
