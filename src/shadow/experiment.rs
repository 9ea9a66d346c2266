//! One call of a `Shadow`, with what [`Shadow::observe`] has no room for.

use std::time::Instant;

use compact_str::{CompactString, ToCompactString};
use serde::Serialize;

use super::Shadow;
use super::pool::{Call, Job, json};
use crate::panic_guard::contain;

/// A comparison that is being set up. See [`Shadow::experiment`].
#[derive(Debug)]
#[must_use = "call `run` or `observe` to make the comparison"]
pub struct Experiment<'a> {
    pub(super) shadow: &'a Shadow,
    pub(super) call: Call,
}

impl Experiment<'_> {
    /// Adds the trait `tag.KEY=VALUE`. The value is a short word, a number or a flag; other text is hashed.
    pub fn tag(mut self, key: &str, value: impl std::fmt::Display) -> Self {
        let value = contain(|| value.to_compact_string()).unwrap_or(CompactString::const_new("error:panic"));
        self.call.tags.push((key.into(), value));
        self
    }

    /// Runs and times `legacy` here, and returns its value. Otherwise it is as [`Shadow::observe`].
    pub fn run<Old, New>(
        mut self,
        legacy: impl FnOnce() -> Old,
        candidate: impl FnOnce() -> New + Send + 'static,
    ) -> Old
    where
        Old: Clone + Serialize + Send + 'static,
        New: Serialize,
    {
        let started = Instant::now();
        let legacy_value = legacy();
        self.call.old_time = Some(started.elapsed());
        self.observe(legacy_value, candidate)
    }

    /// As [`Shadow::observe`], for a legacy value that is already there.
    pub fn observe<Old, New>(self, legacy_value: Old, candidate: impl FnOnce() -> New + Send + 'static) -> Old
    where
        Old: Clone + Serialize + Send + 'static,
        New: Serialize,
    {
        let Self { shadow, call } = self;
        // A job that is refused is dropped here, and its `Drop` is the caller's code too.
        let queued = contain(|| {
            let old = legacy_value.clone();
            let job: Job = Box::new(move |worker| worker.compare(call, json(move || old), candidate));
            shadow.queue.try_send(job).ok()
        });
        if queued.flatten().is_none() {
            shadow.writer.lose(1);
        }
        legacy_value
    }
}
