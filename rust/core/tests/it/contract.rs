//! Every fixture of every format must give the answers that its own library gave, by both ways of reading.

use std::fs;
use std::panic::catch_unwind;
use std::path::Path;

use serde_json::Value;
use tensormap::{Checkpoint, ErrorKind, OpenOptions, ReadMethod, Tensor};

use crate::support::*;

#[test]
fn every_case_gives_its_recorded_answers() {
    // Another set of cases, such as one generated from another seed.
    let root = std::env::var_os("TENSORMAP_TEST_FIXTURES").map_or_else(fixtures, Into::into);
    let mut cases = format_cases(&root);
    cases.retain(|case| case.join("case.json").exists() && (cfg!(unix) || !case.join("links.json").exists()));
    assert!(cases.len() > if root == fixtures() { 50 } else { 0 });
    let check_both_ways = |case| [ReadMethod::Read, ReadMethod::Map].map(|method| check_case(case, method));
    let cases: Vec<_> = cases.iter().filter(|case| catch_unwind(|| check_both_ways(case)).is_err()).collect();
    assert!(cases.is_empty(), "failed: {cases:#?}");
}

fn check_case(folder: &Path, method: ReadMethod) {
    let case = read_json(&folder.join("case.json"));
    let copied = copied_in(folder, &case);
    let copy = tempfile::tempdir().unwrap();
    let folder = if folder.join("links.json").exists() { with_links(folder, copy.path()) } else { folder };
    let options = OpenOptions::new().read_method(method);
    let opened = Checkpoint::open_with(folder.join(case["open"].as_str().unwrap()), &options);
    let listed = opened.and_then(|checkpoint| checkpoint.tensors().map(drop).map(|()| checkpoint));
    if case["expect"] == "error" {
        let words: Vec<_> =
            case["mentions"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()).collect();
        let error = listed.unwrap_err();
        assert_eq!(case["kind"], format!("{:?}", error.kind()), "{error}");
        if error.kind() == ErrorKind::Unsupported {
            assert_not_called_damaged(&error);
        }
        return assert_mentions(&error, &words);
    }
    let checkpoint = listed.unwrap();
    let expected = case["tensors"].as_object().unwrap();
    let names: Vec<_> = checkpoint.tensors().unwrap().iter().map(|info| info.name()).collect();
    assert_eq!(names, expected.keys().collect::<Vec<_>>());
    for (name, answers) in expected {
        let tensor = checkpoint.tensor(name).unwrap();
        check_tensor(&tensor, answers);
        if !copied.iter().any(|piece| name.contains(piece)) {
            tensor.map().unwrap();
        }
    }
}

/// Pieces of the names of the case's tensors that docs/formats.md does not promise to be zero-copy. A case that is not
/// among the fixtures lists its own.
fn copied_in(folder: &Path, case: &Value) -> Vec<String> {
    let name = |folder: &Path| folder.file_name().unwrap().to_str().unwrap().to_owned();
    let key = format!("{}/{}", name(folder.parent().unwrap()), name(folder));
    let of_fixtures = read_json(&fixtures().join("copied.json"));
    let pieces = case.get("copied").unwrap_or(&of_fixtures[key]).as_array().into_iter().flatten();
    pieces.map(|piece| piece.as_str().unwrap().to_owned()).collect()
}

fn with_links<'a>(folder: &Path, copy: &'a Path) -> &'a Path {
    copy_folder(folder, copy);
    #[cfg(unix)]
    for (link, target) in read_json(&folder.join("links.json")).as_object().unwrap() {
        fs::create_dir_all(copy.join(link).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(target.as_str().unwrap(), copy.join(link)).unwrap();
    }
    copy
}

fn check_tensor(tensor: &Tensor, answers: &Value) {
    assert_eq!(answers["dtype"], tensor.dtype().name(), "{tensor:?}");
    assert_eq!(answers["shape"], Value::from(tensor.shape()), "{tensor:?}");
    let bytes = bytes_of(tensor);
    assert_eq!(answers["sha256"], sha256(&bytes), "{tensor:?}");
    if let Ok(range) = tensor.file_range() {
        let file = fs::read(range.path()).unwrap();
        assert!(
            file[range.file_offset() as usize..][..range.size_in_bytes() as usize] == bytes,
            "{tensor:?}"
        );
    }
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..8 {
        let start = random.usize(0..=bytes.len());
        let mut part = vec![0; random.usize(0..=bytes.len() - start)];
        tensor.read_bytes(start as u64, &mut part).unwrap();
        assert!(part == bytes[start..][..part.len()], "{tensor:?} from byte {start}");
    }
    if answers["f32_sha256"].is_string() {
        let tensor = &tensor.unscaled();
        let floats = floats_of(tensor);
        assert_eq!(answers["f32_sha256"], sha256(bytemuck::cast_slice(&floats)), "{tensor:?}");
        check_ranges_and_rows(tensor, &floats, &mut random);
        check_decoding(tensor, &bytes, &floats);
    }
}

fn check_decoding(tensor: &Tensor, bytes: &[u8], floats: &[f32]) {
    let mut decoded = vec![0.0; floats.len().next_multiple_of(tensor.dtype().block_elements() as usize)];
    tensor.decode_floats(bytes, &mut decoded).unwrap();
    assert!(bits(&decoded[..floats.len()]) == bits(floats), "{tensor:?}");
    decoded.push(0.0);
    assert_mentions(&tensor.decode_floats(bytes, &mut decoded).unwrap_err(), &["whole", "blocks"]);
}

fn check_ranges_and_rows(tensor: &Tensor, floats: &[f32], random: &mut fastrand::Rng) {
    for _ in 0..8 {
        let start = random.usize(0..=floats.len());
        let mut part = vec![0.0; random.usize(0..=floats.len() - start)];
        tensor.read_floats(start as u64, &mut part).unwrap();
        assert!(bits(&part) == bits(&floats[start..][..part.len()]), "{tensor:?} from element {start}");
    }
    if let Some(&count @ 1..) = tensor.shape().first() {
        let (rows, length) = ([0; 5].map(|_| random.u64(0..count)), floats.len() / count as usize);
        let mut gathered = vec![0.0; rows.len() * length];
        tensor.gather_rows(&rows, &mut gathered).unwrap();
        let expected = rows.map(|row| &floats[row as usize * length..][..length]).concat();
        assert!(bits(&gathered) == bits(&expected), "{tensor:?} rows {rows:?}");
    }
}
