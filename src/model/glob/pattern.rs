//! Path patterns, which start at the repository's root.

use std::sync::Arc;

use compact_str::{CompactString, format_compact};

use super::foreign::other_reading;
use super::matcher::{Matcher, literals};
use super::path::{has_dotted_or_empty_segment, is_folder, normal, readings, segments};
use super::shortlist::Clue;
use crate::de::read::{scalar, schema};
use crate::model::text::quoted;

const MAX_BYTES: usize = 1024;
const MAX_WILDCARDS: usize = 32;
const MAX_EXPANDED: usize = 4096;
/// The most patterns in one list.
const MAX_PATTERNS: usize = 2000;
/// A guard tries at most this many folders above a path. To be safe, it covers any deeper path under its prefix.
const MAX_FOLDERS: usize = 128;

/// A pattern in which `*` and `?` stop at `/`, or, when `SPANS`, match it too.
#[derive(Clone, Debug)]
pub(crate) struct Glob<const SPANS: bool> {
    text: CompactString,
    /// The leading plain folders. Only what follows is compiled, so `tickets/ENG-1/**/*.rs` and
    /// `tickets/ENG-2/**/*.rs` share a matcher, and `src/**` needs none.
    prefix: CompactString,
    rest: Rest,
    /// What another tool would take it to mean. Only a guard covers that too.
    other: Option<Box<Self>>,
}

/// A pattern of paths that may be written, or that a decide entry guards.
pub(crate) type Pattern = Glob<false>;
/// A denial, or an entry of a task spec's `allowed_paths`.
pub(crate) type WidePattern = Glob<true>;

#[derive(Clone, Debug)]
enum Rest {
    /// The prefix itself, and all under it.
    Plain,
    /// All under the prefix.
    Everything,
    /// `**/NAME`, or `**/NAME/**` for a folder.
    AtAnyDepth {
        name: CompactString,
        is_folder: bool,
    },
    /// `**/*ENDING`, where the ending has no `/`.
    Ending(CompactString),
    Matcher(Arc<Matcher>),
}

#[derive(Clone, Copy, PartialEq)]
enum Brackets {
    Plain,
    Classes,
}

impl<const SPANS: bool> Glob<SPANS> {
    pub fn new(text: &str) -> Result<Self, String> {
        Self::compile(text).map_err(|why| format!("the pattern {} {why}", quoted(text)))
    }

    /// Covers this path and all under it, whatever characters are in it.
    pub fn literal(path: &str) -> Self {
        Self { text: path.into(), prefix: path.into(), rest: Rest::Plain, other: None }
    }

    fn compile(text: &str) -> Result<Self, String> {
        let wildcards = || text.bytes().filter(|byte| b"*?{".contains(byte)).count();
        if text.len() > MAX_BYTES || (text.len() > MAX_WILDCARDS && wildcards() > MAX_WILDCARDS) {
            return Err(format!(
                "is over {MAX_BYTES} bytes or {MAX_WILDCARDS} wildcards; split it into several"
            ));
        }
        // Without an early exit, the compiler tests many bytes at once.
        let has = |wanted: u8| text.bytes().fold(false, |any, byte| any | (byte == wanted));
        if text.is_empty()
            || text.starts_with(char::is_whitespace)
            || text.ends_with(char::is_whitespace)
            || has(0)
        {
            return Err("is empty, or has a NUL or white space around it; remove that".to_owned());
        }
        if has(b'\\') {
            return Err("has a backslash; write / between folders, or ? for that character".to_owned());
        }
        if text.starts_with('!') {
            return Err("is negated; list it as a denial, or write ./! for a name that starts so".to_owned());
        }
        if has_dotted_or_empty_segment(text) && segments(text).any(|segment| segment == b"..") {
            return Err("has a `..` segment; write it from the repository's root".to_owned());
        }
        let mut glob = Self::split(text, Brackets::Plain)?;
        if let Some(other) = other_reading(text) {
            let other =
                Self::split(&other, Brackets::Classes).or_else(|_| Self::split("**", Brackets::Plain))?;
            glob.other = Some(Box::new(other));
        }
        Ok(glob)
    }

