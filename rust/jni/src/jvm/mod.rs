//! What the bridge needs of the JVM beyond the `jni` crate: calls from the core's threads, and pinned arrays.

/// Calls a function of a raw `JNIEnv` or `JavaVM`, by the version of JNI that brought it.
macro_rules! sys_call {
    ($table:expr, $version:ident.$function:ident $(, $argument:expr)*) => {
        ((**$table).$version.$function)($table $(, $argument)*)
    };
}

mod allocating;
mod deferred;
mod interrupts;
mod pinning;
mod upcall;

pub(crate) use allocating::{find_class, new_byte_array, new_direct_buffer, throw_new};
pub(crate) use deferred::when_not_pinned;
pub(crate) use interrupts::is_interrupted;
pub(crate) use pinning::with_pinned;
pub(crate) use upcall::{Thrown, upcall};
