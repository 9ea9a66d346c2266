//! `heartbeat_timeout` and `stuck_after`: the roundest limit that parts the diverging bindings from the agreeing.

use std::time::Duration;

use super::Suspects;
use crate::assessment::worker::{self, WorkerState};
use crate::model::time::spell;
use crate::why::case::{Case, first};
use crate::why::edit::{Edit, Operation, PolicyDraft, Setting};

const LOOKED_AT: usize = 2000;
/// In seconds, the roundest first.
const UNITS: &[u64] = &[86_400, 43_200, 21_600, 3600, 1800, 900, 600, 300, 60, 30, 10, 5, 1];

pub(super) fn heartbeat_timeout(suspects: &Suspects<'_>, draft: &PolicyDraft) -> Option<Edit> {
    let state = suspects.having("worker").into_iter().find(|state| state == "hung" || state == "running")?;
    let silence = |case: &Case| {
        let rules = &draft.policy.file.worker;
        let is_timed = |row: &&crate::model::worker::WorkerRow| {
            worker::claimed(row, rules) == Some(WorkerState::Running)
                && row.timeout.is_none()
                && row.alive != Some(false)
        };
        let facts = case.facts().filter(|_| case.traits.values("worker").any(|own| own == state))?;
        let heard = worker::current(&facts.workers)
            .filter(is_timed)
            .filter_map(|row| row.heartbeat_at.max(row.started_at));
        // A worker is hung only once it is silent for longer than the limit.
        Some(case.at.since(heard.max()?).saturating_sub(Duration::from_micros(1)))
    };
    limit(suspects, &Setting::new(&["worker"], "heartbeat_timeout"), state == "hung", silence)
}

pub(super) fn stuck_after(suspects: &Suspects<'_>) -> Vec<Edit> {
    let edit = |phase: &String| {
        let age = |case: &Case| {
            let facts = case
                .facts()
                .filter(|it| !it.ending && it.phase.as_ref().is_some_and(|it| it.as_str() == phase))?;
            Some(case.at.since(facts.advanced_at.or(facts.created_at)?))
        };
        limit(
            suspects,
            &Setting::new(&["liveness"], "stuck_after").within(phase),
            suspects.group.new == "true",
            age,
        )
    };
    suspects.having("phase").iter().filter_map(edit).collect()
}

/// An age that equals the limit reaches it. With `raise`, the limit should lie above the diverging bindings' ages.
fn limit(
    suspects: &Suspects<'_>,
    setting: &Setting,
    raise: bool,
    age: impl Fn(&Case) -> Option<Duration>,
) -> Option<Edit> {
    // Each age, with what is gained by setting the limit above it.
    let mut ages = Vec::new();
    for (cases, gain) in [(suspects.diverging, 1), (suspects.agreeing, -1)] {
        let known = first(cases, LOOKED_AT).iter().filter_map(|case| age(case));
        ages.extend(known.map(|age| (age.as_secs(), if raise { gain } else { -gain })));
    }
    ages.sort_unstable();
    let mut best = (0, 0, ages.first()?.0);
    let mut gained = 0;
    for (place, (age, gain)) in ages.iter().enumerate() {
        gained += gain;
        let next = ages.get(place + 1).map_or(age.saturating_mul(2), |next| next.0);
        if next > *age && gained > best.0 {
            best = (gained, *age, next);
        }
    }
    let (_, above, up_to) = best;
    let change =
        Operation::Set(exact_text(roundest(if above == 0 { up_to / 2 } else { above }, up_to)?).into());
    Some(if raise { setting.loosen(change) } else { setting.tighten(change) })
}

/// Of several that are as round, the one nearest to the middle.
fn roundest(above: u64, up_to: u64) -> Option<u64> {
    UNITS.iter().find_map(|unit| {
        let (least, most) = (above / unit + 1, up_to / unit);
        (least <= most).then(|| least.midpoint(most) * unit)
    })
}

/// `spell` keeps two units, and rounds the rest.
fn exact_text(seconds: u64) -> String {
    let short = spell(Duration::from_secs(seconds));
    if humantime::parse_duration(&short) == Ok(Duration::from_secs(seconds)) {
        short
    } else {
        format!("{seconds}s")
    }
}
