//! `assess why`, and the causes in other reports.

mod fleet;
mod planted;
mod recorded;

use serde_json::{Value, json};

use crate::samples::{DAY, HOUR, START, pull, review, with};
use crate::support::{Dir, project};

/// Each cause as its surface, answers, pointer and traits, sorted.
fn causes(dir: &Dir) -> Vec<String> {
    let spell = |cause: &Value| {
        let mut words: Vec<_> =
            ["surface", "old", "new"].map(|key| cause[key].as_str().unwrap().to_owned()).into();
        for key in ["differs", "when", "unless"] {
            words.extend(
                cause[key].as_array().unwrap().iter().map(|it| format!("{key} {}", it.as_str().unwrap())),
            );
        }
        words.join(" ")
    };
    let mut causes: Vec<_> =
        dir.assess("why --json").ok().json()["causes"].as_array().unwrap().iter().map(spell).collect();
    causes.sort();
    causes
}

/// The policy with the fix's key in place of its own.
fn paste(policy: &str, fix: &str) -> String {
    let (mut policy, fix): (toml::Table, toml::Table) = (policy.parse().unwrap(), fix.parse().unwrap());
    for (name, keys) in fix {
        let table = policy.entry(name).or_insert(toml::Table::new().into());
        table.as_table_mut().unwrap().extend(keys.as_table().unwrap().clone());
    }
    policy.to_string()
}

fn sample_fleet() -> Dir {
    let dir = Dir::with_policy(&std::fs::read_to_string(project("fixtures/assess.toml")).unwrap());
    dir.pipe("reconcile -", std::fs::read(project("fixtures/fleet.jsonl")).unwrap()).ok();
    dir
}

/// A met gate.
fn gated(id: u64, at: u64, tags: Value, old: bool) -> Value {
    json!({"id": id, "observed_at": at, "pulls": [pull(1)], "tags": tags, "legacy": {"gate": old}})
}

#[test]
fn the_sample_fleet_is_explained_by_the_assessments_own_reasons() {
    let expected = [
        "gate met unmet:checks_failed when check.failed=coverage",
        "gate met unmet:review_missing when review.dropped=stale",
        "gate unmet met when approved_by=project",
        "workerBusy false parked",
    ];
    assert_eq!(causes(&sample_fleet()), expected);
}

#[test]
fn write_keeps_comments_leaves_what_is_waived_and_replaces_no_file() {
    let dir = sample_fleet();
    let policy = dir.read("assess.toml");
    dir.assess("why --write assess.toml").exits(2).says("already there");
    assert_eq!(dir.read("assess.toml"), policy);
    dir.assess("waiver add --surface gate --when approved_by=project --reason intended").ok();
    dir.assess("why --surface GATE --write new.toml").ok();
    let added = "\nignored_checks = [\"coverage\"]\nstale_approvals = \"keep\"\n";
    assert_eq!(dir.read("new.toml"), policy.replacen("[\"owner-1\"]\n", &format!("[\"owner-1\"]{added}"), 1));
    let left = dir.assess("why --surface gate --config new.toml").ok().stdout;
    assert!(
        left.contains("already agree") && left.contains("assess resolve --surface gate --old met"),
        "{left}"
    );
}

#[test]
fn a_cause_without_a_fix_points_to_write_whose_counts_add_up() {
    let dir = Dir::with_policy("");
    let unstable = |id: u64, conclusion: &str| {
        let checks = [json!({"name": "lint", "status": "COMPLETED", "conclusion": conclusion})];
        let changes = json!({"statusCheckRollup": checks, "reviews": [], "mergeStateStatus": "UNSTABLE"});
        json!({"id": id, "pulls": [with(pull(1), changes)], "legacy": {"gate": true}})
    };
    dir.tick((0..4).map(|id| unstable(id, if id < 3 { "FAILURE" } else { "SUCCESS" })));
    let hints = || dir.assess("why").ok().stdout.contains("tries edits together");
    assert!(!hints());
    let draft = with(pull(1), json!({"isDraft": true}));
    dir.tick([json!({"id": 4, "pulls": [draft], "legacy": {"gate": true}})]);
    assert!(hints());
    let written = &dir.assess("why --json --write new.toml").ok().json()["written"];
    let edits = written["edits"].as_array().unwrap();
    assert_eq!((edits.len(), &written["fixed"]), (2, &json!(4)), "{written}");
    for key in ["fixed", "broken", "undecided"] {
        assert_eq!(
            written[key],
            edits.iter().map(|edit| edit[key].as_u64().unwrap()).sum::<u64>(),
            "{written}"
        );
    }
}

