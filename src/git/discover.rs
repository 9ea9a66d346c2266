//! Finding the repository that encloses a folder.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use git2::{ErrorCode, Repository, RepositoryOpenFlags};

pub(crate) struct Enclosing {
    /// `None` in a bare repository.
    pub root: Option<PathBuf>,
    /// The git folder that linked worktrees share.
    pub common_dir: PathBuf,
}

pub(crate) fn enclosing(dir: &Path) -> Result<Option<Enclosing>> {
    // If a repository that cannot be opened were skipped, the default policy could be used in place of its own.
    let found = find(dir).map_err(|error| anyhow!("{error}; fix that, or pass --config and --db"))?;
    Ok(found.map(|repository| Enclosing {
        root: repository.workdir().map(Path::to_owned),
        common_dir: repository.commondir().to_owned(),
    }))
}

/// The canonical root of the worktree around `dir`.
pub(crate) fn worktree_root(dir: &Path) -> Result<PathBuf> {
    let root = enclosing(dir)?.and_then(|repository| repository.root).with_context(|| {
        format!("{} is not in a git repository's worktree; name one with --repo", dir.display())
    })?;
    root.canonicalize().with_context(|| format!("cannot read {}", root.display()))
}

/// The repository around a folder. It is an error if there is none.
pub(super) fn open(dir: &Path) -> Result<Repository> {
    find(dir)?.ok_or_else(|| anyhow!("{} is not in a git repository; name one with --repo", dir.display()))
}

fn find(dir: &Path) -> Result<Option<Repository>> {
    // `Repository::discover` takes the parent of a separate git folder for the worktree.
    match Repository::open_ext(dir, RepositoryOpenFlags::CROSS_FS, [""; 0]) {
        Ok(repository) => Ok(Some(repository)),
        Err(error) if error.code() == ErrorCode::NotFound => Ok(None),
        Err(error) => {
            Err(anyhow!("cannot open the git repository around {}: {}", dir.display(), error.message()))
        }
    }
}
