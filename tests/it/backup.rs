//! `assess backup`: one file that has all of a log's evidence, and counts once beside the log.

use std::fs::File;

use crate::background::Background;
use crate::loss_notes::lost;
use crate::readiness::{POLICY, clean_run};
use crate::support::{Dir, eventually};

/// A log with a clean run, and a note of twelve losses.
fn noted() -> Dir {
    let dir = Dir::with_policy(POLICY);
    dir.tick(clean_run(0));
    dir.sh("mkdir assess.db.lost; touch assess.db.lost/reconcile-12-a").ok();
    dir
}

#[test]
fn a_backup_is_one_private_file_that_reports_what_the_log_does() {
    let dir = noted();
    dir.sh("assess backup copies/a.db; assess backup - > copies/piped.db").ok();
    assert_eq!(dir.sh("ls -A copies; stat -c %a copies/a.db").stdout, "a.db\npiped.db\n600\n");
    let surfaces =
        |logs: &str| dir.at(3, &format!("readiness --json --db {logs}")).ok().json()["surfaces"].clone();
    assert_eq!(lost(&dir, "assess.db"), 12);
    for logs in ["copies/a.db", "copies/piped.db", "copies", "assess.db --db copies"] {
        assert_eq!(surfaces(logs), surfaces("assess.db"), "{logs}");
    }
}

#[test]
fn a_note_counts_once_across_backups_while_it_grows_and_once_it_is_in_the_log() {
    let dir = noted();
    dir.sh("cd assess.db.lost; touch reconcile-5-b-at1780280000000").ok();
    dir.assess("backup copies/1.db").ok();
    dir.sh("cd assess.db.lost; mv reconcile-5-b-* reconcile-9-b-at1780280001000").ok();
    dir.assess("backup copies/2.db").ok();
    assert_eq!([lost(&dir, "copies/1.db"), lost(&dir, "copies")], [17, 21]);
    dir.tick([]);
    dir.assess("backup copies/3.db").ok();
    assert_eq!([lost(&dir, "copies"), lost(&dir, "assess.db --db copies/1.db")], [21, 21]);
}

#[test]
fn a_restored_backup_keeps_its_losses_once_whether_or_not_its_notes_are_still_there() {
    let dir = noted();
    dir.sh("assess backup moved.db; rm assess.db; cp moved.db assess.db").ok();
    for log in ["moved.db", "assess.db"] {
        for _ in 0..3 {
            assert_eq!(lost(&dir, log), 12, "{log}");
            dir.pipe(&format!("reconcile - --db {log}"), "").ok();
        }
    }
}

#[test]
fn it_replaces_only_an_earlier_backup_of_the_same_log() {
    let dir = noted();
    dir.write("notes.txt", "mine");
    dir.pipe("reconcile - --db other.db", "").ok();
    dir.sh("assess backup old.db; assess backup new.db; assess --db other.db backup foreign.db").ok();
    dir.tick([]);
    dir.assess("backup new.db").ok();
    let sums = || dir.sh("cksum assess.db *.txt new.db other.db foreign.db").stdout;
    let before = sums();
    let mistakes = [
        "notes.txt",
        "other.db",
        "foreign.db",
        "assess.db",
        "assess.db --db new.db",
        "new.db --db old.db",
        ".",
    ];
    for mistake in mistakes {
        dir.assess(&format!("backup {mistake}")).exits(2).says("left untouched");
    }
    assert_eq!(sums(), before);
}

#[test]
fn it_waits_for_a_writer_that_is_moving_the_notes_into_the_log() {
    let dir = noted();
    let notes = File::open(dir.path("assess.db.lost")).unwrap();
    notes.lock().unwrap();
    // The writer has stored the note, and is yet to remove it.
    dir.sh("mkdir stored.db.lost; cp -a assess.db.lost/* stored.db.lost; mv assess.db stored.db").ok();
    dir.pipe("reconcile - --db stored.db", "").ok();
    dir.sh("mv stored.db assess.db").ok();
    let mut backup = Background::start(dir.assess_command("backup copy.db"));
    let pid = backup.pid().as_raw_nonzero().to_string();
    eventually("it wants the notes", || crate::background::has_open(&pid, "assess.db.lost"));
    dir.sh("rm assess.db.lost/*").ok();
    drop(notes);
    assert!(backup.finish().success());
    assert_eq!(lost(&dir, "copy.db"), 12);
}
