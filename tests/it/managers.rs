//! Pushes through the real pre-commit, lefthook and husky, and through hooks in git's configuration.

use crate::commits::commit;
use crate::hook::{clone, divergences, losses, push, rows, script};
use crate::support::{Dir, Ran};
use crate::tools::{path_with, tool};

/// Each manager's own check refuses a push while this file is there.
const CHECK: &str = "test ! -e .git/refuse";

#[derive(Clone, Copy, Debug)]
enum Manager {
    PreCommit,
    Lefthook,
    Husky,
    Configured,
}

/// A clone whose commands find the tools.
struct Checkout {
    dir: Dir,
    setup: String,
}

impl Checkout {
    fn new(tools: &[&str]) -> Option<Self> {
        let setup = format!("{}; export PRE_COMMIT_HOME=$PWD/.git/cache;", path_with(tools)?);
        let clone = Self { dir: clone(), setup };
        clone.sh("printf '%s\\n' .pre-commit-config.yaml lefthook.yml .husky >.git/info/exclude").ok();
        Some(clone)
    }

    fn sh(&self, script: &str) -> Ran {
        self.dir.sh(&format!("{} {script}", self.setup))
    }

    fn push(&self, before: &str) -> Ran {
        push(&self.dir, &format!("{} {before}", self.setup))
    }

    /// Writes the manager's configuration, with its own check and then our entry.
    fn configure(&self, manager: Manager, entry: &str) {
        match manager {
            Manager::PreCommit => {
                let own = format!(
                    "{{id: own, name: own, entry: {CHECK}, language: system, always_run: true, pass_filenames: false}}"
                );
                self.dir.write(
                    ".pre-commit-config.yaml",
                    format!("repos:\n- repo: local\n  hooks: [{own}]\n{entry}"),
                );
            }
            Manager::Lefthook => {
                let start = if entry.is_empty() { "pre-push:\n  commands:\n" } else { entry };
                self.dir.write(
                    "lefthook.yml",
                    format!("{start}    own:\n      run: {CHECK}\n      files: echo .git/HEAD\n"),
                );
            }
            Manager::Husky => drop(self.dir.write(".husky/pre-push", format!("{entry}{CHECK}\n"))),
            Manager::Configured => {
                self.sh(&format!(
                    "git config hook.own.event pre-push; git config hook.own.command '{CHECK} #'\n{entry}"
                ))
                .ok();
            }
        }
    }

    fn install(&self, manager: Manager) {
        self.sh(&match manager {
            Manager::PreCommit => "pre-commit install -t pre-push".to_owned(),
            Manager::Lefthook => "lefthook install".to_owned(),
            Manager::Husky => {
                format!("tar -xzf '{}' -C .git; node .git/package/bin.js", tool("husky.tgz").display())
            }
            Manager::Configured => String::new(),
        })
        .ok();
    }

    /// The manager's own check decides, and only enforcement stops a breach.
    #[track_caller]
    fn check_pushes(&self, enforce: bool) {
        commit(&self.dir, "[task:t1]", "src/a");
        self.push("touch .git/refuse;").exits(1);
        self.push("rm .git/refuse;").ok();
        self.push("").ok();
        commit(&self.dir, "[task:t1]", "stray");
        let pushed = self.push("").exits(i32::from(enforce));
        if enforce {
            assert!((pushed.stdout + &pushed.stderr).contains("stray is outside"));
            self.sh("git branch -f bad; git reset -q --hard HEAD~; git push -q origin bad").exits(1);
            commit(&self.dir, "[task:t1]", "src/a");
            self.sh("git push -q origin work:a-good bad:b-bad").exits(1);
            self.sh("git push -q origin work bad").exits(1);
            self.sh("git push -qf --no-verify origin bad~:refs/heads/z-bad; git branch -f z-bad bad").ok();
            self.sh("git push -q origin :").exits(1);
            self.sh("git -c push.default=matching push -q origin").exits(1);
            self.sh("git -c remote.origin.push=work -c remote.origin.push=z-bad push -q origin").exits(1);
        }
    }
}

const HOOK_FILES: &str =
    "cksum .git/hooks/* .git/config .husky/_/* .husky/pre-push .pre-commit-config.yaml lefthook.yml || :";

