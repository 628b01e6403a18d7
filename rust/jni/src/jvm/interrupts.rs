//! Tells the core whether the thread of a long call has been interrupted.

use jni::{jni_sig, jni_str};
use tensormap::ErrorKind;

use super::{find_class, upcall};

/// It leaves the thread interrupted. If the JVM cannot be asked, as while an array is pinned, the answer is no.
pub(crate) fn is_interrupted() -> bool {
    let answer = upcall(ErrorKind::Io, "the thread cannot be asked", |env| {
        let class = find_class(env, c"java/lang/Thread")?;
        let thread = env
            .call_static_method(class, jni_str!("currentThread"), jni_sig!("()Ljava/lang/Thread;"), &[])?
            .l()?;
        Ok(env.call_method(thread, jni_str!("isInterrupted"), jni_sig!("()Z"), &[])?.z()?)
    });
    answer.unwrap_or(false)
}
