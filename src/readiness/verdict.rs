//! The conditions that a clean run must meet.

use std::collections::BTreeMap;
use std::time::Duration;

use compact_str::CompactString;
use serde::Serialize;

use super::clean_run::Churn;
use crate::de::words::words;
use crate::model::text::count;
use crate::model::time::{Time, spell};
use crate::policy::file::Thresholds;

words! {
    /// A later one is better.
    pub(crate) enum Verdict { Diverging = "diverging", Insufficient = "insufficient", Ready = "ready", }
}

words! {
    pub(crate) enum Blocker {
        TooShort = "too_short",
        TooFewBindings = "too_few_bindings",
        Dwindled = "dwindled",
        OneAnswer = "one_answer",
        Silent = "silent",
        Undecided = "undecided",
        UnreadableLog = "unreadable_log",
    }
}

/// What a clean run came to.
pub(super) struct Measures {
    pub span: Duration,
    pub last_agreed: Option<Time>,
    pub bindings: u64,
    /// Those that agreed in its second half.
    pub late_bindings: u64,
    /// The answers of the old check that the new one told apart.
    pub answers: usize,
    pub only_errors: bool,
    pub churn: Option<Churn>,
    /// A run or a push that never breaches is the goal, not a gap in the evidence.
    pub one_answer_will_do: bool,
    pub undecided_bindings: Share,
    pub undecided_comparisons: Share,
    pub undecided_by_answer: BTreeMap<CompactString, Share>,
    /// Those of the undecided comparisons that are waived divergences.
    pub waived_failures: u64,
    pub lost_observations: Share,
    pub unreadable_logs: usize,
}

/// An old answer that was undecided less often may be too rare ever to make up for it.
const FEWEST_UNDECIDED: u64 = 20;

impl Measures {
    /// The old answer that was most often undecided, of those that mostly were. Agreements on another cannot hide it.
    pub fn undecided_answer(&self, limits: &Thresholds) -> Option<(&CompactString, Share)> {
        let shares = self.undecided_by_answer.iter().map(|(old, share)| (old, *share));
        shares
            .filter(|(_, it)| it.count >= FEWEST_UNDECIDED && it.exceeds(max_undecided_comparisons(limits)))
            .max_by_key(|(_, share)| share.count)
    }

    /// For what has no old answer to be counted under: waived errors, noise, and old answers that are missing or moved.
    pub fn is_mostly_undecided(&self, limits: &Thresholds) -> bool {
        self.undecided_comparisons.exceeds(max_undecided_comparisons(limits))
    }
}

/// A binding may be undecided for a tick or three and then agree, but not for all of its working life.
pub(super) fn max_undecided_comparisons(limits: &Thresholds) -> f64 {
    limits.max_undecided().max(0.75)
}

pub(super) fn percent(share: f64) -> String {
    format!("{}%", (share * 1e4).round() / 100.0)
}

#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct Share {
    pub count: u64,
    pub of: u64,
}

impl Share {
    pub(super) fn exceeds(self, limit: f64) -> bool {
        self.count > 0 && self.count as f64 / self.of as f64 > limit
    }

    pub fn spell(self, noun: &str) -> String {
        format!("{} of {}", self.count, count(self.of, noun))
    }

    /// Rounded up, so that a share that is over a limit never reads as within it.
    pub fn spell_with_percent(self, noun: &str) -> String {
        format!("{} ({}%)", self.spell(noun), (100 * self.count).div_ceil(self.of.max(1)))
    }
}

/// One condition, with what was found and what is needed in words.
#[derive(Serialize)]
pub(crate) struct Condition {
    pub blocker: Blocker,
    pub met: bool,
    pub name: &'static str,
    pub found: String,
    pub needed: String,
}

/// The second half of a clean run needs one binding for this many of `min_bindings`.
pub(super) const LATE_RATIO: u64 = 10;

pub(super) fn late_bindings_needed(limits: &Thresholds) -> u64 {
    limits.min_bindings().div_ceil(LATE_RATIO)
}

pub(super) fn conditions(run: &Measures, limits: &Thresholds, now: Time) -> Vec<Condition> {
    let silence = run.last_agreed.map(|last| now.since(last));
    let (undecided, lost) = (run.undecided_bindings, run.lost_observations);
    let condition = |&blocker: &Blocker| {
        let (name, met, found, needed) = match blocker {
            Blocker::TooShort => (
                "Clean for",
                run.span >= limits.clean_for(),
                spell(rounded_down(run.span)),
                spell(limits.clean_for()),
            ),
            Blocker::TooFewBindings => (
                "Bindings that agreed",
                run.bindings >= limits.min_bindings(),
                run.bindings.to_string(),
                limits.min_bindings().to_string(),
            ),
            Blocker::Dwindled => {
                let needed = late_bindings_needed(limits);
                // Until the run is long and wide enough, waiting may mend this.
                let is_early = run.span < limits.clean_for() || run.bindings < limits.min_bindings();
                let met = is_early || run.late_bindings >= needed;
                (
                    "Bindings that still agreed late in the run",
                    met,
                    run.late_bindings.to_string(),
                    needed.to_string(),
                )
            }
            Blocker::OneAnswer => {
                let needed = if run.one_answer_will_do { 0 } else { 2 };
                ("Different old answers", run.answers >= needed, run.answers.to_string(), needed.to_string())
            }
            Blocker::Silent => (
                "Last agreement",
                silence.is_some_and(|silence| silence <= limits.max_silence()),
                silence.map_or_else(|| "none".to_owned(), |silence| format!("{} ago", spell(silence))),
                format!("within {}", spell(limits.max_silence())),
            ),
            Blocker::Undecided => {
                let limit = limits.max_undecided();
                let shares = [(undecided, "binding"), (lost, "observation")];
                let mut found: Vec<_> = shares
                    .iter()
                    .filter(|(share, _)| share.count > 0)
                    .map(|(share, noun)| share.spell(noun))
                    .collect();
                let mut needed = format!("at most {}", percent(limit));
                let of_answer = run.undecided_answer(limits).map(|(_, share)| {
                    format!("{} with one old answer", share.spell_with_percent("comparison"))
                });
                let of_all = || run.undecided_comparisons.spell_with_percent("comparison");
                let comparisons = of_answer.or_else(|| run.is_mostly_undecided(limits).then(of_all));
                let is_mostly_undecided = comparisons.is_some();
                if let Some(comparisons) = comparisons {
                    found.push(comparisons);
                    needed += &format!(", and {} of comparisons", percent(max_undecided_comparisons(limits)));
                }
                (
                    "Undecided or lost",
                    !undecided.exceeds(limit) && !lost.exceeds(limit) && !is_mostly_undecided,
                    if found.is_empty() { "none".to_owned() } else { found.join(", ") },
                    needed,
                )
            }
            Blocker::UnreadableLog => {
                ("Unreadable logs", run.unreadable_logs == 0, run.unreadable_logs.to_string(), "0".to_owned())
            }
        };
        Condition { blocker, met, name, found, needed }
    };
    let is_rare = |blocker| matches!(blocker, Blocker::Dwindled | Blocker::UnreadableLog);
    Blocker::ALL.iter().map(condition).filter(|it| !(it.met && is_rare(it.blocker))).collect()
}

/// Rounded down to what [`spell`] shows, so that a run that is too short never reads as long enough.
fn rounded_down(span: Duration) -> Duration {
    let unit = match span.as_secs() {
        86_400.. => 3600,
        3600.. => 60,
        _ => 1,
    };
    Duration::from_secs(span.as_secs() / unit * unit)
}
