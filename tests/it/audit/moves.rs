//! Rolling back a move of something that has no backup.

use super::{Job, paths, worktree};

const NESTED: &str = "git init -q proj; echo x >proj/x; git -C proj add x; git -C proj -c user.name=a -c user.email=a@b commit -qm x";

#[test]
fn the_only_copy_is_moved_back() {
    for (before, script) in [
        ("echo secret >.env", "mv .env env.bak"),
        ("echo secret >.env", "mv .env a.txt"),
        ("mkdir -p bin/deep; echo 1 >bin/one; echo 2 >bin/deep/two", "mv bin bin.old"),
        (NESTED, "mv proj proj2"),
        ("", "git tag new; mv .git .git.bak"),
    ] {
        let job = Job::keeping_nothing(before, "--read-only");
        let state = || (worktree(&job.dir.path("")), job.sh("ls -A . */; git status --porcelain"));
        let before = state();
        job.sh(script);
        let answer = job.roll_back();
        assert_eq!(paths(&answer["not_restored"]), "", "{script}: {answer}");
        assert_eq!(state(), before, "{script}");
    }
}

#[test]
fn the_only_copy_stays_where_it_is_if_its_old_place_is_taken() {
    let job = Job::keeping_nothing("echo secret >.env", "--read-only");
    job.sh("mv .env env.bak; echo job >.env");
    assert_eq!(paths(&job.roll_back()["not_restored"]), ".env env.bak");
    assert_eq!(job.sh("cat env.bak"), "secret\n");
}

#[test]
fn a_repository_that_is_moved_back_with_a_new_hook_is_not_called_reverted() {
    let job = Job::new(NESTED, "--read-only");
    job.sh("mv proj proj2; echo x >proj2/.git/hooks/pre-push");
    assert_eq!(paths(&job.roll_back()["not_restored"]), "proj/.git");
    assert_eq!(paths(&job.roll_back()["reverted"]), "proj/.git/hooks/pre-push");
}

#[test]
fn a_rollback_makes_no_stub_of_a_git_folder_that_is_gone() {
    let job = Job::new("", "--read-only");
    job.sh("mv .git $ASIDE/git; echo job >new");
    assert_eq!(paths(&job.roll_back()["not_restored"]), ".git new");
    job.sh("test ! -e .git");
}
