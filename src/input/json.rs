//! A stream of JSON records: JSON Lines, objects or arrays of them, compact or indented, in constant memory.

use std::fmt;
use std::io::{self, Read};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use simdutf8::compat::from_utf8;

use super::files::{Stream, decode};
use super::frame::{Frame, MAX_DEPTH, MAX_VALUES};
use super::not_finite::with_stand_ins;

/// A pull with thousands of comments is a few megabytes.
pub(super) const MAX_RECORD: usize = 16 << 20;
/// Used to estimate how many records were lost. It is low, so that the estimate errs high.
const TYPICAL_RECORD: usize = 128;
const CHUNK: usize = 1 << 20;

/// Why one record could not be used.
#[derive(Debug)]
pub(crate) struct Rejection {
    pub file: String,
    pub line: usize,
    pub why: String,
    /// How many records are lost with it: one, or an estimate where their ends cannot be found.
    pub records: u64,
    /// The record, if it was within the limits and could not be parsed.
    pub text: Option<Box<[u8]>>,
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}", self.file, self.line, self.why)
    }
}

impl std::error::Error for Rejection {}

pub(crate) struct Records {
    name: String,
    /// `None` if all of the input is in the buffer.
    bytes: Option<Box<dyn Read + Send>>,
    /// Only `start..end` is unread input.
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    line: usize,
    /// The width of the white space that starts the current line.
    indent: usize,
    /// The current line has had only white space so far.
    in_indent: bool,
    /// The line on which the enclosing array began.
    array: Option<usize>,
    /// The last record's line, and its length before `start`.
    last: (usize, usize),
}

impl Records {
    pub fn new(stream: Stream) -> Self {
        Self { bytes: Some(Box::new(decode(stream.bytes))), ..Self::of_line(&stream.name, 1, Vec::new()) }
    }

    pub fn of_line(name: &str, line: usize, buffer: Vec<u8>) -> Self {
        Self {
            name: name.to_owned(),
            bytes: None,
            start: 0,
            end: buffer.len(),
            buffer,
            line,
            indent: 0,
            in_indent: true,
            array: None,
            last: (line, 0),
        }
    }

    /// The next record, or why it was rejected. The outer error means that the input could not be read.
    pub fn next<T: DeserializeOwned>(&mut self) -> Result<Option<Result<T, Rejection>>> {
        self.read_next().with_context(|| format!("cannot read {}", self.name))
    }

    /// The record that is all of the input.
    pub fn only<T: DeserializeOwned>(&mut self) -> Result<T, Rejection> {
        let first = self.read_next().ok().flatten();
        let record = first.ok_or_else(|| self.reject("the line is empty; send one object a line"))??;
        if self.buffer[self.start..self.end].trim_ascii().is_empty() {
            return Ok(record);
        }
        Err(self.reject("the line has more than an object; send one object a line"))
    }

    /// Takes up to `limit` bytes of whole lines that have arrived, to be read elsewhere.
    /// A line that ends in `}` before one that starts with `{` ends a record, whether or not that is valid.
    pub fn split_off(&mut self, limit: usize) -> Option<Self> {
        let unread =
            (self.skip_buffered() && self.array.is_none()).then(|| &self.buffer[self.start..self.end])?;
        let window = &unread[..unread.len().min(limit)];
        let mut line_breaks = memchr::memmem::rfind_iter(window, b"\n{").take(8);
        let length = line_breaks.find(|end| matches!(window[..*end], [.., b'}'] | [.., b'}', b'\r']))?;
        let name = self.name.clone();
        let buffer = window[..length].to_vec();
        let lines = Self { name, bytes: None, buffer, start: 0, end: length, ..*self };
        let last = self.last;
        self.take(length);
        self.last = last;
        Some(lines)
    }

    /// That of its stream.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The last record as it was written, until the next is asked for.
    pub fn raw(&self) -> &[u8] {
        &self.buffer[self.start - self.last.1..self.start]
    }

    /// How many bytes have arrived and are not yet used.
    pub fn buffered(&self) -> usize {
        self.end - self.start
    }

    /// Rejects the last record.
    pub fn reject(&self, why: impl Into<String>) -> Rejection {
        Rejection { file: self.name.clone(), line: self.last.0, why: why.into(), records: 1, text: None }
    }

