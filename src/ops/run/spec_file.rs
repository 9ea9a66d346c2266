//! Which version of a task spec rules. A task may edit its own spec, and its next attempt must gain nothing from that.
//!
//! Git cannot tell a job's commit from its owner's. So the versions that the audit finds to be a job's are
//! noted in the git folder, each with the one that ruled that job.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

use super::declared::Declared;
use crate::disk::draft::replace;
use crate::disk::path::{as_bytes, folder_of, resolved};
use crate::git::history::{Oid, RepoHistory};
use crate::input::files::{cannot_read, read_text, text};
use crate::model::scope::Scope;
use crate::model::text::hash;
use crate::policy::Policy;
use crate::task::spec::Spec;
use crate::worktree::Changes;

/// What a spec is read for.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    /// A job that is about to start.
    Job,
    /// The commits after this one.
    Commits(Option<Oid>),
}

pub(crate) fn spec(file: &Path, repo: &Path, purpose: Purpose, policy: &Policy) -> Result<Declared> {
    let history = RepoHistory::open(repo)?;
    let base = if let Purpose::Commits(base) = purpose { base } else { None };
    let found = Versions::read(file, &history, base)?;
    let current = found.committed.clone().map_or_else(|| read_text(file), Ok)?;
    let scope_of = |text: &str| Spec::parse(text).ok().map(|spec| spec.scope(policy, None).ok());
    let name = file.display();
    let mut warnings = Vec::new();
    if found.on_disk.as_deref().and_then(scope_of) != scope_of(&current) {
        warnings.push(format!("{name} gives another scope than its committed version, which rules"));
    }
    let advice = if warnings.is_empty() { "" } else { "; then commit it" };

    let notes = Notes::of(history.common_dir(), history.root().unwrap_or(repo));
    let path = found.path.as_deref().filter(|_| matches!(purpose, Purpose::Job));
    // What a commit has of a symlink is its target.
    let ruling_for_link = |path| notes.ruling_for(path, file.read_link().ok()?.to_str()?);
    let ruling = path.and_then(|path| notes.ruling_for(path, &current).or_else(|| ruling_for_link(path)));
    let ruling = ruling.unwrap_or_else(|| current.clone());
    if scope_of(&ruling) != scope_of(&current) {
        warnings.push(format!(
            "a job changed the scope in {name}, so the version from before that job rules; to accept the change, \
             commit an edit of your own to the file"
        ));
    }
    let note = path.map(|path| notes.of_job(path));
    if let Some((note, last)) = note.as_ref().and_then(|note| Some((note, Job::read(note)?))) {
        ensure!(
            !last.awaits_audit || scope_of(&last.ruling) == scope_of(&ruling),
            "the scope in {name} has changed since a job that was never audited; if the change is yours, delete {}",
            note.display()
        );
    }

    let located = |(line, why)| anyhow!("{name}:{line}: {why}{advice}");
    let spec = Spec::parse(&ruling).map_err(located)?;
    let scope = spec.scope(policy, found.own_path.as_deref()).map_err(located)?;
    // On disk, a committed spec does not rule. So a job that cannot commit needs no note.
    let may_commit = rustix::fs::access(history.common_dir(), rustix::fs::Access::WRITE_OK).is_ok();
    let is_open_to_job = scope.writable().is_some() && (may_commit || found.committed.is_none());
    if let Some(note) = note.filter(|_| is_open_to_job) {
        Job { found, ruling, awaits_audit: false }.write(&note).with_context(|| {
            format!("cannot write {}, which keeps a job's edit to {name} from ruling", note.display())
        })?;
    }
    Ok(Declared { scope, task_id: spec.task_id, warnings, ..Declared::default() })
}

/// While a job awaits its audit, the next one is refused if the spec's scope has changed. A shadow's job never waits.
pub(crate) fn set_awaits_audit(common_dir: &Path, root: &Path, scope: &Scope, awaits_audit: bool) {
    for (note, job) in Notes::of(common_dir, root).jobs_with(scope) {
        // Reading the spec has refused a note that cannot be written.
        let _ = Job { awaits_audit, ..job }.write(&note);
    }
}

