//! Quantised codes never pass for weights, through any view or checkpoint.

use std::sync::Arc;

use serde_json::json;
use tensormap::{Checkpoint, ErrorKind, Result, Tensor};

use crate::support::*;

/// `w.weight` is the 2 × 4 codes in `data`, and has a scale of 3.
fn model(dtype: &str, data: &[u8]) -> Checkpoint {
    let header = json!({
        "w.weight": {"dtype": dtype, "shape": [2, 4], "data_offsets": [0, data.len()]},
        "w.weight_scale": {"dtype": "F32", "shape": [], "data_offsets": [data.len(), data.len() + 4]},
    });
    let file = safetensors_with_header(&header.to_string(), &[data, &3f32.to_le_bytes()].concat());
    Checkpoint::from_source("m.safetensors", Arc::new(file)).unwrap()
}

/// 1, 2, -1 and 0.5, twice.
const FP8: [u8; 8] = [0x38, 0x40, 0xB8, 0x30, 0x38, 0x40, 0xB8, 0x30];
const NUMBERS: [f32; 8] = [1.0, 2.0, -1.0, 0.5, 1.0, 2.0, -1.0, 0.5];

#[track_caller]
fn assert_refused(outcome: Result<()>) {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert_mentions(&error, &["dequantized()", "unscaled()", "w.weight"]);
}

#[track_caller]
fn assert_floats_are_refused(matrix: &Tensor) {
    let [rows, columns] = [0, 1].map(|axis| matrix.shape()[axis] as usize);
    assert_refused(matrix.read_floats(0, &mut [0.0]));
    assert_refused(matrix.gather_rows(&[0], &mut vec![0.0; columns]));
    assert_refused(matrix.dot_rows(&vec![0.0; columns], &mut vec![0.0; rows]));
    assert_refused(matrix.decode_floats(&[0; 4], &mut [0.0; 4]));
}

#[test]
fn codes_are_refused_as_floats_through_every_view() {
    let checkpoint = model("F8_E4M3", &FP8);
    let codes = checkpoint.tensor("w.weight").unwrap();
    let plain = codes.unscaled();
    let renamed = Checkpoint::of(vec![("other".into(), codes.clone())]).unwrap();
    let joined = Tensor::concat(&[plain.clone(), codes.clone()], 0).unwrap();
    for view in [
        codes.clone(),
        codes.narrow(1, 1, 2).unwrap(),
        codes.transpose(0, 1).unwrap(),
        codes.transpose(0, 1).unwrap().reshape(&[1, 8]).unwrap(),
        joined.narrow(0, 2, 2).unwrap(),
        joined,
        renamed.tensor("other").unwrap(),
        renamed.dequantized().unwrap().tensor("other").unwrap(),
    ] {
        assert_floats_are_refused(&view);
        assert_eq!(bytes_of(&view), bytes_of(&view.unscaled()));
    }
    assert_eq!(floats_of(&plain), NUMBERS);
    let weight = checkpoint.dequantized().unwrap().tensor("w.weight").unwrap();
    assert_eq!(floats_of(&weight), NUMBERS.map(|number| 3.0 * number));
    assert_eq!(floats_of(&weight.parts().unwrap()[0]), NUMBERS);
}

#[test]
fn codes_that_a_transposition_decodes_are_refused_as_bytes_too() {
    // 1, 2, -1 and 0.5 in E2M1, the first in the low half of a byte.
    let turned = model("F4", &[0x42, 0x1A, 0x42, 0x1A]).tensor("w.weight").unwrap().transpose(0, 1).unwrap();
    assert_floats_are_refused(&turned);
    assert_refused(turned.read_bytes(0, &mut [0; 4]));
    assert_eq!(floats_of(&turned.unscaled()), transposed(&NUMBERS, 4));
}

#[test]
fn given_parts_still_dequantise() {
    let checkpoint = model("F8_E4M3", &FP8);
    let given =
        ["w.weight", "w.weight_scale"].map(|name| (name.to_owned(), checkpoint.tensor(name).unwrap()));
    let model = Checkpoint::of(given).unwrap().dequantized().unwrap();
    assert_eq!(floats_of(&model.tensor("w.weight").unwrap()), NUMBERS.map(|number| 3.0 * number));
}
