//! Structs that cannot be rows, as they are generic or have fields without a default. Serde derives their reading,
//! and their keys match as a row's do.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{
    self, Deserialize, DeserializeOwned, DeserializeSeed, Deserializer, IntoDeserializer, MapAccess, Visitor,
};

use super::read::Read;
use super::row::{AN_OBJECT, Shape};

/// Reads a strict struct that has [`required`] fields, and adds `advice` to serde's error for a missing one.
pub(crate) fn read_requiring<'de, T: DeserializeOwned, D: Deserializer<'de>>(
    input: D,
    advice: &'static str,
) -> Result<Option<T>, D::Error> {
    input.deserialize_any(StructVisitor { advice, read: PhantomData })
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

pub(crate) fn from_object<'de, T: DeserializeOwned, A: MapAccess<'de>>(
    object: A,
    shape: Shape,
) -> Result<T, A::Error> {
    T::deserialize(Keys { inner: object, fields: &[], shape })
}

struct StructVisitor<T> {
    /// For a missing field.
    advice: &'static str,
    read: PhantomData<T>,
}

impl<'de, T: DeserializeOwned> Visitor<'de> for StructVisitor<T> {
    type Value = Option<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(AN_OBJECT)
    }
    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(None)
    }
    fn visit_str<E: de::Error>(self, _: &str) -> Result<Self::Value, E> {
        Err(E::invalid_type(de::Unexpected::Other("text"), &self))
    }
    fn visit_map<A: MapAccess<'de>>(self, object: A) -> Result<Self::Value, A::Error> {
        from_object(object, Shape::Strict).map(Some).map_err(|error| {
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

    fn visit_str<E: de::Error>(self, key: &str) -> Result<K, E> {
        let place = self.shape.find_key(key, self.fields)?;
        K::deserialize(place.map_or("", |place| self.fields[place]).into_deserializer())
    }
}
