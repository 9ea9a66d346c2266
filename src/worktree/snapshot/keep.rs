//! Copying the ignored files that a rollback may need, such as `.env`, within a budget.
//!
//! They are taken in groups: a folder with nothing but ignored files, or the loose files that have one extension. A group
//! with very many files is made by a tool, as `node_modules` and `*.o` are, and must not crowd out the others.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use bstr::{BString, ByteSlice};
use foldhash::HashSet;

use super::repo::{Repo, ignored};
use crate::disk::path::{escape_path, folders_above, join};
use crate::model::scope::Scope;
use crate::model::text::count;
use crate::worktree::backups::{Backups, IgnoredCopies};
use crate::worktree::table::{Content, FileEntry, Table};

const BUDGET_VARIABLE: &str = "ASSESS_KEEP_IGNORED_MB";
const BUDGET_MEBIBYTES: u64 = 256;
/// Only small files count towards this. The budget limits the others.
const MAX_FILES: usize = 5000;
const MAX_IN_GROUP: usize = 2000;
/// Files up to this size go first, so that one large file cannot take the room of many.
const SMALL: u64 = 1 << 20;
/// Up to this many files of a group are named one by one.
const NAMED: usize = 5;

/// A file's folder in the table, and its place in that.
type Position = (usize, usize);

/// In the order in which they are kept.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Denied,
    Loose,
    InFolder,
    /// Only a rollback of everything needs these. They get the room that is to spare, and no warning without it.
    Writable,
}

struct Group {
    rank: Rank,
    /// Such as `node_modules/` or `*.o`.
    name: BString,
    files: Vec<Position>,
}

/// Returns what was left out, in words.
pub(super) fn keep_ignored(
    table: &mut Table,
    root: &[u8],
    scope: &Scope,
    backups: &Backups,
) -> Result<Vec<String>> {
    let mut groups = groups(table, scope, backups.ignored);
    groups.sort_by_key(|group| (group.rank, group.files.len()));
    let mut room = budget()?;
    let mut kept = 0;
    for (rank, (folder, at)) in
        wanted(table, if backups.ignored == IgnoredCopies::None { &[] } else { &groups })
    {
        let folder = &mut table.0[folder];
        let file = &mut folder.files[at];
        if file.stamp.size > room || (kept >= MAX_FILES && file.stamp.size <= SMALL) {
            continue;
        }
        if rank == Rank::Writable && !backups.can_spare(file.stamp.size) {
            continue;
        }
        let place = join(root, &join(&folder.path, &file.name));
        let copy = Content::save(&place, file.stamp, backups)
            .with_context(|| format!("ignored files cannot be kept, up to the limit in {BUDGET_VARIABLE}"))?;
        if let Content::Saved(backup) = copy {
            room -= file.stamp.size;
            kept += usize::from(file.stamp.size <= SMALL);
            file.content = Content::Kept(backup);
        }
    }
    groups.retain(|group| group.rank != Rank::Writable);
    Ok(groups.iter().flat_map(|group| left_out(table, group)).collect())
}

/// The ignored repositories that the scope may not write. Their history is in no snapshot.
pub(super) fn repositories_left_out(repos: &[Repo], scope: &Scope) -> Result<Vec<String>> {
    let is_whole =
        |repo: &&Repo| repo.is_untracked && repo.checkout.common_dir.starts_with(&repo.checkout.root);
    let mut folders: Vec<_> = repos.iter().filter(is_whole).map(|it| it.checkout.prefix.as_slice()).collect();
    folders.retain(|folder| rank(scope, &escape_path(folder), IgnoredCopies::Unwritable, true).is_some());
    let ignored = ignored(repos, &folders)?;
    folders.retain(|folder| ignored.contains(folder));
    Ok(folders.into_iter().map(|folder| format!("{} (a repository)", escape_path(folder))).collect())
}

