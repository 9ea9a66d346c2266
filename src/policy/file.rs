//! The policy file's shape. Its doc comments become the JSON Schema's descriptions.

use std::time::Duration;

use compact_str::CompactString;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::answer::Answer;
use super::gate::GateRules;
use crate::de::read::{Entries, Literal, Scalar, scalar, schema};
use crate::de::row::{Field, defaulted, row};
use crate::model::glob::{Grant, Pattern, WidePattern};
use crate::model::teams::Teams;
use crate::model::text::Token;
use crate::model::worker::StatusWord;

row! {
    /// The contents of `assess.toml`. Every key is optional.
    #[schemars(title = "Policy")]
    pub(crate) struct PolicyFile: Strict {
        gate: GateRules,
        /// Logins by team, for `from` in rules and for CODEOWNERS.
        teams: Teams,
        worker: WorkerRules,
        liveness: LivenessRules,
        boundary: BoundaryRules,
        legacy: LegacyRules,
        surfaces: Entries<SurfaceRules>,
        retention: Retention,
        readiness: Thresholds,
    }
}

defaulted!(WorkerRules, WorkerWords, LivenessRules, BoundaryRules, LegacyRules, Retention, Thresholds);

row! {
    pub(crate) struct WorkerRules: Strict {
        /// A running worker that is silent for longer is hung. Unset, none ever is.
        #[schemars(with = "Option<String>")]
        heartbeat_timeout: Option<Duration>,
        /// Your orchestrator's status words, by the state that they mean.
        words: WorkerWords,
    }
}

row! {
    pub(crate) struct WorkerWords: Strict {
        running: Vec<Literal<StatusWord>>,
        hung: Vec<Literal<StatusWord>>,
        parked: Vec<Literal<StatusWord>>,
        finished: Vec<Literal<StatusWord>>,
        failed: Vec<Literal<StatusWord>>,
        stopped: Vec<Literal<StatusWord>>,
    }
}

impl WorkerWords {
    /// Each list, with its key.
    pub fn lists(&self) -> [(&'static str, &[Literal<StatusWord>]); 6] {
        let Self { running, hung, parked, finished, failed, stopped } = self;
        [
            ("running", running),
            ("hung", hung),
            ("parked", parked),
            ("finished", finished),
            ("failed", failed),
            ("stopped", stopped),
        ]
    }

    /// The key of the first list that has this word.
    pub fn meaning(&self, word: &StatusWord) -> Option<&'static str> {
        self.lists().into_iter().find(|(_, words)| words.iter().any(|own| own.0 == *word)).map(|(key, _)| key)
    }
}

row! {
    pub(crate) struct LivenessRules: Strict {
        /// Phases in which something should be happening. Default `build` and `review`.
        active_phases: Option<Vec<Literal<Token>>>,
        /// How long a binding may stay in each phase.
        #[schemars(with = "Entries<String>")]
        stuck_after: Entries<Duration>,
    }
}

impl LivenessRules {
    pub fn active_phases(&self) -> impl Iterator<Item = &str> {
        let default = self.active_phases.is_none().then_some(["build", "review"]);
        self.active_phases.iter().flatten().map(|phase| phase.0.as_str()).chain(default.into_iter().flatten())
    }
}

row! {
    pub(crate) struct BoundaryRules: Strict {
        /// Grants for every scope but a manifest's.
        build_outputs: Vec<Grant>,
        /// The folder of task specs. Default `docs/planning/specs`.
        specs: Option<String>,
        roles: Entries<Role>,
        /// Roles that run side by side. None of them may write.
        groups: Entries<Vec<String>>,
        /// What a title's `[Layer]` prefix may write.
        layers: Entries<Vec<Pattern>>,
    }
}

impl BoundaryRules {
    pub fn specs(&self) -> &str {
        self.specs.as_deref().unwrap_or("docs/planning/specs")
    }
}

row! {
    pub(crate) struct Role: Strict {
        /// Absent means anywhere, and `[]` means read-only.
        writes: Option<Vec<Pattern>>,
        build_outputs: Vec<Grant>,
        denied: Vec<WidePattern>,
    }
}

