//! The writer: seeded round trips, layouts, casts and refusals.

use std::fs;
use std::path::{Path, PathBuf};

use tensormap::{Checkpoint, CheckpointWriter, DType, ErrorKind, Value, WriteOptions};

use crate::support::{assert_mentions, bytes_of, floats_of, read_json};

#[derive(Clone, Debug, PartialEq)]
struct Sample {
    name: String,
    dtype: DType,
    shape: Vec<u64>,
    bytes: Vec<u8>,
}

fn draw(random: &mut fastrand::Rng, dtypes: &[DType]) -> Vec<Sample> {
    let mut samples: Vec<Sample> = Vec::new();
    for number in 0..random.usize(0..12) {
        let name =
            format!("{}{number}", random.choice(["w", "layers.", "é\"\\\n", "𝕏/", "a.long.name."]).unwrap());
        if let Some(tied) = random.choice(&samples).filter(|_| random.u8(..5) == 0) {
            samples.push(Sample { name, ..tied.clone() });
            continue;
        }
        let dtype = *random.choice(dtypes).unwrap();
        let mut shape: Vec<_> = (0..random.usize(..4)).map(|_| random.u64(..8)).collect();
        if dtype.block_elements() > 1 || random.u8(..8) == 0 {
            shape.push(dtype.block_elements() * random.u64(1..3000 / dtype.block_elements() + 2));
        }
        let mut bytes = vec![0; dtype.size_in_bytes(shape.iter().product()).unwrap() as usize];
        random.fill(&mut bytes);
        if dtype == DType::BOOL {
            bytes.iter_mut().for_each(|byte| *byte &= 1);
        }
        samples.push(Sample { name, dtype, shape, bytes });
    }
    samples
}

/// Writes the samples in a random order and in random pieces.
fn write(path: &Path, options: &WriteOptions, samples: &[Sample], random: &mut fastrand::Rng) -> PathBuf {
    let mut shuffled: Vec<_> = samples.iter().collect();
    random.shuffle(&mut shuffled);
    let mut writer = CheckpointWriter::create(path, options).unwrap();
    for Sample { name, dtype, shape, bytes } in shuffled {
        writer.begin(name, *dtype, shape).unwrap();
        let piece = random.usize(1..=bytes.len().max(1));
        bytes.chunks(piece).for_each(|piece| writer.append(piece).unwrap());
    }
    writer.commit().unwrap()
}

fn read(path: &Path) -> Vec<Sample> {
    let checkpoint = Checkpoint::open(path).unwrap();
    checkpoint.verify().unwrap();
    let sample = |name: &str| {
        let tensor = checkpoint.tensor(name).unwrap();
        Sample {
            name: name.into(),
            dtype: tensor.dtype(),
            shape: tensor.shape().into(),
            bytes: bytes_of(&tensor),
        }
    };
    checkpoint.tensors().unwrap().iter().map(|info| sample(info.name())).collect()
}

fn files(folder: &Path) -> Vec<(String, Vec<u8>)> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    let mut files: Vec<_> = entries
        .map(|entry| (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap()))
        .collect();
    files.sort();
    files
}

fn offset_of(checkpoint: &Checkpoint, name: &str) -> u64 {
    checkpoint.tensor(name).unwrap().file_range().unwrap().file_offset()
}

fn dtypes_but(names: &[&str], quantized: bool) -> Vec<DType> {
    let absent = |name| ["UNKNOWN", "U4", "I4", "U2", "I2"].contains(&name) || names.contains(&name);
    DType::all().filter(|dtype| !absent(dtype.name()) && (quantized || !dtype.is_quantized())).collect()
}

