//! The few JNI functions that the bridge needs, each with its failure checked.
//!
//! A call that fails leaves the JVM's exception pending, and returns [`Failure::Pending`](crate::entry::Failure). It
//! does nothing else: while an exception is pending, JNI allows little but freeing references, and if the stack or the
//! heap is full, any attempt to find out more would fail in the same way.

/// Calls an entry of the function table of a `*mut JNIEnv` or a `*mut JavaVM`.
macro_rules! jni_call {
    ($table:expr, $function:ident $(, $argument:expr)*) => {
        (**$table).$function.expect("the JVM fills every entry")($table $(, $argument)*)
    };
}

mod arrays;
mod deferred;
mod env;
mod interrupts;
mod references;
mod upcall;

pub(crate) use deferred::when_not_pinned;
pub(crate) use env::{Env, Method};
pub(crate) use interrupts::is_interrupted;
pub(crate) use references::{Array, ByteArray, Global, Object, Weak};
pub(crate) use upcall::{Thrown, remember_vm, upcall, with_attached_thread};
