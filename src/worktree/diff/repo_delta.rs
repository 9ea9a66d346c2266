//! What has changed in a repository's index and refs since a snapshot.

use std::collections::BTreeSet;

use anyhow::Result;
use bstr::BString;

use crate::disk::stamp::Moment;
use crate::git::checkout::OpenRepo;
use crate::git::history::work::Work;
use crate::git::index::Index;
use crate::git::lost::LostTip;
use crate::git::reflogs::{RefState, Reflogs};
use crate::git::refs::{REPLACEMENTS, Refs, Tips};
use crate::model::scope::ChangeKind;
use crate::worktree::snapshot::repo::Repo;

#[derive(Default)]
pub(crate) struct RepoDelta {
    /// The new index, if it changed.
    pub index: Option<Index>,
    pub staged: Vec<BString>,
    /// The paths at which HEAD differs.
    pub committed: Vec<BString>,
    /// Those of them that only other people's commits changed, and at which the index is as HEAD.
    pub pulled: Vec<BString>,
    pub work: Work,
    /// For a snapshot of format 2, which has no [`Tips`]: committed on its branch, which HEAD has left.
    pub left_behind: Vec<BString>,
    /// See [`Refs::leap_from`].
    pub leap: Option<String>,
    /// Why HEAD's commit cannot be read. Objects can go without any ref changing.
    pub why_no_head: Option<anyhow::Error>,
    pub lost: Vec<LostTip>,
    /// See [`Reflogs::has_reset`].
    pub has_reset: bool,
    /// Its files are plain files: its `.git` is gone, or it is a build output.
    pub is_plain: bool,
    /// The tags that were moved or deleted, and the replacements that changed in any way.
    pub refs: Vec<(BString, ChangeKind)>,
}

impl RepoDelta {
    pub fn plain() -> Self {
        Self { is_plain: true, ..Self::default() }
    }

    pub fn read(repo: &Repo, taken: Moment) -> Result<Self> {
        let mut delta = Self { index: repo.index.reread(&repo.checkout, taken)?, ..Self::default() };
        if let Some(index) = &delta.index {
            delta.staged =
                repo.index.entries().differences(&index.entries()).into_iter().map(Into::into).collect();
        }
        if !repo.ref_files.are_untouched(taken) {
            delta.add_refs(repo)?;
        }
        delta.why_no_head = repo.checkout.read(OpenRepo::check_head).err();
        Ok(delta)
    }

    fn add_refs(&mut self, repo: &Repo) -> Result<()> {
        let checkout = &repo.checkout;
        let old_tips = repo.extras.as_ref().map(|extras| &extras.tips);
        let owned = (repo.refs.head.clone(), old_tips.cloned().unwrap_or_default());
        let (repository, (refs, tips, reflogs)) = checkout.read(move |opened| {
            let (refs, tips) = (Refs::read(opened)?, Tips::read(opened)?);
            let now = RefState { refs: &refs, tips: &tips };
            let reflogs = Reflogs::read(opened, owned.0.as_deref(), &owned.1, now);
            Ok((refs, tips, reflogs))
        })?;
        let since = |commit: Option<&str>| checkout.between(repo.refs.head.as_deref(), commit);
        self.committed = since(refs.head.as_deref())?;
        self.leap = refs.leap_from(&repo.refs, checkout);
        for (tag, _) in repo.refs.tags.iter().filter(|(tag, id)| refs.tags.get(*tag) != Some(id)) {
            self.refs.push((tag.clone(), ChangeKind::between(true, refs.tags.contains_key(tag))));
        }
        let Some(old_tips) = old_tips else {
            if let Some(tip) = repo.refs.branch.as_ref().and_then(|name| tips.refs.get(name)) {
                self.left_behind = since(Some(tip))?;
            }
            return Ok(());
        };

        let replacements = old_tips.under(REPLACEMENTS).chain(tips.under(REPLACEMENTS));
        for name in replacements.map(|(name, _)| name).collect::<BTreeSet<_>>() {
            let (was, is) = (old_tips.refs.get(name), tips.refs.get(name));
            if was != is {
                self.refs.push((name.clone(), ChangeKind::between(was.is_some(), is.is_some())));
            }
        }
        let before = RefState { refs: &repo.refs, tips: old_tips };
        let now = RefState { refs: &refs, tips: &tips };
        self.has_reset = reflogs.has_reset;
        self.lost = checkout.lost_tips(before, now, &reflogs);
        self.work = repository.into_history().work(before, now, &reflogs)?;
        if let Some(others) = self.work.not_only_pulled.take() {
            let staged = checkout.staged(refs.head.as_deref())?;
            let is_pulled = |path: &&BString| {
                !others.contains(*path) && !staged.contains_key(*path) && !repo.staged.contains_key(*path)
            };
            self.pulled = self.committed.iter().filter(is_pulled).cloned().collect();
        }
        Ok(())
    }
}
