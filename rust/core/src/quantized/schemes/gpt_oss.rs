//! The MXFP4 experts of gpt-oss: `P[e, k, n] = code[e, n, k] × scale[e, n, k / 32]`.
//!
//! `P_blocks` is U8 [E, N, K / 32, 16], a stream of E2M1, which is not the order of ggml's MXFP4. `P_scales` is
//! E8M0 [E, N, K / 32]. The logical `P` is transposed, as [E, K, N].
//!
//! OpenAI's `original/` files, with `P.blocks` and `P.scales`, are refused.

use super::{Described, Family, Scheme};
use crate::dtype::DType;
use crate::error::Result;
use crate::quantized::keys::Keys;
use crate::quantized::packed::{Packed, Packing};
use crate::quantized::parts::{CODES, EXPONENTS, Parts, SCALES, wrong_shape};
use crate::quantized::scales::Scales;
use crate::quantized::weight::{Grid, Weight};

const BLOCK_COLUMNS: u64 = 32;
const BLOCK_BYTES: u64 = 16;

pub(super) static FAMILY: Family = Family {
    name: "mxfp4",
    methods: &["mxfp4"],
    keys: Some(&Keys { harmless: &["dequantize"], ..Keys::NONE }),
    configure: |_| Ok(Box::new(GptOss { has_config: true })),
    without_config: Some(|| Box::new(GptOss { has_config: false })),
    part_endings: &[("_blocks", ""), ("_scales", "")],
};

struct GptOss {
    has_config: bool,
}

impl Scheme for GptOss {
    fn describe(&self, parts: &mut Parts) -> Result<Option<Described>> {
        let codes_name = parts.with_suffix("_blocks");
        let scales_name = parts.with_suffix("_scales");
        let is_expected = self.has_config || parts.has(&scales_name);
        if !is_expected || parts.peek(&codes_name)?.is_none_or(|codes| codes.dtype() != DType::U8) {
            return Ok(None);
        }
        let codes = parts.take(CODES, &codes_name, &[DType::U8])?;
        let [experts, outputs, blocks, BLOCK_BYTES] = *codes.shape() else {
            return Err(wrong_shape(&codes, "[experts, outputs, blocks, 16]"));
        };
        let shape = [experts, outputs, blocks * BLOCK_COLUMNS];
        let grid = Grid::new(&shape, [1, BLOCK_COLUMNS]);
        let scales = parts.take_blocks(SCALES, &scales_name, EXPONENTS, &grid)?;
        let codes = Packed::new(codes, Packing::E2M1, experts * outputs);
        Ok(Some(Described::transposed(&shape, Weight::scaled(codes, grid, Scales::Plain(scales)))))
    }
}
