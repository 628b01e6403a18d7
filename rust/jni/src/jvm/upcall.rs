//! Calls from the core into the JVM, on any thread.

use std::error::Error as _;
use std::ffi::c_void;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{fmt, io, ptr};

use jni_sys::{JNI_EDETACHED, JNI_OK, JNI_VERSION_1_8, JavaVM, JavaVMAttachArgs, jint};
use tensormap::{Error, ErrorKind, bridge};

use super::{Env, Global, Object};
use crate::entry::{Failure, Result};

/// How many local references one upcall may make.
const LOCAL_REFERENCES: jint = 16;

static VM: AtomicPtr<JavaVM> = AtomicPtr::new(ptr::null_mut());

/// # Safety
///
/// `vm` is the process's JVM.
pub(crate) unsafe fn remember_vm(vm: *mut JavaVM) {
    VM.store(vm, Ordering::Release);
    bridge::set_interrupt_check(super::is_interrupted);
}

/// Runs `body`, which calls into the JVM, and leaves no local reference and no exception behind.
///
/// An exception travels through the core inside the error. The native that fails with that error throws an exception
/// of `kind` that says `problem`, with the original as its cause.
///
/// JNI forbids it while an array is pinned, so then it fails. See [`when_not_pinned`](super::when_not_pinned).
pub(crate) fn upcall<T>(
    kind: ErrorKind,
    problem: &'static str,
    body: impl FnOnce(Env<'_>) -> Result<T>,
) -> tensormap::Result<T> {
    let refusal = |reason| Error::new(kind, format!("{problem}: {reason}"));
    if bridge::is_critical() {
        return Err(refusal("an array is pinned"));
    }
    let outcome = with_attached_thread(|env| {
        // An exception that is pending already belongs to the native further up the stack.
        env.check().map_err(|_| refusal("an earlier call into the JVM failed"))?;
        let Some(_frame) = LocalFrame::push(env) else {
            env.catch();
            return Err(refusal("the JVM is out of memory"));
        };
        body(env).map_err(|failure| match failure {
            Failure::Core(error) => error,
            Failure::OutOfMemory => refusal("the JVM is out of memory"),
            Failure::Pending => match Global::new(env, env.catch()) {
                Ok(exception) => io::Error::other(Thrown { kind, problem, exception }).into(),
                Err(_) => refusal("the JVM is out of memory"),
            },
        })
    });
    outcome.unwrap_or_else(|| Err(refusal("the JVM accepts no more threads")))
}

/// An exception that an [`upcall`] caught.
#[derive(Debug)]
pub(crate) struct Thrown {
    kind: ErrorKind,
    problem: &'static str,
    exception: Global,
}

impl Thrown {
    /// The exception that caused `error`, if one did.
    pub(crate) fn behind(error: &Error) -> Option<&Self> {
        error.source()?.downcast_ref::<io::Error>()?.get_ref()?.downcast_ref()
    }

    pub(crate) fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn exception(&self) -> Object<'_> {
        self.exception.get()
    }
}

impl fmt::Display for Thrown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.problem)
    }
}

impl std::error::Error for Thrown {}

/// When dropped, frees the local references that were made during its life.
struct LocalFrame<'local>(Env<'local>);

impl<'local> LocalFrame<'local> {
    fn push(env: Env<'local>) -> Option<Self> {
        // SAFETY: the environment is valid, and `upcall` clears the exception of a failure.
        let status = unsafe { jni_call!(env.raw(), PushLocalFrame, LOCAL_REFERENCES) };
        (status == JNI_OK).then(|| Self(env))
    }
}

impl Drop for LocalFrame<'_> {
    fn drop(&mut self) {
        // SAFETY: this is the frame that `push` made, and the signature of `upcall` lets no reference out of it.
        unsafe { jni_call!(self.0.raw(), PopLocalFrame, ptr::null_mut()) };
    }
}

/// Runs `body` with the current thread's environment, unless the JVM refuses to take the thread.
pub(crate) fn with_attached_thread<T>(body: impl FnOnce(Env<'_>) -> T) -> Option<T> {
    thread_local! {
        static UNTIL_THREAD_ENDS: Attachment = const { Attachment };
    }

    let vm = VM.load(Ordering::Acquire);
    assert!(!vm.is_null(), "JNI_OnLoad runs before any native");
    let mut env: *mut c_void = ptr::null_mut();
    let mut _until_return = None;
    // SAFETY: `vm` is the JVM, and `env` can be written.
    match unsafe { jni_call!(vm, GetEnv, &raw mut env, JNI_VERSION_1_8) } {
        JNI_OK => {}
        JNI_EDETACHED => {
            env = attach(vm)?;
            // Attaching is slow, so the thread stays attached if it can. Windows runs the destructors of thread-locals
            // under its loader lock, where detaching could deadlock.
            if cfg!(windows) || UNTIL_THREAD_ENDS.try_with(|_| ()).is_err() {
                _until_return = Some(Attachment);
            }
        }
        _ => return None,
    }
    // SAFETY: this is the thread's environment, and the thread stays attached until `body` has returned.
    Some(body(unsafe { Env::from_raw(env.cast()) }))
}

/// The thread becomes a daemon, so that it does not keep the JVM from ending.
fn attach(vm: *mut JavaVM) -> Option<*mut c_void> {
    let name = c"tensormap".as_ptr().cast_mut();
    let mut arguments = JavaVMAttachArgs { version: JNI_VERSION_1_8, name, group: ptr::null_mut() };
    let mut env = ptr::null_mut();
    // SAFETY: `vm` is the JVM, which only reads `arguments`, and `env` can be written.
    let status =
        unsafe { jni_call!(vm, AttachCurrentThreadAsDaemon, &raw mut env, (&raw mut arguments).cast()) };
    (status == JNI_OK).then_some(env)
}

/// When dropped, detaches a thread that [`attach`] attached.
struct Attachment;

impl Drop for Attachment {
    fn drop(&mut self) {
        let vm = VM.load(Ordering::Acquire);
        // SAFETY: the JVM did not start this thread, and no call into the JVM is running on it.
        unsafe { jni_call!(vm, DetachCurrentThread) };
    }
}
