//! The one place that reads the time of day.

use std::time::SystemTime;

use crate::model::time::{CLOCK_SKEW, Time};

/// `--now`, else the machine's clock.
#[derive(Clone, Copy, Default)]
pub(crate) struct Clock(pub Option<Time>);

impl Clock {
    pub fn now(self) -> Time {
        self.0.unwrap_or_else(|| SystemTime::now().into())
    }

    /// Refuses a time in the future, which would make all true observations outdated, and prune them.
    /// `earlier` is a past reading of this clock, which spares most callers another.
    pub fn admit(self, at: Time, earlier: Time) -> Result<(), String> {
        if at <= earlier || at <= self.now().plus(CLOCK_SKEW) {
            return Ok(());
        }
        Err(format!("{at} is more than five minutes after now; check the host's clock and time zone"))
    }
}
