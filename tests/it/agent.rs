//! `assess hook agent`, played through events in the shapes that Claude Code and Codex send.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::samples::with;
use crate::support::{Dir, Ran, run};

/// It is in every prompt, content and command line, and must never be logged.
const PRIVATE: &str = "the merger is on Friday";
const SHADOW: &str = "--writes src/**";
const ENFORCE: &str = "--enforce --writes src/**";

fn repo() -> Dir {
    Dir::repo(&[("src/a.rs", "a"), ("docs/guide.md", "guide"), (".gitignore", "bin/\n*.o\n.env\n")])
}

/// One conversation.
struct Agent<'a> {
    dir: &'a Dir,
    options: String,
    session: String,
    cwd: PathBuf,
}

impl<'a> Agent<'a> {
    fn new(dir: &'a Dir, options: &str) -> Self {
        let session = "0b6f5c1e-7d0a-4f43-9a55-3c2f8e1d4b77".to_owned();
        Self { dir, options: options.to_owned(), session, cwd: dir.path("") }
    }

    fn started(self) -> Self {
        assert_eq!(self.answer("SessionStart", json!({"source": "startup"})), Value::Null);
        self
    }

    fn event(&self, name: &str, fields: Value) -> String {
        let common = json!({
            "session_id": self.session, "transcript_path": "/home/me/.claude/projects/shop/1.jsonl", "cwd": self.cwd,
            "permission_mode": "acceptEdits", "model": "some-model", "hook_event_name": name,
        });
        with(common, fields).to_string()
    }

    fn send(&self, input: impl Into<Vec<u8>>) -> Ran {
        self.dir.pipe(&format!("hook agent {}", self.options), input)
    }

    /// Null if there is none. The shadow never prints anything.
    #[track_caller]
    fn answer(&self, name: &str, fields: Value) -> Value {
        let ran = self.send(self.event(name, fields)).ok();
        assert!(self.options.contains("--enforce") || (ran.stdout.is_empty() && ran.stderr.is_empty()));
        if ran.stdout.is_empty() { Value::Null } else { ran.json() }
    }

