//! The manifest under which a run would have passed.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::{SupervisedRun, preflight};
use crate::assessment::boundary::{BoundaryState, judge};
use crate::diagnostics::MAX_MESSAGE;
use crate::disk::draft::Draft;
use crate::disk::open::write_new;
use crate::disk::path::{as_bytes, escape_path, folder_of, resolved};
use crate::input::log_files::refuse_a_side_file;
use crate::model::glob::{Pattern, WidePattern};
use crate::model::scope::{Change, Scope};
use crate::model::text::{count, quoted};
use crate::ops::audit::Audit;
use crate::process::supervise::{Ended, Usage};
use crate::readiness::selector::option;
use crate::task::manifest::{LIMITS, Manifest};
use crate::why::learn::{Bystanders, Grants};

/// For each of the [`LIMITS`]: how many times what was used is suggested, and the least that is. Memory is sampled, so a
/// short peak may have been missed.
const HEADROOM: [(u64, u64); 3] = [(10, 60), (10, 60), (4, 1024)];

impl SupervisedRun {
    /// What its own scope and limits lacked, as it is logged.
    pub(super) fn needs(&self, audit: &Audit<'_>, usage: Usage) -> Result<Value> {
        let mut grants = Grants::default();
        if audit.boundary.state == BoundaryState::Breach {
            let scope = &self.declared.scope;
            grants = learn(scope.clone(), &audit.describe(scope)?, audit, &self.manifest_paths(audit, None));
        }
        raise_limits(&mut grants, self.manifest().map_or([None; 3], Manifest::limits), usage);
        let mut needs = json!(grants);
        if !grants.covered.is_empty() {
            needs["covered"] = json!(grants.covered);
        }
        Ok(needs)
    }

    /// Where its own manifest and the `suggested` one are, if that is in the worktree.
    fn manifest_paths(&self, audit: &Audit<'_>, suggested: Option<&Path>) -> Vec<String> {
        let own = self.declared.manifest.as_ref().map(|own| own.file.clone());
        let files = own.into_iter().chain(suggested.filter(|file| *file != "-").map(resolved));
        files
            .filter_map(|file| Some(escape_path(as_bytes(file.strip_prefix(audit.changes().root()).ok()?))))
            .collect()
    }

    /// Gives its text, and says what it grants. A new one is named after `file`, unless the run has a `--binding`.
    pub fn suggest(&self, file: &Path, audit: Option<&Audit<'_>>, ended: Option<&Ended>) -> Result<String> {
        let (audit, ended) = audit.zip(ended).context("the run could not be audited")?;
        let mut manifest = match self.manifest() {
            Some(manifest) => manifest.clone(),
            None => {
                let stem = file.file_stem().unwrap_or_default().to_string_lossy();
                let mut manifest = Manifest::granting_nothing(if self.recurs && stem != "-" {
                    &stem
                } else {
                    &self.binding
                })?;
                manifest.add_grants(&self.declared.scope)?;
                manifest
            }
        };
        manifest.add_denials(&self.declared.scope);
        let mut changes = audit.describe(&manifest.scope(None))?;
        changes.extend(audit.changes().remade());
        let manifests = self.manifest_paths(audit, Some(file));
        let mut grants = learn(manifest.writing_scope(), &changes, audit, &manifests);
        raise_limits(&mut grants, manifest.limits(), ended.usage);
        manifest.widen(&grants)?;
        let is_covered =
            |path: &&String| grants.paths().any(|it| Pattern::new(it).is_ok_and(|it| it.matches(path)));
        let denied = manifests.iter().filter(is_covered).map(|path| WidePattern::literal(path)).collect();
        manifest.add_denials(&Scope { denied, ..Scope::default() });
        grants.covered.retain(|path| !manifests.contains(path));
        let text = serde_json::to_string_pretty(&manifest)? + "\n";

        for warning in grants.warnings() {
            self.diagnostics.warn(warning);
        }
        let left = judge(&manifest.writing_scope(), &changes).breaches;
        if let Some(first) = left.first() {
            self.diagnostics.warn(format_args!(
                "the run does not pass under this scope, which leaves out {}: {}",
                count(left.len(), "change"),
                first.message
            ));
        }
        if !ended.status.success() || !audit.is_whole() {
            self.diagnostics
                .warn("the command failed or some of its changes are unknown, so it may need more");
        }
        if let Some(path) = audit.changes().ignored_at_start().next() {
            self.diagnostics.warn(format_args!(
                "ignored files such as {} were there before the run; if they are from a build, learn from a clean \
                checkout, where it may need more",
                quoted(&path)
            ));
        }
        if let Some(fault) =
            preflight::check(file, text.clone().into(), audit.changes().root())?.faults.first()
        {
            self.diagnostics.warn(format_args!("as the worktree is now, a run would refuse {fault}"));
        }
        let line = format!("as flags, at the repository's root: {}", flags(&manifest));
        self.diagnostics.note(if line.len() < MAX_MESSAGE {
            &line
        } else {
            "it is too long to give as flags"
        });
        Ok(text)
    }

