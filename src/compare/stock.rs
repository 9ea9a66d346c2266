//! Computing the stock predicates. Their flaws are the point: do not fix them.

use compact_str::CompactString;
use smallvec::SmallVec;

use super::surfaces::Assessed;
use crate::assessment::boundary::{self, Boundary, BoundaryState};
use crate::assessment::gate::{self, DecideMode, GateState};
use crate::assessment::liveness::{self, WakeSource};
use crate::assessment::worker;
use crate::model::glob::{Matcher, normal};
use crate::model::legacy::Legacy;
use crate::model::scope::{Change, Scope};
use crate::model::worker::WorkerStatus;
use crate::policy::gate::Decider;
use crate::policy::stock::Stock;

/// `true` stands for the predicate's first word. `None` is no answer.
pub(crate) fn compute(stock: Stock, seen: &Assessed<'_>) -> Option<Legacy> {
    let Assessed { facts, policy, at, assessment } = *seen;
    let any_worker = |status| {
        worker::current(&facts.workers).any(|row| worker::status(row, &policy.file.worker) == Some(status))
    };
    let wakes = |source| assessment.liveness.wake_sources.contains(&source);
    let has_live_source = || {
        [WakeSource::Hold, WakeSource::Deployment, WakeSource::Escalation].into_iter().any(wakes)
            || !assessment.gate.pulls.is_empty()
            || any_worker(WorkerStatus::Running)
    };
    let answer = match stock {
        Stock::WorkerInFlight => any_worker(WorkerStatus::Running) || any_worker(WorkerStatus::Finished),
        Stock::RunningWorkerReason => any_worker(WorkerStatus::Running),
        Stock::HasLiveWakeSource => has_live_source(),
        Stock::IdleInActiveStage => {
            liveness::in_active_phase(facts, &policy.file.liveness)
                && !(facts.ending || facts.hold.is_some() || wakes(WakeSource::Date) || has_live_source())
        }
        Stock::StuckDue => liveness::is_overdue(facts, &policy.file.liveness, at),
        Stock::NoWakeSource => facts.wait.as_ref()?.no_wake_source?,
        Stock::ApprovalsGate => user_only_gate(seen)?,
        Stock::PageRefusal => user_only_gate(seen).filter(|met| *met)?,
        Stock::Fnmatch => passes(seen, fnmatch)?,
        // No grant was used, so taking them away changes nothing.
        Stock::NoBuildOutputs if assessment.boundary.build_outputs.is_empty() => {
            is_pass(&assessment.boundary)?
        }
        Stock::NoBuildOutputs => {
            passes(seen, |scope, changes| boundary::judge_with(scope, [&[], &[]], changes))?
        }
    };
    Some(Legacy::flag(answer))
}

fn user_only_gate(seen: &Assessed<'_>) -> Option<bool> {
    let gate = &seen.assessment.gate;
    let state = if gate.pulls.iter().any(|pull| pull.decision == Some(Decider::Project)) {
        gate::assess(seen.facts, seen.policy, DecideMode::UserOnly).state
    } else {
        gate.state
    };
    matches!(state, GateState::Met | GateState::Unmet).then_some(state == GateState::Met)
}

fn passes(seen: &Assessed<'_>, verdict: impl FnOnce(&Scope, &[Change]) -> Boundary) -> Option<bool> {
    is_pass(&boundary::with_scope(seen.facts, seen.policy, verdict))
}

fn is_pass(Boundary { state, .. }: &Boundary) -> Option<bool> {
    matches!(state, BoundaryState::Pass | BoundaryState::Breach).then_some(*state == BoundaryState::Pass)
}

fn fnmatch(scope: &Scope, changes: &[Change]) -> Boundary {
    let passes = scope.writable().is_none_or(|patterns| {
        let patterns: SmallVec<[_; 4]> = patterns.into_iter().map(python_pattern).collect();
        changes.iter().filter(|change| !change.ignored).all(|change| {
            let path = normal(&change.path);
            patterns.iter().any(|matches| matches(&path))
        })
    });
    Boundary::empty(if passes { BoundaryState::Pass } else { BoundaryState::Breach })
}

/// To Python `**` is `*`, which spans folders; braces are plain, and brackets are a class.
fn python_pattern(pattern: &str) -> impl Fn(&str) -> bool {
    let (prefix, rest) =
        pattern.split_at(pattern.bytes().position(|byte| b"*?[".contains(&byte)).unwrap_or(pattern.len()));
    let matcher = (!matches!(rest, "" | "*" | "**")).then(|| {
        let mut glob = CompactString::default();
        for letter in rest.chars() {
            match letter {
                '*' if glob.ends_with('*') => {}
                '{' | '}' => glob.extend(['[', letter, ']']),
                _ => glob.push(letter),
            }
        }
        Matcher::glob(&glob, true)
    });
    move |path| {
        path.strip_prefix(prefix).is_some_and(|tail| match &matcher {
            Some(matcher) => matcher.as_ref().is_ok_and(|matcher| matcher.is_match(tail)),
            None => tail.is_empty() || !rest.is_empty(),
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn patterns_read_as_python_reads_them() {
        for (pattern, path, expected) in [
            ("**/*.py", "main.py", false),
            ("**/*.py", "a/main.py", true),
            ("src/*.py", "src/a/b.py", true),
            ("src", "src/a", false),
            ("src/", "src/a", false),
            ("app/[id]/**", "app/[id]/page", false),
            ("app/[id]/**", "app/i/page", true),
            ("*.{a,b}", "x.a", false),
            ("*.{a,b}", "x.{a,b}", true),
        ] {
            assert_eq!(super::python_pattern(pattern)(path), expected, "{pattern} on {path}");
        }
    }
}