#[test]
fn safetensors_round_trips_with_every_tensor_aligned() {
    for seed in 0..40 {
        let (mut random, folder) = (fastrand::Rng::with_seed(seed), tempfile::tempdir().unwrap());
        let mut samples = draw(&mut random, &dtypes_but(&["C128"], false));
        let options = WriteOptions::new().shard_size_in_bytes(if seed % 2 == 0 {
            u64::MAX
        } else {
            random.u64(1..2000)
        });
        let path = write(&folder.path().join("model.safetensors"), &options, &samples, &mut random);
        samples.sort_by(|a, b| a.name.cmp(&b.name));
        assert!(read(&path) == samples && read(folder.path()) == samples, "seed {seed}");
        let checkpoint = Checkpoint::open(path).unwrap();
        for Sample { name, dtype, .. } in samples.iter().filter(|sample| sample.dtype.block_elements() == 1) {
            assert_eq!(offset_of(&checkpoint, name) % dtype.block_bytes(), 0, "seed {seed}");
        }
    }
}

#[cfg(feature = "zt")]
#[test]
fn zt_round_trips_to_the_same_bytes_in_any_order() {
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut samples = draw(&mut random, &dtypes_but(&["F6_E2M3", "F6_E3M2"], true));
        samples.sort_by(|a, b| a.name.cmp(&b.name));
        let (alignment, compress) = (if seed & 1 == 0 { 65536 } else { 4096 }, seed & 2 != 0);
        let shard_size = if seed & 4 == 0 { u64::MAX } else { random.u64(1..2000) };
        let options = WriteOptions::new()
            .alignment_in_bytes(alignment)
            .compress(compress)
            .shard_size_in_bytes(shard_size);
        let [first, second, plain] = [(); 3].map(|()| tempfile::tempdir().unwrap());
        let path = write(&first.path().join("model.zt"), &options, &samples, &mut random);
        assert!(read(&path) == samples && read(first.path()) == samples, "seed {seed}");

        // A conversion writes in the order of the names, which takes another path through the writer.
        let checkpoint = Checkpoint::open(path).unwrap();
        tensormap::convert(&checkpoint, second.path().join("model.zt"), &options).unwrap();
        assert!(files(first.path()) == files(second.path()), "seed {seed}");
        let plain = write(&plain.path().join("model.zt"), &WriteOptions::new(), &samples, &mut random);
        assert_eq!(
            Checkpoint::open(plain).unwrap().content_digest().unwrap(),
            checkpoint.content_digest().unwrap()
        );
        for sample in samples.iter().filter(|sample| !compress && !sample.bytes.is_empty()) {
            let (offset, first) = (
                offset_of(&checkpoint, &sample.name),
                samples.iter().find(|other| other.bytes == sample.bytes),
            );
            assert_eq!(
                (offset % alignment, offset),
                (0, offset_of(&checkpoint, &first.unwrap().name)),
                "seed {seed}"
            );
        }
    }
}

#[cfg(feature = "zt")]
#[test]
fn large_tied_and_compressed_tensors_round_trip() {
    let (mut random, folder) = (fastrand::Rng::with_seed(1), tempfile::tempdir().unwrap());
    let mut bytes = vec![0; (9 << 20) + 5];
    random.fill(&mut bytes[..1 << 20]);
    let sample = |name: &str, bytes: &[u8]| Sample {
        name: name.into(),
        dtype: DType::U8,
        shape: vec![bytes.len() as u64],
        bytes: bytes.into(),
    };
    let samples = [sample("a", &bytes), sample("b", &bytes), sample("c", &[1; 3])];
    for (name, compress, most) in [("raw.zt", false, 10 << 20), ("zstd.zt", true, 2 << 20)] {
        let path =
            write(&folder.path().join(name), &WriteOptions::new().compress(compress), &samples, &mut random);
        assert!(read(&path) == samples && fs::metadata(path).unwrap().len() < most);
    }
}

