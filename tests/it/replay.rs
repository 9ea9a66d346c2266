//! `assess replay`.

use serde_json::json;

use crate::samples::{HOUR, START, diverging, met, pair, pull, with, worker};
use crate::support::Dir;

#[test]
fn it_says_what_a_policy_would_fix_and_break_and_writes_nothing() {
    let dir = Dir::new();
    let case = |id, changes, old: bool| {
        with(met(id, with(pull(7), changes)), json!({"observed_at": START, "legacy": {"gate": old}}))
    };
    let failing = |name| json!({"statusCheckRollup": [{"name": name, "conclusion": "FAILURE"}, {"name": "build", "conclusion": "SUCCESS"}]});
    dir.tick([
        case("stale", json!({"headRefOid": "newer"}), true),
        case("flaky", failing("coverage"), true),
        case("failing", failing("test"), true),
        case("labelled", json!({"labels": ["wip"]}), true),
        case("unlabelled", json!({"labels": null}), true),
        case("draft", json!({"isDraft": true}), false),
    ]);
    dir.record([with(pair("order", 1, 2), json!({"at": START}))]);
    dir.write(
        "new.toml",
        "[gate]\nstale_approvals = 'keep'\nignored_checks = ['coverage']\nblocking_labels = ['wip']",
    );

    let before = std::fs::read(dir.path("assess.db")).unwrap();
    let printed = dir.assess("replay --config new.toml").exits(1).stdout;
    assert!(std::fs::read(dir.path("assess.db")).unwrap() == before);
    insta::assert_snapshot!(printed);
    dir.sh(printed.lines().last().unwrap()).ok();
    assert_eq!(dir.assess("divergences --json --status resolved").json()[0]["binding"], "stale");
}

#[test]
fn what_was_pruned_is_named_and_its_class_is_not_called_fixed() {
    let dir = Dir::with_policy("retention.max_rows = 1");
    dir.tick([diverging("A", START), diverging("B", START + 1)]);
    dir.write("assess.toml", "surfaces.worker.means = { running = ['finished'] }");
    let replay = dir.assess("replay --json").ok().json();
    assert_eq!(
        [&replay["fixed"], &replay["not_replayed"], &replay["resolve"]],
        [&json!(1), &json!(1), &json!([])]
    );
}

#[test]
fn a_policy_that_already_runs_breaks_nothing_and_a_copied_log_counts_once() {
    let dir = Dir::new();
    let silent = json!({"workers": [{"status": "running", "started_at": START - HOUR}]});
    dir.tick([with(worker("A", START, "running", "running"), silent)]);
    dir.write("assess.toml", "worker.heartbeat_timeout = '5m'");
    std::fs::copy(dir.path("assess.db"), dir.path("copy.db")).unwrap();
    assert_eq!(dir.assess("replay --json --db assess.db --db copy.db").exits(1).json()["broken"], 1);
    dir.tick([worker("B", START + HOUR, "failed", "failed")]);
    assert_eq!(dir.assess("replay --json").ok().json()["not_replayed"], 1);
}
