//! How the pure types are written in columns.

use compact_str::CompactString;
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ToSql, ToSqlOutput, ValueRef};
use rusqlite::{Result, Row};

use crate::assessment::Assessment;
use crate::compare::evidence::{Loss, Seen, Sighted, Tally};
use crate::compare::{Direction, Origin};
use crate::model::time::Time;
use crate::policy::answer::Answer;

impl ToSql for Time {
    fn to_sql(&self) -> Result<ToSqlOutput<'_>> {
        Ok(self.micros().into())
    }
}

impl FromSql for Time {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_i64().map(Self::from_micros)
    }
}

macro_rules! as_words {
    ($($type:ty),+) => {$(
        impl ToSql for $type {
            fn to_sql(&self) -> Result<ToSqlOutput<'_>> {
                Ok(self.as_str().into())
            }
        }

        impl FromSql for $type {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                value.as_str()?.parse().map_err(|why: String| FromSqlError::Other(why.into()))
            }
        }
    )+};
}

as_words!(Answer, Direction, Loss, Origin, Sighted);

pub(super) fn text(row: &Row<'_>, column: usize) -> Result<CompactString> {
    Ok(row.get_ref(column)?.as_str()?.into())
}

/// Three columns in a row: `count`, `first_seen`, `last_seen`.
pub(super) fn seen(row: &Row<'_>, first: usize) -> Result<Seen> {
    Ok(Seen { count: row.get(first)?, first_seen: row.get(first + 1)?, last_seen: row.get(first + 2)? })
}

/// Seven columns in a row, as in the table `tallies`.
pub(super) fn tally(row: &Row<'_>, first: usize) -> Result<Tally> {
    Ok(Tally {
        agreed: row.get(first)?,
        diverged: row.get(first + 1)?,
        undecided: row.get(first + 2)?,
        first_seen: row.get(first + 3)?,
        first_agreed: row.get(first + 4)?,
        last_agreed: row.get(first + 5)?,
        minutes: row.get(first + 6)?,
    })
}

/// A stored value that does not decode.
pub(super) fn damaged(error: impl std::error::Error + Send + Sync + 'static) -> rusqlite::Error {
    FromSqlError::Other(Box::new(error)).into()
}

/// An assessment as it is stored. Writing it is most of a tick's I/O, so it is kept small.
pub(crate) struct Packed(Vec<u8>);

impl Packed {
    pub fn new(assessment: &Assessment) -> Result<Self> {
        let mut bytes = Vec::with_capacity(192);
        rmp_serde::encode::write(&mut bytes, assessment).map_err(damaged)?;
        Ok(Self(bytes))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}

impl ToSql for Packed {
    fn to_sql(&self) -> Result<ToSqlOutput<'_>> {
        self.0.to_sql()
    }
}

impl FromSql for Assessment {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        rmp_serde::from_slice(value.as_blob()?).map_err(FromSqlError::other)
    }
}