#[test]
fn a_header_may_fit_or_outgrow_the_room_left_for_it() {
    for count in [3, 3000] {
        let (mut random, folder) = (fastrand::Rng::with_seed(count), tempfile::tempdir().unwrap());
        let size = (3 << 20) / count;
        let sample = |number| Sample {
            name: format!("t{number:04}"),
            dtype: DType::U8,
            shape: vec![size],
            bytes: vec![number as u8; size as usize],
        };
        let samples: Vec<_> = (0..count).map(sample).collect();
        assert!(
            read(&write(&folder.path().join("m.safetensors"), &WriteOptions::new(), &samples, &mut random))
                == samples
        );
    }
}

#[test]
fn shards_are_named_and_indexed_as_transformers_expects() {
    let folder = tempfile::tempdir().unwrap();
    let options = WriteOptions::new().shard_size_in_bytes(16).metadata("step", Value::Integer(7));
    let mut writer = CheckpointWriter::create(folder.path().join("model.safetensors"), &options).unwrap();
    for (name, size) in [("a", 8), ("b", 8), ("large", 40), ("c", 1)] {
        writer.write_bytes(name, DType::U8, &[size], &vec![1; size as usize]).unwrap();
    }
    let index = writer.commit().unwrap();
    assert_eq!(
        (&index, files(folder.path()).len()),
        (&folder.path().join("model.safetensors.index.json"), 4)
    );
    let [first, second, third] = [1, 2, 3].map(|number| format!("model-0000{number}-of-00003.safetensors"));
    let weight_map = serde_json::json!({"a": first, "b": first, "large": second, "c": third});
    assert_eq!(
        read_json(&index),
        serde_json::json!({"metadata": {"total_size": 57}, "weight_map": weight_map})
    );
    let metadata =
        [("format", "pt"), ("step", "7")].map(|(key, text)| (key.into(), Value::String(text.into())));
    assert_eq!(*Checkpoint::open(folder.path().join(third)).unwrap().metadata().unwrap(), metadata.into());
}

fn cast(from: DType, to: DType, bytes: &[u8]) -> Vec<u16> {
    let folder = tempfile::tempdir().unwrap();
    let sample = Sample {
        name: "t".into(),
        dtype: from,
        shape: vec![bytes.len() as u64 / from.block_bytes()],
        bytes: bytes.into(),
    };
    let options = WriteOptions::new().cast(to);
    let path =
        write(&folder.path().join("m.safetensors"), &options, &[sample], &mut fastrand::Rng::with_seed(3));
    bytemuck::pod_collect_to_vec(&read(&path)[0].bytes)
}

fn assert_too_large(from: DType, to: DType, value: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    let mut writer =
        CheckpointWriter::create(folder.path().join("m.safetensors"), &WriteOptions::new().cast(to)).unwrap();
    let error = writer.write_bytes("t", from, &[], value).unwrap_err();
    assert!(error.to_string().contains("too large"), "{error}");
}

