//! Byte swappers, which turn whole big-endian blocks little-endian in place.

/// Turns whole big-endian blocks little-endian in place.
pub(super) type Swapper = fn(&mut [u8]);

/// For blocks that hold nothing wider than a byte.
pub(super) fn nothing(_: &mut [u8]) {}

/// Swaps every word of `WIDTH` bytes.
pub(super) fn words<const WIDTH: usize>(bytes: &mut [u8]) {
    bytes.as_chunks_mut::<WIDTH>().0.iter_mut().for_each(|word| word.reverse());
}

/// For blocks of `BYTES` whose only wide fields are `COUNT` 16-bit ones in a row, from byte `START`.
pub(super) fn halves<const BYTES: usize, const START: usize, const COUNT: usize>(bytes: &mut [u8]) {
    fields::<BYTES>(bytes, &[(START, 2, COUNT)]);
}

/// Swaps runs of fields in each block. A run is its first byte, the width of a field, and the number of fields.
#[inline(always)]
fn fields<const BYTES: usize>(bytes: &mut [u8], runs: &[(usize, usize, usize)]) {
    for block in bytes.as_chunks_mut::<BYTES>().0 {
        for &(start, width, count) in runs {
            block[start..][..width * count].chunks_exact_mut(width).for_each(<[u8]>::reverse);
        }
    }
}

// ggml declares some of the 32-bit fields below as bytes or 16-bit words, but reads them whole in the
// machine's order, so that is how a big-endian machine writes them.

pub(super) fn q5_0(bytes: &mut [u8]) {
    fields::<22>(bytes, &[(0, 2, 1), (2, 4, 1)]);
}

pub(super) fn q5_1(bytes: &mut [u8]) {
    fields::<24>(bytes, &[(0, 2, 2), (4, 4, 1)]);
}

pub(super) fn q8_k(bytes: &mut [u8]) {
    fields::<292>(bytes, &[(0, 4, 1), (260, 2, 16)]);
}

pub(super) fn iq1_s(bytes: &mut [u8]) {
    fields::<50>(bytes, &[(0, 2, 1), (34, 2, 8)]);
}

pub(super) fn iq2_xxs(bytes: &mut [u8]) {
    for block in bytes.as_chunks_mut::<66>().0 {
        block[..2].reverse();
        fields::<8>(&mut block[2..], &[(4, 4, 1)]);
    }
}

pub(super) fn iq3_xxs(bytes: &mut [u8]) {
    fields::<98>(bytes, &[(0, 2, 1), (66, 4, 8)]);
}
