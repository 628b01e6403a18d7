//! Pins an array, so that native threads can write to it.

use std::ffi::c_void;
use std::ptr;

use jni::objects::JObject;
use jni::sys::{JNIEnv, jobject};
use tensormap::bridge;

use super::deferred::make_deferred_calls;
use crate::entry::{Failure, Result};

/// Gives `work` the address of the first element of `array`, in a JNI critical section.
///
/// It uses the `sys` layer, since the crate's form makes further JNI calls, which show in the time of a row and may not nest.
///
/// # Safety
///
/// `env` is this thread's, `array` is a primitive array, and `work` makes no JNI call on this thread, other than this one. Any
/// [`upcall`](super::upcall) is refused meanwhile.
pub(crate) unsafe fn with_pinned<T>(
    env: *mut JNIEnv,
    array: &JObject<'_>,
    work: impl FnOnce(*mut u8) -> T,
) -> Result<T> {
    /// Ends the section, also during a panic.
    struct Pinned(*mut JNIEnv, jobject, *mut c_void);

    impl Drop for Pinned {
        fn drop(&mut self) {
            // SAFETY: these are the array and the address of the section that is open.
            unsafe { sys_call!(self.0, v1_2.ReleasePrimitiveArrayCritical, self.1, self.2, 0) };
        }
    }

    // SAFETY: the caller vouches for both.
    let start = unsafe { sys_call!(env, v1_2.GetPrimitiveArrayCritical, array.as_raw(), ptr::null_mut()) };
    if start.is_null() {
        return Err(Failure::OutOfMemory);
    }
    let pinned = Pinned(env, array.as_raw(), start);
    let result = bridge::in_critical_section(|| work(start.cast()));
    drop(pinned);
    make_deferred_calls();
    Ok(result)
}
