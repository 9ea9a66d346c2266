//! Reading what readiness needs, from one log or several.

use std::path::Path;

use foldhash::{HashMap, HashMapExt};
use rusqlite::{Connection, Result, Row};

use super::bindings::{key, unpack};
use super::columns::{damaged, seen, tally, text};
use super::{Log, each};
use crate::compare::evidence::ClassKey;
use crate::model::time::Time;
use crate::policy::Policy;
use crate::readiness::binding_counts::BindingCounts;
use crate::readiness::history::{Classes, History, Lost};
use crate::readiness::replay::Case;
use crate::readiness::triage::{Ruling, Selector};

/// The classes and rulings of all the logs.
pub(crate) fn classes(logs: &mut [Log]) -> anyhow::Result<Classes> {
    let mut classes = Classes::default();
    for log in logs {
        let path = log.path.clone();
        log.read(|transaction| read_classes(transaction, &path, &mut classes))?;
    }
    Ok(classes)
}

/// Bindings can be counted only once every log has said where each clean run begins. Each log stays
/// as it was between the two passes, or a divergence could slip in behind the first.
pub(crate) fn history(logs: &[Log], policy: &Policy, now: Time) -> anyhow::Result<(History, BindingCounts)> {
    let mut history = History::default();
    let mut open = Vec::new();
    for log in logs {
        let first_pass = log.connection.unchecked_transaction().and_then(|transaction| {
            let last_seen = read_history(&transaction, &log.path, &mut history)?;
            history.logs.push((log.path.display().to_string(), last_seen));
            Ok(transaction)
        });
        open.push(first_pass.map_err(|error| super::explain(&log.path, &error))?);
    }
    history.judge_by(policy);
    let mut counts = BindingCounts::new(&history, now);
    for (log, transaction) in logs.iter().zip(open) {
        read_marks(&transaction, &mut counts).map_err(|error| super::explain(&log.path, &error))?;
    }
    Ok((history, counts))
}

