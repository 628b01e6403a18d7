//! Damage is an error by default: a flipped bit where there is a digest, and a file that is written over.

use std::fs;
use std::path::{Path, PathBuf};

use tensormap::bridge::{Output, Plan, Slot};
use tensormap::{
    Checkpoint, CheckpointWriter, DType, ErrorKind, OpenOptions, Result, Selection, Tensor, WriteOptions,
    convert,
};

use crate::read_costs::deflated_npz;
use crate::support::*;

const COLUMNS: usize = 1024;

/// As BF16, these take 4 MiB and a little more than that.
const SMALL_ROWS: usize = 2048;
const LARGE_ROWS: usize = 2100;

/// Every byte is below 64, so the values are finite.
fn bytes(rows: usize) -> Vec<u8> {
    let mut bytes = vec![0; rows * COLUMNS * 2];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes.iter().map(|byte| byte % 64).collect()
}

fn write(path: PathBuf, dtype: DType, rows: usize, options: &WriteOptions) -> PathBuf {
    let mut writer = CheckpointWriter::create(path, options).unwrap();
    let columns = COLUMNS as u64 * 2 / dtype.block_bytes();
    writer.write_bytes("t", dtype, &[rows as u64, columns], &bytes(rows)).unwrap();
    writer.commit().unwrap()
}

/// Flips a bit in the last byte of a tensor, and says whether that lies in the file as it is.
fn flip_last_byte(path: &Path, name: &str) -> bool {
    let tensor = Checkpoint::open(path).unwrap().tensor(name).unwrap();
    let Some(range) = tensor.file_range().ok().filter(|range| range.size_in_bytes() > 0) else {
        return false;
    };
    let mut bytes = fs::read(range.path()).unwrap();
    bytes[(range.file_offset() + range.size_in_bytes()) as usize - 1] ^= 1;
    fs::write(range.path(), bytes).unwrap();
    true
}

fn damaged(folder: &Path, rows: usize) -> PathBuf {
    let path = write(folder.join(format!("{rows}.zt")), DType::BF16, rows, &WriteOptions::new());
    assert!(flip_last_byte(&path, "t"));
    path
}

fn load(path: &Path) -> Tensor {
    Checkpoint::open(path).unwrap().tensor("t").unwrap()
}

#[track_caller]
fn assert_mismatch<T>(outcome: Result<T>, call: &str) {
    assert_eq!(outcome.err().map(|error| error.kind()), Some(ErrorKind::DigestMismatch), "{call}");
}

fn all_floats(tensor: &Tensor) -> Result<()> {
    tensor.read_floats(0, &mut vec![0.0; tensor.element_count() as usize])
}

fn all_bytes(tensor: &Tensor) -> Result<()> {
    tensor.read_bytes(0, &mut vec![0; tensor.size_in_bytes() as usize])
}

/// As Kotlin fills an array, with the slots taking turns.
fn all_pieces(tensor: &Tensor) -> Result<()> {
    let plan = Plan::range(tensor, Output::Floats, 0, tensor.element_count() as usize)?;
    let slot = |number| (Slot::new(number), vec![0f32; Plan::SCRATCH_BYTES / 4]);
    let mut slots: Vec<_> = (0..plan.threads()).map(slot).collect();
    let mut count = 0;
    while count < plan.count() {
        for (slot, scratch) in &mut slots {
            count += plan.next_piece(slot, bytemuck::cast_slice_mut(scratch))?.map_or(0, |piece| piece.count);
        }
    }
    Ok(())
}

fn product(tensor: &Tensor) -> Result<()> {
    tensor.dot_rows(&vec![0.0; tensor.shape()[1] as usize], &mut vec![0.0; tensor.shape()[0] as usize])
}

fn renamed(tensor: &Tensor) -> Result<Checkpoint> {
    Checkpoint::of(vec![("other".into(), tensor.clone())])
}

