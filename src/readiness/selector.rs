//! Which divergences a waiver or a resolution is about.

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};

use crate::assessment::boundary::Cause;
use crate::assessment::gate::Missing;
use crate::compare::difference::{Difference, ValueChange};
use crate::compare::evidence::{ClassKey, OVERFLOW};
use crate::compare::sightings::{Part, Sightings};
use crate::compare::value::is_general;
use crate::model::glob::Wildcard;
use crate::model::legacy::with_reason;
use crate::model::text::{is_unprintable, quoted, same_name, shell_word};
use crate::model::traits::Conditions;
use crate::policy::answer::Answer;
use crate::policy::surface::Surface;

/// A divergence, or several that were folded into one.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub class: &'a ClassKey,
    /// `None` if it is no longer known.
    pub binding: Option<&'a str>,
    pub old: &'a str,
    pub new: &'a str,
    pub sightings: &'a Sightings,
}

impl<'a> Subject<'a> {
    /// For a part about failed or pending checks, those checks: each needs a waiver. `None` stands for any that are not
    /// listed, or for a part of another kind.
    pub fn checks(&self, part: &Part) -> SmallVec<[Option<&'a str>; 2]> {
        let Some(name) = check_trait(part) else { return smallvec![None] };
        let sets = self.sightings.traits.iter();
        let mut checks: SmallVec<_> = sets.clone().flat_map(|traits| traits.values(name)).map(Some).collect();
        if checks.is_empty() || sets.flat_map(|traits| traits.doubted()).any(|it| it == name || it == "*") {
            checks.push(None);
        }
        checks.sort_unstable();
        checks.dedup();
        checks
    }
}

const FAILED_CHECK: &str = "check.failed";
const PENDING_CHECK: &str = "check.pending";

/// The trait that names the checks behind a reason.
pub(crate) fn check_trait(part: &Part) -> Option<&'static str> {
    match part {
        Part::Reason(code) if code == Missing::ChecksFailed.as_str() => Some(FAILED_CHECK),
        Part::Reason(code) if code == Missing::ChecksPending.as_str() => Some(PENDING_CHECK),
        _ => None,
    }
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Selector {
    pub surface: CompactString,
    pub old: Wildcard,
    pub new: Wildcard,
    #[serde(flatten)]
    pub narrowing: Narrowing,
}

/// What makes a ruling cover less than all divergences with its answers. The log stores it as JSON.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Narrowing {
    #[serde(flatten)]
    pub conditions: Conditions,
    pub binding: Option<Wildcard>,
    /// Any of these.
    pub differs: Vec<PointerPattern>,
    pub change: Vec<ValueChange>,
}

impl Narrowing {
    pub fn is_empty(&self) -> bool {
        let any_binding = self.binding.as_ref().is_none_or(|glob| glob.as_str().trim_matches('*').is_empty());
        any_binding && self.conditions.is_empty() && self.differs.is_empty() && self.change.is_empty()
    }

    /// Whether it narrows by nothing but the new answer, as `--new` does.
    pub fn goes_by_answers_alone(&self) -> bool {
        let Self { conditions, binding, differs, change } = self;
        binding.as_ref().is_none_or(|glob| glob.as_str().trim_matches(['*', '?']).is_empty())
            && conditions.patterns().all(|pattern| matches!(pattern.name(), "gate" | "boundary"))
            && differs.is_empty()
            && change.is_empty()
    }

    /// False if `when` names other parts of this kind, and not this one. With `--differs` or `--change`, the trait of
    /// that name is only a condition.
    fn means(&self, part: &Part) -> bool {
        let allows = |name: &str, value: &str| self.allows(name, Some(value));
        match part {
            Part::Reason(code) if Missing::WORDS.contains(&code.as_str()) => {
                let is_for_a_check = !self.names("missing") && self.names_a_check();
                if is_for_a_check { check_trait(part).is_some() } else { allows("missing", code) }
            }
            Part::Reason(code) if Cause::WORDS.contains(&code.as_str()) => allows("breach", code),
            Part::Difference(it) => {
                (!self.differs.is_empty() || allows("differs", &it.pointer))
                    && (!self.change.is_empty() || allows("change", it.change.as_str()))
            }
            _ => true,
        }
    }

