//! Writing GGUF. `tests/gguf` holds tiny models, and what llama.cpp's converter and quantiser make of them.

mod models;
mod recipes;
mod refusals;
mod writer;

use std::path::{Path, PathBuf};

use serde_json::json;
use tempfile::TempDir;
use tensormap::{Checkpoint, Result, WriteOptions, convert_path};

use crate::support::{bytes_of, fixtures, floats_of, sha256};

fn case(name: &str) -> PathBuf {
    fixtures().with_file_name("gguf").join(name)
}

/// Converts `source` to `name` in a new folder.
fn converted(source: &Path, name: &str, options: &WriteOptions) -> Result<(TempDir, Checkpoint)> {
    let folder = tempfile::tempdir().unwrap();
    match convert_path(source, folder.path().join(name), options) {
        Ok(path) => Ok((folder, Checkpoint::open(path).unwrap())),
        Err(error) => {
            assert_eq!(folder.path().read_dir().unwrap().count(), 0, "{error} left files behind");
            Err(error)
        }
    }
}

/// As the generator gives them.
fn summary_of_tensors(checkpoint: &Checkpoint) -> serde_json::Value {
    let summary = |name: &str| {
        let tensor = checkpoint.tensor(name).unwrap();
        let contents = match name {
            "rope_freqs.weight" => {
                floats_of(&tensor).iter().map(|value| format!("{value:.3}")).collect::<Vec<_>>().join(" ")
            }
            _ => sha256(&bytes_of(&tensor))[..16].to_owned(),
        };
        (name.to_owned(), json!(format!("{} {contents}", tensor.dtype())))
    };
    checkpoint.tensors().unwrap().iter().map(|info| summary(info.name())).collect()
}
