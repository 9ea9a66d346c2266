//! Putting a pre-push hook in place and taking it away, without losing the one that was there.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::history::RepoHistory;
use crate::disk::draft::Draft;
use crate::disk::open::is_there;
use crate::git::program;
use crate::model::text::{hash, shell_word};

const SCRIPT: &str = include_str!("pre-push.sh");
/// Not `pre-push.something`: a dispatcher that runs all of those would run itself.
const EARLIER: &str = "assess-earlier-hook";
/// The last line is this and a hash of the other lines, so that an edit is noticed.
const SEAL: &str = "# Written by assess hook install: ";
const MADE_FOLDER: &str = "# The hooks folder was made for this file.\n";

pub(crate) struct Hooks {
    pub hook: PathBuf,
    pub earlier: PathBuf,
    folder: PathBuf,
}

impl RepoHistory {
    pub fn hooks(&self) -> Hooks {
        let folder = self.0.commondir().join("hooks");
        Hooks { hook: folder.join("pre-push"), earlier: folder.join(EARLIER), folder }
    }

    /// If another tool manages the hooks, says how that shows.
    pub fn hook_manager(&self) -> Result<Option<String>> {
        let printed = program::output(self.git().args(["config", "-z", "--get-all", "core.hooksPath"]), b"")?;
        // The last value is the one with which our own git commands switch hooks off.
        let values: Vec<_> = program::fields(&printed).collect();
        if let [.., set, _] = values[..] {
            return Ok(Some(format!("core.hooksPath is set to {}", String::from_utf8_lossy(set))));
        }
        let linked = fs::read_link(self.hooks().folder).ok();
        Ok(linked.map(|target| format!("the hooks folder is a link to {}", target.display())))
    }
}

impl Hooks {
    /// `program` is the path of `assess`, and `options` are passed to it. A hook that we installed is replaced.
    pub fn install(&self, program: &str, options: &[String], enforce: bool) -> Result<()> {
        let ours = self.ours()?;
        let must_move = ours.is_none() && is_there(&self.hook);
        ensure!(!(must_move && is_there(&self.earlier)), self.replaced());
        let made_folder = ours.map_or(!is_there(&self.folder), |text| text.contains(MADE_FOLDER));

        let options = as_words(options);
        let fill = |line: &str| match line.split_once('=') {
            Some(("assess_enforce", _)) => {
                format!("assess_enforce={}\n", if enforce { "--enforce" } else { "''" })
            }
            Some(("assess_program", _)) => format!("assess_program={}\n", shell_word(program)),
            _ => line.replacen(" hook pre-push ", &format!("{options} hook pre-push "), 1) + "\n",
        };
        let text = SCRIPT.lines().map(fill).collect::<String>() + if made_folder { MADE_FOLDER } else { "" };

        let write = || -> std::io::Result<()> {
            fs::create_dir_all(&self.folder)?;
            let sealed = format!("{text}{SEAL}{:016x}\n", hash(text.as_bytes()));
            let draft = Draft::new(&self.folder, 0o777, sealed.as_bytes())?;
            draft.file().sync_all()?;
            if must_move {
                fs::rename(&self.hook, &self.earlier)?;
            }
            draft.replace(&self.hook).inspect_err(|_| {
                if must_move {
                    let _ = fs::rename(&self.earlier, &self.hook);
                }
            })
        };
        write().with_context(|| format!("cannot write {}", self.hook.display()))
    }

    /// Whether there was anything to undo.
    pub fn uninstall(&self) -> Result<bool> {
        let ours = self.ours()?;
        let undone = if is_there(&self.earlier) {
            ensure!(ours.is_some() || !is_there(&self.hook), self.replaced());
            fs::rename(&self.earlier, &self.hook)
        } else if ours.is_some() {
            fs::remove_file(&self.hook)
        } else {
            return Ok(false);
        };
        undone.with_context(|| format!("cannot remove {}", self.hook.display()))?;
        if ours.is_some_and(|text| text.contains(MADE_FOLDER)) {
            // This fails, as it should, if other hooks have come since.
            let _ = fs::remove_dir(&self.folder);
        }
        Ok(true)
    }

    /// The hook's text, if it is ours.
    fn ours(&self) -> Result<Option<String>> {
        let text = fs::read_to_string(&self.hook).unwrap_or_default();
        let Some((sealed, seal)) = text.rsplit_once(SEAL) else { return Ok(None) };
        if seal.trim() != format!("{:016x}", hash(sealed.as_bytes())) {
            let (hook, earlier) = (self.hook.display(), self.earlier.display());
            bail!(
                "{hook} was edited after assess wrote it; move your lines to {earlier}, delete it, and try again"
            );
        }
        Ok(Some(text))
    }

    fn replaced(&self) -> String {
        let (hook, earlier) = (self.hook.display(), self.earlier.display());
        format!(
            "another program replaced {hook}, and the hook from before is still {earlier}; keep one of the two"
        )
    }
}

/// The line that does the hook's job in a script that another tool manages.
/// The rest of the script still gets its input. The shadow waits for the script's status, as the old answer.
pub(crate) fn line_to_add(options: &[String], enforce: bool) -> String {
    let options = as_words(options);
    let check = |mode| format!(r#"assess{options} hook pre-push {mode} -- "$@" <"$assess_refs""#);
    let (keep, remove) = (r#"assess_refs=$(mktemp) && cat >"$assess_refs""#, r#"rm -f "$assess_refs""#);
    if enforce {
        format!(r#"{keep} && {} || exit 1; exec <"$assess_refs"; {remove}"#, check("--enforce"))
    } else {
        let last = shell_word(&format!("{} || true; {remove}", check("--legacy-status $?")));
        format!(r#"if {keep}; then exec <"$assess_refs"; trap {last} EXIT; fi"#)
    }
}

/// Quotes each option for the shell, with a space before it.
fn as_words(options: &[String]) -> String {
    options.iter().map(|option| format!(" {}", shell_word(option))).collect()
}
