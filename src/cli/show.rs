use std::ops::ControlFlow;

use anyhow::Result;

use super::Exit;
use super::args::Now;
use super::listing::SCREENFUL;
use super::render::out::Out;
use super::render::screen::{Screen, Tone, minute};
use super::render::{boundary, divergences, explain};
use crate::assessment::Assessment;
use crate::assessment::boundary::Boundary;
use crate::model::text::quoted;
use crate::model::time::Time;
use crate::ops::context::Context;
use crate::ops::query::divergences::{DivergenceQuery, ListedDivergence};

/// Explain a binding's latest assessment, and each of its divergences
///
/// --json prints the assessment, with observed_at and divergences.
#[derive(clap::Args)]
#[command(
    verbatim_doc_comment,
    after_help = "\
Example:
  assess show ENG-42"
)]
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
    assessment: Option<&'a Assessment>,
    /// Of a binding that was only audited.
    #[serde(skip_serializing_if = "Option::is_none")]
    boundary: Option<&'a Boundary>,
    observed_at: Option<Time>,
    divergences: &'a [ListedDivergence],
}

impl Args {
    pub fn run(self, context: &Context, out: &mut Out) -> Result<Exit> {
        let logs = context.open_logs()?;
        let (catalog, mut rows) = (logs.catalog()?, Vec::new());
        DivergenceQuery::of_binding(&self.binding)?.each(&logs, &catalog, self.now.time(), |divergence| {
            rows.push(ListedDivergence::whole(divergence, &logs, &catalog)?);
            Ok(ControlFlow::Continue(()))
        })?;
        let stored = logs.binding(&self.binding)?;
        anyhow::ensure!(
            stored.is_some() || !rows.is_empty(),
            "the log has no binding {}; it may have been pruned, and `assess bindings` lists those that it has",
            quoted(&self.binding)
        );
        let boundary = stored.as_ref().and_then(|stored| stored.boundary());
        let state = stored.as_ref().and_then(|stored| stored.assessed.as_ref());
        let assessment = state.zip(boundary).map(|(state, (_, boundary))| Assessment {
            boundary: boundary.clone(),
            ..state.assessment.clone()
        });
        let observed_at = state.map(|state| state.at).or(boundary.map(|(at, _)| at));
        let only_boundary = boundary.map(|(_, boundary)| boundary).filter(|_| assessment.is_none());
        if self.json {
            let binding = assessment.is_none().then_some(self.binding.as_str());
            out.json(&Shown {
                binding,
                assessment: assessment.as_ref(),
                boundary: only_boundary,
                observed_at,
                divergences: &rows,
            })?;
            return Ok(Exit::Yes);
        }

        let screen = Screen::detect();
        let name = screen.paint(&self.binding, Tone::Strong);
        let explained = assessment
            .map(|it| explain::assessment(screen, &it))
            .or(only_boundary.map(|it| boundary::alone(screen, it)));
        match observed_at.zip(explained) {
            Some((at, explained)) => {
                out.line(format_args!("{name}, as of {} UTC\n\n{explained}\n", minute(at)))?
            }
            None => out.line(format_args!(
                "{name} has only comparisons: it was never assessed, or that was pruned\n"
            ))?,
        }
        let (shown, policy) = (&rows[..rows.len().min(SCREENFUL)], context.policy_or_default());
        out.line(if shown.is_empty() {
            "no divergences".to_owned()
        } else {
            divergences::rows(screen, shown)
        })?;
        if rows.len() > SCREENFUL {
            out.line(format_args!("showing {SCREENFUL} of {}; see the rest with --json", rows.len()))?;
        }
        for row in shown {
            // The assessment above already explains a divergence of the same time.
            let is_current = state.is_some_and(|state| state.at == row.seen.last_seen);
            let then = row.assessment(&policy).filter(|_| !is_current);
            let sentences =
                then.map(|(answer, assessment)| explain::answer(answer, &assessment)).unwrap_or_default();
            out.line(format_args!("\n{}", divergences::explained(screen, row, sentences)))?;
        }
        Ok(Exit::Yes)
    }
}
