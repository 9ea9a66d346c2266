//! Answering questions from one or more logs. Nothing here writes.

pub(crate) mod bindings;
pub(crate) mod divergences;
mod holds;
pub(crate) mod why;

use anyhow::Result;
use serde_json::value::RawValue;

use super::context::Context;
use crate::input::policy::PolicySource;
use crate::model::glob::Wildcard;
use crate::model::time::Time;
use crate::readiness::divergence::Divergence;
use crate::readiness::history::History;
use crate::readiness::replay::{Replay, Replayer};
use crate::readiness::report::ReadinessReport;
use crate::store::read::Logs;

pub(crate) fn readiness(
    context: &Context,
    logs: &Logs,
    only: Option<&Wildcard>,
    now: Time,
) -> Result<ReadinessReport> {
    judge(&context.policy()?, logs, only, now, drop).map(|(report, _)| report)
}

/// `visit` sees each divergence on the way.
fn judge(
    source: &PolicySource,
    logs: &Logs,
    only: Option<&Wildcard>,
    now: Time,
    visit: impl FnMut(Divergence),
) -> Result<(ReadinessReport, History)> {
    let (history, counts) = logs.history(source.path.is_some().then_some(&source.policy), now, visit)?;
    Ok((ReadinessReport::new(&history, counts, &source.policy, only), history))
}

pub(crate) fn replay(context: &Context, now: Time) -> Result<Replay> {
    let (policy, logs) = (context.policy()?.policy, context.open_logs()?);
    let mut progress = context.diagnostics.progress(Some(0));
    logs.frozen(|| {
        let catalog = logs.catalog()?;
        let mut replayer = Replayer::new(&policy, &catalog.classes);
        logs.each_divergence(&catalog, now, |divergence| {
            progress(1);
            let details = logs.details(divergence.row.place)?;
            let [facts, recorded] =
                [&details.facts, &details.recorded].map(|json| json.as_deref().map(RawValue::get));
            replayer.add_divergence(&divergence, facts, recorded);
            Ok(())
        })?;
        logs.each_agreement(|agreement| replayer.add_agreement(agreement))?;
        Ok(replayer.finish(&logs.agreed_where_sampled()?))
    })
}
