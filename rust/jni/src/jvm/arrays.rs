//! Arrays of numbers: copying them, and pinning them so that native threads can write to them.

use std::ptr;

use jni_sys::jint;
use tensormap::bridge;

use super::deferred::make_deferred_calls;
use super::{Array, Env, Object};
use crate::entry::{Failure, Result};

impl Env<'_> {
    /// A copy of the contents of `array`.
    pub(crate) fn read_int_array(self, array: Array<'_, i32>) -> Result<Vec<i32>> {
        assert!(!array.is_null());
        // SAFETY: `array` is an array of ints, and as long as `values`, so neither call can fail.
        unsafe {
            let length = jni_call!(self.raw(), GetArrayLength, array.raw());
            let mut values = vec![0; length as usize];
            jni_call!(self.raw(), GetIntArrayRegion, array.raw(), 0, length, values.as_mut_ptr());
            self.check().map(|()| values)
        }
    }

    /// A copy of the contents of `array`.
    pub(crate) fn read_long_array(self, array: Array<'_, i64>) -> Result<Vec<i64>> {
        assert!(!array.is_null());
        // SAFETY: `array` is an array of longs, and as long as `values`, so neither call can fail.
        unsafe {
            let length = jni_call!(self.raw(), GetArrayLength, array.raw());
            let mut values = vec![0; length as usize];
            jni_call!(self.raw(), GetLongArrayRegion, array.raw(), 0, length, values.as_mut_ptr());
            self.check().map(|()| values)
        }
    }

    /// Fills `values` from `array` at `offset`. The JVM checks the bounds.
    pub(crate) fn read_floats(self, array: Array<'_, f32>, offset: jint, values: &mut [f32]) -> Result<()> {
        // SAFETY: `array` is an array of floats, and `values` has room.
        unsafe {
            jni_call!(self.raw(), GetFloatArrayRegion, array.raw(), offset, values.len() as jint, values.as_mut_ptr())
        };
        self.check()
    }

    /// Copies `values` into `array` from `offset`. The JVM checks the bounds.
    pub(crate) fn write_floats(self, array: Array<'_, f32>, offset: jint, values: &[f32]) -> Result<()> {
        assert!(!array.is_null());
        let count = values.len().try_into().expect("they fit an array");
        // SAFETY: `array` is an array of floats, and `values` has `count`.
        unsafe { jni_call!(self.raw(), SetFloatArrayRegion, array.raw(), offset, count, values.as_ptr()) };
        self.check()
    }

    /// Lends `work` the address of the first element of `array`, in a JNI critical section.
    ///
    /// # Safety
    ///
    /// `array` is a primitive array, and `work` makes no JNI call on this thread, other than this one. Any
    /// [`upcall`](super::upcall) is refused meanwhile.
    pub(crate) unsafe fn with_pinned<T>(
        self,
        array: Object<'_>,
        work: impl FnOnce(*mut u8) -> T,
    ) -> Result<T> {
        /// Ends the section, also during a panic.
        struct Pinned<'a>(Env<'a>, Object<'a>, *mut std::ffi::c_void);

        impl Drop for Pinned<'_> {
            fn drop(&mut self) {
                // SAFETY: these are the array and the address of the section that is open.
                unsafe { jni_call!(self.0.raw(), ReleasePrimitiveArrayCritical, self.1.raw(), self.2, 0) };
            }
        }

        // SAFETY: the caller vouches for `array`.
        let start = unsafe { jni_call!(self.raw(), GetPrimitiveArrayCritical, array.raw(), ptr::null_mut()) };
        if start.is_null() {
            return self.check().and(Err(Failure::OutOfMemory));
        }
        let pinned = Pinned(self, array, start);
        let result = bridge::in_critical_section(|| work(start.cast()));
        drop(pinned);
        make_deferred_calls();
        Ok(result)
    }
}
