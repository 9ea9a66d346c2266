//! The log beside a plain model that keeps every observation.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{failing, gate, tagged};
use crate::samples::{HOUR, START, lines, with};
use crate::support::Dir;

const POLICY: &str =
    "[readiness]\nclean_for = '2h'\nmin_bindings = 3\nmax_silence = '3h'\nmax_undecided = 0.25\n";
const MAX_SILENCE: u64 = 3;
const FUTURE: u64 = 5000;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Outcome {
    Agreed,
    Diverged,
    Undecided,
    NotCompared,
}

/// Times are hours.
#[derive(Clone, Debug)]
struct Seen {
    step: usize,
    log: u64,
    binding: u64,
    at: u64,
    stored_at: u64,
    is_outdated: bool,
    old: Option<&'static str>,
    /// The new answer, with each of its reasons.
    new: &'static [&'static str],
    team: &'static str,
}

const NEW_ANSWERS: [&[&str]; 7] = [
    &["met"],
    &["unmet:draft"],
    &["unmet:checks_failed"],
    &["unmet:draft", "unmet:checks_failed"],
    &["unmet:draft", "unknown"],
    &["unknown"],
    &["none"],
];

impl Seen {
    fn json(&self) -> Value {
        let mut changes = json!({});
        for part in self.new {
            let change = match *part {
                "unmet:draft" => json!({"isDraft": true}),
                "unmet:checks_failed" => failing("unit"),
                "unknown" => json!({"mergeable": "UNKNOWN"}),
                "none" => json!({"state": "MERGED"}),
                _ => json!({}),
            };
            changes = with(changes, change);
        }
        tagged(gate(self.binding, self.at, self.old, changes), json!({"team": self.team}))
    }

    /// `None` if there is neither an answer nor anything to judge.
    fn outcome(&self) -> Option<Outcome> {
        Some(match (self.old, self.new[0].split(':').next().unwrap()) {
            (None, "none") => return None,
            (Some("n/a"), _) | (Some("unmet"), "none") => Outcome::NotCompared,
            (None, _) | (_, "unknown") => Outcome::Undecided,
            (Some(old), new) if old == new => Outcome::Agreed,
            _ => Outcome::Diverged,
        })
    }
}

