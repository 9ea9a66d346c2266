use anyhow::Result;

use super::Exit;
use super::args::Now;
use super::divergences::SCREENFUL;
use crate::cli::render::out::Out;
use crate::cli::render::screen::{Screen, Tone, minute};
use crate::cli::render::{divergences, explain};
use crate::model::glob::Wildcard;
use crate::model::text::quoted;
use crate::ops::context::Context;
use crate::ops::query;
use crate::store::query::Filter;

/// Explain a binding's latest assessment, and list its divergences
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  assess show ENG-42")]
pub(super) struct Args {
    /// The binding's id
    binding: String,
    #[command(flatten)]
    now: Now,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

/// The assessment's own keys, as `eval` prints them, with its time and divergences beside them.
#[derive(serde::Serialize)]
struct Shown<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    binding: Option<&'a str>,
    #[serde(flatten)]
    assessment: Option<&'a crate::Assessment>,
    observed_at: Option<crate::Time>,
    divergences: &'a [query::Row],
}

impl Args {
    pub fn run(self, context: &Context, out: &mut Out) -> Result<Exit> {
        let mut logs = context.open_logs()?;
        let binding = Wildcard::escape(&self.binding).parse().map_err(anyhow::Error::msg)?;
        let rows = query::divergences(
            &mut logs,
            &Filter { binding: Some(binding), surface: None, inputs: self.json },
            self.now.time(),
        )?;
        let stored = logs
            .iter_mut()
            .filter_map(|log| log.assessment(&self.binding).transpose())
            .collect::<Result<Vec<_>>>()?;
        anyhow::ensure!(
            !(stored.is_empty() && rows.is_empty()),
            "the log has no binding {}; it may have been pruned, and `assess divergences` lists those that diverge",
            quoted(&self.binding)
        );
        let (observed_at, assessment) = stored.into_iter().flatten().max_by_key(|(at, _)| *at).unzip();
        if self.json {
            let binding = assessment.is_none().then_some(self.binding.as_str());
            out.json(&Shown { binding, assessment: assessment.as_ref(), observed_at, divergences: &rows })?;
            return Ok(Exit::Yes);
        }

        let screen = Screen::detect();
        let name = screen.paint(&self.binding, Tone::Strong);
        match observed_at.zip(assessment) {
            Some((at, assessment)) => out.line(format_args!(
                "{name}, as of {} UTC\n\n{}\n",
                minute(at),
                explain::assessment(screen, &assessment)
            ))?,
            None => out.line(format_args!("{name} has no assessment, only comparisons\n"))?,
        }
        match rows.len() {
            0 => out.line("no divergences")?,
            all => out.line(divergences::rows(screen, &rows[..all.min(SCREENFUL)]))?,
        }
        if rows.len() > SCREENFUL {
            out.line(format_args!("showing {SCREENFUL} of {}; see the rest with --json", rows.len()))?;
        }
        Ok(Exit::Yes)
    }
}
