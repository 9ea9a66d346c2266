//! Reads the policy from a file.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};

use super::files::{read_text, read_text_up_to};
use crate::diagnostics::Diagnostics;
use crate::policy::{Policy, PolicyError};

/// As much as GitHub reads.
const MAX_CODEOWNERS_MIB: u64 = 3;

/// A policy, and where it came from.
#[derive(Clone, Debug, Default)]
pub(crate) struct PolicySource {
    pub policy: Policy,
    /// `None` for the defaults.
    pub path: Option<PathBuf>,
    /// The user named it, so its commands may run. One that was merely found could come from any branch.
    pub named: bool,
    /// About the lines of its CODEOWNERS file that were skipped.
    pub warnings: Vec<String>,
}

impl PolicySource {
    pub fn read(path: &Path, named: bool) -> Result<Self> {
        let mut policy = parse(&path.display().to_string(), &read_text(path)?)?;
        let mut warnings = Vec::new();
        if let Some(file) = codeowners_beside(path, &policy) {
            let text = read_text_up_to(&file, MAX_CODEOWNERS_MIB).with_context(|| {
                format!("{}: gate.codeowners, which starts at this file's folder", path.display())
            })?;
            for PolicyError { line, message } in policy.set_codeowners(&text) {
                warnings.push(format!("{}:{line}: skipped: {message}", file.display()));
            }
        }
        Ok(Self { policy, path: Some(path.to_owned()), named, warnings })
    }

    pub fn warn(&self, diagnostics: &Diagnostics) {
        const SHOWN: usize = 20;
        for warning in self.warnings.iter().take(SHOWN) {
            diagnostics.warn(warning);
        }
        if self.warnings.len() > SHOWN {
            diagnostics.warn(format_args!("and {} more were skipped", self.warnings.len() - SHOWN));
        }
    }

    pub fn codeowners_path(&self) -> Option<PathBuf> {
        codeowners_beside(self.path.as_ref()?, &self.policy)
    }

    pub fn name(&self) -> String {
        self.path.as_ref().map_or_else(|| "defaults".to_owned(), |path| path.display().to_string())
    }
}

fn codeowners_beside(path: &Path, policy: &Policy) -> Option<PathBuf> {
    Some(path.parent()?.join(policy.codeowners_path()?))
}

/// Reads a policy's text, but not the CODEOWNERS file that it may name; `name` is its place in messages.
pub(crate) fn parse(name: &str, text: &str) -> Result<Policy> {
    text.parse().map_err(|PolicyError { line, message }| anyhow!("{name}:{line}: {message}"))
}
