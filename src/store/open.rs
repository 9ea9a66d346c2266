//! Creating, recognising and migrating a log.

use std::fs::{self, OpenOptions};
use std::io::ErrorKind;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::{Log, explain};

refinery::embed_migrations!("migrations");

/// How long a command waits for another process's lock.
pub(crate) const LOCK_TIMEOUT: Duration = Duration::from_secs(10);

/// "asss" in ASCII, set by the first migration.
const APPLICATION_ID: i64 = 0x6173_7373;
/// The number of the last migration.
const VERSION: i64 = 1;

/// Spares a lock around each of SQLite's allocations. It is for the whole process, so the library never calls it.
#[expect(unsafe_code, reason = "rusqlite has no safe wrapper for it")]
pub(crate) fn skip_memory_statistics() {
    // SAFETY: this option takes one int. The command calls it before it starts a thread or opens a log.
    unsafe { rusqlite::ffi::sqlite3_config(rusqlite::ffi::SQLITE_CONFIG_MEMSTATUS, 0) };
}

impl Log {
    /// Opens the log, and makes it if there is none.
    pub fn create(path: &Path, lock_timeout: Duration) -> Result<Self> {
        let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
        // SQLite gives its side files the same mode. An existing file is never opened here: closing
        // it would release the locks that other connections in this process hold.
        match folder
            .and_then(|()| OpenOptions::new().write(true).create_new(true).mode(0o600).open(path).map(drop))
        {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error).with_context(|| {
                format!("cannot create the log {}; choose another with --db", path.display())
            }),
            _ => Self::connect(path, lock_timeout),
        }
    }

    /// Opens a log that must be there.
    pub fn open(path: &Path) -> Result<Self> {
        let missing = matches!(path.try_exists(), Ok(false));
        ensure!(
            !missing,
            "there is no log at {}; run `assess reconcile` first, or name one with --db",
            path.display()
        );
        Self::connect(path, LOCK_TIMEOUT)
    }

    fn connect(path: &Path, lock_timeout: Duration) -> Result<Self> {
        block_file_size_signal();
        // The bundled SQLite reads `file:` names as URIs, and `:memory:` as no file at all.
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut connection = Connection::open_with_flags(Path::new(".").join(path), flags)
            .map_err(|error| explain(path, &error))?;
        connection.set_prepared_statement_cache_capacity(32);
        connection.busy_timeout(lock_timeout).map_err(|error| explain(path, &error))?;

        // Switching to WAL ignores the busy timeout, and of two first runs one loses the race to migrate.
        let deadline = Instant::now() + lock_timeout;
        loop {
            let Err(error) = prepare(&mut connection, path) else {
                return Ok(Self { connection, path: path.into() });
            };
            let Some(cause) = error.chain().find_map(|cause| cause.downcast_ref::<rusqlite::Error>()) else {
                return Err(error);
            };
            let overtaken = || error.is::<refinery::Error>() && version(&connection) == Ok(Some(VERSION));
            let busy = cause.sqlite_error_code() == Some(ErrorCode::DatabaseBusy);
            if !(overtaken() || (busy && Instant::now() < deadline)) {
                return Err(explain(path, cause));
            }
            std::thread::sleep(Duration::from_millis(5));
        }
    }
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

fn prepare(connection: &mut Connection, path: &Path) -> Result<()> {
    let path = path.display();
    match version(connection)? {
        None => {
            bail!("{path} is another program's database, and was left untouched; name a new file with --db")
        }
        Some(VERSION) => {}
        Some(newer) if newer > VERSION => {
            bail!(
                "{path} was written by a newer release (format {newer}), and was left untouched; upgrade assess"
            )
        }
        Some(_) => {
            connection.execute_batch("PRAGMA page_size = 16384; PRAGMA auto_vacuum = INCREMENTAL;")?;
            connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")?;
            migrations::runner().set_grouped(true).run(connection)?;
        }
    }
    // In WAL mode, NORMAL can lose the last commits to a power cut but cannot corrupt the file.
    Ok(connection.execute_batch(
        "PRAGMA synchronous = NORMAL;
         PRAGMA cache_size = -16384;
         PRAGMA wal_autocheckpoint = 4096;
         PRAGMA journal_size_limit = 4194304;",
    )?)
}

/// The last migration applied: 0 for an empty file, and `None` for one that is not a log.
fn version(connection: &Connection) -> rusqlite::Result<Option<i64>> {
    let (id, tables): (i64, i64) = connection.query_row(
        "SELECT application_id, (SELECT count(*) FROM sqlite_schema WHERE tbl_name != 'refinery_schema_history')
         FROM pragma_application_id",
        [],
        |row| row.try_into(),
    )?;
    match (id, tables) {
        (APPLICATION_ID, _) => {
            connection.query_row("SELECT max(version) FROM refinery_schema_history", [], |row| row.get(0))
        }
        (0, 0) => Ok(Some(0)),
        _ => Ok(None),
    }
}

#[cfg(test)]
mod tests {
    /// Logs in the field were made by these. To change the schema, add a migration and a line here.
    #[test]
    fn no_migration_ever_changes() {
        let runner = super::migrations::runner();
        let mut found: Vec<_> =
            runner.get_migrations().iter().map(|one| (i64::from(one.version()), one.checksum())).collect();
        found.sort_unstable();
        assert_eq!(found, [(1, 3379182732782182974)]);
        assert_eq!(found.len() as i64, super::VERSION);
    }
}
