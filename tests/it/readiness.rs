//! `assess readiness`, with waivers and resolutions.

use serde_json::{Value, json};

use crate::samples::{DAY, HOUR, START, diverging, lines, pair, with, worker};
use crate::support::Dir;

pub const POLICY: &str =
    "[readiness]\nclean_for = '3h'\nmin_bindings = 3\nmax_silence = '2h'\nmax_undecided = 0.25\n";

/// Four bindings that agree on two answers, an hour apart: just enough under [`POLICY`].
pub fn clean_run(from_hour: u64) -> Vec<Value> {
    let status = |step: u64| ["running", "failed"][step as usize % 2];
    (0..4)
        .map(|step| {
            worker(format!("clean-{step}"), START + (from_hour + step) * HOUR, status(step), status(step))
        })
        .collect()
}

impl Dir {
    pub fn at(&self, hour: u64, command: &str) -> crate::support::Ran {
        self.assess(&format!("{command} --now {}", START + hour * HOUR))
    }

    /// A tick whose clock says this hour.
    pub fn tick_at(&self, hour: u64, bindings: impl IntoIterator<Item = Value>) -> Value {
        self.pipe(&format!("reconcile - --json --now {}", START + hour * HOUR), lines(bindings)).ok().json()
    }

    pub fn surface(&self, hour: u64) -> Value {
        self.at(hour, "readiness --json").ok().json()["surfaces"][0].clone()
    }

    /// "ready", "diverging", or the blockers.
    pub fn verdict(&self, hour: u64) -> String {
        let surface = self.surface(hour);
        let blockers: Vec<_> =
            surface["blockers"].as_array().unwrap().iter().map(|blocker| blocker.as_str().unwrap()).collect();
        if surface["verdict"] == "insufficient" {
            blockers.join(" ")
        } else {
            surface["verdict"].as_str().unwrap().to_owned()
        }
    }

    pub fn status(&self, hour: u64) -> Value {
        self.at(hour, "divergences --json").json()[0]["status"].clone()
    }
}

pub fn after(bindings: Vec<Value>) -> Dir {
    let dir = Dir::with_policy(POLICY);
    dir.tick(bindings);
    dir
}

#[test]
fn a_clean_run_that_meets_every_condition_is_ready() {
    let dir = after(clean_run(0));
    let surface = dir.surface(3);
    assert_eq!([&surface["verdict"], &surface["clean_since"]], ["ready", "2026-06-01T00:00:00Z"]);
    assert_eq!(
        (&surface["bindings"], &surface["answers"]["seen"]),
        (&json!(4), &json!(["failed", "running"]))
    );
    assert!((surface["rate_upper_bound"].as_f64().unwrap() - 0.527).abs() < 0.001);
    dir.at(3, "readiness --check").ok();
    dir.at(3, "readiness --check --surface nothing").exits(1);
    dir.at(6, "readiness --check").exits(1);
}

#[test]
fn too_short_counts_no_gap_for_more_than_max_silence() {
    assert_eq!(after(clean_run(0)[..3].to_vec()).verdict(3), "too_short");
    let burst = |hour| {
        clean_run(0)
            .into_iter()
            .map(move |binding| with(binding, json!({"observed_at": START + hour * HOUR})))
    };
    let dir = after(burst(0).chain(burst(100)).collect());
    assert_eq!(
        (dir.verdict(100), &dir.surface(100)["clean_seconds"]),
        ("too_short".to_owned(), &json!(2 * HOUR))
    );
}

#[test]
fn gaps_shorter_than_an_hour_show_too() {
    let dir = Dir::with_policy("readiness.max_silence = '5m'");
    dir.tick([0, 4, 8, 50, 52].map(|minute| worker("A", START + minute * 60, "failed", "failed")));
    assert_eq!(dir.surface(1)["clean_seconds"], (4 + 4 + 5 + 2) * 60);
}

#[test]
fn too_few_bindings_counts_bindings_and_not_ticks() {
    let two =
        clean_run(0).into_iter().enumerate().map(|(step, binding)| with(binding, json!({"id": step % 2})));
    assert_eq!(after(two.collect()).verdict(3), "too_few_bindings");
}

