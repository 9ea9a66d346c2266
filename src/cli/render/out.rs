//! Standard output.

use std::io::{self, BufWriter, ErrorKind, Write};

use anyhow::{Context, Result};

/// Buffered. A closed pipe is no error, and must not cut a command short of its exit code, so the rest is discarded.
pub(crate) struct Out(BufWriter<Pipe>);

struct Pipe {
    closed: bool,
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.closed {
            return Ok(bytes.len());
        }
        match rustix::io::write(io::stdout(), bytes).map_err(io::Error::from) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => {
                self.closed = true;
                Ok(bytes.len())
            }
            written => written,
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

const CANNOT_WRITE: &str = "cannot write to standard output";

impl Out {
    pub fn new() -> Self {
        Self(BufWriter::with_capacity(64 << 10, Pipe { closed: false }))
    }

    /// Writes the text and a line break.
    pub fn line(&mut self, text: impl std::fmt::Display) -> Result<()> {
        writeln!(self.0, "{text}").context(CANNOT_WRITE)
    }

    /// Writes one line of JSON.
    pub fn json(&mut self, value: &impl serde::Serialize) -> Result<()> {
        self.json_after("", value)?;
        self.line("")
    }

    /// Writes the punctuation and JSON, and no line break.
    pub fn json_after(&mut self, punctuation: &str, value: &impl serde::Serialize) -> Result<()> {
        self.0.write_all(punctuation.as_bytes()).context(CANNOT_WRITE)?;
        serde_json::to_writer(&mut self.0, value).context(CANNOT_WRITE)
    }

    /// What cannot be written is dropped, so that one failure is reported once.
    pub fn flush(&mut self) -> Result<()> {
        let flushed = self.0.flush().context(CANNOT_WRITE);
        if flushed.is_err() {
            drop(std::mem::replace(self, Self::new()).0.into_parts());
        }
        flushed
    }

    pub fn is_closed(&self) -> bool {
        self.0.get_ref().closed
    }
}
