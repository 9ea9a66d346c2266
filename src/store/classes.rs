//! Finding a divergence's class, and adding to it.

use std::collections::BTreeMap;

use compact_str::CompactString;
use foldhash::HashMap;
use rusqlite::{Connection, OptionalExtension, Result, Transaction};

use super::columns::{self, Json, text};
use super::each;
use super::sums::Map;
use crate::compare::Direction;
use crate::compare::difference::{Difference, ValueClass};
use crate::compare::evidence::{ClassKey, OVERFLOW, Seen};
use crate::model::time::Time;
use crate::readiness::divergence::{Class, Classes};

/// Per surface, not counting those that are resolved. Without it, a host could grow the file for ever.
const MAX_CLASSES: u64 = 1000;

/// One transaction's additions.
#[derive(Default)]
pub(super) struct ClassSums {
    ids: Map<(i64, CompactString, CompactString, Vec<Difference>), i64>,
    /// By surface.
    counts: HashMap<i64, u64>,
    sums: BTreeMap<i64, (Seen, Direction)>,
    days: BTreeMap<(Time, i64), u64>,
}

/// A key of [`ClassSums::ids`], which hashes as that does.
#[derive(Hash)]
struct BorrowedKey<'a>(i64, &'a str, &'a str, &'a [Difference]);

impl indexmap::Equivalent<(i64, CompactString, CompactString, Vec<Difference>)> for BorrowedKey<'_> {
    fn equivalent(&self, key: &(i64, CompactString, CompactString, Vec<Difference>)) -> bool {
        (self.0, self.1, self.2, self.3) == (key.0, &key.1, &key.2, &key.3)
    }
}

impl ClassSums {
    /// The class of these answers or recorded values. It is made if it is new, unless the surface has too many.
    pub fn find(
        &mut self,
        transaction: &Transaction<'_>,
        surface: i64,
        answers: [&str; 2],
        values: Option<&ValueClass>,
        at: Time,
    ) -> Result<i64> {
        let [old, new] = values.map_or(answers, |class| [&class.old, &class.new]);
        let differences = values.map_or(&[][..], |class| &class.differences);
        if let Some(id) = self.ids.get(&BorrowedKey(surface, old, new, differences)) {
            return Ok(*id);
        }
        let sql = "SELECT id FROM classes WHERE (surface_id, old, new, differs) = (?, ?, ?, ?)";
        let id = match transaction
            .prepare_cached(sql)?
            .query_row((surface, old, new, Json(differences)), |row| row.get(0))
            .optional()?
        {
            Some(id) => id,
            None if old != OVERFLOW && !self.take_place(transaction, surface)? => {
                return self.find(transaction, surface, [OVERFLOW; 2], None, at);
            }
            None => {
                let sql = "INSERT INTO classes (surface_id, old, new, differs, direction, count, first_seen, last_seen)
                           VALUES (?1, ?2, ?3, ?4, 'error', 0, ?5, ?5)";
                transaction.prepare_cached(sql)?.insert((surface, old, new, Json(differences), at))?
            }
        };
        self.ids.insert((surface, old.into(), new.into(), differences.to_vec()), id);
        Ok(id)
    }

    fn take_place(&mut self, transaction: &Transaction<'_>, surface: i64) -> Result<bool> {
        let sql = "SELECT count(*) FROM classes WHERE surface_id = ? AND NOT resolved";
        let taken = match self.counts.get(&surface) {
            Some(taken) => *taken,
            None => transaction.prepare_cached(sql)?.query_row([surface], |row| row.get(0))?,
        };
        self.counts.insert(surface, taken + 1);
        Ok(taken < MAX_CLASSES)
    }

    pub fn add(&mut self, class: i64, seen: Seen, direction: Direction, days: &[(Time, u64)]) {
        let merge = |(sum, most_urgent): &mut (Seen, Direction)| {
            sum.merge(seen);
            *most_urgent = direction.min(*most_urgent);
        };
        self.sums.entry(class).and_modify(merge).or_insert((seen, direction));
        for (day, count) in days {
            *self.days.entry((*day, class)).or_default() += count;
        }
    }

    pub fn save(self, transaction: &Transaction<'_>) -> Result<()> {
        for (id, (mut seen, direction)) in self.sums {
            let mut select = transaction
                .prepare_cached("SELECT count, first_seen, last_seen, direction FROM classes WHERE id = ?")?;
            let (stored, stored_direction) =
                select.query_row([id], |row| Ok((columns::seen(row, 0)?, row.get(3)?)))?;
            seen.merge(stored);
            let sql = "UPDATE classes SET (count, first_seen, last_seen, direction, resolved) = (?, ?, ?, ?, false) WHERE id = ?";
            let values = (seen.count, seen.first_seen, seen.last_seen, direction.min(stored_direction), id);
            transaction.prepare_cached(sql)?.execute(values)?;
        }
        let sql = "INSERT INTO class_days VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET count = count + ?3";
        self.days.into_iter().try_for_each(|((day, class), count)| {
            transaction.prepare_cached(sql)?.execute((day, class, count)).map(drop)
        })
    }
}

/// Adds a log's classes and rulings to `classes`. Returns the place there of each of the log's ids.
pub(super) fn read(log: &Connection, path: &str, classes: &mut Classes) -> Result<HashMap<i64, usize>> {
    let mut places = HashMap::default();
    let sql = "SELECT name, old, new, differs, direction, count, first_seen, last_seen, classes.id
               FROM classes JOIN surfaces ON surfaces.id = surface_id";
    each(log, sql, [], |row| {
        let Json(differs) = row.get(3)?;
        let key = ClassKey { surface: text(row, 0)?, old: text(row, 1)?, new: text(row, 2)?, differs };
        places.insert(
            row.get(8)?,
            classes.add(key, Class { direction: row.get(4)?, seen: columns::seen(row, 5)? }),
        );
        Ok(())
    })?;
    super::rulings::read(log, path, classes)?;
    Ok(places)
}
