use std::path::PathBuf;

use anyhow::Result;

use super::Exit;
use crate::cli::messages;
use crate::cli::render::out::Out;
use crate::model::text::{count, printable};
use crate::ops::run::preflight;

const EXAMPLE: &str = "\
Example:
  assess manifest check tasks/refresh-prices.json";

/// Check a task manifest, which gives a run its scope and limits
#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Check a manifest as `run` does before it starts: its shape, its paths and its signature
    ///
    /// The signature is read from FILE.sig, and the trusted public keys from $ASSESS_TRUSTED_KEYS.
    /// Exits 1 if the manifest is refused.
    #[command(after_help = EXAMPLE)]
    Check {
        /// The manifest
        file: PathBuf,
        /// The repository that its paths are in
        #[arg(long, value_name = "DIR", default_value = ".")]
        repo: PathBuf,
    },
}

impl Args {
    pub fn run(self, out: &mut Out) -> Result<Exit> {
        let Command::Check { file, repo } = self.command;
        let checked = preflight::manifest(&file, &repo)?;
        checked.warnings.iter().for_each(messages::warn);
        checked.faults.iter().for_each(messages::error);
        if let Some(manifest) = checked.manifest.filter(|_| checked.faults.is_empty()) {
            out.line(printable(&format!(
                "ok: {} is {}, reads {} and {}",
                manifest.task_id.0,
                if checked.signed { "signed" } else { "not signed" },
                count(checked.sums.len(), "file"),
                checked.scope,
            )))?;
            if !manifest.allowed_outside.is_empty() {
                out.line(printable(&format!("it may also write {}", manifest.allowed_outside.join(", "))))?;
            }
        }
        Ok(Exit::check(checked.faults.is_empty()))
    }
}
