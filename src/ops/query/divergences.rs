//! Listing divergences, one by one or by class.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::ControlFlow;

use anyhow::Result;
use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::assessment::traits::add_answers;
use crate::assessment::{Assessment, assess};
use crate::compare::evidence::{ClassKey, Seen};
use crate::compare::surfaces::{NewAnswer, compare};
use crate::compare::{Direction, Origin};
use crate::model::glob::Wildcard;
use crate::model::legacy::Legacy;
use crate::model::time::Time;
use crate::model::traits::{Conditions, Traits, name_of};
use crate::policy::Policy;
use crate::policy::answer::Answer;
use crate::readiness::divergence::Divergence;
use crate::readiness::triage::Status;
use crate::store::read::{Catalog, Details, Filter, Logs};

#[derive(Default)]
pub(crate) struct DivergenceQuery {
    pub filter: Filter,
    /// They must have held at every sighting, as for a waiver.
    pub conditions: Conditions,
    /// Any, if empty. `Open` includes `Regressed`.
    pub statuses: Vec<Status>,
}

#[derive(Serialize)]
pub(crate) struct ListedDivergence {
    pub binding: CompactString,
    pub surface: CompactString,
    pub old: CompactString,
    pub new: CompactString,
    pub direction: Direction,
    pub origin: Origin,
    #[serde(flatten)]
    pub seen: Seen,
    /// As of its last sighting.
    pub inputs: Option<Box<RawValue>>,
    pub status: Status,
    /// Those that held at every sighting.
    pub traits: Traits,
    /// Of recorded values: each place, with both values there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub differences: Option<Box<RawValue>>,
}

/// The rows of one class.
#[derive(Serialize)]
pub(crate) struct ListedClass {
    #[serde(flatten)]
    pub class: ClassKey,
    pub direction: Direction,
    /// That of its most urgent row.
    pub status: Status,
    pub bindings: u64,
    #[serde(flatten)]
    pub seen: Seen,
}

impl DivergenceQuery {
    pub fn of_binding(id: &str) -> Result<Self> {
        let binding = Wildcard::escape(id).parse().map_err(anyhow::Error::msg)?;
        Ok(Self { filter: Filter { binding: Some(binding), ..Filter::default() }, ..Self::default() })
    }

    /// The latest first. A divergence that is in several logs is one.
    pub fn each(
        &self,
        logs: &Logs,
        catalog: &Catalog,
        now: Time,
        mut visit: impl FnMut(Divergence) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        logs.latest_divergences(catalog, &self.filter, now, |divergence| {
            let is_wanted = |wanted: &Status| {
                *wanted == divergence.status || (*wanted == Status::Open && divergence.status.is_open())
            };
            let matches = (self.statuses.is_empty() || self.statuses.iter().any(is_wanted))
                && divergence.sightings.always(&self.conditions);
            if matches { visit(divergence) } else { Ok(ControlFlow::Continue(())) }
        })
    }

    /// The latest first.
    pub fn groups(&self, logs: &Logs, now: Time) -> Result<Vec<ListedClass>> {
        let (catalog, mut groups) = (logs.catalog()?, BTreeMap::<_, ListedClass>::new());
        self.each(logs, &catalog, now, |divergence| {
            let (class, seen) = (catalog.classes.key(divergence.row.class), divergence.listed());
            let (direction, status) = (divergence.row.direction, divergence.status);
            let first = || ListedClass {
                class: class.clone(),
                direction,
                status,
                bindings: 0,
                seen: Seen { count: 0, ..seen },
            };
            let group = groups.entry(class).or_insert_with(first);
            group.bindings += 1;
            group.status = group.status.min(status);
            group.direction = group.direction.min(direction);
            group.seen.merge(seen);
            Ok(ControlFlow::Continue(()))
        })?;
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.sort_by_key(|group| Reverse(group.seen.last_seen));
        Ok(groups)
    }
}

impl ListedDivergence {
    /// Without its inputs and values, which are most of its size.
    pub fn new(divergence: Divergence, catalog: &Catalog) -> Self {
        let (seen, sightings) = (divergence.listed(), &divergence.sightings);
        let traits = sightings.with_brief(sightings.common_traits());
        let Divergence { row, status, .. } = divergence;
        Self {
            surface: catalog.classes.key(row.class).surface.clone(),
            binding: row.binding,
            old: row.old,
            new: row.new,
            direction: row.direction,
            origin: row.origin,
            seen,
            inputs: None,
            status,
            traits,
            differences: None,
        }
    }

    /// The assessment of the facts that it had, and the answer that diverged. `None` if this policy would not
    /// give the answer and the reasons that were logged.
    pub fn assessment(&self, policy: &Policy) -> Option<(Answer, Assessment)> {
        let surface = policy
            .surface(&self.surface)
            .filter(|_| !matches!(self.origin, Origin::Record | Origin::Repository))?;
        let assessment =
            assess(&serde_json::from_str(self.inputs.as_ref()?.get()).ok()?, policy, self.seen.last_seen);
        let again = compare(
            surface,
            self.origin,
            &Legacy::new(&self.old),
            NewAnswer::of(&assessment, surface.answer?),
        );
        let mut traits = Traits::default();
        add_answers(&mut traits, &assessment);
        let names = traits.iter().map(name_of);
        let is_same = names
            .flat_map(|name| self.traits.values(name).map(move |value| (name, value)))
            .all(|(name, value)| traits.values(name).any(|now| now == value));
        (again.new == self.new && is_same).then_some((surface.answer?, assessment))
    }

    pub fn whole(divergence: Divergence, logs: &Logs, catalog: &Catalog) -> Result<Self> {
        #[derive(Deserialize)]
        struct Recorded {
            differences: Box<RawValue>,
        }
        let Details { facts, recorded } = logs.details(divergence.row.place)?;
        let recorded = recorded.map(|json| serde_json::from_str::<Recorded>(json.get())).transpose()?;
        let inputs = facts.map_or_else(|| RawValue::from_string("{}".to_owned()), Ok)?;
        Ok(Self {
            inputs: Some(inputs),
            differences: recorded.map(|it| it.differences),
            ..Self::new(divergence, catalog)
        })
    }
}
