//! Folding divergences: they lose their binding and values, and keep the status that the log's rulings give them.

use foldhash::{HashMap, HashSet};
use rusqlite::{Result, Transaction};

use super::bindings::key;
use super::classes;
use super::columns::damaged;
use super::inserts::Inserts;
use super::rows::DivergenceRow;
use super::trait_sets::TraitSets;
use super::values::bind;
use crate::compare::evidence::Seen;
use crate::readiness::divergence::{Classes, Folded};

pub(super) struct Folder<'a> {
    transaction: &'a Transaction<'a>,
    /// Read when a row's class is not among them, with the place of each class's id.
    classes: Classes,
    class_places: HashMap<i64, usize>,
    folded: Vec<DivergenceRow>,
    bindings: Inserts<'a>,
    /// By the class's id.
    places: HashMap<i64, Vec<usize>>,
    /// The place of a folded row, and the hash of traits that it has taken in. Doing that again would change nothing.
    taken_in: HashSet<(usize, u64)>,
}

impl<'a> Folder<'a> {
    pub fn new(transaction: &'a Transaction<'a>) -> Self {
        let (classes, class_places, folded, places, taken_in) = Default::default();
        let head = "INSERT OR FAIL INTO folded_bindings (class_id, hash, first_seen, last_seen)";
        Self {
            transaction,
            classes,
            class_places,
            folded,
            bindings: Inserts::new(transaction, head, 4),
            places,
            taken_in,
        }
    }

    /// `is_pruned` says which table it is from.
    pub fn add(&mut self, row: DivergenceRow, is_pruned: bool) -> Result<()> {
        self.add_as(row, is_pruned, |_| {})
    }

    /// `erase` can take more out of the row, once its rulings are known.
    pub fn add_as(
        &mut self,
        row: DivergenceRow,
        is_pruned: bool,
        erase: impl FnOnce(&mut DivergenceRow),
    ) -> Result<()> {
        let identity = [&*row.binding, &row.surface, &row.old, &row.new];
        let twin = DivergenceRow::find(self.transaction, !is_pruned, identity)?;
        self.fold(row, is_pruned, twin, erase)
    }

    /// For a divergence that has no row in either table.
    pub fn add_new(&mut self, row: DivergenceRow) -> Result<()> {
        self.fold(row, false, None, |_| {})
    }

    fn fold(
        &mut self,
        mut row: DivergenceRow,
        is_pruned: bool,
        twin: Option<DivergenceRow>,
        erase: impl FnOnce(&mut DivergenceRow),
    ) -> Result<()> {
        if !self.class_places.contains_key(&row.class_id) {
            self.classes = Classes::default();
            self.class_places = classes::read(self.transaction, "", &mut self.classes)?;
        }
        let classes = &self.classes;
        let class = *self
            .class_places
            .get(&row.class_id)
            .ok_or_else(|| damaged(std::io::Error::other("a divergence has no class")))?;
        let mut stored = row.clone().into_stored(is_pruned, 0, class);
        if let Some(twin) = twin {
            classes.join(&mut stored, &twin.into_stored(!is_pruned, 0, class));
        }
        if !row.binding.is_empty() {
            let Seen { first_seen, last_seen, .. } = row.sightings.seen;
            bind!(self.bindings.row()?; row.class_id, key(&row.binding), first_seen, last_seen);
        }
        let folded: Folded = classes.fold(&stored);
        row.sightings = stored.sightings;
        row.binding = "".into();
        row.old = classes.key(class).old.clone();
        row.new = classes.key(class).new.clone();
        row.sightings.merge_traits();
        row.folded = Some(folded);
        erase(&mut row);

        let of_class = self.places.entry(row.class_id).or_default();
        match of_class.iter().find(|place| self.folded[**place].folded == row.folded) {
            Some(place) => {
                row.sightings.traits.retain(|traits| self.taken_in.insert((*place, traits.hash())));
                self.folded[*place].merge(&row);
            }
            None => {
                of_class.push(self.folded.len());
                self.folded.push(row);
            }
        }
        Ok(())
    }

    /// Returns how many folded rows it wrote.
    pub fn save(mut self) -> Result<u64> {
        self.bindings.flush()?;
        let (mut traits, rows) = (TraitSets::new(self.transaction), self.folded.len());
        for row in self.folded {
            row.merge_into_pruned(self.transaction, &mut traits)?;
        }
        Ok(rows as u64)
    }
}

/// Leaves the latest `kept` in `folded_bindings`. The others lose their hashes, and share one row for each class.
pub(super) fn forget_bindings(transaction: &Transaction<'_>, kept: u64) -> Result<()> {
    let sql = "SELECT coalesce(max(id), 0) - ? FROM folded_bindings";
    let last @ 1.. = transaction.query_row(sql, [kept], |row| row.get::<_, i64>(0))? else { return Ok(()) };
    let sql = "REPLACE INTO folded_bindings SELECT -class_id, class_id, NULL, min(first_seen), max(last_seen)
               FROM folded_bindings WHERE id <= ? GROUP BY class_id";
    transaction.execute(sql, [last])?;
    transaction.execute("DELETE FROM folded_bindings WHERE id BETWEEN 1 AND ?", [last]).map(drop)
}
