//! A task manifest: what a job reads, what it may write, and for how long it may run.

use std::str::FromStr;

use anyhow::{Result, anyhow};
use serde::{Deserialize, Deserializer, Serialize};

use crate::de::derived::{read_requiring, required};
use crate::de::read::{Put, Read};
use crate::de::row::Field;
use crate::de::words::words;
use crate::model::git_grant::{ConfigKey, HookName};
use crate::model::glob::{Grant, Pattern, WidePattern, is_absolute, normal};
use crate::model::scope::{Scope, WORKFLOWS, is_workflow};
use crate::model::text::{Id, quoted};
use crate::why::learn::Grants;

/// The keys of the limits, in the order of [`Manifest::limits`].
pub(crate) const LIMITS: [&str; 3] = ["max_execution_seconds", "max_cpu_seconds", "max_memory_mb"];

words! {
    /// How far a task is trusted.
    pub(crate) enum Authority {
        ReadOnly = "read-only",
        Sandboxed = "sandboxed-read-write",
        Administrative = "administrative",
    }
}

/// What a job reads, what it may write, and for how long it may run.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(crate) struct Manifest {
    /// For editors.
    #[serde(rename = "$schema", default, deserialize_with = "Field::read")]
    #[serde(skip_serializing_if = "Option::is_none")]
    _schema: Option<String>,
    /// The run's binding in the log.
    #[serde(deserialize_with = "required")]
    pub task_id: Id,
    /// Only an administrative task may write under `.github/workflows/`, and it must be signed.
    #[serde(deserialize_with = "required")]
    authority_level: Authority,
    /// Files whose SHA-256 sums go in the report. Reads are not confined.
    #[serde(deserialize_with = "required")]
    allowed_inputs: Vec<Pattern>,
    /// Paths that may be written.
    #[serde(deserialize_with = "required")]
    designated_outputs: Vec<Pattern>,
    /// Paths that may never be written. `*` and `?` also match `/`.
    #[serde(deserialize_with = "required")]
    denied_paths: Vec<WidePattern>,
    /// By the clock on the wall.
    #[serde(deserialize_with = "required")]
    #[schemars(range(min = 1))]
    pub max_execution_seconds: u64,
    /// For all of its processes together.
    #[serde(default, deserialize_with = "Field::read", skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max_cpu_seconds: Option<u64>,
    /// Resident memory in MiB, for all of its processes together.
    #[serde(default, deserialize_with = "Field::read", skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max_memory_mb: Option<u64>,
    /// Folders that may be filled with files that git ignores.
    #[serde(default, deserialize_with = "Field::read", skip_serializing_if = "Field::is_absent")]
    build_outputs: Vec<Grant>,
    /// Keys of the repository's git configuration that may be changed.
    #[serde(default, deserialize_with = "Field::read", skip_serializing_if = "Field::is_absent")]
    git_config: Vec<ConfigKey>,
    /// Git hooks that may be written.
    #[serde(default, deserialize_with = "Field::read", skip_serializing_if = "Field::is_absent")]
    git_hooks: Vec<HookName>,
    /// New files may be made wherever git ignored them before the run.
    #[serde(default, deserialize_with = "Field::read", skip_serializing_if = "Field::is_absent")]
    new_ignored: bool,
    /// Places outside the worktree that `--confine` leaves writable. `~/` is the home folder.
    #[serde(default, deserialize_with = "Field::read", skip_serializing_if = "Field::is_absent")]
    pub allowed_outside: Vec<String>,
}

impl Read for Manifest {
    fn read_to<'de, D: Deserializer<'de>>(input: D, place: impl Put<Self>) -> Result<bool, D::Error> {
        let advice = "a manifest needs task_id, authority_level (usually \"sandboxed-read-write\"), \
            max_execution_seconds, allowed_inputs, designated_outputs and denied_paths (write [] for none)";
        Ok(place.put_given(read_requiring(input, advice)?))
    }
}

impl Manifest {
    pub fn is_administrative(&self) -> bool {
        self.authority_level == Authority::Administrative
    }

    /// The policy adds nothing to this scope, so that only what was signed is granted.
    /// `linked` is where the workflows really are, if a symlink leads there.
    pub fn scope(&self, linked: Option<&str>) -> Scope {
        let mut denied = self.denied_paths.clone();
        if self.authority_level == Authority::Sandboxed {
            denied.extend([WORKFLOWS].into_iter().chain(linked).map(WidePattern::literal));
        }
        Scope {
            writes: Some(self.designated_outputs.clone()),
            denied,
            build_outputs: self.build_outputs.clone(),
            git_config: self.git_config.clone(),
            git_hooks: self.git_hooks.clone(),
            new_ignored: self.new_ignored,
            deny_workflows: self.authority_level == Authority::Sandboxed,
            ..Scope::default()
        }
    }

    pub fn limits(&self) -> [Option<u64>; 3] {
        [Some(self.max_execution_seconds), self.max_cpu_seconds, self.max_memory_mb]
    }

    pub fn denial_of(&self, path: &str) -> Option<&str> {
        self.denied_paths.iter().find(|denial| denial.guards(path)).map(WidePattern::as_str)
    }

    /// Each input and output, with its place in messages and whether it is an input.
    pub fn entries(&self) -> impl Iterator<Item = (String, &Pattern, bool)> {
        let lists = [
            ("allowed_inputs", &self.allowed_inputs, true),
            ("designated_outputs", &self.designated_outputs, false),
        ];
        lists.into_iter().flat_map(|(key, list, is_input)| {
            list.iter().enumerate().map(move |(index, entry)| {
                (format!("{key}[{index}]: {}", quoted(entry.as_str())), entry, is_input)
            })
        })
    }

