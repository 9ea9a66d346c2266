//! Threads whose panics stay inside the shadow.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::time::Duration;

use crate::diagnostics::Diagnostics;

thread_local! {
    static IN_SHADOW: Cell<bool> = const { Cell::new(false) };
}

/// A host's panic hook may print, page someone or end the process. It is wrapped so that it still gets
/// every panic but ours.
pub(crate) fn spawn(
    name: &str,
    diagnostics: &Diagnostics,
    work: impl FnOnce() + Send + 'static,
) -> std::io::Result<()> {
    static WRAP: Once = Once::new();
    // A thread that is unwinding may not set the hook.
    if !std::thread::panicking() {
        WRAP.call_once(|| {
            let host = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                if !IN_SHADOW.try_with(Cell::get).unwrap_or(false) {
                    host(panic);
                }
            }));
        });
    }
    // A candidate gets as much stack as on a main thread, since an overflow cannot be caught.
    let thread = std::thread::Builder::new().name(name.to_owned()).stack_size(8 << 20);
    let diagnostics = diagnostics.clone();
    let guarded = move || {
        if contain(work).is_none() {
            diagnostics.failed("a background thread crashed; please report this");
        }
    };
    thread.spawn(guarded).map(drop)
}

/// For work on a disk that may hang. After `limit` it is left to go on alone.
pub(crate) fn wait_at_most(limit: Duration, work: impl FnOnce() + Send + 'static) {
    let (working, done) = std::sync::mpsc::channel::<()>();
    let _ = std::thread::Builder::new().spawn(move || {
        contain(work);
        drop(working);
    });
    let _ = done.recv_timeout(limit);
}

/// `None` if `work` panicked.
pub(crate) fn contain<T>(work: impl FnOnce() -> T) -> Option<T> {
    let outer = IN_SHADOW.replace(true);
    let done = catch_unwind(AssertUnwindSafe(work)).map_err(|payload| {
        // Even a panic's payload can panic when it is dropped.
        let _ = catch_unwind(AssertUnwindSafe(|| drop(payload))).map_err(std::mem::forget);
    });
    IN_SHADOW.set(outer);
    done.ok()
}

/// A panic elsewhere must not spread through a lock. Nothing guarded here can be left half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
