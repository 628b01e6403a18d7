//! The copying reads. Each makes a [`Plan`] and runs it.

use std::borrow::Cow;

use super::Tensor;
use super::plan::{self, Output, Plan};
use crate::dtype::Decoder;
use crate::error::{Error, Result};

impl Tensor {
    /// Copies its row-major, little-endian bytes from `byte_offset` until `dst` is full.
    pub fn read_bytes(&self, byte_offset: u64, dst: &mut [u8]) -> Result<()> {
        Plan::range(self, Output::Bytes, byte_offset, dst.len())?.fill(dst)
    }

    /// Decodes its elements from `element_offset` until `dst` is full. The range may start or end inside a block.
    ///
    /// F64 and wide integers round to the nearest f32. Complex and F6 dtypes are `Unsupported`, and so are the codes of
    /// a quantisation scheme, unless they are [`unscaled`](Self::unscaled).
    pub fn read_floats(&self, element_offset: u64, dst: &mut [f32]) -> Result<()> {
        Plan::range(self, Output::Floats, element_offset, dst.len())?.fill(bytemuck::cast_slice_mut(dst))
    }

    /// Reads the elements of an integer or BOOL tensor exactly, from `element_offset` until `dst` is full.
    ///
    /// Other dtypes are `Unsupported`, and so is a U64 value above `i64::MAX`.
    pub fn read_integers(&self, element_offset: u64, dst: &mut [i64]) -> Result<()> {
        Plan::range(self, Output::Integers, element_offset, dst.len())?.fill(bytemuck::cast_slice_mut(dst))
    }

    /// Decodes the given rows of the first axis, one after another, into `dst`, which must be exactly that long.
    ///
    /// As soon as one row turns out not to be cached, the kernel is told of all the others, so that storage fetches
    /// them together. A row that is out of bounds fails the call before anything is written.
    pub fn gather_rows(&self, rows: &[u64], dst: &mut [f32]) -> Result<()> {
        let length = self.check_rows(rows)?;
        let count = rows.len();
        let room = dst.len();
        if length.checked_mul(count as u64) != Some(room as u64) {
            let message =
                format!("{count} rows of {length} do not fill a destination of {room} floats exactly");
            return Err(self.named(Error::invalid_argument(message)));
        }
        Plan::rows(self, Cow::Borrowed(rows))?.fill(bytemuck::cast_slice_mut(dst))
    }

    /// Asks the kernel to start reading the given rows, and returns without waiting for them.
    pub fn prefetch_rows(&self, rows: &[u64]) -> Result<()> {
        plan::prefetch_rows(self, rows, self.check_rows(rows)?);
        Ok(())
    }

    /// Decodes `blocks`, whole blocks of its dtype such as reading or mapping its bytes gives, and reads nothing itself.
    ///
    /// `dst` must have exactly their elements, or this is an `InvalidArgument`. Complex and F6 dtypes are `Unsupported`.
    pub fn decode_floats(&self, blocks: &[u8], dst: &mut [f32]) -> Result<()> {
        self.check_not_codes()?;
        let decoder = self.float_decoder()?;
        let dtype = self.dtype;
        let count = dst.len() as u64;
        if !count.is_multiple_of(dtype.block_elements())
            || dtype.size_in_bytes(count) != Some(blocks.len() as u64)
        {
            let message = format!("{} bytes are not {count} elements in whole {dtype} blocks", blocks.len());
            return Err(self.named(Error::invalid_argument(message)));
        }
        decoder(blocks, dst);
        Ok(())
    }

    pub(super) fn float_decoder(&self) -> Result<Decoder<f32>> {
        let refusal =
            || Error::unsupported(format!("{} cannot be read as floats; read its bytes", self.dtype));
        self.dtype.float_decoder().ok_or_else(|| self.named(refusal()))
    }

    #[inline]
    pub(super) fn check_range(&self, unit: &str, offset: u64, length: u64, size: u64) -> Result<()> {
        self.check_open()?;
        if offset.checked_add(length).is_some_and(|end| end <= size) {
            return Ok(());
        }
        Err(self.refuse_range(unit, offset, length, size))
    }

    #[cold]
    fn refuse_range(&self, unit: &str, offset: u64, length: u64, size: u64) -> Error {
        // A negative position from the JVM arrives wrapped around.
        let offset = offset.cast_signed();
        self.named(Error::out_of_bounds(format!(
            "{length} {unit} from {offset} do not lie within its {size}"
        )))
    }

    /// The elements in a row, if every one of `rows` exists.
    pub(super) fn check_rows(&self, rows: &[u64]) -> Result<u64> {
        self.check_open()?;
        let Some((count, row_shape)) = self.shape().split_first() else {
            return Err(self.named(Error::invalid_argument("a scalar has no rows")));
        };
        match rows.iter().find(|row| *row >= count).map(|row| row.cast_signed()) {
            Some(row) => {
                Err(self.named(Error::out_of_bounds(format!("row {row} is not among its {count} rows"))))
            }
            None => Ok(row_shape.iter().product()),
        }
    }
}
