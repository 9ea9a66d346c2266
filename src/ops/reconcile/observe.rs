//! From bindings to observations: assess, gather the legacy answers, compare.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use compact_str::CompactString;

use super::commands::{self, Question};
use crate::assessment::Assessment;
use crate::clock::Clock;
use crate::compare::surfaces::{Assessed, NewAnswer, github_verdict};
use crate::compare::{Comparison, Origin, Outcome};
use crate::diagnostics::Diagnostics;
use crate::input::bindings::Format;
use crate::input::json::Records;
use crate::input::policy::PolicySource;
use crate::model::facts::Facts;
use crate::model::legacy::Legacy;
use crate::model::text::{hash, quoted};
use crate::model::time::Time;
use crate::ops::assessor::Assessor;
use crate::panic_guard::lock;
use crate::policy::Policy;
use crate::policy::answer::Answer;
use crate::policy::surface::{GITHUB, Surface};
use crate::store::batch::{Observation, Packed, Sample, Subject};

/// How many agreements are kept for replay, per surface and answer or reason.
const SAMPLE_SLOTS: u64 = u16::BITS as u64;
/// How many unknown surfaces a warning names.
const NAMED: usize = 10;

/// A binding that is assessed and not yet compared.
pub(super) struct Pending {
    facts: Box<Facts>,
    at: Time,
    live: bool,
    assessment: Assessment,
    /// For commands.
    json: Vec<u8>,
    /// The legacy answers so far, by the surface's place in the policy.
    given: Vec<(usize, Origin, Legacy)>,
    unknown_surfaces: u64,
}

/// One tick's comparing. Several threads share it.
pub(super) struct Observer {
    assessor: Assessor,
    /// The policy's name, if it was only found. Checking out a branch must not change what cron executes,
    /// so such a policy runs nothing.
    found: Option<String>,
    clock: Clock,
    /// The time of bindings that have none.
    now: Time,
    /// The places of the surfaces that are tried for every binding, and not only where it has an answer.
    always: Vec<usize>,
    commands: Vec<usize>,
    github: Option<usize>,
    /// Per surface, and per word or reason of its answer, a bit for each slot that this tick has filled.
    sampled: Vec<[AtomicU16; 16]>,
    unknown: Mutex<BTreeSet<CompactString>>,
}

pub(super) enum Observed {
    Done(Observation),
    /// It waits for its commands.
    Pending(Box<Pending>),
}

impl Observer {
    pub fn new(source: &PolicySource, assessor: Assessor, clock: Clock, now: Time) -> Self {
        let format = assessor.format;
        let places = |wanted: &dyn Fn(&Surface) -> bool| -> Vec<usize> {
            let surfaces = source.policy.surfaces.iter().enumerate();
            let live = surfaces.filter(|(_, surface)| surface.answer.is_some() && !surface.rules.retired);
            live.filter(|(_, surface)| wanted(surface)).map(|(place, _)| place).collect()
        };
        let is_github = |surface: &Surface| format == Format::Gh && surface.name == GITHUB;
        Self {
            assessor,
            found: (!source.named).then(|| source.name()),
            clock,
            now,
            always: places(&|surface| {
                surface.configured || is_github(surface) || Answer::WORDS.contains(&&*surface.name)
            }),
            commands: places(&|surface| surface.rules.command.is_some()),
            github: places(&is_github).pop(),
            sampled: source.policy.surfaces.iter().map(|_| Default::default()).collect(),
            unknown: Mutex::default(),
        }
    }

    fn policy(&self) -> &Policy {
        &self.assessor.policy
    }

    pub fn runs_commands(&self) -> bool {
        self.found.is_none() && !self.commands.is_empty()
    }

