//! Being killed, and sharing the log.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;

use crate::background::Background;
use crate::samples::{START, diverging, lines, pair, with};
use crate::support::{Dir, eventually};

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
