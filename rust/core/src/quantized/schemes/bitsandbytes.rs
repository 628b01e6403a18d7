//! bitsandbytes. Its parts describe themselves, so it needs no config.
//!
//! In 4 bits, with `W` for the logical name and `i` for an element's row-major position:
//! `w[i] = quant_map[code[i]] × absmax[i / blocksize]`. Blocks and bytes run on across rows.
//!
//! | Part | Holds |
//! | --- | --- |
//! | `W` | nibbles, the high one first, whatever dtype labels them |
//! | `W.quant_state.bitsandbytes__nf4` or `__fp4` | JSON with the shape and the block sizes |
//! | `W.quant_map` | F32 [16] |
//! | `W.absmax` | F32 for each block, or U8 if they are quantised again |
//! | `W.nested_absmax`, `W.nested_quant_map` | what then decodes those |
//!
//! In 8 bits, `w = (q × X.SCB[n]) × (1 / 127)`, where `X.weight` is I8 [N, K].

use super::{Described, Family, Scheme};
use crate::catalog::element_count;
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::limits;
use crate::quantized::keys::Keys;
use crate::quantized::packed::{Packed, Packing};
use crate::quantized::parts::{CODES, FLOATS, Parts, SCALES, unpacked, wrong_shape};
use crate::quantized::scales::Scales;
use crate::quantized::settings::Settings;
use crate::quantized::weight::{Grid, Weight};
use crate::support::text::excerpt;

const STATES: [&str; 2] = [".quant_state.bitsandbytes__nf4", ".quant_state.bitsandbytes__fp4"];

/// The dtypes that may label 4-bit codes.
const LABELS: &[DType] = &[DType::U8, DType::I8, DType::BF16, DType::F16, DType::F32, DType::F64];

/// The parts of a weight say all that these do.
static KEYS: Keys = Keys {
    harmless: &[
        "load_in_4bit",
        "_load_in_4bit",
        "load_in_8bit",
        "_load_in_8bit",
        "bnb_4bit_compute_dtype",
        "bnb_4bit_quant_type",
        "bnb_4bit_quant_storage",
        "bnb_4bit_use_double_quant",
        "llm_int8_threshold",
        "llm_int8_skip_modules",
        "llm_int8_enable_fp32_cpu_offload",
        "llm_int8_has_fp16_weight",
    ],
    ..Keys::NONE
};

pub(super) static FAMILY: Family = Family {
    name: "bitsandbytes",
    methods: &["bitsandbytes"],
    keys: Some(&KEYS),
    configure: |_| Ok(Box::new(BitsAndBytes { has_config: true })),
    without_config: Some(|| Box::new(BitsAndBytes { has_config: false })),
    part_endings: &[
        (STATES[0], ""),
        (STATES[1], ""),
        (".quant_map", ""),
        (".absmax", ""),
        (".nested_absmax", ""),
        (".nested_quant_map", ""),
        (".SCB", ".weight"),
        (".weight_format", ".weight"),
    ],
};

struct BitsAndBytes {
    has_config: bool,
}

impl Scheme for BitsAndBytes {
    fn describe(&self, parts: &mut Parts) -> Result<Option<Described>> {
        if let Some(state) =
            STATES.map(|suffix| parts.with_suffix(suffix)).iter().find(|name| parts.has(name))
        {
            return four_bits(parts, state).map(Some);
        }
        let has_four_bit_parts =
            parts.has(&parts.with_suffix(".absmax")) && parts.has(&parts.with_suffix(".quant_map"));
        let Some(module) = parts.module() else { return Ok(None) };
        if !self.has_config && !has_four_bit_parts && !parts.has(&format!("{module}.SCB")) {
            return Ok(None);
        }
        // Each of the calls below fails with the name of a part that is missing.
        match parts.own_dtype() {
            Some(dtype) if has_four_bit_parts || dtype == DType::U8 => {
                four_bits(parts, &parts.with_suffix(STATES[0])).map(Some)
            }
            Some(DType::I8) => eight_bits(parts, module).map(Some),
            _ => Ok(None),
        }
    }

    fn replaces_conv1d(&self) -> bool {
        true
    }
}

fn four_bits(parts: &mut Parts, state_name: &str) -> Result<Described> {
    let codes = parts.take(CODES, parts.name, LABELS)?;
    let state = parts.take_json("state", state_name)?;
    let state = parts.settings(&state);
    Keys::NONE.check(&state)?;
    let shape = state.required("shape", Settings::shape)?;
    let count = element_count(&shape).filter(|_| shape.len() <= limits::RANK);
    let Some(count) = count.filter(|count| count.div_ceil(2) == codes.size_in_bytes()) else {
        let expected = format!("half a byte for each element of {}", excerpt(&format!("{shape:?}")));
        return Err(wrong_shape(&codes, expected));
    };
    let levels = parts.take_shaped("levels", &parts.with_suffix(".quant_map"), &[DType::F32], &[&[16]])?;
    let grid = Grid::new(&[1, count], [1, state.required("blocksize", Settings::count)?]);
    let scales = take_scales(parts, &state, grid.block_columns())?;
    let codes = Packed::new(codes, Packing::Levels(Box::new(levels)), 1);
    Ok(Described::new(&shape, Weight::scaled(codes, grid, scales)))
}

fn take_scales(parts: &mut Parts, state: &Settings, count: u64) -> Result<Scales> {
    let mut take_row = |role, suffix, dtype, length| {
        let part = parts.take_shaped(role, &parts.with_suffix(suffix), &[dtype], &[&[length]])?;
        Ok::<_, Error>(Packed::new(part, Packing::Plain(dtype), 1))
    };
    let Some(block) = state.count("nested_blocksize")? else {
        return take_row(SCALES, ".absmax", DType::F32, count).map(Scales::Plain);
    };
    Ok(Scales::Nested {
        bytes: take_row(SCALES, ".absmax", DType::U8, count)?,
        outer: take_row("nested_scales", ".nested_absmax", DType::F32, count.div_ceil(block))?.into(),
        levels: take_row("nested_levels", ".nested_quant_map", DType::F32, 256)?.tensor.into(),
        block,
        offset: state.required("nested_offset", Settings::float)? as f32,
    })
}

fn eight_bits(parts: &mut Parts, module: &str) -> Result<Described> {
    let (codes, [outputs, inputs]) = parts.take_matrix(parts.name, &[DType::I8])?;
    let (codes, shape) = unpacked(codes, Packing::Plain(DType::I8))?;
    let grid = Grid::new(&shape, [1, inputs]);
    let maxima = parts.take_shaped(SCALES, &format!("{module}.SCB"), FLOATS, &[&[outputs]])?;
    let format_name = format!("{module}.weight_format");
    if parts.has(&format_name) {
        let mut format = [0];
        parts.take_shaped("format", &format_name, &[DType::U8], &[&[], &[1]])?.read_bytes(0, &mut format)?;
        if format != [0] {
            let message =
                format!("'{}' is {}; expected 0, for row-major codes", excerpt(&format_name), format[0]);
            return Err(Error::unsupported(message));
        }
    }
    let scales = Scales::Plain(Packed::numbers(maxima, &grid));
    let weight = Weight { last_factor: Some(1.0 / 127.0), ..Weight::scaled(codes, grid, scales) };
    Ok(Described::new(&shape, weight))
}
