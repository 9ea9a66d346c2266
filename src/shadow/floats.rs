//! serde_json writes NaN and the infinities as null, which would make them equal to each other and to `None`.

use serde::ser::{self, Serialize, Serializer};

use crate::model::record::NotFinite;

/// Wraps a value, a serializer or one of its parts, and gives each such float its stand-in.
pub(super) struct KeepFloats<T>(pub T);

impl<T: Serialize + ?Sized> Serialize for KeepFloats<&T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(KeepFloats(serializer))
    }
}

/// Methods that are passed on: as they are, with their value wrapped, or with their result wrapped.
macro_rules! pass_on {
    ($($method:ident($($name:ident: $type:ty),*);)+) => {$(
        fn $method(self, $($name: $type),*) -> Result<S::Ok, S::Error> {
            self.0.$method($($name),*)
        }
    )+};
    ($($method:ident($($name:ident: $type:ty),*) with a value;)+) => {$(
        fn $method<T: Serialize + ?Sized>(self, $($name: $type,)* value: &T) -> Result<S::Ok, S::Error> {
            self.0.$method($($name,)* &KeepFloats(value))
        }
    )+};
    ($($method:ident($($name:ident: $type:ty),*) -> $part:ident;)+) => {$(
        type $part = KeepFloats<S::$part>;

        fn $method(self, $($name: $type),*) -> Result<Self::$part, S::Error> {
            self.0.$method($($name),*).map(KeepFloats)
        }
    )+};
}

impl<S: Serializer> Serializer for KeepFloats<S> {
    type Ok = S::Ok;
    type Error = S::Error;

    fn serialize_f64(self, number: f64) -> Result<S::Ok, S::Error> {
        match NotFinite::of(number) {
            Some(number) => self.0.collect_map([(NotFinite::KEY, number.word())]),
            None => self.0.serialize_f64(number),
        }
    }

    fn serialize_f32(self, number: f32) -> Result<S::Ok, S::Error> {
        if number.is_finite() { self.0.serialize_f32(number) } else { self.serialize_f64(number.into()) }
    }

    pass_on! {
        serialize_bool(value: bool);
        serialize_i8(value: i8);
        serialize_i16(value: i16);
        serialize_i32(value: i32);
        serialize_i64(value: i64);
        serialize_i128(value: i128);
        serialize_u8(value: u8);
        serialize_u16(value: u16);
        serialize_u32(value: u32);
        serialize_u64(value: u64);
        serialize_u128(value: u128);
        serialize_char(value: char);
        serialize_str(value: &str);
        serialize_bytes(value: &[u8]);
        serialize_none();
        serialize_unit();
        serialize_unit_struct(name: &'static str);
        serialize_unit_variant(name: &'static str, index: u32, variant: &'static str);
    }
    pass_on! {
        serialize_some() with a value;
        serialize_newtype_struct(name: &'static str) with a value;
        serialize_newtype_variant(name: &'static str, index: u32, variant: &'static str) with a value;
    }
    pass_on! {
        serialize_seq(length: Option<usize>) -> SerializeSeq;
        serialize_tuple(length: usize) -> SerializeTuple;
        serialize_tuple_struct(name: &'static str, length: usize) -> SerializeTupleStruct;
        serialize_tuple_variant(name: &'static str, index: u32, variant: &'static str, length: usize) -> SerializeTupleVariant;
        serialize_map(length: Option<usize>) -> SerializeMap;
        serialize_struct(name: &'static str, length: usize) -> SerializeStruct;
        serialize_struct_variant(name: &'static str, index: u32, variant: &'static str, length: usize) -> SerializeStructVariant;
    }
}

macro_rules! parts {
    ($($part:ident { $($method:ident($($key:ident)?)),+ })+) => {$(
        impl<S: ser::$part> ser::$part for KeepFloats<S> {
            type Ok = S::Ok;
            type Error = S::Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $($key: &'static str,)? value: &T) -> Result<(), S::Error> {
                self.0.$method($($key,)? &KeepFloats(value))
            })+

            fn end(self) -> Result<S::Ok, S::Error> {
                self.0.end()
            }
        }
    )+};
}

parts! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key(), serialize_value() }
    SerializeStruct { serialize_field(key) }
    SerializeStructVariant { serialize_field(key) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn nan_infinity_and_none_stay_apart_at_any_depth() {
        let value: Result<_, ()> = Ok(vec![(Some(f64::NAN), f32::NEG_INFINITY), (None, 0.1)]);
        assert_eq!(
            serde_json::to_string(&super::KeepFloats(&value)).unwrap(),
            r#"{"Ok":[[{"$numberDouble":"NaN"},{"$numberDouble":"-Infinity"}],[null,0.1]]}"#
        );
    }
}
