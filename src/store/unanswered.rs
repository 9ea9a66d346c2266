//! Bindings that have something to judge and no old answer, on a surface that takes its answers from `legacy`.

use rusqlite::{Result, Transaction};

use super::append::Counts;
use super::each;
use super::marks::Marks;
use super::observations::Observations;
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

    pub fn of<'b>(
        &'b self,
        judgeable: Judgeable,
        answered: &'b [Comparison],
    ) -> impl Iterator<Item = &'b Comparison> {
        self.surfaces.iter().filter(move |stand_in| {
            answered.iter().all(|comparison| comparison.surface != stand_in.surface)
                && stand_in.answer.is_some_and(|answer| judgeable.has(answer))
        })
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
        for answered in observations.comparisons().iter().filter(|it| it.origin == Origin::Legacy) {
            if self.surfaces.iter().any(|known| known.surface == answered.surface) {
                continue;
            }
            let Some(stand_in) = self.add(&answered.surface) else { continue };
            let sql = "INSERT INTO surfaces (name, answer, takes_legacy) VALUES (?, ?, true) ON CONFLICT DO UPDATE SET takes_legacy = true RETURNING id";
            let id: i64 =
                transaction.query_row(sql, (&*stand_in.surface, stand_in.answer), |row| row.get(0))?;
            let sql = "SELECT binding, iif(judgeable & ?2, observed_at, iif(lapsed & ?2, lapsed_at, NULL)) AS at, marks, last_seen
                       FROM assessments JOIN assessment_details USING (id) WHERE ?1 NOT NULL AND at >= ?1";
            each(transaction, sql, (since, stand_in.answer.map(Judgeable::bit)), |row| {
                let (binding, at) = (row.get_ref(0)?.as_str()?, row.get(1)?);
                let marks = Marks::unpack(row.get_ref(2)?.as_blob()?, row.get(3)?)?;
                let was_compared = marks
                    .entries()
                    .any(|(surface, outcomes, _)| surface == id && outcomes.latest() >= Some(at));
                if !was_compared {
                    let place = missed.binding(binding);
                    missed.touch(place, at);
                    missed.count(place, at, stand_in, None);
                    counts.add(stand_in.outcome);
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}
