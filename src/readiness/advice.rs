//! What to do next about a surface.

use serde::Serialize;

use super::clean_run::Churn;
use super::report::{ClassReport, Restart, SurfaceReport};
use super::selector::{Selector, exactly, option};
use super::verdict::{
    Blocker, LATE_RATIO, Measures, Verdict, late_bindings_needed, max_undecided_comparisons, percent,
};
use crate::compare::Direction;
use crate::compare::evidence::LONGEST_RUN;
use crate::model::text::count;
use crate::model::time::spell;
use crate::policy::file::Thresholds;
use crate::policy::surface::AGENT;

/// `advice` is our own words, and `subject` and `command` hold users' text.
#[derive(Serialize)]
pub(crate) struct Step {
    pub advice: String,
    pub subject: Option<String>,
    pub command: Option<String>,
}

fn step(advice: impl Into<String>) -> Step {
    Step { advice: advice.into(), subject: None, command: None }
}

pub(super) fn next(surface: &SurfaceReport, run: &Measures, limits: &Thresholds) -> Vec<Step> {
    match (surface.verdict, surface.classes.first()) {
        (Verdict::Diverging, Some(class)) => triage(class),
        (Verdict::Ready, _) if surface.surface == AGENT => {
            vec![step("Add --enforce to `assess hook agent`, and paste its --settings again")]
        }
        (Verdict::Ready, _) => {
            let retire = Step { subject: surface.retires.clone(), ..step("Retire the old check") };
            let caveat = "Its old answers were computed here: make sure that your own check does the same";
            let then = step("Then set retired = true for this surface in the policy");
            surface.computed.then(|| step(caveat)).into_iter().chain([retire, then]).collect()
        }
        _ if surface.comparisons.total() == 0 => {
            vec![step("Give it legacy answers: it has never been compared")]
        }
        _ if surface.restarted_by == Some(Restart::Edit) => {
            vec![step("Run the loop under this policy, or name the one that it runs under with --config")]
        }
        _ => {
            // The loop, and what it loses, must be mended before waiting is of any use.
            let mut blockers = surface.blockers.clone();
            blockers.sort_by_key(|blocker| {
                !matches!(blocker, Blocker::Silent | Blocker::Undecided | Blocker::UnreadableLog)
            });
            let churn = run.churn.map(|churn| stop_churn(churn, limits));
            let in_place_of_waiting = churn.or_else(|| get_an_agreement(surface, run));
            blockers.retain(|blocker| in_place_of_waiting.is_none() || *blocker >= Blocker::Undecided);
            let others = blockers.into_iter().map(|blocker| unblock(blocker, &surface.surface, run, limits));
            in_place_of_waiting.into_iter().chain(others).collect()
        }
    }
}

/// For a run in which all that was decided is waived.
fn get_an_agreement(surface: &SurfaceReport, run: &Measures) -> Option<Step> {
    (run.last_agreed.is_none() && surface.waived_bindings + run.waived_failures > 0).then(|| Step {
        command: Some(list_waived(&surface.surface)),
        ..step(
            "Waived comparisons are no evidence, and none has agreed. Narrow the waiver and fix the rest, or \
             normalise the values so that the two sides agree",
        )
    })
}

fn list_waived(surface: &str) -> String {
    format!("assess divergences {} --status waived", exactly("surface", surface))
}

fn stop_churn(churn: Churn, limits: &Thresholds) -> Step {
    let clean_for = spell(limits.clean_for());
    step(match (churn.is_version, churn.take_turns) {
        (false, true) => "Two policies write this surface in turn, and each restarts the other's clean run. Give their jobs one policy, or a log each".to_owned(),
        (true, true) => "Two versions write this surface in turn, and each restarts the other's clean run. Stop the older version".to_owned(),
        (false, false) => format!("The policy keeps changing, which restarts the clean run. Leave this surface's settings alone for {clean_for}"),
        (true, false) => format!("Its version keeps changing, which restarts the clean run. Keep one for {clean_for}, or change `version` only when the compared code changes"),
    })
}

