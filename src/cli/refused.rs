//! A command line that was refused. A shadow still steps aside, and the verdict that it owed counts as lost.

use std::ffi::{OsStr, OsString};
use std::io::IsTerminal;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::anyhow;

use super::isolation::drain_stdin;
use super::run::modes::unwatched;
use super::{Exit, agent, messages};
use crate::ops::boundary_log::AwaitedVerdict;
use crate::ops::context::Context;
use crate::process::supervise::UserCommand;

pub(super) fn after_usage_error(error: &clap::Error) -> Exit {
    let line = Line(std::env::args_os().take_while(|argument| argument != "--").collect());
    let is_for_a_person = std::io::stdin().is_terminal() || line.has("--settings");
    if line.has_command("hook", "agent") && !is_for_a_person {
        let enforce = line.0.iter().any(|argument| argument.as_bytes().starts_with(b"--enforce"));
        return agent::after_usage_error(error, enforce, line.value("--repo"), &line.context());
    }
    let _ = error.print();
    let note_lost = || AwaitedVerdict::new(&line.context(), line.value("--repo")).note_lost();
    let command: Vec<_> = std::env::args_os().skip(line.0.len() + 1).collect();
    if line.has("run") && line.has("--shadow") && !line.has("--enforce") && !command.is_empty() {
        let command = UserCommand::new(command);
        note_lost();
        return Exit::Passed(unwatched(&command, anyhow!("its options were refused")));
    }
    let is_a_shadows_push =
        line.has_command("hook", "pre-push") && !line.has("--enforce") && !is_for_a_person;
    if is_a_shadows_push || (line.has_command("boundary", "audit") && line.value("--binding").is_some()) {
        note_lost();
    }
    if !line.has("--exit-zero") {
        return Exit::Failure;
    }
    if line.has("-") || line.has("record") {
        drain_stdin();
    }
    Exit::Yes
}

/// The arguments before any `--`.
struct Line(Vec<OsString>);

impl Line {
    fn has(&self, wanted: &str) -> bool {
        self.0.iter().any(|argument| argument == wanted)
    }

    fn has_command(&self, group: &str, command: &str) -> bool {
        self.0.iter().skip_while(|argument| *argument != group).any(|argument| argument == command)
    }

    /// From `--option VALUE` or `--option=VALUE`.
    fn value(&self, option: &str) -> Option<&Path> {
        let joined = format!("{option}=");
        let words = || self.0.iter().map(|argument| argument.as_bytes());
        let next = words().skip_while(|word| *word != option.as_bytes()).nth(1);
        let next = next.filter(|word| !word.starts_with(b"-"));
        let value = next.or_else(|| words().find_map(|word| word.strip_prefix(joined.as_bytes())))?;
        (!value.is_empty()).then(|| Path::new(OsStr::from_bytes(value)))
    }

    fn context(&self) -> Context {
        Context::new(None, Vec::from_iter(self.value("--db").map(PathBuf::from)), messages::diagnostics())
    }
}
