//! A task manifest: what a job reads, what it may write, and for how long it may run.

use crate::assessment::boundary::{Boundary, BoundaryState, Breach, Cause};
use crate::de::row::row;
use crate::de::words::words;
use crate::model::glob::{Pattern, WidePattern, normal};
use crate::model::scope::Scope;
use crate::model::text::{Id, quoted};

/// Whoever writes here decides what CI runs, and with which secrets.
pub(super) const WORKFLOWS: &str = ".github/workflows";

words! {
    /// How far a task is trusted.
    pub(crate) enum Authority {
        ReadOnly = "read-only",
        Sandboxed = "sandboxed-read-write",
        Administrative = "administrative",
    }
}

row! {
    /// What a job reads, what it may write, and for how long it may run.
    #[schemars(extend("required" = [
        "task_id", "authority_level", "allowed_inputs", "designated_outputs", "denied_paths",
        "max_execution_seconds",
    ]))]
    pub(crate) struct Manifest: Strict {
        /// For editors.
        #[serde(rename = "$schema")]
        schema: Option<String>,
        /// The run's binding in the log.
        task_id: Id,
        /// Only an administrative task may write under `.github/workflows/`, and it must be signed.
        authority_level: Option<Authority>,
        /// Files whose SHA-256 sums go in the report. Reads are not confined.
        allowed_inputs: Option<Vec<Pattern>>,
        /// Paths that may be written.
        designated_outputs: Option<Vec<Pattern>>,
        /// Paths that may never be written. `*` and `?` also match `/`.
        denied_paths: Option<Vec<WidePattern>>,
        /// By the clock on the wall.
        #[schemars(range(min = 1))]
        max_execution_seconds: Option<u64>,
        /// For all of its processes together.
        #[schemars(range(min = 1))]
        max_cpu_seconds: Option<u64>,
        /// Resident memory in MiB, for all of its processes together.
        #[schemars(range(min = 1))]
        max_memory_mb: Option<u64>,
    }
}

impl Manifest {
    pub fn inputs(&self) -> &[Pattern] {
        self.allowed_inputs.as_deref().unwrap_or_default()
    }

    pub fn outputs(&self) -> &[Pattern] {
        self.designated_outputs.as_deref().unwrap_or_default()
    }

    fn denials(&self) -> &[WidePattern] {
        self.denied_paths.as_deref().unwrap_or_default()
    }

    pub fn is_administrative(&self) -> bool {
        self.authority_level == Some(Authority::Administrative)
    }

    /// The policy adds nothing to it: what was signed is all that is granted.
    /// `linked` is where the workflows really are, if a symlink leads there.
    pub fn scope(&self, linked: Option<&str>) -> Scope {
        let mut denied = self.denials().to_vec();
        if self.authority_level == Some(Authority::Sandboxed) {
            denied.extend([WORKFLOWS].into_iter().chain(linked).map(WidePattern::literal));
        }
        Scope { writes: Some(self.outputs().to_vec()), denied, ..Scope::default() }
    }

    /// Makes breaches of the ways to the workflows that no pattern can describe: another letter case,
    /// and a link in place of their parent folder.
    pub fn guard_workflows(&self, boundary: &mut Boundary) {
        let is_banned = |path: &mut String| {
            !self.is_administrative() && (is_workflow(path) || path.eq_ignore_ascii_case(".github"))
        };
        for path in boundary.touched.extract_if(.., is_banned) {
            let message = format!("{path} is denied by {WORKFLOWS}, for which it can stand");
            boundary.breaches.push(Breach { path, cause: Cause::Denied, message });
            boundary.state = BoundaryState::Breach;
        }
        boundary.breaches.sort_by(|left, right| left.path.cmp(&right.path));
    }

    pub fn denial_of(&self, path: &str) -> Option<&str> {
        self.denials().iter().find(|denial| denial.matches(path)).map(WidePattern::as_str)
    }

    /// Each input and output, with its place in messages and whether it is an input.
    pub fn entries(&self) -> impl Iterator<Item = (String, &Pattern, bool)> {
        let lists = [("allowed_inputs", self.inputs(), true), ("designated_outputs", self.outputs(), false)];
        lists.into_iter().flat_map(|(key, list, is_input)| {
            list.iter().enumerate().map(move |(index, entry)| {
                (format!("{key}[{index}]: {}", quoted(entry.as_str())), entry, is_input)
            })
        })
    }

    /// All that is wrong with it, as far as can be told without the repository.
    pub fn faults(&self) -> Vec<String> {
        let required = [
            ("task_id", self.task_id.0.is_empty(), "name the task"),
            ("authority_level", self.authority_level.is_none(), "the usual one is \"sandboxed-read-write\""),
            ("allowed_inputs", self.allowed_inputs.is_none(), "write [] for none"),
            ("designated_outputs", self.designated_outputs.is_none(), "write [] for none"),
            ("denied_paths", self.denied_paths.is_none(), "write [] for none"),
            ("max_execution_seconds", self.max_execution_seconds.is_none(), "say how long it may run"),
        ];
        let missing = required.iter().filter(|(_, missing, _)| *missing);
        let mut faults: Vec<_> =
            missing.map(|(key, _, advice)| format!("{key} is missing; {advice}")).collect();
        let limits = [
            ("max_execution_seconds", self.max_execution_seconds),
            ("max_cpu_seconds", self.max_cpu_seconds),
            ("max_memory_mb", self.max_memory_mb),
        ];
        let zero = limits.iter().filter(|(_, limit)| *limit == Some(0));
        faults.extend(zero.map(|(key, _)| format!("{key} is 0, in which nothing can run; raise it")));
        for (index, denial) in self.denials().iter().enumerate() {
            if is_absolute(denial.as_str()) {
                faults.push(format!("denied_paths[{index}]: {} {ABSOLUTE}", quoted(denial.as_str())));
            }
        }
        faults.extend(self.entries().filter_map(|(place, entry, is_input)| {
            Some(format!("{place} {}", self.fault_of(entry.as_str(), is_input)?))
        }));
        faults
    }

    /// A pattern is taken as a path here: a denial that matches its wildcards covers all that they match.
    pub fn fault_of(&self, entry: &str, is_input: bool) -> Option<String> {
        let path = normal(entry);
        Some(if is_absolute(entry) {
            ABSOLUTE.to_owned()
        } else if let Some(denial) = self.denial_of(&path).or_else(|| self.denial_of(&format!("{path}/"))) {
            format!("is covered by the denial {}; remove one of the two", quoted(denial))
        } else if is_input {
            return None;
        } else if self.authority_level == Some(Authority::ReadOnly) {
            "is an output of a read-only task; remove it, or use \"sandboxed-read-write\"".to_owned()
        } else if path.split('/').any(|segment| segment.eq_ignore_ascii_case(".git")) {
            "is git metadata, which no task may write; remove it".to_owned()
        } else if !self.is_administrative() && is_workflow(&path) {
            format!("is under {WORKFLOWS}/, which only a signed \"administrative\" task may write")
        } else {
            return None;
        })
    }
}

/// In any letter case, which some file systems ignore.
fn is_workflow(path: &str) -> bool {
    WidePattern::literal(WORKFLOWS).matches(&path.to_lowercase())
}

const ABSOLUTE: &str = "is an absolute path, outside the repository; write it from the repository's root";

fn is_absolute(path: &str) -> bool {
    path.starts_with("~/") || matches!(path.as_bytes(), [b'/' | b'\\', ..] | [_, b':', b'/' | b'\\', ..])
}
