//! What a branch's rulesets and its classic protection ask of a pull. They add up, and the strictest wins.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::Repository;
use super::gh::{Gh, GhFailure};
use crate::model::text::quoted;

/// Rules that have no bearing on whether a pull may merge.
const HARMLESS: &[&str] = &["creation", "deletion", "non_fast_forward", "required_linear_history"];
/// Keys of which a classic protection has at least one.
const CLASSIC_KEYS: &[&str] = &[
    "required_pull_request_reviews",
    "required_status_checks",
    "required_conversation_resolution",
    "enforce_admins",
    "allow_force_pushes",
];

/// Settings, of a rule or of a classic protection, that have no such bearing either.
const HARMLESS_SETTINGS: &[&str] = &[
    "allow_deletions",
    "allow_force_pushes",
    "allow_fork_syncing",
    "automatic_copilot_code_review_enabled",
    "block_creations",
    "do_not_enforce_on_create",
    "enforce_admins",
    "required_linear_history",
];

const HOW_TO_SAVE: &str = "save what `gh api --paginate repos/OWNER/REPO/rules/branches/BRANCH` prints";

#[derive(Default)]
pub(crate) struct Protection {
    /// The branch, if it is known.
    pub branch: Option<String>,
    pub approvals: u64,
    pub dismisses_stale: bool,
    pub needs_code_owners: bool,
    pub resolves_threads: bool,
    pub is_strict: bool,
    pub checks: BTreeSet<String>,
    pub teams: Vec<RequiredTeam>,
    /// What a policy cannot express, or what was not seen.
    pub gaps: BTreeSet<String>,
    has_rulesets: bool,
    has_classic: bool,
}

/// An entry of `required_reviewers`.
#[derive(PartialEq)]
pub(crate) struct RequiredTeam {
    pub id: String,
    pub approvals: u64,
    pub patterns: Vec<String>,
}

impl Protection {
    /// That of the repository's default branch.
    pub fn fetch(gh: Gh, repository: &Repository) -> Result<Self> {
        let about = gh.get(&format!("repos/{repository}"))?;
        let branch = about["default_branch"].as_str().context("GitHub did not name its default branch")?;
        let encoded: String = branch.bytes().map(path_byte).collect();
        let mut protection = Self { branch: Some(branch.to_owned()), ..Self::default() };
        let rules = gh.list(&format!("repos/{repository}/rules/branches/{encoded}")).map(Value::from);
        let classic = gh.get(&format!("repos/{repository}/branches/{encoded}/protection"));
        for (what, answer) in
            [("rulesets", rules), ("classic protection, which only an admin may read,", classic)]
        {
            match answer {
                Ok(answer) => protection.add(&answer)?,
                Err(GhFailure::Refused { message, .. }) if is_unprotected(&message) => {}
                Err(refusal @ GhFailure::Refused { status: 403 | 404, .. }) => {
                    protection.gaps.insert(format!(
                        "the branch's {what} could not be read, and may ask for more ({refusal})"
                    ));
                }
                Err(failure) => return Err(failure.into()),
            }
        }
        Ok(protection)
    }

    /// Once every saved answer is added, notes the kind that was not among them.
    pub fn note_unseen(&mut self) -> Result<()> {
        let what = match (self.has_rulesets, self.has_classic) {
            (true, true) => return Ok(()),
            (true, false) => "classic protection",
            (false, true) => "rulesets",
            (false, false) => bail!("--rules has neither rules nor a protection; {HOW_TO_SAVE}"),
        };
        self.gaps.insert(format!("the branch's {what} may ask for more, and no answer about that was given"));
        Ok(())
    }

    /// Adds an answer of either kind, or a list of pages.
    pub fn add(&mut self, answer: &Value) -> Result<()> {
        if let Some(items) = answer.as_array() {
            self.has_rulesets |= items.is_empty();
            return items.iter().try_for_each(|item| self.add(item));
        }
        if let Some(kind) = answer["type"].as_str() {
            self.has_rulesets = true;
            self.add_rule(kind, &answer["parameters"])
        } else if CLASSIC_KEYS.iter().any(|key| answer.get(key).is_some()) {
            self.has_classic = true;
            self.add_classic(answer)
        } else if let Some(message) = answer["message"].as_str() {
            self.has_classic |= is_unprotected(message);
            if !is_unprotected(message) {
                self.gaps.insert(format!("one answer is a refusal by GitHub: {}", quoted(message)));
            }
            Ok(())
        } else {
            bail!("it is neither a branch's rules nor its protection; {HOW_TO_SAVE}")
        }
    }

