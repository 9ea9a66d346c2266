//! How the pure types are written in columns.

use compact_str::CompactString;
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ToSql, ToSqlOutput, ValueRef};
use rusqlite::{Result, Row};

use crate::assessment::boundary::BoundaryState;
use crate::compare::evidence::{Loss, Seen, Sighted, Tally};
use crate::compare::sightings::Sequel;
use crate::compare::timing::Side;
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

as_words!(Answer, BoundaryState, Direction, Loss, Origin, Sequel, Side, Sighted);

pub(super) fn text(row: &Row<'_>, column: usize) -> Result<CompactString> {
    Ok(row.get_ref(column)?.as_str()?.into())
}

/// Three columns in a row: `count`, `first_seen`, `last_seen`.
pub(super) fn seen(row: &Row<'_>, first: usize) -> Result<Seen> {
    Ok(Seen { count: row.get(first)?, first_seen: row.get(first + 1)?, last_seen: row.get(first + 2)? })
}

/// Eight columns in a row, as in the table `tallies`.
pub(super) fn tally(row: &Row<'_>, first: usize) -> Result<Tally> {
    Ok(Tally {
        agreed: row.get(first)?,
        diverged: row.get(first + 1)?,
        undecided: row.get(first + 2)?,
        first_seen: row.get(first + 3)?,
        first_agreed: row.get(first + 4)?,
        last_agreed: row.get(first + 5)?,
        minutes: row.get(first + 6)?,
        not_compared: row.get(first + 7)?,
    })
}

/// A stored value that does not decode.
pub(super) fn damaged(error: impl std::error::Error + Send + Sync + 'static) -> rusqlite::Error {
    FromSqlError::Other(Box::new(error)).into()
}

/// A column of JSON text.
#[derive(Default)]
pub(super) struct Json<T>(pub T);

impl<T: serde::Serialize> ToSql for Json<T> {
    fn to_sql(&self) -> Result<ToSqlOutput<'_>> {
        serde_json::to_string(&self.0).map(Into::into).map_err(damaged)
    }
}

impl<T: serde::de::DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Self).map_err(FromSqlError::other)
    }
}
