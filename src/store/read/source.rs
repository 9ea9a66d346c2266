//! One of the logs that are read. Some stay open, and the rest are gathered and closed.

use std::cmp::Reverse;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::Result;
use foldhash::HashSet;
use rusqlite::Connection;
use rustix::process::{Resource, getrlimit};

use super::LogFile;
use super::gathered::Gathered;
use crate::policy::Policy;
use crate::store::{Log, explain};

/// So many stay open whatever their size, which is quicker than to begin gathering.
const FEW: usize = 16;
/// Beyond those, a log is worth a connection if it has more bytes than this.
const LARGE: u64 = 4 << 20;
const MOST_OPEN: u64 = 256;
/// An open log takes three descriptors, and the process needs some more.
const SPARE_DESCRIPTORS: u64 = 32;
const CACHE_KIB_FOR_ALL: usize = 16 << 10;
/// To read a page again is quicker than to get new memory for it.
const CACHE_KIB_TO_GATHER: usize = 64;

pub(super) struct Source {
    pub path: PathBuf,
    /// The one that it was found in.
    pub folder: Option<PathBuf>,
    rows: Rows,
}

enum Rows {
    Open(Connection),
    /// As they were when it was opened.
    Gathered(Rc<Gathered>, usize),
}

impl Source {
    pub fn query<T>(&self, query: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        match &self.rows {
            Rows::Open(connection) => query(connection),
            Rows::Gathered(gathered, place) => gathered.query(*place, query),
        }
        .map_err(|error| explain(&self.path, &error))
    }

    /// Whether two queries may see it at different moments.
    pub fn may_change(&self) -> bool {
        matches!(&self.rows, Rows::Open(connection) if connection.is_autocommit())
    }
}

pub(super) struct Opener<'a> {
    policy: &'a Policy,
    /// The places of the files that stay open.
    staying: HashSet<usize>,
    gathered: Option<Rc<Gathered>>,
}

impl<'a> Opener<'a> {
    /// The largest stay open, and so does the first, since a command may write to it and read that back.
    pub fn new(files: &[LogFile], policy: &'a Policy) -> Result<Self> {
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let room = (descriptors.saturating_sub(SPARE_DESCRIPTORS) / 3).clamp(1, MOST_OPEN) as usize;
        let sizes = files.iter().map(|file| file.path.metadata().map_or(0, |file| file.len()));
        let mut sizes: Vec<_> = sizes.enumerate().collect();
        sizes.sort_by_key(|(place, size)| (*place > 0, Reverse(*size)));
        let worthy =
            sizes.into_iter().take(room).enumerate().filter(|(rank, (_, size))| *rank < FEW || *size > LARGE);
        let staying: HashSet<_> = worthy.map(|(_, (place, _))| place).collect();
        let gathered = (staying.len() < files.len()).then(|| Gathered::new(policy)).transpose()?.map(Rc::new);
        Ok(Self { policy, staying, gathered })
    }

    /// `place` is the file's among all. The inner error is that file's fault.
    pub fn open(&self, file: &LogFile, place: usize) -> Result<Result<Source>> {
        let Some(gathered) = self.gathered.as_ref().filter(|_| !self.staying.contains(&place)) else {
            return Ok(self.connect(file, CACHE_KIB_FOR_ALL / self.staying.len()));
        };
        Ok(match self.connect(file, CACHE_KIB_TO_GATHER) {
            Ok(log) => gathered
                .add(&log, place)?
                .map(|()| Source { rows: Rows::Gathered(gathered.clone(), place), ..log }),
            unreadable => unreadable,
        })
    }

    fn connect(&self, LogFile { path, folder }: &LogFile, cache_kib: usize) -> Result<Source> {
        let log = Log::open_to_read(path, self.policy)?;
        log.limit_cache(cache_kib)?;
        if folder.is_some() {
            log.ensure_sound()?;
        }
        Ok(Source { path: path.clone(), folder: folder.clone(), rows: Rows::Open(log.connection) })
    }
}
