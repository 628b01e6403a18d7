//! Encodes metadata, in the types that ggml's readers insist on.
//!
//! | Value | Stored as |
//! | --- | --- |
//! | from a GGUF file | the type that it had there |
//! | an integer | the first of U32, I32, U64 and I64 that holds it; a list prefers I32 |
//! | a float | F32 if that is exact or the key is one of llama.cpp's, and otherwise F64 |
//! | null, a map, or a list that is mixed or nested | its JSON, as text |

use crate::catalog::{Array, Value};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::formats::gguf::metadata::{KINDS, Kind};
use crate::formats::safetensors::text_of;
use crate::limits;
use crate::sink::options::{USE_DROP_METADATA, WriteOptions};
use crate::support::text::excerpt;

#[derive(Default)]
pub(super) struct Pairs {
    pub count: u64,
    pub bytes: Vec<u8>,
}

/// What decides the type of one key's value, besides the value.
#[derive(Clone, Copy)]
struct Typing {
    /// Whether a float may be rounded to F32.
    rounds: bool,
    may_nest: bool,
}

impl Pairs {
    pub(super) fn add(&mut self, key: &str, value: &Value, options: &WriteOptions) -> Result<()> {
        let from_gguf = options.gguf_types.as_ref();
        if key.len() as u64 > limits::GGUF_NAME_BYTES || key.is_empty() && from_gguf.is_none() {
            return Err(Error::unsupported(format!(
                "a key in GGUF has 1 to {} bytes, unlike '{}'; use {USE_DROP_METADATA}",
                limits::GGUF_NAME_BYTES,
                excerpt(key)
            )));
        }
        let typing = Typing { rounds: is_llama_cpps(key, options), may_nest: from_gguf.is_some() };
        let original = from_gguf.and_then(|types| types.get(key)).copied();
        let original = original.filter(|dtype| typing.holds(*dtype, value)).map(Kind::Number);
        match original.or_else(|| typing.kind_of(value)) {
            Some(kind) => self.push(key, kind, value, typing),
            None => self.push(key, Kind::String, &Value::String(text_of(value)), typing),
        }
        Ok(())
    }

    /// `dtype` holds `number`.
    pub(super) fn add_number(&mut self, key: &str, dtype: DType, number: u64) {
        let typing = Typing { rounds: false, may_nest: false };
        self.push(key, Kind::Number(dtype), &Value::Integer(number.into()), typing);
    }

    fn push(&mut self, key: &str, kind: Kind, value: &Value, typing: Typing) {
        self.count += 1;
        push_string(&mut self.bytes, key.as_bytes());
        push_kind(&mut self.bytes, kind);
        typing.push_value(&mut self.bytes, kind, value);
    }
}

/// llama.cpp's keys begin with one of two fixed words, or with the name of the architecture.
fn is_llama_cpps(key: &str, options: &WriteOptions) -> bool {
    let Some((namespace, _)) = key.split_once('.') else { return false };
    let architecture = options.metadata.get("general.architecture");
    ["general", "tokenizer"].contains(&namespace)
        || matches!(architecture, Some(Value::String(name)) if name == namespace)
}

impl Typing {
    /// `None` if GGUF has no type for it.
    fn kind_of(self, value: &Value) -> Option<Kind> {
        const NUMBERS: [DType; 7] =
            [DType::BOOL, DType::U32, DType::I32, DType::U64, DType::I64, DType::F32, DType::F64];
        match value {
            Value::String(_) | Value::Bytes(_) => Some(Kind::String),
            Value::Array(items) => self.kind_of_items(items).map(|_| Kind::Array),
            _ => NUMBERS.into_iter().find(|dtype| self.holds(*dtype, value)).map(Kind::Number),
        }
    }

    fn kind_of_items(self, items: &Array) -> Option<Kind> {
        const NUMBERS: [DType; 6] = [DType::I32, DType::I64, DType::U64, DType::BOOL, DType::F32, DType::F64];
        if let Some((dtype, _)) = items.as_numbers() {
            return Some(Kind::Number(dtype));
        }
        if items.is_packed_text() {
            return Some(Kind::String);
        }
        let are_all = |kind: Kind| match kind {
            Kind::Number(dtype) => items.iter().all(|item| self.holds(dtype, &item)),
            _ => items.iter().all(|item| self.kind_of(&item) == Some(kind)),
        };
        let nested = self.may_nest.then_some(Kind::Array);
        NUMBERS.into_iter().map(Kind::Number).chain([Kind::String]).chain(nested).find(|kind| are_all(*kind))
    }

    fn holds(self, dtype: DType, value: &Value) -> bool {
        let bits = 8 * dtype.block_bytes();
        match (value, dtype) {
            (Value::Bool(_), DType::BOOL) | (Value::Float(_), DType::F64) => true,
            (&Value::Float(number), DType::F32) => {
                let narrow = number as f32;
                f64::from(narrow) == number || number.is_nan() || self.rounds && narrow.is_normal()
            }
            (Value::Integer(number), DType::U8 | DType::U16 | DType::U32 | DType::U64) => number >> bits == 0,
            (Value::Integer(number), DType::I8 | DType::I16 | DType::I32 | DType::I64) => {
                matches!(number >> (bits - 1), -1 | 0)
            }
            _ => false,
        }
    }

    /// `kind` was chosen for `value`.
    fn push_value(self, out: &mut Vec<u8>, kind: Kind, value: &Value) {
        match (value, kind) {
            (Value::String(text), _) => push_string(out, text.as_bytes()),
            (Value::Bytes(bytes), _) => push_string(out, bytes),
            (Value::Bool(flag), _) => out.push((*flag).into()),
            (Value::Float(number), Kind::Number(DType::F32)) => out.extend((*number as f32).to_le_bytes()),
            (Value::Float(number), _) => out.extend(number.to_le_bytes()),
            (Value::Integer(number), Kind::Number(dtype)) => {
                out.extend(&number.to_le_bytes()[..dtype.block_bytes() as usize]);
            }
            (Value::Array(items), _) => {
                let kind = self.kind_of_items(items).expect("the list has a kind");
                push_kind(out, kind);
                out.extend((items.len() as u64).to_le_bytes());
                match items.as_numbers() {
                    Some((_, bytes)) => out.extend(bytes),
                    None => items.iter().for_each(|item| self.push_value(out, kind, &item)),
                }
            }
            _ => unreachable!("no kind is chosen for {value:?}"),
        }
    }
}

fn push_kind(out: &mut Vec<u8>, kind: Kind) {
    let id = KINDS.iter().position(|known| *known == kind).expect("packed lists hold only GGUF's numbers");
    out.extend((id as u32).to_le_bytes());
}

pub(super) fn push_string(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend((bytes.len() as u64).to_le_bytes());
    out.extend(bytes);
}