pub(super) fn triage(class: &ClassReport) -> Vec<Step> {
    let (key, options) = (&class.key, Selector::options_for(&class.key));
    let meaning = match class.direction {
        Direction::Looser => "the new answer allows what the old one refused",
        Direction::Stricter => "the new answer refuses what the old one allowed",
        Direction::Changed => "the answers differ",
        Direction::Error => "one side failed",
    };
    let look = if class.examples.is_empty() {
        step(format!(
            "Its rows were pruned or purged, but this {} class, last seen at {}, is one in which {meaning}",
            class.status, class.seen.last_seen
        ))
    } else {
        let command =
            format!("assess divergences {} --status {}", exactly("surface", &key.surface), class.status);
        Step {
            command: Some(command),
            ..step(format!("Look at the {} class in which {meaning}", class.status))
        }
    };
    let mut steps = vec![
        Step { subject: Some(class.title()), ..look },
        Step { command: Some(format!("assess resolve {options}")), ..step("Once it is fixed") },
    ];
    // Each cause is listed with a waiver of its own.
    if class.causes.iter().any(|cause| cause.waiver.is_some()) {
        return steps;
    }
    // A waiver by the two answers alone would also hide every other cause that gives them.
    let narrowing = match class.examples.first() {
        _ if key.is_overflow() => None,
        _ if !key.how_it_differs().is_empty() => Some(String::new()),
        example => example.map(|binding| format!(" {}", exactly("binding", binding))),
    };
    steps.extend(narrowing.map(|narrowing| Step {
        command: Some(format!("assess waiver add {options}{narrowing} --reason '...'")),
        ..step("If it is intended")
    }));
    steps
}

fn unblock(blocker: Blocker, surface: &str, run: &Measures, limits: &Thresholds) -> Step {
    step(match blocker {
        Blocker::TooShort if limits.clean_for() > LONGEST_RUN => {
            format!("Lower clean_for: the log remembers no more than {}", spell(LONGEST_RUN))
        }
        Blocker::TooFewBindings if run.span >= limits.clean_for() => format!(
            "Wait for {} to agree, or lower min_bindings if the fleet has no more",
            count(limits.min_bindings() - run.bindings, "more binding")
        ),
        Blocker::TooShort => {
            format!("Keep it running for {} more", spell(limits.clean_for().saturating_sub(run.span)))
        }
        Blocker::TooFewBindings => {
            format!("Wait for {} to agree", count(limits.min_bindings() - run.bindings, "more binding"))
        }
        Blocker::Dwindled => format!(
            "The second half of the clean run has only {}. Wait for {} to agree, or lower min_bindings to {} if the fleet is now that small",
            count(run.late_bindings, "binding"),
            count(late_bindings_needed(limits) - run.late_bindings, "more binding"),
            run.late_bindings.max(1) * LATE_RATIO
        ),
        Blocker::OneAnswer if run.only_errors => {
            "Both sides have only raised errors. Find out why no call returns a value, or stage one that does"
                .to_owned()
        }
        Blocker::OneAnswer => {
            "Wait for a case in which the old check gives another answer, or stage one".to_owned()
        }
        Blocker::Silent if run.last_agreed.is_none() => {
            "Wait for an agreement: there has been none since the clean run began".to_owned()
        }
        Blocker::UnreadableLog => {
            "Replace each log that cannot be read, since it may hold a divergence".to_owned()
        }
        Blocker::Silent => "Check that the loop is running, and still gets legacy answers".to_owned(),
        Blocker::Undecided if run.undecided_bindings.exceeds(limits.max_undecided()) => {
            let bindings = count(run.undecided_bindings.count, "undecided binding");
            return Step {
                command: Some(format!("assess bindings {}", option("undecided", surface))),
                ..step(format!("Supply the missing facts or old answers, or fix the errors, of {bindings}"))
            };
        }
        Blocker::Undecided if run.undecided_answer(limits).is_some() => {
            let limit = percent(max_undecided_comparisons(limits));
            return Step {
                advice: format!(
                    "See what bindings lack while they are at work, and supply or map it. Then keep it running until at \
                     most {limit} of comparisons are undecided where the old check says"
                ),
                subject: run.undecided_answer(limits).map(|(old, _)| old.to_string()),
                command: Some(format!("assess bindings {}", option("undecided", surface))),
            };
        }
        Blocker::Undecided if run.is_mostly_undecided(limits) => {
            let (advice, command) = if 2 * run.waived_failures > run.undecided_comparisons.count {
                (
                    "Most comparisons failed, and a waiver does not make them evidence. Fix the errors",
                    list_waived(surface),
                )
            } else {
                (
                    "Most comparisons were undecided. See what bindings lack while they are at work, and supply or map it",
                    format!("assess bindings {}", option("undecided", surface)),
                )
            };
            let limit = percent(max_undecided_comparisons(limits));
            return Step {
                command: Some(command),
                ..step(format!("{advice}, then keep it running until at most {limit} are undecided"))
            };
        }
        Blocker::Undecided => {
            format!(
                "Find out why {} rejected or dropped; a locked log, a broken hook, or a client that is killed before `close` can cause that",
                match run.lost_observations.count {
                    1 => "1 observation was".to_owned(),
                    lost => format!("{lost} observations were"),
                }
            )
        }
    })
}