/// Notes what the job with this scope has made of its spec, if it has one. `open` is called only then.
pub(crate) fn note_edits(
    common_dir: &Path,
    root: &Path,
    scope: &Scope,
    changes: &Changes<'_>,
    open: impl Fn() -> Result<RepoHistory>,
) -> Result<()> {
    let notes = Notes::of(common_dir, root);
    for (note, job) in notes.jobs_with(scope) {
        let (history, path) = (open()?, job.found.path.as_deref().unwrap_or_default());
        let own_path = job.found.own_path.as_deref().unwrap_or_default();
        let mut texts = Vec::new();
        for blob in changes.committed_versions(own_path, &history)? {
            texts.extend(history.read(blob, |bytes| Ok(text(bytes).ok()))?);
        }
        let now = Versions::read(&root.join(path), &history, None)?;
        let name = |text: &String| notes.of_version(path, text);
        let is_edited = now.on_disk.as_ref().map(name) != now.committed.as_ref().map(name);
        texts.extend(now.on_disk.filter(|_| is_edited || now.own_path != job.found.own_path));
        for version in texts.iter().map(name).filter(|it| job.found.texts().all(|text| name(text) != *it)) {
            replace(&version, job.ruling.as_bytes())?;
        }
        Job { awaits_audit: false, ..job }.write(&note)?;
    }
    Ok(())
}

#[derive(Serialize, Deserialize)]
struct Versions {
    /// From the root, as it was named. `None` outside the worktree.
    path: Option<String>,
    /// The same, after any symlink.
    own_path: Option<String>,
    committed: Option<String>,
    on_disk: Option<String>,
}

impl Versions {
    /// The committed version is `base`'s, or else HEAD's.
    fn read(file: &Path, history: &RepoHistory, base: Option<Oid>) -> Result<Self> {
        let root = history.root().map(resolved);
        let inside =
            |place: &Path| Some(place.strip_prefix(root.as_ref()?).ok()?.to_string_lossy().into_owned());
        let committed = |path: Option<&str>| {
            let mut commits = base.into_iter().chain(history.head());
            let blob = commits.find_map(|commit| history.entry(commit, path?).transpose()).transpose()?;
            blob.map(|blob| history.read(blob, |bytes| Ok(bytes.to_vec()))).transpose()
        };
        let path = inside(&resolved(folder_of(file)).join(file.file_name().unwrap_or_default()));
        let mut own_path = path.clone();
        let mut bytes = committed(own_path.as_deref())?;
        // A link is followed, unless it has taken the place of a committed file.
        if file.read_link().is_ok_and(|target| bytes.as_ref().is_none_or(|it| it == as_bytes(&target))) {
            own_path = inside(&resolved(file));
            bytes = committed(own_path.as_deref())?;
        }
        let committed = bytes.map(|it| text(it.as_slice())).transpose().with_context(|| cannot_read(file))?;
        // A job may have left a FIFO there.
        let on_disk = file.is_file().then(|| read_text(file).ok()).flatten();
        Ok(Self { path, own_path, committed, on_disk })
    }

    fn texts(&self) -> impl Iterator<Item = &String> {
        self.committed.iter().chain(&self.on_disk)
    }
}

/// The latest job under a spec in one worktree.
#[derive(Serialize, Deserialize)]
struct Job {
    /// At its start.
    found: Versions,
    ruling: String,
    awaits_audit: bool,
}

impl Job {
    fn read(note: &Path) -> Option<Self> {
        serde_json::from_str(&read_note(note)?).ok()
    }

    fn write(&self, note: &Path) -> Result<()> {
        Ok(replace(note, &serde_json::to_vec(self)?)?)
    }
}

/// Each note is a file of its own, so that jobs in several worktrees need no lock.
struct Notes {
    versions: PathBuf,
    jobs: PathBuf,
}

impl Notes {
    fn of(common_dir: &Path, root: &Path) -> Self {
        let versions = common_dir.join("assess/specs");
        Self { jobs: versions.join(file_name(as_bytes(&resolved(root)))), versions }
    }

    fn of_job(&self, path: &str) -> PathBuf {
        self.jobs.join(file_name(path.as_bytes()))
    }

    /// The jobs whose spec this scope may write, each with its note.
    fn jobs_with(&self, scope: &Scope) -> Vec<(PathBuf, Job)> {
        let Some(allowed) = &scope.allowed_paths else { return Vec::new() };
        let is_own = |path: &String| allowed.iter().any(|it| it.as_str() == path);
        let notes = self.jobs.read_dir().into_iter().flatten().flatten();
        let jobs = notes.filter_map(|note| Some((note.path(), Job::read(&note.path())?)));
        jobs.filter(|(_, job)| job.found.own_path.as_ref().is_some_and(is_own)).collect()
    }

    fn of_version(&self, path: &str, text: &str) -> PathBuf {
        // Git may convert the line endings when the text is committed.
        self.versions.join(file_name(format!("{path}\0{}", text.replace('\r', "")).as_bytes()))
    }

    /// What rules in place of this text, if a job wrote it.
    fn ruling_for(&self, path: &str, text: &str) -> Option<String> {
        read_note(&self.of_version(path, text))
    }
}

fn file_name(of: &[u8]) -> String {
    format!("{:016x}", hash(of))
}

fn read_note(note: &Path) -> Option<String> {
    String::from_utf8(crate::disk::open::read(as_bytes(note)).ok()?).ok()
}
