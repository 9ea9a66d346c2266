//! Folders of logs, copies, and readers that are not the owner.

use std::collections::BTreeSet;
use std::os::unix::process::CommandExt;

use serde_json::json;

use super::{failing, gate, tagged};
use crate::background::Background;
use crate::readiness::{POLICY, clean_run};
use crate::samples::{HOUR, START, diverging, lines, pair};
use crate::support::{Dir, can_test, eventually, run};

#[test]
fn a_folder_is_every_log_beneath_it_and_a_copy_counts_once_as_the_later() {
    let dir = Dir::with_policy(POLICY);
    let agreed = || {
        dir.at(3, "readiness --db logs --json").ok().json()["surfaces"][0]["comparisons"]["agreed"].clone()
    };
    for (index, binding) in clean_run(0).into_iter().enumerate() {
        dir.pipe(&format!("reconcile - --db logs/run-{}/assess.db", index.min(2)), lines([binding])).ok();
        if index == 2 {
            dir.sh("cp logs/run-2/assess.db logs/early.db; cp logs/run-0/assess.db logs/twin; echo notes > logs/README").ok();
        }
    }
    assert_eq!(agreed(), 4);
    assert!(!dir.at(3, "readiness --db logs --check").ok().stdout.contains("silent"));

    // A copy that is written to is a log of its own.
    dir.pipe("reconcile - --db logs/early.db", lines([diverging("A", START)])).ok();
    dir.at(3, "readiness --db logs --check").exits(1);
    dir.assess("waiver add --db logs --surface worker --all --reason why").exits(2).says("is a folder");
    dir.assess("waiver add --db team.db --db logs --surface worker --all --reason why").ok();
    dir.at(3, "readiness --db team.db --db logs --check").ok();
}

#[test]
fn a_copy_is_known_however_often_one_process_has_written_since_and_a_restored_log_hides_nothing() {
    let dir = Dir::new();
    dir.write("logs/README", "");
    let mut record = Background::start(dir.assess_command("record"));
    let mut write_and_copy = |binding: &str, rows: usize, copy: &str| {
        record.send(&lines([pair(binding, 1, 2)]));
        eventually("the line is stored", || dir.rows().len() == rows && !record.has_open("assess.db"));
        dir.db().execute("VACUUM INTO ?", [dir.path(copy).to_string_lossy()]).unwrap();
    };
    let sightings = || {
        let listed = dir.assess("divergences --db logs --json").json();
        let each = listed.as_array().unwrap().iter().map(|row| format!("{}{}", row["binding"], row["count"]));
        each.collect::<BTreeSet<_>>().into_iter().collect::<String>().replace('"', "")
    };
    write_and_copy("A", 1, "logs/early.db");
    write_and_copy("B", 2, "logs/late.db");
    assert_eq!(sightings(), "A1B1");
    // So no number of its writes pushes the early one out.
    assert_eq!(dir.number("SELECT count(*) FROM writes WHERE number > 0"), 1);

    dir.sh("rm assess.db*; cp logs/early.db assess.db").ok();
    write_and_copy("C", 2, "logs/restored.db");
    write_and_copy("D", 3, "logs/restored-later.db");
    assert_eq!(sightings(), "A2B1C1D1");
}

#[test]
fn a_damaged_or_newer_log_in_a_folder_is_named_and_nothing_is_ready() {
    let dir = Dir::with_policy(POLICY);
    dir.pipe("reconcile - --db logs/good.db", lines(clean_run(0))).ok();
    dir.tick([diverging("A", START)]);
    let whole = std::fs::read(dir.path("assess.db")).unwrap();
    dir.db()
        .execute("INSERT INTO refinery_schema_history VALUES (99, 'future', '2030-01-01T00:00:00Z', '1')", [])
        .unwrap();
    let newer = std::fs::read(dir.path("assess.db")).unwrap();
    let mut scrambled = whole.clone();
    scrambled[whole.len() / 2..].fill(7);
    for bad in [&b"garbage"[..], b"", &whole[..whole.len() / 2], &scrambled, &newer] {
        dir.write("logs/bad.db", bad);
        let ran = dir.at(3, "readiness --db logs --check").exits(1).says("logs/bad.db");
        assert!(ran.stdout.contains("The log logs/bad.db cannot be read"), "{}", ran.stdout);
    }
}