type Call = (&'static str, fn(&Tensor) -> Result<()>);

const WHOLE_CALLS: [Call; 16] = [
    ("floats", all_floats),
    ("bytes", all_bytes),
    ("pieces", all_pieces),
    ("a product", product),
    ("a mapping", |tensor| tensor.map().map(drop)),
    ("a private mapping", |tensor| tensor.map_copy_on_write(0, tensor.size_in_bytes()).map(drop)),
    ("a warming", |tensor| Selection::of([tensor.clone()]).warm()?.wait().map(drop)),
    ("a pass in order", |tensor| {
        (0..tensor.shape()[0])
            .try_for_each(|row| tensor.read_bytes(row * 2 * COLUMNS as u64, &mut [0; 2 * COLUMNS]))
    }),
    ("every row", |tensor| {
        let rows: Vec<_> = (0..tensor.shape()[0]).rev().collect();
        tensor.gather_rows(&rows, &mut vec![0.0; tensor.element_count() as usize])
    }),
    ("a transposed product", |tensor| product(&tensor.transpose(0, 1)?)),
    ("a reshaped view", |tensor| all_bytes(&tensor.reshape(&[tensor.element_count()])?)),
    ("joined rows", |tensor| all_bytes(&Tensor::concat(&[tensor.narrow(0, 0, 1)?, tensor.clone()], 0)?)),
    ("joined columns", |tensor| all_bytes(&Tensor::concat(&[tensor.clone(), tensor.clone()], 1)?)),
    ("another checkpoint", |tensor| all_bytes(&renamed(tensor)?.tensor("other")?)),
    ("its verification", |tensor| renamed(tensor)?.verify().map(drop)),
    ("its content digest", |tensor| renamed(tensor)?.content_digest().map(drop)),
];

const PARTIAL_CALLS: [Call; 6] = [
    ("an element", |tensor| tensor.read_floats(5, &mut [0.0])),
    ("rows", |tensor| tensor.gather_rows(&[7, 3], &mut [0.0; 2 * COLUMNS])),
    ("a slice", |tensor| all_floats(&tensor.narrow(0, 1, 2)?)),
    ("a mapped slice", |tensor| tensor.select(0, 1)?.map().map(drop)),
    ("a product of rows", |tensor| tensor.dot_row_range(1..3, &[0.0; COLUMNS], &mut [0.0; 2], 1)),
    ("joined rows", |tensor| {
        Tensor::concat(&[tensor.clone(), tensor.clone()], 0)?.gather_rows(&[7, 3], &mut [0.0; 2 * COLUMNS])
    }),
];

#[test]
fn every_call_that_uses_a_whole_tensor_finds_a_flipped_bit() {
    let folder = tempfile::tempdir().unwrap();
    let path = damaged(folder.path(), LARGE_ROWS);
    let sound = write(folder.path().join("sound.zt"), DType::BF16, LARGE_ROWS, &WriteOptions::new());
    for (name, call) in WHOLE_CALLS {
        let tensor = load(&path);
        assert_mismatch(call(&tensor), name);
        assert_mismatch(tensor.read_floats(5, &mut [0.0]), &format!("a read after {name}"));
        let tensor = load(&sound);
        call(&tensor).unwrap();
        assert!(tensor.is_checked(), "{name}");
    }
    assert_mentions(&all_bytes(&load(&path)).unwrap_err(), &["2100.zt", "'t'", "digest mismatch"]);
    assert_mismatch(Checkpoint::open(&path).unwrap().warm().unwrap().wait(), "warming the checkpoint");
}

#[test]
fn a_part_is_checked_only_if_its_tensor_is_small() {
    let folder = tempfile::tempdir().unwrap();
    let [small, large] = [SMALL_ROWS, LARGE_ROWS].map(|rows| damaged(folder.path(), rows));
    for (name, call) in PARTIAL_CALLS {
        assert_mismatch(call(&load(&small)), name);
        call(&load(&large)).unwrap();
    }
}

#[test]
fn a_mapping_of_over_256_mib_goes_ahead_unchecked() {
    let folder = tempfile::tempdir().unwrap();
    let mut writer = CheckpointWriter::create(folder.path().join("m.zt"), &WriteOptions::new()).unwrap();
    writer.begin("t", DType::U8, &[257, 1 << 20]).unwrap();
    let row = vec![1; 1 << 20];
    (0..257).for_each(|_| writer.append(&row).unwrap());
    let tensor = load(&writer.commit().unwrap());
    assert_eq!(tensor.map().unwrap().len(), 257 << 20);
    assert!(!tensor.is_checked());
}

#[test]
fn the_option_checks_everything_or_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let path = damaged(folder.path(), LARGE_ROWS);
    let open = |verify| Checkpoint::open_with(&path, &OpenOptions::new().verify_on_load(verify)).unwrap();
    assert_mismatch(open(true).tensor("t"), "a load");
    let careless = open(false);
    for (_, call) in WHOLE_CALLS.iter().filter(|(name, _)| *name != "its verification") {
        call(&careless.tensor("t").unwrap()).unwrap();
    }
    convert(&careless, folder.path().join("copy.zt"), &WriteOptions::new()).unwrap();
    assert_mismatch(careless.verify(), "verify");
}

#[test]
fn a_whole_read_fetches_its_bytes_once_and_a_digest_is_checked_once() {
    let folder = tempfile::tempdir().unwrap();
    for (dtype, compresses) in [(DType::U8, false), (DType::BF16, false), (DType::BF16, true)] {
        let options = WriteOptions::new().compress(compresses).overwrite(true);
        let file = fs::read(write(folder.path().join("m.zt"), dtype, LARGE_ROWS, &options)).unwrap();
        for call in [all_bytes, all_floats, all_pieces] {
            let (checkpoint, source) = Counting::open(file.clone());
            let tensor = checkpoint.tensor("t").unwrap();
            assert!(source.passes(|| call(&tensor).unwrap()) <= 1.0, "{dtype} {compresses}");
            assert_eq!(
                source.bytes_fetched(|| checkpoint.tensor("t").unwrap().prepare_whole_read().unwrap()),
                0
            );
        }
    }
}

