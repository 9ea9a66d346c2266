use serde_json::{Value, json};

use super::{GitHub, check, checked, pull, review};
use crate::assessment::words;
use crate::samples::with;
use crate::support::{BIN, Dir, eventually, run};

const TICK: &str = "reconcile --github acme/shop --json";

fn pulls(count: u64) -> Vec<Value> {
    (1..=count).map(|number| pull(number, json!({}))).collect()
}

/// What each pull lacks.
fn lacking(github: &GitHub) -> Vec<String> {
    let lines = github.assess("eval --github acme/shop").ok().stdout;
    let missing = |line| words(&serde_json::from_str::<Value>(line).unwrap()["gate"]["pulls"][0]["missing"]);
    lines.lines().map(missing).collect()
}

/// Only the last item of each list is in its way.
fn large_pull(number: u64, size: usize) -> Value {
    let list = |item: &dyn Fn(usize, bool) -> Value| {
        (1..=size).map(|place| item(place, place == size)).collect::<Vec<_>>()
    };
    let checks = list(&|place, is_last| {
        check(&format!("job {place}"), if is_last { "FAILURE" } else { "SUCCESS" }, "push")
    });
    let lists = json!({
        "changedFiles": size,
        "files": list(&|place, is_last| json!({"path": format!("{}/{place}", if is_last { "db" } else { "src" }), "changeType": "ADDED"})),
        "reviews": list(&|place, is_last| review(&format!("r{place}"), if is_last { "CHANGES_REQUESTED" } else { "APPROVED" }, true)),
        "reviewThreads": list(&|_, is_last| json!({"isResolved": !is_last})),
        "labels": list(&|place, is_last| json!({"name": if is_last { "wip".to_owned() } else { place.to_string() }})),
    });
    pull(number, with(lists, checked(checks)))
}

const POLICY: &str = "gate = { resolve_threads = true, blocking_labels = ['wip'], decide = [{ paths = ['db'], decide = 'project' }] }";
const ALL_FIVE: &str = "checks_failed changes_requested label_blocked project_approval_missing threads_open";

#[test]
fn every_open_pull_is_compared_with_githubs_verdict() {
    let mut all = pulls(250);
    all[249] = pull(250, json!({"mergeStateStatus": "BLOCKED"}));
    all.push(pull(251, json!({"state": "MERGED"})));
    let Some(github) = GitHub::new(json!({"pulls": all})) else { return };
    let summary = github.assess(&format!("{TICK} --github Acme/Shop")).ok().json();
    assert_eq!([&summary["bindings"], &summary["agreed"]], [250, 249]);
    assert_eq!(github.dir.rows(), ["acme/shop#250 mergeStateStatus unmet met looser 1"]);
    assert_eq!(github.requests(), 10);
}

#[test]
fn every_list_is_followed_to_its_end() {
    let mut moved = large_pull(3, 101);
    moved["later"] = json!({"headRefOid": "newer"});
    let Some(github) = GitHub::new(json!({"pulls": [large_pull(1, 300), large_pull(2, 100), moved]})) else {
        return;
    };
    github.dir.write("assess.toml", POLICY);
    let cut_short = "owner_approval_missing checks_unknown reviews_unknown labels_unknown threads_unknown";
    assert_eq!(lacking(&github), [ALL_FIVE, ALL_FIVE, cut_short]);
}

#[test]
fn it_gets_what_gh_pr_list_cannot_give() {
    let later = json!({"startedAt": "2026-06-04T13:00:00Z"});
    let renamed = json!({"files": [{"path": "src/a.sql", "changeType": "RENAMED"}]});
    let status = json!({"__typename": "StatusContext", "context": "ci", "state": "PENDING", "createdAt": "2026-06-04T13:00:00Z"});
    let uncomputed = json!({"mergeable": "UNKNOWN", "mergeStateStatus": "UNKNOWN"});
    let cases = [
        (json!({"reviews": [review("a", "APPROVED", false)]}), "review_missing"),
        (checked([check("t", "FAILURE", "push"), with(check("t", "SUCCESS", "push"), later.clone())]), ""),
        (
            checked([check("t", "FAILURE", "push"), with(check("t", "SUCCESS", "pull_request"), later)]),
            "checks_failed",
        ),
        (renamed.clone(), "project_approval_missing"),
        (renamed, "owner_approval_missing"),
        (checked([status]), "checks_pending"),
        (json!({"commits": [{"commit": {"oid": "head"}}]}), "checks_unknown"),
        (with(uncomputed.clone(), json!({"later": {"mergeable": "CONFLICTING"}})), "conflict"),
        (
            with(uncomputed.clone(), json!({"later": {"mergeable": "MERGEABLE", "headRefOid": "newer"}})),
            "mergeability_unknown",
        ),
        (uncomputed, "mergeability_unknown"),
    ];
    let all: Vec<_> =
        cases.iter().zip(1..).map(|((changes, _), number)| pull(number, changes.clone())).collect();
    let rest = json!({"/repos/acme/shop/pulls/4/files": {"body": [{"filename": "src/a.sql", "previous_filename": "db/a.sql"}]}});
    let Some(github) = GitHub::new(json!({"pulls": all, "rest": rest})) else { return };
    github.dir.write("assess.toml", POLICY);
    assert_eq!(lacking(&github), cases.map(|(_, expected)| expected));
    assert_eq!(
        github.requests(),
        4,
        "one page, two lists of files, and one more question about mergeability"
    );
}

