//! `run --enforce --confine`, as a user who is not root.

use std::os::unix::process::CommandExt;

use serde_json::{Value, json};

use super::projects::{self, Project};
use crate::manifest::manifest;
use crate::support::{BIN, Dir, Ran, is_installed, run};

const NOBODY: u32 = 65534;
const CONFINE: &str = "assess run --enforce --confine";

/// A repository and a home folder, which one user owns. The home folder has a file, `keep`, and a linked worktree, `tree`.
struct User {
    dir: Dir,
    home: Dir,
}

impl User {
    fn new(dir: Dir) -> Self {
        let user = Self { dir, home: Dir::new() };
        user.home.write("keep", "kept\n");
        user.home.sh(&format!("mkdir bin tmp; ln '{BIN}' bin || cp '{BIN}' bin")).ok();
        if is_root() {
            user.home
                .sh(&format!(
                    "chown {NOBODY} . keep tmp; chown -R {NOBODY} '{}'",
                    user.dir.path("").display()
                ))
                .ok();
        }
        user.sh("git worktree add -q ~/tree").ok();
        user
    }

    fn plain() -> Self {
        Self::new(Dir::repo(&[("src/a", "a\n"), ("docs/b", "b\n"), ("top", "top\n")]))
    }

    /// `$JOB` in the script is the job.
    fn run(&self, script: &str, job: &str) -> Ran {
        let mut command = self.dir.command("sh");
        command.args(["-ec", &format!("PATH=~/bin:$PATH; {script}")]).env("JOB", job);
        command.env("HOME", self.home.path("")).env("TMPDIR", self.home.path("tmp"));
        command.env_remove("XDG_CONFIG_HOME").env_remove("XDG_CACHE_HOME").env_remove("npm_config_cache");
        if is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        run(command, "")
    }

    fn sh(&self, script: &str) -> Ran {
        self.run(script, "")
    }

