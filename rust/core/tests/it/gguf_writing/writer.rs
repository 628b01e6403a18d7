//! The file format. `write::tests` kills the writer at each step.

use std::fs;

use tensormap::{Checkpoint, CheckpointWriter, DType, ErrorKind, Metadata, Value, WriteOptions};

use super::{case, converted, summary_of_tensors};
use crate::support::{assert_mentions, fixtures, folders_in, sound_checkpoint_in};

fn contains(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}

fn without_split_keys(checkpoint: &Checkpoint) -> String {
    let pairs = checkpoint.metadata().unwrap().iter().filter(|(key, _)| !key.starts_with("split."));
    // As text, NaN equals itself.
    format!("{:?}", pairs.map(|(key, value)| (key.clone(), value.clone())).collect::<Metadata>())
}

#[test]
fn gguf_to_gguf_keeps_every_key_and_tensor_whole_or_split() {
    let sources: Vec<_> =
        folders_in(&fixtures().join("gguf")).iter().filter_map(|case| sound_checkpoint_in(case)).collect();
    assert!(sources.len() > 8);
    for path in sources {
        let source = Checkpoint::open(&path).unwrap();
        for options in [WriteOptions::new(), WriteOptions::new().shard_size_in_bytes(100)] {
            let (_folder, copy) = converted(&path, "copy.gguf", &options).unwrap();
            assert_eq!(without_split_keys(&copy), without_split_keys(&source), "{path:?}");
            assert_eq!(summary_of_tensors(&copy), summary_of_tensors(&source), "{path:?}");
            for info in source.tensors().unwrap() {
                assert_eq!(copy.info(info.name()).unwrap().shape(), info.shape());
            }
        }
    }
}

#[test]
fn numbers_keep_their_types_or_get_those_that_llama_cpp_reads() {
    let options = WriteOptions::new()
        .metadata("llama.rope.freq_base", Value::Float(0.1))
        .metadata("own.ratio", Value::Float(0.1))
        .metadata("own.count", Value::Integer(7))
        .metadata("own.negative", Value::Integer(-7))
        .metadata("own.list", Value::Array(vec![Value::Integer(1)].into()))
        .metadata("own.map", Value::Map([("a".into(), Value::Null)].into()));
    let (_folder, copy) = converted(&case("recipes.gguf"), "copy.gguf", &options).unwrap();
    let bytes = fs::read(copy.path()).unwrap();
    let kinds: [(&str, &[u32]); 9] = [
        ("test.i8", &[1]),
        ("test.u16", &[2]),
        ("test.i64", &[11]),
        ("test.f64", &[12]),
        ("llama.rope.freq_base", &[6]),
        ("own.ratio", &[12]),
        ("own.count", &[4, 7]),
        ("own.negative", &[5]),
        ("own.list", &[9, 5]),
    ];
    for (key, words) in kinds {
        assert!(contains(&bytes, &[key.as_bytes(), bytemuck::cast_slice(words)].concat()), "{key}");
    }
    assert_eq!(copy.metadata().unwrap()["own.map"], Value::String(r#"{"a":null}"#.into()));
}

#[test]
fn a_writer_gives_the_parts_that_a_conversion_gives() {
    let source = Checkpoint::open(case("recipes.gguf")).unwrap();
    let options = WriteOptions::new().shard_size_in_bytes(30_000).alignment_in_bytes(8192);
    let folder = tempfile::tempdir().unwrap();
    let mut writer = CheckpointWriter::create(folder.path().join("m.gguf"), &options).unwrap();
    for info in source.tensors_in_file_order().unwrap() {
        writer.write_tensor(info.name(), &source.tensor(info.name()).unwrap()).unwrap();
    }
    let written = Checkpoint::open(writer.commit().unwrap()).unwrap();
    assert!(written.path().ends_with("m-00001-of-00003.gguf"), "{written:?}");
    assert_eq!(summary_of_tensors(&written), summary_of_tensors(&source));

    let (_folder, copy) = converted(source.path(), "m.gguf", &options.drop_metadata(true)).unwrap();
    for (written, copied) in written.shards().into_iter().zip(copy.shards()) {
        assert!(fs::read(written).unwrap() == fs::read(copied).unwrap());
    }
}

#[test]
fn what_ggml_cannot_read_is_refused_and_the_writer_goes_on() {
    let folder = tempfile::tempdir().unwrap();
    let mut writer = CheckpointWriter::create(folder.path().join("m.gguf"), &WriteOptions::new()).unwrap();
    let long_name = "n".repeat(64);
    let cases: [(&str, DType, &[u64], &str); 4] = [
        (&long_name, DType::F32, &[1], "63 bytes"),
        ("deep", DType::F32, &[1; 5], "dimensions"),
        ("mask", DType::BOOL, &[1], "BOOL"),
        ("cut", DType::Q8_0, &[2, 16], "rows"),
    ];
    for (name, dtype, shape, word) in cases {
        let error = writer.begin(name, dtype, shape).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        assert_mentions(&error, &[name, word]);
    }
    assert_mentions(
        &writer.write_floats("w", DType::Q2_K, &[256], &[0.0; 256]).unwrap_err(),
        &["Q2_K", "Q4_K"],
    );
    writer.write_floats("w", DType::F32, &[1], &[1.0]).unwrap();
    assert_eq!(Checkpoint::open(writer.commit().unwrap()).unwrap().tensors().unwrap().len(), 1);
}