#[test]
fn casts_round_every_tie_to_even_and_round_only_once() {
    // The value of a pattern, by IEEE 754, with infinity standing for the next power of two.
    let value = |bits: u16, mantissa: i32| {
        let (exponent, fraction) = (i32::from(bits >> mantissa), f64::from(bits & ((1 << mantissa) - 1)));
        let significand = if exponent == 0 { fraction } else { fraction + 2f64.powi(mantissa) };
        significand * 2f64.powi(exponent.max(1) - ((1 << (14 - mantissa)) - 1) - mantissa)
    };
    for (dtype, mantissa, infinity) in [(DType::F16, 10, 0x7c00), (DType::BF16, 7, 0x7f80)] {
        let (mut singles, mut doubles, mut expected) = (Vec::new(), Vec::new(), Vec::new());
        for (low, (sign, sign_bit)) in (0..infinity).flat_map(|low| [(low, (1.0, 0)), (low, (-1.0, 0x8000))])
        {
            let tie = (value(low, mantissa) + value(low + 1, mantissa)) / 2.0;
            let single = tie as f32;
            doubles.extend([tie.next_down(), tie, tie.next_up()].map(|near| near * sign));
            singles.extend([single.next_down(), single, single.next_up()].map(|near| near * sign as f32));
            expected.extend([low, low + low % 2, low + 1].map(|bits| bits | sign_bit));
        }
        // The last tie of each sign, and the value above it, round to infinity.
        for position in [1, 2, 4, 5].map(|offset| expected.len() - 6 + offset).into_iter().rev() {
            assert_eq!(expected.remove(position) & 0x7fff, infinity);
            assert_too_large(DType::F32, dtype, &singles.remove(position).to_le_bytes());
            assert_too_large(DType::F64, dtype, &doubles.remove(position).to_le_bytes());
        }
        assert_too_large(DType::F64, dtype, &1e300f64.to_le_bytes());
        assert!(cast(DType::F32, dtype, bytemuck::cast_slice(&singles)) == expected, "{dtype}");
        assert!(cast(DType::F64, dtype, bytemuck::cast_slice(&doubles)) == expected, "{dtype}");
        let odd = cast(
            DType::F64,
            dtype,
            bytemuck::cast_slice(&[f64::INFINITY, f64::NEG_INFINITY, -1e-300, f64::NAN]),
        );
        assert!(odd[..3] == [infinity, infinity | 0x8000, 0x8000] && odd[3] & 0x7fff > infinity);
    }
}

#[test]
fn a_cast_unpacks_an_odd_count_and_leaves_integers() {
    let folder = tempfile::tempdir().unwrap();
    let mut writer =
        CheckpointWriter::create(folder.path().join("m.safetensors"), &WriteOptions::new().cast(DType::F16))
            .unwrap();
    writer.write_bytes("packed", DType::I4, &[3], &[0xf1, 0x07]).unwrap();
    writer.write_bytes("ids", DType::I16, &[1], &[1, 0x7f]).unwrap();
    let checkpoint = Checkpoint::open(writer.commit().unwrap()).unwrap();
    assert_eq!(floats_of(&checkpoint.tensor("packed").unwrap()), [1.0, -1.0, 7.0]);
    assert_eq!(checkpoint.info("ids").unwrap().dtype(), DType::I16);
}

#[test]
fn a_refused_tensor_leaves_the_writer_usable() {
    let folder = tempfile::tempdir().unwrap();
    let mut writer =
        CheckpointWriter::create(folder.path().join("m.safetensors"), &WriteOptions::new()).unwrap();
    writer.write_bytes("a", DType::U8, &[], &[1]).unwrap();
    for (outcome, kind, word) in [
        (writer.write_bytes("a", DType::U8, &[], &[2]), ErrorKind::InvalidArgument, "already"),
        (writer.write_bytes("b", DType::F32, &[2], &[0; 7]), ErrorKind::InvalidArgument, "8 bytes"),
        (writer.begin("b", DType::F32, &[1 << 40, 1 << 40]), ErrorKind::InvalidArgument, "overflows"),
        (writer.begin("b", DType::Q8_0, &[32]), ErrorKind::Unsupported, "--cast"),
        (writer.begin("b", DType::F4, &[3]), ErrorKind::Unsupported, "--cast"),
        (writer.begin("b", DType::C128, &[1]), ErrorKind::Unsupported, "--exclude"),
        (writer.begin("__metadata__", DType::U8, &[1]), ErrorKind::Unsupported, "reserves"),
        (writer.append(&[1]), ErrorKind::InvalidArgument, "no tensor"),
    ] {
        let error = outcome.unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
        assert_mentions(&error, &["m.safetensors", word]);
    }
    writer.begin("b", DType::U8, &[2]).unwrap();
    assert_mentions(&writer.append(&[1, 2, 3]).unwrap_err(), &["'b'", "only 2"]);
    assert_mentions(&writer.begin("c", DType::U8, &[]).unwrap_err(), &["'b'", "lacks 2"]);
    writer.append(&[1, 2]).unwrap();
    assert_eq!(read(&writer.commit().unwrap()).len(), 2);
}

