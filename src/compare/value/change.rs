//! The kind of change between two values that are not compared part by part.

use super::Value;
use super::number::Number;
use crate::compare::difference::ValueChange;
use crate::model::time::Time;

/// Longer than any spelling of a time.
const MAX_TIME: usize = 48;

pub(super) fn between(old: &Value, new: &Value) -> ValueChange {
    match (old, new) {
        (Value::Number(old), Value::Number(new)) if old.is_rounding_of(new) => ValueChange::Rounding,
        (Value::Text(old), Value::Text(new)) if lower_case(old).eq(lower_case(new)) => ValueChange::Case,
        (Value::Text(old), Value::Text(new)) if unspaced(old).eq(unspaced(new)) => ValueChange::Space,
        (Value::Text(_), _) | (_, Value::Text(_)) if is_same_time(old, new) => ValueChange::SameTime,
        _ if old.kind() != new.kind() => ValueChange::Type,
        _ => ValueChange::Value,
    }
}

fn lower_case(text: &str) -> impl Iterator<Item = char> {
    text.chars().flat_map(char::to_lowercase)
}

fn unspaced(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(|letter| !letter.is_whitespace())
}

fn is_same_time(old: &Value, new: &Value) -> bool {
    let (Value::Text(old) | Value::Number(Number(old))) = old else { return false };
    let (Value::Text(new) | Value::Number(Number(new))) = new else { return false };
    let time = |text: &str| (text.len() <= MAX_TIME).then(|| text.parse::<Time>().ok())?;
    // Ten digits could be a Unix time, but beside other digits they are likelier an id.
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    !(is_digits(old) && is_digits(new)) && time(old).is_some_and(|old| time(new) == Some(old))
}
