//! The files that `assess` itself writes. They never count as a job's changes, even inside the worktree.

use std::path::Path;

use bstr::BString;
use serde::{Deserialize, Serialize};

use crate::disk::path::{DOT_GIT, as_bytes, as_path, resolved, subfolder};
use crate::git::checkout::Checkout;

pub(crate) const RESCUE: &str = "assess-rescue";

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Exclusions {
    /// Absolute, until [`Self::under`]. One that ends in `/` covers all that is in it.
    paths: Vec<BString>,
    /// Where rescue folders go.
    rescue: Option<BString>,
}

impl Exclusions {
    pub fn file(&mut self, path: &Path) {
        // A symlink may be written through or replaced, so both it and its target are excluded.
        let itself = path.parent().zip(path.file_name()).map(|(folder, name)| resolved(folder).join(name));
        self.paths.extend(itself.into_iter().chain([resolved(path)]).map(|path| as_bytes(&path).into()));
    }

    pub fn folder(&mut self, folder: &Path) {
        let Some((parent, name)) = folder.parent().zip(folder.file_name()) else { return };
        self.paths.push(subfolder(as_bytes(&resolved(parent).join(name)), b""));
    }

    pub fn rescue_in(&mut self, parent: &Path) {
        self.folder(&parent.join(RESCUE));
        self.rescue = Some(as_bytes(&resolved(parent).join(RESCUE)).into());
    }

    /// Adds the other's paths. A tracked file belongs to the user and is never excluded, even if it is named as the log.
    pub(super) fn extend(&mut self, other: Self, is_tracked: impl Fn(&[u8]) -> bool) {
        let new: Vec<_> = other.paths.into_iter().filter(|path| !self.covers(path)).collect();
        self.paths.extend(new.into_iter().filter(|path| !is_tracked(path)));
        self.rescue = other.rescue.or(self.rescue.take());
    }

    /// A git folder may be in the worktree under another name than `.git`. It is watched as metadata.
    pub(super) fn git_folders(&mut self, checkout: &Checkout) {
        let usual = subfolder(&checkout.root, DOT_GIT);
        let folders = [&checkout.git_dir, &checkout.common_dir];
        self.paths.extend(folders.into_iter().filter(|folder| !folder.starts_with(&usual)).cloned());
    }

    pub(super) fn rescue(&self) -> Option<&Path> {
        self.rescue.as_ref().map(|folder| as_path(folder))
    }

    /// The exclusions inside `root`, relative to it.
    pub(super) fn under(&self, root: &[u8]) -> Self {
        let inside = self.paths.iter().filter_map(|path| path.strip_prefix(root));
        Self { paths: inside.filter(|path| !path.is_empty()).map(BString::from).collect(), rescue: None }
    }

    pub(super) fn covers(&self, path: &[u8]) -> bool {
        self.paths.iter().any(|it| it == path || (it.ends_with(b"/") && path.starts_with(it)))
    }
}
