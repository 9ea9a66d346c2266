//! From all that the logs hold to a bounded number of cases.

use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::case::{Case, Diverged, Stored, word};
use super::sampler::{Sampled, Sampler};
use crate::compare::evidence::ClassKey;
use crate::compare::sample::rank;
use crate::compare::sightings::Part;
use crate::compare::{Direction, Origin};
use crate::model::text::hash;
use crate::model::time::{DAY, Time};
use crate::model::traits::Traits;
use crate::policy::Policy;
use crate::readiness::divergence::{Classes, Divergence, RowPlace};
use crate::readiness::replay::KeptAgreement;
use crate::readiness::selector::{Selector, Subject, check_trait};
use crate::readiness::triage::WaiverState;

/// How many of each are kept, over all surfaces.
#[derive(Clone, Copy)]
pub(crate) struct Budget {
    divergences: usize,
    agreements: usize,
}

impl Budget {
    pub const FULL: Self = Self { divergences: 20_000, agreements: 30_000 };
    /// For a report that is about more than causes.
    pub const QUICK: Self = Self { divergences: 1_000, agreements: 3_000 };
}

/// What there is to study.
#[derive(Clone, Default)]
pub(crate) struct CaseSample {
    /// In the order of their ranks.
    pub(super) cases: Vec<Case>,
    /// How many open divergences of each class have lost their rows.
    pub(super) pruned: BTreeMap<ClassKey, (Direction, u64)>,
    /// Those in force.
    pub(super) waivers: Vec<Selector>,
}

/// Takes every divergence, and then every agreement.
pub(crate) struct Collector<'a> {
    policy: &'a Policy,
    now: Time,
    /// By class, and whether they are open.
    divergences: Sampler<(usize, bool), Divergence>,
    pruned: BTreeMap<usize, (Direction, u64)>,
    agreements: Sampler<u64, Case>,
    /// The surfaces with an open row.
    open: HashSet<String>,
    evidence: CaseSample,
    stored: HashMap<u64, std::rc::Weak<Stored>>,
}

impl<'a> Collector<'a> {
    pub fn new(policy: &'a Policy, budget: Budget, now: Time) -> Self {
        Self {
            policy,
            now,
            divergences: Sampler::new(budget.divergences),
            pruned: BTreeMap::new(),
            agreements: Sampler::new(budget.agreements),
            open: HashSet::default(),
            evidence: CaseSample::default(),
            stored: HashMap::default(),
        }
    }

    pub fn add_divergence(&mut self, divergence: Divergence) {
        let (row, is_open) = (&divergence.row, divergence.status.is_open());
        if !row.place.is_pruned {
            self.divergences.offer((row.class, is_open), rank(&row.binding), || divergence);
        } else if is_open {
            self.pruned.entry(row.class).or_insert((row.direction, 0)).1 += row.rows;
        }
    }

