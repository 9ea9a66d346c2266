//! Earlier commits that a job left on no branch, and keeping them from `git gc`.

use std::collections::HashSet;

use anyhow::{Context, Result};
use bstr::{BString, ByteSlice};

use super::checkout::Checkout;
use super::program;
use super::reflogs::{RefState, Reflogs};
use super::refs::{BRANCHES, REMOTES, SIBLINGS};
use crate::model::text::shell_word;

/// Unpushed work that is larger than this is left to git alone.
const MAX_PACK: u64 = 64 << 20;

/// What a ref held at the snapshot.
pub(crate) struct LostTip {
    /// Such as "the branch topic".
    pub name: String,
    pub commit: String,
    /// The arguments with which `git` brings it back, quoted for a shell.
    pub arguments: String,
}

impl Checkout {
    /// A branch that was only amended or rebased is not lost.
    pub fn lost_tips(&self, before: RefState<'_>, now: RefState<'_>, reflogs: &Reflogs) -> Vec<LostTip> {
        let mut lost = Vec::new();
        let mut check = |name: String, commit: &String, branch: &str| {
            if !self.is_on_a_branch(commit, now.refs.head.as_deref()) {
                let arguments = format!("branch {} {commit:.12}", shell_word(branch));
                lost.push(LostTip { name, commit: commit.clone(), arguments });
            }
        };
        for (name, commit) in before.tips.under(BRANCHES) {
            let branch = name[BRANCHES.len()..].to_str_lossy();
            match now.tips.refs.get(name) {
                None => check(format!("the branch {branch}"), commit, &branch),
                Some(tip) if tip == commit => {}
                Some(tip) if reflogs.built_on.contains(name) && self.is_carried_on(commit, tip) => {}
                Some(_) => {
                    check(format!("the earlier tip of {branch}"), commit, &format!("{branch}-{commit:.7}"))
                }
            }
        }
        if let Some(head) = &before.refs.head
            && before.refs.branch.is_none()
            && before.refs.head != now.refs.head
        {
            check("the detached HEAD".to_owned(), head, &format!("detached-{head:.7}"));
        }
        let is_a_tip = |commit| before.tips.under(BRANCHES).any(|(_, tip)| tip == commit);
        for (name, commit) in before.tips.under(SIBLINGS) {
            if !now.tips.refs.contains_key(name) && !is_a_tip(commit) {
                let name = format!("the detached HEAD of the worktree {}", name[SIBLINGS.len()..].as_bstr());
                check(name, commit, &format!("detached-{commit:.7}"));
            }
        }
        for (place, commit) in before.tips.stashes.iter().enumerate() {
            if !now.tips.stashes.contains(commit) {
                let arguments = format!("stash store -m rescued {commit:.12}");
                lost.push(LostTip { name: format!("stash@{{{place}}}"), commit: commit.clone(), arguments });
            }
        }
        lost
    }

    /// Whether each commit that only `old` has is repeated in `new`. A rebase and an amendment keep its author and date.
    fn is_carried_on(&self, old: &str, new: &str) -> bool {
        let authors = |from: &str, without: &str| {
            let mut git = self.git();
            git.args(["rev-list", "--no-merges", "--format=%at %ae", from, "--not", without, "--"]);
            let printed = program::output(&mut git, b"").ok()?;
            let lines = printed.lines().filter(|line| !line.starts_with(b"commit "));
            Some(lines.map(BString::from).collect::<HashSet<_>>())
        };
        authors(old, new).is_some_and(|dropped| {
            dropped.is_empty() || authors(new, old).is_some_and(|added| dropped.is_subset(&added))
        })
    }

    fn is_on_a_branch(&self, commit: &str, head: Option<&str>) -> bool {
        let mut git = self.git();
        git.args(["rev-list", "-n1", commit, "--not", "--branches", "--tags", "--remotes"])
            .args(head)
            .arg("--");
        program::output(&mut git, b"").is_ok_and(|beyond| beyond.is_empty())
    }

    /// Packs the commits of stashes and branches that neither HEAD nor a remote has. A job's `git gc` could prune them.
    pub fn pack_unmerged(&self, state: RefState<'_>) -> Option<Vec<u8>> {
        let safe: HashSet<_> = state.tips.under(REMOTES).map(|(_, id)| id).chain(&state.refs.head).collect();
        let tips = state.tips.under(BRANCHES).map(|(_, id)| id).chain(&state.tips.stashes);
        let mut revisions: String =
            tips.filter(|id| !safe.contains(id)).map(|id| format!("{id}\n")).collect();
        if revisions.is_empty() {
            return None;
        }
        revisions.extend(safe.iter().map(|id| format!("^{id}\n")));
        let mut git = self.git();
        git.args([
            "pack-objects",
            "--revs",
            "--stdout",
            "-q",
            "--window=0",
            "--compression=1",
            "--missing=allow-any",
        ]);
        program::answer_up_to(&mut git, revisions.as_bytes(), &[0], MAX_PACK).ok()
    }

    /// Gives the commit a ref of its own, and returns that. `pack` is read only if objects are missing.
    pub fn keep_commit(&self, commit: &str, pack: impl FnOnce() -> Result<Vec<u8>>) -> Result<String> {
        // `^{commit}` makes a missing id an error. Otherwise git may assume that a remote has it.
        let check = || self.has_objects(&[&format!("{commit}^{{commit}}"), "--not", "--all"]);
        if check().is_err() {
            let unpack = || program::output(self.git().args(["unpack-objects", "-q"]), &pack()?);
            unpack().and_then(|_| check()).ok().context("git has pruned it")?;
        }
        let name = format!("refs/assess/rescue/{commit:.12}");
        self.open()?.restore_ref(&name, commit).map(|()| name)
    }

    /// Fails if the revisions need an object that the repository lacks.
    pub fn has_objects(&self, revisions: &[&str]) -> Result<()> {
        let mut git = self.git();
        git.args(["rev-list", "--objects", "--quiet", "--exclude-promisor-objects"])
            .args(revisions)
            .arg("--");
        program::output(&mut git, b"").map(drop)
    }
}
