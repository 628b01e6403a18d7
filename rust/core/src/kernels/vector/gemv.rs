//! The float kernels for one vector. They run a dtype's own decoding kernel, with a [`Consumer`] that
//! multiplies where the decoder would store.

#![forbid(unsafe_code)]

use super::lanes::{Consumer, Lanes};
use super::plain;
use crate::kernels::{CHAIN, Rows, STREAMS};

/// How far ahead each stream prefetches. Further is slower, since it gets in the way of the CPU's own prefetcher.
const STREAM_BYTES_AHEAD: usize = 512;

/// Sums that are kept side by side, so that no addition waits for the one before it.
const SUMS: usize = 4;

/// The elements of a row after which its sums join an f64.
const SEGMENT: usize = CHAIN * SUMS * 16;

/// Adds each value times its element of `x` to one of the sums, in turn.
pub(super) struct Multiply<'a, V: Lanes, const ELEMENTS: usize> {
    x: &'a [f32; ELEMENTS],
    sums: &'a mut [V::Floats; SUMS],
}

impl<V: Lanes, const ELEMENTS: usize> Consumer<V, ELEMENTS> for Multiply<'_, V, ELEMENTS> {
    #[inline(always)]
    fn put(&mut self, v: V, group: usize, values: V::Floats) {
        let [oldest, b, c, d] = *self.sums;
        let newest = v.mul_add(values, v.load_floats(&self.x.as_chunks().0[group]), oldest);
        *self.sums = [b, c, d, newest];
    }

    /// It scales the block's sum, which saves a quarter of the multiplications. The sums move on as after two `put`s.
    #[inline(always)]
    fn put_scaled(&mut self, v: V, scale: f32, codes: [V::Floats; 2]) {
        let x = self.x.as_chunks().0;
        let block = v.mul_add(codes[1], v.load_floats(&x[1]), v.mul(codes[0], v.load_floats(&x[0])));
        let [oldest, b, c, d] = *self.sums;
        *self.sums = [c, d, v.mul_add(block, v.splat(scale), oldest), b];
    }
}

/// Adds each value times `x` to its element of `y`.
pub(super) struct AddTo<'a, V: Lanes> {
    x: V::Floats,
    y: &'a mut [f32; 16],
}

impl<V: Lanes> Consumer<V, 16> for AddTo<'_, V> {
    #[inline(always)]
    fn put(&mut self, v: V, _: usize, values: V::Floats) {
        v.store(v.mul_add(values, self.x, v.load_floats(self.y)), self.y);
    }
}

/// Multiplies each value by a scale, and passes it on.
struct Scaled<V: Lanes, S>(V::Floats, S);

impl<V: Lanes, S: Consumer<V, 16>> Consumer<V, 16> for Scaled<V, S> {
    #[inline(always)]
    fn put(&mut self, v: V, group: usize, values: V::Floats) {
        self.1.put(v, group, v.mul(values, self.0));
    }
}

#[inline(always)]
pub(super) fn dot<V: Lanes, const BYTES: usize, const ELEMENTS: usize>(
    v: V,
    rows: Rows,
    x: &[f32],
    sums: &mut [f64],
    kernel: impl Fn(&[u8; BYTES], Multiply<V, ELEMENTS>) + Copy,
) {
    // So much of a row is multiplied before the next stream's turn.
    let turn_steps = 512_usize.div_ceil(BYTES).next_multiple_of(SUMS);
    let (turn_bytes, turn_elements) = (turn_steps * BYTES, turn_steps * ELEMENTS);
    for numbers in rows_to_stream(rows.count) {
        let mut totals = [0.0; STREAMS];
        let mut of_turns = [v.splat(0.0); STREAMS];
        let turns = rows.length.div_ceil(turn_bytes);
        for turn in 0..turns {
            let bytes = turn * turn_bytes..rows.length.min((turn + 1) * turn_bytes);
            for (number, of_turns) in numbers.into_iter().zip(&mut of_turns) {
                let mut sums = [v.splat(0.0); SUMS];
                let src = &rows.row(number)[bytes.clone()];
                add_products(v, src, &x[turn * turn_elements..], &mut sums, kernel);
                *of_turns = v.add(*of_turns, joined(v, sums));
            }
            if (turn + 1).is_multiple_of(CHAIN / 2) || turn + 1 == turns {
                for (total, of_turns) in totals.iter_mut().zip(&mut of_turns) {
                    *total += f64::from(v.sum(std::mem::replace(of_turns, v.splat(0.0))));
                }
            }
        }
        numbers.into_iter().zip(totals).for_each(|(number, total)| sums[number] = total);
    }
}

