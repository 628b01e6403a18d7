//! The native of Kotlin's `NativeMatmul`.
//!
//! Direct buffers are used where they lie. Arrays are copied, a bounded batch at a time, so that nothing is pinned however long
//! the multiplication takes.

use std::cell::Cell;

use jni::objects::JFloatArray;
use jni::sys::{jint, jlong};
use tensormap::Tensor;
use tensormap::bridge::MOST_VECTORS;

use crate::entry::unsigned;
use crate::handle::Handle;
use crate::memory::items_at;

/// A thread keeps its copies for the next call, up to this many floats.
const KEPT_FLOATS: usize = 2 << 20;

thread_local! {
    static COPIES: Cell<Vec<f32>> = const { Cell::new(Vec::new()) };
}

natives! {
    object NativeMatmul;

    fn dotRows(
        env,
        tensor: Handle<Tensor>,
        first_row: jlong,
        row_count: jint,
        x: JFloatArray<'local>,
        x_start: jlong,
        dst: JFloatArray<'local>,
        dst_start: jlong,
        count: jint,
    ) -> () {
        let first_row: u64 = unsigned(first_row)?;
        let row_count: usize = unsigned(row_count)?;
        let count: usize = unsigned(count)?;
        let columns = tensor.shape()[1] as usize;
        // Batches of one size, so that none is left with a few vectors.
        let batch_count = count.div_ceil(MOST_VECTORS).max(1);
        let batch = count.div_ceil(batch_count);
        let x_floats = if x.is_null() { 0 } else { batch * columns };
        let dst_floats = if dst.is_null() { 0 } else { batch * row_count };

        let mut copies = COPIES.take();
        if copies.len() < x_floats + dst_floats {
            copies = vec![0.0; x_floats + dst_floats];
        }
        let (x_copy, dst_copy) = copies.split_at_mut(x_floats);
        for first in (0..batch_count).map(|number| number * batch) {
            let vectors = batch.min(count - first);
            let inputs: &[f32] = if x.is_null() {
                // SAFETY: Kotlin has checked that `count` vectors lie there, apart from the results.
                unsafe { std::slice::from_raw_parts((x_start as *const f32).add(first * columns), vectors * columns) }
            } else {
                let inputs = &mut x_copy[..vectors * columns];
                x.get_region(env, x_start as jint + (first * columns) as jint, inputs)?;
                inputs
            };
            let results = if dst.is_null() {
                // SAFETY: Kotlin has checked that there is room for the results of `count` vectors.
                unsafe { &mut items_at(dst_start, count * row_count)[first * row_count..][..vectors * row_count] }
            } else {
                &mut dst_copy[..vectors * row_count]
            };
            tensor.dot_row_range(first_row..first_row + row_count as u64, inputs, results, vectors)?;
            if !dst.is_null() {
                dst.set_region(env, dst_start as jint + (first * row_count) as jint, results)?;
            }
        }
        if copies.len() <= KEPT_FLOATS {
            COPIES.set(copies);
        }
        Ok(())
    }
}
