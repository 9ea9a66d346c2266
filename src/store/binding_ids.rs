//! The index from a binding's name to its row. Many new names are added in their order, which is several times
//! faster than adding each as it comes.

use compact_str::CompactString;
use foldhash::HashMap;
use rusqlite::{Result, Transaction};

use super::bindings::key;
use super::each;
use super::inserts::{Inserts, bind};

/// One search takes as long as reading this many names in order.
const NAMES_PER_SEARCH: i64 = 8;
/// Bounds the memory of a long transaction.
const MAX_WAITING: usize = 1 << 15;

/// Spares a search for each of many new bindings. It holds only while nobody else writes.
#[derive(Default)]
pub(super) struct KnownIds {
    /// Of all the bindings, by their keys, once so many were not found that reading them costs less.
    all: Option<HashMap<i64, i64>>,
    not_found: i64,
}

pub(super) struct BindingIds<'a> {
    transaction: &'a Transaction<'a>,
    inserts: Inserts<'a>,
    known: KnownIds,
    /// Not yet in the table.
    waiting: Vec<(CompactString, i64)>,
    /// At least the number of bindings at the start.
    rows: i64,
}

impl<'a> BindingIds<'a> {
    pub fn new(transaction: &'a Transaction<'a>, known: KnownIds, rows: i64) -> Self {
        let inserts = Inserts::new(transaction, "INSERT OR FAIL INTO binding_ids", 2);
        Self { transaction, inserts, known, waiting: Vec::new(), rows }
    }

    /// The binding's id or its lack of one, if that can be told without the table.
    pub fn known(&self, binding: &str) -> Option<Option<i64>> {
        Some(self.known.all.as_ref()?.get(&key(binding)).copied())
    }

    pub fn note_not_found(&mut self) -> Result<()> {
        self.known.not_found += 1;
        if self.known.not_found * NAMES_PER_SEARCH <= self.rows {
            return Ok(());
        }
        self.save()?;
        let all = self.known.all.insert(HashMap::default());
        each(self.transaction, "SELECT binding, id FROM binding_ids", [], |row| {
            all.insert(key(row.get_ref(0)?.as_str()?), row.get(1)?);
            Ok(())
        })
    }

    pub fn add(&mut self, binding: &str, id: i64) {
        if let Some(all) = &mut self.known.all {
            all.insert(key(binding), id);
        }
        self.waiting.push((binding.into(), id));
    }

    /// Afterwards every binding is found, by [`Self::known`] or else in the table.
    pub fn flush(&mut self) -> Result<()> {
        if self.known.all.is_none() || self.waiting.len() >= MAX_WAITING { self.save() } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<KnownIds> {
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
