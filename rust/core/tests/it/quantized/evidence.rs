//! Nothing that bears on a weight is ignored, and nothing that does not keeps a model from opening.

use serde_json::json;
use tensormap::{ErrorKind, OpenOptions, convert};

use super::bad_input::{refusal, with_setting};
use super::*;

fn filled(dtype: DType, shape: &[u64]) -> Part {
    let size = dtype.size_in_bytes(shape.iter().product()).unwrap();
    Part { dtype, shape: shape.into(), bytes: vec![0x38; size as usize] }
}

fn model_of(parts: &[(&str, DType, &[u64])]) -> Model {
    let parts =
        parts.iter().map(|(name, dtype, shape)| ((*name).to_owned(), filled(*dtype, shape))).collect();
    Model { config: Value::Null, metadata: Metadata::new(), side_files: Vec::new(), parts }
}

fn module_of(weight: &str) -> &str {
    weight.rsplit_once('.').unwrap().0
}

/// The cases `error-gguf-neighbour` and `error-onnx-neighbour` show the same of those formats.
#[test]
fn an_unknown_tensor_in_the_module_refuses_a_weight_of_every_scheme() {
    for case in editable_cases() {
        let case_name = case.file_name().unwrap().to_str().unwrap();
        let weight = first_weight(&case);
        for stranger in
            [format!("{}.signs", module_of(&weight)), format!("{weight}_twist"), format!("{weight}.twist")]
        {
            let mut model = Model::of(case_name);
            model.parts.insert(stranger.clone(), filled(DType::F32, &[4]));
            let error = refusal(model.write().path(), case_name, ErrorKind::Unsupported);
            assert_mentions(&error, &[&weight, &stranger]);
        }
    }
}

#[test]
fn a_load_by_name_sees_an_unknown_tensor_in_another_shard() {
    let mut model = Model::of("mlx-affine-4");
    let stranger = format!("{}.signs", module_of(&first_weight(&corpus().join("mlx-affine-4"))));
    model.parts.insert(stranger.clone(), filled(DType::F32, &[4]));
    let folder = model.write_with(&WriteOptions::new().shard_size_in_bytes(1));
    assert_mentions(&refusal(folder.path(), "mlx-affine-4", ErrorKind::Unsupported), &[&stranger]);
}

#[test]
fn harmless_tensors_and_inner_layers_stay_in_the_listing() {
    let case = corpus().join("fp8-block");
    let weight = first_weight(&case);
    let mut model = Model::of("fp8-block");
    let added = ["bias", "input_scale", "k_scale", "output.weight"]
        .map(|leaf| format!("{}.{leaf}", module_of(&weight)));
    model.parts.extend(added.iter().map(|name| (name.clone(), filled(DType::F32, &[1]))));
    let folder = model.write();
    let model = dequantized(folder.path());
    assert!(is_expected(&case, &weight, &floats_of(&model.tensor(&weight).unwrap())));
    assert!(added.iter().all(|name| model.tensors().unwrap().iter().any(|info| info.name() == name)));
}

const SETTINGS: [(&str, &str); 9] = [
    ("fp8-block", "quantization_config"),
    ("ct-int4-group", "quantization_config"),
    ("ct-int4-group", "quantization_config/config_groups/group_0/weights"),
    ("mxfp4-experts", "quantization_config"),
    ("gptq-4", "quantization_config"),
    ("awq-gemm", "quantization_config"),
    ("bnb-nf4", "quantization_config"),
    ("mlx-affine-4", "quantization"),
    ("modelopt-nvfp4", "quantization_config"),
];

#[test]
fn an_unlisted_key_that_may_change_the_weights_refuses_them() {
    let keys = [
        ("rotation", json!("hadamard")),
        ("use_hadamard", json!(true)),
        ("weight_layout", json!("tiled")),
        ("scale_is_reciprocal", json!(true)),
        ("online_transform", json!({"size": 32})),
        ("preprocessing", json!("quarot")),
    ];
    for (case, settings) in SETTINGS {
        for (key, value) in &keys {
            let folder = with_setting(case, &format!("{settings}/{key}"), value.clone());
            assert_mentions(&refusal(folder.path(), case, ErrorKind::Unsupported), &["config.json", key]);
        }
    }
}

#[test]
fn any_other_key_is_harmless() {
    let keys = [
        ("rotation", json!(null)),
        ("use_hadamard", json!(false)),
        ("weight_layout", json!("none")),
        ("transformers_version", json!("5.0")),
        ("calibration_data", json!("data/rotation notes.txt")),
        ("kv_cache_scale_mode", json!("static")),
    ];
    for (case, settings) in SETTINGS {
        let weight = first_weight(&corpus().join(case));
        for (key, value) in &keys {
            let folder = with_setting(case, &format!("{settings}/{key}"), value.clone());
            let floats = floats_of(&dequantized(folder.path()).tensor(&weight).unwrap());
            assert!(is_expected(&corpus().join(case), &weight, &floats), "{case} {key}");
        }
    }
}

