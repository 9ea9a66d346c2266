//! The options that give a scope.

use std::ffi::OsString;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Result, anyhow, bail, ensure};

use crate::model::scope::Scope;
use crate::ops::context::Context;
use crate::ops::run::declared::{Declared, spec};
use crate::ops::run::preflight;

// Clap takes any values in any number here: under `run --shadow`, a bad one must not stop the command.
#[derive(clap::Args)]
pub(super) struct ScopeArgs {
    /// Paths that may be written; repeat it for more
    #[arg(long, value_name = "GLOB", help_heading = "Scope")]
    writes: Vec<OsString>,
    /// Nothing may be written
    #[arg(long, overrides_with = "read_only", help_heading = "Scope")]
    read_only: bool,
    /// A folder that may be filled with ignored files, such as 'bin/**'; repeat it for more
    #[arg(long, value_name = "GRANT", help_heading = "Scope")]
    build_output: Vec<OsString>,
    /// Paths that may never be written; repeat it for more
    #[arg(long, value_name = "GLOB", help_heading = "Scope")]
    deny: Vec<OsString>,
    /// A role under [boundary.roles] in the policy
    #[arg(long, value_name = "NAME", help_heading = "Scope")]
    role: Vec<OsString>,
    /// A group of read-only roles under [boundary.groups]
    #[arg(long, value_name = "NAME", help_heading = "Scope")]
    group: Vec<OsString>,
    /// A task spec: Markdown with YAML frontmatter
    #[arg(long, value_name = "FILE", help_heading = "Scope")]
    spec: Vec<OsString>,
    /// A task manifest: JSON
    #[arg(long, value_name = "FILE", help_heading = "Scope")]
    manifest: Vec<OsString>,
}

const WAYS: &str = "--writes, --read-only, --role, --group, --spec or --manifest";

impl ScopeArgs {
    /// The scope, with roles and groups resolved. `repo` is a folder of the repository, and `context` is within it.
    pub fn frozen(&self, context: &Context, repo: &Path) -> Result<Scope> {
        let declared = self.declared(context, repo)?;
        declared.refusal().map_or(Ok(declared.scope), |why| Err(anyhow!(why)))
    }

    /// As [`Self::frozen`], but a manifest's faults are left to the caller.
    pub fn declared(&self, context: &Context, repo: &Path) -> Result<Declared> {
        let named = [&self.role, &self.group, &self.spec, &self.manifest].into_iter().flatten().count();
        match named + usize::from(self.read_only) + usize::from(!self.writes.is_empty()) {
            0 if self.deny.is_empty() && self.build_output.is_empty() => {
                bail!("there is no scope; give {WAYS}")
            }
            0 | 1 => {}
            _ => bail!("there is more than one scope; give only one of {WAYS}"),
        }
        let mut declared = Declared { is_group: !self.group.is_empty(), ..Declared::default() };
        if let Some(file) = self.manifest.first() {
            ensure!(
                self.build_output.is_empty(),
                "--build-output would widen the manifest; list it as an output"
            );
            let checked = preflight::manifest(Path::new(file), repo)?;
            declared.scope = checked.scope.clone();
            declared.task_id = checked.manifest.as_ref().map(|manifest| manifest.task_id.0.to_string());
            declared.manifest = Some(checked);
        } else if let Some(file) = self.spec.first() {
            let (task_id, scope) = spec(Path::new(file), repo, &context.policy()?.policy)?;
            declared.task_id = Some(task_id);
            declared.scope = scope;
        } else {
            let name = |given: &[OsString]| given.first().map(|name| name.to_string_lossy().into());
            let writes =
                Some(each("--writes", &self.writes)?).filter(|all| self.read_only || !all.is_empty());
            let scope =
                Scope { writes, role: name(&self.role), group: name(&self.group), ..Scope::default() };
            declared.scope = context.policy()?.policy.frozen(&scope).map_err(|why| anyhow!(why))?;
        }
        declared.scope.build_outputs.extend(each("--build-output", &self.build_output)?);
        declared.scope.denied.extend(each("--deny", &self.deny)?);
        Ok(declared)
    }
}

fn each<T: FromStr<Err = String>>(flag: &str, values: &[OsString]) -> Result<Vec<T>> {
    values
        .iter()
        .map(|value| value.to_string_lossy().parse().map_err(|why| anyhow!("{flag}: {why}")))
        .collect()
}
