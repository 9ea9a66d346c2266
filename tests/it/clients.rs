//! The Python and Node clients: their own tests, and each in a real host whose `assess` fails in some way.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::PathBuf;

use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, prlimit};

use crate::background::{Background, has_open, is_gone};
use crate::support::{Dir, can_test, eventually, is_installed, project, run};

const HOSTS: [(&str, &str); 2] =
    [("python3", "clients/python/tests/host.py"), ("node", "clients/node/test/host.js")];
/// Long enough that closing never gives up, and short enough to be waited out, in milliseconds.
const PATIENT: u32 = 50_000;
const HASTY: u32 = 500;
const LOST: &str = "SELECT (SELECT coalesce(sum(count), 0) FROM losses)
                         + (SELECT coalesce(sum(max(made - settled, 0) + unnoted), 0) FROM senders)";

struct Host {
    dir: Dir,
    process: Background,
    expected_output: String,
    calls: u64,
    /// Those that it had once it was warm. A test may take away the notes that name them.
    warm_counters: Vec<PathBuf>,
}

/// Runs the test for each language at once, on a log that exists and with an `assess` that works.
fn for_each_host(close_ms: u32, test: fn(&mut Host)) {
    for_each_of(&HOSTS, close_ms, test);
}

/// The host is process 1, so its `assess` and its shared memory go when it does.
fn for_each_container(test: fn(&mut Host)) {
    for_each_container_of(&HOSTS, test);
}

