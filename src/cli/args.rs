//! Options that several commands share.

use std::io::{IsTerminal, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Result, anyhow};

use super::Exit;
use crate::cli::messages;
use crate::cli::run::modes::unwatched;
use crate::clock::Clock;
use crate::model::time::Time;
use crate::process::supervise::UserCommand;
use crate::store::writer::Acknowledge;

#[derive(Clone, Copy, clap::Args)]
pub(super) struct Now {
    /// Act as if it were this time, such as 2026-06-04T09:00:00Z
    #[arg(long, value_name = "TIME")]
    now: Option<Time>,
}

impl Now {
    pub fn clock(self) -> Clock {
        Clock(self.now)
    }

    pub fn time(self) -> Time {
        self.clock().now()
    }
}

#[derive(Clone, Copy, clap::Args)]
pub(super) struct SummaryArgs {
    /// Print the summary as JSON
    #[arg(long)]
    pub json: bool,
    /// Print only failures
    #[arg(long, short)]
    pub quiet: bool,
}

#[derive(Clone, Copy, clap::Args)]
pub(super) struct Isolation {
    /// Exit 0 even on a failure, for a caller whose own outcome must not depend on this
    #[arg(long)]
    exit_zero: bool,
    /// For clients: print how many records of the input are stored, each time that grows, and exit at a failure
    #[arg(long, requires = "quiet", conflicts_with = "json")]
    acknowledge: bool,
}

impl Isolation {
    pub fn acknowledge(self) -> Option<Acknowledge> {
        let print: Acknowledge = |records| drop(writeln!(std::io::stdout(), "{records}"));
        self.acknowledge.then_some(print)
    }

    /// Runs a command that a host may be feeding. However it ends, the host can finish writing.
    pub fn shield(self, reads_stdin: bool, work: impl FnOnce() -> Result<Exit>) -> Exit {
        let done = catch_unwind(AssertUnwindSafe(work))
            .unwrap_or_else(|_| Err(anyhow!("it crashed; please report this")));
        let exit = done.unwrap_or_else(|error| {
            messages::failed(error);
            if reads_stdin && !self.acknowledge {
                drain_stdin();
            }
            Exit::Failure
        });
        if self.exit_zero { Exit::Yes } else { exit }
    }
}

/// `--exit-zero` and `run --shadow` hold even beside a mistyped option.
pub(super) fn after_usage_error() -> Exit {
    let arguments: Vec<_> = std::env::args_os().take_while(|argument| argument != "--").collect();
    let has = |wanted: &str| arguments.iter().any(|argument| argument == wanted);
    let command: Vec<_> = std::env::args_os().skip(arguments.len() + 1).collect();
    if has("run") && has("--shadow") && !has("--enforce") && !command.is_empty() {
        return Exit::Passed(unwatched(&UserCommand::new(command), anyhow!("its options were refused")));
    }
    if !has("--exit-zero") {
        return Exit::Failure;
    }
    if has("-") || has("record") {
        drain_stdin();
    }
    Exit::Yes
}

fn drain_stdin() {
    if !std::io::stdin().is_terminal() {
        let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
    }
}
