//! The part of a snapshot that is not its table.

use bstr::BString;
use serde::{Deserialize, Serialize};

use super::metadata::Metadata;
use super::repo::{Repo, owner};
use crate::disk::stamp::Moment;
use crate::worktree::exclusions::Exclusions;

#[derive(Serialize, Deserialize)]
pub(crate) struct Header {
    /// The scope, as JSON.
    pub note: String,
    pub taken: Moment,
    pub exclusions: Exclusions,
    /// Sorted by prefix, so the outer one is first.
    pub repos: Vec<Repo>,
    /// One for each `.git` folder, even one that is not a repository yet.
    pub metadata: Vec<Metadata>,
}

impl Header {
    pub fn root(&self) -> &BString {
        &self.repos[0].checkout.root
    }

    pub fn exclude(&mut self, more: Exclusions) {
        self.exclusions.extend(more, |place| is_tracked(&self.repos, place));
    }

    /// The exclusions inside the worktree, relative to its root.
    pub fn excluded(&self) -> Exclusions {
        self.exclusions.under(self.root())
    }
}

fn is_tracked(repos: &[Repo], place: &[u8]) -> bool {
    let inside = place.strip_prefix(repos[0].checkout.root.as_slice());
    // Folders and the usual places in `.git` are ruled out without decoding an index.
    inside.filter(|path| !path.starts_with(b".git/") && !path.ends_with(b"/")).is_some_and(|path| {
        let repo = &repos[owner(repos, path)];
        repo.index.entries().position(repo.checkout.inner(path)).is_some()
    })
}