    fn split(text: &str, brackets: Brackets) -> Result<Self, String> {
        let special = |byte| {
            matches!(byte, b'*' | b'?' | b'{' | b'}') || (byte == b'[' && brackets == Brackets::Classes)
        };
        let mut glob = normal(text.trim_start_matches('/'));
        if glob.is_empty() || glob == "*" {
            glob = "**".into();
        } else if glob.ends_with('/') {
            glob.push_str("**");
        }
        let Some(first) = glob.bytes().position(special) else {
            return Ok(Self { text: text.into(), prefix: glob, rest: Rest::Plain, other: None });
        };
        let (prefix, tail) = glob.split_at(
            glob.as_bytes()[..first].iter().rposition(|byte| *byte == b'/').map_or(0, |slash| slash + 1),
        );
        let name = tail.strip_prefix("**/").map(|name| name.strip_suffix("/**").unwrap_or(name));
        let name = name.filter(|name| !name.bytes().any(special));
        let ending = tail
            .strip_prefix("**/*")
            .filter(|end| !end.is_empty() && !end.bytes().any(|byte| special(byte) || byte == b'/'));
        let rest = match tail {
            "**" => Rest::Everything,
            "*" if SPANS => Rest::Everything,
            _ if let Some(name) = name => {
                Rest::AtAnyDepth { name: name.into(), is_folder: tail.ends_with("/**") }
            }
            _ if let Some(ending) = ending => Rest::Ending(ending.into()),
            _ if !tail.bytes().any(|byte| b"[{}".contains(&byte)) => {
                Rest::Matcher(Matcher::glob(tail, SPANS)?)
            }
            _ => Rest::Matcher(Matcher::glob(&union(tail, brackets)?, SPANS)?),
        };
        Ok(Self { text: text.into(), prefix: prefix.into(), rest, other: None })
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Whether it covers a [`normal`] path. A folder, `dir/`, matches only if any path in it would.
    pub fn matches(&self, path: &str) -> bool {
        let Some(tail) = path.strip_prefix(self.prefix.as_str()) else { return false };
        match &self.rest {
            Rest::Plain => tail.is_empty() || tail.starts_with('/'),
            Rest::Everything => true,
            Rest::AtAnyDepth { name, is_folder } => {
                let starts = memchr::memchr_iter(b'/', tail.as_bytes()).map(|slash| slash + 1).chain([0]);
                let mut ends = starts.filter_map(|start| tail[start..].strip_prefix(name.as_str()));
                ends.any(|end| if *is_folder { end.starts_with('/') } else { end.is_empty() })
            }
            Rest::Ending(ending) => tail.ends_with(ending.as_str()),
            // No pattern has a NUL, so only wildcards can match these stand-ins for a folder's contents.
            Rest::Matcher(matcher) if is_folder(path) => ["\0", "\0\0\0/\0\0/\0"]
                .iter()
                .all(|inside| matcher.is_match(&format_compact!("{tail}{inside}"))),
            Rest::Matcher(matcher) => matcher.is_match(tail),
        }
    }

    /// Whether it covers a [`normal`] path as a guard: a denial, a decide entry or a rule. A guard must not fail
    /// open, so it covers all that is in a folder that it matches, in any reading of the path or of itself.
    pub fn guards(&self, path: &str) -> bool {
        readings(path).any(|path| self.both_readings().any(|glob| glob.matches_path_or_folder(&path)))
    }

    /// Whether it matches the path, or a folder that the path is in.
    pub fn matches_path_or_folder(&self, path: &str) -> bool {
        if !path.starts_with(self.prefix.as_str()) || matches!(self.rest, Rest::Plain | Rest::Everything) {
            return self.matches(path);
        }
        let mut folders = memchr::memchr_iter(b'/', path.as_bytes()).map(|slash| &path[..slash]);
        self.matches(path)
            || folders.by_ref().take(MAX_FOLDERS).any(|folder| self.matches(folder))
            || folders.next().is_some()
    }

    fn both_readings(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(self.other.as_deref())
    }

    /// For each way in which it can cover a path, the texts that such a path has.
    pub fn clues(&self) -> Vec<Vec<Clue>> {
        let ways =
            self.both_readings().flat_map(|glob| expand(&glob.text).unwrap_or_else(|_| vec![String::new()]));
        ways.map(|way| literals(&normal(&way)).map(|run| Clue::from([run.to_owned()])).collect()).collect()
    }
}

impl<const SPANS: bool> PartialEq for Glob<SPANS> {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl<const SPANS: bool> std::str::FromStr for Glob<SPANS> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::new(text)
    }
}

