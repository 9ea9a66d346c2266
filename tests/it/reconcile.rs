//! `assess reconcile`: comparing, and what one tick does.

use serde_json::{Value, json};

use crate::samples::{HOUR, NOW, START, diverging, lines, met, pull, with, worker};
use crate::support::Dir;

/// What a user sees of one binding: the tick, then `show`.
fn story(policy: &str, binding: Value) -> String {
    let dir = Dir::with_policy(policy);
    dir.pipe(&format!("reconcile - --now {NOW}"), binding.to_string()).ok().stdout
        + "\n"
        + &dir.assess("show ENG-1").ok().stdout
}

#[test]
fn one_parked_worker_diverges_on_four_stock_predicates() {
    // It has no pull, since `hasLiveWakeSource` takes any open one for a live source.
    insta::assert_snapshot!(story("legacy.stock = ['*']", with(met("ENG-1", pull(7)), json!({"pulls": []}))));
}

#[test]
fn a_pull_that_the_project_approved_is_met_while_the_old_gate_says_unmet() {
    let policy = "legacy.stock = ['approvals.gate']\ngate.decide = [{ name = 'Schema', paths = ['db/**'], decide = 'project' }]";
    let approvals =
        json!({"approvals": [{"pull": 7, "by": "project", "verdict": "approved", "sha": "head"}]});
    insta::assert_snapshot!(story(
        policy,
        with(met("ENG-1", with(pull(7), json!({"files": ["db/schema.sql"]}))), approvals)
    ));
}

#[test]
fn the_approval_page_says_not_observed_yet_on_a_met_gate() {
    insta::assert_snapshot!(story(
        "legacy.stock = ['approvals.gate', 'approvals.pageRefusal']",
        met("ENG-1", pull(7))
    ));
}

#[test]
fn the_other_stock_predicates_have_their_own_flaws() {
    let dir = Dir::with_policy("legacy.stock = ['*']\nliveness.stuck_after.build = '1h'");
    dir.tick([
        json!({"id": "ending", "ending": true, "phase": "build", "created_at": START}),
        json!({"id": "flag", "wait": {"on": "the vendor", "no_wake_source": false}}),
        json!({"id": "root", "scope": {"writes": ["**/*.py"]}, "changes": ["main.py"]}),
        json!({"id": "built", "scope": {"writes": [], "build_outputs": ["bin/"]}, "changes": [{"path": "bin/app", "ignored": true}]}),
        json!({"id": "unknown", "scope": {"writes": []}, "pulls": [{}]}),
    ]);
    assert_eq!(
        dir.rows(),
        [
            "built writes.noBuildOutputs breach pass looser 1",
            "ending stuckDue true false changed 1",
            "flag noWakeSource source-or-no-wait stalled changed 1",
            "root allowedPaths.fnmatch breach pass looser 1",
        ]
    );
}

