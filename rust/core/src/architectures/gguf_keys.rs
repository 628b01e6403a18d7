//! A model's settings as GGUF metadata, and the config that such metadata stands for.

use super::fields::{Fields, as_index, integer, required, text, unknown};
use super::{ARCHITECTURES, Biases, Model, known_model_types, rope};
use crate::catalog::{Metadata, Value};
use crate::error::{Error, Result};
use crate::quantized::is_switched_on;
use crate::support::text::excerpt;

/// A count's key in config.json, its key in GGUF after the architecture's name, and its value.
type Count = (&'static str, &'static str, fn(&Model) -> u64);

const COUNTS: [Count; 8] = [
    ("vocab_size", "vocab_size", |model| model.vocabulary_size),
    ("hidden_size", "embedding_length", |model| model.hidden_size),
    ("intermediate_size", "feed_forward_length", |model| model.intermediate_size),
    ("num_hidden_layers", "block_count", |model| model.layer_count),
    ("num_attention_heads", "attention.head_count", |model| model.head_count),
    ("num_key_value_heads", "attention.head_count_kv", |model| model.key_head_count),
    ("head_dim", "attention.key_length", |model| model.head_size),
    // Within its window, a model computes the same without one.
    ("max_position_embeddings", "context_length", |model| model.window.unwrap_or(model.context_length)),
];

/// These equal the size of a head.
const HEAD_SIZES: [&str; 2] = ["attention.value_length", "rope.dimension_count"];
const EPSILON: &str = "attention.layer_norm_rms_epsilon";

const OTHER_KNOWN_KEYS: [&str; 7] = [
    EPSILON,
    "attention.causal",
    "rope.freq_base",
    "rope.scaling.type",
    "rope.scaling.factor",
    "rope.scaling.original_context_length",
    "rope.scaling.finetuned",
];

const TOKEN_IDS: [(&str, &str); 3] = [
    ("bos_token_id", "tokenizer.ggml.bos_token_id"),
    ("eos_token_id", "tokenizer.ggml.eos_token_id"),
    ("pad_token_id", "tokenizer.ggml.padding_token_id"),
];

impl Model {
    pub(crate) fn gguf_metadata(&self) -> Metadata {
        let prefix = self.architecture.gguf_name;
        let counts = COUNTS.map(|(_, key, count)| (key, count(self)));
        let counts = counts.into_iter().chain(HEAD_SIZES.map(|key| (key, self.head_size)));
        let mut metadata: Metadata =
            counts.map(|(key, count)| (format!("{prefix}.{key}"), integer(count))).collect();
        metadata.insert(format!("{prefix}.{EPSILON}"), Value::Float(self.norm_epsilon));
        metadata.insert("general.architecture".into(), text(prefix));
        metadata.insert("general.type".into(), text("model"));
        self.rope.add_keys(prefix, &mut metadata);
        metadata
    }

    /// The model of a GGUF file, and its config without a dtype. `shape_of` looks a tensor up.
    pub(crate) fn from_gguf<'a>(
        metadata: &Metadata,
        shape_of: impl Fn(&str) -> Option<&'a [u64]>,
        rope_factors: Option<&[f32]>,
    ) -> Result<(Self, Metadata)> {
        let name = required("general.architecture", Fields(metadata).text("general.architecture")?)?;
        let architecture = ARCHITECTURES.iter().find(|row| row.gguf_name == name).ok_or_else(|| {
            Error::unsupported(format!(
                "its architecture '{}' is none of {}",
                excerpt(name),
                known_model_types()
            ))
        })?;
        let own = own_keys(metadata, name)?;
        let own = Fields(&own);

        let mut config = Metadata::new();
        let mut set = |key: &str, value| config.insert(key.to_owned(), value);
        set("model_type", text(architecture.model_type));
        set("architectures", Value::Array(vec![text(architecture.class)].into()));
        set("hidden_act", text("silu"));
        let (hidden_size, head_count) = (own.count("embedding_length")?, own.count("attention.head_count")?);
        let rows = shape_of("token_embd.weight").and_then(|shape| shape.first().copied());
        for (key, gguf_key, _) in COUNTS {
            let count = own.count(gguf_key)?.or(match key {
                "vocab_size" => rows,
                "num_key_value_heads" => head_count,
                "head_dim" => hidden_size.zip(head_count).map(|(size, count)| size / count),
                _ => None,
            });
            set(key, integer(required(gguf_key, count)?));
        }
        // The shortest decimal that gives the stored F32 is what the first config had.
        let epsilon = required(EPSILON, own.number(EPSILON)?)?;
        set("rms_norm_eps", Value::Float((epsilon as f32).to_string().parse().unwrap_or(epsilon)));
        set("tie_word_embeddings", Value::Bool(shape_of("output.weight").is_none()));
        if architecture.biases == Biases::Configured {
            set("attention_bias", Value::Bool(shape_of("blk.0.attn_q.bias").is_some()));
            set("mlp_bias", Value::Bool(shape_of("blk.0.ffn_up.bias").is_some()));
        }
        for (key, gguf_key) in TOKEN_IDS {
            let id = metadata.get(gguf_key).and_then(as_index).filter(|id| Some(*id) < rows);
            set(key, id.map_or(Value::Null, integer));
        }
        rope::add_to_config(Fields(metadata), own, rope_factors, &mut config)?;

        let model = Self::from_config(&config)?;
        HEAD_SIZES.iter().try_for_each(|key| own.expect(key, &integer(model.head_size)))?;
        if rope_factors.is_some_and(|factors| factors.len() as u64 != model.head_size / 2) {
            return Err(Error::malformed(
                "its rope_freqs.weight does not have one factor for each frequency",
            ));
        }
        Ok((model, config))
    }
}

/// The keys under the architecture's `name`, without it. It fails if one that is not known is switched on.
fn own_keys(metadata: &Metadata, name: &str) -> Result<Metadata> {
    let mut own = Metadata::new();
    for (full_key, value) in metadata {
        let Some(key) = full_key.strip_prefix(name).and_then(|rest| rest.strip_prefix('.')) else { continue };
        let mut known = COUNTS.iter().map(|count| count.1).chain(HEAD_SIZES).chain(OTHER_KNOWN_KEYS);
        if is_switched_on(value) && !known.any(|known| known == key) {
            return Err(unknown(full_key, value));
        }
        own.insert(key.to_owned(), value.clone());
    }
    Fields(&own).expect("attention.causal", &Value::Bool(true))?;
    Ok(own)
}
