//! A surface's clean run: where it begins, and what it holds. It is worked out when the log is read.

use std::collections::BTreeSet;
use std::time::Duration;

use compact_str::CompactString;

use super::history::{History, SurfaceHistory};
use super::triage::Status;
use crate::compare::evidence::{Loss, Sighted, Tally};
use crate::compare::{Direction, Origin, word_of};
use crate::de::words::words;
use crate::model::time::{CLOCK_SKEW, MINUTE, Time};

words! {
    /// What the clean run begins after.
    pub(crate) enum Restart {
        Divergence = "divergence",
        Resolve = "resolve",
        /// The last sighting of another policy, release of the rules or recorded version.
        Logic = "logic",
        /// The last sighting of all, as the policy was edited since.
        Edit = "edit",
    }
}

pub(super) struct CleanRun<'a> {
    history: &'a History,
    name: &'a str,
    surface: &'a SurfaceHistory,
    now: Time,
    /// `None` if nothing ever restarted it.
    pub start: Option<(Time, Restart)>,
}

impl<'a> CleanRun<'a> {
    pub fn new(history: &'a History, name: &'a str, surface: &'a SurfaceHistory, now: Time) -> Self {
        let rulings = &history.classes.rulings;
        let unwaived = history.classes.of_surface(name).filter(|(key, _)| rulings.waiver(key, now).is_none());
        let mut logics: Vec<_> = surface.sighted(Sighted::Logic).map(|(_, at)| at).collect();
        logics.sort_unstable();
        let restarts = [
            (unwaived.map(|(_, class)| class.seen.last_seen).max(), Restart::Divergence),
            (rulings.last_resolve(name), Restart::Resolve),
            (logics.iter().rev().nth(1).copied(), Restart::Logic),
            (logics.last().copied().filter(|_| surface.superseded), Restart::Edit),
        ];
        let start = restarts.into_iter().filter_map(|(at, why)| Some((at?, why))).max();
        Self { history, name, surface, now, start }
    }

    pub fn holds(&self, at: Time) -> bool {
        self.start.is_none_or(|(start, _)| at > start)
    }

    /// Times at which there was an agreement, in order: the first and last of each hour, and the minutes between.
    pub fn agreements(&self) -> impl Iterator<Item = Time> {
        let of_hour = |(hour, tally): (&Time, &Tally)| {
            let (hour, Tally { first_agreed: first, last_agreed: last, minutes, .. }) = (*hour, *tally);
            let marked = (0..60)
                .filter(move |minute| minutes >> minute & 1 == 1)
                .map(move |minute| hour.plus(MINUTE * minute));
            first
                .into_iter()
                .chain(marked.filter(move |at| Some(*at) > first && Some(*at) < last))
                .chain(last)
        };
        self.surface
            .tallies
            .iter()
            .flat_map(of_hour)
            .filter(|at| self.holds(*at) && *at <= self.now.plus(CLOCK_SKEW))
    }

    /// Its length, with no gap counting for more than `max_silence`, and its last agreement.
    pub fn span(&self, max_silence: Duration) -> (Duration, Option<Time>) {
        self.agreements().fold((Duration::ZERO, None), |(span, previous), at| {
            (span + previous.map_or(Duration::ZERO, |previous| at.since(previous).min(max_silence)), Some(at))
        })
    }

    /// The new answer's words, and its reason codes, among the agreed and waived sightings.
    pub fn seen(&self) -> (BTreeSet<CompactString>, BTreeSet<CompactString>) {
        let agreed = |kind| {
            self.surface.sighted(kind).filter(|(_, at)| self.holds(*at)).map(|(value, _)| value.clone())
        };
        let (mut words, mut reasons): (BTreeSet<_>, BTreeSet<_>) =
            (agreed(Sighted::Answer).collect(), agreed(Sighted::Reason).collect());
        let classes = &self.history.classes;
        for (key, class) in
            classes.of_surface(self.name).filter(|(_, class)| self.holds(class.seen.last_seen))
        {
            // An error shows nothing of how the two compare, and the overflow class shows no answer.
            let informative = class.direction != Direction::Error && !key.is_overflow();
            if informative && classes.rulings.status(key, class.seen, self.now) == Status::Waived {
                words.insert(word_of(self.surface.answer, &key.new));
                reasons.extend(
                    self.surface.answer.and(key.new.split_once(':')).map(|(_, reason)| reason.into()),
                );
            }
        }
        (words, reasons)
    }

    /// The hour in which the run begins is left out, unless all of it is in the run.
    pub fn observations(&self) -> u64 {
        self.surface.tallies.values().filter(|tally| self.holds(tally.first_seen)).map(Tally::total).sum()
    }

    /// Rejected or dropped by a source that writes this surface. The hour in which the run begins counts whole.
    pub fn lost_observations(&self) -> u64 {
        let origins = self.surface.sighted(Sighted::Origin).filter_map(|(origin, _)| origin.parse().ok());
        let kinds: Vec<_> = origins
            .filter_map(|origin| match origin {
                Origin::Legacy | Origin::Command | Origin::GitHub | Origin::Stock => Some(Loss::Reconcile),
                Origin::Record => Some(Loss::Record),
                Origin::Repository => None,
            })
            .collect();
        let losses = self
            .history
            .losses
            .iter()
            .filter(|lost| kinds.contains(&lost.kind) && self.holds(lost.last_seen));
        losses.map(|lost| lost.count).sum()
    }

    /// Bindings that were pruned or purged while unseen.
    pub fn forgotten_bindings(&self) -> u64 {
        self.surface.losses.iter().filter(|lost| self.holds(lost.last_seen)).map(|lost| lost.count).sum()
    }

    /// Whether any of its old answers were a stock predicate's, and not the host's own.
    pub fn is_computed(&self) -> bool {
        let latest = self.surface.sighted(Sighted::Origin).map(|(_, at)| at).max();
        let mut origins = self.surface.sighted(Sighted::Origin);
        origins.any(|(origin, at)| origin == Origin::Stock.as_str() && (self.holds(at) || Some(at) == latest))
    }
}
