//! From bindings to observations: assess, gather the legacy answers, compare.

use std::collections::BTreeSet;

use anyhow::Result;
use compact_str::CompactString;
use foldhash::HashSet;

use super::commands::{self, Question};
use super::gaps::Gaps;
use super::messages::{self, Failures};
use crate::assessment::{Assessment, assess};
use crate::compare::surfaces::{Assessed, NewAnswer, github_verdict};
use crate::compare::{Comparison, Origin, Outcome};
use crate::input::bindings::Format;
use crate::input::policy::PolicySource;
use crate::model::facts::Facts;
use crate::model::legacy::Legacy;
use crate::model::text::{hash, quoted};
use crate::model::time::Time;
use crate::policy::Policy;
use crate::policy::answer::Answer;
use crate::policy::surface::{GITHUB, Surface};
use crate::store::tick::{Observation, Packed, Sample};

/// How many agreements are kept for replay, per surface and answer or reason.
const SAMPLE_SLOTS: u64 = 16;
/// How many unknown surfaces a warning names.
const NAMED: usize = 10;

/// A binding that is assessed and not yet compared.
pub(super) struct Pending {
    facts: Facts,
    at: Time,
    live: bool,
    assessment: Assessment,
    /// For commands.
    json: Vec<u8>,
    /// The legacy answers so far, by the surface's place in the policy.
    given: Vec<(usize, Origin, Legacy)>,
    unknown_surfaces: u64,
}

/// The state of one tick's comparing.
pub(super) struct Observer<'a> {
    source: &'a PolicySource,
    format: Format,
    /// The places of the surfaces that are tried for every binding, and not only where it has an answer.
    always: Vec<usize>,
    commands: Vec<usize>,
    github: Option<usize>,
    sampled: HashSet<(usize, &'static str, u8)>,
    unknown: BTreeSet<CompactString>,
    gaps: Gaps,
    buffer: Vec<u8>,
}

impl<'a> Observer<'a> {
    pub fn new(source: &'a PolicySource, format: Format) -> Self {
        let places = |wanted: &dyn Fn(&Surface) -> bool| -> Vec<usize> {
            let surfaces = source.policy.surfaces.iter().enumerate();
            let live = surfaces.filter(|(_, surface)| surface.answer.is_some() && !surface.rules.retired);
            live.filter(|(_, surface)| wanted(surface)).map(|(place, _)| place).collect()
        };
        let is_github = |surface: &Surface| format == Format::Gh && surface.name == GITHUB;
        Self {
            source,
            format,
            always: places(&|surface| {
                surface.configured || is_github(surface) || Answer::WORDS.contains(&&*surface.name)
            }),
            commands: places(&|surface| surface.rules.command.is_some()),
            github: places(&is_github).pop(),
            sampled: HashSet::default(),
            unknown: BTreeSet::new(),
            gaps: Gaps::default(),
            buffer: Vec::new(),
        }
    }

