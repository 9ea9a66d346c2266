//! Legacy commands: the team's own scripts.

use serde_json::json;

use crate::background::{Background, is_gone};
use crate::samples::{START, lines, pull};
use crate::support::{Dir, eventually};

/// Every answer diverges from a binding with no workers, so the log shows what the answer was.
fn policy(command: serde_json::Value, timeout: &str) -> String {
    format!(
        "[surfaces.busy]\nanswer = 'worker'\nmeans = {{ x = [] }}\ntimeout = '{timeout}'\ncommand = {command}"
    )
}

fn answer_of(dir: &Dir) -> String {
    dir.assess("divergences --json").json()[0]["old"].as_str().unwrap().to_owned()
}

#[test]
fn a_scripts_exit_and_output_become_its_answer() {
    for (script, expected) in [
        ("exit 0", "true"),
        ("exit 1", "false"),
        ("printf 'Busy:mid-turn\\r\\n'; echo noise >&2; exit 1", "busy:mid-turn"),
        ("echo Traceback >&2; exit 1", "error:exit"),
        ("echo one; echo two", "error:exit"),
        ("echo busy; exit 3", "error:exit"),
        ("kill -KILL $$", "error:exit"),
        ("yes", "error:exit"),
        ("head -c 5000000 /dev/zero >&2; echo idle", "idle"),
        ("sleep 3 & echo left-a-child", "left-a-child"),
    ] {
        let dir = Dir::with_policy(&policy(json!(["sh", "-c", script]), "1m"));
        let large = json!({"id": "A", "body": "x".repeat(1 << 20)});
        let ran = dir.pipe("reconcile - --config assess.toml", large.to_string()).ok();
        assert_eq!(answer_of(&dir), expected, "{script}");
        assert_eq!(
            ran.stderr.contains("shadow assessment failed"),
            expected.starts_with("error"),
            "{script}"
        );
    }
    let dir = Dir::with_policy(&policy(json!(["./no-such-script"]), "1m"));
    dir.pipe("reconcile - --config assess.toml", r#"{"id": "A", "workers": [{}]}"#).ok();
    assert_eq!(dir.rows(), ["A busy error:spawn unknown error 1"]);
}

#[test]
fn a_command_that_keeps_timing_out_is_left_alone_and_the_rest_are_undecided() {
    let dir = Dir::with_policy(&policy(json!(["sleep", "100"]), "30ms"));
    dir.write("fleet.jsonl", lines((0..500).map(|id| json!({"id": id}))));
    let summary =
        dir.assess("reconcile fleet.jsonl --config assess.toml --json").ok().says("stopped asking").json();
    let asked = summary["diverged"].as_u64().unwrap();
    assert!((8..12).contains(&asked), "{summary}");
    assert_eq!(summary["undecided"], 500 - asked);
}

#[test]
fn a_pipe_that_stays_open_stamps_asks_stores_and_prunes_as_it_goes() {
    let dir = Dir::with_policy(&format!("retention.max_rows = 2\n{}", policy(json!(["true"]), "1m")));
    let mut pipe = Background::start(dir.assess_command("reconcile - --config assess.toml --quiet"));
    for (id, expected) in [("A", "A1"), ("A", "A2"), ("B", "A2 B1"), ("C", "B1 C1")] {
        pipe.send(&lines([json!({"id": id})]));
        let rows = || dir.rows().join(" ").replace(" busy true none changed ", "");
        eventually(&format!("the log has {expected}"), || rows() == expected);
    }
    assert!(pipe.finish().success(), "{}", pipe.stderr());
}

#[test]
fn a_timeout_ends_the_whole_process_group() {
    let dir = Dir::with_policy(&policy(json!(["sh", "-c", "sleep 600 & echo $! > child; wait"]), "2s"));
    dir.pipe("reconcile - --config assess.toml", r#"{"id": "A"}"#).ok();
    assert_eq!(answer_of(&dir), "error:timeout");
    eventually("the script's child is gone", || is_gone(&dir.read("child")));
}

#[test]
fn a_script_gets_the_binding_and_its_id_untouched_by_any_shell() {
    let dir = Dir::with_policy(&policy(
        json!(["sh", "-c", r#"cat > stdin; printf %s "$ASSESS_BINDING $1" > id"#, "sh", "$HOME"]),
        "1m",
    ));
    let binding = json!({"id": "$(touch x); a", "title": "free text"});
    dir.pipe("reconcile - --config assess.toml", binding.to_string()).ok();
    assert_eq!(
        (dir.read("stdin"), dir.read("id")),
        (format!("{binding}\n"), "$(touch x); a $HOME".to_owned())
    );
    dir.pipe("reconcile - --config assess.toml --from gh", json!([pull(7)]).to_string()).ok();
    assert_eq!(dir.read("stdin"), lines([json!({"id": "#7", "pulls": [pull(7)]})]));
}

#[test]
fn only_a_named_policy_runs_commands_and_only_without_a_recorded_answer() {
    let dir = Dir::with_policy(&policy(json!(["touch", "ran"]), "1m"));
    let ran = dir.pipe("reconcile -", lines([json!({"id": "A"}), json!({"id": "B"})])).ok();
    assert_eq!(ran.stderr.matches("skipped the legacy commands").count(), 1);
    dir.pipe("reconcile - --config assess.toml", r#"{"id": "A", "legacy": {"busy": true}}"#).ok();
    assert!(!dir.path("ran").exists());
    dir.sh(r#"echo '{"id": "A"}' | ASSESS_CONFIG=assess.toml assess reconcile -"#).ok();
    assert!(dir.path("ran").exists());
}

#[test]
fn scripts_run_a_few_at_a_time_and_outside_any_transaction() {
    // The first waits for a second to start. Each writes to the log itself, which would time out if the tick held its lock.
    let script = r#"mkdir running/$$; ls running | wc -l >> counts
        until test "$(wc -l < counts)" -ge 2; do sleep 0.01; done
        echo '{"binding": 1, "surface": "inner", "old": 1, "new": 2}' | assess record -q || exit 9; rmdir running/$$"#;
    let dir = Dir::with_policy(&policy(json!(["sh", "-c", script]), "1m"));
    std::fs::create_dir(dir.path("running")).unwrap();
    let ran = dir
        .pipe(
            "reconcile - --config assess.toml -q",
            lines((0..12).map(|id| json!({"id": id, "observed_at": START}))),
        )
        .ok();
    assert_eq!(ran.stderr, "");
    let most = dir.read("counts").lines().map(|count| count.trim().parse::<u32>().unwrap()).max().unwrap();
    assert!((2..=4).contains(&most), "{most} at once");
    assert!(dir.rows().contains(&"1 inner 1 2 changed 12".to_owned()));
}
