//! Is a worker busy?

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::de::words::words;
use crate::model::time::{CLOCK_SKEW, Time};
use crate::model::worker::{StatusWord, WorkerRow, WorkerStatus};
use crate::policy::file::WorkerRules;

words! {
    /// The binding's state is the first of these that any of its workers is in.
    pub enum WorkerState {
        /// In the middle of a turn.
        Running = "running",
        /// Said to be running, but not alive, or silent for longer than its timeout.
        Hung = "hung",
        /// Its status is absent or is no known word, or its times cannot show that it is running.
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
    match claimed(row, rules) {
        Some(WorkerState::Running) => running_state(row, rules, now),
        Some(WorkerState::Finished) if row.parked => WorkerState::Parked,
        claimed => claimed.unwrap_or(WorkerState::Unknown),
    }
}

/// What its status says, if that is a known word. The policy's words come before our own.
pub(crate) fn claimed(row: &WorkerRow, rules: &WorkerRules) -> Option<WorkerState> {
    let word = row.status.as_ref()?;
    match (rules.words.meaning(word), word) {
        (Some(meaning), _) => meaning.parse().ok(),
        (None, StatusWord::Ours(WorkerStatus::Running)) => Some(WorkerState::Running),
        (None, StatusWord::Ours(WorkerStatus::Finished)) => Some(WorkerState::Finished),
        (None, StatusWord::Ours(WorkerStatus::Failed)) => Some(WorkerState::Failed),
        (None, StatusWord::Ours(WorkerStatus::Stopped)) => Some(WorkerState::Stopped),
        (None, StatusWord::Theirs { .. }) => None,
    }
}

/// Its status to a check that knows nothing of hung and parked workers.
pub(crate) fn status(row: &WorkerRow, rules: &WorkerRules) -> Option<WorkerStatus> {
    match claimed(row, rules)? {
        WorkerState::Running | WorkerState::Hung => Some(WorkerStatus::Running),
        WorkerState::Parked | WorkerState::Finished => Some(WorkerStatus::Finished),
        WorkerState::Failed => Some(WorkerStatus::Failed),
        WorkerState::Stopped => Some(WorkerStatus::Stopped),
        WorkerState::Unknown | WorkerState::None => None,
    }
}

fn running_state(row: &WorkerRow, rules: &WorkerRules, now: Time) -> WorkerState {
    let timeout = row.timeout.map(|own| own.0).or(rules.heartbeat_timeout);
    match (row.heartbeat_at.max(row.started_at), timeout) {
        _ if row.alive == Some(false) => WorkerState::Hung,
        // As when a host east of UTC writes its local time without an offset.
        (Some(heard), _) if heard.since(now) > CLOCK_SKEW => WorkerState::Unknown,
        (None, Some(_)) => WorkerState::Unknown,
        (Some(heard), Some(timeout)) if now.since(heard) > timeout => WorkerState::Hung,
        _ => WorkerState::Running,
    }
}
