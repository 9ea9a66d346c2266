//! What happens before a supervised command and after it, in both modes.

use std::io::IsTerminal;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use serde_json::json;

use super::Request;
use super::declared::{Declared, root};
use super::lock::IndexLock;
use super::report::{Destination, Refusal, Report, Used, Verdict};
use crate::assessment::boundary::{Boundary, BoundaryState};
use crate::cli::messages;
use crate::clock::Clock;
use crate::git::history::History;
use crate::model::legacy::Legacy;
use crate::model::text::{count, quoted};
use crate::ops::audit::{Audit, Baseline, Extent, Ours, Purpose};
use crate::ops::boundary_log::{Judged, PATIENCE, log};
use crate::policy::Policy;
use crate::policy::surface::RUN;
use crate::process::supervise::{Ended, Limits};

/// How many lines about paths go to standard error. The report has them all.
const LISTED: usize = 20;

pub(super) struct Run {
    enforce: bool,
    binding: String,
    declared: Declared,
    /// Why enforcement does not start it, with a line for each fault.
    refusal: Option<(Refusal, Vec<String>)>,
    baseline: Option<Baseline>,
    index_lock: Option<IndexLock>,
    /// Found beforehand, as the command may edit the policy.
    log: Result<(PathBuf, Policy)>,
    /// The folder around the log's own. If the command removes it, logging must not bring it back.
    log_home: Option<PathBuf>,
    report: Option<Destination>,
}

impl Run {
    pub fn prepare(request: &Request<'_>, enforce: bool) -> Self {
        let (declared, faults) = match (request.declare)() {
            Ok(declared) => {
                let faults = declared.manifest.as_ref().map(|checked| checked.faults.clone());
                (declared, faults.unwrap_or_default())
            }
            Err(error) => (Declared::default(), vec![format!("{error:#}")]),
        };
        let history = History::open(&request.repo).ok();
        let branch = || history.as_ref()?.branch();
        let binding = request.binding.clone().or_else(|| declared.task_id.clone()).or_else(branch);
        let log_path = log_path(request);
        let streams = stream_files();
        let files: Vec<_> = request.report.iter().chain(&streams).map(PathBuf::as_path).collect();
        let take = || {
            let ours = Ours { log: log_path.as_deref().ok(), files: &files };
            let purpose = if enforce { Purpose::Rollback } else { Purpose::Audit };
            Baseline::take(&request.repo, &declared.scope, ours, purpose)
        };
        let (baseline, refusal) = match faults.is_empty().then(take) {
            None => (None, Some((Refusal::Preflight, faults))),
            Some(Err(error)) => (None, Some((Refusal::Preflight, vec![format!("{error:#}")]))),
            Some(Ok(baseline)) => {
                let dirt = declared.manifest.as_ref().and_then(|_| dirt(&baseline.dirty()));
                (Some(baseline), dirt.map(|why| (Refusal::DirtyWorktree, vec![why])))
            }
        };
        let run = Self {
            enforce,
            binding: binding.unwrap_or_else(|| RUN.to_owned()),
            declared,
            refusal,
            baseline,
            index_lock: history.as_ref().filter(|_| enforce).and_then(IndexLock::if_free),
            log_home: log_path
                .iter()
                .filter_map(|path| path.parent()?.parent())
                .find(|home| home.is_dir())
                .map(Into::into),
            log: log_path.and_then(|path| Ok((path, request.context.policy()?.policy))),
            report: request.report.as_deref().map(Destination::new),
        };
        if run.speaks() {
            run.declared.manifest.iter().flat_map(|checked| &checked.warnings).for_each(messages::warn);
        }
        run
    }

    pub fn may_not_start(&self) -> bool {
        self.refusal.is_some()
    }

    pub fn limits(&self) -> Limits {
        let manifest = self.declared.manifest.as_ref().filter(|checked| checked.faults.is_empty());
        manifest.map_or_else(Limits::default, |checked| Limits {
            wall: checked.manifest.max_execution_seconds.map(Duration::from_secs),
            cpu: checked.manifest.max_cpu_seconds.map(Duration::from_secs),
            memory_bytes: checked.manifest.max_memory_mb.map(|mebibytes| mebibytes.saturating_mul(1 << 20)),
        })
    }

