//! Seeded fleets, in which the cause is known.
//!
//! Each deviation is planted in fleets of 500 made-up bindings, alone and up to three at once. 95% of the fleets must
//! get just the planted causes, and a written policy under which a fresh fleet does not diverge. Where the old check
//! errs at random on five surfaces at once, fewer than 1% may get a cause. To run more fleets and print the counts:
//!
//! `WHY_SEEDS=10 cargo test --release --test it why::planted -- --nocapture`
#![expect(clippy::print_stdout, reason = "with more seeds, the rates are the result")]

use serde_json::{Value, json};

use super::fleet::{DEVIATIONS, Deviation, Fleet, Luck, fleet, merged};
use super::{causes, paste};
use crate::support::Dir;

/// `WHY_SEEDS=20` makes each of these tests twenty times as thorough.
fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("WHY_SEEDS").map_or(1, |times| times.parse().unwrap())
}

/// One fleet to log, and a fresh one for the written policy.
fn fleets(seed: u64) -> [Fleet; 2] {
    [seed, seed + 1_000_000].map(Fleet::new)
}

/// What is wrong with the causes, and with the policy that is written.
fn faults(seed: u64, [logged, fresh]: &[Fleet; 2], planted: &[&Deviation]) -> [Option<String>; 2] {
    let theirs = merged(planted.iter().map(|it| it.theirs));
    let dir = Dir::with_policy(&merged(planted.iter().map(|it| it.ours)));
    dir.tick(logged.answered(logged.answers(&theirs)));
    let found = dir.assess("why --json --write new.toml").ok().json();
    let names = |cause: &Value, deviation: &Deviation| {
        let text =
            format!("{} {} {}", cause["when"], cause["unless"], cause["fix"]["toml"].as_str().unwrap_or(""));
        deviation.signs.iter().any(|sign| text.contains(sign))
    };
    let causes = found["causes"].as_array().unwrap();
    let is_exact = causes.iter().all(|cause| planted.iter().any(|it| names(cause, it)))
        && planted.iter().all(|it| causes.iter().any(|cause| names(cause, it)));
    let about: Vec<_> = planted.iter().map(|it| format!("{:?} for {:?}", it.theirs, it.ours)).collect();
    let wrong_causes = (!is_exact).then(|| format!("seed {seed}, {about:?}:\n{}", dir.assess("why").stdout));

    let wrong_policy = (fresh.answers(&dir.read("new.toml")) != fresh.answers(&theirs))
        .then(|| format!("seed {seed}, {about:?}: {}", found["written"]));
    [wrong_causes, wrong_policy]
}

fn assert_mostly_right(all: &[[Option<String>; 2]], percents: [usize; 2]) {
    let wrong =
        [0, 1].map(|kind| all.iter().filter_map(|faults| faults[kind].as_deref()).collect::<Vec<_>>());
    println!("{}", wrong.concat().join("\n\n"));
    println!(
        "of {} fleets, {} had other causes and {} another policy",
        all.len(),
        wrong[0].len(),
        wrong[1].len()
    );
    assert!((0..2).all(|kind| 100 * wrong[kind].len() <= (100 - percents[kind]) * all.len()));
}

#[test]
fn each_setting_is_found_alone() {
    let mut all = Vec::new();
    for seed in seeds() {
        let fleets = fleets(seed);
        all.extend(DEVIATIONS.iter().map(|deviation| faults(seed, &fleets, &[deviation])));
    }
    assert_mostly_right(&all, [95, 95]);
}

#[test]
fn up_to_three_settings_are_found_at_once() {
    let plant = |seed| {
        let (mut luck, mut planted) = (Luck(seed), Vec::<&Deviation>::new());
        while planted.len() < 2 + seed as usize % 2 {
            let next = &DEVIATIONS[luck.below(DEVIATIONS.len() as u64) as usize];
            // An old check that wants no approval does not show whose it would count.
            let hides = |left: &Deviation, right: &Deviation| {
                left.theirs.ends_with("min_approvals = 0") && ["stale", "reviewers"].contains(&right.about)
            };
            if planted.iter().all(|it| it.about != next.about && !hides(it, next) && !hides(next, it)) {
                planted.push(next);
            }
        }
        planted
    };
    let mut all = Vec::new();
    for seed in seeds() {
        let fleets = fleets(seed + 50_000);
        all.extend((8 * seed..8 * (seed + 1)).map(|choice| faults(seed, &fleets, &plant(choice))));
    }
    assert_mostly_right(&all, [95, 95]);
}

