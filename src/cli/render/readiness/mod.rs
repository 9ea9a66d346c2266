//! The readiness report in each format, and the wording that they share.

pub(crate) mod html;
pub(crate) mod markdown;
pub(crate) mod metrics;
pub(crate) mod table;

use super::screen::minute;
use crate::model::text::count;
use crate::readiness::report::{Report, Restart, SurfaceReport};
use crate::readiness::verdict::{Blocker, Verdict};

fn headline(report: &Report) -> String {
    let (ready, all) = (report.count(Verdict::Ready), report.surfaces.len());
    match (ready, all) {
        (_, 0) => "No surface has been compared or configured".to_owned(),
        (1, 1) => "The old check can be retired".to_owned(),
        (0, _) => "No old check can be retired yet".to_owned(),
        _ if ready == all => format!("All {all} old checks can be retired"),
        _ => format!("{ready} of {all} old checks can be retired"),
    }
}

/// The one fact that decides the verdict. It holds no user's text.
fn gist(surface: &SurfaceReport) -> String {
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
                    Blocker::OneAnswer => format!("{found} of {needed} answers"),
                    Blocker::Silent => format!("last agreement: {found}"),
                    Blocker::Undecided => format!("{found} unseen"),
                }
            });
            failed.collect::<Vec<_>>().join(", ")
        }
    }
}

/// Each silent log's name, and the rest of a sentence about it.
fn silent_logs(report: &Report) -> impl Iterator<Item = (&str, String)> {
    report.logs.iter().filter(|log| log.silent).map(|log| {
        let since = log.last_seen.map(|at| format!("has been silent since {} UTC", minute(at)));
        (log.path.as_str(), since.unwrap_or_else(|| "has never compared anything".to_owned()))
    })
}

/// Rounded up, as it is a bound.
fn rate_bound(surface: &SurfaceReport) -> Option<String> {
    surface.rate_upper_bound.map(|bound| format!("{:.1}%", (bound * 1000.0).ceil() / 10.0))
}
