//! What the pre-push hook does with the refs that git is about to push.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result};
use serde_json::json;

use super::{Verdicts, judge_range};
use crate::assessment::boundary::{Boundary, BoundaryState};
use crate::cli::messages;
use crate::clock::Clock;
use crate::git::history::History;
use crate::git::history::range::Update;
use crate::model::legacy::Legacy;
use crate::ops::boundary_log::{Judged, PATIENCE, log};
use crate::ops::context::Context;
use crate::policy::surface::PRE_PUSH;
use crate::process::supervise::watchdog;

const SKIP: [&str; 2] = ["ASSESS_SKIP_ALLOWED_PATHS", "ORCHESTRA_SKIP_ALLOWED_PATHS"];
/// A shadow that hangs would stop the push as surely as a refusal.
const SHADOW_TIMEOUT: Duration = Duration::from_secs(30);
/// How many commits, and how many paths of each, a row of the log keeps.
const KEPT: usize = 20;

pub(crate) struct Push<'a> {
    pub repo: &'a Path,
    /// The hook's standard input.
    pub refs: &'a str,
    pub remote: &'a str,
    pub enforce: bool,
    /// The earlier hook's answer on the whole push, if it is known.
    pub earlier_passed: Option<bool>,
    /// Puts a branch's faults into words.
    pub objections: fn(&Verdicts) -> Vec<String>,
}

impl Push<'_> {
    /// Judges, reports and logs it. Without `enforce`, the answer is always yes.
    pub fn may_go_on(&self, context: &Context) -> Result<bool> {
        if let Some(name) = SKIP.iter().find(|name| std::env::var_os(name).is_some_and(|value| value == "1"))
        {
            messages::note(format_args!("the allowed-paths check was skipped, as {name} asks"));
            return Ok(true);
        }
        if self.enforce {
            return self.passes(context);
        }
        let give_up = || {
            messages::failed("it took too long, and the push goes on without it");
            std::process::exit(0);
        };
        watchdog::within(SHADOW_TIMEOUT, give_up, || self.passes(context))
            .map_or_else(messages::failed, drop);
        Ok(true)
    }

    fn passes(&self, context: &Context) -> Result<bool> {
        let history = History::open(self.repo)?;
        let context = context.within(self.repo);
        let pushed = judge(&history, self.refs, self.remote, &context)?;
        let say = if self.enforce { messages::error } else { messages::warn };
        for branch in &pushed {
            match &branch.verdicts {
                Ok(verdicts) => (self.objections)(verdicts).into_iter().for_each(say),
                Err(error) => messages::failed(format_args!("{}: {error:#}", branch.binding)),
            }
        }
        record(&pushed, self.earlier_passed, &context).unwrap_or_else(messages::failed);
        let passes = pushed.iter().all(|branch| branch.state() <= BoundaryState::Pass);
        match (passes, self.enforce) {
            (true, _) => {}
            (false, true) => messages::error(format_args!(
                "assess refuses this push; amend the commits, push a change to the spec or the policy first, or set {}=1",
                SKIP[0]
            )),
            (false, false) => messages::note("assess only watches; with --enforce it would refuse this push"),
        }
        Ok(passes)
    }
}

/// A branch that is being pushed.
struct Pushed {
    binding: String,
    verdicts: Result<Verdicts>,
}

impl Pushed {
    fn state(&self) -> BoundaryState {
        self.verdicts.as_ref().map_or(BoundaryState::Unknown, |verdicts| verdicts.state)
    }
}

/// Deletions, and refs that bring no new commit, are left out.
fn judge(history: &History, refs: &str, remote: &str, context: &Context) -> Result<Vec<Pushed>> {
    let mut pushed = Vec::new();
    for line in refs.lines().filter(|line| !line.trim().is_empty()) {
        // From the right: the local ref is as the user typed it, and `HEAD@{1 day ago}` has spaces.
        let update = match line.trim_end().rsplitn(4, ' ').collect::<Vec<_>>()[..] {
            [remote, remote_ref, local, _] => Some(Update { local, remote_ref, remote }),
            _ => None,
        };
        let update = update.context("standard input is not what git gives a pre-push hook")?;
        let Some(range) = history.pushed(&update, remote).transpose() else { continue };
        if !range.as_ref().is_ok_and(|range| range.commits.is_empty()) {
            pushed.push(Pushed {
                binding: update
                    .remote_ref
                    .strip_prefix("refs/heads/")
                    .unwrap_or(update.remote_ref)
                    .to_owned(),
                verdicts: range.and_then(|range| judge_range(history, &range, context)),
            });
        }
    }
    Ok(pushed)
}

fn record(pushed: &[Pushed], earlier_passed: Option<bool>, context: &Context) -> Result<()> {
    // Logging under the defaults instead could prune what the real policy keeps.
    let policy = context.policy().context("the push was not logged")?.policy;
    let any_breach = pushed.iter().any(|branch| branch.state() == BoundaryState::Breach);
    for branch in pushed {
        // A refusal that another branch of the push explains says nothing about this one.
        let is_explained =
            earlier_passed == Some(false) && any_breach && branch.state() != BoundaryState::Breach;
        let old =
            earlier_passed.filter(|_| !is_explained).map(|passed| if passed { "pass" } else { "breach" });
        let judged = Judged {
            binding: &branch.binding,
            surface: PRE_PUSH,
            old: old.map(Legacy::new),
            boundary: &boundary(branch),
            refusal: None,
            inputs: branch.verdicts.as_ref().map_or_else(|_| json!({}), inputs),
        };
        log(&context.log_path()?, PATIENCE, &policy, Clock::default().now(), &judged)?;
    }
    Ok(())
}

/// All of the commits as one. Why one is unknown is left out, since that may quote its message or its spec.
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

/// The gravest commits. Tasks appear as their specs' paths: what a message calls a task is free text.
fn inputs(verdicts: &Verdicts) -> serde_json::Value {
    let gravest = verdicts.commits.iter().rev().filter(|verdict| verdict.state == verdicts.state).take(KEPT);
    let commits = gravest.map(|verdict| {
        let breaches = verdict.breaches.iter().take(KEPT);
        let breaches: Vec<_> = breaches.map(|breach| json!({"path": breach.path, "cause": breach.cause})).collect();
        json!({"commit": verdict.commit, "specs": verdict.specs, "state": verdict.state, "breaches": breaches})
    });
    json!({"judged": verdicts.commits.len(), "commits": commits.collect::<Vec<_>>()})
}
