//! What a run's JSON report holds.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::fence::FenceReport;
use crate::assessment::boundary::Boundary;
use crate::de::words::words;
use crate::ops::audit::RolledBack;
use crate::process::supervise::{Limit, Usage};
use crate::task::manifest::LIMITS;

words! {
    /// Why enforcement refuses a run, other than for what it wrote.
    pub(crate) enum Refusal {
        Preflight = "preflight",
        DirtyWorktree = "dirty_worktree",
        WallLimit = "wall_limit",
        CpuLimit = "cpu_limit",
        MemoryLimit = "memory_limit",
        Crash = "crash",
    }
}

impl From<Limit> for Refusal {
    fn from(limit: Limit) -> Self {
        match limit {
            Limit::Wall => Self::WallLimit,
            Limit::Cpu => Self::CpuLimit,
            Limit::Memory => Self::MemoryLimit,
        }
    }
}

impl Refusal {
    pub fn manifest_key(self) -> Option<&'static str> {
        let [wall, cpu, memory] = LIMITS;
        match self {
            Self::WallLimit => Some(wall),
            Self::CpuLimit => Some(cpu),
            Self::MemoryLimit => Some(memory),
            Self::Preflight | Self::DirtyWorktree | Self::Crash => None,
        }
    }
}

#[derive(Serialize)]
pub(crate) struct RunReport<'a> {
    pub mode: &'static str,
    pub binding: &'a str,
    /// Whether enforcement passes the command's status on, or would have.
    pub allowed: bool,
    pub refusal: Option<Refusal>,
    /// The refusal in words.
    pub reasons: Vec<String>,
    pub started: bool,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub interrupted: bool,
    pub used: Used,
    pub limits_passed: Vec<&'static str>,
    pub inputs: BTreeMap<String, String>,
    /// Ignored files that a rollback could not have restored, in words.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub not_kept: &'a [String],
    /// Under `--confine`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confinement: Option<&'a FenceReport>,
    pub build_outputs_touched: Vec<String>,
    pub boundary: BoundaryReport,
}

/// As `boundary audit --rollback --json` prints it.
#[derive(Serialize)]
pub(crate) struct BoundaryReport {
    #[serde(flatten)]
    pub boundary: Boundary,
    #[serde(flatten)]
    pub rolled_back: RolledBack,
}

#[derive(Serialize)]
pub(crate) struct Used {
    wall_seconds: f64,
    cpu_seconds: f64,
    memory_mb: u64,
}

impl From<Usage> for Used {
    fn from(usage: Usage) -> Self {
        Self {
            wall_seconds: usage.wall.as_millis() as f64 / 1000.0,
            cpu_seconds: usage.cpu.as_millis() as f64 / 1000.0,
            memory_mb: usage.memory_bytes.div_ceil(1 << 20),
        }
    }
}

impl fmt::Display for Used {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.2} s, {:.2} s of CPU and {} MiB", self.wall_seconds, self.cpu_seconds, self.memory_mb)
    }
}
