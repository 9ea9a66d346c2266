//! Bindings that have something to judge and no old answer, on a surface that takes its answers from `legacy`.

use rusqlite::{Result, Transaction};

use super::append::Counts;
use super::each;
use super::marks::Marks;
use super::observations::Observations;
use super::states::States;
use super::sums::Sums;
use crate::compare::surfaces::Judgeable;
use crate::compare::{Comparison, Lack, Origin, Outcome};
use crate::model::time::Time;
use crate::policy::Policy;

pub(super) struct Unanswered<'a> {
    policy: &'a Policy,
    /// For each such surface, the undecided comparison that stands in for an answer.
    surfaces: Vec<Comparison>,
}

impl<'a> Unanswered<'a> {
    pub fn load(transaction: &Transaction<'_>, policy: &'a Policy) -> Result<Self> {
        let mut unanswered = Self { policy, surfaces: Vec::new() };
        each(transaction, "SELECT name FROM surfaces WHERE takes_legacy", [], |row| {
            unanswered.add(row.get_ref(0)?.as_str()?);
            Ok(())
        })?;
        Ok(unanswered)
    }

    fn add(&mut self, name: &str) -> Option<&Comparison> {
        let surface =
            self.policy.surface(name).filter(|surface| !surface.rules.retired && surface.answer.is_some())?;
        let comparison = Comparison::new(surface, Origin::Legacy, Outcome::Undecided, "".into(), "".into());
        self.surfaces.push(Comparison { lacks: Lack::OldAnswer, ..comparison });
        self.surfaces.last()
    }

    /// For each of the distinct comparisons, the place of the surface that it answers, if that is one of these.
    pub fn places(&self, observations: &Observations) -> Vec<Option<usize>> {
        let place =
            |answer: &Comparison| self.surfaces.iter().position(|known| known.surface == answer.surface);
        observations.comparisons().map(|(comparison, _)| place(comparison)).collect()
    }

    /// `answered` are the [`Self::places`] of a binding's comparisons.
    pub fn of(
        &self,
        judgeable: Judgeable,
        answered: impl Iterator<Item = Option<usize>> + Clone,
    ) -> impl Iterator<Item = &Comparison> {
        let is_missing = move |(place, stand_in): &(usize, &Comparison)| {
            answered.clone().all(|own| own != Some(*place))
                && stand_in.answer.is_some_and(|answer| judgeable.has(answer))
        };
        self.surfaces.iter().enumerate().filter(is_missing).map(|(_, stand_in)| stand_in)
    }

    /// Notes the surfaces that get their first legacy answer here. The same input's earlier observations,
    /// which began at `since`, had none for them, and this adds what they should have counted to `missed`.
    pub fn learn(
        &mut self,
        transaction: &Transaction<'_>,
        observations: &Observations,
        since: Option<Time>,
        missed: &mut Sums,
        counts: &mut Counts,
    ) -> Result<()> {
        for (answered, _) in observations.comparisons().filter(|(it, _)| it.origin == Origin::Legacy) {
            if self.surfaces.iter().any(|known| known.surface == answered.surface) {
                continue;
            }
            let Some(stand_in) = self.add(&answered.surface) else { continue };
            let sql = "INSERT INTO surfaces (name, answer, takes_legacy) VALUES (?, ?, true) ON CONFLICT DO UPDATE SET takes_legacy = true RETURNING id";
            let id: i64 =
                transaction.query_row(sql, (&*stand_in.surface, stand_in.answer), |row| row.get(0))?;
            let sql = "SELECT binding, observed_at, marks, last_seen, states, lapsed_at FROM assessments JOIN assessment_details USING (id)
                       WHERE ?1 NOT NULL AND max(observed_at, coalesce(lapsed_at, observed_at)) >= ?1";
            each(transaction, sql, [since], |row| {
                let (binding, states) = (row.get_ref(0)?.as_str()?, row.get::<_, States>(4)?);
                let judged_at: Option<Time> = match stand_in.answer {
                    Some(answer) if states.judgeable.has(answer) => row.get(1)?,
                    Some(answer) if states.lapsed.has(answer) => row.get(5)?,
                    _ => None,
                };
                let Some(at) = judged_at.filter(|_| judged_at >= since) else { return Ok(()) };
                let marks = Marks::unpack(row.get_ref(2)?.as_blob()?, row.get(3)?)?;
                let was_compared = marks
                    .entries()
                    .any(|(surface, outcomes, _)| surface == id && outcomes.latest() >= Some(at));
                if !was_compared {
                    let place = missed.binding(binding);
                    missed.touch(place, at);
                    missed.count_stand_in(place, at, stand_in);
                    counts.add(stand_in.outcome);
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}
