//! Listing bindings by their traits.

use std::ops::ControlFlow;

use anyhow::Result;
use compact_str::CompactString;
use serde::Serialize;

use super::holds;
use crate::assessment::boundary::BoundaryState;
use crate::assessment::gate::GateState;
use crate::assessment::liveness::LivenessState;
use crate::assessment::traits;
use crate::assessment::worker::WorkerState;
use crate::compare::Lack;
use crate::model::text::{Key, same_name};
use crate::model::time::Time;
use crate::model::traits::{Conditions, Traits};
use crate::readiness::divergence::Divergence;
use crate::readiness::triage::Status;
use crate::store::read::{Logs, Related, StoredBinding};

pub(crate) struct BindingQuery {
    pub conditions: Conditions,
    /// Only those whose last outcome on this surface was undecided.
    pub undecided: Option<String>,
}

/// A state is null where no tick or audit has given one.
#[derive(Serialize)]
pub(crate) struct ListedBinding {
    pub binding: CompactString,
    pub gate: Option<GateState>,
    pub worker: Option<WorkerState>,
    pub liveness: Option<LivenessState>,
    pub boundary: Option<BoundaryState>,
    pub worker_since: Option<Time>,
    pub liveness_since: Option<Time>,
    pub last_seen: Time,
    /// The surfaces on which it is undecided, and what it would take to decide them.
    pub undecided: Vec<CompactString>,
    pub missing: Vec<String>,
    pub traits: Traits,
}

impl BindingQuery {
    /// In the order of their ids.
    pub fn each(
        &self,
        logs: &Logs,
        now: Time,
        mut visit: impl FnMut(ListedBinding) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let asks_for_holds = self.conditions.patterns().any(|pattern| pattern.name() == "hold");
        let dead = if asks_for_holds { holds::dead(logs)? } else { Default::default() };
        let catalog = logs.catalog()?;
        let has_waivers = !catalog.classes.rulings.waivers.is_empty();
        let waived = has_waivers.then(|| logs.related(&catalog, now)).transpose()?;
        logs.each_binding(|stored| {
            let mut traits = traits_of(&stored);
            if asks_for_holds && dead.contains(&Key::new(stored.binding.clone()).0) {
                traits.add("hold", "dead");
            }
            if self.conditions.hold(&traits) != Some(true) {
                return Ok(ControlFlow::Continue(()));
            }
            let mut undecided = undecided(&stored, waived.as_ref())?;
            if let Some(wanted) = &self.undecided {
                undecided.retain(|(surface, _)| same_name(surface, wanted));
                if undecided.is_empty() {
                    return Ok(ControlFlow::Continue(()));
                }
            }
            let state = stored.assessed.as_ref();
            visit(ListedBinding {
                gate: state.map(|state| state.assessment.gate.state),
                worker: state.map(|state| state.assessment.worker.state),
                liveness: state.map(|state| state.assessment.liveness.state),
                boundary: stored.boundary().map(|(_, boundary)| boundary.state),
                worker_since: state.map(|state| state.worker_since),
                liveness_since: state.map(|state| state.liveness_since),
                last_seen: stored.last_seen,
                missing: missing(&stored, &undecided),
                undecided: undecided.into_iter().map(|(surface, _)| surface).collect(),
                traits,
                binding: stored.binding,
            })
        })
    }
}

fn traits_of(stored: &StoredBinding) -> Traits {
    let mut all = Traits::with_capacity(384);
    if let Some(state) = &stored.assessed {
        traits::add_answers_but_boundary(&mut all, &state.assessment);
    }
    if let Some((_, boundary)) = stored.boundary() {
        traits::add_boundary(&mut all, boundary);
    }
    match &stored.assessed {
        Some(state) => all.extend(&state.traits),
        None => all.extend(&Traits::unknown()),
    }
    all
}

/// `waived` finds its divergences, if there are any waivers.
fn undecided(stored: &StoredBinding, waived: Option<&Related<'_>>) -> Result<Vec<(CompactString, Lack)>> {
    let of_outcomes = stored
        .outcomes
        .iter()
        .filter_map(|(surface, outcomes)| Some((surface.clone(), outcomes.still_undecided()?.1)));
    let mut undecided: Vec<_> = of_outcomes.collect();
    // A divergence is undecided too, if waivers leave only its missing facts.
    if let Some(related) = waived.filter(|_| !missing_facts(stored).is_empty()) {
        for (surface, outcomes) in stored.outcomes.iter().filter(|(_, it)| it.diverged > it.agreed_at()) {
            let is_undecided = |it: &Divergence| {
                it.status == Status::Undecided && outcomes.latest() == Some(it.sightings.seen.last_seen)
            };
            if related.divergences_of(stored, surface)?.iter().any(is_undecided) {
                undecided.push((surface.clone(), Lack::NewAnswer));
            }
        }
    }
    undecided.sort_unstable();
    undecided.dedup_by(|left, right| left.0 == right.0);
    Ok(undecided)
}

fn missing(stored: &StoredBinding, undecided: &[(CompactString, Lack)]) -> Vec<String> {
    let lacks_facts = undecided.iter().any(|(_, lack)| *lack == Lack::NewAnswer);
    let mut missing = if lacks_facts { missing_facts(stored) } else { Vec::new() };
    let is_explained = !missing.is_empty();
    let others = undecided.iter().filter(|(_, lack)| *lack != Lack::NewAnswer || !is_explained);
    missing.extend(others.map(|(surface, lack)| format!("{surface}: {lack}")));
    missing
}

fn missing_facts(stored: &StoredBinding) -> Vec<String> {
    let mut missing = Vec::new();
    if let Some(state) = &stored.assessed {
        let codes = state
            .assessment
            .gate
            .pulls
            .iter()
            .flat_map(|pull| &pull.missing)
            .filter(|code| code.is_unknown());
        missing.extend(codes.collect::<std::collections::BTreeSet<_>>().iter().map(ToString::to_string));
        missing.extend(
            (state.assessment.worker.state == WorkerState::Unknown).then(|| "worker_unknown".to_owned()),
        );
    }
    missing.extend(stored.boundary().and_then(|(_, boundary)| boundary.unknown_because.clone()));
    missing
}
