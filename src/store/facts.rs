//! Facts are stored once, and go when nothing refers to them.

use rusqlite::{OptionalExtension, Result, Transaction};

use crate::model::text::hash;

/// With its hash, which is cheapest to take on the thread that made the text.
pub(crate) struct FactsJson {
    pub(super) json: Box<str>,
    hash: u64,
}

impl<Text: Into<Box<str>>> From<Text> for FactsJson {
    fn from(json: Text) -> Self {
        let json = json.into();
        Self { hash: hash(json.as_bytes()), json }
    }
}

#[derive(Default)]
pub(super) struct FactsTable {
    /// Those that this transaction has looked up, by their hashes.
    known: foldhash::HashMap<u64, i64>,
    released: Vec<i64>,
}

impl FactsTable {
    pub fn store(&mut self, transaction: &Transaction<'_>, facts: Option<&FactsJson>) -> Result<Option<i64>> {
        let Some(&FactsJson { ref json, hash }) = facts else { return Ok(None) };
        if let Some(id) = self.known.get(&hash) {
            return Ok(Some(*id));
        }
        let mut select = transaction.prepare_cached("SELECT id FROM facts WHERE hash = ?")?;
        let id = match select.query_row([hash.cast_signed()], |row| row.get(0)).optional()? {
            Some(id) => id,
            None => transaction
                .prepare_cached("INSERT OR FAIL INTO facts (hash, json) VALUES (?, ?)")?
                .insert((hash.cast_signed(), json))?,
        };
        self.known.insert(hash, id);
        Ok(Some(id))
    }

    /// Notes that a row no longer refers to these.
    pub fn release(&mut self, id: Option<i64>) {
        self.released.extend(id);
    }

    pub fn delete_unused(&mut self, transaction: &Transaction<'_>) -> Result<()> {
        self.known.clear();
        self.released.sort_unstable();
        self.released.dedup();
        let sql = "DELETE FROM facts WHERE id = ?1
                   AND NOT EXISTS (SELECT 1 FROM assessment_divergences WHERE facts_id = ?1)
                   AND NOT EXISTS (SELECT 1 FROM agreements WHERE facts_id = ?1)";
        self.released.drain(..).try_for_each(|id| transaction.prepare_cached(sql)?.execute([id]).map(drop))
    }
}
