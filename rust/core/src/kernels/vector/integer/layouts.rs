//! Where each dtype keeps its codes and their factors. `scalar::quants` and `scalar::k_quants` describe the blocks.

use std::mem::offset_of;

use super::lanes::Integers;
use crate::kernels::CodeSpan;
use crate::kernels::scalar::k_quants::scales_and_minimums;
use crate::kernels::scalar::quants::{FP4_LEVELS, IQ4_LEVELS, mxfp4_scale};
use crate::kernels::scalar::{bytes_at, u16_at};
use crate::kernels::vector::k_quants::q3_k_scales;

/// A weight is `scale × (code − CENTER) + offset`, where the code is an unsigned byte.
///
/// A `span` is the bytes of 256 columns. Where blocks have 32, the last span of a row may have fewer than eight. Its last
/// block then stands in for the missing ones, whose values in the vector are zeros.
pub(in crate::kernels::vector) trait Layout {
    const SPAN_BYTES: usize;
    const HAS_SMALL_BLOCKS: bool = false;
    /// Every code is below 2 to this power.
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code, reason = "only AVX2 has narrow sums"))]
    const BITS: u32;
    const CENTER: u8 = 0;
    /// The columns that share a scale and an offset: 16 or 32.
    const GROUP: usize = 32;
    const HAS_OFFSETS: bool = false;

    /// Those of the columns from `32 × block`.
    fn codes<V: Integers>(v: V, span: &[u8], block: usize) -> V::Codes;

    /// One lane for each group. Spare lanes are zeros.
    fn scales<V: Integers>(v: V, span: &[u8]) -> V::Floats;

    #[inline(always)]
    fn offsets<V: Integers>(v: V, _span: &[u8]) -> V::Floats {
        v.splat(0.0)
    }
}

#[inline(always)]
fn small_block<const BYTES: usize>(span: &[u8], block: usize) -> &[u8; BYTES] {
    let blocks = span.as_chunks().0;
    &blocks[block.min(blocks.len() - 1)]
}

/// The F16 at `offset` in each of eight small blocks.
#[inline(always)]
fn halves<V: Integers, const BYTES: usize>(v: V, span: &[u8], offset: usize) -> V::Floats {
    let mut words = [0; 2];
    for block in 0..8 {
        words[block / 4] |= u64::from(u16_at(small_block::<BYTES>(span, block), offset)) << (block % 4 * 16);
    }
    v.widen_f16([v.join(words[0], words[1]), v.byte(0)])
}

/// A table of signed levels, as codes around `center`.
const fn around(center: u8, levels: [i8; 16]) -> [u8; 16] {
    let mut codes = [0; 16];
    let mut index = 0;
    while index < 16 {
        codes[index] = center.wrapping_add_signed(levels[index]);
        index += 1;
    }
    codes
}