/// The numbers of the rows to multiply together: one from each of [`STREAMS`] equal parts. Where the parts run out, the
/// last row stands in.
#[inline(always)]
fn rows_to_stream(count: usize) -> impl Iterator<Item = [usize; STREAMS]> {
    let part = count.div_ceil(STREAMS);
    (0..part).map(move |row| std::array::from_fn(|stream| (stream * part + row).min(count - 1)))
}

#[inline(always)]
fn add_products<V: Lanes, const BYTES: usize, const ELEMENTS: usize>(
    v: V,
    src: &[u8],
    x: &[f32],
    sums: &mut [V::Floats; SUMS],
    kernel: impl Fn(&[u8; BYTES], Multiply<V, ELEMENTS>),
) {
    let (steps, tail) = src.as_chunks::<BYTES>();
    let (xs, x_tail) = x.as_chunks::<ELEMENTS>().0.split_at(steps.len());
    // After this many steps each sum is back in its own register.
    let round = (SUMS * 16).div_ceil(ELEMENTS);
    let rounds = steps.len() / round;
    for number in 0..rounds {
        let steps = &steps[number * round..][..round];
        let xs = &xs[number * round..][..round];
        v.prefetch_ahead(steps.as_flattened(), STREAM_BYTES_AHEAD);
        for step in 0..round {
            kernel(&steps[step], Multiply { x: &xs[step], sums });
        }
    }
    for step in rounds * round..steps.len() {
        kernel(&steps[step], Multiply { x: &xs[step], sums });
    }
    if !tail.is_empty() {
        kernel(&padded(tail), Multiply { x: &x_tail[0], sums });
    }
}

#[inline(always)]
fn joined<V: Lanes>(v: V, [a, b, c, d]: [V::Floats; SUMS]) -> V::Floats {
    v.add(v.add(a, b), v.add(c, d))
}

/// Only plain dtypes have a part of a step, and to them a zero byte is a zero.
#[inline(always)]
pub(super) fn padded<const BYTES: usize>(tail: &[u8]) -> [u8; BYTES] {
    let mut step = [0; BYTES];
    step[..tail.len()].copy_from_slice(tail);
    step
}

#[inline(always)]
pub(super) fn scaled_fp8<V: Lanes>(
    v: V,
    mut codes: &[u8],
    first: usize,
    group: usize,
    scales: &[f32],
    mut x: &[f32],
) -> f64 {
    let mut total = 0.0;
    let mut sums = [v.splat(0.0); SUMS];
    let mut room = SEGMENT;
    let mut left_in_group = first;
    let mut scales = scales.iter();
    let mut scale = scales.next();
    while let Some(factor) = scale.filter(|_| !codes.is_empty()) {
        let count = left_in_group.min(room).min(codes.len());
        let factor = v.splat(*factor);
        add_products(
            v,
            &codes[..count],
            x,
            &mut sums,
            #[inline(always)]
            |step: &[u8; 16], consumer: Multiply<V, 16>| {
                plain::f8_e4m3(v, step, &mut Scaled(factor, consumer))
            },
        );
        codes = &codes[count..];
        x = &x[count..];
        left_in_group -= count;
        room -= count;
        if left_in_group == 0 {
            left_in_group = group;
            scale = scales.next();
        }
        if room == 0 {
            room = SEGMENT;
            total += f64::from(v.sum(joined(v, std::mem::replace(&mut sums, [v.splat(0.0); SUMS]))));
        }
    }
    total + f64::from(v.sum(joined(v, sums)))
}

#[inline(always)]
pub(super) fn accumulate<V: Lanes, const BYTES: usize>(
    v: V,
    rows: Rows,
    x: &[f32],
    y: &mut [f32],
    kernel: impl Fn(&[u8; BYTES], AddTo<V>),
) {
    // About a page ahead, which may be in a later row.
    let ahead = if rows.length >= 4096 { rows.step } else { rows.step * (4096 / rows.length) };
    for (number, x) in x[..rows.count].iter().enumerate() {
        let x = v.splat(*x);
        let (steps, tail) = rows.row(number).as_chunks::<BYTES>();
        let (ys, y_tail) = y.as_chunks_mut().0.split_at_mut(steps.len());
        for (step, y) in steps.iter().zip(ys) {
            v.prefetch(step.as_ptr().wrapping_add(ahead));
            kernel(step, AddTo { x, y });
        }
        if !tail.is_empty() {
            kernel(&padded(tail), AddTo { x, y: &mut y_tail[0] });
        }
    }
}
