//! The gate on GitHub's data as it really comes, and the settings that real gates need.

use serde_json::{Value, json};

use crate::assessment::{assessed, words};
use crate::samples::{HOUR, NOW, START, lines, pull, review, with};
use crate::support::Dir;

/// What a pull lacks, once these changes are made to one that is met.
#[track_caller]
pub fn lacks(policy: &str, changes: &Value) -> String {
    words(
        &assessed(policy, json!({"pulls": [with(pull(7), changes.clone())]}))["gate"]["pulls"][0]["missing"],
    )
}

/// A run of `test` from one minute to another.
fn run(conclusion: &str, from: u64, to: Option<u64>) -> Value {
    json!({"name": "test", "conclusion": conclusion, "startedAt": START + from * 60, "completedAt": to.map(|to| START + to * 60)})
}

#[test]
#[rustfmt::skip]
fn a_run_is_replaced_only_by_a_real_successor() {
    let from = |event: &str, run: Value| with(run, json!({"event": event}));
    let by = |app: &str, run: Value| with(run, json!({"checkSuite": {"app": {"slug": app}}}));
    let of_run = |number: u64, run: Value| with(run, json!({"detailsUrl": format!("https://github.com/a/b/actions/runs/{number}/job/9")}));
    let named = |name: &str, conclusion: &str| json!({"name": name, "conclusion": conclusion});
    let status = |state: &str, minute: u64| json!({"context": "ci", "state": state, "createdAt": START + minute * 60});
    for (policy, checks, expected) in [
        ("", json!([run("FAILURE", 0, Some(5)), run("SUCCESS", 1, Some(6))]), "checks_failed"),
        ("", json!([run("FAILURE", 0, Some(5)), run("SUCCESS", 5, Some(6))]), ""),
        ("", json!([run("FAILURE", 0, None), run("SUCCESS", 1, Some(6))]), ""),
        ("", json!([run("CANCELLED", 0, Some(5)), run("SUCCESS", 1, Some(6))]), ""),
        ("", json!([run("SUCCESS", 0, Some(5)), run("CANCELLED", 1, Some(2))]), "checks_failed"),
        ("", json!([from("push", run("FAILURE", 0, Some(1))), from("pull_request", run("SUCCESS", 2, Some(3)))]), "checks_failed"),
        ("", json!([of_run(1, run("FAILURE", 0, Some(1))), of_run(2, run("SUCCESS", 2, Some(3)))]), "checks_unknown"),
        ("", json!([of_run(1, run("FAILURE", 0, Some(1))), of_run(1, run("SUCCESS", 2, Some(3)))]), ""),
        ("", json!([of_run(1, run("FAILURE", 0, Some(1))), of_run(1, run("SUCCESS", 2, Some(3))), of_run(2, run("SUCCESS", 4, Some(5)))]), ""),
        ("", json!([of_run(1, run("SUCCESS", 0, Some(1))), of_run(1, run("FAILURE", 2, Some(3))), of_run(2, run("SUCCESS", 4, Some(5)))]), "checks_unknown"),
        ("", json!([of_run(1, run("FAILURE", 0, Some(1))), run("SUCCESS", 2, Some(3))]), "checks_unknown"),
        ("", json!([of_run(1, run("", 0, Some(1))), of_run(2, run("SUCCESS", 2, Some(3)))]), "checks_unknown"),
        ("", json!([with(run("FAILURE", 0, Some(1)), json!({"link": "/actions/runs/1"})), of_run(2, run("SUCCESS", 2, Some(3)))]), "checks_unknown"),
        ("", json!([of_run(1, run("CANCELLED", 0, Some(1))), of_run(2, run("SUCCESS", 2, Some(3)))]), ""),
        ("", json!([from("push", of_run(1, run("FAILURE", 0, Some(1)))), from("push", of_run(2, run("SUCCESS", 2, Some(3))))]), ""),
        ("", json!([by("a", run("CANCELLED", 0, Some(1))), by("b", run("SUCCESS", 2, Some(3)))]), "checks_failed"),
        ("", json!([run("FAILURE", 0, Some(1)), run("SKIPPED", 2, Some(2))]), "checks_failed"),
        ("", json!([run("", 0, None), run("SKIPPED", 2, Some(2))]), "checks_pending"),
        ("", json!([run("", 0, None), run("SUCCESS", 2, Some(3))]), "checks_pending"),
        ("", json!([status("SUCCESS", 1), status("PENDING", 0)]), ""),
        ("", json!([status("FAILURE", 1), status("SUCCESS", 0)]), "checks_failed"),
        ("", json!([with(run("SUCCESS", 0, None), json!({"status": "QUEUED"}))]), "checks_pending"),
        ("", json!([{"name": "test", "status": "COMPLETED"}]), "checks_unknown"),
        ("", json!([]), "checks_unknown"),
        ("", json!(null), "checks_unknown"),
        ("checks = 'required'", json!([]), ""),
        ("checks = 'required'", json!(null), ""),
        ("checks = 'required'", json!([named("a", "FAILURE")]), ""),
        ("checks = 'required'\nrequired_checks = ['b']", json!([named("a", "FAILURE"), named("b", "")]), "checks_pending"),
        ("checks = 'required'\nrequired_checks = ['b']", json!([]), "checks_pending"),
        ("checks = 'required'\nrequired_checks = ['b']", json!(null), "checks_unknown"),
        ("required_checks = ['lint (*)']", json!([named("lint (a)", "SUCCESS"), named("lint (b)", "SUCCESS")]), ""),
        ("required_checks = ['lint (*)']", json!([named("lint", "SUCCESS")]), "checks_pending"),
        ("checks = 'required'\nrequired_checks = ['lint (*)']", json!([named("lint (a)", "SUCCESS"), named("lint (b)", "FAILURE")]), "checks_failed"),
        ("ignored_checks = ['gate']", json!([named("gate", "")]), "checks_unknown"),
        ("ignored_checks = ['gate']", json!([named("gate", ""), named("test", "SUCCESS")]), ""),
        ("ignored_checks = ['cov/*']", json!([named("cov/a/b", "FAILURE"), named("test", "SUCCESS")]), ""),
        ("ignored_checks = ['cov/*']", json!([named("cov/a", "FAILURE")]), "checks_unknown"),
        ("ignored_checks = ['cov/*']", json!([named("cov/a", "SUCCESS")]), "checks_unknown"),
        ("checks = 'required'\nignored_checks = ['cov/*']", json!([named("cov/a", "FAILURE")]), ""),
        (r"ignored_checks = ['a\*', 'b?']", json!([named("a*", "FAILURE"), named("b?", "FAILURE"), named("test", "SUCCESS")]), ""),
        (r"ignored_checks = ['a\*', 'b?']", json!([named("ab", ""), named("bc", "FAILURE")]), "checks_failed checks_pending"),
    ] {
        assert_eq!(lacks(&format!("[gate]\n{policy}"), &json!({"statusCheckRollup": checks})), expected, "{policy} {checks}");
    }
}

