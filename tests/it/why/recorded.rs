//! The causes of differences in recorded values.

use serde_json::{Value, json};

use super::causes;
use super::fleet::Luck;
use crate::samples::{DAY, START, pair, with};
use crate::support::Dir;

/// An id that always differs, items in another order, a score with float error, and three wrong totals.
fn orders(seed: u64, id_in_items: bool) -> Vec<Value> {
    let mut luck = Luck(seed);
    let order = |index: u64| {
        let (total, score) = (luck.below(9000) as f64 / 100.0 + 10.0, luck.below(1000) as f64 / 7.0);
        let mut side = |is_new: bool| {
            let mut item =
                |sku| json!({"sku": sku, "line": if id_in_items { luck.below(1 << 40) } else { 0 }});
            let mut items = ["a", "b", "c"].map(&mut item);
            if is_new && luck.percent(95) {
                items.rotate_left(1);
            }
            let wrong = [(100, 0.01), (200, 5.0), (300, 7.0)].iter().find(|(at, _)| is_new && *at == index);
            json!({
                "trace": format!("t{}", luck.below(1 << 40)), "items": items,
                "score": score + if is_new && luck.percent(30) { 3e-12 } else { 0.0 },
                "total": ((total + wrong.map_or(0.0, |(_, gap)| *gap)) * 100.0).round() / 100.0,
            })
        };
        pair(format!("order-{index}"), side(false), side(true))
    };
    (0..500).map(order).collect()
}

#[test]
fn noise_is_found_and_a_rare_real_difference_stays_open() {
    for id_in_items in [false, true] {
        let dir = Dir::new();
        dir.record(orders(1, id_in_items));
        assert!(causes(&dir).iter().all(|cause| !cause.contains("/total")));
        dir.assess("why --write new.toml").ok();
        let policy: toml::Table = dir.read("new.toml").parse().unwrap();
        let rules = serde_json::to_value(&policy["surfaces"]["price"]).unwrap();
        let mut ignored = rules["ignore"].as_array().unwrap().clone();
        ignored.sort_by_key(Value::to_string);
        assert_eq!(ignored, ["/items/*/line", "/trace"][usize::from(!id_in_items)..]);
        assert_eq!((&rules["unordered"], &rules["tolerance"]), (&json!(["/items"]), &json!(1e-9)));

        let fresh = Dir::with_policy(&dir.read("new.toml"));
        assert_eq!(fresh.record(orders(2, id_in_items))["diverged"], 3);
    }
}

#[test]
fn the_waivers_of_the_noise_leave_the_real_difference_open() {
    let dir = Dir::new();
    dir.record(orders(1, false));
    for cause in dir.assess("why --json").json()["causes"].as_array().unwrap() {
        dir.sh(cause["waiver"].as_str().unwrap()).ok();
    }
    assert_eq!(dir.assess("divergences --status open --json").json().as_array().unwrap().len(), 3);
}

#[test]
fn an_answer_that_is_always_wrong_is_never_ignored() {
    for value in [|price| json!(price), |price| json!({"price": price})] {
        let dir = Dir::new();
        dir.record((0..100).map(|id: u64| pair(id, value(id), value(id + 500))));
        dir.assess("why --write new.toml").ok();
        assert_eq!((dir.read("new.toml"), causes(&dir).len()), (String::new(), 0));
    }
}

/// Orders that differ only in this field, which is absent where it is `"ABSENT"`.
fn differing_in(key: &str, sides: impl Fn(u64) -> [Value; 2]) -> Dir {
    let dir = Dir::new();
    dir.record((0..70).map(|id| {
        let [old, new] = sides(id).map(|value| with(json!({"sku": id, key: 0}), json!({key: value})));
        pair(id, old, new)
    }));
    dir
}

fn is_ignored(dir: &Dir) -> bool {
    dir.assess("why --write new.toml").ok();
    dir.read("new.toml").contains("ignore")
}

fn random(id: u64) -> [u64; 2] {
    let mut luck = Luck(id + 1);
    [luck.below(1 << 40), luck.below(1 << 40)]
}

fn hex(id: u64) -> [String; 2] {
    random(id).map(|it| format!("{it:010x}"))
}

type Sides = fn(u64) -> [Value; 2];

