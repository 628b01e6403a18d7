//! How codes and rounded values meet. Either way, a lane takes a *quad* of four neighbouring columns at a time.

use super::lanes::Integers;
use crate::kernels::Line;
use crate::kernels::gemv::RoundedStep;
use crate::kernels::vector::lanes::unrolled;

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
/// A partial sum takes at most `RUN` quads. With two planes it must take a whole group.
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
        let zeros = [v.splat_int(0); ROWS];
        let mut sums = zeros;
        let mut partial = zeros;
        unrolled!(plane in [1, 0] {
            unrolled!(quad in [0, 1, 2, 3, 4, 5, 6, 7] {
                if plane < PLANES && quad < quads {
                    let x = value_word(quad, plane);
                    let ends_run = (quad + 1).is_multiple_of(RUN.min(quads));
                    for row in 0..ROWS {
                        partial[row] = v.dot_bytes(partial[row], v.splat_int(code_word(row, quad, 0)), x);
                        if ends_run && plane == 1 {
                            partial[row] = v.times_256(partial[row]);
                        } else if ends_run {
                            sums[row] = v.add_ints(sums[row], v.finish_sums(partial[row]));
                            partial[row] = v.splat_int(0);
                        }
                    }
                }
            });
        });
        sums
    }
}

#[inline(always)]
pub(in crate::kernels::vector) fn load<V: Integers>(v: V, line: &Line) -> V::Ints {
    v.load_ints(line.integers())
}
