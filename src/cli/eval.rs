use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::Exit;
use super::args::Now;
use crate::cli::messages;
use crate::cli::render::answer::EvalLine;
use crate::cli::render::out::Out;
use crate::clock::Clock;
use crate::diagnostics::Level;
use crate::github::{Repository, gh};
use crate::input::bindings::Format;
use crate::input::files;
use crate::input::json::Records;
use crate::input::parallel_reader::Chunk;
use crate::model::text::count;
use crate::ops::assessor::Assessor;
use crate::ops::context::Context;
use crate::ops::github::GitHubSource;
use crate::{BoundaryState, Facts, GateState};

/// Print each binding's assessment as a line of JSON, without a log
///
/// Each is made at the binding's observed_at, else at --now, else at the present time.
/// `assess schema assessment` describes a line.
///
/// A line's `surfaces` has the new answer in the old checks' words, for the seven built-in surfaces
/// and for those of the policy, retired or not. Each is the first word in `means` that agrees, as a
/// string, even "true" and "false". It is null if no word agrees, or if the answer is unknown.
///
/// --check gate exits 2 if there is no policy file. --stream reads standard input by default, takes
/// exactly one binding a line, and answers a blank line with an error too.
#[derive(clap::Args)]
#[command(
    verbatim_doc_comment,
    after_help = "\
Examples:
  assess eval fleet.jsonl
  assess eval pull.json --from gh --check gate && gh pr merge 7"
)]
pub(super) struct Args {
    /// A JSON or JSON Lines file, a folder of them, or - for standard input
    #[arg(required_unless_present_any = ["stream", "github"])]
    input: Option<PathBuf>,
    /// What the input holds
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    from: Format,
    /// Assess this repository's open pulls, fetched through gh; it repeats
    #[arg(long, value_name = "OWNER/REPO", conflicts_with_all = ["input", "stream"])]
    github: Vec<Repository>,
    #[command(flatten)]
    now: Now,
    /// Exit 1 unless there is a binding, and every one's gate is met or boundary passes
    #[arg(long, value_enum, ignore_case = true)]
    check: Vec<CheckedAnswer>,
    /// Add the sentences that say why each answer is what it is
    #[arg(long)]
    explain: bool,
    /// Answer each line of input with one line at once, and a rejected one with {"error": ...}
    #[arg(long)]
    stream: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum CheckedAnswer {
    Gate,
    Boundary,
}

impl Args {
    pub fn run(self, context: &Context, out: &mut Out) -> Result<Exit> {
        let source = context.policy()?;
        // From the wrong folder, the defaults would open a gate that the real policy keeps shut.
        ensure!(
            source.path.is_some() || !self.check.iter().any(|check| matches!(check, CheckedAnswer::Gate)),
            "--check gate found no policy file; run it beside assess.toml, name one with --config, or make one with `assess init`"
        );
        source.warn(&context.diagnostics);
        let policy = source.policy;
        // A stream may stay open for days, so each of its lines has its own time.
        let clock = if self.stream { self.now.clock() } else { Clock(Some(self.now.time())) };
        let explain = self.explain;
        let format = if self.github.is_empty() { self.from } else { Format::Gh };
        let assessor =
            Arc::new(Assessor::new(policy, format, context.log_path().ok(), context.diagnostics.limited(50)));
        let (shared, checks) = (assessor.clone(), self.check.clone());
        let answer = move |mut facts: Box<Facts>, records: &Records, lines: &mut Vec<Result<_, _>>| {
            let at = facts.observed_at.unwrap_or_else(|| clock.now());
            let assessment = shared.assess(&mut facts, at, records)?;
            let passes = checks.iter().all(|check| match check {
                CheckedAnswer::Gate => assessment.gate.state == GateState::Met,
                CheckedAnswer::Boundary => assessment.boundary.state == BoundaryState::Pass,
            });
            let line = EvalLine::new(&assessment, &shared.policy, explain);
            lines.push(Ok((jiter::serde::to_string(&line).map_err(|error| error.to_string())?, passes)));
            Ok(())
        };

        let (mut assessed, mut rejected, mut passed) = (0u64, 0u64, true);
        let (streams, size) = if self.github.is_empty() {
            let paths = files::list(self.input.as_deref().unwrap_or("-".as_ref()))?;
            let size = files::total_size(&paths);
            (files::streams(paths), size)
        } else {
            (GitHubSource::new(&self.github, gh::TIMEOUT).fetch()?, None)
        };
        let mut progress = context.diagnostics.progress(size.filter(|_| !std::io::stdout().is_terminal()));
        let chunks =
            if self.stream { format.read_by_line(streams, answer) } else { format.read(streams, answer)? };
        for chunk in chunks {
            let Chunk { results, bytes, .. } = chunk?;
            progress(bytes);
            for result in results {
                match result {
                    Ok((line, passes)) => {
                        assessed += 1;
                        passed &= passes;
                        out.line(line)?;
                    }
                    Err(rejection) => {
                        rejected += 1;
                        if self.stream {
                            out.json(&serde_json::json!({"error": rejection.why}))?;
                        } else {
                            assessor.failures.say(Level::Error, rejection);
                        }
                    }
                }
            }
            // A host may be waiting for these answers before it sends more.
            out.flush()?;
            if out.is_closed() && self.check.is_empty() {
                break;
            }
        }
        drop(progress);
        assessor.advise(&context.diagnostics);
        ensure!(rejected == 0, "{} rejected", count(rejected, "record"));
        // A command that failed upstream in a pipe leaves no input, and that must not open a gate.
        if assessed == 0 && !self.check.is_empty() {
            messages::note("the input has no bindings, so the check does not pass");
            passed = false;
        }
        Ok(Exit::check(passed))
    }
}
