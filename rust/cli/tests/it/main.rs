//! Runs the built command as a user would.

mod convert;
#[cfg(unix)]
mod damage;
#[cfg(unix)]
mod descriptors;
mod diff;
mod folders;
mod folding;
mod gguf;
mod info;
mod ls;
#[cfg(target_os = "linux")]
mod mount;
mod quantized;
#[cfg(target_os = "linux")]
#[path = "../../../core/tests/it/reclaim.rs"]
mod reclaim;
mod released;
#[cfg(target_os = "linux")]
mod sandbox;
mod show;
#[cfg(target_os = "linux")]
#[path = "../../../core/tests/it/skip.rs"]
mod skip;
mod support;
#[cfg(target_os = "linux")]
mod terminal;
mod usage;
mod verify;
#[cfg(target_os = "linux")]
mod warming;
mod warnings;
