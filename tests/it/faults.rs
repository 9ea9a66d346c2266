//! The sidecar, `record` and `Shadow`, each against each way in which the log can break.

use rustix::process::{Resource, Rlimit, Signal, prlimit};

use crate::background::Background;
use crate::samples::{lines, pair};
use crate::support::{Dir, eventually};

#[derive(Clone, Copy, PartialEq)]
enum Writer {
    Sidecar,
    Record,
    Shadow,
}

impl Writer {
    fn start(self, dir: &Dir) -> Background {
        dir.write("feed", "");
        match self {
            Self::Sidecar => Background::start(dir.assess_command("reconcile feed --every 20ms --quiet")),
            Self::Record => Background::start(dir.assess_command("record --quiet")),
            Self::Shadow => crate::shadow::start_host(dir),
        }
    }

    /// Gives it one divergence.
    fn feed(self, dir: &Dir, host: &mut Background, binding: &str) {
        match self {
            Self::Sidecar => {
                let staged = dir
                    .write("staged", format!(r#"{{"id": "{binding}", "legacy": {{"worker": "running"}}}}"#));
                std::fs::rename(staged, dir.path("feed")).unwrap();
            }
            Self::Record => host.send(&lines([pair(binding, 1, 2)])),
            Self::Shadow => host.send(&format!("{binding}\n")),
        }
    }
}

/// Breaks the log, and returns what mends it.
type Fault = for<'a> fn(&'a Dir, &Background) -> Box<dyn FnOnce() + 'a>;

fn drop_table<'a>(dir: &'a Dir, table: &str) -> Box<dyn FnOnce() + 'a> {
    let sql = "SELECT group_concat(sql, ';') FROM sqlite_schema WHERE tbl_name = ?";
    let definition: String = dir.db().query_row(sql, [table], |row| row.get(0)).unwrap();
    dir.db().execute_batch(&format!("DROP TABLE {table}")).unwrap();
    Box::new(move || dir.db().execute_batch(&format!("BEGIN IMMEDIATE; {definition}; COMMIT")).unwrap())
}

fn survives(fault: Fault) {
    std::thread::scope(|scope| {
        for writer in [Writer::Sidecar, Writer::Record, Writer::Shadow] {
            scope.spawn(move || {
                let dir = Dir::new();
                let logged = |binding: &str| {
                    dir.rows().iter().any(|row| row.starts_with(binding) && row.ends_with(" 1"))
                };
                let mut host = writer.start(&dir);
                writer.feed(&dir, &mut host, "before");
                eventually("it works, and has closed the log", || {
                    logged("before") && !dir.path("assess.db-wal").exists()
                });

                let mend = fault(&dir, &host);
                writer.feed(&dir, &mut host, "during");
                host.wait_until_it_says("shadow assessment failed");
                // Long enough for a flood of retries to show.
                std::thread::sleep(std::time::Duration::from_millis(1500));
                mend();
                eventually("what waited is stored, once", || logged("during"));
                writer.feed(&dir, &mut host, "after");
                eventually("work resumes", || logged("after"));

                if writer == Writer::Sidecar {
                    host.signal(Signal::TERM);
                }
                assert!(host.finish().success(), "{}", host.stderr());
                assert!(host.stderr().lines().count() <= 4, "{}", host.stderr());
                match writer {
                    Writer::Shadow => assert_eq!(host.stdout().matches("value 1\n").count(), 3),
                    _ => assert_eq!(host.stdout(), ""),
                }
            });
        }
    });
}

#[test]
fn every_writer_survives_a_dropped_assessments_table() {
    survives(|dir, _| drop_table(dir, "assessments"));
}

#[test]
fn every_writer_survives_a_dropped_divergence_table() {
    survives(|dir, _| drop_table(dir, "assessment_divergences"));
}

#[test]
fn every_writer_survives_another_processs_lock() {
    survives(|dir, _| {
        let lock = dir.db();
        lock.execute_batch("BEGIN EXCLUSIVE").unwrap();
        Box::new(move || drop(lock))
    });
}

#[test]
fn every_writer_survives_a_corrupt_file_and_leaves_it_alone() {
    survives(|dir, _| {
        let garbage = "not a database ".repeat(1000);
        dir.write("assess.db", &garbage);
        Box::new(move || {
            assert!(dir.read("assess.db") == garbage);
            std::fs::rename(dir.path("assess.db"), dir.path("corrupt.db")).unwrap();
        })
    });
}

/// A limit on the size of files stands in for a full disk, which only root could arrange.
#[test]
fn every_writer_survives_a_write_that_has_no_room() {
    survives(|_, host| {
        let (pid, normal) = (Some(host.pid()), rustix::process::getrlimit(Resource::Fsize));
        prlimit(pid, Resource::Fsize, Rlimit { current: Some(40_000), ..normal }).unwrap();
        Box::new(move || prlimit(pid, Resource::Fsize, normal).map(drop).unwrap())
    });
}
