//! Concatenated and reshaped tensors agree with the whole that they were cut from.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use tensormap::bridge::{self, Plan, Slot};
use tensormap::{Checkpoint, CheckpointWriter, DType, ErrorKind, Selection, Tensor, WriteOptions};

use crate::support::*;
use crate::views::check_random_views;

fn in_file(path: &Path, shape: &[u64], values: &[f32]) -> Checkpoint {
    fs::write(path, safetensors_of("F32", shape, bytemuck::cast_slice(values))).unwrap();
    Checkpoint::open_with(path, &bridge::options_with_mapped_reads()).unwrap()
}

/// `values`, in `shape`, cut along `axis` into files of their own.
fn parts_of(folder: &Path, shape: &[u64], values: &[f32], axis: usize, sizes: &[u64]) -> Vec<Tensor> {
    let inner = shape[axis + 1..].iter().product::<u64>() as usize;
    let mut start = 0;
    let part = |(number, size): (usize, &u64)| {
        let run = start * inner..(start + *size as usize) * inner;
        start += *size as usize;
        let kept: Vec<_> = values
            .chunks(shape[axis] as usize * inner)
            .flat_map(|slab| &slab[run.clone()])
            .copied()
            .collect();
        let shape = [&shape[..axis], &[*size], &shape[axis + 1..]].concat();
        in_file(&folder.join(format!("{axis}-{number}")), &shape, &kept).tensor("t").unwrap()
    };
    sizes.iter().enumerate().map(part).collect()
}

fn gather_in_pieces(tensor: &Tensor, rows: &[u64]) -> Vec<f32> {
    let plan = Plan::rows(tensor, rows.into()).unwrap();
    let mut all = vec![f32::NAN; plan.count()];
    let mut scratch = vec![0f32; Plan::SCRATCH_BYTES / 4];
    let mut slot = Slot::new(0);
    while let Some(piece) = plan.next_piece(&mut slot, bytemuck::cast_slice_mut(&mut scratch)).unwrap() {
        all[piece.place..][..piece.count].copy_from_slice(&scratch[..piece.count]);
    }
    all
}

#[track_caller]
fn assert_holds(tensor: &Tensor, shape: &[u64], values: &[f32], random: &mut Rng) {
    assert_eq!(tensor.shape(), shape);
    assert!(bits(&floats_of(tensor)) == bits(values), "{tensor:?}");
    let row_length = values.len() / shape[0] as usize;
    // Neighbouring rows make one run, which may cross from one part to the next.
    let rows: Vec<_> = (0..20).map(|_| random.u64(..shape[0])).chain(0..shape[0].min(40)).collect();
    let expected: Vec<_> =
        rows.iter().flat_map(|row| &values[*row as usize * row_length..][..row_length]).copied().collect();
    // The third read of some bytes comes from the mapping.
    for _ in 0..4 {
        let mut found = vec![0.0; expected.len()];
        tensor.gather_rows(&rows, &mut found).unwrap();
        assert!(
            bits(&found) == bits(&expected) && bits(&gather_in_pieces(tensor, &rows)) == bits(&expected),
            "{tensor:?}"
        );
    }
    if shape.len() == 2 {
        assert_products_both_ways(tensor, values);
    }
    for _ in 0..10 {
        check_random_views(tensor.clone(), random);
    }
}

#[test]
fn parts_in_several_files_read_as_the_whole_along_every_axis() {
    let mut random = Rng::with_seed(1);
    for shape in [&[9][..], &[12, 7], &[5, 6, 7], &[40, 3000]] {
        let folder = tempfile::tempdir().unwrap();
        let values = random_floats(&mut random, shape.iter().product::<u64>() as usize);
        for axis in 0..shape.len() {
            let sizes = [1, 0, shape[axis] / 2, shape[axis] - shape[axis] / 2 - 1];
            let parts = parts_of(folder.path(), shape, &values, axis, &sizes);
            let nested = [Tensor::concat(&parts[..3], axis).unwrap(), parts[3].clone()];
            let joined = Tensor::concat(&nested, axis).unwrap();
            assert_holds(&joined, shape, &values, &mut random);
            for reshaped in [
                &[values.len() as u64][..],
                &[shape[shape.len() - 1], values.len() as u64 / shape[shape.len() - 1]],
            ] {
                assert_holds(&joined.reshape(reshaped).unwrap(), reshaped, &values, &mut random);
            }
        }
    }
}

