//! Opens what the user named: a file, a folder or standard input.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

use super::parallel_reader::Streams;
use crate::clock::Clock;
use crate::model::text::hash;
use crate::model::time::{HOUR, Time, YEAR_2000};

/// Settings and specs are a few kilobytes.
const MAX_TEXT_MIB: u64 = 1;

/// A stream of records, and its name in messages.
pub(crate) struct Stream {
    pub name: String,
    pub bytes: Box<dyn Read + Send>,
}

pub(crate) fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// The size of files on disk. `None` if one is a pipe or a terminal, which has a live host behind it.
pub(crate) fn total_size(paths: &[PathBuf]) -> Option<u64> {
    paths.iter().map(|path| Some(metadata(path).filter(fs::Metadata::is_file)?.len())).sum()
}

/// A number that stays the same until the file is rewritten, or its mode is changed.
pub(crate) fn stamp(path: &Path) -> u64 {
    let stamp = metadata(path).map(|it| (it.ino(), it.len(), it.mode(), it.mtime(), it.mtime_nsec()));
    hash(format!("{stamp:?}").as_bytes())
}

/// One [`stamp`] for all of these files. `None` as for [`total_size`].
pub(crate) fn identity(paths: &[PathBuf]) -> Option<u64> {
    total_size(paths).map(|_| paths.iter().map(|path| stamp(path)).fold(0, u64::wrapping_add))
}

/// Files that nothing has written for an hour, as when their exporter has died. What they say was true then, and
/// reading it again must not make a clean run longer.
pub(crate) struct StaleFiles {
    /// By the name of its stream: when each was written, and whether that has dated a line.
    files: BTreeMap<String, (Time, AtomicBool)>,
}

impl StaleFiles {
    /// `None` if there are none, as under `--now`. A pipe is none, nor is a file whose time a tool has zeroed.
    pub fn find(paths: &[PathBuf], clock: Clock) -> Option<Self> {
        let stale = |path: &PathBuf| {
            let written = Time::from(metadata(path).filter(fs::Metadata::is_file)?.modified().ok()?);
            (clock.0.is_none() && written.micros() >= YEAR_2000 && clock.now().since(written) > HOUR)
                .then(|| (name_of(path), (written, AtomicBool::new(false))))
        };
        Some(Self { files: paths.iter().filter_map(stale).collect() }).filter(|found| !found.files.is_empty())
    }

    /// The time of a line that gives none, if its stream is one of these.
    pub fn date(&self, stream: &str) -> Option<Time> {
        let (written, has_dated) = self.files.get(stream)?;
        if !has_dated.load(Ordering::Relaxed) {
            has_dated.store(true, Ordering::Relaxed);
        }
        Some(*written)
    }

    /// What to tell the user, if a line was dated.
    pub fn note(&self) -> Option<String> {
        let dated = self.files.iter().filter(|(_, (_, has_dated))| has_dated.load(Ordering::Relaxed));
        let (name, (written, _)) = dated.min_by_key(|(_, (written, _))| *written)?;
        Some(format!(
            "{name} was last written at {} UTC, so its lines without a time count as of then; check what should \
             rewrite it, or give --now",
            written.utc().format("%Y-%m-%d %H:%M")
        ))
    }
}

fn name_of(path: &Path) -> String {
    if is_stdin(path) { "<stdin>".to_owned() } else { path.display().to_string() }
}

fn metadata(path: &Path) -> Option<fs::Metadata> {
    if is_stdin(path) { Path::new("/dev/stdin") } else { path }.metadata().ok()
}

/// Whether it is no file or folder, and so may stay open for days.
pub(crate) fn is_pipe(path: &Path) -> bool {
    (is_stdin(path) || !path.is_dir()) && total_size(&[path.to_owned()]).is_none()
}

/// The path itself or, for a folder, its JSON files by name. Hidden files are skipped.
pub(crate) fn list(path: &Path) -> Result<Vec<PathBuf>> {
    if is_stdin(path) || !fs::metadata(path).with_context(|| cannot_read(path))?.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = Vec::new();
    for entry in fs::read_dir(path).with_context(|| cannot_read(path))? {
        let (file, name) =
            entry.map(|entry| (entry.path(), entry.file_name())).with_context(|| cannot_read(path))?;
        let name = name.to_string_lossy().to_lowercase();
        let is_json = [".json", ".jsonl", ".ndjson"].iter().any(|ending| name.ends_with(ending));
        if is_json && !name.starts_with('.') && file.is_file() {
            files.push(file);
        }
    }
    files.sort();
    Ok(files)
}

/// Opens each path only when the reader reaches it.
pub(crate) fn streams(paths: Vec<PathBuf>) -> Streams {
    Box::new(paths.into_iter().map(|path| open(&path)))
}

fn open(path: &Path) -> Result<Stream> {
    Ok(if is_stdin(path) {
        Stream { name: name_of(path), bytes: Box::new(io::stdin()) }
    } else {
        let file = File::open(path).with_context(|| cannot_read(path))?;
        Stream { name: name_of(path), bytes: Box::new(file) }
    })
}

/// UTF-8 without its byte-order mark, from UTF-8 or from UTF-16 that has one.
pub(crate) fn decode<R: Read>(bytes: R) -> DecodeReaderBytes<R, Vec<u8>> {
    DecodeReaderBytesBuilder::new().strip_bom(true).utf8_passthru(true).build(bytes)
}

/// All of a small text, such as a policy, a manifest or a task spec.
pub(crate) fn text(bytes: impl Read) -> Result<String> {
    text_up_to(bytes, MAX_TEXT_MIB)
}

pub(super) fn text_up_to(bytes: impl Read, mib: u64) -> Result<String> {
    let mut text = Vec::new();
    decode(bytes).take((mib << 20) + 1).read_to_end(&mut text)?;
    ensure!(
        text.len() as u64 <= mib << 20,
        "it is larger than the limit of {mib} MiB; check that it is the right file"
    );
    String::from_utf8(text).context("it is not UTF-8; save it as that")
}

pub(crate) fn read_text(path: &Path) -> Result<String> {
    read_text_up_to(path, MAX_TEXT_MIB)
}

/// With its byte-order mark, if it has the one of UTF-8.
pub(crate) fn read_text_to_edit(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).with_context(|| cannot_read(path))?;
    let mark = if bytes.starts_with("\u{feff}".as_bytes()) { "\u{feff}" } else { "" };
    Ok(mark.to_owned() + &text(&bytes[..]).with_context(|| cannot_read(path))?)
}

pub(crate) fn read_text_up_to(path: &Path, mib: u64) -> Result<String> {
    File::open(path)
        .map_err(Into::into)
        .and_then(|file| text_up_to(file, mib))
        .with_context(|| cannot_read(path))
}

pub(crate) fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}
