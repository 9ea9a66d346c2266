//! Is a worker busy?

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::de::words::words;
use crate::model::facts::{WorkerRow, WorkerStatus};
use crate::model::time::Time;
use crate::policy::file::WorkerRules;

words! {
    /// The binding's state is the first of these that any of its workers is in.
    pub enum WorkerState {
        /// In the middle of a turn.
        Running = "running",
        /// Said to be running, but silent for longer than `heartbeat_timeout`.
        Hung = "hung",
        /// Its status is absent or is no known word.
        Unknown = "unknown",
        /// Its turn is over, and it is kept for another.
        Parked = "parked",
        /// Done.
        Finished = "finished",
        /// Ended by an error.
        Failed = "failed",
        /// Ended from outside.
        Stopped = "stopped",
        /// There are no workers.
        None = "none",
    }
}

/// The state of a binding's workers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Worker {
    /// The first state that any worker is in.
    pub state: WorkerState,
    /// The worker that is in it, if it has an id.
    pub id: Option<String>,
}

pub(crate) fn assess(rows: &[WorkerRow], rules: &WorkerRules, now: Time) -> Worker {
    let first = current(rows).map(|row| (state(row, rules, now), &row.id)).min();
    Worker {
        state: first.map_or(WorkerState::None, |(state, _)| state),
        id: first.and_then(|(_, id)| Some(id.as_ref()?.0.to_string())),
    }
}

/// The most recently started row for each worker id, and every row that has no id.
pub(crate) fn current(rows: &[WorkerRow]) -> impl Iterator<Item = &WorkerRow> {
    let mut rows: SmallVec<[&WorkerRow; 8]> = rows.iter().collect();
    rows.sort_by_key(|row| (&row.id, row.started_at));
    rows.reverse();
    rows.dedup_by(|older, newer| older.id.is_some() && older.id == newer.id);
    rows.into_iter()
}

fn state(row: &WorkerRow, rules: &WorkerRules, now: Time) -> WorkerState {
    let last_heard = row.heartbeat_at.max(row.started_at);
    let hung =
        last_heard.zip(rules.heartbeat_timeout).is_some_and(|(heard, timeout)| now.since(heard) > timeout);
    match row.status {
        Some(WorkerStatus::Running) if hung => WorkerState::Hung,
        Some(WorkerStatus::Running) => WorkerState::Running,
        Some(WorkerStatus::Finished) if row.parked => WorkerState::Parked,
        Some(WorkerStatus::Finished) => WorkerState::Finished,
        Some(WorkerStatus::Failed) => WorkerState::Failed,
        Some(WorkerStatus::Stopped) => WorkerState::Stopped,
        Some(WorkerStatus::Other) | None => WorkerState::Unknown,
    }
}
