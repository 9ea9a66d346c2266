//! Adding waivers and resolutions, and counting what they cover.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use serde::Serialize;

use super::context::Context;
use super::query::why::Study;
use crate::clock::Clock;
use crate::compare::Direction;
use crate::model::glob::Wildcard;
use crate::model::text::{not_among, same_name};
use crate::model::time::{CLOCK_SKEW, Time};
use crate::readiness::cause::Portion;
use crate::readiness::divergence::Classes;
use crate::readiness::selector::{Selector, exactly, option};
use crate::readiness::triage::{Reach, Ruling, Status, WaiverState};
use crate::store::read::Logs;
use crate::store::{LOCK_TIMEOUT, Log, Settled};

/// A waiver as it is listed.
#[derive(Serialize)]
pub(crate) struct Waiver {
    #[serde(flatten)]
    pub ruling: Ruling,
    pub state: WaiverState,
    /// The sightings of the divergences that it covers, wholly or in part.
    pub hits: u64,
    /// Of those, the ones that are open all the same, for reasons that no waiver covers.
    pub still_open: u64,
}

pub(crate) fn waivers(logs: &Logs, now: Time) -> Result<(Vec<Waiver>, Classes)> {
    let catalog = logs.catalog()?;
    let listed =
        |ruling: &Ruling| Waiver { state: ruling.state(now), ruling: ruling.clone(), hits: 0, still_open: 0 };
    let mut waivers: Vec<_> = catalog.classes.rulings.waivers.iter().map(listed).collect();
    if !waivers.is_empty() {
        logs.each_divergence(&catalog, now, |divergence| {
            for place in divergence.waivers {
                waivers[place].hits += divergence.sightings.seen.count;
                waivers[place].still_open +=
                    if divergence.status.is_open() { divergence.sightings.seen.count } else { 0 };
            }
            Ok(())
        })?;
    }
    Ok((waivers, catalog.classes))
}

/// With `any_cause`, it may cover every looser divergence that has its two answers.
pub(crate) fn add_waiver(ruling: Ruling, any_cause: bool, context: &Context) -> Result<Waiver> {
    let (path, policy) = (context.first_log_path()?, context.policy()?.policy);
    // A waiver may come before the first tick.
    let mut log = Log::create(&path, LOCK_TIMEOUT, &policy)?;
    let logs = context.open_logs()?;
    if !any_cause && ruling.selector.narrowing.goes_by_answers_alone() {
        let mut surface = policy.recorded_surface(&ruling.selector.surface);
        if surface.answer.is_none() {
            surface = crate::policy::surface::Surface::plain(&surface.name, logs.answer_of(&surface.name)?);
        }
        if ruling.selector.could_cover_looser(&surface) {
            bail!(
                "that waiver would hide every case in which the new answer allows what the old check refuses, whatever its \
                 cause; waive only the cause that you mean, or add --any-cause. For example: {}{}",
                narrow_command(&ruling, &logs, context)?,
                context.log_option()
            );
        }
    }
    let id = log.add_ruling(&ruling, &Settled::default())?;
    let (waivers, classes) = waivers(&logs, ruling.at)?;
    let is_new = |waiver: &Waiver| waiver.ruling.id == id && waiver.ruling.log == path.display().to_string();
    let Some(waiver) = waivers.into_iter().find(is_new) else {
        bail!("waiver {id} was added, but cannot be read back")
    };
    if waiver.state == WaiverState::Expired {
        context.diagnostics.warn("--until is in the past, so this waiver has already expired");
    } else if waiver.hits == 0 {
        context.diagnostics.warn(format_args!(
            "it matches nothing in {} yet: {}",
            path.display(),
            no_match(&ruling.selector, &classes)
        ));
    }
    Ok(waiver)
}

