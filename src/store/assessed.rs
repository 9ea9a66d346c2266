//! From an assessed binding and its legacy answers to an observation, for a tick and for `Shadow` alike.

use std::sync::Arc;

use anyhow::Result;
use compact_str::CompactString;

use super::SampleFilter;
use super::facts::FactsJson;
use super::observations::{Evidence, Observation, Source, StoredAssessment};
use crate::assessment::{Assessment, traits};
use crate::compare::surfaces::Assessed;
use crate::compare::{Comparison, Origin, Outcome};
use crate::model::facts::Facts;
use crate::model::legacy::Legacy;
use crate::model::time::Time;
use crate::model::traits::Traits;
use crate::policy::Policy;

/// A binding that is assessed and not yet compared.
pub(crate) struct AssessedBinding {
    pub facts: Box<Facts>,
    pub assessment: Assessment,
    at: Time,
    /// `at` was read from this machine's clock.
    pub live: bool,
    /// The legacy answers so far, by the surface's place in the policy.
    given: Vec<(usize, Origin, Legacy)>,
    /// Its legacy answers for surfaces that are unknown or retired.
    skipped: u32,
}

impl AssessedBinding {
    /// Takes the answers out of the binding's `legacy`, and names the surfaces there that the policy lacks.
    pub fn new(
        mut facts: Box<Facts>,
        assessment: Assessment,
        at: Time,
        policy: &Policy,
        mut on_unknown: impl FnMut(CompactString),
    ) -> Self {
        let legacy = std::mem::take(&mut facts.legacy.0);
        let mut binding = Self { facts, assessment, at, live: false, given: Vec::new(), skipped: 0 };
        for (name, answer) in legacy.into_iter().rev() {
            match policy.place_of(&name).map(|place| (place, &policy.surfaces[place])) {
                Some((_, surface)) if surface.rules.retired => binding.skipped += 1,
                Some((place, surface)) if surface.answer.is_some() => {
                    binding.give(place, Origin::Legacy, answer)
                }
                _ => {
                    binding.skipped += 1;
                    on_unknown(name);
                }
            }
        }
        binding
    }

    pub fn has_answer(&self, place: usize) -> bool {
        self.given.iter().any(|(known, ..)| *known == place)
    }

    /// The first answer for a surface is the one that counts.
    pub fn give(&mut self, place: usize, origin: Origin, answer: Legacy) {
        if !self.has_answer(place) {
            self.given.push((place, origin, answer));
        }
    }

    pub fn compare(mut self, policy: &Policy, sample: &SampleFilter) -> Result<Observation> {
        self.given.sort_unstable_by_key(|(place, ..)| *place);
        let seen = Assessed { facts: &self.facts, policy, at: self.at, assessment: &self.assessment };
        let mut comparisons = smallvec::SmallVec::with_capacity(self.given.len());
        for (place, origin, answer) in &self.given {
            comparisons.extend(seen.compare(&policy.surfaces[*place], Some((*origin, answer))));
        }
        for (place, surface) in policy.surfaces.iter().enumerate() {
            if surface.stock.is_some() && !surface.rules.retired && !self.has_answer(place) {
                comparisons.extend(seen.compare(surface, None));
            }
        }

        let Self { facts, assessment, at, live, skipped, .. } = self;
        let mut stored = StoredAssessment::new(&assessment, traits::of_facts(&facts))?;
        stored.summary.live = live;
        stored.summary.skipped = skipped;
        let behind = facts.hold.iter().flat_map(|hold| &hold.behind);
        stored.behind = behind.flat_map(|id| [id.0.as_str(), "\n"]).collect();
        let diverged = comparisons.iter().any(|it: &Comparison| matches!(it.outcome, Outcome::Diverged(_)));
        let mut evidence = None;
        if diverged || sample.wants(facts.id(), &comparisons) {
            let mut traits = Traits::with_capacity(384);
            traits::add_answers(&mut traits, &assessment);
            traits.extend(&stored.traits);
            evidence = Some(Arc::new(Evidence { traits, facts: Some(json(&facts)?), ..Evidence::default() }));
        }
        Ok(Observation { binding: facts.id.0, at, source: Source::Tick(stored), comparisons, evidence })
    }
}

fn json(facts: &Facts) -> Result<FactsJson> {
    let mut bytes = Vec::with_capacity(2048);
    serde_json::to_writer(&mut bytes, facts)?;
    Ok(str::from_utf8(&bytes)?.into())
}
