//! Options that several commands share.

use anyhow::anyhow;

use super::Exit;
use super::isolation::drain_stdin;
use crate::cli::run::modes::unwatched;
use crate::clock::Clock;
use crate::model::time::Time;
use crate::process::supervise::UserCommand;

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
