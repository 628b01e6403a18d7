//! Any range, rows or view of any layout equals the same part of the whole, however it is read.
//!
//! The contract suite ties the whole tensors of the fixtures to their formats' own libraries.

use std::borrow::Cow;
use std::fs;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use tensormap::bridge::{Output, Plan, Slot};
use tensormap::{Checkpoint, CheckpointWriter, DType, OpenOptions, ReadMethod, Tensor, WriteOptions};

use crate::support::*;

/// `TENSORMAP_TEST_SEED` picks other views and ranges.
fn random() -> Rng {
    Rng::with_seed(std::env::var("TENSORMAP_TEST_SEED").map_or(1, |seed| seed.parse().unwrap()))
}

#[test]
fn parts_of_every_fixture_equal_the_whole() {
    let mut random = random();
    let mut checked = 0;
    for case in format_cases(&fixtures()) {
        let Some(path) = sound_checkpoint_in(&case) else { continue };
        let method = random.choice([ReadMethod::Read, ReadMethod::Map]).unwrap();
        let checkpoint = Checkpoint::open_with(&path, &OpenOptions::new().read_method(method)).unwrap();
        for info in random.choose_multiple(checkpoint.tensors().unwrap(), 12) {
            checked += usize::from(check_tensor(&checkpoint.tensor(info.name()).unwrap(), 3, &mut random));
        }
    }
    assert!(checked > 500, "{checked}");
}

/// These are large enough for several threads, windows and tasks.
#[test]
#[cfg(all(feature = "zt", feature = "numpy"))]
fn parts_of_large_tensors_equal_the_whole_on_one_thread_and_on_several() {
    let mut random = random();
    let folder = tempfile::tempdir().unwrap();
    let plain = WriteOptions::new();
    let compressed = WriteOptions::new().compress(true);
    let mut write = |name, options, dtype, shape| {
        write_random(&folder.path().join(name), options, dtype, shape, &mut random)
    };
    let mut paths = vec![
        write("bf16.safetensors", &plain, DType::BF16, [301, 3701]),
        write("f32.safetensors", &plain, DType::F32, [2, 600_001]),
        write("f4.safetensors", &plain, DType::F4, [1002, 1101]),
        write("q4_k.zt", &plain, DType::Q4_K, [431, 2560]),
        write("zstd.zt", &compressed, DType::Q8_0, [120, 9600]),
        write("lz4.tenso", &compressed, DType::F16, [41, 9001]),
    ];
    paths.push(folder.path().join("transposed.npy"));
    fs::write(&paths[6], npy("<f2", true, &[500, 700], &random_bytes(2 * 500 * 700, &mut random))).unwrap();

    for path in paths {
        for (threads, method) in [(1, ReadMethod::Auto), (4, ReadMethod::Read), (4, ReadMethod::Map)] {
            let options = OpenOptions::new().threads(threads).read_method(method);
            let checkpoint = Checkpoint::open_with(&path, &options).unwrap();
            assert!(check_tensor(&checkpoint.tensor("tensor").unwrap(), 2, &mut random));
        }
    }
}

fn random_bytes(count: usize, random: &mut Rng) -> Vec<u8> {
    let mut bytes = vec![0; count];
    random.fill(&mut bytes);
    bytes
}

fn write_random(
    path: &Path,
    options: &WriteOptions,
    dtype: DType,
    shape: [u64; 2],
    random: &mut Rng,
) -> PathBuf {
    let bytes = random_bytes(dtype.size_in_bytes(shape[0] * shape[1]).unwrap() as usize, random);
    let mut writer = CheckpointWriter::create(path, options).unwrap();
    writer.write_bytes("tensor", dtype, &shape, &bytes).unwrap();
    let path = writer.commit().unwrap();
    assert!(bytes_of(&Checkpoint::open(&path).unwrap().tensor("tensor").unwrap()) == bytes, "{path:?}");
    path
}

/// Checks `tensor` and some views of it, and says whether it can be read as floats at all.
fn check_tensor(tensor: &Tensor, views: usize, random: &mut Rng) -> bool {
    let Some(whole) = decoded_apart_from_the_plan(tensor) else { return false };
    check_reads(tensor, &whole, random);
    for _ in 0..views {
        let (view, expected) = random_view(tensor, &whole, random);
        let (view, expected) = random_view(&view, &expected, random);
        check_reads(&view, &expected, random);
    }
    true
}

