//! A CODEOWNERS file, read as GitHub reads it.

use std::borrow::Cow;
use std::sync::Arc;

use smallvec::SmallVec;

use super::PolicyError;
use crate::de::read::{scalar, schema};
use crate::model::glob::{Pattern, Shortlist};
use crate::model::teams::Approver;
use crate::model::text::{Login, hash, quoted};

/// The `codeowners` setting. The policy's text gives only the path, so the content is added later.
#[derive(Clone, Debug)]
pub(crate) struct CodeOwnersFile {
    pub path: String,
    pub content: Option<Arc<CodeOwners>>,
}

impl CodeOwnersFile {
    /// Only its name is compared, since the policy does not know where in the repository it lies.
    pub fn has_name(&self, name: &[u8]) -> bool {
        let own = self.path.rsplit('/').next().unwrap_or("");
        name.eq_ignore_ascii_case(own.as_bytes()) || name.eq_ignore_ascii_case(b"CODEOWNERS")
    }

    pub fn fingerprint(&self) -> Option<u64> {
        self.content.as_ref().map(|content| content.fingerprint)
    }
}

impl PartialEq for CodeOwnersFile {
    fn eq(&self, other: &Self) -> bool {
        self.path == other.path && self.fingerprint() == other.fingerprint()
    }
}

impl serde::Serialize for CodeOwnersFile {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.path)
    }
}

scalar!(CodeOwnersFile, "a path", |value| {
    Ok(value.text()?.map(|path| CodeOwnersFile { path: path.to_owned(), content: None }))
});
schema!(CodeOwnersFile, { "type": "string", "examples": [".github/CODEOWNERS"] });

#[derive(Debug)]
pub(crate) struct CodeOwners {
    lines: Vec<Line>,
    shortlist: Shortlist,
    /// Of the lines that count, so a comment does not change it.
    fingerprint: u64,
}

#[derive(Debug)]
struct Line {
    pattern: Pattern,
    /// False for `docs/*`, which owns only the files directly in that folder.
    is_deep: bool,
    owners: SmallVec<[Approver; 1]>,
}

impl CodeOwners {
    /// Also returns the bad lines, which are skipped.
    pub fn new(text: &str) -> (Self, Vec<PolicyError>) {
        let (mut lines, mut skipped, mut counted) = (Vec::new(), Vec::new(), String::new());
        for (place, line) in
            text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r')).enumerate()
        {
            // A NUL holds the place of an escaped space while the line is split.
            let line = line.split('#').next().unwrap_or("").replace(r"\ ", "\0");
            let words: SmallVec<[&str; 4]> = line.split_whitespace().collect();
            let Some((pattern, owners)) = words.split_first() else { continue };
            match Line::new(&pattern.replace('\0', " "), owners) {
                Ok(line) => {
                    lines.push(line);
                    counted.extend(words.iter().flat_map(|word| [word, " "]).chain(["\n"]));
                }
                Err(message) => skipped.push(PolicyError { line: place + 1, message }),
            }
        }
        let shortlist = Shortlist::new(lines.iter().map(|line| line.pattern.clues()));
        (Self { lines, shortlist, fingerprint: hash(counted.as_bytes()) }, skipped)
    }

    /// The place of the last line that matches the path.
    pub fn line_of(&self, path: &str) -> Option<usize> {
        let path = &*with_stand_ins(path);
        self.shortlist.candidates([path]).into_iter().rfind(|place| {
            let Line { pattern, is_deep, .. } = &self.lines[*place];
            if *is_deep { pattern.matches_path_or_folder(path) } else { pattern.matches(path) }
        })
    }

    pub fn owners(&self, line: usize) -> &[Approver] {
        &self.lines[line].owners
    }

    pub fn all_owners(&self) -> impl Iterator<Item = &Approver> {
        self.lines.iter().flat_map(|line| &line.owners)
    }
}

/// Our patterns cannot say that one of these is plain. So in patterns and paths alike, each gives way to a character
/// that Unicode keeps for a program's internal use.
const STAND_INS: [(char, char); 5] =
    [('{', '\u{fdd0}'), ('}', '\u{fdd1}'), ('*', '\u{fdd2}'), ('?', '\u{fdd3}'), ('\\', '\u{fdd4}')];

fn stand_in(letter: char) -> char {
    STAND_INS.iter().find(|(special, _)| *special == letter).map_or(letter, |(_, stand_in)| *stand_in)
}

fn with_stand_ins(path: &str) -> Cow<'_, str> {
    if path.contains(STAND_INS.map(|(special, _)| special)) {
        path.chars().map(stand_in).collect()
    } else {
        path.into()
    }
}

impl Line {
    fn new(pattern: &str, owners: &[&str]) -> Result<Self, String> {
        let bare = pattern.replace(r"\[", "").replace(r"\]", "");
        if pattern.starts_with('!') || bare.contains(['[', ']']) {
            return Err(format!("{} uses `!` or `[ ]`, which do not work in CODEOWNERS", quoted(pattern)));
        }
        // GitHub matches no path with these. Reading them as they were meant would override the line that it uses.
        let inner = pattern.strip_prefix('/').unwrap_or(pattern);
        if inner.strip_suffix('/').unwrap_or(inner).split('/').any(|name| matches!(name, "" | ".")) {
            return Err(format!("{} matches no path; write /folder/, or * for every file", quoted(pattern)));
        }
        // A slash anywhere but at the end ties a pattern to the root.
        let start = if pattern.trim_end_matches('/').contains('/') { "./" } else { "**/" };
        let mut glob = start.to_owned();
        let mut letters = pattern.chars();
        while let Some(letter) = letters.next() {
            glob.push(match letter {
                '*' | '?' => letter,
                '\\' => stand_in(letters.next().unwrap_or(letter)),
                _ => stand_in(letter),
            });
        }
        // A slash at the end asks for a folder, so the `**` before it cannot stand for none.
        if let Some(above) = glob.strip_suffix("/**/") {
            glob = format!("{above}/*/");
        }
        let glob = match glob.as_str() {
            "**/*" => "**",
            // A lone `*` would be everything.
            ".//*" => "?*",
            glob => glob,
        };
        Ok(Self {
            pattern: Pattern::new(glob)?,
            is_deep: !pattern.ends_with("/*"),
            owners: owners.iter().map(|owner| Self::owner(owner)).collect::<Result<_, _>>()?,
        })
    }

    /// Only GitHub knows whose an email address is, so it is taken for a team's name.
    fn owner(text: &str) -> Result<Approver, String> {
        let is_name = |name: &str| {
            !name.is_empty()
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.+".contains(&byte))
        };
        match text.split_once('@') {
            Some(("", login)) if is_name(login) => Ok(Approver::Person(Login::new(login))),
            Some(("", team)) if team.split('/').all(is_name) => Ok(Approver::team(text)),
            Some((user, domain)) if is_name(user) && is_name(domain) => Ok(Approver::team(text)),
            _ => {
                Err(format!("{} is not an owner; write @login, @org/team or an email address", quoted(text)))
            }
        }
    }
}
