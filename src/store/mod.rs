//! The log: one SQLite file. All SQL is here.

mod agreements;
pub(crate) mod append;
pub(crate) mod assessed;
#[cfg(feature = "cli")]
mod backup;
pub(crate) mod batch;
mod binding_ids;
mod bindings;
mod checkpoint;
mod classes;
pub(crate) mod client_notes;
mod columns;
mod divergences;
mod facts;
mod fold;
mod forget;
#[cfg(feature = "cli")]
pub(crate) mod held;
mod home;
mod inserts;
mod layout;
pub(crate) mod loss_notes;
mod marks;
pub(crate) mod observations;
mod open;
mod open_rows;
mod prune;
mod purge;
#[cfg(feature = "cli")]
pub(crate) mod read;
pub(crate) mod records;
mod repeats;
mod room;
mod row_counts;
mod rows;
mod rulings;
mod senders;
mod states;
mod sums;
mod surfaces;
mod sweep;
mod trait_sets;
mod unanswered;
mod upgrade;
mod values;
mod visitors;
pub(crate) mod writer;
mod writes;

use std::path::{Path, PathBuf};

use anyhow::Result;
use rusqlite::{Connection, ErrorCode, Params, Row, Transaction, TransactionBehavior};

pub(crate) use self::agreements::SampleFilter;
pub(crate) use self::divergences::NewDivergence;
#[cfg(feature = "cli")]
pub(crate) use self::loss_notes::folder_of as notes_folder;
pub(crate) use self::open::{LOCK_TIMEOUT, skip_memory_statistics};
pub(crate) use self::rulings::Settled;
use self::writes::Write;

pub(crate) struct Log {
    connection: Connection,
    path: PathBuf,
    /// Only while it is first filled (`open::FirstWrite`).
    lacks_wal: bool,
    /// Only while it lacks a WAL, and if this process made it.
    visitors: Option<visitors::Visitors>,
    unfinished: Option<append::Unfinished>,
}

impl Log {
    /// Does all of `work` or none, and gives it the write's number.
    /// The lock is taken first, as a reader that upgrades cannot wait for it.
    fn write<T>(&mut self, work: impl FnOnce(&Transaction<'_>, u64) -> rusqlite::Result<T>) -> Result<T> {
        let done = self.connection.transaction_with_behavior(TransactionBehavior::Immediate).and_then(
            |transaction| {
                if self.lacks_wal {
                    open::keep_lock_until_wal(&transaction)?;
                }
                let write = Write::begin(&transaction)?;
                let result = work(&transaction, write.number)?;
                transaction.commit()?;
                write.committed();
                Ok(result)
            },
        );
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
    log.prepare_cached(sql)?.query_map(values, visit)?.collect()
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
