//! Decides whether a job wrote outside its scope. Audits, pushes and runs all call [`judge`].

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use crate::de::words::words;
use crate::model::facts::Facts;
use crate::model::glob::{Grant, is_absolute, is_folder, normal, readings, segments};
use crate::model::scope::{Change, Scope};
use crate::policy::Policy;

words! {
    /// The boundary's answer. A later one outweighs an earlier one.
    pub enum BoundaryState {
        /// There is no scope to judge by.
        None = "none",
        /// Every change is allowed.
        Pass = "pass",
        /// No breach is known, but not every change is.
        Unknown = "unknown",
        /// A change is not allowed.
        Breach = "breach",
    }
}

words! {
    /// Why a path is a breach.
    #[non_exhaustive]
    pub enum Cause {
        /// It is absolute, or has a `..` segment.
        OutsideRepository = "outside_repository",
        /// It has a `.git` segment.
        GitMetadata = "git_metadata",
        /// It matches a denial.
        Denied = "denied",
        /// It is in a build-output folder, but git would commit it.
        OutputNotIgnored = "output_not_ignored",
        /// Nothing allows it.
        OutsideScope = "outside_scope",
    }
}

/// A path that should not have been written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Breach {
    /// From the repository's root.
    pub path: String,
    /// The rule that it broke.
    pub cause: Cause,
    /// The cause, as a sentence.
    pub message: String,
}

/// Every changed path, in one of three lists that are sorted and have no repeats.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Boundary {
    /// The answer.
    pub state: BoundaryState,
    /// Allowed changes. Build outputs are never here.
    pub touched: Vec<String>,
    /// Ignored files in granted folders.
    pub build_outputs: Vec<String>,
    /// Changes that are not allowed.
    pub breaches: Vec<Breach>,
    /// What is not known, when the state is `Unknown`.
    pub unknown_because: Option<String>,
}

impl Boundary {
    pub(crate) fn empty(state: BoundaryState) -> Self {
        Self {
            state,
            touched: Vec::new(),
            build_outputs: Vec::new(),
            breaches: Vec::new(),
            unknown_because: None,
        }
    }

    pub(crate) fn unknown(why: &str) -> Self {
        Self::empty(BoundaryState::Pass).doubted(why)
    }

    /// Turns a pass into unknown, for this reason. A breach stays a breach.
    pub(crate) fn doubted(mut self, why: &str) -> Self {
        if self.state == BoundaryState::Pass {
            self.state = BoundaryState::Unknown;
            self.unknown_because = Some(why.to_owned());
        }
        self
    }
}

pub(crate) fn assess(facts: &Facts, policy: &Policy) -> Boundary {
    // A snapshot's scope is frozen: editing the policy afterwards must not widen it.
    let frozen = facts.worktree.as_ref().is_some_and(|worktree| worktree.snapshot.is_some());
    let shared = if frozen { &[][..] } else { &policy.file.boundary.build_outputs };
    with_scope(facts, policy, |scope, changes| judge_with(scope, [&scope.build_outputs, shared], changes))
}

/// Calls `verdict` with the binding's scope and changes. A pass becomes unknown if changes may be missing.
pub(crate) fn with_scope(
    facts: &Facts,
    policy: &Policy,
    verdict: impl FnOnce(&Scope, &[Change]) -> Boundary,
) -> Boundary {
    let Some(scope) = policy.scope_of(facts) else {
        return match facts.worktree.as_ref().and_then(|worktree| worktree.snapshot.as_ref()) {
            Some(_) => Boundary::unknown("its snapshot could not be read"),
            None => Boundary::empty(BoundaryState::None),
        };
    };
    let Ok(scope) = policy.resolve(&scope) else {
        return Boundary::unknown("the policy does not have the role, group or layer that its scope names");
    };
    if let Some(changes) = &facts.changes {
        return verdict(&scope, changes);
    }
    if facts.worktree.is_some() {
        return Boundary::unknown("its worktree could not be read");
    }
    let paths = facts.own_open_pulls().flat_map(|pull| pull.paths());
    let changes: Vec<_> = paths.map(|path| Change { path: path.into(), ..Change::default() }).collect();
    let boundary = verdict(&scope, &changes);
    if facts.own_open_pulls().next().is_none() {
        boundary.doubted("it has neither `changes` nor an own open pull")
    } else if let Some(gap) = facts.own_open_pulls().find_map(|pull| pull.file_gap()) {
        boundary.doubted(&format!("a pull's list of files is incomplete: {}", gap.advice()))
    } else {
        boundary
    }
}

/// The verdict on changes under a scope that needs no policy, such as one from [`Policy::frozen`].
pub(crate) fn judge(scope: &Scope, changes: &[Change]) -> Boundary {
    judge_with(scope, [&scope.build_outputs, &[]], changes)
}

pub(crate) fn judge_with(scope: &Scope, grants: [&[Grant]; 2], changes: &[Change]) -> Boundary {
    // A path that is listed twice is a build output only if every entry says so.
    let renamed = changes.iter().filter_map(|change| Some((normal(change.previous_path.as_ref()?), false)));
    let mut paths: Vec<(CompactString, bool)> = changes
        .iter()
        .map(|change| (normal(&change.path), change.ignored && !change.tracked))
        .chain(renamed)
        .collect();
    paths.sort_unstable();
    paths.dedup_by(|later, earlier| later.0 == earlier.0);

    let mut boundary = Boundary::empty(BoundaryState::Pass);
    for (path, never_committed) in paths {
        let grant = grants.into_iter().flatten().find(|grant| grant.matches(&path));
        let (cause, message) = if readings(&path).any(|path| leaves_repository(&path)) {
            (Cause::OutsideRepository, format!("{path} is outside the repository"))
        } else if readings(&path)
            .any(|path| segments(&path).any(|segment| segment.eq_ignore_ascii_case(b".git")))
        {
            (Cause::GitMetadata, format!("{path} is git metadata, which no scope may write"))
        } else if let Some(denial) = scope.denied.iter().find(|denial| denial.guards(&path)) {
            (Cause::Denied, format!("{path} is denied by {}", denial.as_str()))
        } else if grant.is_some() && never_committed {
            boundary.build_outputs.push(path.into());
            continue;
        } else if scope.may_write(&path) {
            boundary.touched.push(path.into());
            continue;
        } else if let Some(grant) = grant {
            let detail =
                format!("git would commit {path}, under {}; ignore it and untrack it", grant.as_str());
            (Cause::OutputNotIgnored, format!("declared build output is not gitignored — {detail}"))
        } else {
            (Cause::OutsideScope, format!("{path} is outside the scope, which {scope}"))
        };
        boundary.state = BoundaryState::Breach;
        boundary.breaches.push(Breach { path: path.into(), cause, message });
    }
    let mut allowed = boundary.touched.iter().chain(&boundary.build_outputs);
    if !scope.denied.is_empty() && allowed.any(|path| is_folder(path)) {
        return boundary.doubted("a whole folder changed, and a denied path may be in it");
    }
    boundary
}

fn leaves_repository(path: &str) -> bool {
    is_absolute(path) || segments(path).any(|segment| segment == b"..")
}
