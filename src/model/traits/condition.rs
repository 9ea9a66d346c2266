//! Conditions on traits, for waivers, filters and gate rules.

use compact_str::CompactString;

use super::tags::check_key;
use super::{BRIEF, NAMES, Traits};
use crate::de::read::{scalar, schema};
use crate::model::glob::{Clue, Wildcard};
use crate::model::maybe::{all, not};
use crate::model::text::{Key, Login, Token, not_among, quoted};

/// A trait whose value may have wildcards. Letter case does not count.
#[derive(Clone, Debug)]
pub(crate) struct TraitPattern {
    text: String,
    name: CompactString,
    value: Option<Wildcard>,
    /// A value that is no plain word may have been stored as one of these.
    hashes: Vec<CompactString>,
}

impl TraitPattern {
    /// The pattern for a trait as it is listed.
    pub fn exactly(listed: &str) -> Result<Self, String> {
        match listed.strip_suffix("/**").filter(|_| listed.starts_with("path=")) {
            // The folders below it match too, and each of those implies this one.
            Some(folder) => format!("{}/**", Wildcard::escape(folder)).parse(),
            None => Wildcard::escape(listed).parse(),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn matches_value(&self, value: &str) -> bool {
        let Some(wanted) = &self.value else { return false };
        let has_capitals = !value.is_ascii() || value.bytes().any(|byte| byte.is_ascii_uppercase());
        (if has_capitals { wanted.matches(&value.to_lowercase()) } else { wanted.matches(value) })
            || self.hashes.iter().any(|hash| hash == value)
    }

    /// What the lower-case text of traits has, unless this is known not to hold.
    pub fn clue(&self) -> Clue {
        let (name, start) = (&self.name, self.value.as_ref().map_or("", Wildcard::prefix));
        [format!("{name}={start}"), format!("{name}=#"), format!("{name}?")].into_iter().collect()
    }

    /// `None` if that cannot be known.
    pub fn holds(&self, traits: &Traits) -> Option<bool> {
        let found = match self.value {
            Some(_) => traits.values(&self.name).any(|value| self.matches_value(value)),
            None => traits.iter().any(|listed| listed == self.name),
        };
        if found {
            return Some(true);
        }
        // A wildcard cannot see into a value that was hashed.
        let has_wildcard = self.value.as_ref().is_some_and(|value| !value.is_literal());
        let is_hidden = has_wildcard
            && traits.values(&self.name).any(|value| value.len() == 17 && value.starts_with('#'));
        (!is_hidden && traits.doubted().all(|name| name != self.name && name != "*")).then_some(false)
    }
}

impl std::str::FromStr for TraitPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, value) = text.split_once('=').unwrap_or((text, ""));
        let (name, value) = (CompactString::from_str_to_lowercase(name.trim()), value.trim());
        match name.strip_prefix("tag.") {
            Some(key) => check_key(key)?,
            None if NAMES.contains(&&*name) => {}
            None => return Err(not_among("trait", &name, &[NAMES, &["tag.KEY"]].concat())),
        }
        if name == BRIEF {
            if text.contains('=') {
                return Err("`brief` has no value; write it alone".to_owned());
            }
            return Ok(Self { text: BRIEF.to_owned(), name, value: None, hashes: Vec::new() });
        }
        // The pointer to a whole value is empty.
        if value.is_empty() && !(name == "differs" && text.contains('=')) {
            return Err(format!(
                "{} has no value; write it as {name}=VALUE, or {name}=* for any",
                quoted(text)
            ));
        }
        let lower = value.to_lowercase();
        let is_login = matches!(&*name, "author" | "approver");
        if is_login && matches!(&*lower, "*[bot]" | "app/*") {
            return Err(
                "logins are kept without `[bot]` and `app/`, so this would match anyone; name the bot"
                    .to_owned(),
            );
        }
        let wildcard: Wildcard =
            if is_login { Login::bare(lower.trim_start_matches('@')) } else { &lower }.parse()?;
        let is_root_file = wildcard.is_literal() && !value.contains('/');
        if name == "path" && !is_root_file && value != "*" && !value.ends_with("/**") {
            return Err(format!(
                "{} is no folder; write it as path=src/**, or name a file at the root",
                quoted(value)
            ));
        }
        let hashes = [Token::new(value).as_str().into(), Key::new(value.into()).0];
        let hashes = hashes.into_iter().filter(|hash| hash.starts_with('#')).collect();
        Ok(Self { text: format!("{name}={value}"), name, value: Some(wildcard), hashes })
    }
}

impl PartialEq for TraitPattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl serde::Serialize for TraitPattern {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

scalar!(TraitPattern, "a trait such as base=main", |value| value.text()?.map(str::parse).transpose());
schema!(TraitPattern, { "type": "string", "examples": ["base=main", "tag.team=payments"] });

/// Every `when` must hold, and no `unless`.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Conditions {
    pub when: Vec<TraitPattern>,
    pub unless: Vec<TraitPattern>,
}

impl Conditions {
    pub fn is_empty(&self) -> bool {
        self.when.is_empty() && self.unless.is_empty()
    }

    pub fn patterns(&self) -> impl Iterator<Item = &TraitPattern> {
        self.when.iter().chain(&self.unless)
    }

    /// `None` if that turns on something that cannot be known.
    pub fn hold(&self, traits: &Traits) -> Option<bool> {
        let when = self.when.iter().map(|pattern| pattern.holds(traits));
        all(when.chain(self.unless.iter().map(|pattern| not(pattern.holds(traits)))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_cut_or_hashed_is_never_known_to_be_absent() {
        let mut traits = Traits::default();
        let many: Vec<_> = (0..100).map(|number| format!("n{number:03}")).collect();
        traits.add_all("check.failed", many.iter().map(String::as_str));
        traits.add("label", "Needs Review?");
        traits.add("label", "a\nauthor=x");
        traits.add("label", " wip ");
        traits.add("phase", Token::new("In Review").as_str());
        traits.add_paths(["src/a/b.rs", "README.md"]);
        for (pattern, expected) in [
            ("check.failed=n000", Some(true)),
            ("check.failed=n099", None),
            ("LABEL = needs rev*", Some(true)),
            ("label=needs", Some(false)),
            ("label=wip", Some(true)),
            ("author=x", Some(false)),
            ("phase=in review", Some(true)),
            ("phase=in*", None),
            ("path=src/**", Some(true)),
            ("path=**/a/**", Some(true)),
            ("path=src/b/**", Some(false)),
            ("path=readme.md", Some(true)),
            ("brief", Some(false)),
        ] {
            assert_eq!(pattern.parse::<TraitPattern>().unwrap().holds(&traits), expected, "{pattern}");
        }
    }

    #[test]
    fn what_two_sets_have_in_common_doubts_the_rest() {
        let common = Traits::from_stored("label=a\nlabel=b\nbase=x\n")
            .common(&Traits::from_stored("label=a\nbase=x\nrepo?\n"));
        assert_eq!(common.as_stored(), "label=a\nbase=x\nlabel?\nrepo?\n");
    }
}
