//! Using several cores, when there is enough work to pay for starting threads.

use std::sync::LazyLock;

use rayon::prelude::*;

/// Runs `work` in a pool of a few threads. More would only queue in the kernel, and use up file handles.
pub(super) fn in_parallel<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    static POOL: LazyLock<Option<rayon::ThreadPool>> = LazyLock::new(|| {
        let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(8));
        rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(16 << 20).build().ok()
    });
    match &*POOL {
        Some(pool) => pool.install(work),
        None => work(),
    }
}

/// A parallel `flat_map` that keeps the order. Outside [`in_parallel`], a short list is done on this thread.
pub(super) fn spread<'a, T: Sync, I: IntoIterator<Item: Send>>(
    items: &'a [T],
    work: impl Fn(&'a T) -> I + Send + Sync,
) -> Vec<I::Item> {
    const FEW: usize = 64;
    if items.len() <= 1 || (items.len() <= FEW && rayon::current_thread_index().is_none()) {
        return items.iter().flat_map(work).collect();
    }
    in_parallel(|| items.par_iter().flat_map_iter(work).collect())
}
