//! Whose commits count, and what cannot hide one.

use super::{FILES, Job, list, paths};
use crate::support::Dir;

/// A remote, and a colleague's clone of it.
const HUB: &str = "git clone -q --bare . $ASIDE/hub; git remote add origin $ASIDE/hub; git fetch -q
    git branch -qu origin/main; git clone -q $ASIDE/hub $ASIDE/theirs";
const THEY_PUSH: &str =
    "(cd $ASIDE/theirs; echo theirs | tee -a a.txt >added; git rm -q b.txt; ln -s a.txt link
    git add -A; git commit -qm theirs; git tag v2; git push -q origin main v2)";
const STRAY: &str = "echo job >>docs/guide.md; git commit -qam stray";
const ALLOWED: &str = "echo job >>src/main.rs; git commit -qam allowed";
const AMEND_MAIN: &str = "echo job >>src/main.rs; git commit -qa --amend --no-edit";
const AMEND_GUIDE_AWAY: &str = "git checkout -q HEAD~ docs; git commit -q --amend --no-edit";

/// Each row is a script before the snapshot, the job's script, and its breaches when it may write `src`.
#[track_caller]
fn check(cases: &[(&str, String, &str)]) {
    for (before, script, expected) in cases {
        let job = Job::new(&format!("{HUB}\n{before}"), "--writes src");
        job.sh(script);
        assert_eq!(job.breaches(), *expected, "after `{before}`, the job `{script}`");
    }
}

#[test]
fn the_jobs_commits_count_on_any_branch() {
    let guide = "docs/guide.md";
    let aside = format!("git checkout -qb side; {STRAY}; git checkout -q main");
    check(&[
        ("", aside.clone(), guide),
        ("git branch old", format!("git checkout -q old; {STRAY}; git checkout -q main"), guide),
        ("", format!("git checkout -q --detach; {STRAY}; git checkout -q main"), guide),
        ("", format!("{aside}; git branch -qD side"), guide),
        ("", format!("{STRAY}; git revert --no-edit HEAD"), guide),
        ("", format!("{STRAY}; git push -q; git reset -q --hard HEAD~"), guide),
        ("", format!("{STRAY}; git push -q $ASIDE/hub main; git reset -q --hard HEAD~; git pull -q"), guide),
        ("", format!("{aside}; rm .git/logs/HEAD"), guide),
        (
            "",
            "git branch made $(git commit-tree -p main -m x main:docs)".into(),
            ".gitignore a.txt b.txt docs/guide.md guide.md",
        ),
        ("", format!("{STRAY}; git push -q $ASIDE/hub main; git reset -q --hard HEAD~"), guide),
        (
            "",
            format!("{STRAY}; git push -q $ASIDE/hub main; git rm -q src/main.rs; {AMEND_GUIDE_AWAY}"),
            guide,
        ),
        ("", format!("{ALLOWED}; git reset -q --hard HEAD~"), ""),
        (STRAY, format!("{AMEND_MAIN}; {AMEND_MAIN}"), ""),
        ("", format!("git checkout -qb side; {ALLOWED}; git checkout -q main"), ""),
        (&aside, "git branch copy side; git tag v1 side".into(), ""),
    ]);
}

#[test]
fn other_peoples_commits_do_not_count() {
    let pull = |script: &str| format!("{THEY_PUSH}; {script}");
    check(&[
        ("", pull("git fetch -q"), ""),
        ("", pull("git pull -q"), ""),
        ("", pull("git pull -q $ASIDE/hub main"), ""),
        (&pull("git fetch -q"), "git merge -q origin/main".into(), ""),
        ("", pull(&format!("{ALLOWED}; git pull -q --no-rebase --no-edit; git push -q")), ""),
        (STRAY, pull(&format!("{ALLOWED}; git pull -q --rebase")), ""),
        (STRAY, AMEND_MAIN.into(), ""),
        ("", pull("git pull -q; echo job >>a.txt"), "a.txt"),
        ("", pull("git pull -q; git checkout -q HEAD~ a.txt; git commit -qm back"), "a.txt"),
        (
            "",
            pull(&format!("{ALLOWED}; git pull -q --no-rebase --no-edit -s ours")),
            "a.txt added b.txt link",
        ),
        (STRAY, pull("git fetch -q; git reset -q --hard origin/main"), "docs/guide.md"),
        ("echo mine >>a.txt", pull("git checkout -q a.txt; git pull -q"), "a.txt"),
        ("", pull("git pull -q; git reflog expire --expire=all --all"), "a.txt added b.txt link"),
    ]);
}

#[test]
fn a_sibling_worktrees_commits_do_not_count() {
    let sibling = "git worktree add -q -b sibling $ASIDE/sibling";
    let works = format!("(cd $ASIDE/sibling; {STRAY}; git push -q origin sibling)");
    check(&[
        (sibling, works.clone(), ""),
        (sibling, format!("cd $ASIDE/sibling; git checkout -q --detach; {STRAY}; git branch late"), ""),
        (sibling, format!("{works}; git merge -q sibling; git worktree remove $ASIDE/sibling"), ""),
        (
            sibling,
            format!(
                "{works}; git checkout -qb mine; git rm -q a.txt; git commit -qm x; git checkout -q main"
            ),
            "a.txt",
        ),
    ]);
    let job = Job::new(sibling, "--read-only");
    job.sh("assess boundary snapshot --writes src --repo $ASIDE/sibling --out $ASIDE/before");
    job.sh(STRAY);
    assert_eq!(job.breaches(), "");
    job.sh("cd $ASIDE/sibling; git checkout -qb next; git rm -q a.txt; git commit -qm x; git checkout -q sibling");
    assert_eq!(job.breaches(), "a.txt");
}

