//! Parsing on a thread of its own, a little ahead of whoever uses the records.

use anyhow::{Context, Result};
use crossbeam_channel::{Receiver, Sender, bounded};
use serde::de::DeserializeOwned;

use super::files::Stream;
use super::json::{Records, Rejection};

/// Small enough to stay in the processor's cache on its way to the other thread.
const CHUNK_BYTES: usize = 64 << 10;
const QUEUE: usize = 16;

/// Records that arrived together. None is held back to fill it.
pub(crate) struct Chunk<T> {
    pub file: String,
    pub entries: Vec<Entry<T>>,
    pub bytes: usize,
}

pub(crate) struct Entry<T> {
    pub record: Result<T, Rejection>,
    pub line: usize,
    /// As it was written, if that was asked for.
    pub raw: Box<[u8]>,
}

pub(crate) type Streams = Box<dyn Iterator<Item = Result<Stream>> + Send>;

/// Reads each record as an `In`, and converts it. An error is a stream that could not be read; the next
/// one still is. The thread is not joined, since it may be waiting on a pipe that never closes.
pub(crate) fn read<In: DeserializeOwned, T: Send + 'static>(
    streams: Streams,
    keep_raw: bool,
    convert: impl Fn(In) -> Result<T, String> + Send + 'static,
) -> Result<Receiver<Result<Chunk<T>>>> {
    let (sender, chunks) = bounded(QUEUE);
    let work = move || {
        let _alarm = CrashAlarm(&sender);
        for stream in streams {
            let wanted = stream.and_then(|stream| {
                let mut records = Records::new(stream);
                while let Some(chunk) = chunk(&mut records, keep_raw, &convert)? {
                    // A large record takes up several places in the queue, which so bounds memory.
                    let filler = || Chunk { file: String::new(), entries: Vec::new(), bytes: 0 };
                    let fillers =
                        std::iter::repeat_with(filler).take((chunk.bytes / CHUNK_BYTES / 2).min(QUEUE));
                    if std::iter::once(chunk).chain(fillers).any(|chunk| sender.send(Ok(chunk)).is_err()) {
                        return Ok(false);
                    }
                }
                Ok(true)
            });
            if !wanted.unwrap_or_else(|error| sender.send(Err(error)).is_ok()) {
                return;
            }
        }
    };
    std::thread::Builder::new().spawn(work).context("cannot start a thread")?;
    Ok(chunks)
}

fn chunk<In: DeserializeOwned, T>(
    records: &mut Records,
    keep_raw: bool,
    convert: impl Fn(In) -> Result<T, String>,
) -> Result<Option<Chunk<T>>> {
    let Some(mut record) = records.next()? else { return Ok(None) };
    let expected = records.buffered().min(CHUNK_BYTES) / records.raw().len().max(32) + 2;
    let mut chunk =
        Chunk { file: records.name().to_owned(), entries: Vec::with_capacity(expected), bytes: 0 };
    loop {
        chunk.bytes += records.raw().len();
        chunk.entries.push(Entry {
            record: record.and_then(|record| convert(record).map_err(|why| records.reject(why))),
            line: records.line(),
            raw: if keep_raw { records.raw().into() } else { Box::default() },
        });
        match (chunk.bytes < CHUNK_BYTES).then(|| records.next_if_ready()).flatten() {
            Some(next) => record = Ok(next),
            None => return Ok(Some(chunk)),
        }
    }
}

/// Without it, a crash of the thread would look like the end of the input.
struct CrashAlarm<'a, T>(&'a Sender<Result<T>>);

impl<T> Drop for CrashAlarm<'_, T> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let _ = self
                .0
                .send(Err(anyhow::anyhow!("the thread that reads the input crashed; please report this")));
        }
    }
}