#[test]
#[rustfmt::skip]
fn each_comparison_has_one_outcome() {
    let policy = "legacy.stock = ['runningWorkerReason']\nsurfaces.gone = { answer = 'worker', retired = true }\n\
                  surfaces.busy = { answer = 'worker', means = { true = ['running'], false = ['none'], 'On Break' = ['parked'] } }";
    let draft = json!({"pulls": [with(pull(7), json!({"mergeable": "CONFLICTING"})), with(pull(8), json!({"isDraft": true}))]});
    for (changes, legacy, expected) in [
        (json!({}), json!({"gate": true}), "agreed"),
        (json!({}), json!({"Gate": " MET:looks-fine"}), "agreed"),
        (json!({}), json!({"gate": "Unmet:No-Review"}), "gate unmet:no-review met looser"),
        (json!({}), json!({"gate": 1, "liveness.stuck": 0}), "agreed"),
        (json!({}), json!({"gate": false}), "gate unmet met looser"),
        (json!({}), json!({"gate": "maybe"}), "gate maybe met looser"),
        (json!({}), json!({"gate": "unmet: not today, thanks"}), "gate unmet:#"),
        (draft, json!({"gate": true}), "gate met unmet:draft stricter"),
        (json!({"pulls": [{}]}), json!({"gate": true}), "undecided"),
        (json!({"pulls": [{}]}), json!({"gate": "error:timeout"}), "gate error:timeout unknown error"),
        (json!({"pulls": []}), json!({"gate": false, "gate.decision": "none", "boundary": true}), "skipped"),
        (json!({"pulls": []}), json!({"gate": true}), "gate met none stricter"),
        (json!({"pulls": []}), json!({"gate": "error"}), "gate error none error"),
        (json!({}), json!({"boundary": false}), "boundary breach none looser"),
        (json!({}), json!({"gate.decision": "project"}), "gate.decision project none looser"),
        (json!({"pulls": []}), json!({"gate.decision": "user"}), "gate.decision user none looser"),
        (json!({}), json!({"gate.decision": "none"}), "agreed"),
        (json!({"pulls": [with(pull(7), json!({"owner_review": true}))]}), json!({"gate.decision": "none"}), "gate.decision none user stricter"),
        (json!({}), json!({"gate.ready": true}), "undecided"),
        (json!({}), json!({"gate": "N/A", "worker": "n/a"}), "skipped"),
        (json!({"legacy_again": {"gate": true}}), json!({"gate": false}), "undecided"),
        (json!({"legacy_again": {"gate": false}}), json!({"gate": true}), "undecided"),
        (json!({"legacy_again": {"GATE": "unmet:other"}}), json!({"gate": false}), "gate unmet met looser"),
        (json!({}), json!({"gate": null, "worker": "", "gone": true}), "skipped"),
        (json!({"spec_hash": 1}), json!({"gate.ready": true}), "gate.ready true false stricter"),
        (json!({"scope": {"writes": []}}), json!({"boundary": true}), "boundary pass breach:outside_scope stricter"),
        (json!({}), json!({"busy": false}), "busy false parked changed"),
        (json!({}), json!({"busy": "on break"}), "agreed"),
        (json!({}), json!({"workerInFlight": true}), "workerInFlight in-flight parked changed"),
    ] {
        let dir = Dir::with_policy(&policy.replace("['runningWorkerReason']", "[]"));
        let summary = dir.tick([with(with(met("T", pull(7)), changes), json!({"legacy": legacy}))]);
        let outcome = ["agreed", "undecided", "skipped"].into_iter().find(|outcome| summary[outcome] != 0).unwrap_or("");
        let found = dir.rows().pop().map_or(outcome.to_owned(), |row| row[2..].to_owned());
        assert!(found.starts_with(expected), "{legacy}: {found}");
    }
    let dir = Dir::with_policy(policy);
    dir.tick([json!({"id": "T", "legacy": {"runningWorkerReason": true}})]);
    assert_eq!(dir.rows(), ["T runningWorkerReason mid-turn none changed 1"], "the host's answer comes before the computed one");
}

#[test]
fn githubs_verdict_is_compared_with_the_gate_only_under_from_gh() {
    let dir = Dir::new();
    let said = |number, status: &str, draft: bool| {
        with(pull(number), json!({"mergeStateStatus": status, "isDraft": draft}))
    };
    let pulls = [
        said(1, "BEHIND", false),
        said(2, "CLEAN", true),
        said(3, "UNSTABLE", false),
        said(4, "UNKNOWN", false),
    ];
    assert_eq!(dir.tick([met("T", pulls[0].clone())])["diverged"], 0);
    let summary = dir.pipe("reconcile - --from gh --json", json!(pulls).to_string()).ok().json();
    assert_eq!(
        (&summary["agreed"], &summary["undecided"], dir.rows()),
        (&json!(2), &json!(1), vec!["#1 mergeStateStatus unmet met looser 1".to_owned()])
    );
}

#[test]
fn seeing_a_divergence_again_raises_its_count_and_adds_no_row() {
    let dir = Dir::new();
    assert_eq!(dir.tick([diverging("A", START), diverging("A", START + 1)])["new_divergences"], 1);
    assert_eq!(
        dir.tick([with(diverging("A", START + HOUR), json!({"phase": "later"}))])["new_divergences"],
        0
    );
    assert_eq!(dir.rows(), ["A worker running finished changed 3"]);
    let row = &dir.assess("divergences --json").json()[0];
    assert_eq!(
        [&row["first_seen"], &row["last_seen"], &row["inputs"]["phase"]],
        ["2026-06-01T00:00:00Z", "2026-06-01T01:00:00Z", "later"]
    );
}

