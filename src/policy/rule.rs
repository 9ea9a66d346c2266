//! A `[[gate.rules]]` entry: which pulls it applies to, and what they need.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::Invalid;
use super::gate::CheckName;
use crate::de::derived::{one_or_more, read_requiring, required};
use crate::de::read::{Put, Read, scalar, schema};
use crate::de::row::Field;
use crate::model::glob::{Clue, Pattern};
use crate::model::teams::Approver;
use crate::model::text::{Id, quoted, same_name};
use crate::model::traits::TraitPattern;

/// The traits, besides tags, that are known before the gate is.
const FACT_TRAITS: &[&str] =
    &["phase", "label", "author", "approver", "base", "repo", "path", "role", "group", "layer"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(crate) struct Rule {
    /// How `unmet_rules` names it.
    #[serde(deserialize_with = "required")]
    pub name: Id,
    /// It applies if a changed path matches one of these. Without them, it applies to every pull.
    #[serde(default, deserialize_with = "one_or_more", skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<Pattern>,
    /// Paths that do not make it apply.
    #[serde(default, deserialize_with = "Field::read", skip_serializing_if = "Vec::is_empty")]
    pub except: Vec<Pattern>,
    /// It applies only if all of these traits hold.
    #[serde(default, deserialize_with = "Field::read", skip_serializing_if = "Vec::is_empty")]
    pub when: Vec<Condition>,
    /// It does not apply if one of these traits holds.
    #[serde(default, deserialize_with = "Field::read", skip_serializing_if = "Vec::is_empty")]
    pub unless: Vec<Condition>,
    /// The approvals that it needs. Default 1 with `from`, and 0 without.
    #[serde(default, deserialize_with = "Field::read", skip_serializing_if = "Option::is_none")]
    pub min_approvals: Option<u64>,
    /// The logins and @teams whose approvals count for it, with or without write access.
    #[serde(default, deserialize_with = "one_or_more", skip_serializing_if = "Vec::is_empty")]
    pub from: Vec<Approver>,
    /// Checks that must have passed. `*` is any text.
    #[serde(default, deserialize_with = "Field::read", skip_serializing_if = "Vec::is_empty")]
    pub required_checks: Vec<CheckName>,
    /// No pull that it applies to may merge.
    #[serde(default, deserialize_with = "Field::read")]
    pub block: bool,
}

impl Read for Rule {
    fn read_to<'de, D: Deserializer<'de>>(input: D, place: impl Put<Self>) -> Result<bool, D::Error> {
        Ok(place.put_given(read_requiring(input, "give each rule a `name`")?))
    }
}

impl Rule {
    pub fn min_approvals(&self) -> u64 {
        self.min_approvals.unwrap_or(u64::from(!self.from.is_empty()))
    }

    pub fn reads_traits(&self) -> bool {
        self.when.iter().chain(&self.unless).any(|condition| matches!(condition, Condition::Trait(_)))
    }

    /// For each way in which it can apply, the texts that a pull's paths or traits then have.
    pub(super) fn clues(&self) -> Vec<Vec<Clue>> {
        let mut ways: Vec<_> = self.paths.iter().flat_map(Pattern::clues).collect();
        let mut of_traits = Vec::new();
        for condition in &self.when {
            match condition {
                Condition::Trait(pattern) => of_traits.push(pattern.clue()),
                Condition::Path(pattern) if ways.is_empty() => ways = pattern.clues(),
                Condition::Path(_) => {}
            }
        }
        if ways.is_empty() {
            ways.push(Vec::new());
        }
        for way in &mut ways {
            way.extend(of_traits.iter().cloned());
        }
        ways
    }
}

/// What a rule can depend on.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Condition {
    Trait(TraitPattern),
    /// `path=PATTERN`. It is matched against the paths themselves, since the trait has only some of their folders.
    Path(Pattern),
}

impl Condition {
    fn new(text: &str) -> Result<Self, String> {
        let (name, value) = text.split_once('=').unwrap_or((text, ""));
        let value = value.trim();
        if same_name(name.trim(), "path") {
            return Pattern::new(value).map(Self::Path);
        }
        let pattern: TraitPattern = text.parse()?;
        let name = pattern.name();
        if !(FACT_TRAITS.contains(&name) || name.starts_with("tag.")) {
            return Err(format!(
                "a rule cannot depend on `{name}`, which is not known before the gate is; use one of: {}, tag.KEY",
                FACT_TRAITS.join(", ")
            ));
        }
        match slip(name, value) {
            Some(why) => Err(format!("{} {why}", quoted(text))),
            None => Ok(Self::Trait(pattern)),
        }
    }
}

/// Why a value would match no pull, and so switch its rule off unnoticed. A label or a tag may be any text.
fn slip(name: &str, value: &str) -> Option<&'static str> {
    let is_login = matches!(name, "author" | "approver");
    let is_plain_name = is_login || matches!(name, "base" | "repo");
    if is_login && value.starts_with('@') {
        Some("names a team, and only a login can stand here; write it without @")
    } else if name == "base" && value.starts_with("refs/heads/") {
        Some("names a ref; write the branch's name alone")
    } else if is_plain_name && value.starts_with('!') {
        Some("is negated; move it between `when` and `unless` instead")
    } else if is_plain_name && value.trim_end_matches("[bot]").contains(['{', '[', '|', ',']) {
        Some("takes one value, in which only * and ? are wildcards; write a rule for each")
    } else {
        None
    }
}

impl std::fmt::Display for Condition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Trait(pattern) => f.write_str(pattern.as_str()),
            Self::Path(pattern) => write!(f, "path={}", pattern.as_str()),
        }
    }
}

impl Serialize for Condition {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

scalar!(Condition, "a trait such as base=main", |value| value.text()?.map(Condition::new).transpose());
schema!(Condition, { "type": "string", "examples": ["base=main", "tag.team=payments"] });

pub(super) fn check(rules: &[Rule]) -> Result<(), Invalid> {
    let mut names = std::collections::HashSet::new();
    for (place, rule) in rules.iter().enumerate() {
        let refuse = |key, why| Err(Invalid::at(&["gate", "rules", &format!("[{place}]"), key], why));
        if !names.insert(rule.name.0.to_lowercase()) {
            return refuse("name", format!("another rule is named {}; rename one", quoted(&rule.name.0)));
        }
        let are_people = rule.from.iter().all(|approver| matches!(approver, Approver::Person(_)));
        if are_people && (1..rule.min_approvals()).contains(&(rule.from.len() as u64)) {
            return refuse(
                "min_approvals",
                "is more than the people in `from`; lower it, or name more".to_owned(),
            );
        }
    }
    Ok(())
}
