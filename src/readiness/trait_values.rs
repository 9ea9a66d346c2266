//! The values that each trait can have.

use super::selector::PointerPattern;
use crate::assessment::boundary::{BoundaryState, Cause};
use crate::assessment::gate::{Dropped, GateState, Missing};
use crate::assessment::liveness::{LivenessState, WakeSource};
use crate::assessment::worker::WorkerState;
use crate::compare::difference::ValueChange;
use crate::model::text::{not_among, quoted};
use crate::model::traits::TraitPattern;

/// Refuses a pattern that no binding could ever match. Under `unless`, such a slip would cover everything.
pub(crate) fn check(pattern: &TraitPattern) -> Result<(), String> {
    let value = pattern.as_str().split_once('=').map_or("", |(_, value)| value);
    let words = match pattern.name() {
        "gate" => GateState::WORDS,
        "decision" => &["none", "project", "user"],
        "approved_by" => &["project", "user"],
        "review.stale" | "behind" => &["true"],
        "threads" => &["open"],
        "review.dropped" => Dropped::WORDS,
        "missing" => Missing::WORDS,
        "worker" => WorkerState::WORDS,
        "liveness" => LivenessState::WORDS,
        "wake" => WakeSource::WORDS,
        "stuck" => &["true", "false"],
        "boundary" => BoundaryState::WORDS,
        "breach" => Cause::WORDS,
        "hold" => &["dead"],
        "change" => ValueChange::WORDS,
        "approvals" if value.contains(|letter| !matches!(letter, '0'..='9' | '*' | '?')) => {
            return Err(format!("{} is no number; write it as approvals=0", quoted(value)));
        }
        "differs" => {
            // Here a wildcard may stand for any part of a step, or for the pointer's start.
            let example = value.replacen('*', if value.starts_with('*') { "/a" } else { "a" }, 1);
            let is_possible = example.replace(['*', '?'], "a").parse::<PointerPattern>().is_ok();
            return if is_possible { Ok(()) } else { value.parse::<PointerPattern>().map(drop) };
        }
        _ => return Ok(()),
    };
    if words.iter().any(|word| pattern.matches_value(word)) {
        return Ok(());
    }
    Err(not_among(&format!("value of `{}`", pattern.name()), value, words))
}
