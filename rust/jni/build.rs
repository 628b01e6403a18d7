//! Links the library so that it is never unloaded.

fn main() {
    // The JVM unloads a library with its class loader, but threads that ran its code still hold its thread-local
    // destructors, and background threads may still be running it.
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
