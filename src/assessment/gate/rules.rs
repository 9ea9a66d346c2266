//! Which of `[[gate.rules]]` apply to a pull, and whether it meets them.

use smallvec::SmallVec;

use super::checks::Rollup;
use super::reviews::{Asked, Reviews, flaw, is_sound};
use super::{Paths, texts};
use crate::assessment::traits::of_pulls;
use crate::model::facts::Facts;
use crate::model::glob::Pattern;
use crate::model::maybe::{all, not};
use crate::model::pull::{Pull, Review};
use crate::model::traits::Traits;
use crate::policy::Policy;
use crate::policy::gate::CheckName;
use crate::policy::rule::{Condition, Rule};

/// A pull with an incomplete list of files leaves every rule in doubt, and a few names say as much as all.
const MAX_UNKNOWN: usize = 8;

#[derive(Default)]
pub(super) struct Rules<'a> {
    pub unmet: Vec<String>,
    pub unknown: Vec<String>,
    /// The checks that the rules which apply require.
    pub checks: SmallVec<[&'a CheckName; 4]>,
}

pub(super) fn judge<'a>(
    facts: &Facts,
    pull: &Pull,
    paths: &Paths,
    policy: &'a Policy,
    rollup: &Rollup<'_>,
    reviews: &Reviews<'_>,
) -> Rules<'a> {
    let (listed, index) = (&policy.file.gate.rules, &policy.gate_index);
    let mut rules = Rules::default();
    if listed.is_empty() {
        return rules;
    }
    let traits = if index.reads_traits { traits(facts, pull, policy) } else { Traits::default() };
    let lower = traits.as_stored().to_lowercase();
    let candidates = index.rules.candidates(texts(paths).chain([lower.into()]));
    let is_complete = pull.paths_are_complete();
    let has_path = |test: &dyn Fn(&str) -> bool| {
        if paths.iter().any(|path| test(path)) { Some(true) } else { is_complete.then_some(false) }
    };
    let holds = |condition: &Condition, reads: fn(&Pattern, &str) -> bool| match condition {
        Condition::Trait(pattern) => pattern.holds(&traits),
        Condition::Path(pattern) => has_path(&|path| reads(pattern, path)),
    };
    let others = (0..if is_complete { 0 } else { listed.len() })
        .filter(|place| candidates.binary_search(place).is_err());

    for (turn, place) in candidates.iter().copied().chain(others).enumerate() {
        if turn >= candidates.len() && rules.unknown.len() == MAX_UNKNOWN {
            break;
        }
        let rule = &listed[place];
        let when = rule.when.iter().map(|condition| holds(condition, Pattern::guards));
        let unless = rule.unless.iter().map(|condition| not(holds(condition, Pattern::matches)));
        let by_paths = std::iter::once_with(|| {
            if rule.paths.is_empty() && rule.except.is_empty() {
                Some(true)
            } else {
                has_path(&|path| covers(rule, path))
            }
        });
        let applies = all(when.chain(unless).chain(by_paths));
        if applies == Some(false) {
            continue;
        }
        if applies == Some(true) {
            rules.checks.extend(&rule.required_checks);
        }
        let asked = if rule.from.is_empty() { Asked::Anyone } else { Asked::Named(&rule.from) };
        let checks = rule.required_checks.iter().map(|name| rollup.passed(name));
        match (applies, all([reviews.has(rule.min_approvals(), asked), Some(!rule.block), all(checks)])) {
            (_, Some(true)) => {}
            (Some(true), Some(false)) => rules.unmet.push(rule.name.0.to_string()),
            _ if rules.unknown.len() < MAX_UNKNOWN => rules.unknown.push(rule.name.0.to_string()),
            _ => {}
        }
    }
    rules
}

/// `except` frees paths, as `unless` does, so like a grant it covers only what it plainly says.
fn covers(rule: &Rule, path: &str) -> bool {
    (rule.paths.is_empty() || rule.paths.iter().any(|pattern| pattern.guards(path)))
        && !rule.except.iter().any(|pattern| pattern.matches(path))
}

/// An approval can lift a rule, so here `approver` holds only for one that is not stale or the author's own.
fn traits(facts: &Facts, pull: &Pull, policy: &Policy) -> Traits {
    let is_valid = |pull: &Pull, review: &Review| is_sound(flaw(review, pull, &policy.file.gate));
    of_pulls(facts, policy.scope_of(facts).as_deref(), &[pull], is_valid)
}