    fn names(&self, name: &str) -> bool {
        self.conditions.when.iter().any(|pattern| pattern.name() == name)
    }

    fn names_a_check(&self) -> bool {
        self.names(FAILED_CHECK) || self.names(PENDING_CHECK)
    }

    /// False if `when` names a failed or pending check, and not this one by this trait.
    fn means_check(&self, name: &str, check: Option<&str>) -> bool {
        !self.names_a_check() || (self.names(name) && self.allows(name, check))
    }

    /// False if `when` gives other values of this trait, and not this one. Only `*` stands for one that is not known.
    fn allows(&self, name: &str, value: Option<&str>) -> bool {
        let mut named = self.conditions.when.iter().filter(|pattern| pattern.name() == name).peekable();
        named.peek().is_none()
            || named.any(|it| value.map_or(it.as_str().ends_with("=*"), |value| it.matches_value(value)))
    }

    /// Whether it names this binding, and its conditions held at every sighting.
    fn admits(&self, binding: Option<&str>, sightings: &Sightings) -> bool {
        self.binding.as_ref().is_none_or(|glob| binding.is_some_and(|id| glob.matches(id)))
            && sightings.always(&self.conditions)
    }

    pub fn covers(&self, part: &Part) -> bool {
        let Part::Difference(Difference { pointer, change }) = part else {
            return self.differs.is_empty() && self.change.is_empty();
        };
        (self.differs.is_empty() || self.differs.iter().any(|pattern| matches_pointer(&pattern.0, pointer)))
            && (self.change.is_empty() || self.change.contains(change))
    }

    /// As a command's options.
    pub fn options(&self) -> Vec<String> {
        let Conditions { when, unless } = &self.conditions;
        let binding = self.binding.iter().map(|glob| option("binding", glob.as_str()));
        binding
            .chain(when.iter().map(|pattern| option("when", pattern.as_str())))
            .chain(unless.iter().map(|pattern| option("unless", pattern.as_str())))
            .chain(self.differs.iter().map(|pattern| option("differs", &pattern.0)))
            .chain(self.change.iter().map(|change| option("change", change.as_str())))
            .collect()
    }
}

impl Selector {
    /// Tests all but `new`, `differs` and `change`. [`Self::covers`] tests those for each part.
    pub fn applies(&self, subject: Subject<'_>) -> bool {
        same_name(&self.surface, &subject.class.surface)
            && matches_answer(&self.old, subject.old, &subject.class.old)
            && self.narrowing.admits(subject.binding, subject.sightings)
    }

    /// `check` is one of [`Subject::checks`].
    pub fn covers(&self, subject: Subject<'_>, part: &Part, check: Option<&str>) -> bool {
        let matches_new = match part {
            Part::Reason(code) if subject.new != OVERFLOW => {
                self.new.matches(&with_reason(subject.new.split(':').next().unwrap_or_default(), code))
            }
            _ => matches_answer(&self.new, subject.new, &subject.class.new),
        };
        let names_reason = matches!(part, Part::Reason(_))
            && self.new.as_str().split_once(':').is_some_and(|(_, reason)| reason != "*");
        matches_new
            && self.narrowing.covers(part)
            && (names_reason || self.narrowing.means(part))
            && check_trait(part).is_none_or(|name| self.narrowing.means_check(name, check))
    }

    /// For a resolution, whose `new` is the answer as it is listed, whatever further reasons it had.
    pub fn selects(&self, subject: Subject<'_>) -> bool {
        matches_answer(&self.new, subject.new, &subject.class.new)
            && subject.sightings.parts.iter().all(|part| self.narrowing.covers(part))
            && self.applies(subject)
    }

