//! The library's `Shadow`, in a host process of its own.

use std::io::BufRead;
use std::time::Duration;

use assess::Shadow;

use crate::background::Background;
use crate::support::{Dir, eventually, project};

/// Panics wherever the shadow touches it.
#[derive(Clone)]
struct Hostile;

impl serde::Serialize for Hostile {
    fn serialize<S: serde::Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
        panic!("in the comparison")
    }
}

/// For each line of input, observes a candidate of that kind and prints the value that came back.
#[test]
#[ignore = "the other tests run this as their host"]
fn host() {
    if std::env::var_os("SHADOW_HOST").is_none() {
        return;
    }
    // Many services end themselves on any panic.
    std::panic::set_hook(Box::new(|_| std::process::exit(99)));
    let shadow = Shadow::builder("assess.db").queue(100).timeout(Duration::from_millis(500)).start();
    for line in std::io::stdin().lock().lines() {
        let kind = line.unwrap();
        let value = shadow.observe(kind.clone(), "price", 1, move || match kind.as_str() {
            "panic" => panic!("in the candidate"),
            "hang" => loop {
                std::thread::park();
            },
            "flood" => Ok("x".repeat(5_000_000)),
            "hostile" => Err(Hostile),
            _ => Ok("2".to_owned()),
        });
        println!("value {value}");
    }
}

pub fn start_host(dir: &Dir) -> Background {
    let mut command = dir.command(std::env::current_exe().unwrap().to_str().unwrap());
    command.args(["shadow::host", "--exact", "--ignored", "--nocapture"]).env("SHADOW_HOST", "1");
    Background::start(command)
}

#[test]
fn a_candidate_that_panics_hangs_or_floods_never_reaches_the_host() {
    let dir = Dir::new();
    let mut host = start_host(&dir);
    host.send(&("hang\n".repeat(3) + &"panic\n".repeat(50) + "hostile\nflood\nfine\n"));
    eventually("all are logged", || dir.rows().len() == 5 && dir.rows()[2].ends_with(" 3"));
    assert!(host.finish().success());
    let rows = dir.rows();
    assert!(rows[0].starts_with("fine price 1 {") && rows[1].len() < 200, "{rows:?}");
    assert_eq!(
        rows[2..],
        [
            "hang price 1 error:timeout error 3",
            "hostile price 1 error:panic error 1",
            "panic price 1 error:panic error 50"
        ]
    );
    assert_eq!(host.stdout().matches("value 1\n").count(), 56);
    assert_eq!(
        host.stderr().lines().filter(|line| line.contains("shadow assessment failed")).count(),
        3,
        "{}",
        host.stderr()
    );
    assert_eq!(host.stderr().lines().count(), 3);
}

#[test]
fn a_full_queue_drops_and_the_drop_neither_hangs_nor_hides_what_was_lost() {
    let dir = Dir::new();
    let shadow = Shadow::builder(dir.path("assess.db")).queue(10).timeout(Duration::MAX).start();
    let (_release, blocked) = crossbeam_channel::bounded::<()>(0);
    for call in 0..100 {
        let blocked = blocked.clone();
        assert_eq!(shadow.observe("A", "price", call, move || blocked.recv().is_ok()), call);
    }
    assert!(shadow.lost() >= 88, "{}", shadow.lost());
    drop(shadow);
    eventually("the log knows", || {
        dir.assess("divergences").code == Some(0)
            && dir.number("SELECT coalesce(sum(count), 0) FROM losses") == 100
    });
}

#[test]
fn dropping_it_writes_what_is_left_under_its_policy() {
    let dir = Dir::new();
    let builder = Shadow::builder(dir.path("assess.db")).flush_timeout(Duration::from_secs(60));
    let shadow = builder.policy("surfaces.price.tolerance = 1".parse().unwrap()).version("v2").start();
    for order in 0..3000 {
        shadow.observe("A", "price", 10, move || 10 + order % 3);
    }
    drop(shadow);
    assert_eq!(dir.rows(), ["A price 10 12 changed 1000"]);
    assert_eq!(dir.number("SELECT count(*) FROM sightings WHERE value LIKE '% v2'"), 1);
}

#[test]
fn the_hosts_function_gets_each_failure_and_may_even_panic() {
    let (dir, (sender, failures)) = (Dir::new(), std::sync::mpsc::channel());
    let report = move |failure: &str| {
        sender.send(failure.to_owned()).unwrap();
        panic!("in the host's function");
    };
    let shadow = Shadow::builder(dir.path("assess.db")).on_failure(report).start();
    assert_eq!(shadow.observe("A", "price", 1, || Hostile), 1);
    assert_eq!(failures.recv().unwrap(), "price on A: panic");
    eventually("it is logged all the same", || dir.rows() == ["A price 1 error:panic error 1"]);
}

#[test]
fn an_experiment_has_tags_and_timings_and_nan_is_not_none() {
    let dir = Dir::new();
    let builder = Shadow::builder(dir.path("assess.db")).flush_timeout(Duration::from_secs(60));
    let shadow = builder.on_failure(|_| {}).start();
    for (binding, candidate) in [("nan", Some(f64::NAN)), ("infinity", Some(f64::INFINITY)), ("none", None)] {
        let old = shadow.experiment(binding, "mean").tag("Rows", 3).run(|| Some(f64::NAN), move || candidate);
        assert!(old.unwrap().is_nan());
    }
    assert_eq!(shadow.experiment("A", "mean").tag("not a key", 1).observe(1, || 1), 1);
    drop(shadow);
    assert_eq!(dir.rows(), ["infinity mean NaN Infinity changed 1", "none mean NaN null changed 1"]);
    assert_eq!(dir.assess("divergences --when tag.rows=3 --json").json().as_array().unwrap().len(), 2);
    let surface = &dir.assess("readiness --json").json()["surfaces"][0];
    assert!(surface["old_ms"].is_object() && surface["new_ms"].is_object(), "{surface}");
    assert_eq!(dir.number("SELECT sum(count) FROM losses"), 1);
}

#[test]
fn reconcile_logs_what_a_tick_would() {
    let read = |name| std::fs::read_to_string(project("fixtures").join(name)).unwrap();
    let (by_tick, by_shadow) =
        (Dir::with_policy(&read("assess.toml")), Dir::with_policy(&read("assess.toml")));
    by_tick.pipe("reconcile -", read("fleet.jsonl") + "{}").exits(2);
    let builder = Shadow::builder(by_shadow.path("assess.db")).flush_timeout(Duration::from_secs(60));
    let shadow = builder.policy(read("assess.toml").parse().unwrap()).on_failure(|_| {}).start();
    for (index, line) in read("fleet.jsonl").lines().chain(["{}"]).enumerate() {
        if index % 2 == 0 {
            shadow.reconcile(serde_json::from_str::<serde_json::Value>(line).unwrap());
        } else {
            shadow.reconcile(serde_json::from_str::<assess::Facts>(line).unwrap());
        }
    }
    drop(shadow);
    assert_eq!((by_shadow.rows().len(), by_shadow.rows()), (6, by_tick.rows()));
    for sql in ["SELECT sum(agreed) FROM tallies", "SELECT sum(count) FROM losses WHERE kind = 'reconcile'"] {
        assert_eq!(by_shadow.number(sql), by_tick.number(sql), "{sql}");
    }
}