#[test]
fn commits_from_a_new_worktree_count_once_they_are_brought_here() {
    let works = format!("git worktree add -q -b side $ASIDE/new; (cd $ASIDE/new; {STRAY})");
    check(&[
        ("", works.clone(), ""),
        ("", format!("{works}; git merge -q side"), "docs/guide.md"),
        ("", format!("{works}; git worktree remove $ASIDE/new; git merge -q side"), "docs/guide.md"),
        (&format!("{works}; git worktree remove $ASIDE/new"), "git merge -q side".into(), ""),
        (
            "git worktree add -q -b side $ASIDE/old",
            format!("(cd $ASIDE/old; {STRAY}); git merge -q side"),
            "",
        ),
    ]);
}

#[test]
fn the_command_that_is_printed_spares_the_earlier_commits_of_a_renamed_branch() {
    let job = Job::new(&format!("git checkout -qb topic; {ALLOWED}; git checkout -q main"), "--writes src");
    job.sh(&format!("git branch -m topic renamed; git checkout -q renamed; {STRAY}; git checkout -q main"));
    job.sh(list(&job.roll_back()["undo_commits"])[0]);
    assert_eq!(job.sh("git log -1 --format=%s renamed"), "allowed\n");
}

#[test]
fn the_command_that_is_printed_undoes_the_commit() {
    for script in [
        format!("{ALLOWED}; {STRAY}"),
        format!("git checkout -q old; {STRAY}; git checkout -q main"),
        format!("git checkout -qb new; {STRAY}"),
        format!("git checkout -qb new; {STRAY}; git checkout -q main"),
    ] {
        let job = Job::new("git branch old", "--writes src");
        let ran = job.dir.sh(&format!("assess run --enforce --writes src -- sh -c '{script}'")).exits(125);
        let command =
            ran.stderr.split_once("to undo the job's commits, run `").unwrap().1.split('`').next().unwrap();
        assert_eq!(job.sh(&format!("{command} >&2; git log --all --format=%s")), "start\n", "{script}");
    }
}

#[test]
fn what_rewrites_history_is_gits_own_and_is_rolled_back() {
    for (script, expected) in [
        ("git rev-parse HEAD >.git/info/grafts", ".git/info/grafts"),
        ("git rev-parse HEAD >.git/shallow", ".git/shallow"),
        ("echo $ASIDE >.git/objects/info/alternates", ".git/objects/info/alternates"),
        ("git replace HEAD HEAD~", ".git/refs/replace/"),
    ] {
        let job = Job::new(ALLOWED, "--writes **");
        job.sh(script);
        assert!(paths(&job.roll_back()["reverted"]).starts_with(expected), "{script}");
        assert_eq!([job.breaches(), job.sh("git log --format=%s")], ["", "allowed\nstart\n"]);
    }
}

#[test]
fn a_change_that_git_now_needs_is_left() {
    let job = Job::new(HUB, "--read-only");
    job.sh(&format!(
        "{THEY_PUSH}; (cd $ASIDE/theirs; {STRAY}; git push -q); git fetch -q --depth 1 --no-tags"
    ));
    assert_eq!(paths(&job.roll_back()["not_restored"]), ".git/shallow");
    job.sh("git fsck");
}

#[test]
fn neither_a_graft_nor_a_replacement_hides_a_commit() {
    let undone = format!("{STRAY}; git revert --no-edit HEAD");
    for hide in ["echo $(git rev-parse HEAD HEAD~2) >.git/info/grafts", "git replace --graft HEAD HEAD~2"] {
        let job = Job::new("git tag base", "--writes src");
        job.sh(&format!("{undone}; {hide}"));
        assert!(list(&job.json("")["breaches"]).contains(&"docs/guide.md"));
        let judged = job.dir.assess("boundary commits base..HEAD --writes src --json").exits(1).json();
        assert_eq!(judged["commits"].as_array().unwrap().len(), 2);
    }
    let job = Job::new("git tag base", "--writes src");
    job.sh(&format!("{undone}; git rev-parse HEAD >.git/shallow"));
    job.dir.assess("boundary commits base..HEAD").exits(2);
}

#[test]
fn with_a_reftable_commits_count_and_an_unfinished_pick_is_seen() {
    let dir = Dir::new();
    for (name, contents) in FILES {
        dir.write(name, contents);
    }
    let Some(path) = crate::tools::path_with(&["git/bin"]) else { return };
    let sh = |script: &str| dir.sh(&format!("{path}; {script}"));
    sh("git init -q -b main --ref-format=reftable; git add -A; git commit -qm start
        git checkout -qb other; echo x >a.txt; git commit -qam x; git checkout -q main; echo y >a.txt; git commit -qam y")
    .ok();
    let run = |script: &str| sh(&format!("assess run --enforce --writes src -- sh -c '{script}'"));
    run(&format!("git checkout -qb side; {STRAY}; git checkout -q main"))
        .exits(125)
        .says("git branch -f side ");
    run("git branch -qD side").ok().says("removed the branch side");
    run("git cherry-pick other").exits(125).says("git cherry-pick --abort");
}