    fn add_rule(&mut self, kind: &str, parameters: &Value) -> Result<()> {
        match kind {
            "pull_request" | "required_status_checks" if !parameters.is_object() => {
                bail!("a rule of type `{kind}` has no `parameters`; {HOW_TO_SAVE}")
            }
            "pull_request" => {
                let read @ [dismisses, owners, threads] = [
                    "dismiss_stale_reviews_on_push",
                    "require_code_owner_review",
                    "required_review_thread_resolution",
                ];
                self.add_reviews(parameters, dismisses, owners)?;
                self.resolves_threads |= flag(parameters, threads)?;
                self.note_others(parameters, &read);
                for entry in items(parameters, "required_reviewers")? {
                    let patterns = items(entry, "file_patterns")?.iter().filter_map(Value::as_str);
                    let team = RequiredTeam {
                        id: entry["reviewer"]["id"].to_string().replace('"', ""),
                        approvals: number(entry, "minimum_approvals")?,
                        patterns: patterns.map(str::to_owned).collect(),
                    };
                    if team.approvals > 0 && !self.teams.contains(&team) {
                        self.teams.push(team);
                    }
                }
            }
            "required_status_checks" => {
                let strict = "strict_required_status_checks_policy";
                self.is_strict |= flag(parameters, strict)?;
                self.note_others(parameters, &[strict]);
                self.add_checks(items(parameters, "required_status_checks")?)?;
            }
            _ if HARMLESS.contains(&kind) => {}
            _ => self.cannot_express(kind),
        }
        Ok(())
    }

    fn add_classic(&mut self, protection: &Value) -> Result<()> {
        let (reviews, checks) =
            (&protection["required_pull_request_reviews"], &protection["required_status_checks"]);
        let read @ [dismisses, owners] = ["dismiss_stale_reviews", "require_code_owner_reviews"];
        self.add_reviews(reviews, dismisses, owners)?;
        self.note_others(reviews, &read);
        self.is_strict |= flag(checks, "strict")?;
        self.add_checks(items(checks, "contexts")?)?;
        self.add_checks(items(checks, "checks")?)?;
        self.note_others(checks, &["strict"]);
        let threads = "required_conversation_resolution";
        self.resolves_threads |= flag(&protection[threads], "enabled")?;
        self.note_others(protection, &[threads]);
        if protection["restrictions"].is_object() {
            self.cannot_express("restrictions");
        }
        Ok(())
    }

    fn add_reviews(&mut self, reviews: &Value, dismiss_key: &str, owners_key: &str) -> Result<()> {
        self.approvals = self.approvals.max(number(reviews, "required_approving_review_count")?);
        self.dismisses_stale |= flag(reviews, dismiss_key)?;
        self.needs_code_owners |= flag(reviews, owners_key)?;
        Ok(())
    }

    fn add_checks(&mut self, checks: &[Value]) -> Result<()> {
        for check in checks {
            let name =
                check.as_str().or(check["context"].as_str()).context("a required check has no `context`")?;
            self.checks.insert(name.to_owned());
            if ["integration_id", "app_id"].iter().any(|key| check[key].as_u64().is_some()) {
                let gap = "GitHub takes some required checks from one app only (integration_id, app_id), and here any app's count";
                self.gaps.insert(gap.to_owned());
            }
        }
        Ok(())
    }

    /// Names each setting that is switched on and is not among those `read`, since GitHub keeps adding some.
    fn note_others(&mut self, settings: &Value, read: &[&str]) {
        for (key, value) in settings.as_object().into_iter().flatten() {
            let is_on = *value == true || value["enabled"] == true;
            if is_on && !read.contains(&key.as_str()) && !HARMLESS_SETTINGS.contains(&key.as_str()) {
                self.cannot_express(key);
            }
        }
    }

    fn cannot_express(&mut self, setting: &str) {
        self.gaps.insert(format!(
            "{} has no setting here, so GitHub may block a pull that is met",
            quoted(setting)
        ));
    }
}

fn is_unprotected(message: &str) -> bool {
    message.eq_ignore_ascii_case("Branch not protected")
}

/// A byte of a branch's name, in a URL.
fn path_byte(byte: u8) -> String {
    if byte.is_ascii_alphanumeric() || b"-_./".contains(&byte) {
        char::from(byte).into()
    } else {
        format!("%{byte:02X}")
    }
}

/// A field that is absent or null has its default. One of another type is an error.
fn field<'a, T: Default>(object: &'a Value, key: &str, read: fn(&'a Value) -> Option<T>) -> Result<T> {
    match &object[key] {
        Value::Null => Ok(T::default()),
        value => read(value).with_context(|| format!("`{key}` is not of the type that GitHub gives")),
    }
}

fn flag(object: &Value, key: &str) -> Result<bool> {
    field(object, key, Value::as_bool)
}

fn number(object: &Value, key: &str) -> Result<u64> {
    field(object, key, Value::as_u64)
}

fn items<'a>(object: &'a Value, key: &str) -> Result<&'a [Value]> {
    field(object, key, |value| value.as_array().map(Vec::as_slice))
}
