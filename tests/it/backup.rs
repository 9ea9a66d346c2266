//! `assess backup`: one file that has all of a log's evidence, and counts once beside the log.

use crate::loss_notes::lost;
use crate::readiness::{POLICY, clean_run};
use crate::support::Dir;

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
    dir.assess("backup other.db-journal").exits(2).says("a part of a log");
    assert!(!dir.path("other.db-journal").exists());
}

#[test]
fn a_later_backup_is_not_replaced_by_an_earlier_one_with_the_same_last_write() {
    let dir = noted();
    dir.sh("assess backup monday.db; touch assess.db.lost/reconcile-500-b; assess backup tuesday.db").ok();
    dir.assess("backup tuesday.db --db monday.db").exits(2).says("left untouched");
    assert_eq!(lost(&dir, "tuesday.db"), 512);
}

#[test]
fn a_backup_that_is_written_to_neither_hides_nor_doubles_the_logs_losses() {
    let dir = noted();
    dir.sh("assess backup team.db; touch assess.db.lost/reconcile-500-b").ok();
    dir.assess("waiver add --surface gate --when label=wip --reason draft --db team.db").ok();
    assert_eq!(lost(&dir, "team.db --db assess.db"), 512);
    dir.tick([]);
    assert_eq!(lost(&dir, "team.db --db assess.db"), 512);
}

#[test]
fn a_note_counts_once_beside_an_old_backup_and_if_a_writer_was_killed_before_removing_it() {
    let dir = noted();
    dir.sh("touch -d '2 days ago' assess.db.lost/*; cp -a assess.db.lost kept; assess backup old.db").ok();
    dir.tick([]);
    dir.sh("cp -a kept/* assess.db.lost").ok();
    for _ in 0..3 {
        assert_eq!(lost(&dir, "assess.db --db old.db"), 12);
        dir.tick([]);
    }
    assert_eq!(dir.number("SELECT sum(count) FROM losses"), 12);
}

#[test]
fn a_note_beside_the_log_counts_whatever_a_backup_has_done_with_later_notes_of_its_own() {
    let dir = noted();
    dir.assess("backup team.db").ok();
    dir.sh("mkdir team.db.lost; touch -d '26 hours ago' assess.db.lost/reconcile-500-b").ok();
    dir.sh("touch -d '25 hours ago' team.db.lost/reconcile-1-c").ok();
    for _ in 0..2 {
        dir.pipe("reconcile - --db team.db", "").ok();
        assert_eq!(lost(&dir, "team.db --db assess.db"), 513);
    }
}
