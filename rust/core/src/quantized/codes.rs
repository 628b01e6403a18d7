//! Tells codes from plain tensors by their names and dtypes, whether or not a scheme knows them.
//!
//! Narrow integers or floats are codes if they have a scale in their own module. A *module* is a name up to its last dot or
//! slash, and the *leaf* is the rest.

use std::collections::HashMap;

use parking_lot::Mutex;

use super::InModel;
use super::parts::FLOAT8S;
use super::schemes::torchao;
use crate::catalog::Entry;
use crate::dtype::DType;

/// How the name of some codes ends, and how that of their logical tensor ends instead. The first that fits decides.
const SPELLINGS: &[(&str, &str)] = &[
    (".qweight", ".weight"),
    (".weight_packed", ".weight"),
    ("._data._data", ""),
    ("._data", ""),
    ("_blocks", ""),
    ("_quantized", ""),
    ("_DQ_Q4", ""),
    ("_Q2", ""),
    ("_Q4", ""),
    ("_Q8", ""),
];

/// Leaves under which writers keep the codes of a module's only weight.
const WEIGHT_LEAVES: &[&str] = &[
    "weight",
    "qweight",
    "q_weight",
    "weight_packed",
    "kernel",
    "embedding",
    "embeddings",
    "w",
    "w_q",
    "codes",
    "blocks",
    "data",
    "_data",
    "qdata",
    "int_data",
    "qvalue",
    "trellis",
];

/// `P` and one of these names the codes of a parameter `P`.
const CODES_ENDINGS: &[&str] =
    &["_blocks", "_qdata", "_quantized", "_packed", "_codes", "_data", "_q", "_int8", "_int4", "_fp8"];

const SCALE_WORDS: &[&str] = &["scale", "absmax", "scb", "codebook", "s_channel", "s_group", "quant_map"];

/// A narrow tensor with one of these in its leaf is a lesser part, or has nothing to do with weights.
const OTHER_WORDS: &[&str] =
    &["zero", "bias", "shift", "shape", "format", "mask", "idx", "index", "indices", "_ids", "comfy_quant"];

const SEPARATORS: [char; 2] = ['.', '/'];

/// Whether it is a float of at most eight bits that can stand for a weight.
pub(super) fn is_small_float(dtype: DType) -> bool {
    FLOAT8S.contains(&dtype) || matches!(dtype, DType::F6_E2M3 | DType::F6_E3M2 | DType::F4)
}

fn is_small_integer(dtype: DType) -> bool {
    matches!(dtype, DType::I8 | DType::U8 | DType::I4 | DType::U4 | DType::I2 | DType::U2)
}

/// Whether writers pack several codes into its elements.
fn is_word(dtype: DType) -> bool {
    matches!(dtype, DType::I16 | DType::U16 | DType::I32 | DType::U32)
}

/// Whether its dtype and shape leave any doubt that it is a plain tensor. Most tensors get no further than this.
pub(crate) fn may_be_codes(stored: InModel) -> bool {
    let Entry { name, dtype, shape, .. } = stored.entry;
    match *dtype {
        // bitsandbytes may label a column of nibbles as floats.
        DType::F16 | DType::BF16 | DType::F32 | DType::F64 => {
            let is_labelled =
                || [".absmax", ".quant_map"].iter().any(|part| stored.has(&[name, *part].concat()));
            matches!(shape[..], [_] | [_, 1] | [1, _]) && name.ends_with("weight") && is_labelled()
        }
        _ => dtype.is_quantized() || is_small_float(*dtype) || is_small_integer(*dtype) || is_word(*dtype),
    }
}

/// The names under which the codes of a logical tensor may be stored.
pub(crate) fn stored_names(logical: &str) -> impl Iterator<Item = String> {
    let spelled =
        SPELLINGS.iter().filter_map(|(codes, ending)| Some([logical.strip_suffix(ending)?, codes].concat()));
    spelled.chain(torchao::part_name(logical, "qdata")).chain([logical.to_owned()])
}

/// The name of the logical tensor, if `codes` is not that itself.
pub(crate) fn logical_name(codes: &str) -> Option<String> {
    let mut spelled = SPELLINGS.iter();
    let spelled = spelled.find_map(|(ending, logical)| Some([codes.strip_suffix(ending)?, logical].concat()));
    spelled.or_else(|| torchao::owner(codes))
}

