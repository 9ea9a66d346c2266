use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::Exit;
use super::args::Now;
use crate::input::ahead::{Chunk, Entry};
use crate::input::bindings::{Format, settle};
use crate::input::files;
use crate::input::json::Rejection;
use crate::model::text::count;
use crate::render::out::Out;
use crate::source::audit;
use crate::source::context::Context;
use crate::source::gaps::Gaps;
use crate::source::messages::{self, Failures};
use crate::source::progress::Progress;
use crate::{BoundaryState, GateState, assess};

/// Print each binding's assessment as a line of JSON, without a log
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  assess eval fleet.jsonl
  assess eval pull.json --from gh --check gate && gh pr merge 7")]
pub(super) struct Args {
    /// A JSON or JSON Lines file, a folder of them, or - for standard input
    input: PathBuf,
    /// What the input holds
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    from: Format,
    #[command(flatten)]
    now: Now,
    /// Exit 1 unless there is a binding, and every one's gate is met or boundary passes
    #[arg(long, value_enum, ignore_case = true)]
    check: Vec<Check>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Check {
    Gate,
    Boundary,
}

impl Args {
    pub fn run(self, context: &Context, out: &mut Out) -> Result<Exit> {
        let (policy, now) = (context.policy()?.policy, self.now.time());
        let (mut gaps, mut rejections) = (Gaps::default(), Failures::new(50));
        let (mut assessed, mut rejected, mut passed) = (0u64, 0u64, true);
        let paths = files::list(&self.input)?;
        let mut progress = Progress::through(!std::io::stdout().is_terminal(), &paths);
        for chunk in self.from.read(files::streams(paths), false)? {
            let Chunk { file, entries, bytes } = chunk?;
            progress.advance(bytes);
            for Entry { record, line, .. } in entries {
                let placed = |why| Rejection::new(&file, line, why);
                let record =
                    record.and_then(|mut facts| settle(&mut facts, &policy).map(|()| facts).map_err(placed));
                let Ok(mut facts) = record.map_err(|rejection| rejections.limit(messages::error, rejection))
                else {
                    rejected += 1;
                    continue;
                };
                if facts.worktree.is_some()
                    && let Err(error) = audit::fill(&mut facts, context.log_path().ok().as_deref())
                {
                    rejections.limit(messages::warn, placed(format!("worktree: {error:#}")));
                }
                let assessment = assess(&facts, &policy, facts.observed_at.unwrap_or(now));
                if self.from == Format::Gh {
                    gaps.note(&facts, &assessment, &policy);
                }
                assessed += 1;
                passed &= self.check.iter().all(|check| match check {
                    Check::Gate => assessment.gate.state == GateState::Met,
                    Check::Boundary => assessment.boundary.state == BoundaryState::Pass,
                });
                out.json(&assessment)?;
            }
            // A host may be waiting for these answers before it sends more.
            out.flush()?;
            if out.is_closed() && self.check.is_empty() {
                break;
            }
        }
        drop(progress);
        gaps.advise();
        ensure!(rejected == 0, "{} rejected", count(rejected, "record"));
        // A command that failed upstream in a pipe leaves no input, and that must not open a gate.
        if assessed == 0 && !self.check.is_empty() {
            messages::note("the input has no bindings, so the check does not pass");
            passed = false;
        }
        Ok(Exit::check(passed))
    }
}
