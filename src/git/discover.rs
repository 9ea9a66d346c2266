//! Finding the repository that encloses a folder.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Once;

use anyhow::{Context, Result, anyhow};
use git2::{ErrorCode, Repository, RepositoryOpenFlags};

use super::program;
use crate::disk::path::resolved;

/// Extensions that libgit2 refuses by default, though they change nothing that it reads for us.
const EXTENSIONS: [&str; 5] =
    ["noop-v1", "partialclone", "preciousobjects", "relativeworktrees", "submodulepathconfig"];

#[derive(Clone)]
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
    let found = match named_by_environment(dir) {
        Some((git_dir, root)) => {
            open_git_dir(&git_dir).and_then(|mut it| it.set_workdir(&root, false).map(|()| it))
        }
        None => open_with(dir, RepositoryOpenFlags::CROSS_FS),
    };
    let failed = |why: &str| anyhow!("cannot open the git repository around {}: {why}", dir.display());
    match found {
        Ok(repository) => {
            check_owner(&repository).map_err(|why| failed(&why.to_string()))?;
            Ok(Some(repository))
        }
        Err(error) if error.code() == ErrorCode::NotFound => Ok(None),
        Err(error) => Err(failed(error.message())),
    }
}

/// `GIT_DIR` and `GIT_WORK_TREE`, if both are set. They say nothing about any other folder that the user names.
fn named_by_environment(dir: &Path) -> Option<(PathBuf, PathBuf)> {
    let variable = |name| Some(resolved(Path::new(&std::env::var_os(name).filter(|it| !it.is_empty())?)));
    let (git_dir, root) = variable("GIT_DIR").zip(variable("GIT_WORK_TREE"))?;
    [&resolved(Path::new(".")), &root].contains(&&resolved(dir)).then_some((git_dir, root))
}

/// The repository whose worktree is exactly this folder.
pub(super) fn open_root(root: &Path) -> Result<Repository> {
    let repository = open_with(root, RepositoryOpenFlags::NO_SEARCH)?;
    check_owner(&repository).map(|()| repository)
}

/// Opens a git folder without its worktree.
pub(super) fn open_git_dir(git_dir: &Path) -> Result<Repository, git2::Error> {
    open_with(
        git_dir,
        RepositoryOpenFlags::NO_SEARCH | RepositoryOpenFlags::NO_DOTGIT | RepositoryOpenFlags::BARE,
    )
}

#[expect(unsafe_code, reason = "libgit2's options are global")]
fn open_with(dir: &Path, flags: RepositoryOpenFlags) -> Result<Repository, git2::Error> {
    static OPTIONS: Once = Once::new();
    // SAFETY: only opening a repository reads these options, and every thread that opens one waits here first.
    OPTIONS.call_once(|| unsafe {
        let _ = git2::opts::set_extensions(&EXTENSIONS);
        let _ = git2::opts::set_verify_owner_validation(false);
    });
    Repository::open_ext(dir, flags, [""; 0])
}

/// Git decides whether another user's repository is safe. libgit2 would miss a `safe.directory` in the environment.
fn check_owner(repository: &Repository) -> Result<()> {
    let user = rustix::process::geteuid().as_raw();
    let start = repository.workdir().unwrap_or(repository.path());
    let places = [start, &start.join(".git"), repository.path()];
    let is_own = |place: &&Path| place.symlink_metadata().map_or(true, |found| found.uid() == user);
    if places.iter().all(is_own) || named_by_environment(start).is_some() {
        return Ok(());
    }
    program::output(program::command(start).args(["rev-parse", "--git-dir"]), b"").map(drop)
}
