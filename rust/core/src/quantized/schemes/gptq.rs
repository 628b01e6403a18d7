//! GPTQ: `w[n, k] = (q[k, n] − z[group[k], n]) × scales[group[k], n]`, with codes of `b` bits in G groups.
//!
//! | Part | Dtype and shape | Packing |
//! | --- | --- | --- |
//! | `X.qweight` | I32 [K·b / 32, N] | a stream down each column |
//! | `X.qzeros` | I32 [G, N·b / 32] | a stream along each row, one too low unless the format is `gptq_v2` |
//! | `X.scales` | float [G, N] | |
//! | `X.g_idx` | I32 [K] | each input's group, whatever `desc_act` says; if absent, k / `group_size` |
//!
//! `dynamic` gives some modules other settings, by patterns. The shape of `X.qzeros` says which a module has, so no
//! pattern is run. AutoRound writes the same parts, with `extra_config` for `dynamic` and `packing_format` for the format.

use std::collections::BTreeSet;

use super::{Described, Family, Scheme};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::limits;
use crate::quantized::keys::Keys;
use crate::quantized::packed::{Packed, Packing};
use crate::quantized::parts::{FLOATS, Parts, SCALES, ZERO_POINTS, check_shape, wrong_shape};
use crate::quantized::scales::Scales;
use crate::quantized::settings::Settings;
use crate::quantized::weight::{Grid, GroupIndices, SymmetricZeros, Weight};
use crate::tensor::Tensor;

/// Of GPTQModel, AutoGPTQ, AutoAWQ, AutoRound and transformers, each of which writes both GPTQ and AWQ.
pub(super) static KEYS: Keys = Keys {
    used: &[
        "bits",
        "w_bit",
        "wbits",
        "group_size",
        "q_group_size",
        "sym",
        "zero_point",
        "desc_act",
        "static_groups",
        "format",
        "checkpoint_format",
        "version",
        "is_marlin_format",
        "pack_dtype",
        "packing_format",
        "backend",
        "data_type",
        "meta",
    ],
    harmless: &[
        // What was quantised, and how well.
        "method",
        "lm_head",
        "quantizer",
        "uri",
        "tokenizer",
        "dataset",
        "model_name_or_path",
        "model_file_base_name",
        "damp_percent",
        "damp_auto_increment",
        "true_sequential",
        "act_group_aware",
        "mse",
        "gptaq",
        "foem",
        "hessian",
        "fallback",
        "weight_only",
        "preprocessors",
        "moe",
        "mock_quantization",
        "scale_search_chunked_activations",
        "model_seqlen",
        "batch_size",
        "pad_token_id",
        "cache_block_outputs",
        "block_name_to_quantize",
        "module_name_preceding_first_block",
        "modules_in_block_to_quantize",
        "pack_impl",
        "offload_to_disk",
        "offload_to_disk_path",
        "gc_mode",
        "wait_for_submodule_finalizers",
        "auto_forward_data_parallel",
        "dense_vram_strategy",
        "dense_vram_strategy_devices",
        "moe_vram_strategy",
        "moe_vram_strategy_devices",
        // AutoRound's tuning.
        "autoround_version",
        "amp",
        "iters",
        "lr",
        "minmax_lr",
        "nsamples",
        "seqlen",
        "enable_minmax_tuning",
        "enable_norm_bias_tuning",
        "enable_quanted_input",
        "gradient_accumulate_steps",
        "low_gpu_mem_usage",
        "quant_block_list",
        "to_quant_block_names",
        "supported_types",
        "provider",
        "scale_dtype",
        // How to run it.
        "max_input_length",
        "use_exllama",
        "disable_exllama",
        "exllama_config",
        "use_cuda_fp16",
        "do_fuse",
        "fuse_max_seq_len",
        "modules_to_fuse",
        "act_bits",
        "act_data_type",
        "act_group_size",
        "act_sym",
        "act_dynamic",
        "static_kv_dtype",
        "static_kv_granularity",
        "static_attention_dtype",
        "static_attention_granularity",
    ],
    refused: &[
        "rotation",
        "rotation_config",
        "rotation_configs",
        "krot",
        "adapter",
        "super_bits",
        "super_group_size",
    ],
    by_module: &["dynamic", "extra_config", "regex_config"],
};

