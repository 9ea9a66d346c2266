//! Which divergences may be of a binding that another log has folded, or the other way round.

use anyhow::Result;
use foldhash::{HashMap, HashSet};

use super::Logs;
use crate::model::text::hash;
use crate::store::each;
use crate::store::fold::tag;
use crate::store::rows::{self, DivergenceRow};

/// A hash of a surface, and a binding's tag.
type Key = (u64, u16);

#[derive(Default)]
pub(super) struct FoldedOverlap {
    /// Those that are folded in one log, and have diverged in another.
    shared: HashSet<Key>,
    /// The classes into which they were folded, by the log's place and its id for the class.
    classes: HashSet<(usize, i64)>,
}

impl FoldedOverlap {
    pub fn find(logs: &Logs) -> Result<Self> {
        let mut folded = Vec::new();
        let sql = "SELECT name, tag, class_id FROM folded_bindings JOIN classes ON classes.id = class_id
                   JOIN surfaces ON surfaces.id = surface_id";
        for (place, log) in logs.logs.iter().enumerate().filter(|_| logs.logs.len() > 1) {
            log.query(|log| {
                each(log, sql, [], |row| {
                    folded.push(((hash(row.get_ref(0)?.as_bytes()?), row.get(1)?), place, row.get(2)?));
                    Ok(())
                })
            })?;
        }
        let one_log: HashMap<Key, usize> = folded.iter().map(|(key, log, _)| (*key, *log)).collect();
        let is_elsewhere = |key: &Key, log: usize| one_log.get(key).is_some_and(|other| *other != log);
        let mut shared: HashSet<Key> =
            folded.iter().filter(|(key, log, _)| is_elsewhere(key, *log)).map(|(key, ..)| *key).collect();
        for (place, log) in logs.logs.iter().enumerate().filter(|_| !folded.is_empty()) {
            for table in [false, true].map(rows::table) {
                log.query(|log| {
                    each(
                        log,
                        &format!("SELECT surface, binding FROM {table} WHERE binding != ''"),
                        [],
                        |row| {
                            let key = key(row.get_ref(0)?.as_str()?, row.get_ref(1)?.as_str()?);
                            shared.extend(Some(key).filter(|key| is_elsewhere(key, place)));
                            Ok(())
                        },
                    )
                })?;
            }
        }
        folded.retain(|(key, ..)| shared.contains(key));
        Ok(Self { shared, classes: folded.into_iter().map(|(_, log, class)| (log, class)).collect() })
    }

    pub fn has(&self, row: &DivergenceRow, log: usize) -> bool {
        if row.binding.is_empty() {
            return self.classes.contains(&(log, row.class_id));
        }
        !self.shared.is_empty() && self.shared.contains(&key(&row.surface, &row.binding))
    }
}

fn key(surface: &str, binding: &str) -> Key {
    (hash(surface.as_bytes()), tag(binding))
}
