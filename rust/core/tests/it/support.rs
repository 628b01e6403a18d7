//! Fixtures, and checkpoints that tests write for themselves.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tensormap::{Checkpoint, DType, Error, Precision, Result, Source, Tensor};

pub fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures")
}

pub fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// The subfolders of `folder`, sorted.
pub fn folders_in(folder: &Path) -> Vec<PathBuf> {
    let mut folders: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    folders.retain(|path| path.is_dir());
    folders.sort();
    folders
}

/// The cases of every format under `root`. Those of the quantisation schemes have a schema and tests of their own.
pub fn format_cases(root: &Path) -> Vec<PathBuf> {
    let formats = folders_in(root).into_iter().filter(|format| !format.ends_with("quantized"));
    formats.flat_map(|format| folders_in(&format)).collect()
}

pub fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let target = to.join(entry.file_name());
        if entry.path().is_dir() {
            copy_folder(&entry.path(), &target);
        } else {
            fs::copy(entry.path(), target).unwrap();
        }
    }
}

pub fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn bytes_of(tensor: &Tensor) -> Vec<u8> {
    let mut bytes = vec![0; tensor.size_in_bytes() as usize];
    tensor.read_bytes(0, &mut bytes).unwrap();
    bytes
}

pub fn floats_of(tensor: &Tensor) -> Vec<f32> {
    let mut floats = vec![0.0; tensor.element_count() as usize];
    tensor.read_floats(0, &mut floats).unwrap();
    floats
}

pub fn bits(floats: &[f32]) -> &[u32] {
    bytemuck::cast_slice(floats)
}

