//! A task spec: Markdown whose frontmatter says what the task may write.

use std::collections::HashSet;
use std::fmt;

use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_saphyr::{Location, MessageFormatter, Spanned, UserMessageFormatter};

use super::frontmatter::{self, Fault, Frontmatter};
use crate::de::names::same_key;
use crate::model::glob::WidePattern;
use crate::model::scope::{Scope, layer_of};
use crate::model::text::{cut, not_among, quoted};
use crate::policy::Policy;

const ALLOWED_PATHS: &str = "allowed_paths";

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Spec {
    /// Only a commit's mark needs one.
    pub task_id: Option<String>,
    /// All that is kept of the title, with the title's line.
    layer: Option<(String, usize)>,
    allowed_paths: Option<Vec<WidePattern>>,
}

impl Spec {
    pub fn parse(text: &str) -> Result<Self, Fault> {
        let front = frontmatter::split(text)?;
        // These limits are far above what a spec needs, and keep aliases and nesting cheap.
        let options = serde_saphyr::options! {
            with_snippet: false,
            budget: serde_saphyr::budget! { max_depth: 32, max_aliases: 1000, max_nodes: 100_000 },
            alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: 10_000 },
        };
        let line = |at: Location| front.line + at.line() as usize;
        let fields: Option<SpecFields> =
            serde_saphyr::from_str_with_options(front.yaml, options).map_err(|error| {
                let line = error.location().map_or(front.line, line);
                let why = cut(&UserMessageFormatter.format_message(&error), 300);
                let row = text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
                (line, format!("the frontmatter cannot be read: {why}{}", advice(&why, row)))
            })?;

        let mut spec = Self::default();
        let mut seen = HashSet::new();
        let mut has_title = false;
        let mut paths_line = None;
        for (key, field) in fields.unwrap_or_default().0 {
            let name = key.value;
            let here = line(key.referenced);
            match field {
                // Ignoring a misspelling would let the task write anywhere.
                SpecField::Other if name.len() < 20 && strsim::levenshtein(&name, ALLOWED_PATHS) <= 2 => {
                    return Err((here, not_among("key", &name, &[ALLOWED_PATHS])));
                }
                SpecField::Other => {}
                _ if !seen.insert(name.clone()) => {
                    return Err((here, format!("`{name}` is there twice; remove one")));
                }
                SpecField::TaskId(id) => {
                    spec.task_id = id.map(|id| id.trim().to_owned()).filter(|id| !id.is_empty());
                }
                SpecField::Title(title) => {
                    has_title = title.as_ref().is_some_and(|title| !title.trim().is_empty());
                    spec.layer = title.as_deref().and_then(layer_in).map(|layer| (layer.to_owned(), here));
                }
                SpecField::AllowedPaths(entries) => {
                    paths_line = Some(here);
                    let read = |entry: Spanned<String>| {
                        pattern(&entry.value).map_err(|why| (line(entry.referenced), why))
                    };
                    spec.allowed_paths =
                        entries.map(|all| all.into_iter().map(read).collect()).transpose()?;
                }
            }
        }
        if spec.allowed_paths.is_some() {
            return Ok(spec);
        }
        // Leaving out the paths widens the scope, so refuse any spec that seems to do so by mistake.
        let (line, why) = match (paths_line, stray_paths(&front)) {
            (Some(line), _) if spec.layer.is_none() => (
                line,
                "`allowed_paths` has no items; add some, write [] for a read-only task, or remove it to allow everything",
            ),
            (None, Some(line)) => (
                line,
                "`allowed_paths` is not a key of its own here; start a line with it, with no space of any kind before it",
            ),
            _ if !has_title => {
                (front.line, "the frontmatter has neither `title` nor `allowed_paths`; add one")
            }
            _ => return Ok(spec),
        };
        Err((line, why.to_owned()))
    }

    /// The task's scope, with the policy's grants. `own_path` is the spec's path, if it is in the repository.
    pub fn scope(&self, policy: &Policy, own_path: Option<&str>) -> Result<Scope, Fault> {
        let layer = self.layer.as_ref().filter(|_| self.allowed_paths.is_none());
        let declared = Scope {
            allowed_paths: self.allowed_paths.clone(),
            layer: layer.map(|(name, _)| name.into()),
            ..Scope::default()
        };
        let mut scope = policy.frozen(&declared).map_err(|why| {
            (layer.map_or(1, |(_, line)| *line), format!("{why}; or give the spec `allowed_paths`"))
        })?;
        if scope.writable().is_some() {
            scope.allowed_paths.get_or_insert_default().extend(own_path.map(WidePattern::literal));
        }
        Ok(scope)
    }
}

