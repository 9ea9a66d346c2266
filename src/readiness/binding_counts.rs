//! Counting the distinct bindings in each surface's clean run. A binding that is in two logs is one binding.

use std::collections::BTreeMap;

use compact_str::CompactString;
use serde::Serialize;

use super::clean_run::CleanRun;
use super::history::History;
use crate::compare::evidence::{LastOutcomes, answer_id};
use crate::model::time::Time;

pub(crate) struct BindingCounts {
    surfaces: Vec<Column>,
    now: Time,
    horizon: Time,
    /// The share of forgotten bindings that the logs keep as a sample.
    pub forgotten_share: f64,
}

struct Column {
    name: CompactString,
    start: Option<Time>,
    /// Where the count of waived bindings starts. While a surface diverges, it has no run to speak of.
    waived_start: Option<Time>,
    events: Vec<Event>,
    /// Each old answer that a waived divergence had, by its id, and the bindings that were folded.
    old_answers: BTreeMap<u16, (CompactString, u64)>,
    folded_undecided: u64,
}

/// Sorted, a binding's events are neighbours, with its last outcome at the end.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Event {
    binding: i64,
    at: Time,
    kind: EventKind,
    old_answer: u16,
    is_forgotten: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum EventKind {
    Agreed,
    Waived,
    Undecided,
}

#[derive(Clone, Default)]
pub(super) struct SurfaceBindings {
    pub agreed: u64,
    /// Those that agreed at or after the time that was asked about.
    pub agreed_late: u64,
    /// Those that neither agreed nor are undecided.
    pub only_waived: u64,
    /// Those whose last outcome was undecided.
    pub undecided: u64,
    /// At least this many decided ones have left the log.
    pub forgotten_decided: u64,
    pub waived: u64,
    pub waived_by_old_answer: Vec<WaivedAnswer>,
}

#[derive(Clone, Serialize)]
pub(crate) struct WaivedAnswer {
    pub old: CompactString,
    pub waived: u64,
    /// Those, and the bindings whose last agreement was on this answer.
    pub of: u64,
}

impl BindingCounts {
    pub fn new(history: &History) -> Self {
        let column = |(name, surface): (&CompactString, _)| {
            let start = CleanRun::new(history, name, surface).start.map(|(at, _)| at);
            let is_diverging = surface.last_unwaived.is_some() && !surface.waived.is_empty();
            let mut column = Column {
                name: name.clone(),
                start,
                waived_start: start.filter(|_| !is_diverging),
                events: Vec::new(),
                old_answers: BTreeMap::new(),
                folded_undecided: 0,
            };
            column.add_waived(history, &surface.waived);
            column
        };
        let surfaces = history.surfaces.iter().map(column).collect();
        Self { surfaces, now: history.now, horizon: history.horizon(), forgotten_share: 1.0 }
    }

    /// The surface's place, for [`Self::add`].
    pub fn surface(&self, name: &str) -> Option<usize> {
        self.surfaces.binary_search_by(|column| column.name.as_str().cmp(name)).ok()
    }

    /// `binding` is its rank. `is_current` is false for outcomes that a writer found to be in the future.
    pub fn add(
        &mut self,
        binding: i64,
        surface: usize,
        outcomes: LastOutcomes,
        is_current: bool,
        is_forgotten: bool,
    ) {
        let (now, horizon, column) = (self.now, self.horizon, &mut self.surfaces[surface]);
        let mut add = |at: Time, kind, old_answer| {
            if Some(at) > column.waived_start && at <= horizon {
                column.events.push(Event { binding, at, kind, old_answer, is_forgotten });
            }
        };
        if let Some((at, old_answer)) = outcomes.agreed {
            add(at, EventKind::Agreed, old_answer);
        }
        match outcomes.undecided {
            // A time that lies ahead may have overwritten one that does not.
            Some((at, _)) if at > horizon && is_current && outcomes.first_undecided <= Some(horizon) => {
                add(now, EventKind::Undecided, 0)
            }
            Some((at, _)) => add(at, EventKind::Undecided, 0),
            None => {}
        }
    }

