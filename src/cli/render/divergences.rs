//! Tables of divergences and waivers.

use super::screen::{Cell, LAST_SEEN, Screen, Tone, minute};
use crate::compare::Direction;
use crate::ops::query::{Group, Row};
use crate::readiness::history::Waiver;
use crate::readiness::triage::{Status, WaiverState};

pub(crate) fn direction(direction: Direction) -> Cell {
    let tone = match direction {
        Direction::Looser => Tone::Bad,
        Direction::Stricter | Direction::Error => Tone::Caution,
        Direction::Changed => Tone::Plain,
    };
    Cell::new(direction, tone)
}

fn status(status: Status) -> Cell {
    let tone = match status {
        Status::Regressed => Tone::Bad,
        Status::Open => Tone::Caution,
        Status::Waived | Status::Resolved => Tone::Good,
    };
    Cell::new(status, tone)
}

pub(crate) fn rows(screen: Screen, rows: &[Row]) -> String {
    let rows = rows.iter().map(|Row { divergence: row, status: state }| {
        let (class, seen) = (&row.class, row.seen);
        cells![
            row.binding,
            class.surface,
            class.old,
            class.new,
            direction(row.direction),
            status(*state),
            seen.count,
            minute(seen.last_seen)
        ]
    });
    screen.table(Some(["BINDING", "SURFACE", "OLD", "NEW", "DIRECTION", "STATUS", "COUNT", LAST_SEEN]), rows)
}

pub(crate) fn groups(screen: Screen, groups: &[Group]) -> String {
    let rows = groups.iter().map(|Group { class, direction: way, status: state, bindings, seen }| {
        cells![
            class.surface,
            class.old,
            class.new,
            direction(*way),
            status(*state),
            bindings,
            seen.count,
            minute(seen.last_seen)
        ]
    });
    screen.table(Some(["SURFACE", "OLD", "NEW", "DIRECTION", "STATUS", "BINDINGS", "COUNT", LAST_SEEN]), rows)
}

pub(crate) fn waivers(screen: Screen, waivers: &[Waiver<'_>]) -> String {
    let several_logs = waivers.windows(2).any(|pair| pair[0].ruling.log != pair[1].ruling.log);
    let rows = waivers.iter().map(|Waiver { ruling, state, hits }| {
        let state = match (state, ruling.until) {
            (WaiverState::Active, Some(until)) => format!("until {}", minute(until)),
            _ => state.to_string(),
        };
        let hits = if *hits == 0 {
            Cell::new("matches nothing", Tone::Caution)
        } else {
            Cell::new(hits, Tone::Plain)
        };
        let (selector, added) = (&ruling.selector, format!("{} {}", ruling.by, minute(ruling.at)));
        cells![
            if several_logs { format!("{} in {}", ruling.id, ruling.log) } else { ruling.id.to_string() },
            selector.surface,
            selector.old.as_str(),
            selector.new.as_str(),
            state,
            hits,
            added,
            ruling.reason.as_deref().unwrap_or("")
        ]
    });
    screen.table(Some(["ID", "SURFACE", "OLD", "NEW", "STATE", "HITS", "ADDED", "REASON"]), rows)
}
