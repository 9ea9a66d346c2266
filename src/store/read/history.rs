//! Reading what readiness needs.

use foldhash::HashMap;
use rusqlite::{Connection, Result};

use super::{Catalog, Logs, each};
use crate::compare::evidence::Seen;
use crate::compare::sample::{rank, rank_of_hash};
use crate::model::time::Time;
use crate::policy::Policy;
use crate::readiness::binding_counts::BindingCounts;
use crate::readiness::divergence::Divergence;
use crate::readiness::history::{History, LogHistory, Lost, Triage};
use crate::store::columns::{tally, text};
use crate::store::marks::Marks;

impl Logs {
    /// `edits` is the reader's policy, if it comes from a file: settings in it that have not run yet empty a clean run.
    /// `visit` sees each divergence on the way.
    pub fn history(
        &self,
        edits: Option<&Policy>,
        now: Time,
        mut visit: impl FnMut(Divergence),
    ) -> anyhow::Result<(History, BindingCounts)> {
        self.frozen(|| {
            let Catalog { classes, places } = self.catalog()?;
            let mut history = History::new(classes, now);
            for (log, places) in self.logs.iter().zip(&places) {
                let (last_seen, ahead) =
                    log.query(|connection| read_history(connection, places, &mut history))?;
                let (path, folder) = (
                    log.path.display().to_string(),
                    log.folder.as_ref().map(|folder| folder.display().to_string()),
                );
                history.logs.push(LogHistory { path, folder, last_seen, ahead, error: None });
            }
            history.losses.extend(self.pending_losses()?);
            for (path, error) in &self.unreadable {
                history.logs.push(LogHistory {
                    path: path.clone(),
                    folder: None,
                    last_seen: None,
                    ahead: None,
                    error: Some(error.clone()),
                });
            }
            let mut triage = Triage::new(&mut history);
            self.each_by(triage.classes, &places, now, |divergence| {
                triage.add(&divergence);
                visit(divergence);
                Ok(())
            })?;
            if let Some(policy) = edits {
                history.judge_by(policy);
            }

            // Bindings can be counted only once every log has said where each clean run begins.
            let mut counts = BindingCounts::new(&history);
            let mut below = i64::MAX;
            for log in &self.logs {
                below = below.min(log.query(|log| {
                    log.prepare_cached("SELECT forgotten_below FROM log_state")?
                        .query_row([], |row| row.get(0))
                })?);
            }
            counts.forgotten_share = below as f64 / i64::MAX as f64;
            for log in &self.logs {
                log.query(|log| read_marks(log, below, &mut counts))?;
            }
            Ok((history, counts))
        })
    }
}

/// Returns when the log last compared anything up to now, and after now.
fn read_history(
    log: &Connection,
    classes: &HashMap<i64, usize>,
    history: &mut History,
) -> Result<(Option<Time>, Option<Time>)> {
    each(log, "SELECT class_id, day, count FROM class_days", [], |row| {
        if let Some(class) = classes.get(&row.get(0)?) {
            *history.triage[*class].days.entry(row.get(1)?).or_default() += row.get::<_, u64>(2)?;
        }
        Ok(())
    })?;
    let mut names = HashMap::<i64, _>::default();
    each(log, "SELECT id, name, answer FROM surfaces", [], |row| {
        let surface = history.surface(row.get_ref(1)?.as_str()?);
        surface.answer = surface.answer.or(row.get(2)?);
        names.insert(row.get(0)?, text(row, 1)?);
        Ok(())
    })?;
    let name = |row: &rusqlite::Row<'_>, column| row.get(column).map(|id: i64| names.get(&id));

    each(log, "SELECT * FROM tallies", [], |row| {
        if let Some(name) = name(row, 1)? {
            let tally = tally(row, 2)?;
            history
                .surface(name)
                .tallies
                .entry(row.get(0)?)
                .and_modify(|sum| sum.merge(tally))
                .or_insert(tally);
        }
        Ok(())
    })?;
    let (mut last_seen, mut ahead) = (None, None);
    each(log, "SELECT surface_id, kind, value, first_seen, last_seen, count FROM sightings", [], |row| {
        let (first, last): (Time, Time) = (row.get(3)?, row.get(4)?);
        last_seen = last_seen.max([last, first].into_iter().find(|at| *at <= history.horizon()));
        ahead = ahead.max(Some(last).filter(|last| *last > history.horizon()));
        if let Some(name) = name(row, 0)? {
            let seen = Seen { count: row.get(5)?, first_seen: first, last_seen: last };
            history.sight(name, row.get(1)?, text(row, 2)?, seen);
        }
        Ok(())
    })?;
    each(log, "SELECT surface_id, side, day, bucket, count FROM timings", [], |row| {
        if let Some(name) = name(row, 0)? {
            *history.surface(name).timings.entry((row.get(1)?, row.get(2)?, row.get(3)?)).or_default() +=
                row.get::<_, u64>(4)?;
        }
        Ok(())
    })?;
    each(log, "SELECT surface_id, kind, count, last_seen FROM losses", [], |row| {
        let list = match name(row, 0)? {
            Some(name) => &mut history.surface(name).losses,
            None => &mut history.losses,
        };
        list.push(Lost { kind: row.get(1)?, count: row.get(2)?, estimated: 0, last_seen: row.get(3)? });
        Ok(())
    })?;
    Ok((last_seen, ahead))
}

fn read_marks(log: &Connection, forgotten_below: i64, counts: &mut BindingCounts) -> Result<()> {
    let mut places = HashMap::<i64, usize>::default();
    each(log, "SELECT id, name FROM surfaces", [], |row| {
        let id = row.get(0)?;
        places.extend(counts.surface(row.get_ref(1)?.as_str()?).map(|place| (id, place)));
        Ok(())
    })?;
    let sql = "SELECT binding, last_seen, marks, false FROM assessments
               UNION ALL SELECT hash, last_seen, marks, false FROM pruned_bindings
               UNION ALL SELECT rank << 1, last_seen, marks, true FROM forgotten_bindings WHERE rank < ?";
    each(log, sql, [forgotten_below], |row| {
        let binding = rank_in(row)?;
        let is_forgotten = row.get(3)?;
        for (surface, outcomes, is_current) in
            Marks::unpack(row.get_ref(2)?.as_blob()?, row.get(1)?)?.entries()
        {
            if let Some(place) = places.get(&surface) {
                counts.add(binding, *place, outcomes, is_current, is_forgotten);
            }
        }
        Ok(())
    })
}

/// From a first column that has a binding's id, or its hash.
pub(super) fn rank_in(row: &rusqlite::Row<'_>) -> Result<i64> {
    let id = row.get_ref(0)?;
    Ok(id.as_str().map(rank).or_else(|_| id.as_i64().map(|hash| rank_of_hash(hash.cast_unsigned())))?)
}
