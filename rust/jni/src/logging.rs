//! Passes what the core logs to Kotlin's `Logging`. This library has its own copy of the `log` crate, so setting the
//! logger affects nothing else in the process.

use std::ffi::CStr;
use std::sync::{Arc, Mutex, PoisonError};

use jni_sys::jvalue;
use log::{Level, LevelFilter, Log, Metadata, Record};
use tensormap::ErrorKind;

use crate::entry::Result;
use crate::jvm::{Env, Object, Weak, upcall, when_not_pinned};

/// The `Logging` class of each class loader that shares this library, the newest last. Each is held weakly, so that its
/// loader can be collected.
struct Bridge(Mutex<Vec<Arc<Weak>>>);

static BRIDGE: Bridge = Bridge(Mutex::new(Vec::new()));

const CLASS: &CStr = c"dev/tensormap/internal/jni/Logging";

pub(crate) fn connect(env: Env<'_>) -> Result<()> {
    let class = Weak::new(env, env.find_class(CLASS)?)?;
    let mut classes = BRIDGE.0.lock().unwrap_or_else(PoisonError::into_inner);
    classes.retain(|class| is_alive(class));
    classes.push(Arc::new(class));
    if log::set_logger(&BRIDGE).is_ok() {
        log::set_max_level(LevelFilter::Debug);
    }
    Ok(())
}

/// The upcall frees the local reference again, of which a thread may hold only a few.
fn is_alive(class: &Weak) -> bool {
    upcall(ErrorKind::Io, "a class cannot be looked at", |env| Ok(class.upgrade(env).is_some()))
        .unwrap_or(true)
}

/// The class of the loader whose call is running. On a thread of the core there is none, and the newest that lives stands in.
fn class_to_call<'local>(env: Env<'local>, classes: &[Arc<Weak>]) -> Option<Object<'local>> {
    if classes.len() > 1 {
        match env.find_class(CLASS) {
            Ok(class) => return Some(class),
            Err(_) => env.catch(),
        };
    }
    classes.iter().rev().find_map(|class| class.upgrade(env))
}

impl Log for Bridge {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("tensormap")
    }

    fn log(&self, record: &Record<'_>) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let classes = self.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let is_warning = record.level() <= Level::Warn;
        let message = record.args().to_string();
        when_not_pinned(move || deliver(&classes, is_warning, &message));
    }

    fn flush(&self) {}
}

fn deliver(classes: &[Arc<Weak>], is_warning: bool, message: &str) {
    // A message that cannot be delivered has nowhere else to go.
    let _ = upcall(ErrorKind::Io, "a message cannot be logged", |env| {
        let Some(class) = class_to_call(env, classes) else { return Ok(()) };
        let message = env.new_byte_array(message.as_bytes())?;
        let arguments = [jvalue { z: is_warning.into() }, message.as_argument()];
        // SAFETY: `class` is a class, and the arguments match the signature.
        unsafe { env.call_static(class, c"log", c"(Z[B)V", &arguments) }.map(drop)
    });
}
