//! One repository in the tree: the outer one, a submodule or a nested one.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use bstr::BString;
use git2::{ObjectFormat, ObjectType, Oid, Repository, RepositoryOpenFlags};
use serde::{Deserialize, Serialize};

use super::path::{as_bytes, as_path, join, subfolder};
use crate::git::program;

/// Where it was at the snapshot. It is not looked for again, because a job can point `.git` elsewhere.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Checkout {
    /// From the outer repository's root.
    pub prefix: BString,
    /// These three are absolute, and end in `/`.
    pub root: BString,
    pub git_dir: BString,
    pub common_dir: BString,
    pub sha256: bool,
    /// `lfs.storage` and `core.hooksPath`, if they are set.
    pub lfs_storage: Option<BString>,
    pub hooks_path: Option<BString>,
}

impl Checkout {
    pub fn around(dir: &Path) -> Result<Self> {
        let dir = if dir.as_os_str().is_empty() { Path::new(".") } else { dir };
        let start = dir.to_owned();
        let repository = program::in_time(move || crate::git::discover::open(&start))?;
        let root = repository.workdir().with_context(|| {
            format!("{} is in a bare repository; name a worktree with --repo", dir.display())
        })?;
        Self::new(&repository, BString::default(), real(root)?)
    }

    /// The repository in a folder that has a `.git`, if that is one.
    pub fn nested(&self, prefix: &[u8]) -> Option<Self> {
        let root = join(&self.root, prefix);
        let prefix = prefix.into();
        program::in_time(move || Self::new(&Repository::open(as_path(&root))?, prefix, root)).ok()
    }

    fn new(repository: &Repository, prefix: BString, root: BString) -> Result<Self> {
        let (git_dir, common_dir) = (real(repository.path())?, real(repository.commondir())?);
        let config = repository.config().map_err(plain)?;
        let path = |key| Some(as_bytes(&config.get_path(key).ok()?).into());
        Ok(Self {
            lfs_storage: path("lfs.storage"),
            hooks_path: path("core.hooksPath"),
            prefix,
            root,
            git_dir,
            common_dir,
            sha256: repository.object_format() == ObjectFormat::Sha256,
        })
    }

    /// Also gives what `read` finds in it. Both are held to the deadline, since a job may have left a FIFO anywhere.
    pub fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Repository) -> Result<T> + Send + 'static,
    ) -> Result<(Repository, T)> {
        // These need no wait to be found out.
        for (folder, name) in
            [(&self.git_dir, "HEAD"), (&self.common_dir, "config"), (&self.common_dir, "packed-refs")]
        {
            let is_odd = as_path(folder).join(name).metadata().is_ok_and(|found| !found.is_file());
            ensure!(!is_odd, "its {name} is not a plain file");
        }
        let git_dir = self.git_dir.clone();
        program::in_time(move || {
            let flags =
                RepositoryOpenFlags::NO_SEARCH | RepositoryOpenFlags::NO_DOTGIT | RepositoryOpenFlags::BARE;
            let repository = Repository::open_ext(as_path(&git_dir), flags, [""; 0]).map_err(plain)?;
            read(&repository).map(|found| (repository, found))
        })
    }

    pub fn open(&self) -> Result<Repository> {
        Ok(self.read(|_| Ok(()))?.0)
    }

    pub fn is_gone(&self) -> bool {
        !as_path(&self.git_dir).is_dir()
    }

    pub fn format(&self) -> ObjectFormat {
        if self.sha256 { ObjectFormat::Sha256 } else { ObjectFormat::Sha1 }
    }

    pub fn id(&self, hex: &str) -> Result<Oid> {
        Oid::from_str_ext(hex, self.format()).map_err(plain)
    }

    /// Whether these are a blob's bytes.
    pub fn is_blob(&self, bytes: &[u8], id: &[u8]) -> bool {
        Oid::hash_object_ext(ObjectType::Blob, bytes, self.format()).is_ok_and(|it| it.as_bytes() == id)
    }

    /// Whether what is in the common folder is also another worktree's.
    pub fn is_shared(&self) -> bool {
        let others = as_path(&self.common_dir).join("worktrees").read_dir();
        self.git_dir != self.common_dir || others.is_ok_and(|mut others| others.next().is_some())
    }
}

pub(super) fn blob(repository: &Repository, id: &[u8]) -> Result<Vec<u8>> {
    let blob = Oid::from_bytes(id).and_then(|id| repository.find_blob(id));
    Ok(blob.map_err(plain).context("git no longer has it")?.content().to_owned())
}

/// The position of the innermost checkout that has the path. They are sorted, and the first has every path.
pub(super) fn owner<T: AsRef<Checkout>>(checkouts: &[T], path: &[u8]) -> usize {
    let at =
        |prefix: &[u8]| checkouts.binary_search_by(|other| other.as_ref().prefix.as_slice().cmp(prefix)).ok();
    if checkouts.len() == 1 { 0 } else { super::path::folders_above(path).rev().find_map(at).unwrap_or(0) }
}

/// Without libgit2's class and code.
pub(super) fn plain(error: git2::Error) -> anyhow::Error {
    anyhow!("{}", error.message())
}

fn real(folder: &Path) -> Result<BString> {
    let real = folder.canonicalize().with_context(|| format!("cannot read {}", folder.display()))?;
    Ok(subfolder(super::path::unslashed(as_bytes(&real)), b""))
}