    /// Audits, rolls back if enforcing, reports and logs. `ended` is `None` if the command never started.
    /// Gives whether enforcement lets the command's status stand.
    pub fn conclude(&self, ended: Option<&Ended>) -> bool {
        let audit = self.baseline.as_ref().filter(|_| ended.is_some()).map(|baseline| self.audit(baseline));
        let boundary = match &audit {
            Some(Ok(audit)) if ended.is_some_and(|ended| ended.survived) => audit
                .boundary
                .clone()
                .doubted("one of its processes could not be killed, and may still write"),
            Some(Ok(audit)) => audit.boundary.clone(),
            Some(Err(error)) => {
                messages::failed(error);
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
            lock.clear(refusal.is_some() && !ended.survived);
        }
        let extent = self.extent(refusal, &boundary, ended);
        let rolled_back =
            audit.as_ref().zip(extent).filter(|_| self.enforce).map(|(audit, it)| audit.roll_back(it));

        let report = Report {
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
            build_outputs_touched: &boundary.build_outputs,
            boundary: Verdict { boundary: &boundary, rolled_back: rolled_back.unwrap_or_default() },
        };
        self.say(&report, audit.as_ref());
        let written = self.report.as_ref().map_or(Ok(()), |destination| destination.write(&report));
        // A command that is not there says nothing about enforcement.
        if report.started || refusal.is_some() {
            self.record(&report, audit.as_ref()).unwrap_or_else(messages::failed);
        }
        written.map_err(messages::failed).is_ok() && report.allowed
    }

    fn audit<'a>(&self, baseline: &'a Baseline) -> Result<Audit<'a>> {
        let mut audit = baseline.audit()?;
        if let Some(checked) = &self.declared.manifest {
            checked.manifest.guard_workflows(&mut audit.boundary);
        }
        Ok(audit)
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
    fn extent(&self, refusal: Option<Refusal>, boundary: &Boundary, ended: Option<&Ended>) -> Option<Extent> {
        Some(match refusal {
            // The other members of a group may have built what is there.
            Some(_) if self.declared.is_group => Extent::Tree,
            Some(_) => Extent::TreeAndOutputs,
            None if boundary.state != BoundaryState::Breach => return None,
            None if self.declared.manifest.is_some() && !ended?.interrupted => Extent::Tree,
            None => Extent::Breaches,
        })
    }

    /// Where standard error is captured it is part of the command's output, so the shadow adds only failures.
    fn speaks(&self) -> bool {
        self.enforce || std::io::stderr().is_terminal()
    }

    fn say(&self, report: &Report<'_>, audit: Option<&Audit<'_>>) {
        if !self.enforce && report.refusal == Some(Refusal::Preflight) {
            return report.reasons.iter().for_each(messages::failed);
        }
        if report.allowed || !self.speaks() || !(report.started || report.refusal.is_some()) {
            return;
        }
        let say = if self.enforce { messages::error } else { messages::warn };
        let Verdict { boundary, rolled_back } = &report.boundary;
        let breaches = boundary.breaches.iter().map(|breach| breach.message.clone());
        let doubt = boundary.unknown_because.clone().filter(|_| report.started);
        abridged(report.reasons.iter().cloned().chain(breaches).chain(doubt).collect())
            .into_iter()
            .for_each(say);
        audit.into_iter().for_each(Audit::warn);
        abridged(rolled_back.lines()).into_iter().for_each(messages::note);
        if !self.enforce {
            messages::note("assess only watched; with --enforce this run would have been refused");
        }
    }

    fn record(&self, report: &Report<'_>, audit: Option<&Audit<'_>>) -> Result<()> {
        let (path, policy) =
            self.log.as_ref().map_err(|error| anyhow!("the run was not logged: {error:#}"))?;
        let is_gone = self.log_home.as_ref().is_some_and(|home| !home.is_dir());
        ensure!(!is_gone, "the run was not logged: the command removed the folder of {}", path.display());
        let mut inputs = audit.map_or_else(|| json!({}), Audit::evidence);
        inputs["run"] = json!({
            "mode": report.mode,
            "exit_code": report.exit_code,
            "signal": report.signal,
            "used": report.used,
            "limits_passed": report.limits_passed,
        });
        let judged = Judged {
            binding: &self.binding,
            surface: RUN,
            old: Some(Legacy::new("pass")),
            boundary: report.boundary.boundary,
            refusal: report.refusal.map(Refusal::as_str),
            inputs,
        };
        log(path, PATIENCE, policy, Clock::default().now(), &judged)
    }
}

/// Outside a repository the default log would be a new file among the command's own.
fn log_path(request: &Request<'_>) -> Result<PathBuf> {
    let path = request.context.log_path()?;
    let is_stray = path.parent() == Some(&request.repo) && root(&request.repo).is_err();
    ensure!(!is_stray, "there is no repository to keep the log in; name one with --db");
    Ok(path)
}

/// The files that standard output and error go to. The caller chose them, as it chose the report.
fn stream_files() -> Vec<PathBuf> {
    let targets = ["/proc/self/fd/1", "/proc/self/fd/2"].map(std::fs::read_link);
    targets.into_iter().flatten().filter(|target| target.is_absolute() && target.is_file()).collect()
}

fn dirt(paths: &[String]) -> Option<String> {
    let first = quoted(paths.first()?);
    Some(format!(
        "the worktree is dirty, with {} such as {first}; commit, stash or ignore what is there",
        count(paths.len(), "uncommitted path")
    ))
}

/// The last line stays, as it names the rescue folder.
fn abridged(mut lines: Vec<String>) -> Vec<String> {
    if let more @ 2.. = lines.len().saturating_sub(LISTED + 1) {
        lines.splice(LISTED..LISTED + more, [format!("and {more} more; --report lists them all")]);
    }
    lines
}
