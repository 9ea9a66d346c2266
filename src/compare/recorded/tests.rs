use serde_json::json;

use super::*;

fn recorder(rules: &str) -> Recorder {
    Recorder::new(format!("[surfaces.s]\n{rules}").parse().unwrap())
}

fn judge(rules: &str, fields: &str) -> JudgedRecord {
    let record = serde_json::from_str(&format!(r#"{{"binding": 1, "surface": "s", {fields}}}"#)).unwrap();
    recorder(rules).judge(&record).unwrap().unwrap()
}

fn spell(class: &ValueClass) -> String {
    let differences = class.differences.iter().map(|found| format!(" {}={}", found.pointer, found.change));
    format!(
        "{} {}{}{}",
        class.old,
        class.new,
        differences.collect::<String>(),
        if class.is_cut { " cut" } else { "" }
    )
}

fn verdict(judged: &JudgedRecord) -> String {
    judged.class.as_ref().map_or_else(|| format!("{:?}", judged.comparison.outcome), spell)
}

fn values(judged: &JudgedRecord) -> serde_json::Value {
    serde_json::from_str(judged.values.as_ref().unwrap()).unwrap()
}

#[test]
#[rustfmt::skip]
fn a_class_says_where_and_how_and_a_first_format_row_gets_the_same() {
    for (old, new, expected) in [
        (r#""allow""#, r#""deny:no_role""#, "allow deny:no_role =value"),
        ("true", "null", "true null =type"),
        ("true", r#""true""#, r#"true "true" =type"#),
        ("null", "7", "(null) (number) =type"),
        (r#""allow""#, r#""order-17""#, "(text) (text) =value"),
        ("1250", "1249", "(number) (number) =value"),
        ("1780272000000", "1780272000001", "(number) (number) =value"),
        ("19.99", "19.49", "(number) (number) =value"),
        ("0", "0.4", "(number) (number) =value"),
        ("0.3", "0.30000000000000004", "(number) (number) =rounding"),
        ("2.67", "2.68", "(number) (number) =rounding"),
        ("3.14159", "3.14", "(number) (number) =rounding"),
        ("9007199254740993", "9007199254740992", "(number) (number) =rounding"),
        (r#""a.example""#, r#""A.example""#, "(text) (text) =case"),
        (r#""a b""#, r#""a  b ""#, "(text) (text) =space"),
        (r#""2026-06-04T09:00:00Z""#, r#""2026-06-04 11:00:00+02:00""#, "(text) (text) =same_time"),
        (r#""2026-06-01T00:00:00Z""#, "1780272000", "(text) (number) =same_time"),
        ("1780272000", r#""1780272000""#, "(number) (text) =type"),
        (r#""2026-06-04T09:00:00Z""#, r#""2026-06-04T09:00:00+02:00""#, "(text) (text) =value"),
        ("[1,2,3]", "[3,1,2]", "(list) (list) =order"),
        ("[1,2,3]", "[2,3]", "(list) (list) /*=removed"),
        ("[1,3]", "[1,2,3]", "(list) (list) /*=added"),
        (r#"{"a":[{"n":1},{"n":2}],"b":1}"#, r#"{"a":[{"n":5},{"n":6}],"c":1}"#, "(object) (object) /a/*/n=value /b=removed /c=added"),
        (r#"{"ann@example.com":{"n":1}}"#, r#"{"ann@example.com":{"n":"1"}}"#, "(object) (object) /*/n=type"),
    ] {
        let judged = judge("", &format!(r#""old": {old}, "new": {new}"#));
        assert_eq!(verdict(&judged), expected, "{old} {new}");
        let row = ValueClass::of_shown(&judged.comparison.old, &judged.comparison.new, &[""; 0]);
        assert_eq!(spell(&row), expected, "{old} {new}");
    }
}

#[test]
fn a_first_format_row_that_was_cut_has_a_cut_class() {
    let judged = judge("", &format!(r#""old": [{{"n": 1}}, "{}"], "new": []"#, "x".repeat(200)));
    let class = ValueClass::of_shown(&judged.comparison.old, "[]", &["/0/n", "/1"]);
    assert_eq!(spell(&class), "(list) (list) /*=value /*/n=value cut");
    assert_eq!(spell(&ValueClass::of_shown("12", "error:Timeout", &[""; 0])), "(number) error:Timeout");
}

#[test]
#[rustfmt::skip]
fn errors_noise_and_unusual_values_are_judged() {
    for (rules, fields, expected) in [
        ("", r#""old": "allow", "new_error": "E""#, "allow error:E"),
        ("", r#""old_error": "E", "new_error": "E""#, "error:E error:E"),
        ("errors = ['E']", r#""old_error": "E", "new_error": "E""#, "Agreed"),
        ("errors = ['E', 'F']", r#""old_error": "E", "new_error": "F""#, "error:E error:F"),
        ("", r#""old": {"\ud83d": "a\ud83d"}, "new": {"\uD83D": "a\uD83D"}"#, "Agreed"),
        ("", r#""old": "a\ud83d", "new": "a\ud83e""#, "(text) (text) =value"),
        ("tolerance = 1", r#""old": {"$numberDouble": "NaN"}, "new": {"$numberDouble":"NaN"}"#, "Agreed"),
        ("", r#""old": {"$numberDouble": "NaN"}, "new": null"#, "(number) (null) =type"),
        ("unordered = true", r#""old": [{"a": 1, "id": "x"}, {"a": 2, "id": "y"}], "new": [{"a": 3, "id": "x"}, {"a": 0, "id": "y"}]"#, "(list) (list) /*/a=value"),
        ("", r#""old": {"$set": [1, {"$numberDecimal": "2.50"}]}, "new": {"$set": [2.5, 1]}"#, "Agreed"),
        ("", r#""old": [2, 1], "new": {"$set": [1, 2]}"#, "Agreed"),
        ("", r#""old": {"$set": [1, 2]}, "new": {"$set": [2]}"#, "(list) (list) /*=removed"),
        ("unordered = true", r#""old": [1, 2, 3], "new": [3, 2]"#, "(list) (list) /*=removed"),
        ("", r#""old": {"t": 1, "n": 1}, "old_again": {"t": 2, "n": 1}, "new": {"t": 3, "n": 1}"#, "Agreed /t"),
        ("", r#""old": {"t": 1, "n": 1}, "old_again": {"t": 2, "n": 1}, "new": {"t": 3, "n": 2}"#, "(object) (object) /n=value /t"),
        ("", r#""old": {"t": 1, "n": 1}, "old_again": {"t": 2, "n": 1}, "new": {"n": 1}"#, "(object) (object) /t=removed /t"),
        ("", r#""old": {"t": 1, "n": 1}, "old_again": {"t": 2, "n": 1}, "new": {"t": "x", "n": 1}"#, "(object) (object) /t=type /t"),
        ("", r#""old": {"t": 1, "n": 1}, "old_again": {"t": null, "n": 1}, "new": {"t": "x", "n": 1}"#, "Agreed /t"),
        ("", r#""old": {"t": 1, "n": 1}, "old_again": {"t": 2, "n": 1}, "new": {"t": {"$numberDouble": "NaN"}, "n": 1}"#, "(object) (object) /t=value /t"),
        ("", r#""old": {"a": [1], "n": 1}, "old_again": {"a": [1, 2], "n": 1}, "new": {"a": [3, 4, 5], "n": 1}"#, "Agreed /a"),
        ("", r#""old": {"a": [1], "n": 1}, "old_again": {"a": [1, 2], "n": 1}, "new": {"n": 1}"#, "(object) (object) /a=removed /a"),
        ("", r#""old": {"a": [1], "n": 1}, "old_again": {"a": [1, 2], "n": 1}, "new": {"a": "x", "n": 1}"#, "(object) (object) /a=type /a"),
        ("", r#""old": [1], "old_again": [1, 2], "new": [1]"#, "Undecided "),
        ("", r#""old": [1, 5], "old_again": [2, 5], "new": [3, 6]"#, "(list) (list) /*=value /*"),
        ("", r#""old": {"a": [1, 2]}, "old_again": {"a": [2, 1]}, "new": {"a": [2, 1]}"#, "Agreed /a"),
        ("", r#""old": {"a": [1, 2]}, "old_again": {"a": [2, 1]}, "new": {"a": [2]}"#, "(object) (object) /a/*=removed /a"),
        ("", r#""old": {"n": 1, "m": {"k17": 1}}, "old_again": {"n": 1, "m": {"k18": 1}}, "new": {"n": 1, "m": {"k19": 1}}"#, "Agreed /m/*"),
        ("", r#""old": {"n": 1, "k17": 1}, "old_again": {"n": 1, "k18": 1}, "new": {"n": 2, "k19": 1}"#, "(object) (object) /n=value /*"),
        ("", r#""old": {"k15": 1, "k17": 1}, "old_again": {"k15": 1, "k18": 1}, "new": {"k15": 2, "k19": 1}"#, "(object) (object) /*=value /*"),
        ("", r#""old": {"n": 1, "k17": 1}, "old_again": {"n": 1, "k18": 1}, "new": {"n": 1, "k19": 1, "k20": 1}"#, "(object) (object) /*/*=added /*"),
        ("", r#""old": {"n": 1, "k17": 1}, "old_again": {"n": 1, "k18": 1}, "new": {"n": 1}"#, "(object) (object) /*=removed /*"),
        ("", r#""old": {"n": 1, "k17": 1}, "old_again": {"n": 1}, "new": {"n": 1, "k19": 1, "k20": 1}"#, "Agreed /*"),
        ("", r#""old": {"k17": 1}, "old_again": {"k18": 1}, "new": {"k19": 1}"#, "Undecided /*"),
        ("", r#""old": {"n": 1, "*": 1}, "old_again": {"n": 1, "*": 2}, "new": {"n": 2, "*": 3}"#, "(object) (object) /n=value /*"),
        ("unordered = true", r#""old": [{"a": 1, "m": {"k15": 1, "k17": 1}}, {"a": 2, "m": {"k23": 1}}], "old_again": [{"a": 1, "m": {"k15": 1, "k18": 1}}, {"a": 2, "m": {"k23": 1}}], "new": [{"a": 1, "m": {"k15": 1, "k19": 1}}, {"a": 2, "m": {"k23": 9}}]"#, "(list) (list) /*/m/*=value /*/m/*"),
        ("", r#""old": 1, "old_again": 2, "new": 1"#, "Undecided "),
        ("", r#""old": {"t": 1}, "old_again": {"t": 2}, "new": {"t": 3}"#, "Undecided /t"),
        ("", r#""old": 1, "old_again_error": "E", "new": 2"#, "Undecided "),
        ("", r#""old": 1, "old_again": 2, "new_error": "E""#, "(number) error:E "),
        ("", r#""old": 1, "old_again": 1.0, "new": 2"#, "(number) (number) =value"),
    ] {
        let judged = judge(rules, fields);
        let noisy: String = judged.noisy.iter().map(|pointer| format!(" {pointer}")).collect();
        assert_eq!(verdict(&judged) + &noisy, expected, "{rules} {fields}");
    }
}

#[test]
fn traits_name_the_version_the_tags_and_the_differences() {
    let judged = judge("", r#""old": {"a": 1}, "new": {}, "version": "v2", "tags": {"EU": true}"#);
    assert_eq!(judged.traits.as_stored(), "version=v2\ntag.eu=true\ndiffers=/a\nchange=removed\n");

    let wide: BTreeMap<_, _> = (1..40).map(|length| ("k".repeat(length), 1)).collect();
    let judged = judge("", &format!(r#""old": {}, "new": {{}}"#, json!(wide)));
    assert_eq!(judged.traits.doubted().collect::<Vec<_>>(), ["differs", "change"]);
}

#[test]
fn a_row_shows_both_values_at_each_place_even_if_the_whole_is_too_large() {
    let value = |end: &str| json!({"a": [{"text": "x".repeat(20_000) + end}]});
    let judged = judge("", &format!(r#""old": {}, "new": {}"#, value("1"), value("2")));
    let shown = |end: &str| format!("…{}{end}", "x".repeat(30));
    let place = json!({"pointer": "/a/0/text", "change": "value", "old": shown("1"), "new": shown("2")});
    assert_eq!(values(&judged), json!({"differences": [place]}));
    assert_eq!(recorder("").judge_again("s", &judged.values.unwrap()), None);
}

#[test]
fn stored_values_are_judged_again_under_other_rules() {
    let rules = "ignore = ['/key', '/list/0']\nunordered = ['/set']";
    let judged = judge(
        rules,
        r#""old": {"key": 1, "list": [1, 2], "set": [1, 2]}, "new": {"key": 2, "list": [0, 2], "set": [2, 1]}"#,
    );
    assert_eq!(values(&judged)["new"], json!({"list": [null, 2], "set": [2, 1]}));
    let again = |rules| recorder(rules).judge_again("s", judged.values.as_ref().unwrap());
    assert_eq!(again(rules), Some((Outcome::Agreed, None)));
    assert_eq!(spell(&again("").unwrap().1.unwrap()), "(object) (object) /set=order");
    assert_eq!(again("unordered = true"), None, "what was ignored may have differed");
    assert!(judge(rules, r#""old": {"key": 1, "n": 1.0}, "new": {"n": 1}"#).values.is_none());
}

#[test]
fn a_surface_without_errors_keeps_its_released_fingerprint() {
    assert_eq!(
        format!("{:016x}", judge("tolerance = 1", r#""old": 1, "new": 1"#).comparison.logic.fingerprint),
        "8fb64d57a6f08a7b"
    );
}

#[test]
fn a_bad_pointer_is_refused_with_the_way_to_write_it() {
    for (pointer, advice) in
        [("items.id", "/items/*/id"), ("/a~b", "~0"), ("/**/id", "lone *"), ("/a[*]/b", "lone *")]
    {
        let error = format!("surfaces.s.ignore = ['{pointer}']").parse::<Policy>().unwrap_err();
        assert!(error.message.contains(advice), "{error}");
    }
}
