//! What cannot be read exactly is refused, and never comes back as codes.

use serde_json::json;
use tensormap::{Error, ErrorKind, OpenOptions};

use super::*;

/// Both the listing and the lookup fail, and the stored view opens.
#[track_caller]
pub(super) fn refusal(folder: &Path, case: &str, kind: ErrorKind) -> Error {
    Checkpoint::open(folder).unwrap().tensors().unwrap();
    let error = dequantized(folder).tensor(&first_weight(&corpus().join(case))).unwrap_err();
    assert_eq!(error.kind(), kind, "{case}: {error}");
    assert_eq!(dequantized(folder).tensors().unwrap_err().kind(), kind);
    error
}

pub(super) fn with_setting(case: &str, path: &str, value: Value) -> TempDir {
    let mut model = Model::of(case);
    *path.split('/').fold(&mut model.config, |settings, key| &mut settings[key]) = value;
    model.write()
}

#[test]
fn an_unknown_variant_is_named() {
    let group = "quantization_config/config_groups/group_0";
    let variants = [
        ("gptq-4", "quantization_config/checkpoint_format".into(), json!("marlin"), "marlin"),
        ("gptq-4", "quantization_config/pack_dtype".into(), json!("int16"), "int16"),
        ("gptq-4", "quantization_config/bits".into(), json!(5), "'5'"),
        ("awq-gemm", "quantization_config/version".into(), json!("gemv"), "gemv"),
        ("awq-gemm", "quantization_config/zero_point".into(), json!(false), "zero_point"),
        ("mlx-affine-4", "quantization/mode".into(), json!("mxint4"), "mxint4"),
        ("modelopt-nvfp4", "quantization_config/quant_algo".into(), json!("NVFP4_AWQ"), "NVFP4_AWQ"),
        ("ct-int4-group", format!("{group}/format"), json!("marlin-24"), "marlin-24"),
        ("ct-int4-group", format!("{group}/weights/strategy"), json!("token"), "token"),
        (
            "ct-int4-group",
            "quantization_config/sparsity_config/format".into(),
            json!("sparse-bitmask"),
            "sparse-bitmask",
        ),
        ("ct-int4-group", "quantization_config/transform_config/u".into(), json!({}), "transform_config"),
        ("modelopt-nvfp4", "quantization_config/quant_method".into(), json!("fp8"), "weight_scale"),
    ];
    for (case, path, value, word) in variants {
        assert_mentions(
            &refusal(with_setting(case, &path, value).path(), case, ErrorKind::Unsupported),
            &[word],
        );
    }
}

#[test]
fn a_setting_of_the_wrong_type_is_named() {
    for value in [json!([128]), json!([0, 128]), json!("128"), json!([1e30, -1])] {
        let folder = with_setting("fp8-block", "quantization_config/weight_block_size", value);
        assert_mentions(
            &refusal(folder.path(), "fp8-block", ErrorKind::Malformed),
            &["config.json", "weight_block_size"],
        );
    }
}

#[test]
fn without_any_one_part_a_weight_is_refused_or_unchanged() {
    for case in &editable_cases() {
        let name = first_weight(case);
        let whole = dequantized(case);
        let parts = whole.info(&name).unwrap().quantization().unwrap().parts();
        // Nothing else shows that AWQ has scaled a layer's inputs.
        for (_, part) in parts.filter(|(role, _)| *role != "input_scales") {
            let mut model = Model::of(case.file_name().unwrap().to_str().unwrap());
            model.parts.remove(part);
            if let Ok(tensor) = dequantized(model.write().path()).tensor(&name) {
                assert!(is_expected(case, &name, &floats_of(&tensor)), "{case:?} without {part}");
            }
        }
    }
}

#[test]
fn without_a_config_only_weights_with_one_reading_are_read() {
    let mut read = Vec::new();
    // Only its config says that a model's layers are inputs by outputs.
    for case in editable_cases().iter().filter(|case| !case.ends_with("bnb-conv1d")) {
        let case_name = case.file_name().unwrap().to_str().unwrap();
        let folder = Model { config: Value::Null, side_files: Vec::new(), ..Model::of(case_name) }.write();
        let model = dequantized(folder.path());
        let name = first_weight(case);
        match model.tensors() {
            Ok(_) => {
                assert!(is_expected(case, &name, &floats_of(&model.tensor(&name).unwrap())), "{case_name}");
                read.push(case_name.to_owned());
            }
            Err(error) => {
                assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");
                assert_mentions(&error, &["codes", "scale", "config.json"]);
            }
        }
    }
    for case in ["fp8-tensor", "fp8-channel", "bnb-nf4-double", "bnb-int8", "mxfp4-experts", "modelopt-nvfp4"]
    {
        assert!(read.iter().any(|name| name == case), "{case}");
    }
    assert!(
        !read.iter().any(|name| name == "fp8-block" || name.starts_with("gptq") || name.starts_with("mlx"))
    );
}

