//! Reading what it takes to find causes.

use anyhow::{Context as _, Result};

use crate::compare::Origin;
use crate::input::files::read_text;
use crate::input::policy::PolicySource;
use crate::model::glob::Wildcard;
use crate::model::time::Time;
use crate::ops::context::Context;
use crate::readiness::cause::Explanation;
use crate::readiness::divergence::Classes;
use crate::readiness::report::ReadinessReport;
use crate::store::read::Logs;
use crate::why::collect::{Budget, Collector, Evidence};
use crate::why::edit::Draft;
use crate::why::plan::{Plan, plan};
use crate::why::report::explain;

pub(crate) struct Study {
    evidence: Evidence,
    draft: Draft,
}

impl Study {
    pub fn read(context: &Context, logs: &Logs, now: Time) -> Result<Self> {
        let source = context.policy()?;
        let mut collector = Collector::new(&source.policy, Budget::FULL, now);
        logs.frozen(|| {
            let catalog = logs.catalog()?;
            logs.each_divergence(&catalog, now, |divergence| {
                collector.add_divergence(divergence);
                Ok(())
            })?;
            Self::finish(collector, &catalog.classes, logs, &source)
        })
    }

    fn finish(
        mut collector: Collector<'_>,
        classes: &Classes,
        logs: &Logs,
        source: &PolicySource,
    ) -> Result<Self> {
        let stored = |place, origin| {
            let details = logs.details(place)?;
            anyhow::Ok(
                if origin == Origin::Record { details.recorded } else { details.facts }.map(Into::into),
            )
        };
        if collector.end_divergences(classes, stored)? {
            logs.each_agreement(|agreement| collector.add_agreement(agreement))?;
        }
        let text = source.path.as_deref().map(read_text).transpose()?.unwrap_or_default();
        let draft = Draft::new(&text, source.policy.clone())
            .with_context(|| format!("cannot read {}", source.name()))?;
        Ok(Self { evidence: collector.finish(), draft })
    }

    pub fn explain(&self, only: Option<&Wildcard>) -> Explanation {
        explain(&self.evidence, &self.draft, only)
    }

    pub fn plan(&self, only: Option<&Wildcard>) -> Plan {
        plan(&self.evidence, &self.draft, only)
    }
}

/// The readiness report with its causes, from one pass over the divergences.
pub(crate) fn readiness(
    context: &Context,
    logs: &Logs,
    only: Option<&Wildcard>,
    now: Time,
) -> Result<ReadinessReport> {
    let source = context.policy()?;
    let mut collector = Collector::new(&source.policy, Budget::QUICK, now);
    logs.frozen(|| {
        let edits = source.path.is_some().then_some(&source.policy);
        let (history, counts) =
            logs.history(edits, now, |divergence| collector.add_divergence(divergence))?;
        let mut report = ReadinessReport::new(&history, counts, &source.policy, only);
        report.explain(Study::finish(collector, &history.classes, logs, &source)?.explain(only));
        Ok(report)
    })
}
