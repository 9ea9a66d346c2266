//! Entry points for `cargo fuzz`, which feed arbitrary bytes to each hand-written parser.

use std::sync::LazyLock;

use crate::compare::recorded::Recorder;
use crate::de::read::Required;
use crate::de::read::duration;
use crate::input::files::Stream;
use crate::input::json::Records;
use crate::model::glob::{Grant, Pattern, WidePattern, Wildcard, normal};
use crate::model::record::Record;
use crate::policy::codeowners::CodeOwners;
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

fn records(bytes: &[u8]) {
    static POLICY: LazyLock<Policy> = LazyLock::new(Policy::default);
    static RECORDER: LazyLock<Recorder> = LazyLock::new(|| Recorder::new(Policy::default()));
    let open = || {
        Records::new(Stream { name: String::new(), bytes: Box::new(std::io::Cursor::new(bytes.to_vec())) })
    };
    let (mut bindings, mut pairs) = (open(), open());
    while let Ok(Some(binding)) = bindings.next::<Required<Facts>>() {
        let _ = binding.map(|Required(facts)| crate::assess(&facts, &POLICY, Time::from_micros(0)));
    }
    while let Ok(Some(pair)) = pairs.next::<Required<Record>>() {
        let _ = pair.map(|Required(pair)| RECORDER.judge(&pair));
    }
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
        ];
        for sample in samples.map(str::as_bytes) {
            (0..=sample.len()).for_each(|length| super::run(None, &sample[..length]));
        }
    }
}