/// `None` for a path that no rollback restores.
fn rank(scope: &Scope, path: &str, copies: IgnoredCopies, is_in_folder: bool) -> Option<Rank> {
    if scope.denial_of(path).is_some() {
        Some(Rank::Denied)
    } else if scope.grants_output(path) {
        None
    } else if scope.may_write(path) {
        (copies == IgnoredCopies::All).then_some(Rank::Writable)
    } else if is_in_folder {
        Some(Rank::InFolder)
    } else {
        Some(Rank::Loose)
    }
}

/// In bytes.
fn budget() -> Result<u64> {
    let set = std::env::var(BUDGET_VARIABLE).ok().filter(|text| !text.is_empty());
    let mebibytes = set.map_or(Ok(BUDGET_MEBIBYTES), |text| text.trim().parse());
    let mebibytes =
        mebibytes.ok().with_context(|| format!("{BUDGET_VARIABLE} is not a whole number of MiB"))?;
    Ok(mebibytes.saturating_mul(1 << 20))
}

fn is_ignored(file: &FileEntry) -> bool {
    matches!(file.content, Content::Ignored(_))
}

fn groups(table: &Table, scope: &Scope, copies: IgnoredCopies) -> Vec<Group> {
    if !table.0.iter().any(|folder| folder.files.iter().any(is_ignored)) {
        return Vec::new();
    }
    let is_other = |file: &FileEntry| file.stamp.kind().is_file() && !is_ignored(file);
    let with_others = table.0.iter().filter(|folder| folder.files.iter().any(is_other));
    let mixed: HashSet<_> = with_others.flat_map(|folder| folders_above(&folder.path)).collect();

    let mut groups = BTreeMap::<(Rank, bool, &[u8]), Vec<Position>>::new();
    for (position, folder) in table.0.iter().enumerate() {
        if !folder.files.iter().any(is_ignored) {
            continue;
        }
        let whole = folders_above(&folder.path).find(|above| !mixed.contains(above));
        let mut path = escape_path(&folder.path);
        let length = path.len();
        for (at, file) in folder.files.iter().enumerate().filter(|(_, file)| is_ignored(file)) {
            path.truncate(length);
            path.push_str(&escape_path(&file.name));
            let Some(rank) = rank(scope, &path, copies, whole.is_some()) else { continue };
            let extension = || &file.name[file.name.rfind_byte(b'.').unwrap_or(0)..];
            let key = (rank, whole.is_some(), whole.unwrap_or_else(extension));
            groups.entry(key).or_default().push((position, at));
        }
    }
    let group = |((rank, is_folder, name), files): ((Rank, bool, &[u8]), _)| Group {
        rank,
        name: if is_folder { name.into() } else { join(b"*", name) },
        files,
    };
    groups.into_iter().map(group).collect()
}

/// The files to keep, best first. Of a folder with too many, only those directly in it are tried.
fn wanted(table: &Table, groups: &[Group]) -> Vec<(Rank, Position)> {
    let mut wanted = Vec::new();
    for (order, group) in groups.iter().enumerate() {
        let mut files = group.files.clone();
        if files.len() > MAX_IN_GROUP {
            files.retain(|(folder, _)| table.0[*folder].path == group.name);
        }
        if files.len() > MAX_IN_GROUP {
            continue;
        }
        for (folder, at) in files {
            let size = table.0[folder].files[at].stamp.size;
            // Large files of a rank go by size, and small ones by their group.
            let turn = if size > SMALL { size } else { order as u64 };
            let is_late = size > SMALL && group.rank != Rank::Denied;
            wanted.push((group.rank == Rank::Writable, is_late, group.rank, turn, (folder, at)));
        }
    }
    wanted.sort_unstable();
    wanted.into_iter().map(|(.., rank, _, position)| (rank, position)).collect()
}

fn left_out(table: &Table, group: &Group) -> Vec<String> {
    let left = group.files.iter().map(|(folder, at)| (&table.0[*folder], &table.0[*folder].files[*at]));
    let left: Vec<_> = left.filter(|(_, file)| is_ignored(file)).collect();
    if left.len() > NAMED {
        return vec![format!("{} ({})", escape_path(&group.name), count(left.len(), "file"))];
    }
    left.iter().map(|(folder, file)| escape_path(&join(&folder.path, &file.name))).collect()
}
