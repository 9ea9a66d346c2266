//! Taking over from a check that panics or hangs, where a push, a command or an agent is waiting for it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use anyhow::anyhow;

use crate::de::read::duration;
use crate::process::supervise::watchdog;

/// How long a shadow may hold up a push or a command: `ASSESS_SHADOW_TIMEOUT`, or else `usual`.
pub(super) fn shadow_timeout(usual: Duration) -> Duration {
    std::env::var("ASSESS_SHADOW_TIMEOUT").ok().and_then(|text| duration(&text).ok()).unwrap_or(usual)
}

/// If `work` panics or is not done in time, `instead` is told why, and gives the status to exit with.
pub(super) fn shielded<T>(
    timeout: Duration,
    instead: impl Fn(anyhow::Error) -> u8 + Sync,
    work: impl FnOnce() -> T,
) -> Result<T, u8> {
    let give_up = || std::process::exit(instead(anyhow!("it took too long")).into());
    watchdog::within(timeout, give_up, || catch_unwind(AssertUnwindSafe(work)))
        .map_err(|_| instead(anyhow!("it crashed; please report this")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_hands_over() {
        assert_eq!(shielded(Duration::from_hours(1), |_| 3, || panic!("a bug")), Err::<(), _>(3));
        assert_eq!(shielded(Duration::from_hours(1), |_| 3, || "done"), Ok("done"));
    }
}
