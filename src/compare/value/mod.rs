//! JSON compared by value, with a surface's noise taken out.

mod change;
mod noise;
mod number;
mod pairing;
mod pointer;
mod walk;

use compact_str::{CompactString, format_compact};
use serde::de::{Deserialize, Deserializer, Visitor};

pub(super) use self::noise::Noise;
use self::number::Number;
pub(crate) use self::pointer::is_general;
pub(super) use self::pointer::{concrete, general, general_of_written};
pub(super) use self::walk::{Place, differences};
use crate::model::record::NotFinite;
use crate::model::text::{cut, hash};

/// A longer value is shown cut, with a hash of the whole.
pub(super) const SHOWN: usize = 120;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Value {
    Flag(bool),
    Null,
    Number(Number),
    NotFinite(NotFinite),
    Text(CompactString),
    /// With whether its order is noise. If so, it is sorted.
    List(Vec<Value>, bool),
    /// Sorted by key.
    Object(Vec<(CompactString, Value)>),
    /// Stands for a value of this kind, which is all that two runs of the old code had in common.
    Noisy(&'static str),
}

impl Value {
    /// What a class says in place of the value.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Flag(_) => "(flag)",
            Self::Null => "(null)",
            Self::Number(_) | Self::NotFinite(_) => "(number)",
            Self::Text(_) => "(text)",
            Self::List(..) => "(list)",
            Self::Object(_) => "(object)",
            Self::Noisy(kind) => kind,
        }
    }

    /// What is left of it where it is noise. NaN and the infinities never are.
    fn masked(&self) -> Self {
        if let Self::NotFinite(_) = self { self.clone() } else { Self::Noisy(self.kind()) }
    }

    /// Whether it holds anything but lists, objects and what stands for noise.
    pub fn has_content(&self) -> bool {
        match self {
            Self::Null | Self::Noisy(_) => false,
            Self::List(items, _) => items.iter().any(Self::has_content),
            Self::Object(fields) => fields.iter().any(|(_, value)| value.has_content()),
            _ => true,
        }
    }

    /// A string bare, and anything else as compact JSON.
    pub fn shown(&self) -> CompactString {
        match self {
            Self::Text(text) | Self::Number(Number(text)) => shortened(text),
            Self::NotFinite(number) => number.word().into(),
            Self::Flag(flag) => CompactString::const_new(if *flag { "true" } else { "false" }),
            other => {
                let mut json = Vec::with_capacity(64);
                other.write(&mut json, NotFinite::word);
                shortened(str::from_utf8(&json).unwrap_or_default())
            }
        }
    }

    /// Appends compact JSON, with NaN and the infinities spelled by `spell`.
    pub fn write(&self, json: &mut Vec<u8>, spell: fn(NotFinite) -> &'static str) {
        let separate = |index: usize, json: &mut Vec<u8>| json.extend((index > 0).then_some(b','));
        match self {
            Self::Flag(flag) => json.extend_from_slice(if *flag { b"true" } else { b"false" }),
            Self::Null => json.extend_from_slice(b"null"),
            Self::Number(Number(text)) => json.extend_from_slice(text.as_bytes()),
            Self::NotFinite(number) => json.extend_from_slice(spell(*number).as_bytes()),
            Self::Text(text) => write_string(text, json),
            Self::Noisy(kind) => write_string(kind, json),
            Self::List(items, _) => {
                json.push(b'[');
                for (index, item) in items.iter().enumerate() {
                    separate(index, json);
                    item.write(json, spell);
                }
                json.push(b']');
            }
            Self::Object(fields) => {
                json.push(b'{');
                for (index, (key, value)) in fields.iter().enumerate() {
                    separate(index, json);
                    write_string(key, json);
                    json.push(b':');
                    value.write(json, spell);
                }
                json.push(b'}');
            }
        }
    }
}

pub(super) fn write_string(text: &str, json: &mut Vec<u8>) {
    // Writing to memory cannot fail.
    let _ = serde_json::to_writer(json, text);
}

fn shortened(text: &str) -> CompactString {
    if text.len() <= SHOWN || text.chars().nth(SHOWN).is_none() {
        return text.into();
    }
    format_compact!("{} #{:016x}", cut(text, SHOWN), hash(text.as_bytes()))
}

/// A JSON string in which half a surrogate pair, as left by cutting an emoji in two, reads as `�d83d`.
#[derive(PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub(super) struct AnyText(pub CompactString);

impl<'de> Deserialize<'de> for AnyText {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_bytes(AnyTextVisitor)
    }
}

struct AnyTextVisitor;

impl Visitor<'_> for AnyTextVisitor {
    type Value = AnyText;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a string")
    }

    /// serde_json gives a surrogate the three bytes that UTF-8 would, if it allowed one.
    fn visit_bytes<E>(self, mut bytes: &[u8]) -> Result<AnyText, E> {
        let mut text = CompactString::default();
        while let Some(chunk) = bytes.utf8_chunks().next() {
            text.push_str(chunk.valid());
            let Some(([_, high, low], rest)) = bytes[chunk.valid().len()..].split_first_chunk() else {
                break;
            };
            let unit = 0xd000 | u16::from(high & 0x3f) << 6 | u16::from(low & 0x3f);
            text.push_str(&format_compact!("\u{fffd}{unit:x}"));
            bytes = rest;
        }
        Ok(AnyText(text))
    }
}
