//! For tests that count cached pages, which the system may take back at any moment. The command's tests use it too.
//!
//! Reclaim only ever takes pages away, so finding too many always fails. Finding too few fails too, unless the kernel runs
//! DAMON, which takes pages although memory is plentiful. The test cannot tell then, and is reported as skipped.

use std::cell::Cell;

use crate::skip::skip;

/// Compares a count of what is still cached, in any unit.
#[track_caller]
pub fn assert_cached(found: u64, expected: u64) {
    assert!(found <= expected, "{found} is cached, which is more than {expected}");
    if found < expected {
        blame_reclaim(&format!("{found} is cached, which is less than {expected}"));
    }
}

/// For a result that would be right if the system had taken pages back.
#[track_caller]
pub fn blame_reclaim(finding: &str) {
    thread_local!(static IS_SKIPPED: Cell<bool> = const { Cell::new(false) });
    assert!(runs_damon(), "{finding}");
    if !IS_SKIPPED.replace(true) {
        skip(&format!("{finding}, and DAMON may have taken the pages"));
    }
}

fn runs_damon() -> bool {
    std::fs::read_to_string("/sys/kernel/mm/damon/admin/kdamonds/0/state")
        .is_ok_and(|state| state.trim() == "on")
}
