//! Typed access to an object in a config. A null counts as absent, and an error names the file and the key.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::catalog::{Metadata, Value};
use crate::error::{Error, Result};
use crate::support::text::excerpt;

#[derive(Clone)]
pub(super) struct Settings<'a> {
    file: Arc<Path>,
    pairs: &'a Metadata,
}

impl<'a> Settings<'a> {
    pub(super) fn new(file: PathBuf, pairs: &'a Metadata) -> Self {
        Self { file: file.into(), pairs }
    }

    pub(super) fn file(&self) -> &Path {
        &self.file
    }

    pub(super) fn pairs(&self) -> &'a Metadata {
        self.pairs
    }

    pub(super) fn get(&self, key: &str) -> Option<&'a Value> {
        self.pairs.get(key).filter(|value| **value != Value::Null)
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.pairs.is_empty()
    }

    /// `None` also if the value is not an object.
    pub(super) fn section_if_any(&self, key: &str) -> Option<Self> {
        self.section(key).ok().flatten()
    }

    pub(super) fn section(&self, key: &str) -> Result<Option<Self>> {
        self.typed(key, "an object", |value| match value {
            Value::Map(pairs) => Some(Self { file: Arc::clone(&self.file), pairs }),
            _ => None,
        })
    }

    /// The values that are objects, with their keys.
    pub(super) fn sections(&self) -> impl Iterator<Item = (&'a str, Self)> {
        self.pairs.keys().filter_map(|key| Some((key.as_str(), self.section_if_any(key)?)))
    }

    pub(super) fn text(&self, key: &str) -> Result<Option<&'a str>> {
        self.typed(key, "text", |value| match value {
            Value::String(text) => Some(text.as_str()),
            _ => None,
        })
    }

    pub(super) fn texts(&self, key: &str) -> Result<Option<Vec<String>>> {
        self.typed(key, "a list of texts", |value| {
            items(value, |item| if let Value::String(text) = item { Some(text) } else { None })
        })
    }

    pub(super) fn flag(&self, key: &str) -> Result<Option<bool>> {
        self.typed(
            key,
            "true or false",
            |value| if let Value::Bool(flag) = value { Some(*flag) } else { None },
        )
    }

    pub(super) fn float(&self, key: &str) -> Result<Option<f64>> {
        self.typed(key, "a number", |value| match value {
            Value::Float(number) => Some(*number),
            Value::Integer(number) => Some(*number as f64),
            _ => None,
        })
    }

    pub(super) fn count(&self, key: &str) -> Result<Option<u64>> {
        self.typed(key, "a whole number from 1 up", |value| whole(value).filter(|count| *count > 0))
    }

    /// A count, in which −1 stands for [`WHOLE_AXIS`].
    pub(super) fn group_size(&self, key: &str) -> Result<Option<u64>> {
        if self.get(key) == Some(&Value::Integer(-1)) { Ok(Some(WHOLE_AXIS)) } else { self.count(key) }
    }

    pub(super) fn shape(&self, key: &str) -> Result<Option<Vec<u64>>> {
        self.typed(key, "a list of sizes", |value| items(value, |item| whole(&item)))
    }

    pub(super) fn block(&self, key: &str) -> Result<Option<[u64; 2]>> {
        self.typed(key, "two whole numbers from 1 up", |value| {
            items(value, |item| whole(&item).filter(|size| *size > 0))?.try_into().ok()
        })
    }

    /// The value that `get`, one of the methods above, finds under `key`.
    pub(super) fn required<T>(&self, key: &str, get: impl Fn(&Self, &str) -> Result<Option<T>>) -> Result<T> {
        get(self, key)?.ok_or_else(|| self.malformed(format!("its quantisation settings lack '{key}'")))
    }

    /// `key`, unless the settings have only its other name.
    pub(super) fn either<'k>(&self, key: &'k str, other: &'k str) -> &'k str {
        if !self.has(key) && self.has(other) { other } else { key }
    }

    /// Refuses any text under `key` but `known`, in whatever case.
    pub(super) fn check_variant(&self, key: &str, known: &[&str]) -> Result<()> {
        match self.text(key)? {
            Some(found) if !known.iter().any(|known| known.eq_ignore_ascii_case(found)) => {
                Err(self.unknown_variant(key, found, known))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn unknown_variant(&self, key: &str, found: &str, known: &[&str]) -> Error {
        self.unsupported(format!(
            "the {key} '{}' is not supported; expected {}",
            excerpt(found),
            known.join(" or ")
        ))
    }

    pub(super) fn unsupported(&self, message: impl Into<String>) -> Error {
        Error::unsupported(message).in_file(&self.file)
    }

    pub(super) fn malformed(&self, message: impl Into<String>) -> Error {
        Error::malformed(message).in_file(&self.file)
    }

    fn typed<T>(
        &self,
        key: &str,
        expected: &str,
        convert: impl Fn(&'a Value) -> Option<T>,
    ) -> Result<Option<T>> {
        let refuse =
            || self.malformed(format!("the quantisation setting '{}' is not {expected}", excerpt(key)));
        self.get(key).map(|value| convert(value).ok_or_else(refuse)).transpose()
    }
}

/// A group size that covers any axis.
pub(super) const WHOLE_AXIS: u64 = u64::MAX;

fn whole(value: &Value) -> Option<u64> {
    if let Value::Integer(number) = value { (*number).try_into().ok() } else { None }
}

fn items<T>(value: &Value, convert: impl Fn(Value) -> Option<T>) -> Option<Vec<T>> {
    if let Value::Array(items) = value { items.iter().map(convert).collect() } else { None }
}
