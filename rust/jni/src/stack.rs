//! Whether the current thread has enough stack left for a native.
//!
//! The JVM leaves native code about 80 KiB, and an overflow there kills the process. So a native asks for much more
//! before it starts, and throws a `StackOverflowError` if that is lacking.
//!
//! Kotlin relies on this too. Once a native has returned, the steps that follow at about the same depth cannot
//! overflow: taking over the handle that it made, initialising a class, or freeing the handle again.

use std::cell::Cell;
use std::ops::Range;

use jni::sys::JNIEnv;

use crate::entry::{Failure, Result};
use crate::jvm;

/// Enough for a parser at its limit on nesting, or for an upcall, which needs the JVM's 80 KiB again.
const RESERVE_BYTES: usize = 256 << 10;

/// What the stack must have room for.
#[derive(Clone, Copy)]
pub(crate) enum Need {
    Native,
    /// Natives that Kotlin calls from some frames further down.
    PublicCall,
}

/// Throws a `StackOverflowError` unless the stack has room.
#[inline]
pub(crate) fn require(env: *mut JNIEnv, need: Need) -> Result<()> {
    thread_local! {
        /// A virtual thread runs on the stack of its carrier, so this holds for it too.
        static RESERVE: Cell<Option<Reserve>> = const { Cell::new(None) };
    }

    let reserve = RESERVE.get().unwrap_or_else(|| {
        let reserve = Reserve::of_current_thread();
        RESERVE.set(Some(reserve));
        reserve
    });
    let needed_bytes = match need {
        Need::Native => reserve.bytes,
        Need::PublicCall => reserve.bytes + reserve.bytes / 8,
    };
    let here = (&raw const reserve).addr();
    if here.wrapping_sub(reserve.start) >= needed_bytes {
        return Ok(());
    }
    // SAFETY: the JVM passed `env` to the running native, and the class is a `Throwable`.
    unsafe {
        jvm::throw_new(env, c"java/lang/StackOverflowError", c"too little stack is left for tensormap")
    };
    Err(Failure::Pending)
}

/// The lowest part of a stack, towards which it grows.
#[derive(Clone, Copy, Default)]
struct Reserve {
    start: usize,
    bytes: usize,
}

impl Reserve {
    /// A small stack gives up only half of itself, or its thread could never call the library.
    #[cold]
    fn of_current_thread() -> Self {
        let Some(stack) = bounds() else { return Self::default() };
        Self { start: stack.start, bytes: RESERVE_BYTES.min(stack.len() / 2) }
    }
}

#[cfg(target_os = "linux")]
fn bounds() -> Option<Range<usize>> {
    let mut attributes = std::mem::MaybeUninit::uninit();
    let mut start = std::ptr::null_mut();
    let mut size = 0;
    // SAFETY: the attributes are read and destroyed only after the first call has initialised them.
    let status = unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) != 0 {
            return None;
        }
        let status = libc::pthread_attr_getstack(attributes.as_ptr(), &mut start, &mut size);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
        status
    };
    (status == 0).then(|| start.addr()..start.addr() + size)
}

#[cfg(target_os = "macos")]
fn bounds() -> Option<Range<usize>> {
    // SAFETY: both functions only look at the current thread.
    unsafe {
        let end = libc::pthread_get_stackaddr_np(libc::pthread_self()).addr();
        let size = libc::pthread_get_stacksize_np(libc::pthread_self());
        Some(end.checked_sub(size)?..end)
    }
}

#[cfg(windows)]
fn bounds() -> Option<Range<usize>> {
    let mut stack = 0..0;
    // SAFETY: the call writes two words.
    unsafe {
        windows_sys::Win32::System::Threading::GetCurrentThreadStackLimits(&mut stack.start, &mut stack.end)
    };
    Some(stack)
}

#[cfg(not(any(target_os = "linux", target_os = "macos", windows)))]
fn bounds() -> Option<Range<usize>> {
    None
}
