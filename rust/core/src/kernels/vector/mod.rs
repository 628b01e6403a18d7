//! SIMD kernels. The decoders and routines give the same bits as the scalar ones.
//!
//! Each kernel is written once, in safe code, over 16 lanes. A back end supplies the instructions, and hands out
//! its table only on a CPU that can run them. A kernel is compiled with those instructions because it is inlined into
//! [`InstructionSet::run`], so every function and closure on the way is `#[inline(always)]`.

// Other architectures have no back end to use the kernels.
#![cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), allow(unused))]

mod floats;
mod gemm;
mod gemv;
mod integer;
mod k_quants;
mod lanes;
mod lattice;
#[cfg(all(target_arch = "aarch64", target_endian = "little"))]
mod neon;
mod plain;
mod quants;
mod routines;
#[cfg(target_arch = "x86_64")]
mod x86;

use super::Kernels;

/// Each gives its table if this CPU can run it. The fastest is first.
pub(super) const BACK_ENDS: &[fn() -> Option<Kernels>] = &[
    #[cfg(target_arch = "x86_64")]
    x86::detect_avx512_vnni,
    #[cfg(target_arch = "x86_64")]
    x86::detect_avx512,
    #[cfg(target_arch = "x86_64")]
    x86::detect_avx2,
    #[cfg(all(target_arch = "aarch64", target_endian = "little"))]
    neon::detect_dotprod,
    #[cfg(all(target_arch = "aarch64", target_endian = "little"))]
    neon::detect,
];

/// A token: a value of this type is proof that the CPU has some instructions.
///
/// Each token's type is private to its back end, which names it only after detecting them.
trait InstructionSet: Copy {
    /// Calls `work`, compiled with the instructions.
    fn run<R>(work: impl FnOnce(Self) -> R) -> R;
}

/// Implements [`InstructionSet`] for a token, and gives it `is_detected`.
macro_rules! token {
    ($token:ty = $value:expr, $detected:ident($($feature:tt),+)) => {
        impl $token {
            pub(super) fn is_detected() -> bool {
                $(std::arch::$detected!($feature))&&+
            }
        }

        impl $crate::kernels::vector::InstructionSet for $token {
            #[inline(always)]
            fn run<R>(work: impl FnOnce(Self) -> R) -> R {
                $(#[target_feature(enable = $feature)])+
                fn with_features<R>(work: impl FnOnce($token) -> R) -> R {
                    work($value)
                }
                // SAFETY: the back end hands out kernels of this token only if `is_detected` is true.
                unsafe { with_features(work) }
            }
        }
    };
}

/// Evaluates an expression with the instructions of `V`, whose token it gets.
macro_rules! simd {
    (|$v:tt: $token:ty| $body:expr) => {
        <$token as $crate::kernels::vector::InstructionSet>::run(
            #[inline(always)]
            move |$v| $body,
        )
    };
}

/// Implements methods whose bodies are intrinsics.
macro_rules! instructions {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)? $body:block)*) => {$(
        #[inline(always)]
        fn $name(self, $($argument: $type),*) $(-> $result)? {
            // SAFETY: `self` is proof that the CPU has the instructions. Every load and store is unaligned, and stays
            // inside the array that it was given.
            #[allow(unused_unsafe)]
            unsafe { $body }
        }
    )*};
}

use {instructions, simd, token};
