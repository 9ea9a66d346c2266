use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};

use super::Exit;
use super::args::Now;
use crate::cli::render::out::Out;
use crate::cli::render::readiness::metrics;
use crate::disk::draft::Draft;
use crate::disk::path::folder_of;
use crate::input::log_files::refuse_a_log;
use crate::ops::context::Context;
use crate::ops::query;

/// Print readiness as Prometheus metrics
///
/// The gauges, with their labels:
///   assess_verdict{surface, verdict}     1 for the current verdict
///   assess_blocker{surface, blocker}     1 while it applies
///   assess_classes{surface, direction, status}
///   assess_comparisons{surface, outcome}
///   assess_bindings{answer, state}       bindings by their latest state
///   assess_duration_seconds{surface, side, percentile}
///                                        the median and 99th percentile of recorded timings
/// For each surface's clean run:
///   assess_clean_bindings, assess_clean_seconds, assess_waived_bindings, assess_undecided_bindings,
///   assess_lost_observations
/// For each log, or folder of logs:
///   assess_last_comparison_timestamp_seconds, assess_max_silence_seconds
#[derive(clap::Args)]
#[command(
    verbatim_doc_comment,
    after_help = "\
Example:
  assess metrics --out /var/lib/prometheus/node-exporter/assess.prom"
)]
pub(super) struct Args {
    /// Replace this file, in one step, instead of printing
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    now: Now,
}

impl Args {
    pub fn run(self, context: &Context, out: &mut Out) -> Result<Exit> {
        let logs = context.open_logs()?;
        let text =
            metrics::render(&query::readiness(context, &logs, None, self.now.time())?, &logs.states()?)?;
        match &self.out {
            Some(path) => replace(path, &text).with_context(|| format!("cannot write {}", path.display()))?,
            None => out.line(text.trim_end())?,
        }
        Ok(Exit::Yes)
    }
}

/// The collector runs as another user, and must never see half a file.
fn replace(path: &Path, text: &str) -> Result<()> {
    refuse_a_log(path)?;
    let draft = Draft::new(folder_of(path), 0o644, text.as_bytes())?;
    draft.file().set_permissions(Permissions::from_mode(0o644))?;
    Ok(draft.replace(path)?)
}
