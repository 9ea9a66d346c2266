//! `assess boundary commits`.

use serde_json::json;

use crate::support::{Dir, project};

pub const T1: &str = "docs/planning/specs/one.md";
const T2: &str = "docs/planning/specs/two.md";
const LAYERS: &str = "[boundary.layers]\natlas = ['wiki/**']\n";

pub fn spec(id: &str, rest: &str) -> String {
    format!("---\ntask_id: {id}\n{rest}\n---\n\nSome prose.\n")
}

pub fn narrow() -> String {
    spec("t1", "title: One\nallowed_paths: [src/**]")
}

pub fn wide() -> String {
    spec("t1", "title: One\nallowed_paths: ['*']")
}

/// Adds a line to each file, and commits all that has changed.
pub fn commit(dir: &Dir, message: &str, files: &str) {
    let edit = "mkdir -p \"$(dirname \"$file\")\"; git log -1 --format=%H >> \"$file\"";
    dir.sh(&format!(
        "for file in {files}; do {edit}; done; git add -A; git commit -q --allow-empty -m '{message}'"
    ))
    .ok();
}

/// On the branch `work`, with these files on `main`.
fn branch(files: &[(&str, &str)]) -> Dir {
    let dir = Dir::repo(files);
    dir.sh("git checkout -qb work").ok();
    dir
}

/// Each commit's state and its breaching paths.
pub fn judged(dir: &Dir, range: &str) -> Vec<String> {
    let ran = dir.assess(&format!("boundary commits --json {range}"));
    let all = ran.json();
    ran.exits(
        ["breach", "unknown"].iter().position(|state| all["state"] == *state).map_or(0, |at| at as i32 + 1),
    );
    let summary = |commit: &serde_json::Value| {
        let paths = commit["breaches"].as_array().unwrap().iter().map(|breach| &breach["path"]);
        let words: Vec<_> =
            [&commit["state"]].into_iter().chain(paths).map(|word| word.as_str().unwrap()).collect();
        words.join(" ")
    };
    all["commits"].as_array().unwrap().iter().map(summary).collect()
}

#[test]
fn each_commit_is_judged_by_the_union_of_its_tasks() {
    let (two, three) = (spec("t2", "title: '[Atlas] Two'"), spec("t3", "title: Three"));
    let dir = branch(&[
        ("assess.toml", LAYERS),
        (T1, &narrow()),
        (T2, &two),
        ("docs/planning/specs/a/3.MD", &three),
    ]);
    commit(&dir, "[task:t1] in scope", &format!("src/a {T1}"));
    commit(&dir, "no task", "anything");
    commit(&dir, "both\n\n[task:t1] [Task:T2]", "src/a wiki/a");
    commit(&dir, "[task:t2] too far", &format!("wiki/a src/b {T1}"));
    commit(&dir, "[task:t3][task:t1] anywhere", "anything");
    commit(&dir, "[task:t1] empty", "");
    let breach = format!("breach {T1} src/b");
    assert_eq!(judged(&dir, "main..work"), ["pass", "none", "pass", &breach, "pass", "pass"]);

    let id = dir.sh("git rev-parse work~3").stdout;
    let expected = json!([{"commit": id.trim(), "tasks": ["t1", "T2"], "state": "pass", "breaches": []}]);
    assert_eq!(
        dir.assess("boundary commits work~3^! --json").json(),
        json!({"state": "pass", "commits": expected})
    );
    let text = dir.sh("cd wiki; assess boundary commits main..").exits(1).stdout;
    assert!(text.contains(&format!("src/b is outside the scope, which may write wiki/**, {T2}\n")), "{text}");
    assert!(text.ends_with("breach: 6 commits, 1 out of scope, 4 in scope, 1 with no task\n"), "{text}");
}