#[test]
#[rustfmt::skip]
fn a_review_counts_by_its_commit_its_author_and_their_access() {
    let approval = |changes: Value| with(review("a", "APPROVED", 0), changes);
    let outsider = |login: &str, state: &str| with(review(login, state, 0), json!({"authorAssociation": "CONTRIBUTOR"}));
    let can_push = |review: Value, can: bool| with(review, json!({"authorCanPushToRepository": can}));
    let stranger = |login: &str, state: &str| with(review(login, state, 0), json!({"authorAssociation": "ABSENT"}));
    let stale = |review: Value| with(review, json!({"commit": "older"}));
    let (member, no_commit) = (review("m", "APPROVED", 0), approval(json!({"commit": {"oid": ""}})));
    for (policy, decision, reviews, expected) in [
        ("", "", json!([no_commit]), "reviews_unknown"),
        ("", "", json!([no_commit, member]), ""),
        ("min_approvals = 2", "", json!([no_commit]), "review_missing"),
        ("stale_approvals = 'keep'", "", json!([no_commit]), ""),
        ("", "", json!([approval(json!({"author": null}))]), "reviews_unknown"),
        ("", "", json!([member, {"state": "CHANGES_REQUESTED"}, approval(json!({"author": null}))]), "changes_requested"),
        ("", "", json!([member, {"author": "b"}]), "reviews_unknown"),
        ("", "", json!([member, review("b", "REQUEST_CHANGES", 0)]), "reviews_unknown"),
        ("", "", json!([member, review("b", "PENDING", 0)]), ""),
        ("", "", json!([can_push(outsider("a", "APPROVED"), true)]), ""),
        ("", "APPROVED", json!([can_push(approval(json!({"authorAssociation": "MEMBER"})), false)]), "review_missing"),
        ("", "", json!([outsider("a", "APPROVED")]), "review_missing"),
        ("", "APPROVED", json!([outsider("a", "APPROVED")]), ""),
        ("min_approvals = 2", "APPROVED", json!([outsider("a", "APPROVED"), outsider("b", "APPROVED")]), "review_missing"),
        ("min_approvals = 2", "APPROVED", json!([outsider("a", "APPROVED"), member]), "review_missing"),
        ("", "APPROVED", json!([stale(outsider("a", "APPROVED"))]), "review_missing"),
        ("", "APPROVED", json!([outsider("a", "APPROVED"), stale(member.clone())]), "reviews_unknown"),
        ("", "", json!([member, outsider("a", "CHANGES_REQUESTED")]), "reviews_unknown"),
        ("", "APPROVED", json!([member, outsider("a", "CHANGES_REQUESTED")]), ""),
        ("", "", json!([member, can_push(outsider("a", "CHANGES_REQUESTED"), false)]), ""),
        ("", "", json!([member, can_push(outsider("a", "CHANGES_REQUESTED"), true)]), "changes_requested"),
        ("", "", json!([stranger("a", "APPROVED")]), "reviews_unknown"),
        ("", "", json!([stranger("a", "APPROVED"), member]), ""),
        ("", "", json!([can_push(stranger("a", "APPROVED"), true)]), ""),
        ("", "", json!([stale(stranger("a", "APPROVED"))]), "review_missing"),
        ("", "APPROVED", json!([stranger("a", "APPROVED")]), ""),
        ("", "APPROVED", json!([stranger("a", "APPROVED"), stranger("b", "APPROVED")]), ""),
        ("", "APPROVED", json!([outsider("a", "APPROVED"), stale(stranger("b", "APPROVED"))]), "reviews_unknown"),
        ("", "APPROVED", json!([stranger("a", "APPROVED"), stale(outsider("b", "APPROVED"))]), "reviews_unknown"),
        ("", "APPROVED", json!([stranger("a", "APPROVED"), can_push(stale(member.clone()), false)]), ""),
        ("", "APPROVED", json!([member, stranger("a", "CHANGES_REQUESTED")]), "changes_requested"),
        ("min_approvals = 2", "APPROVED", json!([stranger("a", "APPROVED"), member]), "reviews_unknown"),
        ("min_approvals = 2", "APPROVED", json!([stranger("a", "APPROVED"), outsider("b", "APPROVED")]), "reviews_unknown"),
        ("min_approvals = 2\ntrusted_reviewers = ['a']", "APPROVED", json!([stranger("a", "APPROVED"), outsider("b", "APPROVED")]), "reviews_unknown"),
        ("trusted_reviewers = ['a']", "", json!([stranger("a", "APPROVED")]), ""),
        ("min_approvals = 0", "", json!([]), ""),
        ("min_approvals = 0", "", json!(null), "reviews_unknown"),
        ("reviewers = 'anyone'", "", json!([stranger("a", "APPROVED")]), ""),
        ("reviewers = 'anyone'", "", json!([can_push(outsider("a", "APPROVED"), false)]), ""),
        ("reviewers = 'anyone'", "", json!([outsider("author", "APPROVED")]), "review_missing"),
    ] {
        let changes = json!({"reviews": reviews, "reviewDecision": decision});
        assert_eq!(lacks(&format!("[gate]\n{policy}"), &changes), expected, "{policy} {changes}");
    }
}

