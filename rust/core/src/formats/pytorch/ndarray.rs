//! NumPy scalars and arrays that lie inside a pickle.

use super::pickle::{Item, Node, Pickle};
use crate::dtype::DType;

pub(super) struct Ndarray<'a> {
    pub dtype: DType,
    /// Empty for a scalar.
    pub shape: &'a [Item],
    /// Nothing has checked that they fit the shape.
    pub bytes: &'a [u8],
    pub is_fortran: bool,
    pub is_big_endian: bool,
}

impl<'a> Ndarray<'a> {
    /// `None` unless `item` is a NumPy scalar or array of numbers.
    pub(super) fn of(pickle: &'a Pickle, item: Item) -> Option<Self> {
        let (dtype, data, shape, is_fortran) = match pickle.call(item)? {
            ("numpy._core.multiarray.scalar", &[dtype, data]) => (dtype, data, &[][..], false),
            ("numpy._core.numeric._frombuffer", &[data, dtype, shape, order]) => {
                (dtype, data, pickle.sequence(shape)?, pickle.text(order)? == "F")
            }
            ("numpy._core.multiarray._reconstruct", _) => {
                match *pickle.sequence(pickle.object(item)?.state)? {
                    [_, shape, dtype, Item::Bool(is_fortran), data] => {
                        (dtype, data, pickle.sequence(shape)?, is_fortran)
                    }
                    _ => return None,
                }
            }
            _ => return None,
        };
        let ("numpy.dtype", &[code, ..]) = pickle.call(dtype)? else { return None };
        let is_big_endian = pickle.text(*pickle.sequence(pickle.object(dtype)?.state)?.get(1)?)? == ">";
        let bytes = match pickle.node(data)? {
            Node::Bytes(bytes) => bytes,
            // Python 2 did not tell bytes from text.
            Node::Text(text) => text.as_bytes(),
            _ => return None,
        };
        Some(Self {
            dtype: DType::from_numpy_code(pickle.text(code)?)?,
            shape,
            bytes,
            is_fortran,
            is_big_endian,
        })
    }
}
