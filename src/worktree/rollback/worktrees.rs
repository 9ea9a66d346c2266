//! Linked worktrees inside this one. Each is both a folder and a record in the git folder, and needs the two together.

use std::collections::BTreeMap;
use std::os::fd::AsFd;

use anyhow::{Context, Result, anyhow, ensure};
use bstr::BString;
use rustix::fs::CWD;

use super::replace::{Rollback, Target, give_back};
use super::restage::restage;
use crate::disk::open::read;
use crate::disk::path::{DOT_GIT, as_bytes, as_path, join, resolved, split, unslashed};
use crate::disk::stamp::Stamp;
use crate::git::checkout::Checkout;
use crate::worktree::diff::{ChangeKinds, Changes};
use crate::worktree::snapshot::metadata::Metadata;
use crate::worktree::snapshot::repo::{Repo, owner};
use crate::worktree::table::Table;

impl Rollback<'_> {
    /// Moves each new worktree whose `.git` is among `paths` to the rescue folder. Returns the outcome for all in it.
    /// If only its `.git` file were removed, git there would act on the main checkout.
    pub fn added_worktrees(
        &mut self,
        changes: &Changes<'_>,
        paths: &[(&BString, &ChangeKinds)],
    ) -> BTreeMap<BString, Result<()>> {
        let mut settled = BTreeMap::new();
        for (path, _) in paths {
            let (folder, name) = split(path);
            let was_empty = || self.snapshot.table.under(folder).iter().all(|it| it.files.is_empty());
            if name != DOT_GIT || folder.is_empty() || !was_empty() {
                continue;
            }
            let Some(git_dir) = self.linked_git_dir(folder) else { continue };
            let moved = self.move_away(folder, &git_dir);
            let inside =
                changes.paths.range(BString::from(folder)..).take_while(|(it, _)| it.starts_with(folder));
            for (path, _) in inside {
                settled.insert(path.clone(), moved.as_ref().map(drop).map_err(|why| anyhow!("{why:#}")));
            }
        }
        settled
    }

    /// Where git keeps the index and HEAD of the worktree in `folder`, if it is a linked one.
    fn linked_git_dir(&self, folder: &[u8]) -> Option<BString> {
        let root = join(self.snapshot.header.root(), folder);
        let text = read(&join(&root, DOT_GIT)).ok()?;
        let git_dir =
            resolved(&as_path(&root).join(as_path(text.strip_prefix(b"gitdir: ")?.trim_ascii_end())));
        git_dir.join("commondir").is_file().then(|| as_bytes(&git_dir).into())
    }

    fn move_away(&mut self, folder: &[u8], git_dir: &[u8]) -> Result<()> {
        let header = &self.snapshot.header;
        let made = Stamp::of(CWD, &join(git_dir, b"/commondir"))?.context("its git folder is gone")?;
        ensure!(
            !made.is_settled(header.taken),
            "it is an earlier worktree; move it back with `git worktree move`"
        );
        let target = Target {
            base: header.root(),
            path: unslashed(folder),
            folders: &self.snapshot.table,
            section: b"files",
        };
        self.take_whole(&target)?;
        target.prune();

        // Git's record of it goes too, or its branch would count as checked out.
        for checkout in header.repos.iter().map(|repo| &repo.checkout) {
            let record = git_dir.strip_prefix(checkout.common_dir.as_slice());
            if let Some(path) = record.filter(|path| split(path).0 == b"worktrees/") {
                let section = &join(b"git/", &checkout.prefix);
                return self.take_whole(&Target {
                    base: &checkout.common_dir,
                    path,
                    folders: &Table::default(),
                    section,
                });
            }
        }
        Ok(())
    }

    /// Makes git's record again for each earlier worktree that lost it, if its `.git` is among `paths`.
    pub fn removed_worktrees(&mut self, paths: &[(&BString, &ChangeKinds)]) -> BTreeMap<BString, Result<()>> {
        let header = &self.snapshot.header;
        let mut settled = BTreeMap::new();
        for metadata in header.metadata.iter().skip(1) {
            let checkout = &metadata.checkout;
            let is_linked = checkout.git_dir != checkout.common_dir && as_path(&checkout.common_dir).is_dir();
            if !is_linked || as_path(&checkout.git_dir).join("gitdir").exists() {
                continue;
            }
            let git = join(&checkout.prefix, DOT_GIT);
            let inside = join(&git, b"/");
            let Some((path, _)) = paths.iter().find(|(path, _)| **path == git || path.starts_with(&inside))
            else {
                continue;
            };
            if let Err(why) = self.make_record(&header.repos[owner(&header.repos, &git)], metadata) {
                settled.insert((*path).clone(), Err(why.context("git's record of it cannot be made again")));
            }
        }
        settled
    }

    fn make_record(&mut self, repo: &Repo, metadata: &Metadata) -> Result<()> {
        let Checkout { root, git_dir, common_dir, prefix, .. } = &repo.checkout;
        let (folders, section) = (&Table::default(), &join(b"git/", prefix));
        let record = git_dir.strip_prefix(common_dir.as_slice()).context("it was in another folder")?;
        let parent =
            Target { base: common_dir, path: &join(record, b"HEAD"), folders, section }.parent(true)?;
        for (name, before) in metadata.files.iter().filter(|(name, _)| Metadata::is_private(name)) {
            self.put_back(&Target { base: git_dir, path: name, folders, section }, Some(before))?;
        }
        let write = |name: &str, text: &[u8]| std::fs::write(as_path(git_dir).join(name), join(text, b"\n"));
        // If its branch has moved or is gone, only the commit fits its files.
        let (branch, commit) = (repo.refs.branch.as_ref(), repo.refs.head.as_ref());
        write("HEAD", &join(b"ref: ", branch.map_or(&b"refs/heads/main"[..], |name| name.as_slice())))?;
        let tip = repo.checkout.open()?.tip("HEAD")?;
        if let Some(commit) = commit.filter(|commit| branch.is_none() || tip.as_ref() != Some(commit)) {
            write("HEAD", commit.as_bytes())?;
        }
        // Git runs in the worktree's folder.
        let (base, folders) = (self.snapshot.header.root(), &self.snapshot.table);
        Target { base, path: &join(prefix, DOT_GIT), folders, section }.parent(true)?;
        let entries = repo.index.entries();
        let all = entries.0.iter().map(|entry| entry.path.as_ref()).collect();
        let left = restage(repo, &all, &self.snapshot.backups, &mut self.rescue)?;
        // This goes last, so that a record without it is made again.
        write("gitdir", &join(root, DOT_GIT))?;
        for name in ["gitdir", "HEAD", "index"] {
            give_back(&parent, name.as_bytes(), None);
        }
        left.into_iter().next().map_or(Ok(()), |(_, why)| Err(why))
    }

    fn take_whole(&mut self, target: &Target<'_>) -> Result<()> {
        self.rescue.take(target.section, target.base, target.parent(false)?.as_fd(), target.path)
    }
}
