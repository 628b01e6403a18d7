//! FP8, as in DeepSeek's, Qwen's and Mistral's models: `w[n, k] = code[n, k] × scale[n / bn, k / bk]`.
//!
//! The codes are 8-bit floats, under the logical name. The scales multiply despite the `_inv` in one of their names,
//! except in GPTQModel's models, where they divide. The block is the config's `weight_block_size`: edge blocks are short,
//! so dividing the shapes would not give it. Without one, a scale serves a tensor, an expert or a row.
//!
//! DeepSeek-V4's experts are pairs of E2M1 in I8, in blocks of [1, 32] whatever the config says.

use super::{Described, Family, Scheme, gptq};
use crate::dtype::DType;
use crate::error::Result;
use crate::quantized::codes::speaks_of_scales;
use crate::quantized::keys::Keys;
use crate::quantized::packed::{Packed, Packing};
use crate::quantized::parts::{FLOAT8S, Parts, SCALES, unpacked};
use crate::quantized::scales::Scales;
use crate::quantized::settings::Settings;
use crate::quantized::weight::{Grid, Weight};

const SCALE_DTYPES: &[DType] = &[DType::F32, DType::F16, DType::BF16, DType::U8, DType::F8_E8M0];
const FP4_BLOCK: [u64; 2] = [1, 32];

/// How the name of the scales ends, and how the logical name ends instead. The last two are Mistral's and ComfyUI's.
const SCALE_NAMES: &[(&str, &str)] = &[
    ("_scale_inv", ""),
    ("_scale", ""),
    (".scale", ".weight"),
    (".qscale_weight", ".weight"),
    (".scale_weight", ".weight"),
];

static KEYS: Keys = Keys {
    used: &["weight_block_size", "weight_scale_semantics", "qformat_weight"],
    harmless: &[
        // The dtypes and shapes of the parts show these.
        "fmt",
        "scale_fmt",
        "expert_dtype",
        "store_dtype",
        "format",
        "checkpoint_format",
        "bits",
        "pack_dtype",
        "weight_scale_method",
        "weight_per_tensor",
        // Activations, and how to run it.
        "activation_scheme",
        "activation_scale_ub",
        "act_per_tensor",
        "qscheme_act",
        "kv_cache_scheme",
        "dequantize",
        "packed_modules_mapping",
        "meta",
    ],
    refused: gptq::KEYS.refused,
    by_module: &["dynamic", "quantized_layers"],
};

pub(super) static FAMILY: Family = Family {
    name: "fp8",
    methods: &["fp8", "mxfp8", "fbgemm_fp8"],
    keys: Some(&KEYS),
    configure,
    without_config: Some(|| Box::new(Unconfigured)),
    part_endings: SCALE_NAMES,
};

#[derive(Default)]
struct Fp8 {
    block: Option<[u64; 2]>,
    divides: bool,
    is_fbgemm: bool,
}

fn configure(settings: &Settings) -> Result<Box<dyn Scheme>> {
    settings.check_variant("qformat_weight", &["fp8_e4m3", "fp8_e5m2"])?;
    settings.check_variant("weight_scale_semantics", &["inverse"])?;
    // GPTQModel can give a module another block, which its shapes would not show.
    for (_, own) in settings.section("dynamic")?.iter().flat_map(Settings::sections) {
        if own.has("weight_block_size") || own.has("weight_scale_semantics") {
            return Err(
                own.unsupported("FP8 with other scales for single modules, in 'dynamic', is not supported")
            );
        }
    }
    Ok(Box::new(Fp8 {
        block: settings.block("weight_block_size")?,
        divides: settings.has("weight_scale_semantics") || settings.has("weight_scale_method"),
        is_fbgemm: settings.text("quant_method")? == Some("fbgemm_fp8"),
    }))
}

