//! Reads values as hosts really write them. Null, absent and `""` all mean "not given".

use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use compact_str::{CompactString, ToCompactString};
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::names::{quoted, same_name};

const EMPTY: &str = "is empty; give a value or leave it out";

/// A value that may be left out.
pub(crate) trait Read: Sized {
    /// The longest list allowed. Set it for types that take far more memory than their text.
    const MAX_LIST: usize = usize::MAX;

    /// Returns whether it was given.
    fn read_to<'de, D: Deserializer<'de>>(input: D, place: impl Put<Self>) -> Result<bool, D::Error>;

    #[inline]
    fn read<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Self>, D::Error> {
        let mut value = None;
        Self::read_to(input, &mut value).map(|_| value)
    }
}

/// Where a value that is read goes.
pub(crate) trait Put<T>: Sized {
    fn put(&mut self, make: impl FnOnce() -> T) -> &mut T;

    /// Returns whether there was one.
    #[inline]
    fn put_given(mut self, value: Option<T>) -> bool {
        value.map(|value| self.put(|| value)).is_some()
    }
}

impl<T> Put<T> for &mut Option<T> {
    #[inline]
    fn put(&mut self, make: impl FnOnce() -> T) -> &mut T {
        self.get_or_insert_with(make)
    }
}

impl<T> Put<T> for &mut Vec<T> {
    #[inline]
    fn put(&mut self, make: impl FnOnce() -> T) -> &mut T {
        // Unlike `push`, this makes room first, so that the value can be made there.
        let place = self.len();
        self.extend(std::iter::once_with(make));
        &mut self[place]
    }
}

/// In the place of another value.
pub(crate) struct Over<'a, T>(pub &'a mut T);

impl<T> Put<T> for Over<'_, T> {
    #[inline]
    fn put(&mut self, make: impl FnOnce() -> T) -> &mut T {
        *self.0 = make();
        self.0
    }
}

struct InBox<P>(P);

impl<T, P: Put<Box<T>>> Put<T> for InBox<P> {
    #[inline]
    fn put(&mut self, make: impl FnOnce() -> T) -> &mut T {
        self.0.put(|| Box::write(Box::new_uninit(), make()))
    }
}

/// Adapts [`Read`] to serde.
pub(crate) struct Optional<T>(pub Option<T>);

impl<'de, T: Read> Deserialize<'de> for Optional<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        T::read(input).map(Self)
    }
}

/// Adapts [`Read`] to serde where the value must be there, as in a list.
pub(crate) struct Required<T>(pub T);

impl<'de, T: Read> Deserialize<'de> for Required<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        T::read(input)?.map(Self).ok_or_else(|| de::Error::custom(EMPTY))
    }
}

/// Anything but a list, an object or null. Its methods are inlined, as the processor stalls on copying their results.
#[derive(Clone, Copy)]
pub(crate) enum Scalar<'a> {
    Bool(bool),
    Int(i128),
    Float(f64),
    Text(&'a str),
}

impl<'a> Scalar<'a> {
    /// The text, unless it is blank.
    #[inline(always)]
    pub fn text(self) -> Result<Option<&'a str>, String> {
        match self {
            Self::Text(text) => Ok((!text.trim_ascii_start().is_empty()).then_some(text)),
            other => Err(format!("{other} is not text; put it in quotes")),
        }
    }

    /// Text, or a whole number as text.
    #[inline(always)]
    pub fn id(self) -> Result<Option<CompactString>, String> {
        self.with_id(|text| text.into())
    }

    /// What `read` makes of [`Self::id`], which then need not be copied.
    #[inline(always)]
    pub fn with_id<T>(self, read: impl FnOnce(&str) -> T) -> Result<Option<T>, String> {
        const EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
        let digits;
        let text = match self {
            Self::Int(number) => {
                digits = number.to_compact_string();
                Some(digits.as_str())
            }
            Self::Float(number) if number.abs() < EXACT => {
                digits = compact_str::format_compact!("{number}");
                Some(digits.as_str())
            }
            other => other.text()?,
        };
        Ok(text.map(read))
    }
}

impl fmt::Display for Scalar<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Int(value) => value.fmt(f),
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Text(value) => quoted(value).fmt(f),
        }
    }
}

