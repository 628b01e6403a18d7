//! Passes what the core logs to Kotlin's `Logging`. This library has its own copy of the `log` crate, so setting the
//! logger affects nothing else in the process.

use std::ffi::CStr;
use std::sync::{Arc, Mutex, PoisonError};

use jni::Env;
use jni::objects::JClass;
use jni::refs::Weak;
use jni::{jni_sig, jni_str};
use log::{Level, LevelFilter, Log, Metadata, Record};
use tensormap::ErrorKind;

use crate::entry::Result;
use crate::jvm::{self, upcall, when_not_pinned};

/// The `Logging` class of each class loader that shares this library, the newest last. Each is held weakly, so that its
/// loader can be collected.
struct Bridge(Mutex<Vec<Arc<WeakClass>>>);

type WeakClass = Weak<JClass<'static>>;

static BRIDGE: Bridge = Bridge(Mutex::new(Vec::new()));

const CLASS: &CStr = c"dev/tensormap/internal/jni/Logging";

pub(crate) fn connect(env: &mut Env<'_>) -> Result<()> {
    let class = jvm::find_class(env, CLASS)?;
    let class = env.new_weak_ref(class)?;
    let mut classes = BRIDGE.0.lock().unwrap_or_else(PoisonError::into_inner);
    classes.retain(|class| !class.is_garbage_collected(env).unwrap_or(false));
    classes.push(Arc::new(class));
    if log::set_logger(&BRIDGE).is_ok() {
        log::set_max_level(LevelFilter::Debug);
    }
    Ok(())
}

/// The class of the loader whose call is running. On a thread of the core there is none, and the newest that lives stands in.
fn class_to_call<'local>(env: &mut Env<'local>, classes: &[Arc<WeakClass>]) -> Option<JClass<'local>> {
    if classes.len() > 1 {
        match jvm::find_class(env, CLASS) {
            Ok(class) => return Some(class),
            Err(_) => env.exception_clear(),
        }
    }
    classes.iter().rev().find_map(|class| class.upgrade_local(env).ok().flatten())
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

fn deliver(classes: &[Arc<WeakClass>], is_warning: bool, message: &str) {
    // A message that cannot be delivered has nowhere else to go.
    let _ = upcall(ErrorKind::Io, "a message cannot be logged", |env| {
        let Some(class) = class_to_call(env, classes) else { return Ok(()) };
        let message = jvm::new_byte_array(env, message.as_bytes())?;
        env.call_static_method(
            class,
            jni_str!("log"),
            jni_sig!("(Z[B)V"),
            &[is_warning.into(), (&message).into()],
        )?;
        Ok(())
    });
}
