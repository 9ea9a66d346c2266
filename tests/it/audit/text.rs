//! What a person reads after a breach.

use super::Job;

#[test]
fn the_worst_comes_first_and_a_flood_hides_no_tracked_file() {
    let job = Job::keeping_nothing("echo secret >.env", "--read-only");
    for number in 0..10_000 {
        job.dir.write(format!("docs/{}/{number}", number % 50), "");
    }
    job.sh("rm .env src/main.rs; echo x | tee a.txt docs/guide.md >0-new");
    let said = job.run("--rollback").exits(1).stdout;
    let starts = [
        "breach",
        "  not restored .env: ",
        "  deleted: src/main.rs ",
        "  deleted: .env ",
        "  modified: a.txt ",
        "  modified: docs/guide.md ",
        "  10000 files in docs/, such as created: docs/0/0 ",
        "  created: 0-new ",
        "reverted 10001 files in docs/",
    ];
    assert!(said.lines().zip(starts).all(|(line, start)| line.starts_with(start)), "{said}");
    assert!((starts.len()..24).contains(&said.lines().count()), "{said}");
}

#[test]
fn a_run_names_a_changed_setting_that_it_rolled_back() {
    let job = Job::new("", "--read-only");
    let ran = job.dir.assess("run --enforce --read-only -- git config core.fsmonitor x");
    ran.exits(125).says("changed in .git/config: core.fsmonitor").says("reverted .git/config");
}
