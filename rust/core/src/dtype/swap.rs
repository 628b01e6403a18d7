//! Byte swappers, which turn whole big-endian blocks little-endian in place.

/// Turns whole big-endian blocks little-endian in place.
pub(super) type Swapper = fn(&mut [u8]);

/// For blocks that hold nothing wider than a byte.
pub(super) fn nothing(_: &mut [u8]) {}

/// Swaps every word of `WIDTH` bytes.
pub(super) fn words<const WIDTH: usize>(bytes: &mut [u8]) {
    bytes.as_chunks_mut::<WIDTH>().0.iter_mut().for_each(|word| word.reverse());
}