#[test]
fn a_pull_that_may_hide_a_change_to_the_policy_is_unknown_until_the_user_approves() {
    let dir = Dir::with_policy("gate.owners = ['boss']");
    let of_the_user = json!({"reviews": [review("boss", "APPROVED", 0)]});
    for (changes, advice) in [
        (json!({"files": null}), "`files` was not given"),
        (json!({"changedFiles": 2}), "cut short"),
        (json!({"files": [{"path": "a", "changeType": "RENAMED"}]}), "previousPath"),
        (json!({"files": [{"path": "a", "additions": 1}]}), "changeType"),
        (json!({"files": [{"path": "a", "changeType": "R100"}]}), "changeType"),
    ] {
        let eval = |more: Value| {
            let binding = json!({"id": "T", "pulls": [with(with(pull(7), changes.clone()), more)]});
            let answer = dir.pipe("eval - --explain", lines([binding])).ok().json();
            let judged = &answer["gate"]["pulls"][0];
            assert!(judged["owner_review_because"].as_str().unwrap().contains(advice), "{judged}");
            assert_eq!(
                json!([judged["decision_unknown"], answer["surfaces"]["gate.decision"]]),
                json!([true, null])
            );
            json!([words(&judged["missing"]), judged["approved_by"], answer["liveness"]["state"]])
        };
        assert_eq!(eval(json!({})), json!(["files_unknown", null, "unknown"]));
        assert_eq!(eval(of_the_user.clone()), json!(["", "user", "quiet"]));
        // Whatever its files are, it waits for a reviewer.
        assert_eq!(eval(json!({"reviews": []})), json!(["review_missing files_unknown", null, "live"]));
    }
}

