//! The config of compressed-tensors: groups of settings, each for some targets.

use super::CompressedTensors;
use super::targets::Targets;
use crate::catalog::Value;
use crate::error::Result;
use crate::quantized::keys::Keys;
use crate::quantized::settings::{Settings, WHOLE_AXIS};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Packed,
    Integers,
    Floats,
    NvFp4,
    MxFp4,
    MxFp8,
    /// The weights are stored unquantised.
    Dense,
}

#[derive(PartialEq, Eq)]
pub(super) struct Group {
    pub format: Format,
    pub bits: u32,
    pub is_symmetric: bool,
    /// Whether only `weight_g_idx` says which columns share a scale.
    pub has_shuffled_groups: bool,
    /// `None` if one scale serves the tensor.
    pub block: Option<[u64; 2]>,
}

const FORMATS: &[&str] = &[
    "pack-quantized",
    "int-quantized",
    "float-quantized",
    "nvfp4-pack-quantized",
    "mxfp4-pack-quantized",
    "mxfp8-quantized",
];

pub(super) static KEYS: Keys = Keys {
    used: &[
        "format",
        "version",
        "sparsity_config",
        "targets",
        "weights",
        "num_bits",
        "type",
        "symmetric",
        "strategy",
        "group_size",
        "block_structure",
        "actorder",
    ],
    harmless: &[
        "quantization_status",
        "global_compression_ratio",
        "run_compressed",
        "dequantize",
        "use_optimized_inference",
        "input_activations",
        "output_activations",
        "kv_cache_scheme",
        "dynamic",
        "observer",
        "observer_kwargs",
        "scale_dtype",
        "zp_dtype",
        "moe_sparsity_config",
        "global_sparsity",
        "sparsity_structure",
        "registry_requires_subclass",
    ],
    refused: &["transform_config", "sub_block_structure", "scale_block_structure"],
    by_module: &["config_groups"],
};

pub(super) fn read(settings: &Settings) -> Result<CompressedTensors> {
    if let Some(sparsity) = settings.section("sparsity_config")? {
        sparsity.check_variant("format", &["dense"])?;
    }
    let mut groups = Vec::new();
    let mut targets = Vec::new();
    for (_, own) in settings.section("config_groups")?.iter().flat_map(Settings::sections) {
        // A group may quantise only activations.
        let Some(weights) = own.section("weights")? else { continue };
        let format = match own.text("format")? {
            Some(format) => format,
            None => settings.required("format", Settings::text)?,
        };
        targets.extend(
            own.required("targets", Settings::texts)?.into_iter().map(|target| (target, groups.len())),
        );
        groups.push(group(format, &weights, settings.text("version")?)?);
    }
    Ok(CompressedTensors { groups, targets: Targets::new(targets, settings)? })
}

fn group(format_name: &str, weights: &Settings, version: Option<&str>) -> Result<Group> {
    let bits = weights.required("num_bits", Settings::count)?;
    let kind = weights.text("type")?.unwrap_or("int");
    let format = match (format_name, kind, bits) {
        ("pack-quantized", "int", 1..=8) => Format::Packed,
        ("int-quantized" | "naive-quantized", "int", 1..=8) => Format::Integers,
        ("float-quantized" | "naive-quantized", "float", 8) => Format::Floats,
        ("nvfp4-pack-quantized", "float", 4) => Format::NvFp4,
        ("mxfp4-pack-quantized", "float", 4) => Format::MxFp4,
        ("mxfp8-quantized", "float", 8) => Format::MxFp8,
        ("dense", ..) => Format::Dense,
        _ => {
            return Err(weights.unknown_variant(
                "format",
                &format!("{format_name} of {bits}-bit {kind}"),
                FORMATS,
            ));
        }
    };
    if format == Format::Packed && !32u64.is_multiple_of(bits) && !version.is_some_and(packs_streams) {
        let message =
            format!("{bits}-bit codes are supported only as compressed-tensors 0.18 and later pack them");
        return Err(weights.unsupported(message));
    }
    let group_size = weights.group_size("group_size")?;
    // The library infers a missing strategy in this way.
    let inferred = match group_size {
        Some(WHOLE_AXIS) => "channel",
        Some(_) => "group",
        None => "tensor",
    };
    let block = match weights.text("strategy")?.unwrap_or(inferred) {
        "tensor" => None,
        "channel" => Some([1, WHOLE_AXIS]),
        "group" | "tensor_group" => Some([1, weights.required("group_size", Settings::group_size)?]),
        "block" => Some(weights.required("block_structure", Settings::block)?),
        other => {
            let known = ["tensor", "channel", "group", "tensor_group", "block"];
            return Err(weights.unknown_variant("strategy", other, &known));
        }
    };
    let is_symmetric = weights.flag("symmetric")?.unwrap_or(true);
    let has_shuffled_groups = match weights.get("actorder") {
        Some(Value::String(order)) => order == "group",
        other => other == Some(&Value::Bool(true)),
    };
    Ok(Group { format, bits: bits as u32, is_symmetric, has_shuffled_groups, block })
}

/// Earlier releases put only whole fields in each word.
fn packs_streams(version: &str) -> bool {
    let mut numbers = version.split('.').map(|number| number.parse::<u32>().ok());
    [numbers.next().flatten(), numbers.next().flatten()] >= [Some(0), Some(18)]
}
