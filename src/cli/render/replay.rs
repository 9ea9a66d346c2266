//! What a replay found.

use super::screen::{Cell, Screen, Tone};
use crate::model::text::count;
use crate::readiness::replay::{Replay, ReplayResult};

const LISTED: usize = 40;

/// `options` is added to each command, so that it reaches the same log.
pub(crate) fn render(screen: Screen, replay: &Replay, options: &str) -> String {
    let mut lines = Vec::new();
    if !replay.groups.is_empty() {
        let rows = replay.groups.iter().take(LISTED).map(|group| {
            let (result, tone, now) = match &group.result {
                ReplayResult::Broken(now) => ("broken", Tone::Bad, now.as_str()),
                ReplayResult::Still(now) => ("still", Tone::Caution, now.as_str()),
                ReplayResult::Fixed(now) => ("fixed", Tone::Good, now.as_str()),
                ReplayResult::NotReplayed(why) => ("not replayed", Tone::Plain, *why),
            };
            let (class, example) = (&group.class, group.examples.first().map_or("", |binding| binding));
            cells![Cell::new(result, tone), class.surface, class.old, class.new, now, group.count, example]
        });
        lines.push(screen.table(Some(["RESULT", "SURFACE", "OLD", "NEW", "NOW", "CASES", "EXAMPLE"]), rows));
        if let more @ 1.. = replay.groups.len().saturating_sub(LISTED) {
            lines.push(format!("and {more} more; --json lists them all"));
        }
        lines.push(String::new());
    }
    let Replay { fixed, still, broken, unchanged, not_replayed, .. } = replay;
    lines.push(format!("{fixed} fixed, {still} still diverging, {broken} broken, {unchanged} still agreeing, {not_replayed} not replayed"));
    lines.push(format!("tried {} of {}", replay.agreements_tried, count(replay.agreements, "agreement")));
    if !replay.resolve.is_empty() {
        lines.push("\nOnce the change is live, mark what it wholly fixes:".to_owned());
        lines.extend(
            replay
                .resolve
                .iter()
                .map(|command| screen.paint(format_args!("  {command}{options}"), Tone::Plain)),
        );
    }
    lines.join("\n")
}
