//! Every old answer, and every missing one, is counted.

use serde_json::json;

use super::{failing, gate};
use crate::readiness::{POLICY, after, clean_run};
use crate::samples::{DAY, HOUR, START, lines, pair, with, worker};
use crate::support::Dir;

#[test]
fn a_missing_old_answer_is_undecided_wherever_it_stands_in_the_input() {
    let dir = Dir::new();
    // So many that the first answer is in a later batch.
    let silent = (0..9000).map(|id| gate(id, 0, json!(null), json!({})));
    let no_pull = json!({"id": "no pull", "observed_at": START});
    let summary = dir.tick(silent.chain([no_pull, gate("answered", 0, true, json!({}))]));
    assert_eq!([&summary["agreed"], &summary["undecided"], &summary["skipped"]], [1, 9000, 0]);
    assert_eq!(dir.tick([with(gate("later", 1, true, json!({})), json!({"legacy": {}}))])["undecided"], 1);
    assert_eq!(dir.surface(1)["undecided_bindings"], json!({"count": 9001, "of": 9002}));
}

#[test]
fn a_surface_that_never_had_a_legacy_answer_misses_none() {
    let dir = Dir::with_policy("legacy.stock = ['noWakeSource']");
    let summary = dir.tick([
        with(gate("A", 0, json!(null), json!({})), json!({"wait": {"no_wake_source": false}})),
        json!({"id": "B"}),
    ]);
    assert_eq!([&summary["agreed"], &summary["undecided"], &summary["skipped"]], [1, 0, 0]);
}

#[test]
fn what_is_not_compared_is_no_evidence_and_the_report_says_how_much() {
    let dir = Dir::new();
    dir.tick([
        gate("A", 0, "n/a", json!({})),
        gate("B", 0, false, json!({"state": "MERGED"})),
        gate("C", 0, true, json!({})),
    ]);
    let surface = dir.surface(0);
    assert_eq!(
        [&surface["comparisons"]["not_compared"], &surface["bindings"], &surface["undecided_bindings"]["of"]],
        [2, 1, 1]
    );
    assert!(dir.at(0, "readiness").stdout.contains("2 old answers not compared"));
}

#[test]
fn a_binding_is_undecided_by_its_last_outcome() {
    let history = |id: &str, statuses: [&str; 3]| {
        (0..)
            .zip(statuses)
            .map(|(hour, status)| worker(id, START + hour * HOUR, status, "running"))
            .collect::<Vec<_>>()
    };
    let dir = after(
        [history("stayed", ["running", "odd", "odd"]), history("recovered", ["running", "odd", "running"])]
            .concat(),
    );
    assert_eq!(
        (&dir.surface(2)["bindings"], &dir.surface(2)["undecided_bindings"]),
        (&json!(1), &json!({"count": 1, "of": 2}))
    );
}

#[test]
fn the_undecided_share_stays_true_when_bindings_come_and_go() {
    let dir = Dir::with_policy("retention.max_rows = 100");
    for days in [0..20, 20..40, 40..60] {
        let of_day = |day: u64| {
            (0..200).map(move |id| {
                worker(
                    format!("{day}-{id}"),
                    START + day * DAY,
                    if id < 2 { "odd" } else { "failed" },
                    "failed",
                )
            })
        };
        dir.tick(days.flat_map(of_day));
    }
    let share = &dir.surface(60 * 24)["undecided_bindings"];
    assert_eq!(share["count"], 120);
    assert!((11_000..=12_000).contains(&share["of"].as_u64().unwrap()), "{share}");
}

#[test]
fn bindings_that_are_forgotten_and_come_back_do_not_dilute_the_undecided() {
    let dir = Dir::with_policy("retention.max_rows = 2");
    dir.tick((0..10).map(|id| worker(format!("odd-{id}"), START, "odd", "failed")));
    for hour in 1..6 {
        dir.tick((0..30).map(|id| worker(id, START + hour * HOUR, "failed", "failed")));
    }
    assert_eq!(dir.surface(5)["undecided_bindings"], json!({"count": 10, "of": 40}));
}

#[test]
fn an_old_check_that_always_says_the_same_has_one_answer() {
    let dir = Dir::with_policy(&format!(
        "{POLICY}[surfaces.busy]\nanswer = 'worker'\nmeans.false = ['failed', 'stopped']"
    ));
    let idle = |hour: u64| {
        with(
            worker(hour, START + hour * HOUR, ["failed", "stopped"][hour as usize % 2], ""),
            json!({"legacy": {"busy": false}}),
        )
    };
    dir.tick((0..4).map(idle));
    assert_eq!(dir.verdict(3), "one_answer");
}

#[test]
fn restoring_a_default_is_an_edit_too() {
    let dir = Dir::with_policy(&format!("worker.heartbeat_timeout = '999d'\n{POLICY}"));
    let alive = |binding: serde_json::Value| {
        let worker = with(binding["workers"][0].clone(), json!({"started_at": START}));
        with(binding, json!({"workers": [worker]}))
    };
    dir.tick(clean_run(0).into_iter().map(alive));
    assert_eq!(dir.verdict(3), "ready");
    dir.write("assess.toml", POLICY);
    assert_eq!(dir.surface(3)["restarted_by"], "edit");
}