#[test]
fn a_spec_reads_alike_however_it_is_quoted_or_saved() {
    let sample = std::fs::read_to_string(project("fixtures/tasks/search-page.md")).unwrap();
    let utf16 = format!("\u{feff}{sample}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        format!("\u{feff}\r\n{}", sample.replace('\n', "\r\n")),
        sample.replace("site/search/**", "'site/search/**'").replace("task_id", "Task_ID"),
        spec("\"7f3a9c21\"", "title: x\nallowed_paths: [\"site/search/\", ./site/*.css]"),
        spec("7f3a9c21", "title: \"[ui] Search\""),
        spec("7f3a9c21", "title: '[UI] Search'"),
        sample,
    ];
    let dir = branch(&[("assess.toml", "[boundary.layers]\nUI = ['site/**']")]);
    for saved in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        dir.write(T1, saved);
        commit(&dir, "[task:7f3a]", "site/search/a/b site/x/y.css stray");
    }
    assert_eq!(judged(&dir, "main..work"), ["breach stray"; 7]);
}

#[test]
fn what_cannot_be_judged_is_unknown_and_says_why() {
    let files = [
        ("docs/planning/specs/a.md", spec("abc1", "title: A")),
        ("docs/planning/specs/b.md", spec("abc12", "title: B")),
        ("docs/planning/specs/c.md", spec("twin", "title: C")),
        ("docs/planning/specs/d.md", spec("twin", "title: D")),
        ("docs/planning/specs/e.md", spec("bad", "title: E\nallowed_paths:\n  - **/*.py")),
        ("docs/planning/specs/f.md", spec("layer", "title: '[Nope] F'")),
        ("docs/planning/specs/bare.md", "# No frontmatter".to_owned()),
    ];
    let dir = branch(&files.each_ref().map(|(path, text)| (*path, text.as_str())));
    for (task, why) in [
        ("abc", "ambiguous: both docs/planning/specs/a.md and docs/planning/specs/b.md"),
        ("twin", "ambiguous"),
        ("bad", "docs/planning/specs/e.md:5: the frontmatter cannot be read"),
        ("layer", "docs/planning/specs/f.md:3: unknown layer \"Nope\""),
        ("bare", "docs/planning/specs/bare.md:1: there is no frontmatter"),
        ("absent", "no spec under docs/planning/specs/ has the task_id \"absent\""),
        ("", "has the task_id \"\""),
    ] {
        commit(&dir, &format!("[task:abc1] [task:{task}]"), "a");
        let text = dir.assess("boundary commits HEAD^!").exits(2).stdout;
        assert!(text.contains(why) && text.contains("unknown: 1 commit"), "{text}");
    }
    commit(&dir, "[task:abc1] a whole id is never ambiguous", "a");
    assert_eq!(judged(&dir, "HEAD^!"), ["pass"]);
}

#[test]
fn a_range_cannot_widen_its_own_scope() {
    let (atlas, moved) = (spec("t1", "title: '[Atlas] One'"), "[boundary]\nspecs = 'mine'");
    let (narrow, wide, wide_layer) = (narrow(), wide(), LAYERS.replace("wiki/**", "**"));
    for (base, edits, script) in [
        (&[(T1, &*narrow)][..], &[(T1, &*wide)][..], ":"),
        (&[(T1, &narrow)], &[(T2, &wide)], &format!("rm {T1}")),
        (&[(T1, &narrow)], &[(T2, &wide)], ":"),
        (&[(T1, &narrow)], &[("assess.toml", moved), ("mine/1.md", &wide)], ":"),
        (&[(T1, &atlas), ("assess.toml", LAYERS)], &[("assess.toml", &wide_layer)], ":"),
    ] {
        let dir = branch(base);
        for (path, text) in edits {
            dir.write(path, text);
        }
        dir.sh(script).ok();
        commit(&dir, "names no task", "");
        commit(&dir, "[task:t1]", "stray");
        assert_eq!(judged(&dir, "main..work"), ["none", "breach stray"], "{edits:?}");
        if dir.path("assess.toml").exists() {
            assert_eq!(judged(&dir, "main..work --config assess.toml"), ["none", "breach stray"]);
        }
    }
}

#[test]
fn a_branch_from_before_the_spec_cannot_bring_its_own() {
    let dir = Dir::repo(&[]);
    dir.write(T1, narrow());
    dir.sh("git add -A; git commit -qm spec; git checkout -qb work HEAD^").ok();
    dir.write(T1, wide());
    commit(&dir, "[task:t1]", "stray");
    assert_eq!(judged(&dir, "main..work"), ["breach stray"]);
}

