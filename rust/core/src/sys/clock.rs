//! A clock that is cheap enough to read on every call.

/// A number that changes at least every 10 ms. On Linux it is the time of the kernel's latest tick, of which there are 100
/// to 1,000 in a second.
#[cfg(target_os = "linux")]
#[inline]
pub(crate) fn tick() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call writes one `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_COARSE, &mut time) };
    (time.tv_sec as u64) << 32 | time.tv_nsec as u64
}

/// A number that changes at least every 10 ms.
#[cfg(not(target_os = "linux"))]
pub(crate) fn tick() -> u64 {
    use std::sync::LazyLock;
    use std::time::Instant;

    const TICK_MILLISECONDS: u64 = 4;
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_millis() as u64 / TICK_MILLISECONDS
}
