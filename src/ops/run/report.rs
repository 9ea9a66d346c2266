//! What a run's JSON report holds, and writing it.

use std::collections::BTreeMap;
use std::fmt;
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::channel;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;

use crate::assessment::boundary::Boundary;
use crate::de::words::words;
use crate::ops::audit::RolledBack;
use crate::process::supervise::{Limit, Usage};

/// How long a pipe may take to find a reader, and to be read.
const READER_PATIENCE: Duration = Duration::from_secs(5);

words! {
    /// Why enforcement refuses a run, other than for what it wrote.
    pub(super) enum Refusal {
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
        match self {
            Self::WallLimit => Some("max_execution_seconds"),
            Self::CpuLimit => Some("max_cpu_seconds"),
            Self::MemoryLimit => Some("max_memory_mb"),
            Self::Preflight | Self::DirtyWorktree | Self::Crash => None,
        }
    }
}

#[derive(Serialize)]
pub(super) struct Report<'a> {
    pub mode: &'static str,
    pub binding: &'a str,
    /// Enforcement passes the command's status on, or would have.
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
    pub build_outputs_touched: &'a [String],
    pub boundary: Verdict<'a>,
}

/// As `boundary audit --rollback --json` prints it.
#[derive(Serialize)]
pub(super) struct Verdict<'a> {
    #[serde(flatten)]
    pub boundary: &'a Boundary,
    #[serde(flatten)]
    pub rolled_back: RolledBack,
}

#[derive(Serialize)]
pub(super) struct Used {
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

pub(super) struct Destination {
    path: PathBuf,
    /// A link, pipe or device that the user chose. Anything else is replaced whole,
    /// so a link that the command puts there leads nowhere.
    is_special: bool,
}

impl Destination {
    pub fn new(path: &Path) -> Self {
        Self {
            path: path.to_owned(),
            is_special: path.symlink_metadata().is_ok_and(|found| !found.is_file()),
        }
    }

    pub fn write(&self, report: &Report<'_>) -> Result<()> {
        let write = || {
            let text = serde_json::to_string_pretty(report)? + "\n";
            // Opened anew, a file behind one of these would lose the command's output.
            match self.path.to_str() {
                Some("-" | "/dev/stdout" | "/dev/fd/1") => return io::stdout().write_all(text.as_bytes()),
                Some("/dev/stderr" | "/dev/fd/2") => return io::stderr().write_all(text.as_bytes()),
                _ if self.is_special => return write_or_give_up(self.path.clone(), text),
                _ => {}
            }
            let path = std::path::absolute(&self.path)?;
            let folder = path.parent().unwrap_or(&path);
            fs::create_dir_all(folder)?;
            let mut file =
                tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o666)).tempfile_in(folder)?;
            file.write_all(text.as_bytes())?;
            file.persist(&path).map(drop).map_err(|failed| failed.error)
        };
        write().with_context(|| format!("cannot write the report {}", self.path.display()))
    }
}

/// A FIFO can block for ever, at a time when no signal ends us. The thread that waits ends with the process.
fn write_or_give_up(path: PathBuf, text: String) -> io::Result<()> {
    let (sender, written) = channel();
    std::thread::Builder::new().spawn(move || sender.send(fs::write(path, text)))?;
    written
        .recv_timeout(READER_PATIENCE)
        .map_err(|_| io::Error::other("nothing is reading it; start its reader first"))?
}
