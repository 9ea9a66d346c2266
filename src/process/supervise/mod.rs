//! Running someone's command just as it would run without us, while measuring all that it starts.
//!
//! It stays in our process group, so the terminal, job control and a CI runner's kill reach it as before.

mod confine;
mod signals;
mod standby;
mod tree;
pub(crate) mod watchdog;

use std::ffi::OsString;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use rustix::process::Pid;

pub(crate) use self::confine::Confinement;
use self::signals::{Inherited, Relay};
pub(crate) use self::standby::Standby;
use self::tree::Tree;
pub(crate) use self::tree::Usage;

/// How often the tree is measured: the first under a CPU or memory limit, the second otherwise.
const SHORT_INTERVAL: Duration = Duration::from_millis(20);
const LONG_INTERVAL: Duration = Duration::from_millis(250);
/// The pause after a measurement is this many times as long as it took, which bounds its share of a core.
const PAUSE_FACTOR: u32 = 20;

#[derive(Clone, Copy, Default)]
pub(crate) struct Limits {
    pub wall: Option<Duration>,
    pub cpu: Option<Duration>,
    pub memory_bytes: Option<u64>,
}

#[derive(Clone, Copy)]
pub(crate) enum Limit {
    Wall,
    Cpu,
    Memory,
}

impl Limits {
    pub fn passed(&self, used: Usage) -> Vec<Limit> {
        let wall = self.wall.is_some_and(|limit| used.wall > limit).then_some(Limit::Wall);
        let cpu = self.cpu.is_some_and(|limit| used.cpu > limit).then_some(Limit::Cpu);
        let memory =
            self.memory_bytes.is_some_and(|limit| used.memory_bytes > limit).then_some(Limit::Memory);
        [wall, cpu, memory].into_iter().flatten().collect()
    }
}

pub(crate) struct Ended {
    pub status: ExitStatus,
    pub usage: Usage,
    /// Someone asked it to stop, as with Ctrl-C, or stopped reading its output.
    pub interrupted: bool,
    /// Some of its processes could not be killed.
    pub survived: bool,
}

impl Ended {
    /// It died of a signal, and not of one that asked it to stop.
    pub fn crashed(&self) -> bool {
        let was_asked =
            |signal| signal == libc::SIGPIPE || (self.interrupted && signals::is_a_request(signal));
        self.status.signal().is_some_and(|signal| !was_asked(signal))
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum NotStarted {
    /// The command itself cannot be started.
    #[error("{0}")]
    Command(io::Error),
    #[error("cannot follow the command's processes: {0}")]
    Supervisor(io::Error),
}

/// A command, and the signal settings that it would have started with.
#[derive(Clone)]
pub(crate) struct UserCommand {
    words: Vec<OsString>,
    inherited: Inherited,
}

impl UserCommand {
    /// Call this before any other program is started.
    pub fn new(words: Vec<OsString>) -> Self {
        Self { words, inherited: Inherited::take() }
    }

    pub fn program(&self) -> std::borrow::Cow<'_, str> {
        self.words.first().map(|program| program.to_string_lossy()).unwrap_or_default()
    }

    /// Replaces this process with the command. It returns only if that cannot be started.
    pub fn exec(&self) -> io::Error {
        self.command().exec()
    }

    /// With `enforce`, a limit that is passed ends it, and nothing that it started outlives it, or us.
    ///
    /// The `standby` is left waiting, unless this fails for the supervisor's own reasons.
    pub fn supervise(
        &self,
        limits: Limits,
        enforce: bool,
        confinement: Option<&Confinement>,
        standby: &Standby,
    ) -> Result<Ended, NotStarted> {
        if let Err(error) = tree::adopt_orphans()
            && enforce
        {
            return Err(NotStarted::Supervisor(error));
        }
        let mut tree = Tree::new();
        let mut relay = Relay::new(self.inherited).map_err(NotStarted::Supervisor)?;
        let mut command = self.command();
        signals::tie_to_us(&mut command);
        if let Some(confinement) = confinement {
            confinement.apply_to(&mut command).map_err(NotStarted::Supervisor)?;
        }
        if enforce {
            standby.mark(&mut command);
        }
        tree.spare(standby.start());
        let started = Instant::now();
        let child = Pid::from_child(&command.spawn().map_err(NotStarted::Command)?);

        relay.command_started();

        let pace = if limits.cpu.is_some() || limits.memory_bytes.is_some() {
            SHORT_INTERVAL
        } else {
            LONG_INTERVAL
        };
        let mut next_look = SHORT_INTERVAL;
        let status = loop {
            if let Some(status) = tree.reap(child, relay.witness()) {
                break status;
            }
            tree.usage.wall = started.elapsed();
            if tree.usage.wall >= next_look {
                tree.measure(relay.witness());
                let cost = started.elapsed().saturating_sub(tree.usage.wall);
                next_look = started.elapsed() + (cost * PAUSE_FACTOR).clamp(pace, Duration::from_secs(1));
            }
            if enforce && !limits.passed(tree.usage).is_empty() {
                break ExitStatus::from_raw(libc::SIGKILL);
            }
            let until_limit = limits.wall.and_then(|limit| limit.checked_sub(started.elapsed()));
            relay.wait(child, next_look.saturating_sub(started.elapsed()).min(until_limit.unwrap_or(pace)));
        };
        tree.usage.wall = started.elapsed();
        let interrupted = relay.finish() || matches!(status.signal(), Some(libc::SIGINT | libc::SIGPIPE));
        // Only having no child at all proves that every process is gone, and it spares a look through `/proc`.
        standby.dismiss();
        tree.spare(None);
        tree.measure(None);
        let survived = enforce && !tree.kill(child);
        standby.start();
        Ok(Ended { status, usage: tree.usage, interrupted, survived })
    }

    fn command(&self) -> Command {
        let mut command = Command::new(self.words.first().map_or("".as_ref(), OsString::as_os_str));
        self.inherited.restore_in(command.args(self.words.iter().skip(1)));
        command
    }
}

/// Kills a child that is ours, and not the command's.
fn end_helper(helper: &mut Child) {
    // If it was killed and reaped along with the command's processes, its id is no longer ours to signal.
    if matches!(helper.try_wait(), Ok(None)) {
        let _ = helper.kill().and_then(|()| helper.wait());
    }
}

/// The status to exit with. If the command died of a signal then so do we, so that the caller sees the same.
pub(crate) fn pass_on(status: ExitStatus) -> u8 {
    if let Some(signal) = status.signal() {
        signals::die_of(signal);
    }
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)) as u8
}
