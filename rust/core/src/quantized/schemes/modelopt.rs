//! NVIDIA's ModelOpt. The dtypes and shapes of a weight's parts tell its layouts apart, also in a model that mixes them.
//!
//! | `X.weight` | `X.weight_scale` | Value |
//! | --- | --- | --- |
//! | F8_E4M3 or I8 | float, for the tensor, each expert or each output | code × scale |
//! | F8_E4M3 | float [N / g, 1, K / g, 1] or [N / g, K / g], also as `X.weight_scale_inv` | code × scale |
//! | F8_E4M3 | E8M0 [N, K / 32] | code × scale |
//! | U8 [N, K / 2], E2M1 | E8M0 [N, K / 32] | code × scale |
//! | U8 [N, K / 2], E2M1 | F8_E4M3 [N, K / 16] | code × (scale × `X.weight_scale_2`) |
//!
//! Fused experts `P` have `P_weight_scale` and `P_weight_scale_2`. Those of Llama 4 and gpt-oss are inputs by outputs, and
//! so are packed down their columns.
//!
//! Its `config_groups` only resemble those of compressed-tensors, whose second scale divides.

use super::{Described, Family, Scheme, comfy};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::quantized::codes::{speaks_of_scales, split};
use crate::quantized::keys::Keys;
use crate::quantized::packed::{Packed, Packing, tiled_shape};
use crate::quantized::parts::{EXPONENTS, FLOATS, Parts, SCALES, check_shape, unpacked};
use crate::quantized::scales::Scales;
use crate::quantized::settings::Settings;
use crate::quantized::sources;
use crate::quantized::weight::{Grid, Weight};
use crate::tensor::Tensor;

const ALGORITHMS: &[&str] = &[
    "FP8",
    "FP8_PER_CHANNEL_PER_TOKEN",
    "FP8_PB_WO",
    "MXFP8",
    "W8A16",
    "NVFP4",
    "W4A16_NVFP4",
    "MXFP4",
    "W4A16_MXFP4",
    "W4A8_MXFP4_FP8",
    "MIXED_PRECISION",
];
const NVFP4_BLOCK: [u64; 2] = [1, 16];
const MX_BLOCK: [u64; 2] = [1, 32];
const USUAL_FP8_BLOCK: u64 = 128;

static KEYS: Keys = Keys {
    used: &["quant_algo", "group_size", "targets", "weights"],
    harmless: &[
        "producer",
        "exclude_modules",
        "num_bits",
        "type",
        "dynamic",
        "strategy",
        "block_structure",
        "input_activations",
        "kv_cache_quant_algo",
        "kv_cache_scheme",
        "kv_cache_quantized_layers",
        "kv_cache_schema_version",
        "kv_cache_deployment_supported",
        "packed_modules_mapping",
    ],
    // The AWQ and SVD algorithms have moved a part of the weight elsewhere.
    refused: &["pre_quant_scale", "has_zero_point", "lora_rank", "packing"],
    by_module: &["quantized_layers", "config_groups"],
};

pub(super) static FAMILY: Family = Family {
    name: "modelopt",
    methods: &["modelopt", "modelopt_fp4", "modelopt_mixed", "modelopt_mxfp8"],
    keys: Some(&KEYS),
    configure,
    without_config: Some(|| Box::new(ModelOpt::default())),
    part_endings: &[
        (".weight_scale", ".weight"),
        (".weight_scale_inv", ".weight"),
        (".weight_scale_2", ".weight"),
        ("_weight_scale", ""),
        ("_weight_scale_2", ""),
    ],
};

#[derive(Default)]
struct ModelOpt {
    has_config: bool,
    /// The side of an FP8 block, if any layer has blocks.
    fp8_block: Option<u64>,
    has_convolutions: bool,
}

fn configure(settings: &Settings) -> Result<Box<dyn Scheme>> {
    let inner = settings.section("quantization")?;
    let settings = inner.as_ref().unwrap_or(settings);
    let layers = settings.section("quantized_layers")?;
    let mut fp8_block = None;
    for layer in
        [settings.clone()].into_iter().chain(layers.iter().flat_map(Settings::sections).map(|(_, own)| own))
    {
        layer.check_variant("quant_algo", ALGORITHMS)?;
        if layer.text("quant_algo")?.is_some_and(|name| name.eq_ignore_ascii_case("FP8_PB_WO")) {
            let block = layer.count("group_size")?.unwrap_or(USUAL_FP8_BLOCK);
            if fp8_block.replace(block).is_some_and(|other| other != block) {
                return Err(
                    layer.unsupported("FP8_PB_WO with several values of 'group_size' is not supported")
                );
            }
        }
    }
    let mut has_convolutions = false;
    for (_, group) in settings.section("config_groups")?.iter().flat_map(Settings::sections) {
        has_convolutions |= group.texts("targets")?.iter().flatten().any(|target| target.starts_with("Conv"));
    }
    Ok(Box::new(ModelOpt { has_config: true, fp8_block, has_convolutions }))
}

