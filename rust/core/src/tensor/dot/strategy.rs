//! Chooses how to multiply, from the weights and the vectors alone.

use super::matrix::{Form, Matrix};
use crate::dtype::DType;
use crate::error::Result;
use crate::kernels::{
    Accumulate, BLOCK, Dot, Gemm, IntegerGemv, IntegerKernels, Kernels, Precision, Row, Vectors,
};
use crate::tensor::{DerivedDot, Shortcut};

/// A blocked multiplication takes as long for fewer vectors as for 16. Below this many, it loses to one at a time.
const LEAST_BATCH: usize = 7;

pub(super) enum Strategy<'a> {
    Dot(Dot),
    DerivedDot(DerivedDot<'a>),
    IntegerDot(IntegerGemv),
    Accumulate(Accumulate),
    Gemm(Gemm),
}

/// Gives the kernel, and the form in which it takes the weights.
pub(super) fn choose<'a>(matrix: &'a Matrix, x: Vectors) -> Result<(Strategy<'a>, Form<'a>)> {
    let kernels = Kernels::get();
    let stored = &kernels[matrix.dtype];
    let floats = &kernels[DType::F32];
    // A blocked multiplication moves back and forth, which would start a compressed stream over each time.
    let is_batch = x.count >= LEAST_BATCH && !matrix.is_sequential();
    let is_moderate = || x.iter().all(kernels.routines.has_moderate_blocks);
    let may_round = || matrix.precision != Precision::F32 && x.length.is_multiple_of(BLOCK) && is_moderate();
    let in_integers = |integers: IntegerKernels| match matrix.precision {
        _ if !is_batch => Strategy::IntegerDot(integers.gemv),
        Precision::Int8 => Strategy::Gemm(integers.gemm_int8),
        _ => Strategy::Gemm(integers.gemm_int16),
    };

    match matrix.shortcut()? {
        Some(Shortcut::Dot(kernel)) if x.count == 1 => {
            return Ok((Strategy::DerivedDot(kernel), Form::Stored));
        }
        Some(Shortcut::CodeSpans(spans)) => {
            let integers = if spans.bits == 4 { kernels.four_bit_spans } else { kernels.eight_bit_spans };
            if let Some(integers) = integers.filter(|_| may_round()) {
                return Ok((in_integers(integers), Form::CodeSpans(spans)));
            }
        }
        _ => {}
    }
    if let Some(integers) = stored.integers.filter(|_| !matrix.is_transposed && may_round()) {
        return Ok((in_integers(integers), Form::Stored));
    }

    if let Some(gemm) = stored.gemm.filter(|_| is_batch && !matrix.is_transposed) {
        return Ok((Strategy::Gemm(gemm), Form::Stored));
    }
    if let Some(gemm) = floats.gemm.filter(|_| is_batch) {
        return Ok((Strategy::Gemm(gemm), Form::Floats));
    }

    let in_floats = |row: &Row| match matrix.is_transposed {
        true => row.accumulate.map(Strategy::Accumulate),
        false => row.dot.map(Strategy::Dot),
    };
    // Blocks are worth decoding once for several vectors.
    let decodes_in_registers = !matrix.dtype.is_quantized() || (x.count == 1 && is_moderate());
    Ok(match in_floats(stored).filter(|_| decodes_in_registers) {
        Some(strategy) => (strategy, Form::Stored),
        None => (in_floats(floats).expect("every table multiplies F32"), Form::Floats),
    })
}
