//! Where snapshots and rescue folders are kept: beside the log.

use std::cmp::Reverse;
use std::fs::{self, File, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::fs::FallocateFlags;

use crate::disk::draft::{self, Draft};
use crate::disk::open::private_folder;
use crate::disk::path::{as_bytes, folder_of, resolved};
use crate::disk::sqlite::side_files;
use crate::git::checkout::Checkout;
use crate::input::log_files::refuse_a_side_file;
use crate::model::text::hash;
use crate::worktree::{Backups, Exclusions, IgnoredCopies, is_snapshot};

const SNAPSHOTS: &str = "assess-snapshots";
const ENDING: &str = ".snapshot";
const KEPT_PER_WORKTREE: usize = 50;
const BYTES_PER_WORKTREE: u64 = 2 << 30;
const KEPT_FOR: Duration = Duration::from_hours(30 * 24);

/// The files of `assess` itself: the log with all that is kept beside it, and `files`, which need not exist yet.
/// Without a log, rescue folders go in the git folder.
pub(crate) fn exclusions(log: Option<&Path>, files: &[&Path]) -> Exclusions {
    let mut exclusions = Exclusions::default();
    for file in files {
        exclusions.file(file);
    }
    if let Some(log) = log {
        exclusions.file(log);
        for side_file in side_files(&resolved(log)) {
            exclusions.file(&side_file);
        }
        exclusions.folder(&folder_of(log).join(SNAPSHOTS));
        exclusions.folder(&crate::store::notes_folder(log));
        exclusions.rescue_in(folder_of(log));
    }
    exclusions
}

/// An owner-only file without a name, which goes when the process ends. It is beside the log if possible, since the
/// temporary folder may be in memory.
fn unnamed_file(log: Option<&Path>) -> Result<File> {
    let folder = log.map(folder_of).filter(|folder| fs::create_dir_all(folder).is_ok());
    let beside = folder.and_then(|folder| tempfile::tempfile_in(folder).ok());
    let file =
        beside.map_or_else(tempfile::tempfile, Ok).context("cannot make a file for backups; set TMPDIR")?;
    file.set_permissions(Permissions::from_mode(0o600))?;
    Ok(file)
}

/// For an enforced run, which may have to roll back everything.
pub(crate) fn temporary_backups(log: Option<&Path>) -> Result<Backups> {
    let mut backups = Backups::new(unnamed_file(log)?);
    backups.ignored = IgnoredCopies::All;
    Ok(backups)
}

/// Room on the disk that is held during a run, so that a job which fills the disk can still be rolled back.
pub(crate) struct Reserve(File);

impl Reserve {
    /// For the rescue folder and the index.
    const MARGIN: u64 = 256 << 10;

    /// `None` if the file system cannot spare or cannot promise the room.
    pub fn hold(log: Option<&Path>, bytes: u64) -> Option<Self> {
        let file = unnamed_file(log).ok()?;
        rustix::fs::fallocate(&file, FallocateFlags::empty(), 0, bytes + Self::MARGIN).ok()?;
        Some(Self(file))
    }

    pub fn release(&self) {
        let _ = self.0.set_len(0);
    }
}

/// Whether `git add -A` would pick up a snapshot at `out`.
pub(super) fn is_exposed(repo: &Checkout, out: &Path) -> Result<bool> {
    let place = resolved(out);
    let inside = as_bytes(&place).strip_prefix(repo.root.as_slice());
    let Some(path) = inside.filter(|_| !as_bytes(&place).starts_with(&repo.common_dir)) else {
        return Ok(false);
    };
    Ok(repo.ignored(vec![path])?.is_empty())
}

pub(crate) fn folder(log: &Path, out: Option<&Path>) -> PathBuf {
    out.map_or_else(|| folder_of(log).join(SNAPSHOTS), |out| folder_of(out).to_owned())
}

/// An owner-only file that becomes the snapshot once it is whole.
pub(super) fn draft(folder: &Path, out: Option<&Path>) -> Result<Draft> {
    out.map_or(Ok(()), refuse_a_side_file)?;
    if let Some(out) = out
        && let Ok(found) = out.symlink_metadata()
    {
        let is_spare =
            found.is_file() && (found.len() == 0 || File::open(out).is_ok_and(|it| is_snapshot(&it)));
        ensure!(
            is_spare,
            "{} exists and is not a snapshot; remove it, or choose another --out",
            out.display()
        );
    }
    let made = if out.is_some() { fs::create_dir_all(folder) } else { private_folder(folder) };
    made.and_then(|()| Draft::new(folder, 0o600, b"")).with_context(|| {
        format!("cannot write a snapshot in {}; choose a place with --out", folder.display())
    })
}

pub(super) fn keep(draft: Draft, folder: &Path, out: Option<&Path>, worktree: &Path) -> Result<PathBuf> {
    let path = match out {
        Some(out) => out.to_owned(),
        None => {
            let folder = folder.canonicalize()?;
            let mark = format!("{:016x}-", hash(worktree.as_os_str().as_bytes()));
            prune(&folder, &mark, draft.file().metadata()?.len());
            folder.join(format!("{mark}{}{ENDING}", draft.id))
        }
    };
    draft.replace(&path).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}

/// Makes room for a new snapshot of `bytes` bytes. `mark` starts the names of its worktree's snapshots. The limits are
/// per worktree, so that a busy one cannot push out the snapshot of a long job in another.
fn prune(folder: &Path, mark: &str, mut bytes: u64) {
    let describe = |file: fs::DirEntry| {
        let name = file
            .file_name()
            .into_string()
            .ok()
            .filter(|it| it.ends_with(ENDING) || it.starts_with(draft::PREFIX))?;
        let found = file.metadata().ok()?;
        Some((Reverse(found.modified().ok()?), name, found.len()))
    };
    let mut files: Vec<_> = folder.read_dir().into_iter().flatten().flatten().filter_map(describe).collect();
    files.sort_unstable();
    let mut kept = 1;
    for (Reverse(written), name, size) in files {
        let is_same_worktree = name.starts_with(mark);
        kept += usize::from(is_same_worktree);
        bytes += if is_same_worktree { size } else { 0 };
        // The one before the new one stays whatever its size: its job may still be running.
        let is_surplus = kept > KEPT_PER_WORKTREE || (kept > 2 && bytes > BYTES_PER_WORKTREE);
        if (is_same_worktree && is_surplus) || written.elapsed().is_ok_and(|age| age > KEPT_FOR) {
            let _ = fs::remove_file(folder.join(name));
        }
    }
}
