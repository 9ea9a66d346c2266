//! Judging commits by the specs of the tasks that they name, on demand and before a push.

pub(crate) mod hook;
pub(crate) mod refs;
pub(crate) mod rules;
mod specs;

use anyhow::Result;
use serde::Serialize;

use self::rules::PolicyPicker;
use self::specs::SpecPicker;
use crate::assessment::boundary::{Boundary, BoundaryState, Breach, Cause, judge};
use crate::git::history::RepoHistory;
use crate::git::history::log::{LoggedCommit, PathChange};
use crate::git::history::range::Range;
use crate::model::scope::{Change, Scope};
use crate::ops::context::Context;
use crate::task::spec_index::named_in;

#[derive(Serialize)]
pub(crate) struct RangeVerdict {
    /// The worst of its commits' states.
    pub state: BoundaryState,
    /// Parents first.
    pub commits: Vec<CommitVerdict>,
}

#[derive(Serialize)]
pub(crate) struct CommitVerdict {
    pub commit: String,
    /// As its message names them.
    pub tasks: Vec<String>,
    pub state: BoundaryState,
    pub breaches: Vec<Breach>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unknown_because: Option<String>,
    #[serde(skip)]
    pub touched: Vec<String>,
    /// The files of its tasks' specs.
    #[serde(skip)]
    pub specs: Vec<String>,
}

/// What commits are held to.
#[derive(Clone, Copy, Default)]
pub(crate) struct Demands<'a> {
    /// Judges every commit, in place of its tasks' specs.
    pub scope: Option<&'a Scope>,
    /// A commit that names no task is a breach.
    pub require_task: bool,
}

pub(crate) fn judge_range(
    history: &RepoHistory,
    mut range: Range,
    demands: Demands<'_>,
    context: &Context,
) -> Result<RangeVerdict> {
    let judges_all = demands.scope.is_some() || demands.require_task;
    history.remerge(range.commits.iter_mut().filter(|commit| {
        commit.parents.len() > 1 && (judges_all || !named_in(&commit.message).is_empty())
    }))?;
    let mut rules = PolicyPicker::new(history, &range.bases, context)?;
    let mut specs = SpecPicker::new(history, &range.bases);
    let mut commits = Vec::with_capacity(range.commits.len());
    for commit in &range.commits {
        rules.advance(commit);
        specs.advance(commit);
        let (tasks, mut files) = (named_in(&commit.message), Vec::new());
        // Git writes the message of a plain merge, which brings nothing of its own.
        let is_plain_merge = commit.parents.len() > 1 && commit.changes.is_empty();
        let boundary = if tasks.is_empty() && demands.require_task && !is_plain_merge {
            without_task(commit)
        } else if tasks.is_empty() && demands.scope.is_none() && !history.hides_parent(commit) {
            Boundary::empty(BoundaryState::None)
        } else if commit.is_cut_off {
            Boundary::unknown("this shallow clone lacks its parents; run `git fetch --unshallow`")
        } else if let Some(scope) = demands.scope {
            judge(scope, &changes(commit))
        } else {
            match scope_of(commit, &tasks, &mut rules, &mut specs, &mut files) {
                Ok(scope) => judge(&scope, &changes(commit)),
                Err(why) => Boundary::unknown(&format!("{why:#}")),
            }
        };
        let Boundary { state, breaches, unknown_because, touched, .. } = boundary;
        let commit = commit.id.to_string();
        commits.push(CommitVerdict {
            commit,
            tasks,
            state,
            breaches,
            unknown_because,
            touched,
            specs: files,
        });
    }
    let state = commits.iter().map(|verdict| verdict.state).max().unwrap_or(BoundaryState::None);
    Ok(RangeVerdict { state, commits })
}

fn changes(commit: &LoggedCommit) -> Vec<Change> {
    let change = |it: &PathChange| Change {
        path: it.path.as_str().into(),
        tracked: true,
        change: Some(it.kind),
        ..Change::default()
    };
    commit.changes.iter().map(change).collect()
}

/// One breach for the whole commit, at its first path.
fn without_task(commit: &LoggedCommit) -> Boundary {
    let first = commit.changes.first();
    let breach = Breach {
        path: first.map(|change| change.path.clone()).unwrap_or_default(),
        cause: Cause::NoTask,
        message: "it names no task; put [task:ID] in its message".to_owned(),
        change: first.map(|change| change.kind),
    };
    Boundary { breaches: vec![breach], ..Boundary::empty(BoundaryState::Breach) }
}

/// The union of the tasks' scopes. Their specs' paths are added to `files`.
fn scope_of(
    commit: &LoggedCommit,
    tasks: &[String],
    rules: &mut PolicyPicker<'_>,
    specs: &mut SpecPicker<'_>,
    files: &mut Vec<String>,
) -> Result<Scope> {
    let policy = rules.policy(commit)?;
    let mut union = Scope { allowed_paths: Some(Vec::new()), ..Scope::default() };
    for task in tasks {
        let (file, scope) = specs.scope(commit, task, &policy)?;
        files.push(file);
        if scope.writable().is_none() || union.writable().is_none() {
            union.writes = None;
            union.allowed_paths = None;
        } else {
            union.writes.get_or_insert_default().extend(scope.writes.into_iter().flatten());
            union.allowed_paths.get_or_insert_default().extend(scope.allowed_paths.into_iter().flatten());
        }
        union.build_outputs = scope.build_outputs;
    }
    Ok(union)
}
