//! Conversions to a folder: they bring the whole model, and never leave a mixture of two.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use tensormap::{Checkpoint, CheckpointWriter, DType, ErrorKind, Result, Value, WriteOptions, convert};

use crate::support::{assert_mentions, copy_folder, fixtures, floats_of, folders_in, read_json};

/// A folder of `files`. A name that ends as safetensors do gets a tensor for each word of its text.
fn folder_of(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        if !name.ends_with(".safetensors") {
            fs::write(path, text).unwrap();
            continue;
        }
        let mut writer = CheckpointWriter::create(path, &WriteOptions::new()).unwrap();
        for tensor in text.split(' ') {
            writer.write_bytes(tensor, DType::F32, &[1], &1f32.to_le_bytes()).unwrap();
        }
        writer.commit().unwrap();
    }
    folder
}

/// Every file below `folder`, with its bytes.
fn files_in(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap()) {
        let name = entry.file_name().into_string().unwrap();
        if entry.path().is_dir() {
            files.extend(
                files_in(&entry.path()).into_iter().map(|(below, bytes)| (format!("{name}/{below}"), bytes)),
            );
        } else {
            files.insert(name, fs::read(entry.path()).unwrap());
        }
    }
    files
}

fn names_in(folder: &Path) -> String {
    files_in(folder).into_keys().collect::<Vec<_>>().join(" ")
}

fn run(source: &Path, target: &Path, options: &WriteOptions) -> Result<PathBuf> {
    convert(&Checkpoint::open(source)?, target, options)
}

fn overwriting() -> WriteOptions {
    WriteOptions::new().overwrite(true)
}

#[track_caller]
fn assert_refused(source: &Checkpoint, target: &Path, options: &WriteOptions, words: &[&str]) {
    let before = files_in(target);
    assert_mentions(&convert(source, target, options).unwrap_err(), words);
    assert!(files_in(target) == before);
}

fn copy_of_quantized(case: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    copy_folder(&fixtures().join("quantized").join(case), folder.path());
    fs::remove_file(folder.path().join("expected.npz")).unwrap();
    fs::remove_file(folder.path().join("case.json")).unwrap();
    folder
}

#[cfg(feature = "pytorch")]
#[test]
fn published_models_keep_their_files_and_their_weights() {
    let cases = folders_in(&fixtures().join("../conversions"));
    assert!(!cases.is_empty());
    for case in cases {
        let answers = read_json(&case.join("case.json"));
        let cast = DType::all().find(|dtype| answers["cast"] == dtype.name());
        let options = cast.into_iter().fold(WriteOptions::new(), WriteOptions::cast);
        let parent = tempfile::tempdir().unwrap();
        let target = parent.path().join("new");
        let root = run(&case.join("model"), &target, &options).unwrap();
        assert_eq!(root, target.join(answers["weights"].as_str().unwrap()));

        let mut copied = files_in(&case.join("model"));
        copied.retain(|name, _| answers["copied"].as_array().unwrap().contains(&name.as_str().into()));
        let mut written = files_in(&target);
        written.remove(answers["weights"].as_str().unwrap());
        assert!(written == copied, "{case:?} has {:?}", written.keys());

        let weights_in = |checkpoint: Checkpoint| -> Vec<_> {
            let weight = |name: &str| (name.to_owned(), floats_of(&checkpoint.tensor(name).unwrap()));
            checkpoint.tensors().unwrap().iter().map(|info| weight(info.name())).collect()
        };
        let expected = weights_in(Checkpoint::open(case.join("expected.safetensors")).unwrap());
        assert_eq!(weights_in(Checkpoint::open(&target).unwrap().dequantized().unwrap()), expected);
    }
}