    /// It replaces only the manifest that it widens, and not one that is signed or that the job has changed.
    pub fn write_suggestion(&self, file: &Path, text: &str) -> Result<()> {
        refuse_a_side_file(file)?;
        let own = self.declared.manifest.as_ref().filter(|own| !own.signed && own.file == resolved(file));
        let written = match own {
            Some(own) => {
                ensure!(
                    std::fs::read(&own.file).is_ok_and(|now| now == own.bytes),
                    "it changed during the run, and was left as it is; name a new file"
                );
                let draft = Draft::new(folder_of(&own.file), 0o600, text.as_bytes())?;
                draft.file().set_permissions(own.file.metadata()?.permissions())?;
                draft.replace(&own.file)
            }
            None => write_new(file, text),
        };
        if written.as_ref().is_err_and(|error| error.kind() == ErrorKind::AlreadyExists) {
            bail!("it is already there, and was left as it is; name a new file");
        }
        Ok(written?)
    }
}

/// A job that could write its manifest could widen it, so `manifests` are not granted.
fn learn(mut scope: Scope, changes: &[Change], audit: &Audit<'_>, manifests: &[String]) -> Grants {
    scope.denied.extend(manifests.iter().map(|path| WidePattern::literal(path)));
    let mut bystanders = audit.changes().untouched();
    bystanders.extend_from_slice(manifests);
    Grants::learn(&scope, changes, &Bystanders::new(bystanders))
}

/// Raises each limit of which over half was used.
fn raise_limits(grants: &mut Grants, limits: [Option<u64>; 3], usage: Usage) {
    let used =
        [usage.wall.as_secs_f64(), usage.cpu.as_secs_f64(), usage.memory_bytes as f64 / f64::from(1 << 20)];
    for (at, (times, least)) in HEADROOM.into_iter().enumerate() {
        if limits[at].is_some_and(|limit| limit as f64 <= 2.0 * used[at]) {
            let raised = (used[at].ceil() as u64 * times).max(1).next_multiple_of(least);
            grants.limits.insert(LIMITS[at].to_owned(), raised);
        }
    }
}

fn flags(manifest: &Manifest) -> String {
    let scope = manifest.scope(None);
    let mut flags = Grants::of(&scope).flags();
    if scope.writable().is_some_and(|patterns| patterns.is_empty()) {
        flags.insert(0, "--read-only".to_owned());
    }
    flags.extend(scope.new_ignored.then(|| "--new-ignored".to_owned()));
    flags.extend(scope.denied.iter().map(|denial| option("deny", denial.as_str())));
    flags.join(" ")
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_limit_that_was_half_used_is_raised_well_above_that() {
        let usage =
            Usage { wall: Duration::from_secs(100), cpu: Duration::from_secs(40), memory_bytes: 300 << 20 };
        let raised = |limits| {
            let mut grants = Grants::default();
            raise_limits(&mut grants, limits, usage);
            LIMITS.map(|key| grants.limits.get(key).copied())
        };
        assert_eq!(raised([Some(90), Some(80), Some(512)]), [Some(1020), Some(420), Some(2048)]);
        assert_eq!(raised([Some(201), None, None]), [None; 3]);
    }
}
