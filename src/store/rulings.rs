//! Waivers and resolutions. None is ever deleted, so the log shows who decided what.

use rusqlite::{Connection, Result, params};

use super::columns::{Json, damaged, text};
use super::{Log, each};
use crate::clock::Clock;
use crate::model::time::Time;
use crate::readiness::divergence::{Classes, LogName};
use crate::readiness::selector::Selector;
use crate::readiness::triage::Ruling;

/// What a resolution leaves wholly resolved in the log that holds it, as of one of its writes.
#[derive(Default)]
pub(crate) struct Settled {
    pub write: u64,
    pub rows: Vec<i64>,
    pub classes: Vec<i64>,
}

impl Log {
    /// A ruling with a reason is a waiver. Returns its id.
    pub fn add_ruling(&mut self, ruling: &Ruling, settled: &Settled) -> anyhow::Result<i64> {
        let kind = if ruling.reason.is_some() { "waiver" } else { "resolve" };
        let Selector { surface, old, new, narrowing } = &ruling.selector;
        let (surface, old, new) = (surface.as_str(), old.as_str(), new.as_str());
        self.write(|transaction, _| {
            // A resolution that is dated in the future is a slip, and the same one at another time corrects it.
            let sql = "UPDATE rulings SET revoked_at = ?5
                       WHERE kind = 'resolve' AND (kind, surface, old, new) = (?1, ?2, ?3, ?4) AND made_at > max(?5, ?6)";
            transaction.execute(sql, params![kind, surface, old, new, ruling.at, Clock::default().now()])?;
            for row in &settled.rows {
                let sql = "UPDATE assessment_divergences SET resolved = true WHERE id = ? AND write <= ?";
                transaction.prepare_cached(sql)?.execute((row, settled.write))?;
            }
            for class in &settled.classes {
                transaction.prepare_cached("UPDATE classes SET resolved = true WHERE id = ?")?.execute([class])?;
            }
            let sql = "INSERT INTO rulings (kind, surface, old, new, reason, made_by, made_at, until, narrowing, reach)
                       VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
            let Ruling { reason, by, at, until, reach, .. } = ruling;
            transaction.prepare(sql)?.insert(params![kind, surface, old, new, reason, by, at, until, Json(narrowing), Json(reach)])
        })
    }

    /// False if there is no such waiver.
    pub fn revoke_waiver(&mut self, id: i64, at: Time) -> anyhow::Result<bool> {
        let sql = "UPDATE rulings SET revoked_at = coalesce(revoked_at, ?) WHERE id = ? AND kind = 'waiver'";
        self.write(|transaction, _| Ok(transaction.execute(sql, (at, id))? > 0))
    }
}

/// Adds the log's name and its rulings.
pub(super) fn read(log: &Connection, path: &str, classes: &mut Classes) -> Result<()> {
    classes.logs.push(LogName { path: path.to_owned(), identity: super::open::identity(log)? });
    let sql = "SELECT surface, old, new, narrowing, id, reason, made_by, made_at, until, revoked_at, reach, kind = 'waiver'
               FROM rulings WHERE kind = 'waiver' OR revoked_at IS NULL";
    each(log, sql, [], |row| {
        let glob =
            |column| text(row, column)?.parse().map_err(|why: String| damaged(std::io::Error::other(why)));
        let narrowing = row.get::<_, Option<Json<_>>>(3)?.unwrap_or_default().0;
        let list = if row.get(11)? { &mut classes.rulings.waivers } else { &mut classes.rulings.resolutions };
        list.push(Ruling {
            id: row.get(4)?,
            log: path.to_owned(),
            selector: Selector { surface: text(row, 0)?, old: glob(1)?, new: glob(2)?, narrowing },
            reason: row.get(5)?,
            by: row.get(6)?,
            at: row.get(7)?,
            until: row.get(8)?,
            revoked_at: row.get(9)?,
            reach: row.get::<_, Option<Json<_>>>(10)?.unwrap_or_default().0,
        });
        Ok(())
    })
}