    /// For the binding that `records` read last. An error rejects it.
    pub fn observe(&self, mut facts: Box<Facts>, records: &Records) -> Result<Observed, String> {
        let (at, live) =
            (facts.observed_at.unwrap_or(self.now), facts.observed_at.or(self.clock.0).is_none());
        self.clock.admit(at, self.now).map_err(|why| format!("observed_at: {why}"))?;
        let assessment = self.assessor.assess(&mut facts, at, records)?;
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
                    let mut unknown = lock(&self.unknown);
                    if unknown.len() <= NAMED {
                        unknown.insert(name);
                    }
                }
            }
        }
        let mut binding = Pending { facts, at, live, assessment, json: Vec::new(), given, unknown_surfaces };
        if self.runs_commands() {
            binding.json = self.assessor.format.json(&binding.facts, records.raw());
            return Ok(Observed::Pending(Box::new(binding)));
        }
        self.compare(binding).map(Observed::Done).map_err(|error| error.to_string())
    }

    /// Runs the commands of the surfaces that have something to judge and no recorded answer.
    pub fn ask(&self, pending: &mut [Pending]) {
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
            if let Some(trouble) = reply.trouble {
                self.assessor.failures.failed(trouble);
            }
            pending[index].given.push((place, Origin::Command, reply.answer));
        }
    }

    pub fn compare(&self, binding: Pending) -> Result<Observation> {
        let Pending { facts, at, live, assessment, mut given, unknown_surfaces, .. } = binding;
        if let Some(place) = self.github {
            given.extend(
                facts.pulls.first().and_then(github_verdict).map(|answer| (place, Origin::GitHub, answer)),
            );
        }
        let seen = Assessed { facts: &facts, policy: self.policy(), at, assessment: &assessment };
        let slot = (hash(facts.id().as_bytes()) % SAMPLE_SLOTS) as u8;
        let (mut comparisons, mut samples, mut skipped) =
            (smallvec::SmallVec::<[_; 1]>::with_capacity(given.len()), Vec::new(), unknown_surfaces);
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
            for (index, covers) in covered(&comparison) {
                let is_free = |filled: &AtomicU16| {
                    filled.load(Relaxed) >> slot & 1 == 0
                        && filled.fetch_or(1 << slot, Relaxed) >> slot & 1 == 0
                };
                if self.sampled[place].get(index).is_none_or(is_free) {
                    samples.push(Sample { comparison: comparisons.len(), covers, slot });
                }
            }
            comparisons.push(comparison);
        }

        let diverged =
            comparisons.iter().any(|comparison| matches!(comparison.outcome, Outcome::Diverged(_)));
        let inputs = (diverged || !samples.is_empty()).then(|| json(&facts)).transpose()?;
        let assessment = Packed::new(&assessment)?;
        let subject = Subject::Assessed { assessment, live, skipped, samples };
        Ok(Observation { binding: facts.id.0, at, subject, comparisons, inputs })
    }

    /// What is worth saying once a tick.
    pub fn warn(&self, diagnostics: &Diagnostics) {
        self.assessor.advise(diagnostics);
        self.assessor.warn(diagnostics);
        let unknown = lock(&self.unknown);
        if !unknown.is_empty() {
            let mut names: Vec<_> = unknown.iter().take(NAMED).map(|name| quoted(name)).collect();
            names.extend((unknown.len() > NAMED).then(|| "and more".to_owned()));
            diagnostics.warn(format_args!(
                "skipped legacy answers for unknown surfaces: {}; give each a [surfaces.NAME] with an \
                 `answer` in the policy",
                names.join(", ")
            ));
        }
        if let Some(policy) = self.found.as_ref().filter(|_| !self.commands.is_empty()) {
            diagnostics.warn(format_args!(
                "skipped the legacy commands in {policy}; they run only from a policy that is named by \
                 --config or ASSESS_CONFIG"
            ));
        }
    }
}

fn json(facts: &Facts) -> Result<Arc<str>> {
    let mut bytes = Vec::with_capacity(2048);
    serde_json::to_writer(&mut bytes, facts)?;
    Ok(str::from_utf8(&bytes)?.into())
}

/// What an agreement is an example of: each of its reasons, or else its word. Each has its own number.
fn covered(comparison: &Comparison) -> impl Iterator<Item = (usize, &'static str)> {
    let answer = comparison.answer.filter(|_| comparison.outcome == Outcome::Agreed);
    let words = answer.map_or(&[][..], Answer::words);
    let word = words.iter().copied().enumerate().find(|(_, word)| comparison.new == *word);
    word.into_iter()
        .chain(comparison.reasons.numbered(answer).map(|(place, code)| (words.len() + place, code)))
}
