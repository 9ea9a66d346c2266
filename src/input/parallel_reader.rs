//! Reading records ahead of whoever uses them, on several cores where the input allows.
//!
//! Each record is parsed and worked on by one thread, and only the result moves on: handing the parsed
//! record to another core costs a third as much again.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use crossbeam_channel::{Receiver, Sender, bounded};
use serde::de::DeserializeOwned;

use super::files::Stream;
use super::json::{Records, Rejection};

const CHUNK_BYTES: usize = 256 << 10;
/// Chunks that may be under way or waiting.
const QUEUE: usize = 8;
/// Smaller inputs are done before more threads could start.
const PARALLEL_FROM: usize = 256 << 10;
/// More would only wait for the one thread that writes the log.
const MAX_THREADS: usize = 4;

/// What became of records that arrived together, in their order. None is held back to fill it.
pub(crate) struct Chunk<R> {
    pub results: R,
    pub records: usize,
    pub bytes: usize,
}

/// Gathers a chunk's results, on the thread that made them.
pub(crate) trait Results: Send + 'static {
    /// They go to the log, and no real outcome waits for them.
    const ARE_A_SHADOWS: bool = true;

    fn with_capacity(expected: usize) -> Self;
    fn reject(&mut self, rejection: Rejection);
}

impl<T: Send + 'static> Results for Vec<Result<T, Rejection>> {
    const ARE_A_SHADOWS: bool = false;

    fn with_capacity(expected: usize) -> Self {
        Self::with_capacity(expected)
    }

    fn reject(&mut self, rejection: Rejection) {
        self.push(Err(rejection));
    }
}

pub(crate) type Streams = Box<dyn Iterator<Item = Result<Stream>> + Send>;

/// A place in the queue, for a chunk that may still be under way. An empty one only takes up room.
type Slot<R> = Receiver<Result<Chunk<R>>>;

/// Reads each record as an `In`, and gives it to `work`, which adds to the results or rejects it. An error is a stream that could
/// not be read; the next one still is. The thread is not joined, since it may wait on a pipe that never closes.
pub(crate) fn read<In: DeserializeOwned, R: Results>(
    streams: Streams,
    work: impl Fn(In, &Records, &mut R) -> Result<(), String> + Send + Sync + 'static,
) -> Result<impl Iterator<Item = Result<Chunk<R>>>> {
    let (queue, slots) = bounded(QUEUE);
    let next_chunk = Arc::new(move |records: &mut Records| {
        let crashed = |_| Err(anyhow!("reading the input crashed; please report this"));
        catch_unwind(AssertUnwindSafe(|| chunk(records, &work))).unwrap_or_else(crashed)
    });
    let mut reader = Reader { queue, next_chunk, bytes: 0, pool: None };
    let read_all = move || streams.into_iter().try_for_each(|stream| reader.stream(stream));
    std::thread::Builder::new().spawn(read_all).context("cannot start a thread")?;
    Ok(slots.into_iter().flatten())
}

type NextChunk<R> = dyn Fn(&mut Records) -> Result<Option<Chunk<R>>> + Send + Sync;

struct Reader<R> {
    queue: Sender<Slot<R>>,
    next_chunk: Arc<NextChunk<R>>,
    /// Worked on by this thread so far.
    bytes: usize,
    pool: Option<rayon::ThreadPool>,
}

impl<R: Results> Reader<R> {
    /// `None` once nobody wants the results.
    fn stream(&mut self, stream: Result<Stream>) -> Option<()> {
        let mut records = match stream {
            Ok(stream) => Records::new(stream),
            Err(error) => return self.send(Err(error)),
        };
        loop {
            if let Some((pool, mut lines)) =
                self.pool.as_ref().and_then(|pool| Some((pool, records.split_off(CHUNK_BYTES)?)))
            {
                let ((done, slot), next_chunk) = (crossbeam_channel::unbounded(), self.next_chunk.clone());
                self.queue.send(slot).ok()?;
                pool.spawn(move || {
                    let mut chunks = std::iter::from_fn(|| next_chunk(&mut lines).transpose());
                    chunks.find_map(|chunk| (chunk.is_err() | done.send(chunk).is_err()).then_some(()));
                });
                continue;
            }
            match (self.next_chunk)(&mut records) {
                Ok(Some(chunk)) => self.send_own(chunk)?,
                Ok(None) => return Some(()),
                Err(error) => return self.send(Err(error)),
            }
        }
    }

    fn send_own(&mut self, chunk: Chunk<R>) -> Option<()> {
        let (before, places) = (self.bytes, (chunk.bytes / CHUNK_BYTES).clamp(1, QUEUE));
        self.bytes += chunk.bytes;
        if (before..self.bytes).contains(&PARALLEL_FROM) {
            let threads =
                std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS));
            if R::ARE_A_SHADOWS {
                yield_to_other_threads();
            }
            self.pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().ok();
        }
        self.send(Ok(chunk))?;
        // A large record takes up several places, so that the queue bounds memory.
        (1..places).try_for_each(|_| self.queue.send(bounded(0).1).ok())
    }

    fn send(&self, chunk: Result<Chunk<R>>) -> Option<()> {
        let (done, slot) = bounded(1);
        done.send(chunk).ok()?;
        self.queue.send(slot).ok()
    }
}

/// The log is written by a single thread, which must not wait for a core. New threads inherit this.
fn yield_to_other_threads() {
    // Elsewhere it would hold for the whole process.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::nice(5);
}

fn chunk<In: DeserializeOwned, R: Results>(
    records: &mut Records,
    work: impl Fn(In, &Records, &mut R) -> Result<(), String>,
) -> Result<Option<Chunk<R>>> {
    let Some(first) = records.next()? else { return Ok(None) };
    let expected = records.buffered().min(CHUNK_BYTES) / records.raw().len().max(32) + 2;
    let mut chunk = Chunk { results: R::with_capacity(expected), records: 1, bytes: records.raw().len() };
    let take = |record, records: &Records, results: &mut R| {
        if let Err(why) = work(record, records, results) {
            results.reject(records.reject_or_count(why));
        }
    };
    match first {
        Ok(record) => take(record, records, &mut chunk.results),
        Err(rejection) => chunk.results.reject(rejection),
    }
    while chunk.bytes < CHUNK_BYTES
        && let Some(record) = records.next_if_ready()
    {
        chunk.records += 1;
        chunk.bytes += records.raw().len();
        take(record, records, &mut chunk.results);
    }
    Ok(Some(chunk))
}
