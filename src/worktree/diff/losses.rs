//! What a job can destroy without a breach: earlier uncommitted work in its scope, branches and stashes.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

use bstr::{BString, ByteSlice};
use rustix::fs::CWD;

use super::{ChangeKinds, Changes};
use crate::disk::open::read;
use crate::disk::path::{DOT_GIT, escape_path, join, unslashed};
use crate::disk::stamp::Stamp;
use crate::git::checkout::OpenRepo;
use crate::git::converted::BlobMatch;
use crate::git::index::{Index, IndexEntries};
use crate::git::lost::LostTip;
use crate::model::text::shell_word;
use crate::worktree::backups::Backup;
use crate::worktree::snapshot::repo::{Repo, owner};
use crate::worktree::table::Content;

/// The lines of a larger file are not compared.
const MAX_TEXT: u64 = 16 << 20;

/// What is read of a repository when it is first needed.
#[derive(Default)]
struct Opened<'a> {
    repository: OnceCell<Option<OpenRepo>>,
    before: OnceCell<IndexEntries<'a>>,
    now: OnceCell<IndexEntries<'a>>,
    /// The index with git's stamps, and the position of each path in it.
    stamped: OnceCell<Option<(Index, HashMap<BString, usize>)>>,
}

impl Opened<'_> {
    /// Whether git may have replaced the file since it had this stamp, as `git restore` does.
    fn has_git_seen(&self, repo: &Repo, inner: &[u8], before: Stamp) -> bool {
        let read = || {
            let index = Index::read(&repo.checkout).ok()?;
            let positions =
                index.entries().0.iter().enumerate().map(|(at, it)| (it.path.into(), at)).collect();
            Some((index, positions))
        };
        self.stamped.get_or_init(read).as_ref().is_none_or(|(index, positions)| {
            positions.get(inner.as_bstr()).is_some_and(|at| index.has_seen_since(*at, before))
        })
    }
}

impl Changes<'_> {
    /// The paths whose uncommitted work the job threw away, as opposed to carrying it on.
    pub(in crate::worktree) fn wiped(&self) -> Vec<&BString> {
        let opened: Vec<_> = self.deltas.iter().map(|_| Opened::default()).collect();
        let wiped =
            self.paths.iter().filter(|(path, kinds)| self.is_wiped(path, kinds, &opened) == Some(true));
        wiped.map(|(path, _)| path).collect()
    }

    pub fn wiped_paths(&self) -> Vec<String> {
        self.wiped().into_iter().map(|path| escape_path(path)).collect()
    }

    fn is_wiped<'a>(&'a self, path: &[u8], kinds: &ChangeKinds, opened: &[Opened<'a>]) -> Option<bool> {
        let repos = &self.snapshot.header.repos;
        let at = owner(repos, path);
        let (repo, opened) = (&repos[at], &opened[at]);
        let inner = repo.checkout.inner(path);
        let content = self.snapshot.table.file(path).filter(|it| it.name != DOT_GIT).map(|it| &it.content);
        let saved = content.filter(|it| matches!(it, Content::Saved(_))).and_then(Content::backup);
        if saved.is_none() && !repo.staged.contains_key(inner.as_bstr()) {
            return Some(false);
        }
        let in_index = opened.before.get_or_init(|| repo.index.entries()).of(inner).first().map(|it| it.id);
        let staged = in_index.and_then(|id| repo.blobs.get(id));
        let repository = opened.repository.get_or_init(|| repo.checkout.open().ok()).as_ref();
        let in_head = repository.zip(repo.refs.head.as_ref()).and_then(|(it, head)| it.id_at(head, inner));
        let delta = self.deltas[at].as_ref();

        let was_as_staged = matches!(content, Some(Content::Clean | Content::Converted(_)));
        if staged.is_some() && !was_as_staged && kinds.staged.contains(&at) && !kinds.committed {
            let now = opened
                .now
                .get_or_init(|| delta.and_then(|it| it.index.as_ref()).unwrap_or(&repo.index).entries());
            if now.of(inner).first().map(|entry| entry.id.as_bytes()) == in_head.as_deref() {
                return Some(true);
            }
        }
        let work = saved.or(staged.filter(|_| was_as_staged)).filter(|_| kinds.written)?;
        let place = join(&repo.checkout.root, inner);
        let Some(now) = Stamp::of(CWD, &place).ok()?.filter(|now| now.kind().is_file()) else {
            return Some(true);
        };
        let has = |id: &[u8]| {
            repo.checkout.match_blob(&place, now.size, id).is_ok_and(|it| it != BlobMatch::Different)
        };
        if in_head.as_deref().is_some_and(has) || (saved.is_some() && in_index.is_some_and(|id| has(id))) {
            return Some(true);
        }
        // The job may have edited what git put back.
        let may_be_put_back = delta.is_none_or(|it| it.has_reset)
            || opened.has_git_seen(repo, inner, self.snapshot.table.file(path)?.stamp);
        if !may_be_put_back || now.size.max(work.sum.length) > MAX_TEXT {
            return Some(may_be_put_back);
        }
        let committed = repository.zip(in_head).and_then(|(it, id)| it.blob(&id).ok()).unwrap_or_default();
        self.has_none_of(work, &committed, &read(&place).ok()?)
    }

    /// Whether the lines that the work had added to `committed` are all gone from `now`. If it only removed
    /// lines, whether those are all back.
    fn has_none_of(&self, work: &Backup, committed: &[u8], now: &[u8]) -> Option<bool> {
        let earlier = self.snapshot.backups.read(work).ok()?;
        let [committed, earlier, now] =
            [committed, &earlier, now].map(|text| text.lines().collect::<HashSet<_>>());
        Some(if earlier.is_subset(&committed) {
            committed.difference(&earlier).all(|line| now.contains(line))
        } else {
            !earlier.difference(&committed).any(|line| now.contains(line))
        })
    }

    /// The branches and stashes that are gone, each with its repository.
    pub(in crate::worktree) fn lost(&self) -> impl Iterator<Item = (&Repo, &LostTip)> {
        let repos = self.snapshot.header.repos.iter().zip(&self.deltas);
        repos.flat_map(|(repo, delta)| delta.iter().flat_map(|delta| &delta.lost).map(move |tip| (repo, tip)))
    }

    /// The name of each, and the command that brings it back.
    pub fn lost_tips(&self) -> impl Iterator<Item = (&str, String)> {
        self.lost().map(|(repo, tip)| (tip.name.as_str(), repo.git_command(&tip.arguments)))
    }

    /// The commands that take the job's commits to any of these paths off their branches.
    pub(in crate::worktree) fn undo_commands(&self, is_chosen: impl Fn(&[u8]) -> bool) -> Vec<String> {
        let mut commands = Vec::new();
        for (repo, delta) in self.snapshot.header.repos.iter().zip(&self.deltas) {
            for undo in delta.iter().flat_map(|delta| &delta.work.undos) {
                if undo.paths.iter().any(|path| is_chosen(&join(&repo.checkout.prefix, path))) {
                    commands.push(repo.git_command(&undo.arguments));
                }
            }
        }
        commands
    }
}

impl Repo {
    /// For the user to run at the worktree's root.
    pub(in crate::worktree) fn git_command(&self, arguments: &str) -> String {
        match unslashed(&self.checkout.prefix) {
            b"" => format!("git {arguments}"),
            folder => format!("git -C {} {arguments}", shell_word(&folder.to_str_lossy())),
        }
    }
}
