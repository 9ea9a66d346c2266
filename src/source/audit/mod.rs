//! Snapshots and audits.

use crate::model::facts::Facts;

/// Finds the changes of a binding that gives a `worktree`. After an error, its boundary is unknown.
pub(crate) fn fill(_facts: &mut Facts) -> anyhow::Result<()> {
    anyhow::bail!("`worktree` is not supported")
}
