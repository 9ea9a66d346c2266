//! How the pure types are written in columns.

use compact_str::CompactString;
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ToSql, ToSqlOutput, ValueRef};
use rusqlite::{Result, Row};

use crate::compare::evidence::{Loss, Seen, Sighted};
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

/// A stored value that does not decode.
pub(super) fn damaged(error: impl std::error::Error + Send + Sync + 'static) -> rusqlite::Error {
    FromSqlError::Other(Box::new(error)).into()
}
