//! Assessing stored facts again, to see what a new policy or release would change before it runs.

use std::collections::BTreeMap;

use compact_str::CompactString;
use serde::Serialize;

use super::history::Classes;
use super::triage::Selector;
use crate::assessment::assess;
use crate::compare::evidence::ClassKey;
use crate::compare::surfaces::{Assessed, NewAnswer, compare};
use crate::compare::{Comparison, Origin, Outcome, stock};
use crate::model::facts::Facts;
use crate::model::legacy::Legacy;
use crate::model::time::Time;
use crate::policy::Policy;

/// A stored comparison: a divergence, or a sampled agreement.
pub(crate) struct Case<'a> {
    pub binding: &'a str,
    pub class: ClassKey,
    pub origin: Origin,
    pub at: Time,
    pub facts: &'a str,
    pub diverged: bool,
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
    /// What was not a plain agreement both times, the worst first.
    pub groups: Vec<Group>,
    /// The command for each open class that is wholly fixed.
    pub resolve: Vec<String>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "result", content = "now", rename_all = "snake_case")]
pub(crate) enum Change {
    /// Each has the new answer that it gets now.
    Broken(CompactString),
    Still(CompactString),
    Fixed(CompactString),
    /// With the reason.
    NotReplayed(&'static str),
}

#[derive(Serialize)]
pub(crate) struct Group {
    #[serde(flatten)]
    pub class: ClassKey,
    #[serde(flatten)]
    pub change: Change,
    pub count: u64,
    pub examples: Vec<CompactString>,
}

pub(crate) struct Replayer<'a> {
    policy: &'a Policy,
    classes: &'a Classes,
    replay: Replay,
    groups: BTreeMap<(Change, ClassKey), (u64, Vec<CompactString>)>,
    /// Whether every row of the class was fixed.
    wholly_fixed: BTreeMap<&'a ClassKey, bool>,
}

impl<'a> Replayer<'a> {
    pub fn new(policy: &'a Policy, classes: &'a Classes) -> Self {
        Self {
            policy,
            classes,
            replay: Replay::default(),
            groups: BTreeMap::new(),
            wholly_fixed: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, case: Case<'_>) {
        if self.policy.surface(&case.class.surface).is_some_and(|surface| surface.rules.retired) {
            return;
        }
        let replay = &mut self.replay;
        let (change, count) = match again(&case, self.policy).map(|now| (now.outcome, now.new)) {
            Ok((Outcome::Agreed, _)) if !case.diverged => return replay.unchanged += 1,
            Ok((Outcome::Agreed, new)) => (Change::Fixed(new), &mut replay.fixed),
            Ok((Outcome::Diverged(_), new)) if case.diverged => (Change::Still(new), &mut replay.still),
            Ok((Outcome::Diverged(_), new)) => (Change::Broken(new), &mut replay.broken),
            Ok((Outcome::Undecided, _)) => {
                (Change::NotReplayed("the new answer is unknown"), &mut replay.not_replayed)
            }
            Err(why) => (Change::NotReplayed(why), &mut replay.not_replayed),
        };
        *count += 1;
        let counted_in = self.classes.containing(&case.class).filter(|_| case.diverged).map(|(key, _)| key);
        if let Some(key) = counted_in {
            *self.wholly_fixed.entry(key).or_insert(true) &= matches!(change, Change::Fixed(_));
        }
        let (count, examples) =
            self.groups.entry((change, counted_in.cloned().unwrap_or(case.class))).or_default();
        *count += 1;
        examples.extend((examples.len() < 3).then(|| case.binding.into()));
    }

    pub fn finish(self, now: Time) -> Replay {
        let fixed = self
            .wholly_fixed
            .into_iter()
            .filter(|(key, fixed)| *fixed && self.classes.status(key, now).is_open());
        let group = |((change, class), (count, examples))| Group { class, change, count, examples };
        Replay {
            groups: self.groups.into_iter().map(group).collect(),
            resolve: fixed.map(|(key, _)| format!("assess resolve {}", Selector::options_for(key))).collect(),
            ..self.replay
        }
    }
}

fn again(case: &Case<'_>, policy: &Policy) -> Result<Comparison, &'static str> {
    match case.origin {
        Origin::Record => return Err("the host computed both answers"),
        Origin::Repository => return Err("it was judged on a repository"),
        _ => {}
    }
    let surface = policy.surface(&case.class.surface);
    let (surface, answer) =
        surface.and_then(|surface| Some((surface, surface.answer?))).ok_or("the policy lacks its surface")?;
    let facts: Facts = serde_json::from_str(case.facts).map_err(|_| "its facts cannot be read")?;
    let assessment = assess(&facts, policy, case.at);
    // A stock predicate reads the policy too, so the next tick would not get its stored answer.
    let old = match case.class.surface.parse().ok().filter(|_| case.origin == Origin::Stock) {
        Some(predicate) => stock::compute(
            predicate,
            &Assessed { facts: &facts, policy, at: case.at, assessment: &assessment },
        ),
        None => Some(Legacy::new(&case.class.old)),
    };
    let (old, new) =
        old.zip(NewAnswer::of(&assessment, answer)).ok_or("there is no longer anything to compare")?;
    Ok(compare(surface, case.origin, &old, new))
}
