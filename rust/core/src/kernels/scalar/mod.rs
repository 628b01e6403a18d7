//! The portable decoders, which define every dtype's values. Each decodes one block of fixed size, so that
//! the compiler can drop bounds checks and vectorise.

#![forbid(unsafe_code)]

pub(super) mod gemv;
pub(crate) mod k_quants;
pub(crate) mod lattice;
pub(crate) mod plain;
pub(crate) mod quants;
pub(super) mod rescale;
pub(crate) mod transpose;
pub(super) mod unpack;

/// Applies `decode` to each block of `src` and its elements in `dst`.
#[inline(always)]
pub(crate) fn each_block<T, const BYTES: usize, const ELEMENTS: usize>(
    src: &[u8],
    dst: &mut [T],
    decode: impl Fn(&[u8; BYTES], &mut [T; ELEMENTS]),
) {
    debug_assert_eq!(src.len() * ELEMENTS, dst.len() * BYTES);
    for (block, values) in src.as_chunks().0.iter().zip(dst.as_chunks_mut().0) {
        decode(block, values);
    }
}

/// The `N` bytes at `offset`.
#[inline(always)]
pub(super) fn bytes_at<const N: usize>(block: &[u8], offset: usize) -> &[u8; N] {
    block[offset..].first_chunk().expect("a field lies inside its block")
}

#[inline(always)]
pub(super) fn u16_at(block: &[u8], offset: usize) -> u16 {
    u16::from_le_bytes(*bytes_at(block, offset))
}

#[inline(always)]
pub(super) fn u32_at(block: &[u8], offset: usize) -> u32 {
    u32::from_le_bytes(*bytes_at(block, offset))
}

#[inline(always)]
fn half_at(block: &[u8], offset: usize) -> f32 {
    plain::widen_half(u16_at(block, offset))
}

/// Field number `index` of a byte that is cut into fields of `width` bits, low bits first.
#[inline(always)]
pub(super) fn field(byte: u8, width: usize, index: usize) -> i8 {
    (byte >> (width * index) & ((1 << width) - 1)) as i8
}

/// Sets each element to `value` of its index.
#[inline(always)]
fn fill(out: &mut [f32], value: impl Fn(usize) -> f32) {
    for (index, element) in out.iter_mut().enumerate() {
        *element = value(index);
    }
}

/// The groups of `N` elements that share a scale, numbered.
#[inline(always)]
pub(super) fn groups<const N: usize>(out: &mut [f32]) -> impl Iterator<Item = (usize, &mut [f32; N])> {
    out.as_chunks_mut().0.iter_mut().enumerate()
}
