//! The host's own traits.

use compact_str::CompactString;
use serde::Deserializer;
use serde::de::Error;

use super::Traits;
use crate::de::read::{Entries, Put, Read, Scalar, scalar, schema};
use crate::de::row::defaulted;
use crate::model::text::{Key, quoted};

const MAX_TAGS: usize = 32;
const MAX_KEY: usize = 40;

/// Keys are in lower case, sorted and distinct. A value that is no short, plain word is kept as its hash.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub(crate) struct Tags(Vec<(CompactString, Key)>);

impl Tags {
    /// Of two with the same key, the later counts.
    pub fn new(tags: impl IntoIterator<Item = (CompactString, Key)>) -> Result<Self, String> {
        let mut tags: Vec<_> = tags.into_iter().collect();
        if tags.len() > MAX_TAGS {
            return Err(format!("has over {MAX_TAGS} keys; send those that may explain a divergence"));
        }
        for (key, _) in &mut tags {
            check_key(key)?;
            key.make_ascii_lowercase();
        }
        tags.reverse();
        tags.sort_by(|left, right| left.0.cmp(&right.0));
        tags.dedup_by(|earlier, later| earlier.0 == later.0);
        Ok(Self(tags))
    }

    pub fn add_to(&self, traits: &mut Traits) {
        for (key, value) in &self.0 {
            traits.0.extend(["tag.", key, "=", &value.0, "\n"]);
        }
    }
}

pub(super) fn check_key(key: &str) -> Result<(), String> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
    if (1..=MAX_KEY).contains(&key.len()) && key.bytes().all(is_plain) {
        return Ok(());
    }
    Err(format!(
        "{} cannot be a tag's key; use up to {MAX_KEY} letters, digits, `_`, `-` and `.`",
        quoted(key)
    ))
}

struct TagValue(Key);

scalar!(foreign TagValue, "a short word, a number or a flag", |value| {
    let text = match value {
        Scalar::Bool(flag) => Some(if flag { "true" } else { "false" }.into()),
        Scalar::Text(_) => value.text()?.map(|text| text.trim().into()),
        Scalar::Int(_) | Scalar::Float(_) => Some(value.id().ok().flatten().unwrap_or_else(|| value.to_string().into())),
    };
    Ok(text.map(|text| TagValue(Key::new(text))))
});

impl Read for Tags {
    fn read_to<'de, D: Deserializer<'de>>(input: D, place: impl Put<Self>) -> Result<bool, D::Error> {
        let Some(Entries(tags)) = Entries::<TagValue>::read(input)? else { return Ok(false) };
        let tags =
            Self::new(tags.into_iter().map(|(key, value)| (key, value.0))).map_err(D::Error::custom)?;
        Ok(place.put_given(Some(tags)))
    }
}

impl serde::Serialize for Tags {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

defaulted!(Tags);
schema!(Tags, {
    "type": ["object", "null"],
    "maxProperties": MAX_TAGS,
    "additionalProperties": { "type": ["string", "number", "boolean", "null"] },
});
