//! The rows of many logs in one temporary database, so that each needs no connection and no descriptors.
//!
//! Every table gets a first column for the log, and a view under the table's own name shows only the current log's
//! rows. So one query reads either a log or its rows here.

use std::cell::Cell;
use std::path::Path;

use anyhow::{Context, ensure};
use rusqlite::types::ToSqlOutput;
use rusqlite::{Connection, ErrorCode, Result, Row};

use super::source::Source;
use crate::policy::Policy;
use crate::store::open::FirstWrite;
use crate::store::{LOCK_TIMEOUT, Log, each};

const CANNOT_WRITE: &str = "cannot gather the logs in a temporary file; make room for it, or set TMPDIR";

pub(super) struct Gathered {
    connection: Connection,
    /// For each table, the statements that take its rows from a log and add them here.
    transfers: Vec<(String, String)>,
    current: Cell<usize>,
}

impl Gathered {
    pub fn new(policy: &Policy) -> anyhow::Result<Self> {
        let model = Connection::open_in_memory()?;
        let model = Log::prepared(model, Path::new(":memory:"), LOCK_TIMEOUT, policy, FirstWrite::Usual)?;
        Self::like(&model.connection).context(CANNOT_WRITE)
    }

    fn like(model: &Connection) -> Result<Self> {
        // Without a name, it is in memory until it outgrows the cache, and then in a private file that has none either.
        let connection = Connection::open("")?;
        connection.set_prepared_statement_cache_capacity(128);
        connection.execute_batch(
            "PRAGMA journal_mode = OFF; PRAGMA cache_size = -8192; BEGIN;
             CREATE TABLE current (place); INSERT INTO current VALUES (0)",
        )?;
        let mut transfers = Vec::new();
        let tables = "SELECT list.name, group_concat(info.name ORDER BY cid), group_concat('?'),
                             coalesce(group_concat(', ' || info.name, '' ORDER BY pk) FILTER (WHERE pk), '')
                      FROM sqlite_schema AS list, pragma_table_info(list.name) AS info WHERE list.type = 'table' GROUP BY 1";
        each(model, tables, [], |row| {
            let (table, columns, values, key): (String, String, String, String) = row.try_into()?;
            transfers.push((
                format!("SELECT {columns} FROM {table}"),
                format!("INSERT INTO all_{table} VALUES (?, {values})"),
            ));
            connection.execute_batch(&format!(
                "CREATE TABLE all_{table} (log, {columns}, PRIMARY KEY (log{key})) WITHOUT ROWID;
                 CREATE VIEW {table} AS SELECT {columns} FROM all_{table} WHERE log = (SELECT place FROM current)"
            ))
        })?;
        let indexes = "SELECT tbl_name, list.name, group_concat(info.name ORDER BY seqno)
                       FROM sqlite_schema AS list, pragma_index_info(list.name) AS info WHERE list.type = 'index' GROUP BY 2";
        each(model, indexes, [], |row| {
            let (table, index, columns): (String, String, String) = row.try_into()?;
            connection.execute_batch(&format!("CREATE INDEX all_{index} ON all_{table} (log, {columns})"))
        })?;
        // Without statistics, SQLite expects a log to have ten rows, and would sooner scan them than use an index.
        connection.execute_batch(
            "ANALYZE sqlite_schema;
             INSERT INTO sqlite_stat1 SELECT tbl_name, name, '1000000 10000 2 1 1 1 1 1' FROM sqlite_schema WHERE type != 'view' AND name GLOB 'all_*';
             ANALYZE sqlite_schema",
        )?;
        Ok(Self { connection, transfers, current: Cell::new(0) })
    }

    /// Copies a log's rows under a place that no other has. The inner error is that log's fault.
    pub fn add(&self, log: &Source, place: usize) -> anyhow::Result<anyhow::Result<()>> {
        let mut cannot_write = false;
        let read = log.query(|log| {
            let _one_moment = log.unchecked_transaction()?;
            self.transfers.iter().try_for_each(|(select, insert)| {
                each(log, select, [], |row| {
                    self.insert(insert, place, row).inspect_err(|error| {
                        // A key that comes twice is damage.
                        cannot_write = error.sqlite_error_code() != Some(ErrorCode::ConstraintViolation);
                    })
                })
            })
        });
        ensure!(!cannot_write, CANNOT_WRITE);
        Ok(read)
    }

    fn insert(&self, sql: &str, place: usize, row: &Row<'_>) -> Result<()> {
        let mut insert = self.connection.prepare_cached(sql)?;
        insert.raw_bind_parameter(1, place)?;
        for column in 0..row.as_ref().column_count() {
            insert.raw_bind_parameter(column + 2, ToSqlOutput::Borrowed(row.get_ref(column)?))?;
        }
        insert.raw_execute().map(drop)
    }

    /// While `query` goes through its rows, it may query another log.
    pub fn query<T>(&self, place: usize, query: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let outer = self.switch_to(place)?;
        let result = query(&self.connection);
        self.switch_to(outer).and(result)
    }

    /// Returns the place that was current.
    fn switch_to(&self, place: usize) -> Result<usize> {
        self.connection.prepare_cached("UPDATE current SET place = ?")?.execute([place])?;
        Ok(self.current.replace(place))
    }
}
