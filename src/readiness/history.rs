//! What one or more logs hold about each surface, merged as if it had all been written to one.

use std::collections::{BTreeMap, BTreeSet};

use compact_str::CompactString;

use super::divergence::{Class, Classes, Divergence};
use super::triage::{Status, WaiverState};
use crate::compare::evidence::{ClassKey, Loss, Seen, Sighted, Tally};
use crate::compare::sample::rank;
use crate::compare::timing::Side;
use crate::compare::{Direction, RulesFingerprint, group_of};
use crate::model::time::{CLOCK_SKEW, DAY, Time};
use crate::policy::Policy;
use crate::policy::answer::Answer;

const EXAMPLES: usize = 3;

pub(crate) struct History {
    pub now: Time,
    pub classes: Classes,
    /// By the class's place.
    pub triage: Vec<ClassTriage>,
    pub surfaces: BTreeMap<CompactString, SurfaceHistory>,
    /// Those that no one surface can be blamed for.
    pub losses: Vec<Lost>,
    pub logs: Vec<LogHistory>,
}

#[derive(Clone, serde::Serialize)]
pub(crate) struct LogHistory {
    pub path: String,
    /// The one that it was found in.
    pub folder: Option<String>,
    /// When it last compared anything, up to now.
    pub last_seen: Option<Time>,
    /// The latest of its comparisons, if that is dated after now.
    pub ahead: Option<Time>,
    /// Why it could not be read.
    pub error: Option<String>,
}

#[derive(Default)]
pub(crate) struct SurfaceHistory {
    pub answer: Option<Answer>,
    /// The places of its classes.
    classes: Vec<usize>,
    /// By hour.
    pub tallies: BTreeMap<Time, Tally>,
    /// When each value was first and last seen, up to now.
    sightings: BTreeMap<(Sighted, CompactString), (Time, Time)>,
    /// By old answer and day.
    pub answer_days: BTreeMap<(CompactString, Time), AnswerDay>,
    /// By day, the count in each bucket.
    pub timings: BTreeMap<(Side, Time, i32), u64>,
    pub losses: Vec<Lost>,
    /// The policy that the log is read with has other rules for it than those that ran last.
    pub superseded: bool,
    /// The last sighting that no waiver covers.
    pub last_unwaived: Option<Time>,
    pub waived: Vec<WaivedBinding>,
}

/// How often one old answer was agreed with on one day, and how often the new answer was unknown.
pub(crate) struct AnswerDay {
    pub first_seen: Time,
    pub agreed: u64,
    pub undecided: u64,
}

/// A divergence whose reasons are waived.
pub(crate) struct WaivedBinding {
    /// Its rank, which is a hash of its id. `None` if it was folded with others.
    pub binding: Option<i64>,
    pub bindings: u64,
    pub sightings: u64,
    pub last_seen: Time,
    /// The place of its class.
    pub class: usize,
    /// A side failed, or facts are missing, so it shows nothing of how the two compare.
    pub is_undecided: bool,
    /// A side failed. Its binding's last outcomes already count it as undecided, and leave a loss if they are pruned.
    pub is_error: bool,
}

/// One hour's losses of one kind.
pub(crate) struct Lost {
    pub kind: Loss,
    pub count: u64,
    /// The part of the count that stands for the unknown last calls of a client that did not close.
    pub estimated: u64,
    pub last_seen: Time,
}

/// How a class's divergences were judged.
#[derive(Default)]
pub(crate) struct ClassTriage {
    /// That of its most urgent divergence.
    pub status: Option<Status>,
    /// The divergences that have that status, and the first few of those that still have a row.
    pub bindings: u64,
    pub examples: BTreeSet<CompactString>,
    /// Sightings.
    pub waived: u64,
    pub waiver_reason: Option<String>,
    /// All of its sightings, by day.
    pub days: BTreeMap<Time, u64>,
}

impl History {
    pub fn new(classes: Classes, now: Time) -> Self {
        let triage = classes.all.iter().map(|_| ClassTriage::default()).collect();
        let mut surfaces = BTreeMap::<_, SurfaceHistory>::new();
        for (place, key) in classes.all.keys().enumerate() {
            surfaces.entry(key.surface.clone()).or_default().classes.push(place);
        }
        Self { now, classes, triage, surfaces, losses: Vec::new(), logs: Vec::new() }
    }

    /// Evidence that is dated after this counts for nothing.
    pub fn horizon(&self) -> Time {
        self.now.plus(CLOCK_SKEW)
    }

    pub fn surface(&mut self, name: &str) -> &mut SurfaceHistory {
        self.surfaces.entry(name.into()).or_default()
    }

