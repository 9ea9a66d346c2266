//! Updating neighbouring divergences with one statement. Most of a tick's only come again, in the order of their ids.

use std::ops::RangeInclusive;

use rusqlite::{CachedStatement, Result, Transaction};

use crate::compare::Origin;
use crate::compare::sightings::Sequel;
use crate::model::time::Time;

/// All that changes in a row whose reasons, traits and facts stay as they are.
#[derive(PartialEq)]
pub(super) struct Repeat {
    pub added: u64,
    pub last_seen: Time,
    pub reported_at: Time,
    pub write: u64,
    pub sequel: Sequel,
    /// Without one, the stored one stays.
    pub origin: Option<Origin>,
}

/// A row has changed only after [`Self::flush`].
pub(super) struct Repeats<'a> {
    update: CachedStatement<'a>,
    waiting: Option<(RangeInclusive<i64>, Repeat)>,
}

impl<'a> Repeats<'a> {
    pub fn new(transaction: &'a Transaction<'a>, table: &str) -> Result<Self> {
        let update = transaction.prepare_cached(&format!(
            "UPDATE OR FAIL {table} SET (count, last_seen, reported_at, write, sequel, origin)
             = (count + ?, ?, ?, ?, ?, coalesce(?, origin)) WHERE id BETWEEN ? AND ?"
        ))?;
        Ok(Self { update, waiting: None })
    }

    pub fn add(&mut self, id: i64, repeat: Repeat) -> Result<()> {
        let first = match &self.waiting {
            Some((ids, same)) if ids.end() + 1 == id && *same == repeat => *ids.start(),
            _ => self.flush().map(|()| id)?,
        };
        self.waiting = Some((first..=id, repeat));
        Ok(())
    }

    pub fn flush(&mut self) -> Result<()> {
        let Some((ids, repeat)) = self.waiting.take() else { return Ok(()) };
        let Repeat { added, last_seen, reported_at, write, sequel, origin } = repeat;
        self.update
            .execute((added, last_seen, reported_at, write, sequel, origin, ids.start(), ids.end()))
            .map(drop)
    }
}
