//! What the contract suite leaves out: GGUF's metadata, and damage that only a whole set of parts reveals.

use std::fs;

use serde_json::json;
use tensormap::{Checkpoint, ErrorKind, Value};

use crate::support::*;

fn as_json(value: &Value) -> serde_json::Value {
    match value {
        Value::Bool(value) => json!(value),
        Value::Integer(value) => json!(value),
        Value::Float(value) => json!(value),
        Value::String(value) => json!(value),
        Value::Array(items) => items.iter().map(|item| as_json(&item)).collect(),
        other => panic!("gguf-py writes no {other:?}"),
    }
}

/// serde_json may parse a float to the neighbour of the one that was written.
fn assert_close(found: &serde_json::Value, expected: &serde_json::Value) {
    match (found.as_array(), expected.as_array()) {
        (Some(found), Some(expected)) if found.len() == expected.len() => {
            found.iter().zip(expected).for_each(|(found, expected)| assert_close(found, expected));
        }
        _ if found.is_f64() && expected.is_f64() => {
            let bits = |number: &serde_json::Value| number.as_f64().unwrap().to_bits();
            assert!(bits(found).abs_diff(bits(expected)) <= 2, "{found} is not {expected}");
        }
        _ => assert_eq!(found, expected),
    }
}

#[test]
fn metadata_is_what_the_gguf_package_reads() {
    for case in ["metadata", "big-endian", "no-tensors", "version-2"] {
        let folder = fixtures().join("gguf").join(case);
        let (checkpoint, expected) =
            (Checkpoint::open(&folder).unwrap(), read_json(&folder.join("metadata.json")));
        let metadata = checkpoint.metadata().unwrap();
        assert!(metadata.keys().eq(expected.as_object().unwrap().keys()), "{case}");
        metadata.iter().for_each(|(key, value)| assert_close(&as_json(value), &expected[key]));
    }
}

#[test]
fn any_part_gives_the_first_parts_metadata() {
    let last = fixtures().join("gguf/split-alignment-256/model-00008-of-00008.gguf");
    let checkpoint = Checkpoint::open(last).unwrap();
    assert_eq!(checkpoint.metadata().unwrap()["general.architecture"], Value::String("llama".into()));
}

/// A cut can make a part look as if it had been written with another alignment.
#[test]
fn a_cut_part_is_refused_or_reads_the_same() {
    for case in ["split", "split-alignment-256"] {
        let folder = tempfile::tempdir().unwrap();
        copy_folder(&fixtures().join("gguf").join(case), folder.path());
        let contents = || {
            let checkpoint = Checkpoint::open(folder.path())?;
            let tensors =
                checkpoint.tensors()?.into_iter().map(|info| checkpoint.tensor(info.name()).unwrap());
            Ok::<_, tensormap::Error>(tensors.map(|tensor| bytes_of(&tensor)).collect::<Vec<_>>())
        };
        let (expected, mut refusals) = (contents().unwrap(), 0);
        for part in fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().path()) {
            let whole = fs::read(&part).unwrap();
            for cut in (8..=256).step_by(8).filter(|_| part.extension().unwrap() == "gguf") {
                fs::write(&part, &whole[..whole.len() - cut]).unwrap();
                match contents() {
                    Ok(found) => assert!(found == expected, "{part:?} without {cut} bytes"),
                    Err(error) => {
                        assert_eq!((error.kind(), error.file()), (ErrorKind::Malformed, Some(&*part)));
                        refusals += 1;
                    }
                }
            }
            fs::write(&part, whole).unwrap();
        }
        assert!(refusals > 50);
    }
}

#[test]
fn a_reshaped_matrix_multiplies_in_its_true_shape() {
    let checkpoint = Checkpoint::open(fixtures().join("gguf/reshaped-by-comfyui")).unwrap();
    let matrix = checkpoint.tensor("linear.weight").unwrap();
    assert_eq!(matrix.shape(), [16, 48]);
    assert_products_both_ways(&matrix, &floats_of(&matrix));
}
