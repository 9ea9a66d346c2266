//! Narrow waivers.

use serde_json::{Value, json};

use super::{failing, gate, tagged};
use crate::samples::{DAY, START, lines, pair, with};
use crate::support::Dir;

#[test]
fn a_waiver_for_one_cause_leaves_the_others_with_the_same_answers_open() {
    let dir = Dir::new();
    let labelled = |labels: Value| with(failing("unit"), json!({"labels": labels}));
    dir.tick([
        gate("e2e", 0, true, failing("e2e (linux)")),
        gate("label", 0, true, labelled(json!(["Known Flake"]))),
        gate("unit", 0, true, failing("unit")),
        gate("unlabelled", 0, true, labelled(json!(null))),
    ]);
    dir.waive("--surface gate --when check.failed=E2E*");
    dir.sh("assess waiver add --surface gate --when 'label=known flake' --reason intended").ok();
    assert_eq!(dir.statuses(""), ["e2e waived", "label waived", "unit open", "unlabelled open"]);
    assert_eq!(
        dir.statuses("--when check.failed=unit --unless label=*"),
        ["unit open"],
        "labels that were not given may be any"
    );
    assert!(
        dir.assess("show label --json").json()["divergences"][0]["traits"]
            .as_array()
            .unwrap()
            .contains(&json!("label=Known Flake"))
    );
    dir.waive("--surface gate --binding un*");
    assert_eq!(dir.statuses("--status open"), [""; 0]);
}

#[test]
fn one_waiver_must_cover_each_sighting() {
    let dir = Dir::new();
    dir.tick(
        (0..)
            .zip(["a1", "a2", "b", "a1"])
            .map(|(hour, team)| tagged(gate("A", hour, false, json!({})), json!({"team": team}))),
    );
    dir.tick(
        (0..30).map(|hour| tagged(gate("many", hour, false, json!({})), json!({"team": "c", "run": hour}))),
    );
    for options in [
        "--when tag.team=a*",
        "--when tag.team=b",
        "--binding A --unless tag.team=b",
        "--binding many --unless tag.run=20",
    ] {
        dir.waive(&format!("--surface gate {options}"));
    }
    assert_eq!(dir.statuses(""), ["A open", "many open"]);
    dir.waive("--surface gate --when tag.team=*");
    assert_eq!(dir.statuses(""), ["A waived", "many waived"]);
}

#[test]
fn traits_that_were_cut_off_never_make_a_waiver_cover_more() {
    let dir = Dir::new();
    let files: Vec<_> = (0..99).map(|folder| format!("f{folder:02}/a.rs")).collect();
    dir.tick([gate("wide", 0, false, json!({"files": files})), gate("narrow", 0, false, json!({}))]);
    dir.waive("--surface gate --unless path=f98/**");
    assert_eq!(dir.statuses(""), ["narrow waived", "wide open"]);
}

#[test]
fn each_reason_must_be_waived_and_missing_facts_leave_it_undecided() {
    let dir = Dir::new();
    let draft = |more| with(json!({"isDraft": true}), more);
    dir.tick([
        gate("draft", 0, true, draft(json!({}))),
        gate("failed", 0, true, draft(failing("unit"))),
        gate("unknown", 0, true, draft(json!({"mergeable": "UNKNOWN"}))),
    ]);
    let added = dir.assess("waiver add --surface gate --new unmet:draft --reason intended").ok().stdout;
    assert!(added.contains("covers 3 sightings so far; 1 of them also differ in another way"), "{added}");
    assert_eq!(dir.statuses(""), ["draft waived", "failed open", "unknown undecided"]);
    dir.waive("--surface gate --new unmet:checks_failed");
    assert_eq!(dir.statuses(""), ["draft waived", "failed waived", "unknown undecided"]);
    assert_eq!(dir.surface(0)["undecided_bindings"], json!({"count": 1, "of": 3}));
    assert_eq!(
        dir.assess("bindings --undecided gate --json").json()[0]["missing"],
        json!(["mergeability_unknown"])
    );
}

