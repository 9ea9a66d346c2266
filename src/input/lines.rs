//! Input in which each line is one question, whatever it holds, so that answers can be matched by their order.

use std::io::{BufRead, BufReader, Read};

use anyhow::{Context, Result};

use super::files::{Stream, decode};
use super::json::{MAX_RECORD, Records};
use super::parallel_reader::Streams;

/// Each line, as soon as it has arrived.
pub(super) fn lines(streams: Streams) -> impl Iterator<Item = Result<Records>> {
    streams.flat_map(|stream| -> Box<dyn Iterator<Item = Result<Records>>> {
        match stream {
            Ok(stream) => Box::new(lines_of(stream)),
            Err(error) => Box::new(std::iter::once(Err(error))),
        }
    })
}

fn lines_of(Stream { name, bytes }: Stream) -> impl Iterator<Item = Result<Records>> {
    let mut reader = BufReader::new(decode(bytes));
    let mut number = 0;
    std::iter::from_fn(move || {
        let mut line = Vec::new();
        // Enough of a line that is too long is kept to have it rejected.
        let mut read = reader.by_ref().take(MAX_RECORD as u64 + 2).read_until(b'\n', &mut line);
        if line.len() > MAX_RECORD && !line.ends_with(b"\n") {
            read = reader.skip_until(b'\n');
        }
        number += 1;
        match read.with_context(|| format!("cannot read {name}")) {
            Ok(_) if line.is_empty() => None,
            read => Some(read.map(|_| Records::of_line(&name, number, line))),
        }
    })
}
