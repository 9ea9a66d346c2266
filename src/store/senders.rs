//! How many of each client's calls are in the log. Its note says how many it made, and the difference is lost.
//! Any other note of losses is a sender too, of which no call is settled.
//!
//! A row may get each figure in any order and more than once, so no kill, commit or copy makes the count wrong.

use std::time::Duration;

use rusqlite::{OptionalExtension, Result, Transaction, params};

use super::{each, surfaces};
use crate::clock::Clock;
use crate::compare::evidence::Loss;
use crate::model::time::Time;

/// After this long without a sign of life, nothing more is expected of a sender.
pub(super) const SILENCE: Duration = Duration::from_hours(24);
/// A healthy `assess` stores a call in a tenth of a second, and a note has a sign of life every second.
pub(super) const STALLED: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub(super) struct Sender {
    pub id: String,
    pub kind: Loss,
    /// 0 while its calls are on their way.
    pub made: u64,
    /// Calls that are stored, as observations or as losses.
    pub settled: u64,
    /// An allowance for the calls that went with a dead host's counter, and otherwise 0.
    pub unnoted: u64,
    pub seen: Time,
}

/// What a batch has to say of senders.
#[derive(Default)]
pub(super) struct Senders {
    pub changed: Vec<Sender>,
    /// The ids of all that have a note, if the notes were looked at.
    pub noted: Option<Vec<String>>,
}

impl Sender {
    pub fn from_row(row: &rusqlite::Row<'_>) -> Result<Self> {
        let (id, kind, made, settled, unnoted, seen) = row.try_into()?;
        Ok(Self { id, kind, made, settled, unnoted, seen })
    }

    pub fn lost(&self) -> u64 {
        self.made.saturating_sub(self.settled) + self.unnoted
    }

    /// A host that has shown life since it was taken for dead loses its allowance.
    pub fn merge(&mut self, other: &Self) {
        let seen = self.seen.max(other.seen);
        let allowance = |sender: &Self| if seen.since(sender.seen) < STALLED { sender.unnoted } else { 0 };
        self.unnoted = allowance(self).max(allowance(other));
        self.made = self.made.max(other.made);
        self.settled = self.settled.max(other.settled);
        self.seen = seen;
    }

    pub fn save(&self, transaction: &Transaction<'_>) -> Result<()> {
        let mut select = transaction.prepare_cached("SELECT * FROM senders WHERE id = ?")?;
        let mut merged = self.clone();
        if let Some(stored) = select.query_row([&self.id], Self::from_row).optional()? {
            merged.merge(&stored);
        }
        let Self { id, kind, made, settled, unnoted, seen } = merged;
        let mut replace = transaction.prepare_cached("REPLACE INTO senders VALUES (?, ?, ?, ?, ?, ?)")?;
        replace.execute(params![id, kind, made, settled, unnoted, seen]).map(drop)
    }
}

impl Senders {
    /// Also turns the rows of those that are long gone into plain losses.
    pub fn save(&self, transaction: &Transaction<'_>) -> Result<()> {
        self.changed.iter().try_for_each(|sender| sender.save(transaction))?;
        let Some(noted) = &self.noted else { return Ok(()) };
        let sql =
            "DELETE FROM senders WHERE seen < ? AND id NOT IN (SELECT value FROM json_each(?)) RETURNING *";
        let values = params![Clock::default().now().minus(SILENCE), serde_json::json!(noted).to_string()];
        let mut latest = None;
        each(transaction, sql, values, |row| {
            let gone = Sender::from_row(row)?;
            latest = latest.max(Some(gone.seen));
            if gone.lost() > 0 {
                surfaces::lose(transaction, gone.kind, 0, gone.lost(), gone.seen)
            } else {
                Ok(())
            }
        })?;
        let sql = "UPDATE log_state SET senders_left_until = ?1 WHERE ?1 > coalesce(senders_left_until, 0)";
        transaction.prepare_cached(sql)?.execute([latest]).map(drop)
    }
}

#[cfg(feature = "cli")]
impl super::Log {
    /// Takes the write lock, in case the sender's last process is still committing.
    pub(crate) fn settled_of(&mut self, sender: &str) -> anyhow::Result<u64> {
        let sql = "SELECT coalesce(max(settled), 0) FROM senders WHERE id = ?";
        self.write(|transaction, _| transaction.query_row(sql, [sender], |row| row.get(0)))
    }
}
