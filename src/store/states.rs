//! An assessment's four states and what it had to judge, as the bytes of one number.

use rusqlite::Result;
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ToSql, ToSqlOutput, ValueRef};

use crate::assessment::Assessment;
use crate::assessment::boundary::BoundaryState;
use crate::assessment::gate::GateState;
use crate::assessment::liveness::LivenessState;
use crate::assessment::worker::WorkerState;
use crate::compare::surfaces::Judgeable;

#[derive(Clone, Copy)]
pub(super) struct States {
    pub gate: GateState,
    pub worker: WorkerState,
    pub liveness: LivenessState,
    pub boundary: BoundaryState,
    pub judgeable: Judgeable,
    /// The answers that once had something to judge, and then had not.
    pub lapsed: Judgeable,
}

impl States {
    pub fn of(assessment: &Assessment) -> Self {
        Self {
            gate: assessment.gate.state,
            worker: assessment.worker.state,
            liveness: assessment.liveness.state,
            boundary: assessment.boundary.state,
            judgeable: Judgeable::of(assessment),
            lapsed: Judgeable(0),
        }
    }
}

impl ToSql for States {
    fn to_sql(&self) -> Result<ToSqlOutput<'_>> {
        let Self { gate, worker, liveness, boundary, judgeable, lapsed } = *self;
        let bytes = [gate as u8, worker as u8, liveness as u8, boundary as u8, judgeable.0, lapsed.0, 0, 0];
        Ok(i64::from_le_bytes(bytes).into())
    }
}

impl FromSql for States {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        fn state<T: Copy>(all: &[T], place: u8) -> FromSqlResult<T> {
            all.get(usize::from(place)).copied().ok_or(FromSqlError::InvalidType)
        }
        let [gate, worker, liveness, boundary, judgeable, lapsed, ..] = value.as_i64()?.to_le_bytes();
        Ok(Self {
            gate: state(GateState::ALL, gate)?,
            worker: state(WorkerState::ALL, worker)?,
            liveness: state(LivenessState::ALL, liveness)?,
            boundary: state(BoundaryState::ALL, boundary)?,
            judgeable: Judgeable(judgeable),
            lapsed: Judgeable(lapsed),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// To add a state, put it last, and give the view its word in a new migration.
    #[test]
    fn states_keep_the_numbers_that_logs_have_for_them() {
        for words in [GateState::WORDS, WorkerState::WORDS, LivenessState::WORDS, BoundaryState::WORDS] {
            let list = serde_json::to_string(words).unwrap();
            assert!(include_str!("../../migrations/V2__traits.sql").contains(&list), "{list}");
        }
    }
}
