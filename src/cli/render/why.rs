//! Causes, in the words that every format shares, and for a terminal.

use std::path::Path;

use super::screen::{Screen, Tone};
use crate::compare::Direction;
use crate::compare::difference::ValueChange;
use crate::model::text::{count, shell_word};
use crate::model::traits::TraitPattern;
use crate::readiness::cause::{
    Basis, CauseReport, Effect, Fix, GroupCause, Obstacle, Portion, Unexplained, ValuePair,
};
use crate::readiness::selector::{Selector, option};
use crate::why::learn::ScopeAdvice;
use crate::why::plan::Plan;

const GROUPS: usize = 30;

/// Makes a user's word safe.
pub(super) type Quote = fn(&str) -> String;

/// Such as "met → unmet:draft", or "rounding at /total".
pub(super) fn title(portion: &Portion) -> String {
    match (portion.change, portion.differs.first()) {
        (Some(change), Some(pointer)) if !pointer.is_empty() => format!("{change} at {pointer}"),
        (Some(change), _) => format!("{} → {}: {change}", portion.old, portion.new),
        (None, _) if portion.examples.is_empty() => {
            format!("{} → {}", portion.old, portion.class.new_with_differences())
        }
        (None, _) => format!("{} → {}", portion.old, portion.new),
    }
}

fn amount(portion: &Portion) -> String {
    format!("{}{} of {}", if portion.estimated { "about " } else { "" }, portion.bindings, portion.of)
}

/// What marks the bindings of a cause, and how it was told.
pub(super) fn sentence(cause: &GroupCause, quote: Quote) -> String {
    let GroupCause { portion, conditions, agreeing, .. } = cause;
    let has_failed = portion.direction == Direction::Error && portion.new.starts_with("error");
    let others = if portion.change.is_some() || has_failed {
        "others".to_owned()
    } else {
        format!("that agreed on {}", quote(&portion.new))
    };
    let is_one = portion.bindings == 1;
    let against = |verb: &str| match (agreeing.count, agreeing.of) {
        (_, 0) if portion.change.is_none() => format!("none agreed on {}", quote(&portion.new)),
        (0, of) => format!("none of the {of} {others} do"),
        (count, of) => format!("so {verb} {count} of the {of} {others}"),
    };
    let list = |patterns: &[TraitPattern]| {
        patterns.iter().map(|it| quote(it.as_str())).collect::<Vec<_>>().join(" and ")
    };
    let untested = if cause.tested { "" } else { " (too few to test)" };
    match cause.basis {
        Basis::Traits => {
            let (when, unless) = (list(&conditions.when), list(&conditions.unless));
            let [have, lack] = if is_one { ["has", "lacks"] } else { ["have", "lack"] };
            let marks = match (when.is_empty(), unless.is_empty()) {
                (false, true) => format!("{have} {when}"),
                (true, _) => format!("{lack} {unless}"),
                (false, false) => format!("{have} {when} and {lack} {unless}"),
            };
            let verbs = if unless.is_empty() { ["have", "has"] } else { ["do", "does"] };
            format!("{} {marks}; {}{untested}", amount(portion), against(verbs[usize::from(agreeing.count == 1)]))
        }
        Basis::Fix => format!("{} would agree after one edit, though no trait marks them", amount(portion)),
        Basis::Answer if agreeing.of == 0 => {
            format!("the old check never agreed with {}{untested}", quote(&portion.new))
        }
        Basis::Answer => {
            format!("the old check agreed with {} only {}", quote(&portion.new), count(agreeing.of, "time"))
        }
        Basis::Word => format!("the policy does not say what {} means", quote(&portion.old)),
        Basis::Always => {
            "it differs in nearly every comparison, and looks like a random id or a time. Check that it is noise".to_owned()
        }
        Basis::Rounding => "the numbers differ only by rounding".to_owned(),
        Basis::Form => match portion.change {
            Some(ValueChange::Case) => "the texts differ only in letter case",
            Some(ValueChange::Space) => "the texts differ only in white space",
            Some(ValueChange::SameTime) => "both are the same time, spelled in two ways",
            _ => "the same items come in another order",
        }
        .to_owned(),
    }
}

