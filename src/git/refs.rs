//! HEAD, the tags, and the other refs.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use bstr::BString;
use git2::{ErrorCode, Oid};
use rustix::fs::CWD;
use serde::{Deserialize, Serialize};

use super::checkout::{Checkout, OpenRepo, plain};
use super::discover::open_git_dir;
use super::history::RepoHistory;
use super::program;
use crate::disk::path::{as_bytes, as_path, join, resolved};
use crate::disk::stamp::{Moment, Stamp};
use crate::model::text::hash;

pub(crate) const BRANCHES: &str = "refs/heads/";
pub(crate) const REMOTES: &str = "refs/remotes/";
pub(crate) const REPLACEMENTS: &str = "refs/replace/";
pub(crate) const TAGS: &str = "refs/tags/";
/// With a name after it, this stands for the HEAD of another worktree. The main one has the empty name.
pub(super) const SIBLINGS: &str = "worktrees/";

/// Object ids are in hex.
#[derive(Serialize, Deserialize)]
pub(crate) struct Refs {
    /// `None` before the first commit.
    pub head: Option<String>,
    /// `None` if HEAD is detached.
    pub branch: Option<BString>,
    pub tags: BTreeMap<BString, String>,
}

impl Refs {
    pub fn read(opened: &OpenRepo) -> Result<Self> {
        let (head, repository) = (opened.tip("HEAD")?, &opened.0);
        let branch =
            repository.find_reference("HEAD").ok().and_then(|it| it.symbolic_target_bytes().map(Into::into));
        Ok(Self { head, branch, tags: opened.refs_under(&[TAGS])? })
    }

    /// Describes the move of HEAD since `before`, if it did more than add commits to the same branch.
    pub fn leap_from(&self, before: &Self, checkout: &Checkout) -> Option<String> {
        let (from, to) = (before.head.as_deref()?, self.head.as_deref().unwrap_or("no commit"));
        let fork = || program::merge_base(checkout.git(), &[checkout.id(from)?, checkout.id(to)?]);
        let descends = || fork().is_ok_and(|fork| fork.as_deref() == Some(from));
        let is_leap = from != to && !(self.branch == before.branch && descends());
        is_leap.then(|| format!("HEAD moved from {from:.9} to {to:.9}"))
    }
}

/// The refs that tell later which commits are new, and which were lost. Object ids are in hex.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Tips {
    /// Branches, remote-tracking branches, replacements and [`SIBLINGS`].
    pub refs: BTreeMap<BString, String>,
    /// Newest first.
    pub stashes: Vec<String>,
    /// The length of HEAD's reflog, and the [`RefMove::mark`] of its last entry.
    pub head_log: Option<(usize, u64)>,
}

impl Tips {
    pub fn read(opened: &OpenRepo) -> Result<Self> {
        let head_log = opened.moves(b"HEAD");
        let mut refs = opened.refs_under(&[BRANCHES, REMOTES, REPLACEMENTS])?;
        refs.extend(opened.siblings().filter_map(|(name, sibling)| Some((name, sibling.tip("HEAD").ok()??))));
        Ok(Self {
            refs,
            stashes: opened.moves(b"refs/stash").iter().rev().map(|stash| stash.to.to_string()).collect(),
            head_log: head_log.last().map(|last| (head_log.len(), last.mark())),
        })
    }

    pub fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a BString, &'a String)> {
        self.refs.range(BString::from(prefix)..).take_while(|(name, _)| name.starts_with(prefix.as_bytes()))
    }
}

/// An entry of a reflog.
pub(super) struct RefMove {
    pub from: Oid,
    pub to: Oid,
    pub message: String,
}

impl RefMove {
    pub fn mark(&self) -> u64 {
        hash(format!("{} {} {}", self.from, self.to, self.message).as_bytes())
    }
}

impl OpenRepo {
    fn refs_under(&self, prefixes: &[&str]) -> Result<BTreeMap<BString, String>> {
        let mut refs = BTreeMap::new();
        for prefix in prefixes {
            for found in self.0.references_glob(&format!("{prefix}*")).map_err(plain)? {
                let found = found.map_err(plain)?;
                let id = found.target().or_else(|| found.resolve().ok()?.target());
                refs.extend(id.map(|id| (found.name_bytes().into(), id.to_string())));
            }
        }
        Ok(refs)
    }

    /// The other worktrees, each with its name under [`SIBLINGS`].
    pub(super) fn siblings(&self) -> impl Iterator<Item = (BString, Self)> {
        let (common, own) = (self.0.commondir(), resolved(self.0.path()));
        let linked = common.join(SIBLINGS).read_dir().into_iter().flatten().flatten();
        let linked =
            linked.map(|it| (join(SIBLINGS.as_bytes(), it.file_name().as_encoded_bytes()), it.path()));
        let all = linked.chain([(SIBLINGS.into(), common.to_owned())]);
        let others = all.filter(move |(_, git_dir)| resolved(git_dir) != own);
        others.filter_map(|(name, git_dir)| Some((name, Self(open_git_dir(&git_dir).ok()?))))
    }

