//! Keeping agreements for replay. They are sampled in memory first, so that a large tick writes few.

use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use compact_str::CompactString;
use foldhash::{HashMap, HashSet};
use rusqlite::{OptionalExtension, Result, Transaction, params};

use super::columns::{Json, text};
use super::divergences::Target;
use super::facts::FactsTable;
use super::home::Home;
use super::inserts::Inserts;
use super::observations::Evidence;
use super::trait_sets::TraitSets;
use super::values::bind;
use super::{each, sweep};
use crate::compare::sample::{Cutoffs, MAX_AGREEMENTS, rank, stratum};
use crate::compare::{Comparison, Origin, Outcome, RulesFingerprint, group_of};
use crate::model::time::{DAY, Time};
use crate::model::traits::SharedTraits;

#[derive(Clone)]
pub(super) struct Agreement {
    pub at: Time,
    pub kind: Arc<Kind>,
    pub evidence: Option<Arc<Evidence>>,
}

/// What many agreements have in common.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Kind {
    old: CompactString,
    new: CompactString,
    stratum: u8,
    origin: Origin,
    logic: RulesFingerprint,
}

/// Lets the agreements of one kind share it.
#[derive(Default)]
pub(super) struct Kinds(HashSet<Arc<Kind>>);

impl Kinds {
    pub fn of(&mut self, comparison: &Comparison) -> Arc<Kind> {
        let (old, new) = if comparison.origin == Origin::Record {
            let group = group_of(comparison.answer, &comparison.new);
            (group.clone(), group)
        } else {
            (comparison.old.clone(), comparison.new.clone())
        };
        let Comparison { origin, logic, .. } = comparison;
        let kind = Kind { old, new, stratum: stratum(comparison), origin: *origin, logic: logic.clone() };
        self.0.get(&kind).cloned().unwrap_or_else(|| {
            let kind = Arc::new(kind);
            self.0.insert(kind.clone());
            kind
        })
    }

    /// Roughly the memory that they take.
    pub fn bytes(&self) -> usize {
        self.0.len() * 2 * size_of::<Kind>()
    }
}

/// An agreement in the sample.
struct Kept {
    rank: i64,
    binding: CompactString,
    /// The id of its binding's row.
    home: i64,
    agreement: Agreement,
}

impl Kept {
    fn answers(&self) -> (&str, &str) {
        (&self.agreement.kind.old, &self.agreement.kind.new)
    }
}

/// The cutoffs of each surface that is sampled. The threads that assess ask it, to spare making evidence that would not be kept.
#[derive(Clone, Default)]
pub(crate) struct SampleFilter(Arc<RwLock<HashMap<CompactString, Cutoffs>>>);

impl SampleFilter {
    /// The highest rank of a binding whose facts are wanted for this comparison. No rank is below zero.
    pub(super) fn highest_rank(&self, comparison: &Comparison) -> i64 {
        match comparison.outcome {
            Outcome::Agreed => {}
            Outcome::Diverged(_) => return i64::MAX,
            Outcome::Undecided | Outcome::NotCompared => return -1,
        }
        let surfaces = self.0.read().unwrap_or_else(PoisonError::into_inner);
        surfaces.get(&comparison.surface).map_or(i64::MAX, |cutoffs| cutoffs.highest(stratum(comparison)))
    }

    fn set(&self, surfaces: &HashMap<CompactString, SurfaceSample>) {
        let cutoffs = surfaces.iter().map(|(name, sample)| (name.clone(), sample.cutoffs.clone())).collect();
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = cutoffs;
    }
}

/// The agreements that are not yet written. A tick keeps them until its end, by when most of a large one's are gone.
pub(super) struct Sample {
    surfaces: HashMap<CompactString, SurfaceSample>,
    filter: SampleFilter,
}

#[derive(Default)]
struct SurfaceSample {
    cutoffs: Cutoffs,
    is_thinned: bool,
    /// In the order in which they came.
    kept: Vec<Kept>,
    /// How many of those are known to be distinct.
    distinct: usize,
}

impl SurfaceSample {
    /// Sorts them, and leaves the latest of each binding and pair of answers.
    fn dedup(&mut self) {
        self.kept.reverse();
        self.kept.sort_by(|left, right| {
            left.rank.cmp(&right.rank).then_with(|| left.answers().cmp(&right.answers()))
        });
        self.kept
            .dedup_by(|earlier, later| earlier.rank == later.rank && earlier.answers() == later.answers());
        self.distinct = self.kept.len();
    }
}