#[test]
fn tensors_tell_a_part_from_a_copy_where_names_cannot() {
    let source = folder_of(&[
        ("model.safetensors", "a b"),
        ("backup.safetensors", "a b"),
        ("head.safetensors", "c"),
        ("earlier/model.safetensors", "a b"),
        ("talker/config.json", "{}"),
        ("talker/model.safetensors", "d"),
    ]);
    // The second target finds the first inside the source.
    for name in ["first", "second"] {
        let target = source.path().join(name);
        run(source.path(), &target, &WriteOptions::new()).unwrap();
        assert_eq!(
            names_in(&target),
            "head.safetensors model.safetensors talker/config.json talker/model.safetensors"
        );
    }
}

#[test]
fn a_lone_file_brings_no_neighbouring_weights_and_nothing_at_all_without_a_config() {
    let source = folder_of(&[("a.safetensors", "a"), ("b.safetensors", "b"), ("notes.txt", "")]);
    let bare = source.path().join("bare");
    run(&source.path().join("a.safetensors"), &bare, &WriteOptions::new()).unwrap();
    assert_eq!(names_in(&bare), "model.safetensors");

    fs::write(source.path().join("config.json"), r#"{"_diffusers_version": "0.43.0"}"#).unwrap();
    let configured = source.path().join("configured");
    run(&source.path().join("a.safetensors"), &configured, &WriteOptions::new()).unwrap();
    assert_eq!(names_in(&configured), "config.json diffusion_pytorch_model.safetensors notes.txt");
}

#[test]
fn weights_that_the_config_names_get_the_standard_name() {
    let config = r#"{"a": 1, "transformers_weights": "weights/final.safetensors"}"#;
    let source = folder_of(&[("weights/final.safetensors", "a"), ("config.json", config), ("vocab.txt", "")]);
    let target = tempfile::tempdir().unwrap();
    run(source.path(), target.path(), &WriteOptions::new()).unwrap();
    assert_eq!(names_in(target.path()), "config.json model.safetensors vocab.txt");
    assert_eq!(fs::read_to_string(target.path().join("config.json")).unwrap(), r#"{"a": 1}"#);
}

#[test]
fn an_adapter_is_not_split_into_shards_that_peft_cannot_read() {
    let source = folder_of(&[("adapter_model.safetensors", "a b"), ("adapter_config.json", "{}")]);
    let target = tempfile::tempdir().unwrap();
    let options = WriteOptions::new().shard_size_in_bytes(1);
    assert_refused(&Checkpoint::open(source.path()).unwrap(), target.path(), &options, &["--shard-size"]);
}

#[test]
fn a_large_companion_is_copied_and_counts_as_progress() {
    const SIZE: u64 = 257 << 20;

    let source = folder_of(&[("model.safetensors", "a"), ("config.json", "{}")]);
    fs::File::create(source.path().join("tokenizer.json")).unwrap().set_len(SIZE).unwrap();
    let target = tempfile::tempdir().unwrap();
    let options = WriteOptions::new().progress(|done, total| {
        assert!(done <= total && total == SIZE + 6);
        Ok(())
    });
    run(source.path(), target.path(), &options).unwrap();
    assert_eq!(fs::metadata(target.path().join("tokenizer.json")).unwrap().len(), SIZE);
}

#[test]
fn a_failure_removes_the_folders_that_it_created() {
    let source = folder_of(&[("model.safetensors", "a")]);
    let error = run(source.path(), &source.path().join("new/Llama-3.2"), &WriteOptions::new().compress(true));
    assert_eq!(error.unwrap_err().kind(), ErrorKind::InvalidArgument);
    assert!(!source.path().join("new").exists());
}

#[test]
fn overwriting_leaves_nothing_of_the_old_model() {
    let source =
        folder_of(&[("model.safetensors", "new"), ("config.json", "{}"), ("tokenizer.model", "new")]);
    let target = folder_of(&[
        ("pytorch_model.bin", "old"),
        ("config.json", r#"{"old": 1}"#),
        ("tokenizer.json", "old"),
        ("generation_config.json", "old"),
        ("chat_template.jinja", "old"),
        ("additional_chat_templates/tools.jinja", "old"),
        ("modules.json", "old"),
        ("2_Dense/model.safetensors", "old"),
        ("projector.safetensors", "old"),
        ("notes.txt", "mine"),
    ]);
    let checkpoint = Checkpoint::open(source.path()).unwrap();
    assert_refused(&checkpoint, target.path(), &WriteOptions::new(), &["--overwrite"]);
    assert_refused(&checkpoint, target.path(), &overwriting(), &["projector.safetensors"]);
    fs::remove_file(target.path().join("projector.safetensors")).unwrap();
    convert(&checkpoint, target.path(), &overwriting()).unwrap();
    assert_eq!(names_in(target.path()), "config.json model.safetensors notes.txt tokenizer.model");
    assert!(!target.path().join("2_Dense").exists());
}

#[test]
fn weights_without_a_config_keep_the_folders_own_unless_it_would_be_untrue() {
    let sources = folder_of(&[("same.safetensors", "a b"), ("other.safetensors", "c")]);
    let open = |name| Checkpoint::open(sources.path().join(name)).unwrap();
    let config = r#"{"dtype": "float32"}"#;
    let target =
        folder_of(&[("model.safetensors", "a b"), ("config.json", config), ("tokenizer.json", "{}")]);
    assert_refused(
        &open("other.safetensors"),
        target.path(),
        &overwriting(),
        &["config.json", "other names"],
    );
    assert_refused(
        &open("same.safetensors"),
        target.path(),
        &overwriting().cast(DType::F16),
        &["config.json"],
    );
    convert(&open("same.safetensors"), target.path(), &overwriting()).unwrap();
    assert_eq!(names_in(target.path()), "config.json model.safetensors tokenizer.json");
    assert_eq!(fs::read_to_string(target.path().join("config.json")).unwrap(), config);

    let quantized = copy_of_quantized("gptq-4");
    assert_refused(&open("same.safetensors"), quantized.path(), &overwriting(), &["config.json"]);
}

#[test]
fn dequantising_in_place_leaves_no_codes_without_their_settings() {
    let folder = copy_of_quantized("gptq-4");
    let codes = folder.path().join("gptq_model-4bit.safetensors");
    fs::rename(folder.path().join("model.safetensors"), &codes).unwrap();
    let source = Checkpoint::open(folder.path()).unwrap().dequantized().unwrap();

    let spare = folder.path().join("spare.safetensors");
    fs::copy(&codes, &spare).unwrap();
    assert_refused(&source, folder.path(), &overwriting(), &["spare.safetensors"]);
    fs::remove_file(spare).unwrap();
    assert_mentions(&convert(&source, &codes, &overwriting()).unwrap_err(), &["config.json", "folder"]);

    convert(&source, folder.path(), &overwriting()).unwrap();
    // Windows keeps an open file under a hidden name.
    source.close();
    assert_eq!(names_in(folder.path()), "config.json model.safetensors");
}

#[test]
fn a_config_changes_only_where_it_must() {
    let edited = |config: &str| {
        let folder = copy_of_quantized("fp8-block");
        // Mistral's file of settings is edited as config.json is, and does not have to decode these weights.
        fs::write(folder.path().join("params.json"), config).unwrap();
        let source = Checkpoint::open(folder.path()).unwrap().dequantized().unwrap();
        convert(&source, folder.path(), &overwriting().cast(DType::BF16)).unwrap();
        fs::read_to_string(folder.path().join("params.json")).unwrap()
    };
    let deep =
        format!("{}{{\"a\": [{}1]}}{}", "{\"a_config\":".repeat(60), "1,".repeat(100_000), "}".repeat(60));
    for unchanged in [
        r#"{"z": Infinity,"a":["NaN", "Infinity", -Infinity, 1e-06, "\ud800"], "\udc00": NaN}"#,
        r#"{"label2id": {"quantization": 3, "dtype": "x"}, "dtype": null}"#,
        &deep,
    ] {
        assert!(edited(unchanged) == unchanged);
    }
    for (before, after) in [
        (r#"{"quantization": {}}"#, "{}"),
        (r#"{ "quantization": {}, "expert_dtype": "fp4", "a": NaN }"#, r#"{ "a": NaN }"#),
        (r#"{"a": 1, "quantization": {} , "transformers_weights": "x", "b": 2}"#, r#"{"a": 1 , "b": 2}"#),
        (
            r#"{"llm": {"text_config": {"a": 1, "quantization_config": {"dtype": "int4"}}}, "v_config": {"dtype" : "float32"}}"#,
            r#"{"llm": {"text_config": {"a": 1}}, "v_config": {"dtype" : "bfloat16"}}"#,
        ),
    ] {
        assert_eq!(edited(before), after);
    }
}

#[test]
fn a_config_with_a_lone_surrogate_is_read() {
    let source =
        folder_of(&[("model.safetensors", "a"), ("config.json", r#"{"a": "\\ud800 \ud800 \ud835\udd4f"}"#)]);
    let checkpoint = Checkpoint::open(source.path()).unwrap();
    let config = checkpoint.config().unwrap().unwrap();
    assert_eq!(config["a"], Value::String("\\ud800 \u{fffd} 𝕏".into()));
}

#[cfg(unix)]
#[test]
fn replaced_files_keep_their_modes() {
    use std::os::unix::fs::PermissionsExt;

    let folder = folder_of(&[("model.safetensors", "a b"), ("config.json", r#"{"dtype": "float32"}"#)]);
    for (name, mode) in [("model.safetensors", 0o600), ("config.json", 0o640)] {
        fs::set_permissions(folder.path().join(name), fs::Permissions::from_mode(mode)).unwrap();
    }
    run(folder.path(), folder.path(), &overwriting().cast(DType::F16).shard_size_in_bytes(1)).unwrap();
    let mode_of = |name: String| fs::metadata(folder.path().join(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!(
        files_in(folder.path()).into_keys().map(mode_of).collect::<Vec<_>>(),
        [0o640, 0o600, 0o600, 0o600]
    );
}

#[cfg(unix)]
#[test]
fn links_are_followed_in_a_source_and_never_in_a_target() {
    use std::os::unix::fs::symlink;

    let cache =
        folder_of(&[("blobs/1", "{}"), ("blobs/2.safetensors", "a"), ("shared/config.json", "pooling")]);
    let snapshot = cache.path().join("snapshot");
    fs::create_dir(&snapshot).unwrap();
    for (name, target) in [
        ("config.json", "../blobs/1"),
        ("model.safetensors", "../blobs/2.safetensors"),
        ("1_Pooling", "../shared"),
        ("up", ".."),
    ] {
        symlink(target, snapshot.join(name)).unwrap();
    }
    let target = tempfile::tempdir().unwrap();
    run(&snapshot, target.path(), &WriteOptions::new()).unwrap();
    assert_eq!(names_in(target.path()), "1_Pooling/config.json config.json model.safetensors");
    assert!(!target.path().join("1_Pooling").is_symlink() && !target.path().join("config.json").is_symlink());

    let elsewhere = folder_of(&[("config.json", "another model's")]);
    fs::remove_dir_all(target.path().join("1_Pooling")).unwrap();
    symlink(elsewhere.path(), target.path().join("1_Pooling")).unwrap();
    assert_refused(
        &Checkpoint::open(&snapshot).unwrap(),
        target.path(),
        &overwriting(),
        &["1_Pooling", "link"],
    );

    symlink("../blobs/absent", snapshot.join("tokenizer.json")).unwrap();
    let error = run(&snapshot, &cache.path().join("new"), &WriteOptions::new()).unwrap_err();
    assert_mentions(&error, &["tokenizer.json", "missing"]);
}

#[test]
fn an_error_quotes_only_the_start_of_a_long_name() {
    let folder = tempfile::tempdir().unwrap();
    let mut writer = CheckpointWriter::create(folder.path().join("m.zt"), &WriteOptions::new()).unwrap();
    let error = writer.write_bytes(&"n".repeat(10_000_000), DType::U8, &[1], &[0]).unwrap_err();
    assert!(error.to_string().len() < 1000);
}
