//! Having the kernel refuse a command's writes, with Landlock. It needs no privilege, and every descendant inherits it.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

pub(crate) struct Confinement {
    #[cfg(target_os = "linux")]
    rules: landlock::RulesetCreated,
    temporary: PathBuf,
}

#[cfg(target_os = "linux")]
impl Confinement {
    /// Each place is a file, or a folder with all under it. `temporary` is one more, and becomes `TMPDIR`.
    pub fn new(places: &[PathBuf], temporary: &Path) -> Result<Self> {
        use anyhow::Context;
        use landlock::{
            ABI, AccessFs, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr,
            RulesetCreatedAttr,
        };

        // Earlier versions let a command truncate any file. Later ones add rights that are no writes.
        let writes = AccessFs::from_write(ABI::V3);
        let required = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        let mut rules = required.handle_access(writes).and_then(Ruleset::create).ok().context(UNSUPPORTED)?;
        for place in places.iter().map(PathBuf::as_path).chain([temporary]) {
            let access = if place.is_dir() { writes } else { writes & AccessFs::from_file(ABI::V3) };
            let allow = |rules: landlock::RulesetCreated| {
                anyhow::Ok(rules.add_rule(PathBeneath::new(PathFd::new(place)?, access))?)
            };
            rules = allow(rules).with_context(|| format!("cannot allow {}", place.display()))?;
        }
        Ok(Self { rules, temporary: temporary.to_owned() })
    }

    #[expect(unsafe_code, reason = "no safe interface acts between fork and exec")]
    pub(super) fn apply_to(&self, command: &mut Command) -> std::io::Result<()> {
        use std::os::unix::process::CommandExt;

        let mut rules = Some(self.rules.try_clone()?);
        let restrict = move || match rules.take().map(landlock::RulesetCreated::restrict_self) {
            Some(Ok(status)) if status.ruleset == landlock::RulesetStatus::FullyEnforced => Ok(()),
            _ => Err(std::io::Error::last_os_error()),
        };
        // SAFETY: it makes system calls, and allocates nothing.
        unsafe { command.env("TMPDIR", &self.temporary).pre_exec(restrict) };
        Ok(())
    }
}

#[cfg(not(target_os = "linux"))]
impl Confinement {
    pub fn new(_: &[PathBuf], _: &Path) -> Result<Self> {
        anyhow::bail!(UNSUPPORTED)
    }

    pub(super) fn apply_to(&self, command: &mut Command) -> std::io::Result<()> {
        command.env("TMPDIR", &self.temporary);
        Err(std::io::ErrorKind::Unsupported.into())
    }
}

const UNSUPPORTED: &str =
    "this kernel cannot confine a command; --confine needs Linux 6.2 or later, with Landlock on";
