//! `dot_rows` and `transpose`, beside sums in doubles over the floats that the contract suite has checked.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fastrand::Rng;
use tensormap::{Checkpoint, DType, ErrorKind, OpenOptions, Precision, ReadMethod, Tensor};

use crate::support::*;

/// The last matrix of a stack.
fn last_matrix(tensor: Tensor) -> Option<Tensor> {
    match *tensor.shape() {
        [_, _] => Some(tensor),
        [count @ (1..), _, _, ..] => last_matrix(tensor.select(0, count - 1).ok()?),
        _ => None,
    }
}

#[test]
fn every_matrix_of_every_fixture_is_multiplied() {
    let cases = format_cases(&fixtures()).into_iter();
    let mut dtypes = Vec::new();
    for checkpoint in cases.filter_map(|case| Checkpoint::open(sound_checkpoint_in(&case)?).ok()) {
        for info in checkpoint.tensors().unwrap() {
            let Some(matrix) = last_matrix(checkpoint.tensor(info.name()).unwrap()) else { continue };
            let mut weights = vec![0.0; matrix.element_count() as usize];
            if !weights.is_empty() && matrix.read_floats(0, &mut weights).is_ok() {
                assert_products_both_ways(&matrix, &weights);
                dtypes.push(matrix.dtype().name());
            }
        }
    }
    for dtype in [
        "F32", "F16", "BF16", "F64", "I8", "F4", "F8_E4M3", "Q8_0", "Q4_0", "Q5_0", "Q4_K", "Q5_K", "Q6_K",
        "IQ4_XS",
    ] {
        assert!(dtypes.contains(&dtype), "{dtype}");
    }
}

/// A BF16 file, and its weights.
fn write_bf16(folder: &Path, shape: &[u64]) -> (PathBuf, Vec<f32>) {
    let values = random_floats(&mut Rng::with_seed(2), shape.iter().product::<u64>() as usize);
    let halves: Vec<_> = values.iter().map(|value| (value.to_bits() >> 16) as u16).collect();
    let path = folder.join("model.safetensors");
    fs::write(&path, safetensors_of("BF16", shape, bytemuck::cast_slice(&halves))).unwrap();
    (path, halves.iter().map(|half| f32::from_bits(u32::from(*half) << 16)).collect())
}

fn open(path: &Path, threads: usize, method: ReadMethod) -> Tensor {
    Checkpoint::open_with(path, &OpenOptions::new().threads(threads).read_method(method))
        .unwrap()
        .tensor("t")
        .unwrap()
}

#[test]
fn the_result_depends_on_neither_the_threads_nor_the_way_of_reading() {
    for shape in [[301, 533], [3, 70_001]] {
        let folder = tempfile::tempdir().unwrap();
        let (path, weights) = write_bf16(folder.path(), &shape);
        let results = [(1, ReadMethod::Read), (2, ReadMethod::Map), (5, ReadMethod::Auto)]
            .map(|(threads, method)| assert_products_both_ways(&open(&path, threads, method), &weights));
        assert!(results.iter().all(|found| bits(found) == bits(&results[0])), "{shape:?}");
    }
}

/// Random Q8_0 weights, as a tensor of a checkpoint with this precision.
fn q8_0(folder: &Path, [rows, columns]: [u64; 2], precision: Precision, threads: usize) -> Tensor {
    let path = folder.join(format!("{rows}x{columns}.zt"));
    if !path.exists() {
        let random = &mut Rng::with_seed(4);
        // Each scale is an F16 from 2^-10 to 2^-9.
        let mut byte = |at: u64| if at % 34 == 1 { 0x14 } else { random.u8(..) };
        let bytes: Vec<_> = (0..rows * columns / 32 * 34).map(&mut byte).collect();
        let tensor = Tensor::from_source("t", DType::Q8_0, &[rows, columns], Arc::new(bytes)).unwrap();
        let mut writer = tensormap::CheckpointWriter::create(&path, &tensormap::WriteOptions::new()).unwrap();
        writer.write_tensor("t", &tensor).unwrap();
        writer.commit().unwrap();
    }
    let options = OpenOptions::new().precision(precision).threads(threads);
    Checkpoint::open_with(path, &options).unwrap().tensor("t").unwrap()
}

const PRECISIONS: [Precision; 3] = [Precision::F32, Precision::Int16, Precision::Int8];

#[cfg(feature = "zt")]
#[test]
fn each_precision_keeps_its_bound_whatever_the_threads() {
    let folder = tempfile::tempdir().unwrap();
    for (shape, precision) in
        [[203, 576], [5, 9248]].into_iter().flat_map(|shape| PRECISIONS.map(|it| (shape, it)))
    {
        let [alone, shared] = [1, 3].map(|threads| {
            let matrix = q8_0(folder.path(), shape, precision, threads);
            assert_products_within(&matrix, &floats_of(&matrix), precision)
        });
        assert_eq!(bits(&alone), bits(&shared), "{shape:?} {precision:?}");
    }
}

