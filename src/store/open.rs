//! Creating, recognising and migrating a log.

use std::fs::{self, OpenOptions};
use std::io::ErrorKind;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, Transaction, TransactionBehavior};

use super::row_counts::{BINDINGS, DIVERGENCES};
use super::visitors::Visitors;
use super::{Log, explain, upgrade};
use crate::policy::Policy;

refinery::embed_migrations!("migrations");

/// How long a command waits for another process's lock.
pub(crate) const LOCK_TIMEOUT: Duration = Duration::from_secs(10);

/// That of the first migration. A log is known by it, since a restored `.dump` has lost its application id.
const FIRST_CHECKSUM: &str = "3379182732782182974";
/// The number of the last migration.
const VERSION: i64 = 2;

/// Spares a lock around each of SQLite's allocations. It is for the whole process, so the library never calls it.
#[expect(unsafe_code, reason = "rusqlite has no safe wrapper for it")]
pub(crate) fn skip_memory_statistics() {
    // SAFETY: this option takes one int. The command calls it before it starts a thread or opens a log.
    unsafe { rusqlite::ffi::sqlite3_config(rusqlite::ffi::SQLITE_CONFIG_MEMSTATUS, 0) };
}

/// What the opener is about to write.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum FirstWrite {
    Usual,
    /// If the log is new, this goes straight into its file. With a WAL, each page is written twice.
    /// The opener must then call [`Log::start_wal`].
    Large,
}

impl Log {
    /// Opens the log, and makes it if there is none. `policy` helps to migrate an older one.
    pub fn create(path: &Path, lock_timeout: Duration, policy: &Policy) -> Result<Self> {
        Self::create_for(FirstWrite::Usual, path, lock_timeout, policy)
    }

