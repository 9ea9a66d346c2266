//! The command gets its signals once, its settings unchanged, and its terminal.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::{ALLOWED, HANG, STRAY, TASK, changed, command, is_running, report, rescued, sample};
use crate::hook::losses;
use crate::support::{Dir, eventually};

/// In a process group of its own, as a shell starts a job. The script writes `.git/pid` when it is ready.
fn start(dir: &Dir, options: &str, script: &str) -> Child {
    let mut command = command(dir, options, script);
    #[expect(unsafe_code, reason = "a test runner that was started in the background ignores SIGINT")]
    // SAFETY: `signal` may be called between fork and exec.
    unsafe {
        command.pre_exec(|| {
            libc::signal(libc::SIGINT, libc::SIG_DFL);
            Ok(())
        });
    }
    let child = command.process_group(0).stderr(Stdio::null()).spawn().unwrap();
    eventually("it is ready", || std::fs::metadata(dir.path(".git/pid")).is_ok_and(|file| file.len() > 0));
    child
}

fn until_killed(work: &str) -> String {
    format!("{work}; echo $$ > .git/pid; exec {HANG}")
}

#[test]
fn ctrl_c_is_no_crash() {
    for (send, signal) in [(kill_process_group as fn(_, _) -> _, Signal::INT), (kill_process, Signal::TERM)] {
        let dir = sample();
        let mut assess = start(&dir, &format!("--enforce {TASK}"), &until_killed(ALLOWED));
        send(Pid::from_child(&assess), signal).unwrap();
        assert_eq!(assess.wait().unwrap().signal(), Some(signal.as_raw()));
        assert_eq!(changed(&dir), ["catalog/prices.json"]);
        assert_eq!(report(&dir)["interrupted"], true);
    }
}

#[test]
fn ctrl_c_rolls_back_the_breaches_and_keeps_the_allowed_work() {
    let dir = sample();
    let mut assess = start(&dir, &format!("--enforce {TASK}"), &until_killed(&format!("{ALLOWED}; {STRAY}")));
    kill_process_group(Pid::from_child(&assess), Signal::INT).unwrap();
    assert_eq!(assess.wait().unwrap().code(), Some(125));
    assert_eq!(changed(&dir), ["catalog/prices.json"]);
    assert_eq!(rescued(&dir, &report(&dir), "stray"), "stray\n");
}

#[test]
fn a_signal_arrives_once_whether_it_was_sent_to_assess_or_to_its_group() {
    each_signal_arrives_once("--shadow --read-only");
    each_signal_arrives_once("--enforce --read-only");
}

fn each_signal_arrives_once(options: &str) {
    let dir = sample();
    let traps = "trap 'printf a >> .git/got' USR1; trap 'printf b >> .git/got' USR2; trap 'exit 3' TERM";
    let script = format!("{traps}; : > .git/got; echo $$ > .git/pid; while test -d .git; do :; done");
    let mut assess = start(&dir, options, &script);
    let pid = Pid::from_child(&assess);
    kill_process(pid, Signal::USR2).unwrap();
    eventually("assess is listening", || dir.read(".git/got") == "b");
    for round in 1..4 {
        // Stopped, it can only pass the signal on after the command has handled its own.
        kill_process(pid, Signal::STOP).unwrap();
        kill_process_group(pid, Signal::USR1).unwrap();
        eventually("the first arrives", || dir.read(".git/got").ends_with('a'));
        kill_process(pid, Signal::CONT).unwrap();
        kill_process(pid, Signal::USR2).unwrap();
        eventually("the second arrives", || dir.read(".git/got").matches('b').count() > round);
    }
    kill_process(pid, Signal::TERM).unwrap();
    assert_eq!(assess.wait().unwrap().code(), Some(3));
    assert_eq!(dir.read(".git/got"), "bababab");
}

/// A second `assess` would pass on a signal from `pkill` again. One in another group would let Ctrl-Z stop a session
/// that has no shell to continue it.
#[test]
fn the_commands_parent_is_the_process_that_was_started() {
    let dir = sample();
    let mut assess = start(&dir, "--enforce --read-only", &until_killed("echo $PPID >.git/parent"));
    let group = rustix::process::getpgid(Some(Pid::from_child(&assess)));
    assess.kill().and_then(|()| assess.wait()).unwrap();
    assert_eq!(dir.read(".git/parent").trim(), assess.id().to_string());
    assert_eq!(group, Ok(Pid::from_child(&assess)));
}

#[test]
fn killing_the_shadow_does_what_killing_the_command_would_and_notes_a_loss() {
    let dir = sample();
    let script = until_killed(&format!("{HANG} & echo $! >.git/child"));
    let mut assess = start(&dir, "--shadow --read-only", &script);
    assess.kill().and_then(|()| assess.wait()).unwrap();
    eventually("the command is gone, and it is noted", || !is_running(&dir, ".git/pid") && losses(&dir) == 1);
    assert!(is_running(&dir, ".git/child"));
    kill_process_group(Pid::from_child(&assess), Signal::KILL).unwrap();
}

