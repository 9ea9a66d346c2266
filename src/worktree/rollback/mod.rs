//! Putting paths back as they were at the snapshot. Each step moves something to safety before it replaces it,
//! so a rollback that is killed has lost nothing, and can be run again.

mod databases;
mod moves;
mod replace;
mod rescue;
mod restage;
mod worktrees;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use bstr::BString;
use serde::Serialize;

use self::databases::keep_together;
use self::moves::move_back;
use self::replace::{Rollback, Target, give_back};
use self::rescue::Rescue;
use self::restage::{restage, restore_ref};
use super::diff::{ChangeKinds, Changes};
use super::exclusions::RESCUE;
use super::snapshot::Snapshot;
use super::snapshot::metadata::{Metadata, is_config};
use super::snapshot::repo::owner;
use super::table::Table;
use crate::disk::open::read;
use crate::disk::path::{DOT_GIT, as_path, escape_path, join};
use crate::git::checkout::Checkout;
use crate::git::config::FileSettings;
use crate::git::refs::operation;
use crate::model::git_grant::{ConfigKey, allows_all};

#[derive(Default, Serialize)]
pub(crate) struct RolledBack {
    pub reverted: Vec<String>,
    pub not_restored: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub not_restored_because: BTreeMap<String, String>,
    /// The folder with all that was replaced or removed, if anything was.
    pub rescue: Option<String>,
    /// Allowed changes that wiped earlier uncommitted work, which is now in the rescue folder.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rescued_work: Vec<String>,
    /// Those whose work could not be saved, each with the reason.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub lost_work: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dropped_commits: Vec<DroppedCommit>,
    /// The commands that undo the job's commits to the paths that were to be rolled back.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub undo_commits: Vec<String>,
    /// The folder that holds `rescue`, and those of earlier rollbacks.
    #[serde(skip)]
    pub rescue_home: Option<PathBuf>,
    /// The git commands, such as `merge`, that the job began and left halfway, each with its worktree.
    #[serde(skip)]
    pub unfinished: Vec<(PathBuf, &'static str)>,
}

/// A branch or a stash that the job removed.
#[derive(Serialize)]
pub(crate) struct DroppedCommit {
    pub name: String,
    pub commit: String,
    /// The ref that keeps it from `git gc`. `None` if it could not be kept.
    pub kept_as: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_kept_because: Option<String>,
    /// The command that brings it back.
    pub restore: String,
}

impl Changes<'_> {
    /// Rolls back the paths whose escaped form is `chosen`. One that fails does not stop the others.
    /// Earlier work and commits that the job threw away are saved, whatever is chosen.
    /// With `allowed`, a configuration file keeps the job's changes to those keys.
    pub fn roll_back(&self, chosen: impl Fn(&str) -> bool, allowed: Option<&[ConfigKey]>) -> RolledBack {
        let Snapshot { header, table, .. } = self.snapshot;
        let mut paths: Vec<_> = self.paths.iter().filter(|(path, _)| chosen(&escape_path(path))).collect();
        // Metadata goes first, so that git behaves as before. New files go next, as they may be in the way of old ones.
        paths.sort_by_cached_key(|(path, kinds)| (kinds.metadata.is_none(), table.file(path).is_some()));
        let wiped = self.wiped();
        let mut moved = move_back(self, &chosen);
        keep_together(self, &paths, &mut moved);

        let opened = header.repos.iter().map(|_| Default::default()).collect();
        let mut rollback =
            Rollback { snapshot: self.snapshot, rescue: Rescue::new(self.rescue_homes()), opened };
        let mut done = RolledBack { dropped_commits: self.keep_lost_commits(), ..RolledBack::default() };
        moved.extend(rollback.added_worktrees(self, &paths));
        moved.extend(rollback.removed_worktrees(&paths));
        // All that was in a new worktree went with it, allowed or not.
        paths.extend(
            self.paths.iter().filter(|(path, _)| moved.contains_key(*path) && !chosen(&escape_path(path))),
        );
        let mut left = BTreeMap::new();
        for (path, kinds) in &paths {
            // If HEAD has the change, the file is left alone. If only another commit has it, the file is put back.
            let mut result = moved.remove(*path).unwrap_or_else(|| match kinds.head {
                Some(_) => Ok(()),
                None => rollback.path(path, kinds, allowed.filter(|_| is_outer_config(path))),
            });
            if kinds.committed {
                result = Err(anyhow!(self.why_committed(kinds)));
            }
            left.extend(result.err().map(|why| ((*path).clone(), why)));
        }
        self.confirm_metadata(&chosen, allowed.unwrap_or_default(), &mut left);
        for at in 0..header.repos.len() {
            for (path, why) in rollback.index(at, &paths) {
                left.entry(path).or_insert_with(|| why.context("its index entry was left"));
            }
        }

        rollback.rescue.is_last_chance = true;
        for (path, _) in &paths {
            let Some(why) = left.get(*path) else {
                done.reverted.push(escape_path(path));
                continue;
            };
            let is_saved = rollback.save_earlier_work(path).unwrap_or(false);
            let more =
                if is_saved { "; the uncommitted work that it had is in the rescue folder" } else { "" };
            done.not_restored_because.insert(escape_path(path), format!("{why:#}{more}"));
        }
        for path in wiped.into_iter().filter(|path| !chosen(&escape_path(path))) {
            match rollback.save_earlier_work(path) {
                Ok(_) => done.rescued_work.push(escape_path(path)),
                Err(why) => drop(done.lost_work.insert(escape_path(path), format!("{why:#}"))),
            }
        }
        done.undo_commits = self.undo_commands(|path| chosen(&escape_path(path)));
        done.reverted.sort_unstable();
        done.not_restored = done.not_restored_because.keys().cloned().collect();
        let home = rollback.rescue.folder.as_deref().and_then(Path::parent);
        done.rescue_home = home.filter(|home| home.ends_with(RESCUE)).map(Into::into);
        done.rescue = rollback.rescue.folder.map(|folder| folder.display().to_string());
        for repo in &header.repos {
            if paths.iter().any(|(path, _)| path.starts_with(&repo.checkout.prefix)) {
                let begun = operation(&repo.checkout).filter(|now| repo.operation.as_deref() != Some(now));
                done.unfinished.extend(begun.map(|it| (as_path(&repo.checkout.root).to_owned(), it)));
            }
        }
        done
    }