#[test]
fn write_keeps_a_byte_order_mark_and_crlf() {
    let dir = sample_fleet();
    let as_on_windows = |text: String| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    dir.assess("why --write plain.toml").ok();
    dir.write("assess.toml", as_on_windows(dir.read("assess.toml")));
    dir.assess("why --write marked.toml").ok();
    assert_eq!(dir.read("marked.toml"), as_on_windows(dir.read("plain.toml")));
}

#[test]
fn every_readiness_format_has_the_causes_and_the_refusal_names_one() {
    let dir = sample_fleet();
    for format in ["table", "json", "markdown", "html"] {
        let report = dir.assess(&format!("readiness --format {format}")).ok().stdout;
        let report = report.replace("<span>", "").replace("</span>", "");
        for text in ["--when check.failed=coverage", "ignored_checks", "--when approved_by=project"] {
            assert!(report.contains(text), "{format} lacks {text}");
        }
    }
    let blanket = "waiver add --surface gate --new met --reason fine";
    dir.assess(blanket).exits(2).says("--old unmet --new met --when approved_by=project --reason fine");
}

#[test]
fn with_nothing_to_go_on_it_says_what_to_do() {
    let dir = Dir::with_policy("");
    let says = |text: &str| {
        let printed = dir.assess("why").ok().stdout;
        assert!(printed.contains(text), "{text:?} is not in:\n{printed}");
    };
    dir.tick((0..10).map(|id| gated(id, START, json!({"odd": false}), true)));
    says("No divergence is open");
    dir.tick([gated(10, START, json!({"odd": true}), false)]);
    says("too few to test");
    dir.tick((11..200).map(|id| gated(id, START, json!({}), id % 7 > 0)));
    says("Send tags");
    dir.tick([gated(200, START + 30 * DAY, json!({}), true)]);
    says("were pruned");
    assert_eq!(causes(&dir), [""; 0]);
}

#[test]
fn what_merely_changed_over_time_is_no_cause() {
    // The old check errs all along, but only the last week's divergences still have rows.
    let dir = Dir::with_policy("");
    for day in 0..30 {
        let tags = json!({"release": if day < 20 { "old" } else { "new" }});
        dir.tick(
            (0..20).map(|id| gated(100 * day + id, START + day * DAY + id * HOUR, tags.clone(), id % 4 > 0)),
        );
    }
    assert_eq!(causes(&dir), [""; 0]);
}

#[test]
fn one_binding_that_is_seen_often_is_one_case() {
    let dir = Dir::with_policy("");
    for hour in 0..20 {
        dir.tick((0..60).map(|id| gated(id, START + hour * HOUR, json!({"odd": id == 0}), id > 0)));
    }
    assert_eq!(causes(&dir), [""; 0]);
}

#[test]
fn a_trait_that_is_in_doubt_is_not_absent() {
    let dir = Dir::with_policy("");
    let labelled = |id, labels: Value| {
        with(
            gated(id, START, json!({}), id >= 40),
            json!({"pulls": [with(pull(1), json!({"labels": labels}))]}),
        )
    };
    dir.tick((0..20).map(|id| labelled(id, "ABSENT".into())));
    dir.tick((40..140).map(|id| labelled(id, json!([{"name": "ready"}]))));
    assert_eq!(causes(&dir), [""; 0]);
    dir.tick((20..40).map(|id| labelled(id, json!([]))));
    assert_eq!(causes(&dir), ["gate unmet met unless label=ready"]);
    assert_eq!(dir.assess("why --json").json()["causes"][0]["bindings"], 20);
}

