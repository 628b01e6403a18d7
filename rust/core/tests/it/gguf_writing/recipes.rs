//! The encoders and the recipes, beside `llama-quantize`.

use tensormap::{Checkpoint, CheckpointWriter, DType, ErrorKind, Value, WriteOptions};

use super::{case, converted, summary_of_tensors};
use crate::support::{assert_mentions, bytes_of, floats_of, read_json};

fn quantize(recipe: &str) -> WriteOptions {
    WriteOptions::new().quantize(recipe)
}

#[test]
fn each_recipe_gives_the_types_and_the_bytes_of_llama_quantize() {
    let expected = read_json(&case("recipes.json"));
    assert_eq!(expected.as_object().unwrap().len(), 8);
    for (recipe, expected) in expected.as_object().unwrap() {
        let (_folder, result) = converted(&case("recipes.gguf"), "m.gguf", &quantize(recipe)).unwrap();
        assert_eq!(summary_of_tensors(&result), expected["tensors"], "{recipe}");
        let file_type = Value::Integer(expected["file_type"].as_i64().unwrap().into());
        assert_eq!(result.metadata().unwrap()["general.file_type"], file_type);
    }
}

#[test]
fn a_tensor_in_a_type_as_small_stays_as_it_is() {
    let (_folder, first) = converted(&case("recipes.gguf"), "m.gguf", &quantize("q4_0")).unwrap();
    for recipe in ["q4_k_s", "Q8_0"] {
        let (_folder, second) = converted(first.path(), "m.gguf", &quantize(recipe)).unwrap();
        assert_eq!(summary_of_tensors(&second), summary_of_tensors(&first));
        assert_eq!(second.metadata().unwrap(), first.metadata().unwrap());
    }
    let (_folder, large) = converted(&case("recipes.gguf"), "m.gguf", &quantize("q8_0")).unwrap();
    let (_folder, small) = converted(large.path(), "m.gguf", &quantize("q4_0")).unwrap();
    assert_eq!(small.info("token_embd.weight").unwrap().dtype(), DType::Q4_0);
}

#[test]
fn without_a_config_names_are_kept_and_each_matrix_gets_the_base_type() {
    let folder = tempfile::tempdir().unwrap();
    let tensors: [(&str, &[u64], DType); 6] = [
        ("lm_head.weight", &[2, 256], DType::Q4_K),
        ("stack", &[2, 2, 256], DType::Q4_K),
        ("narrow", &[2, 96], DType::Q5_0),
        ("ragged", &[2, 7], DType::BF16),
        ("vector", &[256], DType::BF16),
        ("exempt", &[2, 256], DType::BF16),
    ];
    let mut writer =
        CheckpointWriter::create(folder.path().join("m.safetensors"), &WriteOptions::new()).unwrap();
    for (name, shape, _) in tensors {
        writer
            .write_floats(name, DType::BF16, shape, &vec![0.5; shape.iter().product::<u64>() as usize])
            .unwrap();
    }
    writer.write_bytes("ids", DType::I8, &[2, 256], &[1; 512]).unwrap();
    let source = writer.commit().unwrap();
    let options = quantize("q4_k_m").keep_dtype(|name| name == "exempt");
    for target in ["m.gguf", "m.zt"].into_iter().filter(|name| cfg!(feature = "zt") || *name != "m.zt") {
        let (_folder, result) = converted(&source, target, &options).unwrap();
        for (name, shape, dtype) in tensors {
            let tensor = result.tensor(name).unwrap();
            assert_eq!((tensor.dtype(), tensor.shape()), (dtype, shape), "{name}");
            assert!(floats_of(&tensor).iter().all(|value| (value - 0.5).abs() < 1e-3));
        }
        assert_eq!(result.info("ids").unwrap().dtype(), DType::I8);
    }
    for (target, options, word) in [
        ("m.safetensors", quantize("q8_0"), ".gguf"),
        ("folder", quantize("q8_0"), ".gguf"),
        ("m.gguf", quantize("q3_k_m"), "q4_k_m"),
        ("m.gguf", quantize("q8_0").cast(DType::F16), "--cast"),
    ] {
        let error = converted(&source, target, &options).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument);
        assert_mentions(&error, &[word]);
    }
}

#[test]
fn floats_give_the_same_blocks_in_pieces_of_any_size_and_over_several_batches() {
    let source = Checkpoint::open(case("recipes.gguf")).unwrap();
    let rows = floats_of(&source.tensor("token_embd.weight").unwrap());
    let (_folder, reference) = converted(source.path(), "m.gguf", &quantize("q8_0")).unwrap();
    let blocks = bytes_of(&reference.tensor("token_embd.weight").unwrap());

    let folder = tempfile::tempdir().unwrap();
    let mut writer = CheckpointWriter::create(folder.path().join("m.gguf"), &WriteOptions::new()).unwrap();
    writer.begin("w", DType::Q8_0, &[600, rows.len() as u64]).unwrap();
    for piece in rows.repeat(600).chunks(100_003) {
        writer.append_floats(piece).unwrap();
    }
    let written = Checkpoint::open(writer.commit().unwrap()).unwrap();
    assert!(bytes_of(&written.tensor("w").unwrap()) == blocks.repeat(600));
}

#[test]
fn a_value_that_no_block_can_hold_is_an_error_that_names_the_tensor() {
    let folder = tempfile::tempdir().unwrap();
    for dtype in [DType::Q8_0, DType::Q4_0, DType::Q5_0, DType::Q5_1, DType::Q4_K, DType::Q5_K, DType::Q6_K] {
        for (value, word) in [(f32::NAN, "NaN"), (f32::NEG_INFINITY, "infinity"), (1e20, "too large")] {
            let mut values = [1.0; 256];
            values[200] = value;
            let mut writer =
                CheckpointWriter::create(folder.path().join("m.gguf"), &WriteOptions::new()).unwrap();
            assert_mentions(
                &writer.write_floats("culprit", dtype, &[1, 256], &values).unwrap_err(),
                &["culprit", word],
            );
            assert_eq!(writer.commit().unwrap_err().kind(), ErrorKind::Closed);
        }
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}
