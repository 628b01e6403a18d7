//! Which checkpoint of a folder opens, and what is said when none does.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;
use tensormap::{Checkpoint, Error, ErrorKind};

use crate::support::*;

/// Content decides the format, so one file serves under every name.
fn folder_of(names: &[&str]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    names.iter().for_each(|name| add(folder.path(), name));
    folder
}

fn add(folder: &Path, name: &str) {
    fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
    fs::write(folder.join(name), safetensors_of("U8", &[1], &[7])).unwrap();
}

fn chosen(folder: &Path) -> Result<String, Error> {
    Ok(Checkpoint::open(folder)?.path().file_name().unwrap().to_str().unwrap().to_owned())
}

#[test]
fn a_config_that_names_no_file_is_refused_or_ignored_as_transformers_would() {
    let folder = folder_of(&["model.safetensors", "tuned.safetensors", "sub/x.safetensors"]);
    let with_config = |text: &str| {
        fs::write(folder.path().join("config.json"), text).unwrap();
        chosen(folder.path())
    };
    for text in [r#"{"transformers_weights": null}"#, r#"{"inner": {"transformers_weights": "x"}}"#, "{ cut"]
    {
        assert_eq!(with_config(text).unwrap(), "model.safetensors", "{text}");
    }
    assert_eq!(
        with_config(r#"{"transformers\u005fweights": "./tuned.safetensors"}"#).unwrap(),
        "tuned.safetensors"
    );
    let absolute = serde_json::to_string(&folder.path().join("tuned.safetensors")).unwrap();
    for value in [&*absolute, r#""""#, r#""sub""#, r#""sub/../tuned.safetensors""#, "7", r#""tuned"#] {
        let error = with_config(&format!(r#"{{"transformers_weights": {value}}}"#)).unwrap_err();
        assert_mentions(&error, &["config.json"]);
    }
    // The config stays that of the weights that it names, wherever they lie.
    with_config(r#"{"transformers_weights": "sub/x.safetensors"}"#).unwrap();
    assert!(Checkpoint::open(folder.path()).unwrap().config().unwrap().is_some());
}

/// A rank's file with a scalar, and with `values` as the slice of `t` at `offset`.
fn add_rank(folder: &Path, rank: u32, offset: u64, values: &[u8]) -> PathBuf {
    let offsets = json!({"t": {"saved_offsets": [offset]}, "step": {"saved_offsets": []}});
    let header = json!({
        "__metadata__": {"DCP_SHARDING_INFO": offsets.to_string()},
        "step": {"dtype": "U8", "shape": [], "data_offsets": [0, 1]},
        "t": {"dtype": "U8", "shape": [values.len()], "data_offsets": [1, 1 + values.len()]},
    });
    let path = folder.join(format!("shard-{rank:05}-model-00001-of-00001.safetensors"));
    fs::write(&path, safetensors_with_header(&header.to_string(), &[&[9], values].concat())).unwrap();
    path
}

#[test]
fn a_lone_rank_gives_its_scalars_and_no_slice() {
    let folder = tempfile::tempdir().unwrap();
    let file = add_rank(folder.path(), 1, 0, &[1, 2]);
    for path in [folder.path(), &file] {
        let checkpoint = Checkpoint::open(path).unwrap();
        assert_eq!(bytes_of(&checkpoint.tensor("step").unwrap()), [9]);
        let read = checkpoint.tensor("t").and_then(|slice| slice.read_bytes(0, &mut [0; 2]));
        assert_mentions(&read.unwrap_err(), &["'t'", "all ranks"]);
    }
}

#[test]
fn a_conversion_that_copied_the_record_of_whole_tensors_opens() {
    let folder = tempfile::tempdir().unwrap();
    // The record has `a` and `b`, and the file has `stored` in that order.
    let open = |name: &str, stored: [&str; 2], offset: u64, padding: usize| {
        let record = json!({"a": {"saved_offsets": [0]}, "b": {"saved_offsets": [offset]}});
        let metadata = json!({"DCP_SHARDING_INFO": record.to_string()});
        let [first, second] = [0, 1].map(|place| {
            let tensor = json!({"dtype": "U8", "shape": [1], "data_offsets": [place, place + 1]});
            format!(r#""{}":{tensor}"#, stored[place])
        });
        let header = format!(r#"{{"__metadata__":{metadata},{first},{second}}}{:padding$}"#, "");
        fs::write(folder.path().join(name), safetensors_with_header(&header, &[1, 2])).unwrap();
        Checkpoint::open(folder.path().join(name))
            .map(|checkpoint| bytes_of(&checkpoint.tensor("a").unwrap()))
    };
    assert_eq!(open("reordered.safetensors", ["b", "a"], 0, 0).unwrap(), [2]);
    assert_eq!(open("renamed.safetensors", ["a", "c"], 0, 0).unwrap(), [1]);
    assert_eq!(open("model.safetensors", ["a", "c"], 0, 0).unwrap(), [1]);
    assert_eq!(open("padded.safetensors", ["a", "b"], 0, 64).unwrap(), [1]);

    for refused in [
        open("as-pytorch-writes.safetensors", ["a", "b"], 0, 0),
        open("of-a-later-rank.safetensors", ["b", "a"], 4, 64),
        open("shard-00001-model-00001-of-00001.safetensors", ["b", "a"], 0, 64),
    ] {
        assert_mentions(&refused.unwrap_err(), &["all ranks", "model.safetensors"]);
    }
}

#[test]
fn slices_are_joined_only_if_they_fit() {
    let folder = tempfile::tempdir().unwrap();
    add_rank(folder.path(), 1, 0, &[1, 2]);
    let joined = |offset, values: &[u8]| {
        add_rank(folder.path(), 2, offset, values);
        Checkpoint::open(folder.path()).map(|checkpoint| bytes_of(&checkpoint.tensor("t").unwrap()))
    };
    assert_eq!(joined(2, &[3]).unwrap(), [1, 2, 3]);
    assert_eq!(joined(0, &[1, 2]).unwrap(), [1, 2]);
    assert_mentions(&joined(0, &[1, 5]).unwrap_err(), &["'t'", "different slices"]);
    assert_mentions(&joined(1, &[2, 3]).unwrap_err(), &["'t'", "overlaps"]);
    assert_mentions(&joined(3, &[4]).unwrap_err(), &["'t'", "gap"]);
    assert_mentions(&joined(u64::MAX, &[4]).unwrap_err(), &["'t'", "overflows"]);
}

#[test]
fn the_first_of_each_list_beats_the_others() {
    for names in [
        &["model.safetensors", "adapter_model.safetensors", "pytorch_model.bin", "model.keras"][..],
        &["adapter_model.safetensors", "adapter_model.bin", "pytorch_model.bin", "other.safetensors"],
        &["pytorch_lora_weights.safetensors", "pytorch_lora_weights.bin", "other.safetensors"],
        &["pytorch_model.bin", "tf_model.h5", "model.fp16.safetensors", "model.onnx"],
        &["pytorch_model.safetensors", "pytorch_model.bin", "tf_model.h5"],
        &["tf_model.h5", "model.onnx"],
        &["voice.safetensors", "voice.pt", "voice.ckpt"],
        &["model.weights.h5", "model.keras"],
        &["other.onnx", "a.keras", "b.keras"],
        &["model.keras", "optimizer.pt"],
        &["model.pt", "class_weights.json", "model.weights.json"],
    ] {
        assert_eq!(chosen(folder_of(names).path()).unwrap(), names[0]);
    }
}

#[test]
fn what_no_library_settles_is_a_tie() {
    for names in [
        ["adapter_model.safetensors", "pytorch_lora_weights.safetensors"],
        ["a.safetensors", "b.pt"],
        ["a.fp16.safetensors", "a.pt"],
        ["a.keras", "b.keras"],
    ] {
        let error = chosen(folder_of(&names).path()).unwrap_err();
        assert_eq!((error.kind(), error.paths().len()), (ErrorKind::Ambiguous, 2), "{error}");
    }
}

#[test]
fn a_keras_index_stands_for_its_shards() {
    let folder = tempfile::tempdir().unwrap();
    let index = folder.path().join("model.weights.json");
    copy_folder(&fixtures().join("field/keras-shards"), folder.path());
    let count = |path: &Path| Checkpoint::open(path).unwrap().tensors().unwrap().len();
    assert_eq!(count(&index), 6);

    // Keras writes a bare name for a group that lies in one shard.
    let text = r#"{"weight_map": {"/layers/dense/vars": "model_00000.weights.h5",
        "/layers/dense_1/vars": ["model_00001.weights.h5", "model_00002.weights.h5"]}}"#;
    fs::write(&index, text).unwrap();
    assert_eq!(count(folder.path()), 6);

    for (text, word) in [(&text[..40], "truncated"), (&text.replace("model_00002", "../x"), "outside")] {
        fs::write(&index, text).unwrap();
        let error = chosen(folder.path()).unwrap_err();
        assert_eq!((error.kind(), error.file()), (ErrorKind::Malformed, Some(&*index)));
        assert_mentions(&error, &[word]);
    }
}

#[test]
fn a_keras_index_with_no_shards_yields_to_any_other_checkpoint() {
    let folder = tempfile::tempdir().unwrap();
    let index = fixtures().join("field/keras-shards/model.weights.json");
    fs::copy(index, folder.path().join("model.weights.json")).unwrap();
    assert_eq!(chosen(folder.path()).unwrap_err().paths().len(), 3);
    add(folder.path(), "other.onnx");
    assert_eq!(chosen(folder.path()).unwrap(), "other.onnx");
}

#[test]
fn a_checkpoint_is_found_at_any_depth() {
    let deep = "d/".repeat(40);
    let folder = folder_of(&[&format!("{deep}model.gguf"), "a/notes.txt"]);
    #[cfg(unix)]
    for name in ["loop", "another"] {
        std::os::unix::fs::symlink(".", folder.path().join("a").join(name)).unwrap();
    }
    assert_eq!(chosen(folder.path()).unwrap_err().paths(), [folder.path().join(deep)]);
}

#[test]
fn a_message_names_only_the_first_of_many_choices() {
    let names: Vec<_> = (0..500).map(|number| format!("epoch{number}.safetensors")).collect();
    let error = chosen(folder_of(&names.iter().map(String::as_str).collect::<Vec<_>>()).path()).unwrap_err();
    assert_eq!(error.paths().len(), 500);
    assert!(error.to_string().len() < 3000, "{error}");
}
