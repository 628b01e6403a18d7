//! Rust values that Kotlin holds by their address.

use std::marker::PhantomData;
use std::ops::Deref;

use jni::sys::jlong;

/// The address of a boxed `T`, as a `Long`.
///
/// One that arrives as an argument is alive for the whole call: Kotlin's `NativeHandle` gives the address out only
/// while it counts the call, and frees it, once, when no call is counted.
#[repr(transparent)]
pub(crate) struct Handle<T>(jlong, PhantomData<T>);

/// Lets one native free a handle of any type.
#[repr(C)]
struct Boxed<T> {
    free: unsafe fn(jlong),
    value: T,
}

impl<T: Send + Sync> Handle<T> {
    pub(crate) fn new(value: T) -> Self {
        let free = |address| {
            // SAFETY: this is the box made below, and `free` is called once for it.
            drop(unsafe { Box::from_raw(address as *mut Boxed<T>) });
        };
        Self(Box::into_raw(Box::new(Boxed { free, value })) as jlong, PhantomData)
    }
}

impl Handle<()> {
    /// Drops the value behind a handle of any type.
    pub(crate) fn free(self) {
        // SAFETY: the handle is alive, every `Boxed` starts with its `free`, and Kotlin never uses the address again.
        unsafe { (self.0 as *const unsafe fn(jlong)).read()(self.0) }
    }
}

/// What a native returns along with an exception, and Kotlin never sees.
impl<T> Default for Handle<T> {
    fn default() -> Self {
        Self(0, PhantomData)
    }
}

impl<T> Deref for Handle<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: see the type's documentation. The value is only ever shared.
        unsafe { &(*(self.0 as *const Boxed<T>)).value }
    }
}
