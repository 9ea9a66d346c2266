//! How each of a `Shadow`'s writers ends, within the time that it has, even if the disk hangs.

use std::path::Path;
use std::time::{Duration, Instant};

use crossbeam_channel::bounded;

use crate::compare::evidence::Loss;
use crate::diagnostics::Diagnostics;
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
    diagnostics: &Diagnostics,
) -> u64 {
    let finished = writer.finish((allowed - allowed / 10).saturating_sub(started.elapsed()));
    if let untold @ 1.. = writer.untold(&finished) {
        let (noting, noted) = bounded::<()>(0);
        let log = log.to_owned();
        let _ = panic_guard::spawn("assess-note", diagnostics, move || {
            Log::note_loss(&log, kind, untold);
            drop(noting);
        });
        let _ = noted.recv_timeout(allowed / 10);
    }
    finished.lost
}