    fn confined(&self, place: &str, options: &str, job: &str) -> Ran {
        self.run(&format!("cd {place}; {CONFINE} {options} -- sh -ec \"$JOB\""), job)
    }
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

const BOTH: [&str; 2] = [".", "~/tree"];

#[test]
fn nothing_outside_the_grants_is_written_deleted_or_renamed() {
    let user = User::plain();
    let detached = "mkfifo $TMPDIR/done; (setsid sh -c '(echo x >~/keep; echo $? >$TMPDIR/done) &' &); exit $(cat $TMPDIR/done)";
    for place in BOTH {
        for job in [
            "echo x >~/keep",
            "perl -e 'truncate shift, 0 or die $!' ~/keep",
            "touch ~/new",
            "mkdir ~/new",
            "rm ~/keep",
            "mv ~/keep ~/new",
            "mv ~/keep mine",
            "mv top ~/new",
            "ln ~/keep hard; echo x >hard",
            "ln -s ~/keep link; echo x >link",
            "ln -s ~ folder; touch folder/new",
            "touch $TMPDIR/../new",
            detached,
        ] {
            let ran = user.confined(place, "--writes '**'", job).says("the command failed while confined");
            let (said, _) = ran.stderr.split_once("the command failed").unwrap();
            assert!(said.contains("Permission denied") || said.contains("cross-device"), "{job}: {said}");
            user.sh(&format!("test $(cat ~/keep) = kept; test ! -e ~/new; cd {place}; git clean -qf")).ok();
        }
    }
    user.confined("~/tree", "--writes '**'", &format!("echo x >'{}'", user.dir.path("top").display()))
        .exits(2);
}

#[test]
fn everyday_tools_and_the_usual_places_work() {
    let user = User::plain();
    let job = "sed -i s/a/b/ src/a; git stash -q; git stash pop -q; git commit -qam edit; git checkout -qb next-$$
        echo >/dev/null; echo >/dev/zero; true >/dev/full; rm $(mktemp -p /dev/shm); echo x >$TMPDIR/made; mv $TMPDIR/made src; echo out >/dev/stdout
        test $(stat -c %a $TMPDIR) = 700; mkdir -p $TMPDIR/a/b; touch $TMPDIR/a/b/left; chmod 500 $TMPDIR/a/b; chmod 0 $TMPDIR/a
        git gc -q";
    for (place, scope) in BOTH.into_iter().zip(["--writes 'src/*'", "--writes src"]) {
        user.confined(place, &format!("{scope} >~/out"), job).ok();
        assert_eq!(user.sh("cat ~/out; ls -A ~/tmp").ok().stdout, "out\n");
    }
    if is_installed("script") {
        assert_eq!(
            user.confined(".", "--read-only", "script -qec 'echo own' /dev/null").ok().stdout,
            "own\r\n"
        );
        let on_a_terminal =
            format!("script -qec \"{CONFINE} --read-only -- sh -ec \\\"\\$JOB\\\"\" /dev/null");
        assert!(
            user.run(&on_a_terminal, "echo one >/dev/tty; echo two >$(tty)")
                .ok()
                .stdout
                .contains("one\r\ntwo")
        );
    }
}

#[test]
fn git_can_change_any_file_and_a_build_can_remake_its_folder() {
    let user = User::plain();
    user.sh(
        "git checkout -qb other; echo new >top; echo new >docs/b; git commit -qam other; git checkout -q main
        echo build/ >.git/info/exclude; mkdir build; echo mine >top",
    )
    .ok();
    let job = "git stash -q; git checkout -q other; git checkout -q main; git merge -q --ff-only other
        git reset -q --hard HEAD~; git stash pop -q; rm -r build; mkdir build";
    user.confined(".", "--writes src --build-output build/", job).ok();
    assert_eq!(user.dir.read("top"), "mine\n");
}

#[test]
fn only_a_scope_that_writes_nothing_closes_the_worktree_and_the_audit_judges_the_rest() {
    let user = User::plain();
    for (scope, is_prevented) in [
        ("--read-only", true),
        ("--writes src", false),
        ("--read-only --build-output docs/", false),
        ("--read-only --new-ignored", false),
        ("--read-only --allow-outside .", false),
    ] {
        let job = "if touch ~/new; then exit 9; fi; echo x >top";
        let ran =
            user.confined(".", &format!("{scope} --report -"), job).exits(if is_prevented { 2 } else { 125 });
        assert_eq!(ran.json()["confinement"]["scope_prevented"], is_prevented, "{scope}");
        assert_eq!(ran.stderr.contains("afterwards: writes in the worktree"), !is_prevented, "{scope}");
        assert_eq!(user.dir.read("top"), "top\n");
    }
    user.confined(".", "--writes src --deny '*.pem'", "touch src/key.pem .git/hooks/pre-push")
        .exits(125)
        .says("note: prevented: any write outside")
        .says("outside the scope, denials, git's own files")
        .says("reverted src/key.pem")
        .says("created: .git/hooks/pre-push is git metadata");
}

#[test]
fn a_place_outside_can_be_allowed() {
    let user = User::plain();
    let job = "echo more >>~/keep; touch ~/cache/made; ! touch ~/new";
    user.confined(".", "--read-only --allow-outside ~/keep --allow-outside ~/cache/", job).ok();
    user.confined(".", "--read-only --allow-outside ~/made/ --allow-outside ~/missing", "true")
        .exits(125)
        .says("has to exist");
    let changes = json!({"allowed_inputs": [], "allowed_outside": ["~/keep", "~/cache/"]});
    user.run("printf %s \"$JOB\" >.git/task.json; rm -r ~/cache", &manifest(&changes)).ok();
    assert!(
        user.sh("assess manifest check .git/task.json; touch dirty").ok().stdout.contains("~/keep, ~/cache/")
    );
    user.confined(".", "--manifest .git/task.json", job).exits(125).says("dirty");
    user.sh("rm dirty; test ! -e ~/cache; test ! -e ~/made").ok();
    user.confined(".", "--manifest .git/task.json", job).ok();
    user.confined(".", "--manifest .git/task.json --allow-outside ~", "true").exits(125).says("would widen");
    user.sh("assess run --enforce --read-only --allow-outside ~ -- true").exits(2).says("--confine");
}

#[test]
fn the_shadow_never_confines() {
    let user = User::plain();
    let shadow =
        "assess run --shadow --confine --allow-outside ~/cache/ --read-only --report - -- sh -ec \"$JOB\"";
    let ran = user.run(shadow, "touch ~/new; test ! -e ~/cache; test $TMPDIR -ef ~/tmp").ok();
    assert_eq!((ran.json()["confinement"].clone(), &*ran.stderr), (Value::Null, ""));
}

#[test]
fn a_kernel_without_landlock_does_not_start_the_command() {
    if !is_installed("cc") {
        return;
    }
    let dir = Dir::repo(&[]);
    // It runs a program for which the call that makes a ruleset does not exist.
    let source = "#include <errno.h>\n#include <linux/filter.h>\n#include <linux/seccomp.h>\n#include <sys/prctl.h>
        #include <unistd.h>
        int main(int count, char **words) {
            struct sock_filter steps[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, 444, 0, 1),
                BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | ENOSYS), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
            struct sock_fprog filter = {4, steps};
            prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
            return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) || execvp(words[1], words + 1);
        }";
    dir.write(".git/older.c", source);
    dir.sh(&format!("cc -o .git/older .git/older.c; .git/older {CONFINE} --writes made -- touch made"))
        .exits(125)
        .says("this kernel cannot confine");
    assert!(!dir.path("made").exists());
}

fn works(project: Option<Project>, options: &str) {
    let Some(Project { dir, job }) = project else { return };
    let user = User::new(dir);
    for place in BOTH {
        user.confined(place, options, &job).ok();
    }
}

#[test]
fn make() {
    works(projects::make(), "--read-only --new-ignored");
}

#[test]
fn npm_ci_with_tests() {
    let scope =
        "--read-only --build-output node_modules/ --build-output .husky/_/ --git-config core.hooksPath";
    works(projects::npm(), &format!("{scope} --allow-outside ~/.npm/"));
}

#[test]
fn pytest_in_a_new_virtual_environment() {
    works(projects::pytest(), "--read-only --new-ignored --build-output .pytest_cache/");
}