#[test]
fn a_large_split_table_is_read_on_several_threads() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), Rng::with_seed(2));
    let values = random_floats(&mut random, 1500 * 1000);
    let table =
        Tensor::concat(&parts_of(folder.path(), &[1500, 1000], &values, 0, &[333, 900, 267]), 0).unwrap();
    assert!(bits(&floats_of(&table)) == bits(&values));
    let rows: Vec<_> = (0..1500).rev().collect();
    let mut found = vec![0.0; values.len()];
    table.gather_rows(&rows, &mut found).unwrap();
    assert!(found.chunks(1000).rev().eq(values.chunks(1000)));

    // As the bridge fills a pinned array: each call stops after a task on each thread.
    found.fill(0.0);
    let plan = Plan::rows(&table, rows.into()).unwrap();
    let mut fill = || plan.fill_for(bytemuck::cast_slice_mut(&mut found), Some(Duration::ZERO)).unwrap();
    while !fill() {}
    assert!(found.chunks(1000).rev().eq(values.chunks(1000)));
}

#[test]
fn a_view_stays_mappable_where_it_is_one_range_of_a_file() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), Rng::with_seed(3));
    let values = random_floats(&mut random, 24);
    let parts = parts_of(folder.path(), &[6, 4], &values, 0, &[2, 4]);
    let joined = Tensor::concat(&parts, 0).unwrap();
    assert_mentions(&joined.map().unwrap_err(), &["joined"]);
    let view = joined.narrow(0, 3, 2).unwrap().reshape(&[2, 2, 2]).unwrap();
    assert_eq!(view.map().unwrap().len(), 32);
    assert_eq!(view.file_range().unwrap().file_offset(), parts[1].file_range().unwrap().file_offset() + 16);
    assert_eq!(floats_of(&view), values[12..20]);

    let turned = parts[1].transpose(0, 1).unwrap().reshape(&[2, 8]).unwrap();
    assert_eq!(turned.map().unwrap_err().kind(), ErrorKind::Unsupported);
    assert_holds(&turned, &[2, 8], &transposed(&values[8..], 4), &mut random);
}

#[test]
fn blocks_are_joined_whole_or_refused() {
    let checkpoint = Checkpoint::open(fixtures().join("zt/gguf-blocks")).unwrap();
    let mut random = Rng::with_seed(4);
    let infos = checkpoint.tensors().unwrap();
    let info =
        infos.iter().find(|info| info.dtype().block_elements() == 32 && info.shape().len() == 2).unwrap();
    let blocks = checkpoint.tensor(info.name()).unwrap();
    let [rows, columns] = [0, 1].map(|axis| blocks.shape()[axis]);
    let values = floats_of(&blocks);
    let twice = [blocks.clone(), blocks.clone()];
    assert_holds(&Tensor::concat(&twice, 0).unwrap(), &[2 * rows, columns], &values.repeat(2), &mut random);
    let wide: Vec<_> = values.chunks(columns as usize).flat_map(|row| row.repeat(2)).collect();
    assert_holds(&Tensor::concat(&twice, 1).unwrap(), &[rows, 2 * columns], &wide, &mut random);

    let halves = blocks.reshape(&[rows * columns / 16, 16]).unwrap();
    assert!(bits(&floats_of(&halves)) == bits(&values));
    let error = Tensor::concat(&[halves.clone(), halves], 1).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidArgument);
    assert_mentions(&error, &["block size", "32"]);
}

