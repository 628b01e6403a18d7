//! Calls from the core into the JVM, on any thread.

use std::error::Error as _;
use std::{io, ptr};

use jni::objects::JThrowable;
use jni::refs::Global;
use jni::sys::{JNI_OK, JNI_VERSION_1_8, JavaVMAttachArgs};
use jni::{Env, JavaVM};
use tensormap::{Error, ErrorKind, bridge};

use crate::entry::{Failure, Result};

/// How many local references one upcall may make.
const LOCAL_REFERENCES: usize = 16;

/// Runs `body`, which calls into the JVM, and leaves no local reference and no exception behind.
///
/// An exception travels through the core inside the error. The native that fails with that error throws an exception
/// of `kind` that says `problem`, with the original as its cause.
///
/// JNI forbids it while an array is pinned, so then it fails. See [`when_not_pinned`](super::when_not_pinned).
pub(crate) fn upcall<T>(
    kind: ErrorKind,
    problem: &'static str,
    body: impl FnOnce(&mut Env<'_>) -> Result<T>,
) -> tensormap::Result<T> {
    let refusal = |reason: &str| Error::new(kind, format!("{problem}: {reason}"));
    if bridge::is_critical() {
        return Err(refusal("an array is pinned"));
    }
    let vm = JavaVM::singleton().expect("JNI_OnLoad runs before any native");
    let _until_return = attach(&vm).map_err(refusal)?;
    let outcome = vm.with_local_frame(LOCAL_REFERENCES, |env| {
        // An exception that is pending already belongs to the native further up the stack.
        if env.exception_check() {
            return Err(refusal("an earlier call into the JVM failed").into());
        }
        body(env).map_err(|failure| {
            let Some(exception) = env.exception_occurred() else { return failure };
            env.exception_clear();
            let thrown = env.new_global_ref(exception).map(|exception| Thrown { kind, problem, exception });
            thrown.map_or(Failure::OutOfMemory, |thrown| Error::from(io::Error::other(thrown)).into())
        })
    });
    outcome.map_err(|failure| match failure {
        Failure::Core(error) => error,
        other => refusal(&other.to_string()),
    })
}

/// An exception that an [`upcall`] caught.
#[derive(Debug, thiserror::Error)]
#[error("{problem}")]
pub(crate) struct Thrown {
    pub kind: ErrorKind,
    problem: &'static str,
    pub exception: Global<JThrowable<'static>>,
}

impl Thrown {
    /// The exception that caused `error`, if one did.
    pub(crate) fn behind(error: &Error) -> Option<&Self> {
        error.source()?.downcast_ref::<io::Error>()?.get_ref()?.downcast_ref()
    }
}

/// Attaches a thread of the core as a daemon, which the crate cannot do, so that it does not keep the JVM from ending.
///
/// Attaching is slow, so the thread stays attached if it can, and otherwise until the result is dropped.
fn attach(vm: &JavaVM) -> std::result::Result<Option<Attachment>, &'static str> {
    thread_local! {
        static UNTIL_THREAD_ENDS: Attachment = const { Attachment };
    }

    if vm.is_thread_attached().unwrap_or(false) {
        return Ok(None);
    }
    let name = c"tensormap".as_ptr().cast_mut();
    let mut arguments = JavaVMAttachArgs { version: JNI_VERSION_1_8, name, group: ptr::null_mut() };
    // SAFETY: the JVM only reads `arguments`, and writes one pointer.
    let status = unsafe {
        sys_call!(
            vm.get_raw(),
            v1_4.AttachCurrentThreadAsDaemon,
            &mut ptr::null_mut(),
            (&raw mut arguments).cast()
        )
    };
    if status != JNI_OK {
        return Err("the JVM accepts no more threads");
    }
    // Windows runs the destructors of thread-locals under its loader lock, where detaching could deadlock.
    Ok((cfg!(windows) || UNTIL_THREAD_ENDS.try_with(|_| ()).is_err()).then(|| Attachment))
}

/// When dropped, detaches a thread that [`attach`] attached.
struct Attachment;

impl Drop for Attachment {
    fn drop(&mut self) {
        let Ok(vm) = JavaVM::singleton() else { return };
        // SAFETY: the JVM did not start this thread, and no call into the JVM is running on it.
        unsafe { sys_call!(vm.get_raw(), v1_1.DetachCurrentThread) };
    }
}
