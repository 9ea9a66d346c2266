//! Which commits to judge, and which earlier ones hold the rules for them.

use std::collections::HashSet;

use anyhow::{Context, Result, anyhow, ensure};

use super::log::LoggedCommit;
use super::{Oid, RepoHistory, unreadable};
use crate::git::program;
use crate::git::refs::{BRANCHES, REMOTES};
use crate::model::text::quoted;

const USUAL_DEFAULTS: [&str; 2] = ["main", "master"];

pub(crate) struct Range {
    /// Parents first.
    pub commits: Vec<LoggedCommit>,
    /// The commits to read specs and the policy from. Each file comes from the first one that has it.
    pub bases: Vec<Base>,
}

#[derive(Clone, Copy)]
pub(crate) struct Base {
    pub commit: Oid,
    /// If set, the base counts only for the files that it changed since that commit.
    pub since: Option<Oid>,
    /// It is only an ancestor of the commits, and neither the trunk nor the branch being pushed to.
    pub is_side: bool,
}

impl From<Oid> for Base {
    fn from(commit: Oid) -> Self {
        Self { commit, since: None, is_side: false }
    }
}

/// One ref of a push, as git tells it to the pre-push hook.
pub(crate) struct Update {
    pub local: String,
    pub remote_ref: String,
    /// What the remote has there, if that is known.
    pub remote: Option<String>,
}

impl RepoHistory {
    /// A range as `git log` reads it. The base of `A..B` is `A` itself and not the merge base, or a branch
    /// that started before a spec existed could bring its own.
    pub fn range(&self, range: &str) -> Result<Range> {
        let unresolved = || {
            format!("{} does not resolve to commits; fetch them, or write it as main..HEAD", quoted(range))
        };
        ensure!(!range.is_empty() && !range.starts_with('-'), unresolved());
        let printed =
            program::output(self.git().args(["rev-parse", range, "--"]), b"").with_context(unresolved)?;
        let (mut tips, mut bases) = (Vec::new(), Vec::new());
        for line in String::from_utf8_lossy(&printed).lines().filter(|line| *line != "--") {
            let (side, hex) = line.strip_prefix('^').map_or((&mut tips, line), |hex| (&mut bases, hex));
            side.push(self.commit_of(self.oid(hex)?).with_context(unresolved)?);
        }
        ensure!(!tips.is_empty(), unresolved());
        Ok(Range {
            commits: self.log(&tips, &bases, "")?,
            bases: bases.into_iter().map(Base::from).collect(),
        })
    }

    /// The commits that an update adds to a default branch. For a new branch or any other ref, those that no
    /// remote is known to have. `None` if it points at no commit.
    pub fn pushed(&self, update: &Update, remote: &str) -> Result<Option<Range>> {
        let local = self.oid(&update.local)?;
        if local.is_zero() {
            return Ok(None);
        }
        let Ok(tip) = self.0.find_object(local, None).map_err(unreadable)?.peel_to_commit() else {
            return Ok(None);
        };
        // Someone else's commit may be there, which was never fetched.
        let reported = update.remote.as_ref().map(|hex| self.oid(hex)).transpose()?;
        let theirs = reported.and_then(|id| self.commit_of(id).ok());
        let tracked = |branch: &str| self.0.refname_to_id(&format!("{REMOTES}{remote}/{branch}")).ok();
        let trunk = tracked("HEAD").or_else(|| USUAL_DEFAULTS.into_iter().find_map(tracked));
        let branch = update.remote_ref.strip_prefix(BRANCHES).unwrap_or(&update.remote_ref);
        let (copies, is_default) = self.tracked_branch(remote, branch)?;
        let mut there = theirs.map_or(copies, |commit| vec![commit]);
        let is_new = reported.map_or(there.is_empty(), |id| id.is_zero());
        // Another branch or remote may have got its commits from a clone that has no hook.
        let commits = if is_default && !is_new {
            there.extend(trunk);
            self.log(&[tip.id()], &there, "")?
        } else {
            self.log(&[tip.id()], theirs.as_slice(), "--not --remotes --not")?
        };

        // The branch counts only for its own changes, as the trunk may have narrowed a spec that the branch inherited.
        let own = theirs.map(|commit| Base {
            commit,
            since: trunk.and_then(|trunk| self.merge_base(&[commit, trunk]).ok()?),
            is_side: false,
        });
        // What the commits were built on comes last, as it may be any side branch.
        let sides =
            self.built_on(&commits)?.into_iter().map(|commit| Base { is_side: true, ..commit.into() });
        let others = trunk.into_iter().chain(theirs).map(Base::from).chain(sides);
        let mut bases: Vec<Base> = Vec::new();
        for base in own.into_iter().chain(others) {
            let is_read = bases.iter().any(|read| read.commit == base.commit && read.since.is_none());
            if base.since != Some(base.commit) && !is_read {
                bases.push(base);
            }
        }
        Ok(Some(Range { commits, bases }))
    }

