//! A task's scope as it was declared, and the worktree that it is for.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};

use super::preflight::Checked;
use crate::git::discover::enclosing;
use crate::input::files::{cannot_read, read_text};
use crate::model::scope::Scope;
use crate::policy::Policy;
use crate::task::spec::Spec;

/// A task's scope, and what else it declared.
#[derive(Default)]
pub(crate) struct Declared {
    pub scope: Scope,
    pub task_id: Option<String>,
    pub manifest: Option<Checked>,
    /// It is a group's, whose members share the run.
    pub is_group: bool,
}

impl Declared {
    /// Why its manifest is refused, if it is.
    pub fn refusal(&self) -> Option<String> {
        self.manifest.as_ref().map(|checked| checked.faults.join("; and ")).filter(|why| !why.is_empty())
    }
}

/// The canonical root of the worktree around `dir`.
pub(crate) fn root(dir: &Path) -> Result<PathBuf> {
    let root = enclosing(dir)?.and_then(|repository| repository.root).with_context(|| {
        format!("{} is not in a git repository's worktree; name one with --repo", dir.display())
    })?;
    root.canonicalize().with_context(|| cannot_read(&root))
}

/// A spec's `task_id` and its frozen scope.
pub(crate) fn spec(file: &Path, repo: &Path, policy: &Policy) -> Result<(String, Scope)> {
    let located = |(line, why)| anyhow!("{}:{line}: {why}", file.display());
    let spec = Spec::parse(&read_text(file)?).map_err(located)?;
    let (root, place) = (root(repo)?, file.canonicalize().unwrap_or_default());
    let own_path = place.strip_prefix(root).ok().map(Path::to_string_lossy);
    let scope = spec.scope(policy, own_path.as_deref()).map_err(located)?;
    Ok((spec.task_id, scope))
}