#[test]
fn a_full_first_page_from_rest_is_cut_short() {
    let review = |place| json!({"user": {"login": format!("r{place}")}, "author_association": "MEMBER", "state": "APPROVED", "commit_id": "head"});
    let reviews = |count| json!({"reviews": (0..count).map(review).collect::<Vec<_>>()});
    let files = |key: &str| json!({"files": (0..30).map(|place| json!({key: format!("f{place}")})).collect::<Vec<_>>()});
    for (changes, expected) in [
        (reviews(29), ""),
        (reviews(30), "reviews_unknown"),
        (reviews(31), ""),
        (files("filename"), "files_unknown"),
        (with(files("filename"), json!({"changed_files": 30})), ""),
        (files("path"), ""),
    ] {
        assert_eq!(lacks("", &changes), expected, "{changes}");
        // The log stores them in the shape of `gh`.
        let facts: assess::Facts =
            serde_json::from_value(json!({"pulls": [with(pull(7), changes)]})).unwrap();
        assert_eq!(words(&assessed("", json!(facts))["gate"]["pulls"][0]["missing"]), expected);
    }
}

#[test]
#[rustfmt::skip]
fn an_order_that_cannot_be_known_is_unknown_where_it_would_decide() {
    let (timed, untimed) = (|state: &str| review("a", state, 0), |state: &str| with(review("a", state, 0), json!({"submittedAt": null})));
    let (other, of_older_head) = (review("b", "APPROVED", 0), with(untimed("APPROVED"), json!({"commit": "older"})));
    let reviews = |list: Value| ("reviews", list);
    let checks = |list: Value| ("statusCheckRollup", list);
    let unstarted = |conclusion: &str, to: Option<u64>| with(run(conclusion, 0, to), json!({"startedAt": null}));
    for (policy, (key, mut list), expected) in [
        ("", reviews(json!([timed("APPROVED"), untimed("CHANGES_REQUESTED")])), "reviews_unknown"),
        ("", reviews(json!([untimed("APPROVED"), timed("CHANGES_REQUESTED"), other])), "reviews_unknown"),
        ("", reviews(json!([untimed("APPROVED"), untimed("CHANGES_REQUESTED")])), "reviews_unknown"),
        ("", reviews(json!([timed("APPROVED"), timed("CHANGES_REQUESTED")])), "reviews_unknown"),
        ("", reviews(json!([timed("APPROVED"), untimed("DISMISSED")])), "reviews_unknown"),
        ("", reviews(json!([timed("APPROVED"), untimed("DISMISSED"), other])), ""),
        ("", reviews(json!([timed("APPROVED"), untimed("APPROVED"), untimed("COMMENTED")])), ""),
        ("min_approvals = 2", reviews(json!([timed("APPROVED"), untimed("APPROVED")])), "review_missing"),
        ("", reviews(json!([timed("APPROVED"), of_older_head])), "reviews_unknown"),
        ("stale_approvals = 'keep'", reviews(json!([timed("APPROVED"), of_older_head])), ""),
        ("", reviews(json!([timed("CHANGES_REQUESTED"), untimed("CHANGES_REQUESTED"), other])), "changes_requested"),
        ("rules = [{ name = 'r', unless = ['approver=a'], block = true }]", reviews(json!([timed("APPROVED"), untimed("DISMISSED"), other])), "rules_unknown"),
        ("", checks(json!([run("SUCCESS", 2, Some(3)), unstarted("FAILURE", None)])), "checks_unknown"),
        ("", checks(json!([run("SUCCESS", 2, Some(3)), unstarted("CANCELLED", Some(4))])), "checks_unknown"),
        ("", checks(json!([run("SUCCESS", 2, Some(3)), unstarted("FAILURE", Some(1))])), ""),
        ("", checks(json!([run("SUCCESS", 2, Some(3)), unstarted("FAILURE", Some(4))])), "checks_failed"),
        ("", checks(json!([run("FAILURE", 2, Some(3)), unstarted("SUCCESS", None)])), "checks_unknown"),
        ("", checks(json!([run("FAILURE", 2, Some(3)), unstarted("SUCCESS", Some(1))])), "checks_failed"),
        ("", checks(json!([unstarted("FAILURE", None), unstarted("SUCCESS", None)])), "checks_unknown"),
        ("", checks(json!([unstarted("FAILURE", None), unstarted("FAILURE", None)])), "checks_failed"),
        ("", checks(json!([unstarted("FAILURE", None), unstarted("", None)])), "checks_pending"),
        ("", checks(json!([run("SUCCESS", 2, Some(3)), unstarted("SUCCESS", None)])), ""),
    ] {
        for _ in ["as listed", "reversed"] {
            assert_eq!(lacks(&format!("[gate]\n{policy}"), &json!({key: list})), expected, "{policy} {list}");
            list.as_array_mut().unwrap().reverse();
        }
    }
    let record = |verdict: &str, at: Option<u64>| json!({"pull": 7, "by": "user", "verdict": verdict, "sha": "head", "at": at});
    for (approvals, expected) in [
        ([record("approved", Some(START)), record("declined", None)], "reviews_unknown"),
        ([record("declined", Some(START)), record("approved", None)], "reviews_unknown"),
        ([record("approved", None), record("declined", None)], "declined"),
        ([record("declined", None), record("approved", None)], ""),
    ] {
        let binding = json!({"pulls": [pull(7)], "approvals": approvals});
        assert_eq!(words(&assessed("", binding)["gate"]["pulls"][0]["missing"]), expected, "{approvals:?}");
    }
}

