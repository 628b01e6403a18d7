//! NumPy arrays, alone and in zip archives.

#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};
use tensormap_fuzz::{check, without_zip_checksums};

fuzz_target!(|file: &[u8]| -> Corpus { check("numpy", without_zip_checksums(file)) });
