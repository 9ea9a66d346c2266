//! What the reflogs say about who made a commit. A commit is someone else's only if they show that it is.

use std::collections::HashSet;

use bstr::{BString, ByteSlice};
use git2::Oid;

use super::checkout::OpenRepo;
use super::refs::{BRANCHES, REMOTES, RefMove, Refs, SIBLINGS, Tips};
use crate::disk::open::read;
use crate::disk::path::as_bytes;

/// The commands that give a branch a commit which they made or fetched.
const BUILDERS: [&str; 8] = ["am", "cherry-pick", "commit", "fetch", "merge", "pull", "rebase", "revert"];

/// A repository's refs at one moment.
#[derive(Clone, Copy)]
pub(crate) struct RefState<'a> {
    pub refs: &'a Refs,
    pub tips: &'a Tips,
}

#[derive(Default)]
pub(crate) struct Reflogs {
    /// Commits that were made in this worktree, at any time.
    pub(super) made_here: HashSet<Oid>,
    /// Commits that were fetched, or made in an earlier worktree. So were their ancestors, apart from `made_here`.
    pub(super) from_elsewhere: Vec<Oid>,
    /// The same for the worktrees that were added since the snapshot, perhaps by the job.
    pub(super) from_new_worktrees: Vec<Oid>,
    /// Since the snapshot: the commits that a checkout left, and those that a push or a fetch put on a remote's branch.
    pub(super) other_tips: Vec<Oid>,
    /// The commits that were made in this worktree since the snapshot. One that was taken back may have been pushed
    /// first: a push to an address leaves no trace.
    pub(super) made_since: Vec<Oid>,
    /// The branches that only the [`BUILDERS`] have moved since the snapshot.
    pub(super) built_on: HashSet<BString>,
    /// Whether there was a reset since the snapshot, as there also is in `git stash`.
    pub has_reset: bool,
}

impl Reflogs {
    /// `head` and `before` are from the snapshot.
    pub fn read(opened: &OpenRepo, head: Option<&str>, before: &Tips, now: RefState<'_>) -> Self {
        let id = |hex: &str| Oid::from_str_ext(hex, opened.0.object_format()).ok();
        let log = opened.moves(b"HEAD");
        let last_known = before.head_log.and_then(|(length, mark)| {
            log[..length.min(log.len())].iter().rposition(|entry| entry.mark() == mark)
        });
        let since = &log[last_known.map_or(0, |at| at + 1)..];
        let was_emptied = before.head_log.is_some() && last_known.is_none() && since.is_empty();
        let is_whole = !was_emptied && leads(since, head.and_then(id), now.refs.head.as_deref().and_then(id));
        let checkouts = since.iter().filter(|entry| entry.message.starts_with("checkout:"));
        let mut found = Self {
            made_here: log.iter().filter(|entry| !only_moves(entry)).map(|entry| entry.to).collect(),
            made_since: since.iter().filter(|entry| !only_moves(entry)).map(|entry| entry.to).collect(),
            other_tips: checkouts.map(|entry| entry.from).filter(|from| !from.is_zero()).collect(),
            has_reset: since.iter().any(|entry| entry.message.starts_with("reset:")),
            ..Self::default()
        };

        let mut elsewhere = fetched(opened);
        elsewhere.extend(before.under(REMOTES).filter_map(|(_, hex)| id(hex)));
        let has_moved = |name: &BString| before.refs.get(name) != now.tips.refs.get(name);
        for (name, hex) in now.tips.under(REMOTES).filter(|(name, _)| has_moved(name)) {
            let moves = opened.moves(name);
            let is_push = |entry: &RefMove| entry.message == "update by push";
            let fetches: Vec<_> = moves.iter().filter(|entry| builds(entry)).map(|entry| entry.to).collect();
            if moves.last().is_some_and(is_push) || (is_whole && !fetches.is_empty()) {
                found.other_tips.extend(id(hex));
            }
            elsewhere.extend(fetches);
        }
        // What moves a branch in this worktree is in HEAD's log too. The rest was done in another.
        let done_here: HashSet<_> = log.iter().map(RefMove::mark).collect();
        let mut from_new_worktrees = Vec::new();
        // A worktree's log is removed with it, and then only the branches' logs tell of its commits.
        let is_sibling_gone = before.under(SIBLINGS).any(|(name, _)| !now.tips.refs.contains_key(name));
        let head_has_moved = head != now.refs.head.as_deref();
        for (name, _) in now.tips.under(BRANCHES).filter(|(name, _)| head_has_moved || has_moved(name)) {
            let moves = opened.moves(name);
            let old_tip = before.refs.get(name).and_then(|hex| id(hex));
            let mut later = moves.iter().rev().take_while(|entry| Some(entry.to) != old_tip).peekable();
            if later.peek().is_some() && later.all(builds) {
                found.built_on.insert(name.clone());
            }
            let theirs = moves.iter().rev().find(|entry| {
                builds(entry) && !done_here.contains(&entry.mark()) && !found.made_here.contains(&entry.to)
            });
            let is_earlier = is_sibling_gone || !has_moved(name);
            let source = if is_earlier { &mut elsewhere } else { &mut from_new_worktrees };
            source.extend(theirs.map(|entry| entry.to));
        }
        if is_whole {
            for (name, sibling) in opened.siblings() {
                let source =
                    if before.refs.contains_key(&name) { &mut elsewhere } else { &mut from_new_worktrees };
                source.extend(made_in(&sibling));
            }
            found.from_elsewhere = elsewhere;
            found.from_new_worktrees = from_new_worktrees;
        }
        found
    }
}

