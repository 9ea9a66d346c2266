//! A binding's `worktree`.

use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::{Baseline, exclusions, list, verdict};
use crate::assessment::boundary::BoundaryState;
use crate::git::checkout::Checkout;
use crate::model::facts::Facts;
use crate::model::scope::{Scope, Worktree};
use crate::worktree::Backups;

/// Finds the changes of a binding that gives a `worktree`. After an error, its boundary is unknown.
/// A log inside the worktree does not count as a change.
pub(crate) fn fill(facts: &mut Facts, log: Option<&Path>) -> Result<()> {
    let given = facts.changes.take_if(|_| facts.worktree.is_some());
    let (mut baseline, base) = match facts.worktree.as_deref() {
        None => return Ok(()),
        Some(_) if given.is_some() => bail!("it stands in place of `changes`; give only one of the two"),
        Some(Worktree { snapshot: Some(file), path: None, base: None }) => {
            (Baseline::open(file.as_ref())?, None)
        }
        Some(Worktree { snapshot: None, path: Some(path), base: Some(base) }) => {
            let repo = Checkout::around(Path::new(path))?;
            (Baseline::take(repo, &Scope::default(), exclusions(log, &[]), Backups::default())?, Some(base))
        }
        Some(_) => bail!("give either `snapshot`, or both `path` and `base`"),
    };
    baseline.exclude(exclusions(log, &[]));
    let status = std::mem::take(&mut baseline.status);
    let mut changes = match base {
        Some(base) => baseline.snapshot.changes_from_base(status, base)?,
        None => baseline.changes()?,
    };
    if base.is_none() {
        facts.scope = Some(baseline.scope.clone());
    }
    let anywhere = Scope::default();
    let scope = facts.scope.as_ref().unwrap_or(&anywhere);
    let listed = list(&mut changes, scope, true);
    if let Some(failure) = changes.failures.first() {
        // The policy, which is not known here, may grant more outputs to a scope that is not frozen.
        let certain = listed.iter().filter(|change| base.is_none() || !change.is_never_committed());
        let certain: Vec<_> = certain.cloned().collect();
        ensure!(verdict(scope, &certain, &changes.failures).state == BoundaryState::Breach, "{failure}");
    }
    facts.changes = Some(listed);
    Ok(())
}
