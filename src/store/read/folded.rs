//! Which divergences may be of a binding that another log has folded, or the other way round.

use anyhow::Result;
use foldhash::{HashMap, HashSet};

use super::{Logs, each};
use crate::compare::evidence::{LONGEST_RUN, Seen};
use crate::model::text::hash;
use crate::model::time::{DAY, Time};
use crate::store::bindings::key;
use crate::store::rows::DivergenceRow;

/// What two divergences on a surface have in common if they may be of one binding.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Link {
    Binding(i64),
    /// A purged one may have been of any binding that diverged on that day, or the one before or after.
    Day(Time),
}

/// A log's place, and its id for a class.
type Class = (usize, i64);

#[derive(Default)]
pub(super) struct FoldedOverlap {
    /// By a hash of the surface, the classes into which such a divergence was folded.
    folded: HashMap<(u64, Link), Vec<Class>>,
    /// Those of them that another log has a link to.
    shared: HashSet<Class>,
}

const FOLDED: &str =
    "SELECT name, hash, folded.first_seen, folded.last_seen, class_id FROM folded_bindings AS folded
                      JOIN classes ON classes.id = class_id JOIN surfaces ON surfaces.id = surface_id";
const NOT_FOLDED: &str = "SELECT surface, binding, first_seen, last_seen, class_id FROM assessment_divergences UNION ALL
                          SELECT surface, binding, first_seen, last_seen, class_id FROM pruned_divergences WHERE binding != ''";

impl FoldedOverlap {
    pub fn find(logs: &Logs) -> Result<Self> {
        let mut overlap = Self::default();
        if logs.logs.len() < 2 {
            return Ok(overlap);
        }
        each_sighted(logs, FOLDED, |class, surface, binding, [first, last]| {
            let around = binding.is_none().then(|| [first.minus(DAY), last.plus(DAY)]);
            for link in links(binding, around) {
                let classes = overlap.folded.entry((surface, link)).or_default();
                classes.extend(Some(class).filter(|class| !classes.contains(class)));
            }
        })?;
        let mut shared = HashSet::default();
        if !overlap.folded.is_empty() {
            each_sighted(logs, NOT_FOLDED, |(log, _), surface, binding, span| {
                shared.extend(overlap.elsewhere(log, surface, binding, span));
            })?;
            each_sighted(logs, FOLDED, |class, surface, binding, span| {
                for other in overlap.elsewhere(class.0, surface, binding, span) {
                    shared.extend([class, other]);
                }
            })?;
        }
        Ok(Self { shared, ..overlap })
    }

    pub fn has(&self, row: &DivergenceRow, log: usize) -> bool {
        if self.folded.is_empty() || row.binding.is_empty() {
            return self.shared.contains(&(log, row.class_id));
        }
        let Seen { first_seen, last_seen, .. } = row.sightings.seen;
        let (surface, binding) = (hash(row.surface.as_bytes()), Some(key(&row.binding)));
        self.elsewhere(log, surface, binding, [first_seen, last_seen]).next().is_some()
    }

    /// The classes of other logs that may have folded this binding.
    fn elsewhere(
        &self,
        log: usize,
        surface: u64,
        binding: Option<i64>,
        span: [Time; 2],
    ) -> impl Iterator<Item = Class> {
        let classes = links(binding, Some(span)).filter_map(move |link| self.folded.get(&(surface, link)));
        classes.flatten().copied().filter(move |(other, _)| *other != log)
    }
}

fn links(binding: Option<i64>, span: Option<[Time; 2]>) -> impl Iterator<Item = Link> {
    let days = span.into_iter().flat_map(|[first, last]| {
        let days = std::iter::successors(Some(first.floor(DAY)), |day| Some(day.plus(DAY)));
        days.take_while(move |day| *day <= last.min(first.plus(LONGEST_RUN)))
    });
    binding.map(Link::Binding).into_iter().chain(days.map(Link::Day))
}

/// Visits the class, the surface's hash, the binding's key and the first and last time of each row, in every log.
fn each_sighted(
    logs: &Logs,
    sql: &str,
    mut visit: impl FnMut(Class, u64, Option<i64>, [Time; 2]),
) -> Result<()> {
    for (place, log) in logs.logs.iter().enumerate() {
        log.query(|log| {
            each(log, sql, [], |row| {
                let binding = row.get_ref(1)?;
                let binding = binding.as_str().map(key).or(binding.as_i64()).ok();
                visit(
                    (place, row.get(4)?),
                    hash(row.get_ref(0)?.as_bytes()?),
                    binding,
                    [row.get(2)?, row.get(3)?],
                );
                Ok(())
            })
        })?;
    }
    Ok(())
}
