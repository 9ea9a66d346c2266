//! Separates the commits that a job made in this worktree from those that it only pulled.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use bstr::{BString, ByteSlice};

use super::log::{LoggedCommit, PathChange};
use super::{Oid, RepoHistory};
use crate::git::program;
use crate::git::reflogs::{RefState, Reflogs};
use crate::git::refs::BRANCHES;
use crate::model::text::shell_word;

#[derive(Default)]
pub(crate) struct Work {
    /// What the job's commits wrote, oldest first.
    pub changes: Vec<PathChange>,
    pub undos: Vec<Undo>,
    /// Set if HEAD has gained other people's commits. It holds the paths of every other commit that HEAD gained or
    /// lost.
    pub not_only_pulled: Option<HashSet<BString>>,
}

/// How to take the job's commits off one branch.
pub(crate) struct Undo {
    /// For `git`, quoted for a shell.
    pub arguments: String,
    pub paths: HashSet<BString>,
}

/// Each commit's parents.
type Graph = HashMap<Oid, Vec<Oid>>;

impl RepoHistory {
    pub fn work(&self, before: RefState<'_>, now: RefState<'_>, reflogs: &Reflogs) -> Result<Work> {
        let id = |hex: Option<&String>| hex.map(|hex| self.oid(hex)).transpose();
        let old_head = id(before.refs.head.as_ref())?;
        let head = id(now.refs.head.as_ref())?;
        let branches =
            now.tips.under(BRANCHES).filter(|(name, hex)| before.tips.refs.get(*name) != Some(hex));
        let tags = now.refs.tags.iter().filter(|(name, hex)| before.refs.tags.get(*name) != Some(hex));
        let mut tips = self.ids(branches.chain(tags).map(|(_, hex)| hex))?;
        tips.extend(head.iter().chain(&reflogs.other_tips).filter(|tip| Some(**tip) != old_head));
        let taken_back = self.graph(&reflogs.made_since, &[&tips, old_head.as_slice()].concat())?;
        let has_child: HashSet<_> = taken_back.values().flatten().collect();
        let abandoned: Vec<_> = taken_back.keys().filter(|it| !has_child.contains(it)).copied().collect();
        tips.extend(&abandoned);
        if tips.is_empty() {
            return Ok(Work::default());
        }

        let old = before.tips.refs.values().chain(before.refs.tags.values()).chain(&before.tips.stashes);
        let new = self.graph(&tips, &self.ids(old.chain(&before.refs.head))?)?;
        let unexplained = self.graph(&tips, &[&reflogs.from_elsewhere, old_head.as_slice()].concat())?;
        let gained = self.graph(head.as_slice(), old_head.as_slice())?;
        let from_new_worktrees = self.graph(&reflogs.from_new_worktrees, old_head.as_slice())?;
        // A new worktree may be the job's own, so what is made there counts once it is brought here.
        let stays_away =
            |commit: &Oid| from_new_worktrees.contains_key(commit) && !gained.contains_key(commit);
        let is_theirs = |commit: &Oid| {
            (!unexplained.contains_key(commit) || stays_away(commit)) && !reflogs.made_here.contains(commit)
        };

        // A rebase or an amendment repeats earlier work in new commits.
        let branch_tip = id(before.refs.branch.as_ref().and_then(|name| now.tips.refs.get(name)))?.or(head);
        let (mut repeated, mut rewritten) = (HashSet::new(), HashSet::new());
        for (old, new) in branch_tip.iter().chain(&abandoned).filter_map(|new| old_head.zip(Some(*new))) {
            let rewrite = self.rewrite(old, new)?;
            // If a commit that was taken back repeats an earlier one, HEAD may still have lost the earlier one.
            let is_its_own = |commit: &Oid| Some(new) == branch_tip || taken_back.contains_key(commit);
            repeated.extend(rewrite.repeated.into_iter().filter(is_its_own));
            rewritten.extend(rewrite.rewritten.into_iter().filter(is_its_own));
        }

        let own = new.keys().filter(|commit| !is_theirs(commit) && !repeated.contains(commit));
        let mut own = self.commits(own.copied().collect())?;
        for commit in &mut own {
            if let Some(old_head) = old_head.filter(|_| rewritten.contains(&commit.id)) {
                commit.changes.retain(|change| self.entry(old_head, &change.path).ok() != Some(change.blob));
            }
        }

        let mut not_only_pulled = None;
        if gained.keys().any(is_theirs) {
            let dropped = self.graph(old_head.as_slice(), head.as_slice())?;
            let others = gained.keys().filter(|commit| !is_theirs(commit)).chain(dropped.keys());
            let others =
                self.commits(others.filter(|commit| !repeated.contains(commit)).copied().collect())?;
            not_only_pulled = Some(paths_of(others.iter()));
        }
        let undos = self.undos(before, now, &new, &own)?;
        Ok(Work {
            changes: own.into_iter().flat_map(|commit| commit.changes).collect(),
            undos,
            not_only_pulled,
        })
    }