/// The same waiver for the first looser cause that it would cover now, or else for one of the bindings.
fn narrow_command(ruling: &Ruling, logs: &Logs, context: &Context) -> Result<String> {
    let (catalog, Selector { surface, old, new, .. }) = (logs.catalog()?, &ruling.selector);
    let reason = option("reason", ruling.reason.as_deref().unwrap_or_default());
    let only = Wildcard::lower_case(&Wildcard::escape(surface)).map_err(anyhow::Error::msg)?;
    let causes = Study::read(context, logs, ruling.at)?.explain(Some(&only)).causes;
    let is_meant =
        |it: &Portion| it.direction == Direction::Looser && old.matches(&it.old) && new.matches(&it.new);
    if let Some(waiver) =
        causes.into_iter().filter(|cause| is_meant(&cause.portion)).find_map(|cause| cause.waiver)
    {
        return Ok(format!("assess waiver add {} {reason}", waiver.options));
    }
    let mut example = None;
    logs.each_divergence(&catalog, ruling.at, |divergence| {
        let subject = catalog.classes.subject(&divergence.row);
        if example.is_none() && divergence.status.is_open() && ruling.selector.selects(subject) {
            example = subject.binding.map(|binding| exactly("binding", binding));
        }
        Ok(())
    })?;
    let options = [("surface", surface.as_str()), ("old", old.as_str()), ("new", new.as_str())]
        .map(|(name, value)| option(name, value));
    Ok(format!(
        "assess waiver add {} {} {reason}",
        options.join(" "),
        example.as_deref().unwrap_or("--when TRAIT")
    ))
}

/// Returns how many classes it is about.
pub(crate) fn resolve(mut ruling: Ruling, context: &Context) -> Result<usize> {
    let (path, policy) = (context.first_log_path()?, context.policy()?.policy);
    let mut log = Log::open(&path, &policy)?;
    let (logs, clock) = (context.open_logs()?, Clock::default().now());
    let is_ahead = ruling.at > clock.plus(CLOCK_SKEW);
    let (mut matched, mut has_later, mut settled) = (BTreeSet::new(), false, Settled::default());
    logs.frozen(|| {
        let reported_until = Some(ruling.at.plus(policy.file.readiness.max_silence()));
        ruling.reach = Reach { reported_until, known: logs.last_writes()?, clock: Some(clock) };
        let mut catalog = logs.catalog()?;
        catalog.classes.rulings.resolutions.push(ruling.clone());
        let (classes, mut unresolved) = (&catalog.classes, BTreeSet::new());
        let is_own_log = classes.logs.first().is_some_and(|first| first.path == path.display().to_string());
        settled.write = classes
            .logs
            .first()
            .and_then(|first| ruling.reach.known.get(&first.identity))
            .copied()
            .unwrap_or(0);
        // By the machine's clock, so that a sighting after a --now in the past is not taken for one in the future.
        logs.each_divergence(&catalog, clock, |divergence| {
            let is_resolved = divergence.status == Status::Resolved;
            for row in divergence.rows() {
                let is_matched = classes.resolutions(row, clock).any(|(known, _)| known.id == ruling.id);
                matched.extend(is_matched.then_some(row.class));
                has_later |= is_matched && !is_resolved;
                unresolved.extend((!is_resolved).then_some(row.class));
                settled.rows.extend(
                    (is_matched && is_resolved && row.place.log == 0 && !row.place.is_pruned)
                        .then_some(row.place.id),
                );
            }
            Ok(())
        })?;
        settled.classes = catalog.ids_of(0, |class| !unresolved.contains(&class));
        if is_ahead || !is_own_log {
            settled = Settled::default();
        }
        // Resolving restarts the clean run, which a typing mistake should not do.
        ensure!(
            !matched.is_empty(),
            "no class matches, so nothing was resolved: {}",
            no_match(&ruling.selector, classes)
        );
        Ok(())
    })?;
    log.add_ruling(&ruling, &settled)?;
    if has_later {
        context.diagnostics.warn(
            "the log already has a later sighting, so that class is still open; resolve it at a later --now",
        );
    }
    if is_ahead {
        context.diagnostics.warn(
            "that time is in the future, and hides every sighting until then; to correct it, run this again with the right --now",
        );
    }
    Ok(matched.len())
}

/// Why a ruling matches no divergence.
fn no_match(selector: &Selector, classes: &Classes) -> String {
    let surfaces: BTreeSet<_> = classes.all.keys().map(|key| key.surface.as_str()).collect();
    if surfaces.is_empty() {
        "the log has no divergences".to_owned()
    } else if !surfaces.iter().any(|surface| same_name(surface, &selector.surface)) {
        not_among("diverging surface", &selector.surface, &Vec::from_iter(surfaces))
    } else if selector.narrowing.is_empty() {
        "copy the answers from `assess divergences --group`, or end one with * to cover its reasons"
            .to_owned()
    } else {
        "`assess show BINDING` has the traits and pointers of its divergences; a trait must hold at every sighting".to_owned()
    }
}
