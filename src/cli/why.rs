use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use serde::Serialize;

use super::Exit;
use super::args::Now;
use crate::cli::render::out::Out;
use crate::cli::render::screen::Screen;
use crate::cli::render::why;
use crate::disk::path::folder_of;
use crate::model::glob::Wildcard;
use crate::ops::context::Context;
use crate::ops::query::why::Study;
use crate::readiness::cause::CauseReport;
use crate::why::learn::ScopeAdvice;
use crate::why::plan::Plan;

/// Name the causes of the open divergences, each with a policy fix and a waiver
///
/// A fix's counts cover every surface, even with --surface. "Partly fixes" counts the divergences
/// that would need another edit too. With --write, a divergence counts as fixed by the last edit
/// that it needs, and an edit that fixes 0 keeps the others from breaking something.
///
/// In a large log it studies a sample of 20,000 divergences and 30,000 agreements, which keeps small
/// classes whole. A cause then has "about" so many bindings, and a fix's counts are "in a sample".
/// `assess readiness` samples 1,000 and 3,000.
///
/// --json prints the lists causes and unexplained. An item of either has:
///   surface, old, new, direction  the group of divergences
///   differs, change               the group's JSON pointer, as a list, and the kind of change
///   bindings, of                  how many of the group's bindings it concerns, and of how many
///   estimated, examples           whether that count is an estimate, and three of the bindings
/// A cause also has:
///   basis         what marks its bindings:
///                   traits          up to three traits, present or absent
///                   fix             no trait, but one edit makes them agree
///                   answer          a worker or liveness state that the old check never agrees with
///                   word            an old word that `means` lacks
///                   form, rounding  values that differ only in order, case, spacing, the spelling
///                                   of a time, or rounding
///                   always          random ids or times that differ in nine of ten comparisons
///   when, unless  its traits
///   tested        whether it was tested against chance
///   agreeing      the count of agreeing bindings that have it too, of those it was set against
///   waiver        the command, or null. The bases fix and word have none, as it would cover too much
///   fix           toml, fixed, partly_fixed, broken, undecided, sampled and looser; or null
/// What is unexplained also has:
///   because       no_trait              send tags with whatever else the old check reads
///                 too_few, none_agreed  let it run longer, or read an example with `assess show`
///                 always                it nearly always differs: fix the new code, or send old_again
///                 steady                the same, and old_again showed no noise: fix the new code
///                 same_pair             all have the same two values: fix the new code, or waive it
///                 already_fixed         they agree under this policy: put it live and resolve them
///                 pruned                wait for fresh rows, and raise max_age or max_rows
///                 overflow              fix and resolve the surface's other classes
///   brief         how many of them agreed when they were next seen
///   pair          for always, steady and same_pair, an old and a new value as JSON text, or null
/// With --write, written has the edits, each like a fix, and their total counts. For refused runs,
/// scopes has each task's binding, the manifest keys to add, the same as flags, and any warnings.
#[derive(clap::Args)]
#[command(
    verbatim_doc_comment,
    after_help = "\
Examples:
  assess why
  assess why --surface gate --write proposed.toml"
)]
pub(super) struct Args {
    /// Only these surfaces; * and ? are wildcards
    #[arg(long, value_name = "GLOB", value_parser = Wildcard::lower_case)]
    surface: Option<Wildcard>,
    /// Write the policy, with every edit that fixes something and breaks nothing, to this new file
    #[arg(long, value_name = "FILE")]
    write: Option<PathBuf>,
    #[command(flatten)]
    now: Now,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct WhyJson<'a> {
    #[serde(flatten)]
    explanation: &'a CauseReport,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    scopes: &'a [ScopeAdvice],
    #[serde(skip_serializing_if = "Option::is_none")]
    written: Option<&'a Plan>,
}

impl Args {
    pub fn run(self, context: &Context, out: &mut Out) -> Result<Exit> {
        let study = Study::read(context, &context.open_logs()?, self.now.time())?;
        let plan = self.write.as_deref().map(|path| (path, study.plan(self.surface.as_ref())));
        if let Some((path, plan)) = &plan {
            write(path, plan, context)?;
        }
        let explanation = study.explain(self.surface.as_ref());
        let scopes = study.scopes(self.surface.as_ref());
        if self.json {
            out.json(&WhyJson {
                explanation: &explanation,
                scopes,
                written: plan.as_ref().map(|(_, plan)| plan),
            })?;
        } else if let Some((path, plan)) = &plan {
            out.line(why::written(Screen::detect(), path, plan, &context.log_option()))?;
        } else {
            out.line(why::render(
                Screen::detect(),
                &explanation,
                self.surface.is_some(),
                &context.log_option(),
            ))?;
            for advice in scopes {
                out.line(why::scope_advice(Screen::detect(), advice)?)?;
            }
        }
        Ok(Exit::Yes)
    }
}

fn write(path: &Path, plan: &Plan, context: &Context) -> Result<()> {
    let written =
        std::fs::File::create_new(path).and_then(|mut file| file.write_all(plan.draft.text().as_bytes()));
    if written.as_ref().is_err_and(|error| error.kind() == ErrorKind::AlreadyExists) {
        bail!("{} is already there, and was left as it is; name a new file", path.display());
    }
    written.with_context(|| format!("cannot write {}", path.display()))?;
    if plan.draft.policy.codeowners_path().is_some_and(|file| !folder_of(path).join(file).exists()) {
        context
            .diagnostics
            .warn("gate.codeowners starts at the policy's folder; move the new file beside the old one");
    }
    Ok(())
}
