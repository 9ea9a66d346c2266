//! Finds the files that a manifest's inputs and outputs match, and checks their symlinks.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::manifest::Manifest;
use crate::disk::path::reached;
use crate::disk::sum::Sum;
use crate::model::glob::{Pattern, normal};
use crate::model::scope::WORKFLOWS;
use crate::model::text::quoted;

#[derive(Default)]
pub(crate) struct ManifestFiles {
    pub faults: Vec<String>,
    /// Inputs that match no file.
    pub unmatched: Vec<String>,
    /// Each input's SHA-256, by its path from the root.
    pub sums: BTreeMap<String, String>,
    /// The real path of the workflows folder, if a symlink leads elsewhere in the repository.
    pub workflows: Option<String>,
}

/// `root` is canonical.
pub(crate) fn survey(manifest: &Manifest, root: &Path) -> ManifestFiles {
    let mut survey = ManifestFiles::default();
    let mut inputs = BTreeSet::new();
    survey.workflows = reached(&root.join(WORKFLOWS), true)
        .ok()
        .and_then(|real| Some(real.strip_prefix(root).ok()?.to_string_lossy().into_owned()))
        .filter(|real| real != WORKFLOWS);
    for (place, pattern, is_input) in manifest.entries() {
        match (ManifestEntry { manifest, root, pattern, is_input }).files() {
            Err(why) => survey.faults.push(format!("{place} {why}")),
            Ok(_) if !is_input => {}
            Ok(files) if files.is_empty() => survey.unmatched.push(place),
            Ok(files) => inputs.extend(files),
        }
    }
    let sums: Vec<_> =
        inputs.par_iter().map(|path| (path.to_string_lossy(), sum(&root.join(path)))).collect();
    for (path, sum) in sums {
        match sum {
            Ok(sum) => drop(survey.sums.insert(path.into_owned(), sum)),
            Err(error) => survey.faults.push(format!("the input {} cannot be read: {error}", quoted(&path))),
        }
    }
    survey
}

struct ManifestEntry<'a> {
    manifest: &'a Manifest,
    root: &'a Path,
    pattern: &'a Pattern,
    is_input: bool,
}

impl ManifestEntry<'_> {
    /// The regular files that it matches and no denial does.
    fn files(&self) -> Result<Vec<PathBuf>, String> {
        let text = normal(self.pattern.as_str());
        let segments: Vec<_> = text.split_terminator('/').collect();
        let plain = segments.iter().take_while(|segment| !segment.contains(['*', '?', '{'])).count();
        let start: PathBuf = segments[..plain].iter().collect();
        self.follow(&start)?;
        if self.root.join(&start).is_file() {
            return Ok(Vec::from_iter((plain == segments.len()).then_some(start)));
        }
        let is_deep = text.contains("**") || !text.contains(['*', '?']) || text.ends_with('/') || text == "*";
        let mut files = Vec::new();
        let mut folders = vec![start];
        while let Some(folder) = folders.pop() {
            let unreadable =
                |error| format!("cannot be checked: {}: {error}", quoted(&folder.to_string_lossy()));
            let listing = match fs::read_dir(self.root.join(&folder)) {
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                    continue;
                }
                listing => listing.map_err(unreadable)?,
            };
            for item in listing {
                let (name, kind) =
                    item.and_then(|item| Ok((item.file_name(), item.file_type()?))).map_err(unreadable)?;
                let path = folder.join(&name);
                let shown = path.to_string_lossy();
                let depth = path.iter().count();
                if name == ".git" || self.manifest.denial_of(&shown).is_some() {
                    continue;
                }
                // Like a shell's, `*` goes through a link to a folder, and `**` does not.
                let leads_on = || {
                    let lead =
                        segments.get(..depth).filter(|_| depth < segments.len()).map(|lead| lead.join("/"));
                    lead.is_some_and(|lead| {
                        !lead.contains("**") && Pattern::new(&lead).map_or(true, |lead| lead.matches(&shown))
                    })
                };
                let matches = self.pattern.matches(&shown);
                let linked = kind.is_symlink() && (matches || leads_on());
                let target = linked.then(|| self.follow(&path)).transpose()?;
                let is_file = kind.is_file() || target.as_ref().is_some_and(|target| target.is_file());
                if (kind.is_dir() && is_deep) || ((kind.is_dir() || linked) && leads_on()) {
                    folders.push(path);
                } else if matches && is_file && self.is_input {
                    files.push(path);
                }
            }
        }
        Ok(files)
    }

    /// Resolves the path's symlinks. Fails if the manifest would not be allowed to name the target directly.
    fn follow(&self, path: &Path) -> Result<PathBuf, String> {
        let through = quoted(&path.to_string_lossy());
        let target = reached(&self.root.join(path), true)
            .map_err(|_| format!("meets a loop of symlinks at {through}; remove it"))?;
        let Ok(inside) = target.strip_prefix(self.root) else {
            return Err(format!(
                "leaves the repository through a symlink, at {through}; remove the link or the entry"
            ));
        };
        match self.manifest.fault_of(&inside.to_string_lossy(), self.is_input).filter(|_| inside != path) {
            Some(why) => Err(format!("leads through a symlink to {}, which {why}", inside.display())),
            None => Ok(target),
        }
    }
}

fn sum(path: &Path) -> io::Result<String> {
    Ok(Sum::of(File::open(path)?)?.digest.iter().map(|byte| format!("{byte:02x}")).collect())
}