    /// Rejects the last record, which cannot be used. If it is `{"lost": 12}`, it stands for twelve.
    pub fn reject_or_count(&self, why: String) -> Rejection {
        #[derive(serde::Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Dropped {
            lost: std::num::NonZeroU32,
        }

        let Ok(Dropped { lost }) = serde_json::from_slice(self.raw()) else { return self.reject(why) };
        let why = format!("the host dropped {}", crate::model::text::count(lost.get(), "record"));
        Rejection { records: lost.get().into(), ..self.reject(why) }
    }

    /// The next record, if it has arrived and is whole, valid, shallow and not much longer than the last.
    /// Nearly all are, and then the parser alone finds their end.
    pub fn next_if_ready<T: DeserializeOwned>(&mut self) -> Option<T> {
        // A text this short cannot exceed the limits on size or on the number of values.
        let likely = (4 * self.last.1 + 256).min(MAX_VALUES);
        let unread = self
            .skip_buffered()
            .then(|| &self.buffer[self.start..self.end])
            .filter(|unread| unread[0] == b'{')?;
        let window = &unread[..unread.len().min(likely)];
        // In JSON Lines the record is the line, and no more need be checked for UTF-8.
        let line = memchr::memchr(b'\n', window).filter(|end| window[*end..].starts_with(b"\n{"));
        let (record, length) = parse_first(&window[..line.unwrap_or(window.len())]).or_else(|| {
            let record = serde_json::from_slice(&with_stand_ins(&window[..line?])?).ok()?;
            Some((record, line?))
        })?;
        let text = &unread[..length];
        let is_shallow = length <= 2 * MAX_DEPTH
            || count(text, |byte| byte | 0x20 == b'{') <= MAX_DEPTH
            || !is_too_deep(text);
        is_shallow.then(|| {
            self.take(length);
            record
        })
    }

    fn read_next<T: DeserializeOwned>(&mut self) -> io::Result<Option<Result<T, Rejection>>> {
        if !self.skip_to_record()? {
            self.last = (self.array.unwrap_or(self.line), 0);
            let why = "the array that starts here is never closed; check that the input is whole";
            return Ok(self.array.take().map(|_| Err(self.reject(why))));
        }
        if let Some(record) = self.next_if_ready() {
            return Ok(Some(Ok(record)));
        }
        let in_array = self.array.is_some();
        let mut record = self.frame()?.and_then(|()| {
            let mended = with_stand_ins(self.raw());
            parse(mended.as_deref().unwrap_or(self.raw())).map_err(|(line, why)| Rejection {
                line: self.last.0 + line - 1,
                text: Some(self.raw().into()),
                ..self.reject(why)
            })
        });
        if let Err(rejection) = &mut record
            && in_array
            && self.array.is_none()
        {
            rejection.why += "; nothing after it in the array could be read";
            rejection.records += (self.last.1 / TYPICAL_RECORD) as u64;
        }
        Ok(Some(record))
    }

    /// Takes the next record without parsing it. One past a limit is passed over, and not held in memory.
    fn frame(&mut self) -> io::Result<Result<(), Rejection>> {
        let line = self.line;
        let mut frame = Frame::new(self.indent, self.array.is_some());
        let mut fed = 0;
        let mut dropped = 0;
        let length = loop {
            if let Some(length) = frame.feed(&self.buffer[self.start + fed - dropped..self.end]) {
                break length;
            }
            fed = dropped + self.end - self.start;
            if fed > MAX_RECORD {
                if let Some(cut) = frame.cut {
                    break cut;
                }
                self.take(fed - dropped);
                dropped = fed;
            }
            if !self.fill()? {
                self.array = None;
                break frame.cut.unwrap_or(fed);
            }
        };
        self.take(length.saturating_sub(dropped));
        self.last.0 = line;
        Ok(if length > MAX_RECORD {
            Err(self
                .reject("the record is larger than the limit of 16 MiB; leave out fields that are not read"))
        } else if frame.commas >= MAX_VALUES && length > MAX_VALUES {
            Err(self.reject(format!("the record has more values than the limit of {MAX_VALUES}; split it")))
        } else if frame.too_deep && is_too_deep(self.raw()) {
            Err(self.reject(format!("the record is nested deeper than the limit of {MAX_DEPTH}; flatten it")))
        } else {
            Ok(())
        })
    }

    /// False at the end of the input.
    fn skip_to_record(&mut self) -> io::Result<bool> {
        while !self.skip_buffered() {
            if !self.fill()? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Passes over white space and the punctuation of an enclosing array. False if nothing else has arrived.
    fn skip_buffered(&mut self) -> bool {
        // Files that were joined with `cat` keep their byte-order marks.
        const MARK: &[u8] = "\u{feff}".as_bytes();
        while self.start < self.end {
            match (self.buffer[self.start], self.array) {
                (b'\n', _) => {
                    self.line += 1;
                    self.indent = 0;
                    self.in_indent = true;
                }
                (byte, _) if byte.is_ascii_whitespace() => self.indent += usize::from(self.in_indent),
                (byte, _) if byte == b',' || MARK.contains(&byte) => {}
                (b'[', None) => {
                    self.array = Some(self.line);
                    self.in_indent = false;
                }
                (b']', Some(_)) => self.array = None,
                _ => return true,
            }
            self.start += 1;
        }
        false
    }

    fn take(&mut self, length: usize) {
        self.last = (self.line, length);
        self.start += length;
        self.line += count(self.raw(), |byte| byte == b'\n');
        self.in_indent = false;
    }

    /// Reads once, so that a line on an open pipe is handled as soon as it is there. False at the end.
    fn fill(&mut self) -> io::Result<bool> {
        let Some(bytes) = &mut self.bytes else { return Ok(false) };
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            self.end -= self.start;
            self.start = 0;
        }
        // It starts small, as most inputs are.
        let room = self.buffer.len().clamp(CHUNK / 64, CHUNK);
        self.buffer.resize(self.buffer.len().max(self.end + room + room.min(CHUNK - room)), 0);
        loop {
            match bytes.read(&mut self.buffer[self.end..]) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                read => {
                    let read = read?;
                    self.end += read;
                    return Ok(read > 0);
                }
            }
        }
    }
}

