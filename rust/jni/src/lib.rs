//! The JNI bridge between the `tensormap` crate and its Kotlin API.
