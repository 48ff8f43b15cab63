//! A value read as the type that the caller asks for: `"12,5"` as a number, `7` as text.

use std::fmt::Display;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, Deserializer, IntoDeserializer, Visitor};
use serde::forward_to_deserialize_any;
use serde_json::Value;

use super::{literal, same_name};
use crate::error::excerpt;
use crate::number::{Decimal, Mark, plain};

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("{0}")]
    Message(String),
    /// Not a fault of the file: how [`field_names`] gets its answer out of serde.
    #[error("a record was expected")]
    Fields(&'static [&'static str]),
}

impl de::Error for Fault {
    fn custom<T: Display>(message: T) -> Self {
        Self::Message(message.to_string())
    }

    fn missing_field(field: &'static str) -> Self {
        Self::Message(format!("`{field}` is missing or empty; give it a value"))
    }

    fn duplicate_field(field: &'static str) -> Self {
        Self::Message(format!("`{field}` is given twice; keep one"))
    }
}

impl From<String> for Fault {
    fn from(message: String) -> Self {
        Self::Message(message)
    }
}

pub(super) enum Cell {
    /// Text, with what is known of the decimal mark should it be a number.
    Text(String, Mark),
    Row(Vec<(String, Cell)>),
    List(Vec<Cell>),
    /// A number, a boolean or null.
    Scalar(Value),
    /// A workbook's cell that has no value, with the reason. It is a fault only where it is needed.
    Broken(String),
}

impl From<Value> for Cell {
    fn from(value: Value) -> Self {
        match value {
            Value::String(text) => Self::Text(text, Mark::PointByCustom),
            Value::Object(row) => Self::Row(row.into_iter().map(|(k, v)| (k, v.into())).collect()),
            Value::Array(list) => Self::List(list.into_iter().map(Self::from).collect()),
            scalar => Self::Scalar(scalar),
        }
    }
}

impl Cell {
    /// Makes numbers of a row's texts in the columns that are `numeric`. Lists stay as they are. Also
    /// counts those columns.
    pub(super) fn with_numbers(self, numeric: &dyn Fn(&str) -> bool) -> (Self, usize) {
        let Self::Row(mut row) = self else { return (self, 0) };
        let mut count = 0;
        for (_, cell) in row.iter_mut().filter(|own| numeric(&own.0)) {
            count += 1;
            if let Self::Text(text, mark) = cell
                && !text.starts_with('[')
            {
                *cell = match plain(text, *mark) {
                    _ if same_name(text, "true") || same_name(text, "false") => {
                        Self::Scalar(same_name(text, "true").into())
                    }
                    Ok(number) => Self::Scalar(number.parse::<f64>().ok().into()),
                    Err(reason) => Self::Broken(reason),
                };
            }
        }
        (Self::Row(row), count)
    }

    /// Text that spells a list or a record, unpacked if that is what the caller wants.
    fn unpacked(self, is_wanted: fn(&Value) -> bool) -> Self {
        let Self::Text(text, _) = &self else { return self };
        literal(text).filter(is_wanted).map_or(self, Self::from)
    }
}

impl IntoDeserializer<'_, Fault> for Cell {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! forward {
    ($target:ident: $($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
            self.$target(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Cell {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self {
            Self::Text(text, _) => visitor.visit_string(text),
            Self::Row(row) => MapDeserializer::new(row.into_iter()).deserialize_any(visitor),
            Self::List(list) => SeqDeserializer::new(list.into_iter()).deserialize_any(visitor),
            Self::Scalar(value) => value.deserialize_any(visitor).map_err(de::Error::custom),
            Self::Broken(reason) => Err(reason.into()),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match &self {
            Self::Text(text, _) if same_name(text, "true") => visitor.visit_bool(true),
            Self::Text(text, _) if same_name(text, "false") => visitor.visit_bool(false),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let (text, mark) = match self {
            Self::Text(text, mark) => (text, mark),
            Self::Scalar(Value::Number(n)) if n.is_f64() => (n.to_string(), Mark::Point),
            other => return other.deserialize_any(visitor),
        };
        let Some(whole) = plain(&text, mark)?.parse::<Decimal>()?.scaled(0) else {
            return Err(format!("{} is not a whole number", excerpt(&text)).into());
        };
        match (u64::try_from(whole), i64::try_from(whole)) {
            (Ok(number), _) => visitor.visit_u64(number),
            (_, Ok(number)) => visitor.visit_i64(number),
            _ => Err(format!("{} does not fit in 64 bits", excerpt(&text)).into()),
        }
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let Self::Text(text, mark) = &self else { return self.deserialize_any(visitor) };
        visitor.visit_f64(plain(text, *mark)?.parse().map_err(<Fault as de::Error>::custom)?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self {
            Self::Scalar(value) if !value.is_null() => visitor.visit_string(value.to_string()),
            other => other.deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self {
            Self::Scalar(Value::Null) => visitor.visit_none(),
            other => visitor.visit_some(other),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Fault> {
        match &self {
            Self::Text(text, mark) if name == Decimal::SERDE_NAME => {
                visitor.visit_string(plain(text, *mark)?)
            }
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.unpacked(Value::is_array) {
            // A list that failed to parse must not pass for one long item.
            Self::Text(text, _)
                if ["[\"", "['", "[{", "array(["].iter().any(|it| text.starts_with(it)) =>
            {
                let example = r#"["one", "two"]"#;
                Err(format!("{} is not a whole list; write {example}", excerpt(&text)).into())
            }
            item @ (Self::Text(..) | Self::Scalar(Value::Number(_) | Value::Bool(_))) => {
                Self::List(vec![item]).deserialize_any(visitor)
            }
            other => other.deserialize_any(visitor),
        }
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Fault> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.unpacked(Value::is_object).deserialize_any(visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        let mut row = match self.unpacked(Value::is_object) {
            Self::Row(row) => row,
            other => return other.deserialize_any(visitor),
        };
        for &field in fields {
            if row.iter().all(|(name, _)| name != field) {
                let alike = row.iter_mut().filter(|(name, _)| same_name(name, field));
                alike.for_each(|(name, _)| *name = field.to_owned());
            }
        }
        row.retain(|(name, cell)| {
            fields.contains(&name.as_str()) && !matches!(cell, Self::Scalar(Value::Null))
        });
        Self::Row(row).deserialize_any(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        let Self::Text(text, _) = &self else { return self.deserialize_any(visitor) };
        let variant = variants.iter().copied().find(|variant| same_name(variant, text));
        visitor.visit_enum(variant.unwrap_or(text).into_deserializer())
    }

    forward!(deserialize_i64: deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i128);
    forward!(deserialize_i64: deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);
    forward!(deserialize_i64: deserialize_u128);
    forward!(deserialize_f64: deserialize_f32);
    forward!(deserialize_string: deserialize_str deserialize_char);
    forward_to_deserialize_any!(bytes byte_buf unit unit_struct tuple_struct identifier ignored_any);
}

/// The fields of `T`, aliases included. Empty unless `T` is a plain struct.
pub(super) fn field_names<T: DeserializeOwned>() -> &'static [&'static str] {
    match T::deserialize(FieldProbe) {
        Err(Fault::Fields(fields)) => fields,
        _ => &[],
    }
}

struct FieldProbe;

impl<'de> Deserializer<'de> for FieldProbe {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Fault> {
        Err(Fault::Fields(&[]))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        _: V,
    ) -> Result<V::Value, Fault> {
        Err(Fault::Fields(fields))
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}