    /// Reads the facts, or else the recorded values, of the divergences that are kept.
    /// Returns whether any is open: if not, no agreement is needed.
    pub fn end_divergences<E>(
        &mut self,
        classes: &Classes,
        mut read: impl FnMut(RowPlace, Origin) -> Result<Option<Box<str>>, E>,
    ) -> Result<bool, E> {
        let waivers = classes.rulings.waivers.iter().filter(|it| it.state(self.now) == WaiverState::Active);
        self.evidence.waivers = waivers.map(|waiver| waiver.selector.clone()).collect();
        for (class, count) in std::mem::take(&mut self.pruned) {
            if !self.policy.is_retired(&classes.key(class).surface) {
                self.evidence.pruned.insert(classes.key(class).clone(), count);
            }
        }
        let mut keys = HashMap::default();
        let sample = std::mem::replace(&mut self.divergences, Sampler::new(0));
        for Sampled { item: Divergence { row, status, sightings, .. }, weight, share } in sample.finish() {
            let class = keys.entry(row.class).or_insert_with(|| Rc::new(classes.key(row.class).clone()));
            if self.policy.is_retired(&class.surface) {
                continue;
            }
            let subject = Subject { sightings: &sightings, ..classes.subject(&row) };
            let waivers = &self.evidence.waivers;
            let is_waived = |part: &Part, check| {
                waivers.iter().any(|it| it.applies(subject) && it.covers(subject, part, check))
            };
            let is_open = |part: &&Part| {
                status.is_open()
                    && !part.is_missing_fact()
                    && !subject.checks(part).into_iter().all(|check| is_waived(part, check))
            };
            let open: Vec<_> = sightings.parts.iter().filter(is_open).cloned().collect();
            // A check that is waived is no cause of what is still open.
            let mut traits = sightings.common_traits();
            for (part, name) in open.iter().filter_map(|part| Some((part, check_trait(part)?))) {
                for check in subject.checks(part).into_iter().flatten().filter(|it| is_waived(part, Some(it)))
                {
                    traits.forget(name, check);
                }
            }
            if !open.is_empty() {
                self.open.insert(class.surface.to_string());
            }
            self.evidence.cases.push(Case {
                id: 0,
                rank: rank(&row.binding),
                surface: class.surface.clone(),
                origin: row.origin,
                at: row.sightings.seen.last_seen,
                span: (sightings.seen.first_seen, sightings.seen.last_seen),
                parts: sightings.parts.clone(),
                traits,
                stored: read(row.place, row.origin)?.map(|json| shared(&mut self.stored, &json)),
                diverged: Some(Diverged {
                    class: class.clone(),
                    direction: row.direction,
                    open,
                    sightings: Some(Rc::new(sightings)),
                }),
                binding: row.binding,
                old: row.old,
                new: row.new,
                weight,
                share,
            });
        }
        Ok(!self.open.is_empty())
    }

    pub fn add_agreement(&mut self, KeptAgreement { case, traits, share, .. }: KeptAgreement<'_>) {
        // An edit for one assessed surface can break another, but one for a recorded surface cannot.
        let is_record = case.origin == Origin::Record;
        if is_record && !self.open.contains(case.surface) {
            return;
        }
        let stratum =
            hash(case.surface.as_bytes()) ^ hash(case.new.as_bytes()).rotate_left(1) ^ share.to_bits();
        let rank = rank(case.binding);
        self.agreements.offer(stratum, rank, || {
            let traits = Traits::from_stored(traits);
            let codes = match word(case.new) {
                "unmet" => traits.values("missing").collect(),
                "breach" => traits.values("breach").collect(),
                _ => Vec::new(),
            };
            Case {
                id: 0,
                binding: case.binding.into(),
                rank,
                surface: case.surface.into(),
                old: case.old.into(),
                new: case.new.into(),
                origin: case.origin,
                at: case.at,
                // A binding that stands still is stored once a day.
                span: (case.at, if is_record { case.at } else { case.at.floor(DAY).plus(DAY) }),
                diverged: None,
                parts: codes.into_iter().map(|code| Part::Reason(code.into())).collect(),
                traits,
                stored: if is_record { case.recorded } else { case.facts }
                    .map(|json| shared(&mut self.stored, json)),
                weight: 1.0 / share,
                share,
            }
        });
    }

    pub fn finish(self) -> CaseSample {
        let mut evidence = self.evidence;
        for Sampled { item: case, weight, share } in self.agreements.finish() {
            if !self.policy.is_retired(&case.surface) {
                evidence.cases.push(Case {
                    weight: weight * case.weight,
                    share: share.min(case.share),
                    ..case
                });
            }
        }
        evidence.cases.sort_unstable_by(|left, right| left.order().cmp(&right.order()));
        for (id, case) in evidence.cases.iter_mut().enumerate() {
            case.id = id;
        }
        evidence
    }
}

fn shared(known: &mut HashMap<u64, std::rc::Weak<Stored>>, json: &str) -> Rc<Stored> {
    let slot = known.entry(hash(json.as_bytes())).or_default();
    let stored = slot.upgrade().unwrap_or_else(|| Rc::new(Stored::new(json)));
    *slot = Rc::downgrade(&stored);
    stored
}
