//! The only two ways in which a scope can allow a change to git's own files.

use compact_str::CompactString;
use serde::Serialize;

use super::text::quoted;
use crate::de::read::{scalar, schema};

/// A key of git's configuration, such as `core.hooksPath`. A `*` in the middle stands for any subsection.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(transparent)]
pub(crate) struct ConfigKey(CompactString);

impl ConfigKey {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// As in git, letter case matters only in the subsection.
    pub fn matches(&self, key: &str) -> bool {
        parts(&self.0).zip(parts(key)).is_some_and(|(granted, key)| {
            granted.section.eq_ignore_ascii_case(key.section)
                && granted.name.eq_ignore_ascii_case(key.name)
                && (granted.subsection == key.subsection
                    || (granted.subsection == Some("*") && key.subsection.is_some()))
        })
    }
}

/// Whether there are changed keys, and each has a grant.
pub(crate) fn allows_all(grants: &[ConfigKey], keys: &[impl AsRef<str>]) -> bool {
    !keys.is_empty() && keys.iter().all(|key| grants.iter().any(|grant| grant.matches(key.as_ref())))
}

struct KeyParts<'a> {
    section: &'a str,
    subsection: Option<&'a str>,
    name: &'a str,
}

fn parts(key: &str) -> Option<KeyParts<'_>> {
    let (section, rest) = key.split_once('.')?;
    let (subsection, name) =
        rest.rsplit_once('.').map_or((None, rest), |(middle, name)| (Some(middle), name));
    Some(KeyParts { section, subsection, name })
}

fn is_word(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

impl std::str::FromStr for ConfigKey {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if !parts(text).is_some_and(|key| is_word(key.section) && is_word(key.name)) {
            return Err(format!(
                "{} is not one git setting; write a key such as core.hooksPath",
                quoted(text)
            ));
        }
        // An address may hold a password, so it is never kept with a changed key.
        if text.contains([':', '@']) {
            return Err(
                "a git setting has an address in it; write * in its place, as in url.*.insteadOf".into()
            );
        }
        Ok(Self(text.into()))
    }
}

/// The name of a hook, such as `pre-commit`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(transparent)]
pub(crate) struct HookName(CompactString);

impl HookName {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// `path` starts in the git folder, where `core.hooksPath` may name any folder that git has no other use for.
    pub fn matches(&self, path: &str) -> bool {
        const OTHER_FOLDERS: [&str; 7] = ["..", "info", "logs", "modules", "objects", "refs", "worktrees"];
        path.split_once('/').is_some_and(|(folder, _)| !OTHER_FOLDERS.contains(&folder))
            && path.rsplit('/').next() == Some(&self.0)
    }
}

impl std::str::FromStr for HookName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.split(['.', '_']).all(is_word) {
            return Ok(Self(text.into()));
        }
        Err(format!("{} is not the name of one hook; write a name such as pre-commit", quoted(text)))
    }
}

scalar!(ConfigKey, "a git setting such as core.hooksPath", |value| value.text()?.map(str::parse).transpose());
scalar!(HookName, "a hook such as pre-commit", |value| value.text()?.map(str::parse).transpose());
schema!(ConfigKey, { "type": "string", "minLength": 3 });
schema!(HookName, { "type": "string", "minLength": 1 });

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_allows_just_itself() {
        for (grant, key, expected) in [
            ("core.hooksPath", "core.hookspath", true),
            ("core.hooksPath", "core.x.hookspath", false),
            ("core.hooksPath", "core.fsmonitor", false),
            ("remote.origin.url", "remote.Origin.url", false),
            ("submodule.*.url", "submodule.a.b.url", true),
            ("submodule.*.url", "submodule.url", false),
            ("submodule.*.url", "submodule.a.update", false),
        ] {
            assert_eq!(grant.parse::<ConfigKey>().unwrap().matches(key), expected, "{grant} on {key}");
        }
        for text in ["core", "core.*", "*.x", "core.a=b", "core.a core.b,", "url.https://a.insteadOf"] {
            assert!(text.parse::<ConfigKey>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_hook_allows_no_other_file_of_its_name() {
        let hook: HookName = "exclude".parse().unwrap();
        assert!(hook.matches("hooks/exclude") && hook.matches("core.hooksPath/exclude"));
        assert!(
            !["exclude", "info/exclude", "refs/tags/exclude", "hooks/x"].iter().any(|it| hook.matches(it))
        );
        assert!(["", "*", "..", "a/b", "a,b"].iter().all(|text| text.parse::<HookName>().is_err()));
    }
}
