//! The tools that own a repository's pre-push hook, and the entry that has each of them call us.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use bstr::ByteSlice;
use regex::bytes::{Regex, RegexBuilder};

use super::history::RepoHistory;
use super::program;
use crate::disk::open::read;
use crate::disk::path::{as_bytes, resolved};
use crate::model::text::shell_word;

/// The configured hook that enforces when git no longer runs our file.
pub(super) const FALLBACK: &str = "assess-fallback";

pub(crate) enum Manager {
    PreCommit,
    Lefthook,
    /// With its folder, from the root of a worktree.
    Husky(PathBuf),
    /// Hooks in git's configuration, from git 2.54.
    Configured,
    /// A script that has to stay where it is, and why.
    Script(String),
}

impl RepoHistory {
    /// What runs the pre-push hook, if it is not a plain file that can be chained.
    pub fn hook_manager(&self) -> Result<Option<Manager>> {
        let hooks = self.hooks();
        let hooks_path =
            self.ask_about_hooks(&["config", "-z", "--type=path", "--get", "core.hooksPath"], &[0, 1])?;
        let hooks_path = program::fields(&hooks_path).next().map(|path| path.to_str_lossy().into_owned());
        let root = self.root().unwrap_or(self.0.path());
        let active =
            hooks_path.as_ref().map_or_else(|| hooks.hook.clone(), |path| root.join(path).join("pre-push"));
        if let Some(manager) = generator_of(&active) {
            return Ok(Some(manager));
        }
        let has_lefthook = lefthook_files(root).any(|file| file.exists());
        // These two take the hook's place whenever they are installed, so their configuration is sign enough.
        Ok(if let Some(path) = hooks_path {
            let husky = path.strip_suffix("/_").map(|folder| Manager::Husky(folder.into()));
            husky.or_else(|| Some(Manager::Script(format!("core.hooksPath is set to {path}"))))
        } else if has_lefthook {
            Some(Manager::Lefthook)
        } else if root.join(".husky").is_dir() {
            Some(Manager::Husky(".husky".into()))
        } else if let Some(target) = active.parent().and_then(|folder| folder.read_link().ok()) {
            Some(Manager::Script(format!("the hooks folder is a link to {}", target.display())))
        } else if self.configured_hooks()?.is_some_and(|names| !names.is_empty()) {
            Some(Manager::Configured)
        } else {
            let is_ours = hooks.is_in_place();
            (!is_ours && goes_by_its_name(&active))
                .then(|| Manager::Script(format!("{} may depend on its own name", active.display())))
        })
    }

    /// Whether lefthook or husky has an entry that enforces.
    pub(super) fn has_entry(&self, manager: &Manager) -> Result<bool> {
        Ok(match manager {
            Manager::Lefthook => lefthook_files(self.root().unwrap_or(self.0.path())).any(|it| enforces(&it)),
            Manager::Husky(_) => self.worktrees_without_entry(manager)?.is_empty(),
            _ => false,
        })
    }

    /// Husky's setting holds for all worktrees, so git runs no hook at all in one that lacks husky's files.
    pub fn worktrees_without_entry(&self, manager: &Manager) -> Result<Vec<PathBuf>> {
        let Manager::Husky(folder) = manager else { return Ok(Vec::new()) };
        let has_entry =
            |husky: PathBuf| husky.join("_/pre-push").exists() && enforces(&husky.join("pre-push"));
        Ok(self.worktrees()?.into_iter().filter(|root| !has_entry(root.join(folder))).collect())
    }

    /// Whether more than a hook file and the hook that it chains decide on a push.
    pub fn has_other_push_checks(&self) -> bool {
        generator_of(&self.hooks().hook).is_some()
            || self.configured_hooks().map_or(true, |names| names.is_some_and(|names| !names.is_empty()))
    }