#[test]
fn a_timeout_makes_it_ask_for_smaller_pages() {
    let all = [pulls(12), vec![large_pull(13, 101)]].concat();
    let Some(github) = GitHub::new(json!({})) else { return };
    github.dir.write("assess.toml", POLICY);
    let apology = json!({"data": null, "errors": [{"message": "Something went wrong while executing your query. This may be the result of a timeout"}]});
    for timeout in [json!({"status": 502, "body": "<html>"}), json!({"status": 200, "body": apology})] {
        github.set(json!({"pulls": all, "maxNodes": 300, "timeout": timeout}));
        assert_eq!(lacking(&github), [vec![""; 12], vec![ALL_FIVE]].concat());
    }
    github.set(json!({"pulls": all, "maxNodes": 0, "timeout": {"status": 504, "body": ""}}));
    github.assess(TICK).exits(2).says("GitHub timed out");
}

#[test]
fn a_rate_limit_stops_it_with_the_time_of_the_reset_and_stores_nothing() {
    let headers = json!({"x-ratelimit-remaining": "0", "x-ratelimit-reset": "4102444800"});
    for (status, body) in [
        (200, json!({"errors": [{"type": "RATE_LIMITED", "message": "API rate limit exceeded"}]})),
        (403, json!({"message": "API rate limit exceeded"})),
    ] {
        let refusal = json!({"status": status, "headers": headers, "body": body});
        let Some(github) = GitHub::new(json!({"pulls": pulls(30), "refuseAfter": 1, "refusal": refusal}))
        else {
            return;
        };
        github.assess(&format!("{TICK} --github acme/other")).exits(2).says("it resets at 2100-01-01");
        assert_eq!((github.requests(), github.dir.path("assess.db").exists()), (2, false));
    }
}

#[test]
fn a_sidecar_asks_at_each_tick_but_not_past_a_rate_limit() {
    let refusal = json!({"status": 429, "headers": {"retry-after": "3600"}, "body": {}});
    let Some(github) = GitHub::new(json!({"pulls": pulls(1), "refuseAfter": 2, "refusal": refusal})) else {
        return;
    };
    let file = |name| std::fs::File::create(github.dir.path(name)).unwrap();
    let mut sidecar = github
        .command(&format!("{TICK} --every 10ms"))
        .stdout(file("out"))
        .stderr(file("err"))
        .spawn()
        .unwrap();
    eventually("three ticks have failed", || github.dir.read("err").matches("rate limit").count() >= 3);
    sidecar.kill().unwrap();
    sidecar.wait().unwrap();
    assert_eq!((github.dir.read("out").lines().count(), github.requests()), (2, 3));
}

#[test]
fn an_answer_with_errors_beside_its_data_is_not_stored() {
    let Some(github) = GitHub::new(json!({"pulls": pulls(2), "forbidden": "files"})) else { return };
    github.assess(TICK).exits(2).says("acme/shop: GitHub's answer is not whole: Resource not accessible");
    assert!(!github.dir.path("assess.db").exists());

    github.set(json!({"pulls": pulls(2)}));
    let ran = github.assess("reconcile --github acme/timeout --github acme/shop --json").exits(2);
    assert_eq!(ran.says("acme/timeout: GitHub shows no such repository").json()["agreed"], 2);
}

#[test]
fn without_a_login_it_says_what_to_do() {
    let refusal = json!({"status": 401, "body": {"message": "Bad credentials"}});
    let Some(github) = GitHub::new(json!({"refuseAfter": 0, "refusal": refusal})) else { return };
    for arguments in [TICK, "init --github acme/shop"] {
        github.assess(arguments).exits(2).says("run `gh auth login`");
        let mut command = github.command(arguments);
        command.env_remove("GH_TOKEN").env_remove("GH_ENTERPRISE_TOKEN");
        run(command, "").exits(2).says("run `gh auth login`");
    }
    assert!(!github.dir.path("assess.toml").exists());
}

#[test]
fn without_gh_or_a_repository_it_says_what_to_do() {
    let dir = Dir::new();
    let without_gh = |arguments: &str| dir.sh(&format!("PATH=/nowhere {BIN} {arguments}")).exits(2);
    without_gh(TICK).says("gh is not installed");
    without_gh("reconcile --github shop").says("is not OWNER/REPO");
}
