//! Opening a log without changing it, and without write access.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rusqlite::Connection;
use rustix::fs::{Access, access};

use crate::disk::sqlite::side_files;
use crate::policy::Policy;
use crate::store::open::{FirstWrite, Format, connect, ensure_exists, format};
use crate::store::{LOCK_TIMEOUT, Log, explain};

impl Log {
    /// SQLite makes side files even to read, and another user's would lock the owner out. So only the owner reads
    /// the log itself. Anyone else reads a private copy, and so does everyone while the log is in an older format.
    pub(in crate::store) fn open_to_read(path: &Path, policy: &Policy) -> Result<Self> {
        ensure_exists(path)?;
        let cannot_read = || format!("cannot read the log {}", path.display());
        let real = path.canonicalize().with_context(cannot_read)?;
        if is_ours(&real).with_context(cannot_read)? {
            let connection = connect(path, LOCK_TIMEOUT)?;
            let format = format(&connection).map_err(|error| explain(path, &error))?;
            if format.check(path)? == Format::Current {
                return Ok(Self {
                    connection,
                    path: path.into(),
                    lacks_wal: false,
                    visitors: None,
                    unfinished: None,
                });
            }
        }
        let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
        let copy = folder.path().join("copy.db");
        copy_at_rest(&real, &copy).with_context(cannot_read)?;
        let log =
            Self::prepared(connect(&copy, LOCK_TIMEOUT)?, path, LOCK_TIMEOUT, policy, FirstWrite::Usual)?;
        // It then needs no side files, and the copy can lose its name at once.
        log.query(|copy| copy.execute_batch("PRAGMA journal_mode = OFF"))?;
        Ok(log)
    }

    pub(super) fn limit_cache(&self, kib: usize) -> Result<()> {
        self.query(|log| log.execute_batch(&format!("PRAGMA cache_size = -{kib}")))
    }

    /// A download that was cut short may well open, and lack the rows that matter.
    pub(in crate::store) fn ensure_sound(&self) -> Result<()> {
        let check: String = self.query(|log| log.query_row("PRAGMA quick_check(1)", [], |row| row.get(0)))?;
        let is_empty = self.path.metadata().is_ok_and(|file| file.len() == 0);
        ensure!(check == "ok" && !is_empty, "{}: it is empty or damaged; restore it", self.path.display());
        Ok(())
    }

    fn query<T>(&self, query: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        query(&self.connection).map_err(|error| explain(&self.path, &error))
    }
}

fn is_ours(path: &Path) -> std::io::Result<bool> {
    let user = rustix::process::geteuid();
    // SQLite gives the side files that root makes to the log's owner.
    let is_owner = user.is_root() || user.as_raw() == path.metadata()?.uid();
    Ok(is_owner
        && [path, path.parent().unwrap_or(path)].iter().all(|path| access(*path, Access::WRITE_OK).is_ok()))
}

/// Copies a log with its WAL or journal, again and again until no writer has touched one meanwhile.
fn copy_at_rest(from: &Path, to: &Path) -> Result<()> {
    let files = |log: &Path| {
        let [wal, _, journal] = side_files(log);
        [log.to_owned(), wal, journal]
    };
    let ([log, side_files @ ..], [log_copy, side_copies @ ..]) = (files(from), files(to));
    let stamps =
        || files(from).map(|path| path.metadata().ok().map(|file| (file.len(), file.modified().ok())));
    let copy = |from: &Path, to: &Path| std::io::copy(&mut fs::File::open(from)?, &mut fs::File::create(to)?);
    let deadline = Instant::now() + LOCK_TIMEOUT;
    loop {
        let before = stamps();
        copy(&log, &log_copy)?;
        let copied = side_files.iter().zip(&side_copies).try_for_each(|(from, to)| {
            if from.exists() { copy(from, to).map(drop) } else { fs::write(to, "") }
        });
        if stamps() == before {
            return Ok(copied?);
        }
        ensure!(Instant::now() < deadline, "it keeps changing; read it as its owner, or read a backup of it");
        std::thread::sleep(Duration::from_millis(10));
    }
}
