//! What keeps `record` and `reconcile` from hurting a host that feeds them, and what they tell a client.

use std::io::{BufRead, IsTerminal, Write};
use std::os::unix::fs::FileExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Result, anyhow};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::{Exit, messages};
use crate::compare::evidence::Loss;
use crate::input::files::is_pipe;
use crate::ops::context::Context;
use crate::store::Log;
use crate::store::writer::Acknowledge;

static ACKNOWLEDGED: AtomicU64 = AtomicU64::new(0);

#[derive(clap::Args, Clone, Copy)]
pub(super) struct Isolation {
    /// Exit 0 even on a failure, for a caller whose own outcome must not depend on this
    #[arg(long)]
    exit_zero: bool,
    /// For clients: print how many records of the input are stored, each time that grows, and exit at a failure
    #[arg(long, requires = "quiet", conflicts_with = "json")]
    acknowledge: bool,
    /// For clients: a file descriptor that says how many records were due, should the client be killed
    #[arg(long, value_name = "FD", requires = "acknowledge")]
    expect: Option<u32>,
}

impl Isolation {
    pub fn acknowledge(self) -> Option<Acknowledge> {
        let print: Acknowledge = |records| {
            ACKNOWLEDGED.store(records, Ordering::SeqCst);
            let _ = writeln!(std::io::stdout(), "{records}");
        };
        self.acknowledge.then_some(print)
    }

    /// Runs a command that a host may be feeding. However it ends, the host can finish writing.
    pub fn shield(
        self,
        context: &Context,
        of: Loss,
        reads_stdin: bool,
        work: impl FnOnce() -> Result<Exit>,
    ) -> Exit {
        let done = catch_unwind(AssertUnwindSafe(work))
            .unwrap_or_else(|_| Err(anyhow!("it crashed; please report this")));
        let mut lost = self.left_by_a_dead_client().unwrap_or(0);
        let exit = done.unwrap_or_else(|error| {
            messages::failed(error);
            if reads_stdin && !self.acknowledge {
                let lines = drain_stdin();
                // A binding need not be a line, and a file can be loaded again.
                if of == Loss::Record && is_pipe(Path::new("-")) {
                    lost = lines;
                }
            }
            Exit::Failure
        });
        if lost > 0
            && let Ok(log) = context.log_path()
        {
            Log::note_loss(&log, of, lost);
        }
        if self.exit_zero { Exit::Yes } else { exit }
    }

    /// A client that is alive either holds the pipe open, or has set its number to zero.
    fn left_by_a_dead_client(self) -> Option<u64> {
        let (descriptor, stdin) = (self.expect?, std::io::stdin());
        let mut pipe = [PollFd::new(&stdin, PollFlags::IN)];
        poll(&mut pipe, Some(&Timespec::default())).ok()?;
        pipe[0].revents().contains(PollFlags::HUP).then_some(())?;
        let mut number = [0; 8];
        std::fs::File::open(format!("/dev/fd/{descriptor}")).ok()?.read_exact_at(&mut number, 0).ok()?;
        u64::try_from(i64::from_ne_bytes(number)).ok()?.checked_sub(ACKNOWLEDGED.load(Ordering::SeqCst))
    }
}

/// Returns how many lines it passed over.
pub(super) fn drain_stdin() -> u64 {
    if std::io::stdin().is_terminal() {
        return 0;
    }
    let mut stdin = std::io::stdin().lock();
    std::iter::from_fn(|| stdin.skip_until(b'\n').ok().filter(|bytes| *bytes > 0)).count() as u64
}
