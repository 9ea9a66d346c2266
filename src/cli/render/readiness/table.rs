//! For a terminal.

use super::{gist, headline, log_alerts, notes, why_empty};
use crate::cli::render::screen::{Cell, Screen, Tone};
use crate::cli::render::why;
use crate::readiness::report::ReadinessReport;
use crate::readiness::verdict::Verdict;

const GROUPS: usize = 5;

/// `options` is added to each command, so that it reaches the same log and policy.
pub(crate) fn render(screen: Screen, report: &ReadinessReport, options: &str) -> String {
    let mut lines = vec![screen.paint(format_args!("{}.", headline(report)), Tone::Strong)];
    for (log, silence) in log_alerts(report) {
        lines.push(screen.paint(format_args!("The log {log} {silence}."), Tone::Caution));
    }
    if let Some(why) = why_empty(report, str::to_owned) {
        lines.push(screen.paint(why, Tone::Plain));
        return lines.join("\n");
    }
    let rows = report.surfaces.iter().map(|surface| {
        let tone = match surface.verdict {
            Verdict::Diverging => Tone::Bad,
            Verdict::Insufficient => Tone::Caution,
            Verdict::Ready => Tone::Good,
        };
        let name = format!("{}{}", surface.surface, if surface.computed { " (computed here)" } else { "" });
        cells![name, Cell::new(surface.verdict, tone), gist(surface, str::to_owned)]
    });
    lines.extend([String::new(), screen.table(Some(["SURFACE", "VERDICT", "WHY"]), rows)]);

    for surface in &report.surfaces {
        lines.extend([String::new(), screen.paint(&surface.surface, Tone::Strong)]);
        let causes = surface.classes.iter().flat_map(|class| &class.causes);
        let groups =
            why::groups(causes, surface.classes.iter().flat_map(|class| &class.unexplained), options);
        for (portion, found) in groups.iter().take(GROUPS) {
            lines.push(screen.paint(format_args!("  {}", why::heading(portion)), Tone::Plain));
            lines.extend(found.iter().map(|line| screen.paint(format_args!("    {line}"), Tone::Plain)));
        }
        if let more @ 1.. = groups.len().saturating_sub(GROUPS) {
            lines.push(format!("  And {more} more: see `assess why`."));
        }
        for step in &surface.next {
            let end = step.subject.as_ref().map_or_else(
                || if step.command.is_some() { ":" } else { "." }.to_owned(),
                |subject| format!(": {subject}"),
            );
            lines.push(screen.paint(format_args!("  {}{end}", step.advice), Tone::Plain));
            lines.extend(
                step.command
                    .as_ref()
                    .map(|command| screen.paint(format_args!("    {command}{options}"), Tone::Plain)),
            );
        }
        lines.extend(
            notes(surface, str::to_owned)
                .iter()
                .map(|note| screen.paint(format_args!("  {note}"), Tone::Plain)),
        );
    }
    lines.join("\n")
}
