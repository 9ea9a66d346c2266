//! Build-output grants: whole folders that a job may fill with ignored files.

use compact_str::CompactString;
use serde::Serialize;

use crate::de::read::{scalar, schema};
use crate::model::text::quoted;

/// `dir/**` or `dir/`, with `**/` before it for any depth. No other form is accepted, so that a grant is easy to review.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(transparent)]
pub(crate) struct Grant {
    text: CompactString,
    /// With its trailing slash.
    #[serde(skip)]
    folder: CompactString,
    #[serde(skip)]
    at_any_depth: bool,
}

impl Grant {
    pub fn new(text: &str) -> Result<Self, String> {
        let inner = text.strip_prefix("**/").filter(|rest| rest.ends_with("/**") || rest.ends_with('/'));
        let folder = inner.unwrap_or(text);
        let folder = folder.strip_suffix("**").unwrap_or(folder);
        match refusal(text, folder) {
            Some(why) => Err(format!(
                "the build-output grant {} {why}; write it as dir/, dir/**, **/dir/ or **/dir/**",
                quoted(text)
            )),
            None => Ok(Self { text: text.into(), folder: folder.into(), at_any_depth: inner.is_some() }),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn matches(&self, path: &str) -> bool {
        let under = |start: usize| path[start..].starts_with(self.folder.as_str());
        under(0) || (self.at_any_depth && path.match_indices('/').any(|(slash, _)| under(slash + 1)))
    }
}

fn refusal(text: &str, folder: &str) -> Option<&'static str> {
    let wild = |part: &str| part.contains(['*', '?', '{', '}']);
    let segments = || folder.strip_suffix('/').unwrap_or(folder).split('/');
    Some(if text.trim() != text {
        "has white space around it"
    } else if text.contains('\0') {
        "has a NUL"
    } else if text.starts_with('/') {
        "is an absolute path"
    } else if !text.is_empty() && text.chars().all(|letter| matches!(letter, '*' | '/')) {
        "would cover the whole repository"
    } else if segments().any(|segment| matches!(segment, "" | "." | "..")) {
        "has an empty, `.` or `..` segment"
    } else if segments().any(|segment| segment.eq_ignore_ascii_case(".git")) {
        "has a `.git` segment"
    } else if !folder.ends_with('/') {
        "names files, not a folder"
    } else if wild(folder) {
        "has a wildcard inside it"
    } else {
        return None;
    })
}

impl std::str::FromStr for Grant {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::new(text)
    }
}

scalar!(Grant, "a folder such as bin/**", |value| value.text()?.map(Self::new).transpose());
schema!(Grant, { "type": "string", "pattern": r"/(\*\*)?$" });

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grant_covers_its_folder_only() {
        for (grant, path, expected) in [
            ("bin/**", "bin/app", true),
            ("bin/", "bin/", true),
            ("bin/", "bin", false),
            ("bin/", "a/bin/app", false),
            ("**/bin/**", "bin/app", true),
            ("**/a/bin/**", "x/a/bin/app", true),
            ("**/bin/**", "sbin/app", false),
            ("**/bin/", "a/bin/app", true),
            ("**/bin/", "a/bin", false),
        ] {
            assert_eq!(Grant::new(grant).unwrap().matches(path), expected, "{grant} on {path}");
        }
    }

    #[test]
    fn each_refusal_names_its_reason() {
        for (grant, reason) in [
            (" bin/", "white space"),
            ("bin\0/", "NUL"),
            ("/bin/**", "absolute"),
            ("", "empty"),
            ("a//b/", "empty"),
            ("./bin/", "`.`"),
            ("../bin/**", "`..`"),
            ("a/.GIT/**", "`.git`"),
            ("**", "whole repository"),
            ("**/**", "whole repository"),
            ("bin/*.o", "names files"),
            ("bin", "names files"),
            ("bin**", "names files"),
            ("*/bin/**", "wildcard"),
            ("**/*/", "whole repository"),
        ] {
            let error = Grant::new(grant).unwrap_err();
            assert!(error.contains(reason), "{grant}: {error}");
        }
    }
}
