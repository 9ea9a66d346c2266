//! Giving a command the signals, and the signal settings, that it would have had without us.
#![expect(unsafe_code, reason = "no safe interface reads a disposition, or acts between fork and exec")]

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;
use std::{io, mem, ptr};

use libc::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH, c_int};
use rustix::process::{Pid, Resource, Rlimit, Signal, getpgid, getpgrp, kill_process, setrlimit};
use signal_hook::iterator::Signals;

const REQUESTS: [c_int; 4] = [SIGINT, SIGTERM, SIGHUP, SIGQUIT];
const OTHERS: [c_int; 4] = [SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH];

/// Whether this signal asks a program to stop.
pub(super) fn is_a_request(signal: c_int) -> bool {
    REQUESTS.contains(&signal)
}

static PIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);

/// Rust's runtime overwrites SIGPIPE's disposition before `main`, so it is read before that.
#[cfg(target_os = "linux")]
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn note() {
        PIPE_WAS_IGNORED.store(is_ignored(SIGPIPE), Ordering::Relaxed);
    }
    note
};

fn is_ignored(signal: c_int) -> bool {
    // SAFETY: zeroes are a valid `sigaction`, and with no new action this only reads.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &raw mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// The signals that were ignored when we started, as `nohup` ignores SIGHUP: a bit for each.
#[derive(Clone, Copy)]
pub(super) struct Inherited(u32);

impl Inherited {
    pub fn take() -> Self {
        let was_ignored = |signal: &c_int| match *signal {
            SIGPIPE => PIPE_WAS_IGNORED.load(Ordering::Relaxed),
            other => is_ignored(other),
        };
        let ignored = (1..32).filter(was_ignored).fold(0, |bits, signal| bits | 1 << signal);
        // SAFETY: no handler is involved.
        unsafe {
            // While it is ignored, no child's status can be had.
            libc::signal(SIGCHLD, libc::SIG_DFL);
            // Under `ulimit -f`, a write to the log must fail and not end us.
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
        }
        Self(ignored)
    }

    pub fn restore_in(self, command: &mut Command) {
        // SAFETY: `signal` may be called between fork and exec.
        unsafe {
            command.pre_exec(move || {
                libc::signal(libc::SIGXFSZ, libc::SIG_DFL);
                for signal in (1..32).filter(|signal| self.0 & 1 << signal != 0) {
                    libc::signal(signal, libc::SIG_IGN);
                }
                Ok(())
            });
        }
    }
}

/// SIGKILL is the one signal that cannot be passed on, so the kernel is asked to kill the command when we die.
pub(super) fn tie_to_us(command: &mut Command) {
    // SAFETY: one system call, with no allocation.
    unsafe {
        command.pre_exec(|| {
            #[cfg(target_os = "linux")]
            let _ = rustix::process::set_parent_process_death_signal(Some(Signal::KILL));
            Ok(())
        });
    }
}

pub(super) fn die_of(signal: c_int) {
    // Our core dump would replace the command's.
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    // SAFETY: no handler is involved, and the process is about to end.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

/// Passes on the signals that were sent to us alone. Once it exists, none of them ends this process,
/// so that an audit or a rollback is not cut short.
pub(super) struct Relay {
    received: Receiver<c_int>,
    inherited: Inherited,
    witness: Option<Witness>,
    /// The signals that the whole group got, and that have yet to come out of `received`.
    shared: u64,
    was_asked_to_stop: bool,
}

impl Relay {
    pub fn new(inherited: Inherited) -> io::Result<Self> {
        let mut signals = Signals::new(REQUESTS.into_iter().chain(OTHERS).chain([SIGCHLD]))?;
        let (sender, received) = channel();
        std::thread::Builder::new()
            .spawn(move || signals.forever().try_for_each(|signal| sender.send(signal)))?;
        Ok(Self { received, inherited, witness: Witness::new(), shared: 0, was_asked_to_stop: false })
    }

    /// Forgets which signals went to the group so far. The command may have missed them, so they will be passed on.
    pub fn command_started(&mut self) {
        self.take_shared();
    }

    /// The signals that went to the whole group since the last call.
    fn take_shared(&mut self) -> u64 {
        let seen = self.witness.as_ref().map_or(0, Witness::signals);
        if seen != 0 {
            self.witness = Witness::new();
        }
        seen
    }

    /// A child of ours that is not the command's.
    pub fn witness(&self) -> Option<Pid> {
        self.witness.as_ref().map(|witness| Pid::from_child(&witness.0))
    }

    /// Returns at a signal, at a child's end, or after `timeout`. `command` must not have been reaped.
    pub fn wait(&mut self, command: Pid, timeout: Duration) {
        let Some(signal) = self.received.recv_timeout(timeout).ok().filter(|signal| *signal != SIGCHLD)
        else {
            return;
        };
        self.was_asked_to_stop |= self.stops(signal);
        self.shared |= self.take_shared();
        let went_to_group = self.shared & 1 << signal != 0;
        self.shared &= !(1 << signal);
        // Many programs take a second Ctrl-C to mean "quit without cleaning up".
        let has_it = went_to_group && getpgid(Some(command)) == Ok(getpgrp());
        if let Some(signal) = Signal::from_named_raw(signal).filter(|_| !has_it) {
            let _ = kill_process(command, signal);
        }
    }

    /// Whether a stop was asked for. The command may have died of it before our handler ran.
    pub fn finish(self) -> bool {
        let seen = self.witness.as_ref().map_or(0, Witness::signals);
        let mut late = self.received.try_iter().chain((1..32).filter(|signal| seen & 1 << signal != 0));
        self.was_asked_to_stop || late.any(|signal| self.stops(signal))
    }

    fn stops(&self, signal: c_int) -> bool {
        is_a_request(signal) && self.inherited.0 & 1 << signal == 0
    }
}

/// An idle member of our process group with every signal blocked. A signal that is pending for it was sent to
/// the whole group. There is no other way to find that out.
struct Witness(Child);

impl Witness {
    fn new() -> Option<Self> {
        // It ends with its input, should we be killed.
        let mut cat = Command::new("cat");
        cat.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        // SAFETY: both calls may be made between fork and exec, and zeroes are a valid set.
        unsafe {
            cat.pre_exec(|| {
                let mut all = mem::zeroed();
                libc::sigfillset(&raw mut all);
                libc::sigprocmask(libc::SIG_BLOCK, &raw const all, ptr::null_mut());
                Ok(())
            });
        }
        cat.spawn().ok().map(Self)
    }

    /// Bit n is set if signal n is pending.
    fn signals(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id())).unwrap_or_default();
        let mask = status.lines().find_map(|line| line.strip_prefix("ShdPnd:"));
        mask.and_then(|hex| u64::from_str_radix(hex.trim(), 16).ok()).unwrap_or(0) << 1
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        super::end_helper(&mut self.0);
    }
}
