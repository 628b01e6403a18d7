//! The one way into native code, which turns errors and panics into exceptions.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;

use jni::errors::Error::JniCall;
use jni::errors::JniError::NoMemory;
use jni::objects::{JObject, JThrowable};
use jni::sys::JNIEnv;
use jni::{AttachGuard, Env, EnvUnowned, jni_sig, jni_str};
use tensormap::{Error, ErrorKind};

use crate::jvm::{self, Thrown};
use crate::stack;
use crate::wire::Writer;

/// Declares the `@JvmStatic external` functions of a Kotlin object in `dev.tensormap.internal.jni`. The body of each gives
/// a [`Result`] of the declared type. Its first parameter is one of these:
///
/// - A name for its [`Env`].
/// - `raw`, for the pointer of the `sys` layer, or `_`. Both spare it the crate's count of frames, which shows in the time of a row.
///
/// After `object Name to clean up;`, the functions run however little stack is left.
macro_rules! natives {
    (object $object:ident; $(fn $name:ident $parameters:tt -> $result:ty $body:block)*) => {$(
        natives!(@export enter, $object, $name $parameters -> $result $body);
    )*};
    (object $object:ident to clean up; $(fn $name:ident $parameters:tt -> $result:ty $body:block)*) => {$(
        natives!(@export enter_on_any_stack, $object, $name $parameters -> $result $body);
    )*};
    (@export $enter:ident, $object:ident, $name:ident($env:tt $(, $argument:ident: $type:ty)* $(,)?) -> $result:ty $body:block) => {
        #[unsafe(export_name = concat!("Java_dev_tensormap_internal_jni_", stringify!($object), "_", stringify!($name)))]
        #[allow(non_snake_case, clippy::too_many_arguments)]
        extern "system" fn $name<'local>(
            env: jni::EnvUnowned<'local>,
            _class: jni::objects::JClass<'local>,
            $($argument: $type),*
        ) -> $result {
            $crate::entry::$enter(&env, || natives!(@lend $env, env, |$env| $body))
        }
    };
    (@lend _, $env:ident, $body:expr) => { natives!(@lend raw, $env, $body) };
    (@lend raw, $env:ident, $body:expr) => { $crate::entry::with_raw_env(&$env, $body) };
    (@lend $name:ident, $env:ident, $body:expr) => { $crate::entry::with_env(&$env, $body) };
}

pub(crate) type Result<T> = std::result::Result<T, Failure>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error(transparent)]
    Core(#[from] Error),
    #[error(transparent)]
    Jni(#[from] jni::errors::Error),
    /// Kotlin sees it when the native returns.
    #[error("an exception is pending")]
    Pending,
    #[error("the JVM is out of memory")]
    OutOfMemory,
}

/// Runs the body of a native, if the stack has room for it. Along with an exception, it returns a value that Kotlin
/// never sees.
#[inline]
pub(crate) fn enter<T: Default>(env: &EnvUnowned<'_>, body: impl FnOnce() -> Result<T>) -> T {
    enter_on_any_stack(env, || {
        stack::require(env.as_raw(), stack::Need::Native)?;
        body()
    })
}

/// Runs a body that needs no more stack than the JVM leaves to all native code.
#[inline]
pub(crate) fn enter_on_any_stack<T: Default>(env: &EnvUnowned<'_>, body: impl FnOnce() -> Result<T>) -> T {
    match panic::catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(value)) => return value,
        Ok(Err(failure)) => throw_failure(env, &failure),
        Err(payload) => throw_panic(env, &*payload),
    }
    T::default()
}

#[inline]
pub(crate) fn with_raw_env<T>(
    env: &EnvUnowned<'_>,
    body: impl FnOnce(*mut JNIEnv) -> Result<T>,
) -> Result<T> {
    body(env.as_raw())
}

