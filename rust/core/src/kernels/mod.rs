//! The inner loops: decoders, matrix multiplication and the like. They know nothing of files, tensors or formats.
//!
//! | Module | Job |
//! | --- | --- |
//! | `table` | every kernel, by dtype, and the choice of a back end |
//! | `gemv`, `gemm` | what a kernel for one vector, or for a batch, takes and gives |
//! | `encode` | the encoders of ggml's block types, which every back end compiles |
//! | `routines` | the loops that belong to no dtype |
//! | `scalar` | portable code, which defines the right results |
//! | `vector` | SIMD code, written once over the instructions that a back end supplies |

mod encode;
mod gemm;
mod gemv;
mod grids;
mod operands;
mod precision;
mod routines;
pub(crate) mod scalar;
mod table;
#[cfg(test)]
mod tests;
mod vector;

pub(crate) use self::encode::Encoder;
pub(crate) use self::gemm::{Gemm, PANEL_VECTORS, TILE_ROWS};
pub(crate) use self::gemv::{Accumulate, Dot, IntegerGemv, RoundedSpan, STREAMS, ScaledDot};
pub(crate) use self::operands::{BLOCK, CHAIN, CodeSpan, Line, Rows, SPAN, Vectors};
pub use self::precision::Precision;
pub(crate) use self::routines::{Factors, NibbleOrder, Nibbles, Routines, Transposition, WordFields};
pub(crate) use self::table::{IntegerKernels, Kernels, Row};

/// Turns whole blocks, at any alignment, into one value for each element. `dst` has exactly that many.
pub(crate) type Decoder<T> = fn(src: &[u8], dst: &mut [T]);