    pub fn policy(&self) -> &'a Policy {
        &self.source.policy
    }

    /// Checking out a branch must not change what cron executes, so a policy that was only found runs nothing.
    pub fn runs_commands(&self) -> bool {
        self.source.named && !self.commands.is_empty()
    }

    pub fn assess(&mut self, mut facts: Facts, at: Time, live: bool, json: Vec<u8>) -> Pending {
        let assessment = assess(&facts, self.policy(), at);
        if self.format == Format::Gh {
            self.gaps.note(&facts, &assessment, self.policy());
        }
        let (mut given, mut unknown_surfaces) = (Vec::new(), 0);
        for (name, answer) in std::mem::take(&mut facts.legacy.0).into_iter().rev() {
            match self.policy().place_of(&name).map(|place| (place, &self.policy().surfaces[place])) {
                Some((_, surface)) if surface.rules.retired => {}
                Some((place, surface)) if surface.answer.is_some() => {
                    if given.iter().all(|(known, _, _)| *known != place) {
                        given.push((place, Origin::Legacy, answer));
                    }
                }
                _ => {
                    unknown_surfaces += 1;
                    self.unknown.extend((self.unknown.len() <= NAMED).then_some(name));
                }
            }
        }
        Pending { facts, at, live, assessment, json, given, unknown_surfaces }
    }

    /// Runs the commands of the surfaces that have something to judge and no recorded answer.
    pub fn ask(&self, pending: &mut [Pending], failures: &mut Failures) {
        let (mut asked, mut questions) = (Vec::new(), Vec::new());
        for (index, binding) in pending.iter().enumerate() {
            for &place in &self.commands {
                let surface = &self.policy().surfaces[place];
                let judged =
                    surface.answer.and_then(|answer| NewAnswer::of(&binding.assessment, answer)).is_some();
                if judged && binding.given.iter().all(|(known, _, _)| *known != place) {
                    asked.push((index, place));
                    questions.push(Question { surface, binding: binding.facts.id(), json: &binding.json });
                }
            }
        }
        for ((index, place), reply) in asked.into_iter().zip(commands::ask_all(&questions)) {
            let Some(reply) = reply else { continue };
            reply.trouble.into_iter().for_each(|trouble| failures.report(trouble));
            pending[index].given.push((place, Origin::Command, reply.answer));
        }
    }

    pub fn compare(&mut self, binding: Pending) -> Result<Observation> {
        let Pending { facts, at, live, assessment, mut given, unknown_surfaces, .. } = binding;
        if let Some(place) = self.github {
            given.extend(
                facts.pulls.first().and_then(github_verdict).map(|answer| (place, Origin::GitHub, answer)),
            );
        }
        let seen = Assessed { facts: &facts, policy: self.policy(), at, assessment: &assessment };
        let slot = (hash(facts.id().as_bytes()) % SAMPLE_SLOTS) as u8;
        let (mut comparisons, mut samples, mut skipped) =
            (Vec::with_capacity(given.len()), Vec::new(), unknown_surfaces);
        let others = given.iter().map(|(place, _, _)| place).filter(|place| !self.always.contains(place));
        for &place in self.always.iter().chain(others) {
            let answer = given
                .iter()
                .find(|(known, _, _)| *known == place)
                .map(|(_, origin, answer)| (*origin, answer));
            let Some(comparison) = seen.compare(&seen.policy.surfaces[place], answer) else {
                skipped += 1;
                continue;
            };
            let unsampled = covered(&comparison).filter(|covers| self.sampled.insert((place, covers, slot)));
            samples.extend(unsampled.map(|covers| Sample { comparison: comparisons.len(), covers, slot }));
            comparisons.push(comparison);
        }

        let diverged =
            comparisons.iter().any(|comparison| matches!(comparison.outcome, Outcome::Diverged(_)));
        let inputs =
            (diverged || !samples.is_empty()).then(|| self.json(&facts).map(Into::into)).transpose()?;
        let assessment = Packed::new(&assessment)?;
        Ok(Observation { binding: facts.id.0, at, live, assessment, comparisons, skipped, inputs, samples })
    }

    fn json(&mut self, value: &impl serde::Serialize) -> Result<&str> {
        self.buffer.clear();
        serde_json::to_writer(&mut self.buffer, value)?;
        Ok(std::str::from_utf8(&self.buffer)?)
    }

    /// What is worth saying once a tick.
    pub fn warn(&self) {
        self.gaps.advise();
        if !self.unknown.is_empty() {
            let mut names: Vec<_> = self.unknown.iter().take(NAMED).map(|name| quoted(name)).collect();
            names.extend((self.unknown.len() > NAMED).then(|| "and more".to_owned()));
            messages::warn(format_args!(
                "skipped legacy answers for unknown surfaces: {}; give each a [surfaces.NAME] with an `answer` in the policy",
                names.join(", ")
            ));
        }
        if !self.source.named && !self.commands.is_empty() {
            messages::warn(format_args!(
                "skipped the legacy commands in {}; they run only from a policy that is named by --config or ASSESS_CONFIG",
                self.source.name()
            ));
        }
    }
}

/// What an agreement is an example of: each of its reasons, or else its word.
fn covered(comparison: &Comparison) -> impl Iterator<Item = &'static str> {
    let answer = comparison.answer.filter(|_| comparison.outcome == Outcome::Agreed);
    let word = answer.and_then(|answer| answer.words().iter().copied().find(|word| comparison.new == *word));
    word.into_iter().chain(comparison.reasons.codes(answer))
}
