//! Whole models: a folder as a conversion's target, and `hf://` as a source.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::{Folder, command, fixture, floats, run};

fn case(name: &str) -> String {
    fixture(&format!("quantized/{name}"))
}

fn names_in(folder: &str) -> Vec<String> {
    let mut names: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

fn config_in(folder: &str) -> Value {
    serde_json::from_slice(&fs::read(Path::new(folder).join("config.json")).unwrap()).unwrap()
}

#[test]
fn a_folder_gets_the_weights_and_a_true_config() {
    let parent = Folder::new();
    let target = format!("{}/new/model/", parent.path().display());
    let converted = run(&["convert", &case("gptq-llama"), &target, "--dequantize", "--cast", "f32"]);
    assert_eq!((converted.code, &*converted.err), (0, ""));
    assert_eq!(names_in(&target), ["case.json", "config.json", "model.safetensors"]);
    let mut expected = config_in(&case("gptq-llama"));
    expected.as_object_mut().unwrap().remove("quantization_config").unwrap();
    expected["dtype"] = json!("float32");
    assert_eq!(config_in(&target), expected);
    assert_eq!(run(&["diff", &target, &case("gptq-llama/expected.npz")]).code, 0);
    run(&["convert", &case("fp8-llama"), &target]).assert_fails(1, "--overwrite");
}

#[test]
fn parts_keep_their_config_and_a_folder_converts_in_place() {
    let folder = Folder::new();
    let target = folder.path().to_str().unwrap();
    let copied = run(&["convert", &case("gptq-llama"), target, "--shard-size", "50KB"]);
    assert_eq!((copied.code, &*copied.err), (0, ""));
    assert_eq!(config_in(target), config_in(&case("gptq-llama")));
    assert!(names_in(target).contains(&"quantize_config.json".into()));

    assert_eq!(run(&["convert", target, target, "--dequantize", "--overwrite"]).code, 0);
    assert_eq!(names_in(target), ["case.json", "config.json", "model.safetensors"]);
    assert_eq!(run(&["diff", "-t", "0", target, &case("gptq-llama/expected.npz")]).code, 0);
}

#[test]
fn nested_configs_and_pythons_infinity_survive() {
    let source = Folder::new();
    source.safetensors("model", &[("w", "F32", &[1], floats(&[1.0]))]);
    source.file(
        "config.json",
        br#"{"limit": [0.1, Infinity], "text_config": {"torch_dtype": "float32", "eps": 1e-06}}"#,
    );
    source.file("pytorch_model.bin.index.json", b"{}");
    let target = Folder::new();
    assert_eq!(
        run(&["convert", source.path().to_str().unwrap(), target.path().to_str().unwrap(), "--cast", "bf16"])
            .code,
        0
    );
    assert_eq!(
        fs::read_to_string(target.path().join("config.json")).unwrap(),
        r#"{"limit": [0.1, Infinity], "text_config": {"torch_dtype": "bfloat16", "eps": 1e-06}}"#
    );
    assert_eq!(names_in(target.path().to_str().unwrap()), ["config.json", "model.safetensors"]);
}

#[test]
fn a_killed_conversion_in_place_is_finished_by_running_it_again() {
    let folder = Folder::new();
    let path = folder.path().to_str().unwrap();
    let ready = folder.path().join(".tensormap-ready");
    fs::create_dir(&ready).unwrap();
    fs::rename(
        folder.safetensors("model", &[("w", "F32", &[1], floats(&[1.0]))]),
        ready.join("model.safetensors"),
    )
    .unwrap();
    run(&["ls", path]).assert_fails(1, "run it again");
    assert_eq!(run(&["convert", path, path, "--overwrite"]).code, 0);
    assert_eq!(names_in(path), ["model.safetensors"]);
}

#[test]
fn a_folder_made_of_a_gguf_file_says_what_it_lacks() {
    let folder = Folder::new();
    let source = crate::support::case("gguf/version-2").1;
    let converted = run(&["convert", &source, folder.path().to_str().unwrap(), "--cast", "f32"]);
    assert_eq!(converted.code, 0, "{}", converted.err);
    assert!(["transformers", "config.json", "tokenizer"].iter().all(|word| converted.err.contains(word)));
}

#[test]
fn a_prefix_is_dropped_and_no_tensor_with_it() {
    let folder = Folder::new();
    let tensor = |name| (name, "F32", &[1][..], floats(&[1.0]));
    let source = folder.safetensors("source", &[tensor("state_dict.w"), tensor("step"), tensor("ema.step")]);
    let target = format!("{}/out.safetensors", folder.path().display());
    run(&["convert", &source, &target, "--drop-prefix", "module."]).assert_fails(2, "module.");
    run(&["convert", &source, &target, "--drop-prefix", "ema."]).assert_fails(2, "ema.step");
    assert_eq!(run(&["convert", &source, &target, "--drop-prefix", "state_dict."]).code, 0);
    let listed = run(&["ls", "--json", &target]).json();
    let names: Vec<_> = listed["tensors"].as_array().unwrap().iter().map(|tensor| &tensor["name"]).collect();
    assert_eq!(names, ["ema.step", "step", "w"]);
}

#[test]
fn a_model_in_the_cache_is_named_by_its_id() {
    let cache = Folder::new();
    let commit = "0123456789".repeat(4);
    let repository = cache.path().join("models--owner--name");
    let subfolder = repository.join("snapshots").join(&commit).join("unet");
    fs::create_dir_all(&subfolder).unwrap();
    fs::create_dir_all(repository.join("refs/refs/pr")).unwrap();
    fs::write(repository.join("refs/refs/pr/1"), &commit).unwrap();
    let weights = cache.safetensors("model", &[("w", "F32", &[1], floats(&[1.0]))]);
    fs::copy(&weights, subfolder.join("model.safetensors")).unwrap();
    fs::copy(&weights, subfolder.with_file_name("model.safetensors")).unwrap();
    let code = |uri: &str| {
        command()
            .env("HF_HUB_CACHE", cache.path())
            .args(["diff", uri, &weights])
            .output()
            .unwrap()
            .status
            .code()
    };
    for uri in [
        "hf://owner/name",
        "hf://owner/name/",
        "hf://owner/name/unet",
        "hf://owner/name@refs%2Fpr%2F1/unet/model.safetensors",
    ] {
        assert_eq!(code(uri), Some(0), "{uri}");
    }
    assert_eq!([code("hf://owner/other"), code("hf://owner/name@v2")], [Some(1); 2]);
}
