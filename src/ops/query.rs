//! Answering questions from one or more logs. Nothing here writes.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use crate::compare::Direction;
use crate::compare::evidence::{ClassKey, Divergence, Seen};
use crate::model::glob::Wildcard;
use crate::model::time::Time;
use crate::ops::context::Context;
use crate::readiness::report::Report;
use crate::readiness::triage::Status;
use crate::store::query::Filter;
use crate::store::{Log, history};

#[derive(Serialize)]
pub(crate) struct Row {
    #[serde(flatten)]
    pub divergence: Divergence,
    pub status: Status,
}

/// The rows of one `(surface, old, new)`.
#[derive(Serialize)]
pub(crate) struct Group {
    #[serde(flatten)]
    pub class: ClassKey,
    pub direction: Direction,
    pub status: Status,
    pub bindings: u64,
    #[serde(flatten)]
    pub seen: Seen,
}

/// The latest first. A divergence that is in several logs is one row.
pub(crate) fn divergences(logs: &mut [Log], filter: &Filter, now: Time) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for log in logs.iter_mut() {
        log.each_divergence(filter, |divergence| rows.push(Row { divergence, status: Status::Open }))?;
    }
    rows.sort_unstable_by(|Row { divergence: left, .. }, Row { divergence: right, .. }| {
        (&left.binding, &left.class, right.seen.last_seen).cmp(&(
            &right.binding,
            &right.class,
            left.seen.last_seen,
        ))
    });
    rows.dedup_by(|Row { divergence: older, .. }, Row { divergence: newer, .. }| {
        let same = older.binding == newer.binding && older.class == newer.class;
        if same {
            newer.seen.merge(older.seen);
        }
        same
    });
    rows.sort_by_cached_key(|row| Reverse(row.divergence.seen.last_seen));

    let classes = history::classes(logs)?;
    let mut statuses = foldhash::HashMap::default();
    for Row { divergence, status } in &mut rows {
        *status =
            *statuses.entry(&divergence.class).or_insert_with(|| classes.status(&divergence.class, now));
    }
    Ok(rows)
}

/// The latest first.
pub(crate) fn group(rows: &[Row]) -> Vec<Group> {
    let mut groups = BTreeMap::<_, Group>::new();
    for Row { divergence: Divergence { class, direction, seen, .. }, status } in rows {
        let first = || Group {
            class: class.clone(),
            direction: *direction,
            status: *status,
            bindings: 0,
            seen: Seen { count: 0, ..*seen },
        };
        let group = groups.entry(class).or_insert_with(first);
        group.bindings += 1;
        group.seen.merge(*seen);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|group| Reverse(group.seen.last_seen));
    groups
}

pub(crate) fn readiness(context: &Context, only: Option<&Wildcard>, now: Time) -> Result<Report> {
    let policy = context.policy()?.policy;
    let (history, counts) = history::history(&context.open_logs()?, &policy, now)?;
    Ok(Report::new(&history, &counts, &policy, only, now))
}