fn for_each_container_of(hosts: &[(&str, &str)], test: fn(&mut Host)) {
    let unshare = "unshare -rmpf --mount-proc --kill-child";
    if can_test(Dir::new().sh(&format!("{unshare} true")).code == Some(0), "a process namespace") {
        let start = ["sh", "-c", r#"mount -t tmpfs none /dev/shm && exec "$@""#, "sh"];
        for_each_within(&unshare.split(' ').chain(start).collect::<Vec<_>>(), hosts, PATIENT, test);
    }
}

fn for_each_of(hosts: &[(&str, &str)], close_ms: u32, test: fn(&mut Host)) {
    for_each_within(&["env"], hosts, close_ms, test);
}

fn for_each_within(wrapper: &[&str], hosts: &[(&str, &str)], close_ms: u32, test: fn(&mut Host)) {
    std::thread::scope(|scope| {
        for &(interpreter, script) in hosts.iter().filter(|host| is_installed(host.0)) {
            let run = move || {
                let dir = Dir::new();
                dir.tick([]);
                let program = dir.write("program", "#!/bin/sh\necho $$ >> started\nexec assess \"$@\"\n");
                std::fs::set_permissions(&program, PermissionsExt::from_mode(0o755)).unwrap();
                let mut command = dir.command(wrapper[0]);
                command.args(&wrapper[1..]).arg(interpreter);
                command.arg(project(script)).env("PYTHONPATH", project("clients/python"));
                command.env("ASSESS_BIN", program).env("CLOSE_MS", close_ms.to_string());
                let process = Background::start(command);
                test(&mut Host {
                    dir,
                    process,
                    expected_output: String::new(),
                    calls: 0,
                    warm_counters: Vec::new(),
                });
            };
            std::thread::Builder::new().name(interpreter.into()).spawn_scoped(scope, run).unwrap();
        }
    });
}

/// Checks again and again, for longer than a stall or a silence takes to show.
fn keeps(mut check: impl FnMut()) {
    let started = std::time::Instant::now();
    while started.elapsed().as_secs() < 5 {
        check();
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
}

/// They are outside the test's folder, and no writer will come for them.
impl Drop for Host {
    fn drop(&mut self) {
        for counter in self.counters().iter().chain(&self.warm_counters) {
            let _ = std::fs::remove_file(counter);
        }
    }
}

impl Host {
    /// Returns once the host has had all of its values back.
    fn call(&mut self, calls: u64, kind: &str) {
        self.process.send(&format!("{calls} {kind}\n"));
        self.expected_output += &format!("{kind} {calls}\n");
        self.calls += calls;
        eventually("the host goes on", || self.process.stdout() == self.expected_output);
    }

    fn started(&self) -> Vec<String> {
        let started = std::fs::read_to_string(self.dir.path("started")).unwrap_or_default();
        started.lines().map(str::to_owned).collect()
    }

    /// Makes a first call, and gives the process that has stored it.
    fn warm_up(&mut self) -> Pid {
        self.call(1, "differ");
        self.settles();
        // The second is stored after the first was acknowledged.
        self.call(1, "differ");
        self.settles();
        self.has_its_note_locked();
        self.warm_counters = self.counters();
        let pid = self.started().pop().unwrap();
        // If it were stopped before then, it would keep the log locked.
        eventually("it has closed the log", || !has_open(&pid, "assess.db"));
        Pid::from_raw(pid.parse().unwrap()).unwrap()
    }

    fn has_its_note_locked(&self) {
        let is_locked = |note: &str| {
            File::open(self.dir.path(format!("assess.db.lost/{note}")))
                .is_ok_and(|it| it.try_lock_shared().is_err())
        };
        eventually("it has locked the note", || self.notes().lines().any(is_locked));
    }

    fn compared_and_lost(&self) -> (u64, u64) {
        (self.dir.number("SELECT coalesce(sum(agreed + diverged), 0) FROM tallies"), self.dir.number(LOST))
    }

    /// Waits until every call is in the log, and gives the number that are there as lost.
    fn settles(&self) -> u64 {
        eventually("every call is in the log", || {
            let (compared, lost) = self.compared_and_lost();
            compared + lost >= self.calls
        });
        self.compared_and_lost().1
    }

    fn notes(&self) -> String {
        self.dir.sh("ls assess.db.lost").stdout
    }

    fn numbers(&self) -> Vec<u64> {
        let read = self.dir.sh("od -An -v -tu8 assess.db.lost/record-*").stdout;
        read.split_whitespace().map(|number| number.parse().unwrap()).collect()
    }

    fn has_no_recent_calls(&self) {
        self.noted();
        eventually("its note has no recent calls", || self.numbers()[5] == 0);
    }

    /// Waits until its note has every call, and gives how many it has as acknowledged, and since when one waits.
    fn noted(&self) -> (u64, u64) {
        let mut numbers = Vec::new();
        eventually("its note has every call", || {
            numbers = self.numbers();
            numbers.first() == Some(&self.calls)
        });
        (numbers[1], numbers[2])
    }

    fn is_quiet(&self) {
        eventually("its note says that all is stored", || self.noted() == (self.calls, 0));
    }

    /// What a reader holds against the recorded surface.
    fn reported_lost(&self) -> u64 {
        self.lost_in(".")
    }

    fn lost_in(&self, folder: &str) -> u64 {
        let readiness = format!("readiness --json --surface price --db {folder}/assess.db");
        self.dir.assess(&readiness).ok().json()["surfaces"][0]["lost_observations"]["count"].as_u64().unwrap()
    }

    fn copy_log(&self, folder: &str) {
        self.dir.sh(&format!("mkdir -p {folder}; rm -f {folder}/*.db")).ok();
        self.dir.db().execute("VACUUM INTO ?", [self.dir.path(folder).join("assess.db").to_str()]).unwrap();
    }

    fn copy_notes(&self, folder: &str) {
        self.dir
            .sh(&format!("mkdir -p {folder}; rm -rf {folder}/*.lost; cp -a assess.db.lost {folder}"))
            .ok();
    }

    fn lost_in_a_copy(&self) -> u64 {
        self.copy_notes("copy");
        self.copy_log("copy");
        self.lost_in("copy")
    }

    /// As when its container goes.
    fn loses_its_counters(&self) {
        for counter in self.counters() {
            std::fs::remove_file(counter).unwrap();
        }
    }

    /// Those that its notes name, and that exist.
    fn counters(&self) -> Vec<PathBuf> {
        let counter =
            |note: &str| PathBuf::from(format!("/dev/shm/assess-{}", note.split('-').nth(2).unwrap()));
        self.notes().lines().map(counter).filter(|counter| counter.exists()).collect()
    }

    /// It kills itself straight after its last call, and in Node before the event loop turns.
    fn dies_after(&mut self, calls: u64) {
        self.process.send(&format!("{calls} die\n"));
        self.calls += calls;
        assert_eq!(self.process.finish().code(), None);
    }

    /// Makes a call whose candidate ends the host.
    fn ends_in(&mut self, kind: &str) {
        self.process.send(&format!("1 {kind}\n"));
        assert!(!self.process.finish().success());
    }

    /// Its first call, whose candidate blocks it until there is a file `go`.
    fn waits_in_a_candidate(&mut self) {
        self.has_the_surface();
        self.process.send("1 wait\n");
        self.expected_output += "wait 1\n";
        self.calls += 1;
        self.noted();
    }

    fn has_the_surface(&self) {
        self.dir.pipe("record", r#"{"binding": 1, "surface": "price", "old": 1, "new": 1}"#).ok();
    }

    fn idles(&mut self) {
        self.call(1, "differ");
        self.has_its_note_locked();
        self.is_quiet();
        self.has_no_recent_calls();
    }

    fn child_of(&self, parent: Pid) -> Pid {
        let children = self.dir.sh(&format!("cat /proc/{}/task/*/children", parent.as_raw_nonzero())).stdout;
        Pid::from_raw(children.trim().parse().unwrap()).unwrap()
    }

    fn signal_container(&self, signal: Signal) {
        kill_process(self.child_of(self.process.pid()), signal).unwrap();
    }

    fn signal_assess_in_container(&self, signal: Signal) {
        kill_process(self.child_of(self.child_of(self.process.pid())), signal).unwrap();
    }

    fn container_dies(&mut self) {
        // It could otherwise outlive the host by the moment that it needs to note the exact count.
        self.signal_assess_in_container(Signal::STOP);
        self.signal_container(Signal::KILL);
        self.process.finish();
    }

    fn assess_ends(&self) {
        eventually("assess ends", || self.started().iter().all(|pid| is_gone(pid)));
    }

    /// The host ends without closing its shadow.
    fn exits_unchanged(&mut self) {
        self.process.send("7 exit\n");
        let status = self.process.finish().code();
        assert_eq!(
            (status, self.process.stdout(), self.process.stderr()),
            (Some(7), self.expected_output.clone(), String::new())
        );
    }
}

#[test]
fn a_host_that_just_ends_has_every_call_stored_whatever_its_candidates_did() {
    for_each_host(PATIENT, |host| {
        for kind in ["hang", "throw", "opaque"] {
            host.call(2, kind);
        }
        host.settles();
        host.call(3000, "differ");
        host.call(1, "reconcile");
        assert!(host.process.finish().success());
        assert_eq!(host.process.stderr(), "");
        assert_eq!(
            host.dir.rows(),
            [
                "1 reconcile 0 worker running none changed 1",
                "differ price 1 2 changed 3000",
                "hang price 1 error:timeout error 2",
                "opaque price 1 error:serialize error 2",
                "throw price 1 error:SystemExit error 2",
            ]
        );
    });
}

#[test]
fn calls_after_closing_are_counted_as_lost() {
    for_each_host(PATIENT, |host| {
        host.call(5, "differ");
        host.process.send("0 close\n");
        host.call(300, "differ");
        host.exits_unchanged();
        assert_eq!(host.notes().lines().count(), 1);
        host.dir.tick([]);
        assert_eq!(host.compared_and_lost(), (5, 300));
    });
}

#[test]
fn a_call_from_the_hosts_last_exit_handler_is_counted_as_lost() {
    for_each_host(PATIENT, |host| {
        host.call(1, "differ");
        host.process.send("3 at-exit\n");
        host.exits_unchanged();
        host.dir.tick([]);
        assert_eq!(host.compared_and_lost(), (1, 3));
    });
}

#[test]
fn a_shadow_that_names_no_log_leaves_its_losses_beside_the_default_one() {
    let client = project("clients/node/index.js");
    let hosts = [
        ("python3", "-c", "from assess_shadow import Shadow; Shadow().observe(1, 's', int, int)".to_owned()),
        (
            "node",
            "-e",
            format!(
                "import('{}').then(({{ Shadow }}) => new Shadow().observe(1, 's', {{ old: Number, new: Number }}))",
                client.display()
            ),
        ),
    ];
    for (interpreter, option, script) in hosts.iter().filter(|host| is_installed(host.0)) {
        for set_up in ["mkdir host", "mkdir host; git init -q"] {
            let dir = Dir::new();
            dir.sh(set_up).ok();
            let mut command = dir.command(interpreter);
            command.args([option, script.as_str()]).current_dir(dir.path("host"));
            command.env("PYTHONPATH", project("clients/python")).env("ASSESS_BIN", "/nowhere");
            run(command, "").ok();
            let mut writer = dir.assess_command("record");
            writer.current_dir(dir.path("host"));
            run(writer, r#"{"binding": 2, "surface": "s", "old": 1, "new": 1}"#).ok();
            let report = dir.sh("cd host; assess readiness --json").ok().json();
            assert_eq!(report["surfaces"][0]["comparisons"]["agreed"], 1);
            let log = if set_up.contains("git") { ".git/assess/assess.db" } else { "host/assess.db" };
            let log = rusqlite::Connection::open(dir.path(log)).unwrap();
            assert_eq!(log.query_row(LOST, [], |row| row.get(0)).ok(), Some(1));
        }
    }
}

#[test]
fn a_host_that_is_killed_while_assess_stalls_loses_just_what_is_not_stored() {
    for_each_host(PATIENT, |host| {
        let assess = host.warm_up();
        kill_process(assess, Signal::STOP).unwrap();
        host.call(1000, "large");
        host.dies_after(30_000);
        assert_eq!(host.reported_lost(), 31_000);
        host.dir.tick([]);
        assert_eq!((host.reported_lost(), host.notes().as_str()), (31_000, ""));
        // Its `assess` still has some of them.
        kill_process(assess, Signal::CONT).unwrap();
        host.assess_ends();
        let (compared, lost) = host.compared_and_lost();
        assert!(compared > 2 && compared + lost == host.calls, "{compared} + {lost}");
        assert_eq!(host.reported_lost(), lost);
    });
}

#[test]
fn the_calls_of_a_host_that_is_killed_while_no_assess_runs_are_counted_but_not_before() {
    for_each_host(PATIENT, |host| {
        std::fs::remove_file(host.dir.path("program")).unwrap();
        host.call(10, "reconcile");
        host.dir.tick([]);
        assert_eq!(host.compared_and_lost(), (0, 0));
        host.dies_after(100);
        host.dir.tick([]);
        assert_eq!((host.compared_and_lost(), host.notes().as_str()), ((0, 110), ""));
    });
}

#[test]
fn a_host_that_is_killed_right_after_its_calls_has_each_stored_or_lost() {
    for_each_host(PATIENT, |host| {
        host.warm_up();
        host.dies_after(5000);
        host.assess_ends();
        assert_eq!(host.compared_and_lost().0 + host.reported_lost(), host.calls);
    });
}

#[test]
fn an_idle_host_loses_nothing_and_leaves_nothing_however_it_ends() {
    fn ends(host: &mut Host, end: fn(&mut Host)) {
        host.warm_up();
        host.call(1, "reconcile");
        host.settles();
        let counters = host.counters();
        let is_private = |counter: &PathBuf| counter.metadata().unwrap().permissions().mode() & 0o77 == 0;
        assert!(counters.len() == 2 && counters.iter().all(is_private), "{counters:?}");
        end(host);
        host.assess_ends();
        assert_eq!((host.reported_lost(), host.notes().as_str()), (0, ""));
        assert!(!counters.iter().any(|counter| counter.exists()));
    }
    for_each_host(PATIENT, |host| ends(host, Host::exits_unchanged));
    for_each_host(PATIENT, |host| ends(host, |host| host.process.signal(Signal::TERM)));
}

#[test]
fn a_host_that_goes_with_its_counter_and_its_assess_loses_the_calls_in_its_note_and_an_allowance() {
    fn goes_after(host: &mut Host, unstored: u64, keeps_assess: bool) {
        let assess = host.warm_up();
        host.is_quiet();
        kill_process(assess, Signal::STOP).unwrap();
        host.call(unstored, "differ");
        host.has_no_recent_calls();
        host.loses_its_counters();
        host.dies_after(0);
        kill_process(assess, if keeps_assess { Signal::CONT } else { Signal::KILL }).unwrap();
        host.assess_ends();
        let lost = host.calls - host.compared_and_lost().0 + 1;
        eventually("its silence shows", || host.reported_lost() == lost);
        host.dir.tick([]);
        assert_eq!(host.lost_in_a_copy(), lost);
    }
    for_each_host(PATIENT, |host| goes_after(host, 0, false));
    for_each_host(PATIENT, |host| goes_after(host, 5000, false));
    for_each_host(PATIENT, |host| goes_after(host, 5000, true));
}

#[test]
fn a_candidate_that_ends_its_host_is_exactly_one_loss() {
    fn ends(host: &mut Host, kind: &str) {
        host.warm_up();
        host.ends_in(kind);
        host.assess_ends();
        assert_eq!((host.compared_and_lost().0, host.reported_lost()), (2, 1));
    }
    for_each_host(PATIENT, |host| ends(host, "crash"));
    for_each_of(&HOSTS[1..], PATIENT, |host| ends(host, "quit"));
}

#[test]
fn a_candidate_that_ends_its_container_is_a_loss_and_an_idle_container_has_none() {
    for_each_container(|host| {
        host.idles();
        keeps(|| {
            host.dir.tick([]);
            assert_eq!((host.reported_lost(), host.lost_in_a_copy(), host.dir.number(LOST)), (0, 0, 0));
        });
        host.signal_assess_in_container(Signal::STOP);
        host.ends_in("crash");
        // The call itself may just have been noted.
        let lost = host.numbers()[0] - 1 + host.numbers()[5].max(1);
        eventually("its silence shows", || host.reported_lost() == lost);
    });
}

#[test]
fn a_container_that_dies_idle_is_a_loss_in_a_copy_and_a_day_later_in_the_log() {
    for_each_container(|host| {
        host.idles();
        host.container_dies();
        eventually("a copy shows it, with no writer", || host.lost_in_a_copy() == 1);
        host.dir.assess("backup backup/assess.db").ok();
        let report = host.dir.assess("readiness --json --surface price --db backup").ok().json();
        assert_eq!((host.lost_in("backup"), &report["surfaces"][0]["lost_estimated"]), (1, &1.into()));

        let name = host.notes().lines().find(|note| note.starts_with("record")).unwrap().to_owned();
        let note = File::options().write(true).open(host.dir.path("assess.db.lost").join(name)).unwrap();
        let yesterday = host.numbers()[6] - 86_401_000;
        for place in [3, 6] {
            note.write_all_at(&yesterday.to_le_bytes(), place * 8).unwrap();
        }
        host.dir.db().execute("UPDATE senders SET seen = seen - 86401000000", []).unwrap();
        host.dir.tick([]);
        assert_eq!((host.dir.number(LOST), host.notes().contains("record")), (1, false));
    });
}

#[test]
fn a_container_that_is_blocked_in_its_first_call_is_not_taken_for_dead() {
    for_each_container(|host| {
        host.waits_in_a_candidate();
        keeps(|| {
            host.dir.tick([]);
            // The call itself may count while it waits.
            assert!(host.reported_lost() <= 1 && host.lost_in_a_copy() <= 1);
        });
        host.dir.write("go", "");
        host.exits_unchanged();
        assert_eq!((host.reported_lost(), host.notes().as_str()), (0, ""));
    });
}

#[test]
fn an_idle_container_without_an_assess_is_not_taken_for_dead() {
    for_each_container(|host| {
        host.idles();
        host.signal_assess_in_container(Signal::KILL);
        keeps(|| {
            host.dir.tick([]);
            assert_eq!((host.reported_lost(), host.lost_in_a_copy()), (0, 0));
        });
        host.exits_unchanged();
        assert_eq!((host.reported_lost(), host.notes().as_str()), (0, ""));
    });
}

#[test]
fn a_container_that_was_taken_for_dead_has_no_loss_once_it_goes_on_or_closes() {
    for_each_container(|host| {
        host.idles();
        host.signal_assess_in_container(Signal::KILL);
        let pause = |host: &Host| {
            host.signal_container(Signal::STOP);
            eventually("its silence shows", || host.lost_in_a_copy() == 1);
            host.dir.tick([]);
            assert_eq!(host.reported_lost(), 1);
            host.dir.assess("backup paused/assess.db").ok();
            host.signal_container(Signal::CONT);
        };
        pause(host);
        eventually("it is withdrawn", || host.reported_lost() == 0);
        assert_eq!((host.lost_in("paused"), host.lost_in("paused/assess.db --db .")), (1, 0));
        pause(host);
        host.exits_unchanged();
        assert_eq!((host.reported_lost(), host.notes().as_str()), (0, ""));
    });
}

#[test]
fn a_first_call_is_noted_while_nodes_thread_pool_is_taken() {
    for_each_container_of(&HOSTS[1..], |host| {
        host.dir.sh("mkfifo never").ok();
        host.process.send("4 take-threads\n");
        host.waits_in_a_candidate();
        host.container_dies();
        eventually("it is lost", || host.reported_lost() > 0);
    });
}

#[test]
fn a_reader_that_can_see_neither_a_host_nor_its_counter_does_not_take_it_for_dead() {
    for_each_host(PATIENT, |host| {
        if !can_test(host.dir.sh("unshare -rm true").code == Some(0), "a mount namespace") {
            return;
        }
        host.idles();
        let hidden = format!(
            "unshare -rm sh -ec 'mount -t tmpfs none /proc/{}; mount -t tmpfs none /dev/shm
             assess readiness --json --surface price'",
            host.process.pid().as_raw_nonzero()
        );
        keeps(|| {
            assert_eq!(host.dir.sh(&hidden).ok().json()["surfaces"][0]["lost_observations"]["count"], 0)
        });
        host.exits_unchanged();
    });
}

#[test]
fn a_container_that_ends_in_its_first_call_has_a_loss_in_a_copy_too() {
    for_each_container(|host| {
        host.has_the_surface();
        std::fs::remove_file(host.dir.path("program")).unwrap();
        host.ends_in("crash");
        assert!(host.reported_lost() > 0 && host.lost_in_a_copy() > 0);
        eventually("both have the allowance", || (host.reported_lost(), host.lost_in_a_copy()) == (2, 2));
    });
}

#[test]
fn a_container_that_ends_while_it_is_busy_loses_as_many_more_as_it_had_just_made() {
    for_each_container(|host| {
        host.call(1, "differ");
        host.settles();
        eventually("it is stopped with recent calls in its note", || {
            host.signal_container(Signal::CONT);
            host.call(50, "differ");
            host.noted();
            host.signal_container(Signal::STOP);
            host.numbers()[5] >= 50
        });
        host.container_dies();
        let all = host.calls + host.numbers()[5].max(1);
        eventually("its silence shows", || host.compared_and_lost().0 + host.reported_lost() == all);
    });
}

#[test]
fn a_copy_from_under_a_healthy_host_shows_no_losses_whatever_becomes_of_the_host() {
    for_each_host(PATIENT, |host| {
        let assess = host.warm_up();
        host.is_quiet();
        assert_eq!(host.lost_in_a_copy(), 0);
        host.copy_log("log-first");
        host.copy_notes("notes-first");
        host.call(3000, "differ");
        host.noted();
        host.copy_notes("log-first");
        host.copy_log("notes-first");
        let lost_in_copies = |host: &Host| ["copy", "log-first", "notes-first"].map(|it| host.lost_in(it));
        assert_eq!(lost_in_copies(host), [0; 3]);

        host.is_quiet();
        kill_process(assess, Signal::STOP).unwrap();
        host.dies_after(70);
        kill_process(assess, Signal::KILL).unwrap();
        assert_eq!(lost_in_copies(host), [0; 3]);
        // A writer on a copy must leave the counter to the original.
        host.dir.pipe("reconcile - --db copy/assess.db", r#"{"id": 1}"#).ok();
        assert_eq!((host.lost_in("copy"), host.reported_lost()), (0, 70));
    });
}

#[test]
fn the_calls_of_a_host_that_went_with_its_assess_count_in_a_later_copy_and_in_one_that_is_written_to() {
    for_each_host(PATIENT, |host| {
        let assess = host.warm_up();
        host.is_quiet();
        kill_process(assess, Signal::STOP).unwrap();
        host.call(70, "differ");
        host.has_no_recent_calls();
        host.dies_after(0);
        kill_process(assess, Signal::KILL).unwrap();
        host.copy_notes("moved");
        host.copy_log("moved");
        host.dir.pipe("reconcile - --db moved/assess.db", r#"{"id": 1}"#).ok();
        assert!(matches!(host.lost_in("moved"), 70 | 71));
        eventually("it shows in a copy, which has no counter", || host.lost_in_a_copy() == 71);
        assert_eq!(host.reported_lost(), 70);
    });
}

#[test]
fn a_backup_shows_no_loss_of_a_running_host_later_and_a_plain_copy_says_that_it_cannot_know() {
    for_each_host(PATIENT, |host| {
        host.idles();
        host.dir.assess("backup backup/assess.db").ok();
        host.copy_notes("packed");
        host.copy_log("packed");
        let report = || {
            host.dir.sh("rm -rf unpacked; cp -a packed unpacked").ok();
            host.dir.assess("readiness --json --surface price --db unpacked").ok().json()
        };
        eventually("its host may be dead", || report()["surfaces"][0]["lost_estimated"] == 1);
        let table = host.dir.assess("readiness --surface price --db unpacked").ok().stdout;
        assert!(table.contains("further calls are unknown"), "{table}");
        host.dir.sh("cp -r backup later").ok();
        assert_eq!((host.lost_in("later"), host.lost_in("packed"), host.reported_lost()), (0, 0, 0));
    });
}

#[test]
fn a_backup_has_exactly_the_losses_of_a_host_that_stalls_or_was_killed() {
    for_each_host(PATIENT, |host| {
        let lost_in_backup = |host: &Host| {
            host.dir.assess("backup backup/assess.db").ok();
            host.lost_in("backup")
        };
        let assess = host.warm_up();
        host.is_quiet();
        kill_process(assess, Signal::STOP).unwrap();
        host.call(30, "differ");
        eventually("the calls have waited too long", || lost_in_backup(host) == 30);
        host.dies_after(40);
        kill_process(assess, Signal::KILL).unwrap();
        assert_eq!(lost_in_backup(host), 70);
        host.dir.pipe("reconcile - --db backup/assess.db", r#"{"id": 1}"#).ok();
        assert_eq!((host.lost_in("backup"), host.reported_lost()), (70, 70));
    });
}

#[test]
fn a_log_that_is_moved_from_under_its_host_is_not_charged_with_later_calls() {
    for_each_host(PATIENT, |host| {
        let assess = host.warm_up();
        host.is_quiet();
        host.dir.sh("mkdir old; mv assess.db* old").ok();
        host.call(1, "differ");
        host.is_quiet();
        host.has_its_note_locked();
        kill_process(assess, Signal::STOP).unwrap();
        host.dies_after(70);
        kill_process(assess, Signal::KILL).unwrap();
        assert_eq!((host.lost_in("old"), host.reported_lost()), (0, 70));
    });
}

#[test]
fn whoever_may_list_the_notes_can_read_them() {
    for_each_host(PATIENT, |host| {
        host.process.send("0 umask\n");
        host.warm_up();
        host.is_quiet();
        host.dir.sh("rm -r assess.db.lost").ok();
        host.call(1, "differ");
        host.is_quiet();
        assert_eq!(host.dir.sh("stat -c %a assess.db.lost assess.db.lost/record-*").stdout, "700\n644\n");
    });
}

#[test]
fn a_copy_counts_the_calls_of_a_host_that_has_never_had_one_stored() {
    for_each_host(PATIENT, |host| {
        host.has_the_surface();
        host.dir.write("program", "#!/bin/sh\ncat > /dev/null; exit\n");
        host.call(5, "differ");
        host.noted();
        host.dies_after(0);
        assert!(host.lost_in_a_copy() >= 5);
    });
}

#[test]
fn a_note_that_is_removed_or_restored_from_a_copy_is_made_again() {
    for_each_host(PATIENT, |host| {
        let assess = host.warm_up();
        host.is_quiet();
        host.copy_notes("copy");
        for change in ["rm -r assess.db.lost", "rm -r assess.db.lost; mv copy/assess.db.lost ."] {
            host.process.signal(Signal::STOP);
            host.dir.sh(change).ok();
            host.process.signal(Signal::CONT);
            host.call(1, "differ");
            host.is_quiet();
        }
        kill_process(assess, Signal::STOP).unwrap();
        host.dies_after(70);
        kill_process(assess, Signal::KILL).unwrap();
        assert_eq!(host.reported_lost(), 70);
    });
}

#[test]
fn a_host_that_cannot_write_into_its_note_has_the_count_in_its_name() {
    for_each_host(PATIENT, |host| {
        let assess = host.warm_up();
        host.is_quiet();
        kill_process(assess, Signal::STOP).unwrap();
        let full_disk = Rlimit { current: Some(0), ..rustix::process::getrlimit(Resource::Fsize) };
        prlimit(Some(host.process.pid()), Resource::Fsize, full_disk).unwrap();
        host.call(70, "differ");
        eventually("it is in the name", || {
            let notes = host.notes();
            notes.contains("record-72-") && notes.matches("record").count() == 1
        });
        host.dies_after(0);
        kill_process(assess, Signal::KILL).unwrap();
        // The limit takes Node's counter too, and so it gets an allowance of one.
        assert!(matches!(host.lost_in_a_copy(), 70 | 71));
    });
}

#[test]
fn a_host_is_told_from_a_later_process_with_its_id_and_from_elsewhere_by_the_lock_of_its_assess() {
    for_each_host(PATIENT, |host| {
        let assess = host.warm_up();
        host.is_quiet();
        let notes = host.notes();
        let note = notes.lines().find(|note| note.starts_with("record")).unwrap();
        let (front, back) = note.split_once("-host").unwrap();
        let [pid, started, boot, namespace] = back.split('.').collect::<Vec<_>>()[..] else {
            panic!("{note}")
        };
        let elsewhere = format!("{front}-host{pid}.{started}.{boot}.1");
        let reused = format!("{front}-host{}.{started}0.{boot}.{namespace}", std::process::id());
        host.process.signal(Signal::STOP);
        kill_process(assess, Signal::STOP).unwrap();
        let counter = format!("/dev/shm/assess-{}", note.split('-').nth(2).unwrap());
        File::options().write(true).open(counter).unwrap().write_all(&102_u64.to_ne_bytes()).unwrap();
        host.dir.sh(&format!("cd assess.db.lost; mv {note} {elsewhere}")).ok();
        assert_eq!(host.reported_lost(), 0);
        host.dir.sh(&format!("cd assess.db.lost; mv {elsewhere} {reused}")).ok();
        assert_eq!(host.reported_lost(), 100);
        host.dir.sh(&format!("cd assess.db.lost; mv {reused} {elsewhere}")).ok();
        kill_process(assess, Signal::KILL).unwrap();
        host.assess_ends();
        assert_eq!(host.reported_lost(), 100);
    });
}

#[test]
fn what_a_killed_assess_had_stored_but_not_acknowledged_is_stored_once() {
    for_each_host(PATIENT, |host| {
        // The first one's acknowledgements never arrive.
        let script = "test -e started || exec 3>&1 >/dev/null\necho $$ >> started\nexec assess \"$@\"";
        host.dir.write("program", format!("#!/bin/sh\n{script}\n"));
        let assess = host.warm_up();
        host.call(100, "differ");
        host.settles();
        kill_process(assess, Signal::STOP).unwrap();
        host.call(50, "differ");
        kill_process(assess, Signal::KILL).unwrap();
        host.exits_unchanged();
        assert_eq!((host.compared_and_lost(), host.notes().as_str()), ((152, 0), ""));
    });
}

#[test]
fn lines_that_three_processes_die_on_are_lost_and_later_ones_are_stored() {
    for_each_host(PATIENT, |host| {
        let script = r#"case "$*" in *--resume*) echo 0;; esac; read line; echo $$ >> started"#;
        let works = r#"test -e started && test $(wc -l < started) = 3 && exec assess "$@""#;
        host.dir.write("program", format!("#!/bin/sh\n{works}\n{script}\n"));
        host.call(1, "differ");
        assert_eq!(host.settles(), 1);
        host.call(5, "differ");
        host.exits_unchanged();
        assert_eq!(host.compared_and_lost(), (5, 1));
    });
}

#[test]
fn a_node_host_that_never_yields_hands_its_calls_over_before_it_is_killed() {
    for_each_of(&HOSTS[1..], PATIENT, |host| {
        host.warm_up();
        host.dies_after(200);
        host.assess_ends();
        assert!(host.compared_and_lost().0 >= 2 + 200 - 16, "{:?}", host.compared_and_lost());
    });
}

#[test]
fn calls_wait_for_an_assess_that_is_missing() {
    for_each_host(PATIENT, |host| {
        std::fs::rename(host.dir.path("program"), host.dir.path("away")).unwrap();
        host.call(100, "differ");
        host.call(10, "reconcile");
        std::fs::rename(host.dir.path("away"), host.dir.path("program")).unwrap();
        host.settles();
        host.exits_unchanged();
        assert_eq!(host.compared_and_lost(), (110, 0));
    });
}

#[test]
fn a_running_host_that_has_no_assess_holds_its_calls_against_readiness_until_they_are_stored() {
    for_each_host(PATIENT, |host| {
        let assess = host.warm_up();
        host.is_quiet();
        host.dir.sh("mv program away").ok();
        kill_process(assess, Signal::KILL).unwrap();
        host.assess_ends();
        host.call(100, "differ");
        assert_eq!(host.reported_lost(), 100);
        eventually("its note does not wait to say so", || host.noted() == (2, 1));
        assert_eq!(host.lost_in_a_copy(), 100);
        host.dir.sh("mv away program").ok();
        assert_eq!((host.settles(), host.reported_lost(), host.lost_in_a_copy()), (0, 0, 0));
    });
}

#[test]
fn calls_that_wait_for_a_stalled_assess_count_against_readiness_until_they_are_stored() {
    for_each_host(PATIENT, |host| {
        let assess = host.warm_up();
        host.copy_log("earlier");
        host.call(30, "differ");
        host.is_quiet();
        let lock = host.dir.db();
        lock.execute_batch("BEGIN IMMEDIATE").unwrap();
        host.call(500, "differ");
        host.noted();
        host.copy_notes("in-flight");
        host.copy_log("in-flight");
        eventually("a locked log shows", || host.reported_lost() == 500);
        eventually("it shows in a copy", || host.lost_in_a_copy() == 500);
        host.copy_notes("earlier");
        assert_eq!((host.lost_in("earlier"), host.lost_in("in-flight")), (500, 0));
        drop(lock);
        assert_eq!((host.settles(), host.reported_lost()), (0, 0));

        host.warm_up();
        kill_process(assess, Signal::STOP).unwrap();
        eventually("it shows while calls keep coming", || {
            host.call(1, "differ");
            host.reported_lost() > 0
        });
        kill_process(assess, Signal::CONT).unwrap();
        assert_eq!((host.settles(), host.reported_lost()), (0, 0));
    });
}

#[test]
fn a_busy_host_whose_assess_keeps_up_shows_no_losses() {
    for_each_host(PATIENT, |host| {
        host.warm_up();
        host.is_quiet();
        let notes = host.notes();
        keeps(|| {
            host.call(20, "differ");
            assert_eq!((host.reported_lost(), host.lost_in_a_copy()), (0, 0));
        });
        assert_eq!(host.notes(), notes, "a file that is renamed escapes rsync");
    });
}

#[test]
fn a_node_host_that_never_yields_keeps_its_note_up_to_date() {
    for_each_of(&HOSTS[1..], PATIENT, |host| {
        let assess = host.warm_up();
        kill_process(assess, Signal::STOP).unwrap();
        host.process.send("1000000 slow\n");
        eventually("it shows in a copy", || host.lost_in_a_copy() > 0);
        kill_process(assess, Signal::CONT).unwrap();
        eventually("it no longer does", || {
            host.copy_log("copy");
            host.copy_notes("copy");
            host.lost_in("copy") == 0
        });
    });
}

#[test]
fn the_calls_that_a_blocked_node_host_still_holds_count_even_once_its_counter_is_gone() {
    for_each_of(&HOSTS[1..], PATIENT, |host| {
        let assess = host.warm_up();
        host.is_quiet();
        host.has_no_recent_calls();
        host.process.send("5 block\n");
        eventually("it shows", || host.reported_lost() == 5);
        eventually("it shows in a copy", || host.lost_in_a_copy() == 5);
        host.loses_its_counters();
        kill_process(assess, Signal::KILL).unwrap();
        host.process.signal(Signal::KILL);
        eventually("it has gone", || host.reported_lost() == 5 + 1);
    });
}

#[test]
fn a_short_lived_worker_loses_nothing_where_shared_memory_cannot_be_written() {
    let python = "import os; from assess_shadow import Shadow
shadow = Shadow('assess.db')
if os.fork() == 0: shadow.observe(1, 'price', int, int); os._exit(0)
os.wait()";
    let node = format!(
        "import('{}').then(({{ Shadow }}) => {{
           new Shadow({{ db: 'assess.db' }}).observe(1, 'price', {{ old: Number, new: Number }});
           setImmediate(() => process.kill(process.pid));
         }})",
        project("clients/node/index.js").display()
    );
    let read_only = r#"mount -t tmpfs -o ro none /dev/shm && exec "$@""#;
    for host in [["python3", "-c", python], ["node", "-e", &node]].iter().filter(|it| is_installed(it[0])) {
        let dir = Dir::new();
        if !can_test(dir.sh("unshare -rm true").code == Some(0), "a mount namespace") {
            return;
        }
        dir.tick([]);
        let mut command = dir.command("unshare");
        command.args(["-rm", "sh", "-c", read_only, "sh"]).args(host);
        command.env("PYTHONPATH", project("clients/python"));
        run(command, "");
        eventually("its call is stored", || dir.number("SELECT count(*) FROM tallies") == 1);
        eventually("it leaves no note", || dir.sh("ls assess.db.lost").stdout.is_empty());
        assert_eq!(dir.number(LOST), 0);
    }
}

#[test]
fn a_host_that_ends_without_an_assess_leaves_its_losses_for_the_next_writer() {
    for_each_host(PATIENT, |host| {
        std::fs::remove_file(host.dir.path("program")).unwrap();
        host.call(100, "differ");
        host.call(10, "reconcile");
        host.exits_unchanged();
        for _ in 0..2 {
            host.dir.tick([]);
            assert_eq!(host.compared_and_lost(), (0, 110));
        }
    });
}

#[test]
fn a_stopped_assess_costs_bounded_memory_and_what_was_dropped_is_counted() {
    for_each_host(PATIENT, |host| {
        let assess = host.warm_up();
        kill_process(assess, Signal::STOP).unwrap();
        host.call(20_000, "large");
        let peak = host.process.peak_memory();
        kill_process(assess, Signal::CONT).unwrap();
        assert!(peak < 250, "{peak} MB for 500 MB of values");
        host.exits_unchanged();
        let (compared, lost) = host.compared_and_lost();
        assert!(compared > 1000 && compared + lost == host.calls, "{compared} + {lost}");
    });
}

#[test]
fn a_stopped_assess_does_not_keep_the_host_from_ending() {
    for_each_host(HASTY, |host| {
        let assess = host.warm_up();
        kill_process(assess, Signal::STOP).unwrap();
        host.call(200, "large");
        host.exits_unchanged();
        kill_process(assess, Signal::CONT).unwrap();
        host.assess_ends();
        host.dir.tick([]);
        let (compared, lost) = host.compared_and_lost();
        assert!(lost > 0 && compared + lost == host.calls, "{compared} + {lost}");
    });
}

#[test]
fn what_a_killed_assess_had_not_stored_is_sent_to_the_next() {
    for_each_host(PATIENT, |host| {
        let assess = host.warm_up();
        let lock = host.dir.db();
        lock.execute_batch("BEGIN IMMEDIATE").unwrap();
        host.call(3000, "throw");
        kill_process(assess, Signal::KILL).unwrap();
        drop(lock);
        assert_eq!(host.settles(), 0);
        host.exits_unchanged();
        assert!(host.dir.rows().contains(&"throw price 1 error:SystemExit error 3000".to_owned()));
    });
}

#[test]
fn an_assess_that_keeps_failing_is_not_started_for_each_call() {
    for_each_host(PATIENT, |host| {
        host.dir.write("assess.toml", "not a policy");
        for _ in 0..30 {
            host.call(10, "differ");
        }
        eventually("it is tried again", || host.started().len() >= 4);
        assert!(host.started().len() < 15, "{:?}", host.started());
        host.dir.write("assess.toml", "");
        host.call(1, "differ");
        host.exits_unchanged();
        let (compared, lost) = host.compared_and_lost();
        assert_eq!(compared + lost, host.calls);
    });
}

#[test]
fn a_locked_log_and_a_full_disk_only_delay_the_calls() {
    for_each_host(PATIENT, |host| {
        let assess = Some(host.warm_up());
        let lock = host.dir.db();
        lock.execute_batch("BEGIN IMMEDIATE").unwrap();
        host.call(3000, "differ");
        host.call(100, "reconcile");
        // A limit on the size of files stands in for a full disk, which only root could arrange.
        let normal = rustix::process::getrlimit(Resource::Fsize);
        prlimit(assess, Resource::Fsize, Rlimit { current: Some(1), ..normal }).unwrap();
        drop(lock);
        host.call(3000, "differ");
        eventually("only the bindings are stored", || host.compared_and_lost() == (102, 0));
        prlimit(assess, Resource::Fsize, normal).unwrap();
        host.exits_unchanged();
        assert_eq!(host.compared_and_lost(), (host.calls, 0));
    });
}

/// Reading a policy that is a pipe takes as long as the test likes.
#[test]
fn a_slow_disk_only_delays_the_calls() {
    for_each_host(PATIENT, |host| {
        host.dir.sh("mkfifo assess.toml").ok();
        host.call(500, "large");
        host.dir.write("assess.toml", "");
        host.exits_unchanged();
        assert_eq!(host.compared_and_lost(), (500, 0));
    });
}

#[test]
fn the_python_client_passes_its_own_tests() {
    if is_installed("python3") {
        let dir = Dir::new();
        let mut command = dir.command("python3");
        command.args(["-m", "unittest", "discover", "-s"]).arg(project("clients/python/tests"));
        command.env("PYTHONPATH", project("clients/python"));
        let ran = run(command, "").ok();
        assert!(!ran.stderr.contains("Ran 0") && !ran.stderr.contains("never awaited"), "{}", ran.stderr);
    }
}

#[test]
fn the_node_client_passes_its_own_tests() {
    if is_installed("node") {
        let dir = Dir::new();
        let mut command = dir.command("node");
        command.arg("--test").arg(project("clients/node/test/client.test.js"));
        run(command, "").ok();
    }
}

#[test]
fn the_clients_types_are_those_of_the_schema() {
    if is_installed("python3") {
        let script = project("clients/generate_types.py");
        Dir::new().sh(&format!("assess schema assessment | python3 '{}' --check", script.display())).ok();
    }
}

#[test]
fn the_example_loop_shadows_its_checks_becomes_ready_and_switches() {
    let dir = Dir::new();
    let [client, example] = ["clients/node", "examples/loop"].map(|path| project(path).display().to_string());
    let install = format!("cd '{client}'; test -x node_modules/.bin/tsc || npm ci --silent");
    if !can_test(dir.sh(&install).code == Some(0), "npm, to install TypeScript") {
        return;
    }
    dir.sh(&format!(
        "cp '{example}'/*.* .; mkdir node_modules; ln -s '{client}' node_modules/assess-shadow
         ln -s '{client}/node_modules/@types' node_modules; '{client}/node_modules/.bin/tsc'"
    ))
    .ok();
    let shadowed = dir.sh("node dist/loop.js shadow").ok();
    assert_eq!((shadowed.stdout.lines().count(), shadowed.stderr.as_str()), (164, ""));
    dir.sh("assess readiness --check --surface gate; assess readiness --check --surface workerBusy").ok();
    dir.sh("sed -i 's/^retires.*/retired = true/' assess.toml").ok();
    assert_eq!(dir.sh("node dist/loop.js switched").ok().stdout, shadowed.stdout);
}
