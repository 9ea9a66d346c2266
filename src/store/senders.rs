//! How many of each client's calls are in the log. Its note says how many it made, and the difference is lost.
//! A row may get either figure first, and get it twice, so no order of kills and commits makes the count wrong.

use std::time::Duration;

use rusqlite::{Connection, Result, Transaction, params};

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

/// A sender as its note has it.
pub(super) struct NotedSender {
    pub sender: Sender,
    /// An allowance for the calls that went with a dead host's counter, and otherwise 0.
    pub unnoted: u64,
}

impl NotedSender {
    /// Once it is known how many of its calls the log has settled, which may be more than were noted.
    pub fn given(&self, settled: u64) -> Sender {
        let mut sender = self.sender.clone();
        if self.unnoted > 0 {
            sender.made = sender.made.max(settled) + self.unnoted;
        }
        sender
    }
}

/// What a batch has to say of senders.
#[derive(Default)]
pub(super) struct Senders {
    pub changed: Vec<Sender>,
    /// Those whose notes are being taken away.
    pub gone: Vec<NotedSender>,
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

    fn save(&self, transaction: &Transaction<'_>) -> Result<()> {
        let Self { id, kind, made, settled, seen } = self;
        let sql = "INSERT INTO senders VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE
                   SET made = max(made, ?3), settled = max(settled, ?4), seen = max(seen, ?5)";
        transaction.prepare_cached(sql)?.execute(params![id, kind, made, settled, seen]).map(drop)
    }
}

impl Senders {
    /// Also turns the rows of those that are long gone into plain losses.
    pub fn save(&self, transaction: &Transaction<'_>) -> Result<()> {
        self.changed.iter().try_for_each(|sender| sender.save(transaction))?;
        for gone in &self.gone {
            gone.given(settled_of(transaction, &gone.sender.id)?).save(transaction)?;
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

pub(super) fn settled_of(log: &Connection, sender: &str) -> Result<u64> {
    log.query_row("SELECT coalesce(max(settled), 0) FROM senders WHERE id = ?", [sender], |row| row.get(0))
}

#[cfg(feature = "cli")]
impl super::Log {
    /// Takes the write lock, in case the sender's last process is still committing.
    pub(crate) fn settled_of(&mut self, sender: &str) -> anyhow::Result<u64> {
        self.write(|transaction, _| settled_of(transaction, sender))
    }
}

/// Brings together what several logs and notes say of each sender.
#[cfg(feature = "cli")]
#[derive(Default)]
pub(super) struct KnownSenders(pub std::collections::BTreeMap<String, Sender>);

#[cfg(feature = "cli")]
impl KnownSenders {
    pub fn read(&mut self, log: &Connection) -> Result<()> {
        each(log, "SELECT * FROM senders", [], |row| Sender::from_row(row).map(|sender| self.add(sender)))
    }

    /// After every log has been read.
    pub fn add_noted(&mut self, noted: &NotedSender) {
        self.add(noted.given(self.0.get(&noted.sender.id).map_or(0, |known| known.settled)));
    }

    fn add(&mut self, sender: Sender) {
        let known = self.0.entry(sender.id.clone()).or_insert_with(|| sender.clone());
        known.made = known.made.max(sender.made);
        known.settled = known.settled.max(sender.settled);
        known.seen = known.seen.max(sender.seen);
    }
}
