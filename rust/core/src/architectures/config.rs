//! Reads a model's config.json.
//!
//! A key is used, known to be harmless, or unlisted. Tools leave all sorts of notes in a config, so an unlisted key is
//! harmless too, unless it is switched on and speaks of what a model computes.

use super::fields::{Fields, integer, required, text, unknown};
use super::rope::Rope;
use super::{ARCHITECTURES, Architecture, Biases, HeadSize, Model, Window, known_model_types};
use crate::catalog::{Metadata, Value};
use crate::error::{Error, Result};
use crate::quantized::is_switched_on;
use crate::support::text::excerpt;

/// The keys with one of the [`COMPUTING_WORDS`] that are read here, or have no effect on a trained model's output.
const KNOWN_KEYS: &str = "num_hidden_layers num_attention_heads num_key_value_heads head_dim max_position_embeddings \
    original_max_position_embeddings rms_norm_eps hidden_act tie_word_embeddings rope_theta rope_scaling rope_parameters \
    partial_rotary_factor is_causal layer_types max_window_layers \
    output_attentions chunk_size_feed_forward attn_implementation _attn_implementation _attn_implementation_autoset \
    _attn_implementation_internal _flash_attn_2_enabled use_flash_attn use_flash_attention use_flash_attention_2 \
    num_logits_to_keep guidance_scale";

const COMPUTING_WORDS: &str = "act activation alibi attention attn bias bidirectional cap capping causal clamp clip conv \
    embed embedding embeddings expert experts gate head heads interleave interleaved layer layernorm layers logit logits lora \
    mlp moe mrope multiplier mup nope norm parallel position qk qkv residual rope rotary router scale scaling sink sinks \
    softcap softcapping sparse window";

/// A model that never attends further than this has too little use in llama.cpp, which would have to stop there.
const SHORTEST_WINDOW: u64 = 4096;

impl Model {
    pub(crate) fn from_config(config: &Metadata) -> Result<Self> {
        let config = Fields(config);
        let architecture = architecture_of(config)?;
        check_keys(config, architecture)?;
        let count = |key| required(key, config.count(key)?);
        let (hidden_size, head_count) = (count("hidden_size")?, count("num_attention_heads")?);
        let context_length =
            config.count("max_position_embeddings")?.unwrap_or(architecture.default_context_length);
        let layer_count = count("num_hidden_layers")?;
        let key_head_count = config.count("num_key_value_heads")?.unwrap_or(head_count);
        if !head_count.is_multiple_of(key_head_count) {
            return Err(unknown("num_key_value_heads", &integer(key_head_count)));
        }
        Ok(Self {
            architecture,
            vocabulary_size: count("vocab_size")?,
            hidden_size,
            intermediate_size: count("intermediate_size")?,
            layer_count,
            head_count,
            key_head_count,
            head_size: head_size(config, architecture, hidden_size, head_count)?,
            context_length,
            window: window(config, architecture, layer_count, context_length)?,
            norm_epsilon: config.number("rms_norm_eps")?.unwrap_or(1e-6),
            rope: Rope::from_config(config, architecture, context_length)?,
            is_tied: config.is_set("tie_word_embeddings")?,
            has_attention_biases: architecture.biases == Biases::Configured
                && config.is_set("attention_bias")?,
            has_mlp_biases: config.is_set("mlp_bias")?,
        })
    }
}

fn architecture_of(config: Fields) -> Result<&'static Architecture> {
    let model_type = config.text("model_type")?;
    let classes: Vec<_> = config.list("architectures")?.collect();
    let is_class = |class: &Value, row: &Architecture| matches!(class, Value::String(name) if name.eq_ignore_ascii_case(row.class));
    let fits = |row: &&Architecture| {
        model_type.map_or(!classes.is_empty(), |model_type| model_type == row.model_type)
            && classes.iter().all(|class| is_class(class, row))
    };
    ARCHITECTURES.iter().find(fits).ok_or_else(|| {
        let classes = classes.iter().chain(config.get("_class_name"));
        let classes = classes.filter_map(|class| if let Value::String(name) = class { Some(&**name) } else { None });
        let names = model_type.into_iter().chain(classes).collect::<Vec<_>>().join(", ");
        Error::unsupported(format!(
            "its architecture ({}) cannot be written as GGUF, unlike the causal language models of the types {}; \
             a .zt file holds any model",
            if names.is_empty() { "there is no model_type" } else { excerpt(&names) },
            known_model_types()
        ))
    })
}

fn check_keys(config: Fields, architecture: &Architecture) -> Result<()> {
    if config.text("hidden_act")? != Some("swish") {
        config.expect("hidden_act", &text("silu"))?;
    }
    config.expect("is_causal", &Value::Bool(true))?;
    let is_among = |word: &str, list: &str| list.split_ascii_whitespace().any(|known| known == word);
    for (key, value) in config.0.iter().filter(|(_, value)| is_switched_on(value)) {
        let lowered = key.to_ascii_lowercase();
        let has_word = |list| lowered.split(['_', '.']).any(|word| is_among(word, list));
        let is_known = match key.as_str() {
            "attention_bias" => architecture.biases != Biases::None,
            "mlp_bias" => architecture.biases == Biases::Configured,
            "sliding_window" => !matches!(architecture.window, Window::Never),
            "use_sliding_window" => matches!(architecture.window, Window::OnRequest),
            // It names the model's own code.
            "auto_map" => false,
            _ => is_among(key, KNOWN_KEYS) || has_word("dropout pdrop") || !has_word(COMPUTING_WORDS),
        };
        if !is_known {
            return Err(unknown(key, value));
        }
    }
    Ok(())
}

fn head_size(config: Fields, architecture: &Architecture, hidden_size: u64, head_count: u64) -> Result<u64> {
    let size = config.count("head_dim")?.unwrap_or(match architecture.head_size {
        HeadSize::ConfiguredOr(size) => size,
        _ => hidden_size / head_count,
    });
    let fits = architecture.head_size != HeadSize::ShareOfHidden || size * head_count == hidden_size;
    if size == 0 || !size.is_multiple_of(2) || !fits {
        return Err(unknown("head_dim", &integer(size)));
    }
    Ok(size)
}

fn window(
    config: Fields,
    architecture: &Architecture,
    layer_count: u64,
    context_length: u64,
) -> Result<Option<u64>> {
    let mut has_sliding_layer = None;
    for layer_type in config.list("layer_types")? {
        let is_sliding =
            layer_type == text("sliding_attention") && !matches!(architecture.window, Window::Never);
        if !is_sliding && layer_type != text("full_attention") {
            return Err(unknown("layer_types", &layer_type));
        }
        *has_sliding_layer.get_or_insert(false) |= is_sliding;
    }
    let is_used = match architecture.window {
        Window::Never => false,
        Window::ByDefault => true,
        Window::OnRequest => {
            let first_sliding_layer = config.index("max_window_layers")?.unwrap_or(28);
            config.is_set("use_sliding_window")?
                && has_sliding_layer.unwrap_or(first_sliding_layer < layer_count)
        }
    };
    if !is_used {
        return Ok(None);
    }
    let size =
        if config.0.contains_key("sliding_window") { config.count("sliding_window")? } else { Some(4096) };
    match size.filter(|size| *size < context_length) {
        Some(size) if size < SHORTEST_WINDOW => Err(unknown("sliding_window", &integer(size))),
        size => Ok(size),
    }
}
