//! Quantised checkpoints, judged by the floats that each scheme's own library decoded from them.

mod bad_input;
mod cases;
mod converting;
mod costs;
mod evidence;
mod products;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::TempDir;
use tensormap::{Checkpoint, CheckpointWriter, DType, Metadata, WriteOptions};

use crate::support::*;

/// `TENSORMAP_TEST_QUANTIZED` names another set of cases, such as one generated from another seed.
fn corpus() -> PathBuf {
    std::env::var_os("TENSORMAP_TEST_QUANTIZED").map_or_else(|| fixtures().join("quantized"), Into::into)
}

fn sound_cases() -> Vec<PathBuf> {
    folders_in(&corpus()).into_iter().filter(|case| case.join("expected.npz").exists()).collect()
}

/// The sound cases that have a quantised weight in safetensors files, which [`Model`] can change.
fn editable_cases() -> Vec<PathBuf> {
    let is_editable = |case: &PathBuf| {
        let stored = Checkpoint::open(path_of(case)).unwrap();
        stored.format().unwrap() == "safetensors" && !case.ends_with("plain-foreign-quantize-config")
    };
    sound_cases().into_iter().filter(is_editable).collect()
}

/// What to open in a folder, which may be that of a case.
fn path_of(folder: &Path) -> PathBuf {
    let answers = Some(folder.join("case.json")).filter(|path| path.exists());
    answers.map_or(folder.to_owned(), |path| folder.join(read_json(&path)["open"].as_str().unwrap()))
}

fn dequantized(folder: &Path) -> Checkpoint {
    Checkpoint::open(path_of(folder)).unwrap().dequantized().unwrap()
}

/// Whether `floats` are the library's, as nearly as the case demands.
fn is_expected(case: &Path, name: &str, floats: &[f32]) -> bool {
    let answers = read_json(&case.join("case.json"));
    let expected = expected(case, name);
    if answers["exact"] == true {
        return bits(floats) == bits(&expected);
    }
    let largest = expected.iter().fold(0f32, |largest, value| largest.max(value.abs()));
    let bound = answers["tolerance"].as_f64().unwrap_or(0.0) as f32 * largest;
    floats.len() == expected.len()
        && floats.iter().zip(&expected).all(|(ours, theirs)| (ours - theirs).abs() <= bound)
}

/// What the scheme's library decoded.
fn expected(case: &Path, name: &str) -> Vec<f32> {
    floats_of(&Checkpoint::open(case.join("expected.npz")).unwrap().tensor(name).unwrap())
}

fn first_weight(case: &Path) -> String {
    let answers = read_json(&case.join("case.json"));
    let mut tensors = answers["tensors"].as_object().unwrap().iter();
    tensors.find(|(_, answer)| answer["quantized"] == true).unwrap().0.clone()
}

#[derive(Clone)]
struct Part {
    dtype: DType,
    shape: Vec<u64>,
    bytes: Vec<u8>,
}

/// A case in memory, to be changed and written again.
struct Model {
    /// Null if it has none.
    config: Value,
    metadata: Metadata,
    /// The other files of settings.
    side_files: Vec<PathBuf>,
    parts: BTreeMap<String, Part>,
}

impl Model {
    fn of(case: &str) -> Self {
        let stored = Checkpoint::open(path_of(&corpus().join(case))).unwrap();
        let part = |name: &str| {
            let tensor = stored.tensor(name).unwrap();
            (
                name.into(),
                Part { dtype: tensor.dtype(), shape: tensor.shape().into(), bytes: bytes_of(&tensor) },
            )
        };
        let parts = stored.tensors().unwrap().iter().map(|info| part(info.name())).collect();
        let file = |name| corpus().join(case).join(name);
        let side_files = ["hf_quant_config.json", "quantize_config.json", "quant_config.json", "params.json"]
            .map(file)
            .into_iter()
            .filter(|path| path.exists());
        let config = if file("config.json").exists() { read_json(&file("config.json")) } else { Value::Null };
        Self { config, metadata: stored.metadata().unwrap().clone(), side_files: side_files.collect(), parts }
    }

    fn name_ending(&self, ending: &str) -> String {
        self.parts.keys().find(|name| name.ends_with(ending)).unwrap().clone()
    }

    fn write(&self) -> TempDir {
        self.write_with(&WriteOptions::new())
    }

    fn write_with(&self, options: &WriteOptions) -> TempDir {
        let folder = tempfile::tempdir().unwrap();
        if !self.config.is_null() {
            fs::write(folder.path().join("config.json"), self.config.to_string()).unwrap();
        }
        let add = |options: WriteOptions, (key, value): (&String, &tensormap::Value)| {
            options.metadata(key, value.clone())
        };
        let options = &self.metadata.iter().fold(options.clone(), add);
        for path in &self.side_files {
            fs::copy(path, folder.path().join(path.file_name().unwrap())).unwrap();
        }
        let mut writer = CheckpointWriter::create(folder.path().join("model.safetensors"), options).unwrap();
        for (name, part) in &self.parts {
            writer.write_bytes(name, part.dtype, &part.shape, &part.bytes).unwrap();
        }
        writer.commit().unwrap();
        folder
    }
}

impl Part {
    /// As NumPy's `tile`, but `times` starts with the first axis.
    fn tiled(mut self, times: &[usize]) -> Self {
        for (axis, times) in times.iter().enumerate().take(self.shape.len()) {
            let run = self.bytes.len() / self.shape[..axis].iter().product::<u64>() as usize;
            self.bytes = self.bytes.chunks(run).flat_map(|run| run.repeat(*times)).collect();
            self.shape[axis] *= *times as u64;
        }
        self
    }
}

/// A large model whose one weight repeats that of `case`. Returns the weight's name and its expected values too.
fn enlarged(case: &str, stored_times: &[usize], logical_times: &[usize]) -> (TempDir, String, Vec<f32>) {
    let folder = corpus().join(case);
    let name = first_weight(&folder);
    let small = dequantized(&folder);
    let info = small.info(&name).unwrap();
    let mut model = Model::of(case);
    let parts = info.quantization().unwrap().parts();
    model.parts =
        parts.map(|(_, part)| (part.into(), model.parts[part].clone().tiled(stored_times))).collect();
    let bytes = bytemuck::cast_slice(&expected(&folder, &name)).to_vec();
    let values = Part { dtype: DType::F32, shape: info.shape().into(), bytes }.tiled(logical_times);
    (model.write(), name, bytemuck::pod_collect_to_vec(&values.bytes))
}