#[test]
fn a_recorded_approval_without_its_commit_decides_nothing() {
    for (policy, expected) in [("", "reviews_unknown"), ("gate.stale_approvals = 'keep'", "")] {
        let binding = json!({
            "pulls": [with(pull(7), json!({"owner_review": true}))],
            "approvals": [{"pull": 7, "by": "user", "verdict": "approved"}],
        });
        assert_eq!(words(&assessed(policy, binding)["gate"]["pulls"][0]["missing"]), expected);
    }
}

#[test]
#[rustfmt::skip]
fn graphql_rest_and_gh_pr_checks_are_read_as_gh_is() {
    let rest = |login: &str, association: &str, sha: &str| {
        json!({"reviews": [{"user": {"login": login}, "author_association": association, "commit_id": sha, "state": "APPROVED"}]})
    };
    let row = |state: &str, workflow: &str, minute: u64| json!({"name": "t", "state": state, "workflow": workflow, "startedAt": START + minute * 60});
    let (failed, passed) = (run("FAILURE", 0, None), run("SUCCESS", 0, None));
    let checks = |checks: Value| json!({"statusCheckRollup": checks});
    let on_commit = |oid: &str, rollup: Value| json!({"statusCheckRollup": "ABSENT", "commits": {"nodes": [{"commit": {"oid": oid, "statusCheckRollup": rollup}}]}});
    let policy = "gate.decide = [{ paths = ['db'], decide = 'project' }]";
    for (changes, expected) in [
        (rest("a", "MEMBER", "head"), ""),
        (rest("a", "MEMBER", "older"), "review_missing"),
        (rest("a", "NONE", "head"), "review_missing"),
        (rest("author", "OWNER", "head"), "review_missing"),
        (checks(json!([row("FAILURE", "a", 0), row("SUCCESS", "b", 1)])), "checks_failed"),
        (checks(json!([row("IN_PROGRESS", "a", 0), row("SKIPPED", "a", 1)])), "checks_pending"),
        (checks(json!([{"name": "a", "bucket": "pass"}, {"name": "b", "bucket": "fail"}])), "checks_failed"),
        (checks(json!({"contexts": {"edges": [{"node": failed}]}})), "checks_failed"),
        (checks(json!({"total_count": 1, "check_runs": [{"name": "a", "status": "completed", "conclusion": "success"}]})), ""),
        (checks(json!({"nodes": [passed], "totalCount": 2})), "checks_unknown"),
        (checks(json!({"nodes": [passed], "pageInfo": {"hasNextPage": true}})), "checks_unknown"),
        (checks(json!({"nodes": [passed, null]})), "checks_unknown"),
        (checks(json!({"nodes": vec![&passed; 100], "totalCount": 100})), ""),
        (on_commit("head", json!({"contexts": {"nodes": [failed]}})), "checks_failed"),
        (on_commit("older", json!({"contexts": {"nodes": [passed]}})), "checks_unknown"),
        (json!({"reviews": {"nodes": [review("a", "CHANGES_REQUESTED", 0)]}}), "changes_requested review_missing"),
        (json!({"reviews": {"totalCount": 3}}), "reviews_unknown"),
        (json!({"files": {"edges": [{"node": {"path": "db/a"}}]}}), "project_approval_missing"),
        (json!({"files": {"nodes": [{"path": "a"}], "pageInfo": {"hasNextPage": true}}}), "owner_approval_missing"),
        (json!({"files": [{"filename": "a", "status": "renamed", "previous_filename": "db/a", "additions": 0}]}), "project_approval_missing"),
        (json!({"files": [{"filename": "a", "status": "removed", "additions": 0}]}), ""),
    ] {
        assert_eq!(lacks(policy, &changes), expected, "{changes}");
        let facts: assess::Facts = serde_json::from_value(json!({"pulls": [with(pull(7), changes.clone())]})).unwrap();
        assert_eq!(words(&assessed(policy, json!(facts))["gate"]["pulls"][0]["missing"]), expected, "as stored: {changes}");
    }
}

