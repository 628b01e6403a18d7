//! Shows the library's log on standard error, if `TENSORMAP_DEBUG` asks for that.

use log::{LevelFilter, Log, Metadata, Record};

use crate::output::complain;

struct StandardError;

pub fn show_log_if_asked() {
    let is_asked = std::env::var("TENSORMAP_DEBUG")
        .is_ok_and(|value| value == "1" || value.eq_ignore_ascii_case("true"));
    if is_asked && log::set_logger(&StandardError).is_ok() {
        log::set_max_level(LevelFilter::Debug);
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
