//! Supervised runs: pre-flight, snapshot, run and audit. The two modes differ in what they do with the verdict.

pub(crate) mod declared;
pub(crate) mod fence;
mod lock;
mod log_place;
pub(crate) mod preflight;
pub(crate) mod report;
pub(crate) mod spec_file;
mod suggest;

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow};
use serde_json::json;

use self::declared::Declared;
use self::fence::Fence;
use self::lock::IndexLock;
use self::log_place::LogPlace;
use self::report::{BoundaryReport, Refusal, RunReport, Used};
use crate::assessment::boundary::{Boundary, BoundaryState};
use crate::clock::Clock;
use crate::diagnostics::Diagnostics;
use crate::disk::path::resolved;
use crate::git::checkout::Checkout;
use crate::git::history::RepoHistory;
use crate::model::legacy::Legacy;
use crate::model::text::{count, quoted};
use crate::ops::audit::{Audit, Baseline, Extent, Reserve, exclusions, temporary_backups};
use crate::ops::boundary_log::{JudgedBoundary, LOCK_TIMEOUT, log, loss_note};
use crate::ops::context::Context;
use crate::policy::Policy;
use crate::policy::surface::RUN;
use crate::process::supervise::{Ended, Limits, Standby};
use crate::task::manifest::Manifest;
use crate::worktree::Backups;

pub(crate) struct Request<'a> {
    pub repo: PathBuf,
    pub binding: Option<String>,
    pub report: Option<PathBuf>,
    /// The verdict is also to be reported to GitHub Actions.
    pub annotates: bool,
    /// Where to write the manifest that the run needs.
    pub suggest: Option<PathBuf>,
    /// To confine an enforced command: the places outside the repository that it may write.
    pub confine: Option<Vec<PathBuf>>,
    /// Within `repo`.
    pub context: &'a Context,
    /// Reads the scope. The run calls it, so that a failure is reported and logged as a refusal.
    pub declare: &'a dyn Fn() -> Result<Declared>,
}

pub(crate) struct SupervisedRun {
    pub enforce: bool,
    pub fence: Option<Fence>,
    diagnostics: Diagnostics,
    binding: String,
    /// The binding was not given, so other runs have the same one.
    recurs: bool,
    declared: Declared,
    /// Why enforcement does not start it, with a line for each fault.
    refusal: Option<(Refusal, Vec<String>)>,
    baseline: Option<Baseline>,
    reserve: Option<Reserve>,
    index_lock: Option<IndexLock>,
    log: Result<LogPlace>,
    /// Read beforehand, as the command may edit it.
    policy: Result<Policy>,
}

impl SupervisedRun {
    pub fn prepare(request: &Request<'_>, enforce: bool) -> Self {
        let (declared, faults) = match (request.declare)() {
            Ok(declared) => {
                let faults = declared.manifest.as_ref().map(|checked| checked.faults.clone());
                (declared, faults.unwrap_or_default())
            }
            Err(error) => (Declared::default(), vec![format!("{error:#}")]),
        };
        let history = RepoHistory::open(&request.repo).ok();
        let branch = || history.as_ref()?.branch();
        let binding = request.binding.clone().or_else(|| declared.task_id.clone()).or_else(branch);
        let policy = request.context.policy().map(|source| source.policy);
        let log_place = LogPlace::find(request.context, policy.as_ref().ok());
        let log = log_place.as_ref().ok().map(|place| &*place.path);
        // The caller chose the files that the streams go to, so they do not count as changes.
        let streams: Vec<_> = streams().filter(|target| target.is_file()).collect();
        let files: Vec<_> = request.report.iter().chain(&streams).map(PathBuf::as_path).collect();
        let take = || {
            let backups = if enforce { temporary_backups(log)? } else { Backups::default() };
            Baseline::take(
                Checkout::around(&request.repo)?,
                &declared.scope,
                exclusions(log, &files),
                backups,
            )
        };
        let (baseline, mut refusal) = match faults.is_empty().then(take) {
            None => (None, Some((Refusal::Preflight, faults))),
            Some(Err(error)) => (None, Some((Refusal::Preflight, vec![format!("{error:#}")]))),
            Some(Ok(baseline)) => {
                if enforce {
                    baseline.warn_of_not_kept(&request.context.diagnostics);
                }
                let why = declared.manifest.as_ref().and_then(|_| why_dirty(&baseline.dirty()));
                (Some(baseline), why.map(|why| (Refusal::DirtyWorktree, vec![why])))
            }
        };
        let outside = request.confine.as_ref().filter(|_| enforce && refusal.is_none());
        let fence = outside.map(|outside| Fence::new(&request.repo, &declared, outside)).transpose();
        let fence = fence.unwrap_or_else(|error| {
            refusal = Some((Refusal::Preflight, vec![format!("{error:#}")]));
            None
        });
        if let Some(baseline) = &baseline {
            baseline.set_awaits_audit(enforce);
        }
        Self {
            enforce,
            fence,
            diagnostics: request.context.diagnostics.clone(),
            binding: binding.unwrap_or_else(|| RUN.to_owned()),
            recurs: request.binding.is_none(),
            declared,
            refusal,
            reserve: baseline.as_ref().filter(|_| enforce).and_then(|it| it.reserve_room(log)),
            baseline,
            index_lock: history.as_ref().filter(|_| enforce).and_then(IndexLock::if_free),
            log: log_place,
            policy,
        }
    }

