//! Writing, framing and refusing Tenso packets. Reading sound ones is in the contract.

use std::fs;
use std::io::Write;
use std::sync::Arc;

use fastrand::Rng;
use tensormap::tenso::{self, Framer, Member, Options, PacketInfo};
use tensormap::{Checkpoint, CheckpointWriter, DType, ErrorKind, Result, Tensor, WriteOptions};

use crate::support::*;

const DTYPES: [&str; 15] = [
    "BOOL", "U8", "I8", "U16", "I16", "U32", "I32", "U64", "I64", "F16", "BF16", "F32", "F64", "C64", "C128",
];

fn packet(case: &str) -> Vec<u8> {
    fs::read(fixtures().join("tenso").join(case).join("packet.tenso")).unwrap()
}

fn decode(packet: &[u8]) -> Result<Checkpoint> {
    tenso::decode(Arc::new(packet.to_vec()))
}

/// Receives only what the framer asks for, and returns the length that it settles on.
fn frame(framer: &mut Framer, stream: &[u8]) -> usize {
    let mut received = 0;
    loop {
        match framer.needed(&stream[..received]).unwrap() as usize {
            needed if needed <= received => return needed,
            needed => received = needed,
        }
    }
}

#[test]
fn packets_are_written_as_python_wrote_them() {
    let mut cases: Vec<_> =
        DTYPES.iter().chain(&["scalar", "empty", "rank-14"]).map(|name| name.to_lowercase()).collect();
    cases = cases
        .iter()
        .flat_map(|case| [format!("v2-{case}"), format!("v4-{case}")])
        .filter(|case| case != "v2-bf16")
        .collect();
    cases.extend(["v4-integrity", "v4-bundle", "v4-bundle-integrity"].map(String::from));
    for case in cases {
        let expected = packet(&case);
        let checkpoint = decode(&expected).unwrap();
        let infos = checkpoint.tensors_in_file_order().unwrap();
        let members: Vec<Member> =
            infos.iter().map(|info| (info.name(), info.dtype(), info.shape())).collect();
        let options = Options::new().protocol(expected[4]).checksum(case.contains("integrity"));
        let mut encoder = match members[..] {
            [(_, dtype, shape)] => options.dense(dtype, shape, Vec::new()).unwrap(),
            _ => options.bundle(&members, Vec::new()).unwrap(),
        };
        members
            .iter()
            .for_each(|(name, ..)| encoder.write_all(&bytes_of(&checkpoint.tensor(name).unwrap())).unwrap());
        assert!(encoder.finish().unwrap() == expected, "{case}");
    }
}

