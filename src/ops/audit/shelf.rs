//! Where snapshots and rescue folders are kept: beside the log.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use crate::model::text::hash;
use crate::worktree::{Own, is_snapshot, private_folder};

const SNAPSHOTS: &str = "assess-snapshots";

const DRAFT: &str = ".assess-draft-";
const ENDING: &str = ".snapshot";
const KEPT_PER_WORKTREE: usize = 50;
const BYTES_PER_WORKTREE: u64 = 2 << 30;
const KEPT_FOR: Duration = Duration::from_hours(30 * 24);

/// The files of `assess` itself, which never count as changes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Ours<'a> {
    /// Without one, rescue folders go in the git folder.
    pub log: Option<&'a Path>,
    /// Such as a report. They need not exist yet.
    pub files: &'a [&'a Path],
}

impl Ours<'_> {
    pub(super) fn own(self) -> Own {
        let mut own = Own::default();
        self.files.iter().for_each(|file| own.file(file));
        if let Some(log) = self.log {
            own.file(log);
            // SQLite puts these beside the file that a symlink leads to.
            let real = log.canonicalize().unwrap_or_else(|_| log.to_owned());
            for ending in ["-wal", "-shm", "-journal"] {
                let mut side = real.clone().into_os_string();
                side.push(ending);
                own.file(side.as_ref());
            }
            own.folder(folder_of(log), SNAPSHOTS);
            own.rescue_in(folder_of(log));
        }
        own
    }

    /// Beside the log if it can be, since the temporary folder may be memory.
    pub(super) fn nameless_file(self) -> Result<File> {
        let beside = self.log.and_then(|log| tempfile::tempfile_in(folder_of(log)).ok());
        beside.map_or_else(tempfile::tempfile, Ok).context("cannot make a file for backups; set TMPDIR")
    }
}

fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// An owner-only file that becomes the snapshot once it is whole.
pub(super) fn draft(log: &Path, out: Option<&Path>) -> Result<NamedTempFile> {
    let folder = out.map_or_else(|| folder_of(log).join(SNAPSHOTS), |out| folder_of(out).to_owned());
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
    let made = if out.is_some() { fs::create_dir_all(&folder) } else { private_folder(&folder) };
    made.and_then(|()| tempfile::Builder::new().prefix(DRAFT).rand_bytes(8).tempfile_in(&folder))
        .with_context(|| {
            format!("cannot write a snapshot in {}; choose a place with --out", folder.display())
        })
}

pub(super) fn keep(draft: NamedTempFile, out: Option<&Path>, worktree: &Path) -> Result<PathBuf> {
    let path = match out {
        Some(out) => out.to_owned(),
        None => {
            let folder = folder_of(draft.path()).canonicalize()?;
            let mark = format!("{:016x}-", hash(worktree.as_os_str().as_bytes()));
            prune(&folder, &mark, draft.as_file().metadata()?.len());
            let unique = draft.path().file_name().unwrap_or_default().to_string_lossy().replace(DRAFT, "");
            folder.join(format!("{mark}{unique}{ENDING}"))
        }
    };
    draft
        .persist(&path)
        .map_err(|it| it.error)
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}

/// Makes room for one more snapshot, of `bytes`, of the worktree with this mark. Each is counted alone, so that a busy one
/// cannot push out the snapshot of another's long job.
fn prune(folder: &Path, mark: &str, mut bytes: u64) {
    let describe = |file: fs::DirEntry| {
        let name =
            file.file_name().into_string().ok().filter(|it| it.ends_with(ENDING) || it.starts_with(DRAFT))?;
        let found = file.metadata().ok()?;
        Some((Reverse(found.modified().ok()?), name, found.len()))
    };
    let mut files: Vec<_> = folder.read_dir().into_iter().flatten().flatten().filter_map(describe).collect();
    files.sort_unstable();
    let mut kept = 1;
    for (Reverse(written), name, size) in files {
        let is_its = name.starts_with(mark);
        kept += usize::from(is_its);
        bytes += if is_its { size } else { 0 };
        // The one before the new one stays whatever its size: its job may still be running.
        let is_surplus = kept > KEPT_PER_WORKTREE || (kept > 2 && bytes > BYTES_PER_WORKTREE);
        if (is_its && is_surplus) || written.elapsed().is_ok_and(|age| age > KEPT_FOR) {
            let _ = fs::remove_file(folder.join(name));
        }
    }
}
