//! Learning what a scope must add so that a job passes, from one run or from the runs in the log.

mod condense;
mod names;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use self::condense::{Entry, condense};
use crate::assessment::boundary::{Cause, judge};
use crate::model::git_grant::{ConfigKey, HookName};
use crate::model::glob::{Grant, Pattern};
use crate::model::scope::{Change, ChangeKind, Scope, WORKFLOWS, is_workflow};
use crate::model::text::quoted;
use crate::readiness::selector::option;

/// A person can review this many at a glance.
const MAX_ENTRIES: usize = 10;

/// How many paths a warning names.
const NAMED: usize = 3;

/// The files that the job left alone, ignored or not, sorted. A grant should cover none of them.
pub(crate) struct Bystanders(Vec<String>);

impl Bystanders {
    pub fn new(mut paths: Vec<String>) -> Self {
        paths.sort_unstable();
        Self(paths)
    }

    fn starting_with(&self, start: &str) -> impl Iterator<Item = &String> {
        let from = self.0.partition_point(|path| path.as_str() < start);
        self.0[from..].iter().take_while(move |path| path.starts_with(start))
    }

    fn covered_by(&self, text: &str) -> impl Iterator<Item = &String> {
        let pattern = Pattern::new(text);
        let near = self.starting_with(text.split(['*', '?']).next().unwrap_or_default());
        near.filter(move |path| pattern.as_ref().is_ok_and(|pattern| pattern.matches(path)))
    }
}

/// Additions to a scope, under a manifest's keys.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Grants {
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub designated_outputs: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub build_outputs: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub git_config: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub git_hooks: BTreeSet<String>,
    /// Some of the bystanders that the patterns had to cover. It is no key of a manifest.
    #[serde(skip_serializing)]
    pub covered: BTreeSet<String>,
    /// Such as `max_cpu_seconds`.
    #[serde(flatten)]
    pub limits: BTreeMap<String, u64>,
}

impl Grants {
    /// All that a scope grants by path or name. One that may write anywhere names no path.
    pub fn of(scope: &Scope) -> Self {
        let writes = scope.writes.iter().flatten().map(|it| it.as_str().to_owned());
        let allowed = scope.allowed_paths.iter().flatten().map(|it| at_any_depth(it.as_str()));
        Self {
            designated_outputs: writes.chain(allowed).collect(),
            build_outputs: scope.build_outputs.iter().map(|it| it.as_str().to_owned()).collect(),
            git_config: scope.git_config.iter().map(|it| it.as_str().to_owned()).collect(),
            git_hooks: scope.git_hooks.iter().map(|it| it.as_str().to_owned()).collect(),
            ..Self::default()
        }
    }

    /// What `scope` lacks for these changes. Nothing is granted against a denial.
    pub fn learn(scope: &Scope, changes: &[Change], bystanders: &Bystanders) -> Self {
        let by_path: BTreeMap<_, _> = changes.iter().map(|change| (change.path.as_str(), change)).collect();
        // A folder is as good as new if all that it held was ignored and is rewritten, as a clean checkout lacks it.
        let was_source = |it: &&Change| it.change != Some(ChangeKind::Created) && !it.is_never_committed();
        let sources: BTreeSet<_> =
            changes.iter().filter(was_source).flat_map(|it| folders(&it.path)).collect();
        let is_new =
            |folder: &&str| !sources.contains(folder) && bystanders.starting_with(folder).next().is_none();
        let mut grants = Self::default();
        // For each path or whole folder: whether git ignores all of it, and whether it is new.
        let mut needs = BTreeMap::<&str, (bool, bool)>::new();
        for breach in judge(scope, changes).breaches {
            let Some(change) = by_path.get(breach.path.as_str()) else { continue };
            let is_ignored = change.is_never_committed();
            let path = match (breach.cause, change.path.find("/.git")) {
                (Cause::OutsideScope | Cause::OutputNotIgnored, _) => change.path.as_str(),
                (Cause::GitMetadata, _) if change.path.starts_with(".git/") => {
                    grants.add_gits_own(change);
                    continue;
                }
                // A repository may come and go in a build output.
                (Cause::GitMetadata, Some(slash)) if is_ignored => &change.path[..=slash],
                _ => continue,
            };
            let new_folder = folders(path).find(is_new);
            let is_new = new_folder.is_some() || change.change == Some(ChangeKind::Created);
            needs.entry(new_folder.unwrap_or(path)).or_insert((true, is_new)).0 &= is_ignored;
        }
        let mut namer = names::Namer::new(bystanders);
        let entry = |(path, (is_ignored, is_new))| Entry { text: namer.pattern(path, is_new), is_ignored };
        grants.add_paths(needs.into_iter().map(entry).collect(), Some(&bystanders.0));
        let covered = grants.paths().flat_map(|text| bystanders.covered_by(text));
        grants.covered = covered.take(NAMED).cloned().collect();
        grants
    }

