//! Options that several commands share.

use crate::clock::Clock;
use crate::model::time::Time;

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