/// A safetensors file with this header and data, sound or not.
pub fn safetensors_with_header(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

/// A safetensors file of one tensor named `t`.
pub fn safetensors_of(dtype: &str, shape: &[u64], data: &[u8]) -> Vec<u8> {
    let header = json!({"t": {"dtype": dtype, "shape": shape, "data_offsets": [0, data.len()]}});
    safetensors_with_header(&header.to_string(), data)
}

#[track_caller]
pub fn assert_mentions(error: &Error, words: &[&str]) {
    let message = error.to_string().to_lowercase();
    for word in words {
        assert!(message.contains(&word.to_lowercase()), "'{word}' is not in: {error}");
    }
}

/// For the error about a whole, sound file.
#[track_caller]
pub fn assert_not_called_damaged(error: &Error) {
    let message = error.to_string().replace(error.file().unwrap().to_str().unwrap(), "");
    for word in ["damaged", "truncated", "download"] {
        assert!(!message.contains(word), "'{word}' is in: {error}");
    }
}

/// Checks that no tensor of `file` can be read, and that their parts are what the case lists as `<tensor>.<role>`.
/// Returns the number of tensors.
pub fn assert_only_parts_are_read(case: &str, file: &str) -> usize {
    let mut expected = read_json(&fixtures().join(case).join("case.json"))["tensors"].take();
    let checkpoint = Checkpoint::open(fixtures().join(case).join(file)).unwrap();
    let infos = checkpoint.tensors().unwrap();
    for tensor in infos.iter().map(|info| checkpoint.tensor(info.name()).unwrap()) {
        assert_eq!(tensor.read_bytes(0, &mut [0]).unwrap_err().kind(), tensormap::ErrorKind::Unsupported);
        for part in tensor.parts().unwrap() {
            let answers = expected[format!("{}.{}", tensor.name(), part.name())].take();
            let found = json!([part.dtype().name(), part.shape(), sha256(&bytes_of(&part))]);
            assert_eq!(
                found,
                json!([answers["dtype"], answers["shape"], answers["sha256"]]),
                "{tensor:?} {part:?}"
            );
        }
    }
    assert!(expected.as_object().unwrap().values().all(Value::is_null), "not found: {expected}");
    infos.len()
}

/// What to open in the folder of a case, unless it is an error case or needs links made first.
pub fn sound_checkpoint_in(case: &Path) -> Option<PathBuf> {
    if !case.join("case.json").exists() || case.join("links.json").exists() {
        return None;
    }
    let answers = read_json(&case.join("case.json"));
    (answers["expect"] != "error").then(|| case.join(answers["open"].as_str().unwrap()))
}

/// A .npy file of a matrix, whose `data` are column-major if `is_fortran`.
pub fn npy(descr: &str, is_fortran: bool, [rows, columns]: &[u64; 2], data: &[u8]) -> Vec<u8> {
    let order = if is_fortran { "True" } else { "False" };
    let header = format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': ({rows}, {columns}), }}");
    [b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n").as_bytes(), data].concat()
}

/// A file in memory that counts the bytes that are read from it.
pub struct Counting {
    bytes: Vec<u8>,
    fetched: AtomicU64,
}

impl Source for Counting {
    fn size(&self) -> u64 {
        self.bytes.size()
    }

    fn read_at(&self, offset: u64, dst: &mut [u8]) -> Result<()> {
        self.fetched.fetch_add(dst.len() as u64, Ordering::Relaxed);
        self.bytes.read_at(offset, dst)
    }
}

impl Counting {
    pub fn open(bytes: Vec<u8>) -> (Checkpoint, Arc<Self>) {
        let source = Arc::new(Self { bytes, fetched: AtomicU64::new(0) });
        (Checkpoint::from_source("counted", source.clone()).unwrap(), source)
    }

    pub fn bytes_fetched(&self, work: impl FnOnce()) -> u64 {
        self.fetched.store(0, Ordering::Relaxed);
        work();
        self.fetched.load(Ordering::Relaxed)
    }

    /// What `work` fetches, as a multiple of the file's size.
    pub fn passes(&self, work: impl FnOnce()) -> f64 {
        self.bytes_fetched(work) as f64 / self.size() as f64
    }
}

pub fn random_floats(random: &mut fastrand::Rng, count: usize) -> Vec<f32> {
    (0..count).map(|_| random.f32() * 2.0 - 1.0).collect()
}

/// `weights` as a matrix with this many `columns`, with its rows as columns.
pub fn transposed(weights: &[f32], columns: usize) -> Vec<f32> {
    (0..columns).flat_map(|column| weights[column..].iter().step_by(columns).copied()).collect()
}

/// Whether the back end that runs here rounds vectors at all.
pub fn has_integer_kernels() -> bool {
    let block = std::sync::Arc::new([&[0, 0x3C, 1][..], &[0; 31]].concat());
    let picks_the_first = Tensor::from_source("w", tensormap::DType::Q8_0, &[1, 32], block).unwrap();
    let mut x = [1.0; 32];
    x[0] = 1e-6;
    let mut dst = [f32::NAN];
    picks_the_first.dot_rows(&x, &mut dst).unwrap();
    dst == [0.0]
}

/// The error that `Precision` documents for one result.
pub fn error_bound(row: &[f32], x: &[f32], precision: Precision) -> f64 {
    let size = |value: &f32| f64::from(value.abs());
    let rounding = |(row, x): (&[f32], &[f32])| {
        row.iter().map(size).sum::<f64>() * x.iter().map(size).fold(0.0, f64::max)
    };
    let rounding: f64 = row.chunks(32).zip(x.chunks(32)).map(rounding).sum();
    let accumulation = 1e-5 * row.iter().zip(x).map(|(weight, x)| size(weight) * size(x)).sum::<f64>();
    match precision {
        Precision::Int16 => accumulation + rounding / 64_000.0,
        Precision::Int8 => accumulation + rounding / 253.0,
        _ => accumulation,
    }
}

/// The bound that the manual gives for stored weights of `dtype`, with the default precision.
pub fn default_precision(dtype: DType) -> Precision {
    let in_integers = "Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS MXFP4";
    if in_integers.split(' ').any(|name| name == dtype.name()) { Precision::Int16 } else { Precision::F32 }
}

/// Checks one vector, a few, a batch and a range of rows against sums in doubles over `weights`, which are those of
/// `matrix`. Returns the results.
#[track_caller]
pub fn assert_products_within(matrix: &Tensor, weights: &[f32], precision: Precision) -> Vec<f32> {
    let [rows, columns] = [0, 1].map(|axis| matrix.shape()[axis] as usize);
    let mut random = fastrand::Rng::with_seed(1);
    let mut all = Vec::new();
    for (range, count) in
        [(0..rows, 1), (0..rows.min(110), 7), (rows / 3..rows - rows / 4, 1), (rows / 2..rows, 2)]
    {
        let x = random_floats(&mut random, count * columns);
        let mut dst = vec![f32::NAN; count * range.len()];
        matrix.dot_row_range(range.start as u64..range.end as u64, &x, &mut dst, count).unwrap();
        for (position, found) in dst.iter().enumerate() {
            let row = &weights[(range.start + position % range.len()) * columns..][..columns];
            let x = &x[position / range.len() * columns..];
            let terms = || row.iter().zip(x).map(|(weight, x)| f64::from(*weight) * f64::from(*x));
            let size: f64 = terms().map(f64::abs).sum();
            let error = (f64::from(*found) - terms().sum::<f64>()).abs();
            // Beyond the range of f32 there is no promise.
            let is_in_range = size < 1e38 && (size > 1e-30 || size == 0.0);
            assert!(
                !is_in_range || error <= error_bound(row, &x[..columns], precision),
                "{matrix:?}, {count} × {range:?}, at {position}: {error} of {size}"
            );
        }
        all.extend(dst);
    }
    all
}

/// The same for `matrix` and for its transposition.
#[track_caller]
pub fn assert_products_both_ways(matrix: &Tensor, weights: &[f32]) -> Vec<f32> {
    assert_products_both_ways_within(matrix, weights, default_precision(matrix.dtype()))
}

#[track_caller]
pub fn assert_products_both_ways_within(matrix: &Tensor, weights: &[f32], precision: Precision) -> Vec<f32> {
    let turned = matrix.transpose(0, 1).unwrap();
    let turned_weights = transposed(weights, matrix.shape()[1] as usize);
    assert!(bits(&floats_of(&turned)) == bits(&turned_weights), "{matrix:?}");
    [
        assert_products_within(matrix, weights, precision),
        assert_products_within(&turned, &turned_weights, precision),
    ]
    .concat()
}