/// The crate's own `with_env` would catch panics a second time.
#[inline]
pub(crate) fn with_env<'local, T>(
    env: &EnvUnowned<'local>,
    body: impl FnOnce(&mut Env<'local>) -> Result<T>,
) -> Result<T> {
    // SAFETY: the JVM passed it to the running native, and the guard ends before that does.
    body(unsafe { AttachGuard::from_unowned(env.as_raw()) }.borrow_env_mut())
}

#[cold]
fn throw_failure(env: &EnvUnowned<'_>, failure: &Failure) {
    match failure {
        Failure::Core(error) => {
            let cause = Thrown::behind(error);
            let kind = cause.map_or(error.kind(), |cause| cause.kind);
            throw(env, kind_name(kind), &error.to_string(), error.paths(), cause);
        }
        Failure::Pending => {}
        Failure::OutOfMemory | Failure::Jni(JniCall(NoMemory)) => throw(env, "OutOfMemory", "", &[], None),
        Failure::Jni(error) => throw(env, "Bug", &error.to_string(), &[], None),
    }
}

#[cold]
fn throw_panic(env: &EnvUnowned<'_>, payload: &(dyn Any + Send)) {
    let formatted = payload.downcast_ref::<String>().map(String::as_str);
    let literal = payload.downcast_ref::<&str>().copied();
    throw(env, "Bug", formatted.or(literal).unwrap_or("a panic"), &[], None);
}

/// Has Kotlin's `Failures.create` make the exception, and throws it, unless one is pending. One is pending afterwards in any case.
fn throw(env: &EnvUnowned<'_>, kind: &str, message: &str, paths: &[PathBuf], cause: Option<&Thrown>) {
    let create_and_throw = |env: &mut Env<'_>| -> Result<()> {
        let mut details = Writer::default();
        let details = details.text(kind).text(message).paths(paths.iter().map(AsRef::as_ref)).finish(env)?;
        let null = JObject::null();
        let arguments = [(&details).into(), cause.map_or(&null, |cause| cause.exception.as_obj()).into()];
        let class = jvm::find_class(env, c"dev/tensormap/internal/jni/Failures")?;
        let signature = jni_sig!("([BLjava/lang/Throwable;)Ljava/lang/Throwable;");
        let exception = env.call_static_method(class, jni_str!("create"), signature, &arguments)?.l()?;
        // SAFETY: `create` returns a `Throwable`.
        let exception = unsafe { JThrowable::from_raw(env, exception.into_raw()) };
        Ok(env.throw(exception)?)
    };
    let _ = with_env(env, |env| {
        if !env.exception_check() && create_and_throw(env).is_err() && !env.exception_check() {
            // SAFETY: the class is a `Throwable`.
            unsafe {
                jvm::throw_new(
                    env.get_raw(),
                    c"java/lang/OutOfMemoryError",
                    c"tensormap cannot report a failure",
                )
            };
        }
        Ok(())
    });
}

fn kind_name(kind: ErrorKind) -> &'static str {
    match kind {
        ErrorKind::MissingFile => "MissingFile",
        ErrorKind::AlreadyExists => "AlreadyExists",
        ErrorKind::Malformed => "Malformed",
        ErrorKind::Ambiguous => "Ambiguous",
        ErrorKind::DigestMismatch => "DigestMismatch",
        ErrorKind::LimitExceeded => "LimitExceeded",
        ErrorKind::TooManyMappings => "TooManyMappings",
        ErrorKind::Unsupported => "Unsupported",
        ErrorKind::UnknownTensor => "UnknownTensor",
        ErrorKind::InvalidArgument => "InvalidArgument",
        ErrorKind::OutOfBounds => "OutOfBounds",
        ErrorKind::Closed => "Closed",
        ErrorKind::Interrupted => "Interrupted",
        _ => "Io",
    }
}

/// A position or a length from the JVM, which has no unsigned types.
#[inline]
pub(crate) fn unsigned<T: TryFrom<i64>>(value: impl Into<i64>) -> Result<T> {
    let value = value.into();
    T::try_from(value).map_err(|_| negative(value).into())
}

#[cold]
fn negative(value: i64) -> Error {
    Error::new(ErrorKind::OutOfBounds, format!("{value} is negative"))
}