#[test]
#[rustfmt::skip]
fn a_field_that_is_always_wrong_is_never_ignored() {
    let wrong: [(&str, Sides, &str); 24] = [
        ("total", |id| [json!(100 + id), json!(0)], "nearly every comparison, as in 1"),
        ("total", |id| [json!(100 + id), json!(99 + id)], "nearly every comparison"),
        ("total", |id| random(id).map(|it| json!(it % 100_000)), "nearly every comparison"),
        ("micros", |id| [0, 7].map(|fee| json!(START + id + fee)), "nearly every comparison"),
        ("allowed", |_| [json!(false), json!(true)], "the same two values, false → true."),
        ("tax", |id| [json!(id), json!("ABSENT")], " → (absent)."),
        ("path", |_| [json!(""), Value::Null], r#"the same two values, "" → null."#),
        ("trace_id", |id| [json!(format!("t{id}")), json!("t999")], r#" → "t999"."#),
        ("code", |id| [json!(format!("inv-{id}")), json!(format!("inv{id:04}"))], "nearly every comparison"),
        ("width", |id| [id, id + 1].map(|it| json!(format!("{it}px"))), "nearly every comparison"),
        ("due_at", |id| [9, 10].map(|hour| json!(format!("2026-06-04T{hour:02}:00:00.{id:03}Z"))), "nearly every comparison"),
        ("due_at", |id| [1, 1000].map(|unit| json!((START + id) * unit)), "nearly every comparison"),
        ("customer_id", |id| [1000, 1001].map(|first| json!(format!("cus_{}", first + id))), r#"as in "cus_10"#),
        ("customer_id", |id| [0, 500].map(|first| json!(START + first + id)), "nearly every comparison"),
        ("customer_id", |id| [id, id + 1].map(|it| json!(hex(it)[0])), "nearly every comparison"),
        ("customer_id", |id| [json!(format!("customer-{id}")), json!(hex(id)[0])], "nearly every comparison"),
        ("customer_id", |id| ["7", "8"].map(|last| json!(hex(id)[0].clone() + last)), "nearly every comparison"),
        ("etag", |id| hex(id).map(Value::from), "nearly every comparison"),
        ("ETag", |id| hex(id).map(Value::from), "nearly every comparison"),
        ("hashed_password", |id| hex(id).map(Value::from), "nearly every comparison"),
        ("gitsha", |id| hex(id).map(Value::from), "nearly every comparison"),
        ("sha256_hex", |id| hex(id).map(Value::from), "nearly every comparison"),
        ("iban", |id| [89, 79].map(|check| json!(format!("DE{check}{}", 370_400_440 + id))), "nearly every comparison"),
        ("trace_id", |id| [json!(hex(id)[0]), if id == 7 { Value::Null } else { json!(hex(id)[1]) }], "looks like a random id"),
    ];
    for (key, sides, expected) in wrong {
        let dir = differing_in(key, sides);
        let printed = dir.assess("why").ok().stdout;
        assert!(!is_ignored(&dir) && printed.contains(expected), "{key}: {printed}");
    }
}

#[test]
fn random_ids_and_times_are_ignored_with_a_comment() {
    let noise: [(&str, Sides); 4] = [
        ("share_id", |id| hex(id).map(Value::from)),
        ("trace_id", |id| hex(id).map(|it| json!(format!("req-{}", &it[2..])))),
        ("hashed_at", |id| [1, 2].map(|second| json!(format!("2026-06-04T09:00:0{second}.{id:03}Z")))),
        ("updatedAt", |id| [0, 1].map(|later| json!(START + id + later))),
    ];
    for (key, sides) in noise {
        let dir = differing_in(key, sides);
        assert!(is_ignored(&dir), "{key}");
        assert!(dir.read("new.toml").contains(&format!("\"/{key}\", # guessed by assess why")));
    }
}

#[test]
fn an_id_that_the_old_code_gives_twice_is_no_noise() {
    let dir = Dir::new();
    dir.record((0..70).map(|id| {
        let [old, new] = hex(id).map(|value| json!({"sku": id, "customer_id": value}));
        with(pair(id, old.clone(), new), if id % 10 == 0 { json!({"old_again": old}) } else { json!({}) })
    }));
    assert!(!is_ignored(&dir) && causes(&dir).is_empty());
    assert!(dir.assess("why").ok().stdout.contains("the old code gave the same value twice"));
}

#[test]
fn noise_on_one_line_excuses_no_other() {
    let dir = differing_in("name", |id| ["Ann", "undefined"].map(|name| json!(format!("{name} {id}"))));
    let run = |name: &str| json!({"sku": 1, "name": name});
    dir.record([with(pair("again", run("Ann 1"), run("undefined 1")), json!({"old_again": run("x")}))]);
    assert!(!is_ignored(&dir));
}

#[test]
fn one_pair_among_agreements_is_shown_by_why_and_by_no_report() {
    let dir = differing_in("card", |id| [json!("4111 1111"), json!(if id < 38 { "" } else { "4111 1111" })]);
    let rest = &dir.assess("why --json").ok().json()["unexplained"][0];
    let pair = json!({"old": "\"4111 1111\"", "new": "\"\""});
    assert_eq!((&rest["because"], &rest["pair"]), (&json!("same_pair"), &pair));
    for format in ["table", "json", "markdown", "html"] {
        let report = dir.assess(&format!("readiness --format {format}")).ok().stdout;
        assert!(report.contains("same") && !report.contains("4111 1111"), "{report}");
    }
}

#[test]
fn the_order_of_the_rows_changes_no_estimate_and_no_example() {
    let line = |index: u64| {
        let (id, turn) = (index / 3, index % 3);
        let key = if turn == 0 && id % 4 == 0 { "tax" } else { "total" };
        let new = with(json!({"total": id + 1 + turn, "tax": 0}), json!({key: id + 5 + turn}));
        let (old, tags) = (json!({"total": id, "tax": 0}), json!({"eu": id < 300}));
        with(pair(id, old.clone(), if id < 700 { new } else { old }), json!({"tags": tags, "at": START}))
    };
    let [forward, backward] = [(0..2700).collect::<Vec<_>>(), (0..2700).rev().collect()].map(|order| {
        let dir = Dir::new();
        dir.record(order.into_iter().map(line));
        let report = dir.assess("readiness --json").ok().json();
        let classes = report["surfaces"][0]["classes"].as_array().unwrap().iter();
        let causes: Vec<_> = classes.map(|it| [it["causes"].clone(), it["unexplained"].clone()]).collect();
        (causes, dir.assess("why").ok().stdout)
    });
    assert!(json!(forward.0).to_string().contains(r#""estimated":true"#));
    assert_eq!(forward, backward);
}

#[test]
fn a_tag_explains_a_difference_but_not_one_that_only_goes_with_the_answer() {
    let dir = Dir::new();
    let mut luck = Luck(1);
    dir.record((0..600).map(|id: u64| {
        let currency = luck.pick(&["eur", "usd", "jpy"]);
        with(
            pair(id, id, if currency == "jpy" { id + 1000 } else { id }),
            json!({"tags": {"currency": currency}}),
        )
    }));
    for is_old_wrong in [true, false] {
        dir.record((0..600).map(|id: u64| {
            let right = id.is_multiple_of(2);
            let flawed = right != luck.percent(10);
            let line = if is_old_wrong { pair(id, flawed, right) } else { pair(id, right, flawed) };
            with(line, json!({"surface": format!("allowed-{is_old_wrong}"), "tags": {"admin": right}}))
        }));
    }
    assert_eq!(causes(&dir), ["price (number) (number) differs  when tag.currency=jpy"]);
}

#[test]
fn a_version_is_a_cause_only_beside_another() {
    for (is_canary, expected) in [(false, 0), (true, 1)] {
        let dir = Dir::new();
        dir.record((0..600).map(|id: u64| {
            let is_new = if is_canary { id.is_multiple_of(2) } else { id >= 300 };
            let line = pair(id, 1, if is_new && id.is_multiple_of(3) { 2 } else { 1 });
            with(line, json!({"version": u8::from(is_new), "at": START + id * DAY / 100}))
        }));
        assert_eq!(causes(&dir).len(), expected);
    }
}

#[test]
fn a_tolerance_for_one_number_never_hides_a_rare_cent_in_another() {
    let dir = Dir::new();
    dir.record((0..100).map(|id: u64| {
        let new = json!({"score": if id < 50 { 3.12 } else { 3.11 }, "total": if id == 70 { 20.01 } else { 20.0 }});
        let old = json!({"score": if id < 50 { 3.1151 } else { 3.11 }, "total": if id == 70 { 20.006 } else { 20.0 }});
        pair(id, old, new)
    }));
    assert_eq!(causes(&dir), ["price (object) (object) differs /score"]);
    dir.assess("why --write new.toml").ok();
    assert_eq!(dir.read("new.toml"), "");
}

#[test]
fn a_real_difference_among_noise_at_its_pointer_is_no_part_of_the_cause_or_of_a_waiver() {
    let dir = Dir::new();
    dir.record((0..100).map(|id: u64| {
        let total = if id == 70 { 20.004 } else { 20.0 + 3e-12 };
        pair(id, json!({"total": total}), json!({"total": 20.0}))
    }));
    let found = dir.assess("why --json").ok().json();
    let cause = &found["causes"][0];
    assert_eq!((&cause["bindings"], &cause["of"], &cause["waiver"]), (&json!(99), &json!(100), &Value::Null));
    assert_eq!(found["unexplained"][0]["examples"], json!(["70"]));
}
