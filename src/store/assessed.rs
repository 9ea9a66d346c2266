//! From an assessed binding and its legacy answers to an observation, for a tick and for `Shadow` alike.

use std::sync::Arc;

use anyhow::Result;
use compact_str::CompactString;
use smallvec::SmallVec;

use super::SampleFilter;
use super::facts::FactsJson;
use super::layout::OfFacts;
use super::observations::{Dating, Evidence, Observations, Source, Summary};
use crate::assessment::{Assessment, traits};
use crate::compare::Origin;
use crate::compare::sample::rank;
use crate::compare::surfaces::Assessed;
use crate::model::facts::Facts;
use crate::model::legacy::Legacy;
use crate::model::time::Time;
use crate::model::traits::{Traits, folders};
use crate::policy::Policy;

/// A binding that is assessed and not yet compared.
pub(crate) struct AssessedBinding {
    pub facts: Box<Facts>,
    pub assessment: Assessment,
    at: Time,
    pub dating: Dating,
    /// The legacy answers so far, by the surface's place in the policy.
    given: SmallVec<[(usize, Origin, Legacy); 3]>,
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
        let mut binding =
            Self { facts, assessment, at, dating: Dating::Given, given: SmallVec::new(), skipped: 0 };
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

    /// Adds its observation to the list.
    pub fn compare(mut self, policy: &Policy, sample: &SampleFilter, list: &mut Observations) -> Result<()> {
        let (facts, assessment) = (&self.facts, &self.assessment);
        let (of_facts, folders) = (traits::of_facts_but_paths(facts), folders(traits::paths(facts)));
        let behind = facts.hold.as_ref().map_or(&[][..], |hold| &hold.behind);
        let stored = OfFacts { traits: of_facts.as_stored(), folders: &folders, behind };
        let mut summary = Summary::pack(assessment, &stored, &mut list.packed)?;
        summary.dating = self.dating;
        summary.skipped = self.skipped;

        self.given.sort_unstable_by_key(|(place, ..)| *place);
        let seen = Assessed { facts, policy, at: self.at, assessment };
        let (rank, mut needs_evidence) = (rank(facts.id()), false);
        let mut given = self.given.iter().peekable();
        for (place, surface) in policy.surfaces.iter().enumerate() {
            let given = given.next_if(|(own, ..)| *own == place).map(|(_, origin, answer)| (*origin, answer));
            if (given.is_some() || (surface.stock.is_some() && !surface.rules.retired))
                && let Some(answers) = seen.answers(surface, given)
            {
                needs_evidence |= rank <= list.push_answers(place, answers, policy, sample);
            }
        }

        let evidence = needs_evidence.then(|| {
            let mut traits = Traits::with_capacity(384);
            traits::add_answers(&mut traits, assessment);
            traits.extend(&of_facts);
            traits.add_paths(folders.iter().copied());
            let facts = Some(json(facts)?);
            anyhow::Ok(Arc::new(Evidence { traits: traits.into(), facts, recorded: None, class: None }))
        });
        drop(folders);
        list.push_entry(self.facts.id.0, self.at, Source::Tick(summary), evidence.transpose()?);
        Ok(())
    }
}

fn json(facts: &Facts) -> Result<FactsJson> {
    let mut bytes = Vec::with_capacity(2048);
    jiter::serde::write_to_vec(&mut bytes, facts)?;
    Ok(FactsJson::of_binding(str::from_utf8(&bytes)?))
}