#[test]
fn an_old_check_that_errs_at_random_gets_no_cause_and_no_edit() {
    let policy =
        merged(["worker.heartbeat_timeout = '30m'", "liveness.stuck_after.build = '12h'"].into_iter());
    let surfaces = [
        ("gate", json!(["met", "unmet"])),
        ("boundary", json!(["pass", "breach"])),
        ("worker", json!(["running", "hung", "finished", "failed"])),
        ("liveness.stuck", json!([true, false])),
        ("liveness", json!(["live", "idle", "quiet", "stalled"])),
    ];
    // It errs on every surface at once, each at its own rate. So 20 logs are 100 chances to invent a cause.
    let invent = |fleet: &Fleet, round: u64| {
        let (mut luck, mut answers) = (Luck(!round), fleet.answers(&policy));
        for (place, (surface, words)) in surfaces.iter().enumerate() {
            let in_a_thousand = [3, 10, 30, 100, 300][(round as usize + place) % 5];
            for old in answers.iter_mut().map(|answers| &mut answers[surface]) {
                // To answer only when it errs would be a real mark of the bindings that it otherwise skips.
                if luck.below(1000) < in_a_thousand && *old != "n/a" {
                    let others: Vec<_> =
                        words.as_array().unwrap().iter().filter(|word| *word != old).collect();
                    *old = luck.pick(&others).clone();
                }
            }
        }
        let dir = Dir::with_policy(&policy);
        dir.tick(fleet.answered(answers));
        let found = dir.assess("why --json --write new.toml").ok().json();
        (found["causes"] != json!([]) || dir.read("new.toml") != policy)
            .then(|| format!("round {round}: {}", found["causes"]))
    };
    let mut all = Vec::new();
    for seed in seeds() {
        let fleet = Fleet::new(seed);
        all.extend((20 * seed..20 * (seed + 1)).map(|round| invent(&fleet, round)));
    }
    let invented: Vec<_> = all.iter().flatten().collect();
    println!("{} of {} fleets were given a cause: {invented:#?}", invented.len(), all.len());
    assert!(100 * invented.len() < all.len());
}

/// The old gate lets urgent pulls through unreviewed, and refuses those of one team on one branch.
const TAGGED: &str = "gate = { min_approvals = 0, rules = [
    { name = 'a', unless = ['tag.urgent=true'], min_approvals = 1 },
    { name = 'b', when = ['tag.team=web', 'base=main'], block = true },
    { name = 'c', when = ['label=good first issue'], block = true },
] }";

fn tagged(seed: u64) -> Dir {
    let dir = Dir::with_policy(&merged([].into_iter()));
    dir.tick(fleet(seed, &merged([TAGGED].into_iter())));
    dir
}

#[test]
fn tags_and_pairs_explain_what_no_setting_does() {
    for seed in seeds() {
        let expected = [
            "gate met unmet:review_missing when tag.urgent=true",
            "gate unmet met when base=main when tag.team=web",
            "gate unmet met when label=good first issue",
        ];
        let dir = tagged(seed);
        assert_eq!(causes(&dir), expected, "seed {seed}");
        dir.assess("why --write new.toml").ok();
        let (fresh, written) = (Fleet::new(seed + 1000), dir.read("new.toml"));
        assert!(fresh.answers(&written) == fresh.answers(&merged([TAGGED].into_iter())), "{written}");
    }
}

#[test]
fn a_pasted_waiver_covers_its_cause_and_no_other() {
    let dir = tagged(0);
    let before = dir.assess("why --json").ok().json();
    let mut left = causes(&dir);
    for cause in before["causes"].as_array().unwrap() {
        let said = dir.sh(cause["waiver"].as_str().unwrap()).ok();
        assert!(said.stdout.contains(&format!("covers {} sighting", cause["bindings"])), "{}", said.stdout);
        let now = causes(&dir);
        assert!(now.len() + 1 == left.len() && now.iter().all(|cause| left.contains(cause)), "{now:?}");
        left = now;
    }
}

#[test]
fn a_pasted_fix_does_what_was_said() {
    let theirs = "gate = { min_approvals = 2, reviewers = 'anyone', ignored_checks = ['docs', 'coverage'] }
                  liveness.stuck_after = { review = '1d', build = '12h' }";
    let ours = merged(["gate.ignored_checks = ['docs']\nliveness.stuck_after.review = '1d'"].into_iter());
    let dir = Dir::with_policy(&ours);
    dir.tick(fleet(7, &merged([theirs].into_iter())));
    let found = dir.assess("why --json").ok().json();
    let fixes: Vec<_> = found["causes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|cause| &cause["fix"])
        .filter(|fix| !fix.is_null())
        .collect();
    assert!(fixes.len() >= 3 && fixes.iter().any(|fix| fix["broken"] != 0), "{found}");
    for fix in fixes {
        dir.write("pasted.toml", paste(&ours, fix["toml"].as_str().unwrap()));
        let replay = dir.assess("replay --json --config pasted.toml").json();
        assert_eq!((&replay["fixed"], &replay["broken"]), (&fix["fixed"], &fix["broken"]), "{fix}");
    }
    dir.assess("why --write new.toml").ok();
    let replay = dir.assess("replay --json --config new.toml").ok().json();
    assert_eq!((&replay["still"], &replay["broken"]), (&json!(0), &json!(0)));
}