pub(super) const AUTO_ROUND: &[&str] = &["auto-round", "auto_round", "intel/auto-round"];

pub(super) static FAMILY: Family = Family {
    name: "gptq",
    methods: &["gptq", AUTO_ROUND[0], AUTO_ROUND[1], AUTO_ROUND[2]],
    keys: Some(&KEYS),
    configure,
    without_config: None,
    part_endings: &[
        (".qweight", ".weight"),
        (".qzeros", ".weight"),
        (".scales", ".weight"),
        (".g_idx", ".weight"),
    ],
};

struct Gptq {
    /// The usual one, and then those that single modules have.
    widths: Vec<Width>,
    has_true_zeros: bool,
    is_symmetric: bool,
    /// Whether the inputs were grouped out of order, so that k / `group_size` would be wrong.
    has_shuffled_groups: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Width {
    bits: u64,
    pub group_size: u64,
}

fn configure(settings: &Settings) -> Result<Box<dyn Scheme>> {
    settings.check_variant("pack_dtype", &["int32", "torch.int32"])?;
    if settings.flag("is_marlin_format")? == Some(true) {
        return Err(settings.unknown_variant("format", "marlin", &["gptq", "gptq_v2"]));
    }
    let is_symmetric = settings.flag("sym")? == Some(true);
    let is_auto_round = settings.text("quant_method")?.is_some_and(|method| AUTO_ROUND.contains(&method));
    let has_true_zeros = if is_auto_round {
        auto_round_has_true_zeros(settings, is_symmetric)?
    } else {
        has_true_zeros(settings)?
    };
    let has_shuffled_groups =
        settings.flag("desc_act")? == Some(true) && settings.flag("static_groups")? != Some(true);
    let widths = widths(settings, &[2, 3, 4, 8])?;
    Ok(Box::new(Gptq { widths, has_true_zeros, is_symmetric, has_shuffled_groups }))
}

fn has_true_zeros(settings: &Settings) -> Result<bool> {
    settings.check_variant("packing_format", &["auto_round:auto_gptq", "auto_gptq"])?;
    // AutoAWQ's name for the format, though other writers give their release under it.
    let version =
        settings.text("version").ok().flatten().filter(|text| text.starts_with(char::is_alphabetic));
    let key = settings
        .either("checkpoint_format", settings.either("format", version.map_or("format", |_| "version")));
    settings.check_variant(key, &["gptq", "gptq_v2"])?;
    Ok(settings.text(key)?.is_some_and(|format| format.eq_ignore_ascii_case("gptq_v2")))
}

fn auto_round_has_true_zeros(settings: &Settings, is_symmetric: bool) -> Result<bool> {
    let key = settings.either("packing_format", "backend");
    match settings.text(key)? {
        Some("auto_round" | "auto_round:gptqmodel" | "auto_round:exllamav2" | "auto_round:tritonv2") => {
            Ok(true)
        }
        Some(
            "auto_round:auto_gptq"
            | "auto_round:gptq"
            | "auto_round:gptq:exllamav2"
            | "auto_round:gptq:tritonv2",
        ) => Ok(false),
        // The zero point of a symmetric weight is known either way.
        None | Some("auto") if is_symmetric => Ok(false),
        other => {
            let known = ["auto_round", "auto_round:auto_gptq", "auto_round:gptqmodel", "auto_round:auto_awq"];
            Err(settings.unknown_variant("packing_format", other.unwrap_or_default(), &known))
        }
    }
}

/// The usual width, and then the others that single modules have.
pub(super) fn widths(settings: &Settings, known_bits: &[u64]) -> Result<Vec<Width>> {
    const INTEGERS: &[&str] = &["int", "int_sym", "int_asym", "rtn_int", "rtn_int_sym"];

    settings.check_variant("data_type", INTEGERS)?;
    let usual = Width {
        bits: settings.required(
            settings.either("bits", if settings.has("wbits") { "wbits" } else { "w_bit" }),
            Settings::count,
        )?,
        group_size: settings.required(settings.either("group_size", "q_group_size"), Settings::group_size)?,
    };
    let mut others = BTreeSet::new();
    for key in KEYS.by_module {
        for (_, own) in settings.section(key)?.iter().flat_map(Settings::sections) {
            let bits = own.count("bits")?.unwrap_or(usual.bits);
            // AutoRound lists the modules that it left alone.
            if bits < 16 {
                own.check_variant("data_type", INTEGERS)?;
                others.insert(Width {
                    bits,
                    group_size: own.group_size("group_size")?.unwrap_or(usual.group_size),
                });
            }
        }
    }
    others.remove(&usual);
    if others.len() > limits::QUANTIZATION_SETTINGS {
        let what = "the number of settings for single modules";
        return Err(Error::limit(what, others.len(), limits::QUANTIZATION_SETTINGS));
    }
    let widths: Vec<_> = [usual].into_iter().chain(others).collect();
    if let Some(width) = widths.iter().find(|width| !known_bits.contains(&width.bits)) {
        let known: Vec<_> = known_bits.iter().map(u64::to_string).collect();
        return Err(settings.unknown_variant("bits", &width.bits.to_string(), &[&known.join(" or ")]));
    }
    Ok(widths)
}

impl Width {
    /// The blocks of codes with this shape, and the shape of their zero points. `None` if they cannot be this wide.
    fn layout(self, [words, outputs]: [u64; 2]) -> Option<(Grid, [u64; 2])> {
        let grid = Grid::new(&[words * 32 / self.bits, outputs], [self.group_size, 1]);
        let zeros_shape = [grid.block_rows(), (outputs * self.bits).div_ceil(32)];
        (words * 32).is_multiple_of(self.bits).then_some((grid, zeros_shape))
    }
}

impl Gptq {
    /// If none fits, the usual one, against which the parts are then found to be wrong.
    fn width_of(&self, stored_shape: [u64; 2], zeros: &Tensor, has_group_indices: bool) -> Result<Width> {
        let fits =
            |width: &&Width| width.layout(stored_shape).is_some_and(|(_, shape)| shape == zeros.shape());
        let mut fitting = self.widths.iter().filter(fits);
        let first = *fitting.next().unwrap_or(&self.widths[0]);
        let groups_matter = !has_group_indices && zeros.shape().first() != Some(&1);
        if fitting.any(|other| other.bits != first.bits || groups_matter) {
            return Err(Error::unsupported(
                "several settings for single modules fit its parts, and they give other values",
            ));
        }
        Ok(first)
    }
}

impl Scheme for Gptq {
    fn describe(&self, parts: &mut Parts) -> Result<Option<Described>> {
        let Some(module) = parts.module() else { return Ok(None) };
        let name = |part| format!("{module}.{part}");
        if !parts.has(&name("qweight")) {
            return Ok(None);
        }
        let (codes, [words, outputs]) = parts.take_matrix(&name("qweight"), &[DType::I32])?;
        let zeros = parts.take(ZERO_POINTS, &name("qzeros"), &[DType::I32])?;
        let width = self.width_of([words, outputs], &zeros, parts.has(&name("g_idx")))?;
        let Some((grid, zeros_shape)) = width.layout([words, outputs]) else {
            return Err(wrong_shape(&codes, format!("whole {}-bit codes in each column", width.bits)));
        };
        let scales = parts.take_blocks(SCALES, &name("scales"), FLOATS, &grid)?;
        check_shape(&zeros, &[&zeros_shape])?;
        let inputs = words * 32 / width.bits;
        let needs_indices = self.has_shuffled_groups && grid.block_rows() > 1;
        let group_indices =
            parts.take_group_indices(&name("g_idx"), inputs, needs_indices)?.map(GroupIndices::OfRows);

        let bits = width.bits as u32;
        let zeros_packing =
            if self.has_true_zeros { Packing::Stream { bits } } else { Packing::LessOne { bits } };
        let zero_points = Some(Packed::new(zeros, zeros_packing, grid.block_rows()));
        let codes = Packed::new(codes, Packing::DownColumns { bits }, words);
        let symmetric_zeros = self.is_symmetric.then(|| SymmetricZeros::new(bits));
        let scaled = Weight::scaled(codes, grid, Scales::Plain(scales));
        let weight = Weight { zero_points, group_indices, symmetric_zeros, ..scaled };
        Ok(Some(Described::transposed(&[inputs, outputs], weight)))
    }

    fn replaces_conv1d(&self) -> bool {
        true
    }
}
