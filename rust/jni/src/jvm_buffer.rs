//! A JVM `ByteBuffer` as a [`Source`].
//!
//! Its bytes are copied by the JVM's own `put`, and its address is never used. So a heap buffer works too, and
//! one whose `Arena` was closed gives an error instead of a crash.

use std::sync::{Arc, PoisonError, RwLock};

use jni::Env;
use jni::ids::JMethodID;
use jni::objects::JObject;
use jni::refs::Weak;
use jni::signature::ReturnType;
use jni::sys::{jint, jvalue};
use jni::{jni_sig, jni_str};
use tensormap::{Error, ErrorKind, Source};

use crate::entry::Result;
use crate::jvm::{self, upcall};

/// Copying this much costs about as much as one call into the JVM.
const HEAD_BYTES: u64 = 8 << 10;

pub(crate) struct JvmBuffer {
    /// Kotlin's `Lifetime` keeps it reachable. A strong reference here would hold its memory for another collection.
    buffer: Weak<JObject<'static>>,
    size: u64,
    /// Kept, since the crate's checked call would look it up for each read.
    put: JMethodID,
    /// Empty outside [`with_head_copied`](Self::with_head_copied).
    head: RwLock<Vec<u8>>,
}

impl JvmBuffer {
    /// All of `buffer` up to its limit, which must not change.
    pub(crate) fn source(env: &mut Env<'_>, buffer: JObject<'_>) -> Result<Arc<Self>> {
        let class = jvm::find_class(env, c"java/nio/ByteBuffer")?;
        let size = env.call_method(&buffer, jni_str!("limit"), jni_sig!("()I"), &[])?.i()? as u64;
        let put = env.get_method_id(
            class,
            jni_str!("put"),
            jni_sig!("(ILjava/nio/ByteBuffer;II)Ljava/nio/ByteBuffer;"),
        )?;
        Ok(Arc::new(Self { buffer: env.new_weak_ref(buffer)?, size, put, head: RwLock::default() }))
    }

    /// Serves the many small reads of `parse` from one copy of the buffer's start. Later reads see the buffer itself.
    pub(crate) fn with_head_copied<T>(
        &self,
        parse: impl FnOnce() -> tensormap::Result<T>,
    ) -> tensormap::Result<T> {
        let set_head = |head| *self.head.write().unwrap_or_else(PoisonError::into_inner) = head;
        let mut head = vec![0; self.size.min(HEAD_BYTES) as usize];
        self.read_at(0, &mut head)?;
        set_head(head);
        let outcome = parse();
        set_head(Vec::new());
        outcome
    }

    fn copy(&self, env: &mut Env<'_>, offset: jint, dst: &mut [u8]) -> Result<()> {
        let collected = || Error::new(ErrorKind::Closed, "its buffer has been collected");
        let buffer = self.buffer.upgrade_local(env)?.ok_or_else(collected)?;
        // SAFETY: only the JDK's `put` below sees this buffer, and it keeps no reference to it.
        let target = unsafe { jvm::new_direct_buffer(env, dst.as_mut_ptr(), dst.len()) }?;
        let int = |i| jvalue { i };
        let arguments = [int(0), jvalue { l: buffer.as_raw() }, int(offset), int(dst.len() as jint)];
        // SAFETY: `put` is a method of ByteBuffer, and these are the types of its signature.
        unsafe { env.call_method_unchecked(target, self.put, ReturnType::Object, &arguments) }?;
        Ok(())
    }
}

impl Source for JvmBuffer {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, dst: &mut [u8]) -> tensormap::Result<()> {
        if offset.checked_add(dst.len() as u64).is_none_or(|end| end > self.size) {
            return Err(Error::new(ErrorKind::OutOfBounds, "a read passes the end of its buffer"));
        }
        if dst.is_empty() {
            return Ok(());
        }
        let range = offset as usize..offset as usize + dst.len();
        if let Some(bytes) = self.head.read().unwrap_or_else(PoisonError::into_inner).get(range) {
            dst.copy_from_slice(bytes);
            return Ok(());
        }
        upcall(ErrorKind::Closed, "its buffer can no longer be read", |env| {
            self.copy(env, offset as jint, dst)
        })
    }
}
