//! `assess eval`, and how input and the policy are read.

use serde_json::json;

use crate::background::Background;
use crate::samples::{NOW, lines, met, pull, with};
use crate::support::{Dir, eventually, project};

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

/// As editors, Windows and PowerShell save it.
fn saved_forms(text: &str) -> [Vec<u8>; 4] {
    let crlf = text.replace('\n', "\r\n");
    [
        format!("\u{feff}{text}").into(),
        utf16(&crlf),
        crlf.into(),
        format!("\n\n{}", text.replace('\n', "\n \n")).into(),
    ]
}

#[test]
fn it_prints_an_assessment_a_line_and_opens_no_log() {
    let dir = Dir::new();
    let ran =
        dir.pipe(&format!("eval - --now {NOW}"), lines([met("ENG-1", pull(7)), json!({"id": 42})])).ok();
    insta::assert_snapshot!(ran.stdout);
    assert!(!dir.path("assess.db").exists());
}

#[test]
fn surfaces_give_the_old_word_that_agrees_even_once_they_are_retired() {
    let policy = "[surfaces.busy]\nanswer = 'worker'\nretired = true\nmeans = { yes = ['running'], no = ['none'] }\n\
                  [surfaces.price]\ntolerance = 1";
    for (workers, word) in [
        (json!([{"status": "running"}]), json!("yes")),
        (json!([]), json!("no")),
        (json!([{"status": "failed"}]), json!(null)),
        (json!([{}]), json!(null)),
    ] {
        let line =
            Dir::with_policy(policy).pipe("eval -", lines([json!({"id": 1, "workers": workers})])).json();
        assert_eq!(line["surfaces"].get("busy"), Some(&word), "{workers}");
        assert_eq!(line["surfaces"].get("price"), None);
    }
}

#[test]
fn explain_adds_the_sentences_that_show_prints() {
    let dir = Dir::new();
    let binding = met("A", with(pull(7), json!({"isDraft": true})));
    let explanation = &dir.pipe("eval - --explain", lines([binding.clone()])).json()["explanation"];
    assert_eq!(explanation["gate"][0], "#7 is a draft");
    dir.tick([binding]);
    let shown = dir.assess("show A").stdout;
    for sentence in explanation.as_object().unwrap().values().flat_map(|part| part.as_array().unwrap()) {
        assert!(shown.contains(sentence.as_str().unwrap()), "{sentence} {shown}");
    }
}

