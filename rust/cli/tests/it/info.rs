use std::fs;

use serde_json::{Value, json};

use crate::support::{Folder, case, fixture, run};

fn info(path: &str) -> Value {
    run(&["info", "--json", path]).json()
}

/// The elements of the tensors that the case's own library listed.
fn parameters_of(case: &Value) -> u64 {
    let elements =
        |shape: &Value| shape.as_array().unwrap().iter().map(|size| size.as_u64().unwrap()).product::<u64>();
    case["tensors"].as_object().unwrap().values().map(|tensor| elements(&tensor["shape"])).sum()
}

#[test]
fn a_quantised_model_has_the_parameters_of_the_unquantised_one() {
    for (name, scheme) in [("gptq-llama", "4-bit gptq"), ("fp8-llama", "8-bit fp8")] {
        let (case, path) = case(&format!("quantized/{name}"));
        let info = info(&path);
        let stored = run(&["ls", "--json", &path]).json();
        assert_eq!(info["parameter_count"], parameters_of(&case));
        assert_eq!(info["size_in_bytes"], stored["size_in_bytes"]);
        assert_eq!(info["quantization"], json!([scheme]));
        assert_eq!(info["architecture"], "LlamaForCausalLM");
        assert_eq!(info["dimensions"]["layers"], 2);
        assert_eq!(info["problems"], json!([]));

        let size_of = |shard: &Value| fs::metadata(shard.as_str().unwrap()).unwrap().len();
        assert_eq!(
            info["size_on_disk"],
            stored["shards"].as_array().unwrap().iter().map(size_of).sum::<u64>()
        );
    }
}

#[test]
fn gguf_blocks_give_their_bits() {
    let info = info(&case("gguf/type-q4_0").1);
    let blocks = info["types"].as_array().unwrap().iter().find(|share| share["name"] == "Q4_0").unwrap();
    // 32 weights take 18 bytes.
    assert_eq!(
        blocks["parameter_count"].as_u64().unwrap() * 18,
        blocks["size_in_bytes"].as_u64().unwrap() * 32
    );
    assert_eq!(info["quantization"], json!(["Q4_0"]));
    assert!(info["architecture"].is_string());
}

#[test]
fn tied_weights_count_once() {
    let (case, path) = case("pytorch/tied");
    let counted = info(&path)["parameter_count"].as_u64().unwrap();
    assert!(0 < counted && counted < parameters_of(&case));
}

#[test]
fn what_is_amiss_is_said_beside_the_rest() {
    let folder = Folder::new();
    for entry in fs::read_dir(fixture("safetensors/llama-sharded")).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if !name.contains("00002-of") {
            folder.file(&name, &fs::read(entry.path()).unwrap());
        }
    }
    let partial = run(&["info", folder.path().to_str().unwrap()]);
    assert!(
        partial.lines().iter().any(|line| line.starts_with("amiss") && line.contains("00002-of")),
        "{}",
        partial.out
    );
    assert!(partial.code == 0 && partial.out.contains("parameters"));

    let unknown = info(&fixture("quantized/error-unknown-method"));
    assert!(unknown["problems"][0].as_str().unwrap().contains("nibblewright"), "{unknown}");

    let folder = Folder::new();
    folder.file("config.json", b"{");
    let empty = info(&folder.safetensors("model", &[]));
    assert!(empty["problems"][0].as_str().unwrap().contains("config.json"), "{empty}");
    assert_eq!(empty["bits_per_weight"], Value::Null);
}

#[test]
fn many_kinds_of_tensor_fit_one_screen() {
    let names: Vec<_> = (0..100).map(|number| format!("w{number}")).collect();
    let tensors: Vec<_> = names.iter().map(|name| (&**name, "U8", &[1][..], vec![0])).collect();
    let folder = Folder::new();
    let lines = run(&["info", &folder.safetensors("model", &tensors)]).lines();
    assert!(lines.len() <= 24);
    assert!(lines.last().unwrap().starts_with("94 others 94 B 94.0% ██"), "{lines:?}");
    assert!(lines.contains(&"bits a weight 8.00".into()));
}