#[test]
fn a_flipped_bit_is_found_in_every_format_with_digests() {
    for (case, has_digests) in [
        ("zt/canonical", true),
        ("tenso/v4-integrity", true),
        ("tenso/v4-bundle-integrity", true),
        ("pytorch/state-dict", true),
        ("pytorch/offset-views", true),
        ("numpy/npz-stored", true),
        ("pytorch/without-checksums", false),
    ] {
        let sound = Checkpoint::open(sound_checkpoint_in(&fixtures().join(case)).unwrap()).unwrap();
        let mut flipped = 0;
        for info in sound.tensors().unwrap() {
            let folder = tempfile::tempdir().unwrap();
            copy_folder(&fixtures().join(case), folder.path());
            let path = sound_checkpoint_in(folder.path()).unwrap();
            if flip_last_byte(&path, info.name()) {
                let outcome = all_bytes(&Checkpoint::open(path).unwrap().tensor(info.name()).unwrap());
                let expected = has_digests.then_some(ErrorKind::DigestMismatch);
                assert_eq!(outcome.err().map(|error| error.kind()), expected, "{case}: {info:?}");
                flipped += 1;
            }
        }
        assert!(flipped > 0, "{case}");
    }
}

#[test]
fn a_gather_from_a_deflated_array_checks_its_crc_whichever_rows_it_has() {
    let mut bytes = deflated_npz(&npy("|u1", false, &[200, 1000], &bytes(100)[..200_000]));
    let record = bytes.windows(4).rposition(|mark| mark == b"PK\x01\x02").unwrap();
    bytes[record + 16] ^= 1;
    for rows in [[0, 1], [199, 0]] {
        let tensor = Counting::open(bytes.clone()).0.tensor("a").unwrap();
        assert_mentions(&tensor.gather_rows(&rows, &mut [0.0; 2000]).unwrap_err(), &["CRC-32"]);
    }
}

#[test]
fn damage_gets_no_fresh_digest_through_a_view_in_another_checkpoint() {
    let folder = tempfile::tempdir().unwrap();
    let view = load(&damaged(folder.path(), LARGE_ROWS)).narrow(0, 0, 2).unwrap().transpose(0, 1).unwrap();
    let target = folder.path().join("copy.zt");
    assert_mismatch(convert(&renamed(&view).unwrap(), &target, &WriteOptions::new()), "a conversion");
    assert!(!target.exists());
}

#[test]
fn a_flipped_bit_in_the_name_of_a_zip_member_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let mut bytes = fs::read(sound_checkpoint_in(&fixtures().join("numpy/npz-stored")).unwrap()).unwrap();
    // The name follows the 46 fixed bytes of a directory record.
    let record = bytes.windows(4).rposition(|mark| mark == b"PK\x01\x02").unwrap();
    bytes[record + 46] ^= 2;
    fs::write(folder.path().join("m.npz"), bytes).unwrap();
    let error = Checkpoint::open(folder.path().join("m.npz")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Malformed);
    assert_mentions(&error, &["m.npz", "another name"]);
}

#[test]
#[cfg(unix)]
fn every_call_fails_10_ms_after_the_file_is_written_over() {
    let folder = tempfile::tempdir().unwrap();
    for (file, compresses) in [("m.safetensors", false), ("m.zt", true)] {
        let path =
            write(folder.path().join(file), DType::BF16, 100, &WriteOptions::new().compress(compresses));
        let tensor = Checkpoint::open_with(&path, &tensormap::bridge::options_with_mapped_reads())
            .unwrap()
            .tensor("t")
            .unwrap();
        let turned = renamed(&tensor.transpose(0, 1).unwrap()).unwrap();
        // After these reads the bytes come from the mapping, or from the cache of decoded ones.
        for _ in 0..4 {
            all_floats(&tensor).unwrap();
            all_floats(&turned.tensor("other").unwrap()).unwrap();
        }
        // A file's time has the grain of the kernel's tick too.
        std::thread::sleep(std::time::Duration::from_millis(10));
        fs::write(&path, [fs::read(&path).unwrap(), vec![0; usize::from(compresses)]].concat()).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(10));

        let reads = WHOLE_CALLS
            .iter()
            .chain(&PARTIAL_CALLS)
            .filter(|(name, _)| !name.contains("warming") && !name.contains("map"));
        for (name, call) in reads {
            assert_mentions(&call(&tensor).expect_err(name), &[file, "changed while in use"]);
        }
        assert!(tensor.map().is_err());
        let converted = convert(&turned, folder.path().join("copy.zt"), &WriteOptions::new());
        assert_mentions(&converted.unwrap_err(), &[file, "changed while in use"]);
    }
}

#[test]
#[cfg(unix)]
fn a_file_that_is_replaced_by_a_rename_is_still_read() {
    let folder = tempfile::tempdir().unwrap();
    let path = write(folder.path().join("m.safetensors"), DType::BF16, 2, &WriteOptions::new());
    let tensor = load(&path);
    write(path, DType::BF16, 3, &WriteOptions::new().overwrite(true));
    assert_eq!(bytes_of(&tensor), bytes(2));
}