/// Such as "fixes 10, breaks 8".
pub(super) fn effect(effect: Effect, is_looser: bool) -> String {
    let Effect { fixed, partly_fixed, broken, undecided, sampled } = effect;
    let counts = [
        (fixed > 0 || partly_fixed == 0).then(|| format!("fixes {fixed}")),
        (partly_fixed > 0).then(|| format!("partly fixes {partly_fixed}")),
        Some(format!("breaks {broken}")),
        (undecided > 0).then(|| format!("leaves {undecided} undecided")),
    ];
    let counts = counts.into_iter().flatten().collect::<Vec<_>>().join(", ");
    format!(
        "{counts}{}{}",
        if sampled { " in a sample" } else { "" },
        if is_looser { " (looser)" } else { "" }
    )
}

/// Such as `"" → null`.
fn pair(ValuePair { old, new }: &ValuePair) -> String {
    let [old, new] = [old, new].map(|side| side.as_deref().unwrap_or("(absent)"));
    format!("{old} → {new}")
}

/// Why there is no cause, and what to do.
pub(super) fn obstacle(rest: &Unexplained) -> String {
    let amount = amount(&rest.portion);
    let pair = |lead: &str| rest.pair.as_ref().map(|it| format!("{lead}{}", pair(it))).unwrap_or_default();
    let text = match rest.because {
        Obstacle::Always => format!("{amount} unexplained: it differs in nearly every comparison{}. Fix the new code. If it is noise, send old_again or add it to ignore", pair(", as in ")),
        Obstacle::Steady => format!("{amount} unexplained: it differs in nearly every comparison{}, and the old code gave the same value twice. Fix the new code", pair(", as in ")),
        Obstacle::SamePair => format!("{amount} unexplained: always the same two values{}. Fix the new code, or waive the change", pair(", ")),
        Obstacle::NoTrait => format!("{amount} unexplained: no trait sets them apart. Send tags with what else the two sides read"),
        Obstacle::TooFew => format!("{amount} unexplained: too few to test. Let it run longer, or read an example with assess show"),
        Obstacle::NoneAgreed => format!("{amount} unexplained: none like them agreed, so there is nothing to set them against. Read an example with assess show"),
        Obstacle::AlreadyFixed => return format!("{amount} already agree under this policy. Once it is live, resolve them"),
        Obstacle::Pruned => return "their rows were pruned or purged. Run it again for fresh ones. If you purged none, raise max_age or max_rows under [retention]".to_owned(),
        Obstacle::Overflow => return "this surface has too many classes. Fix and resolve the others to make room".to_owned(),
    };
    if 2 * rest.brief <= rest.portion.bindings {
        return text;
    }
    format!("{text}. {} agreed when next seen: if the two sides race, send legacy_again", rest.brief)
}

/// A table and one key go on one line.
pub(super) fn toml_lines(fix: &Fix) -> Vec<String> {
    let lines: Vec<_> = fix.toml.lines().map(str::to_owned).collect();
    if lines.len() == 2 && fix.toml.starts_with('[') { vec![lines.join(" ")] } else { lines }
}

fn fix_lines(label: &str, fix: &Fix) -> Vec<String> {
    let indent = " ".repeat(label.len());
    let labels = std::iter::once(label).chain(std::iter::repeat(&*indent));
    let mut lines: Vec<_> =
        labels.zip(toml_lines(fix)).map(|(label, line)| format!("{label}{line}")).collect();
    let effect = effect(fix.effect, fix.looser);
    match &mut lines[..] {
        [line] if line.len() <= 70 => *line += &format!("    {effect}"),
        _ => lines.push(format!("{indent}{effect}")),
    }
    lines
}

