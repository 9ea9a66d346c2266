//! Facts are stored once, and go when nothing refers to them.

use rusqlite::{CachedStatement, OptionalExtension, Result, Transaction};

use super::home::Home;
use super::inserts::{Inserts, bind};
use crate::model::text::hash;

/// With its hash, which is cheapest to take on the thread that made the text.
pub(crate) struct FactsJson {
    pub(super) json: Box<str>,
    pub(super) hash: u64,
    /// It has its binding's id, so no other binding can have the same.
    names_its_binding: bool,
}

impl FactsJson {
    pub fn of_binding(json: &str) -> Self {
        Self { names_its_binding: true, ..json.into() }
    }
}

impl<Text: Into<Box<str>>> From<Text> for FactsJson {
    fn from(json: Text) -> Self {
        let json = json.into();
        Self { hash: hash(json.as_bytes()), json, names_its_binding: false }
    }
}

pub(super) struct FactsTable<'a> {
    select: CachedStatement<'a>,
    inserts: Inserts<'a>,
    last_id: i64,
    /// The ids of those that were asked for since the last flush, by their homes and hashes.
    known: foldhash::HashMap<(i64, u64), i64>,
    pub released: Released,
}

impl<'a> FactsTable<'a> {
    pub fn new(transaction: &'a Transaction<'a>) -> Result<Self> {
        Ok(Self {
            select: transaction.prepare_cached("SELECT id FROM facts WHERE home = ? AND hash = ?")?,
            inserts: Inserts::new(transaction, "INSERT OR FAIL INTO facts", 4),
            last_id: transaction.query_row("SELECT coalesce(max(id), 0) FROM facts", [], |row| row.get(0))?,
            known: foldhash::HashMap::default(),
            released: Released::default(),
        })
    }

    pub fn store(&mut self, home: Home<'_>, facts: Option<&FactsJson>) -> Result<Option<i64>> {
        let Some(&FactsJson { ref json, hash, names_its_binding }) = facts else { return Ok(None) };
        let home = Some(home).filter(|_| names_its_binding);
        let (is_new, home) = (home.is_some_and(Home::is_new), home.and_then(Home::id).unwrap_or(0));
        if let Some(id) = self.known.get(&(home, hash)) {
            return Ok(Some(*id));
        }
        let key = (home, hash.cast_signed());
        let stored = if is_new { None } else { self.select.query_row(key, |row| row.get(0)).optional()? };
        if stored.is_none() {
            self.last_id += 1;
            bind!(self.inserts.row()?; self.last_id, key.0, key.1, json);
        }
        let id = stored.unwrap_or(self.last_id);
        self.known.insert((home, hash), id);
        Ok(Some(id))
    }

    pub fn flush(&mut self) -> Result<()> {
        self.known.clear();
        self.inserts.flush()
    }

    pub fn finish(mut self, transaction: &Transaction<'_>) -> Result<()> {
        self.flush()?;
        self.released.delete_unused(transaction)
    }
}

/// The facts that some row no longer refers to.
#[derive(Default)]
pub(super) struct Released(Vec<i64>);

impl Released {
    pub fn add(&mut self, id: Option<i64>) {
        self.0.extend(id);
    }

    pub fn delete_unused(mut self, transaction: &Transaction<'_>) -> Result<()> {
        self.0.sort_unstable();
        self.0.dedup();
        let sql = "DELETE FROM facts WHERE id = ?1
                   AND NOT EXISTS (SELECT 1 FROM assessment_divergences WHERE facts_id = ?1)
                   AND NOT EXISTS (SELECT 1 FROM agreements WHERE facts_id = ?1)";
        self.0.into_iter().try_for_each(|id| transaction.prepare_cached(sql)?.execute([id]).map(drop))
    }
}