    /// The reason for which the tool is denied, or nothing.
    #[track_caller]
    fn uses(&self, tool: &str, input: Value) -> String {
        let answer = self
            .answer("PreToolUse", json!({"tool_name": tool, "tool_input": input, "tool_use_id": "toolu_01"}));
        let reason = answer["hookSpecificOutput"]["permissionDecisionReason"].as_str().unwrap_or_default();
        let denial = json!({"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason});
        assert!(
            answer.is_null() || (answer == json!({"hookSpecificOutput": denial}) && !reason.is_empty()),
            "{answer}"
        );
        reason.to_owned()
    }

    #[track_caller]
    fn writes(&self, path: &str) -> String {
        self.uses("Write", json!({"file_path": self.dir.path(path), "content": PRIVATE}))
    }

    #[track_caller]
    fn patches(&self, hunks: &str) -> String {
        self.uses("apply_patch", json!({"command": format!("*** Begin Patch\n{hunks}\n*** End Patch\n")}))
    }

    #[track_caller]
    fn runs(&self, command: &str) {
        assert_eq!(
            self.uses("Bash", json!({"command": format!("{command} # {PRIVATE}"), "description": PRIVATE})),
            ""
        );
        self.dir.sh(&format!("cd '{}'; {command}", self.cwd.display())).ok();
    }

    /// The reason for which it is sent back, or nothing.
    #[track_caller]
    fn stops(&self) -> String {
        let answer =
            self.answer("Stop", json!({"stop_hook_active": false, "last_assistant_message": PRIVATE}));
        let reason = answer["reason"].as_str().unwrap_or_default();
        assert!(answer.is_null() || answer == json!({"decision": "block", "reason": reason}), "{answer}");
        reason.to_owned()
    }
}

#[track_caller]
fn has(text: String, wanted: &str) {
    assert!(text.contains(wanted) && text.is_empty() == wanted.is_empty(), "{wanted:?} is not {text:?}");
}

/// Each divergence's surface and new answer.
fn logged(dir: &Dir) -> Vec<String> {
    let rows = dir.assess("divergences --json").ok().json();
    let describe =
        |row: &Value| format!("{} {}", row["surface"].as_str().unwrap(), row["new"].as_str().unwrap());
    let mut rows: Vec<_> = rows.as_array().unwrap().iter().map(describe).collect();
    rows.sort();
    rows
}

#[test]
fn each_tool_that_writes_is_denied_outside_the_scope_and_told_what_it_may_write() {
    let dir = repo();
    let agent = Agent::new(&dir, &format!("{ENFORCE} --deny *.pem")).started();
    for (tool, key) in [
        ("Write", "file_path"),
        ("Edit", "file_path"),
        ("MultiEdit", "file_path"),
        ("NotebookEdit", "notebook_path"),
    ] {
        let uses = |path: &str| {
            agent.uses(tool, json!({key: dir.path(path), "old_string": "a", "new_string": PRIVATE}))
        };
        has(uses("src/a.rs"), "");
        has(uses("docs/guide.md"), "docs/guide.md is outside the scope, which may write src/**");
    }
    has(agent.writes("src/new/deep.rs"), "");
    has(agent.writes("src/key.pem"), "src/key.pem is denied by *.pem\nThe scope may write src/**.");
    has(agent.writes(".git/hooks/pre-commit"), "git metadata");
    has(agent.uses("Read", json!({"file_path": dir.path("docs/guide.md")})), "");
    has(agent.uses("mcp__notes__add", json!("any shape")), "");
    assert_eq!(agent.answer("UserPromptSubmit", json!({"prompt": PRIVATE})), Value::Null);
    has(agent.stops(), "");
}

#[test]
fn a_patch_is_judged_by_every_file_and_both_ends_of_a_rename() {
    let dir = repo();
    let agent = Agent { cwd: dir.path("src"), ..Agent::new(&dir, ENFORCE).started() };
    let rename = |from: &str, to: &str| format!("*** Update File: {from}\n*** Move to: {to}\n@@\n-a\n+b");
    for (hunks, expected) in [
        (rename("a.rs", "b.rs"), ""),
        (rename("a.rs", "../docs/b.rs"), "docs/b.rs is outside"),
        (rename("../docs/guide.md", "b.rs"), "docs/guide.md is outside"),
        (rename("a.rs", "../docs/b.rs").replace('\n', "\r\n"), "docs/b.rs is outside"),
        (
            format!("*** Add File: b.rs\n+b\n*** Delete File: {}", dir.path("docs/guide.md").display()),
            "docs/guide.md is",
        ),
        ("*** Add File: b.rs\n+b\n  *** Add File: ../indented\n+c".to_owned(), "indented is outside"),
        ("*** Update File: a.rs\n@@\n *** Add File: ../context\n+*** Add File: ../added".to_owned(), ""),
        ("diff --git a/docs/guide.md b/docs/guide.md".to_owned(), "the patch names no file"),
    ] {
        has(agent.patches(&hunks), expected);
    }
}

#[test]
fn a_path_is_judged_by_where_it_leads() {
    let (dir, elsewhere) = (repo(), Dir::new());
    dir.sh(&format!(
        "mkdir -p src/one/two; ln -s ../docs src/out; ln -s ../docs/new.md src/dangling; ln -s src in; ln -s loop src/loop
         ln -s one/two src/deep; ln -s '{0}' src/away; ln -s \"$PWD\" '{0}/checkout'",
        elsewhere.path("").display()
    ))
    .ok();
    let agent = Agent::new(&dir, ENFORCE).started();
    for (path, expected) in [
        ("src/../docs/guide.md", "docs/guide.md is outside the scope"),
        ("src/missing/../../docs/guide.md", "docs/guide.md is outside the scope"),
        ("docs/../src/a.rs", ""),
        ("src/out/guide.md", "docs/guide.md is outside the scope"),
        ("src/dangling", "docs/new.md is outside the scope"),
        ("src/out/../by-the-kernel", "- by-the-kernel is outside the scope"),
        ("src/deep/../../by-the-tool", "- by-the-tool is outside the scope"),
        ("in/a.rs", ""),
        ("src/away/file", "is outside the repository"),
        ("src/away/checkout/src/a.rs", ""),
        ("../sibling", "is outside the repository"),
        ("src/loop", "a loop of symlinks"),
    ] {
        has(agent.writes(path), expected);
    }
    has(agent.patches("*** Delete File: src/dangling"), "");
    has(agent.patches("*** Delete File: in"), "in is outside the scope");

    let plans = elsewhere.path("plans");
    let manifest = json!({
        "task_id": "T", "authority_level": "sandboxed-read-write", "allowed_inputs": [], "designated_outputs": ["src/a.rs"],
        "denied_paths": [], "max_execution_seconds": 60, "allowed_outside": [plans],
    });
    dir.write("task.json", manifest.to_string());
    for options in
        [format!("--writes src/** --allow-outside {}", plans.display()), "--manifest task.json".to_owned()]
    {
        let agent =
            Agent { session: options.clone(), ..Agent::new(&dir, &format!("--enforce {options}")) }.started();
        has(agent.writes("src/away/plans/today.md"), "");
        has(agent.writes("src/away/plans-of-others"), "is outside the repository");
    }
    let widened = Agent::new(&dir, "--enforce --manifest task.json --allow-outside /tmp");
    has(Agent { session: "widened".to_owned(), ..widened }.writes("src/a.rs"), "would widen the manifest");
}

#[test]
fn ignored_files_are_allowed_as_the_audit_allows_them() {
    let dir = repo();
    dir.sh("mkdir bin; echo > bin/tracked; git add -f bin/tracked; git commit -qm more; echo > old.o").ok();
    let agent = Agent::new(&dir, &format!("{ENFORCE} --build-output bin/ --build-output out/ --new-ignored"))
        .started();
    for (path, expected) in [
        ("bin/app", ""),
        ("new.o", ""),
        ("bin/tracked", "not gitignored"),
        ("out/app", "not gitignored"),
        ("old.o", "outside"),
    ] {
        has(agent.writes(path), expected);
    }
}

#[test]
fn what_a_shell_wrote_sends_the_agent_back_once() {
    let dir = repo();
    dir.write("docs/draft.md", "the user's own, from before");
    let agent = Agent::new(&dir, ENFORCE).started();
    agent.runs("echo b > src/b.rs");
    has(agent.stops(), "");
    agent.runs("echo more >> docs/guide.md");
    let reason = agent.stops();
    has(reason.clone(), "docs/guide.md is outside the scope, which may write src/**");
    assert!(!reason.contains("draft.md"));
    dir.sh(reason.split_once("To list them: ").unwrap().1).exits(1);

    let again = agent.answer("Stop", json!({"stop_hook_active": true}));
    assert_eq!(again, json!({"systemMessage": reason}));
    agent.runs("git checkout -q docs/guide.md");
    has(agent.stops(), "");
}

#[test]
fn a_resumed_conversation_keeps_its_snapshot_and_its_scope() {
    let dir = repo();
    dir.write("assess.toml", "boundary.roles.coder.writes = ['src/**', 'assess.toml']");
    let agent = Agent::new(&dir, "--enforce --role coder").started();
    agent.runs("echo more >> docs/guide.md; sed -i 's/src/docs/' assess.toml");
    for source in ["resume", "compact"] {
        assert_eq!(agent.answer("SessionStart", json!({"source": source})), Value::Null);
    }
    has(agent.writes("docs/new.md"), "may write src/**");
    has(agent.stops(), "docs/guide.md is outside");
    assert_eq!(dir.sh("ls .git/assess/assess-snapshots/*.snapshot").stdout.lines().count(), 1);

    let next = Agent { session: "another".to_owned(), ..agent }.started();
    has(next.writes("docs/new.md") + &next.stops(), "");
}

#[test]
fn a_conversation_without_a_snapshot_is_not_passed() {
    let dir = repo();
    let agent = Agent::new(&dir, ENFORCE);
    has(agent.writes("docs/new.md"), "docs/new.md is outside");
    has(agent.stops(), "there is no snapshot");
    agent.runs("touch docs/later.md");
    has(agent.stops(), "docs/later.md is outside");

    dir.sh("rm .git/assess/assess-snapshots/*.snapshot").ok();
    has(agent.answer("SessionStart", json!({"source": "compact"})).to_string(), "there is no snapshot");
    has(agent.stops(), "");
    assert_eq!(dir.assess("readiness --json").json()["surfaces"][0]["comparisons"]["agreed"], 0);

    dir.sh("rm .git/assess/assess-snapshots/*.snapshot").ok();
    Agent { session: "another".to_owned(), ..agent }.started();
    assert_eq!(dir.sh("ls .git/assess/assess-snapshots/*.session").stdout.lines().count(), 1);
}

#[test]
fn two_conversations_at_once_each_answer_for_their_own_worktree() {
    let (dir, trees) = (repo(), Dir::new());
    let converse = |name: &str, command: &str| {
        let agent =
            Agent { session: name.to_owned(), cwd: trees.path(name), ..Agent::new(&dir, ENFORCE) }.started();
        has(agent.patches("*** Add File: src/b.rs\n+b"), "");
        has(agent.writes("src/a.rs"), "is outside the repository");
        agent.runs(command);
        agent.stops()
    };
    dir.sh(&format!("git worktree add -q {0}/good; git worktree add -q {0}/bad", trees.path("").display()))
        .ok();
    std::thread::scope(|threads| {
        threads.spawn(|| has(converse("good", "echo b > src/b.rs; git add -A; git commit -qm b"), ""));
        threads.spawn(|| has(converse("bad", "rm docs/guide.md"), "docs/guide.md is outside"));
    });
    assert_eq!(
        logged(&dir),
        ["agent breach:outside_repository", "agent breach:outside_repository", "agent breach:outside_scope"]
    );
}

#[test]
fn an_agent_that_enters_a_nested_repository_is_still_held_to_the_outer_scope() {
    let dir = repo();
    dir.sh("git init -q docs/vendor").ok();
    let agent = Agent { cwd: dir.path("docs/vendor"), ..Agent::new(&dir, ENFORCE).started() };
    has(agent.patches("*** Add File: src/b.rs\n+b"), "docs/vendor/src/b.rs is outside");
    has(agent.stops(), "");
}

#[test]
fn the_shadow_only_logs_and_no_prompt_content_or_command_reaches_the_log() {
    let dir = repo();
    dir.write(".env", PRIVATE);
    let agent = Agent { session: PRIVATE.to_owned(), ..Agent::new(&dir, SHADOW) }.started();
    agent.answer("UserPromptSubmit", json!({"prompt": PRIVATE}));
    agent.writes("../sibling");
    agent.patches(&format!("*** Update File: .git/config\n@@\n *** Add File: {PRIVATE}\n+{PRIVATE}"));
    agent.uses("Write", json!({"file_path": [PRIVATE]}));
    agent.runs(&format!("echo {PRIVATE} > docs/new.md"));
    agent.stops();
    let causes = ["git_metadata", "outside_repository", "outside_scope", "preflight"];
    assert_eq!(logged(&dir), causes.map(|cause| format!("agent breach:{cause}")));
    dir.sh("grep -rq docs/new.md .git/assess").ok();
    dir.sh(&format!("grep -rl '{PRIVATE}' .git/assess")).exits(1);
}

#[test]
fn whatever_is_broken_the_shadow_is_silent_and_enforcement_refuses_with_a_reason() {
    for (damage, options, reason) in [
        ("echo 'not a policy' > assess.toml", "", "assess.toml"),
        ("yes 'not a database' | head -999 > .git/assess/assess.db", "", "assess.db"),
        ("for session in .git/assess/*/*.session; do echo > $session; done", "", ".session"),
        ("rm -rf .git", "", "not in a git repository"),
        ("true", "--no-such-option", "--no-such-option"),
        ("true", "--deny", "--deny"),
    ] {
        let dir = repo();
        Agent::new(&dir, SHADOW).started();
        dir.sh(damage).ok();
        let shadow = Agent::new(&dir, &format!("{SHADOW} {options}")).started();
        has(shadow.writes("src/a.rs") + &shadow.writes("docs/new.md") + &shadow.stops(), "");

        let enforced = Agent::new(&dir, &format!("{ENFORCE} {options}"));
        has(enforced.writes("src/a.rs"), reason);
        assert_ne!(enforced.stops(), "");
        for (name, fields) in [("SessionStart", json!({})), ("Stop", json!({"stop_hook_active": true}))] {
            let answer = enforced.answer(name, fields);
            assert!(
                answer["systemMessage"].is_string() && answer["decision"].is_null(),
                "{damage}: {answer}"
            );
        }
    }
    let dir = repo();
    for scope in ["", "--writes ../up", "--spec missing.md"] {
        has(Agent::new(&dir, scope).started().writes("src/a.rs"), "");
        has(Agent::new(&dir, &format!("--enforce {scope}")).writes("src/a.rs"), "cannot check the scope");
    }
}

#[test]
fn a_broken_event_is_passed_over_by_the_shadow_and_refused_by_enforcement() {
    let dir = repo();
    let (shadow, enforced) = (Agent::new(&dir, SHADOW).started(), Agent::new(&dir, ENFORCE));
    let write = json!({"tool_name": "Write", "tool_input": {"file_path": "src/a.rs", "content": "@"}});
    let whole = enforced.event("PreToolUse", write.clone());
    for input in [
        &b""[..],
        b"[]",
        b"{}",
        br#"{"hook_event_name": "Pre\u0000ToolUse"}"#,
        b"\xff\xff\xff",
        &whole.as_bytes()[..100],
        "[".repeat(100_000).as_bytes(),
    ] {
        let ran = shadow.send(input).ok();
        assert_eq!(ran.stdout + &ran.stderr, "");
        assert_eq!(enforced.send(input).exits(2).says("the event").stdout, "");
    }
    for (changes, reason) in [
        (json!({"session_id": null}), "no session_id"),
        (json!({"tool_name": null}), "no tool_name"),
        (json!({"tool_input": null}), "tool_input"),
        (json!({"hook_event_name": " preToolUse", "tool_name": "write ", "tool_input": {}}), "file_path"),
        (json!({"tool_input": {"path": "src/a.rs"}}), "file_path"),
        (json!({"tool_input": {"file_path": ""}}), "a path is empty"),
    ] {
        let fields = with(write.clone(), changes);
        shadow.answer("PreToolUse", fields.clone());
        has(enforced.answer("PreToolUse", fields).to_string(), reason);
    }
    // JavaScript writes half of a surrogate pair like this.
    for input in [whole.replace('@', r"\ud83d"), format!("\u{feff}{whole}\r\n")] {
        assert_eq!(enforced.send(input).ok().stdout, "");
    }
}

#[test]
fn the_printed_settings_work_also_from_a_subfolder_and_when_assess_is_missing() {
    let dir = repo();
    let agent = Agent { cwd: dir.path("src"), ..Agent::new(&dir, "") };
    let write = json!({"tool_name": "Write", "tool_input": {"file_path": dir.path("docs/new.md")}});
    let play = |mode: &str, name: &str, program: &str| {
        let settings = dir
            .sh(&format!("assess hook agent {mode} --settings --writes 'src/**' --deny \"it's\""))
            .ok()
            .json();
        assert_eq!(
            settings["hooks"]["PreToolUse"][0]["matcher"],
            "Write|Edit|MultiEdit|NotebookEdit|apply_patch"
        );
        let line = settings["hooks"][name][0]["hooks"][0]["command"].as_str().unwrap();
        let mut command = dir.command("sh");
        command.args(["-c", &line.replacen("assess", program, 1)]).current_dir(&agent.cwd);
        run(command, agent.event(name, write.clone()))
    };
    for name in ["SessionStart", "PreToolUse", "Stop"] {
        for program in ["assess", "not-installed"] {
            let ran = play("", name, program).ok();
            assert_eq!(ran.stdout + &ran.stderr, "");
        }
    }
    assert_eq!(logged(&dir), ["agent breach:outside_scope"]);
    // At the first event there was no log yet.
    assert_eq!(dir.assess("readiness --json").json()["surfaces"][0]["lost_observations"]["count"], 2);
    for program in ["not-installed", "assess", "not-installed"] {
        play("--db .git/other.db", "PreToolUse", program).ok();
    }
    assert_eq!(dir.path(".git/other.db.lost").read_dir().unwrap().count(), 1);
    has(play("--enforce", "PreToolUse", "assess").ok().stdout, "docs/new.md is outside the scope");
    play("--enforce", "PreToolUse", "not-installed").exits(2).says("not found");
    play("--enforce", "Stop", "not-installed").exits(127);

    dir.assess("hook agent --settings").exits(2).says("there is no scope");
    dir.assess("hook agent --settings --no-such-option").exits(2).says("--no-such-option");
    dir.sh("cd src; assess hook agent --settings --writes ./a.rs").exits(2).says("run this there");
}

#[test]
fn the_surface_becomes_ready_and_says_to_enforce() {
    let dir = repo();
    dir.write("assess.toml", "[readiness]\nclean_for = '0s'\nmin_bindings = 3");
    for session in ["one", "two", "three"] {
        assert_ne!(dir.assess("readiness --surface agent --check").code, Some(0));
        let agent = Agent { session: session.to_owned(), ..Agent::new(&dir, SHADOW) }.started();
        agent.writes("src/a.rs");
        agent.runs("echo more >> src/a.rs");
        agent.stops();
    }
    has(dir.assess("readiness --surface agent --check").ok().stdout, "Add --enforce");
}

#[test]
fn what_the_shadow_could_not_judge_or_log_keeps_the_surface_from_being_ready() {
    for fault in ["locked", "policy", "event", "elsewhere", "option"] {
        let dir = repo();
        let policy = "[readiness]\nclean_for = '0s'\nmin_bindings = 1";
        dir.write("assess.toml", policy);
        let agent = Agent::new(&dir, SHADOW).started();
        agent.stops();
        dir.assess("readiness --check").ok();
        let log = rusqlite::Connection::open(dir.path(".git/assess/assess.db")).unwrap();
        match fault {
            "locked" => {
                log.execute_batch("BEGIN IMMEDIATE").unwrap();
                agent.writes("docs/new.md");
            }
            "policy" => {
                dir.write("assess.toml", "[[");
                agent.writes("docs/new.md");
                dir.write("assess.toml", policy);
            }
            "elsewhere" => drop(Agent { cwd: "/".into(), ..agent }.stops()),
            "event" => drop(agent.send("{").ok()),
            _ => drop(Agent::new(&dir, "--enfroce --writes src/**").writes("docs/new.md")),
        }
        drop(log);
        assert_eq!(dir.assess("readiness --check").code, Some(1), "{fault}");
    }
}

#[test]
fn an_agent_that_leaves_its_project_is_still_held_to_it() {
    let (dir, other, nowhere) = (repo(), repo(), Dir::new());
    Agent::new(&dir, ENFORCE).started().runs("touch docs/new.md");
    for cwd in [other.path(""), nowhere.path("")] {
        let agent = Agent { cwd, ..Agent::new(&dir, ENFORCE) };
        let answer = |name, path: PathBuf| {
            let mut command = dir.command("sh");
            command
                .args(["-c", "assess hook agent --enforce --writes 'src/**'"])
                .env("CLAUDE_PROJECT_DIR", dir.path(""));
            run(command, agent.event(name, json!({"tool_name": "Write", "tool_input": {"file_path": path}})))
                .ok()
                .stdout
        };
        has(answer("PreToolUse", other.path("src/a.rs")), "is outside the repository");
        has(answer("PreToolUse", dir.path("src/a.rs")), "");
        has(answer("Stop", PathBuf::new()), "docs/new.md is outside");
    }
    assert!(!other.path(".git/assess").exists());
}

#[test]
fn other_options_hold_from_the_next_event_on() {
    let dir = repo();
    Agent::new(&dir, "--writes **").started();
    has(Agent::new(&dir, ENFORCE).writes("docs/new.md"), "is outside the scope");
    has(Agent::new(&dir, &format!("{ENFORCE} --writes docs/**")).writes("docs/new.md"), "");
}

/// A policy that is a pipe is never read to its end.
#[test]
fn a_hook_that_hangs_gives_up_refuses_only_when_enforcing_and_notes_a_loss() {
    let dir = repo();
    dir.sh("mkfifo hangs.toml; assess reconcile - </dev/null").ok();
    let hanging = |options| Agent::new(&dir, &format!("{options} --config hangs.toml --timeout 50ms"));
    has(hanging(ENFORCE).writes("src/a.rs"), "it took too long");
    has(hanging(ENFORCE).stops(), "it took too long");
    has(hanging(SHADOW).writes("docs/new.md"), "");
    assert_eq!(dir.sh("ls .git/assess/assess.db.lost").stdout.lines().count(), 3);
    let settings = dir.assess(&format!("hook agent {SHADOW} --timeout 2m --settings")).ok().json();
    assert_eq!(settings["hooks"]["Stop"][0]["hooks"][0]["timeout"], 130);
}

#[test]
fn notes_of_losses_beside_a_log_in_the_worktree_are_no_changes() {
    let dir = repo();
    let agent = Agent::new(&dir, &format!("{ENFORCE} --db assess.db")).started();
    agent.runs("mkdir assess.db.lost; touch assess.db.lost/unread");
    has(agent.stops(), "");
}

#[test]
fn a_shadow_with_other_options_changes_nothing_for_the_enforcing_hook() {
    let dir = repo();
    let (enforced, shadow) =
        (Agent::new(&dir, ENFORCE).started(), Agent::new(&dir, "--writes lib/**").started());
    enforced.runs("touch docs/new.md");
    shadow.stops();
    has(enforced.stops(), "docs/new.md is outside");
}

#[test]
fn a_pass_in_one_worktree_does_not_hide_that_another_had_no_snapshot() {
    let (dir, trees) = (repo(), Dir::new());
    dir.sh(&format!("git worktree add -q {}", trees.path("other").display())).ok();
    let agent = Agent::new(&dir, SHADOW).started();
    Agent { cwd: trees.path("other"), ..Agent::new(&dir, SHADOW) }.stops();
    agent.stops();
    assert_eq!(dir.assess("readiness --json").json()["surfaces"][0]["undecided_bindings"]["count"], 1);
    has(dir.assess(&format!("purge --binding {}", agent.session)).ok().stdout, "purged 2 bindings");
    crate::hook::assert_not_logged(&dir, &agent.session);
}

#[test]
fn a_loss_is_noted_in_the_agents_repository_wherever_the_hook_is_started() {
    let (dir, elsewhere) = (repo(), repo());
    dir.sh("mkfifo hangs.toml").ok();
    let event = Agent::new(&dir, SHADOW).event("Stop", json!({}));
    for (options, event) in [
        ("--wirtes src".to_owned(), &*event),
        (format!("{SHADOW} --config hangs.toml --timeout 50ms"), &event),
        (format!("{SHADOW} --repo={}", dir.path("").display()), "garbled"),
    ] {
        elsewhere.pipe(&format!("hook agent {options}"), event).ok();
    }
    assert_eq!([&dir, &elsewhere].map(crate::hook::losses), [3, 0]);
}