/// Whether the entries lead from one commit to the other without a gap.
fn leads(entries: &[RefMove], from: Option<Oid>, to: Option<Oid>) -> bool {
    let known = |id: Oid| Some(id).filter(|id| !id.is_zero());
    let mut steps = entries.iter().filter(|entry| !entry.message.starts_with("Branch: renamed"));
    steps.try_fold(from, |at, entry| (known(entry.from) == at).then_some(known(entry.to))) == Some(to)
}

fn builds(entry: &RefMove) -> bool {
    entry.message.split([' ', ':']).next().is_some_and(|command| BUILDERS.contains(&command))
}

/// Whether HEAD only went to a commit that was there already.
fn only_moves(entry: &RefMove) -> bool {
    let (action, detail) = entry.message.split_once(": ").unwrap_or((&entry.message, ""));
    let is_step = |step: &&str| action.ends_with(*step);
    matches!(action, "checkout" | "reset" | "clone" | "Branch" | "initial pull")
        || ["(start)", "(finish)", "(abort)", "(reset)"].iter().any(is_step)
        || (!action.starts_with("commit") && detail.to_ascii_lowercase().starts_with("fast-forward"))
}

/// The latest commits of another worktree. One that was made on a detached HEAD is in no branch's log.
fn made_in(sibling: &OpenRepo) -> Vec<Oid> {
    const LATEST: usize = 100;
    let moves = sibling.moves(b"HEAD");
    let commits = moves.iter().rev().filter(|entry| builds(entry) && !only_moves(entry));
    commits.take(LATEST).map(|entry| entry.to).collect()
}

/// What the last fetch brought from another repository. A pull from an address leaves no other trace.
fn fetched(opened: &OpenRepo) -> Vec<Oid> {
    let text = read(as_bytes(&opened.0.path().join("FETCH_HEAD"))).unwrap_or_default();
    let commit = |line: &[u8]| {
        let mut fields = line.to_str().ok()?.splitn(3, '\t');
        let id = Oid::from_str_ext(fields.next()?, opened.0.object_format()).ok()?;
        fields.nth(1).filter(|source| *source != "." && !source.ends_with(" of .")).map(|_| id)
    };
    text.lines().filter_map(commit).collect()
}
