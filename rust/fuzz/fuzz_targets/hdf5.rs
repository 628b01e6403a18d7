//! HDF5 files.

#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};

fuzz_target!(|file: &[u8]| -> Corpus { tensormap_fuzz::check("hdf5", file.to_vec()) });