#[test]
fn a_rest_pull_is_read_and_a_webhook_is_refused_by_name() {
    let rest = json!({
        "url": "https://api.github.com/repos/acme/shop/pulls/7", "number": 7, "state": "open", "draft": true,
        "user": {"login": "a"}, "head": {"sha": "head", "ref": "x"}, "base": {"ref": "main"}, "commits": 3,
        "mergeable": false, "mergeable_state": "dirty", "reviews": [review("a", "APPROVED", 0)],
    });
    let dir = Dir::new();
    let read = dir.pipe("eval - --from gh", rest.to_string()).ok().json();
    assert_eq!(read["binding"], "acme/shop#7");
    let missing = words(&read["gate"]["pulls"][0]["missing"]);
    assert_eq!(missing, "draft conflict review_missing checks_unknown files_unknown");
    let webhook = json!({"action": "opened", "number": 7, "pull_request": rest});
    dir.pipe("eval - --from gh", webhook.to_string()).exits(2).says("webhook");
}

#[test]
fn a_url_is_kept_only_if_it_names_a_repository() {
    for (url, kept) in [
        ("https://github.com/acme/shop.js/pull/7?x=y", json!("acme/shop.js/pull/7")),
        ("ask the customer about their order/pull/7", json!(null)),
        ("what the customer said/or did not/pull/7", json!(null)),
    ] {
        let facts: assess::Facts = serde_json::from_value(json!({"pulls": [{"url": url}]})).unwrap();
        assert_eq!(json!(facts)["pulls"][0]["url"], kept);
    }
}

