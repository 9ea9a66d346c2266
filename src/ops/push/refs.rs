//! Finding out what is being pushed. Git says so on standard input, but a hook manager may pass on less.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::git::history::RepoHistory;
use crate::git::history::range::Update;
use crate::git::refs::{BRANCHES, REMOTES, TAGS};
use crate::process::ancestors::command_lines;

pub(crate) struct Push {
    pub remote: String,
    pub updates: Vec<Update>,
    /// No refs were given, and `updates` is only what the command line suggests.
    pub is_guessed: bool,
}

impl Push {
    /// `input` is the hook's standard input. `is_whole` means that it came straight from git, so it may be empty.
    pub fn read(history: &RepoHistory, input: &str, remote: String, is_whole: bool) -> Result<Self> {
        let lines = input.lines().filter(|line| !line.trim().is_empty());
        let updates: Vec<_> = lines.map(parse).collect::<Result<_>>()?;
        if !updates.is_empty() || is_whole {
            return Ok(Self { remote, updates, is_guessed: false });
        }
        let remote = variable("PRE_COMMIT_REMOTE_NAME").unwrap_or(remote);
        let named = named_on_command_line(history, &remote);
        let Some(first) = from_pre_commit(history, &remote) else {
            ensure!(named.is_some(), NO_REFS);
            return Ok(Self { remote, updates: named.unwrap_or_default(), is_guessed: true });
        };
        // pre-commit tells only of the first ref of a push.
        let mut others = named.unwrap_or_default();
        // The configuration may send it to another name than the command line suggests.
        let is_named_alike = |other: &Update| Path::new(&first.remote_ref).ends_with(&other.remote_ref);
        let same_commit = others.iter().enumerate().filter(|(_, other)| other.local == first.local);
        if let Some((place, _)) = same_commit.min_by_key(|(_, other)| !is_named_alike(other)) {
            others.remove(place);
        }
        Ok(Self { remote, updates: [first].into_iter().chain(others).collect(), is_guessed: false })
    }
}

pub(super) const NO_REFS: &str = "the pushed refs were not passed on; use the entry that `assess hook install` prints for this hook manager";

pub(crate) fn parse(line: &str) -> Result<Update> {
    // From the right: the local ref is as the user typed it, and `HEAD@{1 day ago}` has spaces.
    let update = match line.trim_end().rsplitn(4, ' ').collect::<Vec<_>>()[..] {
        [remote, remote_ref, local, _] => {
            Some(Update { local: local.into(), remote_ref: remote_ref.into(), remote: Some(remote.into()) })
        }
        _ => None,
    };
    update.context("standard input is not what git gives a pre-push hook")
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn from_pre_commit(history: &RepoHistory, remote: &str) -> Option<Update> {
    // For a push that brings a first commit, it gives only the branch.
    let local = variable("PRE_COMMIT_TO_REF").or_else(|| variable("PRE_COMMIT_LOCAL_BRANCH"))?;
    let local = history.resolve(&local)?;
    let remote_ref = variable("PRE_COMMIT_REMOTE_BRANCH").or_else(|| history.branch())?;
    // For a new branch it gives the commit that the branch starts from, whose specs do not rule.
    let tracked = history.refs_under(&format!("{REMOTES}{remote}/"));
    let tracking = format!("{REMOTES}{remote}/{}", remote_ref.strip_prefix(BRANCHES).unwrap_or(&remote_ref));
    let is_new = !tracked.is_empty() && !tracked.contains(&tracking);
    let from = variable("PRE_COMMIT_FROM_REF").filter(|_| !is_new).and_then(|from| history.resolve(&from));
    Some(Update { local, remote_ref, remote: from })
}

/// What the `git push` that started this process names. `None` if there is no such process.
fn named_on_command_line(history: &RepoHistory, remote: &str) -> Option<Vec<Update>> {
    let is_git = |program: &String| program.rsplit('/').next() == Some("git");
    let arguments = command_lines().find_map(|mut line| {
        let at = line.iter().position(|word| word == "push").filter(|_| line.first().is_some_and(is_git))?;
        Some(line.split_off(at + 1))
    })?;
    let has = |options: &[&str]| arguments.iter().any(|word| options.contains(&word.as_str()));
    if has(&["-d", "--delete"]) {
        return Some(Vec::new());
    }
    // The first word is the remote.
    let mut refspecs: Vec<_> =
        arguments.iter().filter(|word| !word.starts_with('-')).skip(1).cloned().collect();
    for (options, prefix) in
        [(&["--all", "--branches", "--mirror"][..], BRANCHES), (&["--tags", "--mirror"], TAGS)]
    {
        if has(options) {
            refspecs.push(format!("{prefix}*"));
        }
    }
    if refspecs.is_empty() {
        refspecs = default_refspecs(history, remote);
    }
    // A lone colon stands for the branches that both sides have.
    if refspecs.iter().any(|refspec| refspec.trim_start_matches('+') == ":") {
        let theirs = format!("{REMOTES}{remote}/");
        refspecs.extend(history.refs_under(&theirs).iter().map(|name| name.replacen(&theirs, BRANCHES, 1)));
    }
    let mut updates = Vec::new();
    for refspec in &refspecs {
        let refspec = refspec.trim_start_matches('+');
        let (source, target) = refspec.split_once(':').unwrap_or((refspec, refspec));
        let pairs = match source.split_once('*') {
            Some((prefix, _)) => {
                let sent_to = |name: &str| target.replacen('*', name.strip_prefix(prefix).unwrap_or(name), 1);
                history.refs_under(prefix).iter().map(|name| (name.clone(), sent_to(name))).collect()
            }
            None => {
                let current = history.branch().filter(|_| matches!(target, "HEAD" | "@"));
                vec![(source.to_owned(), current.unwrap_or_else(|| target.to_owned()))]
            }
        };
        for (source, remote_ref) in pairs {
            updates.extend(history.resolve(&source).map(|local| Update { local, remote_ref, remote: None }));
        }
    }
    Some(updates)
}

/// What a `git push` that names nothing pushes.
fn default_refspecs(history: &RepoHistory, remote: &str) -> Vec<String> {
    let setting = |key: &str| history.settings(key).pop();
    let mode = setting("push.default").unwrap_or_default();
    let configured = history.settings(&format!("remote.{remote}.push"));
    if setting(&format!("remote.{remote}.mirror")).is_some_and(|it| it == "true") {
        vec![format!("{BRANCHES}*"), format!("{TAGS}*")]
    } else if !configured.is_empty() {
        configured
    } else if mode == "matching" {
        vec![":".to_owned()]
    } else if mode == "upstream" {
        let to_upstream = |branch: String| match setting(&format!("branch.{branch}.merge")) {
            Some(upstream) => format!("{branch}:{upstream}"),
            None => branch,
        };
        history.branch().map(to_upstream).into_iter().collect()
    } else {
        history.branch().into_iter().collect()
    }
}
