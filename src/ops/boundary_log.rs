//! Logging a boundary that was judged on a real repository: by an audit, the pre-push hook or a run.

use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Result, anyhow};
use compact_str::format_compact;

use crate::assessment::boundary::{Boundary, BoundaryState};
use crate::assessment::traits;
use crate::clock::Clock;
use crate::compare::evidence::Loss;
use crate::compare::surfaces::{NewAnswer, compare};
use crate::compare::{Origin, Outcome};
use crate::model::legacy::Legacy;
use crate::model::text::Id;
use crate::model::time::Time;
use crate::model::traits::Traits;
use crate::ops::context::Context;
use crate::panic_guard::{self, lock};
use crate::policy::Policy;
use crate::store::append::{AppendSettings, Totals};
use crate::store::batch::{Addition, Batch};
use crate::store::observations::{Evidence, Observation, Observations, Source};
use crate::store::{Log, notes_folder};

/// How long a push or a run waits for a locked log: someone is waiting for it in turn.
pub(crate) const LOCK_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct JudgedBoundary<'a> {
    pub binding: &'a str,
    pub surface: &'a str,
    /// The binding is a task that runs again and again. Each run that agrees then counts as a binding of its own.
    pub recurs: bool,
    /// Without a legacy answer, only the assessment is stored.
    pub old: Option<Legacy>,
    pub boundary: &'a Boundary,
    /// A reason that is none of the boundary's causes, such as a limit passed. It makes the answer `breach:REASON`.
    pub refusal: Option<&'a str>,
    /// Kept with a divergence: ids, shas, codes, paths and numbers, never free text.
    pub inputs: serde_json::Value,
}

/// Logs the verdicts in one transaction. Those that it cannot log, even for want of a `policy`, are counted as lost.
/// `lock_timeout` is how long the caller can afford to wait for a locked log.
pub(crate) fn log(
    path: &Path,
    lock_timeout: Duration,
    policy: Result<Policy>,
    at: Time,
    verdicts: &[JudgedBoundary<'_>],
) -> Result<()> {
    let mut lost = verdicts.len();
    let write = || {
        // Logging under the defaults instead could prune what the real policy keeps.
        let policy = policy?;
        let (mut batch, mut refused) = (Batch::default(), Vec::new());
        for judged in verdicts {
            match observations(judged, &policy, at) {
                Ok(observations) => batch.add(Addition::Observations(observations)),
                Err(error) => refused.push(error),
            }
        }
        if !batch.is_empty() {
            let settings = AppendSettings::new(&policy, Clock(Some(at)));
            let mut log = Log::create(path, lock_timeout, &policy)?;
            log.append(&batch, std::iter::empty(), || true, &settings, &mut Totals::default())?;
        }
        lost = refused.len();
        refused.pop().map_or(Ok(()), Err)
    };
    write().inspect_err(|_| {
        let path = path.to_owned();
        note_losses(move || Some(path), lost);
    })
}

fn observations(judged: &JudgedBoundary<'_>, policy: &Policy, at: Time) -> Result<Observations> {
    let id = Id::new(judged.binding).map_err(|why| anyhow!("the binding's id {why}"))?;
    let surface = policy.recorded_surface(judged.surface);
    let refused = judged.refusal.map(|_| Boundary::empty(BoundaryState::Breach));
    let new = NewAnswer::of_boundary(refused.as_ref().unwrap_or(judged.boundary));

    let comparison = judged.old.as_ref().filter(|_| !surface.rules.retired).map(|old| {
        let mut comparison = compare(&surface, Origin::Repository, old, new);
        comparison.new.extend(judged.refusal.into_iter().flat_map(|reason| [":", reason]));
        comparison
    });
    let mut traits = Traits::default();
    traits::add_boundary(&mut traits, judged.boundary);
    let breaches = judged.boundary.breaches.iter().map(|breach| &breach.path);
    traits.add_paths(breaches.chain(&judged.boundary.touched).map(String::as_str));
    if judged.boundary.state == BoundaryState::Unknown {
        traits.doubt("path");
    }
    let evidence = Evidence {
        traits: traits.into(),
        facts: Some(judged.inputs.to_string().into()),
        ..Evidence::default()
    };
    let source = Source::Repository(Box::new(judged.boundary.clone()));

    let mut observations = Observations::default();
    let mut observation =
        Observation { binding: id.0, at, source, comparison, evidence: Some(evidence.into()) };
    if judged.recurs && observation.comparison.iter().any(|comparison| comparison.outcome == Outcome::Agreed)
    {
        observations.push(Observation {
            binding: format_compact!("{}@{at}", observation.binding),
            at,
            source: Source::Repository(Box::new(judged.boundary.clone())),
            comparison: observation.comparison.take(),
            evidence: observation.evidence.take(),
        });
    }
    observations.push(observation);
    Ok(observations)
}

/// Counts verdicts that did not reach the log against readiness. The log need not exist: it may be one of many
/// that are read together.
fn note_losses(find_log: impl FnOnce() -> Option<PathBuf> + Send + 'static, verdicts: usize) {
    panic_guard::wait_at_most(LOCK_TIMEOUT, move || {
        if let Some(log) = find_log() {
            Log::note_loss(&log, Loss::Repository, verdicts as u64);
        }
    });
}

/// The file that notes one lost verdict, for another process to make.
pub(crate) fn loss_note(log: &Path) -> Option<PathBuf> {
    let name = format!("{}-1-{:x}", Loss::Repository.as_str(), RandomState::new().hash_one(0));
    std::path::absolute(notes_folder(log).join(name)).ok()
}

/// A verdict that the shadow may fail to reach, by an error, a panic or a hang. Enforcement would refuse there.
pub(crate) struct AwaitedVerdict {
    /// Where its log may be, the likeliest first. The log is looked for only if the verdict is lost.
    places: Mutex<Vec<Context>>,
}

impl AwaitedVerdict {
    /// It is for the log of the first of `folders` that has one, or else of the working folder.
    pub fn new<'a>(context: &Context, folders: impl IntoIterator<Item = &'a Path>) -> Self {
        let places = folders.into_iter().chain([Path::new(".")]).map(|folder| context.within(folder));
        Self { places: Mutex::new(places.collect()) }
    }

    /// For when its repository has been found, which a job may keep from being found again.
    pub fn expect_in(&self, context: &Context) {
        lock(&self.places).insert(0, context.clone());
    }

    pub fn note_lost(&self) {
        let places = lock(&self.places).clone();
        let log_of = |place: &Context| {
            place.first_log_path().ok().filter(|log| place.has_place_for_log() || log.is_file())
        };
        note_losses(move || places.iter().find_map(log_of), 1);
    }
}