#[test]
fn a_new_spec_and_policy_are_read_from_each_commit_and_never_from_the_worktree() {
    let dir = branch(&[]);
    commit(&dir, "[task:t1] too early", "src/a");
    dir.write(T1, narrow());
    commit(&dir, "[task:t1]", "src/a wiki/a");
    dir.write(T1, spec("t1", "title: '[Atlas] One'"));
    dir.write("assess.toml", "[boundary]\nlayers = 1");
    commit(&dir, "[task:t1] under a broken policy", "wiki/a");
    dir.write("assess.toml", LAYERS);
    commit(&dir, "policy", "");
    commit(&dir, "[task:t1]", "src/a wiki/a");
    dir.sh("git checkout -qb side HEAD~3").ok();
    commit(&dir, "[task:t1] on another line of history", "src/b wiki/b");
    dir.sh(&format!("git checkout -q work; git merge -q --no-edit side; git rm -q {T1}")).ok();
    commit(&dir, "[task:t1] too late", "wiki/a");
    dir.write(T1, wide());
    let expected =
        ["unknown", "breach wiki/a", "unknown", "none", "breach src/a", "breach wiki/b", "none", "unknown"];
    assert_eq!(judged(&dir, "main..work"), expected);
    assert!(dir.assess("boundary commits main..work").stdout.contains("assess.toml:2: "));
}

#[test]
fn a_task_may_move_its_own_spec_but_not_copy_it() {
    let dir = branch(&[(T1, &narrow())]);
    dir.sh(&format!("cp {T1} {T2}")).ok();
    commit(&dir, "[task:t1]", "");
    dir.sh(&format!("git rm -q {T2}; git commit -qm undo; git mv {T1} {T2}")).ok();
    commit(&dir, "[task:t1]", "");
    assert_eq!(judged(&dir, "main..work"), [&format!("breach {T2}"), "none", "pass"]);
}

#[test]
fn a_merge_answers_only_for_what_it_changed_itself() {
    let dir = branch(&[(T1, &narrow())]);
    commit(&dir, "[task:t1]", "src/a");
    for extra in ["", "slipped-in"] {
        dir.sh("git checkout -q main").ok();
        commit(&dir, "elsewhere", "other");
        dir.sh("git checkout -q work; git merge -q --no-commit --no-ff main").ok();
        commit(&dir, "[task:t1] merge", extra);
    }
    assert_eq!(judged(&dir, "main..work"), ["pass", "pass", "breach slipped-in"]);
}

#[test]
fn a_root_commit_is_judged_and_the_edge_of_a_shallow_clone_is_not_taken_for_one() {
    let dir = Dir::repo(&[(T1, &narrow()), ("stray", "")]);
    dir.sh("git commit -q --amend -m '[task:t1]'; git config log.showRoot false").ok();
    assert_eq!(judged(&dir, "HEAD"), ["breach stray"]);
    commit(&dir, "[task:t1]", "src/a");
    dir.sh("git clone -q --bare --depth 1 \"file://$PWD\" shallow").ok();
    assert_eq!(judged(&dir, "HEAD --repo shallow"), ["unknown"]);
}

