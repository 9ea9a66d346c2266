//! Judging and logging the refs that git is about to push.

use anyhow::{Context as _, Result, ensure};
use serde_json::json;

use super::refs::{NO_REFS, Push};
use super::{Demands, RangeVerdict, judge_range};
use crate::assessment::boundary::{Boundary, BoundaryState};
use crate::clock::Clock;
use crate::git::history::RepoHistory;
use crate::git::refs::BRANCHES;
use crate::model::legacy::Legacy;
use crate::ops::boundary_log::{JudgedBoundary, LOCK_TIMEOUT, log};
use crate::ops::context::Context;
use crate::policy::surface::PRE_PUSH;

/// How many commits, and how many paths of each, a row of the log keeps.
const KEPT: usize = 20;

/// A branch that is being pushed.
pub(crate) struct Pushed {
    pub binding: String,
    pub verdicts: Result<RangeVerdict>,
}

impl Pushed {
    pub fn state(&self) -> BoundaryState {
        self.verdicts.as_ref().map_or(BoundaryState::Unknown, |verdicts| verdicts.state)
    }
}

/// Deletions, and refs that bring no new commit, are left out.
pub(crate) fn judge(
    history: &RepoHistory,
    push: &Push,
    demands: Demands<'_>,
    context: &Context,
) -> Vec<Pushed> {
    let mut pushed = Vec::new();
    for update in &push.updates {
        let Some(range) = history.pushed(update, &push.remote).transpose() else { continue };
        if !range.as_ref().is_ok_and(|range| range.commits.is_empty()) {
            let binding = update.remote_ref.strip_prefix(BRANCHES).unwrap_or(&update.remote_ref).to_owned();
            let verdicts = range.and_then(|range| {
                ensure!(!push.is_guessed, NO_REFS);
                judge_range(history, range, demands, context)
            });
            pushed.push(Pushed { binding, verdicts });
        }
    }
    pushed
}

/// Logs each branch. `earlier_passed` is the other checks' answer on the whole push, if it is known.
pub(crate) fn record(pushed: &[Pushed], earlier_passed: Option<bool>, context: &Context) -> Result<()> {
    let boundaries: Vec<_> = pushed.iter().map(boundary).collect();
    let any_breach = pushed.iter().any(|branch| branch.state() == BoundaryState::Breach);
    let mut verdicts = Vec::new();
    for (branch, boundary) in pushed.iter().zip(&boundaries) {
        // A refusal that another branch of the push explains says nothing about this one.
        let is_explained =
            earlier_passed == Some(false) && any_breach && branch.state() != BoundaryState::Breach;
        let old = match earlier_passed {
            Some(true) => Legacy::new("pass"),
            Some(false) => Legacy::new("breach"),
            None => Legacy::unknown(),
        };
        verdicts.push(JudgedBoundary {
            recurs: false,
            binding: &branch.binding,
            surface: PRE_PUSH,
            old: (!is_explained).then_some(old),
            boundary,
            refusal: None,
            inputs: branch.verdicts.as_ref().map_or_else(|_| json!({}), inputs),
        });
    }
    let policy = context.policy().map(|source| source.policy).context("the push was not logged");
    log(&context.first_log_path()?, LOCK_TIMEOUT, policy, Clock::default().now(), &verdicts)
}

/// Merges the commits' verdicts. The reason for an `unknown` is left out, since it may quote a message or a spec.
fn boundary(branch: &Pushed) -> Boundary {
    let mut all = Boundary::empty(branch.state());
    for verdict in branch.verdicts.iter().flat_map(|verdicts| &verdicts.commits) {
        all.touched.extend_from_slice(&verdict.touched);
        all.breaches.extend_from_slice(&verdict.breaches);
    }
    all.breaches.sort_by(|left, right| left.path.cmp(&right.path));
    all.breaches.dedup_by(|later, earlier| later.path == earlier.path);
    all.touched.retain(|path| all.breaches.binary_search_by(|breach| breach.path.cmp(path)).is_err());
    all.touched.sort();
    all.touched.dedup();
    all.unknown_because = (all.state == BoundaryState::Unknown)
        .then(|| "a commit could not be judged; `assess boundary commits` says why".to_owned());
    all
}

/// The commits with the worst state. Tasks appear as their specs' paths, because a name in a message is free text.
fn inputs(verdicts: &RangeVerdict) -> serde_json::Value {
    let worst = verdicts.commits.iter().rev().filter(|verdict| verdict.state == verdicts.state).take(KEPT);
    let commits = worst.map(|verdict| {
        let breaches = verdict.breaches.iter().take(KEPT);
        let breaches: Vec<_> = breaches.map(|breach| json!({"path": breach.path, "cause": breach.cause})).collect();
        json!({"commit": verdict.commit, "specs": verdict.specs, "state": verdict.state, "breaches": breaches})
    });
    json!({"judged": verdicts.commits.len(), "commits": commits.collect::<Vec<_>>()})
}
