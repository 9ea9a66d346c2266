//! Commits, and the files in them. Nothing here reads the worktree.

pub(crate) mod log;
mod merges;
pub(crate) mod range;
pub(crate) mod work;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow};
pub(crate) use git2::Oid;
use git2::{ErrorCode, ObjectType, Repository};

use super::program;
use crate::disk::path::escape_path;

pub(crate) struct RepoHistory(pub(super) Repository);

impl RepoHistory {
    pub fn open(dir: &Path) -> Result<Self> {
        super::discover::open(dir).map(Self)
    }

    /// `None` in a bare repository.
    pub fn root(&self) -> Option<&Path> {
        self.0.workdir()
    }

    /// The git folder that linked worktrees share.
    pub fn common_dir(&self) -> &Path {
        self.0.commondir()
    }

    /// The file that git holds while it writes this worktree's index.
    pub fn index_lock(&self) -> PathBuf {
        self.0.path().join("index.lock")
    }

    /// The branch that is checked out, even if it has no commit yet. Without one, the commit.
    pub fn branch(&self) -> Option<String> {
        let head = self.0.find_reference("HEAD").ok()?;
        let name = head.symbolic_target_bytes().and_then(|name| name.strip_prefix(b"refs/heads/"));
        name.map(|name| String::from_utf8_lossy(name).into_owned())
            .or_else(|| Some(head.target()?.to_string()))
    }

    /// The id that a revision stands for, in hex.
    pub fn resolve(&self, revision: &str) -> Option<String> {
        Some(self.0.revparse_single(revision).ok()?.id().to_string())
    }

    /// The full names of the refs that start so.
    pub fn refs_under(&self, prefix: &str) -> Vec<String> {
        let found = self.0.references_glob(&format!("{prefix}*")).into_iter().flatten().flatten();
        found.map(|it| String::from_utf8_lossy(it.name_bytes()).into_owned()).collect()
    }

    /// Every value that git's configuration has for a key. The last one overrides the others.
    pub fn settings(&self, key: &str) -> Vec<String> {
        let printed =
            program::output(self.git().args(["config", "-z", "--get-all", key]), b"").unwrap_or_default();
        program::fields(&printed).map(|value| String::from_utf8_lossy(value).into_owned()).collect()
    }

    /// `None` before the first commit.
    pub fn head(&self) -> Option<Oid> {
        self.0.refname_to_id("HEAD").ok()
    }

    /// The file or folder at `path` in a commit. The empty path is the root.
    pub fn entry(&self, commit: Oid, path: &str) -> Result<Option<Oid>> {
        let tree = self.0.find_commit(commit).and_then(|commit| commit.tree()).map_err(unreadable)?;
        if path.is_empty() {
            return Ok(Some(tree.id()));
        }
        match tree.get_path(Path::new(path)) {
            Err(error) if error.code() == ErrorCode::NotFound => Ok(None),
            entry => Ok(Some(entry.map_err(unreadable)?.id())),
        }
    }

    /// Every file under an [`entry`](Self::entry), with its path. `folder` is the entry's own.
    pub fn files(&self, entry: Option<Oid>, folder: &str) -> Result<Vec<(String, Oid)>> {
        let mut files = Vec::new();
        let mut folders = Vec::from_iter(entry.map(|id| (folder.to_owned(), id)));
        while let Some((folder, id)) = folders.pop() {
            let Ok(tree) = self.0.find_object(id, None).map_err(unreadable)?.into_tree() else { continue };
            for entry in &tree {
                let slash = if folder.is_empty() { "" } else { "/" };
                let found = (format!("{folder}{slash}{}", escape_path(entry.name_bytes())), entry.id());
                match entry.kind() {
                    Some(ObjectType::Tree) => folders.push(found),
                    Some(ObjectType::Blob) => files.push(found),
                    _ => {}
                }
            }
        }
        Ok(files)
    }

    /// Hands a file's bytes to `read`.
    pub fn read<T>(&self, blob: Oid, read: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
        read(self.0.find_blob(blob).map_err(unreadable)?.content())
    }

    pub(super) fn git(&self) -> Command {
        self.aim(program::command)
    }

    /// A `git` from `make`, pointed at this repository.
    pub(super) fn aim(&self, make: fn(&Path) -> Command) -> Command {
        let mut git = make(self.root().unwrap_or(self.0.path()));
        git.env("GIT_DIR", self.0.path()).envs(self.root().map(|root| ("GIT_WORK_TREE", root)));
        // On a pipe, git would otherwise write once per commit.
        git.env("GIT_FLUSH", "0");
        git
    }

    /// What a git command prints for the commits that lead to `tips` and not to `known`.
    fn walk(&self, arguments: &str, tips: &[Oid], known: &[Oid]) -> Result<Vec<u8>> {
        if tips.is_empty() {
            return Ok(Vec::new());
        }
        let hidden = known.iter().map(|id| format!("^{id}\n"));
        let revisions: String = tips.iter().map(|id| format!("{id}\n")).chain(hidden).collect();
        program::output(
            self.git().args(arguments.split_whitespace()).args(["--stdin", "--"]),
            revisions.as_bytes(),
        )
    }

    pub fn merge_base(&self, commits: &[Oid]) -> Result<Option<Oid>> {
        program::merge_base(self.git(), commits)?.map(|hex| self.oid(&hex)).transpose()
    }

    pub fn oid(&self, hex: &str) -> Result<Oid> {
        Oid::from_str_ext(hex, self.0.object_format())
            .ok()
            .context("git printed an object id that is not one")
    }
}

fn unreadable(error: git2::Error) -> anyhow::Error {
    anyhow!("cannot read from the repository: {}; in a partial clone, fetch what is missing", error.message())
}
