//! `assess hook`, with real pushes to a bare repository.

use crate::commits::{T1, commit, narrow, wide};
use crate::support::{BIN, Dir, Ran};

const HOOK: &str = ".git/hooks/pre-push";
const LOG: &str = ".git/assess/assess.db";

/// On the branch `work`. The remote has `main`, with a spec that allows `src/**`.
pub fn clone() -> Dir {
    let dir = Dir::repo(&[(T1, &narrow())]);
    dir.sh("git init -q --bare .git/remote; git remote add origin \"$PWD/.git/remote\"
            git push -q origin main; git checkout -qb work")
        .ok();
    dir
}

fn enforcing() -> Dir {
    let dir = clone();
    dir.assess("hook install --enforce").ok();
    dir
}

pub fn script(dir: &Dir, path: &str, body: &str) {
    dir.write("text", format!("#!/bin/sh\n{body}\n"));
    // Copied by another process: a file that this one had open for writing may not be executable yet.
    dir.sh(&format!(
        "mkdir -p \"$(dirname {path})\"; rm -f {path}; cp text {path}; rm text; chmod +x {path}"
    ))
    .ok();
}

/// Pushes `work`, and checks that the remote has it exactly if git says so.
pub fn push(dir: &Dir, before: &str) -> Ran {
    let ran = dir.sh(&format!("{before} git push -qf origin work"));
    let arrived = dir.sh("test \"$(git -C .git/remote rev-parse work)\" = \"$(git rev-parse work)\"");
    assert_eq!(arrived.code == Some(0), ran.code == Some(0), "{}", ran.stderr);
    ran
}

pub fn rows(dir: &Dir, query: &str) -> Vec<String> {
    let db = rusqlite::Connection::open(dir.path(LOG)).unwrap();
    let mut statement = db.prepare(query).unwrap();
    statement.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

pub fn divergences(dir: &Dir) -> Vec<String> {
    rows(dir, "SELECT concat_ws(' ', binding, surface, old, new) FROM assessment_divergences ORDER BY id")
}

/// How many verdicts are noted as lost beside the default log.
pub fn losses(dir: &Dir) -> usize {
    dir.sh(&format!("ls {LOG}.lost | grep ^repository-1- || true")).stdout.lines().count()
}

/// Fails if any file of the log has this text.
pub fn assert_not_logged(dir: &Dir, text: &str) {
    assert!(dir.path(LOG).exists());
    dir.sh(&format!("grep -ai '{text}' {LOG}*")).exits(1);
}

#[test]
fn the_shadow_logs_a_breach_and_lets_it_through() {
    let dir = clone();
    dir.assess("hook install").ok();
    commit(&dir, "[task:t1] confidential", "src/a");
    assert_eq!(push(&dir, "").ok().stderr, "");
    commit(&dir, "[task:t1] confidential", "stray");
    push(&dir, "").ok().says("warning: commit").says("stray is outside the scope");
    commit(&dir, "[task:confidential]", "src/a");
    push(&dir, "").ok().says("no spec under");

    assert_eq!(divergences(&dir), ["work pre-push pass breach:outside_scope"]);
    assert_eq!(rows(&dir, "SELECT concat(sum(agreed), sum(diverged), sum(undecided)) FROM tallies"), ["111"]);
    assert_eq!(
        rows(&dir, "SELECT inputs ->> '$.commits[0].breaches[0].path' FROM divergences_view"),
        ["stray"]
    );
    assert_not_logged(&dir, "confidential");
}

#[test]
fn an_earlier_hook_gets_what_it_got_before_and_still_decides() {
    let dir = clone();
    script(&dir, ".git/hooks/pre-push.d/lint", "test ! -e .git/refuse");
    let body = "{ pwd; printf '<%s>' \"$@\"; cat; } > \"$(dirname \"$0\")/seen\"; .git/hooks/pre-push.d/lint";
    script(&dir, "tools/check", body);
    dir.sh("ln -s ../../tools/check .git/hooks/pre-push; echo /tools > .git/info/exclude; touch .git/refuse")
        .ok();
    commit(&dir, "[task:t1]", "src/a");
    push(&dir, "").exits(1);
    let seen = dir.read(".git/hooks/seen");
    assert!(seen.contains(">refs/heads/work "), "{seen}");

    for mode in ["", "--enforce"] {
        dir.sh(&format!("assess hook install {mode}; rm .git/hooks/seen")).ok();
        push(&dir, "").exits(1);
        assert_eq!(dir.read(".git/hooks/seen"), seen);
    }
    push(&dir, "rm .git/refuse;").ok();
    assert_eq!(divergences(&dir), ["work pre-push breach pass"]);
    assert_eq!(dir.sh("ls -d .git/hooks*").stdout, ".git/hooks\n");
}

#[test]
fn the_outcome_is_the_earlier_hooks_whatever_is_wrong_with_assess() {
    let dir = clone();
    script(&dir, HOOK, "test ! -e .git/refuse");
    dir.sh(&format!("cp {BIN} \".git/it's here\"; \".git/it's here\" hook install")).ok();
    let path = "PATH=${PATH#*:}";
    for breakage in [
        &format!("mkdir -p .git/assess; echo junk > {LOG}"),
        "echo 'not toml' > assess.toml",
        r#"printf '#!/bin/sh\nkill -9 $$\n' > ".git/it's here""#,
        r#"rm ".git/it's here""#,
    ] {
        commit(&dir, "[task:t1]", "stray");
        dir.sh(breakage).ok();
        let before = losses(&dir);
        push(&dir, &format!("touch .git/refuse; {path}")).exits(1);
        assert_eq!(losses(&dir), before + 1, "{breakage}");
        push(&dir, &format!("rm .git/refuse; {path}")).ok().says("shadow assessment failed");
    }
}

#[test]
fn enforcement_blocks_a_breach_and_an_unknown_and_says_why() {
    let dir = enforcing();
    commit(&dir, "[task:t1]", "src/a stray");
    let id = dir.sh("git rev-parse --short=12 HEAD").stdout;
    let message =
        format!("error: commit {} [task:t1]: stray is outside the scope, which may write src/**", id.trim());
    push(&dir, "").exits(1).says(&message);
    dir.sh("git commit -q --amend -m '[task:t9]'").ok();
    push(&dir, "").exits(1).says("task_id \"t9\"");
    dir.sh("git commit -q --amend -m 'no task'").ok();
    push(&dir, "").ok();
    commit(&dir, "[task:t1] a broken log is no reason to refuse", "src/a");
    let pushed = push(&dir, &format!("rm {LOG}*; echo junk > {LOG};")).ok().says("is not a database");
    assert!(!pushed.stderr.contains("shadow"), "{}", pushed.stderr);
}

#[test]
fn enforcement_without_assess_blocks_until_it_is_skipped() {
    let dir = clone();
    dir.sh(&format!("cp {BIN} .git/copy; .git/copy hook install --enforce; echo 'exit 127' > .git/copy"))
        .ok();
    commit(&dir, "[task:t1]", "src/a");
    push(&dir, "").exits(1).says("could not be judged");
    push(&dir, "ASSESS_SKIP_ALLOWED_PATHS=1").ok();
}

#[test]
fn skipping_skips_this_check_alone() {
    let dir = clone();
    script(&dir, HOOK, "test ! -e .git/refuse");
    dir.assess("hook install --enforce").ok();
    for name in ["ASSESS_SKIP_ALLOWED_PATHS", "ORCHESTRA_SKIP_ALLOWED_PATHS"] {
        commit(&dir, "[task:t1]", "stray");
        push(&dir, &format!("{name}=0")).exits(1);
        push(&dir, &format!("touch .git/refuse; {name}=1")).exits(1);
        push(&dir, &format!("rm .git/refuse; {name}=1")).ok().says("skipped").says(name);
    }
}

#[test]
fn a_push_cannot_widen_its_own_scope_but_an_earlier_push_can() {
    let dir = enforcing();
    dir.write(T1, wide());
    commit(&dir, "[task:t1] widen", "");
    commit(&dir, "[task:t1]", "stray");
    push(&dir, "").exits(1).says("stray is outside");
    dir.sh("git push -q origin work^:refs/heads/work").ok();
    push(&dir, "").ok();

    dir.sh("git checkout -q --orphan fresh; git commit -qm '[task:t1] with no history'").ok();
    dir.sh("git push -q origin fresh").exits(1).says("stray is outside");
}

#[test]
fn only_commits_that_the_remote_lacks_are_judged() {
    let dir = enforcing();
    commit(&dir, "[task:t1]", "src/a");
    push(&dir, "").ok();
    dir.sh("git checkout -q main").ok();
    commit(&dir, "[task:t1] someone else got this in", "stray");
    dir.sh("git push -q --no-verify origin main; git rebase -q main work").ok();
    push(&dir, "").ok();

    dir.sh("git tag -am note v1; git tag blob HEAD:src/a; git push -q origin v1 blob work:copy
            git push -q origin :copy :v1")
        .ok();
    commit(&dir, "[task:t1]", "stray");
    dir.sh("git tag -am note v2; git push -q origin v2").exits(1).says("stray is outside");
    dir.sh("git push -q origin 'HEAD@{0 days ago}:refs/heads/new'").exits(1).says("stray is outside");

    // By its address, a remote has no tracking refs: only its tip says what it has.
    dir.sh("git push -q --no-verify origin work; git remote remove origin").ok();
    commit(&dir, "[task:t1]", "src/a");
    dir.sh("git push -q .git/remote work").ok();
}

#[test]
fn what_another_branch_or_remote_has_is_judged_when_it_lands_on_main() {
    for elsewhere in ["origin", "agent"] {
        let dir = enforcing();
        dir.sh("git init -q --bare .git/agent; git remote add agent \"$PWD/.git/agent\"").ok();
        commit(&dir, "[task:t1]", "src/a");
        commit(&dir, "[task:t1]", "stray");
        dir.sh(&format!("git push -q --no-verify {elsewhere} work; git push -q origin work:copy")).ok();
        dir.sh("git push -q origin work:main").exits(1).says("stray is outside");
        dir.sh("git push -q .git/remote work:main").exits(1).says("stray is outside");
        dir.sh("git push -q origin work^:main").ok();
    }
}

/// A hook that learns only of the first ref, which is `work` on its way to `a`.
const PRE_COMMIT: &str = "printf '#!/bin/sh\\nPRE_COMMIT_TO_REF=work PRE_COMMIT_REMOTE_BRANCH=refs/heads/a \
    assess hook pre-push --enforce origin </dev/null' >.git/hooks/pre-push";

#[test]
fn what_a_remote_has_is_not_judged_again_unless_it_is_new_to_its_default_branch() {
    let colleague = "git push -q origin main:a; git remote add other .; git fetch -q other; \
        git symbolic-ref refs/remotes/other/HEAD refs/remotes/other/a; git update-ref refs/remotes/other/a work";
    let mapped = format!(
        "{PRE_COMMIT}; git branch -f main work; git config remote.origin.push refs/heads/main:refs/heads/a"
    );
    let hidden = format!("{PRE_COMMIT}; git branch -f main work");
    for (setup, push) in [
        ("git remote set-head origin side", "work:main"),
        (colleague, "work:a"),
        (&mapped, "main"),
        (&hidden, "'refs/heads/*:refs/heads/wip/*'"),
    ] {
        let dir = enforcing();
        commit(&dir, "[task:t1]", "stray");
        dir.sh(&format!("git push -q --no-verify origin work:side; {setup}; git push -q origin {push}")).ok();
    }
}

#[test]
fn a_guessed_push_goes_to_the_branch_that_git_sends_it_to() {
    let dir = enforcing();
    commit(&dir, "[task:t1]", "stray");
    dir.sh("printf '#!/bin/sh\\nassess hook pre-push origin </dev/null' >.git/hooks/pre-push").ok();
    dir.sh("git push -q --no-verify origin work:side; git branch -qu origin/main").ok();
    dir.sh("git -c push.default=upstream push -qn").ok().says("main: the pushed refs");
    dir.sh("git checkout -qB main work; git push -qn origin HEAD").ok().says("main: the pushed refs");
}

#[test]
fn a_default_branch_is_known_by_any_name_and_however_it_is_pushed_to() {
    let trunk = "git push -q origin main:trunk; git remote set-head origin trunk";
    let moved = "git -C .git/remote update-ref refs/heads/main $(git -C .git/remote -c user.name=a -c user.email=a@b commit-tree -m a main^{tree})";
    for (setup, push) in [
        (trunk, ".git/remote work:trunk"),
        (trunk, "origin work:main"),
        (moved, "-f .git/remote work:main"),
        (PRE_COMMIT, "origin work:a work:main"),
    ] {
        let dir = enforcing();
        dir.sh(setup).ok();
        commit(&dir, "[task:t1]", "stray");
        dir.sh("git push -q --no-verify origin work:side").ok();
        dir.sh(&format!("git push -q {push}")).exits(1).says("stray is outside");
    }
}

#[test]
fn a_remote_tip_that_was_never_fetched_is_no_obstacle() {
    let dir = enforcing();
    dir.sh("cd .git/remote; git branch work \"$(git commit-tree -p main -m theirs 'main^{tree}')\"").ok();
    commit(&dir, "[task:t1]", "src/a");
    push(&dir, "").ok();
}

#[test]
fn a_linked_worktree_shares_the_hook_and_the_log() {
    let dir = clone();
    commit(&dir, "[task:t1]", "stray");
    dir.sh(
        "git worktree add -q -b side linked; cd linked; assess hook install; git push -q origin side:theirs",
    )
    .ok();
    assert_eq!(divergences(&dir), ["theirs pre-push pass breach:outside_scope"]);
}

#[test]
fn a_refusal_that_one_branch_explains_is_not_held_against_another() {
    let dir = clone();
    script(&dir, HOOK, "exit 1");
    commit(&dir, "[task:t1]", "src/a");
    dir.sh("git branch good; assess hook install").ok();
    commit(&dir, "[task:t1]", "stray");
    dir.sh("git push -q origin good work").exits(1);
    assert_eq!(rows(&dir, "SELECT concat(sum(agreed), sum(diverged)) FROM tallies"), ["10"]);
}

#[test]
fn the_log_that_was_named_at_the_install_is_used() {
    let dir = clone();
    dir.sh("assess hook install --db \".git/the team's \\$log\"").ok();
    commit(&dir, "[task:t1]", "stray");
    push(&dir, "").ok();
    assert!(dir.path(".git/the team's $log").exists() && !dir.path(LOG).exists());
    script(&dir, ".git/killed", "kill -9 $$");
    dir.sh(&format!("sed -i 's|^assess_program=.*|assess_program=.git/killed|' {HOOK}")).ok();
    commit(&dir, "[task:t1]", "another");
    push(&dir, "").ok();
    assert_eq!(dir.path(".git/the team's $log.lost").read_dir().unwrap().count(), 1);
}

#[test]
fn uninstalling_undoes_it_exactly() {
    let listing = "ls -d .git/*; ls -lAi .git/hooks 2>&1 || :";
    for before in [
        "true",
        "rm -r .git/hooks",
        "rm .git/hooks/*",
        "printf '\\377 not executable' > .git/hooks/pre-push",
        "ln -s nowhere .git/hooks/pre-push",
    ] {
        let dir = clone();
        let expected = dir.sh(&format!("{before}; {listing}")).ok().stdout;
        dir.sh("assess hook install --enforce; assess hook install").ok();
        push(&dir, "").ok();
        dir.assess("hook uninstall").ok();
        assert!(dir.assess("hook uninstall").ok().stdout.starts_with("assess is not in"));
        assert_eq!(dir.sh(listing).stdout, expected, "{before}");
    }
}

#[test]
fn no_ones_hook_is_overwritten() {
    for (change, why) in [("echo mine >>", "was edited"), ("echo mine >", "another program replaced")] {
        let dir = clone();
        script(&dir, HOOK, "echo first");
        let before =
            dir.sh(&format!("assess hook install >&2; {change} {HOOK}; cksum .git/hooks/*")).ok().stdout;
        dir.assess("hook install").exits(2).says(why);
        dir.assess("hook uninstall").exits(2).says(why);
        assert_eq!(dir.sh("cksum .git/hooks/*").stdout, before);
    }
}

#[test]
fn with_a_hook_manager_it_prints_a_line_that_works() {
    let dir = clone();
    dir.sh("git config core.hooksPath .git/managed").ok();
    let add = |mode: &str| {
        let line = dir.assess(&format!("hook install {mode}")).ok().says("core.hooksPath is set").stdout;
        assert!(!dir.path(HOOK).exists() && line.lines().count() == 1);
        script(&dir, ".git/managed/pre-push", &format!("{line}grep -q work && test ! -e .git/refuse"));
    };
    add("");
    commit(&dir, "[task:t1]", "src/a");
    push(&dir, "touch .git/refuse;").exits(1);
    commit(&dir, "[task:t1]", "stray");
    push(&dir, "rm .git/refuse;").ok();
    assert_eq!(divergences(&dir), ["work pre-push breach pass", "work pre-push pass breach:outside_scope"]);
    add("--enforce");
    commit(&dir, "[task:t1]", "src/a");
    push(&dir, "").ok();
    commit(&dir, "[task:t1]", "stray");
    push(&dir, "").exits(1).says("stray is outside");
    push(&dir, "ORCHESTRA_SKIP_ALLOWED_PATHS=1").ok().says("skipped");
}

#[test]
fn a_hook_that_goes_by_its_name_is_left_where_it_is() {
    for body in [
        r#"for check in $(find "$0.d" -type f); do "$check" || exit 1; done"#,
        r#"test "$(basename "$(readlink -f "$0")")" != pre-push"#,
        ". .git/hooks/by-name",
    ] {
        let dir = clone();
        script(&dir, ".git/hooks/pre-push.d/lint", "exit 1");
        script(&dir, ".git/hooks/by-name", r#"test "${0##*/}" != pre-push"#);
        script(&dir, HOOK, body);
        push(&dir, "").exits(1);
        push(&dir, "assess hook install;").exits(1).says("may depend on its own name");
    }
}

#[test]
fn a_commit_without_a_mark_is_refused_if_a_task_is_required() {
    let dir = clone();
    dir.assess("hook install --enforce --require-task").ok();
    commit(&dir, "no mark", "src/a");
    push(&dir, "").exits(1).says("names no task");
    push(&dir, "git commit -q --amend -m '[task:t1]';").ok();
    push(&dir, "").ok();
}

#[test]
fn a_spec_from_a_side_branch_does_not_rule_a_push_to_main() {
    for (path, text, why) in [
        (T1, wide(), "stray is outside"),
        ("docs/planning/specs/short.md", wide().replace("t1", "t"), "ambiguous"),
    ] {
        let dir = enforcing();
        dir.write(path, text);
        commit(&dir, "widen", "");
        push(&dir, "").ok();
        commit(&dir, "[task:t]", "stray");
        dir.sh("git push -q origin work:main").exits(1).says(why);
    }
}

#[test]
fn a_spec_that_was_narrowed_on_main_rules_an_older_branch() {
    for before in ["true", "git push -q origin work"] {
        let dir = enforcing();
        commit(&dir, "[task:t1]", "src/a");
        dir.sh(&format!("{before}; git checkout -q main")).ok();
        dir.write(T1, narrow().replace("src/**", "src/a"));
        dir.sh("git commit -qam narrow; git push -q origin main; git checkout -q work").ok();
        commit(&dir, "[task:t1]", "src/b");
        dir.assess("boundary commits origin/main..HEAD").exits(1);
        push(&dir, "").exits(1).says("src/b is outside");
    }
}

#[test]
fn with_a_hook_manager_uninstalling_says_which_line_to_remove() {
    let dir = clone();
    dir.sh("git config core.hooksPath .git/managed; assess hook uninstall")
        .ok()
        .says("remove the entry with `hook pre-push`");
}

#[test]
fn a_push_through_both_hooks_is_no_change_to_a_supervised_run() {
    let dir = clone();
    script(&dir, HOOK, "true");
    commit(&dir, "[task:t1]", "src/a");
    push(&dir, "assess hook install; assess run --enforce --read-only --").ok();
}

#[test]
fn a_shadow_that_reaches_no_verdict_notes_a_loss_even_before_there_is_a_log() {
    let dir = clone();
    dir.sh("mkfifo .git/hangs.toml; echo '[' >.git/bad.toml").ok();
    commit(&dir, "[task:t1]", "src/a");
    let refs = "echo refs/heads/work $(git rev-parse work) refs/heads/work $(git rev-parse main) |";
    for (before, (command, status)) in [
        (format!("{refs} assess hook pre-push --require-tsak"), 2),
        (format!("{refs} assess hook pre-push --config .git/bad.toml"), 0),
        (format!("{refs} ASSESS_SHADOW_TIMEOUT=50ms assess hook pre-push --config .git/hangs.toml"), 0),
        ("assess boundary audit absent --binding b --legacy pass".to_owned(), 2),
        ("assess boundary audit absent --binding b --legacy maybe".to_owned(), 2),
    ]
    .into_iter()
    .enumerate()
    {
        dir.sh(&command).exits(status);
        assert_eq!(losses(&dir), before + 1, "{command}");
    }
    dir.sh("assess boundary audit absent || assess hook pre-push --enforce --require-tsak").exits(2);
    assert_eq!(losses(&dir), 5);
}
