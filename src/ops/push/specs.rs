//! Which version of a task's spec applies to a commit.

use std::collections::HashMap;

use anyhow::{Result, anyhow};

use super::rules::specs_folder;
use crate::git::history::log::{LoggedCommit, PathChange};
use crate::git::history::range::Base;
use crate::git::history::{Oid, RepoHistory};
use crate::input::files::text;
use crate::model::glob::WidePattern;
use crate::model::scope::Scope;
use crate::policy::{FILE_NAME, Policy};
use crate::task::spec_index::{SpecFile, SpecIndex};

/// Follows the commits in order, and reads only the specs that each one changes.
pub(super) struct SpecPicker<'a> {
    history: &'a RepoHistory,
    bases: &'a [Base],
    /// The folder that the indexes were filled from.
    folder: Option<String>,
    base: SpecIndex,
    /// The specs that `added_at` has and the bases have not, and the version of each.
    added: SpecIndex,
    versions: HashMap<String, Oid>,
    added_at: Option<Oid>,
    /// The folder's tree when `added` was last filled from one, unless it has changed since.
    tree: Option<Oid>,
}

impl<'a> SpecPicker<'a> {
    pub fn new(history: &'a RepoHistory, bases: &'a [Base]) -> Self {
        let (base, added, versions) = Default::default();
        Self { history, bases, folder: None, base, added, versions, added_at: None, tree: None }
    }

    pub fn advance(&mut self, commit: &LoggedCommit) {
        if self.added_at.is_none_or(|last| commit.parents != [last]) {
            return;
        }
        self.added_at = Some(commit.id);
        for PathChange { path, blob: version, .. } in &commit.changes {
            if self.is_added(path) {
                self.tree = None;
                self.update(path, *version);
            }
        }
    }

    /// The path of the task's spec, and its scope.
    pub fn scope(&mut self, commit: &LoggedCommit, task: &str, policy: &Policy) -> Result<(String, Scope)> {
        let folder = specs_folder(policy).map_err(|why| anyhow!(why))?;
        if self.folder.as_ref() != Some(&folder) {
            *self = Self::new(self.history, self.bases);
            self.base = self.read_bases(&folder)?;
            self.folder = Some(folder.clone());
        }
        if self.added_at != Some(commit.id) && !self.base.has_id(&task.to_lowercase()) {
            self.read_added(commit, &folder)?;
        }
        let file = self.base.find(&self.added, task, &folder).map_err(|why| anyhow!(why))?;
        let spec = file.spec.as_ref().map_err(|fault| anyhow!(file.place(fault)))?;
        let mut scope = spec.scope(policy, Some(&file.path)).map_err(|fault| anyhow!(file.place(&fault)))?;
        // A spec that was moved, as into `done/`, is still the task's own file.
        for PathChange { path, blob: version, .. } in
            commit.changes.iter().filter(|change| change.path != file.path && self.is_added(&change.path))
        {
            if let Some(allowed) = &mut scope.allowed_paths
                && version.is_some_and(|version| self.file(path, version).id == file.id)
                && self.history.entry(commit.id, &file.path)?.is_none()
            {
                allowed.push(WidePattern::literal(path));
            }
        }
        Ok((file.path.clone(), scope))
    }

    fn read_bases(&self, folder: &str) -> Result<SpecIndex> {
        let (mut index, usual) = (SpecIndex::default(), Policy::default());
        for base in self.bases {
            // A base without a policy uses the default folder. Otherwise a push could add a policy that looks elsewhere.
            let implied =
                self.history.entry(base.commit, FILE_NAME)?.is_none().then(|| usual.file.boundary.specs());
            for folder in implied.filter(|implied| *implied != folder).into_iter().chain([folder]) {
                let files = self.history.files_at(*base, folder)?;
                let unseen = files.iter().filter(|(path, _)| is_markdown(path) && !index.has_path(path));
                let mut found: Vec<_> = unseen.map(|(path, version)| self.file(path, *version)).collect();
                // A side branch must not take over the prefix by which the trunk's spec is named.
                let is_taken =
                    |id: &String| if base.is_side { index.answers_to(id) } else { index.has_id(id) };
                found.retain(|file| !file.id.as_ref().is_some_and(is_taken));
                for file in found {
                    index.insert(file);
                }
            }
        }
        Ok(index)
    }

    fn read_added(&mut self, commit: &LoggedCommit, folder: &str) -> Result<()> {
        let tree = self.history.entry(commit.id, folder)?;
        if tree.is_none() || tree != self.tree {
            let files = self.history.files(tree, folder)?;
            let now: HashMap<_, _> = files.into_iter().filter(|(path, _)| self.is_added(path)).collect();
            let gone: Vec<_> =
                self.versions.keys().filter(|path| !now.contains_key(*path)).cloned().collect();
            for path in &gone {
                self.update(path, None);
            }
            for (path, version) in &now {
                self.update(path, Some(*version));
            }
        }
        self.added_at = Some(commit.id);
        self.tree = tree;
        Ok(())
    }

    fn update(&mut self, path: &str, version: Option<Oid>) {
        match version {
            None => {
                self.versions.remove(path);
                self.added.remove(path);
            }
            Some(version) if self.versions.get(path) == Some(&version) => {}
            Some(version) => {
                self.versions.insert(path.to_owned(), version);
                self.added.insert(self.file(path, version));
            }
        }
    }

    fn is_added(&self, path: &str) -> bool {
        let is_in = |folder: &str| {
            folder.is_empty() || path.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/'))
        };
        self.folder.as_deref().is_some_and(is_in) && is_markdown(path) && !self.base.has_path(path)
    }

    fn file(&self, path: &str, version: Oid) -> SpecFile {
        SpecFile::new(
            path,
            self.history.read(version, |bytes| text(bytes)).map_err(|error| error.to_string()),
        )
    }
}

fn is_markdown(path: &str) -> bool {
    path.rsplit_once('.').is_some_and(|(_, ending)| {
        ["md", "markdown", "mdx"].iter().any(|known| ending.eq_ignore_ascii_case(known))
    })
}
