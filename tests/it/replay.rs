//! `assess replay`.

use serde_json::json;

use crate::samples::{START, met, pair, pull, with};
use crate::support::Dir;

#[test]
fn it_says_what_a_policy_would_fix_and_break_and_writes_nothing() {
    let dir = Dir::new();
    let case = |id, changes, old: bool| {
        with(met(id, with(pull(7), changes)), json!({"observed_at": START, "legacy": {"gate": old}}))
    };
    let failing = |name| json!({"statusCheckRollup": [{"name": name, "conclusion": "FAILURE"}]});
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
