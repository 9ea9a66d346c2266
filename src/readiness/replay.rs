//! Assessing stored facts again, to see what a new policy or release would change before it runs.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use compact_str::CompactString;
use foldhash::HashSet;
use serde::Serialize;

use super::history::Classes;
use super::triage::Selector;
use crate::assessment::assess;
use crate::compare::evidence::ClassKey;
use crate::compare::surfaces::{Assessed, NewAnswer, compare};
use crate::compare::{Comparison, Origin, Outcome, RulesFingerprint, stock};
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
    /// The sightings that its row counts, or zero for an agreement.
    pub divergences: u64,
    /// For an agreement under logic that no longer runs, the logic that does.
    pub newer_logic: Option<String>,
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
    /// Per class, the sightings that still have rows, and whether all of those are fixed.
    rows: BTreeMap<&'a ClassKey, (u64, bool)>,
    /// Hashes of the cases so far, since two logs may hold the same one.
    met: HashSet<u64>,
}

impl<'a> Replayer<'a> {
    pub fn new(policy: &'a Policy, classes: &'a Classes) -> Self {
        let rows = classes.all.keys().map(|key| (key, (0, true))).collect();
        Self {
            policy,
            classes,
            replay: Replay::default(),
            groups: BTreeMap::new(),
            rows,
            met: HashSet::default(),
        }
    }

    fn is_retired(&self, class: &ClassKey) -> bool {
        self.policy.surface(&class.surface).is_some_and(|surface| surface.rules.retired)
    }

    pub fn add(&mut self, case: Case<'_>) {
        let diverged = case.divergences > 0;
        let counted_in = self.classes.containing(&case.class).filter(|_| diverged).map(|(key, _)| key);
        let mut rows = counted_in.and_then(|key| self.rows.get_mut(key));
        rows.iter_mut().for_each(|(sightings, _)| *sightings += case.divergences);
        let identity = self.met.hasher().hash_one((case.binding, &case.class, case.at, diverged));
        if !self.met.insert(identity) || self.is_retired(&case.class) {
            return;
        }
        let change = match again(&case, self.policy) {
            Ok(Comparison { outcome: Outcome::Agreed, .. }) if !diverged => {
                return self.replay.unchanged += 1;
            }
            Ok(Comparison { outcome: Outcome::Agreed, new, .. }) => Change::Fixed(new),
            Ok(Comparison { outcome: Outcome::Undecided, .. }) => {
                Change::NotReplayed("the new answer is unknown")
            }
            Ok(now) if diverged => Change::Still(now.new),
            // Adopting the policy that already runs can break nothing.
            Ok(now)
                if case
                    .newer_logic
                    .is_some_and(|logic| RulesFingerprint::is_stored_as(&logic, now.logic.fingerprint)) =>
            {
                Change::NotReplayed("it agreed only under an earlier policy")
            }
            Ok(now) => Change::Broken(now.new),
            Err(why) => Change::NotReplayed(why),
        };
        if let Some((_, fixed)) = counted_in.and_then(|key| self.rows.get_mut(key)) {
            *fixed &= matches!(change, Change::Fixed(_));
        }
        let examples = self.count(change, counted_in.cloned().unwrap_or(case.class), 1);
        examples.extend((examples.len() < 3).then(|| case.binding.into()));
    }

    /// Returns the group's examples.
    fn count(&mut self, change: Change, class: ClassKey, cases: u64) -> &mut Vec<CompactString> {
        *match change {
            Change::Broken(_) => &mut self.replay.broken,
            Change::Still(_) => &mut self.replay.still,
            Change::Fixed(_) => &mut self.replay.fixed,
            Change::NotReplayed(_) => &mut self.replay.not_replayed,
        } += cases;
        let (count, examples) = self.groups.entry((change, class)).or_default();
        *count += cases;
        examples
    }

    pub fn finish(mut self, now: Time) -> Replay {
        for (key, (sightings, fixed)) in std::mem::take(&mut self.rows) {
            if self.is_retired(key) || !self.classes.status(key, now).is_open() {
                continue;
            }
            match self.classes.all[key].seen.count.saturating_sub(sightings) {
                0 if fixed => {
                    self.replay.resolve.push(format!("assess resolve {}", Selector::options_for(key)))
                }
                0 => {}
                gone => {
                    _ = self.count(
                        Change::NotReplayed("these sightings were pruned or purged"),
                        key.clone(),
                        gone,
                    )
                }
            }
        }
        let group = |((change, class), (count, examples))| Group { class, change, count, examples };
        Replay { groups: self.groups.into_iter().map(group).collect(), ..self.replay }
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