/// Its options, and whether it covers this part of this sighting, given whether that was brief.
type Waiver = (&'static str, fn(&Seen, &str, bool) -> bool);

const WAIVERS: [Waiver; 7] = [
    ("--when brief", |_, _, is_brief| is_brief),
    ("--when tag.team=a", |seen, _, _| seen.team == "a"),
    ("--unless tag.team=a", |seen, _, _| seen.team != "a"),
    ("--new unmet:draft", |_, part, _| part == "unmet:draft"),
    ("--new unmet:checks_failed --when tag.team=b", |seen, part, _| {
        part == "unmet:checks_failed" && seen.team == "b"
    }),
    ("--binding 1", |seen, _, _| seen.binding == 1),
    ("--old unmet --any-cause", |seen, _, _| seen.old == Some("unmet")),
];

#[derive(Default, Debug)]
struct Model {
    seen: Vec<Seen>,
    /// Each with its id in the first log.
    waivers: Vec<(usize, u64)>,
    /// The step, the time and the old answer.
    resolutions: Vec<(usize, u64, &'static str)>,
}

impl Model {
    fn is_resolved(&self, seen: &Seen, now: u64) -> bool {
        self.resolutions.iter().any(|&(step, at, old)| {
            let was_known = seen.step < step;
            (old == "*" || Some(old) == seen.old)
                && if seen.at <= at {
                    was_known || seen.stored_at <= at + MAX_SILENCE
                } else {
                    was_known && seen.at > now
                }
        })
    }

    fn is_brief(&self, seen: &Seen) -> bool {
        let later = self.seen.iter().filter(|next| next.binding == seen.binding && next.at > seen.at);
        let decided: Vec<_> = later
            .filter(|next| matches!(next.outcome(), Some(Outcome::Agreed | Outcome::Diverged)))
            .collect();
        let next = decided.iter().map(|next| next.at).min();
        next.is_some()
            && decided.iter().all(|seen| Some(seen.at) != next || seen.outcome() == Some(Outcome::Agreed))
    }

    /// The parts of a sighting that no one waiver covers in every sighting of its divergence.
    fn unwaived(&self, seen: &Seen, now: u64) -> Vec<&'static str> {
        let same = |other: &&Seen| {
            (other.binding, other.old, other.new[0]) == (seen.binding, seen.old, seen.new[0])
                && !self.is_resolved(other, now)
        };
        let is_waived = |part: &&str| {
            let sightings = || self.seen.iter().filter(same).filter(|other| other.new.contains(part));
            self.waivers.iter().any(|(waiver, _)| {
                sightings().all(|seen| WAIVERS[*waiver].1(seen, part, self.is_brief(seen)))
            })
        };
        seen.new.iter().copied().filter(|part| !is_waived(part)).collect()
    }

    fn is_ready(&self, now: u64) -> bool {
        let diverged = |seen: &&Seen| seen.outcome() == Some(Outcome::Diverged);
        let mut unresolved = self.seen.iter().filter(diverged).filter(|seen| !self.is_resolved(seen, now));
        if unresolved.any(|seen| self.unwaived(seen, now).iter().any(|part| *part != "unknown")) {
            return false;
        }
        let start = self.resolutions.iter().map(|resolution| resolution.1).max();
        let in_run = || self.seen.iter().filter(|seen| Some(seen.at) > start && seen.at <= now);
        let is_undecided = |seen: &Seen| match seen.outcome() {
            Some(Outcome::Diverged) => !self.unwaived(seen, now).is_empty(),
            outcome => outcome == Some(Outcome::Undecided),
        };
        let compared =
            || in_run().filter(|seen| !matches!(seen.outcome(), None | Some(Outcome::NotCompared)));
        let mut last = BTreeMap::new();
        for seen in compared().filter(|seen| !seen.is_outdated || !is_undecided(seen)) {
            let outcome = (seen.at, is_undecided(seen));
            last.entry(seen.binding).and_modify(|known| *known = outcome.max(*known)).or_insert(outcome);
        }
        let agreed = || compared().filter(|seen| seen.outcome() == Some(Outcome::Agreed));
        let bindings: BTreeSet<_> =
            agreed().map(|seen| seen.binding).filter(|binding| !last[binding].1).collect();
        let times: Vec<_> = agreed().map(|seen| seen.at).collect::<BTreeSet<_>>().into_iter().collect();
        let old_answers: BTreeSet<_> =
            compared().filter(|seen| !is_undecided(seen)).map(|seen| seen.old).collect();
        times.windows(2).map(|pair| (pair[1] - pair[0]).min(MAX_SILENCE)).sum::<u64>() >= 2
            && times.last().is_some_and(|last| now - last <= MAX_SILENCE)
            && bindings.len() >= 3
            && old_answers.len() >= 2
            && 4 * last.values().filter(|(_, is_undecided)| *is_undecided).count() <= last.len()
    }
}

struct Random(u64);

impl Random {
    fn below(&mut self, limit: u64) -> u64 {
        self.0 += 1;
        xxhash_rust::xxh3::xxh3_64(&self.0.to_le_bytes()) % limit
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len() as u64) as usize]
    }
}

/// One random history, played into real logs and into the model.
struct Play {
    dir: Dir,
    random: Random,
    model: Model,
    logs: u64,
    now: u64,
    purged: BTreeSet<u64>,
}

impl Play {
    fn on_all_logs(&self, command: &str) -> crate::support::Ran {
        let logs: String = (0..self.logs).map(|log| format!(" --db {log}.db")).collect();
        self.dir.at(self.now, &format!("{command}{logs}"))
    }