    /// All that several runs needed. The files that they left alone are not known here.
    pub fn merged(all: impl IntoIterator<Item = Self>) -> Self {
        let mut merged = Self::default();
        let mut entries = BTreeSet::new();
        for grants in all {
            for (patterns, is_ignored) in [(grants.designated_outputs, false), (grants.build_outputs, true)] {
                entries.extend(patterns.into_iter().map(|text| Entry { text, is_ignored }));
            }
            merged.covered.extend(grants.covered);
            merged.git_config.extend(grants.git_config);
            merged.git_hooks.extend(grants.git_hooks);
            for (key, limit) in grants.limits {
                merged.limits.entry(key).and_modify(|most| *most = limit.max(*most)).or_insert(limit);
            }
        }
        merged.add_paths(entries, None);
        merged
    }

    fn add_gits_own(&mut self, change: &Change) {
        let keys = change.git_config.iter().filter(|key| key.parse::<ConfigKey>().is_ok());
        self.git_config.extend(keys.map(ToString::to_string));
        let inside = change.path.trim_start_matches(".git/");
        let name = inside.rsplit('/').next().unwrap_or_default();
        if name.parse::<HookName>().is_ok_and(|hook| hook.matches(inside)) {
            self.git_hooks.insert(name.to_owned());
        }
    }

    fn add_paths(&mut self, entries: BTreeSet<Entry>, bystanders: Option<&[String]>) {
        let room = MAX_ENTRIES.saturating_sub(self.git_config.len() + self.git_hooks.len());
        for Entry { text, is_ignored } in condense(entries, bystanders, room) {
            let is_output = is_ignored && Grant::new(&text).is_ok();
            (if is_output { &mut self.build_outputs } else { &mut self.designated_outputs }).insert(text);
        }
    }

    pub fn paths(&self) -> impl Iterator<Item = &String> {
        self.designated_outputs.iter().chain(&self.build_outputs)
    }

    /// The same as options, apart from the limits, which only a manifest has.
    pub fn flags(&self) -> Vec<String> {
        let lists = [
            ("writes", &self.designated_outputs),
            ("build-output", &self.build_outputs),
            ("git-config", &self.git_config),
            ("git-hook", &self.git_hooks),
        ];
        lists.into_iter().flat_map(|(name, values)| values.iter().map(move |it| option(name, it))).collect()
    }

    /// What nobody should grant without a look.
    pub fn warnings(&self) -> Vec<String> {
        let settings = self.git_config.iter().map(|key| format!("the git setting {key}"));
        let hooks = self.git_hooks.iter().map(|name| format!("the git hook {name}"));
        let warn = |what| format!("this grants {what}, with which the job may make git run a program");
        let mut warnings: Vec<_> = settings.chain(hooks).map(warn).collect();
        warnings.extend(self.designated_outputs.iter().filter(|it| covers_workflows(it)).map(|text| {
            format!(
                "this grants {text}, with which the job may change what CI runs, unless {WORKFLOWS} is denied"
            )
        }));
        if !self.covered.is_empty() {
            let names: Vec<_> = self.covered.iter().take(NAMED).map(|path| quoted(path)).collect();
            warnings.push(format!(
                "this also grants files that the job left alone, such as {}; deny any that matter",
                names.join(", ")
            ));
        }
        let entries = self.paths().count();
        if entries > MAX_ENTRIES {
            warnings.push(format!(
                "this grants {entries} paths that fit no shorter list of patterns; have the job write in one folder"
            ));
        }
        warnings
    }
}

/// Each ends in `/`, and the outermost is first.
fn folders(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(slash, _)| &path[..=slash])
}

/// The folder, with its slash, and the name.
fn split(path: &str) -> (&str, &str) {
    path.split_at(path.rfind('/').map_or(0, |slash| slash + 1))
}

fn covers_workflows(text: &str) -> bool {
    let covers =
        |pattern: Pattern| ["yml", "yaml"].iter().any(|it| pattern.matches(&format!("{WORKFLOWS}/ci.{it}")));
    is_workflow(text) || Pattern::new(&text.to_ascii_lowercase()).is_ok_and(covers)
}

/// A task spec's `*.css`, whose `*` also matches `/`, as a manifest writes it. A `*` elsewhere just gets narrower.
fn at_any_depth(text: &str) -> String {
    let (folder, name) = split(text);
    if !name.starts_with('*') || name == "**" || folder.ends_with("**/") {
        return text.to_owned();
    }
    if name == "*" { format!("{folder}**") } else { format!("{folder}**/{name}") }
}