#[test]
fn one_answer_blocks_until_a_second_old_one_is_agreed_or_waived() {
    let dir = after((0..4).map(|step| worker(step, START + step * HOUR, "running", "running")).collect());
    assert_eq!(dir.verdict(3), "one_answer");
    dir.at(3, "waiver add --surface worker --all --reason intended").ok();
    dir.tick([worker("flaky", START + HOUR, "failed", "error:timeout")]);
    assert_eq!(dir.verdict(3), "one_answer", "a waived error shows no answer");
    dir.tick([diverging("same", START + HOUR)]);
    assert_eq!(dir.verdict(3), "one_answer", "only the new answer is another");
    dir.tick([worker("waived", START + HOUR, "running", "failed")]);
    assert_eq!((dir.verdict(3), &dir.surface(3)["bindings"]), ("ready".to_owned(), &json!(4)));
}

#[test]
fn silent_blocks_once_the_loop_has_stopped() {
    let dir = after(clean_run(0));
    assert_eq!([dir.verdict(5), dir.verdict(6)], ["ready", "silent"]);
}

#[test]
fn undecided_bindings_block_even_after_they_are_purged_or_pruned() {
    let dir = after([vec![worker("odd-1", START, "odd", "running")], clean_run(0)].concat());
    assert_eq!(dir.verdict(3), "ready");
    dir.at(3, "waiver add --surface worker --old error:* --reason flaky").ok();
    dir.tick([worker("odd-2", START, "running", "error:exit")]);
    assert_eq!(dir.verdict(3), "undecided");
    dir.assess("purge --binding odd-1").ok();
    dir.write("assess.toml", format!("{POLICY}[retention]\nmax_rows = 2"));
    dir.tick(clean_run(0));
    assert_eq!(
        (dir.verdict(3), &dir.surface(3)["undecided_bindings"]["count"]),
        ("undecided".to_owned(), &json!(2))
    );
}

#[test]
fn rejected_observations_block_as_undecided() {
    let dir = Dir::with_policy(POLICY);
    dir.pipe(&format!("reconcile - --now {}", START + 3 * HOUR), lines(clean_run(0)) + "bad\nbad\n").exits(2);
    assert_eq!(dir.verdict(3), "undecided");
}

#[test]
fn a_configured_surface_that_was_never_compared_is_insufficient_and_a_retired_one_is_gone() {
    let dir = after(vec![diverging("A", START)]);
    dir.write("assess.toml", "surfaces.worker.retired = true\nsurfaces.busy.answer = 'worker'");
    let report = dir.at(0, "readiness --json").json();
    assert_eq!(report["surfaces"].as_array().unwrap().len(), 1);
    assert_eq!(
        [&report["surfaces"][0]["surface"], &report["surfaces"][0]["verdict"]],
        ["busy", "insufficient"]
    );
    assert_eq!(report["surfaces"][0]["rate_upper_bound"], json!(null));
}

#[test]
fn an_open_class_blocks_however_old_and_even_when_its_rows_are_gone() {
    let dir = after([vec![diverging("A", START - 500 * DAY)], clean_run(0)].concat());
    assert_eq!((dir.rows().len(), dir.verdict(3)), (0, "diverging".to_owned()));
}

#[test]
fn a_waiver_covers_past_and_future_until_it_expires_or_is_revoked() {
    let dir = after([vec![diverging("A", START + HOUR)], clean_run(0)].concat());
    dir.at(3, "waiver add --surface worker --reason why").exits(2).says("--all");
    dir.at(
        3,
        &format!("waiver add --surface worker --new fin* --reason intended --until {}", START + 4 * HOUR),
    )
    .ok();
    dir.at(3, "waiver add --surface worker --new parked --reason unused").ok().says("matches nothing");
    dir.tick([diverging("B", START + 3 * HOUR)]);
    assert_eq!([dir.verdict(3), dir.verdict(4)], ["ready", "diverging"]);
    assert_eq!([dir.status(3), dir.status(4)], ["waived", "open"]);
    insta::assert_snapshot!(dir.at(3, "waiver list").ok().stdout);
    dir.assess("waiver revoke 1").ok();
    dir.assess("waiver revoke 9").exits(2).says("no waiver 9");
    assert_eq!(dir.verdict(3), "diverging");
}

