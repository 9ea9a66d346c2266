//! The readiness report in each format, and the wording that they share.

pub(crate) mod html;
pub(crate) mod markdown;
pub(crate) mod metrics;
pub(crate) mod table;

use super::screen::minute;
use crate::model::text::{count, cut};
use crate::policy::answer::Answer;
use crate::policy::file::Unordered;
use crate::readiness::binding_counts::WaivedAnswer;
use crate::readiness::report::{Leniency, ReadinessReport, Restart, SurfaceReport};
use crate::readiness::verdict::{Blocker, Share, Verdict};

fn headline(report: &ReadinessReport) -> String {
    let (ready, all) = (report.count(Verdict::Ready), report.surfaces.len());
    match (ready, all) {
        (_, 0) => "There is no surface to judge".to_owned(),
        (1, 1) => "The old check can be retired".to_owned(),
        (0, _) => "No old check can be retired yet".to_owned(),
        _ if ready == all => format!("All {all} old checks can be retired"),
        _ => format!("{ready} of {all} old checks can be retired"),
    }
}

/// Why a report has no surface, if it has none.
fn why_empty(report: &ReadinessReport, quote: fn(&str) -> String) -> Option<String> {
    let (retired, others) = (list(&report.retired, quote), list(&report.unselected, quote));
    report.surfaces.is_empty().then(|| match (retired.is_empty(), others.is_empty()) {
        (true, true) => "Nothing was compared yet.".to_owned(),
        (true, false) => format!("None matches --surface. Choose from: {others}."),
        (false, true) => format!("The policy has retired {retired}."),
        (false, false) => format!("The policy has retired {retired}, and --surface leaves out {others}."),
    })
}

/// The first few of a user's words.
fn list(words: &[impl AsRef<str>], quote: fn(&str) -> String) -> String {
    const LISTED: usize = 10;
    let listed = words.iter().take(LISTED).map(|word| quote(&cut(word.as_ref(), 200)));
    let more = (words.len() > LISTED).then(|| format!("and {} more", words.len() - LISTED));
    listed.chain(more).collect::<Vec<_>>().join(", ")
}

/// The one fact that decides the verdict, and the bindings that are waived. `quote` makes a user's word safe.
fn gist(surface: &SurfaceReport, quote: fn(&str) -> String) -> String {
    let by_answer = surface.waived_by_old_answer.iter().take(3).map(|WaivedAnswer { old, waived, of }| {
        let words = surface
            .answer
            .filter(|answer| answer.permits() && answer.words().len() == 2)
            .map_or(&[][..], Answer::words);
        let what = match words.iter().position(|word| old == word) {
            Some(0) => "that the old check allowed".to_owned(),
            Some(_) => "that the old check refused".to_owned(),
            None => format!("where the old check said {}", quote(old)),
        };
        (old != "(value)").then(|| format!("{waived} of the {of} {what}"))
    });
    let by_answer = by_answer.flatten().collect::<Vec<_>>().join(" and ");
    match surface.waived_bindings {
        0 => reason(surface),
        waived if by_answer.is_empty() => format!("{}; {waived} waived", reason(surface)),
        waived => format!("{}; {waived} waived, among them {by_answer}", reason(surface)),
    }
}

fn reason(surface: &SurfaceReport) -> String {
    let found = |blocker| {
        surface
            .conditions
            .iter()
            .find(|condition| condition.blocker == blocker)
            .map_or("", |condition| &condition.found)
    };
    match surface.verdict {
        Verdict::Diverging => {
            let open = || surface.classes.iter().filter(|class| class.status.is_open());
            let looser = open().filter(|class| class.direction == crate::compare::Direction::Looser).count();
            count(open().count(), "open class")
                + &if looser > 0 { format!(", {looser} looser than the old check") } else { String::new() }
        }
        Verdict::Ready => {
            format!("{} agreed over {}", count(surface.bindings, "binding"), found(Blocker::TooShort))
        }
        Verdict::Insufficient if surface.comparisons.total() == 0 => "never compared".to_owned(),
        Verdict::Insufficient if surface.restarted_by == Some(Restart::Edit) => {
            "has not run under this policy".to_owned()
        }
        Verdict::Insufficient => {
            let failed = surface.conditions.iter().filter(|condition| !condition.met).map(|condition| {
                let (found, needed) = (&condition.found, &condition.needed);
                match condition.blocker {
                    Blocker::TooShort => format!("clean for {found} of {needed}"),
                    Blocker::TooFewBindings => format!("{found} of {needed} bindings"),
                    Blocker::Dwindled => format!("{found} of {needed} bindings seen late in the run"),
                    Blocker::OneAnswer => format!("{found} of {needed} old answers"),
                    Blocker::Silent => format!("last agreement: {found}"),
                    Blocker::Undecided => format!("{found} undecided"),
                    Blocker::UnreadableLog => format!("{found} of the logs cannot be read"),
                }
            });
            failed.collect::<Vec<_>>().join(", ")
        }
    }
}

