//! Conversions, judged by the answers that each format's own library gave for the fixtures.

mod folders;

use std::fs;
use std::path::PathBuf;

use tensormap::{
    Checkpoint, CheckpointWriter, DType, Error, ErrorKind, Metadata, Value, WriteOptions, convert,
};

use crate::support::{
    assert_mentions, bytes_of, copy_folder, fixtures, floats_of, format_cases, read_json, sha256,
};

fn zt_fixture(case: &str) -> PathBuf {
    fixtures().join("zt").join(case).join("model.zt")
}

#[test]
fn every_fixture_converts_or_is_refused_with_the_option_to_use() {
    let (folder, mut compared) = (tempfile::tempdir().unwrap(), 0);
    let cases = format_cases(&fixtures()).into_iter();
    for path in cases.filter(|case| case.join("case.json").exists()) {
        let case = read_json(&path.join("case.json"));
        let Ok(source) = Checkpoint::open(path.join(case["open"].as_str().unwrap())) else { continue };
        let Some(answers) = case["tensors"].as_object() else { continue };
        for (name, cast) in [("m.zt", false), ("m.safetensors", false), ("m.safetensors", true)] {
            let options = WriteOptions::new().overwrite(true);
            let options = if cast { options.cast(DType::F32) } else { options };
            let copy = match convert(&source, folder.path().join(name), &options) {
                Ok(copy) => Checkpoint::open(copy).unwrap(),
                Err(error) => {
                    assert!(
                        error.kind() == ErrorKind::Unsupported && error.to_string().contains("(--"),
                        "{path:?}: {error}"
                    );
                    continue;
                }
            };
            assert_eq!(copy.tensors().unwrap().len(), answers.len(), "{path:?}");
            // A pickle that is one array lists it as the value `value` and as the tensor `tensor`.
            let holds_tensors = |key: &String| {
                let root = if key == "value" { "tensor" } else { key };
                answers.keys().any(|name| format!("{name}.").starts_with(&format!("{root}.")))
            };
            // A copy of a distributed save has whole tensors, and must not say where slices lie.
            let is_copied = |key: &&String| !holds_tensors(key) && *key != "DCP_SHARDING_INFO";
            for key in source.metadata().unwrap().keys().filter(is_copied) {
                assert!(copy.metadata().unwrap().contains_key(key), "{path:?} {key}");
            }
            for (name, answer) in answers {
                let tensor = copy.tensor(name).unwrap();
                let is_cast = answer["dtype"] != tensor.dtype().name();
                assert!(!is_cast || cast && tensor.dtype() == DType::F32, "{path:?} {name}");
                assert_eq!(answer["shape"], serde_json::json!(tensor.shape()), "{path:?} {name}");
                if let Some(expected) = answer[if is_cast { "f32_sha256" } else { "sha256" }].as_str() {
                    assert_eq!(sha256(&bytes_of(&tensor)), expected, "{path:?} {name}");
                    compared += 1;
                }
            }
        }
    }
    assert!(compared > 1000, "only {compared} tensors were compared");
}

#[test]
fn canonical_files_equal_ztensors_byte_for_byte() {
    let folder = tempfile::tempdir().unwrap();
    for (case, alignment) in [("canonical", 65536), ("gguf-blocks", 4096)] {
        let source = Checkpoint::open(zt_fixture(case)).unwrap();
        let options = WriteOptions::new().overwrite(true);
        let packed = convert(
            &source,
            folder.path().join("packed.zt"),
            &options.clone().compress(true).shard_size_in_bytes(100),
        );
        let copy = convert(
            &Checkpoint::open(packed.unwrap()).unwrap(),
            folder.path().join("copy.zt"),
            &options.alignment_in_bytes(alignment),
        );
        assert!(fs::read(copy.unwrap()).unwrap() == fs::read(zt_fixture(case)).unwrap(), "{case}");
    }
}