#[test]
fn after_resolve_a_late_report_does_not_regress_and_a_later_sighting_does() {
    let dir = after([clean_run(0), vec![diverging("A", START)]].concat());
    dir.at(4, "resolve --surface worker --old typo").exits(2).says("no class matches");
    dir.at(4, "resolve --surface worker --old running").ok();
    assert_eq!(
        dir.verdict(4),
        "too_short too_few_bindings one_answer silent",
        "what came before the fix proves nothing"
    );
    dir.tick_at(6, [diverging("late", START + 3 * HOUR)]);
    dir.tick(clean_run(5));
    assert_eq!((dir.verdict(8), dir.status(8)), ("ready".to_owned(), json!("resolved")));
    // Even as an outdated observation, which raises no count.
    dir.tick([diverging("clean-3", START + 5 * HOUR)]);
    assert_eq!((dir.verdict(8), dir.status(8)), ("diverging".to_owned(), json!("regressed")));
    assert_eq!(
        ["open", "resolved"].map(|status| dir
            .assess(&format!("divergences --json --status {status}"))
            .json()
            .as_array()
            .unwrap()
            .len()),
        [1, 2]
    );
}

#[test]
fn a_policy_that_flips_and_flips_back_restarts_the_run_but_other_edits_do_not() {
    let dir = after(clean_run(0));
    dir.write("assess.toml", format!("# a comment\ngate.min_approvals = 2\n{POLICY}"));
    dir.tick([worker("A", START + 4 * HOUR, "failed", "failed")]);
    assert_eq!(dir.verdict(4), "ready");
    dir.write("assess.toml", format!("worker.heartbeat_timeout = '1h'\n{POLICY}"));
    dir.tick([worker("A", START + 5 * HOUR, "failed", "failed")]);
    dir.write("assess.toml", POLICY);
    dir.tick([worker("A", START + 6 * HOUR, "failed", "failed")]);
    assert_eq!(
        (&dir.surface(6)["clean_since"], dir.verdict(6)),
        (&json!("2026-06-01T05:00:00Z"), "too_short too_few_bindings one_answer".to_owned())
    );
    dir.tick(clean_run(6));
    assert_eq!(dir.verdict(9), "ready");
}

#[test]
fn in_a_rolling_deploy_the_run_begins_when_the_old_version_was_last_seen() {
    let dir = Dir::with_policy(POLICY);
    let seen = |version: &str, hour: u64| {
        with(pair(hour, hour, hour), json!({"version": version, "at": START + hour * HOUR}))
    };
    dir.record((0..10).map(|hour| seen(if hour % 2 == 0 { "v1" } else { "v2" }, hour)));
    assert_eq!(
        (&dir.surface(9)["clean_since"], &dir.surface(9)["bindings"]),
        (&json!("2026-06-01T08:00:00Z"), &json!(1))
    );
    dir.record((10..13).map(|hour| seen("v2", hour)));
    assert_eq!(dir.verdict(12), "ready");
}

#[test]
fn the_overflow_class_is_ruled_on_by_its_rows_and_a_resolved_class_frees_its_place() {
    let dir = Dir::new();
    let word =
        |number: usize| number.to_string().bytes().map(|digit| char::from(digit + 49)).collect::<String>();
    dir.record((0..1002).map(|number| pair("A", word(number), if number == 1001 { "last" } else { "none" })));
    dir.assess("waiver add --surface price --new none --reason intended").ok();
    dir.assess("waiver add --surface price --old (* --reason intended").ok();
    let open = dir.assess("divergences --group --json --status open").json();
    assert_eq!(
        [&open[0]["old"], &open[0]["bindings"], &open[1]],
        [&json!("(overflow)"), &json!(1), &json!(null)]
    );
    dir.assess("purge --binding A").ok();
    assert_eq!(dir.verdict(0), "diverging");
    dir.assess("resolve --surface price --all").ok();
    assert_ne!(dir.verdict(0), "diverging");
    dir.record([pair("B", "fresh", "other")]);
    assert_eq!(dir.assess("divergences --group --json").json()[0]["old"], "fresh");
}

