//! Runs the built command as a user would.

mod convert;
mod diff;
mod ls;
#[cfg(target_os = "linux")]
mod mount;
mod show;
mod support;
mod usage;
mod verify;
#[cfg(target_os = "linux")]
mod warming;
