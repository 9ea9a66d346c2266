//! How long the old code and the new code took, as histograms.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::de::words::words;

/// Each bucket is this much wider than the one before, so a percentile is right to within one percent.
const GROWTH: f64 = 1.02;
/// Shorter times count as this many milliseconds.
const SHORTEST: f64 = 1e-6;

words! {
    pub(crate) enum Side { Old = "old", New = "new", }
}

pub(crate) fn bucket(milliseconds: f64) -> i32 {
    milliseconds.max(SHORTEST).log(GROWTH).round() as i32
}

#[derive(Clone, Copy, Serialize)]
pub(crate) struct Percentiles {
    pub count: u64,
    pub median: f64,
    pub p99: f64,
}

impl Percentiles {
    /// From the count in each bucket.
    pub fn of(buckets: &BTreeMap<i32, u64>) -> Option<Self> {
        let count: u64 = buckets.values().sum();
        let percentile = |percent: u64| {
            let mut below = 0;
            let (bucket, _) = buckets.iter().find(|(_, in_bucket)| {
                below += **in_bucket;
                below * 100 >= count * percent
            })?;
            format!("{:.2e}", GROWTH.powi(*bucket)).parse().ok()
        };
        Some(Self { count, median: percentile(50)?, p99: percentile(99)? })
    }
}
