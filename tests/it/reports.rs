//! Readiness as Markdown, HTML and metrics, and the commands that it prints.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::samples::{pair, with};
use crate::support::{Dir, project};

const MARKUP: &str = "-<script>alert(1)</script> | `x` @user \"*'$(touch pwned)\n";

fn sample_fleet() -> (Dir, &'static str) {
    let dir = Dir::with_policy(&std::fs::read_to_string(project("fixtures/assess.toml")).unwrap());
    dir.pipe("reconcile -", std::fs::read(project("fixtures/fleet.jsonl")).unwrap()).ok();
    (dir, "--now 2026-06-05T18:00:00Z")
}

fn hostile() -> Dir {
    let dir = Dir::new();
    dir.record([
        with(pair(format!("id{MARKUP}"), MARKUP, 1), json!({"surface": MARKUP.trim_end()})),
        pair("A", 1, 2),
        pair("B", "-*", "other"),
    ]);
    let mut waive = dir.assess_command("waiver add --surface price --old 1");
    waive.arg(format!("--reason={MARKUP}"));
    crate::support::run(waive, "").ok();
    dir
}

#[test]
fn the_sample_fleet_has_every_verdict() {
    let (dir, now) = sample_fleet();
    insta::assert_snapshot!(dir.assess(&format!("readiness {now} --format markdown")).ok().stdout);
}

#[test]
fn html_is_one_file_in_which_markup_stays_text() {
    let page = hostile().assess("readiness --format html").ok().stdout;
    assert!(
        page.matches("alert(1)").count() >= 4,
        "the surface, binding, value and reason should all be shown"
    );
    for forbidden in ["<script", "src=", "http://", "https://", "@import", "url("] {
        assert!(!page.contains(forbidden), "{forbidden}");
    }
}

#[test]
fn markdown_keeps_markup_in_code_spans_and_fits_a_comment() {
    let text = hostile().assess("readiness --format markdown").ok().stdout;
    for line in text.lines().filter(|line| line.contains("<script>")) {
        assert!(line.split("``").step_by(2).all(|outside| !outside.contains(['<', '@'])), "{line}");
        assert!(
            !line.starts_with('|') || [4, 7].contains(&line.replace(r"\|", "").matches('|').count()),
            "{line}"
        );
    }
    let dir = Dir::new();
    dir.record((0..3000).map(|line| {
        with(pair("A", "x".repeat(100), line), json!({"surface": format!("surface-{}", line % 900)}))
    }));
    assert!(dir.assess("readiness --format markdown").ok().stdout.len() < 65_536);
}

#[test]
fn a_printed_command_selects_just_its_class_whatever_is_in_it() {
    let dir = hostile();
    dir.record([pair("C", "-x", "other")]);
    for surface in dir.assess("readiness --json").json()["surfaces"].as_array().unwrap() {
        assert!(dir.sh(surface["next"][0]["command"].as_str().unwrap()).ok().stdout.contains("open"));
        assert!(
            dir.sh(surface["next"][1]["command"].as_str().unwrap())
                .ok()
                .stdout
                .starts_with("resolved 1 class ")
        );
    }
    assert!(!dir.path("pwned").exists());
}

#[test]
fn metrics_replace_their_file_and_hold_no_binding() {
    let (dir, now) = sample_fleet();
    for log in ["assess.db", "assess.db-wal"] {
        dir.assess(&format!("metrics {now} --out {log}")).exits(2).says("a log");
    }
    dir.write("out/assess.prom", "stale");
    dir.assess(&format!("metrics {now} --out out/assess.prom")).ok();
    let text = dir.read("out/assess.prom");
    for line in [
        r#"assess_classes{surface="gate",direction="looser",status="open"} 1"#,
        r#"assess_verdict{surface="liveness.stuck",verdict="ready"} 1"#,
        r#"assess_last_comparison_timestamp_seconds{log="assess.db"} 1780671600"#,
    ] {
        assert!(text.lines().any(|found| found == line), "{line}");
    }
    assert!(!text.contains("ENG-"));
    assert_eq!(std::fs::read_dir(dir.path("out")).unwrap().count(), 1);
    assert_eq!(dir.path("out/assess.prom").metadata().unwrap().permissions().mode() & 0o777, 0o644);
    let text = hostile().assess("metrics").ok().stdout;
    assert!(
        text.lines().all(|line| line.starts_with(['#', 'a'])) && text.contains(r#"\"*'$(touch pwned)"#),
        "{text}"
    );
}
