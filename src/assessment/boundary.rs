//! Decides whether a job wrote outside its scope. Audits, pushes and runs all call [`judge`].

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::de::words::words;
use crate::model::facts::Facts;
use crate::model::glob::{
    Grant, has_dotted_or_empty_segment, is_absolute, is_folder, normal, readings, segments,
};
use crate::model::scope::{Change, ChangeKind, Scope, WORKFLOWS, is_workflow};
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
        /// Its commit names no task, and one is required.
        NoTask = "no_task",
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
    /// What happened to it, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub change: Option<ChangeKind>,
}

/// Every changed path, in one of three lists that are sorted and have no repeats.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Boundary {
    /// The answer.
    pub state: BoundaryState,
    /// Allowed changes. Build outputs are never here.
    pub touched: Vec<String>,
    /// Ignored files in granted folders, and new ones that `new_ignored` allows.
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
    let mut changes = SmallVec::<[_; 4]>::new();
    paths.for_each(|path| changes.push(Change { path: path.into(), ..Change::default() }));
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

/// What the verdict on one path depends on.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Written<'a> {
    path: CompactString,
    /// Git ignores it and does not track it.
    never_committed: bool,
    change: Option<ChangeKind>,
    settings: &'a [CompactString],
}

/// Each path once, in order. One that is listed twice gets only the allowances that every entry earns.
fn written(changes: &[Change]) -> Vec<Written<'_>> {
    let renamed = changes.iter().filter_map(|change| change.previous_path.as_ref());
    let renamed = renamed.map(|path| Written {
        path: normal(path),
        never_committed: false,
        change: Some(ChangeKind::Deleted),
        settings: &[],
    });
    let listed = changes.iter().map(|change| Written {
        path: normal(&change.path),
        never_committed: change.is_never_committed(),
        change: change.change,
        settings: &change.git_config,
    });
    let mut paths: Vec<_> = listed.chain(renamed).collect();
    paths.sort_unstable();
    paths.dedup_by(|later, earlier| {
        let is_repeat = later.path == earlier.path;
        if is_repeat && later != earlier {
            earlier.change = earlier.change.filter(|change| later.change == Some(*change));
            earlier.settings = &[];
        }
        is_repeat
    });
    paths
}

pub(crate) fn judge_with(scope: &Scope, grants: [&[Grant]; 2], changes: &[Change]) -> Boundary {
    let grant_of = |path: &str| grants.into_iter().flatten().find(|grant| grant.matches(path));
    let mut boundary = Boundary::empty(BoundaryState::Pass);
    for Written { path, never_committed, change, settings } in written(changes) {
        let grant = grant_of(&path);
        let (mut is_gits, mut is_outside) = (false, false);
        for path in readings(&path) {
            is_outside |= is_absolute(&path);
            if has_dotted_or_empty_segment(&path) {
                is_gits |= segments(&path).any(|segment| segment.eq_ignore_ascii_case(b".git"));
                is_outside |= segments(&path).any(|segment| segment == b"..");
            }
        }
        let is_allowed_in_git = is_gits && scope.may_write_in_git(&path, settings);
        let is_output_repository =
            || never_committed && repository_of(&path).is_some_and(|folder| grant_of(folder).is_some());
        let (cause, message) = if is_outside {
            (Cause::OutsideRepository, format!("{path} is outside the repository"))
        } else if is_gits && !is_allowed_in_git && !is_output_repository() {
            (Cause::GitMetadata, format!("{path} is git metadata, which the scope may not write"))
        } else if let Some(denial) = scope.denial_of(&path) {
            (Cause::Denied, format!("{path} is denied by {}", denial.as_str()))
        } else if scope.deny_workflows && (is_workflow(&path) || path.eq_ignore_ascii_case(".github")) {
            (Cause::Denied, format!("{path} is denied by {WORKFLOWS}, for which it can stand"))
        } else if grant.is_some() && never_committed {
            boundary.build_outputs.push(path.into());
            continue;
        } else if is_allowed_in_git || scope.may_write(&path) {
            boundary.touched.push(path.into());
            continue;
        } else if scope.new_ignored && never_committed && change == Some(ChangeKind::Created) {
            boundary.build_outputs.push(path.into());
            continue;
        } else if let Some(grant) = grant {
            let detail =
                format!("git would commit {path}, under {}; ignore it and untrack it", grant.as_str());
            (Cause::OutputNotIgnored, format!("declared build output is not gitignored — {detail}"))
        } else {
            (Cause::OutsideScope, format!("{path} is outside the scope, which {scope}"))
        };
        boundary.state = BoundaryState::Breach;
        boundary.breaches.push(Breach { path: path.into(), cause, message, change });
    }
    let mut allowed = boundary.touched.iter().chain(&boundary.build_outputs);
    if !scope.denied.is_empty() && allowed.any(|path| is_folder(path)) {
        return boundary.doubted("a whole folder changed, and a denied path may be in it");
    }
    boundary
}

/// The folder, with its slash, of the nested repository whose `.git` the path is or is in.
fn repository_of(path: &str) -> Option<&str> {
    let mut found = path.match_indices("/.git");
    let (slash, _) =
        found.find(|(at, name)| matches!(path.as_bytes().get(at + name.len()), None | Some(b'/')))?;
    Some(&path[..=slash]).filter(|_| !path.starts_with(".git/"))
}
