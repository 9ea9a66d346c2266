//! Being killed, and sharing the log.

use std::os::unix::process::CommandExt;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::json;

use crate::background::Background;
use crate::samples::{START, diverging, lines, pair, with};
use crate::support::{Dir, can_test, eventually, run};

/// The divergence rows, the classes and the tallies each count every sighting.
fn totals(dir: &Dir) -> [u64; 3] {
    let sums = [("count", "assessment_divergences"), ("count", "classes"), ("diverged", "tallies")];
    sums.map(|(column, table)| dir.number(&format!("SELECT coalesce(sum({column}), 0) FROM {table}")))
}

#[test]
fn killed_at_random_moments_and_run_again_the_counts_are_exact() {
    let (dir, mut random) = (Dir::new(), 20_260_604u64);
    dir.write("history.jsonl", lines((0..12_000).map(|line| diverging(line % 3000, START + line))));
    dir.tick([]);
    let history = dir.read("history.jsonl");
    for round in 1..=8 {
        // A pause in the input makes it commit, so that the kills land in a history that is partly stored.
        let (start, rest) = history.split_at(history.len() * round / 10);
        let mut tick = Background::start(dir.assess_command("reconcile -"));
        tick.send(start);
        eventually("a part is stored", || totals(&dir)[0] >= 600 * round as u64);
        random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        tick.send(&rest[..history.len() / 10]);
        std::thread::sleep(Duration::from_millis(random >> 57));
        tick.signal(Signal::KILL);
        tick.finish();
        assert_eq!(dir.number("SELECT integrity_check = 'ok' FROM pragma_integrity_check"), 1);
        let [rows, classes, tallies] = totals(&dir);
        assert!(
            rows == classes && rows == tallies,
            "an observation is half there: {rows} {classes} {tallies}"
        );
    }
    dir.assess("reconcile history.jsonl").ok();
    assert_eq!(totals(&dir), [12_000; 3]);
    assert_eq!(dir.number("SELECT count(*) FROM assessment_divergences WHERE count = 4"), 3000);
}

#[test]
fn killed_in_its_first_write_a_log_is_empty_for_every_reader_and_can_be_filled() {
    if !can_test(rustix::process::geteuid().is_root(), "root, to become another user") {
        return;
    }
    let dir = Dir::new();
    let large = |id: u64| with(pair(id, 1, 2), json!({"inputs": {"id": id, "text": "x".repeat(7000)}}));
    dir.write("pairs.jsonl", lines((0..4000).map(large)));
    let mut record = Background::start(dir.assess_command("record pairs.jsonl"));
    let size = || dir.path("assess.db").metadata().map_or(0, |log| log.len());
    let started = Instant::now();
    while size() < 2 << 20 && started.elapsed().as_secs() < 60 {
        std::thread::yield_now();
    }
    record.signal(Signal::KILL);
    record.finish();
    assert!(dir.path("assess.db-journal").exists(), "the kill came after the write");

    dir.sh("cp \"$(command -v assess)\" reader; chmod -R a+rX .").ok();
    let mut another_user = dir.command(dir.path("reader").to_str().unwrap());
    another_user.args(["divergences", "--json", "--db", "assess.db"]).uid(65_534).gid(65_534);
    assert_eq!(run(another_user, "").ok().json(), json!([]));
    assert_eq!(dir.assess("divergences --json").ok().json(), json!([]));
    dir.assess("record pairs.jsonl").ok();
    assert_eq!(totals(&dir), [4000; 3]);
    assert_eq!(dir.number("SELECT integrity_check = 'ok' FROM pragma_integrity_check"), 1);
}

#[test]
fn however_a_log_was_made_no_writer_waits_for_a_reader() {
    for (first, bindings) in
        [("reconcile -", 1), ("reconcile -", 3000), ("waiver add --surface gate --all --reason x", 0)]
    {
        let dir = Dir::new();
        dir.pipe(first, lines((0..bindings).map(|id| diverging(id, START))));
        let reader = dir.db();
        reader.execute_batch("BEGIN; SELECT * FROM assessments").unwrap();
        assert_eq!(dir.tick([diverging("B", START)])["new_divergences"], 1, "{first}");
    }
}

#[test]
fn eight_writers_and_a_reader_lose_no_count_even_on_their_first_run() {
    let dir = Dir::new();
    let bindings = lines((0..50).map(|id| with(diverging(id, START), json!({"observed_at": null}))));
    let pairs = lines((0..500).map(|line| pair(line % 50, 1, 2)));
    std::thread::scope(|scope| {
        let writers: Vec<_> = [("reconcile -", &bindings), ("record", &pairs)]
            .repeat(4)
            .into_iter()
            .map(|(command, input)| {
                scope.spawn(|| (0..5).for_each(|_| drop(dir.pipe(command, input.clone()).ok())))
            })
            .collect();
        while !writers.iter().all(|writer| writer.is_finished()) {
            if dir.path("assess.db").exists() {
                dir.assess("readiness").ok();
            }
        }
    });
    assert_eq!(totals(&dir), [4 * 5 * (50 + 500); 3]);
    assert!(dir.rows().iter().all(|row| row.ends_with(" 20") || row.ends_with(" 200")));
}
