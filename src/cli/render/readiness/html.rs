//! One page with no scripts and no requests. The template escapes all that it is given.

use askama::Template;

use super::{gist, headline, log_alerts, notes, rate_bound, why_empty};
use crate::cli::render::screen::minute;
use crate::cli::render::why::{effect, obstacle, sentence, title, toml_lines};
use crate::model::text::printable;
use crate::readiness::cause::{Basis, GroupCause, Portion, WaiverCommand};
use crate::readiness::report::{ClassReport, Day, ReadinessReport, Restart, SurfaceReport};
use crate::readiness::verdict::Verdict;

const CLASSES: usize = 12;

/// A verdict, its heading, and its surfaces with their places in the report.
type Group<'a> = (Verdict, &'static str, Vec<(usize, &'a SurfaceReport)>);

#[derive(Template)]
#[template(path = "readiness.html")]
struct Page<'a> {
    report: &'a ReadinessReport,
}

pub(crate) fn render(report: &ReadinessReport) -> askama::Result<String> {
    Page { report }.render()
}

impl Page<'_> {
    /// What can be acted on now comes first.
    fn groups(&self) -> Vec<Group<'_>> {
        let titles = [
            (Verdict::Ready, "Ready to retire"),
            (Verdict::Diverging, "Diverging"),
            (Verdict::Insufficient, "Needs more evidence"),
        ];
        let surfaces = |verdict| {
            self.report
                .surfaces
                .iter()
                .enumerate()
                .filter(|(_, surface)| surface.verdict == verdict)
                .collect()
        };
        let groups = titles.map(|(verdict, title)| (verdict, title, surfaces(verdict)));
        groups.into_iter().filter(|(_, _, surfaces): &Group<'_>| !surfaces.is_empty()).collect()
    }
}

/// A day's outcomes from the top of its bar down, each with its height as a percentage of the busiest day's.
fn bars(day: &Day, surface: &SurfaceReport) -> Vec<(&'static str, String)> {
    let busiest = surface.days.iter().map(|day| day.outcomes.total()).max().unwrap_or(0);
    let counts = &day.outcomes;
    let parts = [
        ("diverged", counts.diverged),
        ("waived", counts.waived),
        ("undecided", counts.undecided),
        ("agreed", counts.agreed),
    ];
    let height = |count| format!("{:.1}", 100.0 * count as f64 / busiest as f64);
    parts.into_iter().filter(|(_, count)| *count > 0).map(|(kind, count)| (kind, height(count))).collect()
}

/// A cause's share of each side: the side, the counts and the percentage.
fn shares(cause: &GroupCause) -> Vec<(&'static str, String, String)> {
    let share = |side, count: u64, of: u64| {
        let counts = if of == 0 { "none".to_owned() } else { format!("{count} of {of}") };
        (side, counts, format!("{:.1}", 100.0 * count as f64 / of.max(1) as f64))
    };
    let GroupCause { portion, agreeing, .. } = cause;
    match cause.basis {
        Basis::Traits | Basis::Fix | Basis::Answer => {
            vec![
                share("diverged", portion.bindings, portion.of),
                share("agreed", agreeing.count, agreeing.of),
            ]
        }
        // These are marked by the difference itself, so the bars say how common that is.
        Basis::Form | Basis::Rounding | Basis::Always => {
            let all = portion.bindings + agreeing.of;
            vec![share("diverged", portion.bindings, all), share("agreed", agreeing.of, all)]
        }
        Basis::Word => Vec::new(),
    }
}

/// Its reason or pointer, unless the class's own name says just that.
fn part_of(portion: &Portion, class: &ClassReport) -> Option<String> {
    (portion.new != class.key.new || (portion.change.is_some() && class.key.differs.len() > 1))
        .then(|| title(portion))
}

/// A browser would otherwise break a line between the dashes of an option.
fn words(waiver: &WaiverCommand) -> Vec<String> {
    waiver.to_string().split(' ').map(printable).collect()
}

fn date(day: &Day) -> String {
    day.day.utc().format("%-d %b").to_string()
}

fn clean_since(surface: &SurfaceReport) -> Option<String> {
    let why = match surface.restarted_by {
        None => "its first agreement",
        Some(Restart::Divergence) => "its last divergence",
        Some(Restart::Resolve) => "its last resolve",
        Some(Restart::Edit) => "its last comparison before the policy was edited",
        Some(Restart::Logic) => "the last use of an older policy or version",
    };
    Some(format!("{} UTC, {why}", minute(surface.clean_since?)))
}
