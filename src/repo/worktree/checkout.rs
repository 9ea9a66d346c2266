//! One repository in the tree: the outer one, a submodule or a nested one.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use bstr::BString;
use git2::{ObjectFormat, ObjectType, Oid, Repository, RepositoryOpenFlags};
use serde::{Deserialize, Serialize};

use super::path::{as_bytes, as_path, join, subfolder};
use crate::repo::git;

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
}

impl Checkout {
    pub fn around(dir: &Path) -> Result<Self> {
        let dir = if dir.as_os_str().is_empty() { Path::new(".") } else { dir };
        let repository = crate::repo::discover::open(dir)?;
        let root = repository.workdir().with_context(|| {
            format!("{} is in a bare repository; name a worktree with --repo", dir.display())
        })?;
        Self::new(&repository, BString::default(), real(root)?)
    }

    /// The repository in a folder that has a `.git`, if that is one.
    pub fn nested(&self, prefix: &[u8]) -> Option<Self> {
        let root = join(&self.root, prefix);
        Self::new(&Repository::open(as_path(&root)).ok()?, prefix.into(), root).ok()
    }

    fn new(repository: &Repository, prefix: BString, root: BString) -> Result<Self> {
        let (git_dir, common_dir) = (real(repository.path())?, real(repository.commondir())?);
        Ok(Self {
            prefix,
            root,
            git_dir,
            common_dir,
            sha256: repository.object_format() == ObjectFormat::Sha256,
        })
    }

    /// libgit2 would wait for ever on a FIFO.
    pub fn ensure_safe_to_open(&self) -> Result<()> {
        for (folder, name) in
            [(&self.git_dir, "HEAD"), (&self.common_dir, "config"), (&self.common_dir, "packed-refs")]
        {
            let is_odd = as_path(folder).join(name).metadata().is_ok_and(|found| !found.is_file());
            ensure!(!is_odd, "its {name} is not a plain file");
        }
        Ok(())
    }

    pub fn open(&self) -> Result<Repository> {
        self.ensure_safe_to_open()?;
        let flags =
            RepositoryOpenFlags::NO_SEARCH | RepositoryOpenFlags::NO_DOTGIT | RepositoryOpenFlags::BARE;
        Repository::open_ext(as_path(&self.git_dir), flags, [""; 0]).map_err(plain)
    }

    pub fn git(&self) -> Command {
        let mut git = git::command(as_path(&self.root));
        git.env("GIT_DIR", as_path(&self.git_dir)).env("GIT_WORK_TREE", as_path(&self.root));
        git.env("GIT_FLUSH", "0");
        git
    }

    /// The output of a command that reads the index. To expand a sparse one git writes trees, which go to a scratch folder.
    pub fn ask_index(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let mut git = self.git();
        let scratch = tempfile::tempdir().ok();
        if let Some(scratch) = &scratch {
            std::fs::create_dir(scratch.path().join("info"))?;
            std::fs::write(scratch.path().join("info/alternates"), join(&self.common_dir, b"objects"))?;
            git.env("GIT_OBJECT_DIRECTORY", scratch.path());
        }
        let mut printed = Vec::new();
        let expected: &[i32] = if arguments[0] == "check-ignore" { &[0, 1] } else { &[0] };
        git::stream(git.args(arguments), input, &mut printed, expected).map(|()| printed)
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

    /// The paths that differ between two commits. No commit is an empty one.
    pub fn between(&self, from: Option<&str>, to: Option<&str>) -> Result<Vec<BString>> {
        if from == to {
            return Ok(Vec::new());
        }
        let mut git = self.git();
        git.args(["diff-tree", "-r", "--name-only"])
            .args(EVERY_PATH)
            .args([self.or_empty(from)?, self.or_empty(to)?])
            .arg("--");
        Ok(git::fields(&git::output(&mut git, b"")?).map(BString::from).collect())
    }

    /// The paths at which the index differs from a commit, and whether the commit has each.
    pub fn staged(&self, head: Option<&str>) -> Result<BTreeMap<BString, bool>> {
        let head = self.or_empty(head)?;
        let arguments = [&["diff-index", "--cached", "--raw"][..], &EVERY_PATH, &[&head, "--"]].concat();
        let printed = self.ask_index(&arguments, b"")?;
        let fields: Vec<_> = git::fields(&printed).collect();
        Ok(fields
            .as_chunks()
            .0
            .iter()
            .map(|[modes, path]| ((*path).into(), !modes.starts_with(b":000000")))
            .collect())
    }

    fn or_empty(&self, commit: Option<&str>) -> Result<String> {
        let empty = || Oid::hash_object_ext(ObjectType::Tree, b"", self.format()).map_err(plain);
        Ok(commit.map_or_else(empty, |hex| self.id(hex))?.to_string())
    }

    /// Whether what is in the common folder is also another worktree's.
    pub fn is_shared(&self) -> bool {
        let others = as_path(&self.common_dir).join("worktrees").read_dir();
        self.git_dir != self.common_dir || others.is_ok_and(|mut others| others.next().is_some())
    }
}

const EVERY_PATH: [&str; 3] = ["-z", "--no-renames", "--ignore-submodules=none"];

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