/// The bits of its floats, from its bytes and one call of its decoder.
fn decoded_apart_from_the_plan(tensor: &Tensor) -> Option<Vec<u32>> {
    let dtype = tensor.dtype();
    let count = tensor.element_count();
    let mut bytes = vec![0; tensor.size_in_bytes() as usize];
    tensor.read_bytes(0, &mut bytes).ok()?;
    let mut floats = vec![0.0; count.next_multiple_of(dtype.block_elements()) as usize];
    tensor.decode_floats(&bytes, &mut floats).ok()?;
    Some(bits(&floats[..count as usize]).to_vec())
}

/// A cut along one axis, and its values. A cut inside a block is refused, and then this gives the tensor itself.
fn random_view(tensor: &Tensor, values: &[u32], random: &mut Rng) -> (Tensor, Vec<u32>) {
    let shape = tensor.shape();
    if shape.is_empty() || values.is_empty() {
        return (tensor.clone(), values.to_vec());
    }
    let axis = random.usize(..shape.len());
    let size = shape[axis];
    let unit = if axis + 1 == shape.len() { tensor.dtype().block_elements().min(size) } else { 1 };
    let start = random.u64(..size) / unit * unit;
    let length = random.u64(1..=size - start).next_multiple_of(unit).min(size - start);
    let view = if length == 1 { tensor.select(axis, start) } else { tensor.narrow(axis, start, length) };
    let Ok(view) = view else { return (tensor.clone(), values.to_vec()) };
    let inner = shape[axis + 1..].iter().product::<u64>() as usize;
    let kept = values
        .chunks(size as usize * inner)
        .map(|slab| &slab[start as usize * inner..][..length as usize * inner]);
    (view, kept.collect::<Vec<_>>().concat())
}

fn check_reads(tensor: &Tensor, expected: &[u32], random: &mut Rng) {
    let start = random.usize(..=expected.len());
    let nearly_all = random.usize(..=expected.len().min(300))..expected.len();
    for range in [nearly_all, start..random.usize(start..=expected.len())] {
        let plan = || Plan::range(tensor, Output::Floats, range.start as u64, range.len()).unwrap();
        assert!(filled(&plan()) == expected[range.clone()], "{tensor:?} {range:?}");
        assert!(in_pieces(&plan(), random) == expected[range.clone()], "{tensor:?} {range:?} in pieces");
    }
    let Some(&count @ 1..) = tensor.shape().first() else { return };
    let length = expected.len() / count as usize;
    // Some rows repeat, and some follow each other.
    let mut rows = vec![random.u64(..count)];
    for _ in 0..random.usize(..=(2 * count as usize).min(100)) {
        let last = rows[rows.len() - 1];
        let choices = [random.u64(..count), random.u64(..count), rows[0], (last + 1) % count];
        rows.push(random.choice(choices).unwrap());
    }
    let wanted =
        rows.iter().map(|row| &expected[*row as usize * length..][..length]).collect::<Vec<_>>().concat();
    let plan = || Plan::rows(tensor, Cow::Borrowed(&rows)).unwrap();
    assert!(filled(&plan()) == wanted, "{tensor:?} rows {rows:?}");
    assert!(in_pieces(&plan(), random) == wanted, "{tensor:?} rows {rows:?} in pieces");
}

const UNWRITTEN: u32 = 0xDEAD_BEEF;

fn filled(plan: &Plan) -> Vec<u32> {
    let mut values = vec![UNWRITTEN; plan.count()];
    plan.fill(bytemuck::cast_slice_mut(&mut values)).unwrap();
    values
}

/// Runs the plan as Kotlin does, with its slots taking turns at random.
fn in_pieces(plan: &Plan, random: &mut Rng) -> Vec<u32> {
    let mut values = vec![UNWRITTEN; plan.count()];
    let mut slots: Vec<_> =
        (0..plan.threads()).map(|slot| (Slot::new(slot), vec![0u32; Plan::SCRATCH_BYTES / 4])).collect();
    let mut copied = 0;
    while !slots.is_empty() {
        let turn = random.usize(..slots.len());
        let (slot, scratch) = &mut slots[turn];
        match plan.next_piece(slot, bytemuck::cast_slice_mut(scratch)).unwrap() {
            Some(piece) => {
                values[piece.place..][..piece.count].copy_from_slice(&scratch[..piece.count]);
                copied += piece.count;
            }
            None => drop(slots.remove(turn)),
        }
    }
    assert_eq!(copied, values.len());
    values
}