    /// The faults that can be found without looking at the repository.
    pub fn faults(&self) -> Vec<String> {
        let zero = LIMITS.iter().zip(self.limits()).filter(|(_, limit)| *limit == Some(0));
        let mut faults: Vec<_> =
            zero.map(|(key, _)| format!("{key} is 0, in which nothing can run; raise it")).collect();
        let allowances = [
            ("build_outputs", !self.build_outputs.is_empty()),
            ("git_config", !self.git_config.is_empty()),
            ("git_hooks", !self.git_hooks.is_empty()),
            ("new_ignored", self.new_ignored),
        ];
        for (key, is_given) in allowances {
            if is_given && self.authority_level == Authority::ReadOnly {
                faults.push(format!(
                    "{key} lets a read-only task write; remove it, or use \"sandboxed-read-write\""
                ));
            }
        }
        for (index, denial) in self.denied_paths.iter().enumerate() {
            if starts_outside(denial.as_str()) {
                faults.push(format!("denied_paths[{index}]: {} {ABSOLUTE}", quoted(denial.as_str())));
            }
        }
        for (index, place) in self.allowed_outside.iter().enumerate() {
            let is_root = place.starts_with('/') && place.trim_matches(['/', '.']).is_empty();
            if is_root || place.trim().is_empty() {
                faults.push(format!(
                    "allowed_outside[{index}]: {} would open too much; name a file or folder, such as \"~/.npm/\"",
                    quoted(place)
                ));
            }
        }
        faults.extend(self.entries().filter_map(|(place, entry, is_input)| {
            Some(format!("{place} {}", self.fault_of(entry.as_str(), is_input)?))
        }));
        faults
    }

    /// Why this input or output is not allowed. Denials are matched against its text, wildcards included.
    pub fn fault_of(&self, entry: &str, is_input: bool) -> Option<String> {
        let path = normal(entry);
        Some(if starts_outside(entry) {
            ABSOLUTE.to_owned()
        } else if let Some(denial) = self.denial_of(&path).or_else(|| self.denial_of(&format!("{path}/"))) {
            format!("is covered by the denial {}; remove one of the two", quoted(denial))
        } else if is_input {
            return None;
        } else if self.authority_level == Authority::ReadOnly {
            "is an output of a read-only task; remove it, or use \"sandboxed-read-write\"".to_owned()
        } else if path.split('/').any(|segment| segment.eq_ignore_ascii_case(".git")) {
            "is git metadata; name a setting in git_config, or a hook in git_hooks".to_owned()
        } else if !self.is_administrative() && is_workflow(&path) {
            format!("is under {WORKFLOWS}/, which only a signed \"administrative\" task may write")
        } else {
            return None;
        })
    }
}

/// Suggesting one.
impl Manifest {
    /// Its limits are 0, so that any use raises them.
    pub fn granting_nothing(task_id: &str) -> Result<Self> {
        Ok(serde_json::from_value(serde_json::json!({
            "task_id": task_id, "authority_level": Authority::ReadOnly,
            "allowed_inputs": [], "designated_outputs": [], "denied_paths": [],
            LIMITS[0]: 0, LIMITS[1]: 0, LIMITS[2]: 0,
        }))?)
    }

    /// Takes over what a scope that is no manifest's grants.
    pub fn add_grants(&mut self, scope: &Scope) -> Result<()> {
        self.new_ignored |= scope.new_ignored;
        self.widen(&Grants::of(scope))
    }

    /// Takes over the denials of a scope, apart from the ban that its authority has already.
    pub fn add_denials(&mut self, scope: &Scope) {
        for denial in scope.denied.iter().filter(|it| !(scope.deny_workflows && it.as_str() == WORKFLOWS)) {
            if !self.denied_paths.contains(denial) {
                self.denied_paths.push(denial.clone());
            }
        }
    }

    /// Its scope once it may write at all.
    pub fn writing_scope(&self) -> Scope {
        Self { authority_level: self.authority_level.max(Authority::Sandboxed), ..self.clone() }.scope(None)
    }

    pub fn widen(&mut self, grants: &Grants) -> Result<()> {
        fn add<'a, T: FromStr<Err = String>>(
            list: &mut Vec<T>,
            texts: impl IntoIterator<Item = &'a String>,
        ) -> Result<()> {
            for text in texts {
                list.push(text.parse().map_err(|why: String| anyhow!(why))?);
            }
            Ok(())
        }
        add(&mut self.designated_outputs, &grants.designated_outputs)?;
        add(&mut self.build_outputs, &grants.build_outputs)?;
        add(&mut self.git_config, &grants.git_config)?;
        add(&mut self.git_hooks, &grants.git_hooks)?;
        if self.new_ignored || !grants.flags().is_empty() {
            self.authority_level = self.authority_level.max(Authority::Sandboxed);
        }
        let [wall, cpu, memory] = LIMITS.map(|key| grants.limits.get(key).copied());
        self.max_execution_seconds = wall.unwrap_or(self.max_execution_seconds);
        self.max_cpu_seconds = cpu.or(self.max_cpu_seconds);
        self.max_memory_mb = memory.or(self.max_memory_mb);
        Ok(())
    }
}

const ABSOLUTE: &str = "is an absolute path, outside the repository; write it from the repository's root";

/// Whoever writes `~/` in a manifest means the home folder, though in a list of changes it is a plain name.
fn starts_outside(path: &str) -> bool {
    is_absolute(path) || path.starts_with("~/")
}
