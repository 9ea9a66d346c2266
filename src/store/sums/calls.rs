//! Adding up the host's own comparisons.

use std::sync::Arc;

use super::{Shared, Sums};
use crate::compare::Outcome;
use crate::model::time::Time;
use crate::store::agreements::Agreement;
use crate::store::observations::Evidence;
use crate::store::records::{JudgedCalls, Judgement};

const CALLS_AT_ONCE: usize = 64;

impl Sums {
    /// `now` is the time of those that gave none.
    pub fn add_calls(&mut self, JudgedCalls { calls, judgements }: &JudgedCalls, now: Time) {
        let surfaces: Vec<_> = judgements.iter().map(|judged| self.surface(&judged.comparison)).collect();
        let mut shared: Vec<_> = judgements.iter().map(|judged| Shared::new(&judged.comparison)).collect();
        // Each call's binding is somewhere else in memory. In short loops, the processor fetches many at once.
        for calls in calls.chunks(CALLS_AT_ONCE) {
            let mut places = [(0, 0); CALLS_AT_ONCE];
            for (call, (binding, _)) in calls.iter().zip(&mut places) {
                *binding = self.binding(&call.binding);
            }
            for (call, (binding, cell)) in calls.iter().zip(&mut places) {
                self.touch(*binding, call.at.unwrap_or(now));
                *cell = self.cell(*binding, surfaces[call.judgement as usize]);
            }
            for (_, cell) in &places[..calls.len()] {
                let cell = &self.cells[*cell];
                std::hint::black_box((cell.surface, cell.agreement.is_some()));
            }
            for (call, (binding, cell)) in calls.iter().zip(places) {
                let (at, place) = (call.at.unwrap_or(now), call.judgement as usize);
                let (Judgement { evidence, noisy, .. }, shared) = (&*judgements[place], &mut shared[place]);
                let surface = self.count_in(cell, binding, at, shared, evidence.as_ref());
                self.bytes += self.surfaces[surface].add_details(at, call.timings, noisy);
                if shared.comparison.outcome == Outcome::Agreed {
                    self.keep_agreement(cell, at, shared, evidence.as_ref());
                }
            }
        }
        shared.iter_mut().for_each(|shared| self.tally(shared));
    }

    #[inline]
    fn keep_agreement(
        &mut self,
        cell: usize,
        at: Time,
        shared: &mut Shared<'_>,
        evidence: Option<&Arc<Evidence>>,
    ) {
        let kind = shared.kind(&mut self.kinds);
        match &mut self.cells[cell].agreement {
            Some(known)
                if Arc::ptr_eq(&known.kind, kind) && known.evidence.is_none() && evidence.is_none() =>
            {
                known.at = at;
            }
            known => {
                let replaced =
                    known.replace(Agreement { at, kind: kind.clone(), evidence: evidence.cloned() });
                self.bytes += evidence.map_or(0, |evidence| evidence.bytes());
                self.bytes -= replaced.and_then(|it| it.evidence).map_or(0, |evidence| evidence.bytes());
            }
        }
    }
}
