//! ComfyUI. Each quantised layer has its settings as JSON, in the tensor `X.comfy_quant` or else under `layers` in the
//! header's `_quantization_metadata`.
//!
//! | `format` | `X.weight` | `X.weight_scale` | Value |
//! | --- | --- | --- | --- |
//! | `float8_e4m3fn`, `float8_e5m2` | that float | float, for the tensor or each row | code × scale |
//! | `int8_tensorwise` | I8 | the same | code × scale, rotated back if `convrot` is set |
//! | `mxfp8` | F8_E4M3 | E8M0 for each 32 columns, in tiles | code × scale |
//! | `nvfp4` | U8, E2M1 with the high nibble first | F8_E4M3 for each 16 columns, in tiles | code × (scale × `X.weight_scale_2`) |
//!
//! The last two pad a weight to multiples of 32 and 16. The padding is cut off where `orig_shape` or the bias shows it.

use super::{Described, Family, Scheme};
use crate::catalog::{Metadata, Value};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::quantized::InModel;
use crate::quantized::keys::Keys;
use crate::quantized::packed::{Packed, Packing};
use crate::quantized::parts::{FLOAT8S, FLOATS, Parts, unpacked};
use crate::quantized::scales::Scales;
use crate::quantized::settings::Settings;
use crate::quantized::sources::{self, object_in_header};
use crate::quantized::weight::{Grid, Weight};
use crate::shard::Shard;

pub(crate) const HEADER_KEY: &str = "_quantization_metadata";
const MARKER: &str = ".comfy_quant";

const FORMATS: &[&str] = &["float8_e4m3fn", "float8_e5m2", "int8_tensorwise", "mxfp8", "nvfp4"];
const USUAL_ROTATION_GROUP: u64 = 256;

static KEYS: Keys = Keys {
    used: &["format", "params", "convrot", "convrot_groupsize", "orig_shape", "group_size"],
    harmless: &["full_precision_matrix_mult", "num_experts", "orig_dtype", "per_row"],
    ..Keys::NONE
};

/// No config names it.
pub(super) static FAMILY: Family = Family {
    name: "comfyui",
    methods: &[],
    keys: None,
    configure: |_| Ok(Box::new(Comfy { layers: Metadata::new() })),
    without_config: None,
    part_endings: &[(MARKER, ".weight"), (".weight_scale", ".weight"), (".weight_scale_2", ".weight")],
};

pub(super) struct Comfy {
    /// From the header.
    layers: Metadata,
}

impl Comfy {
    pub(super) fn of(shard: &Shard) -> Result<Self> {
        // ModelOpt writes this key too, with its own names and its own order of nibbles.
        let header = object_in_header(shard, HEADER_KEY)?.filter(|_| !is_modelopts(shard));
        let Some(header) = header else { return Ok(Self { layers: Metadata::new() }) };
        let settings = Settings::new(shard.origins[0].path.clone(), &header);
        Keys { harmless: &["layers"], ..Keys::NONE }.check(&settings)?;
        Ok(Self { layers: settings.required("layers", Settings::section)?.pairs().clone() })
    }

    /// Some writers leave out the prefix that the tensors have, such as `model.diffusion_model.`.
    fn in_header(&self, module: &str) -> Option<&Value> {
        let starts = [0].into_iter().chain(module.match_indices('.').map(|(dot, _)| dot + 1));
        starts.into_iter().find_map(|start| self.layers.get(&module[start..]))
    }
}

fn is_modelopts(shard: &Shard) -> bool {
    let settings = object_in_header(shard, sources::HEADER_KEY).ok().flatten();
    settings.is_some_and(|settings| settings.contains_key("quant_algo"))
}

