//! The portable decoders, which define every dtype's values. Each decodes one block of fixed size, so that
//! the compiler can drop bounds checks and vectorise.

#![forbid(unsafe_code)]

pub(crate) mod plain;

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
