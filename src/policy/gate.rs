//! The `[gate]` table. Its doc comments become the JSON Schema's descriptions.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::Invalid;
use super::codeowners::CodeOwnersFile;
use super::rule::Rule;
use crate::de::derived::{one_or_more, read_requiring, required};
use crate::de::read::{Literal, Put, Read, scalar, schema};
use crate::de::row::{Field, defaulted, row};
use crate::de::words::words;
use crate::model::glob::{Pattern, Shortlist, Wildcard};
use crate::model::teams::{Approver, Person, Teams};
use crate::model::text::{Id, Login, Token, quoted};

row! {
    pub(crate) struct GateRules: Strict {
        /// Approving reviews that a pull needs. Default 1.
        min_approvals: Option<u64>,
        /// Whether an approval of an older head counts. Default `dismiss`.
        stale_approvals: Option<StaleApprovals>,
        /// Whose reviews count. Default `writers`.
        reviewers: Option<Reviewers>,
        /// Which checks count. Default `all`.
        checks: Option<CountedChecks>,
        /// Checks that must have reported. `*` is any text.
        required_checks: Vec<CheckName>,
        /// Checks that are left out, such as the gate's own. `*` is any text.
        ignored_checks: Vec<CheckName>,
        required_labels: Vec<Literal<Token>>,
        blocking_labels: Vec<Literal<Token>>,
        /// A pull must not be behind its base.
        up_to_date: bool,
        /// Every review thread must be resolved.
        resolve_threads: bool,
        /// A CODEOWNERS file, from the policy's folder. Each changed path needs one of its owners' approval.
        codeowners: Option<CodeOwnersFile>,
        /// Logins whose approving review is the user's approval.
        owners: Vec<Person>,
        /// Logins, such as review bots, that count without write access.
        trusted_reviewers: Vec<Person>,
        /// Paths that need owner review, and who decides.
        decide: Vec<DecideEntry>,
        /// What some pulls need besides.
        rules: Vec<Rule>,
    }
}

defaulted!(GateRules);

impl GateRules {
    pub fn min_approvals(&self) -> u64 {
        self.min_approvals.unwrap_or(1)
    }

    pub fn dismisses_stale(&self) -> bool {
        self.stale_approvals != Some(StaleApprovals::Keep)
    }

    pub fn counts_anyone(&self) -> bool {
        self.reviewers == Some(Reviewers::Anyone)
    }

    pub fn counts_all_checks(&self) -> bool {
        self.checks != Some(CountedChecks::Required)
    }
}

/// Refuses a team's name in the place of a login. It would let in whoever has that login, write access or not.
pub(super) fn check_logins(gate: &GateRules, teams: &Teams) -> Result<(), Invalid> {
    let check = |keys: &[&str], login: &Login, advice: &str| {
        if teams.has_member(&Token::new(login.as_str()), login) != Some(false) {
            return Ok(());
        }
        let why = format!("{} is a team, and here it would be a login; {advice}", quoted(login.as_str()));
        Err(Invalid::at(keys, why))
    };
    let of_gate =
        [(["gate", "owners"], &*gate.owners), (["gate", "trusted_reviewers"], &*gate.trusted_reviewers)];
    let of_teams = teams.iter().map(|(team, members)| (["teams", team.as_str()], members));
    for (keys, people) in of_teams.chain(of_gate) {
        for person in people {
            check(&keys, &person.0, "list its members")?;
        }
    }
    for (place, rule) in gate.rules.iter().enumerate() {
        for approver in &rule.from {
            if let Approver::Person(login) = approver {
                check(&["gate", "rules", &format!("[{place}]"), "from"], login, "write @ before it")?;
            }
        }
    }
    Ok(())
}

words! {
    pub(crate) enum StaleApprovals { Dismiss = "dismiss", Keep = "keep", }
}

words! {
    pub(crate) enum Reviewers { Writers = "writers", Anyone = "anyone", }
}

words! {
    pub(crate) enum CountedChecks { All = "all", Required = "required", }
}

/// A check's name, in which `*` is any text and `\*` a star.
#[derive(Clone, Debug)]
pub(crate) struct CheckName {
    name: Id,
    wildcard: Wildcard,
}

impl CheckName {
    fn new(name: Id) -> Result<Self, String> {
        Ok(Self { wildcard: name.0.replace('?', r"\?").parse()?, name })
    }

    /// How the policy names this one check.
    pub fn escape(name: &str) -> String {
        name.replace('\\', r"\\").replace('*', r"\*")
    }

    pub fn as_str(&self) -> &str {
        &self.name.0
    }

    pub fn matches(&self, name: &str) -> bool {
        self.wildcard.matches(name)
    }
}

impl PartialEq for CheckName {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Serialize for CheckName {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.name.serialize(serializer)
    }
}

scalar!(CheckName, "a check's name", |value| value
    .id()?
    .map(|name| CheckName::new(Id::new(&name)?))
    .transpose());
schema!(CheckName, { "type": ["string", "integer"], "examples": ["test", "lint (*)"] });

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(crate) struct DecideEntry {
    #[serde(default, deserialize_with = "Field::read", skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(deserialize_with = "one_or_more")]
    pub paths: Vec<Pattern>,
    #[serde(deserialize_with = "required")]
    pub decide: Decider,
}

impl Read for DecideEntry {
    fn read_to<'de, D: Deserializer<'de>>(input: D, place: impl Put<Self>) -> Result<bool, D::Error> {
        let advice = "an entry needs `paths`, and `decide` set to \"project\" or \"user\"";
        Ok(place.put_given(read_requiring(input, advice)?))
    }
}

words! {
    /// Who must approve a pull that needs owner review.
    pub enum Decider {
        /// The project may approve it by itself.
        Project = "project",
        /// Only the user may.
        User = "user",
    }
}

/// Finds the few decide entries and rules that may apply to a pull.
#[derive(Debug, Default)]
pub(crate) struct GateIndex {
    /// Finds places in `patterns`.
    pub decide: Shortlist,
    /// Each pattern of the decide list: its entry, and its place there.
    pub patterns: Vec<(usize, usize)>,
    pub rules: Shortlist,
    /// Whether any rule depends on a trait.
    pub reads_traits: bool,
}

impl GateIndex {
    pub fn new(gate: &GateRules) -> Self {
        let entries = gate.decide.iter().enumerate();
        let patterns: Vec<_> = entries
            .flat_map(|(entry, listed)| (0..listed.paths.len()).map(move |place| (entry, place)))
            .collect();
        Self {
            decide: Shortlist::new(
                patterns.iter().map(|(entry, place)| gate.decide[*entry].paths[*place].clues()),
            ),
            patterns,
            rules: Shortlist::new(gate.rules.iter().map(Rule::clues)),
            reads_traits: gate.rules.iter().any(Rule::reads_traits),
        }
    }
}
