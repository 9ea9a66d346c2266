//! The columns that `assessment_divergences` and `pruned_divergences` share.

use std::sync::LazyLock;

use compact_str::CompactString;
use rusqlite::{OptionalExtension, Result, Row, Transaction};

use super::columns::{damaged, seen, text};
use super::home::{Home, OF_BINDING};
use super::inserts::Inserts;
use super::trait_sets::{self, Sets, TRAITS, TraitSets};
use super::values::{Values, bind};
use crate::compare::sightings::{Part, Sightings};
use crate::compare::{Direction, Origin};
use crate::model::time::Time;
use crate::readiness::divergence::{Folded, RowPlace, StoredRow};

pub(super) const SIGHTINGS: &str =
    "count, first_seen, last_seen, reported_at, write, sequel, parts, traits_id";
pub(super) const IDENTITY: &str = "binding, surface, old, new, direction, origin, class_id";

pub(super) fn table(is_pruned: bool) -> &'static str {
    if is_pruned { "pruned_divergences" } else { "assessment_divergences" }
}

/// The start of a query whose rows [`DivergenceRow::read`] reads.
pub(super) fn select(is_pruned: bool) -> String {
    let rest = if is_pruned { "rows, folded" } else { "1, ''" };
    format!("SELECT id, {IDENTITY}, {SIGHTINGS}, {TRAITS}, {rest} FROM {}", table(is_pruned))
}

/// From the columns of [`SIGHTINGS`].
pub(super) fn sightings(row: &Row<'_>, first: usize, traits: Sets) -> Result<Sightings> {
    Ok(Sightings {
        seen: seen(row, first)?,
        reported_at: row.get(first + 3)?,
        write: row.get(first + 4)?,
        sequel: row.get(first + 5)?,
        parts: Part::from_stored(row.get_ref(first + 6)?.as_str()?).map_err(damaged)?,
        traits,
    })
}

/// Binds the columns of [`SIGHTINGS`], with this time and write for the last report.
pub(super) fn bind_sightings(
    values: &mut Values,
    sightings: &Sightings,
    (reported_at, write): (Time, u64),
    traits_id: i64,
) -> Result<()> {
    let Sightings { seen, sequel, parts, .. } = sightings;
    bind!(values; seen.count, seen.first_seen, seen.last_seen, reported_at, write, sequel, &*Part::store(parts), traits_id);
    Ok(())
}

/// A divergence that the log does not have yet.
pub(super) struct NewRow<'a> {
    pub home: Home<'a>,
    /// Its binding, surface, old answer and new answer.
    pub identity: [&'a str; 4],
    pub direction: Direction,
    pub origin: Origin,
    pub class_id: i64,
    pub sightings: &'a Sightings,
    /// When, and in which write.
    pub reported: (Time, u64),
}

impl NewRow<'_> {
    pub fn inserts<'a>(transaction: &'a Transaction<'a>, is_pruned: bool) -> Inserts<'a> {
        static HEADS: LazyLock<[String; 2]> = LazyLock::new(|| {
            [(false, ", facts_id, recorded"), (true, "")].map(|(is_pruned, evidence)| {
                format!("INSERT OR FAIL INTO {} ({SIGHTINGS}, {IDENTITY}, home{evidence})", table(is_pruned))
            })
        });
        Inserts::new(transaction, &HEADS[usize::from(is_pruned)], if is_pruned { 16 } else { 18 })
    }

    /// A row that is not pruned has `evidence`: the id of its facts, and its recorded values.
    pub fn add_to(
        &self,
        inserts: &mut Inserts<'_>,
        traits: &mut TraitSets<'_>,
        evidence: Option<(Option<i64>, Option<&str>)>,
    ) -> Result<()> {
        let Self { home, identity: [binding, surface, old, new], direction, origin, class_id, .. } = self;
        let traits_id = traits.store(&self.sightings.traits)?;
        let values = inserts.row()?;
        bind_sightings(values, self.sightings, self.reported, traits_id)?;
        bind!(values; binding, surface, old, new, direction, origin, class_id, home);
        if let Some((facts_id, recorded)) = evidence {
            bind!(values; facts_id, recorded);
        }
        Ok(())
    }
}

impl From<NewRow<'_>> for DivergenceRow {
    fn from(row: NewRow<'_>) -> Self {
        let NewRow { identity, direction, origin, class_id, reported: (reported_at, write), .. } = row;
        let [binding, surface, old, new] = identity.map(CompactString::from);
        let sightings = Sightings { reported_at, write, ..row.sightings.clone() };
        Self {
            id: 0,
            binding,
            surface,
            old,
            new,
            direction,
            origin,
            class_id,
            sightings,
            rows: 1,
            folded: None,
        }
    }
}

