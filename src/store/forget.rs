//! Bindings that leave the log for good. Those that were undecided leave a loss, and the others a fair sample.

use std::collections::BTreeMap;

use rusqlite::{Result, Transaction};

use super::marks::Marks;
use super::surfaces;
use crate::compare::evidence::{Loss, Seen};
use crate::compare::sample::rank_of_hash;
use crate::model::time::{HOUR, Time};

/// The sample is halved when it has more. At half of this, its estimate is right to within a few percent.
const SAMPLE: usize = 8192;

pub(super) struct Forgotten<'a> {
    transaction: &'a Transaction<'a>,
    below: i64,
    sample: BTreeMap<i64, (Time, Vec<u8>)>,
    /// By surface and hour.
    undecided: BTreeMap<(i64, Time), Seen>,
}

impl<'a> Forgotten<'a> {
    pub fn new(transaction: &'a Transaction<'a>) -> Result<Self> {
        let below = transaction.query_row("SELECT forgotten_below FROM log_state", [], |row| row.get(0))?;
        Ok(Self { transaction, below, sample: BTreeMap::new(), undecided: BTreeMap::new() })
    }

    pub fn add(&mut self, hash: i64, marks: &[u8], last_seen: Time) -> Result<()> {
        let rank = rank_of_hash(hash.cast_unsigned());
        if rank < self.below {
            self.sample.insert(rank, (last_seen, marks.to_vec()));
            if self.sample.len() > SAMPLE {
                self.below = self.sample.pop_last().map_or(self.below, |(rank, _)| rank);
            }
        }
        self.add_losses(marks, last_seen)
    }

    /// For a binding that is purged, of which nothing else may stay.
    pub fn add_losses(&mut self, marks: &[u8], last_seen: Time) -> Result<()> {
        for (surface, outcomes, _) in Marks::unpack(marks, last_seen)?.entries() {
            if let Some((at, _)) = outcomes.still_undecided() {
                let once = Seen::once(at);
                self.undecided
                    .entry((surface, at.floor(HOUR)))
                    .and_modify(|seen| seen.merge(once))
                    .or_insert(once);
            }
        }
        Ok(())
    }

    pub fn save(self) -> Result<()> {
        let Self { transaction, mut below, sample, undecided } = self;
        for ((surface, _), seen) in undecided {
            surfaces::lose(transaction, Loss::Forgotten, surface, seen.count, seen.last_seen)?;
        }
        if sample.is_empty() {
            return Ok(());
        }
        for (rank, (last_seen, marks)) in sample {
            transaction
                .prepare_cached("REPLACE INTO forgotten_bindings VALUES (?, ?, ?)")?
                .execute((rank, last_seen, marks))?;
        }
        if transaction.query_row("SELECT count(*) > ? FROM forgotten_bindings", [SAMPLE], |row| row.get(0))? {
            let sql = "SELECT rank FROM forgotten_bindings ORDER BY rank LIMIT 1 OFFSET ?";
            below = transaction.query_row(sql, [SAMPLE / 2], |row| row.get(0))?;
        }
        transaction.execute("DELETE FROM forgotten_bindings WHERE rank >= ?", [below])?;
        transaction.execute("UPDATE log_state SET forgotten_below = ?", [below]).map(drop)
    }
}
