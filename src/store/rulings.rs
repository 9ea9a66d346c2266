//! Storing waivers and resolutions. None is ever deleted, so the log shows who decided what.

use anyhow::Result;
use rusqlite::params;

use super::Log;
use crate::model::time::Time;
use crate::readiness::triage::Ruling;

impl Log {
    /// A ruling with a reason is a waiver. Returns its id.
    pub fn add_ruling(&mut self, ruling: &Ruling) -> Result<i64> {
        let kind = if ruling.reason.is_some() { "waiver" } else { "resolve" };
        let (surface, old, new) =
            (&*ruling.selector.surface, ruling.selector.old.as_str(), ruling.selector.new.as_str());
        let sql = "INSERT INTO rulings (kind, surface, old, new, reason, made_by, made_at, until) VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
        let values = params![kind, surface, old, new, ruling.reason, ruling.by, ruling.at, ruling.until];
        // A resolution that is dated in the future is a slip, and the same one at another time corrects it.
        let correct = "UPDATE rulings SET revoked_at = ?5
                       WHERE kind = 'resolve' AND (kind, surface, old, new) = (?1, ?2, ?3, ?4) AND made_at > max(?5, ?6)";
        let clock = Time::from(std::time::SystemTime::now());
        self.write(|transaction| {
            transaction.execute(correct, params![kind, surface, old, new, ruling.at, clock])?;
            transaction.prepare(sql)?.insert(values)
        })
    }

    /// False if there is no such waiver.
    pub fn revoke_waiver(&mut self, id: i64, at: Time) -> Result<bool> {
        let sql = "UPDATE rulings SET revoked_at = coalesce(revoked_at, ?) WHERE id = ? AND kind = 'waiver'";
        self.write(|transaction| Ok(transaction.execute(sql, (at, id))? > 0))
    }
}
