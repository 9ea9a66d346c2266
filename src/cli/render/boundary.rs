//! A boundary in words. The lines hold users' text, and are not yet escaped.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::screen::{Screen, Tone};
use crate::assessment::boundary::{Boundary, BoundaryState, Breach};
use crate::model::scope::ChangeKind;
use crate::model::text::count;
use crate::ops::audit::RolledBack;

/// How many lines one kind of path gets.
const LINES: usize = 8;
/// Tracked files get more, as they are what a user looks for.
const TRACKED_LINES: usize = 40;
/// When there are too many lines, a folder with this many files shares one.
const BIG_FOLDER: usize = 5;

pub(crate) fn tone(state: BoundaryState) -> Tone {
    match state {
        BoundaryState::None => Tone::Plain,
        BoundaryState::Pass => Tone::Good,
        BoundaryState::Unknown => Tone::Caution,
        BoundaryState::Breach => Tone::Bad,
    }
}

/// Why the state is what it is.
pub(crate) fn lines(boundary: &Boundary) -> Vec<String> {
    with_summary(boundary, breaches(boundary, &HashSet::default(), "--json"))
}

/// For a binding of which nothing else is known.
pub(crate) fn alone(screen: Screen, boundary: &Boundary) -> String {
    screen.block(format_args!("boundary: {}", boundary.state), tone(boundary.state), &lines(boundary))
}

/// The state, and under it what was not restored, the breaches and what was done about them.
pub(crate) fn audit(
    screen: Screen,
    boundary: &Boundary,
    tracked: &HashSet<String>,
    done: &RolledBack,
) -> String {
    let faults = [not_restored(done, "--json"), breaches(boundary, tracked, "--json")].concat();
    let reasons = with_summary(boundary, faults).into_iter().map(|line| format!("  {line}"));
    let lines =
        reasons.chain(rollback(done, "--json")).map(|line| format!("\n{}", screen.paint(line, Tone::Plain)));
    screen.paint(boundary.state, tone(boundary.state)) + &lines.collect::<String>()
}

fn with_summary(boundary: &Boundary, mut lines: Vec<String>) -> Vec<String> {
    if boundary.state == BoundaryState::None {
        return vec!["it has no scope".to_owned()];
    }
    lines.extend(boundary.unknown_because.clone());
    let (touched, outputs) = (boundary.touched.len(), boundary.build_outputs.len());
    if touched + outputs > 0 {
        lines.push(format!("{} in scope, {}", count(touched, "change"), count(outputs, "build output")));
    } else if lines.is_empty() {
        lines.push("nothing changed".to_owned());
    }
    lines
}

/// Deletions, then tracked files, then the rest. `option` is the one that lists them all.
pub(crate) fn breaches(boundary: &Boundary, tracked: &HashSet<String>, option: &str) -> Vec<String> {
    let mut by_damage = BTreeMap::<_, Vec<_>>::new();
    for breach in &boundary.breaches {
        let is_gone = breach.change == Some(ChangeKind::Deleted);
        let is_new = breach.change == Some(ChangeKind::Created);
        by_damage.entry((!is_gone, !tracked.contains(&breach.path), is_new)).or_default().push(breach);
    }
    let mut lines = Vec::new();
    for ((_, is_untracked, _), breaches) in by_damage {
        let (noun, room) = if is_untracked { ("file", LINES) } else { ("tracked file", TRACKED_LINES) };
        let line = |folder: &str, breaches: &[&Breach]| match breaches {
            [one] => message(one),
            _ => format!("{} in {folder}, such as {}", count(breaches.len(), noun), message(breaches[0])),
        };
        lines.extend(folded(&breaches, |breach| &breach.path, line, room, option));
    }
    lines
}

/// The breach's message, after what happened to its path.
pub(crate) fn message(breach: &Breach) -> String {
    breach.change.map_or_else(|| breach.message.clone(), |change| format!("{change}: {}", breach.message))
}

pub(crate) fn not_restored(done: &RolledBack, option: &str) -> Vec<String> {
    let left: Vec<_> = done.not_restored_because.iter().collect();
    let line = |folder: &str, left: &[(&String, &String)]| match left {
        [(path, why)] => format!("not restored {path}: {why}"),
        _ => format!(
            "not restored {} in {folder}, such as {}: {}",
            count(left.len(), "file"),
            left[0].0,
            left[0].1
        ),
    };
    folded(&left, |(path, _)| path, line, LINES * 2, option)
}

/// What a rollback did, and what it leaves to the user.
pub(crate) fn rollback(done: &RolledBack, option: &str) -> Vec<String> {
    let line = |folder: &str, paths: &[&String]| match paths {
        [path] => format!("reverted {path}"),
        _ => format!("reverted {} in {folder}", count(paths.len(), "file")),
    };
    let mut lines = folded(&Vec::from_iter(&done.reverted), |path| path, line, LINES, option);
    lines.extend(
        done.undo_commits.iter().map(|command| format!("to undo the job's commits, run `{command}`")),
    );
    lines.extend(done.rescue.iter().map(|folder| format!("what was replaced or removed is in {folder}")));
    lines
}

/// At most `room` lines and a count of the rest. `line` gets one item, or all those of a big folder.
fn folded<T: Copy>(
    items: &[T],
    path: impl Fn(&T) -> &String,
    line: impl Fn(&str, &[T]) -> String,
    room: usize,
    option: &str,
) -> Vec<String> {
    let mut folders = BTreeMap::<&str, Vec<T>>::new();
    for item in items {
        let path = path(item);
        folders.entry(&path[..path.find('/').map_or(0, |slash| slash + 1)]).or_default().push(*item);
    }
    // The biggest are folded first, and no more of them than is needed.
    let mut folders: Vec<_> = folders.into_values().collect();
    folders.sort_by_key(|inside| std::cmp::Reverse(inside.len()));
    let mut needed = items.len();
    let mut parts: Vec<&[T]> = Vec::new();
    for inside in &folders {
        if needed > room && inside.len() >= BIG_FOLDER {
            needed -= inside.len() - 1;
            parts.push(inside);
        } else {
            parts.extend(inside.chunks(1));
        }
    }
    parts.sort_by(|left, right| (left.len() == 1, path(&left[0])).cmp(&(right.len() == 1, path(&right[0]))));
    let (shown, hidden) = parts.split_at(parts.len().min(room));
    let describe = |part: &&[T]| line(common_folder(path(&part[0]), path(&part[part.len() - 1])), part);
    let mut lines: Vec<_> = shown.iter().map(describe).collect();
    if !hidden.is_empty() {
        let more: usize = hidden.iter().map(|part| part.len()).sum();
        lines.push(format!("and {more} more; {option} lists them all"));
    }
    lines
}

/// The deepest folder that holds both paths.
fn common_folder<'a>(first: &'a str, last: &str) -> &'a str {
    let mut folders = first.rmatch_indices('/').map(|(slash, _)| &first[..=slash]);
    folders.find(|folder| last.starts_with(folder)).unwrap_or("./")
}
