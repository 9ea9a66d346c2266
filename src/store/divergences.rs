//! Writing a batch's divergences, and then their classes.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashMapExt};
use rusqlite::{OptionalExtension, Result, Transaction};

use super::append::Totals;
use super::columns;
use super::sums::{RowDelta, RowKey, Sums};
use crate::compare::Direction;
use crate::compare::evidence::{ClassKey, Divergence, OVERFLOW, Seen};
use crate::model::time::{DAY, Time};

/// Per surface. Without it, recorded values would grow the file for ever.
const MAX_CLASSES: u64 = 1000;
/// How many new divergences a write describes; the rest are only counted.
const DESCRIBED: usize = 50;

pub(super) struct Divergences<'a> {
    transaction: &'a Transaction<'a>,
    batch: &'a Sums,
    ids: &'a [Option<i64>],
    written: &'a mut Totals,
    select: rusqlite::CachedStatement<'a>,
    update: rusqlite::CachedStatement<'a>,
    insert: rusqlite::CachedStatement<'a>,
    class_ids: HashMap<(i64, &'a str, &'a str), i64>,
    class_counts: HashMap<i64, u64>,
    classes: BTreeMap<i64, (Seen, Direction)>,
    days: BTreeMap<(Time, i64), u64>,
}

impl<'a> Divergences<'a> {
    pub fn new(
        transaction: &'a Transaction<'a>,
        batch: &'a Sums,
        ids: &'a [Option<i64>],
        written: &'a mut Totals,
    ) -> Result<Self> {
        let select = transaction.prepare_cached(
            "SELECT count, first_seen, last_seen, id FROM assessment_divergences WHERE (binding, surface, old, new) = (?, ?, ?, ?)",
        )?;
        let update = transaction.prepare_cached(
            "UPDATE OR FAIL assessment_divergences SET count = ?, first_seen = ?, last_seen = ?,
             origin = coalesce(?, origin), inputs = coalesce(?, inputs) WHERE id = ?",
        )?;
        let insert = transaction.prepare_cached(
            "INSERT OR IGNORE INTO assessment_divergences
             (binding, surface, old, new, origin, count, first_seen, last_seen, inputs, direction)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        )?;
        let (class_ids, class_counts) = (HashMap::new(), HashMap::new());
        let (classes, days) = (BTreeMap::new(), BTreeMap::new());
        Ok(Self {
            transaction,
            batch,
            ids,
            written,
            select,
            update,
            insert,
            class_ids,
            class_counts,
            classes,
            days,
        })
    }

    pub fn count(&mut self, key: &'a RowKey, row: &RowDelta) -> Result<()> {
        let Some(surface) = self.ids[key.surface] else { return Ok(()) };
        self.save(key, row, row.seen, true)?;
        let class = self.class(surface, key, row)?;
        self.add_to_class(class, row, row.seen, &row.days);
        Ok(())
    }

    /// An outdated observation raises no count, but a class that it alone shows is logged once, and a
    /// known class's `last_seen` moves: no sighting may fall inside a run that is called clean.
    pub fn note_late(&mut self, key: &'a RowKey, row: &RowDelta) -> Result<()> {
        let Some(surface) = self.ids[key.surface] else { return Ok(()) };
        let once = Seen::once(row.seen.last_seen);
        let is_new =
            self.find_class(surface, &key.old, &key.new)?.is_none() && self.save(key, row, once, false)?;
        let class = self.class(surface, key, row)?;
        let days = [(once.last_seen.floor(DAY), 1)];
        self.add_to_class(class, row, Seen { count: is_new.into(), ..once }, &days[..is_new.into()]);
        Ok(())
    }

