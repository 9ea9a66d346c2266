//! Finding the repository that encloses a folder.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use git2::{ErrorCode, Repository};

pub(crate) struct Enclosing {
    /// `None` in a bare repository.
    pub root: Option<PathBuf>,
    /// The git folder that linked worktrees share.
    pub common_dir: PathBuf,
}

pub(crate) fn enclosing(dir: &Path) -> Result<Option<Enclosing>> {
    match Repository::discover(dir) {
        Ok(repository) => {
            let (root, common_dir) =
                (repository.workdir().map(Path::to_owned), repository.commondir().to_owned());
            Ok(Some(Enclosing { root, common_dir }))
        }
        Err(error) if error.code() == ErrorCode::NotFound => Ok(None),
        // Going on without it could mean judging by the default policy in place of the repository's.
        Err(error) => Err(anyhow!(
            "cannot open the git repository around {}: {}; fix that, or pass --config and --db",
            dir.display(),
            error.message()
        )),
    }
}
