//! Facts are stored once, however many rows refer to them.

use rusqlite::{CachedStatement, OptionalExtension, Result, Transaction};

use super::home::Home;
use super::inserts::Inserts;
use super::values::bind;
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
}

impl<'a> FactsTable<'a> {
    pub fn new(transaction: &'a Transaction<'a>) -> Result<Self> {
        Ok(Self {
            select: transaction.prepare_cached("SELECT id FROM facts WHERE home = ? AND hash = ?")?,
            inserts: Inserts::new(transaction, "INSERT OR FAIL INTO facts", 4),
            last_id: transaction.query_row("SELECT coalesce(max(id), 0) FROM facts", [], |row| row.get(0))?,
            known: foldhash::HashMap::default(),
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
}