/// With that limit only two stay open, and without it all do.
#[test]
fn more_logs_than_can_be_open_at_once_give_the_same_answers() {
    let dir = Dir::with_policy("retention.max_rows = 5");
    let limited = |command: &str| dir.sh(&format!("ulimit -n 40; assess {command} --db team.db --db logs"));
    for log in 0..13 {
        let (db, hour) = (format!("--db logs/{log}.db"), log % 5);
        let own = (0..log).map(|id| {
            gate(format!("{log}-{id}"), hour, id % 3 > 0, failing(["e2e", "lint"][id as usize % 2]))
        });
        let lacks_facts =
            json!({"mergeable": "UNKNOWN", "statusCheckRollup": failing("e2e")["statusCheckRollup"]});
        let shared = [gate("shared", 5 + hour, true, lacks_facts), gate(log % 3, 5 + hour, true, json!({}))];
        dir.pipe(&format!("reconcile - {db}"), lines(own.chain(shared))).ok();
        dir.pipe(&format!("record {db} --now {}", START + log), lines([pair("order", 1, 1 + log % 3)])).ok();
        if log == 7 {
            dir.sh("cp logs/7.db logs/early.db").ok();
            dir.waive(&format!("--surface price --binding order {db}"));
        }
    }
    // One has a write that is only in its WAL, and another that is not finished.
    let writer = rusqlite::Connection::open(dir.path("logs/9.db")).unwrap();
    writer.execute_batch("BEGIN; SELECT * FROM assessments").unwrap();
    dir.pipe("reconcile - --db logs/9.db", lines([diverging("late", START + 20 * HOUR)])).ok();
    writer.execute_batch("COMMIT; BEGIN; UPDATE classes SET count = count + 100").unwrap();
    dir.write("logs/bad.db", "garbage");

    limited("waiver add --surface gate --when check.failed=e2e --reason flaky").ok();
    let now = format!("--now {}", START + 21 * HOUR);
    for (command, expected) in [
        ("readiness --json", "unreadable_log"),
        ("why --json", "checks_failed"),
        ("divergences --json", "late"),
        ("divergences --json --binding '1?-*'", r#""binding":"12-"#),
        ("divergences --group --json", "waived"),
        ("bindings --json", r#""binding":"12-"#),
        ("bindings --json --undecided gate", "shared"),
        ("show shared --json", r#""count":13"#),
        ("replay --json", "gate"),
        ("metrics", "assess_bindings"),
        ("waiver list --json", "logs/7.db"),
    ] {
        let all_open = dir.sh(&format!("assess {command} {now} --db team.db --db logs")).ok().stdout;
        assert!(all_open.contains(expected), "{command}: {all_open}");
        let gathered = limited(&format!("{command} {now}")).ok().says("logs/bad.db").stdout;
        // Metrics come in no order.
        let [gathered, all_open] = [&gathered, &all_open].map(|text| text.lines().collect::<BTreeSet<_>>());
        assert_eq!(gathered, all_open, "{command}");
    }
}

#[test]
fn another_user_reads_without_write_access_and_leaves_nothing_behind() {
    if !can_test(rustix::process::geteuid().is_root(), "root, to become another user") {
        return;
    }
    for folder_mode in ["755", "777"] {
        let dir = Dir::new();
        dir.tick([diverging("A", START)]);
        dir.sh(&format!("cp \"$(command -v assess)\" reader; chmod 644 assess.db; chmod {folder_mode} ."))
            .ok();
        let rows = || {
            let mut reader = dir.command(dir.path("reader").to_str().unwrap());
            reader.args(["divergences", "--json", "--db", "assess.db"]).uid(65_534).gid(65_534);
            run(reader, "").ok().json().as_array().unwrap().len()
        };
        assert_eq!(rows(), 1);
        assert!(!dir.path("assess.db-wal").exists() && !dir.path("assess.db-shm").exists());

        // While a reader pins the file, the next tick is only in the WAL.
        let open = dir.db();
        open.execute_batch("BEGIN; SELECT * FROM assessments").unwrap();
        dir.tick([diverging("B", START)]);
        assert_eq!(rows(), 2);

        // Without a WAL, an unfinished write is in the file itself, and only its journal can undo it.
        open.execute_batch(
            "COMMIT; PRAGMA journal_mode = DELETE;
             BEGIN; UPDATE log_state SET may_delete = 1; DELETE FROM assessment_divergences",
        )
        .unwrap();
        open.cache_flush().unwrap();
        assert_eq!(rows(), 2);
    }
}

#[test]
fn a_restored_dump_and_a_vacuumed_copy_are_logs() {
    if !crate::support::is_installed("sqlite3") {
        return;
    }
    let dir = Dir::new();
    dir.tick([diverging("A", START)]);
    dir.sh("sqlite3 assess.db .dump | sqlite3 restored.db; sqlite3 assess.db \"VACUUM INTO 'vacuumed.db'\"")
        .ok();
    let rows = dir.assess("divergences --json").stdout;
    for copy in ["restored.db", "vacuumed.db"] {
        assert_eq!(dir.assess(&format!("divergences --json --db {copy} --db assess.db")).ok().stdout, rows);
        dir.pipe(&format!("reconcile - --db {copy}"), lines([diverging("A", START + 1)])).ok();
        assert_eq!(
            dir.sh(&format!("sqlite3 {copy} 'PRAGMA journal_mode; SELECT count FROM divergences_view'"))
                .stdout,
            "wal\n2\n"
        );
    }
}

#[test]
fn a_purge_that_a_reader_holds_up_fails_and_works_afterwards() {
    let dir = Dir::new();
    dir.record([pair("A", json!("4111 secret"), 2)]);
    let reader = dir.db();
    reader.execute_batch("BEGIN; SELECT * FROM assessments").unwrap();
    dir.assess("purge --binding A").exits(2).says("another program is reading the log");
    reader.execute_batch("COMMIT").unwrap();
    dir.assess("purge --binding A").ok();
    assert!(!dir.log_holds("4111 secret"));
}

#[test]
fn a_divergence_that_two_logs_share_never_becomes_brief_when_its_rows_go() {
    for removed in [&["a"][..], &["b"], &["a", "b"]] {
        for other_waiver in ["a", "b", "none"] {
            let dir = Dir::new();
            for (log, hour) in [("a", 0), ("b", 1)] {
                let seen = |id: &str, hour, old| tagged(gate(id, hour, old, json!({})), json!({"log": log}));
                let tick = [
                    ("both", hour, false),
                    (log, hour + 100, false),
                    ("both", hour + 2, true),
                    (log, hour + 102, true),
                ];
                dir.pipe(
                    &format!("reconcile - --db {log}.db"),
                    lines(tick.map(|(id, hour, old)| seen(id, hour, old))),
                )
                .ok();
                dir.waive(&format!("--surface gate --when brief --db {log}.db"));
                dir.waive(&format!("--surface gate --when tag.log={other_waiver} --db {log}.db"));
            }
            let logs = "--db a.db --db b.db";
            assert_eq!(dir.statuses(logs), ["a waived", "b waived", "both open"]);
            let is_diverging = || {
                dir.at(104, &format!("readiness --json {logs}")).json()["surfaces"][0]["verdict"]
                    == "diverging"
            };
            for log in removed {
                dir.assess(&format!("purge --binding both --db {log}.db")).ok();
                let sql = "SELECT count(hash) FROM folded_bindings";
                let file = rusqlite::Connection::open(dir.path(format!("{log}.db"))).unwrap();
                assert_eq!(file.query_row(sql, [], |row| row.get(0)), Ok(0));
            }
            assert!(is_diverging(), "{removed:?} {other_waiver}");
            let statuses = dir.statuses(logs);
            assert_eq!(statuses[..2], ["a waived", "b waived"]);
        }
    }
}

#[test]
fn folding_keeps_brief_just_where_the_logs_share_no_binding() {
    for (other, bindings, verdict) in
        [("b", 300, "insufficient"), ("a", 300, "diverging"), ("a", 1100, "diverging")]
    {
        let dir = Dir::with_policy("retention.max_rows = 1");
        for (log, prefix) in [("one", "a"), ("two", other)] {
            dir.waive(&format!("--surface gate --when brief --db {log}.db"));
            let id = |id: u32| if id == 0 { format!("{prefix}-0") } else { format!("{log}-{id}") };
            let race =
                |number| [(0, false), (1, true)].map(|(hour, old)| gate(id(number), hour, old, json!({})));
            // A slow pipe would prune as it goes, and might forget a binding between its two lines.
            dir.write("fleet.jsonl", lines((0..bindings).flat_map(race)));
            dir.assess(&format!("reconcile fleet.jsonl --db {log}.db")).ok();
        }
        let report = dir.at(2, "readiness --json --db one.db --db two.db").json();
        assert_eq!(report["surfaces"][0]["verdict"], verdict);
    }
}
