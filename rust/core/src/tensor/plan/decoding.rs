//! How a tensor's bytes become the items of a destination, and which bytes hold which items.

use std::ops::Range;

use crate::dtype::{DType, Decoder};
use crate::error::{Error, Result};
use crate::tensor::{Meaning, Tensor};

/// The most items in a block of any dtype.
pub(super) const MAX_BLOCK_ITEMS: usize = 256;

/// What the items of a destination are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    /// The tensor's bytes.
    Bytes,
    /// Its elements, as `f32`.
    Floats,
    /// Its elements, as `i64`.
    Integers,
}

impl Output {
    /// The size of one item, which is also its alignment.
    pub fn item_bytes(self) -> usize {
        match self {
            Self::Bytes => 1,
            Self::Floats => size_of::<f32>(),
            Self::Integers => size_of::<i64>(),
        }
    }
}

#[derive(Clone, Copy)]
enum Kernel {
    /// The stored bytes are the items.
    Copy,
    Floats(Decoder<f32>),
    Integers(Decoder<i64>),
}

pub(super) struct Decoding {
    kernel: Kernel,
    pub output: Output,
    pub blocks: Blocks,
    /// Whether a negative item stands for a value that does not fit.
    is_unsigned_64: bool,
}

impl Decoding {
    #[inline]
    pub(super) fn new(tensor: &Tensor, output: Output) -> Result<Self> {
        if output == Output::Floats || tensor.meaning == Meaning::DecodedCodes {
            tensor.check_not_codes()?;
        }
        let dtype = tensor.dtype;
        let kernel = match output {
            Output::Bytes => Kernel::Copy,
            Output::Floats if dtype == DType::F32 && cfg!(target_endian = "little") => Kernel::Copy,
            Output::Floats => Kernel::Floats(tensor.float_decoder()?),
            Output::Integers => {
                let refusal = || Error::unsupported(format!("{dtype} is not an integer dtype"));
                Kernel::Integers(dtype.integer_decoder().ok_or_else(|| tensor.named(refusal()))?)
            }
        };
        let blocks = Blocks::of(if output == Output::Bytes { DType::U8 } else { dtype });
        Ok(Self { kernel, output, blocks, is_unsigned_64: output == Output::Integers && dtype == DType::U64 })
    }

    pub(super) fn is_copy(&self) -> bool {
        matches!(self.kernel, Kernel::Copy)
    }

    /// Fills `dst` with the items from `first` on. `stored` is exactly the blocks that hold them.
    #[inline(always)]
    pub(super) fn decode(&self, stored: &[u8], first: u64, dst: &mut [u8]) {
        match self.kernel {
            Kernel::Copy => dst.copy_from_slice(stored),
            Kernel::Floats(decoder) => {
                self.blocks.decode(decoder, stored, first, bytemuck::cast_slice_mut(dst))
            }
            Kernel::Integers(decoder) => {
                self.blocks.decode(decoder, stored, first, bytemuck::cast_slice_mut(dst))
            }
        }
    }

    /// Refuses decoded items, the first of which is element `first`, if one of them is not the stored value.
    pub(super) fn check(&self, first: u64, items: &[u8]) -> Result<()> {
        if !self.is_unsigned_64 {
            return Ok(());
        }
        let values: &[u64] = bytemuck::cast_slice(items);
        match (first..).zip(values).find(|(_, value)| i64::try_from(**value).is_err()) {
            Some((element, value)) => Err(Error::unsupported(format!(
                "element {element} is {value}, which no signed 64-bit integer holds; read its bytes"
            ))),
            None => Ok(()),
        }
    }
}

/// The size of a dtype's blocks.
#[derive(Clone, Copy)]
pub(super) struct Blocks {
    /// The items in a block are two to this power. Dividing by them would show in the time of a short read.
    items_log2: u32,
    bytes: u64,
}

impl Blocks {
    pub(super) fn of(dtype: DType) -> Self {
        debug_assert!(dtype.block_elements().is_power_of_two());
        Self { items_log2: dtype.block_elements().ilog2(), bytes: dtype.block_bytes() }
    }

    fn items(self) -> u64 {
        1 << self.items_log2
    }

    /// The bytes of the blocks that hold `items`.
    #[inline]
    pub(super) fn bytes_of(self, items: Range<u64>) -> Range<u64> {
        let first_block = items.start >> self.items_log2;
        let end_block = (items.end + self.items() - 1) >> self.items_log2;
        first_block * self.bytes..end_block * self.bytes
    }

    /// The whole blocks at the start of those that hold `items`, as many as fit in `max_bytes`, as a range of items.
    pub(super) fn first_blocks(self, items: Range<u64>, max_bytes: usize) -> Range<u64> {
        let start = items.start & !(self.items() - 1);
        let end = items.end.next_multiple_of(self.items());
        // Dividing would show in the time of a short read.
        if ((end - start) >> self.items_log2) * self.bytes <= max_bytes as u64 {
            return start..end;
        }
        start..start + ((max_bytes as u64 / self.bytes) << self.items_log2)
    }

    /// The first item of the block that starts at byte `offset`.
    pub(super) fn item_at(self, offset: u64) -> u64 {
        (offset / self.bytes) << self.items_log2
    }

    #[inline(always)]
    fn decode<T: Copy + Default>(self, decoder: Decoder<T>, stored: &[u8], first: u64, dst: &mut [T]) {
        if (first | dst.len() as u64) & (self.items() - 1) == 0 {
            decoder(stored, dst);
        } else {
            self.decode_cut_blocks(decoder, stored, first, dst);
        }
    }

    /// A block of which only a part is wanted is decoded aside.
    #[inline(never)]
    fn decode_cut_blocks<T: Copy + Default>(
        self,
        decoder: Decoder<T>,
        mut stored: &[u8],
        first: u64,
        mut dst: &mut [T],
    ) {
        let block_items = self.items() as usize;
        let block_bytes = self.bytes as usize;
        let decode_part = |block: &[u8], skipped: usize, dst: &mut [T]| {
            let mut all = [T::default(); MAX_BLOCK_ITEMS];
            decoder(&block[..block_bytes], &mut all[..block_items]);
            dst.copy_from_slice(&all[skipped..][..dst.len()]);
        };
        let skipped = first as usize & (block_items - 1);
        if skipped > 0 {
            let (head, rest) = dst.split_at_mut(dst.len().min(block_items - skipped));
            decode_part(stored, skipped, head);
            stored = &stored[block_bytes..];
            dst = rest;
        }
        let whole_blocks = dst.len() >> self.items_log2;
        let (body, tail) = dst.split_at_mut(whole_blocks * block_items);
        let (stored_body, stored_tail) = stored.split_at(whole_blocks * block_bytes);
        decoder(stored_body, body);
        if !tail.is_empty() {
            decode_part(stored_tail, 0, tail);
        }
    }
}