    /// A remote branch's tips as last fetched, and whether it is a default branch. A URL may be any of the remotes.
    fn tracked_branch(&self, remote: &str, branch: &str) -> Result<(Vec<Oid>, bool)> {
        let (mut tips, mut is_default) = (Vec::new(), USUAL_DEFAULTS.contains(&branch));
        let remotes = self.0.remotes().map_err(unreadable)?;
        let names = || remotes.iter_bytes().map(String::from_utf8_lossy);
        let is_url = names().all(|name| name != remote);
        for remote in names().filter(|name| is_url || name == remote) {
            let [head, name] = ["HEAD", branch].map(|name| format!("{REMOTES}{remote}/{name}"));
            let head = self.0.find_reference(&head);
            is_default |= head.is_ok_and(|head| head.symbolic_target_bytes() == Some(name.as_bytes()));
            tips.extend(self.0.refname_to_id(&name));
        }
        Ok((tips, is_default))
    }

    /// The base's version of a file, if the base counts for that file.
    pub fn entry_at(&self, base: Base, path: &str) -> Result<Option<Oid>> {
        let inherited = base.since.map_or(Ok(None), |since| self.entry(since, path))?;
        Ok(self.entry(base.commit, path)?.filter(|version| Some(*version) != inherited))
    }

    /// The files in a folder that the base counts for.
    pub fn files_at(&self, base: Base, folder: &str) -> Result<Vec<(String, Oid)>> {
        let files = |commit| self.files(self.entry(commit, folder)?, folder);
        let inherited: HashSet<_> = base.since.map(files).transpose()?.into_iter().flatten().collect();
        Ok(files(base.commit)?.into_iter().filter(|file| !inherited.contains(file)).collect())
    }

    /// The latest commits outside the list that those in it descend from, newest first.
    fn built_on(&self, commits: &[LoggedCommit]) -> Result<Vec<Oid>> {
        let mut seen: HashSet<_> = commits.iter().map(|commit| commit.id).collect();
        let parents = commits.iter().rev().flat_map(|commit| &commit.parents);
        let mut outside: Vec<_> = parents.copied().filter(|parent| seen.insert(*parent)).collect();
        if outside.len() > 1 {
            let ids = outside.iter().map(Oid::to_string);
            let latest = program::output(self.git().args(["merge-base", "--independent"]).args(ids), b"")?;
            let latest = String::from_utf8_lossy(&latest);
            outside.retain(|parent| latest.contains(&parent.to_string()));
        }
        Ok(outside)
    }

    fn commit_of(&self, id: Oid) -> Result<Oid> {
        let commit = self.0.find_object(id, None).and_then(|object| object.peel_to_commit());
        commit.map(|commit| commit.id()).map_err(|_| anyhow!("{id} is not a commit"))
    }
}
