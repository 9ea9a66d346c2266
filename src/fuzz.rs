//! Entry points for `cargo fuzz`, which feed arbitrary bytes to each hand-written parser.

use std::path::Path;
use std::sync::LazyLock;
use std::time::SystemTime;

use crate::assessment::boundary::{Cause, judge};
use crate::compare::difference::{Difference, ValueChange, ValueClass};
use crate::compare::recorded::Recorder;
use crate::compare::sightings::Part;
use crate::de::read::{Read, Required, duration};
use crate::disk::path::escape_path;
use crate::git::index::Index;
use crate::github::protection::Protection;
use crate::github::{Repository, suggest};
use crate::input::agent_event::Event;
use crate::input::files::Stream;
use crate::input::json::Records;
use crate::model::git_grant::{ConfigKey, HookName};
use crate::model::glob::{Grant, Pattern, WidePattern, Wildcard, normal};
use crate::model::pull::Pull;
use crate::model::record::Record;
use crate::model::scope::{Change, ChangeKind, Scope};
use crate::model::text::Token;
use crate::model::traits::{TraitPattern, Traits};
use crate::policy::codeowners::CodeOwners;
use crate::readiness::selector::Narrowing;
use crate::why::learn::{Bystanders, Grants};
use crate::worktree::Snapshot;
use crate::{Facts, Policy, Time};

type Parser = fn(&[u8]);

const PARSERS: &[(&str, Parser)] = &[
    ("patterns", patterns),
    ("grants", grants),
    ("codeowners", codeowners),
    ("times", times),
    ("frontmatter", frontmatter),
    ("snapshot", snapshot),
    ("records", records),
    ("pairs", pairs),
    ("pulls", pulls),
    ("conditions", conditions),
    ("pointers", pointers),
    ("events", events),
    ("manifests", manifests),
    ("learning", learning),
    ("policies", policies),
    ("protection", protection),
    ("index", index),
    ("names", names),
];

/// Runs the parser of that name, or all of them.
pub fn run(name: Option<&str>, bytes: &[u8]) {
    for (parser_name, parse) in PARSERS {
        if name.is_none_or(|name| name == *parser_name) {
            parse(bytes);
        }
    }
}

/// Calls `check` with the first line, and with the rest as a normalised path.
fn text_and_path(bytes: &[u8], check: impl FnOnce(&str, &str)) {
    let text = String::from_utf8_lossy(bytes);
    let (first, path) = text.split_once('\n').unwrap_or((&text, ""));
    assert_eq!(normal(&normal(path)), normal(path));
    check(first, &normal(path));
}

fn patterns(bytes: &[u8]) {
    text_and_path(bytes, |text, path| {
        if let (Ok(narrow), Ok(wide)) = (Pattern::new(text), WidePattern::new(text)) {
            assert!(!narrow.matches(path) || wide.matches(path), "a denial must cover all that a grant does");
            assert!(!narrow.matches(path) || narrow.guards(path), "and so must a guard");
        }
        let _ = text.parse::<Wildcard>().map(|glob| glob.matches(path));
        assert!(Wildcard::escape(text).parse::<Wildcard>().is_ok_and(|glob| glob.matches(text)));
    });
}

fn grants(bytes: &[u8]) {
    text_and_path(bytes, |text, path| {
        assert!(!Grant::new(text).is_ok_and(|grant| grant.matches(path)) || path.contains('/'))
    });
}

fn codeowners(bytes: &[u8]) {
    text_and_path(bytes, |text, path| {
        let _ = CodeOwners::new(text).0.line_of(path);
    });
}

fn times(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let _ = duration(&text);
    if let Ok(time) = text.parse::<Time>() {
        assert_eq!(time.to_string().parse(), Ok(time));
    }
}

fn frontmatter(bytes: &[u8]) {
    let _ = crate::task::frontmatter::split(&String::from_utf8_lossy(bytes));
    let _ = crate::task::spec::Spec::parse(&String::from_utf8_lossy(bytes));
}

fn snapshot(bytes: &[u8]) {
    let _ = Snapshot::decode(std::io::Cursor::new(bytes));
    let _ = Snapshot::from_tables(bytes);
}

fn each_record<T: Read>(bytes: &[u8], mut check: impl FnMut(T)) {
    let bytes = Box::new(std::io::Cursor::new(bytes.to_vec()));
    let mut records = Records::new(Stream { name: String::new(), bytes });
    while let Ok(Some(record)) = records.next::<Required<T>>() {
        let _ = record.map(|Required(record)| check(record));
    }
}

/// Bindings, with their tags and traits.
fn records(bytes: &[u8]) {
    static POLICY: LazyLock<Policy> = LazyLock::new(Policy::default);
    each_record(bytes, |facts: Facts| drop(crate::assess(&facts, &POLICY, Time::from_micros(0))));
}

/// Recorded values, under every kind of noise.
fn pairs(bytes: &[u8]) {
    const NOISE: &str = "[surfaces.price]\nignore = ['/a/*/b']\nunordered = true\ntolerance = 0.01";
    static RECORDER: LazyLock<Recorder> = LazyLock::new(|| Recorder::new(NOISE.parse().unwrap_or_default()));
    each_record(bytes, |pair: Record| drop(RECORDER.judge(&pair)));
}

fn pulls(bytes: &[u8]) {
    each_record(bytes, |pull: Pull| drop(serde_json::to_string(&pull)));
}

