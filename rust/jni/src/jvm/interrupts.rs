//! Tells the core whether the thread of a long call has been interrupted.

use tensormap::ErrorKind;

use super::upcall;

/// It leaves the thread interrupted. If the JVM cannot be asked, as while an array is pinned, the answer is no.
pub(crate) fn is_interrupted() -> bool {
    let answer = upcall(ErrorKind::Io, "the thread cannot be asked", |env| {
        let class = env.find_class(c"java/lang/Thread")?;
        // SAFETY: `class` is a class, the first method returns a `Thread`, the second is one of a `Thread`'s that returns a
        // boolean, and neither takes arguments.
        unsafe {
            let thread = env.call_static(class, c"currentThread", c"()Ljava/lang/Thread;", &[])?;
            env.call_boolean(thread, env.method(class, c"isInterrupted", c"()Z")?)
        }
    });
    answer.unwrap_or(false)
}