/// Whether it is ComfyUI's empty tensor, which only says that the file has scales.
pub(crate) fn is_marker(entry: &Entry) -> bool {
    entry.name.ends_with("scaled_fp8")
        && split(&entry.name).1 == "scaled_fp8"
        && matches!(entry.shape[..], [0..=2])
}

/// The module, with its separator, and the leaf.
pub(super) fn split(name: &str) -> (&str, &str) {
    name.split_at(name.rfind(SEPARATORS).map_or(0, |separator| separator + 1))
}

/// How the names start that may bear on a weight which no scheme describes.
pub(crate) fn surroundings(logical: &str) -> &str {
    match split(logical) {
        ("", leaf) if !is_weight_leaf(leaf) => without_codes_ending(leaf).unwrap_or(leaf),
        (module, _) => module,
    }
}

fn has_any(text: &str, words: &[&str]) -> bool {
    let text = text.to_ascii_lowercase();
    words.iter().any(|word| text.contains(word))
}

pub(super) fn speaks_of_scales(text: &str) -> bool {
    has_any(text, SCALE_WORDS)
}

fn is_weight_leaf(leaf: &str) -> bool {
    WEIGHT_LEAVES.iter().any(|known| known.eq_ignore_ascii_case(leaf))
}

fn without_codes_ending(name: &str) -> Option<&str> {
    CODES_ENDINGS.iter().find_map(|ending| name.strip_suffix(ending))
}

/// Whether it is codes in a model that is known to be quantised, even with no scale beside it.
pub(crate) fn could_have_lost_scales(name: &str, dtype: DType) -> bool {
    let (_, leaf) = split(name);
    if is_small_float(dtype) {
        return !speaks_of_scales(leaf) && !has_any(leaf, OTHER_WORDS);
    }
    let is_named_so = is_weight_leaf(leaf) || leaf.ends_with("_proj") || without_codes_ending(leaf).is_some();
    (is_small_integer(dtype) || is_word(dtype)) && is_named_so
}

/// The scale of each module that has been searched for one. A module may have many tensors, and each of them asks.
#[derive(Default)]
pub(crate) struct ScaledModules(Mutex<HashMap<String, Option<String>>>);

impl ScaledModules {
    /// The name of a scale that makes `stored` codes.
    pub(crate) fn scales_beside(&self, stored: InModel) -> Option<String> {
        let Entry { name, dtype, .. } = stored.entry;
        let (module, leaf) = split(name);
        if dtype.is_quantized()
            || !may_be_codes(stored)
            || speaks_of_scales(leaf)
            || has_any(leaf, OTHER_WORDS)
        {
            return None;
        }
        // Keras numbers a layer's variables, and has 8-bit ones only beside their scales.
        if *dtype == DType::I8 && module.ends_with("/vars/") {
            return Some(format!("{module}…"));
        }
        let stem = without_codes_ending(name).unwrap_or(name);
        let own =
            [format!("{stem}_"), format!("{name}.")].iter().find_map(|prefix| scale_under(prefix, stored));
        if own.is_some() || is_weight_leaf(leaf) {
            return own.or_else(|| scale_under(module, stored));
        }
        // Tensors with no module are not related by that. A model in plain FP8 has such pairs as `text_projection` and
        // `logit_scale`.
        if module.is_empty() || !is_small_integer(*dtype) {
            let mut unqualified = ["scale", "scales"].iter().map(|leaf| [module, leaf].concat());
            return unqualified.find(|name| !module.is_empty() && is_small_float(*dtype) && stored.has(name));
        }
        let mut searched = self.0.lock();
        searched.entry(module.to_owned()).or_insert_with(|| scale_under(module, stored)).clone()
    }
}

/// A name that is `prefix` and then a leaf which speaks of scales. One for the weight comes before one for its inputs.
fn scale_under(prefix: &str, stored: InModel) -> Option<String> {
    let is_scale = |name: &&str| {
        let rest = &name[prefix.len()..];
        !rest.contains(SEPARATORS) && speaks_of_scales(rest)
    };
    let scales = stored.names_under(prefix).filter(is_scale);
    scales.min_by_key(|name| super::neighbours::is_harmless_leaf(&name[prefix.len()..])).map(str::to_owned)
}
