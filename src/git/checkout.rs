//! One repository in the tree: the outer one, a submodule or a nested one.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use bstr::BString;
use git2::{ObjectFormat, ObjectType, Oid, Repository};
use serde::{Deserialize, Serialize};

use super::{discover, program};
use crate::disk::path::{as_bytes, as_path, join, subfolder, unslashed};

/// Where a repository was at the snapshot. It is not discovered again, because a job can point `.git` elsewhere.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Checkout {
    /// From the outer repository's root.
    pub prefix: BString,
    /// These three are absolute, and end in `/`.
    pub root: BString,
    pub git_dir: BString,
    pub common_dir: BString,
    pub sha256: bool,
    /// `lfs.storage` and `core.hooksPath`, if they are set. [`Self::read_settings`] fills them in.
    pub lfs_storage: Option<BString>,
    pub hooks_path: Option<BString>,
}

impl Checkout {
    pub fn around(dir: &Path) -> Result<Self> {
        let dir = if dir.as_os_str().is_empty() { Path::new(".") } else { dir };
        let start = dir.to_owned();
        let repository = program::in_time(move || discover::open(&start))?;
        let root = repository.workdir().with_context(|| {
            format!("{} is in a bare repository; name a worktree with --repo", dir.display())
        })?;
        Self::new(&repository, BString::default(), real(root)?)
    }

    /// The repository in the subfolder `prefix`. `None` if its `.git` is not a repository.
    pub fn nested(&self, prefix: &[u8]) -> Option<Self> {
        let root = join(&self.root, prefix);
        let prefix = prefix.into();
        program::in_time(move || Self::new(&discover::open_root(as_path(&root))?, prefix, root)).ok()
    }

    fn new(repository: &Repository, prefix: BString, root: BString) -> Result<Self> {
        let (git_dir, common_dir) = (real(repository.path())?, real(repository.commondir())?);
        Ok(Self {
            lfs_storage: None,
            hooks_path: None,
            prefix,
            root,
            git_dir,
            common_dir,
            sha256: repository.object_format() == ObjectFormat::Sha256,
        })
    }

    /// Opens the repository and calls `read`, both under a timeout, since a job may have left a FIFO anywhere.
    pub fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&OpenRepo) -> Result<T> + Send + 'static,
    ) -> Result<(OpenRepo, T)> {
        // A FIFO in one of the likeliest places is reported at once, not after the timeout.
        for (folder, name) in
            [(&self.git_dir, "HEAD"), (&self.common_dir, "config"), (&self.common_dir, "packed-refs")]
        {
            let is_odd = as_path(folder).join(name).metadata().is_ok_and(|found| !found.is_file());
            ensure!(!is_odd, "its {name} is not a plain file");
        }
        let git_dir = self.git_dir.clone();
        program::in_time(move || {
            let repository = OpenRepo(discover::open_git_dir(as_path(&git_dir)).map_err(plain)?);
            read(&repository).map(|found| (repository, found))
        })
    }

    pub fn open(&self) -> Result<OpenRepo> {
        Ok(self.read(|_| Ok(()))?.0)
    }

    pub(super) fn git(&self) -> Command {
        self.aim(program::command(as_path(&self.root)))
    }

    /// Points a `git` at this repository.
    pub(super) fn aim(&self, mut git: Command) -> Command {
        // Git adds its own slash to the paths in its messages.
        git.env("GIT_DIR", as_path(unslashed(&self.git_dir))).env("GIT_WORK_TREE", as_path(&self.root));
        git.env("GIT_FLUSH", "0");
        git
    }

    /// Runs a command that reads the index. Git writes trees to expand a sparse index, so they go to a scratch folder.
    pub(super) fn ask_index(&self, arguments: &[&str], input: &[u8], expected: &[i32]) -> Result<Vec<u8>> {
        let mut git = self.git();
        let scratch = program::scratch_objects(as_path(&self.common_dir)).ok();
        if let Some(scratch) = &scratch {
            git.env("GIT_OBJECT_DIRECTORY", scratch.path());
        }
        program::answer(git.args(arguments), input, expected)
    }

    /// Turns a path from the outer repository's root into one from this repository's. It must be inside this one.
    pub fn inner<'a>(&self, path: &'a [u8]) -> &'a [u8] {
        &path[self.prefix.len()..]
    }

    pub fn is_gone(&self) -> bool {
        !as_path(&self.git_dir).is_dir()
    }

    pub(super) fn format(&self) -> ObjectFormat {
        if self.sha256 { ObjectFormat::Sha256 } else { ObjectFormat::Sha1 }
    }

    pub(super) fn id(&self, hex: &str) -> Result<Oid> {
        Oid::from_str_ext(hex, self.format()).map_err(plain)
    }

    /// Whether these bytes hash to the blob id.
    pub fn is_blob(&self, bytes: &[u8], id: &[u8]) -> bool {
        Oid::hash_object_ext(ObjectType::Blob, bytes, self.format()).is_ok_and(|it| it.as_bytes() == id)
    }

    /// Whether other worktrees use the same common folder.
    pub fn is_shared(&self) -> bool {
        let others = as_path(&self.common_dir).join("worktrees").read_dir();
        self.git_dir != self.common_dir || others.is_ok_and(|mut others| others.next().is_some())
    }
}

/// A repository that libgit2 has open.
pub(crate) struct OpenRepo(pub(super) Repository);

impl OpenRepo {
    pub fn blob(&self, id: &[u8]) -> Result<Vec<u8>> {
        let blob = Oid::from_bytes(id).and_then(|id| self.0.find_blob(id));
        Ok(blob.map_err(plain).context("git no longer has it")?.content().to_owned())
    }

    /// Stores the bytes that `read` gives, unless git still has the blob.
    pub fn ensure_blob(&self, id: &[u8], read: impl FnOnce() -> Result<Vec<u8>>) -> Result<()> {
        let objects = self.0.odb().map_err(plain)?;
        if !objects.exists(Oid::from_bytes(id)?) {
            objects.write(ObjectType::Blob, &read()?).map_err(plain)?;
        }
        Ok(())
    }
}

/// The error's message, without libgit2's class and code.
pub(super) fn plain(error: git2::Error) -> anyhow::Error {
    anyhow!("{}", error.message())
}

fn real(folder: &Path) -> Result<BString> {
    let real = folder.canonicalize().with_context(|| format!("cannot read {}", folder.display()))?;
    Ok(subfolder(unslashed(as_bytes(&real)), b""))
}
