//! Reading bindings: one, or all in the order of their ids and a page at a time.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};
use std::ops::ControlFlow;

use anyhow::Result;
use compact_str::CompactString;
use foldhash::HashMap;
use rusqlite::{Connection, Row};
use smallvec::{SmallVec, smallvec};

use super::{Logs, each};
use crate::assessment::Assessment;
use crate::assessment::boundary::{Boundary, BoundaryState};
use crate::assessment::gate::GateState;
use crate::assessment::liveness::LivenessState;
use crate::assessment::worker::WorkerState;
use crate::compare::evidence::LastOutcomes;
use crate::model::time::Time;
use crate::model::traits::Traits;
use crate::store::columns::text;
use crate::store::layout;
use crate::store::marks::Marks;
use crate::store::states::States;

const PAGE: usize = 256;

pub(crate) struct StoredBinding {
    pub binding: CompactString,
    pub last_seen: Time,
    /// From its latest tick.
    pub assessed: Option<BindingState>,
    /// From its latest audit, push or run.
    pub audit: Option<(Time, Boundary)>,
    /// By surface.
    pub outcomes: Vec<(CompactString, LastOutcomes)>,
    /// The places of the logs that have it.
    pub(super) logs: SmallVec<[usize; 2]>,
}

pub(crate) struct BindingState {
    pub at: Time,
    pub assessment: Assessment,
    pub worker_since: Time,
    pub liveness_since: Time,
    /// Those of its facts.
    pub traits: Traits,
    pub behind: Vec<CompactString>,
}

impl StoredBinding {
    /// The later of its assessment's and its audit's.
    pub fn boundary(&self) -> Option<(Time, &Boundary)> {
        let assessed = self.assessed.as_ref().map(|state| (state.at, &state.assessment.boundary));
        assessed
            .into_iter()
            .chain(self.audit.as_ref().map(|(at, boundary)| (*at, boundary)))
            .max_by_key(|(at, _)| *at)
    }

    fn merge(mut self, other: Self) -> Self {
        self.last_seen = self.last_seen.max(other.last_seen);
        self.assessed = self.assessed.take().into_iter().chain(other.assessed).max_by_key(|state| state.at);
        self.audit = self.audit.take().into_iter().chain(other.audit).max_by_key(|(at, _)| *at);
        self.logs.extend(other.logs);
        for (surface, outcomes) in other.outcomes {
            match self.outcomes.iter_mut().find(|known| known.0 == surface) {
                Some(known) => known.1.merge(outcomes),
                None => self.outcomes.push((surface, outcomes)),
            }
        }
        self
    }

    fn read(row: &Row<'_>, log: usize, surfaces: &HashMap<i64, CompactString>) -> rusqlite::Result<Self> {
        let (binding, last_seen) = (text(row, 0)?, row.get(1)?);
        let assessed = row.get_ref(3)?.as_blob_or_null()?.map(|bytes| {
            let (assessment, traits, behind) = layout::unpack(&binding, bytes)?;
            let (at, worker_since, liveness_since) = (row.get(4)?, row.get(5)?, row.get(6)?);
            Ok::<_, rusqlite::Error>(BindingState {
                at,
                assessment,
                worker_since,
                liveness_since,
                traits,
                behind,
            })
        });
        let audit = row.get_ref(8)?.as_blob_or_null()?.map(layout::unpack_boundary).transpose()?;
        let marks = Marks::unpack(row.get_ref(2)?.as_blob()?, last_seen)?;
        let current = marks.entries().filter(|(_, _, is_current)| *is_current);
        let outcomes = current
            .filter_map(|(surface, outcomes, _)| Some((surfaces.get(&surface)?.clone(), outcomes)))
            .collect();
        Ok(Self {
            assessed: assessed.transpose()?,
            audit: row.get::<_, Option<Time>>(7)?.zip(audit),
            binding,
            last_seen,
            outcomes,
            logs: smallvec![log],
        })
    }
}