/// A title may come pasted in curly quotes, or behind an emoji.
fn layer_in(title: &str) -> Option<&str> {
    layer_of(title.trim_start_matches(|letter: char| !letter.is_alphanumeric() && letter != '['))
}

fn pattern(text: &str) -> Result<WidePattern, String> {
    let why = if text.starts_with('!') {
        "is negated, which a spec cannot do; list only what may be written"
    } else if text.contains(", ") || text.ends_with(',') {
        "reads as a list; give each pattern an item of its own, or write ? for a comma in a name"
    } else if has_remark(text) {
        "reads as a path with more words after it; put a remark behind #, or write ? for a space in a name"
    } else {
        return text.parse();
    };
    Err(format!("the pattern {} {why}", quoted(text)))
}

/// Such as `src/a.py (edit)` or `docs/** - the guide`. `My Notes/a.md` and `a (1).md` are names.
fn has_remark(text: &str) -> bool {
    let mut before_spaces = text.match_indices(char::is_whitespace).map(|(at, _)| &text[..at]);
    let has_extension = |name: &str| {
        name.rsplit_once('.').is_some_and(|(_, ending)| {
            ending.starts_with(char::is_alphabetic) && ending.chars().all(char::is_alphanumeric)
        })
    };
    (text.contains(" (") && text.ends_with(')'))
        || before_spaces.any(|path| path.ends_with(['*', '/', ':']) || has_extension(path))
}

/// A line on which `allowed_paths` looks like a key, though it was not read as one.
fn stray_paths(front: &Frontmatter<'_>) -> Option<usize> {
    let has_key = |row: &str| {
        let row = row.to_lowercase().replace(['"', '\'', ' ', '_', '-'], "");
        !row.starts_with('#') && !row.starts_with("title:") && row.contains("allowedpaths:")
    };
    front.yaml.lines().position(has_key).map(|index| front.line + 1 + index)
}

/// How to correct a YAML error. Most come from an unquoted value that has a special character.
fn advice(why: &str, row: &str) -> &'static str {
    let is_item = row.trim_start().starts_with('-');
    if ["recursion limit", "too complex"].iter().any(|word| why.contains(word)) {
        "; use fewer aliases and less nesting"
    } else if row.split_once(':').is_some_and(|(key, _)| same_key(key, ALLOWED_PATHS)) && !row.contains('[') {
        "; write a list, such as ['src/**', 'docs/**']"
    } else if row.starts_with(char::is_whitespace) && !is_item && row.contains(':') {
        "; check this line's indentation"
    } else if [": [", " *", "[*", ",*", "- {"].iter().any(|sign| row.contains(sign)) {
        "; put a value that starts with [, { or * in quotes"
    } else if row
        .trim_end()
        .split_once(": ")
        .is_some_and(|(_, value)| value.contains(": ") || value.ends_with(':'))
    {
        "; put a value that has a colon in quotes"
    } else {
        "; put the value in quotes, such as 'this'"
    }
}

/// Every key, in order. Read by hand so that values keep their spelling: to YAML the ids `0012` and
/// `12e3` are numbers.
#[derive(Default)]
struct SpecFields(Vec<(Spanned<String>, SpecField)>);

enum SpecField {
    TaskId(Option<String>),
    Title(Option<String>),
    AllowedPaths(Option<Vec<Spanned<String>>>),
    Other,
}

