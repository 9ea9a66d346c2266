//! Commits, and the files in them. Nothing here reads the worktree.

pub(crate) mod log;
pub(crate) mod range;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
pub(crate) use git2::Oid;
use git2::{ErrorCode, ObjectType, Repository};

pub(crate) struct RepoHistory(pub(super) Repository);

impl RepoHistory {
    pub fn open(dir: &Path) -> Result<Self> {
        super::discover::open(dir).map(Self)
    }

    /// `None` in a bare repository.
    pub fn root(&self) -> Option<&Path> {
        self.0.workdir()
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
                let found =
                    (format!("{folder}{slash}{}", String::from_utf8_lossy(entry.name_bytes())), entry.id());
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

    pub(super) fn git(&self) -> std::process::Command {
        super::program::command(self.root().unwrap_or(self.0.path()))
    }

    fn oid(&self, hex: &str) -> Result<Oid> {
        Oid::from_str_ext(hex, self.0.object_format())
            .ok()
            .context("git printed an object id that is not one")
    }
}

fn unreadable(error: git2::Error) -> anyhow::Error {
    anyhow!("cannot read from the repository: {}; in a partial clone, fetch what is missing", error.message())
}
