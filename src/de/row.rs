//! Structs that are read from objects: every field through [`Read`], and keys in any letter case.

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::MapDeserializer;
use serde::de::{
    self, DeserializeOwned, DeserializeSeed, Deserializer, IntoDeserializer, MapAccess, Visitor,
};

use super::names::not_among;
use super::read::{Entries, Read};

/// What a row does with keys and forms other than its own.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shape {
    /// Unknown keys are ignored, as hosts send whole rows.
    Open,
    /// As `Open`, and a bare string stands for the first field.
    Short,
    /// An unknown key is an error that suggests the nearest name.
    Strict,
}

/// Declares a row and its [`Shape`]. A field that was not given has its default and is not written.
macro_rules! row {
    (
        $(#[$meta:meta])*
        $vis:vis struct $name:ident: $shape:ident { $($(#[$attr:meta])* $field:ident: $type:ty,)+ }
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
            fn read<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Option<Self>, D::Error> {
                $crate::de::row::read(input, $crate::de::row::Shape::$shape)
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

pub(crate) fn read<'de, T: DeserializeOwned, D: Deserializer<'de>>(
    input: D,
    shape: Shape,
) -> Result<Option<T>, D::Error> {
    input.deserialize_any(RowVisitor(shape, PhantomData))
}

struct RowVisitor<T>(Shape, PhantomData<T>);

impl<'de, T: DeserializeOwned> Visitor<'de> for RowVisitor<T> {
    type Value = Option<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object, written as {\"key\": value}")
    }
    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(None)
    }
    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        if self.0 != Shape::Short {
            return Err(E::invalid_type(de::Unexpected::Other("text"), &self));
        }
        // A derived struct also knows its fields by number.
        T::deserialize(MapDeserializer::new([(0u64, text)].into_iter())).map(Some)
    }
    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        T::deserialize(Keys { inner: map, fields: &[], shape: self.0 }).map(Some)
    }
}

/// Wraps an object, and then each of its keys, to respell keys as the struct's fields are spelled.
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

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, A::Error> {
        self.inner.next_key_seed(Keys { inner: seed, fields: self.fields, shape: self.shape })
    }
    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.inner.next_value_seed(seed)
    }
}

impl<'de, K: DeserializeSeed<'de>> DeserializeSeed<'de> for Keys<K> {
    type Value = K::Value;

    fn deserialize<D: Deserializer<'de>>(self, key: D) -> Result<K::Value, D::Error> {
        key.deserialize_str(self)
    }
}

impl<'de, K: DeserializeSeed<'de>> Visitor<'de> for Keys<K> {
    type Value = K::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    #[inline]
    fn visit_str<E: de::Error>(self, mut key: &str) -> Result<K::Value, E> {
        let strict = self.shape == Shape::Strict;
        // Searching for every key would slow a tick. These are the forms that other tools give them: PowerShell
        // capitalises them, and SQL turns `isDraft`, the shortest with a capital, into `isdraft`.
        let respelled = key.starts_with(|first: char| first.is_ascii_uppercase())
            || (key.len() >= 7 && key.bytes().all(|byte| byte.is_ascii_lowercase()));
        if strict || respelled {
            match self.fields.iter().find(|field| field.eq_ignore_ascii_case(key)) {
                Some(field) => key = field,
                None if strict => return Err(E::custom(not_among("key", key, self.fields))),
                None => {}
            }
        }
        self.inner.deserialize(key.into_deserializer())
    }
}
