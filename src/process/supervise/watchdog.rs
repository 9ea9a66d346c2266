//! A way out of work that may never return, such as reading a FIFO or a dead network drive.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

/// Does `work`. If that takes longer than `timeout`, calls `give_up` on another thread, which should end or
/// replace the process. It is never called once this has returned.
pub(crate) fn within<T>(timeout: Duration, give_up: impl FnOnce() + Send, work: impl FnOnce() -> T) -> T {
    std::thread::scope(|scope| {
        let (_working, done) = channel::<()>();
        let _ = std::thread::Builder::new().spawn_scoped(scope, move || {
            if done.recv_timeout(timeout) == Err(RecvTimeoutError::Timeout) {
                give_up();
            }
        });
        work()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_gives_up_on_work_that_hangs_and_on_no_other() {
        let (release, stuck) = channel();
        assert_eq!(within(Duration::ZERO, || release.send(7).unwrap(), || stuck.recv()), Ok(7));
        assert_eq!(within(Duration::from_hours(1), || panic!("gave up"), || 7), 7);
    }
}
