//! What a merge wrote itself: the paths at which it differs from what git would have merged.

use std::collections::HashSet;

use anyhow::{Context, Result};

use super::log::{LoggedCommit, PathChange, RAW};
use super::{Oid, RepoHistory};
use crate::git::program;
use crate::model::scope::ChangeKind;

impl RepoHistory {
    /// Corrects the `changes` of the merges among these commits. A path with a conflict always counts.
    pub fn remerge<'a>(&self, commits: impl Iterator<Item = &'a mut LoggedCommit>) -> Result<()> {
        let merges = commits.filter(|commit| commit.parents.len() > 1);
        let (mut pairs, mut others): (Vec<_>, Vec<_>) = merges.partition(|merge| merge.parents.len() == 2);
        // This needs git 2.39, and the contents of files that a partial clone may lack.
        if !pairs.is_empty() && self.merge_again(&mut pairs).is_err() {
            others.append(&mut pairs);
        }
        for merge in others {
            self.add_dropped_changes(merge)?;
        }
        Ok(())
    }

    fn merge_again(&self, merges: &mut [&mut LoggedCommit]) -> Result<()> {
        let scratch = program::scratch_objects(self.0.commondir())?;
        let git = || {
            let mut git = self.git();
            git.env("GIT_OBJECT_DIRECTORY", scratch.path());
            git
        };
        let parents: String =
            merges.iter().map(|it| format!("{} {}\n", it.parents[0], it.parents[1])).collect();
        let arguments =
            ["merge-tree", "--stdin", "--name-only", "--no-messages", "--allow-unrelated-histories"];
        let merged = program::output(program::disarmed(git)?.args(arguments), parents.as_bytes())?;

        // For each merge: a status, the tree, the paths with conflicts, and an empty field.
        let mut fields = program::fields(&merged);
        let mut answers = Vec::new();
        for merge in merges.iter() {
            let tree = fields.nth(1).context("git's list of merges is cut short")?;
            let tree = self.oid(&String::from_utf8_lossy(tree))?;
            let is_as_merged = self.entry(merge.id, "")? == Some(tree);
            let mut changes =
                if is_as_merged { Vec::new() } else { self.differences(git(), tree, merge.id)? };
            let listed: HashSet<_> = changes.iter().map(|change| change.bytes().to_owned()).collect();
            let conflicts = fields.by_ref().take_while(|path| !path.is_empty());
            let kept = conflicts.filter(|path| !listed.contains(*path));
            changes.extend(kept.map(|path| PathChange::new(path, None, ChangeKind::Modified)));
            answers.push(changes);
        }
        for (merge, changes) in merges.iter_mut().zip(answers) {
            merge.changes = changes;
        }
        Ok(())
    }

    /// Without merging again: adds each path that a parent had changed, and at which the merge differs from that parent.
    fn add_dropped_changes(&self, merge: &mut LoggedCommit) -> Result<()> {
        let base = self.merge_base(&merge.parents)?;
        let mut listed: HashSet<_> = merge.changes.iter().map(|change| change.path.clone()).collect();
        for parent in &merge.parents {
            let changed = base.map(|base| self.differences(self.git(), base, *parent)).transpose()?;
            let changed: Option<HashSet<_>> = changed.map(|all| all.into_iter().map(|it| it.path).collect());
            for change in self.differences(self.git(), *parent, merge.id)? {
                let is_dropped = match &changed {
                    Some(changed) => changed.contains(&change.path),
                    None => change.kind != ChangeKind::Created,
                };
                if is_dropped && listed.insert(change.path.clone()) {
                    merge.changes.push(change);
                }
            }
        }
        Ok(())
    }

    fn differences(&self, mut git: std::process::Command, from: Oid, to: Oid) -> Result<Vec<PathChange>> {
        git.args(["diff-tree", "-r"]).args(RAW.split(' ')).args([from.to_string(), to.to_string()]).arg("--");
        let printed = program::output(&mut git, b"")?;
        let fields: Vec<_> = program::fields(&printed).collect();
        let change = |[words, path]: &[&[u8]; 2]| {
            self.path_change(&String::from_utf8_lossy(words).split(' ').collect::<Vec<_>>(), path)
        };
        fields.as_chunks().0.iter().map(change).collect()
    }
}
