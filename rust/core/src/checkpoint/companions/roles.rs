//! What the name of a file or a subfolder says about its role in a model.

use std::ffi::OsStr;

use crate::checkpoint::naming::{Family, keras_index_stem};

/// Each stem under which a library looks for weights, with the one that it expects of safetensors.
const LIBRARY_STEMS: [(&str, &str); 12] = [
    ("model", "model"),
    ("pytorch_model", "model"),
    ("tf_model", "model"),
    ("flax_model", "model"),
    ("openvino_model", "model"),
    ("adapter_model", "adapter_model"),
    ("diffusion_pytorch_model", "diffusion_pytorch_model"),
    ("pytorch_lora_weights", "pytorch_lora_weights"),
    ("learned_embeds", "learned_embeds"),
    ("open_clip_model", "open_clip_model"),
    ("open_clip_pytorch_model", "open_clip_model"),
    ("consolidated", "consolidated"),
];

const SETTINGS_EXTENSIONS: &str = "json jinja txt model tiktoken spm codes bpe vocab yaml yml py md";
const LICENCES: &str = "license licence notice copying";

/// Formats to which a whole model is exported for another runtime.
const EXPORT_EXTENSIONS: &str = "gguf ggml llamafile msgpack ot tflite pb mlmodel pte engine nemo keras";

/// Pictures, papers, archives and data sets, which no library loads with a model.
const MEDIA_EXTENSIONS: &str =
    "png jpg jpeg gif webp svg bmp mp4 mov webm avi pdf zip tar tgz parquet arrow pyc";

/// Folders of exports, and of the weights as they were first published.
const EXPORT_FOLDERS: &str =
    "original onnx openvino coreml metal gguf mlx tflite tensorrt flax tf saved_model";

/// Folders that training or running a model leaves.
const LOG_FOLDERS: &str = "runs logs wandb checkpoints __pycache__";

/// How the names of the files begin and end that libraries load whenever they find them beside the weights.
const LOADED_STARTS: &str = "tokenizer vocab merges. special_tokens_map. added_tokens. chat_template. tekken. \
                             normalizer. modules.json model_index.json params.json quantization_map.json config_";
const LOADED_ENDS: &str = "config.json .model .tiktoken .spm .codes";

/// Words in the names of folders that hold one component of a larger model.
const COMPONENT_WORDS: &str =
    "tokenizer encoder decoder projector vision audio speech codec vocoder vae tower head";

/// Words that tell one copy of the same weights from another.
const VARIANT_WORDS: &str =
    "quantized quant qint8 quint8 uint8 half ema nonema pruned optimized bnb4 awq gptq";

/// The role of a file.
pub(super) enum Role {
    /// A config, a tokenizer, code, a licence or the like.
    Settings,
    /// Weights or their index.
    Weights(Family),
    /// A copy of the weights for another runtime, or a file of one.
    Export,
    /// Hidden files, pictures, logs and a trainer's state.
    Unrelated,
    /// Anything else.
    Unknown,
}

impl Role {
    pub(super) fn of(name: &str) -> Self {
        let lowered = name.to_ascii_lowercase();
        let (stem, extension) = lowered.rsplit_once('.').unwrap_or((&lowered, ""));
        let has_mark = [".tfevents.", ".tar."].iter().any(|mark| lowered.contains(mark));
        if name.starts_with('.') || is_among(extension, MEDIA_EXTENSIONS) || has_mark {
            return Self::Unrelated;
        }
        if is_among(extension, EXPORT_EXTENSIONS) || is_part_of_export(&lowered) {
            return Self::Export;
        }
        let name = OsStr::new(name);
        let index = Family::of_index(name).filter(|family| !family.extension.is_empty());
        if let Some(family) = index.or_else(|| Family::of_weights(name)) {
            return if is_trainer_state(&family) { Self::Unrelated } else { Self::Weights(family) };
        }
        if keras_index_stem(name).is_some() || is_trainer_state(&Family::of(&lowered)) && extension == "pkl" {
            return Self::Unrelated;
        }
        // Mistral numbers its tokenizers, as in `tokenizer.model.v3`.
        let is_vocabulary = stem.ends_with(".model") || stem.starts_with("tokenizer");
        let is_licence = LICENCES.split(' ').any(|word| lowered.starts_with(word));
        if is_among(extension, SETTINGS_EXTENSIONS) || is_vocabulary || is_licence {
            Self::Settings
        } else {
            Self::Unknown
        }
    }
}