fn installed_before_us(manager: Manager, tools: &[&str]) {
    for mode in ["", "--enforce"] {
        let Some(clone) = Checkout::new(tools) else { return };
        clone.configure(manager, "");
        clone.install(manager);
        let files = clone.sh(HOOK_FILES).stdout;
        let entry = clone.sh(&format!("assess hook install {mode}")).ok().says("no hook was added").stdout;
        assert_eq!(clone.sh(HOOK_FILES).stdout, files);
        clone.configure(manager, &entry);
        clone.install(manager);
        clone.check_pushes(!mode.is_empty());
        if !mode.is_empty() {
            continue;
        }
        // Only a script's line learns the old answer.
        let counts =
            rows(&clone.dir, "SELECT concat(sum(agreed), sum(diverged), sum(undecided)) FROM tallies");
        assert_eq!(counts, [if matches!(manager, Manager::Husky) { "120" } else { "003" }]);
        script(&clone.dir, ".git/broken/assess", "exit 9");
        commit(&clone.dir, "[task:t1]", "src/a");
        assert_eq!(losses(&clone.dir), 0);
        clone.push("PATH=$PWD/.git/broken:$PATH").ok();
        assert_eq!(losses(&clone.dir), 1);
    }
}

/// With a recent git, which can still call us once our file is out of its sight.
fn installed_after_us(manager: Manager) {
    for mode in ["", "--enforce"] {
        let Some(clone) = Checkout::new(&["python/bin", "git/bin"]) else { return };
        let install = format!("assess hook install {mode}");
        clone.sh(&install).ok();
        clone.configure(manager, "");
        clone.install(manager);
        clone.check_pushes(!mode.is_empty());
        assert!(matches!(manager, Manager::Lefthook | Manager::Husky) || divergences(&clone.dir).is_empty());

        clone.sh(&install).ok().says("no hook was added");
        clone.install(manager);
        clone.check_pushes(!mode.is_empty());
        clone.sh("assess hook uninstall; ! grep -r assess .git/config .git/hooks").ok();
        commit(&clone.dir, "[task:t1]", "stray");
        clone.push("").ok();
    }
}

#[test]
fn pre_commit_before_us() {
    installed_before_us(Manager::PreCommit, &["python/bin"]);
}

#[test]
fn lefthook_before_us() {
    installed_before_us(Manager::Lefthook, &["python/bin"]);
}

#[test]
fn husky_before_us() {
    installed_before_us(Manager::Husky, &[]);
}

#[test]
fn configured_hooks_before_us() {
    installed_before_us(Manager::Configured, &["git/bin"]);
}

#[test]
fn pre_commit_after_us() {
    installed_after_us(Manager::PreCommit);
}

#[test]
fn lefthook_after_us() {
    installed_after_us(Manager::Lefthook);
}

#[test]
fn husky_after_us() {
    installed_after_us(Manager::Husky);
}

#[test]
fn configured_hooks_after_us() {
    installed_after_us(Manager::Configured);
}

#[test]
fn one_manager_after_another_lets_no_breach_through() {
    let Some(clone) = Checkout::new(&["python/bin", "git/bin"]) else { return };
    clone.sh("assess hook install --enforce").ok();
    for manager in [Manager::PreCommit, Manager::Lefthook] {
        clone.configure(manager, "");
        clone.install(manager);
    }
    clone.check_pushes(true);
}

#[test]
fn an_entry_that_gets_no_refs_passes_no_commit() {
    let Some(clone) = Checkout::new(&["python/bin"]) else { return };
    clone.dir.write(
        "lefthook.yml",
        "pre-push:\n  commands:\n    assess:\n      run: assess hook pre-push --enforce\n",
    );
    clone.install(Manager::Lefthook);
    commit(&clone.dir, "[task:t1]", "src/a");
    let pushed = clone.push("").exits(1);
    assert!((pushed.stdout + &pushed.stderr).contains("the pushed refs were not passed on"));
    clone.dir.assess("hook pre-push --enforce").exits(2).says("not passed on");
    clone.dir.assess("hook pre-push").ok().says("shadow assessment failed");
}

