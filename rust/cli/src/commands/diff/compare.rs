//! Compares two tensors, a chunk at a time.

use indicatif::ProgressBar;
use tensormap::{DType, ErrorKind, Result, Tensor};

use crate::numbers::{self, Number, Numbers};

/// Two values agree if `|a - b| <= absolute + relative * |b|`.
#[derive(Clone, Copy, Default)]
pub struct Tolerance {
    pub absolute: f64,
    pub relative: f64,
}

pub enum Difference {
    OnlyInA,
    OnlyInB,
    Shape(Vec<u64>, Vec<u64>),
    Dtype(DType, DType),
    Values(Mismatches),
    /// Their bytes or parts differ, and their values do not or cannot be computed.
    Bytes,
    /// Why they cannot be compared.
    Unreadable(String),
}

pub struct Mismatches {
    pub count: u64,
    pub out_of: u64,
    /// Infinite where only one value is NaN.
    pub largest: f64,
    pub first_indices: Vec<u64>,
    pub first_values: (Number, Number),
}

/// Without a tolerance, the dtypes and every bit must be the same.
pub fn compare(
    a: &Tensor,
    b: &Tensor,
    tolerance: Option<Tolerance>,
    bar: &ProgressBar,
) -> Result<Option<Difference>> {
    if a.shape() != b.shape() {
        return Ok(Some(Difference::Shape(a.shape().into(), b.shape().into())));
    }
    if a.dtype() != b.dtype() && tolerance.is_none() {
        return Ok(Some(Difference::Dtype(a.dtype(), b.dtype())));
    }
    a.prepare_whole_read()?;
    b.prepare_whole_read()?;
    match compare_values(a, b, tolerance, bar) {
        Err(error) if error.kind() == ErrorKind::Unsupported => {
            let parts_a = a.parts()?;
            let parts_b = b.parts()?;
            if parts_a.is_empty() || parts_b.is_empty() {
                return Ok(Some(Difference::Unreadable(error.to_string())));
            }
            let mut same = a.dtype() == b.dtype() && a.attributes() == b.attributes();
            same &= parts_a.len() == parts_b.len();
            for part in &parts_a {
                let twin = parts_b.iter().find(|other| other.name() == part.name());
                same = same
                    && twin
                        .map(|twin| compare(part, twin, None, bar))
                        .transpose()?
                        .is_some_and(|d| d.is_none());
            }
            Ok((!same).then_some(Difference::Bytes))
        }
        outcome => outcome,
    }
}

fn compare_values(
    a: &Tensor,
    b: &Tensor,
    tolerance: Option<Tolerance>,
    bar: &ProgressBar,
) -> Result<Option<Difference>> {
    let by_bytes = a.dtype() == b.dtype();
    let start = if by_bytes { first_unequal_chunk(a, b, bar)? } else { 0 };
    if start == a.element_count() {
        return Ok(None);
    }
    let mut mismatches = None::<Mismatches>;
    let Tolerance { absolute, relative } = tolerance.unwrap_or_default();
    for range in numbers::chunks(start..a.element_count()) {
        bar.inc(a.dtype().size_in_bytes(range.end - range.start).unwrap_or(0));
        let (values_a, values_b) = match (Numbers::read(a, range.clone()), Numbers::read(b, range.clone())) {
            (Err(error), _) if by_bytes && error.kind() == ErrorKind::Unsupported => {
                return Ok(Some(Difference::Bytes));
            }
            (values_a, values_b) => (values_a?, values_b?),
        };
        for (position, (x, y)) in range.zip(values_a.iter().zip(values_b.iter())) {
            let distance = distance(x, y);
            if distance <= absolute
                || (distance.is_finite() && distance <= absolute + relative * magnitude(y.parts()))
            {
                continue;
            }
            let found = mismatches.get_or_insert_with(|| Mismatches {
                count: 0,
                out_of: a.element_count(),
                largest: 0.0,
                first_indices: crate::text::indices(a.shape(), position),
                first_values: (x, y),
            });
            found.count += 1;
            found.largest = found.largest.max(distance);
        }
    }
    Ok(mismatches.map(Difference::Values).or(tolerance.is_none().then_some(Difference::Bytes)))
}

/// The element at which that chunk starts, or the count of all if the bytes are the same.
fn first_unequal_chunk(a: &Tensor, b: &Tensor, bar: &ProgressBar) -> Result<u64> {
    for range in numbers::chunks(0..a.element_count()) {
        let bytes = numbers::read_bytes(a, &range)?;
        if bytes != numbers::read_bytes(b, &range)? {
            return Ok(range.start);
        }
        bar.inc(bytes.len() as u64);
    }
    Ok(a.element_count())
}

/// NaN is at no distance from NaN, nor an infinity from itself; both are infinitely far from anything else.
#[inline]
fn distance(a: Number, b: Number) -> f64 {
    let apart = |x: f64, y: f64| match (x - y).abs() {
        gap if !gap.is_nan() => gap,
        _ if x == y || (x.is_nan() && y.is_nan()) => 0.0,
        _ => f64::INFINITY,
    };
    let x = a.parts();
    let y = b.parts();
    match (a, b) {
        (Number::Integer(a), Number::Integer(b)) => a.abs_diff(b) as f64,
        // A wide integer may have been rounded to the float that it is compared with.
        (Number::Integer(integer), _) | (_, Number::Integer(integer)) if x == y => {
            integer.abs_diff(x.0 as i128) as f64
        }
        _ => magnitude((apart(x.0, y.0), apart(x.1, y.1))),
    }
}

#[inline]
fn magnitude((real, imaginary): (f64, f64)) -> f64 {
    if imaginary == 0.0 { real.abs() } else { real.hypot(imaginary) }
}