/// Hands a scalar to a function, which says whether it is a value. The text describes the expected one in errors.
pub(crate) struct ScalarVisitor<F>(pub &'static str, pub F);

impl<F: FnOnce(Scalar<'_>) -> Result<bool, String>> Visitor<'_> for ScalarVisitor<F> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
    fn visit_unit<E>(self) -> Result<bool, E> {
        Ok(false)
    }
    fn visit_bool<E: de::Error>(self, value: bool) -> Result<bool, E> {
        self.1(Scalar::Bool(value)).map_err(E::custom)
    }
    fn visit_i64<E: de::Error>(self, value: i64) -> Result<bool, E> {
        self.1(Scalar::Int(value.into())).map_err(E::custom)
    }
    fn visit_u64<E: de::Error>(self, value: u64) -> Result<bool, E> {
        self.1(Scalar::Int(value.into())).map_err(E::custom)
    }
    fn visit_f64<E: de::Error>(self, value: f64) -> Result<bool, E> {
        self.1(Scalar::Float(value)).map_err(E::custom)
    }
    #[inline]
    fn visit_str<E: de::Error>(self, value: &str) -> Result<bool, E> {
        self.1(Scalar::Text(value)).map_err(E::custom)
    }
}

/// Implements [`Read`] from a function of a [`Scalar`], and `Deserialize` too unless the type is `foreign`.
macro_rules! scalar {
    (foreign $type:ty, $expecting:literal, $(at most $limit:ident,)? |$value:ident| $read:expr) => {
        impl $crate::de::read::Read for $type {
            $(const MAX_LIST: usize = $limit;)?

            #[inline]
            fn read_to<'de, D: serde::Deserializer<'de>>(
                input: D,
                place: impl $crate::de::read::Put<Self>,
            ) -> Result<bool, D::Error> {
                let read = |$value: $crate::de::read::Scalar<'_>| -> Result<Option<Self>, String> { $read };
                let put = |value: $crate::de::read::Scalar<'_>| Ok(place.put_given(read(value)?));
                input.deserialize_any($crate::de::read::ScalarVisitor($expecting, put))
            }
        }
    };
    ($type:ty, $($rest:tt)+) => {
        $crate::de::read::scalar!(foreign $type, $($rest)+);
        $crate::de::read::deserialize_as_required!($type);
    };
}

macro_rules! deserialize_as_required {
    ($type:ty) => {
        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                $crate::de::read::Required::deserialize(input).map(|value| value.0)
            }
        }
    };
}

/// Gives a type that is read by hand its JSON Schema.
macro_rules! schema {
    ($type:ty, $schema:tt) => {
        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }
            fn inline_schema() -> bool {
                true
            }
            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($schema)
            }
        }
    };
}

pub(crate) use {deserialize_as_required, scalar, schema};

// Rows dumped from SQL carry their flags as 0 and 1.
scalar!(foreign bool, "true or false", |value| match value {
    Scalar::Bool(flag) => Ok(Some(flag)),
    Scalar::Int(number @ (0 | 1)) => Ok(Some(number == 1)),
    Scalar::Text(text) if text.trim().is_empty() => Ok(None),
    Scalar::Text(text) if text.trim().eq_ignore_ascii_case("true") => Ok(Some(true)),
    Scalar::Text(text) if text.trim().eq_ignore_ascii_case("false") => Ok(Some(false)),
    Scalar::Text(digit @ ("0" | "1")) => Ok(Some(digit == "1")),
    other => Err(format!("{other} is not a flag; write true or false")),
});

scalar!(foreign u64, "a whole number", |value| {
    let refuse = || format!("{value} is not a whole number from 0 up");
    match value {
        Scalar::Int(number) => number.try_into().map(Some).map_err(|_| refuse()),
        _ => value.id().map_err(|_| refuse())?.map(|text| text.trim().parse().map_err(|_| refuse())).transpose(),
    }
});

scalar!(foreign f64, "a number", |value| match value {
    Scalar::Int(number) if number >= 0 => Ok(Some(number as f64)),
    Scalar::Float(number) if number >= 0.0 && number.is_finite() => Ok(Some(number)),
    other => Err(format!("{other} is not a number from 0 up")),
});

scalar!(foreign CompactString, "text", |value| value.id());

// A command's argument may be empty or blank, so a `String` is kept as it is.
scalar!(foreign String, "text", |value| match value {
    Scalar::Text(text) => Ok(Some(text.to_owned())),
    other => Ok(other.id()?.map(String::from)),
});

scalar!(foreign Duration, "a duration such as 30m", |value| {
    value.id()?.map(|text| duration(&text)).transpose()
});

/// Reads `30m`, `12h` or `7d`.
pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    // To humantime a capital M is a month, which nobody means by "30M".
    humantime::parse_duration(&text.trim().to_lowercase())
        .map_err(|_| format!("{} is not a duration; write it as 30s, 30m, 12h or 7d", quoted(text)))
}

impl<T: Read> Read for Vec<T> {
    #[inline]
    fn read_to<'de, D: Deserializer<'de>>(input: D, place: impl Put<Self>) -> Result<bool, D::Error> {
        struct ListVisitor<P, T>(P, PhantomData<T>);

        impl<'de, T: Read, P: Put<Vec<T>>> Visitor<'de> for ListVisitor<P, T> {
            type Value = bool;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a list, written as [...]")
            }
            fn visit_unit<E>(self) -> Result<bool, E> {
                Ok(false)
            }
            #[inline]
            fn visit_seq<A: SeqAccess<'de>>(mut self, items: A) -> Result<bool, A::Error> {
                read_items(self.0.put(Vec::new), items).map(|()| true)
            }
        }

        input.deserialize_any(ListVisitor(place, PhantomData))
    }
}