    pub(super) fn create_for(
        first: FirstWrite,
        path: &Path,
        lock_timeout: Duration,
        policy: &Policy,
    ) -> Result<Self> {
        let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
        // SQLite gives its side files the same mode. An existing file is never opened here: closing
        // it would release the locks that other connections in this process hold.
        match folder
            .and_then(|()| OpenOptions::new().write(true).create_new(true).mode(0o600).open(path).map(drop))
        {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error).with_context(|| {
                format!("cannot create the log {}; choose another with --db", path.display())
            }),
            made => {
                let connection = connect(path, lock_timeout)?;
                let visitors = (made.is_ok() && first == FirstWrite::Large).then(|| Visitors::watch(path));
                let log = Self::prepared(connection, path, lock_timeout, policy, first)?;
                Ok(Self { visitors: visitors.flatten().filter(|_| log.lacks_wal), ..log })
            }
        }
    }

    /// Opens a log that must be there.
    pub fn open(path: &Path, policy: &Policy) -> Result<Self> {
        ensure_exists(path)?;
        Self::prepared(connect(path, LOCK_TIMEOUT)?, path, LOCK_TIMEOUT, policy, FirstWrite::Usual)
    }

    pub(super) fn prepared(
        mut connection: Connection,
        path: &Path,
        lock_timeout: Duration,
        policy: &Policy,
        first: FirstWrite,
    ) -> Result<Self> {
        // Switching to WAL ignores the busy timeout, and of two first runs one loses the race to migrate.
        let deadline = Instant::now() + lock_timeout;
        loop {
            let error = match prepare(&mut connection, path, policy, first) {
                Ok(lacks_wal) => {
                    return Ok(Self {
                        connection,
                        path: path.into(),
                        lacks_wal,
                        visitors: None,
                        unfinished: None,
                    });
                }
                Err(error) => error,
            };
            let Some(cause) = error.chain().find_map(|cause| cause.downcast_ref::<rusqlite::Error>()) else {
                return Err(error);
            };
            let overtaken = || {
                error.is::<refinery::Error>()
                    && format(&connection).is_ok_and(|format| format >= Format::HalfMigrated)
            };
            let busy = cause.sqlite_error_code() == Some(ErrorCode::DatabaseBusy);
            if !(overtaken() || (busy && Instant::now() < deadline)) {
                return Err(explain(path, cause));
            }
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    /// Whether nobody would have to wait if it went on without a WAL.
    pub(super) fn is_alone(&self) -> bool {
        self.visitors.as_ref().is_some_and(Visitors::are_none)
    }

    /// If this fails, whoever opens the log next does it.
    pub(super) fn start_wal(&mut self) {
        self.visitors = None;
        if std::mem::take(&mut self.lacks_wal) {
            // The first only lets the lock go once the second has ended.
            let _ = self.connection.execute_batch("PRAGMA locking_mode = NORMAL; PRAGMA journal_mode = WAL");
        }
    }
}

/// Keeps this write's lock until [`Log::start_wal`]. A reader that slipped in after the write would hold up the next one,
/// and the WAL too, for as long as it read. Asked for before the write has begun, two first writers could deadlock.
pub(super) fn keep_lock_until_wal(transaction: &Transaction<'_>) -> rusqlite::Result<()> {
    // Another writer may have turned the WAL on.
    if transaction.pragma_query_value(None, "journal_mode", |row| row.get::<_, String>(0))? == "wal" {
        return Ok(());
    }
    transaction.execute_batch("PRAGMA locking_mode = EXCLUSIVE")
}

pub(super) fn ensure_exists(path: &Path) -> Result<()> {
    let missing = matches!(path.try_exists(), Ok(false));
    let (notes, path) = (super::loss_notes::folder_of(path), path.display());
    ensure!(
        !(missing && notes.is_dir()),
        "there is no log at {path} yet, and {} notes what could not be stored; check that `assess` runs and can write there",
        notes.display()
    );
    ensure!(!missing, "there is no log at {path}; run `assess reconcile` first, or name one with --db");
    Ok(())
}

pub(super) fn connect(path: &Path, lock_timeout: Duration) -> Result<Connection> {
    block_file_size_signal();
    // The bundled SQLite reads `file:` names as URIs, and `:memory:` as no file at all.
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(Path::new(".").join(path), flags)
        .map_err(|error| explain(path, &error))?;
    connection.set_prepared_statement_cache_capacity(64);
    connection.busy_timeout(lock_timeout).map_err(|error| explain(path, &error))?;
    Ok(connection)
}

/// Past a limit on file size, a write must fail and not end the process. This holds for the calling thread
/// alone, which is never one of a library host's.
#[expect(unsafe_code, reason = "no safe wrapper sets a thread's signal mask")]
fn block_file_size_signal() {
    let mut signals = std::mem::MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set before the other calls read it.
    unsafe {
        libc::sigemptyset(signals.as_mut_ptr());
        libc::sigaddset(signals.as_mut_ptr(), libc::SIGXFSZ);
        libc::pthread_sigmask(libc::SIG_BLOCK, signals.as_ptr(), std::ptr::null_mut());
    }
}

/// Returns whether it is left without a WAL.
fn prepare(connection: &mut Connection, path: &Path, policy: &Policy, first: FirstWrite) -> Result<bool> {
    let found = format(connection)?.check(path)?;
    let is_empty =
        found == Format::Older && connection.query_row("PRAGMA page_count", [], |row| row.get(0)) == Ok(0);
    let lacks_wal = is_empty && first == FirstWrite::Large;
    // An empty file has nothing to lose to a power cut. The first checkpoint flushes it, or else the last commit here.
    connection.pragma_update(None, "synchronous", if is_empty { "OFF" } else { "NORMAL" })?;
    if found == Format::Older {
        connection.execute_batch("PRAGMA page_size = 16384; PRAGMA auto_vacuum = INCREMENTAL;")?;
    }
    // A log that was restored from a dump, or copied with `VACUUM INTO`, has lost its journal mode.
    if !lacks_wal {
        connection.execute_batch("PRAGMA journal_mode = WAL")?;
    }
    if found == Format::Older {
        migrations::runner().set_grouped(true).run(connection)?;
    }
    if lacks_wal {
        connection.pragma_update(None, "synchronous", "NORMAL")?;
    }
    if found != Format::Current {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if format(&transaction)? == Format::HalfMigrated {
            upgrade::from_format_1(&transaction, policy)?;
        }
        transaction.commit()?;
    }
    // In WAL mode, NORMAL can lose the last commits to a power cut but cannot corrupt the file.
    connection.execute_batch(
        "PRAGMA synchronous = NORMAL;
         PRAGMA cache_size = -16384;
         PRAGMA wal_autocheckpoint = 8192;
         PRAGMA journal_size_limit = 4194304;",
    )?;
    Ok(lacks_wal)
}

/// A write may visit the indexes of the bindings and of the pruned divergences at random, so they should fit in the cache.
/// More room would only be filled with pages that are not needed again. `coming` bindings may be added.
pub(super) fn fit_cache(transaction: &Transaction<'_>, coming: u64) -> rusqlite::Result<()> {
    // There are at most about as many pruned ones as others, and counting them would take a scan.
    let any_pruned =
        transaction.query_row("SELECT EXISTS (SELECT 1 FROM pruned_divergences)", [], |row| row.get(0))?;
    let pruned = if any_pruned { DIVERGENCES.rows(transaction)? } else { 0 };
    let kib = (4 << 10) + ((BINDINGS.rows(transaction)? + coming) / 24 + pruned / 4).min(32 << 10);
    transaction.pragma_update(None, "cache_size", -kib.cast_signed())
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Format {
    Foreign,
    /// An empty file is too.
    Older,
    /// The tables of format 1 are set aside, and not yet converted.
    HalfMigrated,
    Current,
    Newer(i64),
}

impl Format {
    pub fn check(self, path: &Path) -> Result<Self> {
        let path = path.display();
        match self {
            Self::Foreign => bail!(
                "{path} is another program's database, and was left untouched; name a new file with --db"
            ),
            Self::Newer(newer) => bail!(
                "{path} was written by a newer release (format {newer}), and was left untouched; upgrade assess"
            ),
            usable => Ok(usable),
        }
    }
}

pub(super) fn format(connection: &Connection) -> rusqlite::Result<Format> {
    // Another process may be migrating it, and both answers must be of the same moment.
    let _snapshot = connection.is_autocommit().then(|| connection.unchecked_transaction()).transpose()?;
    let sql = "SELECT count(*) FILTER (WHERE tbl_name != 'refinery_schema_history'), count(*) FILTER (WHERE name = 'refinery_schema_history'),
               count(*) FILTER (WHERE name = 'v1_classes') FROM sqlite_schema";
    let (tables, has_history, is_half_migrated): (u64, bool, bool) =
        connection.query_row(sql, [], |row| row.try_into())?;
    if tables == 0 || !has_history {
        return Ok(if tables == 0 { Format::Older } else { Format::Foreign });
    }
    let sql = "SELECT (SELECT max(version) FROM refinery_schema_history) FROM refinery_schema_history WHERE version = 1 AND checksum = ?";
    Ok(match connection.query_row(sql, [FIRST_CHECKSUM], |row| row.get(0)).optional()? {
        None => Format::Foreign,
        Some(VERSION) if is_half_migrated => Format::HalfMigrated,
        Some(VERSION) => Format::Current,
        Some(newer) if newer > VERSION => Format::Newer(newer),
        Some(_) => Format::Older,
    })
}

/// The time of a log's first migration, which has nanoseconds. A copy keeps it.
pub(super) fn identity(log: &Connection) -> rusqlite::Result<String> {
    log.query_row("SELECT applied_on FROM refinery_schema_history WHERE version = 1", [], |row| row.get(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg(target_os = "linux")]
    fn a_new_log_is_alone_through_its_own_writes_until_someone_opens_it() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log.db");
        let mut log = Log::create_for(FirstWrite::Large, &path, LOCK_TIMEOUT, &Policy::default()).unwrap();
        log.write(|_, _| Ok(())).unwrap();
        assert!(log.is_alone());
        let _reader = connect(&path, LOCK_TIMEOUT).unwrap();
        assert!(!log.is_alone());
    }

    #[test]
    fn no_reader_gets_into_a_log_that_is_being_filled_before_it_has_a_wal() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log.db");
        let mut log = Log::create_for(FirstWrite::Large, &path, LOCK_TIMEOUT, &Policy::default()).unwrap();
        log.write(|_, _| Ok(())).unwrap();
        let reader = connect(&path, Duration::ZERO).unwrap();
        let read = || reader.execute_batch("SAVEPOINT open; SELECT * FROM assessments");
        assert_eq!(read().unwrap_err().sqlite_error_code(), Some(ErrorCode::DatabaseBusy));
        log.start_wal();
        read().unwrap();
        log.write(|_, _| Ok(())).unwrap();
        assert!(!folder.path().join("log.db-journal").exists());
    }

    #[test]
    fn a_log_that_another_writer_gave_a_wal_is_shared_with_it() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log.db");
        let mut logs = [FirstWrite::Large, FirstWrite::Usual]
            .map(|first| Log::create_for(first, &path, Duration::ZERO, &Policy::default()).unwrap());
        for turn in [1, 0, 1, 0] {
            logs[turn].write(|_, _| Ok(())).unwrap();
        }
    }

    /// Logs in the field were made by these. To change the schema, add a migration and a line here.
    #[test]
    fn no_migration_ever_changes() {
        let runner = migrations::runner();
        let mut found: Vec<_> =
            runner.get_migrations().iter().map(|one| (i64::from(one.version()), one.checksum())).collect();
        found.sort_unstable();
        assert_eq!(found, [(1, 3379182732782182974), (2, 5334340372361690298)]);
        assert_eq!(found.len() as i64, VERSION);
    }
}
