//! Keeps one warming within the memory that was available when it started.

use parking_lot::Mutex;

use crate::sys::Room;

/// One part in this many is left for the rest of the program.
const RESERVE: u64 = 10;

pub(super) struct Budget(Mutex<Vec<Room>>);

impl Budget {
    pub(super) fn new(mut rooms: Vec<Room>) -> Self {
        for room in &mut rooms {
            room.free -= room.free / RESERVE;
            room.cache -= room.cache / RESERVE;
        }
        Self(Mutex::new(rooms))
    }

    /// Notes selected bytes that are cached already. They must not make way for the others.
    pub(super) fn keep(&self, bytes: u64) {
        for room in self.0.lock().iter_mut() {
            room.cache = room.cache.saturating_sub(bytes);
        }
    }

    /// Takes `bytes`, if they fit under every limit.
    pub(super) fn take(&self, bytes: u64) -> bool {
        let mut rooms = self.0.lock();
        if rooms.iter().any(|room| room.free.saturating_add(room.cache) < bytes) {
            return false;
        }
        for room in rooms.iter_mut() {
            room.cache -= bytes.saturating_sub(room.free);
            room.free = room.free.saturating_sub(bytes);
        }
        true
    }

    /// Notes bytes that another warming brought in meanwhile. They took memory as ours do.
    pub(super) fn yield_to_other(&self, bytes: u64) {
        self.take(bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_limit_decides_and_cached_bytes_do_not_make_way() {
        let budget = Budget::new(vec![Room { free: 10_000, cache: 0 }, Room { free: 100, cache: 200 }]);
        assert!(!budget.take(271));
        budget.keep(1000);
        assert!(!budget.take(91));
        assert!(budget.take(90));
        assert!(!budget.take(1));
    }
}
