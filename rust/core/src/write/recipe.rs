//! llama.cpp's recipes: the type that each tensor of a model gets. They follow its `llama-quant.cpp`, without an importance
//! matrix.

use crate::catalog::{Metadata, Value};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::sink::options::WriteOptions;
use crate::support::text::excerpt;

pub(super) struct Recipe {
    name: &'static str,
    base: DType,
    /// What `general.file_type` calls it.
    pub file_type: u32,
    extra: Extra,
}

/// Which projections of values, and which down projections, get more bits than the base type has.
#[derive(PartialEq)]
enum Extra {
    None,
    /// Q5_K, in the first layers.
    FirstLayers,
    /// Q6_K, in the first and the last eighth of the layers and in every third between them.
    HalfOfLayers,
}

static RECIPES: [Recipe; 8] = [
    Recipe { name: "q8_0", base: DType::Q8_0, file_type: 7, extra: Extra::None },
    Recipe { name: "q4_0", base: DType::Q4_0, file_type: 2, extra: Extra::None },
    Recipe { name: "q5_0", base: DType::Q5_0, file_type: 8, extra: Extra::None },
    Recipe { name: "q4_k_s", base: DType::Q4_K, file_type: 14, extra: Extra::FirstLayers },
    Recipe { name: "q4_k_m", base: DType::Q4_K, file_type: 15, extra: Extra::HalfOfLayers },
    Recipe { name: "q5_k_s", base: DType::Q5_K, file_type: 16, extra: Extra::None },
    Recipe { name: "q5_k_m", base: DType::Q5_K, file_type: 17, extra: Extra::HalfOfLayers },
    Recipe { name: "q6_k", base: DType::Q6_K, file_type: 18, extra: Extra::None },
];

/// The matrices that llama.cpp multiplies or looks rows up in, in the architectures that it has long had. It needs many others as
/// floats, such as routers, convolutions and tables of positions, so one that is not listed stays as it is.
const QUANTIZABLE: &str = "token_embd per_layer_token_embd output \
    attn_q attn_k attn_v attn_qkv attn_output attn_gate attn_q_a attn_q_b attn_kv_a_mqa attn_kv_b attn_k_b attn_v_b \
    cross_attn_q cross_attn_k cross_attn_v cross_attn_o attn_o \
    ffn_gate ffn_up ffn_down ffn_gate_exps ffn_up_exps ffn_gate_up_exps ffn_down_exps \
    ffn_gate_shexp ffn_up_shexp ffn_down_shexp ssm_in ssm_x ssm_dt ssm_out in_proj out_proj \
    time_mix_key time_mix_value time_mix_receptance time_mix_gate time_mix_output \
    channel_mix_key channel_mix_value channel_mix_receptance";

impl Recipe {
    pub(super) fn of(options: &WriteOptions) -> Result<Option<&'static Self>> {
        let Some(name) = &options.recipe else { return Ok(None) };
        if options.cast.is_some() {
            return Err(Error::invalid_argument(
                "a recipe (--quantize) and a cast (--cast) exclude each other",
            ));
        }
        let found = RECIPES.iter().find(|recipe| recipe.name.eq_ignore_ascii_case(name));
        found.map(Some).ok_or_else(|| {
            let names = RECIPES.iter().map(|recipe| recipe.name).collect::<Vec<_>>().join(", ");
            Error::invalid_argument(format!("'{}' is not a recipe; use one of {names}", excerpt(name)))
        })
    }

    /// The new type of a tensor whose role is not known. `None` if it stays as it is.
    pub(super) fn base_type_for(&self, dtype: DType, shape: &[u64]) -> Option<DType> {
        let [_, .., columns] = *shape else { return None };
        fitting(self.base, columns).filter(|wanted| shrinks(dtype, *wanted))
    }
}

/// `wanted`, or the type that llama.cpp falls back to if a row is not whole blocks of it.
fn fitting(wanted: DType, columns: u64) -> Option<DType> {
    let fallback = match wanted {
        DType::Q4_K => DType::Q5_0,
        DType::Q5_K => DType::Q5_1,
        DType::Q6_K => DType::Q8_0,
        other => other,
    };
    [wanted, fallback].into_iter().find(|dtype| columns.is_multiple_of(dtype.block_elements()))
}

/// Whether a tensor of `dtype` is a weight that is not yet in a ggml type as small as `wanted`.
fn shrinks(dtype: DType, wanted: DType) -> bool {
    if dtype.is_quantized() {
        return dtype.block_bytes() * wanted.block_elements() > wanted.block_bytes() * dtype.block_elements();
    }
    is_weight(dtype)
}

/// Whether its values are real numbers, and not only whole ones.
pub(super) fn is_weight(dtype: DType) -> bool {
    dtype.float_decoder().is_some() && dtype.integer_decoder().is_none()
}