fn select(log: &Connection, place: usize, condition: &str, id: &str) -> rusqlite::Result<Vec<StoredBinding>> {
    let mut surfaces = log.prepare_cached("SELECT id, name FROM surfaces")?;
    let surfaces =
        surfaces.query_map([], |row| Ok((row.get(0)?, text(row, 1)?)))?.collect::<Result<_, _>>()?;
    let sql = format!(
        "SELECT binding, last_seen, marks, packed, observed_at, worker_since, liveness_since, audited_at, audit
         FROM binding_ids CROSS JOIN assessments USING (binding, id) LEFT JOIN assessment_details USING (id) WHERE {condition}"
    );
    log.prepare_cached(&sql)?.query_map([id], |row| StoredBinding::read(row, place, &surfaces))?.collect()
}

fn merged(one: Option<StoredBinding>, other: Option<StoredBinding>) -> Option<StoredBinding> {
    one.into_iter().chain(other).reduce(StoredBinding::merge)
}

impl Logs {
    pub fn binding(&self, id: &str) -> Result<Option<StoredBinding>> {
        let mut found = None;
        for (place, log) in self.logs.iter().enumerate() {
            found = merged(found, log.query(|log| select(log, place, "binding = ?", id))?.pop());
        }
        Ok(found)
    }

    /// By id, with one that is in several logs merged. No lock is held while `visit` runs, so it may be slow.
    pub fn each_binding(
        &self,
        mut visit: impl FnMut(StoredBinding) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let condition =
            format!("binding > ? ORDER BY binding LIMIT {}", PAGE.div_ceil(self.logs.len().max(1)));
        let page_after = |place: usize, id: &str| {
            let mut page = self.logs[place].query(|log| select(log, place, &condition, id))?;
            page.shrink_to_fit();
            anyhow::Ok(VecDeque::from(page))
        };
        let mut pages =
            (0..self.logs.len()).map(|place| page_after(place, "")).collect::<Result<Vec<_>>>()?;
        let head =
            |page: &VecDeque<StoredBinding>, place| Some(Reverse((page.front()?.binding.clone(), place)));
        let mut heads: BinaryHeap<_> =
            pages.iter().zip(0..).filter_map(|(page, place)| head(page, place)).collect();
        let mut found = None;
        while let Some(Reverse((id, place))) = heads.pop() {
            let page = &mut pages[place];
            found = merged(found, page.pop_front());
            if page.is_empty() {
                *page = page_after(place, &id)?;
            }
            heads.extend(head(page, place));
            let is_whole = heads.peek().is_none_or(|Reverse((next, _))| *next != id);
            if let Some(binding) = found.take_if(|_| is_whole)
                && visit(binding)?.is_break()
            {
                break;
            }
        }
        Ok(())
    }

    /// How many bindings are in each state, by the answer's name and the state.
    pub fn states(&self) -> Result<BTreeMap<(&'static str, String), u64>> {
        // The latest of each binding.
        let mut latest = HashMap::<
            i64,
            (Time, Option<(GateState, WorkerState, LivenessState)>, Option<BoundaryState>),
        >::default();
        for log in &self.logs {
            let sql = "SELECT binding, last_seen, states, iif(audited_at >= coalesce(observed_at, audited_at), audit_state, NULL)
                       FROM assessments LEFT JOIN assessment_details USING (id) WHERE states NOT NULL OR audit_state NOT NULL";
            log.query(|log| {
                each(log, sql, [], |row| {
                    let ticked = row.get::<_, Option<States>>(2)?;
                    let boundary = row.get::<_, Option<_>>(3)?.or(ticked.map(|states| states.boundary));
                    let ticked = ticked.map(|states| (states.gate, states.worker, states.liveness));
                    let states = (row.get(1)?, ticked, boundary);
                    latest
                        .entry(super::history::rank_in(row)?)
                        .and_modify(|known| *known = states.max(*known))
                        .or_insert(states);
                    Ok(())
                })
            })?;
        }
        let mut counts = BTreeMap::<_, u64>::new();
        for (_, ticked, boundary) in latest.into_values() {
            for (answer, word) in [
                ("gate", ticked.map(|(gate, ..)| gate.as_str())),
                ("worker", ticked.map(|(_, worker, _)| worker.as_str())),
                ("liveness", ticked.map(|(.., liveness)| liveness.as_str())),
                ("boundary", boundary.map(BoundaryState::as_str)),
            ] {
                if let Some(word) = word {
                    *counts.entry((answer, word)).or_default() += 1;
                }
            }
        }
        Ok(counts.into_iter().map(|((answer, word), count)| ((answer, word.to_owned()), count)).collect())
    }
}
