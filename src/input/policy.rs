//! Reads the policy from a file.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use super::files::read_text;
use crate::policy::{Policy, PolicyError};

/// A policy, and where it came from.
#[derive(Clone, Debug, Default)]
pub(crate) struct PolicySource {
    pub policy: Policy,
    /// `None` for the defaults.
    pub path: Option<PathBuf>,
    /// The user named it, so its commands may run. One that was merely found could come from any branch.
    pub named: bool,
}

impl PolicySource {
    pub fn read(path: &Path, named: bool) -> Result<Self> {
        let policy = parse(&path.display().to_string(), &read_text(path)?)?;
        Ok(Self { policy, path: Some(path.to_owned()), named })
    }

    pub fn name(&self) -> String {
        self.path.as_ref().map_or_else(|| "defaults".to_owned(), |path| path.display().to_string())
    }
}

/// Reads a policy's text; `name` is its place in messages.
pub(crate) fn parse(name: &str, text: &str) -> Result<Policy> {
    text.parse().map_err(|PolicyError { line, message }| anyhow!("{name}:{line}: {message}"))
}
