//! The inner loops that belong to no dtype. Every back end's give the same bits as the scalar ones.

#![forbid(unsafe_code)]

use super::Kernels;
use super::scalar::{gemv, rescale, transpose, unpack};

/// Each `src` holds at least as many fields as `dst` has room for, and starts with the first.
#[derive(Clone, Copy)]
pub(crate) struct Routines {
    /// The levels that 4-bit fields choose.
    pub nibbles: fn(src: &[u8], nibbles: &Nibbles, dst: &mut [f32]),
    /// `nibbles` and then `rescale_groups`, in one pass. `group` and the length of `dst` are multiples of
    /// [`Nibbles::STEP`].
    pub rescaled_nibbles: fn(src: &[u8], nibbles: &Nibbles, group: usize, factors: Factors, dst: &mut [f32]),
    /// Unsigned fields of 1 to 8 bits, lowest bits first, that run on across bytes.
    pub stream: fn(src: &[u8], bits: u32, dst: &mut [f32]),
    /// The field at bit `shift` of each 32-bit word of `src[0]`, which may run on into the word of `src[1]`.
    pub word_fields: fn(src: [&[u8]; 2], shift: u32, bits: u32, dst: &mut [f32]),
    /// `word_fields` and then `rescale_each` for many rows, in one pass. The factors have rows as long as those of
    /// `dst`, and `rows` says which of them serves each of its rows. Biases are not used.
    pub rescaled_word_fields: fn(src: WordFields, factors: Factors, rows: &[usize], dst: &mut [f32]),
    /// `(value − zero) × scale + bias`. The first of the factors serves `first` values, and each later one `group`.
    pub rescale_groups: fn(values: &mut [f32], first: usize, group: usize, factors: Factors),
    /// `(value − zero) × scale`, with a zero and a scale for each value.
    pub rescale_each: fn(values: &mut [f32], zeros: &[f32], scales: &[f32]),
    /// Copies `src`, a matrix of 4-byte items, to `dst` with its rows as columns.
    pub transpose_words: fn(src: &[u8], shape: Transposition, dst: &mut [u8]),
    /// See [`transpose::nibbles`].
    pub transpose_nibbles: fn(src: &[u8], step: usize, width: usize, dst: &mut [u32]),
    /// Whether the largest size in each [`BLOCK`](super::BLOCK) is zero, or from 1e-20 to 1e20. A kernel that scales a
    /// block's sum, and not each weight, may overflow or underflow on anything else.
    pub has_moderate_blocks: fn(x: &[f32]) -> bool,
    /// Hints that `bytes` are about to be read.
    pub prefetch: fn(bytes: &[u8]),
    /// Copies to memory that is not read soon. Where it can, it does not first fetch the lines that it fills.
    pub copy_past_cache: fn(src: &[u8], dst: &mut [u8]),
}

impl Routines {
    pub(super) const SCALAR: Self = Self {
        nibbles: unpack::nibbles,
        rescaled_nibbles: unpack::rescaled_nibbles,
        stream: unpack::stream,
        word_fields: unpack::word_fields,
        rescaled_word_fields: unpack::rescaled_word_fields,
        rescale_groups: rescale::groups,
        rescale_each: rescale::each,
        transpose_words: transpose::items::<4>,
        transpose_nibbles: transpose::nibbles,
        has_moderate_blocks: gemv::has_moderate_blocks,
        prefetch: |_| {},
        copy_past_cache: |src, dst| dst.copy_from_slice(src),
    };

    pub(crate) fn get() -> &'static Self {
        &Kernels::get().routines
    }
}

/// What 4-bit fields mean, and in which order they lie.
#[derive(Clone, Copy)]
pub(crate) struct Nibbles {
    pub levels: [f32; 16],
    pub order: NibbleOrder,
}

impl Nibbles {
    /// The vector routines unpack so many at a time.
    pub(crate) const STEP: usize = 32;
}

/// For each of eight values, which nibble of their 32-bit word holds it, counted from the lowest.
pub(crate) type NibbleOrder = [u8; 8];

/// Rows of 32-bit words, with a stream of fields down each column. No field straddles two words.
#[derive(Clone, Copy)]
pub(crate) struct WordFields<'a> {
    pub bytes: &'a [u8],
    /// The bytes from one row of words to the next.
    pub step: usize,
    /// Where the first field starts in the first row of words.
    pub shift: u32,
    pub bits: u32,
}

/// One zero, scale and bias for each group of values.
#[derive(Clone, Copy)]
pub(crate) struct Factors<'a> {
    pub zeros: &'a [f32],
    pub scales: &'a [f32],
    pub biases: &'a [f32],
}

/// The geometry of a transposition.
#[derive(Clone, Copy)]
pub(crate) struct Transposition {
    /// Of the source, in items.
    pub rows: usize,
    pub columns: usize,
    /// Bytes from one row to the next.
    pub src_step: usize,
    pub dst_step: usize,
}
