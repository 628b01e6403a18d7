//! Typed key-value pairs that describe a checkpoint or a tensor.

use std::collections::BTreeMap;

use crate::dtype::DType;

/// Key-value pairs, sorted by key.
pub type Metadata = BTreeMap<String, Value>;

/// One metadata value. Numbers are widened without loss.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// JSON's or CBOR's null.
    Null,
    /// True or false.
    Bool(bool),
    /// An integer of any stored width or sign.
    Integer(i128),
    /// A float of any stored width.
    Float(f64),
    /// Text.
    String(String),
    /// A byte string, or stored text that is not UTF-8.
    Bytes(Vec<u8>),
    /// A list of values.
    Array(Array),
    /// Nested pairs.
    Map(Metadata),
}

/// A list of values. Long lists of numbers or text stay packed, about as small as in their file.
#[derive(Clone, Debug)]
pub struct Array(Items);

#[derive(Clone, Debug)]
enum Items {
    Values(Vec<Value>),
    Numbers { dtype: DType, bytes: Vec<u8> },
    Strings { bytes: Vec<u8>, ends: Vec<u32> },
}

impl Array {
    /// Little-endian BOOL, whole-byte integers, F32 or F64.
    pub(crate) fn of_numbers(dtype: DType, bytes: Vec<u8>) -> Self {
        Self(Items::Numbers { dtype, bytes })
    }

    /// Strings laid end to end in `bytes`; `ends` says where each stops.
    pub(crate) fn of_strings(bytes: Vec<u8>, ends: Vec<u32>) -> Self {
        Self(Items::Strings { bytes, ends })
    }

    /// The dtype and the bytes, if it is packed numbers.
    pub(crate) fn as_numbers(&self) -> Option<(DType, &[u8])> {
        if let Items::Numbers { dtype, bytes } = &self.0 { Some((*dtype, bytes)) } else { None }
    }

    pub(crate) fn is_packed_text(&self) -> bool {
        matches!(self.0, Items::Strings { .. })
    }

    /// How many items there are.
    pub fn len(&self) -> usize {
        match &self.0 {
            Items::Values(values) => values.len(),
            Items::Numbers { dtype, bytes } => bytes.len() / dtype.block_bytes() as usize,
            Items::Strings { ends, .. } => ends.len(),
        }
    }

    /// Whether there are no items.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A copy of the item at `index`.
    pub fn get(&self, index: usize) -> Option<Value> {
        (index < self.len()).then(|| self.item(index))
    }

    /// Copies of the items, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Value> + '_ {
        (0..self.len()).map(|index| self.item(index))
    }

    fn item(&self, index: usize) -> Value {
        match &self.0 {
            Items::Values(values) => values[index].clone(),
            Items::Numbers { dtype, bytes } => {
                let width = dtype.block_bytes() as usize;
                Value::from_number(*dtype, &bytes[index * width..][..width])
            }
            Items::Strings { bytes, ends } => {
                let start = index.checked_sub(1).map_or(0, |before| ends[before]);
                Value::from_text(bytes[start as usize..ends[index] as usize].to_vec())
            }
        }
    }
}

impl From<Vec<Value>> for Array {
    fn from(values: Vec<Value>) -> Self {
        Self(Items::Values(values))
    }
}

impl PartialEq for Array {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl Value {
    /// Text, or the same bytes where they are not UTF-8.
    pub(crate) fn from_text(bytes: Vec<u8>) -> Self {
        String::from_utf8(bytes).map_or_else(|error| Self::Bytes(error.into_bytes()), Self::String)
    }

    /// One little-endian BOOL, whole-byte integer, F32 or F64.
    pub(crate) fn from_number(dtype: DType, bytes: &[u8]) -> Self {
        let mut wide = [0; 8];
        wide[..bytes.len()].copy_from_slice(bytes);
        let bits = u64::from_le_bytes(wide);
        let unused = 64 - 8 * bytes.len();
        match dtype {
            DType::BOOL => Self::Bool(bits != 0),
            DType::F32 => Self::Float(f32::from_bits(bits as u32).into()),
            DType::F64 => Self::Float(f64::from_bits(bits)),
            DType::I8 | DType::I16 | DType::I32 | DType::I64 => {
                Self::Integer(((bits << unused) as i64 >> unused).into())
            }
            _ => Self::Integer(bits.into()),
        }
    }
}
