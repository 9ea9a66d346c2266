//! `assess bindings`, `show` and the SQL views.

use serde_json::{Value, json};

use super::{failing, gate, tagged};
use crate::samples::{HOUR, START, diverging, lines, with, worker};
use crate::support::Dir;

fn ids(dir: &Dir, options: &str) -> Vec<String> {
    let rows = dir.assess(&format!("bindings --json {options}")).ok().json();
    rows.as_array().unwrap().iter().map(|row| row["binding"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn it_lists_states_since_when_and_what_is_missing() {
    let dir = Dir::new();
    let busy =
        |hour: u64, status| with(worker("busy", START + hour * HOUR, status, ""), json!({"legacy": {}}));
    dir.tick([busy(0, "failed"), busy(1, "running"), busy(2, "running")]);
    dir.tick([
        busy(3, "running"),
        tagged(gate("unknown", 3, true, json!({"mergeable": "UNKNOWN"})), json!({"Team": "Payments"})),
        gate("unanswered", 3, json!(null), json!({})),
    ]);
    insta::assert_snapshot!(
        dir.assess("bindings").ok().stdout + &dir.assess("bindings --json --when worker=running").stdout
    );
    assert_eq!(ids(&dir, "--undecided gate"), ["unanswered", "unknown"]);
    assert_eq!(ids(&dir, "--when tag.team=payments"), ["unknown"]);
    assert_eq!(ids(&dir, "--unless gate=none --limit 1"), ["unanswered"]);
    assert!(dir.assess("metrics").stdout.contains(r#"assess_bindings{answer="worker",state="none"} 2"#));
}

#[test]
fn a_hold_is_dead_if_it_leads_only_round_a_circle_or_to_what_nothing_will_wake() {
    let dir = Dir::new();
    let held = |id: &str, behind: Value| json!({"id": id, "hold": {"behind": behind}});
    dir.tick([
        held("circle 1", json!(["circle-2"])),
        held("circle-2", json!(["circle 1"])),
        held("behind-circle", json!(["circle-2"])),
        held("behind-idle", json!(["idle"])),
        json!({"id": "idle", "phase": "build"}),
        held("behind-both", json!(["idle", "chain"])),
        held("chain", json!(["running"])),
        json!({"id": "running", "workers": [{"status": "running"}]}),
        held("behind-a-stranger", json!(["elsewhere"])),
    ]);
    assert_eq!(ids(&dir, "--when hold=dead"), ["behind-circle", "behind-idle", "circle 1", "circle-2"]);
}

#[test]
fn long_lists_are_whole_and_in_order_across_pages_and_logs() {
    let dir = Dir::new();
    for (log, ids) in [("a.db", 0..900), ("b.db", 600..1500)] {
        dir.pipe(
            &format!("reconcile - --db {log}"),
            lines(ids.map(|id| diverging(format!("{id:04}"), START + id))),
        )
        .ok();
    }
    let expected: Vec<_> = (0..1500).map(|id| format!("{id:04}")).collect();
    assert_eq!(ids(&dir, "--db a.db --db b.db"), expected);
    let rows = dir.assess("divergences --json --db a.db --db b.db").json();
    assert!(
        rows.as_array().unwrap().iter().map(|row| row["binding"].as_str().unwrap()).eq(expected.iter().rev())
    );
    assert!(dir.assess("divergences --db a.db").stdout.contains("showing 20 of at least 520"));
}

#[test]
fn show_explains_a_divergence_from_the_facts_that_it_had() {
    let dir = Dir::new();
    dir.tick([gate("A", 0, true, failing("lint")), gate("A", 1, true, json!({}))]);
    let shown = dir.assess("show A").ok().stdout;
    let (_, then) = shown.split_once("gate: met → unmet:checks_failed, as of 2026-06-01 00:00 UTC").unwrap();
    assert!(then.contains("#7 failed these checks: lint"), "{shown}");
    dir.write("assess.toml", "gate.ignored_checks = ['lint']");
    let shown = dir.assess("show A").ok().stdout;
    assert!(shown.matches("can merge").count() == 1 && shown.contains("check.failed=lint"), "{shown}");
}

#[test]
fn the_views_have_readable_times() {
    let dir = Dir::new();
    dir.tick([diverging("A", START), diverging("A", START + HOUR)]);
    let row = |sql: &str| {
        dir.db()
            .query_row(&format!("SELECT concat_ws(' ', {sql}"), [], |row| row.get::<_, String>(0))
            .unwrap()
    };
    assert_eq!(
        row("binding, worker, worker_since, last_seen) FROM bindings_view"),
        "A finished 2026-06-01T00:00:00Z 2026-06-01T01:00:00Z"
    );
    assert_eq!(
        row("binding, count, first_seen, inputs ->> 'id') FROM divergences_view"),
        "A 2 2026-06-01T00:00:00Z A"
    );
    assert_eq!(
        row("surface, old, new, direction, last_seen) FROM classes_view"),
        "worker running finished changed 2026-06-01T01:00:00Z"
    );
}

#[test]
fn an_audit_invents_no_worker_and_an_older_one_replaces_no_newer() {
    let dir = Dir::new();
    let audit = |hour: u64, file: &str| {
        let now = START + hour * HOUR;
        dir.sh(&format!(
            "cd repo; rm -f out; before=$(assess boundary snapshot --writes src); touch {file}
            ASSESS_DB=../assess.db assess boundary audit $before --binding A --now {now} || true"
        ))
        .ok();
    };
    dir.sh("git init -q repo").ok();
    audit(2, "out");
    let shown = dir.assess("show A --json").ok().json();
    assert_eq!(
        (&shown["boundary"]["state"], &shown["worker"], &shown["liveness"]),
        (&json!("breach"), &json!(null), &json!(null))
    );
    audit(0, "src");
    assert_eq!(dir.assess("bindings --json").json()[0]["boundary"], "breach");
    audit(3, "src");
    assert_eq!(dir.assess("bindings --json").json()[0]["boundary"], "pass");
}
