//! Finds the spec of a task that a commit names.

use std::collections::{BTreeMap, BTreeSet};

use super::frontmatter::Fault;
use super::spec::Spec;
use crate::de::names::same_key;
use crate::model::text::quoted;

/// The ids in a message's `[task:ID]` marks, without repeats.
pub(crate) fn named_in(message: &str) -> Vec<String> {
    let mut seen = BTreeSet::new();
    let marks = message.split('[').skip(1).filter_map(|rest| rest.split_once(']')?.0.split_once(':'));
    marks
        .filter(|(word, id)| {
            word.trim().eq_ignore_ascii_case("task") && seen.insert(id.trim().to_lowercase())
        })
        .map(|(_, id)| id.trim().to_owned())
        .collect()
}

/// A Markdown file in the folder of specs.
pub(crate) struct SpecFile {
    pub path: String,
    /// The task id in lower case. It can usually be found even in a spec that does not parse.
    pub id: Option<String>,
    pub spec: Result<Spec, Fault>,
}

impl SpecFile {
    pub fn new(path: &str, text: Result<String, String>) -> Self {
        let spec = text.as_deref().map_err(|why| (1, why.clone())).and_then(Spec::parse);
        let spec = spec.and_then(|spec| match spec.task_id {
            Some(_) => Ok(spec),
            None => Err((1, "the frontmatter has no `task_id`, by which a commit could name it".to_owned())),
        });
        let written = || {
            let mut pairs = text.as_deref().ok()?.lines().filter_map(|row| row.split_once(':'));
            let (_, value) = pairs.find(|(key, _)| same_key(key, "task_id"))?;
            Some(value.split_whitespace().next()?.trim_matches(['"', '\'']))
        };
        let id = spec.as_ref().map_or_else(|_| written(), |spec| spec.task_id.as_deref());
        Self { path: path.to_owned(), id: id.map(str::to_lowercase), spec }
    }

    pub fn place(&self, (line, why): &Fault) -> String {
        format!("{}:{line}: {why}", self.path)
    }
}

#[derive(Default)]
pub(crate) struct SpecIndex {
    by_path: BTreeMap<String, SpecFile>,
    /// Pairs of an id and a path, so that a prefix is a range.
    ids: BTreeSet<(String, String)>,
}

impl SpecIndex {
    pub fn insert(&mut self, file: SpecFile) {
        self.remove(&file.path);
        if let Some(id) = &file.id {
            self.ids.insert((id.clone(), file.path.clone()));
        }
        self.by_path.insert(file.path.clone(), file);
    }

    pub fn remove(&mut self, path: &str) {
        if let Some(SpecFile { id: Some(id), path, .. }) = self.by_path.remove(path) {
            self.ids.remove(&(id, path));
        }
    }

    pub fn has_path(&self, path: &str) -> bool {
        self.by_path.contains_key(path)
    }

    pub fn has_id(&self, id: &str) -> bool {
        self.starting_with(id).next().is_some_and(|file| file.id.as_deref() == Some(id))
    }

    /// Whether this is one of its ids, or the start of one.
    pub fn answers_to(&self, name: &str) -> bool {
        self.starting_with(name).next().is_some()
    }

    fn starting_with<'a>(&'a self, prefix: &str) -> impl Iterator<Item = &'a SpecFile> {
        let from = self.ids.range((prefix.to_owned(), String::new())..);
        from.take_while(move |(id, _)| id.starts_with(prefix)).filter_map(|(_, path)| self.by_path.get(path))
    }

    /// The one spec that `name` stands for. Those in `added` count only for ids that this index lacks.
    pub fn find<'a>(&'a self, added: &'a Self, name: &str, folder: &str) -> Result<&'a SpecFile, String> {
        let wanted = name.to_lowercase();
        let is_exact = |file: &&SpecFile| file.id.as_ref() == Some(&wanted);
        let is_new = |file: &&SpecFile| !file.id.as_ref().is_some_and(|id| self.has_id(id));
        // An exact match sorts before longer ids, so two from each index are enough to detect ambiguity.
        let old = self.starting_with(&wanted).take(2);
        let mut found: Vec<_> = old.chain(added.starting_with(&wanted).filter(is_new).take(2)).collect();
        // An added spec must not take over the prefix by which an old one is named.
        let is_contested = self.answers_to(&wanted) && !self.has_id(&wanted);
        if wanted.is_empty() || (found.iter().any(is_exact) && !is_contested) {
            found.retain(is_exact);
        }
        match found[..] {
            [one] => Ok(one),
            [first, second, ..] => Err(format!(
                "the task {} is ambiguous: both {} and {} fit it; write more of the id, or give each spec one that starts no other",
                quoted(name),
                first.path,
                second.path
            )),
            [] => {
                let nameless = [self, added].into_iter().flat_map(|index| index.by_path.values());
                let suspect = nameless
                    .filter(|file| file.id.is_none() && !file.path.ends_with("README.md"))
                    .min_by_key(|file| !file.path.to_lowercase().contains(&wanted))
                    .and_then(|file| Some(file.place(file.spec.as_ref().err()?)));
                let advice = suspect.map_or("commit one".to_owned(), |fault| format!("it may be {fault}"));
                Err(format!("no spec under {folder}/ has the task_id {}; {advice}", quoted(name)))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_names_its_tasks_anywhere_and_in_any_case() {
        for (message, expected) in [
            ("[task:a1] fix", &["a1"][..]),
            ("fix\n\n[Task: B-2 ] [x][TASK:c][task:b-2]", &["B-2", "c"]),
            ("task:a [tasks:b] [task:c", &[]),
            ("[task:]", &[""]),
        ] {
            assert_eq!(named_in(message), expected, "{message}");
        }
    }
}