    fn keep_lost_commits(&self) -> Vec<DroppedCommit> {
        let mut dropped = Vec::new();
        for (repo, tip) in self.lost() {
            let pack = || {
                let backup = repo.extras.as_ref().and_then(|it| it.pack.as_ref());
                self.snapshot.backups.read(backup.context("it has no backup")?)
            };
            let kept = repo.checkout.keep_commit(&tip.commit, pack);
            dropped.push(DroppedCommit {
                name: tip.name.clone(),
                commit: tip.commit.clone(),
                not_kept_because: kept.as_ref().err().map(|why| format!("{why:#}")),
                kept_as: kept.ok(),
                restore: repo.git_command(&tip.arguments),
            });
        }
        dropped
    }

    /// Where a rescue folder may go, best first. A git folder that is gone is skipped, or it could not be moved back.
    fn rescue_homes(&self) -> Vec<PathBuf> {
        let header = &self.snapshot.header;
        let common = as_path(&header.repos[0].checkout.common_dir);
        let beside_log = header.exclusions.rescue().map(Path::to_owned);
        let homes = beside_log.into_iter().chain([common.join("assess").join(RESCUE)]);
        homes.filter(|home| !home.starts_with(common) || common.is_dir()).collect()
    }

    /// Checks restored metadata again. A change can remain in an included file, behind a symlink, or inside a `.git`
    /// that was moved back.
    fn confirm_metadata(
        &self,
        chosen: impl Fn(&str) -> bool,
        allowed: &[ConfigKey],
        left: &mut BTreeMap<BString, anyhow::Error>,
    ) {
        let header = &self.snapshot.header;
        for metadata in &header.metadata {
            let git = join(&metadata.checkout.prefix, DOT_GIT);
            let inside = join(&git, b"/");
            let under =
                self.paths.range(git.clone()..).map(|(path, _)| path).take_while(|it| it.starts_with(&git));
            let claimed = under.filter(|path| **path == git || path.starts_with(&inside));
            let claimed: Vec<_> =
                claimed.filter(|path| chosen(&escape_path(path)) && !left.contains_key(*path)).collect();
            if claimed.is_empty() {
                continue;
            }
            let changed = metadata.changes(header.taken);
            for path in claimed {
                let why = match &changed {
                    Ok(names) => names
                        .iter()
                        .find(|name| *path == git || *path == join(&inside, name))
                        .filter(|name| {
                            !(is_outer_config(path) && allows_all(allowed, &metadata.changed_keys(name)))
                        })
                        .map(|name| anyhow!("the change is still in {}", metadata.real_files(name))),
                    Err(why) => Some(anyhow!("it cannot be checked: {why:#}")),
                };
                left.extend(why.map(|why| (path.clone(), why)));
            }
        }
    }
}

