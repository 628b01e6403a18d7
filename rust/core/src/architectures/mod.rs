//! The architectures that convert between a Hugging Face folder and a GGUF file that llama.cpp runs.
//!
//! One table serves both directions. Whatever bears on a model's output and is not known here is refused by name.

#![forbid(unsafe_code)]

mod config;
mod fields;
mod gguf_keys;
mod rope;
mod tensors;
pub(crate) mod tokenizer;

use self::rope::Rope;
pub(crate) use self::tensors::{ROPE_FACTORS, RowOrder, Slot};

/// One row of the table. All are decoders with RMS norms, rotary positions and a gated SiLU network.
struct Architecture {
    /// In config.json.
    model_type: &'static str,
    class: &'static str,
    /// `general.architecture`. Of the rows that share one, the first is the one to go back to.
    gguf_name: &'static str,
    /// Whether llama.cpp rotates neighbouring values of a head, where transformers pairs its two halves.
    rotates_neighbours: bool,
    /// Whether llama.cpp reads a factor for each rotary frequency, which Llama 3's scaling needs.
    has_rope_factors: bool,
    biases: Biases,
    /// Whether queries and keys have norms of their own.
    has_head_norms: bool,
    head_size: HeadSize,
    window: Window,
    /// transformers' default for `max_position_embeddings`.
    default_context_length: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Biases {
    None,
    QueryKeyValue,
    /// As `attention_bias` and `mlp_bias` say.
    Configured,
}

#[derive(Clone, Copy, PartialEq)]
enum HeadSize {
    /// llama.cpp needs the heads to make up the hidden size.
    ShareOfHidden,
    /// `head_dim`, or else that share.
    Configured,
    /// `head_dim`, or else this.
    ConfiguredOr(u64),
}

/// When transformers attends only to a sliding window. llama.cpp never does, in these architectures.
#[derive(Clone, Copy)]
enum Window {
    Never,
    /// Unless `sliding_window` is null.
    ByDefault,
    /// If `use_sliding_window` is set, in the layers that the config chooses.
    OnRequest,
}

const LLAMA: Architecture = Architecture {
    model_type: "llama",
    class: "LlamaForCausalLM",
    gguf_name: "llama",
    rotates_neighbours: true,
    has_rope_factors: true,
    biases: Biases::Configured,
    has_head_norms: false,
    head_size: HeadSize::Configured,
    window: Window::Never,
    default_context_length: 2048,
};

const MISTRAL: Architecture = Architecture {
    model_type: "mistral",
    class: "MistralForCausalLM",
    biases: Biases::None,
    window: Window::ByDefault,
    default_context_length: 131_072,
    ..LLAMA
};

const QWEN2: Architecture = Architecture {
    model_type: "qwen2",
    class: "Qwen2ForCausalLM",
    gguf_name: "qwen2",
    rotates_neighbours: false,
    has_rope_factors: false,
    biases: Biases::QueryKeyValue,
    has_head_norms: false,
    head_size: HeadSize::ShareOfHidden,
    window: Window::OnRequest,
    default_context_length: 32_768,
};

const QWEN3: Architecture = Architecture {
    model_type: "qwen3",
    class: "Qwen3ForCausalLM",
    gguf_name: "qwen3",
    biases: Biases::None,
    has_head_norms: true,
    head_size: HeadSize::ConfiguredOr(128),
    ..QWEN2
};

static ARCHITECTURES: [Architecture; 4] = [LLAMA, MISTRAL, QWEN2, QWEN3];

/// The settings of one model. Each count is positive, and fits in 32 bits.
pub(crate) struct Model {
    architecture: &'static Architecture,
    pub vocabulary_size: u64,
    hidden_size: u64,
    intermediate_size: u64,
    layer_count: u64,
    head_count: u64,
    key_head_count: u64,
    head_size: u64,
    context_length: u64,
    /// A sliding window that is shorter than the context.
    pub window: Option<u64>,
    norm_epsilon: f64,
    rope: Rope,
    pub is_tied: bool,
    has_attention_biases: bool,
    has_mlp_biases: bool,
}

fn known_model_types() -> String {
    ARCHITECTURES.iter().map(|architecture| architecture.model_type).collect::<Vec<_>>().join(", ")
}