/// What `general.file_type` calls a model whose matrices are floats of `dtype`.
pub(super) fn file_type_of(dtype: DType) -> Option<u32> {
    match dtype {
        DType::F32 => Some(0),
        DType::F16 => Some(1),
        DType::BF16 => Some(32),
        _ => None,
    }
}

/// Whether llama.cpp takes the tensor that it calls `name` in any of its types.
pub(super) fn is_quantizable(name: &str, shape: &[u64]) -> bool {
    let is_matrix = shape.iter().rev().skip(1).any(|size| *size != 1);
    is_matrix
        && role_of(name)
            .is_some_and(|(_, role)| QUANTIZABLE.split_ascii_whitespace().any(|known| known == role))
}

/// What a recipe's choices depend on, in a model whose tensors have llama.cpp's names.
pub(super) struct Mix {
    layer_count: u64,
    /// The layers that have a projection of values, in order.
    value_layers: Vec<u64>,
    has_output: bool,
    has_eight_experts: bool,
    is_70b: bool,
    is_falcon: bool,
}

/// The layer, if there is one, and the last word before `.weight`.
fn role_of(name: &str) -> Option<(Option<u64>, &str)> {
    let module = name.strip_suffix(".weight")?;
    let layer = module.split_once("blk.").and_then(|(_, rest)| rest.split('.').next()?.parse().ok());
    Some((layer, module.rsplit('.').next()?))
}

fn projects_values(role: &str) -> bool {
    matches!(role, "attn_v" | "attn_qkv" | "attn_kv_b" | "cross_attn_v")
}

impl Mix {
    /// `None` unless the metadata and the names are those of a model for llama.cpp.
    pub(super) fn new<'a>(metadata: &Metadata, names: impl Iterator<Item = &'a str> + Clone) -> Option<Self> {
        let Value::String(architecture) = metadata.get("general.architecture")? else { return None };
        let count = |key: &str| match metadata.get(&format!("{architecture}.{key}")) {
            Some(Value::Integer(count)) => u32::try_from(*count).ok().map(u64::from),
            _ => None,
        };
        let layer_count = count("block_count")?;
        let roles = names.clone().filter_map(role_of);
        roles.clone().find(|(layer, role)| layer.is_some() || *role == "token_embd")?;
        let mut value_layers: Vec<_> =
            roles.filter(|(_, role)| projects_values(role)).filter_map(|(layer, _)| layer).collect();
        value_layers.sort_unstable();
        let shares_keys = count("attention.head_count_kv")
            .is_some_and(|heads| Some(heads) != count("attention.head_count"));
        Some(Self {
            layer_count,
            value_layers,
            has_output: names.into_iter().any(|name| name == "output.weight"),
            has_eight_experts: count("expert_count") == Some(8),
            is_70b: layer_count == 80 && (architecture == "qwen2" || architecture == "llama" && shares_keys),
            is_falcon: architecture == "falcon",
        })
    }

    /// The new type of a tensor. `None` if it stays as it is.
    pub(super) fn type_for(&self, recipe: &Recipe, name: &str, dtype: DType, shape: &[u64]) -> Option<DType> {
        let (layer, role) = role_of(name).filter(|_| is_quantizable(name, shape))?;
        let wanted =
            fitting(self.wanted(recipe, layer.unwrap_or(0), role), *shape.last()?).unwrap_or(DType::F16);
        shrinks(dtype, wanted).then_some(wanted)
    }

    fn wanted(&self, recipe: &Recipe, layer: u64, role: &str) -> DType {
        let Recipe { base, extra, .. } = recipe;
        let is_output = role == "output" || role.ends_with("token_embd") && !self.has_output;
        match role {
            _ if is_output && (*base == DType::Q8_0 || self.is_falcon) => DType::Q8_0,
            _ if is_output => DType::Q6_K,
            _ if self.has_eight_experts && (projects_values(role) || role == "attn_k") => DType::Q8_0,
            "attn_output" if self.has_eight_experts && *base == DType::Q4_K => DType::Q5_K,
            _ if projects_values(role) => {
                let position = self.value_layers.partition_point(|other| *other < layer) as u64;
                match extra {
                    Extra::HalfOfLayers if is_favoured(position, self.value_layers.len() as u64) => {
                        DType::Q6_K
                    }
                    Extra::FirstLayers if position < 4 => DType::Q5_K,
                    _ if self.is_70b && *base == DType::Q4_K => DType::Q5_K,
                    _ => *base,
                }
            }
            _ if role.starts_with("ffn_down") => match extra {
                Extra::HalfOfLayers if is_favoured(layer, self.layer_count) => DType::Q6_K,
                Extra::FirstLayers if layer < self.layer_count / 8 => DType::Q5_K,
                _ => *base,
            },
            _ => *base,
        }
    }
}

fn is_favoured(layer: u64, count: u64) -> bool {
    layer < count / 8 || layer >= 7 * count / 8 || (layer - count / 8) % 3 == 2
}
