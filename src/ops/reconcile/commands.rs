//! Legacy commands: the team's own scripts, asked for their answers a few at a time.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use compact_str::CompactString;

use crate::model::legacy::Legacy;
use crate::panic_guard::lock;
use crate::policy::surface::Surface;
use crate::process::capture::{self, Bounds, Failure};

/// Scripts mostly wait, on the network or on a start-up, so this does not follow the number of cores.
const AT_ONCE: usize = 4;
/// After this many timeouts in a row a command rests, for as long as they took. Its bindings are then undecided.
const MAX_HANGS: u32 = 8;
/// Longer than most ticks, so that usually only a pipe asks again.
const MIN_REST: Duration = Duration::from_mins(1);
/// An answer is a word.
const MAX_OUTPUT: u64 = 64 << 10;

pub(super) struct Question<'a> {
    pub surface: &'a Surface,
    pub binding: &'a str,
    pub json: &'a [u8],
}

pub(super) struct Reply {
    pub answer: Legacy,
    /// What went wrong, if the answer is an error.
    pub trouble: Option<String>,
}

/// Asks commands, and leaves alone those that keep timing out.
#[derive(Default)]
pub(super) struct Asker {
    /// By surface.
    hangs: Mutex<BTreeMap<CompactString, Hangs>>,
}

#[derive(Default)]
struct Hangs {
    in_a_row: u32,
    resting_since: Option<Instant>,
}

impl Asker {
    /// The replies, in the questions' order.
    pub fn ask_all(&self, questions: &[Question<'_>]) -> Vec<Option<Reply>> {
        let mut replies: Vec<_> = questions.iter().map(|_| None).collect();
        let queue = Mutex::new(questions.iter().zip(&mut replies));
        let work = || {
            while let Some((question, reply)) = queue.lock().ok().and_then(|mut queue| queue.next()) {
                *reply = self.ask_unless_resting(question);
            }
        };
        std::thread::scope(|scope| {
            for _ in 1..AT_ONCE.min(questions.len()) {
                // With fewer threads it is only slower.
                let _ = std::thread::Builder::new().spawn_scoped(scope, work);
            }
            work();
        });
        replies
    }

    fn ask_unless_resting(&self, question: &Question<'_>) -> Option<Reply> {
        let name = &question.surface.name;
        let rest = question.surface.timeout().saturating_mul(MAX_HANGS).max(MIN_REST);
        let resting_since = lock(&self.hangs).get(name).and_then(|hangs| hangs.resting_since);
        if resting_since.is_some_and(|since| since.elapsed() < rest) {
            return Some(Reply { answer: Legacy::unknown(), trouble: None });
        }
        let reply = ask(question)?;
        let mut all = lock(&self.hangs);
        if reply.answer == Legacy::new("error:timeout") {
            let hangs = all.entry(name.clone()).or_default();
            hangs.in_a_row += 1;
            hangs.resting_since = (hangs.in_a_row >= MAX_HANGS).then(Instant::now);
        } else {
            all.remove(name);
        }
        Some(reply)
    }

    /// The surfaces whose commands are not being asked.
    pub fn resting(&self) -> Vec<CompactString> {
        let all = lock(&self.hangs);
        all.iter().filter(|(_, hangs)| hangs.resting_since.is_some()).map(|(name, _)| name.clone()).collect()
    }
}

/// `None` if assess was stopped first, which is no fault of the script's.
fn ask(question: &Question<'_>) -> Option<Reply> {
    if crate::process::stop::requested() {
        return None;
    }
    let (program, arguments) = question.surface.rules.command.as_ref()?.split_first()?;
    let mut command = Command::new(program);
    command.args(arguments).env("ASSESS_BINDING", question.binding);
    let error = |kind: &str, what: String| {
        let trouble = format!("the command for {} on {} {what}", question.surface.name, question.binding);
        Some(Reply { answer: Legacy::new(&format!("error:{kind}")), trouble: Some(trouble) })
    };

    let mut output = Vec::new();
    let bounds = Bounds { timeout: question.surface.timeout(), max_output: MAX_OUTPUT };
    let finished = match capture::run(&mut command, question.json, &mut output, bounds) {
        Ok(finished) => finished,
        Err(Failure::Stopped) => return None,
        Err(failure @ Failure::Timeout) => return error("timeout", failure.to_string()),
        Err(failure @ Failure::Spawn(_)) => return error("spawn", failure.to_string()),
        Err(failure) => return error("exit", failure.to_string()),
    };
    let output = crate::input::files::text(&output[..]).unwrap_or_else(|_| "not\ntext".to_owned());
    let answer = match (finished.status.code(), output.trim()) {
        // A crash in Python or Node also exits 1, but says so on standard error.
        (Some(code @ (0 | 1)), "") if finished.stderr.trim_ascii().is_empty() => Legacy::flag(code == 0),
        (Some(0 | 1), line) if !line.is_empty() && !line.contains('\n') => Legacy::new(line),
        (Some(0 | 1), "") => {
            return error("exit", "wrote only to standard error; have it print its answer".to_owned());
        }
        // Its output may quote the binding, so none of it is repeated.
        _ => {
            return error(
                "exit",
                format!("gave no one-line answer ({}); run it by hand to see why", finished.status),
            );
        }
    };
    Some(Reply { answer, trouble: None })
}