    pub(super) fn take(&mut self, name: &str, late: Option<Time>) -> SurfaceBindings {
        let Some(place) = self.surface(name) else { return SurfaceBindings::default() };
        let share = self.forgotten_share;
        let Column { start, events, old_answers, folded_undecided, .. } = &mut self.surfaces[place];
        let mut events = std::mem::take(events);
        events.sort_unstable();

        let answer = |(id, (old, folded)): (&u16, &(CompactString, u64))| {
            (*id, WaivedAnswer { old: old.clone(), waived: *folded, of: *folded })
        };
        let mut answers: BTreeMap<_, _> = old_answers.iter().map(answer).collect();
        let waived = answers.values().map(|answer| answer.waived).sum();
        let mut counts =
            SurfaceBindings { undecided: *folded_undecided, waived, ..SurfaceBindings::default() };
        let mut forgotten = 0.0;
        for events in events.chunk_by(|left, right| left.binding == right.binding) {
            let in_run = &events[events.partition_point(|event| Some(event.at) <= *start)..];
            // One that the log only has in its sample stands for others too, and must not count towards `min_bindings`.
            let is_known = |event: &Event| !event.is_forgotten;
            match in_run.last().map(|last| last.kind) {
                None => {}
                Some(EventKind::Undecided) => {
                    counts.undecided += u64::from(in_run.last().is_some_and(is_known))
                }
                Some(_) if !in_run.iter().any(is_known) => forgotten += 1.0,
                Some(_) if in_run.iter().any(|event| event.kind == EventKind::Agreed) => counts.agreed += 1,
                Some(_) => counts.only_waived += 1,
            }
            counts.waived += u64::from(events.iter().any(|event| event.kind == EventKind::Waived));
            let last_agreed = events.iter().rfind(|event| event.kind == EventKind::Agreed);
            counts.agreed_late +=
                u64::from(last_agreed.zip(late).is_some_and(|(event, late)| event.at >= late));
            for (id, answer) in &mut answers {
                let is_waived =
                    events.iter().any(|event| event.kind == EventKind::Waived && event.old_answer == *id);
                answer.waived += u64::from(is_waived);
                answer.of += u64::from(is_waived || last_agreed.is_some_and(|event| event.old_answer == *id));
            }
        }
        // Three standard deviations below the estimate, so that chance does not make a surface ready.
        let margin = 3.0 * f64::sqrt(forgotten * (1.0 - share));
        counts.forgotten_decided = ((forgotten - margin) / share).max(forgotten) as u64;
        counts.waived_by_old_answer = answers.into_values().collect();
        counts.waived_by_old_answer.sort_by(|left, right| left.old.cmp(&right.old));
        counts
    }
}

impl Column {
    fn add_waived(&mut self, history: &History, waived: &[super::history::WaivedBinding]) {
        for waived in waived {
            // A sighting that is dated ahead is no evidence, but it may hide an undecided one that is not.
            let at = waived.last_seen.min(history.horizon());
            if Some(at) <= self.waived_start || (waived.last_seen > at && !waived.is_undecided) {
                continue;
            }
            let (kind, old_answer) = if waived.is_undecided {
                let is_uncounted = waived.binding.is_none() && !waived.is_error;
                self.folded_undecided +=
                    if is_uncounted && Some(at) > self.start { waived.bindings } else { 0 };
                (EventKind::Undecided, 0)
            } else {
                let old = history.old_answer_of(waived.class);
                let id = answer_id(&old);
                self.old_answers.entry(id).or_insert((old, 0)).1 +=
                    if waived.binding.is_none() { waived.bindings } else { 0 };
                (EventKind::Waived, id)
            };
            self.events.extend(waived.binding.map(|binding| Event {
                binding,
                at,
                kind,
                old_answer,
                is_forgotten: false,
            }));
        }
    }
}
