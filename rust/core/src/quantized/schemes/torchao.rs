//! torchao's safetensors layout. The header has a JSON object under each logical name `M.p`, with the tensor's class, its
//! attributes, and the keys of its parts, which are stored as `M._p_<key>`.
//!
//! | Class | `qdata` | Value |
//! | --- | --- | --- |
//! | `Float8Tensor` | an 8-bit float | code × `scale` |
//! | `Int8Tensor`, `IntxUnpackedToInt8Tensor` | I8 | (code − `zero_point`) × `scale` |
//! | `MXTensor` | an 8-bit float, or E2M1 | code × `scale`, which is E8M0 and may be in tiles |
//! | `NVFP4Tensor` | E2M1 | code × (`scale` × `per_tensor_scale`), likewise |
//!
//! The int4 classes are packed for one kernel or another, and are refused.

use super::{Described, Family, Scheme};
use crate::catalog::Value;
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::quantized::keys::Keys;
use crate::quantized::packed::{Packed, Packing};
use crate::quantized::parts::{
    CODES, EXPONENTS, FLOAT8S, FLOATS, Parts, SCALES, ZERO_POINTS, in_rows, unpacked, wrong_shape,
};
use crate::quantized::scales::Scales;
use crate::quantized::settings::Settings;
use crate::quantized::sources::object_in_header;
use crate::quantized::weight::{Grid, Weight};
use crate::tensor::Tensor;

const CLASSES: &[&str] =
    &["Float8Tensor", "Int8Tensor", "IntxUnpackedToInt8Tensor", "MXTensor", "NVFP4Tensor"];

/// The keys of the parts that decode a weight, and of those that only quantise its inputs.
const PART_KEYS: [&str; 4] = ["qdata", "per_tensor_scale", "zero_point", "scale"];
const ACTIVATION_KEYS: [&str; 3] = ["act_quant_scale", "act_quant_zero_point", "act_per_tensor_scale"];

/// Of a tensor's attributes.
static KEYS: Keys = Keys {
    used: &["block_size", "is_swizzled_scales", "elem_dtype"],
    harmless: &[
        "dtype",
        "orig_dtype",
        "target_dtype",
        "reduce_range",
        "mm_config",
        "kernel_preference",
        "use_triton_kernel",
        "act_quant_kwargs",
        "activation_quantization",
    ],
    ..Keys::NONE
};

pub(super) static FAMILY: Family = Family {
    name: "torchao",
    methods: &["torchao"],
    keys: None,
    configure: |_| Ok(Box::new(TorchAo)),
    without_config: None,
    part_endings: &[],
};

pub(super) struct TorchAo;

/// The stored name of one part of a logical tensor.
pub(crate) fn part_name(logical: &str, key: &str) -> Option<String> {
    let (module, parameter) = logical.rsplit_once('.')?;
    Some(format!("{module}._{parameter}_{key}"))
}

/// The logical tensor that `part` is named after.
pub(crate) fn owner(part: &str) -> Option<String> {
    let (module, leaf) = part.rsplit_once('.')?;
    let leaf = leaf.strip_prefix('_')?;
    let parameter = PART_KEYS.iter().find_map(|key| leaf.strip_suffix(key)?.strip_suffix('_'))?;
    Some(format!("{module}.{parameter}"))
}

pub(crate) fn is_own_pair(key: &str, value: &Value) -> bool {
    matches!(value, Value::String(text) if text.starts_with("{\"_type\":") || key == "tensor_names" && text.starts_with('['))
}

