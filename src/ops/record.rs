//! `assess record`: a stream of the host's own comparisons, into the log.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use crate::cli::messages;
use crate::cli::progress::Progress;
use crate::clock::Clock;
use crate::compare::recorded::Recorder;
use crate::de::read::Required;
use crate::diagnostics::{Level, RateLimited};
use crate::input::files;
use crate::input::json::Records;
use crate::input::parallel_reader::{self, Chunk};
use crate::input::policy::PolicySource;
use crate::model::record::Record;
use crate::process::stop;
use crate::store::PATIENCE;
use crate::store::tick::Counts;
use crate::store::writer::BackgroundWriter;

/// How long the last write may take: at the end of the input, and after a signal.
const FINISH: Duration = Duration::from_mins(2);
const FINISH_ON_SIGNAL: Duration = Duration::from_secs(3);

/// After a signal, time for the lines that were already written to get through.
const DRAIN: Duration = Duration::from_millis(200);

#[derive(Default, Serialize)]
pub(crate) struct Summary {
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

pub(crate) fn record(
    input: &Path,
    log: PathBuf,
    source: PolicySource,
    clock: Clock,
    quiet: bool,
) -> Result<Summary> {
    let mut summary = Summary { log: log.display().to_string(), policy: source.name(), ..Summary::default() };
    let paths = files::list(input)?;
    let sink = BackgroundWriter::start(log, source.policy.file.retention.clone(), clock);
    let on_signal = sink.clone();
    stop::on_signal(move || {
        std::thread::sleep(DRAIN);
        on_signal.finish(FINISH_ON_SIGNAL);
        stop::obey();
    })?;

    let (mut counts, rejections) = (Counts::default(), crate::cli::messages::diagnostics().limited(50));
    let mut progress = Progress::through(!quiet, &paths);
    // A file can wait for the log. Behind a pipe is a host, which must not.
    let patience =
        if paths.iter().all(|path| files::size(path).is_some()) { PATIENCE } else { Duration::ZERO };
    let (recorder, started) = (Recorder::new(source.policy), clock.now());
    let judge = move |Required::<Box<Record>>(record), _: &Records| {
        record.at.iter().try_for_each(|at| clock.admit(*at, started)).map_err(|why| format!("at: {why}"))?;
        Ok((recorder.judge(&record)?, record.binding.0, record.at))
    };
    let mut read = Ok(());
    for chunk in parallel_reader::read(files::streams(paths), judge)? {
        let Ok(Chunk { results, bytes }) = chunk.map_err(|error| read = Err(error)) else { continue };
        let now = clock.now();
        for result in &results {
            match result {
                Ok((Some(judged), binding, at)) => {
                    counts.add(judged.comparison.outcome);
                    sink.add(binding, at.unwrap_or(now), judged, patience);
                }
                Ok((None, ..)) => counts.skipped += 1,
                Err(rejection) => {
                    summary.rejected += 1;
                    sink.lose(rejection.records);
                    rejections.say(Level::Error, rejection);
                }
            }
        }
        progress.advance(bytes);
    }

    let totals = sink.finish(FINISH);
    let Counts { agreed, diverged, undecided, skipped, .. } = counts;
    read.map(|()| Summary {
        records: agreed + diverged + undecided + skipped,
        undecided,
        agreed,
        diverged,
        skipped,
        lost: agreed + diverged + undecided - totals.stored,
        new_divergences: totals.new_divergences,
        pruned: totals.pruned,
        ..summary
    })
}
