//! How each of a `Shadow`'s writers ends, within the time that it has, even if the disk hangs.

use std::path::Path;
use std::time::{Duration, Instant};

use crate::compare::evidence::Loss;
use crate::panic_guard;
use crate::store::Log;
use crate::store::writer::BackgroundWriter;

/// Writes what is left, leaves a note of what the log could not be told, and returns how much was lost. It returns
/// within `allowed` of `started`, and keeps a tenth of that time for the note.
pub(super) fn finish(
    writer: &BackgroundWriter,
    log: &Path,
    kind: Loss,
    (started, allowed): (Instant, Duration),
) -> u64 {
    let finished = writer.finish((allowed - allowed / 10).saturating_sub(started.elapsed()));
    if let untold @ 1.. = writer.untold(&finished) {
        let log = log.to_owned();
        panic_guard::wait_at_most(allowed / 10, move || Log::note_loss(&log, kind, untold));
    }
    finished.lost
}
