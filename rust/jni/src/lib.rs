//! The JNI bridge between the `tensormap` crate and the Kotlin package `dev.tensormap.internal.jni`.
//!
//! Each module serves one Kotlin object of natives, and every native is declared with `natives!`. Text, paths and
//! structures cross as byte arrays (see `wire`), since JNI's own UTF-8 is modified and each call has a price.

#[macro_use]
mod entry;
#[macro_use]
mod jvm;

mod checkpoint;
mod handle;
mod hub;
mod jvm_buffer;
mod jvm_store;
mod load;
mod logging;
mod matmul;
mod memory;
mod metadata;
mod read;
mod stack;
mod tenso;
mod tensor;
mod verify;
mod warm;
mod wire;
mod write;
