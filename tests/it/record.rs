//! `assess record`.

use std::io::Write;
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::json;

use crate::background::Background;
use crate::samples::{DAY, START, lines, pair, with};
use crate::support::{Dir, eventually};

#[test]
#[rustfmt::skip]
fn values_are_compared_by_value_with_the_surfaces_noise_taken_out() {
    for (noise, sides, expected) in [
        ("", r#""old": {"a": 1, "b": [1.0, "\u0041"]}, "new": {"b": [1, "A"], "a": 1e0}"#, ""),
        ("", r#""old": null, "new": null"#, ""),
        ("", r#""old": "a b", "new": {"z": "a b", "a": null}"#, r#"a b {"a":null,"z":"a b"} changed"#),
        ("", r#""old": 1, "new": "1""#, r#"1 "1" changed"#),
        ("unordered = true\ntolerance = 0.01", r#""old": [[1.001, "x"], [1.002, "y"]], "new": [[1.001, "y"], [1.002, "x"]]"#, ""),
        ("", r#""old": 123456789012345678901234567890, "new": 123456789012345678901234567891"#, "123456789012345678901234567890 123456789012345678901234567891 changed"),
        ("", r#""old": [1, 2], "new": [2, 1]"#, "[1,2] [2,1] changed"),
        ("unordered = true", r#""old": [[1, 2], 3], "new": [3, [2, 1]]"#, ""),
        ("unordered = true", r#""old": [1, 1, 2], "new": [2, 2, 1]"#, "[1,1,2] [1,2,2] changed"),
        ("unordered = ['/a']", r#""old": {"a": [1, 2], "b": [1, 2]}, "new": {"a": [2, 1], "b": [2, 1]}"#, r#"{"a":[1,2],"b":[1,2]} {"a":[1,2],"b":[2,1]} changed"#),
        ("tolerance = 0.01", r#""old": {"a": [1.00]}, "new": {"a": [1.01]}"#, ""),
        ("tolerance = 0.01", r#""old": 1.00, "new": 1.02"#, "1 1.02 changed"),
        ("ignore = ['/*/at', '/a~1b']", r#""old": {"x": {"at": 1}, "a/b": 1}, "new": {"x": {"at": 2}}"#, ""),
        ("", r#""old": 1, "new": null, "new_error": "TimeoutError""#, "1 error:TimeoutError error"),
        ("", r#""old_error": "E", "new_error": "E""#, "error:E error:E error"),
        ("retired = true", r#""old": 1, "new": 2"#, ""),
    ] {
        let dir = Dir::with_policy(&format!("[surfaces.s]\n{noise}"));
        dir.tick([]);
        dir.pipe("record", format!(r#"{{"binding": 1, "surface": "s", {sides}}}"#)).ok();
        assert_eq!(dir.rows().concat().trim_start_matches("1 s ").trim_end_matches(" 1"), expected, "{noise} {sides}");
    }
}

#[test]
fn what_is_ignored_is_never_stored_and_inputs_gain_the_pointers_that_differ() {
    let dir = Dir::with_policy("surfaces.price.ignore = ['/items/*/token']");
    let order = |price| json!({"items": [{"price": price, "token": "ZZMARKER"}]});
    let failed = with(pair("C", order(1), 0), json!({"new_error": "KeyError: no ZZMARKER here"}));
    dir.record([
        with(pair("A", order(1), order(2)), json!({"inputs": {"currency": "EUR"}})),
        pair("B", "token_ZZMARKER", "token_ZZMARKER"),
        failed,
    ]);
    assert_eq!(
        dir.assess("divergences --binding A --json").json()[0]["inputs"],
        json!({"currency": "EUR", "differs": ["/items/0/price"]})
    );
    assert!(!dir.log_holds("ZZMARKER"));
}

#[test]
fn one_cause_makes_one_class_however_many_values_it_has() {
    let dir = Dir::new();
    let url = |host: &str, id: u64, port: serde_json::Value| json!({"host": format!("{host}{id}.example"), "port": port, "query": {format!("key-{id}"): id}});
    dir.record((0..900).map(|id| match id % 3 {
        0 => pair(id, url("Shop", id, json!(80)), url("shop", id, json!(80))),
        1 => pair(id, url("shop", id, json!(id)), url("shop", id, json!(id.to_string()))),
        _ => {
            pair(id, format!("{}-06-04T09:00:00Z", 1500 + id), format!("{}-06-04 11:00:00+02:00", 1500 + id))
        }
    }));
    let listed =
        |filter: &str| dir.assess(&format!("divergences --json {filter}")).json().as_array().unwrap().len();
    assert_eq!(listed("--group"), 3);
    for filter in ["change=case", "differs=/port", "change=same_time"] {
        assert_eq!(listed(&format!("--when {filter}")), 300, "{filter}");
    }
}

#[test]
fn a_purge_removes_the_values_and_the_keys_that_are_data() {
    let dir = Dir::new();
    let value = |text: &str| json!({"by_mail": {"zzmarker@example.com": {"note": text}}});
    dir.record([pair("A", value("ZZMARKER one"), value("ZZMARKER two"))]);
    let row = &dir.assess("divergences --json").json()[0];
    assert!(row.to_string().contains("/by_mail/zzmarker@example.com/note"), "{row}");
    dir.assess("purge --binding A").ok();
    assert!(!dir.log_holds("ZZMARKER") && !dir.log_holds("by_mail"));
}

#[test]
fn what_python_writes_for_nan_is_compared_on_one_line_or_several() {
    let dir = Dir::new();
    let line =
        |old, new| format!("{{\"binding\": \"A\", \"surface\": \"s\", \"old\": {old}, \"new\": {new}}}\n");
    let input = [
        line("[NaN]", "[NaN]"),
        line("Infinity", "-Infinity"),
        line("NaN", "\"NaN\""),
        line("\n  NaN", "\n  NaN"),
        line(r#""\ud83d""#, r#""\ud83d" "#),
    ];
    assert_eq!(dir.pipe("record --json", input.concat()).ok().json()["agreed"], 3);
    assert_eq!(dir.rows(), ["A s Infinity -Infinity changed 1", "A s NaN \"NaN\" changed 1"]);
}

#[test]
fn noise_errors_and_timings_reach_the_report() {
    let dir = Dir::with_policy("surfaces.price.errors = ['ValueError']");
    let value = |at: u64| json!({"total": 5, "at": at});
    let summary = dir.record([
        with(pair("A", value(1), value(3)), json!({"old_again": value(2), "old_ms": 10, "new_ms": 1})),
        with(pair("B", 1, 3), json!({"old_again": 2})),
        with(pair("C", 0, 0), json!({"old_error": "ValueError", "new_error": "ValueError"})),
    ]);
    assert_eq!([&summary["agreed"], &summary["undecided"], &summary["diverged"]], [2, 1, 0]);
    let surface = &dir.assess("readiness --json").json()["surfaces"][0];
    assert!(surface["noisy"].to_string().contains("/at") && surface["old_ms"].is_object(), "{surface}");
}

#[test]
fn each_record_is_acknowledged_once_it_is_stored_and_a_host_can_report_what_it_dropped() {
    for (command, record) in
        [("record", pair("A", 1, 2)), ("reconcile -", crate::samples::diverging("A", START))]
    {
        let dir = Dir::new();
        let mut pipe = Background::start(dir.assess_command(&format!("{command} --quiet --acknowledge")));
        pipe.send(&lines([record, json!({"lost": 12}), json!({})]));
        eventually("all are acknowledged", || pipe.stdout().ends_with("14\n"));
        assert_eq!((dir.rows().len(), dir.number("SELECT sum(count) FROM losses")), (1, 13));
        pipe.wait_until_it_says("the host dropped 12 records");
    }
}

#[test]
fn a_long_value_is_cut_and_keeps_its_identity() {
    let (dir, long) = (Dir::new(), "é".repeat(5000));
    dir.record(["a", "b", "a"].map(|end| pair("A", 0, long.clone() + end)));
    let rows = dir.rows();
    assert!(rows.len() == 2 && rows.iter().all(|row| row.chars().count() < 200), "{rows:?}");
}

#[test]
fn every_line_counts_and_a_bad_one_is_rejected_alone() {
    let dir = Dir::new();
    let dated = |at: u64| with(pair("A", 1, 2), json!({"at": at}));
    let input = lines([
        dated(START + 1),
        dated(START),
        dated(START),
        dated(START + DAY),
        json!({"binding": 1, "surface": "s", "old": 1}),
        json!({"old": 1}),
    ]);
    let ran = dir.pipe(&format!("record --json --now {}", START + 1), input).exits(2);
    let summary = ran
        .says("<stdin>:4: at: ")
        .says("<stdin>:5: new: is missing")
        .says("<stdin>:6: surface: is missing")
        .json();
    assert_eq!([&summary["records"], &summary["rejected"], &summary["lost"]], [5, 3, 0]);
    assert_eq!(dir.rows(), ["1 s 1 error:unreadable error 1", "A price 1 2 changed 4"]);
}

#[test]
fn a_surface_with_a_control_character_in_its_name_is_refused() {
    let line = with(pair("A", 1, 1), json!({"surface": "price\nready"}));
    Dir::new().pipe("record", lines([line])).exits(2).says("<stdin>:1: surface: has a control character");
    Dir::with_policy("[surfaces.\"a\\u001b\"]").assess("record").exits(2).says("has a control character");
}

#[test]
fn a_line_on_an_open_pipe_is_stored_and_sigterm_loses_none() {
    let dir = Dir::new();
    let mut record = Background::start(dir.assess_command("record"));
    record.send(&lines([pair("A", 1, 2)]));
    eventually("the line is in the log", || dir.rows().len() == 1);
    record.send(&(lines([pair("B", 1, 2)]) + "marker\n"));
    record.wait_until_it_says("<stdin>:3");
    record.signal(Signal::TERM);
    record.finish();
    assert_eq!((dir.rows().len(), record.stdout()), (2, String::new()));
}

#[test]
fn a_full_batch_behind_a_locked_log_never_blocks_the_host_and_the_loss_is_counted() {
    let dir = Dir::new();
    dir.tick([]);
    let lock = dir.db();
    lock.execute_batch("BEGIN IMMEDIATE").unwrap();
    let mut record = Background::start(dir.assess_command("record --json"));
    let inputs = json!({"inputs": {"padding": "x".repeat(8000)}});
    record.send(&lines((0..6000).map(|id| with(pair(id, 1, 2), inputs.clone()))));
    drop(lock);
    assert_eq!(record.finish().code(), Some(2));
    let lost = serde_json::from_str::<serde_json::Value>(&record.stdout()).unwrap()["lost"].as_u64().unwrap();
    assert!(lost > 0);
    assert_eq!(
        [
            dir.number("SELECT sum(count) FROM losses"),
            dir.number("SELECT count(*) FROM assessment_divergences")
        ],
        [lost, 6000 - lost]
    );
}

#[test]
fn a_million_distinct_values_and_bindings_leave_the_file_and_the_memory_bounded() {
    let dir = Dir::with_policy("retention.max_rows = 1000");
    let mut record = Background::start(dir.assess_command("record"));
    for thousand in 0..1000 {
        // Each has its own id and value, and every tenth diverges.
        let line = |id: u32| {
            format!(
                "{{\"binding\":{id},\"surface\":\"s\",\"old\":{id},\"new\":{}}}\n",
                id + u32::from(id.is_multiple_of(10))
            )
        };
        record.send(&(thousand * 1000..(thousand + 1) * 1000).map(line).collect::<String>());
    }
    assert!(record.peak_memory() < 150, "{} MB", record.peak_memory());
    assert!(record.finish().success());
    assert_eq!(dir.number("SELECT sum(agreed + diverged) FROM tallies"), 1_000_000);
    assert_eq!(
        [dir.number("SELECT count(*) FROM classes"), dir.number("SELECT sum(count) FROM classes")],
        [1, 100_000]
    );
    assert!(dir.log_size() < 2 << 20, "{}", dir.log_size());
}

#[test]
fn a_standard_error_that_nobody_reads_does_not_stop_it_reading() {
    let dir = Dir::new();
    let (_unread, mut full) = std::io::pipe().unwrap();
    full.write_all(&vec![0; rustix::pipe::fcntl_getpipe_size(&full).unwrap()]).unwrap();
    let mut record = dir.assess_command("record -q").stdin(Stdio::piped()).stderr(full).spawn().unwrap();
    record
        .stdin
        .as_mut()
        .unwrap()
        .write_all(format!("bad\n{}", lines([pair("A", 1, 2)])).as_bytes())
        .unwrap();
    eventually("the good line is in the log", || dir.rows().len() == 1);
    record.kill().unwrap();
    record.wait().unwrap();
}

#[test]
fn a_purge_removes_the_short_words_that_no_other_binding_has() {
    let dir = Dir::with_policy("retention.max_rows = 3");
    let words =
        || dir.sh("cat assess.db* | grep -aoE 'alice|bobby|carol|shared' | sort -u | xargs").ok().stdout;
    let pairs = [
        ("A", "alice", "bobby"),
        ("A", "carol", "carol"),
        ("A", "shared", "bobby"),
        ("B", "shared", "shared"),
    ];
    dir.pipe("record", lines(pairs.map(|(id, old, new)| pair(id, old, new)))).ok();
    assert_eq!(words(), "alice bobby carol shared\n");
    dir.assess("purge --binding A").ok();
    assert_eq!(words(), "shared\n");
    let surface = dir.assess("readiness --json").json()["surfaces"][0].clone();
    assert_eq!((&surface["verdict"], surface["classes"].as_array().unwrap().len()), (&json!("diverging"), 2));

    dir.pipe("record", lines((0..20).map(|id| pair(id, if id == 0 { "alice" } else { "carol" }, "bobby"))))
        .ok();
    dir.assess("purge --binding * --yes").ok();
    assert_eq!(words(), "\n");
    let hashes = "SELECT (SELECT count(*) FROM pruned_bindings) + (SELECT count(*) FROM forgotten_bindings)
                  + (SELECT count(hash) FROM folded_bindings)";
    assert_eq!(dir.db().query_row(hashes, [], |row| row.get::<_, i64>(0)).unwrap(), 0);
}

#[test]
fn a_purge_removes_the_keys_and_errors_that_no_other_binding_has() {
    let dir = Dir::with_policy("retention.max_rows = 5");
    let words =
        || dir.sh("cat assess.db* | grep -aoE 'erin|frank|Grace|heidi|total' | sort -u | xargs").ok().stdout;
    let keyed = |id: &str, key: &str| pair(id, json!({key: 1, "total": 1}), json!({key: 2, "total": 2}));
    let failed = json!({"surface": "price", "binding": "A", "old_error": "Grace", "new": 1});
    let noisy = json!({"surface": "price", "binding": "A", "old": {"heidi": 1}, "old_again": {"heidi": 2}, "new": {"heidi": 3}});
    dir.pipe("record", lines([keyed("A", "erin"), keyed("A", "frank"), keyed("B", "sum"), failed, noisy]))
        .ok();
    dir.assess("waiver add --surface price --differs /* --reason intended").ok();
    let open = || {
        let classes = dir.assess("readiness --json").json()["surfaces"][0]["classes"].clone();
        classes.as_array().unwrap().iter().filter(|class| class["status"] == "open").count()
    };
    assert_eq!(open(), 1);
    dir.assess("purge --binding A").ok();
    assert_eq!(words(), "total\n");
    assert_eq!(open(), 1);
    let report = dir.assess("readiness").stdout;
    assert!(report.contains("purged.") && !report.contains("were pruned."), "{report}");

    dir.pipe("record", lines((0..20).map(|id| keyed(&id.to_string(), if id == 0 { "erin" } else { "sum" }))))
        .ok();
    dir.assess("purge --binding * --yes").ok();
    assert_eq!(words(), "\n");
    assert_eq!(open(), 1);
    dir.assess("resolve --surface price --old error:(purged* --new (number)").ok();
    assert_eq!(open(), 0);
}

#[test]
fn a_word_or_key_goes_when_the_last_binding_that_has_it_is_purged() {
    let dir = Dir::new();
    dir.record([
        pair("A", json!({"alice": 1}), json!({"alice": 2})),
        pair("B", json!({"alice": 1, "y": 1}), json!({"alice": 2, "y": 2})),
        pair("C", "bobby", "x"),
        pair("D", "bobby", "y"),
    ]);
    for binding in ["A", "B", "C", "D"] {
        assert!(dir.log_holds("bobby"));
        dir.assess(&format!("purge --binding {binding}")).ok();
    }
    assert!(!dir.log_holds("alice") && !dir.log_holds("bobby"));
}

#[test]
fn a_purged_binding_with_a_waived_error_is_undecided_once() {
    let dir = Dir::new();
    let failed =
        |id| json!({"surface": "price", "binding": format!("E{id}"), "old": 1, "new_error": "Timeout"});
    dir.record((0..100).map(|id| pair(id, id, id)).chain((0..4).map(failed)));
    dir.assess("waiver add --surface price --new error:Timeout --reason known").ok();
    let undecided =
        || dir.assess("readiness --json").json()["surfaces"][0]["undecided_bindings"]["count"].clone();
    assert_eq!(undecided(), 4);
    dir.assess("purge --binding E* --yes").ok();
    assert_eq!(undecided(), 4);
}

#[test]
fn a_line_that_repeats_a_value_is_still_judged_by_all_that_it_has() {
    let dir = Dir::new();
    let same = |id: u64, more| with(pair(id, 1, 1), more);
    let lines = lines([
        same(0, json!({})),
        same(1, json!({"old_ms": 2})),
        same(2, json!({"new_error": "Timeout"})),
        same(3, json!({"old_error": "Timeout"})),
        same(4, json!({"old_again": 2})),
        same(5, json!({"old_again_error": "Timeout"})),
        same(6, json!({"tags": {"team": "red"}})),
        same(7, json!({"version": "v2"})),
        same(8, json!({"surface": "tax"})),
        same(9, json!({"binding": null})),
    ]);
    let summary = dir.pipe("record --json", lines).json();
    let counts = ["agreed", "diverged", "undecided", "rejected"].map(|outcome| summary[outcome].clone());
    assert_eq!(counts, [5, 2, 2, 1]);
    let sql = "SELECT group_concat(binding || name || text, ' ' ORDER BY binding) FROM agreements
               JOIN surfaces ON surfaces.id = surface_id JOIN trait_sets ON trait_sets.id = traits_id";
    let kept: String = dir.db().query_row(sql, [], |row| row.get(0)).unwrap();
    assert_eq!(kept, "0price 1price 6pricetag.team=red\n 7priceversion=v2\n 8tax");
    assert_eq!(dir.number("SELECT sum(count) FROM timings"), 1);
}

#[test]
fn divergences_with_the_same_values_keep_their_own_inputs() {
    let dir = Dir::new();
    let inputs = |id: u64, inputs| with(pair(id, 1, 2), json!({"inputs": inputs}));
    dir.pipe(
        "record",
        lines([inputs(0, json!({"n": 1})), inputs(1, json!({"n": 2})), inputs(2, json!(null))]),
    )
    .ok();
    let sql = "SELECT group_concat(binding || inputs, ' ' ORDER BY binding) FROM divergences_view";
    let kept: String = dir.db().query_row(sql, [], |row| row.get(0)).unwrap();
    assert_eq!(kept, r#"0{"n":1} 1{"n":2} 2{}"#);
}

#[test]
fn no_line_gets_anothers_values_when_more_are_repeated_than_can_be_remembered() {
    let dir = Dir::new();
    let value = |id: u64| id / 2 % 1500;
    dir.write("pairs.jsonl", lines((0..6000).map(|id| pair(id, value(id), value(id) + value(id) % 2))));
    dir.assess("record pairs.jsonl").ok();
    assert_eq!(dir.number("SELECT count(*) FROM divergences_view"), 3000);
    assert_eq!(dir.number("SELECT count(*) FROM divergences_view WHERE old + 0 = binding / 2 % 1500"), 3000);
}

#[test]
fn a_line_with_a_faulty_tag_or_time_is_rejected_and_its_divergence_is_still_logged() {
    let dir = Dir::new();
    let faults = [
        json!({"tags": {"coupons": ["X"]}}),
        json!({"tags": {"a b": 1}}),
        json!({"new_ms": -1}),
        json!({"at": "soon"}),
        json!({"at": "2999-01-01", "new_error": ""}),
        json!({"old_error": false, "new_error": false}),
        json!({"version": {}, "old_again_error": {}}),
    ];
    let faulty = faults
        .iter()
        .enumerate()
        .flat_map(|(id, fault)| [with(pair(id, 1, 2), fault.clone()), with(pair(id, 1, 1), fault.clone())]);
    let summary = dir.pipe("record --json", lines(faulty)).json();
    assert_eq!(["rejected", "diverged", "agreed"].map(|count| summary[count].clone()), [14, 7, 0]);
    // It may have had the tag.
    dir.assess("waiver add --surface price --old (number) --new (number) --unless tag.coupons=X --reason r")
        .ok();
    assert_eq!(dir.assess("divergences --status open --json").json().as_array().unwrap().len(), 7);
}

#[test]
fn a_rejected_line_keeps_a_divergence_in_a_number_that_json_lacks() {
    for at in ["soon", "2999-01-01"] {
        let dir = Dir::new();
        let line = format!(r#"{{"binding": "A", "surface": "s", "old": 1, "new": NaN, "at": "{at}"}}"#);
        assert_eq!(dir.pipe("record --json", line).json()["diverged"], 1);
    }
}

/// `JSON.stringify` drops a key whose value is `undefined`.
#[test]
fn a_line_without_a_readable_new_side_is_rejected_and_logged_as_the_new_codes_error() {
    for new_side in [json!({"new": "ABSENT"}), json!({"new_error": true}), json!({"new_error": {"code": 5}})]
    {
        let dir = Dir::new();
        let input = lines([pair("A", 1, 1), with(pair("B", 1, 1), new_side), pair("C", 1, 1)]);
        assert_eq!(dir.pipe("record --json", input).exits(2).json()["rejected"], 1);
        assert_eq!(dir.rows(), ["B price 1 error:unreadable error 1"]);
    }
}