    /// A ref's log, oldest first. It is empty if it cannot be read.
    pub(super) fn moves(&self, name: &[u8]) -> Vec<RefMove> {
        // libgit2 makes a log that is not there.
        let name = str::from_utf8(name).ok().filter(|name| self.0.reference_has_log(name).unwrap_or(false));
        let Some(log) = name.and_then(|name| self.0.reflog(name).ok()) else { return Vec::new() };
        let read = |entry: git2::ReflogEntry<'_>| RefMove {
            from: entry.id_old(),
            to: entry.id_new(),
            message: String::from_utf8_lossy(entry.message_bytes().unwrap_or_default()).into_owned(),
        };
        log.iter().rev().map(read).collect()
    }

    pub fn into_history(self) -> RepoHistory {
        RepoHistory(self.0)
    }

    /// The id of what a commit has at a path.
    pub fn id_at(&self, commit: &str, path: &[u8]) -> Option<Vec<u8>> {
        let commit = self.0.find_commit(Oid::from_str_ext(commit, self.0.object_format()).ok()?).ok()?;
        Some(commit.tree().ok()?.get_path(as_path(path)).ok()?.id().as_bytes().to_owned())
    }

    /// Fails if HEAD leads to a commit that cannot be read.
    pub fn check_head(&self) -> Result<()> {
        let Ok(head) = self.0.refname_to_id("HEAD") else { return Ok(()) };
        self.0.find_commit(head).map(drop).ok().context("HEAD's commit is missing or damaged; run `git fsck`")
    }

    pub fn delete_ref(&self, name: &str) -> Result<()> {
        self.0.find_reference(name).and_then(|mut found| found.delete()).map_err(plain)
    }

    /// The id that a ref leads to. `None` if there is no such ref.
    pub fn tip(&self, name: &str) -> Result<Option<String>> {
        match self.0.refname_to_id(name) {
            Err(error) if error.code() == ErrorCode::NotFound => Ok(None),
            id => Ok(Some(id.map_err(plain)?.to_string())),
        }
    }

    pub fn restore_ref(&self, name: &str, hex: &str) -> Result<()> {
        let id = Oid::from_str_ext(hex, self.0.object_format()).map_err(plain)?;
        self.0.reference(name, id, true, "assess: rollback").map(drop).map_err(plain)
    }
}

/// The git command that has stopped halfway, if one has.
pub(crate) fn operation(checkout: &Checkout) -> Option<&'static str> {
    const MARKS: [(&str, &str); 6] = [
        ("rebase-apply/applying", "am"),
        ("rebase-apply", "rebase"),
        ("rebase-merge", "rebase"),
        ("MERGE_HEAD", "merge"),
        ("CHERRY_PICK_HEAD", "cherry-pick"),
        ("REVERT_HEAD", "revert"),
    ];
    let git_dir = as_path(&checkout.git_dir);
    // With a reftable, the last two are refs and not files.
    let is_ref = |mark: &str| {
        git_dir.join("reftable").is_dir()
            && program::output(checkout.git().args(["rev-parse", "-q", "--verify", mark]), b"").is_ok()
    };
    let is_marked = |mark: &str| git_dir.join(mark).exists() || (mark.ends_with("_HEAD") && is_ref(mark));
    MARKS.into_iter().find(|(mark, _)| is_marked(mark)).map(|(_, command)| command)
}

/// The stamps of every file that could hold one of the [`Refs`] or [`Tips`]. While they are unchanged, so are the refs.
#[derive(Serialize, Deserialize)]
pub(crate) struct RefFiles(Option<Vec<(BString, Option<Stamp>)>>);

impl RefFiles {
    pub fn read(checkout: &Checkout, OpenRepo(repository): &OpenRepo, refs: &Refs) -> Self {
        let read = || {
            let head = repository.find_reference("HEAD").ok()?;
            let branch = head.symbolic_target_bytes();
            // A longer chain of names, or a symlink, could change at a link that is not watched.
            let is_direct = head.resolve().is_ok_and(|end| branch.is_none_or(|it| it == end.name_bytes()));
            let common =
                [&b"config"[..], b"packed-refs", b"reftable/tables.list", b"logs/refs/stash", b"worktrees"];
            let common = common.into_iter().chain(branch);
            let common = common.chain(refs.tags.keys().map(|tag| tag.as_slice()));
            let private = [&b"HEAD"[..], b"logs/HEAD", b"reftable/tables.list"]
                .map(|name| join(&checkout.git_dir, name));
            let stamped = |place: BString| {
                let stamp = Stamp::of(CWD, &place).ok()?;
                (is_direct && stamp.is_none_or(|it| !it.kind().is_symlink())).then_some((place, stamp))
            };
            let common = common.map(|name| join(&checkout.common_dir, name));
            common.chain(private).chain(loose_refs(checkout)?).map(stamped).collect()
        };
        Self(read())
    }

    pub fn are_untouched(&self, taken: Moment) -> bool {
        let is_same = |(place, before): &(BString, Option<Stamp>)| {
            Stamp::of(CWD, place).is_ok_and(|now| now == *before && now.is_none_or(|it| it.is_settled(taken)))
        };
        self.0.as_ref().is_some_and(|files| files.iter().all(is_same))
    }
}

/// Every folder under `refs`, whose stamp shows that a ref was made, and the files of branches and replacements.
fn loose_refs(checkout: &Checkout) -> Option<Vec<BString>> {
    let common = as_path(&checkout.common_dir);
    let watched = [BRANCHES, REPLACEMENTS].map(|prefix| common.join(prefix));
    let (mut places, mut folders) = (Vec::new(), vec![common.join("refs")]);
    while let Some(folder) = folders.pop() {
        let is_watched = watched.iter().any(|watched| folder.starts_with(watched));
        for entry in folder.read_dir().ok()? {
            let entry = entry.ok()?;
            if entry.file_type().ok()?.is_dir() {
                folders.push(entry.path());
            } else if is_watched {
                places.push(as_bytes(&entry.path()).into());
            }
        }
        places.push(as_bytes(&folder).into());
    }
    Some(places)
}
