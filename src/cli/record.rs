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

/// Log old and new values that your own code computed, in any language
///
/// A line has binding, surface, old and new, and may have:
///   old_error, new_error  in place of a value, the kind of error as one word; a message is hashed
///   old_again             the value of a second run of the old code, or else old_again_error
///   old_ms, new_ms        how long each side took. Reports give the last week's median and 99th
///                         percentile, to within one percent
///   tags                  up to 32 short words, numbers and flags
///   at, version           when it was compared, and the version of your code. The default time
///                         is now, or that of a file that is over an hour old
///   inputs                up to 8 KiB, stored with a divergence, with the pointers under `differs`
///
/// For values that JSON lacks, write:
///   NaN, Infinity, -Infinity    bare, or as {"$numberDouble": "NaN"}. Each equals only itself
///   {"$numberDecimal": "1.10"}  for a number that your JSON library would round
///   {"$set": [1, 2]}            for a list whose order does not count
///
/// A class names a word of up to 24 letters, _, - and :. It has * for every key of an object with
/// over 256. Past 32 differences it is cut, and no waiver by pointer or change then covers it.
///
/// Every line counts, and one that comes through a pipe is stored within a second. A line with a
/// faulty tag, time or timing is rejected, but its divergence is still logged. If it has no new
/// value, the new side is logged as error:unreadable.
/// While the log is broken or locked, about 32 MB of results wait for it. Further lines are dropped
/// and counted as lost, and at that moment a write to the pipe may wait two seconds.
///
/// The summary goes to standard error, or with --json to standard output. It exits 2 if it rejected
/// or lost a line.
#[derive(clap::Args)]
#[command(
    verbatim_doc_comment,
    after_help = r#"Example:
  echo '{"binding": "order-17", "surface": "price", "old": 1250, "new": 1249}' | assess record"#
)]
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
        super::avoid_huge_pages();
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
