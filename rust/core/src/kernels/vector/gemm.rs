//! The float [`Gemm`]. A panel has one line for each column.

#![forbid(unsafe_code)]

use super::lanes::Lanes;
use super::routines::transpose_words;
use super::simd;
use crate::dtype::DType;
use crate::kernels::gemm::{Unpack, UnpackedRow};
use crate::kernels::{CHAIN, Decoder, Gemm, Line, SPAN, Transposition, Vectors};

pub(super) fn kernel<V: Lanes, const ROWS: usize>(dtype: DType, decode: Decoder<f32>) -> Gemm {
    Gemm {
        strip_rows: ROWS,
        slice_columns: SPAN,
        slice_bytes: SPAN / dtype.block_elements() as usize * dtype.block_bytes() as usize,
        panel_lines: |columns| columns,
        pack: |x, _, panel| simd!(|v: V| lay_across_lanes(v, x, panel)),
        unpack: Unpack::Floats(decode),
        multiply: |strip, panel, sums| simd!(|v: V| multiply::<V, ROWS>(v, strip, panel, sums)),
    }
}

/// Gives each column a line, and each vector a lane. Other lanes stay as they are.
#[inline(always)]
pub(super) fn lay_across_lanes<V: Lanes>(v: V, x: Vectors, lines: &mut [Line]) {
    let shape = Transposition {
        rows: x.count,
        columns: x.length,
        src_step: x.step * size_of::<f32>(),
        dst_step: size_of::<Line>(),
    };
    transpose_words(v, bytemuck::cast_slice(x.values), shape, bytemuck::cast_slice_mut(lines));
}

#[inline(always)]
fn multiply<V: Lanes, const ROWS: usize>(v: V, strip: &[UnpackedRow], panel: &[Line], sums: &mut [Line]) {
    let strip: &[_; ROWS] = strip.first_chunk().expect("a whole strip");
    let sums: &mut [_; ROWS] = sums.first_chunk_mut().expect("a line for each row");
    for (chain, lines) in panel.chunks(CHAIN).take(SPAN / CHAIN).enumerate() {
        let mut products = [v.splat(0.0); ROWS];
        for (column, line) in lines.iter().take(CHAIN).enumerate() {
            let x = v.load_floats(&line.0);
            for (product, row) in products.iter_mut().zip(strip) {
                let weights: &[f32] = bytemuck::cast_slice(&row.0);
                *product = v.mul_add(v.splat(weights[chain * CHAIN + column]), x, *product);
            }
        }
        for (sum, product) in sums.iter_mut().zip(products) {
            v.store(v.add(v.load_floats(&sum.0), product), &mut sum.0);
        }
    }
}
