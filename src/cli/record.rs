use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::Exit;
use super::args::{Now, SummaryArgs};
use super::isolation::Isolation;
use crate::cli::render::out::Out;
use crate::cli::render::summary;
use crate::compare::evidence::Loss;
use crate::input::files::is_stdin;
use crate::model::text::count;
use crate::ops::context::Context;
use crate::ops::record::Recording;
use crate::process::stop;

/// After a signal, time for the lines that were already written to get through, and then for the last write.
const DRAIN: Duration = Duration::from_millis(200);
const FINISH_ON_SIGNAL: Duration = Duration::from_secs(3);

/// Log old and new values that your own code compared, in any language
#[derive(clap::Args)]
#[command(after_help = r#"Example:
  echo '{"binding": "order-17", "surface": "price", "old": 1250, "new": 1249}' | assess record"#)]
pub(super) struct Args {
    /// A JSON Lines file, a folder of them, or - for standard input
    #[arg(default_value = "-")]
    input: PathBuf,
    #[command(flatten)]
    now: Now,
    #[command(flatten)]
    summary: SummaryArgs,
    #[command(flatten)]
    isolation: Isolation,
}

impl Args {
    pub fn run(self, context: &Context, out: &mut Out) -> Result<Exit> {
        Ok(self.isolation.shield(context, Loss::Record, is_stdin(&self.input), || {
            let recording =
                Recording::start(&self.input, self.now.clock(), self.isolation.acknowledge(), context)?;
            let ending = recording.ending.clone();
            stop::on_signal(move || {
                std::thread::sleep(DRAIN);
                ending.finish(FINISH_ON_SIGNAL);
                stop::obey();
            })?;
            let done = recording.run(self.summary.quiet)?;
            if self.summary.json {
                out.json(&done)?;
            } else if !self.summary.quiet {
                // Standard output is often the host's own, and must stay as it would be without the shadow.
                crate::cli::messages::note(summary::record(&done));
            }
            out.flush()?;
            ensure!(done.lost == 0, "{} could not be stored", count(done.lost, "comparison"));
            crate::ops::none_rejected(done.rejected).map(|()| Exit::Yes)
        }))
    }
}
