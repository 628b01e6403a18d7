//! The integer kernel for one vector. The lanes lie along a row, and the vector is arranged to suit the stored codes.

use std::hint::black_box;

use super::lanes::Integers;
use super::layouts::Layout;
use super::multiplier::Multiplier;
use super::{factor_and_scale, round};
use crate::kernels::scalar::gemv::largest_size_bits;
use crate::kernels::vector::lanes::unrolled;
use crate::kernels::vector::simd;
use crate::kernels::{BLOCK, CHAIN, IntegerGemv, RoundedSpan, Rows};

/// The columns that the lanes take at a time.
const STEP: usize = 64;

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
    simd!(|_: V| for (number, values) in x.as_chunks::<BLOCK>().0.iter().enumerate() {
        let span = &mut spans[number / 8];
        let block = number % 8;
        let (factor, scale) = factor_and_scale(f32::from_bits(largest_size_bits(values)), largest_integer);
        let mut rounded = [0; BLOCK];
        for (rounded, value) in rounded.iter_mut().zip(values) {
            *rounded = round(value * factor);
        }

        let step = &mut span.steps[block / 2];
        let first_lane = block % 2 * 8;
        let mut half_sums = [0; 2];
        for (lane, quad) in rounded.as_chunks::<4>().0.iter().enumerate() {
            let [first, second] = M::words_of(*quad);
            let sum = quad[0] + quad[1] + quad[2] + quad[3];
            step.values[0].0[first_lane + lane] = bytemuck::cast(first);
            step.values[1].0[first_lane + lane] = bytemuck::cast(second);
            step.starts.0[first_lane + lane] = bytemuck::cast(-i32::from(center) * sum);
            half_sums[lane / 4] += sum;
        }

        if group == BLOCK {
            span.scales.0[block] = scale;
            span.sums.0[block] = scale * (half_sums[0] + half_sums[1]) as f32;
        } else {
            for (half, sum) in half_sums.into_iter().enumerate() {
                span.scales.0[2 * block + half] = scale;
                span.sums.0[2 * block + half] = scale * sum as f32;
            }
        }
    });
}

#[inline(always)]
fn dot<V: Integers, M: Multiplier<V>, L: Layout>(v: V, rows: Rows, x: &[RoundedSpan], sums: &mut [f64]) {
    let whole_spans = rows.length / L::SPAN_BYTES;
    let has_tail = !rows.length.is_multiple_of(L::SPAN_BYTES);
    let tail_steps = (rows.length % L::SPAN_BYTES).div_ceil(L::SPAN_BYTES / 4);
    for (number, total) in sums.iter_mut().enumerate() {
        let (spans, tail) = rows.row(number).split_at(whole_spans * L::SPAN_BYTES);
        let mut sums = Sums::new(v);
        *total = 0.0;
        for (number, (span, x)) in spans.chunks_exact(L::SPAN_BYTES).zip(x).enumerate() {
            sums.add_span::<M, L>(span, 4, x);
            if number % SEGMENT_SPANS == SEGMENT_SPANS - 1 {
                *total += std::mem::replace(&mut sums, Sums::new(v)).total::<L>();
            }
        }
        if has_tail {
            sums.add_span::<M, L>(tail, tail_steps, &x[whole_spans]);
        }
        *total += sums.total::<L>();
    }
}

struct Sums<V: Integers> {
    v: V,
    of_codes: V::Floats,
    of_offsets: V::Floats,
}

impl<V: Integers> Sums<V> {
    #[inline(always)]
    fn new(v: V) -> Self {
        Self { v, of_codes: v.splat(0.0), of_offsets: v.splat(0.0) }
    }

    #[inline(always)]
    fn add_span<M: Multiplier<V>, L: Layout>(&mut self, span: &[u8], steps: usize, x: &RoundedSpan) {
        let v = self.v;
        v.prefetch_after(span);
        let mut scales = [0.0; 16];
        v.store(self.groups::<L>(v.mul(L::scales(v, span), v.load_floats(&x.scales.0))), &mut scales);
        // Kept in memory, where a broadcast is a free part of the load. From a register each one costs a shuffle.
        let scales = black_box(&scales);
        if L::HAS_OFFSETS {
            let sums = v.mul_add(L::offsets(v, span), v.load_floats(&x.sums.0), self.of_offsets);
            self.of_offsets = self.groups::<L>(sums);
        }
        unrolled!(step in [0, 1, 2, 3] {
            if step < steps {
                let codes = [L::codes(v, span, 2 * step), L::codes(v, span, 2 * step + 1)];
                let products = v.to_floats(M::dot_step(v, codes, L::CENTER, &x.steps[step]));
                let scales = v.repeat(&scales[step * STEP / L::GROUP..][..STEP / L::GROUP]);
                self.of_codes = v.mul_add(products, scales, self.of_codes);
            }
        });
    }

    /// The lanes that belong to a span's groups.
    #[inline(always)]
    fn groups<L: Layout>(&self, values: V::Floats) -> V::Floats {
        if L::GROUP == BLOCK { self.v.first_eight(values) } else { values }
    }

    #[inline(always)]
    fn total<L: Layout>(self) -> f64 {
        let sums = if L::HAS_OFFSETS { self.v.add(self.of_codes, self.of_offsets) } else { self.of_codes };
        self.v.sum(sums).into()
    }
}
