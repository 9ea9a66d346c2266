//! Bringing the divergences up to date, one binding after another.

use rusqlite::Result;

use super::Append;
use crate::compare::sightings::Sequel;
use crate::store::divergences::{NewDivergence, Target};
use crate::store::home::Home;
use crate::store::sums::Sighted;

/// How many new divergences are described; the rest are only counted.
const DESCRIBED: usize = 50;

/// What is done to the divergences of a binding on a surface.
#[derive(Clone, Copy)]
pub(super) enum Step<'a> {
    Follow(Sequel),
    Save(Sighted<'a>),
    Doubt,
}

impl Append<'_> {
    /// Each step has the places of its binding and surface. One binding's are taken in their order.
    pub(super) fn take_steps<'b>(
        &mut self,
        steps: &[(usize, usize, Step<'_>)],
        homes: &mut [Home<'b>],
        target: impl Fn(usize, Home<'b>, usize) -> Option<Target<'b>>,
    ) -> Result<()> {
        // Bindings go in the order of the log's index, so that its pages are visited in turn. Pruned ones come last.
        let mut order: Vec<_> = steps
            .iter()
            .zip(0..)
            .map(|(step, at)| (homes[step.0].id().unwrap_or(i64::MAX), step.0, at))
            .collect();
        order.sort_unstable();
        // With outdated sightings a divergence can come twice, and must be found the second time.
        let may_repeat =
            steps.iter().any(|step| matches!(step.2, Step::Save(sighted) if sighted.is_outdated));
        for of_binding in order.chunk_by(|left, right| left.1 == right.1) {
            let home = &mut homes[of_binding[0].1];
            let with_rows = home.id().map_or(*home, Home::Row);
            self.divergences.open(*home)?;
            for (binding, surface, step) in of_binding.iter().map(|(.., at): &(_, _, usize)| steps[*at]) {
                let Some(target) = target(binding, *home, surface) else { continue };
                match step {
                    Step::Follow(sequel) => self.divergences.follow(target, sequel),
                    Step::Doubt => self.divergences.doubt_sequels(target),
                    Step::Save(sighted) => {
                        if self.save_divergence(target, sighted)? && may_repeat {
                            self.divergences.flush()?;
                            *home = with_rows;
                            self.divergences.open(*home)?;
                        }
                    }
                }
            }
            *home = with_rows;
        }
        self.divergences.flush()
    }

    /// Returns whether it is new.
    fn save_divergence(&mut self, target: Target<'_>, sighted: Sighted<'_>) -> Result<bool> {
        let is_new = self.divergences.save(target, sighted)?;
        if is_new {
            self.totals.new_divergences += 1;
            if self.totals.new.len() < DESCRIBED {
                self.totals.new.push(NewDivergence {
                    binding: target.binding.into(),
                    surface: target.surface.into(),
                    old: sighted.old.into(),
                    new: sighted.new.into(),
                    direction: sighted.delta.direction,
                });
            }
        }
        Ok(is_new)
    }
}
