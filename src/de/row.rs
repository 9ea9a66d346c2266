//! Structs that are read from objects. Fields are read through [`Read`], and keys match by [`same_key`].

use std::fmt;
use std::marker::PhantomData;
use std::mem::discriminant;

use serde::de::value::MapDeserializer;
use serde::de::{
    self, Deserialize, DeserializeOwned, DeserializeSeed, Deserializer, IntoDeserializer, MapAccess, Visitor,
};

use super::names::{not_among, same_key};
use super::read::{Entries, Read};

/// How a row treats unknown keys, and values that are not objects.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shape {
    /// Unknown keys are ignored, as hosts send whole rows.
    Open,
    /// As `Open`, and a bare string stands for the first field.
    Short,
    /// An unknown key is an error that suggests the nearest name.
    Strict,
}

/// Declares a row and its [`Shape`]. A field that was not given has its default, and is not serialized.
/// A function after `then` gets each row that is read, to complete or refuse it.
macro_rules! row {
    (
        $(#[$meta:meta])*
        $vis:vis struct $name:ident: $shape:ident $(, then $settle:path)? { $($(#[$attr:meta])* $field:ident: $type:ty,)+ }
    ) => {
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        $(#[$meta])*
        #[schemars(transform = $crate::de::row::describe($crate::de::row::Shape::$shape))]
        $vis struct $name {
            $(
                $(#[$attr])*
                #[serde(
                    default,
                    deserialize_with = "crate::de::row::Field::read",
                    skip_serializing_if = "crate::de::row::Field::is_absent"
                )]
                pub(crate) $field: $type,
            )+
        }

        impl $crate::de::read::Read for $name {
            #[inline]
            fn read<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Option<Self>, D::Error> {
                let read = $crate::de::row::read(input, $crate::de::row::Shape::$shape);
                $(
                    let mut read = read;
                    if let Ok(Some(row)) = &mut read {
                        $settle(row).map_err(serde::de::Error::custom)?;
                    }
                )?
                read
            }
        }
    };
}

pub(crate) use row;

/// A type that a row's field may have.
pub(crate) trait Field: Default + PartialEq {
    fn read<'de, D: Deserializer<'de>>(input: D) -> Result<Self, D::Error>;

    fn is_absent(&self) -> bool {
        *self == Self::default()
    }
}

impl<T: Read + PartialEq> Field for Option<T> {
    fn read<'de, D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        T::read(input)
    }
}

/// Types for which "not given" is the same as their default.
macro_rules! defaulted {
    ($($type:ty $(where $item:ident)?),+) => {$(
        impl$(<$item: Read + PartialEq>)? $crate::de::row::Field for $type {
            fn read<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                <Self as $crate::de::read::Read>::read(input).map(Option::unwrap_or_default)
            }
        }
    )+};
}

pub(crate) use defaulted;

defaulted!(bool, compact_str::CompactString, Vec<T> where T, Entries<T> where T);

/// Makes a row's JSON Schema say what its shape accepts.
pub(crate) fn describe(shape: Shape) -> impl FnMut(&mut schemars::Schema) {
    move |schema| {
        match shape {
            Shape::Open => None,
            Shape::Short => schema.insert("type".into(), ["object", "string"].into()),
            Shape::Strict => schema.insert("additionalProperties".into(), false.into()),
        };
    }
}

/// Reads a strict struct that has [`required`] fields, and adds `advice` to serde's error for a missing one.
pub(crate) fn read_requiring<'de, T: DeserializeOwned, D: Deserializer<'de>>(
    input: D,
    advice: &'static str,
) -> Result<Option<T>, D::Error> {
    input.deserialize_any(RowVisitor { shape: Shape::Strict, advice, row: PhantomData })
}

/// Reads a list that says nothing sensible when it is empty.
pub(crate) fn one_or_more<'de, T: Read, D: Deserializer<'de>>(input: D) -> Result<Vec<T>, D::Error> {
    let list = <Vec<T> as Read>::read(input)?.filter(|list| !list.is_empty());
    list.ok_or_else(|| de::Error::custom("is empty; list one or more"))
}

/// Reads a field that must have a value.
pub(crate) fn required<'de, T: Read, D: Deserializer<'de>>(input: D) -> Result<T, D::Error> {
    T::read(input)?.ok_or_else(|| de::Error::custom("is empty; give it a value"))
}

pub(crate) fn read<'de, T: DeserializeOwned, D: Deserializer<'de>>(
    input: D,
    shape: Shape,
) -> Result<Option<T>, D::Error> {
    input.deserialize_any(RowVisitor { shape, advice: "", row: PhantomData })
}

struct RowVisitor<T> {
    shape: Shape,
    /// For a missing field.
    advice: &'static str,
    row: PhantomData<T>,
}

impl<'de, T: DeserializeOwned> Visitor<'de> for RowVisitor<T> {
    type Value = Option<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object, written as {\"key\": value}")
    }
    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(None)
    }
    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        if self.shape != Shape::Short {
            return Err(E::invalid_type(de::Unexpected::Other("text"), &self));
        }
        // A derived struct also knows its fields by number.
        T::deserialize(MapDeserializer::new([(0u64, text)].into_iter())).map(Some)
    }
    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        T::deserialize(Keys { inner: map, fields: &[], shape: self.shape }).map(Some).map_err(|error| {
            match error.to_string().strip_prefix("missing field `").and_then(|rest| rest.split_once('`')) {
                Some((key, _)) => de::Error::custom(format!("{key} is missing; {}", self.advice)),
                None => error,
            }
        })
    }
}

/// Wraps an object, and then each of its keys, to find the struct's field for each key.
struct Keys<A> {
    inner: A,
    fields: &'static [&'static str],
    shape: Shape,
}

impl<'de, A: MapAccess<'de>> Deserializer<'de> for Keys<A> {
    type Error = A::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, A::Error> {
        visitor.visit_map(self)
    }
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, A::Error> {
        visitor.visit_map(Self { fields, ..self })
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Keys<A> {
    type Error = A::Error;

    /// A derived struct asks for its keys here.
    fn next_key<K: Deserialize<'de>>(&mut self) -> Result<Option<K>, A::Error> {
        self.next_key_seed(Keys { inner: PhantomData, fields: self.fields, shape: self.shape })
    }
    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, A::Error> {
        self.inner.next_key_seed(seed)
    }
    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.inner.next_value_seed(seed)
    }
}

impl<'de, K: Deserialize<'de>> DeserializeSeed<'de> for Keys<PhantomData<K>> {
    type Value = K;

    fn deserialize<D: Deserializer<'de>>(self, key: D) -> Result<K, D::Error> {
        key.deserialize_str(self)
    }
}

impl<'de, K: Deserialize<'de>> Visitor<'de> for Keys<PhantomData<K>> {
    type Value = K;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    #[inline]
    fn visit_str<E: de::Error>(self, key: &str) -> Result<K, E> {
        // `K` is the derived enum of fields. Its own match is the fastest, so only keys that it ignores are searched for.
        let exact = K::deserialize(key.into_deserializer())?;
        let ignored = K::deserialize("".into_deserializer())?;
        if discriminant(&exact) != discriminant(&ignored) {
            return Ok(exact);
        }
        match self.fields.iter().find(|field| same_key(field, key)) {
            Some(field) => K::deserialize(field.into_deserializer()),
            None if self.shape != Shape::Strict => Ok(ignored),
            None => Err(E::custom(not_among("key", key, self.fields))),
        }
    }
}
