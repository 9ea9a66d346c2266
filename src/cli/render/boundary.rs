//! A boundary in words.

use super::screen::{Screen, Tone};
use crate::assessment::boundary::{Boundary, BoundaryState};
use crate::model::text::count;
use crate::ops::audit::RolledBack;

/// How many breaches are shown.
const LISTED: usize = 20;

pub(crate) fn tone(state: BoundaryState) -> Tone {
    match state {
        BoundaryState::None => Tone::Plain,
        BoundaryState::Pass => Tone::Good,
        BoundaryState::Unknown => Tone::Caution,
        BoundaryState::Breach => Tone::Bad,
    }
}

/// Why the state is what it is. The lines hold users' text, and are not yet escaped.
pub(crate) fn lines(boundary: &Boundary) -> Vec<String> {
    if boundary.state == BoundaryState::None {
        return vec!["it has no scope".to_owned()];
    }
    let mut lines: Vec<_> =
        boundary.breaches.iter().take(LISTED).map(|breach| breach.message.clone()).collect();
    if let more @ 1.. = boundary.breaches.len().saturating_sub(LISTED) {
        lines.push(format!("and {more} more; --json lists them all"));
    }
    lines.extend(boundary.unknown_because.clone());
    let (touched, outputs) = (boundary.touched.len(), boundary.build_outputs.len());
    if touched + outputs > 0 {
        lines.push(format!("{} in scope, {}", count(touched, "change"), count(outputs, "build output")));
    } else if lines.is_empty() {
        lines.push("nothing changed".to_owned());
    }
    lines
}

/// What a rollback did. The lines are not yet escaped.
pub(crate) fn rollback(done: &RolledBack) -> Vec<String> {
    let reverted = done.reverted.iter().map(|path| format!("reverted {path}"));
    let left = done.not_restored_because.iter().map(|(path, why)| format!("not restored {path}: {why}"));
    let rescue = done.rescue.iter().map(|folder| format!("what was replaced or removed is in {folder}"));
    reverted.chain(left).chain(rescue).collect()
}

pub(crate) fn boundary(screen: Screen, boundary: &Boundary) -> String {
    let reasons = lines(boundary).into_iter().map(|line| format!("\n  {}", screen.paint(line, Tone::Plain)));
    screen.paint(boundary.state, tone(boundary.state)) + &reasons.collect::<String>()
}
