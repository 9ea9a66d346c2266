//! Structs that are read from objects. Fields are read through [`Read`], and keys match by [`same_key`].
//!
//! A row is filled where it will stay. Rows are large, and moving each up through the parser is slow.

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};

use super::names::{not_among, same_key};
use super::read::{Entries, Put, Read};

pub(super) const AN_OBJECT: &str = "an object, written as {\"key\": value}";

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

impl Shape {
    /// The place among `keys` of the one that this spells, or `None` if it is to be ignored.
    pub(super) fn find_key<E: de::Error>(self, key: &str, keys: &[&str]) -> Result<Option<usize>, E> {
        match keys.iter().position(|known| same_key(known, key)) {
            None if self == Self::Strict => Err(E::custom(not_among("key", key, keys))),
            place => Ok(place),
        }
    }
}

/// What [`row!`] knows of a struct.
pub(crate) trait Row: Default {
    const SHAPE: Shape;
    /// In the order of its fields.
    const KEYS: &[&str];

    /// The place of the key that is spelled just so.
    fn place_of(key: &str) -> Option<usize>;
    fn fill<'de, D: Deserializer<'de>>(&mut self, place: usize, input: D) -> Result<(), D::Error>;
    fn finish(&mut self) -> Result<(), String>;
}

/// Declares a row and its [`Shape`]. A field that was not given has its default, and is not serialized. Its key is its
/// name, or the text after `as`. A function after `then` gets each row that is read, to complete or refuse it.
macro_rules! row {
    (
        $(#[$meta:meta])*
        $vis:vis struct $name:ident: $shape:ident $(, then $settle:path)? {
            $($(#[$attr:meta])* $field:ident $(as $key:literal)?: $type:ty,)+
        }
    ) => {
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, schemars::JsonSchema)]
        $(#[$meta])*
        #[schemars(transform = $crate::de::row::describe($crate::de::row::Shape::$shape))]
        $vis struct $name {
            $(
                $(#[$attr])*
                #[serde(default, skip_serializing_if = "crate::de::row::Field::is_absent" $(, rename = $key)?)]
                pub(crate) $field: $type,
            )+
        }

        const _: () = {
            use $crate::de::row::{Field, Row, Shape, row};

            #[expect(non_camel_case_types, reason = "its variants are the row's fields")]
            enum Place { $($field),+ }

            impl Row for $name {
                const SHAPE: Shape = Shape::$shape;
                const KEYS: &[&str] = &[$(row!(@key $field $($key)?)),+];

                #[inline]
                fn place_of(key: &str) -> Option<usize> {
                    match key {
                        $(row!(@key $field $($key)?) => Some(Place::$field as usize),)+
                        _ => None,
                    }
                }

                #[inline]
                fn fill<'de, D: serde::Deserializer<'de>>(&mut self, place: usize, input: D) -> Result<(), D::Error> {
                    match [$(Place::$field),+][place] {
                        $(Place::$field => Field::fill(&mut self.$field, input),)+
                    }
                }

                #[inline]
                fn finish(&mut self) -> Result<(), String> {
                    $($settle(self)?;)?
                    Ok(())
                }
            }
        };

        impl $crate::de::read::Read for $name {
            #[inline]
            fn read_to<'de, D: serde::Deserializer<'de>>(
                input: D,
                place: impl $crate::de::read::Put<Self>,
            ) -> Result<bool, D::Error> {
                $crate::de::row::read_to(input, place)
            }
        }

        $crate::de::read::deserialize_as_required!($name);
    };
    (@key $field:ident) => { stringify!($field) };
    (@key $field:ident $key:literal) => { $key };
}

pub(crate) use row;

/// A type that a row's field may have.
pub(crate) trait Field: Default + PartialEq {
    /// It has its default, and keeps that if nothing is given.
    fn fill<'de, D: Deserializer<'de>>(&mut self, input: D) -> Result<(), D::Error>;

    fn read<'de, D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let mut field = Self::default();
        field.fill(input).map(|()| field)
    }

    fn is_absent(&self) -> bool {
        *self == Self::default()
    }
}

impl<T: Read + PartialEq> Field for Option<T> {
    #[inline]
    fn fill<'de, D: Deserializer<'de>>(&mut self, input: D) -> Result<(), D::Error> {
        T::read_to(input, self).map(drop)
    }

    fn is_absent(&self) -> bool {
        self.is_none()
    }
}

/// Types for which "not given" is the same as their default.
macro_rules! defaulted {
    ($($type:ty $(where $item:ident)?),+) => {$(
        impl$(<$item: Read + PartialEq>)? $crate::de::row::Field for $type {
            #[inline]
            fn fill<'de, D: serde::Deserializer<'de>>(&mut self, input: D) -> Result<(), D::Error> {
                <Self as $crate::de::read::Read>::read_to(input, $crate::de::read::Over(self)).map(drop)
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

#[inline]
pub(crate) fn read_to<'de, T: Row, D: Deserializer<'de>>(
    input: D,
    place: impl Put<T>,
) -> Result<bool, D::Error> {
    input.deserialize_any(RowVisitor(place, PhantomData))
}

struct RowVisitor<P, T>(P, PhantomData<T>);

impl<'de, T: Row, P: Put<T>> Visitor<'de> for RowVisitor<P, T> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(AN_OBJECT)
    }
    fn visit_unit<E>(self) -> Result<bool, E> {
        Ok(false)
    }
    fn visit_str<E: de::Error>(mut self, text: &str) -> Result<bool, E> {
        if T::SHAPE != Shape::Short {
            return Err(E::invalid_type(de::Unexpected::Other("text"), &self));
        }
        let row = self.0.put(T::default);
        row.fill(0, StrDeserializer::new(text))?;
        row.finish().map(|()| true).map_err(E::custom)
    }
    #[inline]
    fn visit_map<A: MapAccess<'de>>(mut self, object: A) -> Result<bool, A::Error> {
        fill_all(self.0.put(T::default), object).map(|()| true)
    }
}

fn fill_all<'de, T: Row, A: MapAccess<'de>>(row: &mut T, mut object: A) -> Result<(), A::Error> {
    const { assert!(T::KEYS.len() <= u64::BITS as usize) };
    let mut filled = 0u64;
    while let Some(place) = object.next_key_seed(Key::<T>(PhantomData))? {
        match place {
            Some(place) if filled >> place & 1 == 1 => {
                return Err(de::Error::duplicate_field(T::KEYS[place]));
            }
            Some(place) => {
                filled |= 1 << place;
                object.next_value_seed(Value { row, place })?;
            }
            None => drop(object.next_value::<IgnoredAny>()?),
        }
    }
    row.finish().map_err(de::Error::custom)
}

/// Reads a key as the place of its field, or as `None` if it is to be ignored.
struct Key<T>(PhantomData<T>);

impl<'de, T: Row> DeserializeSeed<'de> for Key<T> {
    type Value = Option<usize>;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, key: D) -> Result<Self::Value, D::Error> {
        key.deserialize_str(self)
    }
}

impl<T: Row> Visitor<'_> for Key<T> {
    type Value = Option<usize>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }
    #[inline]
    fn visit_str<E: de::Error>(self, key: &str) -> Result<Self::Value, E> {
        T::place_of(key).map_or_else(|| T::SHAPE.find_key(key, T::KEYS), |place| Ok(Some(place)))
    }
}

/// Reads a value into a row's field.
struct Value<'a, T> {
    row: &'a mut T,
    place: usize,
}

impl<'de, T: Row> DeserializeSeed<'de> for Value<'_, T> {
    type Value = ();

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        self.row.fill(self.place, input)
    }
}
