//! Making sure that a SIGKILL to `assess` leaves none of an enforced command's processes running.
//!
//! Only an ancestor can find them all, so `assess` splits in two. The front is the process that the caller started, and
//! only passes on signals and the status. Its child does the work. When either dies, the other kills the whole tree.

use std::io;
use std::ops::ControlFlow;
use std::os::unix::process::ExitStatusExt;

use rustix::process::{Pid, Signal, getpid, getppid};

use super::signals::{Relay, at_parents_death, die_of};
use super::tree::{Tree, adopt_orphans};
use super::{LONG_INTERVAL, UserCommand, pass_on};

/// The front, as its child knows it.
pub(crate) struct Front(Pid);

impl Front {
    /// The child continues. The front breaks once that has ended, with the status to exit with.
    /// This process must have no other thread.
    pub fn split_off(command: &UserCommand) -> io::Result<ControlFlow<u8, Self>> {
        adopt_orphans()?;
        let (front, tree) = (Self(getpid()), Tree::new());
        #[expect(unsafe_code, reason = "no safe interface forks")]
        // SAFETY: with one thread, the child is a whole copy.
        match unsafe { libc::fork() } {
            ..0 => Err(io::Error::last_os_error()),
            child => match Pid::from_raw(child) {
                Some(child) => stand_before(child, tree, command).map(ControlFlow::Break),
                None => {
                    front.die_together();
                    Ok(ControlFlow::Continue(front))
                }
            },
        }
    }

    /// From now on the front's death ends this process at once.
    pub(super) fn die_together(&self) {
        at_parents_death(Signal::KILL);
        if self.is_gone() {
            die_of(libc::SIGKILL);
        }
    }

    /// From now on the front's death only wakes a [`Relay`].
    pub(super) fn outlive(&self) {
        at_parents_death(Signal::CHILD);
    }

    pub(super) fn is_gone(&self) -> bool {
        getppid() != Some(self.0)
    }
}

/// Gives the status to exit with.
fn stand_before(child: Pid, mut tree: Tree, command: &UserCommand) -> io::Result<u8> {
    let mut relay = Relay::new(command.inherited).inspect_err(|_| _ = tree.kill(child))?;
    let status = loop {
        match tree.reap(child, relay.witness()) {
            Some(status) => break status,
            None => relay.wait(child, LONG_INTERVAL),
        }
    };
    relay.finish();
    if status.signal().is_some() {
        tree.kill(child);
    }
    Ok(pass_on(status))
}