    /// Whether it added a row.
    fn save(&mut self, key: &RowKey, row: &RowDelta, seen: Seen, raise: bool) -> Result<bool> {
        let binding = self.batch.bindings.get_index(key.binding).map_or("", |(id, _)| id);
        let surface = self.batch.surfaces.get_index(key.surface).map_or("", |(name, _)| name);
        let (old, new, inputs) = (key.old.as_str(), key.new.as_str(), row.inputs.as_deref().unwrap_or("{}"));
        let (origin, direction) = (row.origin, row.direction);
        let stored = self.select.query_row((binding, surface, old, new), |row| {
            Ok((columns::seen(row, 0)?, row.get::<_, i64>(3)?))
        });
        if let Some((mut sum, id)) = stored.optional()? {
            if raise {
                let (origin, inputs) = (seen.last_seen >= sum.last_seen).then_some((origin, inputs)).unzip();
                sum.merge(seen);
                self.update.execute((sum.count, sum.first_seen, sum.last_seen, origin, inputs, id))?;
            }
            return Ok(false);
        }
        let Seen { count, first_seen, last_seen } = seen;
        self.insert
            .execute((binding, surface, old, new, origin, count, first_seen, last_seen, inputs, direction))?;
        self.written.new_divergences += 1;
        if self.written.new.len() < DESCRIBED {
            let class = ClassKey { surface: surface.into(), old: old.into(), new: new.into() };
            self.written.new.push(Divergence {
                binding: binding.into(),
                class,
                direction,
                origin,
                seen,
                inputs: None,
            });
        }
        Ok(true)
    }

    fn find_class(&mut self, surface: i64, old: &'a str, new: &'a str) -> Result<Option<i64>> {
        if let Some(id) = self.class_ids.get(&(surface, old, new)) {
            return Ok(Some(*id));
        }
        let sql = "SELECT id FROM classes WHERE surface_id = ? AND old = ? AND new = ?";
        let id = self
            .transaction
            .prepare_cached(sql)?
            .query_row((surface, old, new), |row| row.get(0))
            .optional()?;
        self.class_ids.extend(id.map(|id| ((surface, old, new), id)));
        Ok(id)
    }

    /// The row's class, made if it is new, or the surface's overflow class.
    fn class(&mut self, surface: i64, key: &'a RowKey, row: &RowDelta) -> Result<i64> {
        let (mut old, mut new) = (key.old.as_str(), key.new.as_str());
        if let Some(id) = self.find_class(surface, old, new)? {
            return Ok(id);
        }
        let sql = "SELECT count(*) FROM classes WHERE surface_id = ?";
        let known = match self.class_counts.get(&surface) {
            Some(known) => *known,
            None => self.transaction.prepare_cached(sql)?.query_row([surface], |row| row.get(0))?,
        };
        self.class_counts.insert(surface, known + 1);
        if known >= MAX_CLASSES {
            (old, new) = (OVERFLOW, OVERFLOW);
            if let Some(id) = self.find_class(surface, old, new)? {
                return Ok(id);
            }
        }
        let sql = "INSERT INTO classes (surface_id, old, new, direction, count, first_seen, last_seen)
                   VALUES (?1, ?2, ?3, ?4, 0, ?5, ?5)";
        self.transaction.prepare_cached(sql)?.insert((surface, old, new, row.direction, row.seen.last_seen))
    }

    fn add_to_class(&mut self, class: i64, row: &RowDelta, seen: Seen, days: &[(Time, u64)]) {
        let merge = |(sum, direction): &mut (Seen, Direction)| {
            sum.merge(seen);
            *direction = row.direction.min(*direction);
        };
        self.classes.entry(class).and_modify(merge).or_insert((seen, row.direction));
        for (day, count) in days {
            *self.days.entry((*day, class)).or_default() += count;
        }
    }

    pub fn finish(self) -> Result<()> {
        // The overflow class mixes directions, and shows the most urgent.
        let mut select = self
            .transaction
            .prepare_cached("SELECT count, first_seen, last_seen FROM classes WHERE id = ?")?;
        let sql = "UPDATE classes SET count = ?2, first_seen = ?3, last_seen = ?4, direction = iif(?5 = 'looser', ?5, direction) WHERE id = ?1";
        for (id, (mut seen, direction)) in self.classes {
            seen.merge(select.query_row([id], |row| columns::seen(row, 0))?);
            self.transaction.prepare_cached(sql)?.execute((
                id,
                seen.count,
                seen.first_seen,
                seen.last_seen,
                direction,
            ))?;
        }
        let sql = "INSERT INTO class_days VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET count = count + ?3";
        for ((day, class), count) in self.days {
            self.transaction.prepare_cached(sql)?.execute((day, class, count))?;
        }
        Ok(())
    }
}
