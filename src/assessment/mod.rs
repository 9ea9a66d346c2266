//! The assessment: a pure function from facts, a policy and a time to four answers with their reasons.

pub(crate) mod boundary;
pub(crate) mod gate;
pub(crate) mod liveness;
pub(crate) mod traits;
pub(crate) mod worker;

use serde::{Deserialize, Serialize};

use self::boundary::Boundary;
use self::gate::{DecideMode, Gate};
use self::liveness::Liveness;
use self::worker::Worker;
use crate::model::facts::Facts;
use crate::model::time::Time;
use crate::policy::Policy;

// The log stores these structs' fields by position: add new ones last, with `#[serde(default)]`.
/// What is true of one binding at one time. As JSON, it is a line of `assess eval`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Assessment {
    /// The binding's id.
    pub binding: String,
    /// May its pull requests merge?
    pub gate: Gate,
    /// Is a worker busy?
    pub worker: Worker,
    /// Will anything wake it?
    pub liveness: Liveness,
    /// Did it write outside its scope?
    pub boundary: Boundary,
}

/// Assesses a binding at `now`. It does no I/O, reads no clock and does not panic.
/// Where a fact is missing, the answer is `unknown` or the stricter one.
///
/// ```
/// use assess::{Facts, GateState, Policy, WorkerState, assess};
///
/// let facts: Facts = serde_json::from_str(
///     r#"{"id": "ENG-42", "pulls": [{"number": 7}], "workers": [{"status": "finished", "parked": true}]}"#,
/// )?;
/// let assessment = assess(&facts, &Policy::default(), "2026-06-04T09:00:00Z".parse()?);
/// assert_eq!(assessment.worker.state, WorkerState::Parked);
/// assert_eq!(assessment.gate.state, GateState::Unknown);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn assess(facts: &Facts, policy: &Policy, now: Time) -> Assessment {
    let gate = gate::assess(facts, policy, DecideMode::AsListed);
    let worker = worker::assess(&facts.workers, &policy.file.worker, now);
    let liveness = liveness::assess(facts, &gate, worker.state, &policy.file.liveness, now);
    Assessment {
        binding: facts.id().to_owned(),
        gate,
        worker,
        liveness,
        boundary: boundary::assess(facts, policy),
    }
}
