//! What keeps `record` and `reconcile` from hurting a host that feeds them, and what they tell a client.

use std::io::{IsTerminal, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Result, anyhow};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::de::IgnoredAny;

use super::{Exit, messages};
use crate::compare::evidence::Loss;
use crate::input::files::{is_pipe, streams};
use crate::input::parallel_reader;
use crate::ops::context::Context;
use crate::store::client_notes::ClientNote;
use crate::store::loss_notes::GrowingNote;
use crate::store::writer::Acknowledge;
use crate::store::{LOCK_TIMEOUT, Log};

static ACKNOWLEDGED: AtomicU64 = AtomicU64::new(0);

#[derive(clap::Args)]
pub(super) struct Isolation {
    /// Exit 0 even on a failure, for a caller whose own outcome must not depend on this
    #[arg(long)]
    exit_zero: bool,
    /// For clients: print how many calls are stored, each time that grows, and exit at a failure
    #[arg(long, requires = "quiet", conflicts_with = "json")]
    acknowledge: bool,
    /// For clients: a random id of 16 hex digits, under which the log keeps the number that is acknowledged
    ///
    /// The client counts its calls in /dev/shm/assess-ID, or else /tmp/assess-ID, as 8 bytes in the machine's order. It also
    /// makes the note LOG.lost/KIND-COUNT-ID-atMS-hostPID.START.BOOT.NS. COUNT is its calls so far, MS the Unix time, START
    /// field 22 of /proc/self/stat, BOOT the first 8 digits of the boot id, and NS the inode of /proc/self/ns/pid.
    ///
    /// It keeps seven little-endian numbers of 8 bytes up to date in the note: the calls made, those acknowledged, the MS since
    /// when one has waited (0 if none does, 1 if assess has failed on it), the MS now, the note's inode, which tells it from a
    /// copy, the calls of the last 100 to 200 ms, and the MS again, as a sign of life that assess renews too. It rewrites them
    /// every 20 ms while calls are recent or under way, and else every second. If it cannot, it makes a new note, and zeroes the
    /// old one's inode. A call is counted before its candidate runs. The first is noted by then too, and starts assess.
    ///
    /// Once a call has waited three seconds, or the host has gone, the calls that are not stored count as lost. While a note has
    /// no counter and no sign of life for three seconds, the sixth number is added for its last calls, and always at least one.
    ///
    /// A client that closes removes both files. If calls are left, it first makes a note with the exact COUNT that ends in `-host`.
    #[arg(long, value_name = "ID", requires = "acknowledge", value_parser = |id: &str| u64::from_str_radix(id, 16))]
    sender: Option<u64>,
    /// For clients: how many calls earlier processes acknowledged. It first prints how many are stored, and goes on from there
    #[arg(long, value_name = "CALLS", requires = "sender")]
    resume: Option<u64>,
}

fn acknowledge(calls: u64) {
    ACKNOWLEDGED.store(calls, Ordering::SeqCst);
    let _ = writeln!(std::io::stdout(), "{calls}");
}

impl Isolation {
    pub fn acknowledge(&self) -> Option<Acknowledge> {
        let before = ACKNOWLEDGED.load(Ordering::SeqCst);
        self.acknowledge.then_some(Acknowledge { tell: acknowledge, before, sender: self.sender })
    }

    fn greet(&self, note: &ClientNote, context: &Context) -> Result<()> {
        let held = note.clone();
        std::thread::Builder::new().spawn(move || held.vouch())?;
        if let Some(known) = self.resume {
            // The last process may have been killed between its commit and its acknowledgement.
            let mut log = Log::create(&note.log, LOCK_TIMEOUT, &context.policy()?.policy)?;
            acknowledge(log.settled_of(&note.id)?.max(known));
        }
        Ok(())
    }

    /// Runs a command that a host may be feeding. However it ends, the host can finish writing.
    pub fn shield(
        &self,
        context: &Context,
        of: Loss,
        reads_stdin: bool,
        work: impl FnOnce() -> Result<Exit>,
    ) -> Exit {
        let note = self
            .sender
            .and_then(|id| Some(ClientNote { log: context.log_path().ok()?, id: format!("{id:016x}") }));
        let work = || note.as_ref().map_or(Ok(()), |note| self.greet(note, context)).and_then(|()| work());
        let done = catch_unwind(AssertUnwindSafe(work))
            .unwrap_or_else(|_| Err(anyhow!("it crashed; please report this")));
        let exit = done.unwrap_or_else(|error| {
            messages::failed(error);
            if reads_stdin && !self.acknowledge {
                // A file can be loaded again.
                if is_pipe(Path::new("-"))
                    && !std::io::stdin().is_terminal()
                    && let Ok(log) = context.log_path()
                {
                    note_the_rest_as_lost(GrowingNote::new(&log, of));
                }
                drain_stdin();
            }
            Exit::Failure
        });
        // A client that still holds the pipe open keeps its own note.
        if let Some(note) = note.filter(|_| stdin_is_closed()) {
            note.close(ACKNOWLEDGED.load(Ordering::SeqCst));
        }
        if self.exit_zero { Exit::Yes } else { exit }
    }
}

fn stdin_is_closed() -> bool {
    let stdin = std::io::stdin();
    let mut pipe = [PollFd::new(&stdin, PollFlags::IN)];
    poll(&mut pipe, Some(&Timespec::default())).is_ok() && pipe[0].revents().contains(PollFlags::HUP)
}

/// Reads standard input as the command would have, since a record need not be a line.
fn note_the_rest_as_lost(mut note: GrowingNote) {
    let count = |_: IgnoredAny, _: &_, results: &mut Vec<Result<(), _>>| {
        results.push(Ok(()));
        Ok(())
    };
    let Ok(chunks) = parallel_reader::read(streams(vec!["-".into()]), count) else {
        return;
    };
    for chunk in chunks.flatten() {
        let results: Vec<_> = chunk.results;
        note.add(results.iter().map(|read| read.as_ref().map_or_else(|bad| bad.records, |()| 1)).sum());
    }
}

pub(super) fn drain_stdin() {
    if !std::io::stdin().is_terminal() {
        let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
    }
}