#[test]
fn several_logs_share_their_bindings_and_waivers_and_a_silent_one_is_named() {
    let dir = Dir::with_policy(POLICY);
    dir.pipe("reconcile - --db a.db", lines([clean_run(0), vec![diverging("A", START)]].concat())).ok();
    dir.pipe("reconcile - --db b.db", lines(clean_run(4))).ok();
    dir.assess("waiver add --db b.db --surface worker --all --reason intended").ok();
    let report = dir.at(7, "readiness --db a.db --db b.db --json").json();
    assert_eq!((&report["ready"], &report["surfaces"][0]["bindings"]), (&json!(true), &json!(4)));
    let table = dir.at(7, "readiness --db a.db --db b.db").stdout;
    assert!(
        table.contains("The log a.db has been silent since 2026-06-01 03:00 UTC")
            && !table.contains("b.db has"),
        "{table}"
    );
}

#[test]
fn an_edit_that_has_not_run_yet_is_not_ready() {
    let dir = after(clean_run(0));
    dir.write("assess.toml", format!("worker.heartbeat_timeout = '5m'\n{POLICY}"));
    assert!(dir.at(3, "readiness --check").exits(1).stdout.contains("has not run under this policy"));
}

#[test]
fn evidence_from_after_now_does_not_count() {
    assert_eq!(after(clean_run(10)).verdict(3), "too_short too_few_bindings one_answer silent");
}

#[test]
fn bad_lines_count_beside_an_outdated_one_but_not_again_when_a_file_is_reloaded() {
    let dir = after(clean_run(0));
    for _ in 0..2 {
        dir.pipe(&format!("reconcile - --now {}", START + 3 * HOUR), lines(clean_run(0)) + "bad\nbad\n")
            .exits(2);
        assert_eq!(dir.surface(3)["lost_observations"], json!({"count": 2, "of": 6}));
    }
}

#[test]
fn an_array_that_breaks_early_counts_as_more_than_one_loss() {
    let dir = after(clean_run(0));
    let broken = json!(vec![diverging("A", START); 100]).to_string().replacen('"', "", 1);
    dir.pipe("reconcile -", broken + "\n").exits(2).says("nothing after it in the array could be read");
    assert!(dir.surface(3)["lost_observations"]["count"].as_u64() > Some(50));
}

#[test]
fn a_recorded_gate_that_was_never_met_is_not_ready() {
    let dir = Dir::with_policy(POLICY);
    let seen = |hour: u64, word: Value| {
        with(pair(hour, word.clone(), word), json!({"surface": "gate", "at": START + hour * HOUR}))
    };
    dir.record(
        [json!(false), json!("unmet"), json!("unknown"), json!(false)]
            .into_iter()
            .zip(0..)
            .map(|(word, hour)| seen(hour, word)),
    );
    assert_eq!(dir.verdict(3), "one_answer");
}

#[test]
fn a_surface_in_other_letter_case_cannot_hide_from_the_check() {
    let dir = Dir::new();
    dir.record([with(pair("A", 1, 2), json!({"surface": "Price"}))]);
    assert_eq!(dir.assess("readiness --surface price --json").json()["surfaces"][0]["verdict"], "diverging");
}

#[test]
fn a_resolve_that_was_dated_in_the_future_can_be_corrected() {
    let dir = after([vec![diverging("A", START)], clean_run(2)].concat());
    dir.assess("resolve --surface worker --all --now 2962-06-01").ok().says("in the future");
    dir.at(1, "resolve --surface worker --all").ok();
    assert_eq!(dir.verdict(5), "ready");
}

