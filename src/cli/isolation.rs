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
use crate::store::Log;
use crate::store::loss_notes::GrowingNote;
use crate::store::writer::Acknowledge;

static ACKNOWLEDGED: AtomicU64 = AtomicU64::new(0);

#[derive(clap::Args)]
pub(super) struct Isolation {
    /// Exit 0 even on a failure, for a caller whose own outcome must not depend on this
    #[arg(long)]
    exit_zero: bool,
    /// For clients: print how many records of the input are stored, each time that grows, and exit at a failure
    #[arg(long, requires = "quiet", conflicts_with = "json")]
    acknowledge: bool,
    /// For clients: the id of a note in LOG.lost, from which to take off what is stored after the client has gone
    ///
    /// A client keeps the empty file KIND-COUNT-ID-atMS-inNS-hostPID-pidPID-dueN-leastN there, and renames it as its
    /// COUNT of unacknowledged calls changes. `at` is the Unix time, and `in` the inode of /proc/self/ns/pid, or 0. The
    /// note is no loss while `host` lives, for up to a day after `at`, or a minute from another namespace. `pid` is this
    /// process: at the end of its input, COUNT becomes the records that it was `due` and did not settle, or `least` if
    /// that is more.
    #[arg(long, value_name = "ID", requires = "acknowledge")]
    note: Option<String>,
}

impl Isolation {
    pub fn acknowledge(&self) -> Option<Acknowledge> {
        let print: Acknowledge = |records| {
            ACKNOWLEDGED.store(records, Ordering::SeqCst);
            let _ = writeln!(std::io::stdout(), "{records}");
        };
        self.acknowledge.then_some(print)
    }

    /// Runs a command that a host may be feeding. However it ends, the host can finish writing.
    pub fn shield(
        &self,
        context: &Context,
        of: Loss,
        reads_stdin: bool,
        work: impl FnOnce() -> Result<Exit>,
    ) -> Exit {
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
        if let Some(id) = self.note.as_ref().filter(|_| stdin_is_closed())
            && let Ok(log) = context.log_path()
        {
            Log::correct_note(&log, id, ACKNOWLEDGED.load(Ordering::SeqCst));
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
    let Ok(chunks) = parallel_reader::read(streams(vec!["-".into()]), |_: IgnoredAny, _| Ok(())) else {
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
