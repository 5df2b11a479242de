//! The macros that declare the record, so that sinks can walk its fields instead of listing them again.

/// Declares the record's struct. Under the feature `internal`, it also declares the module `fields`, which lists them.
macro_rules! record {
    ($(#[$meta:meta])* pub struct Record {
        $($(#[doc = $doc:literal])+ $(#[serde($serde:meta)])? pub $name:ident: $type:ty,)+
    }) => {
        $(#[$meta])*
        pub struct Record {
            $($(#[doc = $doc])+ $(#[serde($serde)])? pub $name: $type,)+
        }

        /// The record's fields, in the order of their declaration.
        #[cfg(feature = "internal")]
        pub mod fields {
            use super::*;
            pub use crate::field::types::{Field, Kind, Value};
            use crate::field::types::FieldType;

            /// Every field of a record.
            pub static FIELDS: &[Field<Record>] = &[$(Field {
                name: stringify!($name),
                doc: concat!($($doc),+),
                kind: <$type>::KIND,
                nullable: <$type>::NULLABLE,
                get: |record| record.$name.to_value(),
                set: |record, value| <$type>::from_value(value).map(|value| record.$name = value),
            }),+];
        }
    };
}

/// Declares enums whose variants are stored and shown as fixed words.
macro_rules! words {
    ($($(#[$doc:meta])* $name:ident { $($(#[$meta:meta])* $variant:ident = $word:literal,)+ })+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$meta])* #[serde(rename = $word)] $variant,)+
        }

        impl $name {
            /// The word that stands for this value in a record.
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $word,)+ }
            }

            /// The value that a record's word stands for.
            pub fn from_word(word: &str) -> Option<Self> {
                match word { $($word => Some(Self::$variant),)+ _ => None }
            }
        }

        #[cfg(feature = "internal")]
        crate::field::types::field_types! {
            $name as Word(&[$($word),+]), Text: |it| it.as_str().into(), |word| Self::from_word(&word);
        }
    )+};
}

pub(crate) use {record, words};

#[cfg(feature = "internal")]
#[expect(missing_docs, reason = "the variants' names say it all")]
pub(crate) mod types {
    /// One field of the struct `R`.
    pub struct Field<R> {
        pub name: &'static str,
        pub doc: &'static str,
        pub kind: Kind,
        pub nullable: bool,
        pub get: fn(&R) -> Value<'_>,
        /// Gives `None` if the value does not suit the field.
        pub set: fn(&mut R, Value<'_>) -> Option<()>,
    }

    /// A field's type. `Integer` is unsigned and has its width in bits, and `Word` has the words that are allowed.
    #[derive(Clone, Copy, PartialEq)]
    pub enum Kind {
        Flag,
        Integer(u32),
        Real,
        Text,
        Word(&'static [&'static str]),
        /// A JSON object of strings. A database holds it as text, or as null if it is empty.
        Object,
    }

    /// A field's value, as a database holds it.
    pub enum Value<'a> {
        Null,
        Integer(u64),
        Real(f64),
        Text(std::borrow::Cow<'a, str>),
    }

    /// A type that a field may have.
    pub(crate) trait FieldType: Sized {
        const KIND: Kind;
        const NULLABLE: bool = false;
        fn to_value(&self) -> Value<'_>;
        fn from_value(value: Value<'_>) -> Option<Self>;
    }

    /// Each row is a type, its kind, the variant of `Value` that holds it, and the conversions to and from that.
    macro_rules! field_types {
        ($($type:ty as $kind:ident $(($detail:expr))?, $variant:ident: |$it:ident| $to:expr, |$held:ident| $from:expr;)+) => {$(
            const _: () = {
                use crate::field::types::{FieldType, Kind, Value};
                impl FieldType for $type {
                    const KIND: Kind = Kind::$kind $(($detail))?;
                    fn to_value(&self) -> Value<'_> { let $it = self; Value::$variant($to) }
                    fn from_value(value: Value<'_>) -> Option<Self> {
                        if let Value::$variant($held) = value { $from } else { None }
                    }
                }
            };
        )+};
    }
    pub(crate) use field_types;

    field_types! {
        bool as Flag, Integer: |it| u64::from(*it), |number| Some(number != 0);
        u16 as Integer(16), Integer: |it| u64::from(*it), |number| number.try_into().ok();
        u32 as Integer(32), Integer: |it| u64::from(*it), |number| number.try_into().ok();
        u64 as Integer(64), Integer: |it| *it, |number| Some(number);
        f64 as Real, Real: |it| *it, |number| Some(number);
        String as Text, Text: |it| it.into(), |text| Some(text.into_owned());
    }

    impl FieldType for std::collections::BTreeMap<String, String> {
        const KIND: Kind = Kind::Object;

        fn to_value(&self) -> Value<'_> {
            let json = Some(self).filter(|map| !map.is_empty()).and_then(|map| serde_json::to_string(map).ok());
            json.map_or(Value::Null, |json| Value::Text(json.into()))
        }

        fn from_value(value: Value<'_>) -> Option<Self> {
            serde_json::from_str(&String::from_value(value)?).ok()
        }
    }

    impl<T: FieldType> FieldType for Option<T> {
        const KIND: Kind = T::KIND;
        const NULLABLE: bool = true;

        fn to_value(&self) -> Value<'_> {
            self.as_ref().map_or(Value::Null, T::to_value)
        }

        fn from_value(value: Value<'_>) -> Option<Self> {
            T::from_value(value).map(Some)
        }
    }
}
