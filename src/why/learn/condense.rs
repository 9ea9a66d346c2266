//! Replacing many patterns by a few wider ones. None is ever widened to the whole repository.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::{folders, split};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry {
    pub text: String,
    /// Git ignores all that the job wrote there.
    pub is_ignored: bool,
}

/// A pattern that can stand for several: a folder, and what it covers in that.
type Wider<'a> = (&'a str, Shape<'a>);

/// The narrowest is first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Shape<'a> {
    Extension(&'a str),
    ExtensionAtAnyDepth(&'a str),
    FolderAtAnyDepth(&'a str),
    All,
}

/// A wider pattern that covers no bystander is always taken. One that does, or may, is taken only while there are more
/// than `room` entries, and those that cover the fewest for each entry that they save go first.
pub(super) fn condense(
    entries: BTreeSet<Entry>,
    bystanders: Option<&[String]>,
    room: usize,
) -> BTreeSet<Entry> {
    let mut members = BTreeMap::<(Wider<'_>, bool), Vec<usize>>::new();
    for (at, entry) in entries.iter().enumerate() {
        // Across the whole repository, only what git ignores is alike enough.
        let is_fit = |(folder, shape): &Wider<'_>| {
            entry.is_ignored || !folder.is_empty() || matches!(shape, Shape::Extension(_))
        };
        for wider in wider(&entry.text).into_iter().filter(is_fit).collect::<BTreeSet<_>>() {
            members.entry((wider, entry.is_ignored)).or_default().push(at);
        }
    }
    members.retain(|_, members| members.len() > 1);
    let mut costs: HashMap<_, _> =
        members.keys().map(|(wider, _)| (*wider, usize::from(bystanders.is_none()))).collect();
    for wider in bystanders.filter(|_| !costs.is_empty()).into_iter().flatten().flat_map(|path| wider(path)) {
        costs.entry(wider).and_modify(|cost| *cost += 1);
    }
    let mut choices: Vec<_> = members.iter().collect();
    choices.sort_by_key(|(((folder, shape), _), members)| {
        let price = (costs[&(*folder, *shape)] << 20) / (members.len() - 1);
        (price, Reverse(members.len()), Reverse(folder.len()), *shape)
    });

    // Each entry is given to the pattern that covers it. A pattern goes once it has no entry left.
    let mut patterns: Vec<_> = entries.iter().map(|entry| (entry.clone(), 1)).collect();
    let mut given_to: Vec<_> = (0..entries.len()).collect();
    let mut count = entries.len();
    for ((wider, is_ignored), members) in choices {
        let mut taken = HashMap::<usize, usize>::default();
        for member in members {
            *taken.entry(given_to[*member]).or_default() += 1;
        }
        let ended = taken.iter().filter(|(at, taken)| patterns[**at].1 == **taken).count();
        if ended < 2 || (costs[wider] > 0 && count <= room) {
            continue;
        }
        for member in members {
            patterns[given_to[*member]].1 -= 1;
            given_to[*member] = patterns.len();
        }
        patterns.push((Entry { text: text(*wider), is_ignored: *is_ignored }, members.len()));
        count -= ended - 1;
    }
    patterns.into_iter().filter(|(_, members)| *members > 0).map(|(entry, _)| entry).collect()
}

/// The wider patterns that cover a path or a pattern.
fn wider(text: &str) -> Vec<Wider<'_>> {
    let (parent, name) = split(text);
    let extension = name.rfind('.').filter(|dot| *dot > 0).map(|dot| &name[dot..]);
    let extension = extension.filter(|it| !it.contains(['*', '?']));
    let mut found = Vec::new();
    for folder in std::iter::once("").chain(folders(text)).take_while(|folder| !folder.contains("**")) {
        found.extend(extension.filter(|_| folder == parent).map(|it| (folder, Shape::Extension(it))));
        found.extend(extension.map(|it| (folder, Shape::ExtensionAtAnyDepth(it))));
        found.extend((!folder.is_empty()).then_some((folder, Shape::All)));
    }
    let names = parent.split_terminator('/').filter(|name| !name.contains(['*', '?']));
    found.extend(names.map(|name| ("", Shape::FolderAtAnyDepth(name))));
    found
}

fn text((folder, shape): Wider<'_>) -> String {
    match shape {
        Shape::Extension(extension) => format!("{folder}*{extension}"),
        Shape::ExtensionAtAnyDepth(extension) => format!("{folder}**/*{extension}"),
        Shape::FolderAtAnyDepth(name) => format!("**/{name}/**"),
        Shape::All => format!("{folder}**"),
    }
}