impl Sample {
    pub fn load(transaction: &Transaction<'_>, filter: &SampleFilter) -> Result<Self> {
        let mut surfaces = HashMap::default();
        each(transaction, "SELECT name, cutoffs FROM surfaces WHERE cutoffs IS NOT NULL", [], |row| {
            let Json(cutoffs) = row.get(1)?;
            surfaces.insert(text(row, 0)?, SurfaceSample { cutoffs, ..SurfaceSample::default() });
            Ok(())
        })?;
        filter.set(&surfaces);
        Ok(Self { surfaces, filter: filter.clone() })
    }

    pub fn offer(&mut self, Target { binding, home, surface, .. }: Target<'_>, agreement: &Agreement) {
        let (sample, rank) = (self.surfaces.entry(surface.into()).or_default(), rank(binding));
        if !sample.cutoffs.keeps(agreement.kind.stratum, rank) {
            return;
        }
        let home = home.id().unwrap_or(0);
        sample.kept.push(Kept { rank, binding: binding.into(), home, agreement: agreement.clone() });
        // Once it is only a sample, it moves between a quarter and a third of the limit: each one's facts cost time.
        let most = if sample.cutoffs.is_empty() { MAX_AGREEMENTS } else { MAX_AGREEMENTS / 3 };
        if sample.kept.len() <= most.max(sample.distinct + most / 8) {
            return;
        }
        sample.dedup();
        if sample.distinct > most {
            let SurfaceSample { cutoffs, kept, .. } = sample;
            cutoffs.thin(kept.iter().map(|kept| (kept.agreement.kind.stratum, kept.rank)), MAX_AGREEMENTS);
            kept.retain(|kept| cutoffs.keeps(kept.agreement.kind.stratum, kept.rank));
            sample.distinct = kept.len();
            sample.is_thinned = true;
            self.filter.set(&self.surfaces);
        }
    }

    /// For after another program has written. What it has purged must not come back.
    pub fn without_removed(mut self, transaction: &Transaction<'_>) -> Result<Self> {
        let mut select =
            transaction.prepare_cached("SELECT 1 FROM assessments WHERE id = ? AND binding = ?")?;
        for sample in self.surfaces.values_mut() {
            for kept in std::mem::take(&mut sample.kept) {
                if select.exists((kept.home, &*kept.binding))? {
                    sample.kept.push(kept);
                }
            }
        }
        Ok(self)
    }

    /// Roughly the memory that their evidence takes.
    pub fn bytes(&self) -> usize {
        let evidence = self
            .surfaces
            .values()
            .flat_map(|sample| &sample.kept)
            .filter_map(|kept| kept.agreement.evidence.as_ref());
        evidence.map(|evidence| evidence.bytes() / Arc::strong_count(evidence)).sum()
    }

    /// Writes them, and goes on with none.
    pub fn save(
        &mut self,
        transaction: &Transaction<'_>,
        facts: &mut FactsTable<'_>,
        trait_sets: &mut TraitSets<'_>,
    ) -> Result<()> {
        let mut select = transaction.prepare_cached(
            "SELECT facts_id, last_seen, logic = ?5 AND recorded IS ?6, traits_id FROM agreements
             WHERE (surface_id, rank, old, new) = (?1, ?2, ?3, ?4)",
        )?;
        let mut delete = transaction
            .prepare_cached("DELETE FROM agreements WHERE (surface_id, rank, old, new) = (?, ?, ?, ?)")?;
        let mut inserts = Inserts::new(transaction, "INSERT OR FAIL INTO agreements", 12);
        let (no_traits, mut released) = (SharedTraits::default(), 0);
        for (name, sample) in self.surfaces.iter_mut().filter(|(_, sample)| !sample.kept.is_empty()) {
            sample.dedup();
            sample.distinct = 0;
            let kept = std::mem::take(&mut sample.kept);
            let mut find =
                transaction.prepare_cached("SELECT id, agreements FROM surfaces WHERE name = ?")?;
            let Some((id, before)) =
                find.query_row([name.as_str()], |row| <(i64, usize)>::try_from(row)).optional()?
            else {
                continue;
            };
            let (mut rows, mut latest) = (before, None);
            let mut logic = (None, String::new());
            for Kept { rank, binding, home, agreement } in &kept {
                let Agreement { at, kind, evidence } = agreement;
                let Kind { old, new, stratum, origin, .. } = &**kind;
                if logic.0 != Some(&kind.logic) {
                    logic = (Some(&kind.logic), kind.logic.to_string());
                }
                latest = latest.max(Some(*at));
                let traits = evidence.as_ref().map_or(&no_traits, |evidence| &evidence.traits);
                let recorded = evidence.as_ref().and_then(|evidence| evidence.recorded.as_deref());
                let json = evidence.as_ref().and_then(|evidence| evidence.facts.as_ref());
                let facts_id = facts.store(Home::Row(*home), json)?;
                let key = params![id, rank, &**old, &**new, logic.1, recorded];
                let stored = if before > 0 {
                    select.query_row(key, |row| <(Option<i64>, Time, bool, i64)>::try_from(row)).optional()?
                } else {
                    None
                };
                let traits = std::slice::from_ref(traits);
                let traits_id = match stored {
                    Some((stored_facts, last_seen, is_alike, stored_traits)) => {
                        let traits_id = trait_sets.replace(stored_traits, traits)?;
                        let is_same = is_alike && (stored_facts, stored_traits) == (facts_id, traits_id);
                        // A fleet that stands still is written once a day, which keeps it from ageing out.
                        if is_same && last_seen.floor(DAY) == at.floor(DAY) {
                            continue;
                        }
                        released += u64::from(!is_same);
                        delete.execute(&key[..4])?;
                        traits_id
                    }
                    None => {
                        rows += 1;
                        trait_sets.store(traits)?
                    }
                };
                bind!(inserts.row()?; id, rank, &**old, &**new, stratum, at, &**binding, origin, &logic.1, facts_id, traits_id, recorded);
            }
            if std::mem::take(&mut sample.is_thinned) {
                // The stored ones must follow the new cutoffs, which pruning sees to if it thinks that there are too many.
                rows += if before > 0 { MAX_AGREEMENTS } else { 0 };
                set_cutoffs(transaction, id, &sample.cutoffs, latest)?;
            }
            transaction
                .prepare_cached("UPDATE surfaces SET agreements = ? WHERE id = ?")?
                .execute((rows, id))?;
        }
        inserts.flush()?;
        sweep::release(transaction, released)?;
        facts.flush()
    }
}

