//! Finding the holds that nothing will ever lift.

use std::ops::ControlFlow;

use anyhow::Result;
use compact_str::CompactString;
use foldhash::{HashMap, HashSet};

use crate::assessment::liveness::{LivenessState, WakeSource};
use crate::model::text::Key;
use crate::store::read::Logs;

/// The bindings whose holds lead only round a circle, or to bindings that nothing will wake, each under
/// the name by which a hold knows it. One that the logs do not know, or whose liveness is unknown, may well wake.
pub(super) fn dead(logs: &Logs) -> Result<HashSet<CompactString>> {
    let (mut asleep, mut held) = (HashSet::default(), HashSet::default());
    let mut waiting = HashMap::<CompactString, Vec<CompactString>>::default();
    logs.each_binding(|stored| {
        if let Some(state) = stored.assessed {
            let (id, liveness) = (Key::new(stored.binding).0, &state.assessment.liveness);
            let may_wake = matches!(liveness.state, LivenessState::Ending | LivenessState::Unknown)
                || liveness.wake_sources.iter().any(|source| *source != WakeSource::Hold);
            for ahead in state.behind {
                waiting.entry(ahead).or_default().push(id.clone());
                held.insert(id.clone());
            }
            asleep.extend((!may_wake).then_some(id));
        }
        Ok(ControlFlow::Continue(()))
    })?;

    let mut awake: Vec<_> = waiting.keys().filter(|id| !asleep.contains(*id)).cloned().collect();
    while let Some(id) = awake.pop() {
        let lifted = waiting.remove(&id).into_iter().flatten();
        awake.extend(lifted.filter(|behind| held.remove(behind)));
    }
    Ok(held)
}