/// The record at the start, and its length. Checking UTF-8 once is much faster than once per string.
#[inline]
fn parse_first<T: DeserializeOwned>(bytes: &[u8]) -> Option<(T, usize)> {
    let text = from_utf8(bytes).or_else(|error| from_utf8(&bytes[..error.valid_up_to()])).ok()?;
    let mut parser = serde_json::Deserializer::from_str(text).into_iter();
    Some((parser.next()?.ok()?, parser.byte_offset()))
}

/// Summing bytes within a chunk lets the compiler use vector instructions.
fn count(text: &[u8], wanted: impl Fn(u8) -> bool) -> usize {
    text.chunks(224)
        .map(|chunk| usize::from(chunk.iter().fold(0u8, |sum, byte| sum + u8::from(wanted(*byte)))))
        .sum()
}

fn is_too_deep(text: &[u8]) -> bool {
    let mut frame = Frame::new(0, false);
    frame.feed(text);
    frame.too_deep
}

/// One JSON document. An error has its line, from 1, and a message that starts with the field.
pub(crate) fn parse<T: DeserializeOwned>(text: &[u8]) -> Result<T, (usize, String)> {
    if !text.trim_ascii_start().starts_with(b"{") {
        return Err((1, "this is not a JSON object; write each record as {\"key\": value, ...}".to_owned()));
    }
    let describe = |path: String, error: &serde_json::Error| {
        let message = error.to_string();
        let cause =
            crate::model::text::cut(message.rsplit_once(" at line ").map_or(&*message, |parts| parts.0), 400);
        let why = match error.classify() {
            serde_json::error::Category::Data => cause.into_string(),
            serde_json::error::Category::Eof => {
                "the record is cut short; check that it was written whole".to_owned()
            }
            _ => format!("not valid JSON in UTF-8: {cause}"),
        };
        let path = path.trim_end_matches(['?', '.']);
        (error.line().max(1), if path.is_empty() { why } else { format!("{path}: {why}") })
    };
    let mut parser = serde_json::Deserializer::from_slice(text);
    let record = serde_path_to_error::deserialize(&mut parser)
        .map_err(|error| describe(error.path().to_string(), error.inner()))?;
    parser.end().map(|()| record).map_err(|error| describe(String::new(), &error))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(serde::Deserialize)]
    struct Row {
        id: u32,
    }

    /// Gives its bytes a few at a time, as a pipe may.
    struct Trickle(io::Cursor<String>, usize);

    impl Read for Trickle {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            let size = buffer.len().min(self.1);
            self.0.read(&mut buffer[..size])
        }
    }

    /// Each record's id, or `!` and the line of its rejection.
    fn read(text: &str, size: usize) -> String {
        let bytes = Box::new(Trickle(io::Cursor::new(text.to_owned()), size));
        let mut records = Records::new(Stream { name: "test".into(), bytes });
        let mut found = Vec::new();
        // Whatever can be split off is, so that this is tested to change nothing.
        while let Some(row) = records.next::<Row>().unwrap() {
            found.push(row);
            while let Some(mut lines) = records.split_off(30) {
                found.extend(std::iter::from_fn(|| lines.next::<Row>().unwrap()));
            }
        }
        found
            .into_iter()
            .map(|row| row.map_or_else(|bad| format!("!{} ", bad.line), |row| format!("{} ", row.id)))
            .collect()
    }

    #[test]
    fn a_bad_record_never_takes_its_neighbours_with_it() {
        for (text, expected) in [
            ("", ""),
            ("[]", ""),
            (
                "{\"id\":1}\n{\"id\":2}\r\n{\"a\":[{}\n{\"id\":\"x\"}\n\n{\"id\":6}\n{\"id\":7}\n{",
                "1 2 !3 !4 6 7 !8 ",
            ),
            ("{\"id\":1}\r\n\r\n{\"id\":2}", "1 2 "),
            ("{\"id\":1}{\"id\":2}\n\u{feff}{\"id\":3}", "1 2 3 "),
            ("[{\"id\":1},{\"id\":2}]\n[{\"id\":3}]", "1 2 3 "),
            ("{\n\"id\": 1,\n\"a\": [\n{\n},\n{\n}\n]\n}", "1 "),
            ("{\"id\":1,\"a\":\"}\\\"{\"}", "1 "),
            ("[{\"id\":1},null,7,{\"id\":\"x\"},{\"id\":2}]", "1 !1 !1 !1 2 "),
            ("warning: {oops\n{\"id\":2}", "!1 2 "),
            ("{\"id\":1,\"a\":\"cut\n{\"id\":2}\n{\"id\":3}", "!1 2 3 "),
            ("{\"id\":1\n{\"id\":2}\n{\"id\":3}", "!1 2 3 "),
            ("{\"id\":1,\n{\"id\":2}\n{\"id\":3}", "!1 2 3 "),
            ("{\"id\":1,\"a\":[\n{\"id\":2}\n{\"id\":3}", "!1 2 3 "),
            ("{\"id\":1,\"a\":[\n{\"id\":2}", "!1 2 "),
            ("{\"id\":1,\"a\":\n{\"id\":2,\"a\":\n{\"id\":3}\n{\"id\":4}", "!1 !2 3 4 "),
            ("[\n  {\n    \"id\": \"x\"\n  },\n  {\n    \"id\": 2\n  }\n]", "!3 2 "),
            (
                "[\n  {\n    \"a\": \"cut,\n    \"b\": [\n      {\"id\": 9}\n    ]\n  },\n  {\"id\": 2}\n]",
                "!3 2 ",
            ),
            ("[\n{\"id\":1},\n{\"id\":2}", "1 2 !1 "),
        ] {
            for size in [1, 3, usize::MAX] {
                assert_eq!(read(text, size), expected, "{text:?} in pieces of {size}");
            }
        }
    }

    #[test]
    fn a_record_past_a_limit_is_rejected_even_in_a_field_that_is_not_read() {
        let nested =
            |depth| format!("{{\"id\":1,\"a\":{}{}}}\n{{\"id\":2}}", "[".repeat(depth), "]".repeat(depth));
        assert_eq!(read(&nested(MAX_DEPTH - 1), usize::MAX), "1 2 ");
        assert_eq!(read(&nested(MAX_DEPTH), usize::MAX), "!1 2 ");
        let wide = format!("{{\"id\":1,\"a\":[{}0]}}\n{{\"id\":2}}", "0,".repeat(MAX_VALUES));
        assert_eq!(read(&wide, usize::MAX), "!1 2 ");
        let long = format!("{{\"id\":1,\"a\":\"{}\"}}\n{{\"id\":2}}", "x".repeat(MAX_RECORD + CHUNK));
        assert_eq!(read(&long, usize::MAX), "!1 2 ");
    }
}