impl<'de> Deserialize<'de> for SpecFields {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for SpecFields {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("`key: value` lines")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(mut key) = map.next_key::<Spanned<String>>()? {
            let known =
                ["task_id", "title", ALLOWED_PATHS].into_iter().find(|known| same_key(known, &key.value));
            key.value = known.map_or_else(|| key.value.to_ascii_lowercase(), str::to_owned);
            let field = match key.value.as_str() {
                "task_id" => SpecField::TaskId(map.next_value()?),
                "title" => SpecField::Title(map.next_value()?),
                ALLOWED_PATHS => SpecField::AllowedPaths(map.next_value()?),
                _ => map.next_value().map(|IgnoredAny| SpecField::Other)?,
            };
            self.0.push((key, field));
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scope(yaml: &str) -> Result<String, Fault> {
        let policy = "[boundary.layers]\natlas = ['wiki/**']".parse().unwrap();
        Ok(Spec::parse(&format!("---\n{yaml}\n---\n"))?.scope(&policy, Some("s.md"))?.to_string())
    }

    #[test]
    fn the_scope_is_the_paths_else_the_layer_else_everything() {
        for (yaml, expected) in [
            ("title: x\nallowed_paths: [a/**, 'b/*', \"c\"]", "may write a/**, b/*, c, s.md"),
            ("title: '[Nope] x'\nallowed_paths:\n- a/** # why\n- 2026.10", "may write a/**, 2026.10, s.md"),
            ("Title: x\nAllowed_Paths: []", "may write s.md"),
            ("allowed_paths: [My Notes/**, a (1).md]", "may write My Notes/**, a (1).md, s.md"),
            ("allowedPaths: [a]", "may write a, s.md"),
            ("title: \"[ATLAS] x\"\nowner: {name: [a]}", "may write wiki/**, s.md"),
            ("title: >\n  [Atlas] x\nallowed_paths:", "may write wiki/**, s.md"),
            ("title: x [Atlas]", "may write anywhere"),
        ] {
            assert_eq!(scope(&format!("task_id: t\n{yaml}")).as_deref(), Ok(expected), "{yaml}");
        }
    }

    #[test]
    fn an_id_keeps_its_spelling() {
        for id in ["0012", "12e3", "1.10", "0x1f", "no", "98765432109876543210987"] {
            assert_eq!(
                Spec::parse(&format!("---\ntask_id: {id}\ntitle: x\n---")).unwrap().task_id.unwrap(),
                id
            );
        }
    }

    #[test]
    fn a_fault_has_its_line_and_its_way_out() {
        for (yaml, line, words) in [
            ("task_id: t\ntitle: [Atlas] x", 3, "in quotes"),
            ("task_id: t\nallowed_paths:\n  - **/*.py", 4, "in quotes"),
            ("task_id: t\nallowed_paths:\n  - a\n  - ../b", 5, "`..`"),
            ("task_id: t\nallowed_paths: a/** b/**", 3, "list"),
            ("task_id: t\nallowed-path: [a]", 3, "did you mean `allowed_paths`"),
            ("task_id: t\nallowed_paths: [a]\nALLOWED_PATHS: ['*']", 4, "twice"),
            ("task_id: t\n\ntitle: '[Atlaz] x'", 4, "did you mean `atlas`"),
            ("title: `make` fails", 2, "in quotes"),
            ("title: x\nassignee: @someone", 3, "in quotes"),
            ("title: 'it' fails", 2, "in quotes"),
            ("allowed_paths:\n- src/a.py (edit)", 3, "remark"),
            ("allowed_paths:\n- Makefile (new)", 3, "remark"),
            ("allowed_paths:\n- src/a.py - the parser", 3, "remark"),
            ("allowed_paths:\n- src/** docs/**", 3, "remark"),
            ("", 1, "neither"),
        ] {
            let fault = scope(yaml).unwrap_err();
            assert!(fault.0 == line && fault.1.contains(words), "{yaml}: {fault:?}");
        }
    }

    #[test]
    fn an_alias_bomb_and_deep_nesting_are_refused() {
        let level = |n| format!("a{}: &a{0} [{}]\n", n + 1, format!("*a{n}, ").repeat(9));
        let bomb = format!("a0: &a0 [x]\n{}", (0..20).map(level).collect::<String>());
        let nested = format!("a: {}{}", "[".repeat(100_000), "]".repeat(100_000));
        for yaml in [bomb, nested, format!("a:\n  {}x", "- ".repeat(100_000))] {
            assert!(scope(&format!("task_id: t\n{yaml}")).is_err());
        }
    }
}
