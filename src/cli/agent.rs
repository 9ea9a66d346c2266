//! `assess hook agent`. To an agent, exit status 2 is a refusal and standard output is an answer or a prompt.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use serde_json::json;

use super::isolation::drain_stdin;
use super::scope::{ScopeArgs, accepted};
use super::shield::shielded;
use super::{Exit, messages};
use crate::assessment::boundary::Cause;
use crate::cli::render::out::Out;
use crate::de::read::duration;
use crate::disk::path::resolved;
use crate::git::discover::worktree_root;
use crate::git::managers::or_note_loss;
use crate::input::agent_event::{Event, EventName, WRITING_TOOLS};
use crate::model::text::{cut, hash, printable, shell_word};
use crate::ops::agent::{EventVerdict, Hook, Terms};
use crate::ops::boundary_log::AwaitedVerdict;
use crate::ops::context::Context;

const TIMEOUT: &str = "50s";
/// The agent is told to wait this much longer, since one that gives up on a hook lets the tool run.
const AGENTS_EXTRA_SECONDS: u64 = 10;
/// How many breaches the agent is told of.
const LISTED: usize = 20;

/// Hold Claude Code or Codex to a scope. It reads one of their hook events from standard input
///
/// Without --enforce it only logs: it prints nothing and exits 0, whatever happens. Paths in the options start at the
/// worktree's root.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  assess hook agent --writes 'src/**' --settings
  assess hook agent --enforce --spec tasks/ENG-42.md --settings")]
pub(super) struct Args {
    /// Refuse a write that is out of scope or cannot be judged, and send the agent back if it stops after one
    #[arg(long)]
    enforce: bool,
    /// Print the agent's configuration for this command, for .claude/settings.json or .codex/hooks.json
    #[arg(long)]
    settings: bool,
    /// A file or folder outside the worktree that the agent's tools may write; repeat it for more
    #[arg(long, value_name = "PATH")]
    allow_outside: Vec<PathBuf>,
    /// Give up on an event after this long. --settings has the agent wait longer
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = TIMEOUT)]
    timeout: Duration,
    #[command(flatten)]
    scope: ScopeArgs,
}

impl Args {
    pub fn run(self, repo: Option<&Path>, context: &Context, out: &mut Out) -> Result<Exit> {
        if self.settings {
            return self.print_settings(repo, context, out).map(|()| Exit::Yes);
        }
        let terms = |context: &Context, root: &Path| {
            let declared = self.scope.declared(context, root)?;
            Ok(Terms { outside: declared.outside(&self.allow_outside)?, scope: accepted(declared)? })
        };
        let options: Vec<_> =
            std::env::args_os().skip(1).filter(|argument| argument != "--enforce").collect();
        let hook = Hook {
            enforce: self.enforce,
            repo,
            project: project(),
            options: hash(options.join("\0".as_ref()).as_encoded_bytes()),
            context,
            terms: &terms,
        };
        Ok(answer(self.enforce, self.timeout, repo, context, |event, verdict| hook.handle(event, verdict)))
    }