#[test]
fn an_outdated_observation_counts_for_nothing_but_an_unseen_class_is_logged_once() {
    let (dir, history) = (Dir::new(), [diverging("A", START), worker("A", START + HOUR, "failed", "failed")]);
    dir.tick(history.clone());
    let again =
        dir.pipe("reconcile - --json", lines(history)).ok().says("every observation is outdated").json();
    assert_eq!([&again["outdated"], &again["agreed"], &again["diverged"]], [2, 0, 0]);
    for _ in 0..2 {
        dir.tick([
            worker("A", START + 1, "stopped", "running"),
            worker("A", START + 2, "stopped", "running"),
        ]);
    }
    assert_eq!(dir.rows(), ["A worker running finished changed 1", "A worker running stopped changed 1"]);
    assert_eq!(dir.assess("show A --json").json()["worker"]["state"], "failed");
}

#[test]
fn a_bad_line_is_rejected_with_its_place_and_the_rest_is_stored() {
    let dir = Dir::new();
    let bad = [
        r#"{"id": "B", "workers": [{"started_at": "yesterday"}]}"#,
        r#"{"id": "C", "scope": {"write": []}}"#,
        r#"{"id": "D", "scope": {"role": "nobody"}}"#,
        r#"{"id": "E", "scope": []}"#,
        r#"{"id": "F", "observed_at": "2026-06-04T12:05:01Z"}"#,
        r#"{"id": "G", "pulls": [{"number": 7,"#,
        r#"{"id": "H", "changes": [{"ignored": true}]}"#,
        r#"{"id": "J", "approvals": [{"pull": 7, "by": "user", "verdict": "rejected"}]}"#,
        r#"{"id": "K", "created_at": 20260604}"#,
        &json!({"id": "L", "scope": {"writes": vec!["a"; 2001]}}).to_string(),
        "npm warn: something",
        &format!(r#"{{"id": "I", "deep": {}{}}}"#, "[".repeat(100_000), "]".repeat(100_000)),
    ];
    dir.write(
        "fleet.jsonl",
        format!("{}\n{}\n{}\n", diverging("A", START), bad.join("\n"), diverging("Z", START)),
    );
    let ran = dir.assess(&format!("reconcile fleet.jsonl --now {NOW}")).exits(2);
    insta::assert_snapshot!(ran.stdout + &ran.stderr);
    assert_eq!(dir.rows().len(), 2);
}

#[test]
fn exit_zero_holds_whatever_fails_and_the_host_can_finish_writing() {
    for (setup, options) in
        [("echo x > assess.toml", ""), ("echo garbage-garbage > assess.db", ""), ("true", "--no-such-option")]
    {
        for command in ["reconcile -", "record"] {
            let dir = Dir::new();
            let host = "yes '{\"id\": 1, \"binding\": 1, \"surface\": 1, \"old\": 1, \"new\": 1}' | head -n 5000; echo host $? >&2";
            let ran = dir
                .sh(&format!("{setup}; ({host}) | assess {command} --exit-zero {options}"))
                .ok()
                .says("host 0");
            assert!(ran.stderr.contains("shadow assessment failed") || !options.is_empty(), "{}", ran.stderr);
        }
    }
}

#[test]
fn a_tick_says_when_it_compared_nothing_and_names_unknown_surfaces_once() {
    let (dir, input) = (Dir::new(), lines((0..3).map(|id| json!({"id": id, "legacy": {"isBusy": true}}))));
    let ran = dir.pipe("reconcile -", input.clone()).ok().says("nothing was compared; give legacy answers");
    assert_eq!(ran.stderr.matches("isBusy").count(), 1);
    let quiet = dir.pipe("reconcile - --quiet", input).ok();
    assert_eq!(quiet.stdout + &quiet.stderr, "");
}

#[test]
fn a_stock_predicates_words_can_be_given_other_meanings() {
    let dir = Dir::with_policy(
        "legacy.stock = ['workerInFlight']\nsurfaces.workerInFlight.means.in-flight = ['parked']",
    );
    assert_eq!(dir.tick([met("A", pull(7))])["agreed"], 1);
}

#[test]
fn a_fault_in_free_text_does_not_reject_its_binding() {
    let dir = Dir::with_policy("boundary.layers.atlas = []");
    let binding = r#"{"id": 1, "title": "[Atlas] cut \ud83d", "wait": {"on": "\ud83d"}, "changes": ["a"]}"#;
    let assessment = dir.pipe("eval -", binding).ok().json();
    assert_eq!([&assessment["liveness"]["state"], &assessment["boundary"]["state"]], ["stalled", "breach"]);
}
