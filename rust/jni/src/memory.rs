//! The natives of Kotlin's `NativeMemory`: memory that both sides can reach.

use std::marker::PhantomData;

use jni::objects::JObject;
use jni::sys::{jint, jlong};
use memmap2::{MmapMut, MmapRaw};
use tensormap::MappedBytes;

use crate::entry::{Failure, unsigned};
use crate::handle::Handle;
use crate::jvm;

/// Where some `T`s start in a direct buffer, as a `Long`.
#[repr(transparent)]
pub(crate) struct Address<T>(jlong, PhantomData<T>);

impl<T: bytemuck::Pod> Address<T> {
    /// # Safety
    ///
    /// As for [`items_at`].
    pub(crate) unsafe fn slice<'call>(self, count: jint) -> &'call mut [T] {
        // SAFETY: the caller vouches for the memory.
        unsafe { items_at(self.0, count.try_into().expect("it is not negative")) }
    }
}

/// The `count` items at an address in a direct buffer.
///
/// # Safety
///
/// The buffer holds them, and the slice is dropped before the native returns. Kotlin keeps the buffer reachable for the
/// call, and nothing else touches those items meanwhile.
pub(crate) unsafe fn items_at<'call, T: bytemuck::Pod>(address: jlong, count: usize) -> &'call mut [T] {
    let start = address as *mut T;
    assert!(!start.is_null() && start.is_aligned());
    // SAFETY: the caller vouches for the memory, and any bits are a valid `T`.
    unsafe { std::slice::from_raw_parts_mut(start, count) }
}

natives! {
    object NativeMemory to clean up;

    fn free(_, handle: Handle<()>) -> () {
        // Kotlin takes an exception to mean that this never started, and tries again. The hook has reported the panic.
        let _ = std::panic::catch_unwind(|| handle.free());
        Ok(())
    }
}

natives! {
    object NativeMemory;

    fn allocate(_, length: jint) -> Handle<MmapRaw> {
        let pages = MmapMut::map_anon(unsigned(length)?).map_err(|_| Failure::OutOfMemory)?;
        Ok(Handle::new(pages.into()))
    }

    fn wrapAllocation(env, pages: Handle<MmapRaw>) -> JObject<'local> {
        // SAFETY: Kotlin frees `pages` only when this buffer is no longer used, and asked for a length that is an Int.
        unsafe { jvm::new_direct_buffer(env, pages.as_mut_ptr(), pages.len()) }
    }

    fn wrapMapping(env, bytes: Handle<MappedBytes>, byte_offset: jlong, length: jint) -> JObject<'local> {
        let offset: usize = unsigned(byte_offset)?;
        let length: usize = unsigned(length)?;
        assert!(offset <= bytes.len() && length <= bytes.len() - offset);
        // SAFETY: the range lies inside `bytes`, which Kotlin frees only when this buffer has been collected. Unless
        // the mapping is writable, Kotlin hands out nothing but read-only views of the buffer.
        unsafe { jvm::new_direct_buffer(env, bytes.as_ptr().add(offset).cast_mut(), length) }
    }

    // A row that is read into a direct buffer takes this call, and the crate's form would make a second JNI call.
    fn addressOf(raw, buffer: JObject<'local>) -> jlong {
        // SAFETY: the function takes any object but null, and gives null unless that is a direct buffer.
        Ok(unsafe { sys_call!(raw, v1_4.GetDirectBufferAddress, buffer.as_raw()) } as jlong)
    }
}