    /// The scope is checked here, since the shadow will say nothing of a bad one.
    fn print_settings(&self, repo: Option<&Path>, context: &Context, out: &mut Out) -> Result<()> {
        let folder =
            repo.map_or(r#""${CLAUDE_PROJECT_DIR:-.}""#.into(), |it| shell_word(&it.to_string_lossy()));
        let repo = repo.unwrap_or(Path::new("."));
        if let Ok(root) = worktree_root(repo) {
            let is_there = root == resolved(Path::new("."));
            ensure!(is_there, "the hook's paths will start at {}; run this there", root.display());
        }
        let scope = self.scope.for_commits(repo, None, || Ok(context.policy()?.policy))?;
        ensure!(scope.is_some(), "there is no scope; give one, such as --writes 'src/**'");

        let arguments = std::env::args_os().skip(1).filter(|argument| argument != "--settings");
        let words: Vec<_> = arguments.map(|argument| shell_word(&argument.to_string_lossy())).collect();
        let command = format!("assess {}", words.join(" "));
        let names_log = words.iter().any(|word| word.trim_start_matches('\'').starts_with("--db"));
        let log = names_log.then(|| context.first_log_path()).transpose()?;
        let log = log.as_deref().map(Path::to_string_lossy);
        let quietly = format!(" 2>/dev/null{}", or_note_loss(Some(&folder), log.as_deref()));
        // These endings are for an `assess` that is missing or is killed. At a stop, status 2 would never let the agent go.
        let (ending, before_a_write) = if self.enforce { ("", " || exit 2") } else { (&*quietly, &*quietly) };
        let timeout = self.timeout.as_secs().saturating_add(AGENTS_EXTRA_SECONDS);
        let run = |ending| json!([{"type": "command", "command": format!("{command}{ending}"), "timeout": timeout}]);
        let hooks = json!({
            "SessionStart": [{"hooks": run(ending)}],
            "PreToolUse": [{"matcher": WRITING_TOOLS, "hooks": run(before_a_write)}],
            "Stop": [{"hooks": run(ending)}],
        });
        out.line(format_args!("{:#}", json!({"hooks": hooks})))
    }
}

fn project() -> Option<PathBuf> {
    std::env::var_os("CLAUDE_PROJECT_DIR").filter(|folder| !folder.is_empty()).map(PathBuf::from)
}

/// Answers the event as a failure.
pub(super) fn after_usage_error(
    error: &clap::Error,
    enforce: bool,
    repo: Option<&Path>,
    context: &Context,
) -> Exit {
    let message = error.to_string();
    let cause = message.lines().next().unwrap_or_default().trim_start_matches("error: ");
    answer(enforce, duration(TIMEOUT).unwrap_or_default(), repo, context, |_, verdict| {
        verdict.note_lost();
        Err(anyhow!("its options were refused: {cause}"))
    })
}

fn answer(
    enforce: bool,
    timeout: Duration,
    repo: Option<&Path>,
    context: &Context,
    handle: impl FnOnce(&Event, &AwaitedVerdict) -> Result<Option<EventVerdict>>,
) -> Exit {
    if !enforce && let Ok(nowhere) = File::options().write(true).open("/dev/null") {
        let _ = rustix::stdio::dup2_stderr(&nowhere);
    }
    let event = Event::read(std::io::stdin());
    drain_stdin();
    let (project, cwd) = (project(), event.as_ref().ok().and_then(|event| event.cwd.as_deref()));
    let verdict = AwaitedVerdict::new(context, [repo, project.as_deref(), cwd].into_iter().flatten());
    let event = match event.inspect_err(|_| verdict.note_lost()) {
        Ok(event) => event,
        Err(_) if !enforce => return Exit::Yes,
        // Nothing says which answer is expected, and this status refuses whatever it is.
        Err(error) => {
            messages::error(failure(&error));
            return Exit::Failure;
        }
    };
    let refuse = |reason: String| if enforce { refuse(&event, &reason) } else { Exit::Yes };
    let give_up = |why| {
        verdict.note_lost();
        if refuse(failure(&why)) == Exit::Yes { 0 } else { 2 }
    };
    match shielded(timeout, give_up, || handle(&event, &verdict)) {
        Ok(Ok(None)) => Exit::Yes,
        Ok(Ok(Some(objection))) => refuse(explain(&objection, event.name)),
        Ok(Err(error)) => refuse(failure(&error)),
        Err(status) => Exit::Passed(status),
    }
}

/// There is no answer that allows: it would skip the agent's own permission checks.
fn refuse(event: &Event, reason: &str) -> Exit {
    let answer = match event.name {
        EventName::PreToolUse => json!({"hookSpecificOutput": {
            "hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason,
        }}),
        EventName::Stop if event.stop_hook_active != Some(true) => {
            json!({"decision": "block", "reason": reason})
        }
        // This is shown to the user, and holds nothing up.
        _ => json!({"systemMessage": reason}),
    };
    match writeln!(std::io::stdout(), "{answer}") {
        Ok(()) => Exit::Yes,
        Err(_) => {
            messages::error(reason);
            Exit::Failure
        }
    }
}

fn failure(error: &anyhow::Error) -> String {
    let why = printable(&cut(&format!("{error:#}"), 1000));
    format!("The assess hook cannot check the scope, so it refuses. The user has to mend this: {why}")
}

fn explain(EventVerdict { boundary, scope, snapshot }: &EventVerdict, event: EventName) -> String {
    if let Some(why) = &boundary.unknown_because {
        return printable(&format!(
            "assess cannot tell whether every change is in scope, since {why}. The user should check."
        ));
    }
    let is_write = event == EventName::PreToolUse;
    let mut lines = vec![
        if is_write { "assess refuses this write:" } else { "assess found changes that are out of scope:" }
            .to_owned(),
    ];
    lines.extend(boundary.breaches.iter().take(LISTED).map(|breach| format!("- {}", breach.message)));
    if let more @ 1.. = boundary.breaches.len().saturating_sub(LISTED) {
        lines.push(format!("- and {more} more"));
    }
    if boundary.breaches.iter().take(LISTED).all(|breach| breach.cause != Cause::OutsideScope) {
        lines.push(format!("The scope {scope}."));
    }
    lines.push(match snapshot {
        None => "Stay within the scope, or ask the user to widen it.".to_owned(),
        Some(snapshot) => format!(
            "Undo those that you made, leave any others alone, and tell the user. To list them: assess boundary audit {}",
            shell_word(&snapshot.to_string_lossy())
        ),
    });
    lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n")
}
