//! Judging stored facts and values again, to see what a new policy or release would change before it runs.

use std::collections::BTreeMap;

use compact_str::CompactString;
use serde::Serialize;

use super::divergence::{Classes, Divergence};
use super::selector::Selector;
use crate::assessment::assess;
use crate::compare::evidence::ClassKey;
use crate::compare::recorded::Recorder;
use crate::compare::surfaces::{Assessed, NewAnswer, compare};
use crate::compare::{Comparison, Origin, Outcome, RulesFingerprint, stock};
use crate::model::facts::Facts;
use crate::model::legacy::Legacy;
use crate::model::time::Time;
use crate::policy::Policy;

/// A stored comparison: a divergence or an agreement.
#[derive(Clone, Copy)]
pub(crate) struct StoredCase<'a> {
    pub binding: &'a str,
    pub surface: &'a str,
    pub old: &'a str,
    pub new: &'a str,
    pub origin: Origin,
    pub at: Time,
    /// JSON: a binding's facts, or a record's inputs.
    pub facts: Option<&'a str>,
    /// JSON: a record's values. An agreement has none if they were equal.
    pub recorded: Option<&'a str>,
}

pub(crate) struct KeptAgreement<'a> {
    pub case: StoredCase<'a>,
    /// As the log stores them.
    pub traits: &'a str,
    /// If it agreed under logic that no longer runs, the logic that does.
    pub newer_logic: Option<&'a str>,
    /// The share of agreements like it that is kept: those whose rank is in that part of its range.
    pub share: f64,
}

#[derive(Default, Serialize)]
pub(crate) struct Replay {
    /// Diverged, and now agree.
    pub fixed: u64,
    pub still: u64,
    /// Agreed, and now diverge.
    pub broken: u64,
    /// Agreed, and still do.
    pub unchanged: u64,
    pub not_replayed: u64,
    /// How many agreements were tried, and how many the logs know of.
    pub agreements_tried: u64,
    pub agreements: u64,
    /// What was not a plain agreement both times, the worst first.
    pub groups: Vec<ReplayGroup>,
    /// The command for each open class that is wholly fixed.
    pub resolve: Vec<String>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "result", content = "now", rename_all = "snake_case")]
pub(crate) enum ReplayResult {
    /// Each has the new answer that it gets now.
    Broken(CompactString),
    Still(CompactString),
    Fixed(CompactString),
    /// With the reason.
    NotReplayed(&'static str),
}

#[derive(Serialize)]
pub(crate) struct ReplayGroup {
    #[serde(flatten)]
    pub class: ClassKey,
    #[serde(flatten)]
    pub result: ReplayResult,
    pub count: u64,
    pub examples: Vec<CompactString>,
}

/// Judges cases under one policy.
pub(crate) struct Rejudge<'a> {
    policy: &'a Policy,
    recorder: Recorder,
}

impl<'a> Rejudge<'a> {
    pub fn new(policy: &'a Policy) -> Self {
        Self { policy, recorder: Recorder::new(policy.clone()) }
    }

    /// Its outcome and new answer now, or why it has none.
    pub fn case(&self, case: StoredCase<'_>, agreed: bool) -> Result<(Outcome, CompactString), &'static str> {
        let (outcome, new) = match (case.origin, case.recorded) {
            (Origin::Repository, _) => return Err("it was judged on a repository"),
            (Origin::Record, None) if agreed => (Outcome::Agreed, case.new.into()),
            (Origin::Record, values) => {
                let judged = values.and_then(|values| self.recorder.judge_again(case.surface, values));
                let (outcome, class) = judged.ok_or("its values were not kept whole")?;
                (outcome, class.map_or_else(|| "equal".into(), |class| class.new))
            }
            _ => {
                let facts: Facts = case
                    .facts
                    .and_then(|json| serde_json::from_str(json).ok())
                    .ok_or("its facts cannot be read")?;
                let (policy, at) = (self.policy, case.at);
                let seen = Assessed { facts: &facts, policy, at, assessment: &assess(&facts, policy, at) };
                let comparison = compare_again(&seen, case.surface, case.origin, case.old)?;
                (comparison.outcome, comparison.new)
            }
        };
        match outcome {
            Outcome::Undecided => Err("the new answer is unknown"),
            Outcome::NotCompared => Err("there is no longer anything to compare"),
            _ => Ok((outcome, new)),
        }
    }
}

/// Compares a stored old answer with what the policy makes of the facts, or says why it cannot.
pub(crate) fn compare_again(
    seen: &Assessed<'_>,
    surface: &str,
    origin: Origin,
    old: &str,
) -> Result<Comparison, &'static str> {
    let (rules, answer) = seen
        .policy
        .surface(surface)
        .and_then(|rules| Some((rules, rules.answer?)))
        .ok_or("the policy lacks its surface")?;
    // A stock predicate reads the policy too, so the next tick would not get its stored answer.
    let old = match surface.parse().ok().filter(|_| origin == Origin::Stock) {
        Some(predicate) => stock::compute(predicate, seen),
        None => Some(Legacy::new(old)),
    };
    let old = old.ok_or("there is no longer anything to compare")?;
    Ok(compare(rules, origin, &old, NewAnswer::of(seen.assessment, answer)))
}

