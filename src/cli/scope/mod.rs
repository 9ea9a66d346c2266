//! The options that give a scope.

mod typed;

use std::ffi::OsString;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Result, anyhow, bail, ensure};

use self::typed::WorkingFolder;
use crate::cli::messages;
use crate::git::history::Oid;
use crate::model::scope::Scope;
use crate::ops::context::Context;
use crate::ops::run::declared::Declared;
use crate::ops::run::preflight;
use crate::ops::run::spec_file::{Purpose, spec};
use crate::policy::Policy;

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
    /// New files may be made wherever git ignores them now, such as *.o
    #[arg(long, overrides_with = "new_ignored", help_heading = "Scope")]
    new_ignored: bool,
    /// A git setting that may be changed, such as core.hooksPath; repeat it for more
    #[arg(long, value_name = "KEY", help_heading = "Scope")]
    git_config: Vec<OsString>,
    /// A git hook that may be written, such as pre-commit; repeat it for more
    #[arg(long, value_name = "NAME", help_heading = "Scope")]
    git_hook: Vec<OsString>,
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
        accepted(self.declared(context, repo)?)
    }

    /// As [`Self::frozen`], but a manifest's faults and the warnings are left to the caller.
    pub fn declared(&self, context: &Context, repo: &Path) -> Result<Declared> {
        self.read(repo, Purpose::Job, || Ok(context.policy()?.policy))
    }

    /// As [`Self::declared`], for a run that suggests a scope, and so needs none.
    pub fn declared_or_blank(&self, context: &Context, repo: &Path) -> Result<Declared> {
        if self.ways() > 0 || self.widening().is_some() {
            return self.declared(context, repo);
        }
        let denied = WorkingFolder::new(repo).denials(&self.deny)?;
        let scope = Scope { writes: Some(Vec::new()), denied, ..Scope::default() };
        Ok(Declared { scope, is_blank: true, ..Declared::default() })
    }

    /// The scope for the commits after `base`, if one is given. A spec is read as `base` has it.
    pub fn for_commits(
        &self,
        repo: &Path,
        base: Option<Oid>,
        policy: impl FnOnce() -> Result<Policy>,
    ) -> Result<Option<Scope>> {
        let is_given = self.ways() > 0 || !self.deny.is_empty() || self.widening().is_some();
        is_given.then(|| accepted(self.read(repo, Purpose::Commits(base), policy)?)).transpose()
    }

    /// In how many of the [`WAYS`] a scope is given.
    fn ways(&self) -> usize {
        let named = [&self.role, &self.group, &self.spec, &self.manifest].into_iter().flatten().count();
        named + usize::from(self.read_only) + usize::from(!self.writes.is_empty())
    }

    /// The first option that allows more than the scope does, and the manifest's key for the same.
    fn widening(&self) -> Option<(&str, &str)> {
        let options = [
            (!self.build_output.is_empty(), "--build-output", "build_outputs"),
            (!self.git_config.is_empty(), "--git-config", "git_config"),
            (!self.git_hook.is_empty(), "--git-hook", "git_hooks"),
            (self.new_ignored, "--new-ignored", "new_ignored"),
        ];
        options.into_iter().find(|(is_given, ..)| *is_given).map(|(_, option, key)| (option, key))
    }

    fn read(
        &self,
        repo: &Path,
        purpose: Purpose,
        policy: impl FnOnce() -> Result<Policy>,
    ) -> Result<Declared> {
        let is_implied = !self.deny.is_empty() || !self.build_output.is_empty();
        ensure!(self.ways() > 0 || is_implied, "there is no scope; give {WAYS}");
        ensure!(self.ways() <= 1, "there is more than one scope; give only one of {WAYS}");
        let place = WorkingFolder::new(repo);
        let mut declared = if let Some(file) = self.manifest.first() {
            if let Some((option, key)) = self.widening() {
                bail!("{option} would widen the manifest; put it in the manifest's {key}");
            }
            let checked = preflight::manifest(Path::new(file), repo)?;
            Declared {
                scope: checked.scope.clone(),
                task_id: checked.manifest.as_ref().map(|manifest| manifest.task_id.0.to_string()),
                warnings: checked.warnings.clone(),
                manifest: Some(checked),
                ..Declared::default()
            }
        } else if let Some(file) = self.spec.first() {
            spec(Path::new(file), repo, purpose, &policy()?)?
        } else {
            let name = |given: &[OsString]| given.first().map(|name| name.to_string_lossy().into());
            let writes = Some(place.writes(&self.writes)?).filter(|all| self.read_only || !all.is_empty());
            let scope =
                Scope { writes, role: name(&self.role), group: name(&self.group), ..Scope::default() };
            let scope = policy()?.frozen(&scope).map_err(|why| anyhow!(why))?;
            Declared { scope, is_group: !self.group.is_empty(), ..Declared::default() }
        };
        let scope = &mut declared.scope;
        scope.denied.extend(place.denials(&self.deny)?);
        scope.build_outputs.extend(each("--build-output", &self.build_output)?);
        scope.git_config.extend(each("--git-config", &self.git_config)?);
        scope.git_hooks.extend(each("--git-hook", &self.git_hook)?);
        scope.new_ignored |= self.new_ignored;
        Ok(declared)
    }
}

pub(super) fn accepted(declared: Declared) -> Result<Scope> {
    declared.warnings.iter().for_each(messages::warn);
    declared.refusal().map_or(Ok(declared.scope), |why| Err(anyhow!(why)))
}

fn each<T: FromStr<Err = String>>(flag: &str, values: &[OsString]) -> Result<Vec<T>> {
    values
        .iter()
        .map(|value| value.to_string_lossy().parse().map_err(|why| anyhow!("{flag}: {why}")))
        .collect()
}