    pub fn warnings(&self) -> &[String] {
        &self.declared.warnings
    }

    pub fn may_not_start(&self) -> bool {
        self.refusal.is_some()
    }

    /// Whether it only watches a command that has no scope yet.
    pub fn is_only_learning(&self) -> bool {
        self.declared.is_blank
    }

    /// Whether it has a verdict to log and nowhere to log it, as after a mistyped `--repo`.
    pub fn lacks_its_log(&self) -> bool {
        self.log.is_err() && !self.is_only_learning()
    }

    /// The log need not exist yet.
    pub fn logs_to(&self, path: &Path) -> bool {
        self.log.as_ref().is_ok_and(|place| place.real == resolved(path))
    }

    /// It notes the verdict as lost, should we be killed.
    pub fn standby(&self) -> Standby {
        let log = self.log.as_ref().ok().filter(|_| !self.is_only_learning());
        Standby::new(log.and_then(|place| loss_note(&place.path)))
    }

    fn manifest(&self) -> Option<&Manifest> {
        self.declared.manifest.as_ref().filter(|checked| checked.faults.is_empty())?.manifest.as_ref()
    }

    pub fn limits(&self) -> Limits {
        self.manifest().map_or_else(Limits::default, |manifest| Limits {
            wall: Some(Duration::from_secs(manifest.max_execution_seconds)),
            cpu: manifest.max_cpu_seconds.map(Duration::from_secs),
            memory_bytes: manifest.max_memory_mb.map(|mebibytes| mebibytes.saturating_mul(1 << 20)),
        })
    }

    /// Audits, and rolls back if enforcing. `ended` is `None` if the command never started.
    pub fn conclude(&self, ended: Option<&Ended>) -> (RunReport<'_>, Option<Audit<'_>>) {
        if let Some(reserve) = &self.reserve {
            reserve.release();
        }
        if let Some(fence) = &self.fence {
            fence.remove_temporary();
        }
        if let Some(baseline) = self.baseline.as_ref().filter(|_| ended.is_none()) {
            baseline.set_awaits_audit(false);
        }
        let audit = self.baseline.as_ref().filter(|_| ended.is_some()).map(Baseline::audit);
        let boundary = match &audit {
            Some(Ok(audit)) if ended.is_some_and(|ended| ended.survived) => audit
                .boundary
                .clone()
                .doubted("one of its processes could not be killed, and may still write"),
            Some(Ok(audit)) => audit.boundary.clone(),
            Some(Err(error)) => {
                self.diagnostics.failed_while(self.enforce, error);
                Boundary::unknown("the worktree could not be audited")
            }
            None if ended.is_some() => Boundary::unknown("no snapshot was taken"),
            None => Boundary::unknown("the command did not start"),
        };
        let audit = audit.and_then(Result::ok);
        let passed: Vec<_> =
            ended.iter().flat_map(|ended| self.limits().passed(ended.usage)).map(Refusal::from).collect();
        let (refusal, reasons) = self.refusal.clone().or_else(|| self.stopped(ended?, &passed)).unzip();
        if let Some((lock, ended)) = self.index_lock.as_ref().zip(ended) {
            lock.clear(refusal.is_some() && !ended.survived, &self.diagnostics);
        }
        let extent = self.enforce.then(|| self.extent(refusal, &boundary, ended));
        let rolled_back =
            audit.as_ref().zip(extent).map(|(audit, it)| audit.roll_back(it, &self.diagnostics));

        let report = RunReport {
            mode: if self.enforce { "enforce" } else { "shadow" },
            binding: &self.binding,
            allowed: refusal.is_none() && boundary.state == BoundaryState::Pass,
            refusal,
            reasons: reasons.unwrap_or_default(),
            started: ended.is_some(),
            exit_code: ended.and_then(|ended| ended.status.code()),
            signal: ended.and_then(|ended| ended.status.signal()),
            interrupted: ended.is_some_and(|ended| ended.interrupted),
            used: Used::from(ended.map(|ended| ended.usage).unwrap_or_default()),
            limits_passed: passed.iter().filter_map(|limit| limit.manifest_key()).collect(),
            inputs: self.declared.manifest.as_ref().map(|checked| checked.sums.clone()).unwrap_or_default(),
            not_kept: self.baseline.as_ref().map_or(&[], Baseline::not_kept),
            confinement: self.fence.as_ref().map(|fence| &fence.terms),
            build_outputs_touched: boundary.build_outputs.clone(),
            boundary: BoundaryReport { boundary, rolled_back: rolled_back.unwrap_or_default() },
        };
        (report, audit)
    }

