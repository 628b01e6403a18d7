//! Views agree with plain indexing.

use std::fs;

use tensormap::{Checkpoint, ErrorKind, Tensor};

use crate::support::*;

/// The values of a tensor, indexed the slow and obvious way.
struct Plain {
    shape: Vec<usize>,
    values: Vec<f32>,
}

impl Plain {
    fn of(tensor: &Tensor) -> Self {
        Self { shape: tensor.shape().iter().map(|size| *size as usize).collect(), values: floats_of(tensor) }
    }

    fn narrow(&mut self, axis: usize, start: usize, length: usize) {
        let (inner, size) = (self.shape[axis + 1..].iter().product::<usize>(), self.shape[axis]);
        let is_kept =
            |(position, _): &(usize, f32)| (start..start + length).contains(&(position / inner % size));
        self.values =
            self.values.iter().copied().enumerate().filter(is_kept).map(|(_, value)| value).collect();
        self.shape[axis] = length;
    }
}

/// Cuts `tensor` at random a few times, and says how many of the cuts were allowed.
pub fn check_random_views(mut tensor: Tensor, random: &mut fastrand::Rng) -> usize {
    let (mut plain, mut made) = (Plain::of(&tensor), 0);
    while made < 3 && !plain.shape.is_empty() {
        let axis = random.usize(0..plain.shape.len());
        let step = if axis + 1 == plain.shape.len() { tensor.dtype().block_elements() as usize } else { 1 };
        let start = random.usize(0..=plain.shape[axis] / step / 2) * step;
        let length = random.usize(0..=(plain.shape[axis] - start) / step) * step;
        let selects = length == 1 && random.bool();
        let view = match selects {
            true => tensor.select(axis, start as u64),
            false => tensor.narrow(axis, start as u64, length as u64),
        };
        tensor = match view {
            Err(error)
                if tensor.dtype().block_elements() > 1 && error.kind() == ErrorKind::InvalidArgument =>
            {
                break;
            }
            view => view.unwrap(),
        };
        plain.narrow(axis, start, length);
        if selects {
            plain.shape.remove(axis);
        }
        let read = Plain::of(&tensor);
        assert_eq!(read.shape, plain.shape);
        assert!(bits(&read.values) == bits(&plain.values), "{tensor:?}");
        let first = random.usize(0..=plain.values.len());
        let mut part = vec![0.0; random.usize(0..=plain.values.len() - first)];
        tensor.read_floats(first as u64, &mut part).unwrap();
        assert!(bits(&part) == bits(&plain.values[first..][..part.len()]), "{tensor:?} from {first}");
        made += 1;
    }
    made
}

fn counting(folder: &tempfile::TempDir, shape: &[u64]) -> Tensor {
    let values: Vec<_> = (0..shape.iter().product::<u64>()).map(|value| value as f32).collect();
    let path = folder.path().join(format!("{shape:?}"));
    fs::write(&path, safetensors_of("F32", shape, bytemuck::cast_slice(&values))).unwrap();
    Checkpoint::open(path).unwrap().tensor("t").unwrap()
}

#[test]
fn views_of_every_fixture_agree_with_plain_indexing() {
    let (mut random, mut made) = (fastrand::Rng::with_seed(7), 0);
    for case in format_cases(&fixtures()) {
        let answers =
            if case.join("case.json").exists() { read_json(&case.join("case.json")) } else { continue };
        for (name, expected) in answers["tensors"].as_object().into_iter().flatten() {
            if expected["f32_sha256"].is_string() {
                let checkpoint = Checkpoint::open(case.join(answers["open"].as_str().unwrap())).unwrap();
                made += check_random_views(checkpoint.tensor(name).unwrap().unscaled(), &mut random);
            }
        }
    }
    assert!(made > 200, "{made}");
}

#[test]
fn views_larger_than_the_scratch_buffer_agree_with_plain_indexing() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(8));
    for shape in [&[3000, 70][..], &[20, 12_000], &[7, 40, 30, 25], &[90_000, 3]] {
        let tensor = counting(&folder, shape);
        assert!((0..12).map(|_| check_random_views(tensor.clone(), &mut random)).sum::<usize>() > 12);
    }
}

#[test]
fn only_a_contiguous_view_is_file_backed() {
    let folder = tempfile::tempdir().unwrap();
    let tensor = counting(&folder, &[4, 6]);
    let (whole, rows) = (tensor.file_range().unwrap(), tensor.narrow(0, 1, 2).unwrap());
    assert_eq!(rows.file_range().unwrap().file_offset(), whole.file_offset() + 24);
    assert_eq!(rows.map().unwrap().len(), 48);
    assert_eq!(tensor.narrow(1, 1, 2).unwrap().map().unwrap_err().kind(), ErrorKind::Unsupported);
}

#[test]
fn splits_and_partitions_cover_the_axis() {
    let folder = tempfile::tempdir().unwrap();
    let tensor = counting(&folder, &[7]);
    let parts: Vec<_> = tensor.split(0, &[4, 0, 3]).unwrap().iter().map(floats_of).collect();
    assert_eq!(parts, [&[0.0, 1.0, 2.0, 3.0][..], &[], &[4.0, 5.0, 6.0]]);
    let shares = [0, 1, 2].map(|rank| floats_of(&tensor.partition(0, rank, 3).unwrap()));
    assert_eq!(shares, [&[0.0, 1.0, 2.0][..], &[3.0, 4.0], &[5.0, 6.0]]);
    assert_eq!(tensor.split(0, &[4, 4]).unwrap_err().kind(), ErrorKind::InvalidArgument);
    assert_eq!(tensor.partition(0, 3, 3).unwrap_err().kind(), ErrorKind::InvalidArgument);
    assert_eq!(tensor.narrow(1, 0, 1).unwrap_err().kind(), ErrorKind::InvalidArgument);
    assert_eq!(tensor.narrow(0, 5, 3).unwrap_err().kind(), ErrorKind::OutOfBounds);
}

#[test]
fn a_cut_inside_a_block_names_the_block_size() {
    let checkpoint = Checkpoint::open(fixtures().join("zt/gguf-blocks")).unwrap();
    let infos = checkpoint.tensors().unwrap();
    let info = infos.iter().find(|info| info.dtype().block_elements() == 32).unwrap();
    let error = checkpoint.tensor(info.name()).unwrap().narrow(info.shape().len() - 1, 1, 8).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidArgument);
    assert_mentions(&error, &["block size", "32", info.name()]);
}
