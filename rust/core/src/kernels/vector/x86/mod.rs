//! The x86-64 back ends.

mod avx2;
mod avx2_integers;
mod avx512;
mod avx512_integers;
mod bytes;

use std::arch::asm;
use std::arch::x86_64::*;

use self::avx2::Avx2;
use self::avx512::Avx512;
use self::avx512_integers::Vnni;
use super::{floats, integer};
use crate::kernels::Kernels;

/// The token of a back end whose features include AVX2.
trait HasAvx2: Copy {}

pub(super) fn detect_avx512_vnni() -> Option<Kernels> {
    Vnni::is_detected().then(|| tuned(integer::add_to::<Vnni>(floats::table::<Avx512, 12>("avx512-vnni"))))
}

pub(super) fn detect_avx512() -> Option<Kernels> {
    let is_detected = Avx512::<false>::is_detected() && Avx2::is_detected();
    is_detected.then(|| tuned(integer::add_to::<Avx2>(floats::table::<Avx512, 12>("avx512"))))
}

pub(super) fn detect_avx2() -> Option<Kernels> {
    Avx2::is_detected().then(|| tuned(integer::add_to::<Avx2>(floats::table::<Avx2, 6>("avx2"))))
}

/// AMD's Zen 3 and later gain by copying past the cache. An Intel Xeon and a Zen 1 are twice as fast with ordinary stores,
/// which overlap the decoding.
fn tuned(mut kernels: Kernels) -> Kernels {
    // Only AMD's CPUs have SSE4a, and they have had VAES since Zen 3.
    kernels.gains_by_copying_past_cache =
        is_x86_feature_detected!("sse4a") && is_x86_feature_detected!("vaes");
    kernels
}

/// Widens one F16. The intrinsics compile to an insertion into an old register, which makes each block wait for the
/// one before it and halves the speed of Q8_0.
#[inline]
#[target_feature(enable = "avx,f16c")]
fn widen_half(bits: u16) -> f32 {
    let value;
    // SAFETY: this function's features give both instructions, and they touch only these registers.
    unsafe {
        asm!(
            "vmovd {value}, {bits:e}",
            "vcvtph2ps {value}, {value}",
            bits = in(reg) u32::from(bits),
            value = lateout(xmm_reg) value,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    value
}

/// Copies whole cache lines with non-temporal stores, which do not read them first.
#[inline]
#[target_feature(enable = "avx")]
fn copy_past_cache(src: &[u8], dst: &mut [u8]) {
    let (head, rest) = dst.split_at_mut(dst.len().min(dst.as_ptr().addr().wrapping_neg() % 64));
    let (body, tail) = rest.as_chunks_mut::<32>();
    let (src_head, src_rest) = src.split_at(head.len());
    let (src_body, src_tail) = src_rest.as_chunks::<32>();
    head.copy_from_slice(src_head);
    tail.copy_from_slice(src_tail);
    for (from, to) in src_body.iter().zip(body) {
        // SAFETY: both have 32 bytes, and `to` is aligned for them. The fence comes before anything else touches it.
        unsafe { _mm256_stream_si256(to.as_mut_ptr().cast(), _mm256_loadu_si256(from.as_ptr().cast())) };
    }
    _mm_sfence();
}
