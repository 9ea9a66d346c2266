//! A divergence as it is read: its rows in every log, pruned or not, judged as one.

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::selector::Subject;
use super::triage::{Coverage, Ruling, Rulings, Status};
use crate::compare::evidence::{ClassKey, Seen};
use crate::compare::sightings::{Sequel, Sightings};
use crate::compare::{Direction, Origin};
use crate::model::time::Time;
use crate::model::traits::BRIEF;

/// Stands in for a place that no class has.
static NO_CLASS: ClassKey = ClassKey {
    surface: CompactString::const_new(""),
    old: CompactString::const_new(""),
    new: CompactString::const_new(""),
    differs: Vec::new(),
};

/// One row of one log.
#[derive(Clone, Debug)]
pub(crate) struct StoredRow {
    pub place: RowPlace,
    /// The place of its class among those that were read.
    pub class: usize,
    /// Empty for a folded one.
    pub binding: CompactString,
    pub old: CompactString,
    pub new: CompactString,
    pub direction: Direction,
    pub origin: Origin,
    pub sightings: Sightings,
    /// How many rows were folded into it, or 1.
    pub rows: u64,
    pub folded: Option<Folded>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct RowPlace {
    /// A pruned row has no facts, and is not listed.
    pub is_pruned: bool,
    pub log: usize,
    pub id: i64,
}

/// The ids of its own log's rulings that applied to a row before it lost its binding and values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Folded {
    pub coverage: Coverage<i64>,
    /// The resolutions that selected it, each with whether it came after it.
    pub resolutions: Vec<(i64, bool)>,
}

pub(crate) struct Divergence {
    /// The row with the latest sighting. One that is not pruned comes first.
    pub row: StoredRow,
    pub others: Vec<StoredRow>,
    pub status: Status,
    /// Of the sightings that are not resolved, or of all if they are.
    pub sightings: Sightings,
    /// The places of the waivers that cover any part of it, in force or not.
    pub waivers: Vec<usize>,
}

impl Divergence {
    pub fn rows(&self) -> impl Iterator<Item = &StoredRow> {
        std::iter::once(&self.row).chain(&self.others)
    }

    /// Over the rows that are not pruned.
    pub fn listed(&self) -> Seen {
        let mut seen = self.row.sightings.seen;
        self.others.iter().filter(|row| !row.place.is_pruned).for_each(|row| seen.merge(row.sightings.seen));
        seen
    }
}

/// A log as rulings know it.
pub(crate) struct LogName {
    pub path: String,
    pub identity: String,
}

/// Classes and the rulings on them, from one log or several: all that it takes to judge a row.
#[derive(Default)]
pub(crate) struct Classes {
    pub all: indexmap::IndexMap<ClassKey, Class, foldhash::fast::RandomState>,
    pub rulings: Rulings,
    pub logs: Vec<LogName>,
}

pub(crate) struct Class {
    pub direction: Direction,
    pub seen: Seen,
}

impl Classes {
    /// Returns its place.
    pub fn add(&mut self, key: ClassKey, class: Class) -> usize {
        let entry = self.all.entry(key);
        let place = entry.index();
        let merge = |known: &mut Class| {
            known.seen.merge(class.seen);
            known.direction = known.direction.min(class.direction);
        };
        entry.and_modify(merge).or_insert(class);
        place
    }

    pub fn key(&self, class: usize) -> &ClassKey {
        self.all.get_index(class).map_or(&NO_CLASS, |(key, _)| key)
    }

    pub fn subject<'a>(&'a self, row: &'a StoredRow) -> Subject<'a> {
        let binding = Some(row.binding.as_str()).filter(|id| !id.is_empty());
        Subject {
            class: self.key(row.class),
            binding,
            old: &row.old,
            new: &row.new,
            sightings: &row.sightings,
        }
    }