#[test]
#[cfg(feature = "numpy")]
fn dequantised_weights_are_joined_and_reshaped() {
    let model = Checkpoint::open(fixtures().join("quantized/fp8-llama")).unwrap().dequantized().unwrap();
    let infos = model.tensors().unwrap();
    let weight =
        model.tensor(infos.iter().find(|info| info.quantization().is_some()).unwrap().name()).unwrap();
    let [rows, columns] = [0, 1].map(|axis| weight.shape()[axis]);
    let (values, mut random) = (floats_of(&weight), Rng::with_seed(5));
    let twice = Tensor::concat(&[weight.clone(), weight.clone()], 0).unwrap();
    assert_holds(&twice, &[2 * rows, columns], &values.repeat(2), &mut random);
    // Its rows start in the middle of those that the scales belong to.
    let shifted = weight.reshape(&[rows * columns]).unwrap().narrow(0, 3, 2 * columns).unwrap();
    let shifted = shifted.reshape(&[2, columns]).unwrap();
    assert_holds(&shifted, &[2, columns], &values[3..][..2 * columns as usize], &mut random);
    assert!(Selection::of([shifted]).warm().unwrap().wait().unwrap().total_bytes() >= 2 * columns);
}

#[test]
fn what_cannot_be_joined_or_reshaped_is_refused() {
    let tensor = |dtype: DType, shape: &[u64]| {
        let size = dtype.size_in_bytes(shape.iter().product()).unwrap();
        Tensor::from_source("t", dtype, shape, Arc::new(vec![0; size as usize])).unwrap()
    };
    let matrix = tensor(DType::F32, &[2, 3]);
    let with = |other: Tensor, axis| Tensor::concat(&[matrix.clone(), other], axis);
    for outcome in [
        Tensor::concat(&[], 0),
        with(tensor(DType::F16, &[2, 3]), 0),
        with(tensor(DType::F32, &[2, 4]), 0),
        with(tensor(DType::F32, &[2]), 1),
        with(matrix.clone(), 2),
        matrix.reshape(&[7]),
        matrix.reshape(&[1 << 63, 2, 6]),
    ] {
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::InvalidArgument);
    }
    let empty = [tensor(DType::F32, &[0, 3]), tensor(DType::F32, &[0, 2])];
    assert_eq!(Tensor::concat(&empty, 1).unwrap().shape(), [0, 5]);
    let nested = (0..100).try_fold(matrix, |tensor, _| tensor.transpose(0, 1)?.reshape(&[2, 3]));
    assert_eq!(nested.unwrap_err().kind(), ErrorKind::LimitExceeded);
}

#[test]
#[cfg(feature = "zt")]
fn a_split_table_is_written_warmed_verified_and_closed_with_any_part() {
    let folder = tempfile::tempdir().unwrap();
    let values = random_floats(&mut Rng::with_seed(6), 24);
    let write = |name: &str, tensor: &Tensor| {
        let mut writer = CheckpointWriter::create(folder.path().join(name), &WriteOptions::new()).unwrap();
        writer.write_tensor("t", tensor).unwrap();
        Checkpoint::open(writer.commit().unwrap()).unwrap()
    };
    let parts = parts_of(folder.path(), &[6, 4], &values, 1, &[1, 3]);
    let [left, right] = [write("left.zt", &parts[0]), write("right.zt", &parts[1])];
    let table = Tensor::concat(&[left.tensor("t").unwrap(), right.tensor("t").unwrap()], 1).unwrap();
    assert_eq!(floats_of(&write("whole.safetensors", &table).tensor("t").unwrap()), values);
    assert_eq!(table.verify().unwrap().verified_count(), 1);
    let selection = Selection::of([table.clone()]);
    assert_eq!(selection.warm().unwrap().wait().unwrap().total_bytes(), 96);
    selection.evict().unwrap();

    right.close();
    assert_eq!(table.read_floats(0, &mut [0.0]).unwrap_err().kind(), ErrorKind::Closed);
}