#[test]
fn no_rename_name_or_setting_hides_a_path() {
    let dir = branch(&[(T1, &narrow()), ("old", "contents"), ("src/a", "")]);
    dir.sh(r#"git mv old src/new; touch "$(printf ':é\nb')" "$(printf 'x\377')"; git add -A
              git update-index --add --cacheinfo "160000,$(git rev-parse HEAD),sub"; git commit -qm '[task:t1]'
              git config diff.ignoreSubmodules all; git config diff.relative true; git config color.ui always
              git config i18n.logOutputEncoding UTF-16; git replace HEAD main"#)
        .ok();
    assert_eq!(judged(&dir, "main..work --repo src"), ["breach :é\nb old sub x\\xff"]);
}

#[test]
fn a_sha256_repository_works() {
    let dir = Dir::new();
    dir.write(T1, narrow());
    dir.sh("git init -q --object-format=sha256; git add -A; git commit -qm start").ok();
    commit(&dir, "[task:t1]", "src/a stray");
    assert_eq!(judged(&dir, "HEAD^.."), ["breach stray"]);
}

#[test]
fn a_revision_that_does_not_resolve_is_an_error() {
    let dir = branch(&[("file", "")]);
    let absent = "1".repeat(40);
    for range in ["nope..HEAD", "main..nope", "file", "HEAD:file", "HEAD^{tree}", "^HEAD", "--all", &absent] {
        let ran = dir.assess(&format!("boundary commits --json -- {range}")).exits(2);
        assert_eq!(ran.says("does not resolve").stdout, "");
    }
    assert_eq!(dir.assess("boundary commits main..work").ok().stdout, "none: 0 commits\n");
    Dir::new().assess("boundary commits HEAD").exits(2).says("not in a git repository");
}

/// What is said of a commit that writes `stray`, under a spec with these lines after its id.
fn said_of(rest: &str) -> String {
    let dir = branch(&[("assess.toml", LAYERS), (T1, &spec("t1", rest))]);
    commit(&dir, "[task:t1]", "stray");
    dir.assess("boundary commits main..work").stdout
}

#[test]
fn a_slip_in_a_spec_never_allows_everything() {
    let cases = [
        ("title: x\nallowed_paths:\n  # - src/**", "one.md:4: `allowed_paths` has no items"),
        ("title: x\nscope:\n  allowed_paths: [src]", "one.md:5: `allowed_paths` is not a key of its own"),
        ("title: '[Atlas] x'\nscope: {allowed_paths: [src]}", "one.md:4: `allowed_paths` is not a key"),
        ("title: x\n\u{a0}\u{a0}\u{a0}\u{a0}allowed_paths: [src]", "one.md:4: `allowed_paths` is not a key"),
        ("titel: '[Atlas] x'", "one.md:1: the frontmatter has neither"),
        ("title:", "one.md:1: the frontmatter has neither"),
        ("title: “[Atlas] x”", "which may write wiki/**"),
        ("allowed_paths: [src]", "which may write src"),
        ("title: 'On allowed_paths: x'\n# allowed_paths: [src]", "pass: 1 commit"),
    ];
    let wrong = cases.map(|(rest, words)| Some(said_of(rest)).filter(|said| !said.contains(words)));
    assert!(wrong.iter().all(Option::is_none), "{wrong:#?}");
}

#[test]
fn the_advice_on_a_broken_spec_fits_its_fault() {
    let level = |n| format!("a{}: &a{0} [{}]\n", n + 1, format!("*a{n}, ").repeat(9));
    let bomb = format!("a0: &a0 [x]\n{}", (0..20).map(level).collect::<String>());
    let cases = [
        ("title: Fix: the thing", "in quotes"),
        (&bomb, "use fewer aliases and less nesting"),
        (&format!("a: {}{}", "[".repeat(100), "]".repeat(100)), "use fewer aliases and less nesting"),
        (&format!("a: {}{}", "[".repeat(9000), "]".repeat(9000)), "use fewer aliases and less nesting"),
        ("title: x\n  allowed_paths: [src]", "check this line's indentation"),
        ("allowed_paths: ['!lib/**']", "list only what may be written"),
        ("allowed_paths:\n  - lib/**, README", "give each pattern an item of its own"),
    ];
    let wrong = cases.map(|(rest, words)| Some(said_of(rest)).filter(|said| !said.contains(words)));
    assert!(wrong.iter().all(Option::is_none), "{wrong:#?}");
}

#[test]
fn a_new_spec_cannot_take_over_the_prefix_of_an_old_one() {
    let dir = branch(&[(T1, &narrow().replace("t1", "abcd1234"))]);
    dir.write(T2, wide().replace("t1", "abcd"));
    commit(&dir, "[task:abcd]", "stray");
    assert_eq!(judged(&dir, "main..work"), ["unknown"]);
}

#[test]
fn a_broken_policy_at_the_base_is_named_as_the_cause() {
    let dir = branch(&[("assess.toml", "["), (T1, &narrow())]);
    dir.write("assess.toml", LAYERS);
    commit(&dir, "[task:t1]", "src/a");
    let text = dir.assess("boundary commits main..work").exits(2).stdout;
    assert!(
        text.contains("the base's policy rules and is broken, so land its fix first: assess.toml:1"),
        "{text}"
    );
}