    fn tick(&mut self, step: usize, log: u64) {
        let random = &mut self.random;
        let clock = if step > 0 && random.below(14) == 0 { self.now + FUTURE } else { self.now };
        let (mut tick, first) = (Vec::new(), random.below(6));
        for binding in (first..first + 2 + random.below(4)).map(|binding| binding % 6) {
            let is_odd = step > 0 && random.below(7) == 0;
            let (old, new) = match is_odd {
                true => (
                    random.pick(&[Some("met"), Some("met"), Some("unmet"), None, Some("n/a")]),
                    random.pick(&NEW_ANSWERS),
                ),
                false => random.pick(&[(Some("met"), NEW_ANSWERS[0]), (Some("unmet"), NEW_ANSWERS[1])]),
            };
            let is_late = !self.purged.contains(&binding) && random.below(if is_odd { 4 } else { 12 }) == 0;
            let at = if is_late { clock - random.below(6) } else { clock };
            let earlier = self
                .model
                .seen
                .iter()
                .filter(|seen| (seen.log, seen.binding) == (log, binding) && !seen.is_outdated);
            let is_outdated =
                earlier.into_iter().next_back().is_some_and(|last| (at..=clock).contains(&last.at));
            tick.push(Seen {
                step,
                log,
                binding,
                at,
                stored_at: clock,
                is_outdated,
                old,
                new,
                team: random.pick(&["a", "a", "b"]),
            });
        }
        let command = format!("reconcile - --json --db {log}.db --now {}", START + clock * HOUR);
        let summary = self.dir.pipe(&command, lines(tick.iter().map(Seen::json))).ok().json();
        if summary["outdated"] == 0 {
            let outcomes = [
                ("agreed", Outcome::Agreed),
                ("diverged", Outcome::Diverged),
                ("undecided", Outcome::Undecided),
                ("skipped", Outcome::NotCompared),
            ];
            for (key, outcome) in outcomes {
                assert_eq!(
                    summary[key],
                    tick.iter().filter(|seen| seen.outcome() == Some(outcome)).count(),
                    "{key} of {tick:#?}"
                );
            }
        }
        self.model.seen.extend(tick);
    }

    fn step(&mut self, step: usize) {
        let log = self.random.below(self.logs);
        match self.random.below(16) {
            0..=2 => {
                let waiver = self.random.below(WAIVERS.len() as u64) as usize;
                let added = self.on_all_logs(&format!(
                    "waiver add --surface gate --reason why --json {}",
                    WAIVERS[waiver].0
                ));
                self.model.waivers.push((waiver, added.ok().json()["id"].as_u64().unwrap()));
            }
            3 if !self.model.waivers.is_empty() => drop(
                self.dir.assess(&format!("waiver revoke {} --db 0.db", self.model.waivers.remove(0).1)).ok(),
            ),
            4 | 5 => {
                let old = self.random.pick(&["*", "*", "met"]);
                if self.on_all_logs(&format!("resolve --surface gate --old {old}")).code == Some(0) {
                    self.model.resolutions.push((step, self.now, old));
                }
            }
            6 => {
                let binding = self.random.below(6);
                self.purged.insert(binding);
                self.dir.assess(&format!("purge --binding {binding} --db {log}.db")).ok();
            }
            _ => {
                self.now += 1 + self.random.below(8) / 7;
                self.tick(step, log);
            }
        }
    }
}

/// How often the log was ready, how often the model was, and how often the two were asked.
fn play(seed: u64) -> [u64; 3] {
    let mut random = Random(seed << 32);
    let retention = random.pick(&["", "", "max_rows = 1", "max_rows = 4", "max_age = '2h'"]);
    let (dir, logs) =
        (Dir::with_policy(&format!("{POLICY}[retention]\n{retention}")), random.pick(&[1, 1, 2, 3]));
    let mut play = Play { dir, random, model: Model::default(), logs, now: 10, purged: BTreeSet::new() };
    (0..logs).for_each(|log| play.tick(0, log));
    let mut counts = [0; 3];
    for step in 1..30 {
        play.step(step);
        if step > 6 {
            let (report, is_model_ready) =
                (play.on_all_logs("readiness --json").ok().json(), play.model.is_ready(play.now));
            assert!(
                is_model_ready || report["ready"] == false,
                "seed {seed}, step {step}, {retention}\n{report}\n{:?}",
                play.model
            );
            for (count, happened) in counts.iter_mut().zip([report["ready"] == true, is_model_ready, true]) {
                *count += u64::from(happened);
            }
        }
    }
    counts
}

/// `MODEL_SEEDS=1000` tries more histories.
#[test]
fn the_log_is_never_ready_when_the_model_is_not_and_counts_every_answer() {
    let seeds = std::env::var("MODEL_SEEDS").map_or(24, |seeds| seeds.parse().unwrap());
    let [log, model, asked] =
        (0..seeds).map(play).fold([0; 3], |sum, one| [0, 1, 2].map(|place| sum[place] + one[place]));
    assert!(
        log > asked / 10 && log > model / 2 && model < asked * 3 / 4,
        "the histories prove little: {log} {model} {asked}"
    );
}
