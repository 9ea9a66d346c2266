//! Copying the WAL into the log on another thread, while a long tick goes on writing.

use std::path::Path;
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

use super::open::connect;

/// Dropping it waits for the thread. Whatever that leaves undone, the next checkpoint does.
pub(super) struct Checkpoint(Option<JoinHandle<()>>);

impl Checkpoint {
    pub fn start(log: &Path) -> Self {
        let log = log.to_owned();
        let copy = move || {
            if let Ok(connection) = connect(&log, Duration::ZERO) {
                let _ =
                    connection.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA wal_checkpoint(PASSIVE)");
            }
        };
        Self(Builder::new().name("assess-copy".to_owned()).spawn(copy).ok())
    }
}

impl Drop for Checkpoint {
    fn drop(&mut self) {
        if let Some(thread) = self.0.take() {
            let _ = thread.join();
        }
    }
}
