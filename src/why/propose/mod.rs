//! The edits that are worth trying for some divergences. Only a trial says whether one helps.

mod durations;
mod gate;
mod grants;

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::case::{Case, first};
use super::edit::{Edit, Operation, PolicyDraft, Setting};
use super::group::Group;
use crate::compare::Direction;
use crate::model::text::Token;
use crate::model::traits::{Conditions, TraitPattern};
use crate::policy::answer::Answer;

/// How many cases of each side are looked at.
const LOOKED_AT: usize = 100;
/// How many values of one kind, such as labels, are proposed.
const VALUES: usize = 3;

pub(super) struct Suspects<'a> {
    pub group: &'a Group<'a>,
    pub diverging: &'a [&'a Case],
    pub agreeing: &'a [&'a Case],
    /// The traits that mark them, if those are known.
    pub conditions: &'a Conditions,
}

/// Where two do equally well, the earlier is the plainer or the narrower one.
pub(super) fn edits(suspects: &Suspects<'_>, draft: &PolicyDraft) -> Vec<Edit> {
    let edits = match suspects.group.answer {
        _ if suspects.group.direction == Direction::Error => Vec::new(),
        Some(Answer::Gate) => gate::edits(suspects, draft),
        Some(Answer::Decision) => gate::decide_list(suspects, draft),
        Some(Answer::Worker) => durations::heartbeat_timeout(suspects, draft).into_iter().collect(),
        Some(Answer::Liveness) => active_phases(suspects, draft)
            .into_iter()
            .chain(durations::heartbeat_timeout(suspects, draft))
            .collect(),
        Some(Answer::Stuck) => durations::stuck_after(suspects),
        Some(Answer::Boundary) => grants::edits(suspects, draft),
        Some(Answer::Ready) | None => Vec::new(),
    };
    edits.into_iter().collect::<indexmap::IndexSet<_>>().into_iter().collect()
}

/// Says that the group's old word agrees with its new answer.
pub(super) fn meaning(group: &Group<'_>, draft: &PolicyDraft) -> Option<Edit> {
    let surface = draft.policy.surface(group.surface)?;
    let all =
        surface.means.iter().map(|meaning| (meaning.word.to_string(), Json::from(&meaning.agrees_with[..])));
    let means = Setting::new(&["surfaces", group.surface], "means").or(Json::Object(all.collect()));
    Some(means.within(super::case::word(&group.old)).loosen(Operation::Add(group.new.to_string())))
}

fn active_phases(suspects: &Suspects<'_>, draft: &PolicyDraft) -> Vec<Edit> {
    let active: Vec<_> = draft.policy.file.liveness.active_phases().collect();
    let setting = Setting::new(&["liveness"], "active_phases").or(active.into());
    let written = draft.list(&setting);
    let edit = |phase: String| match &*suspects.group.new {
        "idle" => {
            let spelled = written.iter().find(|it| Token::new(it).as_str() == phase);
            Some(setting.loosen(Operation::Remove(spelled.map_or(phase, |it| (*it).to_owned()))))
        }
        "quiet" => Some(setting.tighten(Operation::Add(phase))),
        _ => None,
    };
    suspects.having("phase").into_iter().filter_map(edit).collect()
}

impl Suspects<'_> {
    /// The values of a trait that are commonest among the diverging bindings, against the agreeing ones.
    fn having(&self, name: &str) -> Vec<String> {
        let mut values = named(&self.conditions.when, name);
        if values.is_empty() {
            values = typical(self.diverging, self.agreeing, |case| values_of(case, name));
        }
        values
    }

    /// Those that are commoner among the agreeing bindings.
    fn lacking(&self, values: impl Fn(&Case) -> Vec<String>) -> Vec<String> {
        let alike = self.agreeing.iter().copied().filter(|case| self.is_alike(case));
        typical(&alike.take(LOOKED_AT).collect::<Vec<_>>(), self.diverging, values)
    }

    /// Whether it has the traits that the diverging bindings have, whatever it lacks.
    fn is_alike(&self, case: &Case) -> bool {
        self.conditions.when.iter().all(|pattern| pattern.holds(&case.traits) == Some(true))
    }

    /// Whether the trait holds, or does not, for any diverging binding.
    fn any(&self, text: &str, holds: bool) -> bool {
        let pattern = TraitPattern::exactly(text);
        pattern.is_ok_and(|it| {
            first(self.diverging, LOOKED_AT).iter().any(|case| it.holds(&case.traits) == Some(holds))
        })
    }
}

fn values_of(case: &Case, name: &str) -> Vec<String> {
    case.traits.values(name).map(str::to_owned).collect()
}

/// The values that these patterns give for a name, unless they need escapes.
fn named(patterns: &[TraitPattern], name: &str) -> Vec<String> {
    let values = patterns.iter().filter_map(|pattern| pattern.as_str().strip_prefix(name)?.strip_prefix('='));
    values.filter(|value| !value.contains('\\')).map(str::to_owned).collect()
}

/// The few values whose share in `cases` is furthest above their share in `others`.
fn typical(cases: &[&Case], others: &[&Case], values: impl Fn(&Case) -> Vec<String>) -> Vec<String> {
    let mut shares = BTreeMap::<String, [f64; 2]>::new();
    for (side, cases) in [first(cases, LOOKED_AT), first(others, LOOKED_AT)].into_iter().enumerate() {
        for value in
            cases.iter().flat_map(|case| values(case).into_iter().collect::<std::collections::BTreeSet<_>>())
        {
            shares.entry(value).or_default()[side] += 1.0 / cases.len() as f64;
        }
    }
    let mut shares: Vec<_> = shares.into_iter().filter(|(_, [own, _])| *own > 0.0).collect();
    // Of two folders that do as well, the deeper is the narrower.
    shares.sort_by_key(|(value, [own, other])| {
        (((other - own) * 1e6).round() as i64, std::cmp::Reverse(value.matches('/').count()))
    });
    shares.into_iter().take(VALUES).map(|(value, _)| value).collect()
}
