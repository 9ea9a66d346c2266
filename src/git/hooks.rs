//! Putting a pre-push hook in place and taking it away, without losing the one that was there.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::history::RepoHistory;
use super::managers::{Manager, as_words, generator_of, goes_by_its_name, named_log};
use crate::diagnostics::Diagnostics;
use crate::disk::draft::Draft;
use crate::disk::open::is_there;
use crate::model::text::{hash, shell_word};

const SCRIPT: &str = include_str!("pre-push.sh");
/// Not `pre-push.something`: a dispatcher that runs all of those would run itself.
const EARLIER: &str = "assess-earlier-hook";
/// Where our hook may be. pre-commit moves it to the second name and still runs it. lefthook moves it to the third.
pub(super) const NAMES: [&str; 3] = ["pre-push", "pre-push.legacy", "pre-push.old"];
/// The last line is this and a hash of the other lines, so that an edit is noticed.
pub(super) const SEAL: &str = "# Written by assess hook install: ";
const MADE_FOLDER: &str = "# The hooks folder was made for this file.\n";

pub(crate) struct Hooks {
    pub hook: PathBuf,
    pub earlier: PathBuf,
    folder: PathBuf,
}

/// How the hook calls `assess hook pre-push`.
pub(crate) struct Call<'a> {
    /// The path of `assess`.
    pub program: &'a str,
    pub options: &'a [String],
    pub enforce: bool,
}

impl RepoHistory {
    pub fn hooks(&self) -> Hooks {
        let folder = self.0.commondir().join("hooks");
        Hooks { hook: folder.join(NAMES[0]), earlier: folder.join(EARLIER), folder }
    }

    /// Installs the hook, unless a manager owns it. That is returned, and a hook of ours from before it is only updated.
    pub fn install_hook(&self, call: &Call<'_>, diagnostics: &Diagnostics) -> Result<Option<Manager>> {
        let hooks = self.hooks();
        // Release 0.1 chained any hook.
        if hooks.ours()?.is_some()
            && (generator_of(&hooks.earlier).is_some() || goes_by_its_name(&hooks.earlier))
        {
            hooks.uninstall()?;
        }
        let manager = self.hook_manager()?;
        let ours = hooks.ours()?;
        let enforces = call.enforce && (manager.is_none() || ours.is_some());
        let has_fallback = enforces && self.configured_hooks()?.is_some();
        let was_moved = ours.as_ref().is_some_and(|ours| ours.place.ends_with(NAMES[2]));
        let has_obstacle = enforces
            && !has_fallback
            && match &manager {
                Some(manager) => !was_moved && !self.has_entry(manager)?,
                None => true,
            };
        if has_obstacle && !was_moved {
            self.ensure_room_for_obstacle()?;
        }
        match (&manager, ours) {
            (None, ours) => hooks.install(call, ours)?,
            (Some(_), Some(ours)) => hooks.write(&ours.place, call, ours.made_folder, || Ok(()))?,
            (Some(_), None) => {}
        }
        self.remove_guard()?;
        if has_fallback {
            self.add_fallback(call)?;
        } else if has_obstacle {
            self.add_obstacle(manager.as_ref(), diagnostics)?;
        }
        Ok(manager)
    }

    /// Whether there was anything to undo.
    pub fn uninstall_hook(&self) -> Result<bool> {
        // A hook that was edited stays, and so does its guard.
        self.hooks().ours()?;
        self.remove_guard()?;
        self.hooks().uninstall()
    }
}

/// A hook that we installed.
struct Installed {
    place: PathBuf,
    made_folder: bool,
}

impl Hooks {
    /// Whether the hook that git runs is ours.
    pub(super) fn is_in_place(&self) -> bool {
        fs::read_to_string(&self.hook).is_ok_and(|text| text.contains(SEAL))
    }

