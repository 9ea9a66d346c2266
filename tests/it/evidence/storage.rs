//! What rows share, and when it leaves the log.

use serde_json::{Value, json};

use super::tagged;
use crate::background::Background;
use crate::samples::{DAY, HOUR, START, diverging, lines, pair, with, worker};
use crate::support::{Dir, eventually};

fn of_team(id: u64, at: u64, team: &str) -> Value {
    tagged(diverging(id, at), json!({"team": team}))
}

fn count(dir: &Dir, table: &str) -> u64 {
    dir.number(&format!("SELECT count(*) FROM {table}"))
}

#[test]
fn rows_share_their_traits_and_one_that_changes_leaves_the_others_alone() {
    let dir = Dir::new();
    for hour in 0..2 {
        dir.tick((0..50).map(|id| of_team(id, START + hour * HOUR, "red")));
    }
    assert_eq!(count(&dir, "trait_sets"), 1);
    dir.tick([of_team(7, START + 2 * HOUR, "blue")]);
    let tagged = |team| count(&dir, &format!("divergences_view WHERE instr(traits, 'tag.team={team}')"));
    assert_eq!([tagged("red"), tagged("blue")], [50, 1]);
}

#[test]
fn neighbours_that_come_again_keep_their_own_counts_times_and_facts() {
    let dir = Dir::new();
    let tick = |hour, ids: &str, changed: char| {
        let binding = |id| {
            let phase = if id == changed { "review" } else { "build" };
            with(diverging(id, 0), json!({"observed_at": "ABSENT", "phase": phase}))
        };
        dir.pipe(&format!("reconcile - --now {}", START + hour * HOUR), lines(ids.chars().map(binding))).ok();
    };
    tick(1, "ABCDEFG", '-');
    tick(2, "ABDEFG", 'E');
    // G comes twice, which counts once. B then comes under an earlier clock, which moves its first sighting.
    tick(3, "FGGA", '-');
    tick(0, "B", '-');
    let sql = "SELECT group_concat(concat(binding, count, ' ', strftime('%H', first_seen), '-', strftime('%H', last_seen),
               ' ', inputs ->> 'phase'), ', ' ORDER BY binding) FROM divergences_view";
    assert_eq!(
        dir.db().query_row(sql, [], |row| row.get::<_, String>(0)).unwrap(),
        "A3 01-03 build, B3 00-02 build, C1 01-01 build, D2 01-02 build, E2 01-02 review, F3 01-03 build, G3 01-03 build"
    );
}

#[test]
fn facts_that_nothing_uses_go_once_there_are_many_or_on_the_next_day() {
    let dir = Dir::new();
    let tick = |ids: std::ops::Range<u64>, hour| {
        let bindings = lines(ids.map(|id| diverging(id, START + hour * HOUR)));
        dir.pipe(&format!("reconcile - --now {}", START + hour * HOUR), bindings).ok();
        count(&dir, "facts")
    };
    assert_eq!(tick(0..100, 0), 100);
    assert_eq!(tick(0..100, 1), 100);
    assert_eq!(tick(0..1, 2), 101);
    assert_eq!(tick(0..20, 3), 100);
    assert_eq!(tick(0..1, 4), 101);
    assert_eq!(tick(100..101, DAY / HOUR), 101);
    assert_eq!(count(&dir, "divergences_view WHERE inputs ->> 'id' = binding"), 101);
}

#[test]
fn a_sweep_spares_the_traits_of_pruned_rows_and_of_agreements() {
    let dir = Dir::with_policy("retention.max_rows = 2");
    let agreeing = tagged(worker("a", START + 9, "running", "running"), json!({"team": "green"}));
    dir.tick([
        of_team(0, START, "red"),
        of_team(1, START + 1, "blue"),
        of_team(2, START + 2, "blue"),
        agreeing,
    ]);
    assert_eq!([count(&dir, "pruned_divergences"), count(&dir, "agreements")], [1, 1]);
    assert_eq!(count(&dir, "trait_sets WHERE text GLOB '*team=red*' OR text GLOB '*team=green*'"), 2);
}

#[test]
fn a_purge_takes_traits_that_no_other_row_has_however_large_the_log() {
    let dir = Dir::new();
    dir.tick((0..100).map(|id| of_team(id, START, if id == 7 { "marmalade" } else { "red" })));
    assert!(dir.log_holds("marmalade"));
    dir.assess("purge --binding 7").ok();
    assert!(!dir.log_holds("marmalade"));
    assert_eq!(count(&dir, "divergences_view WHERE instr(traits, 'tag.team=red')"), 99);
}

