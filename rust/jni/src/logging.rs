//! Passes what the core logs to Kotlin's `Logging`. This library has its own copy of the `log` crate, so setting the
//! logger affects nothing else in the process.

use std::sync::{Arc, Mutex, PoisonError};

use jni::objects::{JClass, JValue};
use jni::refs::Weak;
use jni::{Env, JavaVM, jni_sig, jni_str};
use log::{Level, LevelFilter, Log, Metadata, Record};

use crate::entry::{Result, find_own_class};

/// The class is held weakly, so that its loader can be collected.
struct Bridge(Mutex<Option<Arc<Weak<JClass<'static>>>>>);

static BRIDGE: Bridge = Bridge(Mutex::new(None));

pub(crate) fn connect(env: &mut Env<'_>) -> Result<()> {
    let class = find_own_class(env, c"dev/tensormap/internal/Logging")?;
    let class = Arc::new(env.new_weak_ref(&class)?);
    *BRIDGE.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(class);
    if log::set_logger(&BRIDGE).is_ok() {
        log::set_max_level(LevelFilter::Debug);
    }
    Ok(())
}

impl Log for Bridge {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        // The jni crate logs too, also while it attaches a thread for this.
        metadata.target().starts_with("tensormap")
    }

    fn log(&self, record: &Record<'_>) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let class = self.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let (Some(class), Ok(machine)) = (class, JavaVM::singleton()) else { return };
        // A message that cannot be delivered has nowhere else to go.
        let _ = machine.attach_current_thread_for_scope(move |env| -> jni::errors::Result<()> {
            let Some(class) = class.upgrade_local(env)? else { return Ok(()) };
            let message = env.byte_array_from_slice(record.args().to_string().as_bytes())?;
            let arguments = [JValue::Bool(record.level() <= Level::Warn), JValue::Object(&message)];
            env.call_static_method(class, jni_str!("log"), jni_sig!("(Z[B)V"), &arguments).map(drop)
        });
    }

    fn flush(&self) {}
}