/// Whether it is one of the several files of an export to ONNX, OpenVINO, TensorFlow, Flax or ggml.
fn is_part_of_export(name: &str) -> bool {
    let is_onnx = name.contains(".onnx") && name.contains("model");
    let has_mark = [".ckpt.", ".msgpack."].iter().any(|mark| name.contains(mark));
    is_onnx || has_mark || name.starts_with("openvino_") || name.starts_with("ggml-")
}

fn is_trainer_state(family: &Family) -> bool {
    family.is_trainer_state() || family.stem.ends_with("optim_states") || family.stem.starts_with("optimizer")
}

/// The stem that a library expects of these weights as safetensors, if a library knows their name.
pub(super) fn library_stem(family: &Family) -> Option<&'static str> {
    let stem = base_stem(&family.stem);
    LIBRARY_STEMS.iter().find(|(known, _)| *known == stem).map(|(_, expected)| *expected)
}

/// `stem` without the words and numbers that tell copies or ranks apart: `model` for `model_fp16` and `model.00`.
pub(super) fn base_stem(mut stem: &str) -> &str {
    while let Some((rest, word)) = stem.rsplit_once(['-', '_', '.'])
        && (is_variant_word(word) || is_number(word))
    {
        stem = rest;
    }
    stem
}

/// Whether a subfolder of this name holds no part of the model above it.
pub(super) fn is_unrelated_folder(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let is_training_step = ["checkpoint", "global_step", "step", "epoch"].iter().any(|word| {
        name.strip_prefix(word).is_some_and(|rest| is_number(rest.trim_start_matches(['-', '_'])))
    });
    name.starts_with('.')
        || is_export_folder(&name)
        || is_among(&name, LOG_FOLDERS)
        || is_training_step
        || name.split(['-', '_']).next().is_some_and(is_variant_word)
}

pub(super) fn is_export_folder(name: &str) -> bool {
    is_among(name, EXPORT_FOLDERS) || name.ends_with(".mlpackage") || name.ends_with(".mlmodelc")
}

/// Whether a library loads a file of settings with this name unasked. Code, a licence and notes are not loaded so.
pub(super) fn is_loaded_unasked(name: &str) -> bool {
    LOADED_STARTS.split_ascii_whitespace().any(|start| name.starts_with(start))
        || LOADED_ENDS.split_ascii_whitespace().any(|end| name.ends_with(end))
}

pub(super) fn is_component_folder(name: &str) -> bool {
    name.to_ascii_lowercase().split(['-', '_']).any(|word| is_among(word, COMPONENT_WORDS))
}

/// Whether sentence-transformers names the folder of a module so, as in `1_Pooling`.
pub(super) fn is_module_folder(name: &str) -> bool {
    name.split_once('_').is_some_and(|(number, _)| is_number(number))
}

/// Such as `fp16`, `int8`, `q4`, `4bit` and `ema`.
fn is_variant_word(word: &str) -> bool {
    let word = word.to_ascii_lowercase();
    let is_precision = ["fp", "bf", "f", "float", "bfloat", "int", "nf", "nvfp", "mxfp", "q", "iq"]
        .iter()
        .any(|kind| word.strip_prefix(kind).is_some_and(is_number));
    is_precision || word.strip_suffix("bit").is_some_and(is_number) || is_among(&word, VARIANT_WORDS)
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_among(word: &str, words: &str) -> bool {
    words.split_ascii_whitespace().any(|known| known == word)
}
