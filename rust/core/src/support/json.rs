//! What the readers of JSON share: borrowed strings and plain error messages.

#![forbid(unsafe_code)]

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use serde::de::{DeserializeSeed, Deserializer, Visitor};

use super::text::excerpt;
use crate::error::{Error, Result};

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

/// UTF-8 without a byte order mark. Windows PowerShell writes UTF-16 with one.
pub(crate) fn without_byte_order_mark(mut bytes: Vec<u8>) -> Vec<u8> {
    let unit: fn([u8; 2]) -> u16 = match bytes[..] {
        [0xEF, 0xBB, 0xBF, ..] => return bytes.split_off(3),
        [0xFF, 0xFE, ..] => u16::from_le_bytes,
        [0xFE, 0xFF, ..] => u16::from_be_bytes,
        _ => return bytes,
    };
    let units = bytes[2..].as_chunks().0.iter().map(|pair| unit(*pair));
    char::decode_utf16(units)
        .map(|unit| unit.unwrap_or(char::REPLACEMENT_CHARACTER))
        .collect::<String>()
        .into()
}

/// Where `bytes` has the `NaN` and `Infinity` that Python writes and JSON lacks.
pub(crate) fn non_finite_words(bytes: &[u8]) -> Vec<Range<usize>> {
    let words: [&[u8]; 3] = [b"NaN", b"Infinity", b"-Infinity"];
    let mut found = Vec::new();
    let mut in_string = false;
    let mut position = 0;
    while let Some(&byte) = bytes.get(position) {
        if !in_string && let Some(word) = words.iter().find(|word| bytes[position..].starts_with(word)) {
            found.push(position..position + word.len());
            position += word.len();
        } else {
            in_string ^= byte == b'"';
            position += if byte == b'\\' { 2 } else { 1 };
        }
    }
    found
}

/// `bytes` with quotes around their [`non_finite_words`], if they have any.
pub(crate) fn quote_non_finite(bytes: &[u8]) -> Option<Vec<u8>> {
    let mut quoted = Vec::new();
    let mut copied_to = 0;
    for word in non_finite_words(bytes) {
        quoted.extend([&bytes[copied_to..word.start], b"\"", &bytes[word.clone()], b"\""].concat());
        copied_to = word.end;
    }
    (copied_to > 0).then(|| [&quoted, &bytes[copied_to..]].concat())
}

/// Turns the escape of each lone surrogate, which Python writes and UTF-8 lacks, into that of U+FFFD.
pub(crate) fn replace_lone_surrogates(bytes: &mut [u8]) {
    const ESCAPE_BYTES: usize = 6;

    let unit_at = |bytes: &[u8], start: usize| {
        let digits = bytes.get(start..start + ESCAPE_BYTES)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut position = 0;
    while let Some(&byte) = bytes.get(position) {
        position += match (unit_at(bytes, position), unit_at(bytes, position + ESCAPE_BYTES)) {
            (Some(0xD800..0xDC00), Some(0xDC00..0xE000)) => 2 * ESCAPE_BYTES,
            (Some(0xD800..0xE000), _) => {
                bytes[position..][..ESCAPE_BYTES].copy_from_slice(b"\\ufffd");
                ESCAPE_BYTES
            }
            _ if byte == b'\\' => 2,
            _ => 1,
        };
    }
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
