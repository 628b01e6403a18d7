//! The JNI calls that fail when the heap or the stack is full.
//!
//! They use the crate's `sys` layer, and leave the JVM's exception pending. The crate's own forms clear it and load classes to
//! tell which it was. Loading fails in the same way, and is handled in the same way, until the native stack overflows.

use std::ffi::CStr;

use jni::objects::{JByteArray, JClass, JObject};
use jni::{Env, sys};

use crate::entry::{Failure, Result};

/// Finds and initialises a class, with the loader of the running native. In an upcall from one of the core's own
/// threads that is the system loader, which may not know tensormap.
pub(crate) fn find_class<'local>(env: &mut Env<'local>, name: &CStr) -> Result<JClass<'local>> {
    // SAFETY: `name` is terminated, and the result is a local reference to a class.
    unsafe { Ok(JClass::from_raw(env, made(env, sys_call!(env.get_raw(), v1_1.FindClass, name.as_ptr()))?)) }
}

/// A new array with a copy of `bytes`.
pub(crate) fn new_byte_array<'local>(env: &mut Env<'local>, bytes: &[u8]) -> Result<JByteArray<'local>> {
    let length = bytes.len().try_into().map_err(|_| Failure::OutOfMemory)?;
    // SAFETY: the result is a local reference to an array of bytes.
    let array =
        unsafe { JByteArray::from_raw(env, made(env, sys_call!(env.get_raw(), v1_1.NewByteArray, length))?) };
    array.set_region(env, 0, bytemuck::cast_slice(bytes))?;
    Ok(array)
}

/// A direct `ByteBuffer` over native memory.
///
/// # Safety
///
/// The memory stays valid for as long as the JVM uses the buffer.
pub(crate) unsafe fn new_direct_buffer<'local>(
    env: &mut Env<'local>,
    start: *mut u8,
    length: usize,
) -> Result<JObject<'local>> {
    let length = sys::jint::try_from(length).expect("a buffer's length is an Int");
    // SAFETY: the caller vouches for the memory, and the result is a local reference.
    unsafe {
        let buffer = sys_call!(env.get_raw(), v1_4.NewDirectByteBuffer, start.cast(), length.into());
        Ok(JObject::from_raw(env, made(env, buffer)?))
    }
}

/// Makes a new exception pending, or else the one that prevented it. `message` is ASCII.
///
/// # Safety
///
/// `env` is this thread's, and `class` names a subclass of `Throwable`.
#[cold]
pub(crate) unsafe fn throw_new(env: *mut sys::JNIEnv, class: &CStr, message: &CStr) {
    // SAFETY: the caller vouches for both, and the strings are terminated.
    unsafe {
        let class = sys_call!(env, v1_1.FindClass, class.as_ptr());
        if !class.is_null() {
            sys_call!(env, v1_1.ThrowNew, class, message.as_ptr());
        }
    }
}

fn made(env: &Env<'_>, result: sys::jobject) -> Result<sys::jobject> {
    if env.exception_check() {
        return Err(Failure::Pending);
    }
    if result.is_null() { Err(Failure::OutOfMemory) } else { Ok(result) }
}
