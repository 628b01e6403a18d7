//! Reads any JSON value as a metadata [`Value`].

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::{Metadata, Value};
use crate::error::Error;
use crate::limits;
use crate::support::json::{self, Text};

/// The JSON object that is all of `bytes`. Errors call it `what`. Python's `NaN` and `Infinity` come as text, and
/// its lone surrogates as U+FFFD.
pub(crate) fn parse_object(what: &str, bytes: &[u8]) -> Result<Metadata, Error> {
    let parse = |bytes: &[u8]| json::parse(what, bytes, JsonValue::counted_in(&mut 0));
    let parse_as_python_does = |error| {
        let mut strict = json::quote_non_finite(bytes).unwrap_or_else(|| bytes.to_vec());
        json::replace_lone_surrogates(&mut strict);
        if strict == bytes { Err(error) } else { parse(&strict) }
    };
    match parse(bytes).or_else(parse_as_python_does)? {
        Value::Map(pairs) => Ok(pairs),
        _ => unreachable!("only an object is parsed"),
    }
}

/// Any JSON value, within the limits on nesting and on the number of values.
pub(crate) struct JsonValue<'a> {
    values: &'a mut usize,
    depth: usize,
}

impl<'a> JsonValue<'a> {
    /// `values` counts the values of the whole file.
    pub(crate) fn counted_in(values: &'a mut usize) -> Self {
        Self { values, depth: 0 }
    }

    fn nested(&mut self) -> JsonValue<'_> {
        JsonValue { values: self.values, depth: self.depth + 1 }
    }
}

impl<'de> DeserializeSeed<'de> for JsonValue<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        *self.values += 1;
        if *self.values > limits::METADATA_VALUES {
            return Err(de::Error::custom(format_args!(
                "its metadata is over the limit of {} values",
                limits::METADATA_VALUES
            )));
        }
        if self.depth > limits::NESTING {
            return Err(de::Error::custom(format_args!(
                "its metadata nests over the limit of {} levels",
                limits::NESTING
            )));
        }
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for JsonValue<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(Value::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(Value::Integer(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(Value::Integer(value.into()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(Value::Float(value))
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(Value::String(value.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Value, A::Error> {
        let mut values = Vec::new();
        while let Some(value) = items.next_element_seed(self.nested())? {
            values.push(value);
        }
        values.shrink_to_fit();
        Ok(Value::Array(values.into()))
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Value, A::Error> {
        // A map's smallest node has room for this many values.
        *self.values += 11;
        let mut pairs = Metadata::new();
        while let Some(key) = map.next_key_seed(Text)? {
            pairs.insert(key.into_owned(), map.next_value_seed(self.nested())?);
        }
        Ok(Value::Map(pairs))
    }
}
