//! The traits of divergences and agreements. Many rows have the same, and then share one text.

use foldhash::HashMap;
use rusqlite::{Result, Transaction};
use smallvec::SmallVec;

use crate::model::text::hash;
use crate::model::traits::{SharedTraits, Traits};

/// The text of a row's traits, as a column of a query.
pub(super) const TRAITS: &str = "(SELECT text FROM trait_sets WHERE trait_sets.id = traits_id)";
/// Bounds the memory of a long transaction.
const MAX_KNOWN: usize = 100_000;

/// Only the texts that it has met are shared. An index of all would cost more than a second copy does.
pub(super) struct TraitSets<'a> {
    transaction: &'a Transaction<'a>,
    /// By the hash of the text.
    known: HashMap<u64, i64>,
}

impl<'a> TraitSets<'a> {
    pub fn new(transaction: &'a Transaction<'a>) -> Self {
        Self { transaction, known: HashMap::default() }
    }

    /// Returns the id of their text.
    pub fn store(&mut self, sets: &[SharedTraits]) -> Result<i64> {
        if let Some(id) = self.known.get(&key(sets)) {
            return Ok(*id);
        }
        let text = sets.iter().map(|set| set.as_stored()).collect::<Vec<_>>().join("\n");
        let id =
            self.transaction.prepare_cached("INSERT INTO trait_sets (text) VALUES (?)")?.insert([text])?;
        self.remember(sets, id);
        Ok(id)
    }

    /// For sets that were read, so that a row whose traits do not change keeps its text.
    pub fn remember(&mut self, sets: &[SharedTraits], id: i64) {
        if self.known.len() == MAX_KNOWN {
            self.known.clear();
        }
        self.known.insert(key(sets), id);
    }
}

fn key(sets: &[SharedTraits]) -> u64 {
    let joined = |left: u64, right: u64| hash([left.to_le_bytes(), right.to_le_bytes()].as_flattened());
    sets.iter().map(SharedTraits::hash).reduce(joined).unwrap_or_default()
}

/// A set may be empty, and each of its lines ends with a line break.
pub(super) fn parse(mut text: &str) -> SmallVec<[SharedTraits; 1]> {
    let after_last_line = |text: &str| Some(memchr::memmem::find(text.as_bytes(), b"\n\n")? + 1);
    let mut sets = SmallVec::new();
    while let Some(end) = if text.starts_with('\n') { Some(0) } else { after_last_line(text) } {
        sets.push(Traits::from_stored(&text[..end]).into());
        text = &text[end + 1..];
    }
    sets.push(Traits::from_stored(text).into());
    sets
}
