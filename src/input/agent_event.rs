//! What Claude Code and Codex send to a hook. Prompts, contents and command lines are passed over.

use std::io::Read;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::{files, json};

/// An event holds all of a file that is to be written.
const MAX_MIB: u64 = 64;
/// Linux's own limit.
const MAX_PATH: usize = 4096;
/// The tools that [`Event::writes`] knows, as a hook's matcher.
pub(crate) const WRITING_TOOLS: &str = "Write|Edit|MultiEdit|NotebookEdit|apply_patch";

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) enum EventName {
    SessionStart,
    PreToolUse,
    Stop,
    Other,
}

/// Agents keep adding events, so any other word is passed over. What is no word may be a write's event, damaged.
impl TryFrom<String> for EventName {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        match name.trim().to_ascii_lowercase().as_str() {
            "sessionstart" => Ok(Self::SessionStart),
            "pretooluse" => Ok(Self::PreToolUse),
            "stop" => Ok(Self::Stop),
            word if !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric()) => {
                Ok(Self::Other)
            }
            _ => Err("is not the name of an event"),
        }
    }
}

#[derive(Deserialize)]
pub(crate) struct Event {
    #[serde(rename = "hook_event_name")]
    pub name: EventName,
    pub session_id: Option<String>,
    pub cwd: Option<PathBuf>,
    /// The agent is already going on because a hook kept it from stopping.
    pub stop_hook_active: Option<bool>,
    /// Why a session starts.
    source: Option<String>,
    tool_name: Option<String>,
    tool_input: Option<Box<RawValue>>,
}

/// A path as the tool was given it.
#[derive(Debug, PartialEq)]
pub(crate) struct Write {
    pub path: String,
    pub removes: bool,
}

#[derive(Deserialize)]
struct FileInput {
    #[serde(alias = "notebook_path")]
    file_path: String,
}

#[derive(Deserialize)]
struct PatchInput {
    command: String,
}

impl Event {
    pub fn read(input: impl Read) -> Result<Self> {
        parse(&files::text_up_to(input, MAX_MIB).context("cannot read the event")?)
            .context("the event is malformed")
    }

    /// Whether the agent has done nothing yet in this conversation.
    pub fn is_first(&self) -> bool {
        self.name == EventName::SessionStart && !matches!(self.source.as_deref(), Some("resume" | "compact"))
    }

    /// What its tool is about to write. It is empty for a tool that names no files, such as a shell.
    pub fn writes(&self) -> Result<Vec<Write>> {
        let input = self.tool_input.as_deref().map_or("", RawValue::get);
        let tool = self.tool_name.as_deref().map(str::trim).filter(|tool| !tool.is_empty());
        let writes = match tool.context("the event has no tool_name")?.to_ascii_lowercase().as_str() {
            "apply_patch" => in_patch(&parse::<PatchInput>(input).context("tool_input")?.command),
            tool if WRITING_TOOLS.split('|').any(|known| known.eq_ignore_ascii_case(tool)) => {
                vec![Write {
                    path: parse::<FileInput>(input).context("tool_input")?.file_path,
                    removes: false,
                }]
            }
            _ => return Ok(Vec::new()),
        };
        ensure!(!writes.is_empty(), "the patch names no file");
        let is_path = |path: &str| (1..=MAX_PATH).contains(&path.len()) && !path.contains('\0');
        ensure!(writes.iter().all(|write| is_path(&write.path)), "a path is empty, too long or has a NUL");
        Ok(writes)
    }
}

fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    json::parse(text.as_bytes()).map_err(|(_, why)| anyhow!(why))
}

/// The files of one of Codex's patches, with both ends of a rename.
fn in_patch(patch: &str) -> Vec<Write> {
    let mut writes: Vec<Write> = Vec::new();
    let mut is_in_update = false;
    for line in patch.lines() {
        // In an update, a line that starts with a space is the file's own text. Elsewhere a header may be indented.
        let line = if is_in_update { line.trim_end() } else { line.trim() };
        let Some((action, path)) = line.strip_prefix("*** ").and_then(|header| header.split_once(": "))
        else {
            continue;
        };
        match (action, writes.last_mut()) {
            ("Add File" | "Delete File" | "Update File", _) => is_in_update = action == "Update File",
            ("Move to", Some(moved)) if is_in_update => moved.removes = true,
            _ => continue,
        }
        writes.push(Write { path: path.to_owned(), removes: action == "Delete File" });
    }
    writes
}
