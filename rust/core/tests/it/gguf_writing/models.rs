//! Whole models, in both directions.

use std::fs;

use serde_json::json;
use tensormap::{Checkpoint, CheckpointWriter, DType, Value, WriteOptions, convert_path};

use super::{case, converted, summary_of_tensors};
use crate::support::{copy_folder, fixtures, floats_of, read_json, sha256};

const MODELS: [&str; 5] = ["llama3", "llama-biases", "mistral", "qwen2", "qwen3"];

/// The converter's keys that only describe a file, or that llama.cpp does not read for these tokenizers.
const IDLE_KEYS: [&str; 5] =
    ["general.name", "size_label", "add_sep_token", "prepend_scheme", "normalizer.nfc"];

fn as_json(value: &Value) -> serde_json::Value {
    match value {
        Value::Bool(flag) => json!(flag),
        Value::Integer(number) => json!(number),
        Value::Float(number) => json!(number),
        Value::String(text) => json!(text),
        Value::Array(items) => {
            let items: serde_json::Value = items.iter().map(|item| as_json(&item)).collect();
            json!(sha256(items.to_string().as_bytes())[..16])
        }
        other => panic!("GGUF cannot hold {other:?}"),
    }
}

#[test]
fn each_architecture_gets_the_tensors_and_the_settings_of_llama_cpps_converter() {
    for name in MODELS {
        let expected = read_json(&case(&format!("{name}.json")));
        let (_folder, result) = converted(&case(name), "model.gguf", &WriteOptions::new()).unwrap();
        assert_eq!(summary_of_tensors(&result), expected["tensors"], "{name}");
        let metadata = result.metadata().unwrap();
        for (key, value) in expected["metadata"].as_object().unwrap() {
            // The scores of a tokenizer.json are the ranks of its merges.
            let is_ranked = name == "mistral" && key.ends_with("scores");
            if !is_ranked && !IDLE_KEYS.iter().any(|idle| key.ends_with(idle)) {
                let found = metadata.get(key).map(as_json).unwrap_or_default();
                let is_same_float = found
                    .as_f64()
                    .is_some_and(|found| Some(found as f32) == value.as_f64().map(|x| x as f32));
                assert!(found == *value || is_same_float, "{name}: {key} is {found}, not {value}");
            }
        }
    }
}

#[test]
fn merges_put_tokens_in_the_order_of_sentencepieces_scores() {
    let without_json = tempfile::tempdir().unwrap();
    copy_folder(&case("mistral"), without_json.path());
    fs::remove_file(without_json.path().join("tokenizer.json")).unwrap();
    let [from_merges, stored] = [&case("mistral"), without_json.path()].map(|source| {
        let (_folder, result) = converted(source, "model.gguf", &WriteOptions::new()).unwrap();
        let Value::Array(scores) = &result.metadata().unwrap()["tokenizer.ggml.scores"] else { panic!() };
        scores.iter().map(|score| as_json(&score).as_f64().unwrap()).collect::<Vec<_>>()
    });
    let mut merged: Vec<_> = (0..stored.len()).filter(|id| from_merges[*id] > -1e8).collect();
    merged.sort_by(|a, b| from_merges[*a].total_cmp(&from_merges[*b]));
    assert!(merged.len() > 20 && merged.is_sorted_by_key(|id| stored[*id]));
}

#[test]
fn the_way_back_gives_the_first_weights_and_settings() {
    for name in MODELS {
        let (_folder, gguf) = converted(&case(name), "model.gguf", &WriteOptions::new()).unwrap();
        let (folder, back) = converted(gguf.path(), "back", &WriteOptions::new()).unwrap();
        let first = Checkpoint::open(case(name)).unwrap();
        assert_eq!(back.tensors().unwrap().len(), first.tensors().unwrap().len());
        for info in first.tensors().unwrap() {
            let [first, back] = [&first, &back].map(|model| model.tensor(info.name()).unwrap());
            assert_eq!((back.shape(), floats_of(&back)), (first.shape(), floats_of(&first)), "{name}");
        }

        let [first, back] =
            [case(name), folder.path().join("back")].map(|model| read_json(&model.join("config.json")));
        for key in [
            "hidden_size",
            "num_key_value_heads",
            "rms_norm_eps",
            "tie_word_embeddings",
            "dtype",
            "vocab_size",
        ] {
            assert_eq!(back[key], first[key], "{name}: {key}");
        }
        let mut rope = back.get("rope_scaling").cloned().unwrap_or(json!({"rope_type": "default"}));
        rope["rope_theta"] = back["rope_theta"].clone();
        assert_eq!(rope, first["rope_parameters"], "{name}");
    }
}

