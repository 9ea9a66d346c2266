//! For a pull request comment.

use super::{gist, headline, log_alerts, notes, rate_bound, why_empty};
use crate::cli::render::screen::minute;
use crate::cli::render::why;
use crate::model::text::{count, cut, printable};
use crate::readiness::report::{ClassReport, ReadinessReport, SurfaceReport};
use crate::readiness::verdict::Verdict;

/// GitHub takes 65,536 characters. The summary may use half, and the details what is left.
const MAX_BYTES: usize = 60_000;
const CLASSES: usize = 5;

pub(crate) fn render(report: &ReadinessReport) -> String {
    let mut text = format!("## {}\n\n", headline(report));
    for (log, silence) in log_alerts(report).take(20) {
        text += &format!("> The log {} {silence}.\n\n", code(&cut(log, 200)));
    }
    match why_empty(report, code) {
        Some(why) => text += &format!("{why}\n"),
        None => text += "| Surface | Verdict | Why |\n|---|---|---|\n",
    }
    let rows = report.surfaces.iter().map(|surface| {
        let mark = match surface.verdict {
            Verdict::Diverging => "❌",
            Verdict::Insufficient => "⏳",
            Verdict::Ready => "✅",
        };
        let computed = if surface.computed { " (computed here)" } else { "" };
        format!(
            "| {}{computed} | {mark} {} | {} |\n",
            cell(&surface.surface),
            surface.verdict,
            gist(surface, cell)
        )
    });
    add_while_it_fits(&mut text, rows, MAX_BYTES / 2);
    add_while_it_fits(&mut text, report.surfaces.iter().map(details), MAX_BYTES);
    text + &format!("\nAs of {} UTC.", minute(report.now))
}

fn add_while_it_fits(text: &mut String, mut parts: impl ExactSizeIterator<Item = String>, limit: usize) {
    while let Some(part) = parts.next() {
        if text.len() + part.len() > limit {
            return text.push_str(&format!(
                "\nSee `assess readiness` for {}.\n",
                count(parts.len() + 1, "more surface")
            ));
        }
        text.push_str(&part);
    }
}

fn details(surface: &SurfaceReport) -> String {
    let mut text = format!("\n### {}: {}\n\n", code(&surface.surface), surface.verdict);
    for step in &surface.next {
        let quoted: String = [&step.subject, &step.command]
            .into_iter()
            .flatten()
            .map(|text| format!(": {}", code(text)))
            .collect();
        text += &format!("- {}{quoted}\n", step.advice);
    }
    for note in notes(surface, code) {
        text += &format!("- {note}\n");
    }
    if let Some(bound) = rate_bound(surface).filter(|_| surface.verdict == Verdict::Ready) {
        text += &format!("\n{bound}\n");
    }
    if !surface.classes.is_empty() {
        text += "\n| Old | New | Direction | Status | Count | Example |\n|---|---|---|---|--:|---|\n";
    }
    for class in surface.classes.iter().take(CLASSES) {
        let reason = class
            .waiver_reason
            .as_ref()
            .filter(|_| !class.status.is_open())
            .map(|reason| format!(": {}", cell(reason)))
            .unwrap_or_default();
        let example = class.examples.first().map(|binding| cell(binding)).unwrap_or_default();
        let (old, new) = (cell(&class.key.old), cell(&class.key.new_with_differences()));
        text += &format!(
            "| {old} | {new} | {} | {}{reason} | {} | {example} |\n",
            class.direction, class.status, class.seen.count
        );
    }
    if let more @ 1.. = surface.classes.len().saturating_sub(CLASSES) {
        text += &format!("\nAnd {}.\n", count(more, "more class"));
    }
    let causes: String = surface.classes.iter().take(CLASSES).map(causes).collect();
    if causes.is_empty() { text } else { format!("{text}\n{causes}") }
}

fn causes(class: &ClassReport) -> String {
    let mut text = String::new();
    for cause in class.causes.iter().take(CLASSES) {
        text += &format!("- {}: {}\n", code(&why::title(&cause.portion)), why::sentence(cause, code));
        if let Some(fix) = &cause.fix {
            let toml: Vec<_> = why::toml_lines(fix).iter().map(|line| code(&cut(line, 1000))).collect();
            text += &format!("  - Fix: {} {}\n", toml.join(" "), why::effect(fix.effect, fix.looser));
        }
        if let Some(waiver) = &cause.waiver {
            text += &format!("  - Waive: {}\n", code(&waiver.to_string()));
        }
    }
    for rest in class.unexplained.iter().take(CLASSES) {
        text += &format!("- {}: {}\n", code(&why::title(&rest.portion)), why::obstacle(rest));
    }
    text
}

/// In a code span nothing is markup, a mention or a link.
pub(crate) fn code(text: &str) -> String {
    let text = printable(text);
    let longest_run = text.split(|letter| letter != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run + 1);
    let space = if longest_run > 0 || text.is_empty() { " " } else { "" };
    format!("{fence}{space}{text}{space}{fence}")
}

/// A table splits at `|` before it looks for code spans, and renderers disagree on a backslash before the escape.
fn cell(text: &str) -> String {
    code(&cut(text, 200).replace(r"\|", r"\ |")).replace('|', r"\|")
}
