//! Logging a boundary that was judged on a real repository: by an audit, the pre-push hook or a run.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, anyhow};

use crate::assessment::assess;
use crate::assessment::boundary::{Boundary, BoundaryState};
use crate::compare::Origin;
use crate::compare::surfaces::{NewAnswer, compare};
use crate::model::facts::Facts;
use crate::model::legacy::Legacy;
use crate::model::text::Id;
use crate::model::time::Time;
use crate::policy::Policy;
use crate::store::Log;
use crate::store::append::Totals;
use crate::store::batch::{Batch, Observation, Subject};

/// How long a push or a run waits for a locked log: someone is waiting for it in turn.
pub(crate) const LOCK_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Judged<'a> {
    pub binding: &'a str,
    pub surface: &'a str,
    /// Without a legacy answer, only the assessment is stored.
    pub old: Option<Legacy>,
    pub boundary: &'a Boundary,
    /// A reason that is none of the boundary's causes, such as a limit passed. It makes the answer `breach:REASON`.
    pub refusal: Option<&'a str>,
    /// Kept with a divergence: ids, shas, codes, paths and numbers, never free text.
    pub inputs: serde_json::Value,
}

/// `lock_timeout` is how long the caller can afford to wait for a locked log.
pub(crate) fn log(
    path: &Path,
    lock_timeout: Duration,
    policy: &Policy,
    at: Time,
    judged: &Judged<'_>,
) -> Result<()> {
    let id = Id::new(judged.binding.into()).map_err(|why| anyhow!("the binding's id {why}"))?;
    let surface = policy.recorded_surface(judged.surface);
    let refused = judged.refusal.map(|_| Boundary::empty(BoundaryState::Breach));
    let new = NewAnswer::of_boundary(refused.as_ref().unwrap_or(judged.boundary));

    let mut comparisons = smallvec::SmallVec::new();
    if let Some((old, new)) = judged.old.as_ref().zip(new).filter(|_| !surface.rules.retired) {
        let mut comparison = compare(&surface, Origin::Repository, old, new);
        comparison.new.extend(judged.refusal.into_iter().flat_map(|reason| [":", reason]));
        comparisons.push(comparison);
    }
    let mut assessment = assess(&Facts { id, ..Facts::default() }, policy, at);
    assessment.boundary = judged.boundary.clone();
    let subject = Subject::Boundary(Box::new(assessment));
    let inputs = Some(judged.inputs.to_string().into());

    let mut batch = Batch::default();
    batch.add(Observation { binding: judged.binding.into(), at, subject, comparisons, inputs });
    let retention = || Some(&policy.file.retention);
    Log::create(path, lock_timeout)?.append(&batch, std::iter::empty(), retention, &mut Totals::default())
}
