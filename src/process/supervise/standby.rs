//! A shell that waits beside us, and does what we no longer can if we are killed.

use std::hash::{BuildHasher, RandomState};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use rustix::process::Pid;

use crate::panic_guard::lock;

const SCRIPT: &str = include_str!("standby.sh");

/// Without `/bin/sh` it does nothing. Dropping it dismisses the shell, except in a panic.
pub(crate) struct Standby {
    note: Option<PathBuf>,
    /// Once we are gone, the command's processes are no longer a tree. So they carry this number as their limit on
    /// file locks, which every child inherits, `/proc` shows, and Linux has not applied since 2.4.
    mark: u64,
    shell: Mutex<Option<Child>>,
}

impl Standby {
    /// If we are killed, the shell makes the empty file `note`, with up to two folders above it.
    pub fn new(note: Option<PathBuf>) -> Self {
        let mark = RandomState::new().hash_one(0) >> 3 | 1 << 61;
        Self { note, mark, shell: Mutex::new(None) }
    }

    /// Has the shell kill this command too, with all that it starts.
    #[expect(unsafe_code, reason = "no safe interface acts between fork and exec")]
    pub(super) fn mark(&self, command: &mut Command) {
        let mark = self.mark;
        // SAFETY: two system calls, with no allocation.
        unsafe {
            command.pre_exec(move || {
                set_mark(None, Some(mark));
                Ok(())
            });
        }
    }

    pub(super) fn start(&self) -> Option<Pid> {
        let mut shell = Command::new("/bin/sh");
        // The command's `pgrep -f` could match the script or the log's path, so neither is an argument. And our
        // environment could change what a shell does: with `TMOUT`, bash stops waiting.
        shell.args(["-c", r#"eval "$s""#]).env_clear().env("s", SCRIPT).env("mark", self.mark.to_string());
        shell.env("note", self.note.clone().unwrap_or_default());
        shell.env("PATH", std::env::var_os("PATH").unwrap_or_default());
        // Its own group, so that it outlives a SIGKILL to ours.
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        let shell = shell.spawn().ok()?;
        let pid = Pid::from_child(&shell);
        // If we are part of an outer run, it has to outlive that too.
        set_mark(Some(pid), None);
        *lock(&self.shell) = Some(shell);
        Some(pid)
    }

    pub fn dismiss(&self) {
        if let Some(mut shell) = lock(&self.shell).take() {
            super::end_helper(&mut shell);
        }
    }
}

impl Drop for Standby {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.dismiss();
        }
    }
}

#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
fn set_mark(process: Option<Pid>, mark: Option<u64>) {
    #[cfg(target_os = "linux")]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, prlimit};
        let maximum = getrlimit(Resource::Locks).maximum;
        let _ = prlimit(process, Resource::Locks, Rlimit { current: mark.or(maximum), maximum });
    }
}
