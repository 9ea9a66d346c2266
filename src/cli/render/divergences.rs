//! Tables of divergences and waivers.

use crate::model::text::{count, shell_word};
use serde_json::value::RawValue;

use super::screen::{Cell, LAST_SEEN, Screen, Tone, minute};
use crate::compare::Direction;
use crate::ops::query::divergences::{ListedClass, ListedDivergence};
use crate::ops::rulings::Waiver;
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
        Status::Open | Status::Undecided => Tone::Caution,
        Status::Waived | Status::Resolved => Tone::Good,
    };
    Cell::new(status, tone)
}

pub(crate) fn rows(screen: Screen, rows: &[ListedDivergence]) -> String {
    let rows = rows.iter().map(|row| {
        cells![
            row.binding,
            row.surface,
            row.old,
            row.new,
            direction(row.direction),
            status(row.status),
            row.seen.count,
            minute(row.seen.last_seen)
        ]
    });
    screen.table(Some(["BINDING", "SURFACE", "OLD", "NEW", "DIRECTION", "STATUS", "COUNT", LAST_SEEN]), rows)
}

/// A row's heading, then why its new answer was what it was, where its values differ, and its traits.
pub(crate) fn explained(screen: Screen, row: &ListedDivergence, mut lines: Vec<String>) -> String {
    #[derive(serde::Deserialize)]
    struct Place<'a> {
        pointer: &'a RawValue,
        change: &'a str,
        #[serde(default, deserialize_with = "even_null")]
        old: Option<&'a RawValue>,
        #[serde(default, deserialize_with = "even_null")]
        new: Option<&'a RawValue>,
    }
    fn even_null<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Option<&'de RawValue>, D::Error> {
        serde::Deserialize::deserialize(input).map(Some)
    }
    let places: Option<Vec<Place<'_>>> =
        row.differences.as_ref().and_then(|json| serde_json::from_str(json.get()).ok());
    for Place { pointer, change, old, new } in places.into_iter().flatten() {
        let pointer =
            Some(pointer.get().trim_matches('"')).filter(|it| !it.is_empty()).unwrap_or("the whole value");
        let [old, new] = [old, new].map(|value| value.map_or("nothing", RawValue::get));
        lines.push(format!("{pointer}: {old} → {new} ({change})"));
    }
    let traits: Vec<_> = row.traits.iter().map(shell_word).collect();
    lines.extend((!traits.is_empty()).then(|| format!("traits: {}", traits.join(" "))));
    let heading =
        format!("{}: {} → {}, as of {} UTC", row.surface, row.old, row.new, minute(row.seen.last_seen));
    screen.block(heading, Tone::Strong, &lines)
}

pub(crate) fn groups(screen: Screen, groups: &[ListedClass]) -> String {
    let rows = groups.iter().map(|ListedClass { class, direction: way, status: state, bindings, seen }| {
        cells![
            class.surface,
            class.old,
            class.new_with_differences(),
            direction(*way),
            status(*state),
            bindings,
            seen.count,
            minute(seen.last_seen)
        ]
    });
    screen.table(Some(["SURFACE", "OLD", "NEW", "DIRECTION", "STATUS", "BINDINGS", "COUNT", LAST_SEEN]), rows)
}

pub(crate) fn waivers(screen: Screen, waivers: &[Waiver]) -> String {
    let only =
        if waivers.iter().all(|waiver| waiver.ruling.selector.narrowing.is_empty()) { "" } else { "ONLY" };
    let several_logs = waivers.windows(2).any(|pair| pair[0].ruling.log != pair[1].ruling.log);
    let rows = waivers.iter().map(|Waiver { ruling, state, hits, .. }| {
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
            selector.narrowing.options().join(" "),
            state,
            hits,
            added,
            ruling.reason.as_deref().unwrap_or("")
        ]
    });
    screen.table(Some(["ID", "SURFACE", "OLD", "NEW", only, "STATE", "HITS", "ADDED", "REASON"]), rows)
}

pub(crate) fn added_waiver(waiver: &Waiver) -> String {
    let rest = match waiver.still_open {
        open @ 1.. if waiver.state == WaiverState::Active => {
            format!("; {open} of them also differ in another way, and stay open")
        }
        _ => String::new(),
    };
    format!("added waiver {}, which covers {} so far{rest}", waiver.ruling.id, count(waiver.hits, "sighting"))
}