#[test]
fn the_report_and_the_metrics_have_timings_and_noise() {
    let dir = Dir::new();
    let call = |call: u64| {
        let value = |id: u64| json!({"id": id, "total": 5});
        with(
            pair(call, value(1), value(2)),
            json!({"old_again": value(3), "old_ms": call, "new_ms": 0.25, "at": START}),
        )
    };
    dir.record((1..=100).map(call));
    let surface = dir.surface(0);
    let is_near =
        |found: &serde_json::Value, wanted: f64| (found.as_f64().unwrap() / wanted - 1.0).abs() < 0.015;
    assert!(
        is_near(&surface["old_ms"]["median"], 50.0)
            && is_near(&surface["old_ms"]["p99"], 99.0)
            && is_near(&surface["new_ms"]["p99"], 0.25),
        "{surface}"
    );
    assert_eq!((&surface["noisy"], &surface["bindings"]), (&json!(["/id"]), &json!(100)));
    assert!(dir.at(0, "readiness").stdout.contains("differed from itself: /id."));
    assert!(
        dir.at(0, "metrics")
            .stdout
            .contains(r#"assess_duration_seconds{surface="price",side="new",percentile="50"} 0.00025"#)
    );
}

#[test]
fn facts_are_stored_once_and_go_with_their_last_row() {
    let dir = Dir::with_policy("legacy.stock = ['*']");
    let parked = |hour, phase| json!({"id": "A", "observed_at": START + hour * HOUR, "phase": phase, "workers": [{"status": "finished", "parked": true}]});
    dir.tick([parked(0, "build")]);
    dir.tick([parked(1, "review")]);
    assert_eq!((dir.rows().len(), dir.number("SELECT count(*) FROM facts")), (4, 1));
    dir.assess("purge --binding A").ok();
    assert_eq!(dir.number("SELECT count(*) FROM facts"), 0);
}

#[test]
fn replay_tries_every_agreement_and_past_the_limit_a_sample_that_has_the_rare_ones() {
    let dir = Dir::new();
    dir.write("new.toml", "gate.ignored_checks = ['rare']");
    let fleet = |ids: std::ops::Range<u64>| ids.map(|id| gate(id, 0, true, json!({})));
    dir.tick(fleet(0..300));
    let replay = dir.assess("replay --json").ok().json();
    assert_eq!([&replay["agreements_tried"], &replay["agreements"]], [300, 300]);
    dir.tick(fleet(300..11_000).chain([gate("last", 0, false, failing("rare"))]));
    let replay = dir.assess("replay --json --config new.toml").exits(1).json();
    assert_eq!([&replay["broken"], &replay["agreements"]], [1, 11_001]);
    assert!((2000..10_000).contains(&replay["agreements_tried"].as_u64().unwrap()), "{replay}");
    assert_eq!(dir.number("SELECT count(*) FROM facts"), replay["agreements_tried"]);
}

#[test]
fn replay_tries_new_noise_settings_on_recorded_values() {
    let dir = Dir::with_policy("surfaces.price.tolerance = 0.5");
    dir.record([
        pair("order", json!([1, 5]), json!([5, 1])),
        pair("id", json!({"id": 1}), json!({"id": 7})),
        pair("near", 1.0, 1.25),
        pair("same", 1, 1),
    ]);
    dir.write("new.toml", "surfaces.price = { unordered = true, ignore = ['/id'] }");
    let replay = dir.assess("replay --json --config new.toml").exits(1).json();
    assert_eq!([&replay["fixed"], &replay["broken"], &replay["unchanged"]], [2, 1, 1]);
}

#[test]
fn bad_tags_traits_and_pointers_are_refused_with_their_cause() {
    let dir = Dir::new();
    let many: serde_json::Map<_, _> = (0..33).map(|key| (key.to_string(), json!(1))).collect();
    for (tags, why) in [
        (json!({"a": [1]}), "tags.a: invalid type"),
        (json!({"two words": 1}), "cannot be a tag's key"),
        (json!(["a"]), "tags: invalid type"),
        (json!(many), "over 32 keys"),
    ] {
        dir.pipe("reconcile -", lines([json!({"id": "A", "tags": tags})])).exits(2).says(why);
        dir.pipe("record", lines([with(pair("A", 1, 1), json!({"tags": tags}))])).exits(2).says(why);
    }
    for (option, why) in [
        ("--when lable=x", "did you mean `label`"),
        ("--when label", "has no value"),
        ("--unless missing=drfat", "did you mean `draft`"),
        ("--unless path=*.sql", "is no folder"),
        ("--when brief=true", "write it alone"),
        ("--when hold=dead", "assess bindings"),
        ("--differs total", "not a JSON pointer"),
        ("--differs /items/0", "write * in place"),
        ("--change colour", "unknown word"),
    ] {
        dir.assess(&format!("waiver add --surface gate --reason why {option}")).exits(2).says(why);
    }
}

#[test]
fn a_missing_answer_counts_however_much_later_the_first_one_comes_and_though_the_pull_is_gone_by_then() {
    for filler in [0, 3000] {
        let dir = Dir::new();
        let unanswered = |hour, changes: serde_json::Value| {
            (0..3).map(move |id| gate(id, hour, json!(null), changes.clone()))
        };
        let others = (0..filler)
            .map(|id| json!({"id": format!("other-{id}"), "observed_at": START, "phase": "build"}));
        let early = unanswered(0, json!({})).chain(unanswered(1, json!({"state": "MERGED"})));
        dir.tick(early.chain(others).chain([gate("last", 2, true, json!({}))]));
        assert_eq!(dir.surface(2)["undecided_bindings"]["count"], 3, "{filler}");
    }
}
