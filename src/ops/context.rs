//! What every command needs to know first: which policy, which log and what time it is.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};

use crate::diagnostics::Diagnostics;
use crate::git::discover::{Enclosing, enclosing};
use crate::input::files::cannot_read;
use crate::input::policy::PolicySource;
use crate::policy::FILE_NAME;
use crate::readiness::triage::option;
use crate::store::Log;

pub(crate) struct Context {
    pub diagnostics: Diagnostics,
    config: Option<PathBuf>,
    logs: Vec<PathBuf>,
    /// Where the search for the policy and the log starts. Empty for the working folder.
    dir: PathBuf,
    repository: OnceCell<Option<Enclosing>>,
}

impl Context {
    /// From `--config` and `--db`, else `ASSESS_CONFIG` and `ASSESS_DB`.
    pub fn new(config: Option<PathBuf>, mut logs: Vec<PathBuf>, diagnostics: Diagnostics) -> Self {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        if logs.is_empty() {
            logs.extend(variable("ASSESS_DB"));
        }
        let config = config.or_else(|| variable("ASSESS_CONFIG"));
        Self { diagnostics, config, logs, dir: PathBuf::new(), repository: OnceCell::new() }
    }

    /// The same, as if it were run in `dir`: for `--repo`.
    pub fn within(&self, dir: &Path) -> Self {
        Self {
            diagnostics: self.diagnostics.clone(),
            config: self.config.clone(),
            logs: self.logs.clone(),
            dir: dir.to_owned(),
            repository: OnceCell::new(),
        }
    }

    /// The policy file that the user named, if any.
    pub fn named_policy(&self) -> Option<&Path> {
        self.config.as_deref()
    }

    pub fn policy(&self) -> Result<PolicySource> {
        if let Some(path) = self.named_policy() {
            return PolicySource::read(path, true);
        }
        let found = |dir: &Path| {
            let path = dir.join(FILE_NAME);
            let exists = path.try_exists().with_context(|| cannot_read(&path))?;
            exists.then(|| PolicySource::read(&path, false)).transpose()
        };
        if let Some(policy) = found(&self.dir)? {
            return Ok(policy);
        }
        let root = self.repository()?.and_then(|repository| repository.root.as_deref());
        Ok(root.map(found).transpose()?.flatten().unwrap_or_default())
    }

    /// For the commands that read several logs as one.
    pub fn log_paths(&self) -> Result<Vec<PathBuf>> {
        if !self.logs.is_empty() {
            return Ok(self.logs.clone());
        }
        let in_git = self.repository()?.map(|repository| repository.common_dir.join("assess"));
        Ok(vec![in_git.unwrap_or_else(|| self.dir.clone()).join("assess.db")])
    }

    pub fn log_path(&self) -> Result<PathBuf> {
        ensure!(self.logs.len() <= 1, "this command works on one log; give --db once");
        Ok(self.log_paths()?.swap_remove(0))
    }

    /// What a printed command needs in order to reach the same logs.
    pub fn log_option(&self) -> String {
        self.logs.iter().map(|log| format!(" {}", option("db", &log.to_string_lossy()))).collect()
    }

    pub fn open_log(&self) -> Result<Log> {
        Log::open(&self.log_path()?)
    }

    /// A log that is named twice is opened once, or its counts would double.
    pub fn open_logs(&self) -> Result<Vec<Log>> {
        let mut seen = std::collections::HashSet::new();
        let distinct = |path: &PathBuf| seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone()));
        self.log_paths()?.into_iter().filter(distinct).map(|path| Log::open(&path)).collect()
    }

    fn repository(&self) -> Result<Option<&Enclosing>> {
        let known = match self.repository.get() {
            Some(known) => known,
            None => {
                let found = enclosing(&Path::new(".").join(&self.dir))?;
                self.repository.get_or_init(|| found)
            }
        };
        Ok(known.as_ref())
    }
}
