//! A rollback never leaves an SQLite database with the side files of another moment.

use rusqlite::Connection;
use rusqlite::config::DbConfig;

use super::{Job, paths};
use crate::support::Dir;

/// Adds rows of 100 KB. With `stay_in_wal`, it ends as a killed program does.
fn add_rows(dir: &Dir, rows: usize, stay_in_wal: bool) -> Connection {
    let database = Connection::open(dir.path("dev.db")).unwrap();
    database.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, stay_in_wal).unwrap();
    database.execute_batch("PRAGMA journal_mode = WAL; CREATE TABLE IF NOT EXISTS rows (data)").unwrap();
    for _ in 0..rows {
        database.execute("INSERT INTO rows VALUES (randomblob(100000))", []).unwrap();
    }
    database
}

/// A job whose database has so many rows in its file and in its WAL, with room to copy ten.
fn job(in_file: usize, in_wal: usize, scope: &str) -> Job {
    let job = Job::new("echo 'dev.db*' >>.git/info/exclude", "--read-only");
    add_rows(&job.dir, in_file, false);
    if in_wal > 0 {
        add_rows(&job.dir, in_wal, true);
    }
    job.sh(&format!("ASSESS_KEEP_IGNORED_MB=1 assess boundary snapshot {scope} --out $ASIDE/before"));
    job
}

fn rows(dir: &Dir) -> usize {
    let database = Connection::open(dir.path("dev.db")).unwrap();
    assert_eq!(database.query_row("PRAGMA integrity_check", [], |row| row.get(0)), Ok("ok".to_owned()));
    database.query_row("SELECT count(*) FROM rows", [], |row| row.get(0)).unwrap()
}

#[test]
fn it_goes_back_with_its_wal_or_not_at_all() {
    for (in_file, in_wal, scope, leaves_a_wal, expected) in [
        (1, 2, "--read-only", true, 3),
        (1, 0, "--read-only", true, 1),
        (20, 2, "--read-only", true, 27),
        (1, 20, "--read-only", true, 26),
        (1, 20, "--read-only", false, 25),
        (1, 2, "--writes dev.db", true, 8),
        (1, 0, "--read-only --new-ignored", true, 6),
    ] {
        let job = job(in_file, in_wal, scope);
        add_rows(&job.dir, 4, false);
        if leaves_a_wal {
            add_rows(&job.dir, 1, true);
        }
        job.roll_back();
        assert_eq!(rows(&job.dir), expected, "{in_file} {in_wal} {scope} {leaves_a_wal}");
    }
}

#[test]
fn one_that_was_deleted_comes_back_whole_or_not_at_all() {
    for (in_file, in_wal, removed, left) in [
        (1, 2, "dev.db*", "dev.db dev.db-shm dev.db-wal"),
        (1, 20, "dev.db*", ""),
        (20, 2, "dev.db*", ""),
        (1, 20, "dev.db", "dev.db-shm dev.db-wal"),
    ] {
        let job = job(in_file, in_wal, "--read-only");
        add_rows(&job.dir, 1, true);
        job.sh(&format!("rm {removed}"));
        job.roll_back();
        assert_eq!(job.sh("ls | grep ^dev.db | xargs").trim(), left, "{in_file} {in_wal} {removed}");
    }
}

#[test]
fn a_link_to_an_open_one_and_a_finished_journal_hold_nothing_back() {
    let job = job(1, 0, "--read-only --new-ignored");
    let server = add_rows(&job.dir, 1, false);
    job.sh("ln -sf dev.db a.txt");
    assert_eq!(job.roll_back()["reverted"][0], "a.txt");
    server.execute_batch("PRAGMA journal_mode = PERSIST; DELETE FROM rows").unwrap();
    drop(server);
    job.roll_back();
    assert_eq!(rows(&job.dir), 1);
}

#[test]
fn it_waits_until_no_program_has_it_open() {
    let job = job(1, 0, "--read-only");
    let server = add_rows(&job.dir, 2, false);
    assert_eq!(
        job.roll_back()["not_restored_because"]["dev.db-wal"],
        "another program has the database open"
    );
    drop(server);
    assert_eq!(rows(&job.dir), 3);
    job.roll_back();
    assert_eq!(rows(&job.dir), 1);
}

#[test]
fn one_that_was_moved_while_open_stays_where_it_is_written() {
    let job = job(1, 0, "--read-only");
    let server = add_rows(&job.dir, 1, false);
    job.sh("mkdir moved; mv dev.db* moved");
    assert_eq!(paths(&job.roll_back()["not_restored"]), "moved/dev.db moved/dev.db-shm moved/dev.db-wal");
    drop(server);
    assert_eq!(rows(&job.dir), 1);
}

#[test]
fn a_file_that_is_only_named_like_a_side_file_goes_back_alone() {
    let job = Job::new(
        "echo 'travel*' >>.git/info/exclude; echo old | tee travel >travel-journal",
        "--writes travel",
    );
    job.sh("echo job | tee travel >travel-journal");
    job.roll_back();
    assert_eq!(job.sh("cat travel travel-journal"), "job\nold\n");
}