#[test]
fn llama_3s_scaling_is_found_from_its_factors_alone() {
    let unrecorded = WriteOptions::new().metadata("tensormap.rope.llama3", Value::Array(Vec::new().into()));
    let (_folder, gguf) = converted(&case("llama3"), "model.gguf", &unrecorded).unwrap();
    let (folder, _) = converted(gguf.path(), "back", &WriteOptions::new()).unwrap();
    let scaling = &read_json(&folder.path().join("back/config.json"))["rope_scaling"];
    assert_eq!((&scaling["factor"], &scaling["original_max_position_embeddings"]), (&json!(8.0), &json!(64)));
}

#[test]
fn a_gguf_with_an_unknown_setting_keeps_its_names_and_gets_no_config() {
    let options = WriteOptions::new().quantize("q8_0").metadata("qwen3.expert_count", Value::Integer(4));
    let (_folder, gguf) = converted(&case("qwen3"), "model.gguf", &options).unwrap();
    let (folder, back) = converted(gguf.path(), "back", &WriteOptions::new()).unwrap();
    let [stored, decoded] =
        [&gguf, &back].map(|model| floats_of(&model.tensor("blk.0.attn_q.weight").unwrap()));
    assert_eq!(stored, decoded);
    assert!(!folder.path().join("back/config.json").exists());
}

/// A model in another scheme must give the file that its decoded weights give.
#[test]
fn fp8_weights_are_decoded_first() {
    let source = tempfile::tempdir().unwrap();
    copy_folder(&case("llama3"), source.path());
    let plain = Checkpoint::open(case("llama3")).unwrap();
    let overwrite = WriteOptions::new().overwrite(true);
    let mut writer = CheckpointWriter::create(source.path().join("model.safetensors"), &overwrite).unwrap();
    for info in plain.tensors().unwrap() {
        let Some(module) = info.name().strip_suffix("_proj.weight") else {
            writer.write_tensor(info.name(), &plain.tensor(info.name()).unwrap()).unwrap();
            continue;
        };
        let codes: Vec<_> =
            (0..info.shape().iter().product()).map(|index: u64| (index % 101) as u8).collect();
        writer.write_bytes(info.name(), DType::F8_E4M3, info.shape(), &codes).unwrap();
        writer
            .write_floats(&format!("{module}_proj.weight_scale_inv"), DType::F32, &[1, 1], &[0.01])
            .unwrap();
        writer.write_floats(&format!("{module}_proj.input_scale"), DType::F32, &[], &[2.0]).unwrap();
        writer.write_floats(&format!("{module}_proj.bias"), DType::F32, &[4], &[0.0; 4]).unwrap();
    }
    writer.commit().unwrap();
    let mut config = read_json(&source.path().join("config.json"));
    config["quantization_config"] = json!({"quant_method": "fp8", "weight_block_size": [128, 128]});
    fs::write(source.path().join("config.json"), config.to_string()).unwrap();

    let (decoded, _) = converted(source.path(), "decoded", &WriteOptions::new().cast(DType::F32)).unwrap();
    let [direct, indirect] = [source.path(), &decoded.path().join("decoded")].map(|source| {
        let (_folder, result) =
            converted(source, "model.gguf", &WriteOptions::new().quantize("q8_0")).unwrap();
        summary_of_tensors(&result)
    });
    assert_eq!(direct, indirect);
    assert_eq!(direct.as_object().unwrap().len(), plain.tensors().unwrap().len() + 1);
}

#[test]
fn a_long_sliding_window_becomes_the_context_length() {
    let source = tempfile::tempdir().unwrap();
    copy_folder(&case("mistral"), source.path());
    let mut config = read_json(&source.path().join("config.json"));
    config["max_position_embeddings"] = json!(32768);
    config["unsloth_version"] = json!("a note that has no effect");
    fs::write(source.path().join("config.json"), config.to_string()).unwrap();
    let (_folder, result) = converted(source.path(), "model.gguf", &WriteOptions::new()).unwrap();
    assert_eq!(result.metadata().unwrap()["llama.context_length"], Value::Integer(4096));
}

/// llama.cpp has run the stored file. If this fails, change the code and leave the file.
#[test]
fn the_stored_file_opens_and_is_written_again_byte_for_byte() {
    let stored = fixtures().with_file_name("releases").join("llama3-q4_k_m.gguf");
    let folder = tempfile::tempdir().unwrap();
    let again = convert_path(
        case("llama3"),
        folder.path().join("again.gguf"),
        &WriteOptions::new().quantize("q4_k_m"),
    );
    assert!(fs::read(again.unwrap()).unwrap() == fs::read(&stored).unwrap());
    let (_folder, back) = converted(&stored, "back", &WriteOptions::new()).unwrap();
    assert_eq!(back.info("model.layers.1.self_attn.q_proj.weight").unwrap().shape(), [64, 32]);
}
