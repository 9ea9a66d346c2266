//! The files that `assess` itself writes. They are no job's changes, even inside the worktree.

use std::path::{Path, PathBuf};

use bstr::BString;
use serde::{Deserialize, Serialize};

use super::checkout::{Checkout, owner};
use super::path::{DOT_GIT, as_bytes, as_path, subfolder};
use super::snapshot::Repo;

pub(super) const RESCUE: &str = "assess-rescue";

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Own {
    /// Absolute, until [`Self::under`]. One that ends in `/` covers all that is in it.
    paths: Vec<BString>,
    /// Where rescue folders go.
    rescue: Option<BString>,
}

impl Own {
    pub fn file(&mut self, path: &Path) {
        // A symlink is written through or replaced, so both of its ends are ours.
        let itself = path.parent().zip(path.file_name()).map(|(folder, name)| resolved(folder).join(name));
        self.paths.extend(itself.into_iter().chain([resolved(path)]).map(|path| as_bytes(&path).into()));
    }

    pub fn folder(&mut self, parent: &Path, name: &str) {
        self.paths.push(subfolder(as_bytes(&resolved(parent).join(name)), b""));
    }

    pub fn rescue_in(&mut self, parent: &Path) {
        self.folder(parent, RESCUE);
        self.rescue = Some(as_bytes(&resolved(parent).join(RESCUE)).into());
    }

    /// A file that git tracks is the user's, whatever it is named as.
    pub(super) fn extend(&mut self, other: Self, repos: &[Repo]) {
        let new: Vec<_> = other.paths.into_iter().filter(|path| !self.covers(path)).collect();
        self.paths.extend(new.into_iter().filter(|path| !is_tracked(repos, path)));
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

    /// Those inside `root`, from there.
    pub(super) fn under(&self, root: &[u8]) -> Self {
        let inside = self.paths.iter().filter_map(|path| path.strip_prefix(root));
        Self { paths: inside.filter(|path| !path.is_empty()).map(BString::from).collect(), rescue: None }
    }

    pub(super) fn covers(&self, path: &[u8]) -> bool {
        self.paths.iter().any(|own| own == path || (own.ends_with(b"/") && path.starts_with(own)))
    }
}

fn is_tracked(repos: &[Repo], place: &[u8]) -> bool {
    let inside = place.strip_prefix(repos[0].checkout.root.as_slice());
    // The usual places are settled without decoding an index.
    inside.filter(|path| !path.starts_with(b".git/") && !path.ends_with(b"/")).is_some_and(|path| {
        let repo = &repos[owner(repos, path)];
        repo.index.records().position(&path[repo.checkout.prefix.len()..]).is_some()
    })
}

/// Absolute and without symlinks, as far as it exists.
pub(super) fn resolved(path: &Path) -> PathBuf {
    let path = Path::new(".").join(path);
    let real = |part: &Path| Some(part.canonicalize().ok()?.join(path.strip_prefix(part).ok()?));
    path.ancestors().find_map(real).map_or_else(|| path.clone(), |real| real.components().collect())
}
