//! The integer kernel for one vector. The lanes lie along a row, and the vector is arranged to suit the stored codes.

use super::lanes::Integers;
use super::layouts::Layout;
use super::multiplier::Multiplier;
use super::{factor_and_scale, round};
use crate::kernels::gemv::RoundedStep;
use crate::kernels::scalar::gemv::largest_size_bits;
use crate::kernels::vector::lanes::unrolled;
use crate::kernels::vector::simd;
use crate::kernels::{BLOCK, CHAIN, IntegerGemv, Line, RoundedSpan, Rows, SPAN};

/// The columns that the lanes take at a time.
const STEP: usize = 64;

const BYTES_AHEAD: usize = 2048;

/// The spans of a row after which its sums join an f64. Each adds four terms to a lane.
const SEGMENT_SPANS: usize = CHAIN / 4;

pub(in crate::kernels::vector) fn kernel<V: Integers, M: Multiplier<V>, L: Layout>() -> IntegerGemv {
    IntegerGemv {
        round: |x, largest_integer, spans| {
            round_vector::<V, M>(x, largest_integer, L::CENTER, L::GROUP, spans)
        },
        dot: |rows, x, sums| simd!(|v: V| dot::<V, M, L>(v, rows, x, sums)),
    }
}

fn round_vector<V: Integers, M: Multiplier<V>>(
    x: &[f32],
    largest_integer: f32,
    center: u8,
    group: usize,
    spans: &mut [RoundedSpan],
) {
    simd!(|_: V| for (values, span) in x.chunks(SPAN).zip(spans) {
        round_span::<V, M>(values.as_chunks().0, largest_integer, center, group, span);
    });
}

/// Each loop does one thing to a whole span, so that the compiler vectorises it.
#[inline(always)]
fn round_span<V: Integers, M: Multiplier<V>>(
    blocks: &[[f32; BLOCK]],
    largest_integer: f32,
    center: u8,
    group: usize,
    span: &mut RoundedSpan,
) {
    let mut factors = [0.0; SPAN / BLOCK];
    for (largest, values) in factors.iter_mut().zip(blocks) {
        *largest = f32::from_bits(largest_size_bits(values));
    }
    let mut scales = [0.0; SPAN / BLOCK];
    for (factor, scale) in factors.iter_mut().zip(&mut scales) {
        (*factor, *scale) = factor_and_scale(*factor, largest_integer);
    }
    let mut rounded = [[0_i16; BLOCK]; SPAN / BLOCK];
    for ((values, rounded), factor) in blocks.iter().zip(&mut rounded).zip(factors) {
        for (rounded, value) in rounded.iter_mut().zip(values) {
            *rounded = round(value * factor) as i16;
        }
    }

    let [mut first_words, mut second_words, mut starts, mut sums] = [[0; SPAN / 4]; 4];
    let quads: [[i32; 2]; SPAN / 4] = bytemuck::cast(rounded);
    for (number, &[low, high]) in quads.iter().enumerate() {
        let quad = [low << 16 >> 16, low >> 16, high << 16 >> 16, high >> 16];
        [first_words[number], second_words[number]] = M::words_of(quad);
        sums[number] = quad[0] + quad[1] + quad[2] + quad[3];
        starts[number] = -i32::from(center) * sums[number];
    }
    for (number, step) in span.steps.iter_mut().enumerate() {
        let line = |lanes: &[i32; SPAN / 4]| Line::of_integers(lanes.as_chunks().0[number]);
        *step = RoundedStep { values: [line(&first_words), line(&second_words)], starts: line(&starts) };
    }

    for (half, sums) in sums.as_chunks::<4>().0.iter().enumerate() {
        let place = if group == BLOCK { half / 2 } else { half };
        span.scales.0[place] = scales[half / 2];
        span.sums.0[place] += scales[half / 2] * (sums[0] + sums[1] + sums[2] + sums[3]) as f32;
    }
}