#[test]
fn a_config_as_editors_and_python_save_it_is_read() {
    let case = corpus().join("fp8-block");
    let model = Model::of("fp8-block");
    let text =
        format!("{:#}", model.config).replacen('{', "{\"limit\": [0.0, Infinity],", 1).replace('\n', "\r\n");
    let folder = model.write();
    fs::write(folder.path().join("config.json"), format!("\u{feff}{text}")).unwrap();
    let name = first_weight(&case);
    assert!(floats_of(&dequantized(folder.path()).tensor(&name).unwrap()) == expected(&case, &name));
}

#[test]
fn a_config_is_bounded_in_size_and_depth() {
    let folder = Model::of("fp8-block").write();
    let config = folder.path().join("config.json");
    fs::write(&config, "{\"a\":".repeat(100_000)).unwrap();
    assert_mentions(&refusal(folder.path(), "fp8-block", ErrorKind::Malformed), &["config.json", "limit"]);
    fs::File::create(&config).unwrap().set_len(1 << 30).unwrap();
    assert_mentions(&refusal(folder.path(), "fp8-block", ErrorKind::LimitExceeded), &["config.json"]);
}

#[test]
fn patterns_have_pythons_syntax_and_a_bounded_cost() {
    let case = "ct-int4-group";
    let with_targets =
        |targets| with_setting(case, "quantization_config/config_groups/group_0/targets", targets);
    let name = first_weight(&corpus().join(case));
    let folder = with_targets(json!([r"re:(?!lm_head)(?P<any>.*)\.\d+\.", "re:(.*.*)*(.+)+!"]));
    assert!(
        floats_of(&dequantized(folder.path()).tensor(&name).unwrap())
            == expected(&corpus().join(case), &name)
    );
    // It must match from the start.
    refusal(with_targets(json!([r"re:\d+\."])).path(), case, ErrorKind::Malformed);
    refusal(with_targets(json!([r"re:((.*)*(?=.))*\1\2!"])).path(), case, ErrorKind::LimitExceeded);
    refusal(with_targets(json!([r"re:((.{999}){999}){999}"])).path(), case, ErrorKind::Unsupported);
    let many: Vec<_> = (0..2000).map(|number| format!("re:{number}")).collect();
    refusal(with_targets(json!(many)).path(), case, ErrorKind::LimitExceeded);
}

#[test]
fn a_logical_tensor_never_hides_a_stored_one() {
    let mut model = Model::of("awq-gemm");
    let scales = model.parts[&model.name_ending(".scales")].clone();
    model.parts.insert(first_weight(&corpus().join("awq-gemm")), scales);
    assert_mentions(&refusal(model.write().path(), "awq-gemm", ErrorKind::Malformed), &["twice", "qweight"]);
}

#[test]
fn a_weight_with_a_part_in_a_missing_shard_is_left_out() {
    let model = Model::of("gptq-dynamic");
    let folder = model.write_with(&WriteOptions::new().shard_size_in_bytes(1));
    let stored = Checkpoint::open(folder.path()).unwrap();
    let count = stored.dequantized().unwrap().tensors().unwrap().len();
    let scales = model.name_ending(".scales");
    let shard = stored.info(&scales).unwrap().shard().to_owned();
    stored.close();
    fs::remove_file(shard).unwrap();

    let options = OpenOptions::new().allow_missing_shards(true);
    let partial = Checkpoint::open_with(folder.path(), &options).unwrap().dequantized().unwrap();
    let name = scales.replace(".scales", ".weight");
    assert_eq!(partial.tensors().unwrap().len(), count - 1);
    assert!(!partial.contains(&name).unwrap());
    assert_eq!(partial.tensor(&name).unwrap_err().kind(), ErrorKind::MissingFile);
}

#[test]
fn a_name_of_the_other_view_is_explained() {
    let case = corpus().join("awq-gemm");
    let name = first_weight(&case);
    assert_mentions(&Checkpoint::open(&case).unwrap().tensor(&name).unwrap_err(), &["dequantized()"]);
    assert_mentions(
        &dequantized(&case).tensor(&name.replace(".weight", ".qzeros")).unwrap_err(),
        &["parts of", &name],
    );
}

#[test]
#[cfg_attr(windows, ignore = "Windows refuses to truncate a mapped file")]
fn a_part_that_is_truncated_while_in_use_is_an_error() {
    let (folder, name, values) = enlarged("awq-gemm", &[8, 8], &[8, 8]);
    let options = OpenOptions::new().read_method(tensormap::ReadMethod::Map);
    let weight =
        Checkpoint::open_with(folder.path(), &options).unwrap().dequantized().unwrap().tensor(&name).unwrap();
    assert!(floats_of(&weight) == values);
    fs::File::options()
        .write(true)
        .open(folder.path().join("model.safetensors"))
        .unwrap()
        .set_len(5000)
        .unwrap();
    assert_mentions(
        &weight.read_floats(0, &mut vec![0.0; values.len()]).unwrap_err(),
        &["model.safetensors"],
    );
}