#[test]
fn installing_again_frees_a_managers_hook_that_was_chained() {
    let Some(clone) = Checkout::new(&["python/bin"]) else { return };
    clone.configure(Manager::PreCommit, "");
    clone
        .sh("pre-commit install -t pre-push; mv .git/hooks/pre-push .git/theirs; assess hook install
        mv .git/theirs .git/hooks/assess-earlier-hook; pre-commit install -t pre-push")
        .ok();
    commit(&clone.dir, "[task:t1]", "src/a");
    clone.push("").exits(1);
    clone.push("assess hook install;").ok();
}

#[test]
fn a_rollback_runs_no_configured_hook() {
    let Some(clone) = Checkout::new(&["git/bin"]) else { return };
    let hook = "git config hook.mine.command 'touch .git/ran'; git config hook.mine.event post-index-change
        git config --add hook.mine.event reference-transaction; git tag v1";
    let job = "touch stray; git add stray; git tag -d v1; rm .git/ran";
    clone
        .sh(&format!("{hook}; assess run --enforce --read-only -- sh -ec '{job}'"))
        .exits(125)
        .says("reverted stray");
    assert!(!clone.dir.path(".git/ran").exists());
}

fn enforcing_with_an_old_git() -> Option<Checkout> {
    let clone = Checkout::new(&["python/bin"])?;
    // Whichever git is installed, `assess` finds that it has no configured hooks.
    script(
        &clone.dir,
        ".git/old/git",
        "case \"$*\" in *'hook list'*) exit 129; esac; PATH=${PATH#*:} exec git \"$@\"",
    );
    clone.sh(INSTALL_WITH_AN_OLD_GIT).ok();
    Some(clone)
}

const INSTALL_WITH_AN_OLD_GIT: &str = "PATH=$PWD/.git/old:$PATH assess hook install --enforce";

#[test]
fn with_an_old_git_a_later_manager_lets_no_breach_through() {
    for manager in [Manager::Lefthook, Manager::Husky] {
        let Some(clone) = enforcing_with_an_old_git() else { return };
        commit(&clone.dir, "[task:t1]", "stray");
        clone.configure(manager, "");
        let mut entry = String::new();
        for _ in 0..2 {
            match manager {
                Manager::Husky => {
                    clone.install(manager);
                    clone.push("").exits(128).says("run `assess hook install --enforce`");
                }
                _ => {
                    clone.sh("lefthook install || lefthook install --force").exits(1);
                    clone.push("").exits(1).says("stray is outside");
                }
            }
            entry = clone.sh(INSTALL_WITH_AN_OLD_GIT).ok().says("run this command again").stdout;
        }
        clone.configure(manager, &entry);
        clone.sh(&format!("git reset -q --hard HEAD~; {INSTALL_WITH_AN_OLD_GIT}")).ok();
        clone.install(manager);
        clone.check_pushes(true);
    }
}

#[test]
fn with_an_old_git_pre_commit_still_installs_and_uninstalling_leaves_nothing() {
    let Some(clone) = enforcing_with_an_old_git() else { return };
    clone.configure(Manager::PreCommit, "");
    clone.install(Manager::PreCommit);
    clone.check_pushes(true);
    for undo in ["assess hook uninstall", "assess hook install"] {
        let Some(clone) = enforcing_with_an_old_git() else { return };
        clone.sh(&format!("{undo}; ! grep include .git/config")).ok();
        for manager in [Manager::Lefthook, Manager::Husky] {
            clone.configure(manager, "");
            clone.install(manager);
            clone.check_pushes(false);
        }
    }
}

#[test]
fn with_an_old_git_pushes_fail_only_while_husky_is_in_force() {
    let Some(clone) = enforcing_with_an_old_git() else { return };
    clone.sh(&format!("tar -xzf '{}' -C .git", tool("husky.tgz").display())).ok();
    let husky = |grant: &str| {
        clone.sh(&format!(
            "assess run --enforce --read-only --build-output .husky/_/ {grant} -- node .git/package/bin.js"
        ))
    };
    assert!(!husky("").exits(125).says("reverted .git/config").stderr.contains("not restored"));
    clone.sh(INSTALL_WITH_AN_OLD_GIT).ok().says("husky is not in force");
    commit(&clone.dir, "[task:t1]", "src/a");
    clone.push("").ok();
    commit(&clone.dir, "[task:t1]", "stray");
    clone.push("").exits(1).says("stray is outside");
    husky("--git-config core.hooksPath").ok();
    clone.push("").exits(128).says("husky has displaced");
}

#[test]
fn with_an_old_git_a_hook_in_the_guards_place_stops_the_install_before_it_starts() {
    let Some(clone) = enforcing_with_an_old_git() else { return };
    clone.sh("assess hook uninstall; echo true | tee .git/hooks/pre-push >.git/hooks/pre-push.old").ok();
    let files = clone.sh(HOOK_FILES).stdout;
    clone.sh(INSTALL_WITH_AN_OLD_GIT).exits(2).says("move it away");
    assert_eq!(clone.sh(HOOK_FILES).stdout, files);
}

#[test]
fn with_an_old_git_husky_is_noticed_in_any_package_and_worktree() {
    for (before, after, husky_in, pushes_in) in [
        ("", "", ".", &["."][..]),
        ("git worktree add -q .git/linked", "", ".git/linked", &[".", ".git/linked"]),
        ("", "git worktree add -q .git/later", ".git/later", &[".git/later", ".git/later/docs"]),
    ] {
        for folder in [".husky", "apps/\"web\" #1/.husky"] {
            let Some(clone) = enforcing_with_an_old_git() else { return };
            clone.dir.write("apps/\"web\" #1/package.json", "{}");
            commit(&clone.dir, "[task:t1]", "stray");
            clone.sh(&format!("tar -xzf '{}' -C .git; {before}", tool("husky.tgz").display())).ok();
            clone.sh(&format!("{INSTALL_WITH_AN_OLD_GIT}; {after}")).ok();
            let push = |place: &str| clone.sh(&format!("cd {place}; git push -q origin work"));
            push(husky_in).exits(1).says("stray is outside");

            clone.sh(&format!("top=$PWD; cd {husky_in}; node $top/.git/package/bin.js '{folder}'")).ok();
            for place in pushes_in {
                push(place).exits(128).says("husky has displaced");
            }
        }
    }
}

#[test]
fn with_an_old_git_pushes_fail_until_every_worktree_has_husky_and_the_entry() {
    let Some(clone) = enforcing_with_an_old_git() else { return };
    clone
        .sh(&format!("tar -xzf '{}' -C .git; git worktree add -q .git/linked", tool("husky.tgz").display()))
        .ok();
    commit(&clone.dir, "[task:t1]", "stray");
    for root in [".", ".git/linked"] {
        clone.sh(&format!("top=$PWD; cd {root}; node $top/.git/package/bin.js tools/hooks")).ok();
        let installed = clone.sh(INSTALL_WITH_AN_OLD_GIT).ok().says("top of tools/hooks/pre-push");
        clone.dir.write(format!("{root}/tools/hooks/pre-push"), installed.says("linked still lacks").stdout);
        clone.sh(&format!("git -C {root} push -q origin work")).exits(128);
    }
    clone.sh(INSTALL_WITH_AN_OLD_GIT).ok();
    for root in [".", ".git/linked"] {
        clone.sh(&format!("git -C {root} push -q origin work")).exits(1).says("stray is outside");
    }
}

#[test]
fn with_an_old_git_a_committed_husky_folder_lets_no_breach_through() {
    let Some(clone) = enforcing_with_an_old_git() else { return };
    clone.dir.write(".husky/_/husky.sh", "");
    clone.sh("git add -f .husky && git commit -qm 'Add husky'").ok();
    let installed = clone.sh(INSTALL_WITH_AN_OLD_GIT).ok();
    commit(&clone.dir, "[task:t1]", "stray");
    clone.install(Manager::Husky);
    clone.push("").exits(128).says("run `assess hook install --enforce`");
    clone.configure(Manager::Husky, &installed.says("is committed").says("git 2.54").stdout);
    clone.sh(INSTALL_WITH_AN_OLD_GIT).ok();
    clone.push("").exits(1).says("stray is outside");
}