#[test]
fn any_tensors_survive_any_options_and_any_cuts() {
    let mut framer = Framer::default();
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let is_bundle = random.bool();
        let tensors: Vec<_> = (0..if is_bundle { random.usize(0..5) } else { 1 })
            .map(|number| {
                let dtype = DType::from_name(random.choice(DTYPES).unwrap()).unwrap();
                let mut shape: Vec<u64> = (0..random.usize(0..5)).map(|_| random.u64(0..7)).collect();
                if seed % 40 == 0 {
                    shape = vec![700_000 / dtype.block_bytes()];
                }
                let size = dtype.size_in_bytes(shape.iter().product()).unwrap();
                let bytes: Vec<u8> = (0..size).map(|_| random.u8(..=(seed % 3 * 127) as u8)).collect();
                (if is_bundle { format!("重{number}.w") } else { "tensor".into() }, dtype, shape, bytes)
            })
            .collect();
        let options = Options::new()
            .protocol(random.choice([2, 4]).unwrap())
            .checksum(random.bool())
            .compress(random.bool());
        let members: Vec<Member> =
            tensors.iter().map(|(name, dtype, shape, _)| (&name[..], *dtype, &shape[..])).collect();
        let mut encoder = match is_bundle {
            true => options.bundle(&members, Vec::new()).unwrap(),
            false => options.dense(members[0].1, members[0].2, Vec::new()).unwrap(),
        };
        let bodies: Vec<u8> = tensors.iter().flat_map(|(.., bytes)| bytes.clone()).collect();
        bodies.chunks(random.usize(1..=bodies.len() + 1)).for_each(|piece| encoder.write_all(piece).unwrap());
        let written = encoder.finish().unwrap();

        assert_eq!(frame(&mut framer, &written), written.len(), "seed {seed}");
        let checkpoint = decode(&written).unwrap();
        assert_eq!(checkpoint.tensors().unwrap().len(), tensors.len());
        for (name, dtype, shape, bytes) in &tensors {
            let tensor = checkpoint.tensor(name).unwrap();
            assert!(
                (tensor.dtype(), tensor.shape(), &bytes_of(&tensor)) == (*dtype, shape, bytes),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn every_packet_is_framed_exactly_and_refused_when_cut() {
    let mut packets = vec![fs::read(fixtures().join("tenso/v4-parts/strings.tenso")).unwrap()];
    for folder in folders_in(&fixtures().join("tenso")) {
        let case = folder.file_name().unwrap().to_str().unwrap();
        packets.extend((case != "v4-cut-short" && case != "v4-appended").then(|| packet(case)));
    }
    for packet in packets {
        assert_eq!(frame(&mut Framer::default(), &packet), packet.len());
        assert_eq!(Framer::default().needed(&packet.repeat(2)).unwrap(), packet.len() as u64);
        for end in (0..packet.len()).rev().step_by(packet.len() / 40 + 1) {
            assert_mentions(&decode(&packet[..end]).unwrap_err(), &["truncated"]);
        }
    }
}

#[test]
fn information_needs_only_the_header() {
    let dense = packet("v2-rank-14");
    let info = PacketInfo::parse(&dense[..8 + 14 * 4]).unwrap();
    assert_eq!(
        (info.protocol(), info.layout(), info.dtype(), info.shape().len()),
        (2, "dense", Some(DType::I16), 14)
    );
    assert_eq!(info.plain_body(), Some(64..dense.len() as u64));
    assert_mentions(&PacketInfo::parse(&dense[..63]).unwrap_err(), &["truncated", "shape"]);

    let info = PacketInfo::parse(&packet("v4-compressed-integrity")[..18]).unwrap();
    assert_eq!((info.has_checksum(), info.is_compressed(), info.plain_body()), (true, true, None));
    let info = PacketInfo::parse(&packet("v4-csc")[..18]).unwrap();
    assert_eq!(
        (info.layout(), info.dtype(), info.shape(), info.element_count()),
        ("csc", None, &[7, 11][..], 77)
    );
}

#[test]
fn a_changed_byte_fails_its_checksum() {
    // The last is in a quantised packet's scales.
    for (case, at) in [("v4-integrity", 70), ("v4-compressed-integrity", 200), ("v4-quantized-wide", 100)] {
        let mut damaged = packet(case);
        damaged[at] ^= 1;
        assert_eq!(decode(&damaged).unwrap_err().kind(), ErrorKind::DigestMismatch, "{case}");
    }
}

#[test]
fn unsound_and_unknown_packets_are_refused() {
    use ErrorKind::{LimitExceeded, Malformed, Unsupported};
    for (case, at, bytes, kind, word) in [
        ("v4-f32", 0, &b"TNSX"[..], Malformed, "TNSO"),
        ("v4-f32", 4, &[5], Unsupported, "protocol 5"),
        ("v4-f32", 5, &[0, 4], Unsupported, "GPU"),
        ("v4-f32", 5, &[1, 8], Unsupported, "flags"),
        ("v4-f32", 7, &[99], Unsupported, "code 99"),
        ("v4-f32", 8, &[200], LimitExceeded, "rank"),
        ("v4-rank-14", 10, &[0xff; 12], Malformed, "overflows"),
        ("v4-bundle", 5, &[18], Malformed, "contradict"),
        ("v4-bundle", 14, &[0xff], Malformed, "UTF-8"),
        ("v4-compressed", 64, &[0], Malformed, "LZ4"),
        ("v4-compressed", 13, &[9], Malformed, "cannot hold"),
        ("v4-csr", 10, &[8], Malformed, "indptr"),
        ("v4-quantized-wide", 18, &[3], Unsupported, "scheme 3"),
        ("v4-quantized-wide", 19, &[2], Malformed, "axis 2"),
        ("v4-quantized-wide", 19, &[0], Malformed, "scales"),
    ] {
        let mut damaged = packet(case);
        damaged[at..][..bytes.len()].copy_from_slice(bytes);
        let error = decode(&damaged).unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
        assert_mentions(&error, &[word]);
    }
    let nested = (0..100).fold(packet("v4-u8"), |inner, _| {
        [b"TNSO\x04\x10\0\0\x01\0\x01\0\0\0k", &(inner.len() as u32).to_le_bytes()[..], &inner].concat()
    });
    assert_eq!(decode(&nested).unwrap_err().kind(), LimitExceeded);
}

#[test]
fn what_tenso_cannot_hold_is_refused_before_any_byte() {
    let names: Vec<_> = (0..256).map(|number| number.to_string()).collect();
    let many: Vec<Member> = names.iter().map(|name| (&name[..], DType::U8, &[0][..])).collect();
    for (members, word) in [
        (&many[..], "255"),
        (&[many[0], many[0]], "twice"),
        (&[("w", DType::F8_E4M3, &[1])], "F8_E4M3"),
        (&[("w", DType::U8, &[0, 1 << 32])], "32 bits"),
        (&[("w", DType::U8, &[1; 33])], "32 dimensions"),
        (&[("w", DType::U8, &[1_000_000_001])], "elements"),
        (&[("w", DType::F64, &[1 << 29])], "4 GiB"),
    ] {
        let mut out = Vec::new();
        assert_mentions(&Options::new().bundle(members, &mut out).err().unwrap(), &[word]);
        assert!(out.is_empty());
    }
    assert!(Options::new().bundle(&many[1..], Vec::new()).unwrap().finish().is_ok());
    assert_mentions(
        &Options::new().protocol(3).dense(DType::U8, &[], Vec::new()).err().unwrap(),
        &["2 or 4"],
    );
}

#[test]
fn a_body_must_have_its_exact_size() {
    let start = || Options::new().dense(DType::U16, &[2], Vec::new()).unwrap();
    assert!(start().write_all(&[0; 5]).is_err());
    let mut short = start();
    short.write_all(&[0; 3]).unwrap();
    assert_eq!(short.finish().unwrap_err().kind(), ErrorKind::InvalidArgument);
}

#[test]
fn strings_are_listed_and_give_their_parts() {
    assert_eq!(assert_only_parts_are_read("tenso/v4-parts", "strings.tenso"), 1);
}

#[test]
fn a_plain_body_is_mapped_from_a_file_and_located_in_memory() {
    let tensor = Checkpoint::open(fixtures().join("tenso/v4-alignment-256/packet.tenso"))
        .unwrap()
        .tensor("tensor")
        .unwrap();
    assert_eq!((tensor.file_range().unwrap().file_offset(), tensor.source_range()), (256, None));

    let tensor = Tensor::from_source("t", DType::U8, &[2, 3], Arc::new(vec![0, 1, 2, 3, 4, 5])).unwrap();
    let (row, column) = (tensor.select(0, 1).unwrap(), tensor.select(1, 1).unwrap());
    assert_eq!(
        (row.source_range(), column.source_range(), floats_of(&column)),
        (Some(3..6), None, vec![1.0, 4.0])
    );
    let error = Tensor::from_source("t", DType::U16, &[2, 3], Arc::new(vec![0; 6])).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidArgument);
}

#[test]
fn a_converted_file_is_the_packet_that_python_wrote() {
    let folder = tempfile::tempdir().unwrap();
    for case in ["v2-f32", "v4-bf16", "v4-empty", "v4-bundle"] {
        let (source, path) = (decode(&packet(case)).unwrap(), folder.path().join(format!("{case}.tenso")));
        let mut writer =
            CheckpointWriter::create(&path, &WriteOptions::new().tenso_protocol(packet(case)[4])).unwrap();
        for info in source.tensors_in_file_order().unwrap() {
            writer.write_tensor(info.name(), &source.tensor(info.name()).unwrap()).unwrap();
        }
        assert!(fs::read(writer.commit().unwrap()).unwrap() == packet(case), "{case}");
    }
}

#[test]
fn a_file_holds_any_names_in_any_order() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.tenso");
    for names in [&[][..], &["tensor"], &["w"], &["tensor", "a", ""], &["a.b", "tensor"]] {
        for compress in [false, true] {
            let mut writer =
                CheckpointWriter::create(&path, &WriteOptions::new().overwrite(true).compress(compress))
                    .unwrap();
            let bytes = |name: &str| name.repeat(100_000).into_bytes();
            for name in names {
                writer.write_bytes(name, DType::U8, &[bytes(name).len() as u64], &bytes(name)).unwrap();
            }
            let checkpoint = Checkpoint::open(writer.commit().unwrap()).unwrap();
            assert_eq!(checkpoint.tensors().unwrap().len(), names.len());
            assert!(
                names.iter().all(|name| bytes_of(&checkpoint.tensor(name).unwrap()) == bytes(name)),
                "{names:?}"
            );
            assert!(!compress || fs::metadata(&path).unwrap().len() < 10_000);
            assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
        }
    }
}

#[test]
fn what_a_file_cannot_hold_names_the_option() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.tenso");
    let convert = |source: &str, options: WriteOptions| {
        tensormap::convert(&Checkpoint::open(fixtures().join(source)).unwrap(), &path, &options)
    };
    let (training, floats) = ("pytorch/nested/model.pt", "pytorch/fp8-and-unsigned/model.pt");
    assert_mentions(&convert(training, WriteOptions::new()).unwrap_err(), &["out.tenso", "--drop-metadata"]);
    assert_mentions(&convert(floats, WriteOptions::new()).unwrap_err(), &["F8_", "--cast"]);
    assert_mentions(&convert(floats, WriteOptions::new().shard_size_in_bytes(1)).unwrap_err(), &["shards"]);
    let elsewhere = CheckpointWriter::create(
        folder.path().join("out.safetensors"),
        &WriteOptions::new().tenso_protocol(2),
    );
    assert_mentions(&elsewhere.unwrap_err(), &[".tenso"]);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    convert(training, WriteOptions::new().drop_metadata(true)).unwrap();
    convert(floats, WriteOptions::new().overwrite(true).cast(DType::F32)).unwrap();
    convert("tenso/v4-quantized/packet.tenso", WriteOptions::new().overwrite(true)).unwrap();

    let mut writer = CheckpointWriter::create(&path, &WriteOptions::new().overwrite(true)).unwrap();
    let outcomes: Vec<_> =
        (0..256).map(|number| writer.write_bytes(&number.to_string(), DType::U8, &[], &[0])).collect();
    assert_mentions(outcomes[255].as_ref().unwrap_err(), &["255", "name filter"]);
    assert_eq!(Checkpoint::open(writer.commit().unwrap()).unwrap().tensors().unwrap().len(), 255);
}
