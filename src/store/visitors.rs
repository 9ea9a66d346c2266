//! Whether another program has opened a file. SQLite cannot say whether anyone waits for its lock.

use std::os::fd::OwnedFd;
use std::path::Path;

pub(super) struct Visitors(OwnedFd);

impl Visitors {
    #[cfg(target_os = "linux")]
    pub fn watch(path: &Path) -> Option<Self> {
        use rustix::fs::inotify::{CreateFlags, WatchFlags, add_watch, init};

        let events = init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
        add_watch(&events, path, WatchFlags::OPEN).ok()?;
        Some(Self(events))
    }

    #[cfg(not(target_os = "linux"))]
    pub fn watch(_: &Path) -> Option<Self> {
        None
    }

    /// Since this was last asked.
    pub fn are_none(&self) -> bool {
        rustix::io::read(&self.0, &mut [0; 64]) == Err(rustix::io::Errno::AGAIN)
    }
}
