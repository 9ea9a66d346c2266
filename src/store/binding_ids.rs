//! The index from a binding's name to its row. Many new names are added in their order, which is several times
//! faster than adding each as it comes.

use compact_str::CompactString;
use foldhash::HashSet;
use rusqlite::{Result, Transaction};

use super::bindings::key;
use super::each;
use super::inserts::Inserts;
use super::values::bind;

/// One search takes as long as reading this many names in order.
const NAMES_PER_SEARCH: i64 = 8;
/// A run visits every page of the index, so it grows with that. A longer one would hold up the end of the tick.
const SHORTEST_RUN: i64 = 8192;
const ROWS_PER_WAITING: i64 = 16;

/// Spares a search for each of many new bindings. It holds only while nobody else writes.
#[derive(Default)]
pub(super) struct KnownKeys {
    /// Of all the bindings, once so many were not found that reading them costs less.
    all: Option<HashSet<i64>>,
    not_found: i64,
}

pub(super) struct BindingIds<'a> {
    transaction: &'a Transaction<'a>,
    inserts: Inserts<'a>,
    known: KnownKeys,
    /// Not yet in the table.
    waiting: Vec<(CompactString, i64)>,
    /// At least the number of bindings.
    rows: i64,
}

impl<'a> BindingIds<'a> {
    pub fn new(transaction: &'a Transaction<'a>, known: KnownKeys, rows: i64) -> Self {
        let inserts = Inserts::new(transaction, "INSERT OR FAIL INTO binding_ids", 2);
        Self { transaction, inserts, known, waiting: Vec::new(), rows }
    }

    /// False if the binding is known to have no row. Otherwise the table can now be searched for it.
    pub fn may_have(&mut self, binding: &str) -> Result<bool> {
        if self.known.all.as_ref().is_some_and(|all| !all.contains(&key(binding))) {
            return Ok(false);
        }
        self.save().map(|()| true)
    }

    pub fn note_not_found(&mut self) -> Result<()> {
        self.known.not_found += 1;
        if self.known.all.is_some() || self.known.not_found * NAMES_PER_SEARCH <= self.rows {
            return Ok(());
        }
        let all = self.known.all.insert(HashSet::default());
        each(self.transaction, "SELECT binding FROM binding_ids", [], |row| {
            all.insert(key(row.get_ref(0)?.as_str()?));
            Ok(())
        })
    }

    pub fn add(&mut self, binding: &str, id: i64) -> Result<()> {
        if let Some(all) = &mut self.known.all {
            all.insert(key(binding));
        }
        self.waiting.push((binding.into(), id));
        self.rows += 1;
        if (self.waiting.len() as i64) < SHORTEST_RUN.max(self.rows / ROWS_PER_WAITING) {
            Ok(())
        } else {
            self.save()
        }
    }

    pub fn finish(mut self) -> Result<KnownKeys> {
        self.save().map(|()| self.known)
    }

    fn save(&mut self) -> Result<()> {
        self.waiting.sort_unstable();
        for (binding, id) in self.waiting.drain(..) {
            bind!(self.inserts.row()?; &*binding, id);
        }
        self.inserts.flush()
    }
}
