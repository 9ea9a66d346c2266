//! Reading what it takes to find causes.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result};
use serde::Deserialize;

use crate::compare::Origin;
use crate::input::files::read_text_to_edit;
use crate::input::policy::PolicySource;
use crate::model::glob::Wildcard;
use crate::model::time::Time;
use crate::ops::context::Context;
use crate::policy::surface::{RUN, is_selected};
use crate::readiness::cause::CauseReport;
use crate::readiness::divergence::{Classes, RowPlace};
use crate::readiness::report::ReadinessReport;
use crate::store::read::Logs;
use crate::why::collect::{Budget, CaseSample, Collector};
use crate::why::edit::PolicyDraft;
use crate::why::learn::{Grants, ScopeAdvice};
use crate::why::plan::{Plan, plan};
use crate::why::report::explain;

pub(crate) struct Study {
    evidence: CaseSample,
    draft: PolicyDraft,
    scopes: Vec<ScopeAdvice>,
}

impl Study {
    pub fn read(context: &Context, logs: &Logs, now: Time) -> Result<Self> {
        let source = context.policy()?;
        let mut collector = Collector::new(&source.policy, Budget::FULL, now);
        logs.frozen(|| {
            let catalog = logs.catalog()?;
            let mut runs = BTreeMap::<String, Vec<RowPlace>>::new();
            logs.each_divergence(&catalog, now, |divergence| {
                let class = catalog.classes.all.get_index(divergence.row.class);
                if divergence.status.is_open() && class.is_some_and(|(class, _)| class.surface == RUN) {
                    let places = runs.entry(divergence.row.binding.to_string()).or_default();
                    places.extend(divergence.rows().map(|row| row.place));
                }
                collector.add_divergence(divergence);
                Ok(())
            })?;
            let study = Self::finish(collector, &catalog.classes, logs, &source)?;
            Ok(Self { scopes: scope_advice(logs, runs)?, ..study })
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
        let text = source.path.as_deref().map(read_text_to_edit).transpose()?.unwrap_or_default();
        let draft = PolicyDraft::new(&text, source.policy.clone())
            .with_context(|| format!("cannot read {}", source.name()))?;
        Ok(Self { evidence: collector.finish(), draft, scopes: Vec::new() })
    }

    pub fn explain(&self, only: Option<&Wildcard>) -> CauseReport {
        explain(&self.evidence, &self.draft, only)
    }

    pub fn scopes(&self, only: Option<&Wildcard>) -> &[ScopeAdvice] {
        if is_selected(RUN, only) { &self.scopes } else { &[] }
    }

    pub fn plan(&self, only: Option<&Wildcard>) -> Plan {
        plan(&self.evidence, &self.draft, only)
    }
}

/// For each task whose runs would be refused, what its scope lacks. It takes the rows of open divergences.
fn scope_advice(logs: &Logs, runs: BTreeMap<String, Vec<RowPlace>>) -> Result<Vec<ScopeAdvice>> {
    #[derive(Deserialize)]
    struct Inputs {
        needs: Grants,
    }
    let mut advice = Vec::new();
    for (binding, places) in runs {
        let mut needs = Vec::new();
        for place in places {
            let inputs = logs.details(place)?.facts;
            needs.extend(inputs.and_then(|json| serde_json::from_str::<Inputs>(json.get()).ok()));
        }
        let add = Grants::merged(needs.into_iter().map(|inputs| inputs.needs));
        if add != Grants::default() {
            advice.push(ScopeAdvice { binding, flags: add.flags(), warnings: add.warnings(), add });
        }
    }
    Ok(advice)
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
        let (mut report, history) =
            super::judge(&source, logs, only, now, |divergence| collector.add_divergence(divergence))?;
        let mut causes = Study::finish(collector, &history.classes, logs, &source)?.explain(only);
        // This report is passed around, so it holds no recorded values.
        causes.unexplained.iter_mut().for_each(|rest| rest.pair = None);
        report.explain(causes);
        Ok(report)
    })
}
