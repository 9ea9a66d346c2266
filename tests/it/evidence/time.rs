//! Times are not simply believed.

use serde_json::json;

use crate::readiness::{POLICY, clean_run};
use crate::samples::{DAY, HOUR, START, diverging, lines, pair, with, worker};
use crate::support::Dir;

const YEAR: u64 = 365 * 24;

#[test]
fn a_divergence_that_is_still_reported_regresses_though_its_time_never_moves() {
    for retention in ["", "[retention]\nmax_age = '1m'"] {
        let dir = Dir::with_policy(&format!("{POLICY}{retention}"));
        dir.tick_at(0, [diverging("A", START)]);
        dir.at(1, "resolve --surface worker --all").ok();
        for (hour, expected) in [(3, "resolved"), (4, "regressed")] {
            dir.tick_at(hour, [diverging("A", START), worker("B", START + hour * HOUR, "failed", "failed")]);
            assert_eq!(dir.surface(hour)["classes"][0]["status"], expected, "{retention}");
        }
    }
}

#[test]
fn a_tick_in_the_future_counts_for_nothing_hides_nothing_and_is_named() {
    let dir = Dir::with_policy(POLICY);
    dir.tick_at(
        YEAR + 3,
        [
            clean_run(YEAR),
            vec![diverging("A", START + YEAR * HOUR), worker("B", START + YEAR * HOUR, "odd", "failed")],
        ]
        .concat(),
    );
    let surface = dir.surface(0);
    assert_eq!(
        (&surface["verdict"], &surface["bindings"], &surface["undecided_bindings"]["of"]),
        (&json!("diverging"), &json!(0), &json!(0))
    );
    assert!(
        dir.at(0, "readiness")
            .stdout
            .contains("has evidence dated in the future, up to 2027-06-01 03:00 UTC")
    );

    dir.at(0, "resolve --surface worker --all").ok();
    assert_eq!(dir.tick_at(4, clean_run(1))["outdated"], 0);
    assert_eq!(dir.verdict(4), "ready");
    dir.tick_at(
        5,
        [
            worker("clean-0", START + 5 * HOUR, "odd", "failed"),
            worker("clean-1", START + 5 * HOUR, "odd", "failed"),
        ],
    );
    assert_eq!(dir.surface(5)["undecided_bindings"], json!({"count": 2, "of": 4}));
    dir.tick_at(5, [diverging("A", START + 5 * HOUR)]);
    assert_eq!(dir.verdict(5), "diverging");
}

#[test]
fn a_time_before_2000_rejects_its_record() {
    let dir = Dir::new();
    dir.pipe("reconcile -", lines([diverging("A", START / 1000)]))
        .exits(2)
        .says("observed_at: 1780272 is before the year 2000");
    dir.pipe("record", lines([with(pair("A", 1, 1), json!({"at": "1999-12-31"}))]))
        .exits(2)
        .says("before the year 2000");
}

#[test]
fn advice_names_what_keeps_restarting_the_run_and_is_to_wait_only_after_one_change() {
    let advice = |versions: &[&str]| {
        let dir = Dir::with_policy(POLICY);
        dir.record((0..).zip(versions).map(|(hour, version)| {
            with(pair(hour, hour, hour), json!({"version": version, "at": START + hour * HOUR}))
        }));
        dir.surface(versions.len() as u64 - 1)["next"][0]["advice"].as_str().unwrap().to_owned()
    };
    assert!(advice(&["a", "b", "a", "b"]).starts_with("Two versions write this surface in turn"));
    assert!(advice(&["a", "a", "b", "b", "c", "c"]).starts_with("Its version keeps changing"));
    assert!(advice(&["a", "a", "a", "b", "b"]).starts_with("Keep it running"));

    let dir = Dir::new();
    for hour in 0..4 {
        dir.write("assess.toml", format!("worker.heartbeat_timeout = '{}h'", 1 + hour % 2));
        dir.tick([worker(hour, START + hour * HOUR, "failed", "failed")]);
    }
    assert!(dir.at(3, "readiness").stdout.contains("Two policies write this surface in turn"));
}

#[test]
fn a_write_that_prunes_what_it_has_just_stored_says_so() {
    let dir = Dir::new();
    dir.pipe("reconcile -", lines([diverging("A", START), diverging("B", START + 8 * DAY)]))
        .ok()
        .says("max_age");
    assert_eq!(dir.pipe("reconcile -", lines([diverging("C", START + 20 * DAY)])).ok().stderr, "");
    let dated = |day: u64| with(pair(day, 1, 2), json!({"at": START + day * DAY}));
    dir.pipe("record", lines([dated(21), dated(40)])).ok().says("max_age");
}
