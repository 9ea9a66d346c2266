//! What `assess boundary commits` holds a merge to, and judging by one scope.

use crate::commits::{T1, commit, judged, narrow, wide};
use crate::support::Dir;

/// On `work`, which has a commit in scope. `main` and `other` have each fixed a file since.
fn diverged() -> Dir {
    let dir = Dir::repo(&[(T1, &narrow()), ("tax", "1\n\n\n\n\n1\n"), ("fee", "1\n"), ("image", "\x001")]);
    dir.sh("git branch work; git checkout -qb other; echo 2 >fee; git commit -qam fee; git checkout -q main
        sed -i 1s/1/2/ tax; printf '\\0002' >image; touch added; git add -A; git commit -qm fix; git checkout -q work")
    .ok();
    commit(&dir, "[task:t1]", "src/a");
    dir
}

#[test]
fn a_merge_is_held_to_what_git_would_not_have_merged() {
    let merge = "git merge -q --no-commit main";
    for (script, expected) in [
        (merge.to_owned(), "pass"),
        (format!("{merge}; git checkout -q HEAD tax"), "breach tax"),
        (format!("{merge}; git rm -qf added"), "breach added"),
        (format!("{merge} -s ours"), "breach added image tax"),
        (format!("sed -i 6s/1/3/ tax; git commit -qam both; {merge}"), "pass"),
        (format!("printf '\\0003' >image; git commit -qam both; {merge} || git add image"), "breach image"),
        (format!("{merge} other"), "pass"),
        (format!("{merge} other; git checkout -q HEAD fee"), "breach fee"),
    ] {
        let dir = diverged();
        dir.sh(&format!("{script}; git commit -qm '[task:t1] merge'")).ok();
        assert_eq!(judged(&dir, "main..work").last().unwrap(), expected, "{script}");
    }
}

#[test]
fn merging_again_runs_no_driver_and_writes_no_object() {
    let dir = diverged();
    dir.sh("sed -i 6s/1/3/ tax; git commit -qam both; echo 'tax merge=mine' >.git/info/attributes
        git config merge.mine.driver 'touch .git/ran'; git merge -q -m '[task:t1]' main; rm .git/ran")
        .ok();
    let objects = || dir.sh("find .git/objects .git/ran").stdout;
    let before = objects();
    assert_eq!(judged(&dir, "main..work").last().unwrap(), "breach tax");
    assert_eq!(objects(), before);
}

#[test]
fn a_required_task_makes_an_unmarked_commit_a_breach_but_not_a_plain_merge() {
    let dir = diverged();
    commit(&dir, "no mark", "src/b");
    dir.sh("git merge -q --no-edit main").ok();
    assert_eq!(judged(&dir, "main..work --require-task"), ["pass", "breach src/b", "none"]);
    dir.sh("git rm -q added; git commit -q --amend --no-edit").ok();
    assert_eq!(judged(&dir, "main..work --require-task")[2], "breach added");
}

#[test]
fn a_scope_judges_every_commit_and_the_range_cannot_widen_it() {
    let dir = Dir::repo(&[(T1, &narrow()), ("assess.toml", "[boundary.roles]\nbot.writes = ['src']")]);
    dir.sh("git checkout -qb work").ok();
    commit(&dir, "no mark", "src/a");
    dir.write(T1, wide());
    dir.write("assess.toml", "[boundary.roles]\nbot.writes = ['**']");
    commit(&dir, "[task:unknown]", "");
    for (scope, second) in [
        ("--writes src", format!("breach assess.toml {T1}")),
        ("--role bot", format!("breach assess.toml {T1}")),
        (&format!("--spec {T1}"), "breach assess.toml".to_owned()),
        ("--deny docs", format!("breach {T1}")),
    ] {
        assert_eq!(judged(&dir, &format!("main..work {scope}")), ["pass", &second], "{scope}");
    }
}