pub(crate) struct Replayer<'a> {
    rejudge: Rejudge<'a>,
    classes: &'a Classes,
    replay: Replay,
    groups: BTreeMap<(ReplayResult, ClassKey), (u64, Vec<CompactString>)>,
    /// For each class with an open divergence, whether all of those are fixed.
    open: BTreeMap<&'a ClassKey, bool>,
    /// The agreements that were kept, by surface.
    kept: BTreeMap<CompactString, u64>,
}

impl<'a> Replayer<'a> {
    pub fn new(policy: &'a Policy, classes: &'a Classes) -> Self {
        let (replay, groups, open, kept) = Default::default();
        Self { rejudge: Rejudge::new(policy), classes, replay, groups, open, kept }
    }

    /// `facts` and `recorded` are those of its row.
    pub fn add_divergence(&mut self, divergence: &Divergence, facts: Option<&str>, recorded: Option<&str>) {
        let (row, class) = (&divergence.row, self.classes.key(divergence.row.class));
        if self.rejudge.policy.is_retired(&class.surface)
            || (row.place.is_pruned && !divergence.status.is_open())
        {
            return;
        }
        let (binding, old, new, at) = (&*row.binding, &*row.old, &*row.new, row.sightings.seen.last_seen);
        let case = StoredCase {
            binding,
            surface: &class.surface,
            old,
            new,
            origin: row.origin,
            at,
            facts,
            recorded,
        };
        let result = match self.rejudge.case(case, false) {
            _ if row.place.is_pruned => ReplayResult::NotReplayed("it was pruned or purged"),
            Ok((Outcome::Agreed, new)) => ReplayResult::Fixed(new),
            Ok((_, new)) => ReplayResult::Still(new),
            Err(why) => ReplayResult::NotReplayed(why),
        };
        if divergence.status.is_open() {
            *self.open.entry(class).or_insert(true) &= matches!(result, ReplayResult::Fixed(_));
        }
        self.count(result, class.clone(), row.rows, binding);
    }

    pub fn add_agreement(&mut self, KeptAgreement { case, newer_logic, .. }: KeptAgreement<'_>) {
        if self.rejudge.policy.is_retired(case.surface) {
            return;
        }
        *self.kept.entry(case.surface.into()).or_default() += 1;
        let already_runs = |logic| {
            RulesFingerprint::is_stored_as(
                logic,
                self.rejudge.policy.recorded_surface(case.surface).fingerprint,
            )
        };
        let result = match self.rejudge.case(case, true) {
            Ok((Outcome::Agreed, _)) => return self.replay.unchanged += 1,
            // Adopting the policy that already runs can break nothing.
            Ok(_) if newer_logic.is_some_and(already_runs) => {
                ReplayResult::NotReplayed("it agreed only under an earlier policy")
            }
            Ok((_, new)) => ReplayResult::Broken(new),
            Err(why) => ReplayResult::NotReplayed(why),
        };
        let class = ClassKey {
            surface: case.surface.into(),
            old: case.old.into(),
            new: case.new.into(),
            differs: Vec::new(),
        };
        self.count(result, class, 1, case.binding);
    }

    fn count(&mut self, result: ReplayResult, class: ClassKey, cases: u64, example: &str) {
        *match result {
            ReplayResult::Broken(_) => &mut self.replay.broken,
            ReplayResult::Still(_) => &mut self.replay.still,
            ReplayResult::Fixed(_) => &mut self.replay.fixed,
            ReplayResult::NotReplayed(_) => &mut self.replay.not_replayed,
        } += cases;
        let (count, examples) = self.groups.entry((result, class)).or_default();
        *count += cases;
        if !example.is_empty() {
            examples.push(example.into());
            examples.sort_unstable();
            examples.truncate(3);
        }
    }

    /// `sampled` has, for each surface whose agreements are only sampled, how many bindings agreed on it.
    pub fn finish(self, sampled: &BTreeMap<CompactString, u64>) -> Replay {
        let known =
            self.kept.iter().map(|(surface, kept)| sampled.get(surface).map_or(*kept, |all| *all.max(kept)));
        let fixed = self.open.iter().filter(|(_, is_fixed)| **is_fixed);
        let group = |((result, class), (count, examples))| ReplayGroup { class, result, count, examples };
        Replay {
            agreements_tried: self.replay.unchanged + self.replay.broken,
            agreements: known.sum(),
            resolve: fixed
                .map(|(class, _)| format!("assess resolve {}", Selector::options_for(class)))
                .collect(),
            groups: self.groups.into_iter().map(group).collect(),
            ..self.replay
        }
    }
}
