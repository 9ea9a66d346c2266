//! What a tick did.

use super::divergences::direction;
use super::screen::{Screen, Tone};
use crate::model::text::{count, printable};
use crate::ops::reconcile::TickSummary;

/// How many new divergences are listed.
const LISTED: usize = 20;

pub(crate) fn tick(screen: Screen, summary: &TickSummary) -> String {
    let mut text = String::new();
    if !summary.new.is_empty() {
        let mut new: Vec<_> = summary.new.iter().collect();
        new.sort_by_key(|row| row.direction);
        let rows = new
            .iter()
            .take(LISTED)
            .map(|row| cells![row.binding, row.surface, row.old, row.new, direction(row.direction)]);
        text = screen.table(Some(["BINDING", "SURFACE", "OLD", "NEW", "DIRECTION"]), rows) + "\n";
        if let more @ 1.. = summary.new_divergences.saturating_sub(LISTED as u64) {
            text += &format!("and {more} more: see `assess divergences`\n");
        }
        text += "\n";
    }
    let counts = &summary.counts;
    let rare = [(counts.outdated, "outdated"), (summary.rejected, "rejected")];
    let rare: String = rare
        .iter()
        .filter(|(number, _)| *number > 0)
        .map(|(number, what)| format!(", {number} {what}"))
        .collect();
    text + &format!(
        "{}{rare}: {} agreed, {}, {} undecided, {} skipped\n{}, {} pruned (log: {}, policy: {})",
        count(summary.bindings, "observation"),
        counts.agreed,
        screen.paint(
            format_args!("{} diverged", counts.diverged),
            if counts.diverged > 0 { Tone::Caution } else { Tone::Good }
        ),
        counts.undecided,
        counts.skipped,
        count(summary.new_divergences, "new divergence"),
        summary.pruned,
        printable(&summary.log),
        printable(&summary.policy),
    )
}

pub(crate) fn record(done: &crate::ops::record::RecordSummary) -> String {
    format!(
        "{}: {} agreed, {} diverged, {} undecided, {} skipped; {}, {} pruned (log: {}, policy: {})",
        count(done.records, "record"),
        done.agreed,
        done.diverged,
        done.undecided,
        done.skipped,
        count(done.new_divergences, "new divergence"),
        done.pruned,
        done.log,
        done.policy,
    )
}