pub(crate) fn read_items<'de, T: Read, A: SeqAccess<'de>>(
    list: &mut Vec<T>,
    mut items: A,
) -> Result<(), A::Error> {
    struct Item<'a, T>(&'a mut Vec<T>);

    impl<'de, T: Read> DeserializeSeed<'de> for Item<'_, T> {
        type Value = ();

        #[inline]
        fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
            T::read_to(input, self.0)?.then_some(()).ok_or_else(|| de::Error::custom(EMPTY))
        }
    }

    while items.next_element_seed(Item(list))?.is_some() {
        if list.len() > T::MAX_LIST {
            return Err(de::Error::custom(format!(
                "has over {} entries; use fewer, wider ones",
                T::MAX_LIST
            )));
        }
    }
    Ok(())
}

/// An object whose keys are the user's own names, in the order written.
#[derive(Clone, Debug, PartialEq, schemars::JsonSchema)]
#[schemars(inline)]
pub(crate) struct Entries<T>(
    #[schemars(with = "std::collections::BTreeMap<String, T>")] pub Vec<(CompactString, T)>,
);

impl<T> Default for Entries<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Entries<T> {
    /// The last entry of that name, in any letter case.
    pub fn get(&self, name: &str) -> Option<&T> {
        self.0.iter().rev().find(|(key, _)| same_name(key, name)).map(|(_, value)| value)
    }

    pub fn names(&self) -> Vec<&str> {
        self.0.iter().map(|(name, _)| name.as_str()).collect()
    }
}

impl<T: serde::Serialize> serde::Serialize for Entries<T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

impl<T: Read> Read for Entries<T> {
    fn read_to<'de, D: Deserializer<'de>>(input: D, place: impl Put<Self>) -> Result<bool, D::Error> {
        struct EntriesVisitor<T>(PhantomData<T>);

        impl<'de, T: Read> Visitor<'de> for EntriesVisitor<T> {
            type Value = Option<Entries<T>>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object of names and their values")
            }
            fn visit_unit<E>(self) -> Result<Self::Value, E> {
                Ok(None)
            }
            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut entries = Vec::new();
                while let Some((key, Optional(value))) = map.next_entry()? {
                    if let Some(value) = value {
                        entries.push((key, value));
                    }
                }
                Ok(Some(Entries(entries)))
            }
        }

        Ok(place.put_given(input.deserialize_any(EntriesVisitor(PhantomData))?))
    }
}

/// For a large value, which would otherwise be copied at every step.
impl<T: Read> Read for Box<T> {
    #[inline]
    fn read_to<'de, D: Deserializer<'de>>(input: D, place: impl Put<Self>) -> Result<bool, D::Error> {
        T::read_to(input, InBox(place))
    }
}

/// Reads an object as a `T`, and passes over a list or a scalar.
pub(crate) fn if_object<'de, T: Read, D: Deserializer<'de>>(input: D) -> Result<Option<T>, D::Error> {
    struct ObjectVisitor<T>(PhantomData<T>);

    impl<'de, T: Read> Visitor<'de> for ObjectVisitor<T> {
        type Value = Option<T>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object, a list or a count")
        }
        fn visit_unit<E>(self) -> Result<Self::Value, E> {
            Ok(None)
        }
        fn visit_u64<E>(self, _: u64) -> Result<Self::Value, E> {
            Ok(None)
        }
        fn visit_str<E>(self, _: &str) -> Result<Self::Value, E> {
            Ok(None)
        }
        fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
            de::IgnoredAny.visit_seq(items).map(|_| None)
        }
        fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
            T::read(de::value::MapAccessDeserializer::new(map))
        }
    }

    input.deserialize_any(ObjectVisitor(PhantomData))
}

/// A name in a setting that takes no wildcard. With one it would match nothing, and say nothing of that.
#[derive(Clone, Debug, PartialEq, serde::Serialize, schemars::JsonSchema)]
#[schemars(inline)]
pub(crate) struct Literal<T>(pub T);

impl<T: Read> Read for Literal<T> {
    fn read_to<'de, D: Deserializer<'de>>(input: D, place: impl Put<Self>) -> Result<bool, D::Error> {
        let Some(text) = CompactString::read(input)? else { return Ok(false) };
        refuse_wildcard(&text).map_err(de::Error::custom)?;
        Ok(place.put_given(T::read(de::value::StrDeserializer::new(&text))?.map(Self)))
    }
}

pub(crate) fn refuse_wildcard(name: &str) -> Result<(), String> {
    if name.contains('*') {
        return Err(format!("{} has a `*`, which is no wildcard here; give each name in full", quoted(name)));
    }
    Ok(())
}
