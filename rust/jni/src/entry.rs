//! The one way into native code, which turns errors and panics into exceptions.

use std::any::Any;
use std::panic;

use jni::objects::{JClass, JThrowable, JValue};
use jni::{Env, EnvUnowned, Outcome, jni_sig, jni_str};
use tensormap::{Error, ErrorKind};

use crate::wire::Writer;

/// Declares the `@JvmStatic external` functions of a Kotlin object in `dev.tensormap.internal`.
///
/// The first parameter of each names its `&mut Env`, and its body gives a [`Result`] of the declared type.
/// Those declared `without env` make no JNI call unless they fail, which makes entering them cheaper.
macro_rules! natives {
    (object $object:ident without env; $(fn $name:ident($($argument:ident: $type:ty),* $(,)?) -> $result:ty $body:block)*) => {$(
        #[unsafe(export_name = concat!("Java_dev_tensormap_internal_", stringify!($object), "_", stringify!($name)))]
        #[allow(non_snake_case)]
        extern "system" fn $name(env: jni::EnvUnowned<'_>, _: jni::objects::JClass<'_>, $($argument: $type),*) -> $result {
            $crate::entry::enter_without_env(env, || $body)
        }
    )*};
    (object $object:ident; $(fn $name:ident($env:pat $(, $argument:ident: $type:ty)* $(,)?) -> $result:ty $body:block)*) => {$(
        #[unsafe(export_name = concat!("Java_dev_tensormap_internal_", stringify!($object), "_", stringify!($name)))]
        #[allow(non_snake_case, clippy::too_many_arguments)]
        extern "system" fn $name<'local>(
            env: jni::EnvUnowned<'local>,
            _: jni::objects::JClass<'local>,
            $($argument: $type),*
        ) -> $result {
            $crate::entry::enter(env, |$env| $body)
        }
    )*};
}

pub(crate) type Result<T> = std::result::Result<T, Failure>;

pub(crate) enum Failure {
    Core(Error),
    Jni(jni::errors::Error),
    OutOfMemory,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Core(error)
    }
}

impl From<jni::errors::Error> for Failure {
    fn from(error: jni::errors::Error) -> Self {
        Self::Jni(error)
    }
}

pub(crate) fn enter<'local, T: Default>(
    mut env: EnvUnowned<'local>,
    body: impl FnOnce(&mut Env<'local>) -> Result<T>,
) -> T {
    let failure = match env.with_env(body).into_outcome() {
        Outcome::Ok(value) => return value,
        Outcome::Err(failure) => Ok(failure),
        Outcome::Panic(payload) => Err(payload),
    };
    // If even this fails, it leaves an exception of its own pending.
    let _ = env.with_env(|env| throw(env, failure)).into_outcome();
    T::default()
}

pub(crate) fn enter_without_env<T: Default>(env: EnvUnowned<'_>, body: impl FnOnce() -> Result<T>) -> T {
    match panic::catch_unwind(panic::AssertUnwindSafe(body)) {
        Ok(Ok(value)) => value,
        outcome => enter(env, |_| outcome.unwrap_or_else(|payload| panic::resume_unwind(payload))),
    }
}

/// Has Kotlin's `Failures.create` make the exception, and throws it.
#[cold]
fn throw(env: &mut Env<'_>, failure: std::result::Result<Failure, Box<dyn Any + Send>>) -> Result<()> {
    use jni::errors::{Error::JniCall, JniError::NoMemory};

    if env.exception_check() {
        return Ok(());
    }
    let (kind, message, paths) = match &failure {
        Ok(Failure::Core(error)) => (kind_name(error.kind()), error.to_string(), error.paths()),
        Ok(Failure::OutOfMemory | Failure::Jni(JniCall(NoMemory))) => ("OutOfMemory", String::new(), &[][..]),
        Ok(Failure::Jni(error)) => ("Bug", error.to_string(), &[][..]),
        Err(panic) => {
            let text =
                panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            ("Bug", text.unwrap_or("a panic").to_owned(), &[][..])
        }
    };
    let mut details = Writer::default();
    details.text(kind).text(&message).paths(paths.iter().map(AsRef::as_ref));
    let (details, class) = (details.finish(env)?, find_own_class(env, c"dev/tensormap/internal/Failures")?);
    let signature = jni_sig!("([B)Ljava/lang/Throwable;");
    let exception =
        env.call_static_method(class, jni_str!("create"), signature, &[JValue::Object(&details)])?.l()?;
    let exception = env.cast_local::<JThrowable>(exception)?;
    Ok(env.throw(exception)?)
}

/// Finds a class with the loader of the running native. The jni crate would ask the thread's context loader, which
/// may know another copy of tensormap.
pub(crate) fn find_own_class<'local>(env: &mut Env<'local>, name: &std::ffi::CStr) -> Result<JClass<'local>> {
    let raw = env.get_raw();
    // SAFETY: `raw` is this thread's valid environment, and `name` is terminated.
    let class = unsafe { ((**raw).v1_1.FindClass)(raw, name.as_ptr()) };
    if env.exception_check() {
        return Err(jni::errors::Error::JavaException.into());
    }
    // SAFETY: FindClass returned a new local reference to a class.
    Ok(unsafe { JClass::from_raw(env, class) })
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
        _ => "Io",
    }
}

/// A position or a length from the JVM, which has no unsigned types.
pub(crate) fn unsigned<T: TryFrom<i64>>(value: impl Into<i64>) -> Result<T> {
    let value = value.into();
    T::try_from(value).map_err(|_| Error::new(ErrorKind::OutOfBounds, format!("{value} is negative")).into())
}
