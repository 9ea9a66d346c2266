//! Removing a linked worktree that a job added. Without only its `.git` file, git there would act on the main checkout.

use std::collections::BTreeMap;
use std::os::fd::AsFd;

use anyhow::{Context, Result, anyhow, ensure};
use bstr::BString;
use rustix::fs::CWD;

use super::replace::{Rollback, Target};
use crate::disk::open::read;
use crate::disk::path::{DOT_GIT, as_bytes, as_path, join, resolved, split, unslashed};
use crate::disk::stamp::Stamp;
use crate::worktree::diff::{ChangeKinds, Changes};
use crate::worktree::table::Table;

impl Rollback<'_> {
    /// Moves each new worktree whose `.git` is among `paths` to the rescue folder. Returns the outcome for all in it.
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

    fn take_whole(&mut self, target: &Target<'_>) -> Result<()> {
        self.rescue.take(target.section, target.base, target.parent(false)?.as_fd(), target.path)
    }
}