impl Scheme for Comfy {
    fn describe(&self, parts: &mut Parts) -> Result<Option<Described>> {
        let (Some(module), Some(dtype)) = (parts.module(), parts.own_dtype()) else { return Ok(None) };
        let marker = [module, MARKER].concat();
        let in_header = self.in_header(module);
        if in_header.is_none() && !parts.has(&marker) {
            return Ok(None);
        }
        let codes = parts.take_codes(parts.name, &[dtype])?;
        let in_marker = parts.has(&marker).then(|| parts.take_json("settings", &marker)).transpose()?;
        let pairs = match in_header {
            Some(Value::Map(pairs)) => pairs.clone(),
            Some(format) => Metadata::from([("format".to_owned(), format.clone())]),
            None => in_marker.unwrap_or_default(),
        };
        let settings = parts.settings(&pairs);
        KEYS.check(&settings)?;
        let format = settings.required("format", Settings::text)?;
        let scales = parts.with_suffix("_scale");
        let described = match (format, dtype) {
            ("nvfp4", DType::U8) => tiled(parts, &settings, unpacked(codes, Packing::E2M1HighFirst)?, 16)?,
            ("mxfp8", DType::F8_E4M3) => {
                tiled(parts, &settings, unpacked(codes, Packing::Plain(dtype))?, 32)?
            }
            ("float8_e4m3fn" | "float8_e5m2", _) if FLOAT8S.contains(&dtype) => {
                Described::broadcast(parts, codes, &scales)?
            }
            ("int8_tensorwise", DType::I8) => Described::broadcast(parts, codes, &scales)?,
            _ => {
                return Err(settings.unknown_variant(
                    "ComfyUI format",
                    &format!("{format} in {dtype}"),
                    FORMATS,
                ));
            }
        };
        let rotation = rotation(&settings, format, &described.shape)?;
        Ok(Some(Described { rotation, ..described }))
    }

    fn why_codes(&self, stored: InModel) -> Option<String> {
        let module = stored.entry.name.strip_suffix(".weight")?;
        let is_marked = self.in_header(module).is_some() || stored.has(&[module, MARKER].concat());
        (is_marked && !FLOATS.contains(&stored.entry.dtype))
            .then(|| "ComfyUI's settings call it quantised".to_owned())
    }

    fn names_weights(&self) -> bool {
        !self.layers.is_empty()
    }
}

/// NVFP4 if a `group` is 16 columns, and otherwise MXFP8.
fn tiled(
    parts: &mut Parts,
    settings: &Settings,
    (codes, padded): (Packed, Vec<u64>),
    group: u64,
) -> Result<Described> {
    if let Some(other) = settings.count("group_size")?.filter(|size| *size != group) {
        return Err(settings.unknown_variant("group_size", &other.to_string(), &[&group.to_string()]));
    }
    let padded_grid = Grid::new(&padded, [1, group]);
    let name = parts.with_suffix("_scale");
    let scales = if group == 16 {
        let scales = parts.take_tiled_scales(&name, DType::F8_E4M3, &padded_grid)?;
        Scales::Times(scales, parts.take_global_scale(&parts.with_suffix("_scale_2"), &padded_grid)?)
    } else {
        Scales::Plain(parts.take_tiled_scales(&name, DType::F8_E8M0, &padded_grid)?)
    };
    let shape = without_padding(parts, settings, &padded, group)?;
    Ok(Described::new(&shape, Weight::scaled(codes, Grid::new(&shape, [1, group]), scales)))
}

fn without_padding(parts: &Parts, settings: &Settings, padded: &[u64], multiple: u64) -> Result<Vec<u64>> {
    let &[_, columns] = padded else {
        // Each expert starts a tile of its own.
        let is_aligned = padded[padded.len() - 2].is_multiple_of(128);
        let refusal =
            || Error::unsupported("stacked experts whose rows are not a multiple of 128 are not supported");
        return is_aligned.then(|| padded.to_vec()).ok_or_else(refusal);
    };
    let bias = parts.peek(&format!("{}.bias", parts.module().unwrap_or_default()))?;
    let by_bias = bias.map(|bias| vec![bias.element_count(), columns]);
    let shape = settings.shape("orig_shape")?.or(by_bias).unwrap_or_else(|| padded.to_vec());
    let pads_to = |(size, padded): (&u64, &u64)| size <= padded && padded - size < multiple;
    if shape.len() != 2 || !shape.iter().zip(padded).all(pads_to) {
        return Err(Error::malformed(format!(
            "its codes have the shape {padded:?}, but its layer has {shape:?}"
        )));
    }
    Ok(shape)
}

fn rotation(settings: &Settings, format: &str, shape: &[u64]) -> Result<Option<u64>> {
    let params = settings.section("params")?;
    let holder = |key| params.as_ref().filter(|_| !settings.has(key)).unwrap_or(settings);
    if holder("convrot").flag("convrot")? != Some(true) {
        return Ok(None);
    }
    let group = holder("convrot_groupsize").count("convrot_groupsize")?.unwrap_or(USUAL_ROTATION_GROUP);
    let is_power_of_four = group >= 4 && 4u64.pow(group.ilog(4)) == group;
    match shape {
        [_, columns] if format == "int8_tensorwise" && is_power_of_four && columns.is_multiple_of(group) => {
            Ok(Some(group))
        }
        _ => Err(settings
            .unsupported(format!("convrot in groups of {group} is not supported for {format} {shape:?}"))),
    }
}
