use anyhow::Result;

use super::Exit;
use super::args::Now;
use crate::cli::render::out::Out;
use crate::cli::render::readiness::{html, markdown, table};
use crate::cli::render::screen::Screen;
use crate::model::glob::Wildcard;
use crate::ops::context::Context;
use crate::ops::query::why;

/// Say which old checks may be retired, and what stands in the way of the others
///
/// The markdown fits a pull request comment. The html is one file, with no scripts or requests.
///
/// --json prints ready, logs and surfaces. Among the keys of a surface are:
///   verdict, blockers, clean_since, retires, next
///   bindings, waived_bindings, undecided_bindings, undecided_comparisons, lost_observations
///   lost_estimated                 how many of those stand for the last calls of unclosed clients
///   leniency                       its ignore, unordered, tolerance and errors
///   old_answers, answers, reasons  what the clean run has seen
///   classes                        its classes of divergence, with their causes
///   rate_upper_bound               1 - 0.05^(1/bindings): with 95% confidence, at most this share of
///                                  bindings has a divergence that is not waived
///
/// "14 of the 20 that the old check allowed" means that 14 bindings with that old answer are waived,
/// and that the other 6 last agreed on it.
#[derive(clap::Args)]
#[command(
    verbatim_doc_comment,
    after_help = "\
Examples:
  assess readiness --surface gate --check
  assess readiness --db host-a.db --db host-b.db --format html > readiness.html"
)]
pub(super) struct Args {
    /// Only these surfaces; * and ? are wildcards
    #[arg(long, value_name = "GLOB", value_parser = Wildcard::lower_case)]
    surface: Option<Wildcard>,
    #[command(flatten)]
    now: Now,
    /// How to print the report
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: Format,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Exit 1 unless there is a surface and every one is ready
    #[arg(long)]
    check: bool,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Table,
    Json,
    #[value(alias = "md")]
    Markdown,
    Html,
}

impl Args {
    pub fn run(self, context: &Context, out: &mut Out) -> Result<Exit> {
        let report = why::readiness(context, &context.open_logs()?, self.surface.as_ref(), self.now.time())?;
        match if self.json { Format::Json } else { self.format } {
            Format::Table => out.line(table::render(Screen::detect(), &report, &context.log_option())),
            Format::Json => out.json(&report),
            Format::Markdown => out.line(markdown::render(&report)),
            Format::Html => out.line(html::render(&report)?),
        }?;
        Ok(Exit::check(report.ready || !self.check))
    }
}
