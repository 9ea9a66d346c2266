//! A task's scope as it was declared.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::preflight::Checked;
use crate::model::scope::Scope;

/// A task's scope, and what else it declared.
#[derive(Default)]
pub(crate) struct Declared {
    pub scope: Scope,
    pub task_id: Option<String>,
    pub manifest: Option<Checked>,
    /// The scope is a group's, whose members share the run.
    pub is_group: bool,
    /// No scope was given, as the run is to suggest one.
    pub is_blank: bool,
    pub warnings: Vec<String>,
}

impl Declared {
    /// What may be written outside the worktree: its manifest's list, or without a manifest the paths that are `named`.
    pub fn outside(&self, named: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let Some(manifest) = self.manifest.as_ref().and_then(|checked| checked.manifest.as_ref()) else {
            return Ok(named.to_vec());
        };
        ensure!(
            named.is_empty(),
            "--allow-outside would widen the manifest; put it in the manifest's allowed_outside"
        );
        Ok(manifest.allowed_outside.iter().map(PathBuf::from).collect())
    }

    /// Why its manifest is refused, if it is.
    pub fn refusal(&self) -> Option<String> {
        self.manifest.as_ref().map(|checked| checked.faults.join("; and ")).filter(|why| !why.is_empty())
    }
}