/// What a task's logged runs need.
#[derive(Serialize)]
pub(crate) struct ScopeAdvice {
    pub binding: String,
    pub add: Grants,
    pub flags: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A new path starts with `+`, and an ignored one ends in `!`.
    fn learned(changes: &str, bystanders: &str) -> String {
        let change = |text: &str| Change {
            path: text.trim_matches(['+', '!']).into(),
            ignored: text.ends_with('!'),
            change: Some(ChangeKind::between(!text.starts_with('+'), true)),
            ..Change::default()
        };
        let changes: Vec<_> = changes.split(' ').map(change).collect();
        let bystanders = Bystanders::new(bystanders.split(' ').map(str::to_owned).collect());
        let grants =
            Grants::learn(&Scope { writes: Some(Vec::new()), ..Scope::default() }, &changes, &bystanders);
        let scope =
            serde_json::json!({"writes": grants.designated_outputs, "build_outputs": grants.build_outputs});
        assert_eq!(judge(&serde_json::from_value(scope).unwrap(), &changes).breaches, []);
        grants.flags().join(" ").replace("--writes ", "").replace('\'', "")
    }

    #[test]
    fn a_grant_is_as_narrow_as_is_natural() {
        for (changes, bystanders, expected) in [
            ("+src/a.o! +src/b.o! +app!", "src/a.c", "app src/*.o"),
            ("+src/a.o! +lib/x/b.o!", "src/a.c lib/x/b.c", "**/*.o"),
            ("+out/a +out/deep/b!", "a", "out/**"),
            ("+node_modules/a/b.js! +node_modules/c/.git!", "a.js", "--build-output node_modules/**"),
            (
                "+a/__pycache__/x.pyc! +b/__pycache__/y.pyc!",
                "a/x.py b/y.py",
                "--build-output **/__pycache__/**",
            ),
            ("+a.json! +b.json!", "package.json", "a.json b.json"),
            ("data/a.csv data/b.csv", "data/c.csv", "data/a.csv data/b.csv"),
            ("data/a.csv data/b.csv", "data/README", "data/*.csv"),
            ("a/x.yml b/y.yml", "a/README b/README", "a/x.yml b/y.yml"),
            ("out/a.js! out/b/c.js!", "a.js", "--build-output out/**"),
            ("out/a.js! out/b", "a.js", "out/a.js out/b"),
            (&*format!("+doc/a{}", r"\xff".repeat(40)), "doc/README", "doc/a?*"),
            ("+a,b +c,d", "a_b", "a,b c?d"),
            (r"+a*b +{c,d} +f\x5cg", "README", "?c?d? a?b f?x5cg"),
        ] {
            assert_eq!(learned(changes, bystanders), expected, "{changes}");
        }
    }

    #[test]
    fn a_name_that_changes_from_run_to_run_becomes_a_pattern() {
        for (name, expected) in [
            ("logs/run-2027-01-02T13-22-12Z.log", "logs/run-*.log"),
            ("logs/core.48211", "logs/core.*"),
            ("logs/build20270102.txt", "logs/build*.txt"),
            ("logs/index-BxK3a9Zq.js", "logs/index-*.js"),
            ("logs/job-3f2b8c1e-9d4a-4cab-beef-0a1b2c3d4e5f.json", "logs/job-*.json"),
            ("tmp.kqzlpavvre/a", "tmp.*/**"),
            ("tmpab_xyzqw", "tmp*"),
            ("logs/python3-ReadMe.mp4", "logs/python3-ReadMe.mp4"),
            ("logs/i18next.js", "logs/i18next.js"),
            ("logs/OAuth2Client.ts", "logs/OAuth2Client.ts"),
            ("logs/sha256.c", "logs/sha256.c"),
            ("buildZQnp76/a", "build*/**"),
            ("build.xQnp7k/a", "build.*/**"),
            ("testUtils/a", "testUtils/**"),
            ("parseHTML/a", "parseHTML/**"),
            // A wider pattern would cover a file that is there.
            ("48211", "?????"),
            ("482113", "482113"),
        ] {
            assert_eq!(learned(&format!("+{name}"), "README logs/keep"), expected);
        }
    }

    #[test]
    fn many_paths_become_ten_entries_but_never_everything() {
        let files = |name: &str| (0..12).map(|at| format!("{name}{at}.txt")).collect::<Vec<_>>().join(" ");
        let changes = format!("{} {}", files("docs/page"), "src/a.rs");
        assert_eq!(learned(&changes, "docs/keep.txt src/b.rs"), "docs/*.txt src/a.rs");
        let scattered = files("top").replace(".txt", "");
        assert_eq!(learned(&scattered, "README").split(' ').count(), 12);
    }
}
