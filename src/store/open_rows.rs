//! One table's divergences of the binding that is being saved. One query reads them all, and each is written once.

use compact_str::CompactString;
use rusqlite::{CachedStatement, Result, Transaction};

use super::columns::text;
use super::home::Home;
use super::repeats::{Repeat, Repeats};
use super::rows::{self, SIGHTINGS};
use super::trait_sets::TraitSets;
use super::values::{Values, bind};
use crate::compare::Origin;
use crate::compare::sightings::{Sequel, Sightings};

pub(super) struct OpenRows<'a> {
    select: CachedStatement<'a>,
    set_sequel: CachedStatement<'a>,
    update: CachedStatement<'a>,
    update_values: Values,
    repeats: Repeats<'a>,
    /// In the order of their surfaces and answers.
    pub rows: Vec<OpenRow>,
}

pub(super) struct OpenRow {
    id: i64,
    identity: [CompactString; 3],
    pub class_id: i64,
    pub is_resolved: bool,
    pub facts_id: Option<i64>,
    pub traits_id: i64,
    pub sightings: Sightings,
    /// Its sequel is not yet the stored one.
    has_new_sequel: bool,
}

impl<'a> OpenRows<'a> {
    pub fn new(transaction: &'a Transaction<'a>, is_pruned: bool) -> Result<Self> {
        let (table, prepare) = (rows::table(is_pruned), |sql: String| transaction.prepare_cached(&sql));
        let (read, written) = if is_pruned {
            ("false, NULL", "")
        } else {
            ("resolved, facts_id", ", resolved = false, recorded = coalesce(?10, recorded), facts_id = ?11")
        };
        Ok(Self {
            select: prepare(format!(
                "SELECT {SIGHTINGS}, id, surface, old, new, class_id, {read} FROM {table} WHERE home = ? ORDER BY surface, old, new"
            ))?,
            set_sequel: prepare(format!("UPDATE OR FAIL {table} SET sequel = ? WHERE id = ?"))?,
            update: prepare(format!(
                "UPDATE OR FAIL {table} SET ({SIGHTINGS}) = (?, ?, ?, ?, ?, ?, ?, ?), origin = coalesce(?9, origin){written} WHERE id = ?12"
            ))?,
            update_values: Values::default(),
            repeats: Repeats::new(transaction, table)?,
            rows: Vec::new(),
        })
    }

    /// Closes the last binding's first.
    pub fn open(&mut self, home: Home<'_>, traits: &mut TraitSets<'_>) -> Result<()> {
        self.close()?;
        if home.is_new() {
            return Ok(());
        }
        let mut found = self.select.query([home])?;
        while let Some(row) = found.next()? {
            let traits_id = row.get(7)?;
            self.rows.push(OpenRow {
                id: row.get(8)?,
                identity: [text(row, 9)?, text(row, 10)?, text(row, 11)?],
                class_id: row.get(12)?,
                is_resolved: row.get(13)?,
                facts_id: row.get(14)?,
                traits_id,
                sightings: rows::sightings(row, 0, traits.load(traits_id)?.clone())?,
                has_new_sequel: false,
            });
        }
        Ok(())
    }

    /// Writes the row at this place. Without an origin or recorded values, the stored ones stay.
    pub fn save(&mut self, place: usize, origin: Option<Origin>, recorded: Option<&str>) -> Result<()> {
        self.repeats.flush()?;
        let (row, values) = (&mut self.rows[place], &mut self.update_values);
        rows::bind_sightings(
            values,
            &row.sightings,
            (row.sightings.reported_at, row.sightings.write),
            row.traits_id,
        )?;
        bind!(values; origin, recorded, row.facts_id, row.id);
        row.has_new_sequel = false;
        values.execute(&mut self.update)
    }

    /// As [`Self::save`], for a row that was only seen `added` more times.
    pub fn save_repeat(&mut self, place: usize, origin: Option<Origin>, added: u64) -> Result<()> {
        let row = &mut self.rows[place];
        row.has_new_sequel = false;
        let Sightings { seen, reported_at, write, sequel, .. } = row.sightings;
        self.repeats
            .add(row.id, Repeat { added, last_seen: seen.last_seen, reported_at, write, sequel, origin })
    }

    /// A binding may be opened again only after this.
    pub fn flush(&mut self) -> Result<()> {
        self.close()?;
        self.repeats.flush()
    }

    fn close(&mut self) -> Result<()> {
        for row in self.rows.iter().filter(|row| row.has_new_sequel) {
            self.repeats.flush()?;
            self.set_sequel.execute((row.sightings.sequel, row.id))?;
        }
        self.rows.clear();
        Ok(())
    }

    /// The place of the row with this surface, old answer and new answer.
    pub fn find(&self, identity: [&str; 3]) -> Option<usize> {
        self.rows.binary_search_by(|row| row.identity.each_ref().map(|text| &**text).cmp(&identity)).ok()
    }

    /// Sets it in the surface's rows in which it is pending, or is `also`.
    pub fn set_sequel(&mut self, surface: &str, sequel: Sequel, also: Sequel) {
        for row in &mut self.rows {
            if [Sequel::Pending, also].contains(&row.sightings.sequel) && row.identity[0] == surface {
                row.sightings.sequel = sequel;
                row.has_new_sequel = true;
            }
        }
    }
}
