//! The files that a conversion to GGUF reads beside the weights. An input takes the place of each in turn, in a tiny model.

#![no_main]

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use tempfile::TempDir;
use tensormap::{Checkpoint, WriteOptions};
use tensormap_fuzz::{outcome, replace_file};

/// Its only vocabulary is a tokenizer.model, so a tokenizer.json is read in place of that.
const MODEL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/gguf/llama-biases");

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| {
    let folder = tensormap_fuzz::lasting_folder();
    for entry in fs::read_dir(MODEL).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), folder.path().join(entry.file_name())).unwrap();
    }
    folder
});

fuzz_target!(|input: &[u8]| {
    let names: &[&str] = match input.first() {
        Some(b'{') => &["tokenizer.json", "tokenizer_config.json", "config.json"],
        _ => &["tokenizer.model"],
    };
    for name in names {
        let file = FOLDER.path().join(name);
        replace_file(&file, input);
        let options = WriteOptions::new().overwrite(true);
        let written = tensormap::convert_path(
            FOLDER.path().join("model.safetensors"),
            FOLDER.path().join("out.gguf"),
            &options,
        );
        if let Some(path) = outcome(written) {
            Checkpoint::open(path).unwrap().metadata().unwrap();
        }
        match fs::read(Path::new(MODEL).join(name)) {
            Ok(original) => replace_file(&file, &original),
            Err(_) => fs::remove_file(&file).unwrap(),
        }
    }
});