/// Each group under its heading. `options` is added to each command, so that it reaches the same log.
pub(super) fn groups<'a>(
    causes: impl Iterator<Item = &'a GroupCause>,
    unexplained: impl Iterator<Item = &'a Unexplained>,
    options: &str,
) -> Vec<(&'a Portion, Vec<String>)> {
    let mut groups = std::collections::BTreeMap::<usize, (&Portion, Vec<String>)>::new();
    for cause in causes {
        let lines = &mut groups.entry(cause.portion.group).or_insert((&cause.portion, Vec::new())).1;
        lines.push(sentence(cause, str::to_owned));
        lines.extend(cause.fix.iter().flat_map(|fix| fix_lines("  fix    ", fix)));
        lines.push(match &cause.waiver {
            Some(waiver) => format!("  waive  {waiver}{options}"),
            None => format!("  see    {}", cause.portion.examples.join(", ")),
        });
    }
    for rest in unexplained {
        let lines = &mut groups.entry(rest.portion.group).or_insert((&rest.portion, Vec::new())).1;
        lines.push(obstacle(rest));
        if rest.because == Obstacle::AlreadyFixed && rest.portion.bindings == rest.portion.of {
            lines.push(format!(
                "  then   assess resolve {}{options}",
                Selector::options_for(&rest.portion.class)
            ));
        } else if !rest.portion.examples.is_empty() {
            lines.push(format!("  see    {}", rest.portion.examples.join(", ")));
        }
    }
    groups.into_values().collect()
}

pub(super) fn heading(portion: &Portion) -> String {
    format!("{}, {}, {}", title(portion), portion.direction, count(portion.of, "binding"))
}

pub(crate) fn render(screen: Screen, explanation: &CauseReport, is_filtered: bool, options: &str) -> String {
    let groups = groups(explanation.causes.iter(), explanation.unexplained.iter(), options);
    if groups.is_empty() {
        let place = if is_filtered { " on a surface of that name" } else { "" };
        return format!(
            "No divergence is open{place}. `assess readiness` says whether an old check may be retired."
        );
    }
    let mut blocks = Vec::new();
    for (portion, lines) in groups.iter().take(GROUPS) {
        let tone = if portion.direction == Direction::Looser { Tone::Bad } else { Tone::Strong };
        blocks.push(screen.block(format_args!("{}: {}", portion.surface, heading(portion)), tone, lines));
    }
    if let more @ 1.. = groups.len().saturating_sub(GROUPS) {
        blocks.push(format!("And {more} more: narrow it with --surface, or list them all with --json."));
    }
    if explanation.has_edits {
        let mut advice =
            "Waive what is intended. Then `assess why --write FILE` writes the fixes that break nothing."
                .to_owned();
        if explanation.causes.iter().any(|cause| cause.fix.is_none() && cause.basis == Basis::Traits) {
            advice += "\nIt also tries edits together, which may fix a cause that has no fix here.";
        }
        blocks.push(advice);
    }
    blocks.join("\n\n")
}

pub(crate) fn scope_advice(screen: Screen, advice: &ScopeAdvice) -> serde_json::Result<String> {
    let mut lines = vec![format!("manifest  {}", serde_json::to_string(&advice.add)?)];
    lines.extend((!advice.flags.is_empty()).then(|| format!("flags     {}", advice.flags.join(" "))));
    lines.extend(advice.warnings.iter().map(|warning| format!("warning: {warning}")));
    let heading = format!("run: what to add to the scope of {}", advice.binding);
    Ok(format!("\n{}", screen.block(heading, Tone::Strong, &lines)))
}

pub(crate) fn written(screen: Screen, path: &Path, plan: &Plan, options: &str) -> String {
    let path = path.to_string_lossy();
    let name = shell_word(&path);
    if plan.edits.is_empty() {
        return screen.paint(
            format_args!("No edit fixes something and breaks nothing, so {name} is the policy as it was. `assess why` lists the other fixes."),
            Tone::Plain,
        );
    }
    let mut lines = vec![format!(
        "Wrote {name} with {}: it {}.",
        count(plan.edits.len(), "edit"),
        effect(plan.effect, false)
    )];
    lines.extend(plan.edits.iter().flat_map(|fix| fix_lines("  ", fix)));
    lines.push(format!("To see what is left: assess why {}{options}", option("config", &path)));
    lines.iter().map(|line| screen.paint(line, Tone::Plain)).collect::<Vec<_>>().join("\n")
}
