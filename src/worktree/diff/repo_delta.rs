//! What has changed in a repository's index and refs since a snapshot.

use anyhow::Result;
use bstr::BString;

use crate::disk::stamp::Moment;
use crate::git::index::Index;
use crate::git::refs::Refs;
use crate::worktree::snapshot::repo::Repo;

#[derive(Default)]
pub(crate) struct RepoDelta {
    /// The new index, if it changed.
    pub index: Option<Index>,
    pub staged: Vec<BString>,
    pub committed: Vec<BString>,
    /// Committed on the snapshot's branch, which HEAD has left.
    pub left_behind: Vec<BString>,
    /// See [`Refs::leap_from`].
    pub leap: Option<String>,
    /// Its `.git` is gone, so its files are plain files.
    pub is_gone: bool,
    /// The tags that were moved or deleted.
    pub tags: Vec<BString>,
}

impl RepoDelta {
    pub fn read(repo: &Repo, taken: Moment) -> Result<Self> {
        let mut delta = Self { index: repo.index.reread(&repo.checkout, taken)?, ..Self::default() };
        if let Some(index) = &delta.index {
            delta.staged =
                repo.index.entries().differences(&index.entries()).into_iter().map(Into::into).collect();
        }
        if !repo.ref_files.are_untouched(taken) {
            let branch = repo.refs.branch.as_ref().and_then(|name| String::from_utf8(name.to_vec()).ok());
            let (repository, (refs, branch_tip)) = repo.checkout.read(move |repository| {
                let branch_tip = branch.map(|name| repository.tip(&name)).transpose()?.flatten();
                Ok((Refs::read(repository)?, branch_tip))
            })?;
            let since =
                |commit: &Option<String>| repo.checkout.between(repo.refs.head.as_deref(), commit.as_deref());
            delta.committed = since(&refs.head)?;
            if branch_tip.is_some() && branch_tip != refs.head {
                delta.left_behind = since(&branch_tip)?;
            }
            delta.leap = refs.leap_from(&repo.refs, &repository);
            let moved = repo.refs.tags.iter().filter(|(tag, id)| refs.tags.get(*tag) != Some(id));
            delta.tags = moved.map(|(tag, _)| tag.clone()).collect();
        }
        Ok(delta)
    }
}
