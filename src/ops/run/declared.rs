//! A task's scope as it was declared.

use std::path::Path;

use anyhow::{Result, anyhow};

use super::preflight::Checked;
use crate::git::discover::worktree_root;
use crate::input::files::read_text;
use crate::model::scope::Scope;
use crate::policy::Policy;
use crate::task::spec::Spec;

/// A task's scope, and what else it declared.
#[derive(Default)]
pub(crate) struct Declared {
    pub scope: Scope,
    pub task_id: Option<String>,
    pub manifest: Option<Checked>,
    /// The scope is a group's, whose members share the run.
    pub is_group: bool,
}

impl Declared {
    /// Why its manifest is refused, if it is.
    pub fn refusal(&self) -> Option<String> {
        self.manifest.as_ref().map(|checked| checked.faults.join("; and ")).filter(|why| !why.is_empty())
    }
}

/// A spec's `task_id` and its frozen scope.
pub(crate) fn spec(file: &Path, repo: &Path, policy: &Policy) -> Result<(String, Scope)> {
    let located = |(line, why)| anyhow!("{}:{line}: {why}", file.display());
    let spec = Spec::parse(&read_text(file)?).map_err(located)?;
    let (root, place) = (worktree_root(repo)?, file.canonicalize().unwrap_or_default());
    let own_path = place.strip_prefix(root).ok().map(Path::to_string_lossy);
    let scope = spec.scope(policy, own_path.as_deref()).map_err(located)?;
    Ok((spec.task_id, scope))
}
