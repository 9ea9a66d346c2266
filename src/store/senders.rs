//! How many of each client's calls are in the log. Its note says how many it made, and the difference is lost.
//! A row may get either figure first, and get it twice, so no order of kills and commits makes the count wrong.

use std::time::Duration;

use rusqlite::{Result, Transaction, params};

use super::{each, surfaces};
use crate::clock::Clock;
use crate::compare::evidence::Loss;
use crate::model::time::Time;

/// After this long without a sign of life, nothing more is expected of a sender.
pub(super) const SILENCE: Duration = Duration::from_hours(24);

#[derive(Clone)]
pub(super) struct Sender {
    pub id: String,
    pub kind: Loss,
    /// 0 until it has gone.
    pub made: u64,
    /// Calls that are stored, as observations or as losses.
    pub settled: u64,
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
    fn from_row(row: &rusqlite::Row<'_>) -> Result<Self> {
        let (id, kind, made, settled, seen) = row.try_into()?;
        Ok(Self { id, kind, made, settled, seen })
    }

    pub fn lost(&self) -> u64 {
        self.made.saturating_sub(self.settled)
    }
}

impl Senders {
    /// Also turns the rows of those that are long gone into plain losses.
    pub fn save(&self, transaction: &Transaction<'_>) -> Result<()> {
        for Sender { id, kind, made, settled, seen } in &self.changed {
            let sql = "INSERT INTO senders VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE
                       SET made = max(made, ?3), settled = max(settled, ?4), seen = max(seen, ?5)";
            transaction.prepare_cached(sql)?.execute(params![id, kind, made, settled, seen])?;
        }
        let Some(noted) = &self.noted else { return Ok(()) };
        let sql =
            "DELETE FROM senders WHERE seen < ? AND id NOT IN (SELECT value FROM json_each(?)) RETURNING *";
        let values = params![Clock::default().now().minus(SILENCE), serde_json::json!(noted).to_string()];
        each(transaction, sql, values, |row| match Sender::from_row(row)? {
            gone if gone.lost() > 0 => surfaces::lose(transaction, gone.kind, 0, gone.lost(), gone.seen),
            _ => Ok(()),
        })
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

/// Brings together what several logs and notes say of each sender.
#[cfg(feature = "cli")]
#[derive(Default)]
pub(super) struct KnownSenders(pub std::collections::BTreeMap<String, Sender>);

#[cfg(feature = "cli")]
impl KnownSenders {
    pub fn read(&mut self, log: &rusqlite::Connection) -> Result<()> {
        each(log, "SELECT * FROM senders", [], |row| Sender::from_row(row).map(|sender| self.add(sender)))
    }

    pub fn add(&mut self, sender: Sender) {
        let known = self.0.entry(sender.id.clone()).or_insert_with(|| sender.clone());
        known.made = known.made.max(sender.made);
        known.settled = known.settled.max(sender.settled);
        known.seen = known.seen.max(sender.seen);
    }
}
