use serde_json::json;

use crate::support::{Folder, Stored, fixture, floats, run};

/// The exit code, and the JSON of the first difference.
fn diff(a: Stored, b: Stored, flags: &[&str]) -> (i32, serde_json::Value) {
    let folder = Folder::new();
    let (a, b) = (folder.safetensors("a", &[a]), folder.safetensors("b", &[b]));
    let run = run(&[&["diff", "--json", &a, &b], flags].concat());
    assert_eq!(run.json()["equal"], run.code == 0);
    (run.code, run.json()["differences"][0].clone())
}

fn vector(values: &[f32; 3]) -> Stored<'static> {
    ("w", "F32", &[3], floats(values))
}

#[test]
fn equal_content_is_equal_in_any_format_and_layout() {
    let folder = Folder::new();
    let header = b"{'descr': '>i2', 'fortran_order': True, 'shape': (2, 2)}";
    let npy =
        [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header, &[0, 1, 0, 3, 0, 2, 0, 4]].concat();
    let plain = folder.safetensors("plain", &[("tensor", "I16", &[2, 2], vec![1, 0, 2, 0, 3, 0, 4, 0])]);
    let run = run(&["diff", &folder.file("array.npy", &npy), &plain]);
    assert_eq!((run.code, run.out.as_str()), (0, "1 tensor compared, all equal\n"));
}

#[test]
fn names_and_shapes_are_compared_first() {
    let folder = Folder::new();
    let byte = |name| (name, "U8", &[1][..], vec![7]);
    let a = folder.safetensors("a", &[byte("old"), byte("same"), byte("w")]);
    let b = folder.safetensors("b", &[byte("new"), byte("same"), ("w", "U8", &[], vec![7])]);
    let all = run(&["diff", &a, &b]);
    let (only_a, only_b) = (format!("old only in {a}"), format!("new only in {b}"));
    assert_eq!(all.lines(), [&only_b, &only_a, "w shape [1] against []", "4 tensors compared, 3 different"]);
    assert_eq!((all.code, run(&["diff", &a, &b, "-f", "same"]).code), (1, 0));
    run(&["diff", &a, &b, "-f", "typo"]).assert_fails(1, "--filter");
}

#[test]
fn a_tolerance_is_absolute_or_relative() {
    let diff = |flags| diff(vector(&[1.0, 2.5, 102.0]), vector(&[1.0, 2.0, 100.0]), flags);
    let expected = json!({ "name": "w", "kind": "values", "count": 2, "max_difference": 2.0, "first": [1], "a": 2.5, "b": 2.0 });
    assert_eq!(diff(&[]), (1, expected));
    assert_eq!(diff(&["--tolerance", "0.5"]).1["first"], json!([2]));
    assert_eq!(diff(&["--relative-tolerance", "0.03"]).1["count"], 1);
    assert_eq!([diff(&["-t", "2"]).0, diff(&["-t", "0.5", "--relative-tolerance", "0.02"]).0], [0, 0]);
}

#[test]
fn only_a_tolerance_lets_dtypes_and_bits_differ() {
    let bf16 = || ("w", "BF16", &[3][..], vec![0x80, 0x3f, 0, 0, 0, 0x40]);
    assert_eq!(diff(vector(&[1.0, 0.0, 2.0]), bf16(), &[]).1["kind"], "dtype");
    assert_eq!(diff(vector(&[1.0, 0.0, 2.0]), bf16(), &["-t", "0"]).0, 0);
    assert_eq!(diff(vector(&[0.0; 3]), vector(&[-0.0; 3]), &[]).1["kind"], "bytes");
    assert_eq!(diff(vector(&[0.0; 3]), vector(&[-0.0; 3]), &["-t", "0"]).0, 0);
}

#[test]
fn no_tolerance_covers_a_nan_or_an_infinity_on_one_side() {
    let (nan, infinity, wide) = (f32::NAN, f32::INFINITY, ["-t", "1e30", "--relative-tolerance", "1"]);
    assert_eq!(diff(vector(&[nan, infinity, 1.0]), vector(&[nan, infinity, 2.0]), &wide).0, 0);
    assert_eq!(diff(vector(&[nan, -infinity, 1.0]), vector(&[0.0, infinity, nan]), &wide).1["count"], 3);
}

#[test]
fn wide_numbers_are_not_rounded_together() {
    let integer = |value: i64| ("w", "I64", &[][..], value.to_le_bytes().to_vec());
    let double = |value: f64| ("w", "F64", &[][..], value.to_le_bytes().to_vec());
    for (a, b) in [
        (integer(1 << 60), integer((1 << 60) + 1)),
        (integer((1 << 60) + 1), double(2f64.powi(60))),
        (double(1.0), double(1.0 + f64::EPSILON)),
    ] {
        assert_eq!(diff(a, b, &["-t", "0"]).1["count"], 1);
    }
}

#[test]
fn the_last_element_of_a_long_tensor_counts() {
    let long = |last| ("w", "U8", &[3, 50_000][..], [vec![0; 149_999], vec![last]].concat());
    assert_eq!(diff(long(1), long(2), &[]).1["first"], json!([2, 49_999]));
}

#[test]
fn what_cannot_be_decoded_is_compared_by_its_parts_or_reported() {
    let path = fixture("pytorch/parts/composite.pt");
    let differences = run(&["diff", "--json", &path, &path]).json()["differences"].take();
    assert_eq!([&differences[0]["name"], &differences[0]["kind"]], ["meta", "unreadable"]);
    assert_eq!(differences.as_array().unwrap().len(), 1);
    let packed = |last| ("w", "F6_E2M3", &[4][..], vec![0, 0, last]);
    assert_eq!(diff(packed(1), packed(2), &["-t", "1"]).1["kind"], "bytes");
}