    fn undos(
        &self,
        before: RefState<'_>,
        now: RefState<'_>,
        new: &Graph,
        own: &[LoggedCommit],
    ) -> Result<Vec<Undo>> {
        let detached = now.refs.head.iter().filter(|_| now.refs.branch.is_none()).map(|hex| (None, hex));
        let mut undos = Vec::new();
        for (name, tip) in now.tips.under(BRANCHES).map(|(name, hex)| (Some(name), hex)).chain(detached) {
            let tip = self.oid(tip)?;
            let reached = reached_from(tip, new);
            let paths = paths_of(own.iter().filter(|commit| reached.contains(&commit.id)));
            if paths.is_empty() {
                continue;
            }
            let first_parents = std::iter::successors(Some(tip), |commit| new.get(commit)?.first().copied());
            let fork =
                first_parents.last().filter(|commit| !new.contains_key(commit)).map(|it| it.to_string());
            let was_at = name.and_then(|name| before.tips.refs.get(name));
            let branch = name.filter(|name| now.refs.branch.as_ref() != Some(name));
            let branch = branch.map(|name| shell_word(&name[BRANCHES.len()..].to_str_lossy()));
            // A new name may be all that holds earlier commits, as after `git branch -m`.
            let arguments = match (branch, was_at.or(fork.as_ref())) {
                (Some(branch), Some(commit)) => format!("branch -f {branch} {commit:.12}"),
                (Some(branch), None) => format!("branch -D {branch}"),
                (None, Some(commit)) => format!("reset --soft {commit:.12}"),
                (None, None) => "update-ref -d HEAD".to_owned(),
            };
            undos.push(Undo { arguments, paths });
        }
        Ok(undos)
    }

    /// Compares a branch's two tips. The result is empty if the new one only adds to the old.
    fn rewrite(&self, old: Oid, new: Oid) -> Result<Rewrite> {
        let mut rewrite = Rewrite::default();
        if old == new || self.0.find_commit(old).is_err() || self.graph(&[old], &[new])?.is_empty() {
            return Ok(rewrite);
        }
        let range = format!("{old}...{new}");
        let printed = program::output(self.git().args(["rev-list", "--cherry-mark", &range, "--"]), b"")?;
        for line in String::from_utf8_lossy(&printed).lines() {
            let set = if line.starts_with('=') { &mut rewrite.repeated } else { &mut rewrite.rewritten };
            set.insert(self.oid(line.trim_start_matches(['=', '+']))?);
        }
        Ok(rewrite)
    }

    fn graph(&self, tips: &[Oid], known: &[Oid]) -> Result<Graph> {
        let printed = self.walk("rev-list --parents --ignore-missing", tips, known)?;
        let mut graph = Graph::new();
        for line in String::from_utf8_lossy(&printed).lines() {
            let mut ids = line.split(' ').map(|hex| self.oid(hex));
            if let Some(commit) = ids.next() {
                graph.insert(commit?, ids.collect::<Result<_>>()?);
            }
        }
        Ok(graph)
    }

    /// Just these commits, oldest first.
    fn commits(&self, mut ids: Vec<Oid>) -> Result<Vec<LoggedCommit>> {
        ids.sort_unstable();
        let mut commits = self.log(&ids, &[], "--no-walk")?;
        self.remerge(commits.iter_mut())?;
        Ok(commits)
    }

    fn ids<'a>(&self, hexes: impl Iterator<Item = &'a String>) -> Result<Vec<Oid>> {
        hexes.map(|hex| self.oid(hex)).collect()
    }
}

/// The commits that only one of a branch's old and new tip has.
#[derive(Default)]
struct Rewrite {
    /// Those that make the same change as one on the other side.
    repeated: HashSet<Oid>,
    rewritten: HashSet<Oid>,
}

fn reached_from(tip: Oid, graph: &Graph) -> HashSet<Oid> {
    let (mut reached, mut waiting) = (HashSet::new(), vec![tip]);
    while let Some(commit) = waiting.pop() {
        if let Some(parents) = graph.get(&commit).filter(|_| reached.insert(commit)) {
            waiting.extend(parents);
        }
    }
    reached
}

fn paths_of<'a>(commits: impl Iterator<Item = &'a LoggedCommit>) -> HashSet<BString> {
    commits.flat_map(|commit| &commit.changes).map(|change| change.bytes().into()).collect()
}