/// A row of either table, with its log's own ids.
#[derive(Clone)]
pub(super) struct DivergenceRow {
    pub id: i64,
    pub binding: CompactString,
    pub surface: CompactString,
    pub old: CompactString,
    pub new: CompactString,
    pub direction: Direction,
    pub origin: Origin,
    pub class_id: i64,
    pub sightings: Sightings,
    pub rows: u64,
    pub folded: Option<Folded>,
}

impl DivergenceRow {
    pub fn read(row: &Row<'_>) -> Result<Self> {
        let folded = Some(row.get_ref(18)?.as_str()?).filter(|json| !json.is_empty());
        let folded = folded.map(serde_json::from_str::<(i64, Folded)>).transpose().map_err(damaged)?;
        Ok(Self {
            id: row.get(0)?,
            binding: text(row, 1)?,
            surface: text(row, 2)?,
            old: text(row, 3)?,
            new: text(row, 4)?,
            direction: row.get(5)?,
            origin: row.get(6)?,
            class_id: row.get(7)?,
            sightings: sightings(row, 8, trait_sets::parse(row.get_ref(16)?.as_str()?))?,
            rows: row.get(17)?,
            folded: folded.map(|(_, folded)| folded),
        })
    }

    /// The row of this binding, surface, old answer and new answer in one of the tables.
    pub fn find(transaction: &Transaction<'_>, is_pruned: bool, key: [&str; 4]) -> Result<Option<Self>> {
        static SELECTS: LazyLock<[String; 2]> = LazyLock::new(|| {
            [false, true].map(|is_pruned| {
                format!("{} WHERE {OF_BINDING} AND (surface, old, new) = (?2, ?3, ?4)", select(is_pruned))
            })
        });
        transaction.prepare_cached(&SELECTS[usize::from(is_pruned)])?.query_row(key, Self::read).optional()
    }

    /// `class` is the place of its class among those that were read.
    pub fn into_stored(self, is_pruned: bool, log: usize, class: usize) -> StoredRow {
        let Self { id, binding, old, new, direction, origin, sightings, rows, folded, .. } = self;
        StoredRow {
            place: RowPlace { is_pruned, log, id },
            class,
            binding,
            old,
            new,
            direction,
            origin,
            sightings,
            rows,
            folded,
        }
    }

    /// Adds it to `pruned_divergences`, which may have the same divergence already.
    pub fn merge_into_pruned(
        mut self,
        transaction: &Transaction<'_>,
        traits: &mut TraitSets<'_>,
    ) -> Result<()> {
        let folded = self.folded.as_ref().map(|folded| serde_json::to_string(&(self.class_id, folded)));
        let folded = folded.transpose().map_err(damaged)?.unwrap_or_default();
        static SELECT: LazyLock<String> = LazyLock::new(|| {
            format!("{} WHERE (home, surface, old, new, folded) = (?, ?, ?, ?, ?)", select(true))
        });
        static REPLACE: LazyLock<String> = LazyLock::new(|| {
            format!(
                "REPLACE INTO pruned_divergences ({SIGHTINGS}, {IDENTITY}, rows, folded, home) VALUES ({}?)",
                "?, ".repeat(17)
            )
        });
        let binding = self.binding.clone();
        let home = Home::find(transaction, &binding)?;
        let key = (home, &*self.surface, &*self.old, &*self.new, &folded);
        if let Some(stored) = transaction.prepare_cached(&SELECT)?.query_row(key, Self::read).optional()? {
            self.class_id = stored.class_id;
            self.merge(&stored);
        }
        let Self { surface, old, new, direction, origin, class_id, rows, sightings, .. } = &self;
        let values = &mut Values::default();
        bind_sightings(
            values,
            sightings,
            (sightings.reported_at, sightings.write),
            traits.store(&sightings.traits)?,
        )?;
        bind!(values; &*binding, &**surface, &**old, &**new, direction, origin, class_id, rows.max(&1), folded, home);
        values.execute(&mut *transaction.prepare_cached(&REPLACE)?)
    }

    pub fn merge(&mut self, other: &Self) {
        self.sightings.merge(&other.sightings);
        self.direction = self.direction.min(other.direction);
        if self.folded.is_some() {
            self.rows += other.rows;
            self.sightings.merge_traits();
        }
    }
}
