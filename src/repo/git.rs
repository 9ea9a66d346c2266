//! Running the `git` program, in a repository whose configuration a job may have written.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};

use crate::process::capture::{self, Bounds};

/// Only there to end a hang, such as on a FIFO where git expects a file.
const BOUNDS: Bounds = Bounds { timeout: Duration::from_mins(5), max_output: u64::MAX };

/// These would point git at another repository than the one in the folder, or change what a path means.
const INHERITED: [&str; 11] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_PREFIX",
    "GIT_NAMESPACE",
    "GIT_CONFIG",
    "GIT_LITERAL_PATHSPECS",
    "GIT_GLOB_PATHSPECS",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
];

/// `git` in `dir`. It runs no hook, fsmonitor or pager, fetches nothing, and does not refresh the index.
///
/// Filters and text conversions have no such switch: do not use a subcommand that reads worktree files or prints a diff.
pub(crate) fn command(dir: &Path) -> Command {
    let mut git = Command::new("git");
    git.arg("-C").arg(dir).args(["--no-pager", "--no-optional-locks", "--no-replace-objects"]);
    for setting in ["core.fsmonitor=false", "core.hooksPath=/dev/null", "log.showSignature=false"] {
        git.args(["-c", setting]);
    }
    for name in INHERITED {
        git.env_remove(name);
    }
    // An empty list of protocols also stops a git that is too old for GIT_NO_LAZY_FETCH.
    git.envs([("GIT_NO_LAZY_FETCH", "1"), ("GIT_ALLOW_PROTOCOL", ""), ("GIT_TERMINAL_PROMPT", "0")]);
    git.env("LC_ALL", "C");
    git
}

/// The standard output of a [`command`] that must succeed.
pub(crate) fn output(git: &mut Command, input: &[u8]) -> Result<Vec<u8>> {
    let mut printed = Vec::new();
    stream(git, input, &mut printed, &[0])?;
    Ok(printed)
}

/// Hands the standard output of a [`command`] to `output`. An exit code that is not `expected` is an error.
pub(crate) fn stream(
    git: &mut Command,
    input: &[u8],
    output: &mut dyn std::io::Write,
    expected: &[i32],
) -> Result<()> {
    let finished = capture::run(git, input, output, BOUNDS).map_err(|why| anyhow!("git {why}"))?;
    if finished.status.code().is_some_and(|code| expected.contains(&code)) {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&finished.stderr);
    match said.lines().find_map(|line| line.strip_prefix("fatal: ")).or_else(|| said.lines().last()) {
        Some(why) => bail!("git failed: {why}"),
        None => bail!("git failed with {}", finished.status),
    }
}

/// The fields of output that was asked for with `-z`.
pub(crate) fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split_inclusive(|byte| *byte == 0).map(|field| field.strip_suffix(b"\0").unwrap_or(field))
}
