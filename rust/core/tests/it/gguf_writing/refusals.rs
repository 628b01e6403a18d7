//! What bears on a model's output and is not known is refused by name, and nothing is written.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tensormap::{Checkpoint, CheckpointWriter, DType, WriteOptions};

use super::{case, converted};
use crate::support::{assert_mentions, copy_folder, read_json};

fn assert_refused(model: &str, words: &[&str], change: impl FnOnce(&Path)) {
    let source = tempfile::tempdir().unwrap();
    copy_folder(&case(model), source.path());
    change(source.path());
    let outcome = converted(source.path(), "model.gguf", &WriteOptions::new().quantize("q8_0"));
    assert_mentions(&outcome.expect_err(words[0]), words);
}

/// `pointer` is a JSON pointer, whose last key need not exist yet.
fn set(file: &Path, pointer: &str, value: Value) {
    let mut root = read_json(file);
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    root.pointer_mut(parent).unwrap()[key] = value;
    fs::write(file, root.to_string()).unwrap();
}

#[test]
fn settings() {
    for (model, pointer, value, word) in [
        ("llama3", "/model_type", json!("gemma2"), "gemma2"),
        ("llama3", "/architectures", json!(["LlamaForSequenceClassification"]), "SequenceClassification"),
        ("llama3", "/hidden_act", json!("gelu"), "gelu"),
        ("llama3", "/final_logit_softcapping", json!(30.0), "final_logit_softcapping"),
        ("llama3", "/rope_interleaved", json!(true), "rope_interleaved"),
        ("llama3", "/partial_rotary_factor", json!(0.5), "partial_rotary_factor"),
        ("llama3", "/auto_map", json!({"AutoModelForCausalLM": "own.Model"}), "auto_map"),
        ("llama3", "/rope_parameters/rope_type", json!("longrope"), "longrope"),
        ("llama3", "/num_hidden_layers", json!("two"), "num_hidden_layers"),
        ("mistral", "/sliding_window", json!(16), "sliding_window"),
        ("qwen2", "/rope_parameters/attention_factor", json!(1.5), "attention_factor"),
        ("qwen2", "/rope_parameters/beta_fast", json!(16), "beta_fast"),
        ("qwen2", "/head_dim", json!(16), "head_dim"),
        ("qwen3", "/attention_bias", json!(true), "attention_bias"),
    ] {
        assert_refused(model, &[word, "config.json"], |folder| {
            set(&folder.join("config.json"), pointer, value)
        });
    }
}

#[test]
fn tensors_that_the_settings_do_not_describe() {
    for (model, pointer, value, word) in [
        ("llama3", "/tie_word_embeddings", json!(false), "lm_head.weight"),
        ("llama3", "/num_hidden_layers", json!(1), "model.layers.1."),
        ("llama3", "/num_hidden_layers", json!(u32::MAX), "model.layers.2."),
        ("llama3", "/num_key_value_heads", json!(4), "k_proj"),
        ("llama-biases", "/mlp_bias", json!(false), "down_proj.bias"),
    ] {
        assert_refused(model, &[word], |folder| set(&folder.join("config.json"), pointer, value));
    }
}

#[test]
fn nan_in_a_vector_that_no_encoder_sees() {
    assert_refused("qwen3", &["model.norm.weight", "NaN"], |folder| {
        let source = Checkpoint::open(case("qwen3")).unwrap();
        let overwrite = WriteOptions::new().overwrite(true);
        let mut writer = CheckpointWriter::create(folder.join("model.safetensors"), &overwrite).unwrap();
        for info in source.tensors().unwrap() {
            match info.name() {
                "model.norm.weight" => writer.write_floats(info.name(), DType::F32, &[32], &[f32::NAN; 32]),
                name => writer.write_tensor(name, &source.tensor(name).unwrap()),
            }
            .unwrap();
        }
        writer.commit().unwrap();
    });
}

#[test]
fn tokenizers() {
    for (model, pointer, value, word) in [
        ("qwen2", "/model/type", json!("WordPiece"), "WordPiece"),
        ("qwen2", "/model/dropout", json!(0.1), "dropout"),
        ("qwen2", "/model/ignore_merges", json!(true), "ignore_merges"),
        ("qwen2", "/model/merges", json!(["no such"]), "merge 0"),
        ("qwen2", "/normalizer/type", json!("Lowercase"), "Lowercase"),
        ("qwen2", "/pre_tokenizer/pretokenizers/0/pattern/Regex", json!("[xyz]+"), "[xyz]+"),
        ("qwen2", "/pre_tokenizer/pretokenizers/1/add_prefix_space", json!(true), "pre_tokenizer"),
        ("qwen2", "/post_processor/type", json!("RobertaProcessing"), "RobertaProcessing"),
        ("qwen2", "/added_tokens/0/lstrip", json!(true), "lstrip"),
        ("qwen2", "/added_tokens/2/id", json!(360), "<think>"),
        ("qwen2", "/added_tokens/2/id", json!(5), "<think>"),
        ("mistral", "/model/byte_fallback", json!(false), "byte_fallback"),
        ("mistral", "/normalizer", json!({"type": "NFKC"}), "NFKC"),
    ] {
        assert_refused(model, &[word, "tokenizer.json"], |folder| {
            set(&folder.join("tokenizer.json"), pointer, value)
        });
    }
    assert_refused("qwen2", &["tokenizer.json"], |folder| {
        fs::remove_file(folder.join("tokenizer.json")).unwrap()
    });
    assert_refused("llama-biases", &["tokenizer.model", "damaged"], |folder| {
        let bytes = fs::read(folder.join("tokenizer.model")).unwrap();
        fs::write(folder.join("tokenizer.model"), &bytes[..bytes.len() - 1]).unwrap();
    });
}

#[test]
fn only_the_padding_token_may_lack_a_row() {
    let source = tempfile::tempdir().unwrap();
    copy_folder(&case("qwen2"), source.path());
    set(&source.path().join("tokenizer.json"), "/added_tokens/2/id", json!(360));
    set(&source.path().join("tokenizer_config.json"), "/pad_token", json!("<think>"));
    let (_folder, result) = converted(source.path(), "model.gguf", &WriteOptions::new()).unwrap();
    assert!(!result.metadata().unwrap().contains_key("tokenizer.ggml.padding_token_id"));
}