/// The digests are those of the ztensor crate's `Manifest::content_digest`.
#[test]
fn content_digests_equal_ztensors_in_any_format() {
    for (case, expected) in [
        ("attributes", "69a5fca9bc19d58aa9b034fc3e6885869eb7cfd8f5cac0115dc5fc0e5c6f07fe"),
        ("canonical", "6473e9166ef93fd2b3751e50c8de704d8048b8a4f3b98c8ac5552489b381bf9c"),
        ("dtypes", "43646c5a6dfb4a25f7709533bce377adf570309ab4775bb832122f34e9f2ffe5"),
        ("gguf-blocks", "9a335c9807bcf52be5ce52fe6216ce624d95871535dea6a1addd4a687a8a8da5"),
        ("sharded", "be8554d3745fc7dc98187fc5a20ca628d2d4dbdb9d708f9b0faa6db2ec1b942b"),
        ("sparse-csr", "c0f0de7f017b471ae152c27e1641b2058efdfa212a7af362cd0101c74d750fd9"),
        ("zstd", "af53a8b8ea09eb799cba79e7ae686f5b16a704ad50f0a23632bd81091eba881c"),
    ] {
        let source = Checkpoint::open(zt_fixture(case)).unwrap();
        assert_eq!(source.content_digest().unwrap(), format!("sha256:{expected}"), "{case}");
        if ["canonical", "sharded", "zstd"].contains(&case) {
            let folder = tempfile::tempdir().unwrap();
            let copy = convert(&source, folder.path().join("m.safetensors"), &WriteOptions::new()).unwrap();
            assert_eq!(
                Checkpoint::open(copy).unwrap().content_digest().unwrap(),
                format!("sha256:{expected}"),
                "{case}"
            );
        }
    }
}