    fn install(&self, call: &Call<'_>, ours: Option<Installed>) -> Result<()> {
        let must_move = !self.is_in_place() && is_there(&self.hook);
        ensure!(!(must_move && is_there(&self.earlier)), self.replaced());
        let made_folder = ours.as_ref().map_or(!is_there(&self.folder), |ours| ours.made_folder);
        let move_aside = || if must_move { fs::rename(&self.hook, &self.earlier) } else { Ok(()) };
        self.write(&self.hook, call, made_folder, move_aside).inspect_err(|_| {
            if must_move && !is_there(&self.hook) {
                let _ = fs::rename(&self.earlier, &self.hook);
            }
        })?;
        match ours.filter(|ours| ours.place != self.hook) {
            Some(displaced) => Ok(fs::remove_file(displaced.place)?),
            None => Ok(()),
        }
    }

    /// `make_room` is called once the new file is whole.
    fn write(
        &self,
        place: &Path,
        call: &Call<'_>,
        made_folder: bool,
        make_room: impl FnOnce() -> std::io::Result<()>,
    ) -> Result<()> {
        let options = as_words(call.options);
        let log = named_log(call.options);
        let fill = |line: &str| match line.split_once('=') {
            Some(("assess_enforce", _)) => {
                format!("assess_enforce={}\n", if call.enforce { "--enforce" } else { "''" })
            }
            Some(("assess_program", _)) => format!("assess_program={}\n", shell_word(call.program)),
            Some(("assess_log", _)) if let Some(log) = log => format!("assess_log={}\n", shell_word(log)),
            _ => line.replacen(" hook pre-push ", &format!(" hook pre-push{options} "), 1) + "\n",
        };
        let text = SCRIPT.lines().map(fill).collect::<String>() + if made_folder { MADE_FOLDER } else { "" };
        let write = || -> std::io::Result<()> {
            fs::create_dir_all(&self.folder)?;
            let sealed = format!("{text}{SEAL}{:016x}\n", hash(text.as_bytes()));
            let draft = Draft::new(&self.folder, 0o777, sealed.as_bytes())?;
            draft.file().sync_all()?;
            make_room()?;
            draft.replace(place)
        };
        write().with_context(|| format!("cannot write {}", place.display()))
    }

    fn uninstall(&self) -> Result<bool> {
        let ours = self.ours()?;
        let place = ours.as_ref().map_or(&self.hook, |ours| &ours.place);
        let undone = if !is_there(&self.earlier) {
            if ours.is_none() {
                return Ok(false);
            }
            fs::remove_file(place)
        } else if *place != self.hook && generator_of(&self.earlier).is_some() {
            // The manager has since written its hook again, and would run this copy from that one.
            fs::remove_file(&self.earlier).and_then(|()| fs::remove_file(place))
        } else {
            ensure!(ours.is_some() || !is_there(&self.hook), self.replaced());
            fs::rename(&self.earlier, place)
        };
        undone.with_context(|| format!("cannot remove {}", place.display()))?;
        if ours.is_some_and(|ours| ours.made_folder) {
            // This fails, as it should, if other hooks have come since.
            let _ = fs::remove_dir(&self.folder);
        }
        Ok(true)
    }

    fn ours(&self) -> Result<Option<Installed>> {
        for place in NAMES.map(|name| self.folder.join(name)) {
            let text = fs::read_to_string(&place).unwrap_or_default();
            let Some((sealed, seal)) = text.rsplit_once(SEAL) else { continue };
            if seal.trim() != format!("{:016x}", hash(sealed.as_bytes())) {
                let (hook, earlier) = (place.display(), self.earlier.display());
                bail!(
                    "{hook} was edited after assess wrote it; move your lines to {earlier}, delete it, and try again"
                );
            }
            return Ok(Some(Installed { place, made_folder: sealed.contains(MADE_FOLDER) }));
        }
        Ok(None)
    }

    fn replaced(&self) -> String {
        let (hook, earlier) = (self.hook.display(), self.earlier.display());
        format!(
            "another program replaced {hook}, and the hook from before is still {earlier}; keep one of the two"
        )
    }
}