/// The name of each log that cannot be read, is silent or has a wrong clock, and the rest of a sentence about it.
fn log_alerts(report: &ReadinessReport) -> impl Iterator<Item = (&str, String)> {
    let logs = || report.logs.iter().map(|report| &report.log);
    let unreadable =
        logs().filter(|log| log.error.is_some()).map(|log| (log.path.as_str(), "cannot be read".to_owned()));
    let silent = report.loops().into_iter().filter(|(.., silent)| *silent).map(|(name, last_seen, _)| {
        let since = last_seen.map(|at| format!("has been silent since {} UTC", minute(at)));
        (name, since.unwrap_or_else(|| "has not compared anything yet".to_owned()))
    });
    let ahead = logs().filter_map(|log| {
        let until = minute(log.ahead?);
        Some((log.path.as_str(), format!("has evidence dated in the future, up to {until} UTC, which does not count; check its writers' clocks")))
    });
    unreadable.chain(silent).chain(ahead.take(10))
}

/// What a `ready` has not looked at.
fn reservations(surface: &SurfaceReport, quote: fn(&str) -> String) -> Vec<String> {
    let mut notes = Vec::new();
    if let lost @ 1.. = surface.lost_observations.count - surface.lost_estimated {
        let lost = Share { count: lost, ..surface.lost_observations }.spell("observation");
        notes.push(format!("Rejected or lost, and so never compared: {lost}."));
    }
    if surface.undecided_comparisons.count > 0 {
        let undecided = surface.undecided_comparisons.spell_with_percent("comparison");
        notes.push(format!("Undecided: {undecided}."));
    }
    let Leniency { ignore, unordered, tolerance, errors } = &surface.leniency;
    let unordered = match unordered {
        Unordered::Everywhere(everywhere) => everywhere.then(|| "the order of every list".to_owned()),
        Unordered::At(pointers) => (!pointers.is_empty()).then(|| {
            let name =
                |pointer: &String| if pointer.is_empty() { "the top".to_owned() } else { pointer.clone() };
            format!("the order at {}", list(&pointers.iter().map(name).collect::<Vec<_>>(), quote))
        }),
    };
    let overlooked = [
        (!ignore.is_empty()).then(|| list(ignore, quote)),
        unordered,
        tolerance.map(|tolerance| format!("differences of up to {tolerance}")),
    ];
    let overlooked: Vec<_> = overlooked.into_iter().flatten().collect();
    if !overlooked.is_empty() {
        notes.push(format!("The policy ignores {}.", overlooked.join("; ")));
    }
    if !errors.is_empty() {
        notes.push(format!("Errors that agree when both sides raise them: {}.", list(errors, quote)));
    }
    notes
}

/// What was not compared, what was noise, and how long each side took. `quote` makes a user's word safe.
fn notes(surface: &SurfaceReport, quote: fn(&str) -> String) -> Vec<String> {
    let mut notes = if surface.verdict == Verdict::Ready { reservations(surface, quote) } else { Vec::new() };
    if surface.lost_estimated > 0 {
        notes.push(format!(
            "A client did not close: it died, or its log was copied while it ran. Its further calls are unknown, and count as {}.",
            count(surface.lost_estimated, "observation")
        ));
    }
    if let not_compared @ 1.. = surface.comparisons.not_compared {
        notes.push(format!(
            "{} not compared, as n/a or with nothing to judge.",
            count(not_compared, "old answer")
        ));
    }
    if !surface.noisy.is_empty() {
        let pointers =
            surface.noisy.iter().take(10).map(|pointer| {
                if pointer.is_empty() { "the whole value".to_owned() } else { quote(pointer) }
            });
        notes.push(format!(
            "Noise, where the old code differed from itself: {}.",
            pointers.collect::<Vec<_>>().join(", ")
        ));
    }
    for (side, timings) in [("old", surface.old_ms), ("new", surface.new_ms)] {
        notes.extend(timings.map(|it| {
            format!(
                "The {side} code took {} ms at the median, and {} ms at the 99th percentile.",
                it.median, it.p99
            )
        }));
    }
    notes
}

/// A sentence. The rate is rounded up, as it is a bound.
fn rate_bound(surface: &SurfaceReport) -> Option<String> {
    let bound = (surface.rate_upper_bound? * 1000.0).ceil() / 10.0;
    let has_gaps = surface.lost_observations.count + surface.undecided_comparisons.count > 0;
    Some(format!(
        "If bindings are independent, under {bound:.1}% of them diverge in a way that is not waived, with 95% confidence.{}",
        if has_gaps { " That leaves out what was lost or undecided." } else { "" }
    ))
}
