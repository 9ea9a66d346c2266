//! For Prometheus. Labels hold surfaces, logs and our own words: never a binding or a value.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::compare::Direction;
use crate::model::time::Time;
use crate::readiness::report::{ReadinessReport, SurfaceReport};
use crate::readiness::triage::Status;
use crate::readiness::verdict::{Blocker, Verdict};

type Labels = Vec<(&'static str, String)>;

/// `states` counts the bindings by answer and state.
pub(crate) fn render(
    report: &ReadinessReport,
    states: &BTreeMap<(&str, String), u64>,
) -> Result<String, std::fmt::Error> {
    let mut registry = Registry::with_prefix("assess");
    let mut gauge = |name: &str, help: &str, samples: Vec<(Labels, u64)>| {
        let family = Family::<Labels, Gauge>::default();
        for (labels, value) in samples {
            family.get_or_create(&labels).set(value.try_into().unwrap_or(i64::MAX));
        }
        registry.register(name, help, family);
    };
    let per_surface = |samples: &dyn Fn(&SurfaceReport) -> Vec<(Labels, u64)>| {
        let labelled = |surface: &SurfaceReport| {
            let name = vec![("surface", surface.surface.to_string())];
            samples(surface).into_iter().map(move |(labels, value)| ([name.clone(), labels].concat(), value))
        };
        report.surfaces.iter().flat_map(labelled).collect()
    };
    let one =
        |value: &dyn Fn(&SurfaceReport) -> u64| per_surface(&|surface| vec![(Vec::new(), value(surface))]);
    let label = |name, word: &str| vec![(name, word.to_owned())];
    let seconds = |time: Option<Time>| time.map_or(0, |time| time.since(Time::from_micros(0)).as_secs());

    let verdicts = per_surface(&|surface| {
        Verdict::ALL
            .iter()
            .map(|verdict| (label("verdict", verdict.as_str()), (surface.verdict == *verdict).into()))
            .collect()
    });
    gauge("verdict", "1 for the surface's current verdict", verdicts);
    let blockers = per_surface(&|surface| {
        Blocker::ALL
            .iter()
            .map(|blocker| (label("blocker", blocker.as_str()), surface.blockers.contains(blocker).into()))
            .collect()
    });
    gauge("blocker", "1 for each condition that the clean run fails", blockers);
    // Zeros too, so that a rule can see a count rise.
    let classes = per_surface(&|surface| {
        let pairs = Direction::ALL
            .iter()
            .flat_map(|direction| Status::ALL.iter().map(move |status| (*direction, *status)));
        let sample = |(direction, status): (Direction, Status)| {
            let classes =
                surface.classes.iter().filter(|class| class.direction == direction && class.status == status);
            (
                [label("direction", direction.as_str()), label("status", status.as_str())].concat(),
                classes.count() as u64,
            )
        };
        pairs.map(sample).collect()
    });
    gauge("classes", "Distinct kinds of divergence", classes);
    let comparisons = per_surface(&|SurfaceReport { comparisons: all, .. }| {
        let counts = [
            ("agreed", all.agreed),
            ("waived", all.waived),
            ("diverged", all.diverged),
            ("undecided", all.undecided),
            ("not_compared", all.not_compared),
        ];
        counts.map(|(outcome, count)| (label("outcome", outcome), count)).into()
    });
    gauge("comparisons", "Comparisons in the log", comparisons);
    gauge(
        "clean_bindings",
        "Distinct bindings that agreed in the clean run",
        one(&|surface| surface.bindings),
    );
    gauge("clean_seconds", "The length of the clean run", one(&|surface| surface.clean_seconds));
    gauge(
        "lost_observations",
        "Observations rejected or dropped in the clean run",
        one(&|surface| surface.lost_observations.count),
    );

    gauge(
        "waived_bindings",
        "Distinct bindings with a waived divergence",
        one(&|surface| surface.waived_bindings),
    );
    gauge(
        "undecided_bindings",
        "Bindings in the clean run whose last outcome was undecided",
        one(&|surface| surface.undecided_bindings.count),
    );
    let by_state = states
        .iter()
        .map(|((answer, state), count)| ([label("answer", answer), label("state", state)].concat(), *count));
    gauge("bindings", "Bindings by their latest state", by_state.collect());

    let logs = |value: &dyn Fn(Option<Time>) -> u64| {
        report.loops().into_iter().map(|(log, last_seen, _)| (label("log", log), value(last_seen))).collect()
    };
    gauge("last_comparison_timestamp_seconds", "When the log last compared anything, or 0", logs(&seconds));
    gauge("max_silence_seconds", "The policy's max_silence", logs(&|_| report.max_silence_seconds));

    let durations = Family::<Labels, Gauge<f64, AtomicU64>>::default();
    for surface in &report.surfaces {
        for (side, timings) in [("old", surface.old_ms), ("new", surface.new_ms)] {
            for (percentile, milliseconds) in
                timings.iter().flat_map(|it| [("50", it.median), ("99", it.p99)])
            {
                let labels = [
                    label("surface", &surface.surface),
                    label("side", side),
                    label("percentile", percentile),
                ];
                durations.get_or_create(&labels.concat()).set(milliseconds / 1000.0);
            }
        }
    }
    registry.register("duration_seconds", "How long the old and the new code took", durations);

    let mut text = String::new();
    prometheus_client::encoding::text::encode_registry(&mut text, &registry)?;
    Ok(text)
}
