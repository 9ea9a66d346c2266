//! The old and the new value at each place where a group differs, and whether each run makes them up.

use foldhash::HashSet;
use heck::ToSnakeCase;
use serde_json::Value as Json;

use super::case::Case;
use crate::compare::difference::Difference;
use crate::model::text::cut;
use crate::model::time::Time;
use crate::readiness::cause::ValuePair;
use crate::readiness::selector::matches_pointer;

const SHOWN: usize = 60;
/// A smaller number is likelier an amount than an id or a Unix time.
const LARGE: f64 = 1e9;
/// Two random ids differ in at least so many characters. Two from a counter seldom do.
const FAR_APART: usize = 6;
const DIGEST_WORDS: [&str; 11] = [
    "blake",
    "checksum",
    "cksum",
    "digest",
    "etag",
    "fingerprint",
    "hash",
    "hmac",
    "md5",
    "signature",
    "xxh",
];
/// These count only at the end of a word, or `share_id` would be a digest.
const DIGEST_ENDINGS: [&str; 7] = ["commit", "crc", "integrity", "oid", "sha", "sig", "sum"];

/// A side is `None` where it lacks the key or the item.
#[derive(PartialEq)]
pub(super) struct Place {
    old: Option<Json>,
    new: Option<Json>,
}

impl Place {
    pub fn all_in(case: &Case, Difference { pointer, change }: &Difference) -> Vec<Self> {
        let is_ours = |place: &&Json| {
            place["change"] == change.as_str()
                && place["pointer"].as_str().is_some_and(|it| matches_pointer(pointer, it))
        };
        let values = case.values().unwrap_or_default();
        let places = values["differences"].as_array().into_iter().flatten().filter(is_ours);
        places.map(|place| Self { old: place.get("old").cloned(), new: place.get("new").cloned() }).collect()
    }

    pub fn numbers(&self) -> Option<(f64, f64)> {
        self.old.as_ref()?.as_f64().zip(self.new.as_ref()?.as_f64())
    }

    fn texts(&self) -> Option<(&str, &str)> {
        self.old.as_ref()?.as_str().zip(self.new.as_ref()?.as_str())
    }

    pub fn shown(&self) -> ValuePair {
        let show = |side: &Option<Json>| side.as_ref().map(|value| cut(&value.to_string(), SHOWN));
        ValuePair { old: show(&self.old), new: show(&self.new) }
    }
}

/// Whether these values of so many cases look like readings of a clock or random ids. Any other id may just be wrong.
pub(super) fn are_made_up(places: &[Place], cases: usize, pointer: &str) -> bool {
    let distinct = |side: fn(&Place) -> &Option<Json>| places.iter().map(side).collect::<HashSet<_>>();
    let (olds, news) = (distinct(|place| &place.old), distinct(|place| &place.new));
    let variety = olds.len().min(news.len());
    let is_filled = |place: &Place| {
        place.numbers().is_some()
            || place.texts().is_some_and(|(old, new)| !old.is_empty() && !new.is_empty())
    };
    if variety <= 2 || !places.iter().all(is_filled) {
        return false;
    }
    let numbers: Vec<_> = places.iter().filter_map(Place::numbers).collect();
    let higher = numbers.iter().filter(|(old, new)| new > old).count();
    let goes_both_ways = 10 * higher.min(numbers.len() - higher) >= numbers.len();
    // An id that both sides know was looked up, and for the wrong record.
    let may_be_random = olds.is_disjoint(&news) && !is_named_as_digest(pointer);
    let is_named = is_named_as_time(pointer);
    let is_made_up = |(place, next): &(&Place, &Place)| match (place.texts(), place.numbers()) {
        (Some((old, new)), _) => match (old.parse::<Time>(), new.parse::<Time>()) {
            // Whole minutes are a wrong zone or a wrong term, and no later reading of the clock.
            (Ok(old), Ok(new)) => (old.micros() - new.micros()) % 60_000_000 != 0,
            _ => may_be_random && next.texts().is_some_and(|next| are_random_ids((old, new), next)),
        },
        (_, Some((old, new))) => {
            let (low, high) = (old.min(new), old.max(new));
            let is_random = may_be_random && goes_both_ways && high - low > low / 100.0;
            let is_later = is_named && high < 2.0 * low && (high - low) % 60.0 != 0.0;
            low >= LARGE && (is_random || is_later)
        }
        _ => false,
    };
    let with_next = places.iter().zip(places.iter().cycle().skip(1));
    2 * variety >= cases && 5 * with_next.filter(is_made_up).count() >= 4 * places.len()
}

/// Such as `/files/*/sha256` or `/contentHash/hex`. A digest looks random, but depends only on the input.
fn is_named_as_digest(pointer: &str) -> bool {
    let (lower, spaced) = (pointer.to_ascii_lowercase(), pointer.to_snake_case());
    let mut words =
        spaced.split(|letter: char| !letter.is_alphabetic()).map(|word| word.trim_end_matches('s'));
    DIGEST_WORDS.iter().any(|word| lower.contains(word))
        || words.any(|word| DIGEST_ENDINGS.iter().any(|ending| word.ends_with(ending)))
}

/// Such as `/items/*/updatedAt` or `/timestamp`.
fn is_named_as_time(pointer: &str) -> bool {
    let key = pointer.rsplit('/').next().unwrap_or_default().to_ascii_lowercase();
    let last_word = key.rsplit(['_', '-']).next().unwrap_or_default();
    ["at", "ts", "time", "timestamp"].contains(&last_word)
        || ["At", "Time"].iter().any(|end| pointer.ends_with(end))
}

/// Whether an old and a new id are unlike each other, and unlike those of another place.
fn are_random_ids((old, new): (&str, &str), (other_old, other_new): (&str, &str)) -> bool {
    let are_far_apart = |(left, right): (&str, &str)| {
        left.bytes().rev().zip(right.bytes().rev()).filter(|(left, right)| left != right).count() >= FAR_APART
    };
    // With the same number in it, it is one id in two spellings.
    is_id(old)
        && is_id(new)
        && !digits(old).eq(digits(new))
        && [(old, new), (old, other_old), (new, other_new)].into_iter().all(are_far_apart)
}

/// Such as a UUID, but not `19.99` or a sentence.
fn is_id(text: &str) -> bool {
    let has = |is_so: fn(&u8) -> bool| text.as_bytes().iter().any(is_so);
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b':' | b'='))
        && has(u8::is_ascii_digit)
        && has(u8::is_ascii_alphabetic)
}

fn digits(text: &str) -> impl Iterator<Item = u8> {
    text.bytes().filter(u8::is_ascii_digit).skip_while(|digit| *digit == b'0')
}
