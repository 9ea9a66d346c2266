//! From bindings to observations: assess, gather the legacy answers, compare.

use std::collections::BTreeSet;
use std::sync::Mutex;

use anyhow::Result;
use compact_str::CompactString;

use super::commands::{Asker, Question};
use crate::clock::Clock;
use crate::compare::Origin;
use crate::compare::surfaces::{NewAnswer, github_verdict};
use crate::diagnostics::Diagnostics;
use crate::input::bindings::Format;
use crate::input::files::StaleFiles;
use crate::input::json::{Records, Rejection};
use crate::input::parallel_reader::Results;
use crate::input::policy::PolicySource;
use crate::model::facts::Facts;
use crate::model::text::quoted;
use crate::model::time::Time;
use crate::ops::assessor::Assessor;
use crate::panic_guard::lock;
use crate::policy::Policy;
use crate::policy::surface::{GITHUB, Surface};
use crate::store::SampleFilter;
use crate::store::assessed::AssessedBinding;
use crate::store::observations::{Dating, Observations};

/// How many unknown surfaces a warning names.
const NAMED: usize = 10;

/// A binding whose commands are still to be asked.
pub(super) struct Pending {
    pub binding: AssessedBinding,
    /// What they are given.
    json: Vec<u8>,
}

/// One tick's comparing. Several threads share it.
pub(super) struct Observer {
    assessor: Assessor,
    /// The policy's name, if it was only found. Checking out a branch must not change what cron executes,
    /// so such a policy runs nothing.
    found: Option<String>,
    clock: Clock,
    /// The time of bindings that have none. In a pipe, that is when each is read.
    now: Option<Time>,
    pub stale: Option<StaleFiles>,
    /// The places of the surfaces that have a command or GitHub's verdict.
    commands: Vec<usize>,
    asker: Asker,
    github: Option<usize>,
    sample: SampleFilter,
    unknown: Mutex<BTreeSet<CompactString>>,
}

/// What became of a chunk of bindings.
pub(super) struct ObservedChunk {
    pub done: Observations,
    pub pending: Vec<Pending>,
    pub rejections: Vec<Rejection>,
}

impl Results for ObservedChunk {
    fn with_capacity(expected: usize) -> Self {
        Self { done: Observations::with_capacity(expected), pending: Vec::new(), rejections: Vec::new() }
    }

    fn reject(&mut self, rejection: Rejection) {
        self.rejections.push(rejection);
    }
}

impl Observer {
    pub fn new(
        source: &PolicySource,
        assessor: Assessor,
        clock: Clock,
        now: Option<Time>,
        stale: Option<StaleFiles>,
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
            stale,
            commands: places(&|surface| surface.rules.command.is_some()),
            asker: Asker::default(),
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
    pub fn observe(
        &self,
        mut facts: Box<Facts>,
        records: &Records,
        chunk: &mut ObservedChunk,
    ) -> Result<(), String> {
        let now = self.now.unwrap_or_else(|| self.clock.now());
        // Of a line that has no old answer, a command or its worktree says how things stand now.
        let is_asked_afresh = facts.legacy.0.is_empty() && (self.runs_commands() || facts.worktree.is_some());
        let stale = self.stale.as_ref().filter(|_| !is_asked_afresh && facts.observed_at.is_none());
        let written = stale.and_then(|stale| stale.date(records.name()));
        let dated = facts.observed_at.or(written);
        let at = dated.unwrap_or(now);
        self.clock.admit(at, now).map_err(|why| format!("observed_at: {why}"))?;
        let assessment = self.assessor.assess(&mut facts, at, records)?;
        let mut binding = AssessedBinding::new(facts, assessment, at, self.policy(), |name| {
            let mut unknown = lock(&self.unknown);
            if unknown.len() <= NAMED {
                unknown.insert(name);
            }
        });
        binding.dating = match (dated.or(self.clock.0), self.now) {
            (Some(_), _) => Dating::Given,
            (None, Some(_)) => Dating::Tick,
            (None, None) => Dating::Line,
        };
        // A command cannot say how things stood when the file was written.
        if self.runs_commands() && written.is_none() {
            let json = self.assessor.format.json(&binding.facts, records.raw());
            chunk.pending.push(Pending { binding, json });
            return Ok(());
        }
        self.compare(binding, &mut chunk.done).map_err(|error| error.to_string())
    }

    /// Runs the commands of the surfaces that have something to judge and no recorded answer.
    pub fn ask(&self, pending: &mut [Pending]) {
        let (mut asked, mut questions) = (Vec::new(), Vec::new());
        for (index, Pending { binding, json }) in pending.iter().enumerate() {
            for &place in &self.commands {
                let surface = &self.policy().surfaces[place];
                let judged =
                    surface.answer.and_then(|answer| NewAnswer::of(&binding.assessment, answer)).is_some();
                if judged && !binding.has_answer(place) {
                    asked.push((index, place));
                    questions.push(Question { surface, binding: binding.facts.id(), json });
                }
            }
        }
        for ((index, place), reply) in asked.into_iter().zip(self.asker.ask_all(&questions)) {
            let Some(reply) = reply else { continue };
            if let Some(trouble) = reply.trouble {
                self.assessor.failures.failed(trouble);
            }
            pending[index].binding.give(place, Origin::Command, reply.answer);
        }
    }

    pub fn compare(&self, mut binding: AssessedBinding, list: &mut Observations) -> Result<()> {
        if let Some(place) = self.github
            && let Some(answer) = binding.facts.pulls.first().and_then(github_verdict)
        {
            binding.give(place, Origin::GitHub, answer);
        }
        binding.compare(self.policy(), &self.sample, list)
    }

    /// What is worth saying once a tick.
    pub fn warn(&self, diagnostics: &Diagnostics) {
        self.assessor.advise(diagnostics);
        self.assessor.warn(diagnostics);
        for surface in self.asker.resting() {
            diagnostics.warn(format_args!(
                "stopped asking the command for {surface}, which kept timing out; the other bindings are undecided"
            ));
        }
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
