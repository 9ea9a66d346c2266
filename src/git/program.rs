//! Running the `git` program, in a repository whose configuration a job may have written.

use std::path::Path;
use std::process::Command;
use std::sync::{LazyLock, mpsc};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};

use crate::disk::path::{as_bytes, as_path};
use crate::process::capture::{self, Bounds, Failure};

/// This only ends a hang, such as on a FIFO where git expects a file.
static TIMEOUT: LazyLock<Duration> = LazyLock::new(|| {
    let set = std::env::var("ASSESS_GIT_TIMEOUT").ok().and_then(|text| humantime::parse_duration(&text).ok());
    set.unwrap_or(Duration::from_mins(1))
});
const TOO_SLOW: &str =
    "git did not answer in time; look for a FIFO among its files, or raise ASSESS_GIT_TIMEOUT";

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

/// `git` in `dir`. It runs no hook file, fsmonitor or pager, fetches nothing, and does not refresh the index. Neither
/// grafts nor replacements change what it sees.
///
/// Filters, merge drivers and configured hooks have no such switch. A subcommand that could run one needs [`disarmed`].
pub(super) fn command(dir: &Path) -> Command {
    let mut git = with_users_hooks(dir);
    git.args(["-c", "core.hooksPath=/dev/null"]);
    git
}

/// As [`command`], for questions about the hooks. It must not be used for anything that runs one.
pub(super) fn with_users_hooks(dir: &Path) -> Command {
    let mut git = Command::new("git");
    git.arg("-C").arg(dir).args(["--no-pager", "--no-optional-locks", "--no-replace-objects"]);
    for setting in ["core.fsmonitor=false", "log.showSignature=false", "merge.renormalize=false"] {
        git.args(["-c", setting]);
    }
    git.env("GIT_GRAFT_FILE", "/dev/null/none");
    for name in INHERITED {
        git.env_remove(name);
    }
    // An empty list of protocols also stops a git that is too old for GIT_NO_LAZY_FETCH.
    git.envs([("GIT_NO_LAZY_FETCH", "1"), ("GIT_ALLOW_PROTOCOL", ""), ("GIT_TERMINAL_PROMPT", "0")]);
    git.env("LC_ALL", "C");
    git
}

/// The [`command`] that `git` makes, with every filter and configured hook off, and with git's own text merge in place
/// of each merge driver.
pub(super) fn disarmed(git: impl Fn() -> Command) -> Result<Command> {
    let programs = r"^(filter\.|hook\..+\.event$|merge\..+\.driver$)";
    let keys = answer(git().args(["config", "-z", "--name-only", "--get-regexp", programs]), b"", &[0, 1])?;
    let mut git = git();
    git.envs([("ASSESS_NOTHING", ""), ("ASSESS_MERGE", "git merge-file -q %A %O %B")]);
    for key in fields(&keys) {
        let value: &[u8] = if key.starts_with(b"merge.") { b"=ASSESS_MERGE" } else { b"=ASSESS_NOTHING" };
        // Unlike `-c`, this takes a key that has `=` in it.
        git.arg(as_path(&[b"--config-env=", key, value].concat()));
    }
    Ok(git)
}

/// An object folder that sees all of a repository's objects, and takes the new ones that a question makes git write.
pub(super) fn scratch_objects(common_dir: &Path) -> std::io::Result<tempfile::TempDir> {
    let scratch = tempfile::tempdir()?;
    std::fs::create_dir(scratch.path().join("info"))?;
    std::fs::write(scratch.path().join("info/alternates"), as_bytes(&common_dir.join("objects")))?;
    Ok(scratch)
}

/// The standard output of a [`command`] that must succeed.
pub(super) fn output(git: &mut Command, input: &[u8]) -> Result<Vec<u8>> {
    answer(git, input, &[0])
}

/// As [`output`], for a question whose exit code may be any that is `expected`.
pub(super) fn answer(git: &mut Command, input: &[u8], expected: &[i32]) -> Result<Vec<u8>> {
    answer_up_to(git, input, expected, u64::MAX)
}

/// As [`answer`]. More than `max_output` bytes are an error.
pub(super) fn answer_up_to(
    git: &mut Command,
    input: &[u8],
    expected: &[i32],
    max_output: u64,
) -> Result<Vec<u8>> {
    let mut printed = Vec::new();
    let bounds = Bounds { timeout: *TIMEOUT, max_output };
    let finished = capture::run(git, input, &mut printed, bounds).map_err(|why| match why {
        Failure::Timeout => anyhow!(TOO_SLOW),
        why => anyhow!("git {why}"),
    })?;
    if finished.status.code().is_some_and(|code| expected.contains(&code)) {
        return Ok(printed);
    }
    let said = String::from_utf8_lossy(&finished.stderr);
    match said.lines().find_map(|line| line.strip_prefix("fatal: ")).or_else(|| said.lines().last()) {
        Some(why) => bail!("git failed: {why}"),
        None => bail!("git failed with {}", finished.status),
    }
}

/// Gives libgit2 the same timeout as the program. A call that hangs cannot be stopped, so its thread is left behind.
pub(super) fn in_time<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new().spawn(move || drop(sender.send(work())))?;
    receiver.recv_timeout(*TIMEOUT).map_err(|why| match why {
        mpsc::RecvTimeoutError::Timeout => anyhow!(TOO_SLOW),
        mpsc::RecvTimeoutError::Disconnected => anyhow!("it crashed; please report this"),
    })?
}

/// The fields of output that was asked for with `-z`.
pub(super) fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split_inclusive(|byte| *byte == 0).map(|field| field.strip_suffix(b"\0").unwrap_or(field))
}

/// The best common ancestor of all the commits. libgit2's answer would follow grafts.
pub(super) fn merge_base(mut git: Command, commits: &[git2::Oid]) -> Result<Option<String>> {
    git.args(["merge-base", "--octopus"]).args(commits.iter().map(ToString::to_string));
    let printed = answer(&mut git, b"", &[0, 1])?;
    Ok(String::from_utf8_lossy(&printed).lines().next().map(str::to_owned))
}
