//! Patterns as people type them in a shell. One that matched nothing by mistake would deny nothing, in silence.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::disk::open::is_there;
use crate::disk::path::resolved;
use crate::git::discover::worktree_root;
use crate::model::glob::{Pattern, WidePattern};
use crate::model::text::quoted;

const WILDCARDS: [char; 3] = ['*', '?', '{'];

/// Where the command was typed.
pub(super) struct WorkingFolder {
    /// `None` without a worktree.
    root: Option<PathBuf>,
    /// The working folder, from the root. It is empty at the root, and outside the worktree.
    folder: PathBuf,
}

impl WorkingFolder {
    pub fn new(repo: &Path) -> Self {
        let root = worktree_root(repo).ok();
        let here = resolved(Path::new("."));
        let folder = root.as_ref().and_then(|root| here.strip_prefix(root).ok()).map(Into::into);
        Self { root, folder: folder.unwrap_or_default() }
    }

    pub fn writes(&self, values: &[OsString]) -> Result<Vec<Pattern>> {
        let read = |text: &str| {
            let pattern = self.anchored(text)?;
            ensure!(
                !pattern.split(['/', '{', ',', '}']).any(|name| name.eq_ignore_ascii_case(".git")),
                "{} is git metadata; allow a setting with --git-config KEY, or a hook with --git-hook NAME",
                quoted(text)
            );
            // Here `*` stops at a slash, so it matters where it starts.
            if !self.folder.as_os_str().is_empty() && text.starts_with(['*', '?']) && !text.starts_with("**")
            {
                return Err(self.ambiguous(text));
            }
            Pattern::new(&pattern).map_err(anyhow::Error::msg)
        };
        values.iter().map(|value| read(&value.to_string_lossy()).context("--writes")).collect()
    }

    pub fn denials(&self, values: &[OsString]) -> Result<Vec<WidePattern>> {
        let read = |text: &str| {
            let mut readings = vec![self.anchored(text)?];
            // Nothing shows which folder was meant, and denying both is safe.
            let is_relative = readings[0] == text && !text.starts_with(['/', '*']);
            if is_relative && !self.folder.as_os_str().is_empty() && !self.has(first_name(text)) {
                readings.push(self.folder.join(text).to_string_lossy().into_owned());
            }
            readings
                .iter()
                .map(|it| WidePattern::new(it).map_err(anyhow::Error::msg))
                .collect::<Result<Vec<_>>>()
        };
        let each = values.iter().map(|value| read(&value.to_string_lossy()).context("--deny"));
        Ok(each.collect::<Result<Vec<_>>>()?.concat())
    }

    /// The pattern from the repository's root.
    fn anchored(&self, text: &str) -> Result<String> {
        let in_subfolder = !self.folder.as_os_str().is_empty();
        let first = first_name(text);
        let pattern = if text.starts_with('/') || first == "~" {
            self.absolute(text)?
        } else if in_subfolder && matches!(first, "." | "..") {
            self.relative(text)?
        } else if in_subfolder && !first.is_empty() && self.has(self.folder.join(first)) {
            return Err(self.ambiguous(text));
        } else {
            text.to_owned()
        };
        // A name may have such a character, but then it has to be there already.
        let name_ends = |at| pattern[at..].find('/').map_or(pattern.len(), |slash| at + slash);
        let is_name = |at: &usize| self.has(pattern[..name_ends(*at)].trim_start_matches('/'));
        ensure!(
            separators(&pattern).iter().all(is_name),
            "{} reads as several patterns; repeat the option for each, or write ? for that character in a name",
            quoted(text)
        );
        Ok(pattern)
    }

    /// A leading slash may be the machine's root or, as in `.gitignore`, the repository's.
    fn absolute(&self, text: &str) -> Result<String> {
        let path = match text.strip_prefix("~/").zip(std::env::home_dir()) {
            Some((rest, home)) => home.join(rest),
            None => text.into(),
        };
        // Only the way to the root is resolved. A link inside the worktree is a path of its own.
        let way = path.ancestors().filter(|way| Some(resolved(way)) == self.root).last();
        if let Some(inside) = way.and_then(|way| path.strip_prefix(way).ok()) {
            return Ok(as_pattern(text, inside));
        }
        let first = first_name(text.trim_start_matches('/'));
        if first == "~" || (!first.is_empty() && !self.has(first) && is_there(&Path::new("/").join(first))) {
            bail!(
                "{} is outside the repository, where nothing is watched; write it from the root",
                quoted(text)
            );
        }
        Ok(text.to_owned())
    }

    fn relative(&self, text: &str) -> Result<String> {
        let mut path = self.folder.clone();
        for part in Path::new(text).components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir => ensure!(path.pop(), "{} is outside the repository", quoted(text)),
                name => path.push(name),
            }
        }
        Ok(as_pattern(text, &path))
    }

    fn ambiguous(&self, text: &str) -> anyhow::Error {
        let (here, root) = (quoted(&format!("./{text}")), quoted(&format!("/{text}")));
        anyhow::anyhow!(
            "patterns start at the repository's root, and this is {}/; write {here} for this folder, or {root}",
            self.folder.display()
        )
    }

    fn has(&self, path: impl AsRef<Path>) -> bool {
        self.root.as_ref().is_some_and(|root| is_there(&root.join(path)))
    }
}

/// The first segment, or nothing if that has a wildcard.
fn first_name(pattern: &str) -> &str {
    pattern.split('/').next().filter(|name| !name.contains(WILDCARDS)).unwrap_or_default()
}

/// Keeps the meaning that `text` had: a folder by its last slash, and `*` at the root for only what is there.
fn as_pattern(text: &str, path: &Path) -> String {
    match path.to_string_lossy() {
        path if path.is_empty() => "**".to_owned(),
        path if path == "*" => "?*".to_owned(),
        path if text.ends_with('/') => format!("{path}/"),
        path => path.into_owned(),
    }
}

/// The places, outside braces, of the characters with which people separate a list.
fn separators(pattern: &str) -> Vec<usize> {
    let mut depth = 0;
    let mut places = Vec::new();
    for (at, letter) in pattern.char_indices() {
        match letter {
            '{' => depth += 1,
            '}' => depth -= 1,
            ',' if depth > 0 => {}
            ',' | ';' | '|' | ':' | ' ' | '\t' | '\n' => places.push(at),
            _ => {}
        }
    }
    places
}
