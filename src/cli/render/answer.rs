//! What `eval` prints for a binding.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::explain::Explanation;
use crate::compare::surfaces::NewAnswer;
use crate::policy::answer::Answer;
use crate::{Assessment, Policy};

/// What is true of one binding at one time: a line of `assess eval`.
#[derive(Serialize, JsonSchema)]
#[schemars(title = "Assessment")]
pub(crate) struct EvalLine<'a> {
    #[serde(flatten)]
    assessment: &'a Assessment,
    /// For each surface, the old check's word that the new answer agrees with, or null if there is none.
    surfaces: BTreeMap<&'a str, Option<&'a str>>,
    /// Only with `--explain`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Explanation")]
    explanation: Option<Explanation>,
}

impl<'a> EvalLine<'a> {
    pub fn new(assessment: &'a Assessment, policy: &'a Policy, explain: bool) -> Self {
        let mut surfaces = BTreeMap::new();
        for surface in &policy.surfaces {
            if let Some(answer) = surface.answer
                && (surface.configured || Answer::WORDS.contains(&surface.name.as_str()))
            {
                let word = NewAnswer::of(assessment, answer).and_then(|new| new.agreeing_word(surface));
                surfaces.insert(surface.name.as_str(), word);
            }
        }
        Self { assessment, surfaces, explanation: explain.then(|| Explanation::of(assessment)) }
    }
}