#[test]
fn a_new_binding_that_comes_again_in_its_tick_has_one_row_whether_few_or_many_are_new() {
    let dir = Dir::new();
    for ids in [0..2000, 2000..2010, 2010..4000] {
        let rounds = (0..2).flat_map(|round| ids.clone().map(move |id| (id, round)));
        // Long lines put the two rounds into different parts of the input.
        let long = |(id, round)| {
            with(diverging(id, START + round), json!({"body": "x".repeat(100_000 / ids.clone().count())}))
        };
        dir.tick(rounds.map(long));
        assert_eq!([count(&dir, "assessments"), count(&dir, "bindings_view")], [ids.end; 2]);
        assert_eq!(count(&dir, "divergences_view WHERE count = 2"), ids.end);
    }
}

#[test]
fn a_purge_takes_the_traits_of_a_binding_that_was_folded() {
    for (purged, waived_at) in
        [("0", 1), ("0", 3), ("* --yes", 1), ("* --yes", 3), ("0* --yes", 1), ("0* --yes", 3)]
    {
        let dir = Dir::with_policy("retention.max_rows = 1");
        dir.record([tagged(pair(0, 1, 2), json!({"customer": "marmalade", "region": "eu"}))]);
        for id in 1..=3 {
            if id == waived_at {
                let by = if id == 1 { "--binding 0" } else { "--when tag.region=eu" };
                dir.waive(&format!("--surface price --old (number) {by}"));
            }
            dir.record([pair(id, "yes", "no")]);
        }
        let status_of_first = || {
            let report = dir.assess("readiness --json").ok().json();
            let mut classes = report["surfaces"][0]["classes"].as_array().unwrap().iter();
            classes.find(|class| class["old"] == "(number)").unwrap()["status"].clone()
        };
        assert!(status_of_first() == "waived" && dir.log_holds("marmalade"));
        dir.waive("--surface price --all");
        dir.assess(&format!("purge --binding {purged}")).ok();
        dir.assess("waiver revoke 2").ok();
        assert!(!dir.log_holds("marmalade"), "{purged}");
        assert_eq!(status_of_first(), "waived", "{purged}, waived at {waived_at}");
    }
}

#[test]
fn a_wildcard_takes_the_text_of_every_folded_binding_but_those_that_are_known_not_to_match() {
    let dir = Dir::with_policy("retention.max_rows = 1");
    dir.record([pair("ENG-1", json!({"alice": 1}), json!({"alice": 2}))]);
    dir.record([pair("ENG-2", "bobby", "x")]);
    dir.record([pair("OPS-1", "carol", "x")]);
    for id in ["OPS-2", "OPS-3", "OPS-1"] {
        dir.record([pair(id, "yes", "no")]);
    }
    let held = || ["alice", "bobby", "carol"].map(|word| dir.log_holds(word));
    assert_eq!(
        (count(&dir, "pruned_divergences WHERE binding = '' AND old != 'yes'"), held()),
        (3, [true; 3])
    );
    dir.assess("purge --binding ENG-* --yes").ok();
    assert_eq!(held(), [false, false, true]);
    assert_eq!(dir.assess("readiness --json").json()["surfaces"][0]["classes"].as_array().unwrap().len(), 4);
}

#[test]
fn a_purge_takes_the_traits_of_a_folded_binding_whose_hash_is_gone() {
    let dir = Dir::with_policy("retention.max_rows = 1");
    dir.record([tagged(pair("first", 1, 2), json!({"customer": "marmalade"}))]);
    dir.record((0..1100).map(|id| pair(id, "yes", "no")));
    dir.record((1100..2200).map(|id| pair(id, "yes", "no")));
    assert_eq!(count(&dir, "folded_bindings WHERE class_id = 1 AND hash NOT NULL"), 0);
    assert!(dir.log_holds("marmalade"));
    dir.assess("purge --binding first").ok();
    assert!(!dir.log_holds("marmalade"));
}

#[test]
fn a_binding_that_is_purged_during_a_tick_is_not_written_back() {
    let dir = Dir::new();
    // The script is asked only about the last binding, and waits until the purge is done.
    dir.write("old.sh", "touch asked; until [ -e purged ]; do sleep 0.05; done; echo running");
    dir.write("tick.toml", "surfaces.worker = { command = ['sh', 'old.sh'], timeout = '60s' }");
    let agreeing = |id: u64, team| tagged(worker(id, START, "running", "running"), json!({"team": team}));
    let bindings = (0..200).map(|id| agreeing(id, if id == 0 { "marmalade" } else { "red" }));
    dir.write("fleet.jsonl", lines(bindings.chain([with(agreeing(200, "red"), json!({"legacy": {}}))])));
    let mut tick = Background::start(dir.assess_command("reconcile fleet.jsonl --config tick.toml"));
    eventually("the first bindings are stored", || {
        dir.path("asked").exists() && dir.assess("bindings --json").stdout.contains("marmalade")
    });
    dir.assess("purge --binding 0").ok();
    dir.write("purged", "");
    assert!(tick.finish().success());
    assert_eq!(count(&dir, "agreements"), 200);
    assert!(!dir.log_holds("marmalade"));
}
