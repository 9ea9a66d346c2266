//! What holds of readiness and replay over random histories.

use std::cell::Cell;

use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use crate::samples::{HOUR, START, lines, seeded, with, worker};
use crate::support::Dir;

const POLICY: &str =
    "[readiness]\nclean_for = '3h'\nmin_bindings = 3\nmax_silence = '2h'\nmax_undecided = 0.2\n";

#[derive(Debug)]
struct History {
    /// Each observation, with the log that it goes to when they are split.
    observations: Vec<(Value, usize)>,
    waived: bool,
    resolved_at: u64,
    end: u64,
}

fn history() -> impl Strategy<Value = History> {
    let outcome = prop_oneof![
        8 => Just(("running", "running")),
        6 => Just(("failed", "failed")),
        2 => Just(("odd", "running")),
        1 => Just(("running", "error:exit")),
        1 => Just(("finished", "running")),
    ];
    let steps = prop::collection::vec((0..10u8, outcome, 1..HOUR, 0..3usize), 8..30);
    (steps, prop::bool::weighted(0.7), 0..4 * HOUR).prop_map(|(steps, waived, resolved_after)| {
        let mut end = START;
        let observe = |(id, (status, legacy), gap, log)| {
            end += gap;
            (worker(id, end, status, legacy), log)
        };
        let observations = steps.into_iter().map(observe).collect();
        History { observations, waived, resolved_at: START + resolved_after, end }
    })
}

impl History {
    /// Loads it into the logs that `log_of` names, and makes its rulings.
    fn load(&self, dir: &Dir, logs: &[&str]) {
        for (index, log) in logs.iter().enumerate() {
            let own = self.observations.iter().filter(|(_, place)| place % logs.len() == index);
            dir.pipe(&format!("reconcile - --db {log}"), lines(own.map(|(binding, _)| binding.clone()))).ok();
        }
        dir.assess(&format!(
            "resolve --surface worker --new finished --now {} --db {}",
            self.resolved_at,
            logs.join(" --db ")
        ));
        if self.waived {
            dir.assess(&format!("waiver add --surface worker --all --reason intended --db {}", logs[0])).ok();
        }
    }
}

fn surface(dir: &Dir, logs: &[&str], now: u64) -> Value {
    dir.assess(&format!("readiness --json --now {now} --db {}", logs.join(" --db "))).ok().json()["surfaces"]
        [0]
    .clone()
}

/// Runs `check`, which returns the history's verdict, and makes sure that the histories were of every kind.
fn for_histories(check: impl Fn(&History) -> Result<Value, TestCaseError>) {
    let seen = Cell::new([false; 3]);
    let run = TestRunner::new(seeded(32)).run(&history(), |history| {
        let (verdict, mut kinds) = (check(&history)?, seen.get());
        kinds[rank(&verdict)] = true;
        seen.set(kinds);
        Ok(())
    });
    run.unwrap();
    assert_eq!(seen.get(), [true; 3]);
}

fn rank(surface: &Value) -> usize {
    ["diverging", "insufficient", "ready"].iter().position(|verdict| surface["verdict"] == *verdict).unwrap()
}

#[test]
fn pruning_purging_or_stopping_the_loop_never_improves_a_verdict_or_lifts_a_blocker() {
    for_histories(|history| {
        let dir = Dir::with_policy(POLICY);
        history.load(&dir, &["whole.db"]);
        let before = surface(&dir, &["whole.db"], history.end);
        let mut after = vec![
            surface(&dir, &["whole.db"], history.end + HOUR),
            surface(&dir, &["whole.db"], history.end + 999 * HOUR),
        ];

        for (log, retention) in [("rows.db", "max_rows = 3"), ("age.db", "max_age = '1h'")] {
            dir.write("assess.toml", format!("{POLICY}[retention]\n{retention}"));
            history.load(&dir, &[log]);
            after.push(surface(&dir, &[log], history.end));
        }
        // The bindings that stand in its way are the ones that someone would be tempted to purge.
        for (binding, _) in history
            .observations
            .iter()
            .filter(|(binding, _)| binding["workers"][0]["status"] != binding["legacy"]["worker"])
        {
            dir.assess(&format!("purge --db whole.db --binding {}", binding["id"].as_str().unwrap())).ok();
        }
        after.push(surface(&dir, &["whole.db"], history.end));

        for after in after {
            let still_blocks = |blocker| after["blockers"].as_array().unwrap().contains(blocker);
            prop_assert!(
                rank(&after) <= rank(&before)
                    && before["blockers"].as_array().unwrap().iter().all(still_blocks),
                "{before}\n{after}"
            );
        }
        Ok(before)
    });
}

/// Only one log can tell which observation of a binding came next.
fn without_brief(report: Value) -> Value {
    match report {
        Value::Array(items) => items.into_iter().map(without_brief).collect(),
        Value::Object(fields) => {
            let others = fields.into_iter().filter(|(key, _)| key != "brief");
            others.map(|(key, value)| (key, without_brief(value))).collect()
        }
        other => other,
    }
}

#[test]
fn a_history_split_over_several_logs_gives_the_report_of_the_whole() {
    for_histories(|history| {
        let (dir, split) = (Dir::with_policy(POLICY), ["a.db", "b.db", "c.db"]);
        history.load(&dir, &["whole.db"]);
        history.load(&dir, &split);
        let whole = without_brief(surface(&dir, &["whole.db"], history.end));
        prop_assert_eq!(&without_brief(surface(&dir, &split, history.end)), &whole);
        Ok(whole)
    });
}

proptest! {
    #![proptest_config(seeded(8))]

    #[test]
    fn replay_under_the_same_policy_changes_nothing(bindings in prop::collection::vec((crate::properties::binding(), any::<bool>()), 60)) {
        let dir = Dir::with_policy(crate::properties::POLICY);
        let observe = |(index, (binding, old)): (usize, (Value, bool))| {
            let legacy = json!({"gate": old, "boundary": old, "gate.ready": old, "gate.decision": "user", "liveness": "live:two words"});
            with(binding, json!({"id": index % 40, "observed_at": START + index as u64 * HOUR, "legacy": legacy}))
        };
        dir.tick(bindings.into_iter().enumerate().map(observe));
        let replay = dir.assess("replay --json").ok().json();
        prop_assert_eq!([&replay["fixed"], &replay["broken"], &replay["not_replayed"]], [0, 0, 0]);
        prop_assert_eq!(&replay["still"], dir.rows().len());
        prop_assert!(replay["unchanged"].as_u64() > Some(0));
        prop_assert!(replay["groups"].as_array().unwrap().iter().all(|group| group["new"] == group["now"]));
    }
}