#[test]
fn one_binding_cannot_carry_the_run_after_the_others_have_gone() {
    let dir = Dir::with_policy(&POLICY.replace("= 3\n", "= 20\n"));
    let fleet = |hour: u64, size: usize| {
        let status = |id: usize| ["running", "failed"][id % 2];
        (0..size).map(move |id| worker(id, START + hour * HOUR, status(id), status(id)))
    };
    dir.tick(fleet(0, 20).chain(fleet(1, 1)).chain(fleet(2, 1)));
    assert_eq!(dir.verdict(2), "too_short");
    dir.tick(fleet(3, 1));
    assert_eq!(dir.verdict(3), "dwindled");
    dir.tick(fleet(4, 2));
    assert_eq!(dir.verdict(4), "ready");

    let daily = Dir::with_policy("");
    daily
        .tick([(0, 300), (24, 300), (48, 1), (72, 1)].into_iter().flat_map(|(hour, size)| fleet(hour, size)));
    assert_eq!(daily.verdict(72), "dwindled");

    dir.tick((5..11).flat_map(|hour| fleet(hour, 1)));
    assert_eq!(dir.verdict(10), "dwindled");
    let advice = dir.surface(10)["next"][0]["advice"].to_string();
    assert!(advice.contains("1 more binding") && advice.contains("lower min_bindings to 10"), "{advice}");
    dir.write("assess.toml", POLICY.replace("= 3\n", "= 10\n"));
    assert_eq!(dir.verdict(10), "ready");
}

#[test]
fn old_words_that_the_new_answer_never_told_apart_are_one_answer() {
    let policy = |means: &str| format!("{POLICY}[surfaces.busy]\nanswer = 'worker'\nmeans = {{ {means} }}");
    let dir = Dir::with_policy(&policy("yes = ['running'], maybe = ['running', 'hung'], no = ['failed']"));
    let seen = |hour: u64, status: &str, old: &str| {
        with(worker(hour, START + hour * HOUR, status, status), json!({"legacy": {"busy": old}}))
    };
    dir.tick((0..4).map(|hour| seen(hour, "running", ["yes", "maybe"][hour as usize % 2])));
    assert_eq!(dir.verdict(3), "one_answer");
    dir.tick([seen(4, "failed", "no")]);
    assert_eq!(dir.verdict(4), "ready");

    dir.write("assess.toml", policy("yes = ['running', 'failed'], no = ['failed', 'running']"));
    dir.assess("readiness").exits(2).says("gives every word the same answers");
}

#[test]
fn a_binding_may_be_undecided_for_a_few_ticks_but_not_for_most_of_its_life() {
    let after_unknown_ticks = |ticks: u64| {
        let unknown = (0..4).flat_map(|step| {
            let at = move |tick| START + (1 + step) * HOUR - 60 * (ticks - tick);
            (0..ticks).map(move |tick| worker(format!("clean-{step}"), at(tick), "odd", "running"))
        });
        after(unknown.chain(clean_run(1)).collect())
    };
    let dir = after_unknown_ticks(3);
    assert!(dir.at(4, "readiness --check").ok().stdout.contains("Undecided: 12 of 16 comparisons (75%)."));
    let dir = after_unknown_ticks(4);
    assert_eq!(dir.verdict(4), "undecided");
    let table = dir.at(4, "readiness").stdout;
    assert!(
        table.contains("16 of 20 comparisons (80%) undecided") && table.contains("supply or map"),
        "{table}"
    );
    dir.write("assess.toml", POLICY.replace("0.25", "0.8"));
    assert_eq!(dir.verdict(4), "ready");
}

/// Work that the old check calls `running` is unknown in so many ticks, among many more that agree on `failed`.
fn diluted(unknown: u64, from_hour: u64) -> Vec<Value> {
    let at = START + from_hour * HOUR;
    let at_work = (0..unknown).map(|tick| worker("work", at + tick, "odd", "running"));
    let ended = (0..200).map(|tick| worker("work", at + 100 + tick, "failed", "failed"));
    at_work.chain(ended).chain(clean_run(from_hour)).collect()
}

#[test]
fn agreements_on_one_old_answer_do_not_hide_that_another_is_mostly_undecided() {
    assert_eq!(after(diluted(19, 0)).verdict(3), "ready");
    let dir = Dir::with_policy(POLICY);
    for part in diluted(20, 0).chunks(15) {
        dir.tick(part.to_vec());
    }
    assert_eq!(dir.verdict(3), "undecided");
    let table = dir.at(3, "readiness").stdout;
    assert!(table.contains("20 of 22 comparisons (91%)") && table.contains("check says: running"), "{table}");

    dir.tick((0..5).map(|id| worker(id, START + 3 * HOUR, "running", "running")));
    assert_eq!(dir.verdict(3), "ready");
}

