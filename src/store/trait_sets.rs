//! The traits of divergences and agreements. Many rows have the same, and then share one text.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use rusqlite::{Result, Transaction};
use smallvec::SmallVec;

use crate::model::text::hash;
use crate::model::traits::{SharedTraits, Traits};

/// The text of a row's traits, as a column of a query.
pub(super) const TRAITS: &str = "(SELECT text FROM trait_sets WHERE trait_sets.id = traits_id)";
/// These bound the memory of a long transaction.
const MAX_KNOWN: usize = 100_000;
const MAX_LOADED_BYTES: usize = 8 << 20;

pub(super) type Sets = SmallVec<[SharedTraits; 1]>;

/// Only the texts that it has met are shared. An index of all would cost more than a second copy does.
pub(super) struct TraitSets<'a> {
    transaction: &'a Transaction<'a>,
    /// By the hash of the text.
    known: HashMap<u64, i64>,
    loaded: HashMap<i64, Sets>,
    loaded_bytes: usize,
}

impl<'a> TraitSets<'a> {
    pub fn new(transaction: &'a Transaction<'a>) -> Self {
        Self { transaction, known: HashMap::default(), loaded: HashMap::default(), loaded_bytes: 0 }
    }

    pub fn load(&mut self, id: i64) -> Result<&Sets> {
        if self.loaded_bytes > MAX_LOADED_BYTES {
            self.loaded.clear();
            self.loaded_bytes = 0;
        }
        Ok(match self.loaded.entry(id) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let mut select =
                    self.transaction.prepare_cached("SELECT text FROM trait_sets WHERE id = ?")?;
                entry.insert(select.query_row([id], |row| {
                    let text = row.get_ref(0)?.as_str()?;
                    self.loaded_bytes += text.len() + 4 * size_of::<Sets>();
                    Ok(parse(text))
                })?)
            }
        })
    }

    /// As [`Self::store`], for a row that has a text. It keeps that if its traits are the same.
    pub fn replace(&mut self, id: i64, sets: &[SharedTraits]) -> Result<i64> {
        if **self.load(id)? == *sets { Ok(id) } else { self.store(sets) }
    }

    /// Returns the id of their text.
    pub fn store(&mut self, sets: &[SharedTraits]) -> Result<i64> {
        if let Some(id) = self.known.get(&key(sets)) {
            return Ok(*id);
        }
        let text = sets.iter().map(|set| set.as_stored()).collect::<Vec<_>>().join("\n");
        let id =
            self.transaction.prepare_cached("INSERT INTO trait_sets (text) VALUES (?)")?.insert([text])?;
        if self.known.len() == MAX_KNOWN {
            self.known.clear();
        }
        self.known.insert(key(sets), id);
        Ok(id)
    }
}

fn key(sets: &[SharedTraits]) -> u64 {
    let joined = |left: u64, right: u64| hash([left.to_le_bytes(), right.to_le_bytes()].as_flattened());
    sets.iter().map(SharedTraits::hash).reduce(joined).unwrap_or_default()
}

/// A set may be empty, and each of its lines ends with a line break.
pub(super) fn parse(mut text: &str) -> Sets {
    let after_last_line = |text: &str| Some(memchr::memmem::find(text.as_bytes(), b"\n\n")? + 1);
    let mut sets = SmallVec::new();
    while let Some(end) = if text.starts_with('\n') { Some(0) } else { after_last_line(text) } {
        sets.push(Traits::from_stored(&text[..end]).into());
        text = &text[end + 1..];
    }
    sets.push(Traits::from_stored(text).into());
    sets
}
