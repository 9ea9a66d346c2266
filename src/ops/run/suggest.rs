//! The manifest under which a run would have passed.

use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::SupervisedRun;
use crate::assessment::boundary::{BoundaryState, judge};
use crate::disk::draft::Draft;
use crate::disk::path::{folder_of, resolved};
use crate::model::text::count;
use crate::ops::audit::Audit;
use crate::process::supervise::{Ended, Usage};
use crate::task::manifest::{LIMITS, Manifest};
use crate::why::learn::{Grants, flag};

/// For each of the [`LIMITS`]: how many times what was used is suggested, and the least that is. Memory is sampled, so a
/// short peak may have been missed.
const HEADROOM: [(u64, u64); 3] = [(10, 60), (10, 60), (4, 1024)];

impl SupervisedRun {
    /// What its own scope and limits lacked.
    pub(super) fn needs(&self, audit: &Audit<'_>, usage: Usage) -> Result<Grants> {
        let mut grants = Grants::default();
        if audit.boundary.state == BoundaryState::Breach {
            let scope = &self.declared.scope;
            grants = Grants::learn(scope, &audit.describe(scope)?, &audit.tree());
        }
        raise_limits(&mut grants, self.manifest().map_or([None; 3], Manifest::limits), usage);
        Ok(grants)
    }

    /// Gives its text, and says what it grants. A new one is named after `file`, unless the run has a `--binding`.
    pub fn suggest(&self, file: &Path, audit: Option<&Audit<'_>>, ended: Option<&Ended>) -> Result<String> {
        let (audit, ended) = audit.zip(ended).context("the run could not be audited")?;
        let mut manifest = match self.manifest() {
            Some(manifest) => manifest.clone(),
            None => {
                let stem = file.file_stem().unwrap_or_default().to_string_lossy();
                Manifest::granting_nothing(if self.recurs && stem != "-" { &stem } else { &self.binding })?
            }
        };
        manifest.add_denials(&self.declared.scope);
        let changes = audit.describe(&manifest.scope(None))?;
        let mut grants = Grants::learn(&manifest.writing_scope(), &changes, &audit.tree());
        raise_limits(&mut grants, manifest.limits(), ended.usage);
        manifest.widen(&grants)?;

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
        self.diagnostics.note(format_args!("as flags, at the repository's root: {}", flags(&manifest)));
        Ok(serde_json::to_string_pretty(&manifest)? + "\n")
    }

    /// It replaces only the manifest that it widens, and not one whose signature that would break.
    pub fn write_suggestion(&self, file: &Path, text: &str) -> Result<()> {
        let own = self.declared.manifest.as_ref().filter(|own| !own.signed && own.file == resolved(file));
        let written = match own {
            Some(own) => Draft::new(folder_of(&own.file), 0o666, text.as_bytes())?.replace(&own.file),
            None => std::fs::create_dir_all(folder_of(file))
                .and_then(|()| std::fs::File::create_new(file)?.write_all(text.as_bytes())),
        };
        if written.as_ref().is_err_and(|error| error.kind() == ErrorKind::AlreadyExists) {
            bail!("it is already there, and was left as it is; name a new file");
        }
        Ok(written?)
    }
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
    let mut flags = manifest.grants().flags();
    if scope.writable().is_some_and(|patterns| patterns.is_empty()) {
        flags.insert(0, "--read-only".to_owned());
    }
    flags.extend(scope.new_ignored.then(|| "--new-ignored".to_owned()));
    flags.extend(scope.denied.iter().map(|denial| flag("deny", denial.as_str())));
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
