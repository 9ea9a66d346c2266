//! Will anything wake the binding? Answered from its rows, never from the host's own flag.

use serde::{Deserialize, Serialize};

use super::gate::{Gate, GateState, Missing, PullGate};
use super::worker::WorkerState;
use crate::de::words::words;
use crate::model::facts::{DeploymentState, EscalationState, Facts};
use crate::model::maybe::all;
use crate::model::text::Key;
use crate::model::time::{CLOCK_SKEW, Time};
use crate::policy::file::LivenessRules;

words! {
    /// The first of these that applies.
    pub enum LivenessState {
        /// It is being closed or cancelled.
        Ending = "ending",
        /// It has a wake source.
        Live = "live",
        /// It is on hold, and is not waiting for any other binding.
        Held = "held",
        /// A worker's or a pull's state is unknown.
        Unknown = "unknown",
        /// It waits for something that nothing tracks, or its worker is hung.
        Stalled = "stalled",
        /// Its worker is kept for another turn.
        Parked = "parked",
        /// It is in an active phase, and nothing is happening.
        Idle = "idle",
        /// Nothing is happening, and nothing should be.
        Quiet = "quiet",
    }
}

words! {
    /// What will wake a binding without anyone's help.
    #[non_exhaustive]
    pub enum WakeSource {
        /// It is held behind other bindings.
        Hold = "hold",
        /// A deployment is under way.
        Deployment = "deployment",
        /// A worker is running.
        Worker = "worker",
        /// An escalation is open.
        Escalation = "escalation",
        /// A pull waits on others.
        Pull = "pull",
        /// It waits for a date that is still ahead.
        Date = "date",
    }
}

/// Whether a binding will move on by itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Liveness {
    /// The answer.
    pub state: LivenessState,
    /// Everything that will wake it.
    pub wake_sources: Vec<WakeSource>,
    /// It has been in its phase for `stuck_after` or longer.
    pub stuck: bool,
}

pub(crate) fn assess(
    facts: &Facts,
    gate: &Gate,
    worker: WorkerState,
    rules: &LivenessRules,
    now: Time,
) -> Liveness {
    let wait = facts.wait.as_ref();
    let applies = |source: &WakeSource| match source {
        WakeSource::Hold => facts.hold.as_ref().is_some_and(|hold| {
            let own = Key::new(facts.id.0.clone());
            hold.behind.iter().any(|other| *other != own)
        }),
        WakeSource::Deployment => facts
            .deployments
            .iter()
            .any(|row| matches!(row.state, Some(DeploymentState::Merged | DeploymentState::Deploying))),
        WakeSource::Worker => worker == WorkerState::Running,
        WakeSource::Escalation => {
            facts.escalations.iter().any(|row| row.state == Some(EscalationState::Open))
        }
        WakeSource::Pull => gate.pulls.iter().any(|pull| waits_on_others(pull) == Some(true)),
        WakeSource::Date => wait.and_then(|wait| wait.until).is_some_and(|until| until > now),
    };
    let wake_sources: Vec<_> = WakeSource::ALL.iter().copied().filter(applies).collect();

    let state = if facts.ending {
        LivenessState::Ending
    } else if !wake_sources.is_empty() {
        LivenessState::Live
    } else if facts.hold.is_some() {
        LivenessState::Held
    } else if worker == WorkerState::Unknown || gate.pulls.iter().any(|pull| waits_on_others(pull).is_none())
    {
        LivenessState::Unknown
    } else if wait.is_some_and(|wait| wait.on.0) || worker == WorkerState::Hung {
        LivenessState::Stalled
    } else if worker == WorkerState::Parked {
        LivenessState::Parked
    } else if in_active_phase(facts, rules) {
        LivenessState::Idle
    } else {
        LivenessState::Quiet
    };
    Liveness { state, wake_sources, stuck: !facts.ending && is_overdue(facts, rules, now) }
}

/// Whether the pull is unmet only for reasons that someone else must resolve.
fn waits_on_others(pull: &PullGate) -> Option<bool> {
    let is_for_others = |code: &Missing| match code {
        Missing::Draft
        | Missing::Conflict
        | Missing::ChecksFailed
        | Missing::ChangesRequested
        | Missing::Declined
        | Missing::Behind
        | Missing::ThreadsOpen => Some(false),
        Missing::LabelsUnknown | Missing::FilesUnknown => Some(true),
        // What was not given may hide one of the above.
        code => (!code.is_unknown()).then_some(true),
    };
    match pull.state {
        GateState::Unmet => all(pull.missing.iter().map(is_for_others)),
        GateState::Unknown => None,
        GateState::Met | GateState::None => Some(false),
    }
}

pub(crate) fn in_active_phase(facts: &Facts, rules: &LivenessRules) -> bool {
    facts.phase.as_ref().is_some_and(|phase| rules.active_phases().any(|active| active == phase.as_str()))
}

pub(crate) fn is_overdue(facts: &Facts, rules: &LivenessRules, now: Time) -> bool {
    let limit = facts.phase.as_ref().and_then(|phase| rules.stuck_after.get(phase.as_str()));
    let advanced_at = facts.advanced_at.filter(|advanced| advanced.since(now) <= CLOCK_SKEW);
    limit.zip(advanced_at.or(facts.created_at)).is_some_and(|(limit, entered)| entered.plus(*limit) <= now)
}