#[cfg(feature = "zt")]
#[test]
fn outliers_and_values_that_are_not_finite_give_what_floats_do() {
    let folder = tempfile::tempdir().unwrap();
    for (precision, count) in
        PRECISIONS.into_iter().flat_map(|precision| [1, 9].map(|count| (precision, count)))
    {
        let matrix = q8_0(folder.path(), [6, 96], precision, 1);
        let weights = floats_of(&matrix);
        let specials =
            [(1.0, 1e4), (1.0, 3e36), (3e36, 3e36), (1e-30, 0.0), (1.0, f32::NAN), (1.0, f32::INFINITY)];
        for (scale, special) in specials {
            let mut x: Vec<_> =
                random_floats(&mut Rng::with_seed(5), count * 96).iter().map(|x| x * scale).collect();
            x[40] = special;
            let mut dst = vec![0.0; count * 6];
            matrix.dot_rows_batch(&x, &mut dst, count).unwrap();
            let pairs = x.chunks(96).flat_map(|x| weights.chunks(96).map(move |row| (row, x)));
            for (found, (row, x)) in dst.into_iter().map(f64::from).zip(pairs) {
                let exact: f64 =
                    row.iter().zip(x).map(|(weight, x)| f64::from(*weight) * f64::from(*x)).sum();
                let is_right = match exact.is_finite() {
                    true => (found - exact).abs() <= error_bound(row, x, precision),
                    false => found == exact || (found.is_nan() && exact.is_nan()),
                };
                assert!(is_right, "{precision:?}, {count} vectors with {special}: {found} for {exact}");
            }
        }
    }
}

#[test]
fn a_batch_of_any_size_gives_each_vector_its_results() {
    let folder = tempfile::tempdir().unwrap();
    let (path, weights) = write_bf16(folder.path(), &[9, 20]);
    let matrix = open(&path, 2, ReadMethod::Map);
    for count in [16, 17, 256, 257, 530] {
        let x = random_floats(&mut Rng::with_seed(6), count * 20);
        let mut dst = vec![f32::NAN; count * 9];
        matrix.dot_rows_batch(&x, &mut dst, count).unwrap();
        let pairs = x.chunks(20).flat_map(|x| weights.chunks(20).map(move |row| (row, x)));
        for (found, (row, x)) in dst.into_iter().zip(pairs) {
            let exact: f64 = row.iter().zip(x).map(|(weight, x)| f64::from(*weight) * f64::from(*x)).sum();
            assert!((f64::from(found) - exact).abs() <= error_bound(row, x, Precision::F32), "{count}");
        }
    }
}

#[test]
fn views_of_a_stack_are_multiplied_whichever_axes_they_keep() {
    let folder = tempfile::tempdir().unwrap();
    let (path, weights) = write_bf16(folder.path(), &[5, 7, 700]);
    let stack = open(&path, 2, ReadMethod::Map);
    assert!(
        floats_of(&stack.transpose(0, 2).unwrap().select(1, 3).unwrap().select(0, 9).unwrap())
            .into_iter()
            .eq((0..5).map(|first| weights[first * 4900 + 3 * 700 + 9]))
    );
    for axis in 0..3 {
        let view = stack.narrow(2, 3, 601).unwrap().narrow(0, 1, 4).unwrap().select(axis, 2).unwrap();
        assert_products_both_ways(&view, &floats_of(&view));
    }
}

#[test]
fn a_long_row_of_equal_terms_keeps_its_accuracy() {
    let length = 1 << 21;
    let ones = Arc::new(bytemuck::cast_slice(&vec![0x3F80u16; 2 * length]).to_vec());
    let x = vec![0.1f32; 7 * length];
    let wide = Tensor::from_source("w", DType::BF16, &[2, length as u64], ones.clone()).unwrap();
    let tall = Tensor::from_source("w", DType::BF16, &[length as u64, 2], ones).unwrap();
    for (matrix, count) in [(&wide, 1), (&wide, 7), (&tall.transpose(0, 1).unwrap(), 1)] {
        let mut dst = vec![0.0; 2 * count];
        matrix.dot_rows_batch(&x[..count * length], &mut dst, count).unwrap();
        assert!(dst.iter().all(|sum| (sum / (0.1 * length as f32) - 1.0).abs() < 1e-5), "{dst:?}");
    }
}

