//! What happens when the JVM loads this library, and the natives of Kotlin's `NativeLibrary`.

use std::ffi::c_void;

use jni_sys::{JNI_ERR, JNI_VERSION_1_8, JavaVM, jint};

use crate::entry::{self, Failure, Result};
use crate::jvm::{self, Env};
use crate::{logging, stack};

/// It runs for each class loader that loads this copy. If it leaves an exception pending,
/// the JVM unloads the library, and `System.load` throws the exception.
#[unsafe(no_mangle)]
extern "system" fn JNI_OnLoad(vm: *mut JavaVM, _: *mut c_void) -> jint {
    // SAFETY: the JVM passes itself.
    unsafe { jvm::remember_vm(vm) };
    let connected = jvm::with_attached_thread(|env| {
        entry::enter_on_any_stack(env, |env| {
            check_version(env)?;
            stay_loaded();
            logging::connect(env)
        });
    });
    connected.map_or(JNI_ERR, |()| JNI_VERSION_1_8)
}

/// Has Kotlin compare the version that `build.rs` derived with its own. Raw addresses cross the bridge, so two sides
/// that disagree on any native must never meet.
fn check_version(env: Env<'_>) -> Result<()> {
    let class = env.find_class(c"dev/tensormap/internal/jni/NativeLibrary")?;
    let version = env.new_byte_array(env!("TENSORMAP_BRIDGE_VERSION").as_bytes())?;
    // SAFETY: `class` is a class, and the argument matches the signature.
    match unsafe { env.call_static(class, c"checkVersion", c"([B)V", &[version.as_argument()]) } {
        Err(Failure::Pending) => {}
        outcome => return outcome.map(drop),
    }
    let exception = env.catch();
    if env.is_instance(exception, c"java/lang/NoSuchMethodError")? {
        let message = c"it is of a later version of tensormap than the jar";
        // SAFETY: the class is a `Throwable`.
        unsafe { env.throw_new(c"java/lang/UnsatisfiedLinkError", message) };
    } else {
        // SAFETY: this was thrown before.
        unsafe { env.throw(exception) };
    }
    Err(Failure::Pending)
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

    fn keepFileOpen() -> jint {
        Ok(open_own_file())
    }
}

natives! {
    object NativeLibrary;

    fn requireStack(env) -> () {
        stack::require(env, stack::Need::PublicCall)
    }
}
