//! How codes and rounded values meet. Either way, a lane takes a *quad* of four neighbouring columns at a time.

use super::lanes::Integers;
use crate::kernels::Line;
use crate::kernels::gemv::RoundedStep;

pub(in crate::kernels::vector) trait Multiplier<V: Integers> {
    /// The 32-bit words that hold a quad of rounded values, and a quad of unpacked codes: 1 or 2.
    const VALUE_WORDS: usize;
    const CODE_WORDS: usize;
    /// Whether [`unpack`](Self::unpack) subtracts the center. If not, sums start from `−center × the sum of the values`.
    const CENTERS_CODES: bool;

    fn words_of(quad: [i32; 4]) -> [i32; 2];

    /// The words of 16 quads of codes.
    fn unpack(v: V, codes: [V::Codes; 2], center: u8) -> [V::Ints; 2];

    /// The products of 16 quads of codes with those of one vector.
    fn dot_step(v: V, codes: [V::Codes; 2], center: u8, x: &RoundedStep) -> V::Ints;

    /// For each row, the sums of `quads` quads with each vector of a panel. The closures give a word of a quad.
    fn dot_group<const ROWS: usize>(
        v: V,
        quads: usize,
        code_word: impl Fn(usize, usize, usize) -> i32,
        value_word: impl Fn(usize, usize) -> V::Ints,
    ) -> [V::Ints; ROWS];
}

/// Multiplies bytes. A 16-bit value takes two `PLANES`: it is 256 × one signed byte + another.
///
/// A partial sum takes at most `RUN` quads.
pub(in crate::kernels::vector) struct Bytes<const PLANES: usize, const RUN: usize = 8>;

#[inline(always)]
fn low_bytes([a, b, c, d]: [i32; 4]) -> i32 {
    (a & 0xFF) | (b & 0xFF) << 8 | (c & 0xFF) << 16 | d << 24
}

impl<V: Integers, const PLANES: usize, const RUN: usize> Multiplier<V> for Bytes<PLANES, RUN> {
    const VALUE_WORDS: usize = PLANES;
    const CODE_WORDS: usize = 1;
    const CENTERS_CODES: bool = V::HAS_SIGNED_CODES;

    /// The low plane comes first.
    #[inline(always)]
    fn words_of(quad: [i32; 4]) -> [i32; 2] {
        let [a, b, c, d] = quad;
        [low_bytes(quad), low_bytes([(a + 128) >> 8, (b + 128) >> 8, (c + 128) >> 8, (d + 128) >> 8])]
    }

    #[inline(always)]
    fn unpack(v: V, codes: [V::Codes; 2], center: u8) -> [V::Ints; 2] {
        [v.codes_for_dot(codes, center); 2]
    }

    #[inline(always)]
    fn dot_step(v: V, codes: [V::Codes; 2], center: u8, x: &RoundedStep) -> V::Ints {
        let codes = v.codes_for_dot(codes, center);
        let needs_start = center != 0 && !V::HAS_SIGNED_CODES;
        let start = if needs_start { load(v, &x.starts) } else { v.splat_int(0) };
        let low = v.dot_bytes(start, codes, load(v, &x.values[0]));
        let high = v.dot_bytes(v.splat_int(0), codes, load(v, &x.values[1]));
        v.add_ints(low, v.times_256(high))
    }

    #[inline(always)]
    fn dot_group<const ROWS: usize>(
        v: V,
        quads: usize,
        code_word: impl Fn(usize, usize, usize) -> i32,
        value_word: impl Fn(usize, usize) -> V::Ints,
    ) -> [V::Ints; ROWS] {
        let run = RUN.min(quads);
        let mut sums = [v.splat_int(0); ROWS];
        for first in 0..quads / run {
            let mut partial = [v.splat_int(0); ROWS];
            for plane in (0..PLANES).rev() {
                for quad in first * run..(first + 1) * run {
                    let x = value_word(quad, plane);
                    for (row, partial) in partial.iter_mut().enumerate() {
                        *partial = v.dot_bytes(*partial, v.splat_int(code_word(row, quad, 0)), x);
                    }
                }
                if plane == 1 {
                    for partial in &mut partial {
                        *partial = v.times_256(*partial);
                    }
                }
            }
            for (sum, partial) in sums.iter_mut().zip(partial) {
                *sum = v.add_ints(*sum, v.finish_sums(partial));
            }
        }
        sums
    }
}

#[inline(always)]
pub(in crate::kernels::vector) fn load<V: Integers>(v: V, line: &Line) -> V::Ints {
    v.load_ints(line.integers())
}
