//! The one way into native code, which turns errors and panics into exceptions.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;

use tensormap::{Error, ErrorKind};

use crate::jvm::{Env, Thrown};
use crate::stack;
use crate::wire::Writer;

/// Declares the `@JvmStatic external` functions of a Kotlin object in `dev.tensormap.internal.jni`. The body of each gives
/// a [`Result`] of the declared type.
///
/// - After `object Name;`, the first parameter of each function names its [`Env`].
/// - After `object Name without env;`, there is no such parameter.
/// - After `object Name to clean up;`, there is none either, and the functions run however little stack is left.
macro_rules! natives {
    (object $object:ident; $(fn $name:ident($env:pat $(, $argument:ident: $type:ty)* $(,)?) -> $result:ty $body:block)*) => {$(
        natives!(@export enter, $object, $name($env $(, $argument: $type)*) -> $result $body);
    )*};
    (object $object:ident without env; $(fn $name:ident($($argument:ident: $type:ty),* $(,)?) -> $result:ty $body:block)*) => {$(
        natives!(@export enter, $object, $name(_ $(, $argument: $type)*) -> $result $body);
    )*};
    (object $object:ident to clean up; $(fn $name:ident($($argument:ident: $type:ty),* $(,)?) -> $result:ty $body:block)*) => {$(
        natives!(@export enter_on_any_stack, $object, $name(_ $(, $argument: $type)*) -> $result $body);
    )*};
    (@export $enter:ident, $object:ident, $name:ident($env:pat $(, $argument:ident: $type:ty)*) -> $result:ty $body:block) => {
        #[unsafe(export_name = concat!("Java_dev_tensormap_internal_jni_", stringify!($object), "_", stringify!($name)))]
        #[allow(non_snake_case, clippy::too_many_arguments)]
        extern "system" fn $name<'local>(
            env: $crate::jvm::Env<'local>,
            _class: $crate::jvm::Object<'local>,
            $($argument: $type),*
        ) -> $result {
            $crate::entry::$enter(env, |$env| $body)
        }
    };
}

pub(crate) type Result<T> = std::result::Result<T, Failure>;

pub(crate) enum Failure {
    Core(Error),
    /// The JVM has an exception pending, which Kotlin sees when the native returns.
    Pending,
    OutOfMemory,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Core(error)
    }
}

/// Runs the body of a native, if the stack has room for it. Along with an exception, it returns a value that Kotlin
/// never sees.
#[inline]
pub(crate) fn enter<'local, T: Default>(env: Env<'local>, body: impl FnOnce(Env<'local>) -> Result<T>) -> T {
    enter_on_any_stack(env, |env| {
        stack::require(env, stack::Need::Native)?;
        body(env)
    })
}

/// Like [`enter`], for a body that needs no more stack than the JVM leaves to all native code.
#[inline]
pub(crate) fn enter_on_any_stack<'local, T: Default>(
    env: Env<'local>,
    body: impl FnOnce(Env<'local>) -> Result<T>,
) -> T {
    match panic::catch_unwind(AssertUnwindSafe(|| body(env))) {
        Ok(Ok(value)) => return value,
        Ok(Err(failure)) => throw_failure(env, &failure),
        Err(payload) => throw_panic(env, &*payload),
    }
    T::default()
}

#[cold]
fn throw_failure(env: Env<'_>, failure: &Failure) {
    match failure {
        Failure::Core(error) => {
            let cause = Thrown::behind(error);
            let kind = cause.map_or(error.kind(), Thrown::kind);
            throw(env, kind_name(kind), &error.to_string(), error.paths(), cause);
        }
        Failure::Pending => {}
        Failure::OutOfMemory => throw(env, "OutOfMemory", "", &[], None),
    }
}

#[cold]
fn throw_panic(env: Env<'_>, payload: &(dyn Any + Send)) {
    let formatted = payload.downcast_ref::<String>().map(String::as_str);
    let literal = payload.downcast_ref::<&str>().copied();
    throw(env, "Bug", formatted.or(literal).unwrap_or("a panic"), &[], None);
}

/// Has Kotlin's `Failures.create` make the exception, and throws it. An exception is pending afterwards in any case.
fn throw(env: Env<'_>, kind: &str, message: &str, paths: &[PathBuf], cause: Option<&Thrown>) {
    let create = || {
        env.check()?;
        let mut details = Writer::default();
        details.text(kind).text(message).paths(paths.iter().map(AsRef::as_ref));
        let cause = cause.map(Thrown::exception).unwrap_or_default();
        let arguments = [details.finish(env)?.as_argument(), cause.as_argument()];
        let class = env.find_class(c"dev/tensormap/internal/jni/Failures")?;
        let signature = c"([BLjava/lang/Throwable;)Ljava/lang/Throwable;";
        // SAFETY: `class` is a class, and the arguments match the signature.
        unsafe { env.call_static(class, c"create", signature, &arguments) }
    };
    match create() {
        // SAFETY: `create` returns a `Throwable`, and never null.
        Ok(exception) => unsafe { env.throw(exception) },
        Err(Failure::Pending) => {}
        // SAFETY: the class is a `Throwable`.
        Err(_) => unsafe {
            env.throw_new(c"java/lang/OutOfMemoryError", c"tensormap cannot report a failure")
        },
    }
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
pub(crate) fn unsigned<T: TryFrom<i64>>(value: impl Into<i64>) -> Result<T> {
    let value = value.into();
    T::try_from(value).map_err(|_| Error::new(ErrorKind::OutOfBounds, format!("{value} is negative")).into())
}
