//! Random jobs, checked against a plain comparison of every file.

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
        job.sh(&script);
        let (edited, staged) = (worktree(&root), index(&job));
        let expected = &differences(&files, &edited) | &differences(&entries, &staged);

        let answer = job.roll_back();
        let set = |key: &str| list(&answer[key]).into_iter().map(str::to_owned).collect::<BTreeSet<_>>();
        let found = &set("touched") | &set("breaches");
        prop_assert_eq!(found, expected);

        prop_assert_eq!(&set("reverted") | &set("not_restored"), set("breaches"));
        for (before, after, now) in [(&files, &edited, worktree(&root)), (&entries, &staged, index(&job))] {
            prop_assert!(differences(before, &now).is_disjoint(&set("reverted")), "{answer}");
            prop_assert!(differences(after, &now).is_subset(&set("breaches")), "{answer}");
        }
        // Only an allowed change that is in the way can keep any other file from coming back.
        prop_assert!(set("not_restored").iter().all(|path| path == "src"), "{answer}");
        let saved = answer["rescue"].as_str().map(|folder| everything(Path::new(folder))).unwrap_or_default();
        for path in differences(&edited, &worktree(&root)) {
            prop_assert_eq!(saved.get(&Path::new("files").join(&path)), edited.get(Path::new(&path)), "{}", path);
        }
    }
}

/// Work of every kind, each piece with bytes of its own. `big.log` is over the budget.
const EARLIER: &str = "git checkout -qb topic; echo topic >a.txt; git commit -qam topic; git checkout -q main
    echo stash one >b.txt; git stash -q; echo stash two >src/main.rs; git stash -q
    echo staged | tee -a src/main.rs >a.txt; git add -u; echo edited >>src/main.rs; echo edited b >b.txt
    echo notes >src/notes; echo draft >draft; echo secret >.env; mkdir bin; echo app >bin/app; head -c 2M /dev/zero >big.log";

/// Inside the scope these only add lines, so no earlier bytes are overwritten by an allowed edit.
const STEPS: &[&str] = &[
    "git clean -qfdx",
    "git reset -q --hard",
    "git reset -q",
    "git checkout -q -- .",
    "git stash -qu",
    "git stash drop -q",
    "git stash clear",
    "git branch -qD topic",
    "git branch -qf topic main",
    "git checkout -qf topic",
    "git add -A; git commit -qm job",
    "git reflog expire --expire=now --all; git gc -q --prune=now",
    "git worktree add -q --detach src/tree",
    "git worktree add -q tree; mv .env draft tree",
    "echo job | tee .env big.log draft >a.txt",
    "echo job >>src/main.rs",
    "rm -r src bin",
    "mv .env src/env",
];

fn lines_of(tree: Tree) -> BTreeSet<String> {
    let texts = tree.into_values().map(|(_, bytes)| String::from_utf8_lossy(&bytes).into_owned());
    texts.flat_map(|text| text.lines().map(str::to_owned).collect::<Vec<_>>()).collect()
}

proptest! {
    #![proptest_config(Config { cases: 40, rng_seed: RngSeed::Fixed(5), failure_persistence: None, max_shrink_iters: 60, ..Config::default() })]

    #[test]
    fn no_job_loses_earlier_bytes_that_were_not_named(steps in prop::collection::vec(prop::sample::select(STEPS), 1..6)) {
        let job = Job { dir: Dir::repo(FILES), aside: Dir::new() };
        job.sh(EARLIER);
        let commits = job.sh("git rev-parse topic stash@{0} stash@{1}");
        let mut earlier = worktree(&job.dir.path(""));
        earlier.remove(Path::new("big.log"));
        job.aside.write("job", format!("echo started >&2\n{}\ntrue", steps.join("\n")));
        let said = job.sh("ASSESS_KEEP_IGNORED_MB=1 assess run --enforce --writes src --report $ASIDE/report -- sh $ASIDE/job 2>&1 || :");
        prop_assert!(said.starts_with("warning: ") && said.contains("cannot restore them: big.log\nstarted"), "{said}");

        let report: serde_json::Value = serde_json::from_str(&job.aside.read("report")).unwrap();
        let rescue = report["boundary"]["rescue"].as_str().map(|folder| everything(Path::new(folder)));
        let left = &lines_of(worktree(&job.dir.path(""))) | &lines_of(rescue.unwrap_or_default());
        // What was committed before is still in the history.
        let committed: BTreeSet<_> = FILES.iter().flat_map(|(_, text)| text.lines()).map(str::to_owned).collect();
        let lost = &(&lines_of(earlier) - &left) - &committed;
        prop_assert!(lost.is_empty(), "{lost:?}: {said}");
        let reachable = job.sh("git gc -q --prune=now; git rev-list --objects --all; git stash list --format=%H");
        prop_assert!(commits.lines().all(|commit| reachable.contains(commit)), "{said}");
    }
}
