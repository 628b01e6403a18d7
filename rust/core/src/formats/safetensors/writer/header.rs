//! The JSON header of one file, and the order of the data behind it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::Write;

use crate::catalog::{Metadata, Value};
use crate::sink::description::Description;

pub(super) const METADATA_KEY: &str = "__metadata__";

/// The widest element. The header's size is a multiple of it.
const ALIGNMENT: u64 = 8;

pub(super) struct HeaderBuilder {
    metadata: BTreeMap<String, String>,
    /// In the order of their arrival.
    tensors: Vec<Description>,
    data_bytes: u64,
}

pub(super) fn attributes_key(tensor: &str) -> String {
    format!("{tensor}.attributes")
}

/// Whether a tensor would misalign the one after it. The format allows no padding, so such tensors go last.
pub(super) fn is_ragged(tensor: &Description) -> bool {
    !tensor.size_in_bytes.is_multiple_of(ALIGNMENT)
}

impl HeaderBuilder {
    pub(super) fn new(metadata: &Metadata) -> Self {
        let metadata = metadata.iter().map(|(key, value)| (key.clone(), text_of(value))).collect();
        Self { metadata, tensors: Vec::new(), data_bytes: 0 }
    }

    pub(super) fn add(&mut self, mut tensor: Description) {
        if !tensor.attributes.is_empty() {
            let attributes = Value::Map(std::mem::take(&mut tensor.attributes));
            self.metadata.insert(attributes_key(&tensor.name), text_of(&attributes));
        }
        self.data_bytes = self.data_bytes.saturating_add(tensor.size_in_bytes);
        self.tensors.push(tensor);
    }

    pub(super) fn data_bytes(&self) -> u64 {
        self.data_bytes
    }

    pub(super) fn into_names(self) -> Vec<String> {
        self.tensors.into_iter().map(|tensor| tensor.name).collect()
    }

    /// The ragged tensors in the order in which they are stored, the widest elements first. Each comes with the
    /// bytes of ragged tensors that arrived before it.
    pub(super) fn ragged(&self) -> Vec<(u64, &Description)> {
        let mut placed = Vec::new();
        let mut offset = 0u64;
        for tensor in self.tensors.iter().filter(|tensor| is_ragged(tensor)) {
            placed.push((offset, tensor));
            offset = offset.saturating_add(tensor.size_in_bytes);
        }
        placed.sort_by_key(|(_, tensor)| Reverse(tensor.dtype.block_bytes().trailing_zeros()));
        placed
    }

    /// The metadata as it is stored. transformers gives every shard a `format`, and its version 4 refuses any
    /// file that has metadata without one.
    fn metadata_pairs(&self, is_indexed: bool) -> Vec<(&str, &str)> {
        let mut pairs = Vec::new();
        if (is_indexed || !self.metadata.is_empty()) && !self.metadata.contains_key("format") {
            pairs.push(("format", "pt"));
        }
        pairs.extend(self.metadata.iter().map(|(key, text)| (key.as_str(), text.as_str())));
        pairs
    }

    /// Eight bytes that are left for the length, then the JSON and its padding.
    pub(super) fn encode(&self, is_indexed: bool) -> Vec<u8> {
        let mut out = Vec::with_capacity(64 + 96 * self.tensors.len());
        out.extend([0; 8]);
        out.push(b'{');
        let pairs = self.metadata_pairs(is_indexed);
        if !pairs.is_empty() {
            push_text(&mut out, METADATA_KEY);
            out.push(b':');
            push_list(&mut out, *b"{}", pairs, |out, (key, text)| {
                push_text(out, key);
                out.push(b':');
                push_text(out, text);
            });
            out.push(b',');
        }
        let regular = self.tensors.iter().filter(|tensor| !is_ragged(tensor));
        let mut begin = 0u64;
        for tensor in regular.chain(self.ragged().into_iter().map(|(_, tensor)| tensor)) {
            push_text(&mut out, &tensor.name);
            let end = begin.saturating_add(tensor.size_in_bytes);
            push(&mut out, format_args!(r#":{{"dtype":"{}","shape":"#, tensor.dtype));
            push_list(&mut out, *b"[]", &tensor.shape, |out, size| push(out, format_args!("{size}")));
            push(&mut out, format_args!(r#","data_offsets":[{begin},{end}]}},"#));
            begin = end;
        }
        out.pop_if(|last| *last == b',');
        out.push(b'}');
        out.resize(out.len().next_multiple_of(ALIGNMENT as usize), b' ');
        out
    }
}

/// Text as it is, and anything else as JSON.
pub(crate) fn text_of(value: &Value) -> String {
    if let Value::String(text) = value {
        return text.clone();
    }
    let mut out = Vec::new();
    push_value(&mut out, value);
    String::from_utf8_lossy(&out).into_owned()
}

/// Floats that JSON lacks are spelt as Python's json module spells them. Bytes are a list of numbers.
fn push_value(out: &mut Vec<u8>, value: &Value) {
    match value {
        Value::Null => out.extend(b"null"),
        Value::Bool(flag) => push(out, format_args!("{flag}")),
        Value::Integer(number) => push(out, format_args!("{number}")),
        Value::Float(f64::INFINITY) => out.extend(b"Infinity"),
        Value::Float(f64::NEG_INFINITY) => out.extend(b"-Infinity"),
        Value::Float(number) => push(out, format_args!("{number:?}")),
        Value::String(text) => push_text(out, text),
        Value::Bytes(bytes) => push_list(out, *b"[]", bytes, |out, byte| push(out, format_args!("{byte}"))),
        Value::Array(items) => push_list(out, *b"[]", items.iter(), |out, item| push_value(out, &item)),
        Value::Map(pairs) => push_list(out, *b"{}", pairs, |out, (key, item)| {
            push_text(out, key);
            out.push(b':');
            push_value(out, item);
        }),
    }
}

fn push_list<T>(
    out: &mut Vec<u8>,
    [open, close]: [u8; 2],
    items: impl IntoIterator<Item = T>,
    push_item: impl Fn(&mut Vec<u8>, T),
) {
    out.push(open);
    for (position, item) in items.into_iter().enumerate() {
        if position > 0 {
            out.push(b',');
        }
        push_item(out, item);
    }
    out.push(close);
}

fn push_text(out: &mut Vec<u8>, text: &str) {
    // Writing to a vector cannot fail, here or in `push`.
    let _ = serde_json::to_writer(out, text);
}

fn push(out: &mut Vec<u8>, text: std::fmt::Arguments<'_>) {
    let _ = out.write_fmt(text);
}
