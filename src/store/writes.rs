//! Each process's latest transaction, by which a reader tells an earlier copy of a log from one that went its own way.
//!
//! A process keeps its token only while it finds its own last write in the log. So a log that has a token with some
//! number has every earlier write of that token in its past.

use std::hash::{BuildHasher, RandomState};
use std::sync::Mutex;

use rusqlite::{Result, Transaction};

use crate::panic_guard::lock;

const PROCESSES_KEPT: u64 = 1_000_000;
/// Finding the oldest takes a scan.
const WRITES_PER_PRUNING: u64 = 4096;

static LAST_OF_THIS_PROCESS: Mutex<Option<Write>> = Mutex::new(None);

pub(super) struct Write {
    pub number: u64,
    token: i64,
    /// A child that is forked must not go on with its parent's token.
    process: u32,
}

impl Write {
    pub fn begin(transaction: &Transaction<'_>) -> Result<Self> {
        let sql = "SELECT coalesce(max(number), 0) + 1 FROM writes";
        let number: u64 = transaction.query_row(sql, [], |row| row.get(0))?;
        let process = std::process::id();
        let last = lock(&LAST_OF_THIS_PROCESS).take().filter(|last| last.process == process);
        let sql = "DELETE FROM writes WHERE (number, token) = (?, ?)";
        let token = match last {
            Some(last) if transaction.execute(sql, (last.number, last.token))? == 1 => last.token,
            _ => RandomState::new().hash_one(process).cast_signed(),
        };
        transaction.execute("INSERT INTO writes VALUES (?, ?)", (number, token))?;
        if number.is_multiple_of(WRITES_PER_PRUNING) {
            let sql = "DELETE FROM writes WHERE number <= (SELECT number FROM writes ORDER BY number DESC LIMIT 1 OFFSET ?)";
            transaction.execute(sql, [PROCESSES_KEPT])?;
        }
        Ok(Self { number, token, process })
    }

    pub fn committed(self) {
        *lock(&LAST_OF_THIS_PROCESS) = Some(self);
    }
}
