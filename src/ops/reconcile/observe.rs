//! From bindings to observations: assess, gather the legacy answers, compare.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use compact_str::CompactString;

use super::commands::{self, Question};
use crate::assessment::{Assessment, traits};
use crate::clock::Clock;
use crate::compare::surfaces::{Assessed, NewAnswer, github_verdict};
use crate::compare::{Comparison, Origin, Outcome};
use crate::diagnostics::Diagnostics;
use crate::input::bindings::Format;
use crate::input::json::Records;
use crate::input::policy::PolicySource;
use crate::model::facts::Facts;
use crate::model::legacy::Legacy;
use crate::model::text::quoted;
use crate::model::time::Time;
use crate::model::traits::Traits;
use crate::ops::assessor::Assessor;
use crate::panic_guard::lock;
use crate::policy::Policy;
use crate::policy::surface::{GITHUB, Surface};
use crate::store::SampleFilter;
use crate::store::batch::{Evidence, Observation, Source, StoredAssessment};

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
    /// Its legacy answers for surfaces that are unknown or retired.
    skipped: u64,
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
    /// The places of the surfaces that have a stock predicate, a command or GitHub's verdict.
    stock: Vec<usize>,
    commands: Vec<usize>,
    github: Option<usize>,
    sample: SampleFilter,
    unknown: Mutex<BTreeSet<CompactString>>,
}

pub(super) enum Observed {
    Done(Observation),
    /// It waits for its commands.
    Pending(Box<Pending>),
}

impl Observer {
    pub fn new(
        source: &PolicySource,
        assessor: Assessor,
        clock: Clock,
        now: Time,
        sample: SampleFilter,
    ) -> Self {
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
            stock: places(&|surface| surface.stock.is_some()),
            commands: places(&|surface| surface.rules.command.is_some()),
            github: places(&is_github).pop(),
            sample,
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
        let (mut given, mut skipped) = (Vec::new(), 0);
        for (name, answer) in std::mem::take(&mut facts.legacy.0).into_iter().rev() {
            match self.policy().place_of(&name).map(|place| (place, &self.policy().surfaces[place])) {
                Some((_, surface)) if surface.rules.retired => skipped += 1,
                Some((place, surface)) if surface.answer.is_some() => {
                    if given.iter().all(|(known, _, _)| *known != place) {
                        given.push((place, Origin::Legacy, answer));
                    }
                }
                _ => {
                    skipped += 1;
                    let mut unknown = lock(&self.unknown);
                    if unknown.len() <= NAMED {
                        unknown.insert(name);
                    }
                }
            }
        }
        let mut binding = Pending { facts, at, live, assessment, json: Vec::new(), given, skipped };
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
        let Pending { facts, at, live, assessment, mut given, skipped, .. } = binding;
        if let Some(place) = self.github.filter(|place| given.iter().all(|(known, ..)| known != place)) {
            given.extend(
                facts.pulls.first().and_then(github_verdict).map(|answer| (place, Origin::GitHub, answer)),
            );
        }
        given.sort_unstable_by_key(|(place, ..)| *place);
        let seen = Assessed { facts: &facts, policy: self.policy(), at, assessment: &assessment };
        let surfaces = &seen.policy.surfaces;
        let mut comparisons = smallvec::SmallVec::with_capacity(given.len() + self.stock.len());
        for (place, origin, answer) in &given {
            comparisons.extend(seen.compare(&surfaces[*place], Some((*origin, answer))));
        }
        for place in self.stock.iter().filter(|place| given.iter().all(|(known, ..)| known != *place)) {
            comparisons.extend(seen.compare(&surfaces[*place], None));
        }

        let mut stored = Box::new(StoredAssessment::new(&assessment, traits::of_facts(&facts))?);
        stored.live = live;
        stored.skipped = skipped;
        let behind = facts.hold.iter().flat_map(|hold| &hold.behind);
        stored.behind = Some(behind.flat_map(|id| [id.0.as_str(), "\n"]).collect::<String>())
            .filter(|ids| !ids.is_empty());
        let diverged = comparisons.iter().any(|it: &Comparison| matches!(it.outcome, Outcome::Diverged(_)));
        let mut evidence = None;
        if diverged || self.sample.wants(facts.id(), &comparisons) {
            let mut traits = Traits::with_capacity(384);
            traits::add_answers(&mut traits, &assessment);
            traits.extend(&stored.traits);
            evidence = Some(Arc::new(Evidence { traits, facts: Some(json(&facts)?), ..Evidence::default() }));
        }
        Ok(Observation { binding: facts.id.0, at, source: Source::Tick(stored), comparisons, evidence })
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
