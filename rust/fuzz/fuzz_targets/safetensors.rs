//! safetensors files.

#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};

fuzz_target!(|file: &[u8]| -> Corpus { tensormap_fuzz::check("safetensors", file.to_vec()) });
