//! A task's scope as it was declared.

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
    /// Why its manifest is refused, if it is.
    pub fn refusal(&self) -> Option<String> {
        self.manifest.as_ref().map(|checked| checked.faults.join("; and ")).filter(|why| !why.is_empty())
    }
}
