//! The multiplications of every back end, beside sums in doubles over what the scalar decoders give.

use fastrand::Rng;

use super::noise;
use crate::dtype::DType;
use crate::kernels::*;
use crate::support::scratch::with_scratch;

/// Rows with gaps between them, and the floats of each.
struct Weights {
    bytes: Vec<u8>,
    length: usize,
    floats: Vec<Vec<f32>>,
}

impl Weights {
    fn random(random: &mut Rng, dtype: DType, count: usize, longest: u64) -> Self {
        let columns = random.u64(1..longest).next_multiple_of(dtype.block_elements());
        let length = dtype.size_in_bytes(columns).unwrap() as usize;
        let block_bytes = dtype.block_bytes() as usize;
        let mut bytes = Vec::new();
        let mut floats = Vec::new();
        for _ in 0..count {
            let row: Vec<_> = (0..length / block_bytes).flat_map(|_| moderate_block(random, dtype)).collect();
            floats.push(decoded(dtype, &row));
            bytes.extend(row.into_iter().chain(noise(random, 3)));
        }
        Self { bytes, length, floats }
    }

    fn rows(&self) -> Rows<'_> {
        let Self { bytes, length, floats } = self;
        Rows { bytes, length: *length, step: length + 3, count: floats.len(), columns: floats[0].len() }
    }
}

fn decoded(dtype: DType, bytes: &[u8]) -> Vec<f32> {
    let mut floats = vec![0.0; bytes.len() / dtype.block_bytes() as usize * dtype.block_elements() as usize];
    dtype.reference_decoder().unwrap()(bytes, &mut floats);
    floats
}

/// Any bytes whose values are neither huge nor tiny.
fn moderate_block(random: &mut Rng, dtype: DType) -> Vec<u8> {
    let is_moderate = |value: &f32| *value == 0.0 || (1e-12..1e9).contains(&value.abs());
    let mut blocks = std::iter::repeat_with(|| noise(random, dtype.block_bytes() as usize));
    blocks.find(|block| decoded(dtype, block).iter().all(is_moderate)).unwrap()
}

/// Small values, now and then an outlier, and sometimes a block of zeros.
fn vector(random: &mut Rng, length: usize) -> Vec<f32> {
    let mut x: Vec<_> =
        (0..length).map(|_| (random.f32() - 0.5) * if random.u8(..) < 3 { 60.0 } else { 1.0 }).collect();
    x.chunks_mut(BLOCK).filter(|_| random.u8(..) < 20).for_each(|block| block.fill(0.0));
    x
}

fn padded(mut x: Vec<f32>) -> Vec<f32> {
    x.resize(x.len().next_multiple_of(16), 0.0);
    x
}

/// What `precision` makes of `x`, by its definition.
fn rounded(x: &[f32], precision: Precision) -> Vec<f32> {
    let largest_integer = precision.largest_integer();
    let round = |block: &[f32]| {
        let largest = block.iter().fold(f32::MIN_POSITIVE * 1e6, |largest, value| value.abs().max(largest));
        let integer = |value: &f32| (value * (largest_integer / largest)).round_ties_even();
        block.iter().map(|value| integer(value) * (largest / largest_integer)).collect::<Vec<_>>()
    };
    x.chunks(BLOCK).flat_map(round).collect()
}

#[track_caller]
fn assert_near(found: f64, weights: &[f32], x: &[f32], what: &str) {
    let terms = weights.iter().zip(x).map(|(weight, x)| f64::from(*weight) * f64::from(*x));
    let size: f64 = terms.clone().map(f64::abs).sum();
    let error = (found - terms.sum::<f64>()).abs();
    assert!(error <= 1e-5 * size, "{what}: {error} of {size}");
}

fn for_each_row(check: impl Fn(&mut Rng, DType, &Row, &str)) {
    for kernels in Kernels::available() {
        for (dtype, seed) in DType::all().flat_map(|dtype| (0..4).map(move |seed| (dtype, seed))) {
            let what = format!("{} {dtype}, seed {seed}", kernels.name);
            check(&mut Rng::with_seed(seed + 10 * dtype.index() as u64), dtype, &kernels[dtype], &what);
        }
    }
}

fn longest_row(random: &mut Rng) -> u64 {
    if random.u8(..4) == 0 { 20_000 } else { 900 }
}

#[test]
fn float_products_with_one_vector_are_accurate() {
    for_each_row(|random, dtype, row, what| {
        let Some(dot) = row.dot else { return };
        let longest = longest_row(random);
        let weights = Weights::random(random, dtype, 3, longest);
        let x = padded(vector(random, weights.rows().columns));
        let mut sums = [f64::NAN; 3];
        dot(weights.rows(), &x, &mut sums);
        sums.into_iter().zip(&weights.floats).for_each(|(sum, row)| assert_near(sum, row, &x, what));

        let Some(accumulate) = row.accumulate else { return };
        let mut y = vec![0.0; x.len()];
        accumulate(weights.rows(), &x, &mut y);
        for column in 0..weights.rows().columns {
            let weights: Vec<_> = weights.floats.iter().map(|row| row[column]).collect();
            assert_near(y[column].into(), &weights, &x, what);
        }
    });
}

#[test]
fn scaled_fp8_is_accurate() {
    for (kernels, seed) in Kernels::available().zip(0..) {
        let Some(scaled) = kernels.scaled_fp8 else { continue };
        for longest in [40, 700, 20_000] {
            let random = &mut Rng::with_seed(seed);
            let codes = Weights::random(random, DType::F8_E4M3, 1, longest);
            let [x, scales] = [(); 2].map(|()| padded(vector(random, codes.length)));
            let weights =
                codes.floats[0].iter().enumerate().map(|(column, code)| code * scales[(column + 32) / 48]);
            let found = scaled(codes.rows().row(0), 16, 48, &scales, &x);
            assert_near(found, &weights.collect::<Vec<_>>(), &x, kernels.name);
        }
    }
}

