//! Typed access to the members of a JSON object. Null counts as absent, and errors name the key.

use crate::catalog::{Array, Metadata, Value};
use crate::error::{Error, Result};
use crate::formats::safetensors::text_of;
use crate::support::text::excerpt;

#[derive(Clone, Copy)]
pub(super) struct Fields<'a>(pub &'a Metadata);

static NONE: Metadata = Metadata::new();

impl<'a> Fields<'a> {
    /// Anything but an object has no members.
    pub(super) fn of(value: &'a Value) -> Self {
        Self(if let Value::Map(pairs) = value { pairs } else { &NONE })
    }

    pub(super) fn get(self, key: &str) -> Option<&'a Value> {
        self.0.get(key).filter(|value| **value != Value::Null)
    }

    fn typed<T>(self, key: &str, expected: &str, read: impl Fn(&'a Value) -> Option<T>) -> Result<Option<T>> {
        let mistyped = |value| Error::malformed(format!("{} is not {expected}", setting(key, value)));
        self.get(key).map(|value| read(value).ok_or_else(|| mistyped(value))).transpose()
    }

    pub(super) fn flag(self, key: &str) -> Result<Option<bool>> {
        self.typed(
            key,
            "true or false",
            |value| if let Value::Bool(flag) = value { Some(*flag) } else { None },
        )
    }

    pub(super) fn is_set(self, key: &str) -> Result<bool> {
        Ok(self.flag(key)? == Some(true))
    }

    pub(super) fn text(self, key: &str) -> Result<Option<&'a str>> {
        self.typed(key, "text", |value| if let Value::String(text) = value { Some(&**text) } else { None })
    }

    pub(super) fn list(self, key: &str) -> Result<impl Iterator<Item = Value> + 'a> {
        let list = self
            .typed(key, "a list", |value| if let Value::Array(items) = value { Some(items) } else { None })?;
        Ok(list.into_iter().flat_map(Array::iter))
    }

    /// It has no members if it is absent.
    pub(super) fn object(self, key: &str) -> Result<Self> {
        let object =
            self.typed(key, "an object", |value| matches!(value, Value::Map(_)).then(|| Self::of(value)))?;
        Ok(object.unwrap_or(Self(&NONE)))
    }

    /// An integer of 32 bits that is not negative.
    pub(super) fn index(self, key: &str) -> Result<Option<u64>> {
        self.typed(key, "a whole number of 32 bits", as_index)
    }

    pub(super) fn count(self, key: &str) -> Result<Option<u64>> {
        self.typed(key, "a positive whole number of 32 bits", |value| {
            as_index(value).filter(|count| *count > 0)
        })
    }

    /// A positive number that F32 can hold.
    pub(super) fn number(self, key: &str) -> Result<Option<f64>> {
        let is_usable = |number: &f64| *number > 0.0 && (*number as f32).is_normal();
        self.typed(key, "a positive number", |value| as_number(value).filter(is_usable))
    }

    /// Refuses `key` if it has another value than `usual`, which is all that llama.cpp implements.
    pub(super) fn expect(self, key: &str, usual: &Value) -> Result<()> {
        let is_usual = |value: &Value| {
            value == usual || as_number(value).is_some_and(|number| Some(number) == as_number(usual))
        };
        self.get(key).filter(|value| !is_usual(value)).map_or(Ok(()), |value| Err(unknown(key, value)))
    }
}

fn as_number(value: &Value) -> Option<f64> {
    match *value {
        Value::Integer(number) => Some(number as f64),
        Value::Float(number) => Some(number),
        _ => None,
    }
}

pub(super) fn as_index(value: &Value) -> Option<u64> {
    let number = as_number(value)?;
    (f64::from(number as u32) == number).then_some(number as u64)
}

pub(super) fn required<T>(key: &str, value: Option<T>) -> Result<T> {
    value.ok_or_else(|| Error::malformed(format!("it lacks '{key}'")))
}

/// The refusal of a setting that may bear on the model's output.
pub(super) fn unknown(key: &str, value: &Value) -> Error {
    Error::unsupported(format!(
        "{} has no known counterpart between transformers and llama.cpp",
        setting(key, value)
    ))
}

fn setting(key: &str, value: &Value) -> String {
    format!("the setting '{}' = {}", excerpt(key), excerpt(&text_of(value)))
}

pub(super) fn text(text: impl Into<String>) -> Value {
    Value::String(text.into())
}

pub(super) fn integer(number: u64) -> Value {
    Value::Integer(number.into())
}
