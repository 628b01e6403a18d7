//! Verification, and zTensor's conformance files where they are present.

use std::fs;
use std::path::Path;

use tensormap::{Checkpoint, CheckpointWriter, DType, ErrorKind, OpenOptions, Result, WriteOptions, convert};

use crate::support::{assert_mentions, copy_folder, fixtures, folders_in, read_json};

fn flip(path: &Path, offset: u64) {
    let mut bytes = fs::read(path).unwrap();
    bytes[offset as usize] ^= 1;
    fs::write(path, bytes).unwrap();
}

#[test]
fn sound_fixtures_verify() {
    for format in ["zt", "safetensors", "gguf", "pytorch", "numpy"] {
        let mut verified = 0;
        for path in folders_in(&fixtures().join(format)) {
            let case = read_json(&path.join("case.json"));
            let Some(answers) = case["tensors"].as_object() else { continue };
            let found =
                Checkpoint::open(path.join(case["open"].as_str().unwrap())).unwrap().verify().unwrap();
            assert_eq!(found.verified_count() + found.unverified_count(), answers.len(), "{path:?}");
            assert_eq!(
                found.to_string().contains("no digests"),
                answers.is_empty() || found.unverified_count() > 0
            );
            assert!(format != "zt" || found.unverified_count() == 0, "{path:?}");
            verified += found.verified_count();
        }
        assert_eq!(verified == 0, matches!(format, "safetensors" | "gguf"), "{format}");
    }
}

#[test]
fn digests_that_the_first_release_wrote_verify() {
    for file in ["zt-sharded-compressed/model.zt", "tenso-4-bundle-checksum-compressed/packet.tenso"] {
        let found = Checkpoint::open(fixtures().join("release-0.1.0").join(file)).unwrap().verify().unwrap();
        assert!(found.verified_count() > 0 && found.unverified_count() == 0, "{file}: {found}");
    }
}

#[test]
fn damage_is_reported_for_each_tensor_that_it_touches() {
    let folder = tempfile::tempdir().unwrap();
    let mut writer = CheckpointWriter::create(folder.path().join("m.zt"), &WriteOptions::new()).unwrap();
    for (name, byte) in [("first", 1), ("second", 2), ("third", 3), ("tied", 1)] {
        writer.write_bytes(name, DType::U8, &[60_000], &[byte; 60_000]).unwrap();
    }
    let path = writer.commit().unwrap();
    flip(&path, 65536 + 59_999);

    let checkpoint = Checkpoint::open(&path).unwrap();
    let error = checkpoint.verify().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::DigestMismatch);
    assert_mentions(&error, &["m.zt", "'first'", "'tied'", "2 tensors"]);
    assert_eq!(checkpoint.tensor("second").unwrap().verify().unwrap().verified_count(), 1);
    let view = checkpoint.tensor("tied").unwrap().narrow(0, 0, 1).unwrap();
    assert_eq!(view.verify().unwrap_err().kind(), ErrorKind::DigestMismatch);
    let converted = convert(&checkpoint, folder.path().join("copy.zt"), &WriteOptions::new());
    assert_eq!(converted.unwrap_err().kind(), ErrorKind::DigestMismatch);
    let mut writer = CheckpointWriter::create(folder.path().join("view.zt"), &WriteOptions::new()).unwrap();
    assert_eq!(writer.write_tensor("view", &view).unwrap_err().kind(), ErrorKind::DigestMismatch);

    let careful = Checkpoint::open_with(&path, &OpenOptions::new().verify_on_load(true)).unwrap();
    for _ in 0..2 {
        assert_eq!(careful.tensor("first").unwrap_err().kind(), ErrorKind::DigestMismatch);
    }
}

#[test]
fn only_the_first_load_verifies() {
    let folder = tempfile::tempdir().unwrap();
    let mut writer = CheckpointWriter::create(folder.path().join("m.zt"), &WriteOptions::new()).unwrap();
    writer.write_bytes("t", DType::U8, &[1], &[1]).unwrap();
    let path = writer.commit().unwrap();
    let checkpoint = Checkpoint::open_with(&path, &OpenOptions::new().verify_on_load(true)).unwrap();
    checkpoint.tensor("t").unwrap();
    flip(&path, 65536);
    assert_eq!(checkpoint.tensor("t").unwrap().verify().unwrap_err().kind(), ErrorKind::DigestMismatch);
}