fn set_cutoffs(
    transaction: &Transaction<'_>,
    surface: i64,
    cutoffs: &Cutoffs,
    at: Option<Time>,
) -> Result<()> {
    let sql = "UPDATE surfaces SET cutoffs = ?, sampled_at = ? WHERE id = ?";
    transaction.execute(sql, (Some(Json(cutoffs)).filter(|_| !cutoffs.is_empty()), at, surface)).map(drop)
}

/// Where a surface has more than `limit`, those older than `max_age` go, and then the rest are sampled.
pub(super) fn prune(
    transaction: &Transaction<'_>,
    limit: usize,
    max_age: Duration,
    latest: Option<Time>,
) -> Result<()> {
    let oldest = latest.map(|latest| latest.minus(max_age));
    // Otherwise one large load would leave a small fleet sampled for good.
    transaction
        .execute("UPDATE surfaces SET cutoffs = NULL, sampled_at = NULL WHERE sampled_at < ?", [oldest])?;
    let mut full = Vec::new();
    each(transaction, "SELECT id, cutoffs FROM surfaces WHERE agreements > ?", [limit], |row| {
        full.push((row.get::<_, i64>(0)?, row.get::<_, Option<Json<Cutoffs>>>(1)?));
        Ok(())
    })?;
    for (id, cutoffs) in full {
        let mut cutoffs = cutoffs.map_or_else(Cutoffs::default, |Json(cutoffs)| cutoffs);
        let mut select = transaction
            .prepare("SELECT stratum, rank, last_seen, old, new FROM agreements WHERE surface_id = ?")?;
        let all: Vec<(u8, i64, Time, String, String)> =
            select.query_map([id], |row| row.try_into())?.collect::<Result<_>>()?;
        let is_over = all.iter().filter(|row| cutoffs.keeps(row.0, row.1)).count() > limit;
        let is_recent = |last_seen: Time| !is_over || Some(last_seen) >= oldest;
        let recent: Vec<_> = all
            .iter()
            .filter(|row| is_recent(row.2) && cutoffs.keeps(row.0, row.1))
            .map(|row| (row.0, row.1))
            .collect();
        if is_over && recent.len() > limit - limit / 4 {
            cutoffs.thin(recent.into_iter(), limit);
            set_cutoffs(transaction, id, &cutoffs, latest.or(all.iter().map(|row| row.2).max()))?;
        }
        let mut delete = transaction
            .prepare("DELETE FROM agreements WHERE (surface_id, rank, old, new) = (?, ?, ?, ?)")?;
        let mut left = all.len();
        for (_, rank, _, old, new) in
            all.iter().filter(|row| !(is_recent(row.2) && cutoffs.keeps(row.0, row.1)))
        {
            delete.execute((id, rank, old, new))?;
            left -= 1;
        }
        transaction.execute("UPDATE surfaces SET agreements = ? WHERE id = ?", (left, id))?;
        sweep::release(transaction, (all.len() - left) as u64)?;
    }
    Ok(())
}
