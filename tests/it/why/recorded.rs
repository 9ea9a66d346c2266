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