impl Scheme for ModelOpt {
    fn describe(&self, parts: &mut Parts) -> Result<Option<Described>> {
        let scales = parts.with_suffix(if parts.module().is_some() { "_scale" } else { "_weight_scale" });
        let global = format!("{scales}_2");
        let is_weight = parts.module().is_some() || parts.has(&scales);
        // No other scheme has a part of this name.
        if !is_weight || speaks_of_scales(split(parts.name).1) || !self.has_config && !parts.has(&global) {
            return Ok(None);
        }
        match parts.own_dtype() {
            Some(DType::U8) => self.four_bits(parts, &scales, &global).map(Some),
            Some(dtype @ (DType::F8_E4M3 | DType::I8)) => self.eight_bits(parts, dtype, scales).map(Some),
            _ => Ok(None),
        }
    }
}

impl ModelOpt {
    fn eight_bits(&self, parts: &mut Parts, dtype: DType, mut name: String) -> Result<Described> {
        let codes = parts.take_codes(parts.name, &[dtype])?;
        let shape = codes.shape().to_vec();
        if !parts.has(&name) && parts.has(&format!("{name}_inv")) {
            name += "_inv";
        }
        let stored = parts.peek(&name)?;
        let stored_shape = stored.as_ref().map_or(&[][..], Tensor::shape);
        let (scales, grid) = if stored.as_ref().is_some_and(|part| EXPONENTS.contains(&part.dtype())) {
            let grid = Grid::new(&shape, MX_BLOCK);
            (parts.take_blocks(SCALES, &name, EXPONENTS, &grid)?, grid)
        } else if let (Some(side), &[rows, columns], [_, _] | [_, 1, _, 1]) =
            (self.fp8_block, &shape[..], stored_shape)
        {
            let grid = Grid::new(&shape, [side, side]);
            let [rows, columns] = [rows, columns].map(|size| size.div_ceil(side));
            let part =
                parts.take_shaped(SCALES, &name, FLOATS, &[&[rows, 1, columns, 1], &[rows, columns]])?;
            (Packed::numbers(part, &grid), grid)
        } else if let &[experts, rows, columns] = &shape[..]
            && rows != columns
            && stored_shape == [experts, columns]
        {
            let grid = Grid::new(&shape, [rows, 1]);
            (Packed::numbers(parts.take(SCALES, &name, FLOATS)?, &grid), grid)
        } else {
            parts.take_broadcast_scales(&name, FLOATS, &shape)?
        };
        let codes = Packed::new(codes, Packing::Plain(dtype), grid.all_rows());
        Ok(Described::new(&shape, Weight::scaled(codes, grid, Scales::Plain(scales))))
    }

    fn four_bits(&self, parts: &mut Parts, name: &str, global: &str) -> Result<Described> {
        let codes = parts.take_codes(parts.name, &[DType::U8])?;
        let is_mx =
            !parts.has(global) && parts.peek(name)?.is_some_and(|part| EXPONENTS.contains(&part.dtype()));
        let (dtypes, block) =
            if is_mx { (EXPONENTS, MX_BLOCK) } else { (&[DType::F8_E4M3][..], NVFP4_BLOCK) };
        let scales = parts.take(SCALES, name, dtypes)?;
        let is_transposed =
            matches!((codes.shape(), scales.shape()), ([_, _, a], [_, _, b]) if a == b && !is_mx);
        let along_rows = |part: Tensor| if is_transposed { part.transpose(1, 2) } else { Ok(part) };
        let (codes, shape) = unpacked(along_rows(codes)?, Packing::E2M1)?;
        let grid = Grid::new(&shape, block);
        let scales = along_rows(scales)?;
        if !is_mx {
            self.check_plain_nvfp4(parts, &grid, &scales)?;
        }
        check_shape(&scales, &[&grid.shape_of_blocks()])?;
        let scales = Packed::numbers(scales, &grid);
        let scales = if is_mx {
            Scales::Plain(scales)
        } else {
            Scales::Times(scales, parts.take_global_scale(global, &grid)?)
        };
        Ok(Described { is_transposed, ..Described::new(&shape, Weight::scaled(codes, grid, scales)) })
    }

    /// Refuses the variants that have the same names and dtypes, and whose files do not say which they are.
    fn check_plain_nvfp4(&self, parts: &Parts, grid: &Grid, scales: &Tensor) -> Result<()> {
        let layer = parts.module().map_or("", |module| split(module).1);
        if self.has_convolutions
            || layer.split('_').any(|word| word.trim_end_matches(['1', '2', '3', 'd']) == "conv")
        {
            let message =
                "ModelOpt stores an NVFP4 convolution as a padded matrix, and does not record its shape";
            return Err(Error::unsupported(message));
        }
        if scales.shape() != tiled_shape(grid) {
            return Ok(());
        }
        // The exporter writes these keys only when it has merged, padded or tiled the file, and does not say which.
        let header = &parts.codes.shard.catalog.metadata;
        let doubt = if header.contains_key(sources::HEADER_KEY) || header.contains_key(comfy::HEADER_KEY) {
            "its header shows an export that may have put them in tiles (enable_swizzle_layout), and does not say whether it did"
        } else if !self.has_config {
            "no config.json or marker says whether they are in ModelOpt's order or in ComfyUI's"
        } else {
            return Ok(());
        };
        Err(Error::unsupported(format!("it holds NVFP4 codes beside scales of unknown layout: {doubt}")))
    }
}
