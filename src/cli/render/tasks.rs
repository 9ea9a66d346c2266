//! Verdicts on commits, in words.

use super::boundary::tone;
use super::screen::{Screen, Tone};
use crate::assessment::boundary::BoundaryState;
use crate::model::text::{count, cut};
use crate::ops::push::{CommitVerdict, RangeVerdict};

const SHORT: usize = 12;
/// How many commits, and how many paths of each, the hook shows.
const LISTED: usize = 10;

/// Each commit that is a breach or unknown, and then a count of all.
pub(crate) fn commits(screen: Screen, verdicts: &RangeVerdict) -> String {
    let mut lines = Vec::new();
    for verdict in at_fault(verdicts) {
        let state = screen.paint(verdict.state, tone(verdict.state));
        lines.push(format!("{}: {state}", screen.paint(name(verdict), Tone::Strong)));
        lines.extend(reasons(verdict).map(|reason| format!("  {}", screen.paint(reason, Tone::Plain))));
    }
    let parts = [
        (BoundaryState::Breach, "out of scope"),
        (BoundaryState::Unknown, "unknown"),
        (BoundaryState::Pass, "in scope"),
        (BoundaryState::None, "with no task"),
    ];
    let tally = parts.iter().filter_map(|(state, words)| {
        let number = verdicts.commits.iter().filter(|verdict| verdict.state == *state).count();
        (number > 0).then(|| format!(", {number} {words}"))
    });
    let state = screen.paint(verdicts.state, tone(verdicts.state));
    lines.push(format!("{state}: {}{}", count(verdicts.commits.len(), "commit"), tally.collect::<String>()));
    lines.join("\n")
}

/// What stands in the way of a push. The lines hold users' text, and are not yet escaped.
pub(crate) fn objections(verdicts: &RangeVerdict) -> Vec<String> {
    let each =
        |verdict| reasons(verdict).take(LISTED).map(move |reason| format!("{}: {reason}", name(verdict)));
    let mut lines: Vec<_> = at_fault(verdicts).take(LISTED).flat_map(each).collect();
    if let more @ 1.. = at_fault(verdicts).flat_map(reasons).count() - lines.len() {
        lines.push(format!("and {more} more; `assess boundary commits` lists them all"));
    }
    lines
}

fn at_fault(verdicts: &RangeVerdict) -> impl Iterator<Item = &CommitVerdict> {
    verdicts.commits.iter().filter(|verdict| verdict.state > BoundaryState::Pass)
}

pub(crate) fn name(verdict: &CommitVerdict) -> String {
    let tasks: String = verdict.tasks.iter().map(|task| format!(" [task:{}]", cut(task, 64))).collect();
    format!("commit {}{tasks}", &verdict.commit[..SHORT])
}

fn reasons(verdict: &CommitVerdict) -> impl Iterator<Item = &String> {
    verdict.breaches.iter().map(|breach| &breach.message).chain(&verdict.unknown_because)
}