#[test]
fn files_from_an_old_gh_are_incomplete_and_the_message_says_what_to_do() {
    let dir = Dir::with_policy("gate.decide = [{ paths = ['db'], decide = 'project' }]");
    let old = with(pull(7), json!({"files": [{"path": "src/a.rs", "additions": 0, "deletions": 0}]}));
    let read = dir
        .pipe("eval - --from gh", old.to_string())
        .ok()
        .says("use --github, or a gh from March 2026")
        .json();
    assert_eq!(read["gate"]["decision"], "user");
    let renamed = with(pull(7), json!({"files": [{"path": "a", "changeType": "RENAMED"}]}));
    Dir::new().pipe("eval - --from gh", renamed.to_string()).ok().says("lacks its previousPath; send it");
    let facts: assess::Facts = serde_json::from_value(json!({"pulls": [old], "scope": {}})).unwrap();
    let boundary = &assessed("", json!(facts))["boundary"];
    assert_eq!(boundary["state"], "unknown");
    assert!(words(&boundary["unknown_because"]).contains("--github"));
}

#[test]
fn every_kind_of_guard_covers_the_same_paths() {
    for (pattern, path) in [
        ("svc/*/migrations", "svc/a/migrations/1.sql"),
        ("**/migrations", "a/b/migrations/1.sql"),
        ("db/[0-9]*.sql", "db/1.sql"),
        ("*.@(a|b)", "x.b"),
        ("app/[id]/**", "app/[id]/page.tsx"),
        ("**/migrations/**", "migrations/1.sql"),
        ("/db/**", "db/1.sql"),
        ("./db", "db/1.sql"),
        ("{db,web}/**", "web/a"),
    ] {
        let policy = format!(
            "gate.decide = [{{ paths = ['{pattern}'], decide = 'user' }}]\n\
             gate.rules = [{{ name = 'r', paths = ['{pattern}'], block = true }}]"
        );
        assert_eq!(
            lacks(&policy, &json!({"files": [path]})),
            "owner_approval_missing rule_unmet",
            "{pattern}"
        );
        assert_eq!(lacks(&policy, &json!({})), "", "{pattern}");
        let by_trait = format!("gate.rules = [{{ name = 'r', when = ['path={pattern}'], block = true }}]");
        assert_eq!(lacks(&by_trait, &json!({"files": [path]})), "rule_unmet", "{pattern}");
        assert_eq!(lacks(&by_trait, &json!({})), "", "{pattern}");
        let denied = assessed("", json!({"scope": {"denied": [pattern]}, "changes": [path]}));
        assert_eq!(denied["boundary"]["state"], "breach", "{pattern}");
    }
}

#[test]
#[rustfmt::skip]
fn a_pull_may_have_to_be_up_to_date_and_have_its_threads_resolved() {
    let (fresh, threads) = ("gate.up_to_date = true", "gate.resolve_threads = true");
    for (policy, changes, expected) in [
        ("", json!({"mergeStateStatus": "BEHIND", "reviewThreads": [{"isResolved": false}]}), ""),
        (fresh, json!({"mergeStateStatus": "BEHIND"}), "behind"),
        (fresh, json!({"mergeStateStatus": "UNSTABLE"}), ""),
        (fresh, json!({}), "behind_unknown"),
        (fresh, json!({"mergeStateStatus": "BLOCKED"}), "behind_unknown"),
        (fresh, json!({"mergeStateStatus": "BLOCKED", "reviews": []}), "review_missing"),
        (threads, json!({"reviewThreads": []}), ""),
        (threads, json!({"reviewThreads": [{"isResolved": true}, {"isResolved": false}]}), "threads_open"),
        (threads, json!({"reviewThreads": [{}]}), "threads_unknown"),
        (threads, json!({"reviewThreads": {"nodes": [], "totalCount": 1}}), "threads_unknown"),
        (threads, json!({}), "threads_unknown"),
    ] {
        assert_eq!(lacks(policy, &changes), expected, "{policy} {changes}");
    }
}