#[test]
fn each_differing_pointer_must_be_waived() {
    let dir = Dir::new();
    let order = |total: f64, name: &str| json!({"items": [{"total": total}], "name": name});
    dir.record([
        pair("both", order(1.004, "a"), order(1.0, "A")),
        pair("rounded", order(2.004, "a"), order(2.0, "a")),
        pair("wrong", order(3.0, "a"), order(30.0, "a")),
    ]);
    dir.waive("--surface price --differs /items/*/total --change rounding");
    assert_eq!(dir.statuses(""), ["both open", "rounded waived", "wrong open"]);
    dir.waive("--surface price --change case");
    assert_eq!(dir.statuses(""), ["both waived", "rounded waived", "wrong open"]);
    assert!(dir.assess("show wrong").ok().stdout.contains("/items/0/total: 3 → 30 (value)"));
}

#[test]
fn a_blanket_waiver_of_looser_answers_is_refused_and_the_narrow_one_is_printed() {
    let dir = Dir::with_policy(
        "surfaces.paths = { answer = 'boundary', means = { ok = ['pass'], bad = ['breach'] } }",
    );
    dir.tick([gate("A", 0, false, json!({})), gate("B", 0, true, failing("unit"))]);
    for options in [
        "gate --all",
        "gate --old unmet",
        "gate --new *et",
        "gate --binding *",
        "gate --binding ?*",
        "gate --when gate=met",
        "boundary --new none",
        "paths --old b*",
        "run --old breach:*",
        "gate.decision --new none",
    ] {
        dir.assess(&format!("waiver add --reason why --surface {options}")).exits(2).says("--any-cause");
    }
    let refusal = dir.assess("waiver add --surface gate --old unmet --new met --reason why").exits(2).stderr;
    dir.sh(refusal.split_once("For example: ").unwrap().1).ok();
    assert_eq!(dir.statuses(""), ["A waived", "B open"]);
    for options in [
        "gate --old met",
        "gate --new unmet:*",
        "gate --old error:*",
        "paths --old ok",
        "worker --all",
        "gate --all --any-cause",
    ] {
        dir.waive(&format!("--surface {options}"));
    }
}