/// Defines a layout's functions, all of which must be inlined.
macro_rules! layout {
    (
        $name:ident { $($constant:ident: $type:ty = $value:expr),+ }
        codes($v:ident, $span:ident, $block:ident) $codes:block
        $($factors:ident $body:block)+
    ) => {
        pub(super) struct $name;

        impl Layout for $name {
            $(const $constant: $type = $value;)+

            #[inline(always)]
            fn codes<V: Integers>($v: V, $span: &[u8], $block: usize) -> V::Codes $codes

            $(#[inline(always)] fn $factors<V: Integers>($v: V, $span: &[u8]) -> V::Floats $body)+
        }
    };
}

layout! {
    Q4_0 { SPAN_BYTES: usize = 8 * 18, HAS_SMALL_BLOCKS: bool = true, BITS: u32 = 4, CENTER: u8 = 8 }
    codes(v, span, block) { v.split_nibbles(bytes_at(small_block::<18>(span, block), 2)) }
    scales { halves::<V, 18>(v, span, 0) }
}

layout! {
    Q4_1 { SPAN_BYTES: usize = 8 * 20, HAS_SMALL_BLOCKS: bool = true, BITS: u32 = 4, HAS_OFFSETS: bool = true }
    codes(v, span, block) { v.split_nibbles(bytes_at(small_block::<20>(span, block), 4)) }
    scales { halves::<V, 20>(v, span, 0) }
    offsets { halves::<V, 20>(v, span, 2) }
}

/// From a u32 of fifth bits and the 32 nibbles after it.
#[inline(always)]
fn five_bits<V: Integers>(v: V, codes: &[u8]) -> V::Codes {
    v.merge(v.split_nibbles(bytes_at(codes, 4)), v.fifth_bits(bytes_at(codes, 0)))
}

layout! {
    Q5_0 { SPAN_BYTES: usize = 8 * 22, HAS_SMALL_BLOCKS: bool = true, BITS: u32 = 5, CENTER: u8 = 16 }
    codes(v, span, block) { five_bits(v, &small_block::<22>(span, block)[2..]) }
    scales { halves::<V, 22>(v, span, 0) }
}

layout! {
    Q5_1 { SPAN_BYTES: usize = 8 * 24, HAS_SMALL_BLOCKS: bool = true, BITS: u32 = 5, HAS_OFFSETS: bool = true }
    codes(v, span, block) { five_bits(v, &small_block::<24>(span, block)[4..]) }
    scales { halves::<V, 24>(v, span, 0) }
    offsets { halves::<V, 24>(v, span, 2) }
}

layout! {
    Q8_0 { SPAN_BYTES: usize = 8 * 34, HAS_SMALL_BLOCKS: bool = true, BITS: u32 = 8, CENTER: u8 = 128 }
    codes(v, span, block) { v.merge(v.load_codes(bytes_at(small_block::<34>(span, block), 2)), v.fill_codes(128)) }
    scales { halves::<V, 34>(v, span, 0) }
}

const IQ4_CODES: [u8; 16] = around(128, IQ4_LEVELS);

layout! {
    Iq4Nl { SPAN_BYTES: usize = 8 * 18, HAS_SMALL_BLOCKS: bool = true, BITS: u32 = 8, CENTER: u8 = 128 }
    codes(v, span, block) { v.look_up(IQ4_CODES, Q4_0::codes(v, span, block)) }
    scales { Q4_0::scales(v, span) }
}

layout! {
    Mxfp4 { SPAN_BYTES: usize = 8 * 17, HAS_SMALL_BLOCKS: bool = true, BITS: u32 = 5, CENTER: u8 = 12 }
    codes(v, span, block) {
        v.look_up(const { around(12, FP4_LEVELS) }, v.split_nibbles(bytes_at(small_block::<17>(span, block), 1)))
    }
    scales {
        let mut scales = [0.0; 16];
        for (block, scale) in scales[..8].iter_mut().enumerate() {
            *scale = mxfp4_scale(small_block::<17>(span, block)[0]);
        }
        v.load_floats(&scales)
    }
}

/// Field number `index` of 32 bytes that are cut into fields of `width` bits, moved so that it starts at bit `place`.
#[inline(always)]
fn field<V: Integers>(v: V, run: &[u8], width: usize, index: usize, place: usize) -> V::Codes {
    v.bit_field(v.load_codes(bytes_at(run, 0)), width * index, width, place)
}

layout! {
    Q2K { SPAN_BYTES: usize = 84, BITS: u32 = 2, GROUP: usize = 16, HAS_OFFSETS: bool = true }
    codes(v, span, block) { field(v, &span[16 + block / 4 * 32..], 2, block % 4, 0) }
    scales { v.scaled(v.half_at(span, 80), v.field(v.load_at(span, 0), 4, 0)) }
    offsets { v.scaled(-v.half_at(span, 82), v.field(v.load_at(span, 0), 4, 1)) }
}

layout! {
    Q3K { SPAN_BYTES: usize = 110, BITS: u32 = 3, CENTER: u8 = 4, GROUP: usize = 16 }
    codes(v, span, block) {
        v.merge(field(v, &span[32 + block / 4 * 32..], 2, block % 4, 0), field(v, span, 1, block, 2))
    }
    scales { v.scaled(v.half_at(span, 108), q3_k_scales(v, span)) }
}

layout! {
    Q4K { SPAN_BYTES: usize = 144, BITS: u32 = 4, HAS_OFFSETS: bool = true }
    codes(v, span, block) { field(v, &span[16 + block / 2 * 32..], 4, block % 2, 0) }
    scales { v.scaled(v.half_at(span, 0), v.join(scales_and_minimums(span)[0], 0)) }
    offsets { v.scaled(-v.half_at(span, 2), v.join(scales_and_minimums(span)[1], 0)) }
}

layout! {
    Q5K { SPAN_BYTES: usize = 176, BITS: u32 = 5, HAS_OFFSETS: bool = true }
    codes(v, span, block) {
        v.merge(field(v, &span[48 + block / 2 * 32..], 4, block % 2, 0), field(v, &span[16..], 1, block, 4))
    }
    scales { Q4K::scales(v, span) }
    offsets { Q4K::offsets(v, span) }
}

layout! {
    Q6K { SPAN_BYTES: usize = 210, BITS: u32 = 6, CENTER: u8 = 32, GROUP: usize = 16 }
    codes(v, span, block) {
        let low = field(v, &span[block / 4 * 64 + block % 2 * 32..], 4, block / 2 % 2, 0);
        v.merge(low, field(v, &span[128 + block / 4 * 32..], 2, block % 4, 4))
    }
    scales { v.scaled(v.half_at(span, 208), v.load_at(span, 192)) }
}

layout! {
    Iq4Xs { SPAN_BYTES: usize = 136, BITS: u32 = 8, CENTER: u8 = 128 }
    codes(v, span, block) { v.look_up(IQ4_CODES, v.split_nibbles(bytes_at(span, 8 + 16 * block))) }
    scales {
        let mut scales = [0; 16];
        for (group, scale) in scales[..8].iter_mut().enumerate() {
            let low = span[4 + group / 2] >> (group % 2 * 4) & 0x0F;
            let high = (u16_at(span, 2) >> (2 * group) & 3) as u8;
            *scale = (low | high << 4).wrapping_sub(32);
        }
        v.scaled(v.half_at(span, 0), v.load(&scales))
    }
}

#[inline(always)]
fn eight_floats<V: Integers>(v: V, span: &[u8], offset: usize) -> V::Floats {
    v.load_floats(&bytemuck::cast([*bytes_at::<32>(span, offset), [0; 32]]))
}

layout! {
    FourBitSpan { SPAN_BYTES: usize = size_of::<CodeSpan<128>>(), BITS: u32 = 4, CENTER: u8 = 8, HAS_OFFSETS: bool = true }
    codes(v, span, block) { v.stream_nibbles(bytes_at(span, 16 * block)) }
    scales { eight_floats(v, span, offset_of!(CodeSpan<128>, scales)) }
    offsets { eight_floats(v, span, offset_of!(CodeSpan<128>, offsets)) }
}

layout! {
    EightBitSpan { SPAN_BYTES: usize = size_of::<CodeSpan<256>>(), BITS: u32 = 8, CENTER: u8 = 128, HAS_OFFSETS: bool = true }
    codes(v, span, block) { v.load_codes(bytes_at(span, 32 * block)) }
    scales { eight_floats(v, span, offset_of!(CodeSpan<256>, scales)) }
    offsets { eight_floats(v, span, offset_of!(CodeSpan<256>, offsets)) }
}