#[test]
fn an_old_answer_is_not_undecided_for_what_is_waived_or_came_before_the_run() {
    let dir = after(diluted(20, 0));
    dir.tick((0..5).map(|id| diverging(id, START + 3 * HOUR)));
    dir.at(3, "waiver add --surface worker --all --reason intended").ok();
    assert_eq!(dir.verdict(3), "ready");

    let dir = after(diluted(20, 0));
    dir.tick([diverging("late", START + 4 * HOUR)]);
    dir.at(4, "resolve --surface worker --all").ok();
    dir.tick(clean_run(5));
    assert_eq!(dir.verdict(8), "ready");
}

#[test]
fn a_recorded_old_value_beside_unknown_is_counted_only_if_it_is_a_word_of_the_answer() {
    let dir = Dir::new();
    dir.record(["running", "Annabel"].map(|old| with(pair(1, old, "unknown"), json!({"surface": "worker"}))));
    assert_eq!(dir.number("SELECT sum(count) FROM sightings WHERE kind = 'undecided'"), 1);
    assert_eq!(dir.number("SELECT count(*) FROM sightings WHERE value = 'Annabel'"), 0);
}

/// Recorded calls that are just enough under [`POLICY`].
fn agreeing_calls(from_hour: u64) -> impl Iterator<Item = Value> {
    (0..4).map(move |id| with(pair(id, id, id), json!({"at": START + (from_hour + id) * HOUR})))
}

#[test]
fn waived_errors_block_while_they_are_most_of_the_clean_run() {
    let dir = Dir::with_policy(POLICY);
    let failure = |hour| with(pair(3, 1, 1), json!({"new_error": "Timeout", "at": START + hour * HOUR}));
    dir.record((0..13).map(|_| failure(0)).chain(agreeing_calls(0)));
    dir.at(3, "waiver add --surface price --new error:* --reason flaky").ok();
    assert_eq!(dir.verdict(3), "undecided");
    assert_eq!(dir.surface(3)["next"][0]["command"], "assess divergences --surface price --status waived");

    dir.record(agreeing_calls(5).chain([failure(5)]).map(|call| with(call, json!({"version": "fixed"}))));
    assert_eq!(dir.surface(8)["undecided_comparisons"], json!({"count": 1, "of": 5}));
    assert_eq!(dir.verdict(8), "ready");
}

#[test]
fn errors_that_agree_are_one_answer_until_a_value_is_compared() {
    let kinds = ["KeyError", "requests.exceptions.ConnectionError"];
    let dir = Dir::with_policy(&format!("{POLICY}[surfaces.price]\nerrors = {kinds:?}"));
    let raised = |(call, kind)| with(call, json!({"old_error": kind, "new_error": kind}));
    dir.record(agreeing_calls(0).zip(kinds.into_iter().cycle()).map(raised));
    assert_eq!(dir.verdict(3), "one_answer");
    assert!(dir.at(3, "readiness").stdout.contains("only raised errors"));
    dir.record(agreeing_calls(0).take(1));
    assert_eq!(dir.verdict(3), "ready");
}

#[test]
fn every_format_says_what_a_ready_rests_on() {
    let rules = "ignore = ['/total']\nunordered = true\ntolerance = 0.5\nerrors = ['KeyError']";
    let dir = Dir::with_policy(&format!("{POLICY}[surfaces.price]\n{rules}"));
    dir.pipe(&format!("record --now {}", START + 3 * HOUR), lines(agreeing_calls(0)) + "bad\n").exits(2);
    for format in ["table", "markdown", "html"] {
        let report = dir.at(3, &format!("readiness --check --format {format}")).ok().stdout;
        for fact in ["never compared: 1 of 5 observations", "/total", "every list", "up to 0.5", "KeyError"] {
            assert!(report.contains(fact), "{fact} is not in {report}");
        }
        assert_eq!(report.contains("leaves out what was lost"), format != "table");
    }
    assert_eq!(
        dir.surface(3)["leniency"],
        json!({"ignore": ["/total"], "unordered": true, "tolerance": 0.5, "errors": ["KeyError"]})
    );
}