#[test]
fn a_stream_answers_every_line_with_one_line_before_the_next_is_sent() {
    let dir = Dir::new();
    let mut eval = Background::start(dir.assess_command("eval --stream"));
    let too_long = format!(r#"{{"id": "A", "body": "{}"}}"#, "x".repeat(17 << 20));
    for (count, (question, answer)) in [
        ("\u{feff}{\"id\": \"A\"}\r", r#"{"binding":"A""#),
        (r#"{"id": "cut", "pulls": ["#, r#"{"error":"pulls: the record is cut short"#),
        ("", r#"{"error":"the line is empty"#),
        (r#"{"id": 1} {"id": 2}"#, r#"{"error":"the line has more"#),
        ("{}", r#"{"error":"id: is missing"#),
        (&too_long, r#"{"error":"the record is larger"#),
        (r#"{"id": "B"}"#, r#"{"binding":"B""#),
    ]
    .into_iter()
    .enumerate()
    {
        eval.send(&format!("{question}\n"));
        eventually("it answers", || eval.stdout().lines().count() > count);
        assert!(eval.stdout().lines().nth(count).unwrap().starts_with(answer), "{}", eval.stdout());
    }
    assert_eq!((eval.finish().code(), eval.stdout().lines().count()), (Some(2), 7));
}

#[test]
fn a_check_passes_only_if_there_are_bindings_and_all_pass() {
    let (dir, good) = (Dir::with_policy(""), with(met("A", pull(7)), json!({"scope": {}})));
    dir.pipe("eval - --check gate --check boundary", lines([good.clone()])).ok();
    dir.pipe("eval - --check gate", lines([good.clone(), json!({"id": "B"})])).exits(1);
    dir.pipe("eval - --check boundary", lines([met("A", pull(7))])).exits(1);
    dir.pipe("eval - --check gate", "").exits(1).says("no bindings");
    dir.pipe("eval - --check gate", lines([good, json!({})])).exits(2).says("<stdin>:2: id: is missing");
}

#[test]
fn a_closed_pipe_is_no_error_and_does_not_pass_a_check() {
    let dir = Dir::with_policy("");
    dir.write(
        "in.jsonl",
        lines((0..2000).map(|id| met(&id.to_string(), pull(7))).chain([json!({"id": "last"})])),
    );
    let ran = dir.sh("(assess eval in.jsonl; echo $? >&2) | true; (assess eval in.jsonl --check gate || echo $? >&2) | true").ok();
    assert_eq!(ran.stderr, "0\n1\n");
}

#[test]
fn files_read_the_same_however_they_were_saved() {
    let dir = Dir::new();
    let (fleet, policy) = ["fleet.jsonl", "assess.toml"]
        .map(|name| std::fs::read_to_string(project("fixtures").join(name)).unwrap())
        .into();
    let pulls = serde_json::to_string_pretty(&[pull(7), pull(8)]).unwrap();
    let eval = |fleet: &[u8], policy: &[u8], pulls: &[u8]| {
        dir.write("assess.toml", policy);
        dir.pipe("eval -", fleet).ok().stdout + &dir.pipe("eval - --from gh", pulls).ok().stdout
    };
    let clean = eval(fleet.as_bytes(), policy.as_bytes(), pulls.as_bytes());
    assert_eq!(clean.lines().count(), fleet.lines().count() + 2);
    for ((fleet, policy), pulls) in
        saved_forms(&fleet).iter().zip(saved_forms(&policy)).zip(saved_forms(&pulls))
    {
        assert_eq!(eval(fleet, &policy, &pulls), clean);
    }
    let recase = |text: &str, words: &[&str]| {
        words.iter().fold(text.to_owned(), |text, word| text.replace(word, &word.to_uppercase()))
    };
    let (fleet, policy) = (
        recase(&fleet, &["\"review\"", "\"running\"", "\"workers\"", "\"id\""]),
        recase(&policy, &["[gate]", "[gate.", "\"project\"", "review ="]),
    );
    assert_eq!(
        eval(fleet.as_bytes(), policy.as_bytes(), pulls.replace("MERGEABLE", "mergeable").as_bytes()),
        clean
    );
}

#[test]
fn a_key_is_the_same_in_any_letter_case_and_with_any_separators() {
    let eval = |policy: &str, binding: &str| Dir::with_policy(policy).pipe("eval -", binding).ok().stdout;
    let policy = "gate.min_approvals = 2";
    let binding = json!({"id": "A", "spec_hash": "a", "pulls": [pull(7)]}).to_string();
    let expected = eval(policy, &binding);
    for (key, spellings) in [
        ("headRefOid", &["HeadRefOid", "headRefOID", "headrefoid", "head_ref_oid", "HEAD-REF-OID"][..]),
        ("spec_hash", &["specHash", "spechash", "Spec-Hash"]),
        ("pulls", &["pULLS", "pulls_"]),
        ("min_approvals", &["minApprovals", "MIN-APPROVALS"]),
    ] {
        for spelling in spellings {
            let respelled = eval(&policy.replace(key, spelling), &binding.replace(key, spelling));
            assert_eq!(respelled, expected, "{spelling}");
        }
    }
    assert_eq!(eval(policy, &binding.replacen('{', r#"{"_id": {"$oid": "1"}, "#, 1)), expected);
    let twice = r#"{"id": "A", "spec_hash": "a", "specHash": "b"}"#;
    Dir::new().pipe("eval -", twice).exits(2).says("duplicate field `spec_hash`");
    Dir::with_policy("[retention]\nmaxRows = 0").assess("eval -").exits(2).says("assess.toml:2:");
}

#[test]
fn a_folder_is_its_json_files_in_order() {
    let dir = Dir::new();
    for (name, text) in [
        ("b.JSON", r#"[{"id": 2}, {"id": 3}]"#),
        ("a.jsonl", r#"{"id": 1}"#),
        ("notes.txt", "x"),
        (".a.json", "x"),
    ] {
        dir.write(format!("in/{name}"), text);
    }
    let ids: Vec<_> = dir.assess("eval in").ok().stdout.lines().map(|line| line[12..13].to_owned()).collect();
    assert_eq!(ids, ["1", "2", "3"]);
}

#[test]
fn gh_output_gets_ids_from_urls_and_advice_on_missing_fields() {
    let pulls = json!([{"url": "https://github.com/acme/shop/pull/7"}, pull(8), {"title": "x"}]);
    let ran = Dir::new()
        .pipe("eval - --from gh", pulls.to_string())
        .exits(2)
        .says("number: is missing")
        .says("gh pr list --limit 50 --json number,url,");
    assert!(
        ran.stdout.starts_with(r#"{"binding":"acme/shop#7""#) && ran.stdout.contains(r##"{"binding":"#8""##),
        "{}",
        ran.stdout
    );
    assert_eq!(Dir::new().pipe("eval - --from gh", pull(8).to_string()).ok().stderr, "");
}

#[test]
fn a_bad_policy_is_refused_with_its_line_and_a_way_out() {
    let errors = [
        "[gate]\nmin_aprovals = 2",
        "[gate]\nmin_approvals = -1",
        "[gate]\nowners = 'me'",
        "\n[gate",
        "[worker]\nheartbeat_timeout = 30",
        "\n[[gate.decide]]\npaths = ['a']",
        "[[gate.decide]]\ndecide = 'user'\npaths = []",
        "[boundary]\nbuild_outputs = ['bin/*.o']",
        "[boundary]\nroles.builder.writes = ['src']\ngroups.all = ['builder']",
        "[legacy]\nstock = ['workerInFlite']",
        "[surfaces.busy]\nanswer = 'worker'\nmeans = { true = ['runing'] }",
        "[surfaces.busy]\ncommand = ['x']",
        "[surfaces.gate]\nanswer = 'worker'",
        "[surfaces.liveness.stuck]\nretired = true",
        "[surfaces.price]\nignore = ['id']",
        "[readiness]\nmax_undecided = 5",
    ];
    insta::assert_snapshot!(
        errors.map(|policy| Dir::with_policy(policy).assess("eval -").exits(2).stderr).concat()
    );
}

#[test]
fn the_policy_and_the_log_are_found_from_anywhere_in_a_repository() {
    let dir = Dir::repo(&[("assess.toml", ""), ("deep/file", ""), ("other.toml", "")]);
    let found = |script: &str| {
        let summary = dir.sh(&format!("cd deep; {script} assess reconcile - --json")).ok().json();
        ["policy", "log"].map(|key| {
            summary[key].as_str().unwrap().replace(dir.path("").canonicalize().unwrap().to_str().unwrap(), "")
        })
    };
    assert_eq!(found(""), ["/assess.toml", "/.git/assess/assess.db"]);
    assert_eq!(found("ASSESS_CONFIG=../other.toml ASSESS_DB=x.db"), ["../other.toml", "x.db"]);
    assert_eq!(found("touch assess.toml; ASSESS_DB=")[0], "assess.toml");
    dir.assess("eval - --config gone.toml").exits(2).says("cannot read gone.toml");
}

#[test]
fn a_large_input_keeps_its_order_and_its_line_numbers() {
    let line = |id: usize| {
        if id % 1000 == 999 { "{\"id\": [\n".to_owned() } else { lines([met(&id.to_string(), pull(7))]) }
    };
    let ran = Dir::new().pipe("eval -", (0..3500).map(line).collect::<String>()).exits(2);
    let ids = ran.stdout.lines().map(|line| line.split('"').nth(3).unwrap().parse::<usize>().unwrap());
    assert!(ids.eq((0..3500).filter(|id| id % 1000 != 999)));
    ran.says("<stdin>:1000: ").says("<stdin>:2000: ").says("<stdin>:3000: ").says("3 records rejected");
}