#[test]
fn an_old_word_that_the_policy_lacks_gets_its_meaning() {
    let dir = Dir::with_policy("");
    let said = |id: u64| {
        let draft = with(pull(1), json!({"isDraft": id.is_multiple_of(2)}));
        json!({"id": id, "pulls": [draft], "legacy": {"gate": if id.is_multiple_of(2) || id == 1 { "hold" } else { "go" }}})
    };
    dir.tick((0..40).map(said));
    dir.assess("why --write new.toml").ok();
    let replay = dir.assess("replay --json --config new.toml").ok().json();
    assert_eq!((&replay["fixed"], &replay["still"]), (&json!(39), &json!(1)), "{}", dir.read("new.toml"));
}

#[test]
fn several_logs_are_one() {
    let dir = Dir::with_policy("");
    for (log, ids) in [("a.db", 0..20), ("b.db", 20..100)] {
        let bindings = ids.map(|id| gated(id, START, json!({"host": log}), id >= 20));
        dir.pipe(&format!("reconcile - --db {log}"), crate::samples::lines(bindings)).ok();
    }
    let printed = dir.assess("why --db a.db --db b.db").ok().stdout;
    assert!(printed.contains("--when tag.host=a.db --reason '...' --db a.db --db b.db"), "{printed}");
}

#[test]
fn an_edit_that_trades_one_reason_for_another_is_no_fix() {
    let dir = Dir::with_policy("boundary.roles.builder.writes = ['src/**']");
    dir.tick((0..60).map(|id| {
        let changes = json!([{"path": format!("{}/{id}", ["src", "docs", "infra"][id % 3])}]);
        json!({"id": id, "scope": {"role": "builder"}, "changes": changes, "legacy": {"boundary": id % 3 < 2}})
    }));
    let fix = &dir.assess("why --json").json()["causes"][0]["fix"];
    assert_eq!(fix["toml"], "[boundary.roles.builder]\nwrites = ['src/**', \"docs/**\"]");
}

#[test]
fn teams_code_owners_owners_and_layers_get_their_fixes() {
    let team = "teams.dba = [\"known\"]\n";
    let rule = format!("{team}gate.rules = [{{ name = 'db', from = ['@dba'] }}]");
    let owned = "gate.codeowners = 'CODEOWNERS'\n";
    let owned_by_team = format!("{owned}teams.'org/dba' = [\"known\"]");
    let owners = "gate.owners = [\"known\"]\ngate.decide = [{ paths = ['src/**'], decide = 'user' }]";
    let approved = |id: usize, old_accepts: usize| {
        let reviews = [review(["known", "missed", "other"][id % 3], "APPROVED", 0)];
        json!({"id": id, "pulls": [with(pull(1), json!({"reviews": reviews}))], "legacy": {"gate": id % 3 < old_accepts}})
    };
    let layered = |id: usize| {
        let changes = json!([{"path": format!("{}/{id}", ["src", "docs", "infra"][id % 3])}]);
        json!({"id": id, "scope": {"layer": "core"}, "changes": changes, "legacy": {"boundary": id % 3 < 2}})
    };
    let one_more: Vec<_> = (0..60).map(|id| approved(id, 2)).collect();
    let anyone: Vec<_> = (0..60).map(|id| approved(id, 3)).collect();
    let layered: Vec<_> = (0..60).map(layered).collect();
    for (policy, codeowners, bindings, expected) in [
        (&*rule, "", &one_more, "[teams]\ndba = [\"known\", \"missed\"]"),
        (&owned_by_team, "* @org/dba", &one_more, "[teams]\n\"org/dba\" = [\"known\", \"missed\"]"),
        (owned, "* @known", &anyone, "# remove codeowners from [gate]"),
        (owners, "", &one_more, "[gate]\nowners = [\"known\", \"missed\"]"),
        (
            "boundary.layers.core = [\"src/**\"]",
            "",
            &layered,
            "[boundary.layers]\ncore = [\"src/**\", \"docs/**\"]",
        ),
    ] {
        let dir = Dir::with_policy(policy);
        dir.write("CODEOWNERS", codeowners);
        dir.tick(bindings.clone());
        let found = dir.assess("why --json --write new.toml").ok().json();
        assert_eq!(found["written"]["edits"][0]["toml"], expected, "{found}");
        let replay = dir.assess("replay --json --config new.toml").ok().json();
        assert_eq!((&replay["still"], &replay["broken"]), (&json!(0), &json!(0)), "{policy}");
    }
}