#[inline(always)]
fn dot<V: Integers, M: Multiplier<V>, L: Layout>(v: V, rows: Rows, x: &[RoundedSpan], totals: &mut [f64]) {
    let segment_bytes = SEGMENT_SPANS * L::SPAN_BYTES;
    let mut scales = [Line::ZERO; SEGMENT_SPANS];
    for (number, total) in totals.iter_mut().enumerate() {
        let (mut row, mut x) = (rows.row(number), x);
        *total = 0.0;
        loop {
            let (segment, rest) = row.split_at(segment_bytes.min(row.len()));
            *total += f64::from(dot_segment::<V, M, L>(v, segment, x, &mut scales));
            if rest.is_empty() {
                break;
            }
            (row, x) = (rest, &x[SEGMENT_SPANS..]);
        }
    }
}

/// Decodes each span's scales while it multiplies the span before. They take long to arrive, and products that waited for
/// them would stall the CPU.
#[inline(always)]
fn dot_segment<V: Integers, M: Multiplier<V>, L: Layout>(
    v: V,
    bytes: &[u8],
    x: &[RoundedSpan],
    scales: &mut [Line; SEGMENT_SPANS],
) -> f32 {
    let whole_spans = bytes.len() / L::SPAN_BYTES;
    let (spans, tail) = bytes.split_at(whole_spans * L::SPAN_BYTES);
    let span = |number: usize| &spans[number * L::SPAN_BYTES..][..L::SPAN_BYTES];

    let mut offsets = v.splat(0.0);
    if whole_spans > 0 {
        offsets = decode_factors::<V, L>(v, span(0), &x[0], &mut scales[0], offsets);
    }
    if L::HAS_SMALL_BLOCKS && !tail.is_empty() {
        offsets = decode_factors::<V, L>(v, tail, &x[whole_spans], &mut scales[whole_spans], offsets);
    }
    let mut sums = v.splat(0.0);
    for number in 0..whole_spans {
        v.prefetch_ahead(span(number), BYTES_AHEAD);
        let next = number + 1;
        if next < whole_spans {
            offsets = decode_factors::<V, L>(v, span(next), &x[next], &mut scales[next], offsets);
        }
        unrolled!(step in [0, 1, 2, 3] {
            sums = add_step::<V, M, L>(v, span(number), step, &x[number], &scales[number], sums);
        });
    }
    if L::HAS_SMALL_BLOCKS && !tail.is_empty() {
        v.prefetch(tail.as_ptr().wrapping_add(BYTES_AHEAD));
        for step in 0..tail.len().div_ceil(L::SPAN_BYTES / 4) {
            sums = add_step::<V, M, L>(v, tail, step, &x[whole_spans], &scales[whole_spans], sums);
        }
    }
    v.sum(v.add(sums, offsets))
}

/// Stores the scale of each group's products, and adds what its offset contributes to `sums`.
#[inline(always)]
fn decode_factors<V: Integers, L: Layout>(
    v: V,
    span: &[u8],
    x: &RoundedSpan,
    scales: &mut Line,
    sums: V::Floats,
) -> V::Floats {
    v.store(of_groups::<V, L>(v, v.mul(L::scales(v, span), v.load_floats(&x.scales.0))), &mut scales.0);
    if !L::HAS_OFFSETS {
        return sums;
    }
    of_groups::<V, L>(v, v.mul_add(L::offsets(v, span), v.load_floats(&x.sums.0), sums))
}

/// The lanes that belong to a span's groups.
#[inline(always)]
fn of_groups<V: Integers, L: Layout>(v: V, values: V::Floats) -> V::Floats {
    if L::GROUP == BLOCK { v.first_eight(values) } else { values }
}

#[inline(always)]
fn add_step<V: Integers, M: Multiplier<V>, L: Layout>(
    v: V,
    span: &[u8],
    step: usize,
    x: &RoundedSpan,
    scales: &Line,
    sums: V::Floats,
) -> V::Floats {
    let codes = [L::codes(v, span, 2 * step), L::codes(v, span, 2 * step + 1)];
    let products = v.to_floats(M::dot_step(v, codes, L::CENTER, &x.steps[step]));
    v.mul_add(products, v.repeat(&scales.0[step * STEP / L::GROUP..][..STEP / L::GROUP]), sums)
}
