//! The natives of Kotlin's `NativeMemory`: memory that both sides can reach.

use std::marker::PhantomData;

use jni::objects::JByteBuffer;
use jni::sys::{jint, jlong};
use memmap2::{MmapMut, MmapRaw};
use tensormap::MappedBytes;

use crate::entry::{Failure, unsigned};
use crate::handle::Handle;

/// Where some `T`s start in a direct buffer, as a `Long`.
///
/// Kotlin passes one only with a count that it has checked against the buffer, which it keeps reachable for the
/// call and does not touch meanwhile.
#[repr(transparent)]
pub(crate) struct Address<T>(jlong, PhantomData<T>);

impl<T: bytemuck::Pod> Address<T> {
    /// Must not outlive the native call.
    pub(crate) fn slice<'call>(self, count: jint) -> &'call mut [T] {
        let start = self.0 as *mut T;
        assert!(!start.is_null() && start.is_aligned() && count >= 0);
        // SAFETY: see the type's documentation; any bits are a valid `T`.
        unsafe { std::slice::from_raw_parts_mut(start, count as usize) }
    }
}

natives! {
    object NativeMemory;

    fn free(_, handle: Handle<()>) -> () {
        handle.free();
        Ok(())
    }

    fn allocate(_, length: jint) -> Handle<MmapRaw> {
        let pages = MmapMut::map_anon(unsigned(length)?).map_err(|_| Failure::OutOfMemory)?;
        Ok(Handle::new(pages.into()))
    }

    fn wrapAllocation(env, pages: Handle<MmapRaw>) -> JByteBuffer<'local> {
        // SAFETY: Kotlin frees `pages` only when this buffer is no longer used, and asked for a length that is an Int.
        Ok(unsafe { env.new_direct_byte_buffer(pages.as_mut_ptr(), pages.len()) }?)
    }

    fn wrapMapping(env, bytes: Handle<MappedBytes>, byte_offset: jlong, length: jint) -> JByteBuffer<'local> {
        let (offset, length): (usize, usize) = (unsigned(byte_offset)?, unsigned(length)?);
        assert!(offset <= bytes.len() && length <= bytes.len() - offset);
        // SAFETY: the range lies inside `bytes`, which Kotlin frees only when this buffer has been collected. Unless
        // the mapping is writable, Kotlin hands out nothing but read-only views of the buffer.
        Ok(unsafe { env.new_direct_byte_buffer(bytes.as_ptr().add(offset).cast_mut(), length) }?)
    }

    fn addressOf(env, buffer: JByteBuffer<'local>) -> jlong {
        Ok(env.get_direct_buffer_address(&buffer).map_or(0, |address| address as jlong))
    }
}
