//! `reconcile --source` and `--every`.

use rustix::process::Signal;
use serde_json::json;

use crate::background::{Background, is_gone};
use crate::samples::{START, diverging, with};
use crate::support::{Dir, eventually};

fn start(dir: &Dir, source: &str, options: &str) -> Background {
    let mut command = dir.assess_command(&format!("reconcile --every 30ms --json {options}"));
    command.args(["--source", source]);
    Background::start(command)
}

fn wait_for_ticks(sidecar: &Background, more: usize) {
    let ticks = || sidecar.stdout().lines().count();
    let wanted = ticks() + more;
    eventually("it has ticked", || ticks() >= wanted);
}

/// Replaces a file in one step, as a careful host does.
fn replace(dir: &Dir, name: &str, text: &str) {
    std::fs::rename(dir.write("staged", text), dir.path(name)).unwrap();
}

#[test]
fn a_source_that_fails_stores_nothing_of_its_output() {
    let dir = Dir::new();
    dir.write("feed", diverging("A", START).to_string());
    dir.sh("assess reconcile --source 'cat feed; echo rate limit >&2; exit 4'")
        .exits(2)
        .says("shadow assessment failed")
        .says("rate limit");
    assert_eq!(dir.rows(), [""; 0]);
    dir.sh("assess reconcile --source 'cat feed'").ok();
    assert_eq!(dir.rows().len(), 1);
}

#[test]
fn a_file_is_counted_again_only_when_it_is_rewritten() {
    let (dir, binding) =
        (Dir::new(), |id| with(diverging(id, START), json!({"observed_at": null})).to_string());
    dir.write("in/a.json", binding("A"));
    let sidecar = Background::start(dir.assess_command("reconcile in --every 10ms --json"));
    eventually("the first tick", || dir.rows().len() == 1);
    replace(&dir, "in/b.json", &binding("B"));
    eventually("the second file is read", || dir.rows().len() == 2);
    replace(&dir, "in/b.json", &binding("B"));
    eventually("it is read again", || sidecar.stdout().lines().count() == 3);
    assert_eq!(dir.rows(), ["A worker running finished changed 1", "B worker running finished changed 2"]);
}

#[test]
fn the_policy_is_reread_and_a_broken_edit_keeps_the_last_good_one() {
    let dir = Dir::with_policy("");
    let sidecar = start(&dir, r#"echo '{"id": "A"}'"#, "");
    let last_tick_agreed =
        || sidecar.stdout().lines().last().is_some_and(|tick| tick.contains(r#""agreed":1"#));
    wait_for_ticks(&sidecar, 1);
    assert!(!last_tick_agreed());
    replace(&dir, "assess.toml", "legacy.stock = ['workerInFlight']");
    eventually("the new policy is used", last_tick_agreed);
    replace(&dir, "assess.toml", "[legacy");
    wait_for_ticks(&sidecar, 4);
    assert!(last_tick_agreed());
    assert_eq!(sidecar.stderr().matches("keeping the last good policy: assess.toml:1").count(), 1);
}

#[test]
fn codeowners_is_reread_too() {
    let dir = Dir::with_policy("gate.codeowners = 'CODEOWNERS'");
    dir.write("CODEOWNERS", "* @reviewer");
    dir.write(
        "feed",
        json!({"id": "A", "pulls": [crate::samples::pull(7)], "legacy": {"gate": "unmet"}}).to_string(),
    );
    let sidecar = start(&dir, "cat feed", "");
    let last_tick_agreed =
        || sidecar.stdout().lines().last().is_some_and(|tick| tick.contains(r#""agreed":1"#));
    wait_for_ticks(&sidecar, 1);
    assert!(!last_tick_agreed());
    replace(&dir, "CODEOWNERS", "* @someone\n!x @a");
    eventually("the new owners are used", last_tick_agreed);
    replace(&dir, "CODEOWNERS", "");
    wait_for_ticks(&sidecar, 3);
    assert!(last_tick_agreed(), "an empty file is being saved, and frees nothing");
    assert_eq!(sidecar.stderr().matches("CODEOWNERS:2: skipped").count(), 1);
}

#[test]
fn ticks_never_overlap_and_memory_stays_flat() {
    let dir = Dir::new();
    let source =
        r#"mkdir busy || touch overlapped; sleep 0.04; seq -f "{\"id\": \"$$-%g\"}" 500; rmdir busy"#;
    dir.write("assess.toml", "retention.max_rows = 500");
    let sidecar = start(&dir, source, "");
    wait_for_ticks(&sidecar, 10);
    let warm = sidecar.peak_memory();
    wait_for_ticks(&sidecar, 40);
    assert!(sidecar.peak_memory() <= warm + 8, "{warm} MB, then {} MB", sidecar.peak_memory());
    assert!(!dir.path("overlapped").exists());
}

#[test]
fn sigterm_ends_it_cleanly_and_takes_its_source_along() {
    let dir = Dir::new();
    let mut sidecar = start(&dir, "echo $$ > staged; mv staged source; exec sleep 600", "");
    eventually("the source runs", || dir.path("source").exists());
    sidecar.signal(Signal::TERM);
    assert!(sidecar.finish().success());
    assert!(is_gone(&dir.read("source")));
    assert_eq!(sidecar.stderr(), "");
}

#[test]
fn it_outlives_a_source_or_script_that_hangs_crashes_or_floods() {
    let policy = "[surfaces.worker]\ncommand = ['sh', 'script']\ntimeout = '1s'";
    let good = [("source", r#"echo '{"id": "A"}'"#), ("script", "echo failed")];
    for (name, fixed) in good {
        for fault in ["exec sleep 600", "kill -SEGV $$", "yes | head -c 200000"] {
            let dir = Dir::with_policy(policy);
            good.iter().for_each(|(name, script)| drop(dir.write(name, script)));
            dir.write(name, fault);
            let mut sidecar =
                start(&dir, "ulimit -c 0; sh ./source", "--config assess.toml --source-timeout 1s");
            sidecar.wait_until_it_says("shadow assessment failed");
            replace(&dir, name, fixed);
            eventually("work resumes", || {
                dir.rows().iter().any(|row| row.starts_with("A worker failed none"))
            });
            sidecar.signal(Signal::TERM);
            assert!(sidecar.finish().success());
            assert!(sidecar.stderr().lines().count() <= 60, "{name} {fault}: {}", sidecar.stderr());
        }
    }
}

#[test]
fn a_file_whose_tick_failed_halfway_is_counted_once_and_nothing_is_called_lost() {
    let dir = Dir::new();
    dir.tick([]);
    // Only a tick's last write, which prunes, sets this column.
    dir.db().execute_batch("CREATE TRIGGER fault BEFORE UPDATE OF max_rows ON log_state BEGIN SELECT RAISE(ABORT, 'fault'); END").unwrap();
    dir.write("feed", with(diverging("A", START), json!({"observed_at": null})).to_string());
    let sidecar = Background::start(dir.assess_command("reconcile feed --every 10ms --json"));
    eventually("it has failed twice", || sidecar.stderr().matches("fault").count() >= 2);
    dir.db().execute_batch("DROP TRIGGER fault").unwrap();
    eventually("a tick succeeds", || !sidecar.stdout().is_empty());
    assert_eq!(
        (dir.rows(), dir.number("SELECT count(*) FROM losses")),
        (vec!["A worker running finished changed 1".to_owned()], 0)
    );
}