row! {
    pub(crate) struct LegacyRules: Strict {
        /// Stock predicates to compute, by name, or `"*"` for all.
        stock: Vec<String>,
    }
}

row! {
    pub(crate) struct SurfaceRules: Strict {
        /// The part of the assessment that will replace this check. Leave it out for `assess record`.
        answer: Option<Answer>,
        /// For each word of the old check, the new answers that agree with it.
        #[schemars(with = "Option<Entries<Vec<MeansWord>>>")]
        means: Option<Entries<Vec<MeansWord>>>,
        /// What may be deleted once this surface is ready.
        retires: Option<String>,
        /// The switch is made: it is no longer compared or reported.
        retired: bool,
        /// The old check as a program and its arguments. No shell reads it.
        command: Option<Vec<String>>,
        /// How long the command may take. Default `10s`.
        #[schemars(with = "Option<String>")]
        timeout: Option<Duration>,
        /// JSON pointers that `record` neither compares nor stores. `*` is any step.
        ignore: Vec<String>,
        /// `true` if the order of every list is noise, or the pointers of the lists where it is.
        unordered: Unordered,
        /// Numbers that differ by no more than this are equal.
        tolerance: Option<f64>,
        /// Kinds of error that are proper answers: the same one on both sides agrees.
        errors: Vec<crate::model::text::Key>,
    }
}

/// A new answer in a `means` list; TOML users write `true` and `false` without quotes.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct MeansWord(pub CompactString);

scalar!(MeansWord, "a word", |value| match value {
    Scalar::Bool(flag) => Ok(Some(Self(flag.to_string().into()))),
    other => Ok(other.text()?.map(|word| Self(word.trim().to_lowercase().into()))),
});
schema!(MeansWord, { "type": ["string", "boolean"] });

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected true, false or a list of JSON pointers")]
pub(crate) enum Unordered {
    Everywhere(bool),
    At(Vec<String>),
}

impl Default for Unordered {
    fn default() -> Self {
        Self::Everywhere(false)
    }
}

impl Field for Unordered {
    fn fill<'de, D: Deserializer<'de>>(&mut self, input: D) -> Result<(), D::Error> {
        Deserialize::deserialize(input).map(|read| *self = read)
    }
}

row! {
    pub(crate) struct Retention: Strict {
        /// Divergences and assessments that were last seen longer ago are pruned. Default `7d`.
        #[schemars(with = "Option<String>")]
        max_age: Option<Duration>,
        /// At most this many divergences, and as many bindings, are kept. Default 100000.
        max_rows: Option<u64>,
    }
}

impl Retention {
    pub fn max_age(&self) -> Duration {
        self.max_age.unwrap_or(Duration::from_hours(7 * 24))
    }

    pub fn max_rows(&self) -> u64 {
        self.max_rows.unwrap_or(100_000)
    }
}

row! {
    pub(crate) struct Thresholds: Strict {
        /// How long the clean run must be. Default `3d`.
        #[schemars(with = "Option<String>")]
        clean_for: Option<Duration>,
        /// Distinct bindings that must have agreed. Default 59.
        min_bindings: Option<u64>,
        /// The longest gap between agreements that counts. Default `24h`.
        #[schemars(with = "Option<String>")]
        max_silence: Option<Duration>,
        /// The share of bindings, or of observations, that may go unseen. Default 0.05.
        max_undecided: Option<f64>,
    }
}

impl Thresholds {
    pub fn clean_for(&self) -> Duration {
        self.clean_for.unwrap_or(Duration::from_hours(3 * 24))
    }

    /// If none of 59 bindings diverges, the rate is under 5% with 95% confidence.
    pub fn min_bindings(&self) -> u64 {
        self.min_bindings.unwrap_or(59)
    }

    pub fn max_silence(&self) -> Duration {
        self.max_silence.unwrap_or(Duration::from_hours(24))
    }

    pub fn max_undecided(&self) -> f64 {
        self.max_undecided.unwrap_or(0.05)
    }
}