#[test]
fn a_nan_stays_in_its_own_row() {
    let mut weights = [1.0f32; 3 * 5];
    weights[5] = f32::NAN;
    let matrix =
        Tensor::from_source("w", DType::F32, &[3, 5], Arc::new(bytemuck::cast_slice(&weights).to_vec()))
            .unwrap();
    let mut dst = [0.0; 6];
    matrix.dot_rows_batch(&[2.0; 10], &mut dst, 2).unwrap();
    matrix.dot_rows(&[1.0; 5], &mut dst[..3]).unwrap();
    assert_eq!(format!("{dst:?}"), "[5.0, NaN, 5.0, 10.0, NaN, 10.0]");
}

#[test]
fn wrong_sizes_are_refused_before_anything_is_written() {
    let tensor = |dtype: DType, shape: &[u64]| {
        let size = dtype.size_in_bytes(shape.iter().product()).unwrap();
        Tensor::from_source("w", dtype, shape, Arc::new(vec![0; size as usize])).unwrap()
    };
    let matrix = tensor(DType::F32, &[2, 3]);
    let mut dst = [7.0; 2];
    let kind = |outcome: tensormap::Result<()>| outcome.unwrap_err().kind();
    assert_eq!(kind(matrix.dot_rows(&[1.0; 2], &mut dst)), ErrorKind::InvalidArgument);
    assert_eq!(kind(matrix.dot_rows(&[1.0; 3], &mut dst[..1])), ErrorKind::InvalidArgument);
    assert_eq!(kind(matrix.dot_rows_batch(&[1.0; 3], &mut dst, usize::MAX)), ErrorKind::InvalidArgument);
    assert_eq!(kind(matrix.dot_row_range(1..3, &[1.0; 3], &mut dst, 1)), ErrorKind::OutOfBounds);
    assert_eq!(
        kind(tensor(DType::F32, &[1, 2, 3]).dot_rows(&[1.0; 3], &mut dst)),
        ErrorKind::InvalidArgument
    );
    assert_eq!(kind(tensor(DType::C64, &[2, 3]).dot_rows(&[1.0; 3], &mut dst)), ErrorKind::Unsupported);
    assert_eq!(matrix.transpose(0, 2).unwrap_err().kind(), ErrorKind::InvalidArgument);
    assert_eq!(dst, [7.0; 2]);
    tensor(DType::F32, &[2, 0]).dot_rows(&[], &mut dst).unwrap();
    assert_eq!(dst, [0.0; 2]);
}

#[test]
#[cfg_attr(windows, ignore = "Windows refuses to truncate a mapped file")]
fn a_truncated_file_is_an_error() {
    for (axis, cut) in [(0, 4096), (1, 4096), (0, 100), (1, 100)] {
        let folder = tempfile::tempdir().unwrap();
        let (path, _) = write_bf16(folder.path(), &[600, 600]);
        let matrix = open(&path, 2, ReadMethod::Map).transpose(0, axis).unwrap();
        matrix.dot_rows(&[1.0; 600], &mut [0.0; 600]).unwrap();
        let file = fs::File::options().write(true).open(&path).unwrap();
        file.set_len(file.metadata().unwrap().len() - cut).unwrap();
        assert_mentions(&matrix.dot_rows(&[1.0; 600], &mut [0.0; 600]).unwrap_err(), &["model.safetensors"]);
    }
}

#[cfg(feature = "zt")]
#[test]
fn a_transposed_view_is_written_as_it_reads() {
    use tensormap::{CheckpointWriter, WriteOptions};

    let folder = tempfile::tempdir().unwrap();
    let mut sparse_count = 0;
    for case in folders_in(&fixtures().join("zt")).iter().filter_map(|case| sound_checkpoint_in(case)) {
        let source = Checkpoint::open(case).unwrap();
        for tensor in source.tensors().unwrap().iter().map(|info| source.tensor(info.name()).unwrap()) {
            let [rows @ (1..), columns @ (1..)] = *tensor.shape() else { continue };
            if tensor.parts().unwrap().is_empty() || tensor.read_floats(0, &mut [0.0]).is_err() {
                continue;
            }
            sparse_count += 1;
            let options = WriteOptions::new().overwrite(true);
            let mut writer = CheckpointWriter::create(folder.path().join("copy.zt"), &options).unwrap();
            writer.write_tensor("t", &tensor.transpose(0, 1).unwrap()).unwrap();
            let copy = Checkpoint::open(writer.commit().unwrap()).unwrap().tensor("t").unwrap();
            assert_eq!(copy.shape(), [columns, rows]);
            assert_eq!(floats_of(&copy), transposed(&floats_of(&tensor), columns as usize));
        }
    }
    assert!(sparse_count > 0);
}