impl Scheme for Fp8 {
    fn describe(&self, parts: &mut Parts) -> Result<Option<Described>> {
        let (dtype, packing, block) = match parts.own_dtype() {
            Some(dtype) if has_float_codes(parts) => (dtype, Packing::Plain(dtype), self.block),
            Some(DType::I8) if parts.module().is_some() => (DType::I8, Packing::E2M1, Some(FP4_BLOCK)),
            _ => return Ok(None),
        };
        let (codes, shape) = unpacked(parts.take_codes(parts.name, &[dtype])?, packing)?;
        let name = scales_name(parts).unwrap_or_else(|| parts.with_suffix("_scale_inv"));
        let (scales, grid) = self.take_scales(parts, &name, block, &shape)?;
        let codes = Packed::new(codes.tensor, codes.packing, grid.all_rows());
        let weight = Weight { divides: self.divides, ..Weight::scaled(codes, grid, Scales::Plain(scales)) };
        Ok(Some(Described::new(&shape, weight)))
    }
}

impl Fp8 {
    fn take_scales(
        &self,
        parts: &mut Parts,
        name: &str,
        block: Option<[u64; 2]>,
        shape: &[u64],
    ) -> Result<(Packed, Grid)> {
        // FBGEMM's experts are inputs by outputs, with a scale for each output whichever way round the scales lie.
        if let (true, &[experts, inputs, outputs]) = (self.is_fbgemm, shape) {
            let grid = Grid::new(shape, [inputs, 1]);
            let part = parts.take_shaped(
                SCALES,
                name,
                SCALE_DTYPES,
                &[&[experts, 1, outputs], &[experts, outputs, 1]],
            )?;
            return Ok((Packed::numbers(part, &grid), grid));
        }
        // A model in blocks may have one scale for an embedding table, under another name.
        let has_one_scale =
            !name.ends_with("_inv") && parts.peek(name)?.is_some_and(|part| part.shape().len() < 2);
        match block.filter(|_| !has_one_scale) {
            Some(block) => {
                let grid = Grid::new(shape, block);
                Ok((parts.take_blocks(SCALES, name, SCALE_DTYPES, &grid)?, grid))
            }
            None => parts.take_broadcast_scales(name, SCALE_DTYPES, shape),
        }
    }
}

/// Some schemes have scales of these dtypes.
fn has_float_codes(parts: &Parts) -> bool {
    let leaf = parts.name.rsplit('.').next().unwrap_or_default();
    parts.own_dtype().is_some_and(|dtype| FLOAT8S.contains(&dtype)) && !speaks_of_scales(leaf)
}

fn scales_name(parts: &Parts) -> Option<String> {
    let names = SCALE_NAMES
        .iter()
        .filter_map(|(scales, logical)| Some([parts.name.strip_suffix(logical)?, scales].concat()));
    names.into_iter().find(|name| parts.has(name))
}

/// Reads a weight that has one scale for each tensor, expert or row. Several block sizes give any other shape of scales.
struct Unconfigured;

impl Scheme for Unconfigured {
    fn describe(&self, parts: &mut Parts) -> Result<Option<Described>> {
        let Some(scales) = scales_name(parts).filter(|_| has_float_codes(parts)) else { return Ok(None) };
        // In square experts, scales that seem to be those of rows may be FBGEMM's for columns.
        let shape = &parts.codes.entry.shape[..];
        if matches!(shape, [_, rows, columns] if rows == columns)
            && parts.peek(&scales)?.is_some_and(|part| part.shape() == [shape[0], shape[1], 1])
        {
            return Ok(None);
        }
        let by_row = Fp8::default();
        if !parts.fits(|parts| by_row.describe(parts))? || may_divide(parts, &scales)? {
            return Ok(None);
        }
        by_row.describe(parts)
    }
}

/// GPTQModel's divisors have the name that other writers give their factors. A divisor is 448 over the largest weight, so a
/// number above one may be either.
fn may_divide(parts: &Parts, scales: &str) -> Result<bool> {
    let mut first = [0.0];
    if scales.ends_with("_inv")
        && let Some(part) =
            parts.peek(scales)?.filter(|part| part.dtype() == DType::F32 && part.element_count() > 0)
    {
        part.read_floats(0, &mut first)?;
    }
    Ok(first[0] > 1.0)
}
