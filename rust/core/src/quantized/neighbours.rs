//! Every tensor in the module of a quantised weight is one of its parts, or is known to be harmless. Any other may
//! rotate, smooth or correct the weight, and so refuses it.

use super::InModel;
use super::codes::{speaks_of_scales, split};
use super::keys::speaks_of_rotation;
use crate::support::text::excerpt;

/// What the libraries keep beside a weight, for its inputs and outputs.
const HARMLESS: &[&str] = &[
    "bias",
    // The routers of mixtures of experts.
    "e_score_correction_bias",
    "expert_bias",
    "tid2eid",
    // transformers, compressed-tensors, ModelOpt, quanto and llama.cpp.
    "activation_scale",
    "input_scale",
    "input_scale_ub",
    "input_global_scale",
    "input_zero_point",
    "output_scale",
    "output_global_scale",
    "output_zero_point",
    "input_quantizer._amax",
    "output_quantizer._amax",
    // The cache of keys and values.
    "q_scale",
    "k_scale",
    "v_scale",
    "kv_scale",
    "k_bias",
    "v_bias",
    "k_zero_point",
    "v_zero_point",
    // Mistral, ComfyUI and AutoRound.
    "qscale_act",
    "fake_quantizer.qscale_act",
    "scale_input",
    "act_scale",
];

/// The parameters of a module that holds all the experts of a layer. Each has its own parts, under its own name.
const EXPERT_PARAMETERS: &[&str] = &["gate_up_proj", "gate_proj", "up_proj", "down_proj"];

pub(crate) fn is_harmless_leaf(leaf: &str) -> bool {
    HARMLESS.contains(&leaf)
}

/// The names that may bear on the weight called `logical`, its parts among them.
pub(crate) fn of(logical: &str, codes: InModel) -> Vec<String> {
    let (module, parameter) = split(logical);
    let mut names = Vec::new();
    let mut add_under = |prefix: &str, is_other: &dyn Fn(&str) -> bool| {
        let bears = |rest: &str| !is_harmless_leaf(rest) && !is_other(rest);
        names
            .extend(codes.names_under(prefix).filter(|name| bears(&name[prefix.len()..])).map(str::to_owned));
    };
    if parameter == "weight" && !module.is_empty() {
        add_under(module, &is_in_plain_submodule);
    } else if EXPERT_PARAMETERS.contains(&parameter) {
        add_under(module, &|rest| match EXPERT_PARAMETERS.iter().find(|other| rest.starts_with(**other)) {
            Some(other) if *other == parameter => {
                is_harmless_leaf(rest[other.len()..].trim_start_matches(['_', '.']))
            }
            Some(_) => true,
            None => is_in_plain_submodule(rest),
        });
    } else {
        for separator in ['_', '.'] {
            add_under(&format!("{logical}{separator}"), &|_| false);
        }
    }
    names.sort_unstable();
    names.dedup();
    names
}

/// A layer may have others inside it, as a classifier has its output layer. Those have weights of their own.
fn is_in_plain_submodule(rest: &str) -> bool {
    match rest.split_once('.') {
        // llama.cpp numbers the halves of a split convolution.
        Some(("weight", part)) => part.parse::<u8>().is_ok(),
        Some((child, _)) => {
            let adjusts = ["quant", "smooth", "transform"].iter().any(|word| child.contains(word));
            !adjusts && !speaks_of_rotation(child) && !speaks_of_scales(child)
        }
        None => false,
    }
}

pub(super) fn unknown(name: &str) -> String {
    format!("'{}' lies beside it, and what that does to the weight is not known", excerpt(name))
}