#[test]
fn an_unfinished_write_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    for commit in [false, true] {
        let mut writer =
            CheckpointWriter::create(folder.path().join("m.safetensors"), &WriteOptions::new()).unwrap();
        writer.begin("a", DType::U8, &[2]).unwrap();
        writer.append(&[1]).unwrap();
        if commit {
            assert_mentions(&writer.commit().unwrap_err(), &["lacks 1"]);
        } else {
            drop(writer);
        }
        assert!(files(folder.path()).is_empty());
    }
}

#[cfg(feature = "zt")]
#[test]
fn zt_refuses_what_its_specification_forbids() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("m.zt");
    let deep = (0..40).fold(Value::Null, |inner, _| Value::Array(vec![inner].into()));
    for (key, value) in [("", Value::Null), ("deep", deep), ("wide", Value::Integer(1 << 70))] {
        assert_mentions(
            &CheckpointWriter::create(&path, &WriteOptions::new().metadata(key, value)).unwrap_err(),
            &["--drop-metadata"],
        );
    }
    let mut writer = CheckpointWriter::create(&path, &WriteOptions::new()).unwrap();
    assert_mentions(&writer.begin("", DType::U8, &[]).unwrap_err(), &["1024"]);
    assert_mentions(&writer.begin("e\u{301}", DType::U8, &[]).unwrap_err(), &["--alignment"]);
    assert_mentions(
        &writer.write_bytes("mask", DType::BOOL, &[2], &[1, 2]).unwrap_err(),
        &["element 1 is 2"],
    );
    assert_eq!(writer.commit().unwrap_err().kind(), ErrorKind::Closed);
    assert!(files(folder.path()).is_empty());
}

#[test]
fn bad_paths_and_options_are_refused() {
    let (folder, plain) = (tempfile::tempdir().unwrap(), WriteOptions::new);
    fs::create_dir(folder.path().join("folder.safetensors")).unwrap();
    for (name, options, word) in [
        ("m.onnx", plain(), ".safetensors"),
        ("absent/m.safetensors", plain(), "does not exist"),
        ("folder.safetensors", plain().overwrite(true), "not a regular file"),
        ("m.safetensors", plain().cast(DType::I8), "BF16"),
        ("m.safetensors", plain().shard_size_in_bytes(0), "shard size"),
        ("m.safetensors", plain().compress(true), "compression"),
    ] {
        assert_mentions(
            &CheckpointWriter::create(folder.path().join(name), &options).unwrap_err(),
            &[name, word],
        );
    }
}

#[test]
fn a_target_is_replaced_only_on_request_and_by_one_writer_at_a_time() {
    let folder = tempfile::tempdir().unwrap();
    let (path, replace) = (folder.path().join("m.safetensors"), WriteOptions::new().overwrite(true));
    let writer = CheckpointWriter::create(&path, &WriteOptions::new()).unwrap();
    assert_mentions(&CheckpointWriter::create(&path, &replace).unwrap_err(), &["another writer"]);
    fs::write(&path, "came meanwhile").unwrap();
    for error in
        [writer.commit().unwrap_err(), CheckpointWriter::create(&path, &WriteOptions::new()).unwrap_err()]
    {
        assert_eq!(error.kind(), ErrorKind::AlreadyExists);
        assert_mentions(&error, &["--overwrite"]);
    }
    assert_eq!(fs::read(&path).unwrap(), b"came meanwhile");

    #[cfg(unix)]
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o600);
    #[cfg(unix)]
    fs::set_permissions(&path, private).unwrap();
    let permissions = fs::metadata(&path).unwrap().permissions();
    assert!(read(&CheckpointWriter::create(&path, &replace).unwrap().commit().unwrap()).is_empty());
    assert_eq!(fs::metadata(&path).unwrap().permissions(), permissions);
}
