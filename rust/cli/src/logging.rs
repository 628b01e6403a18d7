//! Shows the library's warnings on standard error, and its whole log if `TENSORMAP_DEBUG` asks for that.

use log::{LevelFilter, Log, Metadata, Record};

use crate::output::complain;

struct StandardError;

pub fn show_log() {
    let is_asked = std::env::var("TENSORMAP_DEBUG")
        .is_ok_and(|value| value == "1" || value.eq_ignore_ascii_case("true"));
    if log::set_logger(&StandardError).is_ok() {
        log::set_max_level(if is_asked { LevelFilter::Debug } else { LevelFilter::Warn });
    }
}

/// For a command that reports the same things itself.
pub fn hide_warnings() {
    if log::max_level() == LevelFilter::Warn {
        log::set_max_level(LevelFilter::Error);
    }
}

impl Log for StandardError {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &Record<'_>) {
        complain(&format!("tensormap: {}", record.args()));
    }

    fn flush(&self) {}
}
