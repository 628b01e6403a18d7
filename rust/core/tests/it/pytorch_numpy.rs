//! What the contract cannot say about PyTorch and NumPy files: mapping, sizes, metadata, parts and cost.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tensormap::{Checkpoint, DType, ErrorKind, Result, Source, Value};

use crate::support::*;

#[cfg(all(unix, target_pointer_width = "64"))]
const GIB: u64 = 1 << 30;

fn open(path: &str) -> Checkpoint {
    Checkpoint::open(fixtures().join(path)).unwrap()
}

/// A member of a zip archive. Its `stored` bytes are `start`, a hole, and `end`.
struct Member<'a> {
    name: &'a str,
    start: &'a [u8],
    end: &'a [u8],
    stored: u64,
    /// The decoded length, if it is deflated.
    inflated: Option<u64>,
}

fn whole<'a>(name: &'a str, start: &'a [u8]) -> Member<'a> {
    Member { name, start, end: &[], stored: start.len() as u64, inflated: None }
}

/// A ZIP64 archive with no checksums.
fn write_zip(path: &Path, members: &[Member]) {
    let (mut file, mut directory) = (File::create(path).unwrap(), Vec::new());
    let longs = |values: &[u64]| values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>();
    for Member { name, start, end, stored, inflated } in members {
        let method = if inflated.is_some() { 8 } else { 0 };
        let fields =
            [&[45, 0, 0, 0, method, 0][..], &[0; 8], &[0xff; 8], &[name.len() as u8, 0, 28, 0]].concat();
        let sizes = longs(&[inflated.unwrap_or(*stored), *stored, file.stream_position().unwrap()]);
        let name = [name.as_bytes(), &[1, 0, 24, 0], &sizes].concat();
        directory.extend([b"PK\x01\x02\x2d\x00", &fields[..], &[0; 10], &[0xff; 4], &name].concat());
        file.write_all(&[b"PK\x03\x04", &fields[..], &name, start].concat()).unwrap();
        file.seek(SeekFrom::Current((stored - (start.len() + end.len()) as u64) as i64)).unwrap();
        file.write_all(end).unwrap();
    }
    let (offset, count, length) =
        (file.stream_position().unwrap(), members.len() as u64, directory.len() as u64);
    let end64 =
        [b"PK\x06\x06", &longs(&[44])[..], &[45, 0, 45, 0], &longs(&[0, count, count, length, offset])]
            .concat();
    let locator = [b"PK\x06\x07\0\0\0\0", &longs(&[offset + length])[..], &[1, 0, 0, 0]].concat();
    let end = [&b"PK\x05\x06\0\0\0\0"[..], &[0xff; 12], &[0, 0]].concat();
    file.write_all(&[directory, end64, locator, end].concat()).unwrap();
}

fn npy_header(length: u64) -> Vec<u8> {
    let text = format!("{{'descr': '|u1', 'fortran_order': False, 'shape': ({length},)}}");
    [b"\x93NUMPY\x01\x00", &[text.len() as u8, 0][..], text.as_bytes()].concat()
}

#[cfg(all(unix, target_pointer_width = "64"))]
#[track_caller]
fn assert_maps(checkpoint: &Checkpoint, name: &str, size: u64, end: &[u8]) {
    let tensor = checkpoint.tensor(name).unwrap();
    let (mapped, mut read) = (tensor.map().unwrap(), vec![0; end.len()]);
    tensor.read_bytes(size - end.len() as u64, &mut read).unwrap();
    // SAFETY: nothing changes the file while it is mapped.
    let mapped = unsafe { mapped.as_slice() };
    assert_eq!((mapped.len() as u64, &mapped[mapped.len() - end.len()..], &read[..]), (size, end, end));
}

