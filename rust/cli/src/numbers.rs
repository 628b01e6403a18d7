//! The values of a tensor of any dtype, with nothing rounded away.

use std::fmt;
use std::ops::Range;

use serde_json::{Value as Json, json};
use tensormap::{DType, Result, Tensor};

use crate::json;

/// Elements that are read at once: whole blocks of every dtype, and few enough to stay in the CPU's cache.
const CHUNK_ELEMENTS: u64 = 64 << 10;

/// Cuts a range of elements into chunks.
pub fn chunks(range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let end = range.end;
    range.step_by(CHUNK_ELEMENTS as usize).map(move |start| start..end.min(start + CHUNK_ELEMENTS))
}

/// Only two of one kind are ordered by value.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Number {
    Integer(i128),
    Float(f32),
    Double(f64),
    Complex(f64, f64),
}

/// Some consecutive values.
pub enum Numbers {
    Integers(Vec<i128>),
    Floats(Vec<f32>),
    Doubles(Vec<f64>),
    Complex(Vec<f64>),
}

impl Numbers {
    pub fn read(tensor: &Tensor, range: Range<u64>) -> Result<Self> {
        use DType as D;
        let count = (range.end - range.start) as usize;
        let bytes = || read_bytes(tensor, &range);
        Ok(match tensor.dtype() {
            D::F64 => Self::Doubles(words(&bytes()?, f64::from_le_bytes)),
            D::C64 => Self::Complex(words(&bytes()?, |word| f32::from_le_bytes(word).into())),
            D::C128 => Self::Complex(words(&bytes()?, f64::from_le_bytes)),
            D::U64 => Self::Integers(words(&bytes()?, |word| u64::from_le_bytes(word).into())),
            D::BOOL
            | D::I2
            | D::U2
            | D::I4
            | D::U4
            | D::I8
            | D::U8
            | D::I16
            | D::U16
            | D::I32
            | D::U32
            | D::I64 => {
                let mut integers = vec![0; count];
                tensor.read_integers(range.start, &mut integers)?;
                Self::Integers(integers.into_iter().map(i128::from).collect())
            }
            _ => {
                let mut floats = vec![0.0; count];
                tensor.read_floats(range.start, &mut floats)?;
                Self::Floats(floats)
            }
        })
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Number> + Clone {
        let count = match self {
            Self::Integers(values) => values.len(),
            Self::Floats(values) => values.len(),
            Self::Doubles(values) => values.len(),
            Self::Complex(values) => values.len() / 2,
        };
        (0..count).map(|index| match self {
            Self::Integers(values) => Number::Integer(values[index]),
            Self::Floats(values) => Number::Float(values[index]),
            Self::Doubles(values) => Number::Double(values[index]),
            Self::Complex(values) => Number::Complex(values[2 * index], values[2 * index + 1]),
        })
    }
}

/// The bytes of a range of elements that starts a block.
pub fn read_bytes(tensor: &Tensor, range: &Range<u64>) -> Result<Vec<u8>> {
    let offset = |elements| tensor.dtype().size_in_bytes(elements).unwrap_or(0);
    let mut bytes = vec![0; (offset(range.end) - offset(range.start)) as usize];
    tensor.read_bytes(offset(range.start), &mut bytes).map(|()| bytes)
}

fn words<T, const N: usize>(bytes: &[u8], convert: impl Fn([u8; N]) -> T) -> Vec<T> {
    bytes.as_chunks().0.iter().map(|&word| convert(word)).collect()
}

impl Number {
    /// The real and the imaginary part.
    #[inline]
    pub fn parts(self) -> (f64, f64) {
        match self {
            Self::Integer(value) => (value as f64, 0.0),
            Self::Float(value) => (value.into(), 0.0),
            Self::Double(value) => (value, 0.0),
            Self::Complex(real, imaginary) => (real, imaginary),
        }
    }

    pub fn to_json(self) -> Json {
        match self {
            Self::Integer(value) => json::integer(value),
            Self::Complex(real, imaginary) => json!([json::float(real), json::float(imaginary)]),
            _ => json::float(self.parts().0),
        }
    }
}

/// The fewest digits that tell the value from its neighbours.
impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Integer(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Double(value) => write!(f, "{value:?}"),
            Self::Complex(real, imaginary) if imaginary.is_nan() => write!(f, "{real:?}+NaNi"),
            Self::Complex(real, imaginary) => write!(f, "{real:?}{imaginary:+?}i"),
        }
    }
}