    /// Judges `row` with the `related` rows that have its binding, surface and answers.
    /// `is_split` says that the binding may diverge in another log too. Nothing then says which observation came next.
    pub fn judge(
        &self,
        mut row: StoredRow,
        mut related: Vec<StoredRow>,
        is_split: bool,
        now: Time,
    ) -> Option<Divergence> {
        let order = |row: &StoredRow| {
            (row.place.is_pruned, std::cmp::Reverse(row.sightings.seen.last_seen), row.place)
        };
        for other in &mut related {
            if order(other) < order(&row) {
                std::mem::swap(other, &mut row);
            }
        }
        related.sort_by_key(|other| (other.place.log, other.place.is_pruned));
        let rows = || std::iter::once(&row).chain(&related);
        let unresolved = self.unresolved(rows(), now);
        let is_resolved = unresolved.is_none();
        let mut sightings = unresolved.or_else(|| merged(rows()))?;
        if is_split {
            sightings.sequel = sightings.sequel.max(Sequel::Pending);
        }

        let coverage = self.rulings.coverage(Subject { sightings: &sightings, ..self.subject(&row) });
        let still_holds = |waiver: &Ruling| {
            !(is_split && waiver.selector.narrowing.conditions.patterns().any(|it| it.name() == BRIEF))
        };
        let earlier = self.earlier_coverage(&row, still_holds);
        let first_seen = self.all[row.class].seen.first_seen;
        let status = match self.rulings.status(&coverage, now).max(self.rulings.status(&earlier, now)) {
            _ if is_resolved => Status::Resolved,
            Status::Open if self.resolutions(&row, now).any(|(ruling, _)| first_seen <= ruling.at) => {
                Status::Regressed
            }
            status => status,
        };
        let mut waivers: Vec<_> = coverage.waivers().chain(earlier.waivers()).collect();
        waivers.sort_unstable();
        waivers.dedup();
        Some(Divergence { row, others: related, status, sightings, waivers })
    }

    /// What covered a folded row when it was folded, of the waivers that `still_hold`.
    fn earlier_coverage(&self, row: &StoredRow, still_hold: impl Fn(&Ruling) -> bool) -> Coverage {
        let waivers = &self.rulings.waivers;
        let place = |id| waivers.iter().position(|waiver| self.is_own(waiver, id, row) && still_hold(waiver));
        row.folded.as_ref().map(|folded| folded.coverage.renamed(place)).unwrap_or_default()
    }

    fn unresolved<'a>(&self, rows: impl Iterator<Item = &'a StoredRow>, now: Time) -> Option<Sightings> {
        merged(rows.filter(|row| !self.resolutions(row, now).any(|(_, covers)| covers)))
    }

    /// A divergence that was pruned and seen again has two rows. This adds the `twin`'s parts and traits to `row`,
    /// since a waiver must cover both.
    pub fn join(&self, row: &mut StoredRow, twin: &StoredRow) {
        if let Some(both) = self.unresolved([&*row, twin].into_iter(), Time::MAX) {
            let Sightings { sequel, parts, traits, .. } = both;
            row.sightings = Sightings { sequel, parts, traits, ..row.sightings };
        }
    }

    /// What to keep of a row that is about to lose its binding and values, so that its status stays.
    /// One that was folded before also keeps what it had then.
    pub fn fold(&self, row: &StoredRow) -> Folded {
        let coverage = self.rulings.coverage(self.subject(row)).or(self.earlier_coverage(row, |_| true));
        let resolutions = self.resolutions(row, Time::MAX).map(|(ruling, covers)| (ruling.id, covers));
        Folded {
            coverage: coverage.renamed(|place| Some(self.rulings.waivers[place].id)),
            resolutions: resolutions.collect(),
        }
    }

    /// The resolutions that select a row, each with whether it came after all of its sightings.
    pub fn resolutions<'a>(
        &'a self,
        row: &'a StoredRow,
        now: Time,
    ) -> impl Iterator<Item = (&'a Ruling, bool)> {
        self.rulings.resolutions.iter().filter_map(move |ruling| {
            let mut earlier = row.folded.iter().flat_map(|folded| &folded.resolutions);
            let earlier = earlier.find(|(id, _)| self.is_own(ruling, *id, row));
            let covers = || {
                earlier.is_some_and(|(_, covers)| *covers)
                    || ruling.comes_after(&row.sightings, &self.logs[row.place.log].identity, now)
            };
            (earlier.is_some() || ruling.selector.selects(self.subject(row))).then(|| (ruling, covers()))
        })
    }

    fn is_own(&self, ruling: &Ruling, id: i64, row: &StoredRow) -> bool {
        ruling.id == id && ruling.log == self.logs[row.place.log].path
    }
}

fn merged<'a>(mut rows: impl Iterator<Item = &'a StoredRow>) -> Option<Sightings> {
    let mut sightings = rows.next()?.sightings.clone();
    rows.for_each(|row| sightings.merge(&row.sightings));
    Some(sightings)
}
