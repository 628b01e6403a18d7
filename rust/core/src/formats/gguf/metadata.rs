//! The key-value pairs. An array is `u32 kind | u64 count | items`; those of numbers or strings stay packed.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::reader::Reader;
use crate::catalog::{Array, ByteOrder, Metadata, Value};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::limits;

/// An empty key, a kind and one byte.
const SMALLEST_PAIR_BYTES: u64 = 8 + 4 + 1;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Number(DType),
    String,
    Array,
}

/// In the order of their ids.
pub(super) const KINDS: [Kind; 13] = [
    Kind::Number(DType::U8),
    Kind::Number(DType::I8),
    Kind::Number(DType::U16),
    Kind::Number(DType::I16),
    Kind::Number(DType::U32),
    Kind::Number(DType::I32),
    Kind::Number(DType::F32),
    Kind::Number(DType::BOOL),
    Kind::String,
    Kind::Array,
    Kind::Number(DType::U64),
    Kind::Number(DType::I64),
    Kind::Number(DType::F64),
];

/// The pairs, and the type of each that is one number.
pub(super) fn read(reader: &mut Reader, pair_count: u64) -> Result<(Metadata, BTreeMap<String, DType>)> {
    reader.now_reading(format!("the list of {pair_count} metadata pairs"));
    reader.expect(pair_count, SMALLEST_PAIR_BYTES)?;
    let mut values = Values { reader, count: 0 };
    values.admit(pair_count)?;

    let mut metadata = Metadata::new();
    let mut number_types = BTreeMap::new();
    for number in 1..=pair_count {
        values.reader.now_reading(format!("metadata key {number} of {pair_count}"));
        let slot = match metadata.entry(values.reader.name("a metadata key")?) {
            Entry::Vacant(slot) => slot,
            Entry::Occupied(pair) => {
                return Err(Error::malformed(format!("the metadata key {:?} is defined twice", pair.key())));
            }
        };
        values.reader.now_reading(format!("the value of {:?}", slot.key()));
        let kind = values.kind()?;
        if let Kind::Number(dtype) = kind {
            number_types.insert(slot.key().clone(), dtype);
        }
        slot.insert(values.value(kind)?);
    }
    Ok((metadata, number_types))
}

struct Values<'a> {
    reader: &'a mut Reader,
    /// Values announced so far, apart from the items of packed arrays.
    count: u64,
}

impl Values<'_> {
    fn admit(&mut self, more: u64) -> Result<()> {
        self.count += more;
        if self.count > limits::METADATA_VALUES as u64 {
            return Err(Error::limit("the number of metadata values", self.count, limits::METADATA_VALUES));
        }
        Ok(())
    }

    fn kind(&mut self) -> Result<Kind> {
        let id = self.reader.u32()?;
        let unknown = || Error::malformed(format!("{} has the unknown kind {id}", self.reader.subject()));
        KINDS.get(id as usize).copied().ok_or_else(unknown)
    }

    fn value(&mut self, kind: Kind) -> Result<Value> {
        match kind {
            Kind::Number(dtype) => Ok(Value::from_number(dtype, &self.numbers(dtype, 1)?)),
            Kind::String => {
                let mut bytes = Vec::new();
                self.reader.append_string(&mut bytes)?;
                Ok(Value::from_text(bytes))
            }
            Kind::Array => self.array(1).map(Value::Array),
        }
    }

    fn array(&mut self, depth: usize) -> Result<Array> {
        if depth > limits::NESTING {
            let what = format_args!("the nesting of {}", self.reader.subject());
            return Err(Error::limit(what, format_args!("at least {depth}"), limits::NESTING));
        }
        let kind = self.kind()?;
        let count = self.reader.u64()?;
        match kind {
            Kind::Number(dtype) => Ok(Array::of_numbers(dtype, self.numbers(dtype, count)?)),
            Kind::String => {
                self.reader.expect(count, 8)?;
                let mut bytes = Vec::new();
                let mut ends = Vec::with_capacity(count as usize);
                for _ in 0..count {
                    self.reader.append_string(&mut bytes)?;
                    const { assert!(limits::GGUF_HEADER_BYTES <= u32::MAX as u64) };
                    ends.push(bytes.len() as u32);
                }
                bytes.shrink_to_fit();
                Ok(Array::of_strings(bytes, ends))
            }
            Kind::Array => {
                self.reader.expect(count, 4 + 8)?;
                self.admit(count)?;
                let items = (0..count).map(|_| self.array(depth + 1).map(Value::Array));
                Ok(items.collect::<Result<Vec<_>>>()?.into())
            }
        }
    }

    /// The bytes of `count` numbers, little-endian.
    fn numbers(&mut self, dtype: DType, count: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.reader.append(count, dtype.block_bytes(), &mut bytes)?;
        if self.reader.byte_order == ByteOrder::Big {
            bytes.chunks_exact_mut(dtype.block_bytes() as usize).for_each(<[u8]>::reverse);
        }
        Ok(bytes)
    }
}
