//! ONNX files.

#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};

fuzz_target!(|file: &[u8]| -> Corpus { tensormap_fuzz::check("onnx", file.to_vec()) });
