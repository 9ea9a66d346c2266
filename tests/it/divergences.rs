//! `assess divergences` and `assess show`.

use serde_json::json;

use crate::samples::{DAY, HOUR, START, diverging, lines, pull, with, worker};
use crate::support::{Dir, run};

fn ids(dir: &Dir, options: &str) -> Vec<String> {
    let rows = dir.assess(&format!("divergences --json {options}")).ok().json();
    rows.as_array().unwrap().iter().map(|row| row["binding"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn filters_narrow_the_rows_which_come_latest_first() {
    let dir = Dir::new();
    let stuck = json!({"id": "OPS-1", "observed_at": START + HOUR, "legacy": {"liveness.stuck": true}});
    dir.tick([diverging("ENG-1", START), stuck, diverging("ENG-10", START + DAY)]);
    assert_eq!(ids(&dir, ""), ["ENG-10", "OPS-1", "ENG-1"]);
    assert_eq!(ids(&dir, "--binding ENG-1"), ["ENG-1"]);
    assert_eq!(ids(&dir, "--binding ENG-*"), ["ENG-10", "ENG-1"]);
    assert_eq!(ids(&dir, "--binding *-? --surface live*"), ["OPS-1"]);
    assert_eq!(ids(&dir, &format!("--since 23h --now {}", START + DAY)), ["ENG-10", "OPS-1"]);
    assert_eq!(ids(&dir, "--limit 1"), ["ENG-10"]);
    insta::assert_snapshot!(
        ["--group", "--group --json", "--binding ENG-1 --json"]
            .map(|options| dir.assess(&format!("divergences {options}")).stdout)
            .concat()
    );
}

#[test]
fn several_logs_read_as_one() {
    let dir = Dir::new();
    dir.pipe("reconcile - --db a.db", lines([diverging("A", START), diverging("B", START)])).ok();
    dir.pipe("reconcile - --db b.db", lines([with(diverging("A", START + HOUR), json!({"phase": "later"}))]))
        .ok();
    let rows = dir.assess("divergences --json --db a.db --db b.db --db ./a.db").json();
    assert_eq!([&rows[0]["count"], &rows[1]["count"], &rows[2]], [&json!(2), &json!(1), &json!(null)]);
    assert_eq!([&rows[0]["first_seen"], &rows[0]["inputs"]["phase"]], ["2026-06-01T00:00:00Z", "later"]);
}

#[test]
fn the_table_is_a_screenful_that_fits_and_keeps_text_as_text() {
    let dir = Dir::new();
    dir.tick(
        (0..30)
            .map(|id| diverging(id, START))
            .chain([diverging(format!("\u{1b}[2J\r\n{}", "long".repeat(30)), START + 1)]),
    );
    let table = dir.sh("COLUMNS=70 assess divergences").ok().stdout;
    assert!(
        table.ends_with("showing 20 of 31; see the rest with --limit 31, --group or --json\n"),
        "{table}"
    );
    assert!(table.lines().all(|line| line.chars().count() <= 70) && table.contains(r"\u{1b}[2J"), "{table}");
    assert!(!table.contains(['\u{1b}', '\r']));
    assert_eq!(ids(&dir, "").len(), 31);
}

#[test]
fn colour_needs_a_terminal_and_respects_no_color() {
    if !crate::support::is_installed("script") {
        return;
    }
    let dir = Dir::new();
    dir.tick([diverging("A", START)]);
    let coloured_on_a_terminal = |no_color: &str| {
        let mut command = dir.command("script");
        command
            .args(["-qec", "assess divergences", "/dev/null"])
            .env("TERM", "xterm")
            .env("NO_COLOR", no_color);
        run(command, "").ok().stdout.contains('\u{1b}')
    };
    assert!(coloured_on_a_terminal("") && !coloured_on_a_terminal("1"));
}

#[test]
fn show_says_why_each_answer_is_what_it_is() {
    let dir = Dir::with_policy("liveness.stuck_after.build = '1h'");
    let checks = json!([{"name": "lint", "conclusion": "FAILURE"}, {"name": "e2e"}]);
    let pulls = [
        with(pull(7), json!({"statusCheckRollup": checks, "headRefOid": "newer", "files": ["assess.toml"]})),
        json!({"number": 8}),
    ];
    let facts = json!({"pulls": pulls, "scope": {"writes": ["src/**"]}, "phase": "build", "created_at": START, "spec_hash": "a"});
    dir.tick([with(worker("ENG-1", START + DAY, "running", "running"), facts)]);
    insta::assert_snapshot!(dir.assess("show ENG-1").ok().stdout);
}
