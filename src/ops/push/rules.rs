//! Which version of the policy applies to a commit.

use std::path::Path;
use std::rc::Rc;

use anyhow::{Context as _, Result, anyhow};

use crate::git::history::log::LoggedCommit;
use crate::git::history::range::Base;
use crate::git::history::{Oid, RepoHistory};
use crate::input::files::text;
use crate::input::policy::parse;
use crate::model::glob::normal;
use crate::model::text::quoted;
use crate::ops::context::Context;
use crate::policy::{FILE_NAME, Policy};

/// The policy's blob in a commit, if it has one.
type Version = Option<Oid>;

/// Picks the base's version, else the commit's own, else the policy on disk.
pub(crate) struct PolicyPicker<'a> {
    history: &'a RepoHistory,
    context: &'a Context,
    /// The policy's path in the repository. `None` if the user named one outside it.
    path: Option<String>,
    at_base: Version,
    /// The last commit, and its own version if that has been looked up.
    at_commit: Option<(Oid, Option<Version>)>,
    /// The version last read.
    read: Option<(Version, Result<Rc<Policy>, String>)>,
}

impl<'a> PolicyPicker<'a> {
    pub fn new(history: &'a RepoHistory, bases: &[Base], context: &'a Context) -> Result<Self> {
        let path = match context.named_policy() {
            Some(named) => {
                context.policy()?;
                within(history, named)
            }
            None => Some(FILE_NAME.to_owned()),
        };
        let versions = path.iter().flat_map(|path| bases.iter().map(|base| history.entry_at(*base, path)));
        let at_base = versions.filter_map(Result::transpose).next().transpose()?;
        Ok(Self { history, context, path, at_base, at_commit: None, read: None })
    }

    /// Moves to the next commit. If it leaves the policy alone, its parent's version is reused and its tree is not read.
    pub fn advance(&mut self, commit: &LoggedCommit) {
        let is_changed = commit.changes.iter().any(|change| Some(&change.path) == self.path.as_ref());
        let inherited = self.at_commit.filter(|(last, _)| commit.parents == [*last] && !is_changed);
        self.at_commit = Some((commit.id, inherited.and_then(|(_, version)| version)));
    }

    pub fn policy(&mut self, commit: &LoggedCommit) -> Result<Rc<Policy>> {
        let version = match (self.at_base, &self.path, self.at_commit) {
            (Some(_), ..) | (_, None, _) => self.at_base,
            (_, _, Some((_, Some(known)))) => known,
            (_, Some(path), _) => self.history.entry(commit.id, path)?,
        };
        self.at_commit = Some((commit.id, Some(version)));
        let read = match self.read.take().filter(|(last, _)| *last == version) {
            Some((_, read)) => read,
            None => self.load(version).map(Rc::new).map_err(|error| format!("{error:#}")),
        };
        self.read = Some((version, read.clone()));
        // The file on disk may be fine, so the message has to say that the fault is in the base's version.
        let whose =
            self.at_base.map_or("", |_| "the base's policy rules and is broken, so land its fix first: ");
        read.map_err(|why| anyhow!("{whose}{why}"))
    }

    /// The base's policy, else the one on disk.
    pub fn at_base(&self) -> Result<Policy> {
        self.load(self.at_base)
    }

    fn load(&self, version: Version) -> Result<Policy> {
        let (Some(blob), Some(path)) = (version, &self.path) else {
            return Ok(self.context.policy()?.policy);
        };
        parse(path, &self.history.read(blob, |bytes| text(bytes)).with_context(|| format!("{path}:1"))?)
    }
}

fn within(history: &RepoHistory, file: &Path) -> Option<String> {
    let (root, file) = (history.root()?.canonicalize().ok()?, file.canonicalize().ok()?);
    file.strip_prefix(root).ok()?.to_str().map(str::to_owned)
}

/// From the repository's root, with no slash at either end.
pub(crate) fn specs_folder(policy: &Policy) -> Result<String, String> {
    let written = policy.file.boundary.specs();
    if written.split('/').any(|segment| segment == "..") {
        return Err(format!(
            "boundary.specs: {} has `..`; write it from the repository's root",
            quoted(written)
        ));
    }
    Ok(normal(written).trim_matches('/').to_owned())
}
