//! What every command needs to know first: which policy, which log and what time it is.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};

use crate::diagnostics::Diagnostics;
use crate::git::discover::{Enclosing, enclosing};
use crate::input::files::cannot_read;
use crate::input::log_files;
use crate::input::policy::PolicySource;
use crate::policy::{FILE_NAME, Policy};
use crate::readiness::selector::option;
use crate::store::Log;
use crate::store::read::{LogFile, Logs};

#[derive(Clone)]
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

    /// Whether `--db` or `ASSESS_DB` names a log.
    pub fn has_named_log(&self) -> bool {
        !self.logs.is_empty()
    }

    /// Unless a log is named, it needs a git folder: anywhere else it would be a new file among a job's own.
    pub fn has_place_for_log(&self) -> bool {
        self.has_named_log() || matches!(self.repository(), Ok(Some(found)) if found.common_dir.is_dir())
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
    fn log_paths(&self) -> Result<Vec<PathBuf>> {
        if self.has_named_log() {
            return Ok(self.logs.clone());
        }
        let in_git = self.repository()?.map(|repository| repository.common_dir.join("assess"));
        Ok(vec![in_git.unwrap_or_else(|| self.dir.clone()).join("assess.db")])
    }

    pub fn log_path(&self) -> Result<PathBuf> {
        ensure!(self.logs.len() <= 1, "this command works on one log; give --db once");
        self.first_log_path()
    }

    /// The one that is written.
    pub fn first_log_path(&self) -> Result<PathBuf> {
        let path = self.log_paths()?.swap_remove(0);
        ensure!(
            !path.is_dir(),
            "{} is a folder, and this command writes; give the log's file as the first --db",
            path.display()
        );
        Ok(path)
    }

    /// What a printed command needs in order to reach the same logs.
    pub fn log_option(&self) -> String {
        self.logs.iter().map(|log| format!(" {}", option("db", &log.to_string_lossy()))).collect()
    }

    pub fn open_log(&self) -> Result<Log> {
        Log::open(&self.log_path()?, &self.policy_or_default())
    }

    /// A folder stands for every log beneath it.
    pub fn open_logs(&self) -> Result<Logs> {
        let mut files = Vec::new();
        for path in self.log_paths()? {
            if !path.is_dir() {
                files.push(LogFile { path, folder: None });
                continue;
            }
            let found = log_files::beneath(&path, Log::noted_in)?;
            ensure!(!found.is_empty(), "there is no log beneath {}", path.display());
            files.extend(found.into_iter().map(|found| LogFile { path: found, folder: Some(path.clone()) }));
        }
        let logs = Logs::open(files, &self.policy_or_default())?;
        for (_, error) in &logs.unreadable {
            self.diagnostics.warn(error);
        }
        Ok(logs)
    }

    /// For a command that works without one, but makes use of it.
    pub fn policy_or_default(&self) -> Policy {
        self.policy().unwrap_or_default().policy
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