/// A condition, and then traits as the log stores them.
fn conditions(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let (first, rest) = text.split_once('\n').unwrap_or((&text, ""));
    let stored = Traits::from_stored(rest);
    if let Ok(pattern) = first.parse::<TraitPattern>() {
        assert_eq!(pattern.as_str().parse().as_ref(), Ok(&pattern), "a stored waiver must read back");
        let merged = pattern.holds(&stored.common(&Traits::unknown()));
        assert!(merged.is_none(), "nothing is known of traits that were merged with unknown ones");
    }
    let mut traits = Traits::default();
    traits.add("label", first);
    traits.add_paths([rest]);
    for pattern in traits.iter().filter_map(|listed| TraitPattern::exactly(listed).ok()) {
        assert_eq!(pattern.holds(&traits), Some(true), "{pattern:?} must select {traits:?}");
    }
}

/// What selects divergences: a pointer and then one to match, or either as the log stores it.
fn pointers(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let (first, pointer) = text.split_once('\n').unwrap_or((&text, ""));
    let part = Part::Difference(Difference { pointer: pointer.into(), change: ValueChange::Value });
    if let Ok(pattern) = first.parse() {
        let _ = Narrowing { differs: vec![pattern], ..Narrowing::default() }.covers(&part);
    }
    let _ = serde_json::from_str::<Narrowing>(first).map(|it| (it.covers(&part), it.options()));
    let _ = Part::from_stored(first);
    let _ = ValueClass::of_shown(first, pointer, &[pointer]);
}

fn events(bytes: &[u8]) {
    let _ = Event::read(bytes).and_then(|event| event.writes());
}

fn manifests(bytes: &[u8]) {
    if let Ok(manifest) = crate::ops::run::preflight::parse(&String::from_utf8_lossy(bytes)) {
        let _ = (manifest.faults(), Grants::of(&manifest.scope(None)).flags());
    }
}

/// Paths that a job made, a line each. The scope that is learned must allow them.
fn learning(bytes: &[u8]) {
    let paths = bytes.split(|byte| *byte == b'\n').take(40).map(escape_path);
    let is_plain = |path: &String| {
        path.len() < 100
            && path
                .split('/')
                .all(|name| !["", ".", "..", ".git", ".github"].contains(&&*name.to_lowercase()))
    };
    let paths: Vec<_> = paths.filter(is_plain).collect();
    let made =
        |path: &String| Change { path: path.into(), change: Some(ChangeKind::Created), ..Change::default() };
    let changes: Vec<_> = paths.iter().map(made).collect();
    let nothing = Scope { writes: Some(Vec::new()), ..Scope::default() };
    let learned = Grants::learn(&nothing, &changes, &Bystanders::new(Vec::new())).designated_outputs;
    let writes: Result<Vec<_>, _> = learned.iter().map(|text| Pattern::new(text)).collect();
    assert!(writes.is_ok(), "{learned:?} must be patterns");
    let scope = Scope { writes: writes.ok(), ..nothing };
    let refused = judge(&scope, &changes).breaches.into_iter().find(|it| it.cause == Cause::OutsideScope);
    assert!(refused.is_none(), "{learned:?} must allow {paths:?}");
}

fn policies(bytes: &[u8]) {
    let Ok(policy) = String::from_utf8_lossy(bytes).parse::<Policy>() else { return };
    let binding =
        br#"{"id": 1, "phase": "build", "pulls": [{"files": ["db/a"], "labels": ["a"]}], "changes": ["a"]}"#;
    each_record(binding, |facts: Facts| drop(crate::assess(&facts, &policy, Time::from_micros(0))));
}

/// GitHub's rules for a branch.
fn protection(bytes: &[u8]) {
    let mut protection = Protection::default();
    if serde_json::from_slice(bytes).is_ok_and(|answer| protection.add(&answer).is_ok()) {
        let _ = suggest::policy(protection, Path::new("/dev/null")).policy.parse::<Policy>();
    }
}

fn index(bytes: &[u8]) {
    for index in [20, 32]
        .into_iter()
        .filter_map(|id_length| Index::from_file(bytes, bytes.len() as u64, id_length, None))
    {
        let entries = index.entries();
        assert!(entries.differences(&entries).is_empty());
        for (at, entry) in entries.0.iter().enumerate() {
            let _ = (index.has_size(at, 0), entries.clashing(entry.path).count());
        }
    }
}

/// The small formats of one line.
fn names(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let _ = crate::store::loss_notes::Note::named(Path::new(&*text), SystemTime::UNIX_EPOCH)
        .map(|it| Time::from(it.written));
    let _ = crate::ops::push::refs::parse(&text);
    let _ = text.parse::<Repository>();
    let _ = text.parse::<HookName>().map(|hook| hook.matches(&text));
    assert!(
        text.parse::<ConfigKey>().is_err() || text.parse().is_ok_and(|key: ConfigKey| key.matches(&text))
    );
    let _ = (Token::new(&text), crate::task::signature::verify(b"", &text, &text));
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_parser_holds_on_samples_and_on_their_beginnings() {
        let samples = [
            "**/{a,é}?/*\nx/é1/y",
            "bin/**\nbin/a",
            "[a-é]/é@(a|(b))/{1..2}[[:x:]] @a/b #\nx",
            "2026-06-04 09:00+02",
            "---\ntask_id: a\n---",
            r#"[{"id":1}]"#,
            "label=a*\nlabel=ab\n",
            "/a/*/**\n/a/*/b",
            "record-3-a-at178000000000000001-pid1",
        ];
        for sample in samples.map(str::as_bytes) {
            (0..=sample.len()).for_each(|length| super::run(None, &sample[..length]));
        }
    }
}
