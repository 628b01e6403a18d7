//! What the readers of JSON share: borrowed strings, bounded values and plain error messages.

#![forbid(unsafe_code)]

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::catalog::{Metadata, Value};
use crate::error::{Error, Result};
use crate::limits;

/// Hands the object that is all of `bytes` to `visitor`. Errors call the text `what`.
pub(crate) fn parse<'de, V: Visitor<'de>>(what: &str, bytes: &'de [u8], visitor: V) -> Result<V::Value> {
    let text = str::from_utf8(bytes)
        .map_err(|error| Error::malformed(format!("{what} is not valid UTF-8: {error}")))?;
    let mut parser = serde_json::Deserializer::from_str(text);
    parser.deserialize_map(visitor).and_then(|value| parser.end().map(|()| value)).map_err(|error| {
        let cause = error.to_string();
        let cause = excerpt(&cause);
        Error::malformed(if error.is_eof() {
            format!("{what} is truncated: its JSON stops early ({cause})")
        } else if error.is_data() {
            format!("{what} is invalid: {cause}")
        } else if bytes.windows(16).any(|window| window == [0; 16]) {
            format!("{what} is partly zero-filled, as by an unfinished download; download it again")
        } else {
            format!("{what} is not valid JSON: {cause}")
        })
    })
}

/// `bytes` with quotes around the `NaN` and `Infinity` that Python writes and JSON lacks, if it has any.
pub(crate) fn quote_non_finite(mut bytes: &[u8]) -> Option<Vec<u8>> {
    let (mut quoted, mut found) = (Vec::new(), false);
    let (mut in_string, mut escaped) = (false, false);
    while let Some((&byte, rest)) = bytes.split_first() {
        let words: [&[u8]; 3] = [b"NaN", b"Infinity", b"-Infinity"];
        if !in_string && let Some(word) = words.into_iter().find(|word| bytes.starts_with(word)) {
            quoted.extend([b"\"", word, b"\""].concat());
            (bytes, found) = (&bytes[word.len()..], true);
            continue;
        }
        in_string ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        quoted.push(byte);
        bytes = rest;
    }
    found.then_some(quoted)
}

/// As much of a file's text as belongs in a message.
pub(crate) fn excerpt(text: &str) -> &str {
    text.char_indices().nth(300).map_or(text, |(end, _)| &text[..end])
}

/// A string, borrowed unless it has escapes.
pub(crate) struct Text;

impl<'de> DeserializeSeed<'de> for Text {
    type Value = Cow<'de, str>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl<'de> Visitor<'de> for Text {
    type Value = Cow<'de, str>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(Cow::Borrowed(text))
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Cow::Owned(text.to_owned()))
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
