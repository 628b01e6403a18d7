//! For tests that count cached pages, which the system may take back at any moment. The command's tests use it too.

use std::panic::{RefUnwindSafe, catch_unwind};

/// Runs `test`, and again if it failed while the system was reclaiming pages, or filling in a huge page by itself.
pub fn despite_reclaim(test: impl Fn() + RefUnwindSafe) {
    for _ in 0..3 {
        let before = reclaimed();
        match catch_unwind(&test) {
            Ok(()) => return,
            Err(failure) if reclaimed() == before => std::panic::resume_unwind(failure),
            Err(_) => {}
        }
    }
    test();
}

fn reclaimed() -> Vec<String> {
    let counters = std::fs::read_to_string("/proc/vmstat").unwrap_or_default();
    counters
        .lines()
        .filter(|line| line.starts_with("pgsteal") || line.starts_with("thp_collapse_alloc"))
        .map(String::from)
        .collect()
}
