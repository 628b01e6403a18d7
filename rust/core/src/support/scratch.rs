//! Buffers that stay in the CPU's cache between a read and its decoding, reused by each thread.

use std::cell::RefCell;

/// The length of every scratch buffer.
pub(crate) const SCRATCH_BYTES: usize = 128 << 10;

const ALIGNMENT: usize = 4096;

thread_local! {
    static IDLE: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

/// Gives `work` [`SCRATCH_BYTES`] page-aligned bytes with leftover contents. Calls may nest.
#[inline]
pub(crate) fn with_scratch<T>(work: impl FnOnce(&mut [u8]) -> T) -> T {
    let idle = IDLE.try_with(|idle| idle.borrow_mut().pop()).ok().flatten();
    // Zeros would leave the pages unmapped. The kernels prefetch past the end of a row, which is slow on such a page.
    let mut buffer = idle.unwrap_or_else(|| vec![1; SCRATCH_BYTES + ALIGNMENT]);
    let start = buffer.as_ptr().addr().wrapping_neg() % ALIGNMENT;
    let result = work(&mut buffer[start..][..SCRATCH_BYTES]);
    let _ = IDLE.try_with(|idle| idle.borrow_mut().push(buffer));
    result
}

/// Gives `work` scratch of any length. More than [`SCRATCH_BYTES`] are allocated for the call, aligned for any number.
pub(crate) fn with_scratch_of<T>(length: usize, work: impl FnOnce(&mut [u8]) -> T) -> T {
    if length <= SCRATCH_BYTES {
        return with_scratch(|scratch| work(&mut scratch[..length]));
    }
    let mut words = vec![0u64; length.div_ceil(size_of::<u64>())];
    work(&mut bytemuck::cast_slice_mut(&mut words)[..length])
}