#[test]
fn rotated_floats_are_refused_in_a_copy_too() {
    let folder = model_of(&[("a.weight", DType::BF16, &[4, 8])]).write();
    fs::write(folder.path().join("hadamard_packing.json"), "{}").unwrap();
    let elsewhere = tempfile::tempdir().unwrap();
    let copy = elsewhere.path().join("model.safetensors");
    convert(&Checkpoint::open(folder.path()).unwrap(), &copy, &WriteOptions::new()).unwrap();
    for path in [folder.path(), &copy] {
        assert_mentions(&dequantized(path).tensor("a.weight").unwrap_err(), &["hadamard_packing"]);
    }
}

#[test]
fn narrow_values_beside_a_scale_are_codes_under_any_spelling() {
    let spellings = [
        ("a.weight", DType::I8, "a.scales"),
        ("a.W_q", DType::U8, "a.scale"),
        ("a.codes", DType::I16, "a.codebooks"),
        ("a.q_weight", DType::I32, "a.q_scale"),
        ("a.qweight", DType::I8, "a.wscales"),
        ("a.weight", DType::F8_E5M2, "a.dequant_scale"),
        ("a.weight", DType::F8_E4M3, "a.input_scale"),
        ("a.table", DType::I8, "a.row_scales"),
        ("dense/kernel", DType::I8, "dense/kernel_scale"),
        ("w1_q", DType::I8, "w1_scale"),
        ("weight", DType::I8, "scale"),
    ];
    for (codes, dtype, scales) in spellings {
        let folder = model_of(&[(codes, dtype, &[4, 8]), (scales, DType::F32, &[4])]).write();
        let stored = Checkpoint::open(folder.path()).unwrap().tensor(codes).unwrap();
        assert_mentions(&stored.read_floats(0, &mut [0.0]).unwrap_err(), &["dequantized()"]);
        assert_mentions(&stored.dot_rows(&[0.0; 8], &mut [0.0; 4]).unwrap_err(), &["dequantized()"]);
        assert_eq!(floats_of(&stored.unscaled()).len(), 32);
        assert_mentions(&dequantized(folder.path()).tensor(codes).unwrap_err(), &[codes, scales]);
        assert_mentions(&dequantized(folder.path()).tensors().unwrap_err(), &[codes, scales]);
    }
}

#[test]
fn narrow_values_with_no_scale_of_their_own_are_plain() {
    let model = model_of(&[
        ("a.weight", DType::F8_E4M3, &[4, 8]),
        ("a.bias", DType::F8_E4M3, &[4]),
        ("a.norm.scale", DType::F8_E4M3, &[4]),
        ("attention.mask", DType::U8, &[4, 4]),
        ("attention.scale", DType::F32, &[]),
        ("clip.text_projection", DType::F8_E4M3, &[4, 8]),
        ("clip.logit_scale", DType::F32, &[]),
        ("image", DType::U8, &[4, 4]),
        ("scale", DType::F32, &[]),
    ]);
    let folder = model.write();
    for view in [Checkpoint::open(folder.path()).unwrap(), dequantized(folder.path())] {
        assert_eq!(view.tensors().unwrap().len(), model.parts.len());
        model.parts.keys().for_each(|name| drop(floats_of(&view.tensor(name).unwrap())));
    }
}

#[test]
fn a_lone_shard_does_not_pass_its_codes_for_weights() {
    let folder =
        model_of(&[("a.weight", DType::F8_E4M3, &[4, 8]), ("norm.weight", DType::BF16, &[4])]).write();
    let shard = folder.path().join("model-00001-of-00002.safetensors");
    fs::rename(folder.path().join("model.safetensors"), &shard).unwrap();
    let elsewhere = tempfile::tempdir().unwrap();
    let copy = elsewhere.path().join("model.safetensors");
    convert(&Checkpoint::open(&shard).unwrap(), &copy, &WriteOptions::new()).unwrap();
    for path in [folder.path(), &shard, &copy] {
        let stored = Checkpoint::open_with(path, &OpenOptions::new().allow_missing_shards(true)).unwrap();
        assert_mentions(
            &stored.tensor("a.weight").unwrap().read_floats(0, &mut [0.0]).unwrap_err(),
            &["dequantized()"],
        );
        let model = stored.dequantized().unwrap();
        assert_mentions(&model.tensor("a.weight").unwrap_err(), &["a.weight", "shard"]);
        assert_eq!(floats_of(&model.tensor("norm.weight").unwrap()).len(), 4);
    }
}

#[test]
fn the_first_of_a_thousand_patterns_decides() {
    let case = corpus().join("ct-int4-group");
    let weight = first_weight(&case);
    let module = module_of(&weight).replace('.', r"\.");
    let mut model = Model::of("ct-int4-group");
    let groups = &mut model.config["quantization_config"]["config_groups"];
    let mut others: Vec<_> =
        (100..1100).map(|layer| format!(r"re:.*layers\.({layer}|x{layer})\..*")).collect();
    // It matches too, but sorts after the right one.
    others.push("re:[a-z].*".to_owned());
    groups["group_1"] = groups["group_0"].clone();
    groups["group_1"]["weights"]["num_bits"] = json!(8);
    groups["group_1"]["targets"] = json!(others);
    groups["group_0"]["targets"] = json!([format!("re:(nothing|{module})$")]);
    let floats = floats_of(&dequantized(model.write().path()).tensor(&weight).unwrap());
    assert!(is_expected(&case, &weight, &floats));
}
