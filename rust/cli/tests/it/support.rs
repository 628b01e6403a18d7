use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Map, Value, json};
use tempfile::TempDir;

pub struct Run {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Run {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}: {}{}", self.out, self.err))
    }

    /// The lines of the output, with single spaces between their words.
    pub fn lines(&self) -> Vec<String> {
        self.out.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
    }

    #[track_caller]
    pub fn assert_fails(&self, code: i32, words: &str) {
        assert!(self.code == code && self.err.contains(words), "{}: {}{}", self.code, self.out, self.err);
    }
}

pub fn command() -> Command {
    Command::new(env!("CARGO_BIN_EXE_tensormap"))
}

pub fn run(arguments: &[&str]) -> Run {
    let output = command().args(arguments).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run { code: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
}

/// A path under `tests/fixtures`.
pub fn fixture(path: &str) -> String {
    format!("{}/../../tests/fixtures/{path}", env!("CARGO_MANIFEST_DIR"))
}

/// The `case.json` of a fixture, and what it says to open.
pub fn case(folder: &str) -> (Value, String) {
    let case: Value =
        serde_json::from_slice(&fs::read(fixture(&format!("{folder}/case.json"))).unwrap()).unwrap();
    let path = fixture(&format!("{folder}/{}", case["open"].as_str().unwrap()));
    (case, path)
}

/// A name, a dtype, a shape and bytes.
pub type Stored<'a> = (&'a str, &'a str, &'a [usize], Vec<u8>);

/// A temporary folder in which to write checkpoints.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn file(&self, name: &str, bytes: &[u8]) -> String {
        let path = self.path().join(name);
        fs::write(&path, bytes).unwrap();
        path.to_str().unwrap().into()
    }

    pub fn safetensors(&self, stem: &str, tensors: &[Stored]) -> String {
        let (mut header, mut data) = (Map::new(), Vec::<u8>::new());
        for (name, dtype, shape, bytes) in tensors {
            let offsets = [data.len(), data.len() + bytes.len()];
            header.insert((*name).into(), json!({ "dtype": dtype, "shape": shape, "data_offsets": offsets }));
            data.extend(bytes);
        }
        let header = Value::Object(header).to_string();
        let bytes = [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &data].concat();
        self.file(&format!("{stem}.safetensors"), &bytes)
    }
}

pub fn floats(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}