#[cfg(all(unix, target_pointer_width = "64"))]
#[test]
fn a_zip64_checkpoint_is_mapped_past_4_gib() {
    let long = |value: u64| [&[0x8a, 8][..], &value.to_le_bytes()].concat();
    let tensor = |key: u8, offset: u64, count: u64| {
        let storage = [
            b"(U\x07storagectorch\nByteStorage\nU\x01",
            &[key][..],
            b"U\x03cpu",
            &long(offset + count),
            b"tQ",
        ];
        let view = [long(offset), long(count), b"\x85K\x01\x85\x89}tR".into()].concat();
        [b"ctorch._utils\n_rebuild_tensor_v2\n(", &storage.concat()[..], &view].concat()
    };
    let tensors = [tensor(b'0', 0, 5 * GIB), tensor(b'0', 5 * GIB - 2, 2), tensor(b'1', 0, 3)].concat();
    let pickle = [b"\x80\x02(", &tensors[..], b"t."].concat();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.pt");
    let large = Member { name: "m/data/0", start: &[], end: &[7, 8], stored: 5 * GIB, inflated: None };
    write_zip(&path, &[whole("m/data.pkl", &pickle), large, whole("m/data/1", &[1, 2, 3])]);
    let checkpoint = Checkpoint::open(&path).unwrap();
    assert_maps(&checkpoint, "0", 5 * GIB, &[0, 7, 8]);
    assert_maps(&checkpoint, "1", 2, &[7, 8]);
    assert_maps(&checkpoint, "2", 3, &[1, 2, 3]);
}

#[cfg(all(unix, target_pointer_width = "64"))]
#[test]
fn arrays_are_mapped_past_4_gib() {
    let folder = tempfile::tempdir().unwrap();
    let (npz, npy) = (folder.path().join("a.npz"), folder.path().join("a.npy"));
    let (header, small) = (npy_header(5 * GIB), [npy_header(2), vec![1, 2]].concat());
    let stored = header.len() as u64 + 5 * GIB;
    let large = Member { name: "large.npy", start: &header, end: &[9], stored, inflated: None };
    write_zip(&npz, &[large, whole("small.npy", &small)]);
    let checkpoint = Checkpoint::open(&npz).unwrap();
    assert_maps(&checkpoint, "large", 5 * GIB, &[0, 9]);
    assert_maps(&checkpoint, "small", 2, &[1, 2]);

    fs::write(&npy, header).unwrap();
    let mut file = File::options().append(true).open(&npy).unwrap();
    file.set_len(stored - 1).and_then(|()| file.write_all(&[9])).unwrap();
    assert_maps(&Checkpoint::open(&npy).unwrap(), "tensor", 5 * GIB, &[0, 9]);
}

#[test]
fn a_deflated_member_that_is_read_in_order_is_inflated_once() {
    struct Counting(Vec<u8>, AtomicU64);
    impl Source for Counting {
        fn size(&self) -> u64 {
            self.0.size()
        }
        fn read_at(&self, offset: u64, dst: &mut [u8]) -> Result<()> {
            self.1.fetch_add(dst.len() as u64, Ordering::Relaxed);
            self.0.read_at(offset, dst)
        }
    }
    let mut random = fastrand::Rng::with_seed(1);
    let values: Vec<u8> = (0..3_000_000).map(|_| random.u8(..16)).collect();
    let (array, mut deflated) = ([npy_header(values.len() as u64), values.clone()].concat(), Vec::new());
    flate2::read::DeflateEncoder::new(&array[..], flate2::Compression::fast())
        .read_to_end(&mut deflated)
        .unwrap();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.npz");
    write_zip(&path, &[Member { inflated: Some(array.len() as u64), ..whole("a.npy", &deflated) }]);

    let source = Arc::new(Counting(fs::read(path).unwrap(), AtomicU64::new(0)));
    let checkpoint = Checkpoint::from_source("a.npz", source.clone()).unwrap();
    source.1.store(0, Ordering::Relaxed);
    let mut piece = [0; 1000];
    for (number, expected) in values.chunks(piece.len()).enumerate() {
        checkpoint.tensor("a").unwrap().read_bytes(number as u64 * 1000, &mut piece).unwrap();
        assert!(piece == expected);
    }
    assert_eq!(source.1.load(Ordering::Relaxed), deflated.len() as u64);
}

