//! `--dequantize`, and what is said without it.

use serde_json::{Value, json};

use crate::support::{Folder, fixture, run};

fn case(name: &str) -> String {
    fixture(&format!("quantized/{name}"))
}

fn expected(name: &str) -> String {
    case(&format!("{name}/expected.npz"))
}

#[test]
fn ls_names_the_scheme_and_the_flag_on_standard_error() {
    let stored = run(&["ls", "--json", &case("awq-gemm")]);
    assert!(stored.err.contains("awq") && stored.err.contains("--dequantize"), "{}", stored.err);
    assert!(stored.out.contains(".qweight") && !stored.out.contains("quantization"));
    assert!(run(&["ls", &case("error-unknown-method")]).err.contains("nibblewright"));
    assert_eq!(run(&["ls", &case("plain-foreign-quantize-config")]).err, "");
}

#[test]
fn ls_lists_the_weights() {
    let listed = run(&["ls", "--dequantize", "--json", "-f", "wq.weight", &case("awq-gemm")]);
    let weight: &Value = &listed.json()["tensors"][0];
    assert_eq!((&weight["dtype"], &weight["shape"], &*listed.err), (&json!("F32"), &json!([64, 128]), ""));
    assert_eq!(weight["quantization"]["block_shape"], json!([1, 64]));
    assert!(weight["quantization"]["parts"]["codes"].as_str().unwrap().ends_with("wq.qweight"));
    assert!(run(&["ls", "--dequantize", &case("awq-gemm")]).out.contains("F32 from 4-bit awq"));
    run(&["ls", "--dequantize", &case("error-gptq-missing-scale")]).assert_fails(1, "q_proj.scales");
}

#[test]
fn show_gives_the_weights_or_says_that_they_are_codes() {
    let name = "model.layers.0.mlp.down_proj.weight";
    let weights = run(&["show", "--dequantize", "--json", &case("fp8-llama"), name]);
    assert_eq!(
        weights.json()["values"],
        run(&["show", "--json", &expected("fp8-llama"), name]).json()["values"]
    );
    assert_eq!(weights.err, "");
    let codes = run(&["show", &case("fp8-llama"), name]);
    assert_eq!((codes.code, codes.err.matches("dequantized()").count()), (0, 1), "{}", codes.err);
}

#[test]
fn diff_compares_the_weights() {
    let arguments = ["diff", "--tolerance", "0", &case("gptq-llama"), &expected("gptq-llama")];
    let stored = run(&arguments);
    assert!(stored.code == 1 && stored.err.contains("gptq codes"), "{}", stored.err);
    assert_eq!(run(&[&arguments[..], &["--dequantize"]].concat()).code, 0);
}

#[test]
fn convert_writes_weights_or_parts_that_still_decode() {
    let folder = Folder::new();
    let target = folder.path().join("out.safetensors");
    let target = target.to_str().unwrap();
    let has_weights = |source: &str, flags: &[&str]| {
        let converted = run(&[&["convert", "--overwrite", &case(source), target], flags].concat());
        assert_eq!(converted.code, 0, "{}", converted.err);
        let arguments = ["diff", "--tolerance", "0", target, &expected(source)];
        assert_eq!(run(&[&arguments[..], &["--dequantize"]].concat()).code, 0);
        run(&arguments).code == 0
    };
    assert!(has_weights("gptq-4", &["--dequantize"]));
    assert!(has_weights("ct-mixed", &["--cast", "F32"]));
    assert!(!has_weights("gptq-4", &[]));
    assert!(!has_weights("gptq-4", &["--cast", "F32"]));
}