    /// The names of the pre-push hooks in git's configuration, apart from our fallback. `None` if git is too old for them.
    pub(super) fn configured_hooks(&self) -> Result<Option<Vec<String>>> {
        // One is added for the question, so that the list is empty only if git does not know the command.
        let probe = [format!("hook.{FALLBACK}.event=pre-push"), format!("hook.{FALLBACK}.command=:")];
        let question = ["-c", &probe[0], "-c", &probe[1], "hook", "list", "-z", "pre-push"];
        let printed = self.ask_about_hooks(&question, &[0, 1, 129])?;
        let names: Vec<_> = program::fields(&printed).map(|name| name.to_str_lossy().into_owned()).collect();
        let is_other = |name: &String| name != FALLBACK && name != "hook from hookdir";
        Ok(names.iter().any(|name| name == FALLBACK).then(|| names.into_iter().filter(is_other).collect()))
    }

    fn ask_about_hooks(&self, arguments: &[&str], expected: &[i32]) -> Result<Vec<u8>> {
        program::answer(self.aim(program::with_users_hooks).args(arguments), b"", expected)
    }
}

fn enforces(file: &Path) -> bool {
    let is_entry = |line: &[u8]| line.contains_str("hook pre-push") && line.contains_str("--enforce");
    read(as_bytes(&resolved(file))).is_ok_and(|text| text.lines().any(is_entry))
}

fn lefthook_files(root: &Path) -> impl Iterator<Item = PathBuf> {
    ["lefthook", ".lefthook", ".config/lefthook"].into_iter().flat_map(move |name| {
        ["yml", "yaml", "toml", "json", "jsonc"].map(|ending| root.join(name).with_extension(ending))
    })
}

/// The manager that wrote this hook file.
pub(super) fn generator_of(hook: &Path) -> Option<Manager> {
    let text = read(as_bytes(&resolved(hook))).ok()?;
    if text.contains_str("File generated by pre-commit") || text.contains_str("File generated by prek") {
        return Some(Manager::PreCommit);
    }
    text.contains_str("call_lefthook").then_some(Manager::Lefthook)
}

/// Whether a hook might act differently under another name. Its folder stays the same, so asking for that is harmless.
pub(super) fn goes_by_its_name(hook: &Path) -> bool {
    static PATTERNS: LazyLock<Option<[Regex; 2]>> = LazyLock::new(|| {
        let folder = r#"dirname( --)? "?\$\{?(0|BASH_SOURCE)|\$\{0%/\*\}|(?m)^[ \t]*#.*$"#;
        // A file that is sourced sees the name too.
        let name =
            r"\$\{?0|BASH_SOURCE|PROGRAM_NAME|(?i:argv\[|__file)|(?m)(^|[;&|]|then)[ \t]*(\.|source)[ \t]";
        let compile = |pattern| RegexBuilder::new(pattern).unicode(false).build().ok();
        Some([compile(folder)?, compile(name)?])
    });
    let can_run = rustix::fs::access(hook, rustix::fs::Access::EXEC_OK).is_ok();
    let Some(text) = read(as_bytes(&resolved(hook))).ok().filter(|_| can_run) else { return false };
    let is_program = text.contains(&0);
    is_program
        || PATTERNS.as_ref().is_none_or(|[folder, name]| name.is_match(&folder.replace_all(&text, b"")))
}

impl Manager {
    /// Why it is taken to own the hook.
    pub fn sign(&self) -> &str {
        match self {
            Self::PreCommit => "pre-commit runs the pre-push hook",
            Self::Lefthook => "lefthook manages the hooks",
            Self::Husky(_) => "husky manages the hooks",
            Self::Configured => "git's configuration has pre-push hooks",
            Self::Script(why) => why,
        }
    }

    /// What to do with the [`entry`](Self::entry).
    pub fn instruction(&self) -> String {
        match self {
            Self::PreCommit => "add this entry under `repos:` in .pre-commit-config.yaml".to_owned(),
            Self::Lefthook => "add this entry to lefthook.yml, and run `lefthook install`".to_owned(),
            Self::Husky(folder) => format!("add this line at the top of {}/pre-push", folder.display()),
            Self::Configured => "run these commands".to_owned(),
            Self::Script(_) => "add this line at the top of the pre-push script".to_owned(),
        }
    }