#[test]
fn whatever_is_contiguous_is_mapped_and_tied_weights_share_their_bytes() {
    let ranges = |path| {
        let checkpoint = open(path);
        let range =
            |name| checkpoint.tensor(name).unwrap().file_range().ok().map(|range| range.file_offset());
        checkpoint.tensors().unwrap().iter().map(|info| range(info.name())).collect::<Vec<_>>()
    };
    for path in
        ["pytorch/offset-views/model.pt", "pytorch/legacy-nested/model.pt", "numpy/npz-stored/arrays.npz"]
    {
        assert!(!ranges(path).contains(&None), "{path}");
    }
    for path in ["pytorch/deflated/model.pt", "pytorch/big-endian/model.pt", "numpy/npy-fortran/array.npy"] {
        assert!(ranges(path).iter().all(Option::is_none), "{path}");
    }
    let tied = ranges("pytorch/tied/model.pt");
    assert_eq!(
        tied.iter()
            .flatten()
            .filter(|&&offset| tied.iter().filter(|&&o| o == Some(offset)).count() == 3)
            .count(),
        3
    );
}

#[test]
fn the_values_beside_the_tensors_are_metadata() {
    for case in ["training-objects", "training-objects-protocol-5", "legacy-training-objects"] {
        let checkpoint = open(&format!("pytorch/{case}/model.pt"));
        let metadata = checkpoint.metadata().unwrap();
        let integers = |values: &[i128]| {
            Value::Array(values.iter().copied().map(Value::Integer).collect::<Vec<_>>().into())
        };
        for (key, expected) in [
            ("best", Value::Float(0.75)),
            ("half", Value::Float(1.5)),
            ("step", Value::Integer(-7)),
            ("done", Value::Bool(true)),
            ("input", integers(&[3, 8])),
            ("seed", Value::Integer(1 << 100)),
            ("blob", Value::Bytes(vec![0, 0xff])),
            ("dtype", Value::String("torch.bfloat16".into())),
        ] {
            assert_eq!(metadata[key], expected, "{case}: {key}");
        }
        assert!(!metadata.contains_key("history"), "{case}");
        assert_eq!(floats_of(&checkpoint.tensor("history").unwrap()), [1.0, -2.0, 300.0]);
        let Value::Map(arguments) = &metadata["args"] else { panic!("{:?}", metadata["args"]) };
        assert_eq!(arguments["lr"], Value::Float(0.5));
        assert_eq!(arguments["__class__"], Value::String("argparse.Namespace".into()));
    }
}

#[test]
fn a_composite_tensor_refuses_and_gives_its_parts() {
    assert_eq!(assert_only_parts_are_read("pytorch/parts", "composite.pt"), 7);
}

#[test]
fn a_torchscript_buffer_of_the_meta_device_is_listed_and_refuses() {
    let tensor = open("pytorch/torchscript-layouts/meta.pt").tensor("meta").unwrap();
    assert_eq!((tensor.dtype(), tensor.shape()), (DType::F32, &[2, 3][..]));
    assert_mentions(&tensor.read_floats(0, &mut [0.0]).unwrap_err(), &["meta device"]);
}

#[test]
fn arrays_that_hold_no_numbers_are_listed_and_refuse() {
    let checkpoint = open("numpy/npz-numbers-only/mixed.npz");
    for (name, word) in
        [("labels", "strings"), ("config", "pickle"), ("records", "record"), ("dates", "dates")]
    {
        let error = checkpoint.tensor(name).unwrap().read_bytes(0, &mut [0]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        assert_mentions(&error, &["mixed.npz", name, word]);
    }
    let expected = open("numpy/npz-numbers-only/arrays.npz").tensor("weight").unwrap();
    assert_eq!(bytes_of(&checkpoint.tensor("weight").unwrap()), bytes_of(&expected));
}

#[test]
fn a_numpy_array_is_a_tensor_and_not_metadata() {
    let checkpoint = open("field/nested-numpy-arrays/model.pth");
    let Value::Map(params) = &checkpoint.metadata().unwrap()["params"] else { panic!() };
    assert_eq!(Vec::from_iter(params.keys()), ["depth"]);
    assert!(checkpoint.tensor("params.dense.fc.bias").is_ok());
    assert_eq!(checkpoint.verify().unwrap().unverified_count(), 0);
}