    /// A limit that was passed, or a crash.
    fn stopped(&self, ended: &Ended, passed: &[Refusal]) -> Option<(Refusal, Vec<String>)> {
        let Some(first) = passed.first() else {
            let why = format!("the command crashed, with {}", ended.status);
            return ended.crashed().then(|| (Refusal::Crash, vec![why]));
        };
        let keys = passed.iter().filter_map(|limit| limit.manifest_key());
        let used = Used::from(ended.usage);
        Some((*first, keys.map(|key| format!("the command passed its {key}, having used {used}")).collect()))
    }

    /// What enforcement rolls back.
    fn extent(&self, refusal: Option<Refusal>, boundary: &Boundary, ended: Option<&Ended>) -> Extent {
        let is_interrupted = ended.is_some_and(|ended| ended.interrupted);
        match refusal {
            // The other members of a group may have built what is there.
            Some(_) if self.declared.is_group => Extent::Tree,
            Some(_) => Extent::TreeAndOutputs,
            None if boundary.state != BoundaryState::Breach => Extent::Nothing,
            None if self.declared.manifest.is_some() && !is_interrupted => Extent::Tree,
            None => Extent::Breaches,
        }
    }

    pub fn record(
        &self,
        report: &RunReport<'_>,
        audit: Option<&Audit<'_>>,
        ended: Option<&Ended>,
    ) -> Result<()> {
        let log_place = self.log.as_ref();
        let saved = log_place.ok().and_then(|place| place.save_if_deleted(&self.diagnostics));
        // A command that could not be started says nothing about enforcement, and nor does one without a scope.
        if (!report.started && report.refusal.is_none()) || self.is_only_learning() {
            return Ok(());
        }
        let not_logged = |error: &anyhow::Error| anyhow!("the run was not logged: {error:#}");
        let path = log_place.map_err(not_logged)?.to_write(saved).map_err(|error| not_logged(&error))?;
        let mut inputs = audit.map_or_else(|| json!({}), Audit::evidence);
        inputs["run"] = json!({
            "mode": report.mode,
            "exit_code": report.exit_code,
            "signal": report.signal,
            "used": report.used,
            "limits_passed": report.limits_passed,
        });
        if let Some((audit, ended)) = audit.zip(ended).filter(|_| !report.allowed)
            && let Ok(needs) = self.needs(audit, ended.usage)
        {
            inputs["needs"] = json!(needs);
        }
        let judged = JudgedBoundary {
            binding: &self.binding,
            surface: RUN,
            recurs: self.recurs,
            old: Some(Legacy::new("pass")),
            boundary: &report.boundary.boundary,
            refusal: report.refusal.map(Refusal::as_str),
            inputs,
        };
        let policy = self.policy.as_ref().cloned().map_err(not_logged);
        log(&path, LOCK_TIMEOUT, policy, Clock::default().now(), &[judged])
    }
}

/// The files, named pipes and terminals that standard output and error go to.
fn streams() -> impl Iterator<Item = PathBuf> {
    let targets = ["/proc/self/fd/1", "/proc/self/fd/2"].map(std::fs::read_link);
    targets.into_iter().flatten().filter(|target| target.is_absolute() && target.exists())
}

fn why_dirty(paths: &[String]) -> Option<String> {
    let first = quoted(paths.first()?);
    Some(format!(
        "the worktree is dirty, with {} such as {first}; commit, stash or ignore what is there",
        count(paths.len(), "uncommitted path")
    ))
}