fn is_outer_config(path: &[u8]) -> bool {
    path.strip_prefix(b".git/").is_some_and(is_config)
}

impl Rollback<'_> {
    fn path(&mut self, path: &[u8], kinds: &ChangeKinds, allowed: Option<&[ConfigKey]>) -> Result<()> {
        let Snapshot { header, table, .. } = self.snapshot;
        let unshared =
            |checkout: &Checkout| (!checkout.is_shared()).then_some(()).context("other worktrees share it");
        if let Some((at, name)) = &kinds.metadata {
            let metadata = &header.metadata[*at];
            ensure!(!Metadata::is_outside(name), "{} is outside the repository", metadata.real_files(name));
            if !Metadata::is_private(name) {
                unshared(&metadata.checkout)?;
            }
            let section = &join(b"git/", &metadata.checkout.prefix);
            let target =
                Target { base: metadata.folder_of(name), path: name, folders: &Table::default(), section };
            let place = metadata.place(name);
            let jobs_version = Metadata::finds_objects(name).then(|| read(&place).ok()).flatten();
            let before = metadata.files.get(name);
            // A symlink's target is not ours to write.
            let is_plain = !kinds.settings.is_empty() && before.is_none_or(|it| it.stamp.kind().is_file());
            let to_keep =
                allowed.filter(|_| is_plain).and_then(|keys| Some((keys, FileSettings::read(&place).ok()?)));
            self.put_back(&target, before)?;
            if let Some((keys, settings)) = to_keep {
                let kept = settings.put_into(&place, |key| allows_all(keys, &[key]));
                give_back(&target.parent(false)?, name, before.and_then(|it| it.stamp.owner));
                kept.context("it was restored, but without the settings that the job may change")?;
            }
            if let Some(bytes) = jobs_version.filter(|_| metadata.checkout.has_objects(&["--all"]).is_err()) {
                std::fs::write(as_path(&place), bytes)?;
                bail!("git would lack objects without the change");
            }
            Ok(())
        } else if let Some((at, name)) = &kinds.reference {
            unshared(&header.repos[*at].checkout)?;
            restore_ref(&header.repos[*at], name, &mut self.rescue)
        } else if kinds.written {
            let target = Target { base: header.root(), path, folders: table, section: b"files" };
            self.put_back(&target, table.file(path))
        } else {
            Ok(())
        }
    }

    /// Restores one repository's index entries, and gives the paths for which it could not.
    fn index(&mut self, at: usize, paths: &[(&BString, &ChangeKinds)]) -> Vec<(BString, anyhow::Error)> {
        let repos = &self.snapshot.header.repos;
        let prefix = &repos[at].checkout.prefix;
        let paths = paths.iter().filter(|(_, kinds)| kinds.head.is_none());
        let staged = paths.clone().filter(|(_, kinds)| kinds.staged.contains(&at));
        // A written path's entry may have gained a flag, such as assume-unchanged.
        let written = paths.filter(|(path, kinds)| kinds.written && owner(repos, path) == at);
        let inner: BTreeSet<_> =
            staged.clone().chain(written).map(|(path, _)| &path[prefix.len()..]).collect();
        if inner.is_empty() {
            return Vec::new();
        }
        match restage(&repos[at], &inner, &self.snapshot.backups, &mut self.rescue) {
            Ok(left) => left.into_iter().map(|(path, why)| (join(prefix, path), why)).collect(),
            Err(why) => staged.map(|(path, _)| ((*path).clone(), anyhow!("{why:#}"))).collect(),
        }
    }

    /// Rescues the earlier content of a path that was not restored. The snapshot may hold its only copy, and is temporary.
    fn save_earlier_work(&mut self, path: &[u8]) -> Result<bool> {
        let Snapshot { header, table, backups } = self.snapshot;
        let at = owner(&header.repos, path);
        let (repo, entries) =
            (&header.repos[at], self.opened[at].1.get_or_init(|| header.repos[at].index.entries()));
        let staged = entries.of(repo.checkout.inner(path)).first().and_then(|it| repo.blobs.get(it.id));
        let written = table.file(path).and_then(|file| file.content.backup());
        for (section, backup) in [("earlier", written), ("earlier-staged", staged)] {
            if let Some(backup) = backup {
                self.rescue.write_with(section.as_bytes(), path, |file| backups.restore(backup, file))?;
            }
        }
        Ok(written.or(staged).is_some())
    }
}
