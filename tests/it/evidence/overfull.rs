//! Fleets that are past `max_rows`, whose rows are pruned as they come.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::tagged;
use crate::samples::{HOUR, START, diverging, lines, seeded, worker};
use crate::support::Dir;

const SIGHTINGS: &str = "SELECT coalesce(sum(count), 0) FROM
    (SELECT count FROM assessment_divergences UNION ALL SELECT count FROM pruned_divergences)";
const MISPLACED: &str = "SELECT count(*) FROM
    (SELECT binding, home FROM assessment_divergences UNION ALL SELECT binding, home FROM pruned_divergences)
    LEFT JOIN binding_ids USING (binding) WHERE home IS NOT coalesce(id, binding)";
const BOUNDED: [&str; 4] =
    ["assessments", "pruned_bindings", "assessment_divergences", "pruned_divergences WHERE binding != ''"];

fn surface(dir: &Dir, hour: u64) -> Value {
    dir.at(hour, "readiness --json").ok().json()["surfaces"][0].clone()
}

#[test]
fn the_same_rows_keep_their_facts_and_counts_from_tick_to_tick() {
    let dir = Dir::with_policy("retention.max_rows = 3");
    let new = [0, 1, 2].map(|hour| {
        let summary = dir.tick((0..6).map(|id| diverging(id, START + hour * HOUR)));
        [summary["new_divergences"].clone(), summary["pruned"].clone()]
    });
    assert_eq!(new, [[6, 3], [0, 0], [0, 0]]);
    assert_eq!(dir.rows(), [0, 1, 2].map(|id| format!("{id} worker running finished changed 3")));
    assert_eq!(dir.number(SIGHTINGS), 18);
}

#[test]
fn a_divergence_stays_open_and_a_binding_undecided_wherever_it_comes_in_the_fleet() {
    for place in [0, 4, 9] {
        let dir = Dir::with_policy("retention.max_rows = 3");
        dir.tick([diverging("first", START)]);
        dir.waive("--surface worker --new finished");
        let fleet = |hour, odd| {
            (0..10).map(move |id| {
                worker(id, START + hour * HOUR, if id == place { odd } else { "finished" }, "running")
            })
        };
        dir.tick(fleet(1, "odd"));
        let report = surface(&dir, 2);
        assert_eq!(
            (&report["verdict"], &report["undecided_bindings"]["count"]),
            (&"insufficient".into(), &1.into())
        );
        dir.tick(fleet(2, "failed"));
        assert_eq!(surface(&dir, 2)["verdict"], "diverging", "{place}");
    }
}

#[test]
fn a_pruned_divergence_follows_its_binding_out_of_the_log_and_back() {
    let dir = Dir::with_policy("retention.max_rows = 3");
    dir.tick((0..4).map(|id| diverging(id, START)));
    dir.tick([worker(3, START + HOUR, "running", "running")]);
    assert_eq!(
        (
            dir.number(MISPLACED),
            dir.number("SELECT count(*) FROM pruned_divergences WHERE sequel = 'agreed'")
        ),
        (0, 1)
    );
    dir.tick((4..7).map(|id| worker(id, START + 2 * HOUR, "running", "running")));
    assert_eq!(dir.number(MISPLACED), 0);
}

#[test]
fn a_class_that_comes_last_in_a_full_log_still_has_a_row_with_facts() {
    let dir = Dir::with_policy("retention.max_rows = 3");
    for at in [START, START + HOUR] {
        dir.tick((0..9).map(|id| diverging(id, at)).chain([worker("last", at, "failed", "running")]));
        assert!(dir.rows().last().unwrap().starts_with("last worker running failed"));
    }
}

#[test]
fn a_binding_that_comes_twice_in_a_tick_counts_once_though_the_log_has_no_room_for_it() {
    let dir = Dir::with_policy("retention.max_rows = 3");
    let fleet = || (0..5000).map(|id| worker(id, START, "running", "running"));
    dir.write("fleet.jsonl", lines(fleet().chain(fleet())));
    let summary = dir.assess("reconcile fleet.jsonl --json").ok().json();
    assert_eq!([&summary["agreed"], &summary["outdated"]], [5000, 5000]);
}

#[test]
fn a_folded_divergence_that_comes_twice_counts_once_and_keeps_the_traits_of_both() {
    for (team, verdict) in [("web", "insufficient"), ("ops", "diverging")] {
        let dir = Dir::with_policy("retention.max_rows = 3");
        dir.waive("--surface worker --when tag.team=web");
        let of_team = |id, team| tagged(diverging(id, START), json!({"team": team}));
        dir.write("fleet.jsonl", lines((0..10).map(|id| of_team(id, "web")).chain([of_team(9, team)])));
        assert_eq!(dir.assess("reconcile fleet.jsonl --json").ok().json()["new_divergences"], 10);
        assert_eq!((dir.number(SIGHTINGS), &surface(&dir, 1)["verdict"]), (10, &verdict.into()));
    }
}

#[test]
fn a_divergence_that_lasted_is_not_brief_because_its_binding_was_forgotten_meanwhile() {
    let dir = Dir::with_policy("retention.max_rows = 3");
    dir.tick((0..9).map(|id| worker(id, START, "running", "running")).chain([diverging("last", START)]));
    dir.waive("--surface worker --when brief");
    dir.tick([diverging("last", START + HOUR)]);
    dir.tick([worker("last", START + 2 * HOUR, "running", "running")]);
    assert_eq!(dir.statuses(""), ["last open"]);
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn no_sighting_is_lost_and_no_table_passes_its_bound(
        loads in prop::collection::vec(
            prop::collection::vec(prop::collection::vec((0..14u8, 0..4usize), 0..14), 1..3), 1..5),
    ) {
        let (full, whole) = (Dir::with_policy("retention.max_rows = 3"), Dir::new());
        let mut hour = 0;
        for ticks in loads {
            let mut input = String::new();
            for mut tick in ticks {
                hour += 1;
                let mut seen = std::collections::HashSet::new();
                tick.retain(|(id, _)| seen.insert(*id));
                let statuses = ["running", "finished", "failed", "odd"];
                input += &lines(tick.iter().map(|(id, it)| worker(id, START + hour * HOUR, statuses[*it], "running")));
            }
            for dir in [&full, &whole] {
                dir.write("fleet.jsonl", &input);
                dir.assess("reconcile fleet.jsonl").ok();
            }
            prop_assert_eq!((full.number(SIGHTINGS), full.number(MISPLACED)), (whole.number(SIGHTINGS), 0));
            for table in BOUNDED {
                prop_assert!(full.number(&format!("SELECT count(*) FROM {table}")) <= 3, "{}", table);
            }
            let [full, whole] = [&full, &whole].map(|dir| surface(dir, hour));
            prop_assert_eq!(&full["verdict"], &whole["verdict"]);
            let undecided = |report: &Value| report["undecided_bindings"]["count"].as_u64();
            prop_assert!(undecided(&full) >= undecided(&whole));
        }
    }
}
