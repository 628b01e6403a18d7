//! What happens when the JVM loads this library, and the natives of Kotlin's `NativeLibrary`.

use std::ffi::c_void;

use jni::sys::{self, JNI_ERR, JNI_VERSION_1_8, jint};
use jni::{Env, EnvUnowned, JavaVM, jni_sig, jni_str};
use tensormap::bridge;

use crate::entry::{self, Result};
use crate::{jvm, logging, stack};

/// It runs for each class loader that loads this copy. If it leaves an exception pending,
/// the JVM unloads the library, and `System.load` throws the exception.
#[unsafe(no_mangle)]
extern "system" fn JNI_OnLoad(vm: *mut sys::JavaVM, _: *mut c_void) -> jint {
    bridge::set_interrupt_check(jvm::is_interrupted);
    // SAFETY: the JVM passes itself.
    let connected = unsafe { JavaVM::from_raw(vm) }.with_top_local_frame(|env| -> Result<()> {
        // SAFETY: it is this thread's, and is not used after this closure.
        let env = unsafe { EnvUnowned::from_raw(env.get_raw()) };
        entry::enter_on_any_stack(&env, || {
            entry::with_env(&env, check_version)?;
            stay_loaded();
            entry::with_env(&env, logging::connect)
        });
        Ok(())
    });
    connected.map_or(JNI_ERR, |()| JNI_VERSION_1_8)
}

/// Has Kotlin compare the version that `build.rs` derived with its own. Raw addresses cross the bridge, so two sides
/// that disagree on any native must never meet.
fn check_version(env: &mut Env<'_>) -> Result<()> {
    let class = jvm::find_class(env, c"dev/tensormap/internal/jni/NativeLibrary")?;
    let version = jvm::new_byte_array(env, env!("TENSORMAP_BRIDGE_VERSION").as_bytes())?;
    env.call_static_method(class, jni_str!("checkVersion"), jni_sig!("([B)V"), &[(&version).into()])?;
    Ok(())
}

/// The JVM unloads a library with its class loader. But threads may still run its code or hold its destructors, and its
/// handler stays installed. On Linux, `build.rs` has the linker see to this.
fn stay_loaded() {
    #[cfg(any(windows, target_os = "macos"))]
    let own_code = stay_loaded as fn() as *const c_void;
    #[cfg(windows)]
    {
        use windows_sys::Win32::System::LibraryLoader::{
            GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_PIN, GetModuleHandleExW,
        };
        let flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN;
        // SAFETY: with these flags the call takes an address in a module, and writes one handle.
        unsafe { GetModuleHandleExW(flags, own_code.cast(), &mut std::ptr::null_mut()) };
    }
    // SAFETY: zeros are a valid `Dl_info`, and its name is a C string once the first call has succeeded.
    #[cfg(target_os = "macos")]
    unsafe {
        let mut library: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(own_code, &mut library) != 0 {
            libc::dlopen(library.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE);
        }
    }
}

/// The descriptor through which other class loaders load this copy. `ResidentLibrary.kt` says how.
#[cfg(target_os = "linux")]
fn open_own_file() -> jint {
    // SAFETY: zeros are a valid `Dl_info`, and its name is a C string once the first call has succeeded.
    unsafe {
        let mut library: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(open_own_file as fn() -> jint as *const c_void, &mut library) == 0 {
            return -1;
        }
        libc::open(library.dli_fname, libc::O_RDONLY | libc::O_CLOEXEC)
    }
}

#[cfg(not(target_os = "linux"))]
fn open_own_file() -> jint {
    -1
}

natives! {
    object NativeLibrary to clean up;

    fn keepFileOpen(_) -> jint {
        Ok(open_own_file())
    }
}

natives! {
    object NativeLibrary;

    fn requireStack(raw) -> () {
        stack::require(raw, stack::Need::PublicCall)
    }
}