#[test]
fn a_shards_own_digest_covers_its_padding() {
    let folder = tempfile::tempdir().unwrap();
    copy_folder(&fixtures().join("zt/sharded"), folder.path());
    flip(&folder.path().join("model-00001-of-00002.zt"), 100);
    let error = Checkpoint::open(folder.path().join("model.zt")).unwrap().verify().unwrap_err();
    assert_mentions(&error, &["model-00001-of-00002.zt", "digest mismatch"]);
}

#[test]
fn zip_checksums_are_checked() {
    let (folder, mut checked) = (tempfile::tempdir().unwrap(), 0);
    for path in folders_in(&fixtures().join("numpy")) {
        let name = read_json(&path.join("case.json"))["open"].as_str().unwrap().to_owned();
        let Some(checkpoint) = Checkpoint::open(path.join(&name)).ok().filter(|_| name.ends_with(".npz"))
        else {
            continue;
        };
        let Some(info) = checkpoint.tensors().unwrap().pop() else { continue };
        let tensor = checkpoint.tensor(info.name()).unwrap();
        let Ok(range) = tensor.file_range() else { continue };
        let copy = folder.path().join("copy.npz");
        fs::copy(path.join(name), &copy).unwrap();
        flip(&copy, range.file_offset());
        assert_mentions(&Checkpoint::open(copy).unwrap().verify().unwrap_err(), &["crc32", tensor.name()]);
        checked += 1;
    }
    assert!(checked > 0);
}

/// The files are zTensor's own, and are not in this repository. `TENSORMAP_ZT_CONFORMANCE` names their folder.
#[test]
fn zt_conformance_files_give_their_expected_outcome() {
    let Some(folder) = std::env::var_os("TENSORMAP_ZT_CONFORMANCE").map(std::path::PathBuf::from) else {
        return crate::skip::skip("TENSORMAP_ZT_CONFORMANCE does not name the folder of conformance files");
    };
    let expected = read_json(&folder.join("expected.json"));
    let cases = expected.as_object().unwrap();
    assert_eq!(cases.len(), 76);
    let scratch = tempfile::tempdir().unwrap();
    for (name, case) in cases {
        let options = OpenOptions::new().allow_missing_shards(case["needs_shards"] == true);
        let opened = Checkpoint::open_with(folder.join(name), &options);
        let outcome: Result<Checkpoint> = match case["tensor"].as_str() {
            None => opened,
            Some(tensor) => {
                let (checkpoint, mut byte) = (opened.unwrap(), [0]);
                let tensor = checkpoint.tensor(tensor).unwrap();
                let step = if case["level"] == "read" {
                    tensor.read_bytes(0, &mut byte)
                } else {
                    tensor.verify().map(drop)
                };
                assert!(case["expect"] != "reject" || checkpoint.verify().is_err(), "{name}");
                step.map(|()| checkpoint)
            }
        };
        match (case["expect"].as_str().unwrap(), outcome.map_err(|error| (error.kind(), error))) {
            ("accept", Ok(checkpoint)) if name.contains("unknown-l") => {
                let tensor = checkpoint.tensor(checkpoint.tensors().unwrap()[0].name()).unwrap();
                assert_eq!(tensor.read_floats(0, &mut [0.0]).unwrap_err().kind(), ErrorKind::Unsupported);
                let copy =
                    convert(&checkpoint, scratch.path().join("m.zt"), &WriteOptions::new().overwrite(true));
                let digest = Checkpoint::open(copy.unwrap()).unwrap().content_digest();
                assert_eq!(digest.unwrap(), checkpoint.content_digest().unwrap());
            }
            ("accept", Ok(_)) | ("unsupported", Err((ErrorKind::Unsupported, _))) => {}
            ("data-shard", Ok(checkpoint)) => assert!(checkpoint.tensors().unwrap().is_empty()),
            ("reject", Err((kind, error))) => {
                let expected = if case["rule"] == "Digest" && case["level"] == "verify" {
                    ErrorKind::DigestMismatch
                } else {
                    ErrorKind::Malformed
                };
                assert_eq!(kind, expected, "{name}: {error}");
            }
            (expected, outcome) => panic!("{name}: expected {expected}, found {outcome:?}"),
        }
    }
}
