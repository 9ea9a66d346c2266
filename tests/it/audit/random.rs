//! Random edits, checked against a plain comparison of every file.

use std::collections::BTreeSet;
use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::{FILES, Job, Tree, everything, list, worktree};
use crate::support::Dir;

const PATHS: &[&str] = &[
    "a.txt",
    "b.txt",
    "a.txt/in",
    "docs",
    "docs/guide.md",
    "docs/é/deep",
    "src/main.rs",
    "src/new",
    "src",
    "x.log",
    "bin/app",
];

/// Shell lines, which may fail: a file may be where one needs a folder.
fn edits() -> impl Strategy<Value = String> {
    let path = || prop::sample::select(PATHS);
    let edit = (0..10, path(), path(), 0..1000_usize).prop_map(|(kind, path, other, number)| {
        let clear = format!("rm -rf {path}; mkdir -p $(dirname {path})");
        match kind {
            0 | 1 => format!("mkdir -p $(dirname {path}); echo {number:03} >{path}"),
            2 => format!("{clear}; echo {number} >{path}"),
            3 => format!("rm -rf {path}"),
            4 => format!("test -f {path} && chmod {} {path}", ["755", "600", "644"][number % 3]),
            5 => format!("{clear}; ln -s /nowhere/{number}/x {path}"),
            6 => format!("mv {other} {path}"),
            7 => format!("test -f {path} && cp -p {path} t && mv t {path}"),
            8 => format!("git add {path}"),
            _ => format!("git checkout -q HEAD -- {path}"),
        }
    });
    prop::collection::vec(edit, 0..9).prop_map(|edits| format!("set +e\n{}\ntrue", edits.join("\n")))
}

fn differences(before: &Tree, after: &Tree) -> BTreeSet<String> {
    let paths = before.keys().chain(after.keys()).filter(|path| before.get(*path) != after.get(*path));
    paths.map(|path| path.to_str().unwrap().to_owned()).collect()
}

fn index(job: &Job) -> Tree {
    let entry = |line: &str| line.split_once('\t').map(|(entry, path)| (path.into(), (0, entry.into())));
    job.sh("git ls-files -sz").split('\0').filter_map(entry).collect()
}

proptest! {
    #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(5), failure_persistence: None, max_shrink_iters: 60, ..Config::default() })]

    #[test]
    fn the_audit_finds_what_a_plain_comparison_does_and_a_rollback_undoes_it(earlier in edits(), script in edits()) {
        let job = Job { dir: Dir::repo(FILES), aside: Dir::new() };
        // No pause: many of these stamps are as new as the snapshot.
        job.sh(&format!("{earlier}; assess boundary snapshot --writes 'src/**' --out $ASIDE/before"));
        let root = job.dir.path("");
        let (files, entries) = (worktree(&root), index(&job));
        let ignored = job.sh("git ls-files -zoi --exclude-standard");
        job.sh(&script);
        let (edited, staged) = (worktree(&root), index(&job));
        let expected = &differences(&files, &edited) | &differences(&entries, &staged);

        let answer = job.roll_back();
        let set = |key: &str| list(&answer[key]).into_iter().map(str::to_owned).collect::<BTreeSet<_>>();
        let found = &set("touched") | &set("breaches");
        // An ignored file is known by its stamp, so it counts even if it was only touched.
        let is_ignored = |path: &str| ignored.split('\0').any(|it| it == path);
        prop_assert!(found.is_superset(&expected) && found.difference(&expected).all(|it| is_ignored(it)), "{found:?} {expected:?}");

        prop_assert_eq!(&set("reverted") | &set("not_restored"), set("breaches"));
        for (before, after, now) in [(&files, &edited, worktree(&root)), (&entries, &staged, index(&job))] {
            prop_assert!(differences(before, &now).is_disjoint(&set("reverted")), "{answer}");
            prop_assert!(differences(after, &now).is_subset(&set("breaches")), "{answer}");
        }
        // Only an allowed change that is in the way can keep any other file from coming back.
        prop_assert!(set("not_restored").iter().all(|path| is_ignored(path) || path == "src"), "{answer}");
        let saved = answer["rescue"].as_str().map(|folder| everything(Path::new(folder))).unwrap_or_default();
        for path in differences(&edited, &worktree(&root)) {
            prop_assert_eq!(saved.get(&Path::new("files").join(&path)), edited.get(Path::new(&path)), "{}", path);
        }
    }
}
