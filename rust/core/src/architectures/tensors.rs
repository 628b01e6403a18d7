//! The tensors that a model has: their names in both worlds, their shapes and the order of their rows.

use super::{Biases, Model};

/// In GGUF: what each rotary frequency is divided by.
pub(crate) const ROPE_FACTORS: &str = "rope_freqs.weight";

/// One tensor that a model must have.
pub(crate) struct Slot {
    /// As transformers calls it.
    pub name: String,
    pub gguf_name: String,
    pub shape: Vec<u64>,
    /// On the way to GGUF.
    pub rows: RowOrder,
}

/// How a copy orders a tensor's rows. Each variant has the number of rows in a head.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RowOrder {
    Same,
    /// The rows of each head's two halves alternate.
    Interleaved(usize),
    /// The reverse of that.
    Halves(usize),
}

impl RowOrder {
    pub(crate) fn reversed(self) -> Self {
        match self {
            Self::Same => Self::Same,
            Self::Interleaved(head_size) => Self::Halves(head_size),
            Self::Halves(head_size) => Self::Interleaved(head_size),
        }
    }

    /// [`apply`](Self::apply) takes multiples of this many bytes.
    pub(crate) fn run_bytes(self, row_bytes: usize) -> usize {
        match self {
            Self::Same => 1,
            Self::Interleaved(head_size) | Self::Halves(head_size) => head_size * row_bytes,
        }
    }

    pub(crate) fn apply(self, bytes: &mut [u8], row_bytes: usize) {
        let (Self::Interleaved(head_size) | Self::Halves(head_size)) = self else { return };
        let half = head_size / 2;
        for head in bytes.chunks_exact_mut(head_size * row_bytes) {
            let before = head.to_vec();
            for (row, bytes) in head.chunks_exact_mut(row_bytes).enumerate() {
                let source = match self {
                    Self::Interleaved(_) => row % 2 * half + row / 2,
                    _ => row % half * 2 + row / half,
                };
                bytes.copy_from_slice(&before[source * row_bytes..][..row_bytes]);
            }
        }
    }
}

/// A weight, and perhaps a bias with one value for each of its rows.
struct Module {
    name: &'static str,
    gguf_name: &'static str,
    shape: Vec<u64>,
    has_bias: bool,
    rows: RowOrder,
}

impl Module {
    fn new(name: &'static str, gguf_name: &'static str, shape: &[u64]) -> Self {
        Self { name, gguf_name, shape: shape.to_vec(), has_bias: false, rows: RowOrder::Same }
    }

    fn with_bias(self, has_bias: bool) -> Self {
        Self { has_bias, ..self }
    }

    fn with_rows(self, rows: RowOrder) -> Self {
        Self { rows, ..self }
    }

    fn slots(self, layer: Option<u64>) -> impl Iterator<Item = Slot> {
        let Self { name, gguf_name, shape, has_bias, rows } = self;
        let (name, gguf_name) = match layer {
            Some(layer) => (format!("model.layers.{layer}.{name}"), format!("blk.{layer}.{gguf_name}")),
            None => (name.to_owned(), gguf_name.to_owned()),
        };
        let bias = has_bias.then(|| ("bias", vec![shape[0]]));
        [("weight", shape)].into_iter().chain(bias).map(move |(leaf, shape)| Slot {
            name: format!("{name}.{leaf}"),
            gguf_name: format!("{gguf_name}.{leaf}"),
            shape,
            rows,
        })
    }
}

impl Model {
    /// Every tensor, in the order of its use. A tied model may have an output matrix of its own too.
    pub(crate) fn slots(&self, has_output: bool) -> impl Iterator<Item = Slot> {
        let table = [self.vocabulary_size, self.hidden_size];
        let embedding = Module::new("model.embed_tokens", "token_embd", &table);
        let norm = Module::new("model.norm", "output_norm", &[self.hidden_size]);
        let output = (has_output || !self.is_tied).then(|| Module::new("lm_head", "output", &table));
        let layers = (0..self.layer_count).flat_map(|layer| {
            self.modules_of_layer().into_iter().flat_map(move |module| module.slots(Some(layer)))
        });
        let last = [norm].into_iter().chain(output).flat_map(|module| module.slots(None));
        embedding.slots(None).chain(layers).chain(last)
    }

    /// The values of [`ROPE_FACTORS`], if the model needs it.
    pub(crate) fn rope_factors(&self) -> Option<Vec<f32>> {
        self.rope.factors(self.head_size)
    }

    fn modules_of_layer(&self) -> Vec<Module> {
        let Self { architecture, hidden_size: hidden, intermediate_size: inner, head_size, .. } = *self;
        let (queries, keys) = (self.head_count * head_size, self.key_head_count * head_size);
        let input_bias = self.has_attention_biases || architecture.biases == Biases::QueryKeyValue;
        let rotated = if architecture.rotates_neighbours {
            RowOrder::Interleaved(head_size as usize)
        } else {
            RowOrder::Same
        };
        let mut modules = vec![
            Module::new("input_layernorm", "attn_norm", &[hidden]),
            Module::new("self_attn.q_proj", "attn_q", &[queries, hidden])
                .with_bias(input_bias)
                .with_rows(rotated),
            Module::new("self_attn.k_proj", "attn_k", &[keys, hidden])
                .with_bias(input_bias)
                .with_rows(rotated),
            Module::new("self_attn.v_proj", "attn_v", &[keys, hidden]).with_bias(input_bias),
        ];
        if architecture.has_head_norms {
            modules.push(Module::new("self_attn.q_norm", "attn_q_norm", &[head_size]));
            modules.push(Module::new("self_attn.k_norm", "attn_k_norm", &[head_size]));
        }
        modules.extend([
            Module::new("self_attn.o_proj", "attn_output", &[hidden, queries])
                .with_bias(self.has_attention_biases),
            Module::new("post_attention_layernorm", "ffn_norm", &[hidden]),
            Module::new("mlp.gate_proj", "ffn_gate", &[inner, hidden]).with_bias(self.has_mlp_biases),
            Module::new("mlp.up_proj", "ffn_up", &[inner, hidden]).with_bias(self.has_mlp_biases),
            Module::new("mlp.down_proj", "ffn_down", &[hidden, inner]).with_bias(self.has_mlp_biases),
        ]);
        modules
    }
}
