//! `assess record`: a stream of the host's own comparisons, into the log.

mod chunk;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use self::chunk::{Judge, JudgedChunk};
use super::context::Context;
use crate::clock::Clock;
use crate::compare::evidence::Loss;
use crate::compare::recorded::Recorder;
use crate::de::read::Required;
use crate::diagnostics::{Diagnostics, Level};
use crate::input::files::{self, StaleFiles};
use crate::input::json::Records;
use crate::input::parallel_reader::{self, Chunk};
use crate::input::policy::PolicySource;
use crate::store::append::{AppendSettings, Counts};
use crate::store::batch::Addition;
use crate::store::writer::{Acknowledge, BackgroundWriter, Finished, Input, WriterMode, WriterSettings};
use crate::store::{LOCK_TIMEOUT, Log};

/// How long the last write may take.
const FINISH: Duration = Duration::from_mins(2);

#[derive(Default, Serialize)]
pub(crate) struct RecordSummary {
    pub records: u64,
    pub rejected: u64,
    pub agreed: u64,
    pub diverged: u64,
    /// The new value is `unknown`, on one of the assessment's own surfaces.
    pub undecided: u64,
    /// On a retired surface.
    pub skipped: u64,
    /// Compared, and not stored.
    pub lost: u64,
    pub new_divergences: u64,
    pub pruned: u64,
    pub log: String,
    pub policy: String,
}

/// How a recording ends, at the end of its input or at a signal.
#[derive(Clone)]
pub(crate) struct Ending {
    writer: BackgroundWriter,
}

impl Ending {
    pub fn finish(&self, limit: Duration) -> Finished {
        let finished = self.writer.finish(limit);
        let WriterSettings { log, acknowledge, files, .. } = self.writer.settings();
        // A client has kept what is not stored.
        if acknowledge.is_none() {
            Log::note_loss_of(log, *files, Loss::Record, self.writer.untold(&finished));
        }
        finished
    }
}

pub(crate) struct Recording {
    pub ending: Ending,
    paths: Vec<PathBuf>,
    log: PathBuf,
    source: PolicySource,
    clock: Clock,
    is_acknowledging: bool,
    diagnostics: Diagnostics,
}

impl Recording {
    pub fn start(
        input: &Path,
        clock: Clock,
        acknowledge: Option<Acknowledge>,
        context: &Context,
    ) -> Result<Self> {
        let (log, source, paths) = (context.log_path()?, context.policy()?, files::list(input)?);
        // A file can wait for the log. Behind a pipe is a host, which must not.
        let files = files::identity(&paths);
        let is_pipe = files.is_none();
        let wait_when_full = if is_pipe { Duration::ZERO } else { LOCK_TIMEOUT };
        let append = AppendSettings::new(&source.policy, clock);
        let settings = WriterSettings {
            log: log.clone(),
            append,
            mode: WriterMode::Stream { of: Loss::Record, wait_when_full },
            acknowledge,
            files,
        };
        let writer = BackgroundWriter::start(settings, &context.diagnostics);
        Ok(Self {
            ending: Ending { writer },
            paths,
            log,
            source,
            clock,
            is_acknowledging: acknowledge.is_some(),
            diagnostics: context.diagnostics.clone(),
        })
    }

    pub fn run(self, quiet: bool) -> Result<RecordSummary> {
        let Self { ending, paths, log, source, clock, is_acknowledging, diagnostics } = self;
        let writer = &ending.writer;
        let mut summary = RecordSummary {
            log: log.display().to_string(),
            policy: source.name(),
            ..RecordSummary::default()
        };
        let (mut counts, rejections) = (Counts::default(), diagnostics.limited(50));
        let mut progress = diagnostics.progress(files::total_size(&paths).filter(|_| !quiet));
        let judge = Arc::new(Judge {
            recorder: Recorder::new(source.policy),
            clock,
            started: clock.now(),
            stale: StaleFiles::find(&paths, clock),
        });
        let readers_judge = judge.clone();
        let add = move |Required(record), records: &Records, chunk: &mut JudgedChunk| {
            chunk.add(record, records, &readers_judge)
        };
        let mut read = Ok(());
        for chunk in parallel_reader::read(files::streams(paths), add)? {
            let Chunk { mut results, records, bytes } = match chunk {
                Ok(chunk) => chunk,
                Err(error) => {
                    read = Err(error);
                    // Records may have been passed over, so later ones would be acknowledged under the wrong number.
                    if is_acknowledging { break } else { continue }
                }
            };
            results.add_unparsed_divergence(&judge);
            let JudgedChunk { calls, counts: more, rejections: rejected, .. } = results;
            let mut input = Input { accepted: records - rejected.len(), lost: 0 };
            for rejection in rejected {
                summary.rejected += 1;
                input.lost += rejection.records;
                rejections.say(Level::Error, rejection);
            }
            counts.merge(more);
            writer.add_from_input(input, Addition::Calls(calls, clock.now()));
            progress(bytes);
        }

        let finished = ending.finish(FINISH);
        if read.is_ok() {
            writer.withdraw_note(&finished);
        }
        let Finished { totals, unstored, .. } = finished;
        if let Some(warning) = totals.pruned.warning().filter(|_| !quiet) {
            diagnostics.warn(warning);
        }
        if let Some(note) = judge.stale.as_ref().and_then(StaleFiles::note).filter(|_| !quiet) {
            diagnostics.note(note);
        }
        let Counts { agreed, diverged, undecided, skipped, .. } = counts;
        read.map(|()| RecordSummary {
            records: agreed + diverged + undecided + skipped,
            undecided,
            agreed,
            diverged,
            skipped,
            lost: unstored,
            new_divergences: totals.new_divergences,
            pruned: totals.pruned.divergences,
            ..summary
        })
    }
}