    pub fn of_surface<'a>(
        &'a self,
        name: &'a str,
    ) -> impl Iterator<Item = (&'a ClassKey, &'a Class, &'a ClassTriage)> {
        let places = self.surfaces.get(name).into_iter().flat_map(|surface| &surface.classes);
        places.map(|place| (self.classes.key(*place), &self.classes.all[*place], &self.triage[*place]))
    }

    /// From one day's sightings of something.
    pub fn sight(&mut self, surface: &str, kind: Sighted, value: CompactString, seen: Seen) {
        let Seen { count, first_seen: first, last_seen: last } = seen;
        let (now, horizon) = (self.now, self.horizon());
        if first > horizon {
            return;
        }
        // Where the last lies ahead, only the first is certain. Other logic may have run until now.
        let last = if last <= horizon {
            last
        } else if kind == Sighted::Logic {
            now.max(first)
        } else {
            first
        };
        let surface = self.surface(surface);
        if matches!(kind, Sighted::OldAnswer | Sighted::Undecided) && surface.answer.is_some() {
            let empty = AnswerDay { first_seen: first, agreed: 0, undecided: 0 };
            let day = surface.answer_days.entry((value.clone(), first.floor(DAY))).or_insert(empty);
            day.first_seen = day.first_seen.min(first);
            *if kind == Sighted::Undecided { &mut day.undecided } else { &mut day.agreed } += count;
        }
        let known = surface.sightings.entry((kind, value)).or_insert((first, last));
        *known = (known.0.min(first), known.1.max(last));
    }

    /// The group of a class's old answer.
    pub fn old_answer_of(&self, class: usize) -> CompactString {
        let key = self.classes.key(class);
        group_of(self.surfaces.get(&key.surface).and_then(|surface| surface.answer), &key.old)
    }

    /// Evidence for the logic that ran says nothing of an edit that has not run yet.
    pub fn judge_by(&mut self, policy: &Policy) {
        for (name, surface) in &mut self.surfaces {
            let wanted = policy.recorded_surface(name).fingerprint;
            let logics = surface.logics();
            let newest = logics.last().map(|logic| logic.last);
            let mut latest = logics.iter().filter(|logic| Some(logic.last) == newest);
            surface.superseded =
                newest.is_some() && !latest.any(|logic| RulesFingerprint::is_stored_as(logic.name, wanted));
        }
    }
}

/// The parts of a [`History`] that divergences add to, so that they can be judged by its classes meanwhile.
pub(crate) struct Triage<'a> {
    pub classes: &'a Classes,
    triage: &'a mut [ClassTriage],
    surfaces: &'a mut BTreeMap<CompactString, SurfaceHistory>,
    now: Time,
}

impl<'a> Triage<'a> {
    pub fn new(history: &'a mut History) -> Self {
        let History { now, classes, triage, surfaces, .. } = history;
        Self { classes, triage, surfaces, now: *now }
    }

    pub fn add(&mut self, divergence: &Divergence) {
        let Divergence { row, status, sightings, .. } = divergence;
        for (index, member) in divergence.rows().enumerate() {
            let class = &mut self.triage[member.class];
            if class.status.is_none_or(|worst| *status < worst) {
                class.status = Some(*status);
                class.bindings = 0;
                class.examples.clear();
            }
            if class.status == Some(*status) && (index == 0 || member.class != row.class) {
                class.bindings += member.rows;
                class.add_example(member);
            }
            if *status == Status::Waived {
                class.waived += member.sightings.seen.count;
            }
        }
        let Some(surface) = self.surfaces.get_mut(&self.classes.key(row.class).surface) else { return };
        let last_seen = sightings.seen.last_seen;
        if matches!(status, Status::Waived | Status::Undecided) {
            let mut waivers = divergence.waivers.iter().map(|place| &self.classes.rulings.waivers[*place]);
            let reason = &mut self.triage[row.class].waiver_reason;
            if reason.is_none() {
                *reason = waivers
                    .rfind(|waiver| waiver.state(self.now) == WaiverState::Active)
                    .and_then(|waiver| waiver.reason.clone());
            }
            surface.waived.push(WaivedBinding {
                binding: (!row.binding.is_empty()).then(|| rank(&row.binding)),
                bindings: row.rows,
                sightings: sightings.seen.count,
                last_seen,
                class: row.class,
                is_undecided: *status == Status::Undecided || row.direction == Direction::Error,
                is_error: row.direction == Direction::Error,
            });
        } else if status.is_open() {
            surface.last_unwaived = surface.last_unwaived.max(Some(last_seen.min(self.now.plus(CLOCK_SKEW))));
        }
    }
}

impl ClassTriage {
    fn add_example(&mut self, row: &super::divergence::StoredRow) {
        let is_early =
            self.examples.len() < EXAMPLES || self.examples.last().is_some_and(|last| row.binding < *last);
        if is_early
            && !row.place.is_pruned
            && self.examples.insert(row.binding.clone())
            && self.examples.len() > EXAMPLES
        {
            self.examples.pop_last();
        }
    }
}

/// A policy's settings, release of the rules and recorded version, and when they ran.
pub(crate) struct Logic<'a> {
    pub name: &'a str,
    pub first: Time,
    pub last: Time,
}

impl SurfaceHistory {
    /// Each value, and when it was last seen.
    pub fn sighted(&self, kind: Sighted) -> impl Iterator<Item = (&CompactString, Time)> {
        self.sightings
            .iter()
            .filter(move |((of, _), _)| *of == kind)
            .map(|((_, value), (_, last))| (value, *last))
    }

    /// The one that ran last comes last.
    pub fn logics(&self) -> Vec<Logic<'_>> {
        let all = self.sightings.iter().filter(|((kind, _), _)| *kind == Sighted::Logic);
        let mut logics: Vec<_> =
            all.map(|((_, name), (first, last))| Logic { name, first: *first, last: *last }).collect();
        logics.sort_by_key(|logic| logic.last);
        logics
    }
}