#[test]
fn a_report_without_surfaces_and_a_tick_on_retired_ones_say_why() {
    let dir = after(clean_run(0));
    let says = |options: &str, why: &str| {
        for format in ["table", "markdown", "html"] {
            let report = dir.at(3, &format!("readiness {options} --format {format}")).ok().stdout;
            assert!(report.replace('`', "").contains(why), "{report}");
        }
    };
    says("--surface gate", "None matches --surface. Choose from: worker.");
    dir.write("assess.toml", "surfaces.worker.retired = true");
    says("", "The policy has retired worker.");
    dir.pipe("reconcile -", lines(clean_run(4))).ok().says("has retired \"worker\"; stop this loop");
}

#[test]
fn where_all_is_waived_the_advice_is_not_to_wait() {
    let dir = after((0..4).map(|step| diverging(step.to_string(), START + step * HOUR)).collect());
    dir.at(3, "waiver add --surface worker --all --reason intended").ok();
    let next = dir.surface(3)["next"].clone();
    assert!(next[0]["advice"].to_string().contains("Narrow the waiver") && next[1].is_null(), "{next}");
}

#[test]
fn an_old_file_is_dated_beside_a_fresh_one_unless_a_command_answers_now() {
    let old_bindings = |options: &str, legacy: serde_json::Value| {
        let dir = Dir::new();
        dir.write("asks.toml", "surfaces.worker.command = ['echo', 'failed']");
        let binding = |id| lines([json!({"id": id, "legacy": legacy, "workers": [{"status": "failed"}]})]);
        let file = std::fs::File::open(dir.write("in/old.jsonl", binding("old"))).unwrap();
        file.set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(START)).unwrap();
        dir.write("in/fresh.jsonl", binding("fresh"));
        let ran = dir.assess(&format!("reconcile in {options}")).ok();
        let recent = dir.number("SELECT count(*) FROM bindings_view WHERE last_seen > '2026-06-02'");
        (2 - recent, ran.stderr.contains("old.jsonl was last written"))
    };
    assert_eq!(old_bindings("", json!({"liveness": "idle"})), (1, true));
    assert_eq!(old_bindings("--config asks.toml", json!({"liveness": "idle"})), (1, true));
    assert_eq!(old_bindings("--config asks.toml", json!({})), (0, false));
}

#[test]
fn a_file_that_nothing_rewrites_counts_as_of_when_it_was_written() {
    let binding = json!({"id": "A", "workers": [{"status": "failed"}], "legacy": {"worker": "failed"}});
    for (command, line) in [("reconcile", binding), ("record", pair("A", 1, 1))] {
        // When the last agreement was, after two loads, and whether the second said that the file is old.
        let load = |written: std::time::SystemTime, options: &str| {
            let dir = Dir::new();
            let file = std::fs::File::open(dir.write("in.jsonl", lines([line.clone()]))).unwrap();
            file.set_modified(written).unwrap();
            let ran = [(); 2].map(|()| dir.assess(&format!("{command} in.jsonl {options}")).ok());
            let surface = dir.assess("readiness --json").json()["surfaces"][0].clone();
            (surface, ran[1].stderr.contains("was last written at"))
        };
        let second = |second| std::time::UNIX_EPOCH + std::time::Duration::from_secs(second);
        let (surface, is_noted) = load(second(START), "");
        assert_eq!((&surface["last_agreed"], is_noted), (&json!("2026-06-01T00:00:00Z"), true));
        assert_eq!(surface["comparisons"]["agreed"], if command == "record" { 2 } else { 1 });

        let (surface, is_noted) = load(second(START), "--now 2026-06-03T00:00:00Z");
        assert_eq!((&surface["last_agreed"], is_noted), (&json!("2026-06-03T00:00:00Z"), false));
        for fresh_or_zeroed in [std::time::SystemTime::now(), second(1)] {
            let (surface, is_noted) = load(fresh_or_zeroed, "");
            assert_eq!((&surface["comparisons"]["agreed"], is_noted), (&json!(2), false));
            assert!(!surface["blockers"].to_string().contains("silent"), "{surface}");
        }
    }
}
