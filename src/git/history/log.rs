//! What each commit wrote. The `git` program lists this hundreds of times faster than git2's diff.

use anyhow::{Context, Result};
use bstr::BString;

use super::{Oid, RepoHistory};
use crate::disk::path::escape_path;
use crate::git::program;
use crate::model::scope::ChangeKind;

/// These override the settings, also in `.gitmodules`, that could hide a change or alter the format.
pub(super) const RAW: &str = "-z --raw --no-abbrev --no-renames --no-relative --ignore-submodules=none --no-ext-diff --no-textconv --no-color";
const LOG: &str =
    "log --format=%H%x20%P%x00%B --topo-order --reverse -c --root --no-notes --no-mailmap --encoding=UTF-8";

pub(crate) struct LoggedCommit {
    pub id: Oid,
    pub parents: Vec<Oid>,
    pub message: String,
    /// For a merge, only the paths that differ from every parent, until [`RepoHistory::remerge`].
    pub changes: Vec<PathChange>,
    /// A shallow clone lacks its parents, so what it changed is not known.
    pub is_cut_off: bool,
}

#[derive(Clone)]
pub(crate) struct PathChange {
    /// As [`escape_path`] writes it.
    pub path: String,
    /// The path itself, if that differs.
    raw_path: Option<BString>,
    /// Its new contents, or `None` if it is no file any more.
    pub blob: Option<Oid>,
    pub kind: ChangeKind,
}

impl PathChange {
    pub(super) fn new(raw: &[u8], blob: Option<Oid>, kind: ChangeKind) -> Self {
        let path = escape_path(raw);
        Self { raw_path: (path.as_bytes() != raw).then(|| raw.into()), path, blob, kind }
    }

    pub fn bytes(&self) -> &[u8] {
        self.raw_path.as_ref().map_or(self.path.as_bytes(), |raw| raw)
    }
}

impl RepoHistory {
    /// The commits that lead to `tips` and not to `known`, parents first. `more` are further arguments for git.
    pub(super) fn log(&self, tips: &[Oid], known: &[Oid], more: &str) -> Result<Vec<LoggedCommit>> {
        let printed = self.walk(&format!("{LOG} {RAW} {more}"), tips, known)?;
        let mut commits: Vec<LoggedCommit> = Vec::new();
        let mut fields = program::fields(&printed);
        while let Some(field) = fields.next() {
            let field = String::from_utf8_lossy(field);
            let words: Vec<_> = field.split_ascii_whitespace().collect();
            let mut next = || fields.next().context("git's list of commits is cut short");
            match (&words[..], commits.last_mut()) {
                ([], _) => {}
                ([first, ..], Some(commit)) if first.starts_with(':') => {
                    commit.changes.push(self.path_change(&words, next()?)?);
                }
                ([id, parents @ ..], _) => {
                    let id = self.oid(id)?;
                    commits.push(LoggedCommit {
                        id,
                        parents: parents.iter().map(|parent| self.oid(parent)).collect::<Result<_>>()?,
                        message: String::from_utf8_lossy(next()?).into_owned(),
                        changes: Vec::new(),
                        is_cut_off: parents.is_empty() && self.named_parent(id)?.is_some(),
                    });
                }
            }
        }
        Ok(commits)
    }

    /// `words` are the modes before and after, the objects before and after, and a letter for each parent.
    pub(super) fn path_change(&self, words: &[&str], path: &[u8]) -> Result<PathChange> {
        let [_, _, .., blob, letters] = words else { anyhow::bail!("git's list of paths is cut short") };
        let mode = words[words.len() / 2 - 1];
        let kind = match mode {
            "000000" => ChangeKind::Deleted,
            _ if letters.bytes().all(|letter| letter == b'A') => ChangeKind::Created,
            _ => ChangeKind::Modified,
        };
        let is_file = !matches!(mode, "000000" | "160000");
        Ok(PathChange::new(path, is_file.then(|| self.oid(blob)).transpose()?, kind))
    }

    /// Whether a commit is marked as cut off although the repository has its parent.
    pub fn hides_parent(&self, commit: &LoggedCommit) -> bool {
        let parent = commit.is_cut_off.then(|| self.named_parent(commit.id).ok()).flatten().flatten();
        parent.is_some_and(|parent| self.0.find_commit(parent).is_ok())
    }

    fn named_parent(&self, commit: Oid) -> Result<Option<Oid>> {
        let commit = self.0.find_commit(commit).map_err(super::unreadable)?;
        commit
            .header_field_bytes("parent")
            .ok()
            .map(|hex| self.oid(&String::from_utf8_lossy(&hex)))
            .transpose()
    }
}