impl Scheme for TorchAo {
    fn describe(&self, parts: &mut Parts) -> Result<Option<Described>> {
        let stored = parts.codes.entry;
        let Some(prefix) = stored.name.strip_suffix("qdata").filter(|_| stored.name != parts.name) else {
            return Ok(None);
        };
        let Some(pairs) = object_in_header(parts.codes.shard, parts.name)? else { return Ok(None) };
        let description = parts.settings(&pairs);
        description.check_variant("_type", CLASSES)?;
        let attributes = description.required("_data", Settings::section)?;
        KEYS.check(&attributes)?;
        let keys = description.required("_tensor_data_names", Settings::texts)?;
        let is_known =
            |key: &&String| PART_KEYS.contains(&key.as_str()) || ACTIVATION_KEYS.contains(&key.as_str());
        if let Some(key) = keys.iter().find(|key| !is_known(key)) {
            return Err(description.unknown_variant("part", key, &PART_KEYS));
        }
        let name = |key: &str| keys.iter().any(|listed| listed == key).then(|| [prefix, key].concat());
        let scales = [prefix, "scale"].concat();

        let class = description.required("_type", Settings::text)?;
        let dtypes = match class {
            "Float8Tensor" => FLOAT8S,
            "MXTensor" => &[DType::F8_E4M3, DType::F8_E5M2, DType::U8, DType::F4],
            "NVFP4Tensor" => &[DType::U8, DType::F4],
            _ => &[DType::I8],
        };
        let codes = parts.take(CODES, &stored.name, dtypes)?;
        match class {
            "MXTensor" => microscaled(parts, &attributes, codes, &scales, DType::F8_E8M0, None),
            "NVFP4Tensor" => {
                microscaled(parts, &attributes, codes, &scales, DType::F8_E4M3, name("per_tensor_scale"))
            }
            _ => affine(parts, &attributes, codes, &scales, name("zero_point")),
        }
        .map(Some)
    }

    fn owner_of(&self, part: &str) -> Option<String> {
        owner(part)
    }

    fn is_harmless(&self, neighbour: &str) -> bool {
        ACTIVATION_KEYS.iter().any(|key| neighbour.ends_with(key))
    }
}

fn affine(
    parts: &mut Parts,
    attributes: &Settings,
    codes: Tensor,
    scales: &str,
    zeros: Option<String>,
) -> Result<Described> {
    let shape = codes.shape().to_vec();
    let block = attributes.required("block_size", Settings::shape)?;
    let is_sound = block.len() == shape.len() && !block.contains(&0);
    let Some(grid) = is_sound.then(|| Grid::of_blocks(&shape, &block)).flatten() else {
        return Err(Error::unsupported(format!(
            "blocks of {block:?} in the shape {shape:?} are not supported"
        )));
    };
    let mut take = |role, name: &str, dtypes| {
        in_rows(parts.take(role, name, dtypes)?, grid.block_rows(), grid.block_columns())
    };
    let scales = take(SCALES, scales, FLOATS)?;
    let zero_points =
        zeros.map(|name| take(ZERO_POINTS, &name, &[DType::I8, DType::I32, DType::I64])).transpose()?;
    let codes = Packed::elements(codes, grid.columns);
    Ok(Described::new(&shape, Weight { zero_points, ..Weight::scaled(codes, grid, Scales::Plain(scales)) }))
}

fn microscaled(
    parts: &mut Parts,
    attributes: &Settings,
    codes: Tensor,
    scales: &str,
    scale_dtype: DType,
    global: Option<String>,
) -> Result<Described> {
    // The 6-bit floats are stored in bytes too, and are named by a text where the others have an object.
    let element = attributes
        .section("elem_dtype")
        .map_err(|_| attributes.unsupported("6-bit floats are not supported"))?;
    let is_nibbles = matches!(codes.dtype(), DType::U8 | DType::F4);
    if let Some(element) = element.filter(|_| is_nibbles) {
        element.check_variant("_data", &["float4_e2m1fn_x2"])?;
    }
    if codes.shape().len() < 2 {
        return Err(wrong_shape(&codes, "at least two axes"));
    }
    let packing = if is_nibbles { Packing::E2M1 } else { Packing::Plain(codes.dtype()) };
    let (codes, shape) = unpacked(codes, packing)?;
    let grid = Grid::new(&shape, [1, attributes.required("block_size", Settings::count)?]);
    let scales = if attributes.flag("is_swizzled_scales")? == Some(true) {
        parts.take_tiled_scales(scales, scale_dtype, &grid)?
    } else {
        let dtypes = if scale_dtype == DType::F8_E8M0 { EXPONENTS } else { &[DType::F8_E4M3] };
        parts.take_blocks(SCALES, scales, dtypes, &grid)?
    };
    let scales = match global {
        Some(name) => Scales::Times(scales, parts.take_global_scale(&name, &grid)?),
        None => Scales::Plain(scales),
    };
    Ok(Described::new(&shape, Weight::scaled(codes, grid, scales)))
}