impl Log {
    /// Every divergence and sampled agreement, with its facts.
    pub fn each_case(&mut self, mut visit: impl FnMut(Case<'_>)) -> anyhow::Result<()> {
        // One agreement may be the sample of several reasons.
        let sql = "SELECT surface, old, new, binding, origin, last_seen, inputs, count, NULL FROM assessment_divergences
                   UNION ALL
                   SELECT DISTINCT name, old, new, binding, origin, last_seen, inputs, 0, nullif((
                       SELECT value FROM sightings WHERE surface_id = surfaces.id AND kind = 'logic'
                       ORDER BY last_seen DESC LIMIT 1
                   ), logic) FROM samples JOIN surfaces ON surfaces.id = surface_id";
        self.read(|transaction| {
            each(transaction, sql, [], |row| {
                let (binding, facts) = (row.get_ref(3)?.as_str()?, row.get_ref(6)?.as_str()?);
                visit(Case {
                    binding,
                    class: class_key(row)?,
                    origin: row.get(4)?,
                    at: row.get(5)?,
                    facts,
                    divergences: row.get(7)?,
                    newer_logic: row.get(8)?,
                });
                Ok(())
            })
        })
    }
}

/// From a row's first three columns.
fn class_key(row: &Row<'_>) -> Result<ClassKey> {
    Ok(ClassKey { surface: text(row, 0)?, old: text(row, 1)?, new: text(row, 2)? })
}

/// Returns this log's ids for its classes.
fn read_classes(log: &Connection, path: &Path, classes: &mut Classes) -> Result<HashMap<i64, ClassKey>> {
    let mut ids = HashMap::new();
    let sql = "SELECT name, old, new, direction, count, first_seen, last_seen, classes.id
               FROM classes JOIN surfaces ON surfaces.id = surface_id";
    each(log, sql, [], |row| {
        let key = class_key(row)?;
        ids.insert(row.get(7)?, key.clone());
        classes.add(key, row.get(3)?, seen(row, 4)?);
        Ok(())
    })?;
    let sql = "SELECT surface, old, new, id, reason, made_by, made_at, until, revoked_at, kind = 'waiver' FROM rulings
               WHERE kind = 'waiver' OR revoked_at IS NULL";
    each(log, sql, [], |row| {
        let glob =
            |column| text(row, column)?.parse().map_err(|why: String| damaged(std::io::Error::other(why)));
        let selector = Selector { surface: text(row, 0)?, old: glob(1)?, new: glob(2)? };
        let (id, reason, by, at) = (row.get(3)?, row.get(4)?, row.get(5)?, row.get(6)?);
        let list = if row.get(9)? { &mut classes.rulings.waivers } else { &mut classes.rulings.resolutions };
        list.push(Ruling {
            id,
            log: path.display().to_string(),
            selector,
            reason,
            by,
            at,
            until: row.get(7)?,
            revoked_at: row.get(8)?,
        });
        Ok(())
    })?;
    Ok(ids)
}

/// Returns when the log last compared anything.
fn read_history(log: &Connection, path: &Path, history: &mut History) -> Result<Option<Time>> {
    let History { classes, surfaces, losses, .. } = history;
    let ids = read_classes(log, path, classes)?;
    each(log, "SELECT class_id, day, count FROM class_days", [], |row| {
        if let Some(class) = ids.get(&row.get(0)?).and_then(|key| classes.all.get_mut(key)) {
            *class.days.entry(row.get(1)?).or_default() += row.get::<_, u64>(2)?;
        }
        Ok(())
    })?;
    // These four columns are an index, so the rows and their inputs are not read.
    each(log, "SELECT surface, old, new, binding FROM assessment_divergences", [], |row| {
        let key = class_key(row)?;
        let key = if classes.all.contains_key(&key) { key } else { ClassKey::overflow(&key.surface) };
        if let Some(class) = classes.all.get_mut(&key) {
            class.add_example(row.get_ref(3)?.as_str()?);
        }
        Ok(())
    })?;

    each(log, "SELECT name, answer FROM surfaces", [], |row| {
        let surface = surfaces.entry(text(row, 0)?).or_default();
        surface.answer = surface.answer.or(row.get(1)?);
        Ok(())
    })?;
    let sql = "SELECT name, hour, agreed, diverged, undecided, first_seen, first_agreed, last_agreed, minutes
               FROM tallies JOIN surfaces ON surfaces.id = surface_id";
    each(log, sql, [], |row| {
        let tally = tally(row, 2)?;
        let tallies = &mut surfaces.entry(text(row, 0)?).or_default().tallies;
        tallies.entry(row.get(1)?).and_modify(|sum| sum.merge(tally)).or_insert(tally);
        Ok(())
    })?;
    let sql = "SELECT name, kind, value, last_seen FROM sightings JOIN surfaces ON surfaces.id = surface_id";
    each(log, sql, [], |row| {
        let at: Time = row.get(3)?;
        let last = surfaces
            .entry(text(row, 0)?)
            .or_default()
            .sightings
            .entry((row.get(1)?, text(row, 2)?))
            .or_insert(at);
        *last = at.max(*last);
        Ok(())
    })?;
    let sql =
        "SELECT name, kind, count, last_seen FROM losses LEFT JOIN surfaces ON surfaces.id = surface_id";
    each(log, sql, [], |row| {
        let list = match row.get_ref(0)?.as_str_or_null()? {
            Some(name) => &mut surfaces.entry(name.into()).or_default().losses,
            None => &mut *losses,
        };
        list.push(Lost { kind: row.get(1)?, count: row.get(2)?, last_seen: row.get(3)? });
        Ok(())
    })?;
    log.query_row("SELECT max(last_seen) FROM sightings", [], |row| row.get(0))
}

fn read_marks(log: &Connection, counts: &mut BindingCounts) -> Result<()> {
    let mut places = HashMap::<i64, usize>::new();
    each(log, "SELECT id, name FROM surfaces", [], |row| {
        let id = row.get(0)?;
        places.extend(counts.surface(row.get_ref(1)?.as_str()?).map(|place| (id, place)));
        Ok(())
    })?;
    let sql = "SELECT binding, last_seen, marks FROM assessments UNION ALL SELECT hash, last_seen, marks FROM pruned_bindings";
    each(log, sql, [], |row| {
        let id = row.get_ref(0)?;
        let binding = counts.binding(id.as_str().map(key).or_else(|_| id.as_i64())?);
        unpack(row.get_ref(2)?.as_blob()?, row.get(1)?, |surface, mark| {
            if let Some(place) = places.get(&surface) {
                counts.add(binding, *place, mark);
            }
        })
    })
}