#[test]
fn converting_onto_itself_keeps_live_mappings() {
    for name in ["model.safetensors", "model.zt"] {
        let folder = tempfile::tempdir().unwrap();
        let (path, options) = (folder.path().join(name), WriteOptions::new().overwrite(true));
        let mut writer = CheckpointWriter::create(&path, &options.clone().shard_size_in_bytes(8)).unwrap();
        for (name, value) in [("a", 1.5), ("b", 2.5), ("c", 3.5)] {
            writer.begin(name, DType::F32, &[2]).unwrap();
            writer.append_floats(&[value; 2]).unwrap();
        }
        let source = Checkpoint::open(writer.commit().unwrap()).unwrap();
        let mapped = source.tensor("b").unwrap().map().unwrap();
        for shard_size in [4, 100] {
            let options = options.clone().cast(DType::BF16).shard_size_in_bytes(shard_size);
            convert(&Checkpoint::open(folder.path()).unwrap(), &path, &options).unwrap();
            assert_eq!(
                bytes_of(&Checkpoint::open(folder.path()).unwrap().tensor("b").unwrap()),
                [0x20, 0x40, 0x20, 0x40]
            );
        }
        // SAFETY: the file was replaced by a rename, and never changed.
        assert_eq!(unsafe { mapped.as_slice() }[..4], 2.5f32.to_le_bytes());
        assert_eq!(floats_of(&source.tensor("c").unwrap()), [3.5; 2]);
        // On Windows the old files stay, under hidden names, until now.
        drop(mapped);
        source.close();
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}

#[test]
fn replacing_a_zt_root_keeps_a_model_that_it_borrowed_from() {
    let folder = tempfile::tempdir().unwrap();
    copy_folder(&fixtures().join("zt/sharded"), folder.path());
    let path = folder.path().join("model.zt");
    convert(&Checkpoint::open(&path).unwrap(), &path, &WriteOptions::new().overwrite(true)).unwrap();
    assert!(!folder.path().join("model-00001-of-00002.zt").exists());
    assert!(folder.path().join("model-00002-of-00002.zt").exists());
}

#[cfg(feature = "hdf5")]
#[test]
fn metadata_and_attributes_are_carried_unless_dropped() {
    let (folder, source) =
        (tempfile::tempdir().unwrap(), Checkpoint::open(fixtures().join("hdf5/keras-latest")).unwrap());
    let list = Value::Array(vec![Value::Float(1.0), Value::Null, Value::String("\"".into())].into());
    let options = WriteOptions::new().metadata("list", list.clone()).overwrite(true);
    let copy =
        Checkpoint::open(convert(&source, folder.path().join("m.safetensors"), &options).unwrap()).unwrap();
    assert_eq!(copy.metadata().unwrap()["list"], Value::String(r#"[1.0,null,"\""]"#.into()));
    let names: Vec<_> = source.tensors().unwrap().iter().map(|info| info.name()).collect();
    let name = names.iter().find(|name| !source.tensor(name).unwrap().attributes().is_empty()).unwrap();
    assert!(copy.metadata().unwrap().contains_key(&format!("{name}.attributes")));

    let bare = convert(&source, folder.path().join("m.zt"), &options.drop_metadata(true)).unwrap();
    let bare = Checkpoint::open(bare).unwrap();
    assert_eq!(*bare.metadata().unwrap(), [("list".into(), list)].into());
    assert!(bare.tensor(name).unwrap().attributes().is_empty());
}

#[test]
fn a_filter_chooses_tensors_and_progress_can_stop_a_conversion() {
    let (folder, source) = (tempfile::tempdir().unwrap(), Checkpoint::open(zt_fixture("canonical")).unwrap());
    let (path, first) = (folder.path().join("m.zt"), source.tensors().unwrap()[0].name().to_owned());
    assert_mentions(
        &convert(&source, &path, &WriteOptions::new().filter(|_| false)).unwrap_err(),
        &["keeps none"],
    );
    let stop = |done, total| if done == total { Err(Error::new(ErrorKind::Io, "stopped")) } else { Ok(()) };
    assert_mentions(&convert(&source, &path, &WriteOptions::new().progress(stop)).unwrap_err(), &["stopped"]);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    let copy =
        convert(&source, &path, &WriteOptions::new().filter(move |name| name == first).filter(|_| true))
            .unwrap();
    assert_eq!(Checkpoint::open(copy).unwrap().tensors().unwrap().len(), 1);
}

#[test]
fn a_view_of_a_sparse_tensor_is_written_dense() {
    let (folder, source) =
        (tempfile::tempdir().unwrap(), Checkpoint::open(zt_fixture("sparse-csr")).unwrap());
    let tensors = source.tensors().unwrap().into_iter().map(|info| source.tensor(info.name()).unwrap());
    let sparse = tensors.into_iter().find(|tensor| !tensor.parts().unwrap().is_empty()).unwrap();
    let view = sparse.narrow(1, 1, sparse.shape()[1] - 1).unwrap();
    let mut writer = CheckpointWriter::create(folder.path().join("m.zt"), &WriteOptions::new()).unwrap();
    writer.write_tensor("view", &view).unwrap();
    let copy = Checkpoint::open(writer.commit().unwrap()).unwrap().tensor("view").unwrap();
    assert!(copy.parts().unwrap().is_empty() && bytes_of(&copy) == bytes_of(&view));
}

#[test]
fn a_numpy_array_that_is_a_tensor_is_not_copied_as_metadata_too() {
    let folder = tempfile::tempdir().unwrap();
    let source = Checkpoint::open(fixtures().join("field/nested-numpy-arrays")).unwrap();
    let copy = Checkpoint::open(convert(&source, folder.path().join("m.zt"), &WriteOptions::new()).unwrap());
    let list = |items: Vec<Value>| Value::Array(items.into());
    let note = list(vec![Value::Null, Value::String("a note".into())]);
    let expected = Metadata::from([
        ("layouts".into(), list(vec![Value::Null, Value::Null, note])),
        ("params".into(), Value::Map(Metadata::from([("depth".into(), Value::Integer(2))]))),
        ("scalar".into(), Value::Float(0.5)),
    ]);
    assert_eq!(copy.unwrap().metadata().unwrap(), &expected);
}
