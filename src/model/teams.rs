//! Named groups of reviewers, from the policy or from a binding.

use std::collections::BTreeMap;

use serde::de::Error;
use serde::{Deserializer, Serialize};

use super::text::{Login, Token, quoted};
use crate::de::read::{Entries, Put, Read, refuse_wildcard, scalar, schema};
use crate::de::row::defaulted;

/// Each team's members are sorted.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Teams(BTreeMap<Token, Vec<Person>>);

impl Teams {
    pub fn defines(&self, team: &Token) -> bool {
        self.0.contains_key(team)
    }

    /// `None` if the team is not defined here.
    pub fn has_member(&self, team: &Token, login: &Login) -> Option<bool> {
        Some(self.0.get(team)?.binary_search_by(|member| member.0.cmp(login)).is_ok())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Token, &[Person])> {
        self.0.iter().map(|(team, members)| (team, members.as_slice()))
    }
}

/// A team's name, with or without its `@`.
fn team_name(text: &str) -> Token {
    Token::new(text.trim().trim_start_matches('@'))
}

impl Read for Teams {
    fn read_to<'de, D: Deserializer<'de>>(input: D, place: impl Put<Self>) -> Result<bool, D::Error> {
        let Some(Entries(entries)) = Entries::<Vec<Person>>::read(input)? else { return Ok(false) };
        let mut teams = BTreeMap::new();
        for (name, mut members) in entries {
            members.sort_unstable_by(|left, right| left.0.cmp(&right.0));
            refuse_wildcard(&name).map_err(D::Error::custom)?;
            let team = team_name(&name);
            if team.as_str().is_empty() || teams.insert(team, members).is_some() {
                let why = format!("{} is blank or there twice, letter case aside; rename it", quoted(&name));
                return Err(D::Error::custom(why));
            }
        }
        Ok(place.put_given(Some(Self(teams))))
    }
}

defaulted!(Teams);
schema!(Teams, {
    "type": ["object", "null"],
    "additionalProperties": { "type": ["array", "null"], "items": { "type": "string" } },
});

/// A login in a list of people. What could never match one is refused.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Person(pub Login);

impl Person {
    fn new(text: &str) -> Result<Self, String> {
        refuse_wildcard(text)?;
        let login = Login::new(text);
        if login.as_str().contains('/') {
            return Err(format!(
                "{} is a team, and only logins can stand here; list its members",
                quoted(text)
            ));
        }
        if login.as_str().is_empty() || text.trim().contains([' ', ',']) {
            return Err(format!("{} is not a login; give each its own quotes", quoted(text)));
        }
        Ok(Self(login))
    }
}

scalar!(Person, "a login", |value| value.text()?.map(Person::new).transpose());
schema!(Person, { "type": "string" });

pub(crate) fn is_among(login: &Login, people: &[Person]) -> bool {
    people.iter().any(|person| person.0 == *login)
}

/// Someone whose approval is asked for.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Approver {
    Person(Login),
    /// Its key, and its name as it is written.
    Team(Token, Box<str>),
}

impl std::fmt::Display for Approver {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Person(login) => f.write_str(login.as_str()),
            Self::Team(_, written) => f.write_str(written),
        }
    }
}

impl Serialize for Approver {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Approver {
    pub fn team(text: &str) -> Self {
        Self::Team(team_name(text), text.trim().to_lowercase().into())
    }

    /// `@team` or `login`.
    fn new(text: &str) -> Result<Self, String> {
        let Some(team) = text.trim().strip_prefix('@') else {
            let hint = if text.contains('/') { ", or write @ before it" } else { "" };
            return Person::new(text).map(|person| Self::Person(person.0)).map_err(|why| why + hint);
        };
        refuse_wildcard(text)?;
        if team.is_empty() || team.contains([',', '@']) {
            return Err(format!("{} is not a team; write each as \"@name\"", quoted(text)));
        }
        Ok(Self::team(text))
    }
}

scalar!(Approver, "a login or a @team", |value| value.text()?.map(Approver::new).transpose());
schema!(Approver, { "type": "string", "examples": ["@maintainers", "login"] });
