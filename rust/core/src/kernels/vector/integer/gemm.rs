//! The integer [`Gemm`]. Every layout unpacks to the same rows, so the kernels differ only in their groups and offsets.

use bytemuck::{Pod, Zeroable};

use super::lanes::Integers;
use super::layouts::Layout;
use super::multiplier::{Multiplier, load};
use super::{factor_and_scale, round};
use crate::kernels::gemm::{Unpack, UnpackedRow};
use crate::kernels::vector::gemm::lay_across_lanes;
use crate::kernels::vector::lanes::unrolled;
use crate::kernels::vector::simd;
use crate::kernels::{BLOCK, Gemm, Line, SPAN, Vectors};

const SLICE_SPANS: usize = 2;
const SLICE_QUADS: usize = SLICE_SPANS * SPAN / 4;

/// An [`UnpackedRow`].
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Codes {
    /// The first word of each quad, and the second.
    words: [[i32; SLICE_QUADS]; 2],
    /// One for each group.
    scales: [f32; 16 * SLICE_SPANS],
    offsets: [f32; 16 * SLICE_SPANS],
}

/// A [`BLOCK`] of a panel. Each lane belongs to one vector.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct PanelBlock {
    words: [[Line; BLOCK / 4]; 2],
    scale: Line,
    /// For each group: `−center × the sum of its rounded values`, and the sum of the values that those stand for.
    starts: [Line; 2],
    sums: [Line; 2],
}

pub(in crate::kernels::vector) fn kernel<V: Integers, M: Multiplier<V>, L: Layout, const ROWS: usize>() -> Gemm
{
    Gemm {
        strip_rows: ROWS,
        slice_columns: SLICE_SPANS * SPAN,
        slice_bytes: SLICE_SPANS * L::SPAN_BYTES,
        panel_lines: |columns| columns / BLOCK * size_of::<PanelBlock>() / size_of::<Line>(),
        pack: |x, largest_integer, panel| pack::<V, M>(x, largest_integer, L::CENTER, L::GROUP, panel),
        unpack: Unpack::Codes(|src, dst| simd!(|v: V| unpack::<V, M, L>(v, src, bytemuck::cast_mut(dst)))),
        multiply: |strip, panel, sums| simd!(|v: V| multiply::<V, M, L, ROWS>(v, strip, panel, sums)),
    }
}

fn pack<V: Integers, M: Multiplier<V>>(
    x: Vectors,
    largest_integer: f32,
    center: u8,
    group: usize,
    panel: &mut [Line],
) {
    simd!(|v: V| {
        let mut columns = [Line::ZERO; BLOCK];
        for (number, block) in bytemuck::cast_slice_mut::<_, PanelBlock>(panel).iter_mut().enumerate() {
            lay_across_lanes(v, x.columns(number * BLOCK, BLOCK), &mut columns);
            pack_block::<V, M>(&columns, largest_integer, center, group, block);
        }
    });
}

#[inline(always)]
#[expect(
    clippy::needless_range_loop,
    reason = "the compiler turns each loop over the lanes into vector code"
)]
fn pack_block<V: Integers, M: Multiplier<V>>(
    columns: &[Line; BLOCK],
    largest_integer: f32,
    center: u8,
    group: usize,
    block: &mut PanelBlock,
) {
    let mut largest = [0; 16];
    for column in columns {
        for lane in 0..16 {
            largest[lane] = column.0[lane].abs().to_bits().max(largest[lane]);
        }
    }
    let mut factors = [0.0; 16];
    let mut scales = [0.0; 16];
    for lane in 0..16 {
        (factors[lane], scales[lane]) = factor_and_scale(f32::from_bits(largest[lane]), largest_integer);
    }
    block.scale = Line(scales);

    for (number, columns) in columns.chunks(group).enumerate() {
        let mut sums = [0; 16];
        for (quad, [a, b, c, d]) in (number * group / 4..).zip(columns.as_chunks().0) {
            let mut words = [[0; 16]; 2];
            for lane in 0..16 {
                let factor = factors[lane];
                let (a, b) = (round(a.0[lane] * factor), round(b.0[lane] * factor));
                let (c, d) = (round(c.0[lane] * factor), round(d.0[lane] * factor));
                [words[0][lane], words[1][lane]] = M::words_of([a, b, c, d]);
                sums[lane] += a + b + c + d;
            }
            for word in 0..M::VALUE_WORDS {
                block.words[word][quad] = Line::of_integers(words[word]);
            }
        }
        for lane in 0..16 {
            block.starts[number].0[lane] = bytemuck::cast(-i32::from(center) * sums[lane]);
            block.sums[number].0[lane] = scales[lane] * sums[lane] as f32;
        }
    }
}