#[test]
fn killing_an_enforced_run_kills_all_that_it_started_and_notes_a_loss() {
    let inner = "assess run --enforce --read-only --db .git/inner.db -- ";
    for (send, inner) in
        [(kill_process as fn(_, _) -> _, ""), (kill_process_group, ""), (kill_process, inner)]
    {
        let (dir, other) = (sample(), sample());
        let children = format!("{HANG} & echo $! >.git/child; (env -i setsid {HANG} & echo $! >.git/daemon)");
        dir.write(".git/job", until_killed(&children));
        let mut assess = start(&dir, "--enforce --read-only", &format!("{inner}sh .git/job"));
        let mut bystander = start(&other, "--enforce --read-only", &until_killed(":"));
        send(Pid::from_child(&assess), Signal::KILL).unwrap();
        assess.wait().unwrap();
        eventually("all are gone, and it is noted", || {
            ![".git/pid", ".git/child", ".git/daemon"].iter().any(|it| is_running(&dir, it))
                && losses(&dir) == 1
        });
        kill_process(Pid::from_child(&bystander), Signal::TERM).unwrap();
        assert_eq!(bystander.wait().unwrap().signal(), Some(libc::SIGTERM));
        assert_eq!(losses(&other), 0);
    }
}

#[test]
fn a_run_that_is_killed_after_its_command_notes_a_loss() {
    let dir = sample();
    dir.sh("mkfifo .git/pipe").ok();
    let mut run = command(&dir, "--enforce --read-only --format github", STRAY);
    let mut assess = run.env("GITHUB_STEP_SUMMARY", ".git/pipe").stderr(Stdio::null()).spawn().unwrap();
    eventually("it is rolling back", || dir.path(".git/assess/assess-rescue").exists());
    assess.kill().and_then(|()| assess.wait()).unwrap();
    eventually("it is noted", || losses(&dir) == 1);
}

/// The shell that stands by holds the extra pipe, so the pipe's end shows that it has gone.
#[test]
fn a_run_that_ends_by_itself_notes_no_loss() {
    let dir = sample();
    for mode in ["--shadow", "--enforce"] {
        for command in ["true", "touch stray", "./absent", "sh -c 'kill -PIPE $$'"] {
            dir.sh(&format!("assess run {mode} --read-only -- {command} 7>&1 | cat; rm -f stray")).ok();
        }
    }
    assert_eq!(losses(&dir), 0);
}

/// A job may look for another copy of itself by its folder's name. Where `sh` is bash, `TMOUT` would end the wait.
#[test]
fn the_shell_that_stands_by_shows_no_path_and_takes_no_settings() {
    let dir = sample();
    let siblings = "for it in $(grep -ls \"^PPid:.$PPID$\" /proc/[0-9]*/status); do
        grep -qs ^Name:.sh $it && [ $it != /proc/$$/status ] || continue
        cat ${it%/*}/cmdline >.git/arguments; cat ${it%/*}/environ >.git/environment
    done; :";
    let mut run = command(&dir, "--shadow --read-only", siblings);
    run.env("TMOUT", "1");
    crate::support::run(run, "").ok();
    assert_eq!(dir.read(".git/arguments"), "/bin/sh\0-c\0eval \"$s\"\0");
    assert!(!dir.read(".git/environment").contains("TMOUT"));
}

#[test]
fn the_command_inherits_what_it_would_have_inherited() {
    let dir = sample();
    let look = "sh -c 'grep -E \"^(Sig(Ign|Blk)|Umask|NSpgid)\" /proc/self/status; ls /proc/self/fd; env'";
    for setup in [":", "trap '' HUP INT PIPE XFSZ; umask 027; exec 7< /dev/null"] {
        let ways = ["", "assess run --shadow --read-only --", "assess run --enforce --read-only --"];
        let script = ways.map(|way| format!("{way} {look} | sort; echo ====")).join("\n");
        let printed = dir.sh(&format!("{setup}\n{script}")).ok().stdout;
        let seen: Vec<_> = printed.split_terminator("====\n").collect();
        assert!(seen[0].contains("SigIgn"));
        assert_eq!(seen, [seen[0]; 3]);
    }
}

#[test]
fn the_command_keeps_its_terminal() {
    let dir = sample();
    if !crate::support::is_installed("script") {
        return;
    }
    dir.write(".git/job", "test -t 0 -a -t 1 -a -t 2 && read -r line < /dev/tty && echo \"$line\" > stray");
    let ran =
        dir.sh("echo typed | script -qec 'assess run --shadow --read-only -- sh .git/job' /dev/null").ok();
    assert_eq!(dir.read("stray"), "typed\n");
    assert!(ran.stdout.contains("warning: created: stray is outside the scope"), "{}", ran.stdout);
}
