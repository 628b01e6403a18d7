//! The kernel table: a row for each dtype, filled in by the best back end that this CPU can run.

use std::ops::{Index, IndexMut};
use std::sync::LazyLock;

use super::scalar::gemv;
use super::{Accumulate, Decoder, Dot, Encoder, Gemm, IntegerGemv, Routines, ScaledDot, encode, vector};
use crate::dtype::DType;

/// Names a lower back end than the best, for tests and benchmarks.
const BACK_END_VARIABLE: &str = "TENSORMAP_KERNELS";

pub(crate) struct Kernels {
    pub name: &'static str,
    pub routines: Routines,
    pub scaled_fp8: Option<ScaledDot>,
    /// For rows of [`CodeSpan`](super::CodeSpan)s with 4-bit and with 8-bit codes.
    pub four_bit_spans: Option<IntegerKernels>,
    pub eight_bit_spans: Option<IntegerKernels>,
    /// Whether to decode aside and then [`copy_past_cache`](Routines::copy_past_cache).
    pub gains_by_copying_past_cache: bool,
    rows: Vec<Row>,
}

/// What can be done with one dtype. A multiplication that has no kernel here decodes the weights, and uses F32's.
#[derive(Clone, Copy, Default)]
pub(crate) struct Row {
    pub decode: Option<Decoder<f32>>,
    pub encode: Option<Encoder>,
    pub dot: Option<Dot>,
    pub accumulate: Option<Accumulate>,
    pub gemm: Option<Gemm>,
    pub integers: Option<IntegerKernels>,
}

/// Multiplications of integer codes by rounded vectors.
#[derive(Clone, Copy)]
pub(crate) struct IntegerKernels {
    pub gemv: IntegerGemv,
    pub gemm_int16: Gemm,
    pub gemm_int8: Gemm,
}

impl Kernels {
    /// The table that this process uses.
    pub(crate) fn get() -> &'static Self {
        static CHOSEN: LazyLock<Kernels> = LazyLock::new(|| {
            let kernels = Kernels::named(&std::env::var(BACK_END_VARIABLE).unwrap_or_default());
            // At debug level this would start the JVM's logging framework before the first row.
            log::trace!("using the {} kernels", kernels.name);
            kernels
        });
        &CHOSEN
    }

    /// The tables that this CPU can run, from the fastest to the scalar one.
    pub(crate) fn available() -> impl Iterator<Item = Self> {
        vector::BACK_ENDS.iter().filter_map(|detect| detect()).chain(std::iter::once_with(Self::scalar))
    }

    /// An empty name means the fastest.
    fn named(name: &str) -> Self {
        let is_wanted = |kernels: &Self| name.is_empty() || kernels.name.eq_ignore_ascii_case(name);
        Self::available().find(is_wanted).unwrap_or_else(|| {
            let names: Vec<_> = Self::available().map(|kernels| kernels.name).collect();
            log::warn!("{BACK_END_VARIABLE} is {name:?}, and this CPU runs only {names:?}; using the first");
            Self::named("")
        })
    }

    /// The portable table, which every back end starts from.
    pub(super) fn scalar() -> Self {
        let rows = DType::all().map(|dtype| Row { decode: dtype.reference_decoder(), ..Row::default() });
        let mut kernels = Self {
            name: "scalar",
            routines: Routines::SCALAR,
            scaled_fp8: None,
            four_bit_spans: None,
            eight_bit_spans: None,
            gains_by_copying_past_cache: false,
            rows: rows.collect(),
        };
        kernels[DType::F32].dot = Some(gemv::dot);
        kernels[DType::F32].accumulate = Some(gemv::accumulate);
        macro_rules! portable {
            ($encode:path) => {
                $encode
            };
        }
        encode::fill_rows!(kernels, portable);
        kernels
    }
}

impl Index<DType> for Kernels {
    type Output = Row;

    fn index(&self, dtype: DType) -> &Row {
        &self.rows[dtype.index()]
    }
}

impl IndexMut<DType> for Kernels {
    fn index_mut(&mut self, dtype: DType) -> &mut Row {
        &mut self.rows[dtype.index()]
    }
}