#[inline(always)]
fn unpack<V: Integers, M: Multiplier<V>, L: Layout>(v: V, src: &[u8], dst: &mut Codes) {
    for number in 0..SLICE_SPANS {
        let rest = src.get(number * L::SPAN_BYTES..).unwrap_or_default();
        // Two calls, so that the compiler knows the length of a whole span.
        if let Some(span) = rest.get(..L::SPAN_BYTES) {
            unpack_span::<V, M, L>(v, span, number, dst);
        } else if !rest.is_empty() {
            unpack_span::<V, M, L>(v, rest, number, dst);
        }
    }
}

#[inline(always)]
fn unpack_span<V: Integers, M: Multiplier<V>, L: Layout>(v: V, span: &[u8], number: usize, dst: &mut Codes) {
    let first_group = number * SPAN / L::GROUP;
    v.store(L::scales(v, span), dst.scales[first_group..].first_chunk_mut().expect("room for 16"));
    if L::HAS_OFFSETS {
        v.store(L::offsets(v, span), dst.offsets[first_group..].first_chunk_mut().expect("room for 16"));
    }
    unrolled!(step in [0, 1, 2, 3] {
        let words = M::unpack(v, [L::codes(v, span, 2 * step), L::codes(v, span, 2 * step + 1)], L::CENTER);
        for (words, dst) in words.into_iter().zip(&mut dst.words).take(M::CODE_WORDS) {
            v.store_ints(words, &mut dst.as_chunks_mut().0[4 * number + step]);
        }
    });
}

#[inline(always)]
fn multiply<V: Integers, M: Multiplier<V>, L: Layout, const ROWS: usize>(
    v: V,
    strip: &[UnpackedRow],
    panel: &[Line],
    sums: &mut [Line],
) {
    let strip: &[Codes; ROWS] = bytemuck::cast_slice(strip).first_chunk().expect("a whole strip");
    let sums: &mut [_; ROWS] = sums.first_chunk_mut().expect("a line for each row");
    let blocks: &[PanelBlock] = bytemuck::cast_slice(panel);
    let quads = L::GROUP / 4;
    let mut totals = [v.splat(0.0); ROWS];
    for (number, x) in blocks.iter().take(SLICE_SPANS * SPAN / BLOCK).enumerate() {
        for half in 0..BLOCK / L::GROUP {
            let group = number * BLOCK / L::GROUP + half;
            let products = M::dot_group::<ROWS>(
                v,
                quads,
                #[inline(always)]
                |row, quad, word| strip[row].words[word][group * quads + quad],
                #[inline(always)]
                |quad, word| load(v, &x.words[word][half * quads + quad]),
            );
            for ((total, mut products), row) in totals.iter_mut().zip(products).zip(strip) {
                if L::CENTER != 0 && !M::CENTERS_CODES {
                    products = v.add_ints(products, load(v, &x.starts[half]));
                }
                let products = v.mul(v.to_floats(products), v.load_floats(&x.scale.0));
                *total = v.mul_add(products, v.splat(row.scales[group]), *total);
                if L::HAS_OFFSETS {
                    *total = v.mul_add(v.load_floats(&x.sums[half].0), v.splat(row.offsets[group]), *total);
                }
            }
        }
    }
    for (sum, total) in sums.iter_mut().zip(totals) {
        v.store(v.add(v.load_floats(&sum.0), total), &mut sum.0);
    }
}
