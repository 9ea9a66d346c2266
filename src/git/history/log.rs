//! What each commit wrote. The `git` program lists this hundreds of times faster than git2's diff.

use anyhow::{Context, Result};

use super::{Oid, RepoHistory};
use crate::git::program;

/// These override the settings, also in `.gitmodules`, that could hide a change or alter the format.
const OPTIONS: &str = "log -z --format=%H%x20%P%x00%B --topo-order --reverse --raw -c --root --no-abbrev \
    --no-renames --no-relative --ignore-submodules=none --no-ext-diff --no-textconv --no-color --no-notes \
    --no-mailmap --encoding=UTF-8";

pub(crate) struct LoggedCommit {
    pub id: Oid,
    pub parents: Vec<Oid>,
    pub message: String,
    /// Each path with its new contents, or `None` if it is no file any more.
    /// For a merge, only those that differ from every parent.
    pub changes: Vec<(String, Option<Oid>)>,
    /// A shallow clone lacks its parents, so what it changed is not known.
    pub is_cut_off: bool,
}

impl RepoHistory {
    pub(super) fn log(&self, tips: &[Oid], known: &[Oid], more: &[&str]) -> Result<Vec<LoggedCommit>> {
        let revisions = tips.iter().map(Oid::to_string).chain(known.iter().map(|id| format!("^{id}")));
        let mut git = self.git();
        // On a pipe, git would otherwise write once per commit.
        git.env("GIT_FLUSH", "0").args(OPTIONS.split_whitespace()).args(revisions).args(more).arg("--");
        let printed = program::output(&mut git, b"")?;

        let mut commits: Vec<LoggedCommit> = Vec::new();
        let mut fields = program::fields(&printed).map(String::from_utf8_lossy);
        while let Some(field) = fields.next() {
            let words: Vec<_> = field.split_ascii_whitespace().collect();
            let mut next = || fields.next().map(String::from).context("git's list of commits is cut short");
            match (&words[..], commits.last_mut()) {
                ([], _) => {}
                // The modes before and after, the objects before and after, and a status.
                ([first, .., blob, _], Some(commit)) if first.starts_with(':') => {
                    let is_file = !matches!(words[words.len() / 2 - 1], "000000" | "160000");
                    commit.changes.push((next()?, is_file.then(|| self.oid(blob)).transpose()?));
                }
                ([id, parents @ ..], _) => {
                    let id = self.oid(id)?;
                    commits.push(LoggedCommit {
                        id,
                        parents: parents.iter().map(|parent| self.oid(parent)).collect::<Result<_>>()?,
                        message: next()?,
                        changes: Vec::new(),
                        is_cut_off: parents.is_empty() && self.names_a_parent(id)?,
                    });
                }
            }
        }
        Ok(commits)
    }

    fn names_a_parent(&self, commit: Oid) -> Result<bool> {
        let commit = self.0.find_commit(commit).map_err(super::unreadable)?;
        Ok(commit.header_field_bytes("parent").is_ok())
    }
}
