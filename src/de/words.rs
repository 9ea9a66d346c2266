//! Enums that are read from a word in any letter case, and written in one fixed spelling.

/// Declares such an enum. With `else Variant`, any other word reads as that variant and is not kept.
macro_rules! words {
    (
        $(#[$meta:meta])*
        $vis:vis enum $name:ident { $($(#[$doc:meta])* $variant:ident = $word:literal,)+ } $(else $other:ident)?
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $vis enum $name { $($(#[$doc])* $variant,)+ }

        impl $name {
            /// Every word, in order.
            pub const WORDS: &'static [&'static str] = &[$($word),+];
            /// Every value, in order.
            pub const ALL: &'static [Self] = &[$(Self::$variant),+];

            /// The word for this value.
            pub const fn as_str(self) -> &'static str {
                Self::WORDS[self as usize]
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let word = match text {
                    $($word => return Ok(Self::$variant),)+
                    _ => text.trim_ascii(),
                };
                Self::ALL.iter().copied().find(|value| value.as_str().eq_ignore_ascii_case(word))
                    $(.or(Some(Self::$other)))?
                    .ok_or_else(|| $crate::de::names::not_among("word", word, Self::WORDS))
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.as_str())
            }
        }

        $crate::de::read::scalar!($name, "a word", |value| value.text()?.map(str::parse).transpose());

        $crate::de::read::schema!($name, {
            "type": "string",
            $crate::de::words::words!(@keyword $($other)?): Self::WORDS,
        });
    };
    (@keyword) => { "enum" };
    (@keyword $other:ident) => { "examples" };
}

pub(crate) use words;
