//! A binding's row: its latest assessment, and its marks for every surface in one column.
//!
//! A row per binding and surface would cost a tick three to four times as much.

use rusqlite::{OptionalExtension, Result, Row, Transaction, params};
use smallvec::SmallVec;

use super::batch::{Observation, Subject};
use super::columns::damaged;
use super::sums::BindingDelta;
use crate::compare::evidence::LastOutcomes;
use crate::model::text::hash;
use crate::model::time::Time;

/// What a binding's row, or its remains in `pruned_bindings`, held.
#[derive(Default)]
pub(super) struct Stored {
    place: Place,
    pub observed_at: Option<Time>,
    last_seen: Option<Time>,
    marks: SmallVec<[u8; 32]>,
}

#[derive(Clone, Copy, Default)]
enum Place {
    #[default]
    Nowhere,
    Row(i64),
    Pruned,
}

/// The key of a binding in `pruned_bindings`, and its identity across logs.
pub(super) fn key(binding: &str) -> i64 {
    hash(binding.as_bytes()).cast_signed()
}

/// The column is a run of these in postcard's stable format: a surface's id, then how long before the
/// row's `last_seen` it agreed, diverged and went unseen. Most take six bytes.
type PackedMark = (i64, [Option<u64>; 3]);

pub(super) fn unpack(
    mut bytes: &[u8],
    last_seen: Time,
    mut each: impl FnMut(i64, LastOutcomes),
) -> Result<()> {
    while !bytes.is_empty() {
        let ((surface, ages), rest): (PackedMark, _) = postcard::take_from_bytes(bytes).map_err(damaged)?;
        let [agreed, diverged, unseen] =
            ages.map(|age| age.map(|age| Time::from_micros(last_seen.micros().saturating_sub_unsigned(age))));
        each(surface, LastOutcomes { agreed, diverged, unseen });
        bytes = rest;
    }
    Ok(())
}

/// Prepared once per transaction, as a tick runs these for every binding.
pub(super) struct Rows<'a> {
    transaction: &'a Transaction<'a>,
    select: rusqlite::CachedStatement<'a>,
    select_next: rusqlite::CachedStatement<'a>,
    /// The last row found, and whether it came right after the one before.
    last: (i64, bool),
    insert: rusqlite::CachedStatement<'a>,
    update: rusqlite::CachedStatement<'a>,
    any_pruned: bool,
    marks: Vec<(i64, LastOutcomes)>,
    packed: Vec<u8>,
}

impl<'a> Rows<'a> {
    pub fn new(transaction: &'a Transaction<'a>) -> Result<Self> {
        Ok(Self {
            transaction,
            select: transaction
                .prepare_cached("SELECT observed_at, last_seen, marks, id FROM assessments WHERE binding = ?")?,
            select_next: transaction.prepare_cached(
                "SELECT observed_at, last_seen, marks, id FROM assessments WHERE id = ? AND +binding = ?",
            )?,
            last: (0, false),
            insert: transaction.prepare_cached(
                "INSERT OR FAIL INTO assessments (binding, last_seen, marks, observed_at, assessment) VALUES (?, ?, ?, ?, ?)",
            )?,
            update: transaction.prepare_cached(
                "UPDATE OR FAIL assessments
                 SET last_seen = ?2, marks = ?3, observed_at = ?4, assessment = coalesce(?5, assessment) WHERE id = ?1",
            )?,
            any_pruned: transaction.query_row("SELECT EXISTS (SELECT 1 FROM pruned_bindings)", [], |row| row.get(0))?,
            marks: Vec::new(),
            packed: Vec::new(),
        })
    }

    pub fn load(&mut self, binding: &str) -> Result<Stored> {
        let stored = |row: &Row<'_>, place| {
            let marks = row.get_ref(2)?.as_blob()?.into();
            Ok(Stored { place, observed_at: row.get(0)?, last_seen: row.get(1)?, marks })
        };
        let in_row = |row: &Row<'_>| stored(row, Place::Row(row.get(3)?));
        // A fleet tends to come in the order in which it was first stored, and then the index need not be searched.
        let (last, in_order) = self.last;
        let mut found =
            match in_order.then(|| self.select_next.query_row((last + 1, binding), in_row).optional()) {
                None | Some(Ok(None)) => self.select.query_row([binding], in_row).optional()?,
                Some(found) => found?,
            };
        self.last = match found {
            Some(Stored { place: Place::Row(id), .. }) => (id, id == last + 1),
            _ => (last, false),
        };
        if found.is_none() && self.any_pruned {
            let sql = "SELECT observed_at, last_seen, marks FROM pruned_bindings WHERE hash = ?";
            let mut select = self.transaction.prepare_cached(sql)?;
            found = select.query_row([key(binding)], |row| stored(row, Place::Pruned)).optional()?;
        }
        Ok(found.unwrap_or_default())
    }

    /// Merges a batch's news into the row. `surfaces` gives the log's id for each of the batch's surfaces.
    pub fn save(
        &mut self,
        binding: &str,
        delta: &BindingDelta,
        surfaces: &[Option<i64>],
        observations: &[Observation],
    ) -> Result<()> {
        let Some(seen) = delta.last_seen else { return Ok(()) };
        let loaded;
        let stored = match &delta.stored {
            Some(stored) => stored,
            None => {
                loaded = self.load(binding)?;
                &loaded
            }
        };
        let before = stored.last_seen.unwrap_or(seen);
        let last_seen = before.max(seen);

        self.marks.clear();
        unpack(&stored.marks, before, |surface, mark| self.marks.push((surface, mark)))?;
        for (surface, mark) in delta.marks.iter().filter_map(|(place, mark)| Some((surfaces[*place]?, *mark)))
        {
            match self.marks.iter_mut().find(|known| known.0 == surface) {
                Some(known) => known.1.merge(mark),
                None => self.marks.push((surface, mark)),
            }
        }
        self.packed.clear();
        for (surface, mark) in &self.marks {
            let age = |time: Option<Time>| time.map(|time| last_seen.micros().abs_diff(time.micros()));
            let packed: PackedMark = (*surface, [mark.agreed, mark.diverged, mark.unseen].map(age));
            postcard::to_io(&packed, &mut self.packed).map_err(damaged)?;
        }

        let (observed_at, assessment) = match delta.assessment.map(|index| &observations[index]) {
            Some(Observation { at, subject: Subject::Assessed { assessment, .. }, .. })
                if Some(*at) >= stored.observed_at =>
            {
                (Some(*at), Some(assessment))
            }
            _ => (stored.observed_at, None),
        };
        if let Place::Row(id) = stored.place {
            return self
                .update
                .execute(params![id, last_seen, self.packed, observed_at, assessment])
                .map(drop);
        }
        if let Place::Pruned = stored.place {
            self.transaction
                .prepare_cached("DELETE FROM pruned_bindings WHERE hash = ?")?
                .execute([key(binding)])?;
        }
        self.insert.execute(params![binding, last_seen, self.packed, observed_at, assessment]).map(drop)
    }
}