#[test]
fn integer_products_with_one_vector_are_those_of_the_rounded_vector() {
    for_each_row(|random, dtype, row, what| {
        let Some(IntegerKernels { gemv, .. }) = row.integers else { return };
        let longest = longest_row(random);
        let weights = Weights::random(random, dtype, 3, longest);
        let x = vector(random, weights.rows().columns);
        for precision in [Precision::Int16, Precision::Int8] {
            let mut sums = [f64::NAN; 3];
            (gemv.dot)(weights.rows(), &gemv.round(&x, precision), &mut sums);
            for (sum, row) in sums.into_iter().zip(&weights.floats) {
                assert_near(sum, row, &rounded(&x, precision), what);
            }
        }
    });
}

/// The results of each vector.
fn multiply(gemm: Gemm, precision: Precision, rows: Rows, vectors: &[Vec<f32>]) -> Vec<Vec<f32>> {
    let values = vectors.concat();
    let x = Vectors { values: &values, length: rows.columns, step: rows.columns, count: vectors.len() };
    let lines = (gemm.panel_lines)(x.length);
    let panel_count = x.count.div_ceil(PANEL_VECTORS);
    let mut panels = vec![Line::ZERO; panel_count * lines];
    x.chunks(PANEL_VECTORS)
        .zip(panels.chunks_mut(lines))
        .for_each(|(x, panel)| gemm.pack(x, precision, panel));
    let mut sums = vec![Line::ZERO; panel_count * TILE_ROWS];
    with_scratch(|scratch| gemm.add_products(rows, 0, &panels, scratch, &mut sums));
    let results_of = |vector: usize| {
        let lines = &sums[vector / PANEL_VECTORS * TILE_ROWS..][..rows.count];
        lines.iter().map(|line| line.0[vector % PANEL_VECTORS]).collect()
    };
    (0..x.count).map(results_of).collect()
}

fn gemms_of(row: &Row) -> Vec<(Gemm, Precision)> {
    let integers = row
        .integers
        .iter()
        .flat_map(|it| [(it.gemm_int16, Precision::Int16), (it.gemm_int8, Precision::Int8)]);
    row.gemm.map(|gemm| (gemm, Precision::F32)).into_iter().chain(integers).collect()
}

fn check_batch(gemm: Gemm, precision: Precision, weights: &Weights, vectors: &[Vec<f32>], what: &str) {
    for (sums, x) in multiply(gemm, precision, weights.rows(), vectors).iter().zip(vectors) {
        let x = if precision == Precision::F32 { x.clone() } else { rounded(x, precision) };
        for (sum, row) in sums.iter().zip(&weights.floats) {
            assert_near(f64::from(*sum), row, &x, &format!("{what}, {precision:?}"));
        }
    }
}

#[test]
fn products_with_a_batch_are_those_of_the_rounded_vectors() {
    for_each_row(|random, dtype, row, what| {
        // The float kernel is the same for every dtype.
        if row.integers.is_none() && ![DType::F32, DType::BF16, DType::F4, DType::IQ2_S].contains(&dtype) {
            return;
        }
        let row_count = random.usize(1..15);
        let weights = Weights::random(random, dtype, row_count, 900);
        let vectors: Vec<_> =
            (0..random.usize(1..24)).map(|_| vector(random, weights.rows().columns)).collect();
        for (gemm, precision) in gemms_of(row) {
            check_batch(gemm, precision, &weights, &vectors, what);
        }
    });
}

/// A block of one repeated byte has its largest or its smallest codes throughout, and a constant vector its largest integers.
#[test]
fn no_integer_sum_overflows() {
    for kernels in Kernels::available() {
        for dtype in DType::all() {
            let Some(integers) = kernels[dtype].integers else { continue };
            let length = dtype.size_in_bytes(SPAN as u64).unwrap() as usize;
            // All ones make a scale NaN, so the last rows keep them from every odd byte, or every even one.
            let patterns =
                [[0x80, 0x80], [0x77, 0x77], [0xBB, 0xBB], [0xFF, 0xBF], [0x7F, 0x3F], [0xBF, 0xBF]];
            let rows = patterns.map(|pattern| pattern.repeat(length / 2));
            let is_finite = |row: &Vec<u8>| decoded(dtype, row).iter().all(|value| value.abs() < 1e30);
            let rows: Vec<_> = rows.into_iter().filter(is_finite).collect();
            let floats = rows.iter().map(|row| decoded(dtype, row)).collect();
            let weights = Weights { bytes: rows.join(&[0; 3][..]), length, floats };
            let vectors = [vec![1.0; SPAN], vec![-1.0; SPAN]];
            let what = format!("{} {dtype}", kernels.name);
            for (gemm, precision) in gemms_of(&kernels[dtype]) {
                check_batch(gemm, precision, &weights, &vectors, &what);
            }
            let mut sums = vec![f64::NAN; rows.len()];
            (integers.gemv.dot)(
                weights.rows(),
                &integers.gemv.round(&vectors[0], Precision::Int16),
                &mut sums,
            );
            sums.into_iter()
                .zip(&weights.floats)
                .for_each(|(sum, row)| assert_near(sum, row, &vectors[0], &what));
        }
    }
}
