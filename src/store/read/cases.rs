//! Reading the agreements that were kept.

use std::collections::BTreeMap;

use anyhow::Result;
use compact_str::CompactString;
use foldhash::{HashMap, HashSet};

use super::{Logs, each};
use crate::compare::sample::Cutoffs;
use crate::readiness::replay::{KeptAgreement, StoredCase};
use crate::store::columns::{Json, text};
use crate::store::marks::Marks;
use crate::store::trait_sets::TRAITS;

impl Logs {
    /// One that is in several logs is visited once.
    pub fn each_agreement(&self, mut visit: impl FnMut(KeptAgreement<'_>)) -> Result<()> {
        let mut met = HashSet::default();
        for log in &self.logs {
            log.query(|log| {
                let sql = "SELECT id, name, cutoffs, (
                               SELECT value FROM sightings WHERE surface_id = surfaces.id AND kind = 'logic' ORDER BY last_seen DESC LIMIT 1
                           ) FROM surfaces WHERE agreements > 0";
                each(log, sql, [], |surface| {
                    let (name, latest_logic) = (text(surface, 1)?, surface.get::<_, Option<String>>(3)?);
                    let cutoffs: Cutoffs = surface.get::<_, Option<Json<_>>>(2)?.unwrap_or_default().0;
                    let sql = format!("SELECT binding, old, new, origin, last_seen, json, recorded, {TRAITS}, logic, stratum, rank
                               FROM agreements LEFT JOIN facts ON facts.id = facts_id WHERE surface_id = ?");
                    each(log, &sql, [surface.get::<_, i64>(0)?], |row| {
                        let text = |column| Ok::<_, rusqlite::Error>(row.get_ref(column)?.as_str()?);
                        let case = StoredCase {
                            binding: text(0)?,
                            surface: &name,
                            old: text(1)?,
                            new: text(2)?,
                            origin: row.get(3)?,
                            at: row.get(4)?,
                            facts: row.get_ref(5)?.as_str_or_null()?,
                            recorded: row.get_ref(6)?.as_str_or_null()?,
                        };
                        let identity = std::hash::BuildHasher::hash_one(met.hasher(), (case.binding, case.surface, case.old, case.new));
                        if self.logs.len() == 1 || met.insert(identity) {
                            let logic = text(8)?;
                            let newer_logic = latest_logic.as_deref().filter(|latest| *latest != logic);
                            visit(KeptAgreement { case, traits: text(7)?, newer_logic, share: cutoffs.share(row.get(9)?) });
                        }
                        Ok(())
                    })
                })
            })?;
        }
        Ok(())
    }

    /// For each surface whose agreements are only sampled, how many bindings have agreed on it.
    pub fn agreed_where_sampled(&self) -> Result<BTreeMap<CompactString, u64>> {
        let mut agreed = BTreeMap::<CompactString, Vec<i64>>::new();
        for log in &self.logs {
            log.query(|log| {
                let mut names = HashMap::<i64, _>::default();
                each(log, "SELECT id, name FROM surfaces WHERE cutoffs NOT NULL", [], |row| {
                    names.insert(row.get(0)?, text(row, 1)?);
                    Ok(())
                })?;
                let sql = "SELECT binding, last_seen, marks FROM assessments WHERE ?1 UNION ALL SELECT hash, last_seen, marks FROM pruned_bindings WHERE ?1";
                each(log, sql, [!names.is_empty()], |row| {
                    let binding = super::history::rank_in(row)?;
                    for (surface, outcomes, _) in Marks::unpack(row.get_ref(2)?.as_blob()?, row.get(1)?)?.entries() {
                        if let Some(name) = names.get(&surface).filter(|_| outcomes.agreed.is_some()) {
                            agreed.entry(name.clone()).or_default().push(binding);
                        }
                    }
                    Ok(())
                })
            })?;
        }
        let distinct = |(name, mut bindings): (_, Vec<_>)| {
            bindings.sort_unstable();
            bindings.dedup();
            (name, bindings.len() as u64)
        };
        Ok(agreed.into_iter().map(distinct).collect())
    }
}
