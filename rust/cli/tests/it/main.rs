//! Runs the built command as a user would.

mod convert;
mod diff;
mod ls;
mod show;
mod support;
mod usage;
mod verify;