#[test]
#[rustfmt::skip]
fn a_worker_is_running_only_if_its_facts_show_it() {
    let policy = "liveness.stuck_after.build = '1h'\n[worker]\nheartbeat_timeout = '30m'\n\
                  words = { running = ['Working', 'in a turn'], parked = ['idle'], hung = ['stuck'], failed = ['stopped'] }";
    let worker = |status: &str, changes: Value| json!({"workers": [with(json!({"status": status, "heartbeat_at": NOW}), changes)]});
    for (binding, expected) in [
        (worker("running", json!({"heartbeat_at": null})), "unknown unknown false"),
        (worker("running", json!({"heartbeat_at": "2026-06-04 18:00:00"})), "unknown unknown false"),
        (worker("running", json!({"heartbeat_at": "2026-06-04 12:01:00"})), "running live false"),
        (worker("working", json!({})), "running live false"),
        (worker("In a Turn", json!({"alive": true})), "running live false"),
        (worker("working", json!({"alive": false})), "hung stalled false"),
        (worker("working", json!({"heartbeat_at": "2026-06-04 11:00:00"})), "hung stalled false"),
        (worker("working", json!({"heartbeat_at": "2026-06-04 11:00:00", "timeout": "2h"})), "running live false"),
        (worker("working", json!({"heartbeat_at": "2026-06-04 11:58:00", "timeout": "90s"})), "hung stalled false"),
        (worker("idle", json!({"alive": false})), "parked parked false"),
        (worker("stuck", json!({})), "hung stalled false"),
        (worker("stopped", json!({})), "failed quiet false"),
        (worker("odd", json!({})), "unknown unknown false"),
        (json!({"phase": "build", "created_at": START, "advanced_at": START + 900 * HOUR}), "none idle true"),
        (json!({"id": "T 1", "hold": {"behind": ["T 1"]}}), "none held false"),
        (json!({"id": 1, "hold": {"behind": [1, 2]}}), "none live false"),
        (json!({"pulls": [with(pull(7), json!({"reviews": [], "statusCheckRollup": null}))]}), "none unknown false"),
    ] {
        let facts: assess::Facts = serde_json::from_value(binding.clone()).unwrap();
        for facts in [binding.clone(), json!(facts)] {
            let answer = assessed(policy, facts);
            assert_eq!(words(&json!([answer["worker"]["state"], answer["liveness"]["state"], answer["liveness"]["stuck"]])), expected, "{binding}");
        }
    }
}

#[test]
fn a_tick_says_what_it_did_not_understand() {
    let dir = Dir::with_policy("worker.words.running = ['working']");
    let worker = |status: &str| json!({"id": status, "workers": [{"status": status}]});
    let input = lines([worker("working"), worker("Napping"), json!({"id": 1, "agents": [{}]})]);
    let ran = dir.pipe("reconcile -", input).ok().says("status words: \"napping\"; say");
    ran.says("1 binding had nothing to assess but an `id`");
    let only_answers = json!({"id": 1, "agents": [{}], "legacy": {"worker": "running"}});
    dir.pipe("reconcile -", only_answers.to_string()).ok().says("every binding had nothing");
    assert!(
        !dir.pipe("reconcile -", lines([only_answers, worker("working")])).ok().stderr.contains("warning")
    );
}

#[test]
fn the_gate_is_not_checked_by_the_defaults() {
    let (dir, input) = (Dir::new(), pull(7).to_string());
    let ran = dir.pipe("eval - --from gh --check gate", input.clone()).exits(2).says("found no policy file");
    assert_eq!(ran.stdout, "");
    dir.write("assess.toml", "");
    dir.pipe("eval - --from gh --check gate", input).ok();
}