    /// Whether it could cover a divergence in which the new answer lets through what the old one refused.
    pub fn could_cover_looser(&self, surface: &Surface) -> bool {
        let Some(answer) = surface.answer.filter(|answer| answer.permits()) else { return false };
        let words = answer.words();
        let unscoped = (answer == Answer::Boundary).then_some(&"none");
        let mut loose_words = words[..words.len() - 1].iter().chain(unscoped);
        // An old answer that is pinned to one word is harmless if that is an error, or the loosest answer.
        let prefix = self.old.prefix();
        let word = prefix.split(':').next().unwrap_or_default();
        let is_pinned = self.old.is_literal() || prefix.contains(':') || prefix == "error";
        let meaning = surface.means.iter().find(|meaning| meaning.word == word);
        let is_harmless = word == "error" || meaning.is_some_and(|meaning| meaning.agrees_with == words[..1]);
        !(is_pinned && is_harmless) && loose_words.any(|word| self.new.matches(word))
    }

    /// The options that select a class.
    pub fn options_for(class: &ClassKey) -> String {
        let surface = option("surface", &class.surface);
        if class.is_overflow() {
            return format!("{surface} --all");
        }
        let mut options = vec![surface, exactly("old", &class.old), exactly("new", &class.new)];
        if !class.how_it_differs().is_empty() {
            options.extend(Narrowing::to(&class.differs).options());
        }
        options.join(" ")
    }
}

impl Narrowing {
    /// To these pointers and kinds of change.
    pub fn to(differences: &[Difference]) -> Self {
        let pointers: std::collections::BTreeSet<_> =
            differences.iter().map(|it| PointerPattern(it.pointer.to_string())).collect();
        let changes: std::collections::BTreeSet<_> = differences.iter().map(|it| it.change).collect();
        Self {
            differs: pointers.into_iter().collect(),
            change: changes.into_iter().collect(),
            ..Self::default()
        }
    }
}

/// A glob may name a row's value or its class's kind of value. Anything may be in the overflow class.
fn matches_answer(glob: &Wildcard, in_row: &str, in_class: &str) -> bool {
    glob.as_str() == "*"
        || [in_row, in_class].iter().any(|answer| *answer != OVERFLOW && glob.matches(answer))
}

/// A JSON pointer in which `*` is any one step, and a last `**` is any number of them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct PointerPattern(String);

/// Matches a pointer against the text of a [`PointerPattern`].
pub(crate) fn matches_pointer(pattern: &str, pointer: &str) -> bool {
    let mut steps = pointer.split('/');
    for wanted in pattern.split('/') {
        if wanted == "**" {
            return true;
        }
        if steps.next().is_none_or(|step| wanted != "*" && wanted != step) {
            return false;
        }
    }
    steps.next().is_none()
}

impl std::str::FromStr for PointerPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_place = |step: &str| !step.is_empty() && step.bytes().all(|byte| byte.is_ascii_digit());
        if !(text.is_empty() || text.starts_with('/')) {
            Err(format!(
                "{} is not a JSON pointer; write it as /items/*/price, or as '' for the whole value",
                quoted(text)
            ))
        } else if text.split('/').any(is_place) {
            Err(format!("{} has a place in a list; write * in place of the number", quoted(text)))
        } else if text.contains("/**/") {
            Err(format!("{} has ** before its end; write * for each step", quoted(text)))
        } else if !is_general(text.strip_suffix("/**").unwrap_or(text)) {
            Err(format!("{} has a step that is no field's name; write * in place of an id", quoted(text)))
        } else {
            Ok(Self(text.to_owned()))
        }
    }
}

/// An option whose glob matches this text. A character that cannot be printed, and so not pasted, becomes `?`.
pub(crate) fn exactly(name: &str, text: &str) -> String {
    option(name, &Wildcard::escape(text).replace(is_unprintable, "?"))
}

/// An option and its value, for a command that is printed.
pub(crate) fn option(name: &str, value: &str) -> String {
    format!("--{name}{}{}", if value.starts_with('-') { '=' } else { ' ' }, shell_word(value))
}