#[test]
fn pruning_and_purging_keep_each_status_until_a_waiver_ends() {
    for remove in ["retention.max_age = '1h'", "retention.max_rows = 1", "purge"] {
        let dir = Dir::with_policy(remove.trim_start_matches("purge"));
        dir.waive("--surface gate --when tag.team=a --unless tag.risky=true");
        dir.waive("--surface gate --binding named-*");
        dir.waive("--surface price --old 1250");
        let looser = |id: String, tags| tagged(gate(id, 0, false, json!({})), tags);
        dir.tick((0..4).flat_map(|id| {
            [
                looser(format!("tagged-{id}"), json!({"team": "a", "run": id})),
                looser(format!("named-{id}"), json!({})),
            ]
        }));
        dir.record((0..4).map(|id| with(pair(format!("order-{id}"), 1250, id), json!({"at": START}))));
        let remove_rows = || {
            dir.tick([gate("later", 9, true, json!({}))]);
            if remove == "purge" {
                dir.assess("purge --binding *-* --yes").ok();
                assert!(!dir.log_holds("named-0") && !dir.log_holds("tag.run"));
            }
            assert!(dir.rows().len() <= 1);
        };
        let verdicts = || {
            let report = dir.at(9, "readiness --json").json();
            let diverging = report["surfaces"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|surface| surface["verdict"] == "diverging");
            diverging.map(|surface| surface["surface"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
        };
        remove_rows();
        assert_eq!(verdicts(), [""; 0], "{remove}");
        dir.assess("waiver revoke 3").ok();
        assert_eq!(verdicts(), ["price"], "{remove}");
        dir.tick([looser("risky-1".to_owned(), json!({"team": "a", "risky": true}))]);
        dir.tick((0..3).map(|id| looser(format!("named-again-{id}"), json!({}))));
        remove_rows();
        assert_eq!(verdicts(), ["gate", "price"], "{remove}");
    }
}

#[test]
fn a_waiver_that_comes_after_the_pruning_still_tells_causes_apart() {
    let dir = Dir::new();
    dir.tick([
        gate("A", 0, true, failing("e2e")),
        gate("B", 0, true, failing("lint")),
        gate("C", 999, true, json!({})),
    ]);
    dir.waive("--surface gate --when check.failed=e2e");
    assert_eq!((dir.rows().len(), dir.verdict(999)), (0, "diverging".to_owned()));
    dir.waive("--surface gate --binding B");
    assert_ne!(dir.verdict(999), "diverging");
}

#[test]
fn a_sighting_is_brief_only_once_the_next_comparison_has_agreed() {
    let dir = Dir::new();
    let history = |id: &'static str, old: &'static [&str]| {
        (0..).zip(old).map(move |(hour, old)| gate(id, hour, *old, json!({})))
    };
    let histories = [
        history("race", &["unmet", "met", "unmet", "met"]),
        history("lasted", &["unmet", "unmet", "met", "unmet", "met"]),
        history("pending", &["unmet", "met", "unmet"]),
        history("unasked", &["unmet", "n/a"]),
    ];
    let whole: Vec<_> = histories.into_iter().flatten().collect();
    dir.tick(whole.clone());
    for binding in whole {
        dir.pipe("reconcile - --db stepwise.db", lines([binding])).ok();
    }
    for log in ["assess.db", "stepwise.db"] {
        assert_eq!(dir.statuses(&format!("--when brief --db {log}")), ["race open"]);
        assert_eq!(dir.statuses(&format!("--unless brief --db {log}")), ["lasted open"]);
    }
    dir.tick([gate("pending", 2, "unmet", json!({})), gate("pending", 3, "met", json!({}))]);
    assert_eq!(dir.statuses("--when brief"), ["race open"], "it was reported twice, though with one time");
}

#[test]
fn rare_races_are_ready_under_one_waiver_and_a_lasting_divergence_is_not() {
    let dir = Dir::new();
    dir.waive("--surface gate --when brief");
    let mut ready_days = 0;
    for day in 0..60 {
        let of_pull = |number: u64| {
            let races = (day * 10 + number) % 33 == 7;
            let id = format!("{day}-{number}");
            [
                gate(&id, day * 24, false, failing("unit")),
                gate(&id, day * 24 + 1, !races, json!({})),
                gate(&id, day * 24 + 2, true, json!({})),
            ]
        };
        dir.tick((0..10).flat_map(of_pull));
        ready_days += u64::from(dir.verdict(day * 24 + 3) == "ready");
    }
    assert_eq!(ready_days, 55, "all but those before the 59th binding");
    let waived = dir.at(59 * 24 + 3, "readiness").stdout;
    assert!(
        waived.contains(
            "600 bindings agreed over 59d 2h; 18 waived, among them 18 of the 18 that the old check refused"
        ),
        "{waived}"
    );
    for hour in 4..7 {
        dir.tick([gate("lasting", 59 * 24 + hour, hour == 6, json!({}))]);
        assert_eq!(dir.verdict(59 * 24 + hour), "diverging");
    }
}

#[test]
fn the_verdict_says_how_much_of_each_old_answer_is_waived() {
    let dir = Dir::new();
    let pull = |id: u64| gate(id, 0, id < 20, if id >= 6 { failing("unit") } else { json!({}) });
    dir.tick((0..89).map(pull));
    dir.waive("--surface gate --old met");
    for format in ["table", "markdown", "html"] {
        let report = dir.at(0, &format!("readiness --format {format}")).stdout;
        assert!(report.contains("14 waived, among them 14 of the 20 that the old check allowed"), "{report}");
    }
    assert_eq!(dir.surface(0)["waived_by_old_answer"], json!([{"old": "met", "waived": 14, "of": 20}]));
}

#[test]
fn what_was_resolved_need_not_be_waived_when_another_cause_gives_the_same_answers() {
    let dir = Dir::new();
    dir.tick_at(0, [gate("A", 0, true, failing("unit"))]);
    dir.at(1, "resolve --surface gate --all").ok();
    dir.waive("--surface gate --when check.failed=e2e");
    dir.tick_at(2, [gate("A", 2, true, failing("e2e"))]);
    assert_eq!(dir.statuses(""), ["A waived"]);
    dir.tick_at(3, [gate("A", 3, true, failing("unit"))]);
    assert_eq!(dir.statuses(""), ["A regressed"]);
}

#[test]
fn recorded_values_live_only_in_rows() {
    let dir = Dir::new();
    dir.record((0..50).map(|id| {
        with(
            pair(format!("order-{id}"), 771_100 + id, "882200 x"),
            json!({"at": START + id * DAY, "tags": {"shop": 993_300}}),
        )
    }));
    dir.record([pair("order-same", 664_400, 664_400)]);
    assert_eq!(dir.surface(0)["classes"].as_array().unwrap().len(), 1);
    dir.assess("purge --binding order-* --yes").ok();
    assert!(["7711", "882200", "993300", "664400"].iter().all(|value| !dir.log_holds(value)));
    assert_eq!(dir.verdict(0), "diverging");
}

#[test]
fn a_when_that_names_a_reason_or_a_difference_waives_no_other() {
    let dir = Dir::new();
    let draft = json!({"isDraft": true});
    dir.tick([gate("draft", 0, true, draft.clone()), gate("failed", 0, true, with(draft, failing("unit")))]);
    let order = |total: f64, price: u32| json!({"total": total, "price": price});
    dir.record(
        [pair("rounded", order(1.004, 5), order(1.0, 5)), pair("wrong", order(1.004, 5), order(1.0, 500))]
            .map(|pair| with(pair, json!({"at": START}))),
    );
    for options in [
        "gate --when missing=draft",
        "price --when change=rounding",
        "price --when differs=/total",
        "price --differs /* --when change=rounding",
        "price --change value --when differs=/total",
    ] {
        dir.waive(&format!("--surface {options}"));
    }
    assert_eq!(dir.statuses(""), ["draft waived", "failed open", "rounded waived", "wrong open"]);
    dir.waive("--surface gate --new unmet:checks_failed --when missing=draft");
    assert_eq!(dir.statuses("--status open"), ["wrong open"]);
}

#[test]
fn unless_is_met_neither_by_a_missing_fact_nor_by_a_slip() {
    let dir = Dir::new();
    let unknown = json!({"mergeStateStatus": null, "headRefOid": null, "isDraft": true});
    dir.tick([gate("A", 0, true, unknown)]);
    for condition in ["threads=open", "behind=true", "review.stale=true", "phase=deploy"] {
        assert_eq!(dir.statuses(&format!("--unless {condition}")), [""; 0], "{condition}");
    }
    for slip in ["change=valeu", "differs=/items/0/price", "differs=items", "approvals=zero"] {
        dir.assess(&format!("divergences --unless {slip}")).exits(2).says(slip.split_once('=').unwrap().1);
    }
    for condition in ["differs=*price", "differs=/items/*/pri?e", "differs=", "approvals=1*"] {
        dir.assess(&format!("divergences --unless {condition}")).ok();
    }
    dir.assess("waiver add --surface price --differs /a[*]/b --reason why").exits(2).says("no field's name");
}

#[test]
fn a_divergence_that_was_pruned_and_seen_again_stays_open_when_its_rows_go() {
    for remove in ["purge", "prune"] {
        let dir = Dir::with_policy("retention.max_rows = 2");
        let looser = |id: &str, hour, team| tagged(gate(id, hour, false, json!({})), json!({"team": team}));
        dir.waive("--surface gate --when tag.team=a");
        dir.waive("--surface gate --when tag.team=b");
        dir.tick([looser("twice", 0, "a"), looser("x", 1, "a"), looser("y", 1, "a")]);
        dir.tick([looser("twice", 2, "b")]);
        assert_eq!(dir.verdict(2), "diverging");
        if remove == "purge" {
            dir.assess("purge --binding twice").ok();
        } else {
            (3..9).for_each(|hour| drop(dir.tick([looser(&format!("later-{hour}"), hour, "a")])));
        }
        assert_eq!(dir.verdict(9), "diverging", "{remove}");
    }
}

#[test]
fn an_agreement_in_the_future_makes_nothing_brief() {
    let dir = Dir::new();
    dir.waive("--surface gate --when brief");
    dir.tick([gate("A", 0, false, json!({}))]);
    let on = |day: u32, old: Value| {
        with(gate("A", 0, old, json!({})), json!({"observed_at": format!("2999-01-0{day}")}))
    };
    let later = lines([on(1, json!(true)), on(2, json!("unmet:other")), on(3, json!(true))]);
    dir.write("later.jsonl", later);
    dir.assess("reconcile later.jsonl --now 2999-01-03").ok();
    assert_eq!(dir.verdict(0), "diverging");
}

#[test]
fn text_in_place_of_a_repository_is_not_kept() {
    let dir = Dir::new();
    dir.tick([gate("A", 0, false, json!({"url": "see ZEBRA/ask ZEBRA/pull/7"}))]);
    dir.tick([gate("B", 0, false, json!({"url": format!("a/ghp_ZEBRA{}/pull/7", "x1Yz".repeat(8))}))]);
    assert!(dir.rows().len() == 2 && !dir.log_holds("ZEBRA"));
}

#[test]
fn a_waiver_for_one_check_does_not_cover_a_second() {
    for (name, conclusion) in [("failed", json!("FAILURE")), ("pending", json!(null))] {
        let dir = Dir::new();
        let pull = |id: &str| {
            let checks: Vec<_> =
                id.split('+').map(|name| json!({"name": name, "conclusion": conclusion})).collect();
            gate(id, 0, true, json!({"statusCheckRollup": checks}))
        };
        dir.tick(["coverage", "coverage+e2e"].map(pull));
        dir.waive(&format!("--surface gate --new unmet:checks_{name} --when check.{name}=coverage"));
        assert_eq!(dir.statuses(""), ["coverage waived", "coverage+e2e open"]);
        assert_eq!(
            dir.assess("why --json").json()["causes"][0]["when"],
            json!([format!("check.{name}=e2e")])
        );
        dir.waive(&format!("--surface gate --when check.{name}=e2e"));
        assert_eq!(dir.statuses(""), ["coverage waived", "coverage+e2e waived"]);
    }
}

#[test]
fn a_waiver_that_names_a_check_covers_no_other_reason() {
    let (failed, pending) = (("failed", json!("FAILURE")), ("pending", json!(null)));
    for ((name, coverage), (other, test)) in [(&failed, &pending), (&pending, &failed)] {
        let dir = Dir::new();
        let checks = [
            json!({"name": "coverage", "conclusion": coverage}),
            json!({"name": "test", "conclusion": test}),
        ];
        dir.tick([
            gate("alone", 0, true, json!({"statusCheckRollup": checks[..1]})),
            gate("both", 0, true, json!({"statusCheckRollup": checks})),
            gate("draft", 0, true, json!({"statusCheckRollup": checks[..1], "isDraft": true})),
        ]);
        dir.waive(&format!("--surface gate --when check.{name}=coverage"));
        assert_eq!(dir.statuses(""), ["alone waived", "both open", "draft open"]);
        dir.waive(&format!("--surface gate --when check.{other}=test"));
        dir.waive(&format!("--surface gate --when missing=draft --when check.{name}=coverage"));
        assert_eq!(dir.statuses(""), ["alone waived", "both waived", "draft waived"]);
    }
}

#[test]
fn a_check_that_was_excused_is_only_a_condition() {
    let dir = Dir::new();
    let checks =
        [json!({"name": "docs", "conclusion": "SKIPPED"}), json!({"name": "test", "conclusion": "FAILURE"})];
    dir.tick([
        gate("skipped", 0, true, json!({"statusCheckRollup": checks})),
        gate("ran", 0, true, json!({"statusCheckRollup": checks[1..]})),
    ]);
    dir.waive("--surface gate --new unmet:checks_failed --when check.skipped=docs");
    assert_eq!(dir.statuses(""), ["ran open", "skipped waived"]);
}