    /// `options` are those of `assess hook pre-push`. The shadow's entry succeeds even if `assess` is missing.
    pub fn entry(&self, options: &[String], enforce: bool) -> String {
        let call = format!("assess hook pre-push{}", as_words(options));
        let or_else = or_note_loss(None, named_log(options));
        let check = |arguments: &str| match enforce {
            true => format!("{call} --enforce{arguments}"),
            false => format!("{call}{arguments}{or_else}"),
        };
        // JSON is YAML too.
        let scalar = |text: String| serde_json::Value::from(text).to_string();
        match self {
            Self::PreCommit => {
                let entry = scalar(format!("sh -c {}", shell_word(&check(""))));
                format!(
                    "- repo: local\n  hooks:\n    - id: assess\n      name: assess\n      entry: {entry}\n      \
                     language: system\n      stages: [pre-push]\n      always_run: true\n      \
                     pass_filenames: false\n      verbose: true"
                )
            }
            // Without `files`, lefthook skips a command whenever the branch that is checked out has nothing to push.
            Self::Lefthook => format!(
                "pre-push:\n  commands:\n    assess:\n      run: {}\n      use_stdin: true\n      \
                 files: git rev-parse --git-path HEAD",
                scalar(check(" -- \"{1}\""))
            ),
            Self::Configured => {
                let command = shell_word(&format!("check() {{ {}; }}; check", check(" -- \"$@\"")));
                format!("git config hook.assess.event pre-push\ngit config hook.assess.command {command}")
            }
            Self::Husky(_) | Self::Script(_) => script_line(&call, &or_else, enforce),
        }
    }
}

/// The rest of the script still gets its input. The shadow waits for the script's status, as the old answer.
fn script_line(call: &str, or_else: &str, enforce: bool) -> String {
    let check = |mode| format!(r#"{call} {mode} -- "$@" <"$assess_refs""#);
    let (keep, remove) = (r#"assess_refs=$(mktemp) && cat >"$assess_refs""#, r#"rm -f "$assess_refs""#);
    if enforce {
        format!(r#"{keep} && {} || exit 1; exec <"$assess_refs"; {remove}"#, check("--enforce"))
    } else {
        let last = shell_word(&format!("{}{or_else}; {remove}", check("--legacy-status $?")));
        format!(r#"if {keep}; then exec <"$assess_refs"; trap {last} EXIT; fi"#)
    }
}

/// Ends a shadow's line of shell, which then succeeds even if `assess` is missing or killed, and notes that as a loss.
/// Paths start at the root of the worktree around `folder`, which is shell text. Without a log it notes nothing, since
/// the line is shared with people who do not use `assess`.
pub(crate) fn or_note_loss(folder: Option<&str>, log: Option<&str>) -> String {
    let enter = folder.map(|folder| format!(r#"cd "$(git -C {folder} rev-parse --show-toplevel)" && "#));
    let usual = r#""${ASSESS_DB:-$(git rev-parse --git-common-dir)/assess/assess.db}""#;
    let (enter, log) = (enter.unwrap_or_default(), log.map_or_else(|| usual.to_owned(), shell_word));
    let note = r#"test -f "$log" && mkdir -p "$log.lost" && mktemp "$log.lost/repository-1-XXXXXX""#;
    format!(" || ({enter}log={log} && {note}) >/dev/null 2>&1 || true")
}

pub(super) fn named_log(options: &[String]) -> Option<&str> {
    options.iter().find_map(|option| option.strip_prefix("--db="))
}

/// Quotes each option for the shell, with a space before it.
pub(super) fn as_words(options: &[String]) -> String {
    options.iter().map(|option| format!(" {}", shell_word(option))).collect()
}