impl<const SPANS: bool> serde::Serialize for Glob<SPANS> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

scalar!(Pattern, "a path pattern", at most MAX_PATTERNS, |value| value.with_id(Self::new)?.transpose());
scalar!(WidePattern, "a path pattern", at most MAX_PATTERNS, |value| value.with_id(Self::new)?.transpose());
schema!(Pattern, { "type": "string", "minLength": 1, "maxLength": MAX_BYTES });
schema!(WidePattern, { "type": "string", "minLength": 1, "maxLength": MAX_BYTES });

/// One list of alternatives, each of which matches as it would on its own.
fn union(pattern: &str, brackets: Brackets) -> Result<String, String> {
    let mut globs = Vec::new();
    for one in expand(pattern)? {
        let mut glob = normal(one.trim_start_matches('/')).to_string();
        if brackets == Brackets::Plain {
            glob = glob.replace('[', "[[]");
        }
        glob = glob.replace(',', "[,]");
        if !glob.contains(['*', '?']) && !glob.ends_with('/') {
            globs.push(format!("{glob}/**"));
        }
        globs.push(if glob.ends_with('/') { glob + "**" } else { glob });
    }
    Ok(format!("{{{}}}", globs.join(",")))
}

/// Writes out nested braces.
fn expand(pattern: &str) -> Result<Vec<String>, String> {
    let mut waiting = vec![pattern.to_owned()];
    let mut done = Vec::new();
    while let Some(one) = waiting.pop() {
        // The last opening brace is an innermost one.
        match one.rsplit_once('{').map(|(before, rest)| (before, rest.split_once('}'))) {
            Some((before, Some((inner, after)))) => {
                waiting.extend(inner.split(',').map(|choice| [before, choice, after].concat()))
            }
            None if !one.contains('}') && !matches!(&*normal(&one), "" | "/") => done.push(one),
            _ => {
                return Err("has braces that do not pair up, or that leave it empty; correct them".to_owned());
            }
        }
        if waiting.iter().chain(&done).map(|glob| glob.len() + 1).sum::<usize>() > MAX_EXPANDED {
            return Err(format!(
                "is over {MAX_EXPANDED} bytes with its braces written out; split it into several"
            ));
        }
    }
    Ok(done)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_as_documented() {
        for (pattern, path, narrow, wide) in [
            ("*.py", "main.py", true, true),
            ("*.py", "a/main.py", false, true),
            ("**/*.py", "main.py", true, true),
            ("**/*.py", "a/b/two\nlines.py", true, true),
            ("a/**/z", "a/z", true, true),
            ("a?b", "a/b", false, true),
            ("caf?.py", "café.py", true, true),
            ("*é?", "aéé", true, true),
            ("*é?", "aé日", true, true),
            ("*é??", "aéé", false, false),
            ("*é?b", "aé/b", false, true),
            ("é*.py", "été.py", true, true),
            ("*", "a/b", true, true),
            ("./src/**", "src/a", true, true),
            ("/src/**", "src/a", true, true),
            ("src/**", "SRC/a", false, false),
            ("src/**", "src", false, false),
            ("src/*", "src/a/b", false, true),
            ("src", "src/a/b", true, true),
            ("src", "src2/a", false, false),
            ("src/", "src/a/b", true, true),
            ("{src,docs}", "docs/a", true, true),
            ("{src,docs}/*.md", "docs/a.md", true, true),
            ("{keys/,x}", "keys/a", true, true),
            ("{keys,*.pem}", "keys/a", true, true),
            ("{a,b/{c,d}}/*.rs", "b/d/x.rs", true, true),
            ("*,[x]", "a,[x]", true, true),
            ("a{,.bak}", "a", true, true),
            ("*/[id]/**", "app/[id]/page", true, true),
            ("*/[id]/**", "app/i/page", false, false),
            ("src/**", "src/", true, true),
            ("src/*", "src/", false, true),
            ("**/bin/**", "a/bin/", true, true),
            ("src/*.rs", "src/", false, false),
        ] {
            assert_eq!(Pattern::new(pattern).unwrap().matches(path), narrow, "{pattern} on {path}");
            assert_eq!(WidePattern::new(pattern).unwrap().matches(path), wide, "wide {pattern} on {path}");
        }
    }

    #[test]
    fn a_guard_covers_folders_and_other_tools_readings_and_a_grant_does_not() {
        let deep = format!("{}keys/a", "a/".repeat(200));
        for (pattern, path, guarded, granted) in [
            ("svc/*/migrations", "svc/a/migrations/1.sql", true, false),
            ("**/migrations", "a/b/migrations/1.sql", true, false),
            ("**/migrations", "a/migrations2/1.sql", false, false),
            ("**/key?", &deep, true, false),
            ("keys", r"keys\a", true, false),
            ("db/[0-9]*.sql", "db/1_a.sql", true, false),
            ("db/[0-9]*.sql", "db/seed.sql", false, false),
            ("db/[^a]x", "db/éx", true, false),
            ("db/[[:digit:]].sql", "db/1.sql", true, false),
            ("[Dd]ocs", "docs/a", true, false),
            ("*.@(a|b)", "x.b", true, false),
            ("*.@(a|b)", "x.c", false, false),
            ("a.ts?(x)", "a.ts", true, false),
            ("src/!(x)/**", "src/y/a", true, false),
            ("src/+(a|@(b|c)).rs", "src/abc.rs", true, false),
            ("(db|sql)/**", "sql/a", true, false),
            ("v{1..3}/**", "v2/a", true, false),
            ("^db/.*$", "db/a/b", true, false),
            ("^db/.*$", "src/a", false, false),
            ("app/[id]/**", "app/[id]/page", true, true),
            ("app/[id]/**", "app/x/page", false, false),
            ("app/[post-id]/[[...all]]/**", "app/[post-id]/[[...all]]/page", true, true),
            ("app/(shop)/**", "app/(shop)/page", true, true),
            ("app/(shop)/**", "app/shop/page", false, false),
        ] {
            let glob = Pattern::new(pattern).unwrap();
            assert_eq!((glob.guards(path), glob.matches(path)), (guarded, granted), "{pattern} on {path}");
        }
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            cases: 3000,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn a_shortlist_leaves_out_no_guard_that_covers_the_path(
            pattern in r"(a|b|é|/|\./|\*|\*\*|\?|\[ab\]|\[|\]|\{a,b/\}|@\(a\|b\)|,){1,5}",
            path in r"(a|b|é|/|\[|\]|,){1,5}",
        ) {
            if let (Ok(glob), path) = (Pattern::new(&pattern), normal(&path)) {
                let shortlist = super::super::Shortlist::new([glob.clues()]);
                assert!(!glob.guards(&path) || !shortlist.candidates(readings(&path)).is_empty());
            }
        }
    }

    #[test]
    fn a_pattern_that_cannot_mean_what_it_says_is_refused() {
        for pattern in [
            "",
            " src",
            "!src",
            "../x",
            "a/{b",
            "a}",
            "{,a}",
            r"a\**",
            &"{a,b}".repeat(20),
            &"*a".repeat(40),
            &"a".repeat(2000),
        ] {
            assert!(Pattern::new(pattern).is_err(), "{pattern}");
        }
    }
}
