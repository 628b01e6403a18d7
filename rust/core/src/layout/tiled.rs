//! Reads permuted data in large tiles.
//!
//! A few rows of a transposed matrix touch every stored row. Reading it in order in small requests would pass
//! over the stored bytes again for each, so such requests share a tile in the checkpoint's cache.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::cache::{Cache, CacheRef, Owner};
use super::runs::Runs;
use super::strided::Strided;
use super::transposed::Transposed;
use crate::error::Result;
use crate::store::{ReadAt, checked_range};

/// For a [`Strided`], which passes over all the stored bytes for each tile.
const STRIDED_TILE_BYTES: u64 = 8 << 20;

/// After this many requests in order, and this many bytes, the rest of the tile is likely to be wanted. One request
/// says nothing about the next, however long it is, and two random rows are sometimes neighbours.
const STREAK_REQUESTS: u64 = 3;
const STREAK_BYTES: u64 = 64 << 10;

/// The key of the [`Streak`]. No tile has this number.
const STREAK: u64 = u64::MAX;

pub(super) struct Tiled {
    gathered: Box<dyn ReadAt>,
    tile_bytes: u64,
    is_sequential: bool,
    cache: CacheRef,
    owner: Owner,
}

/// The latest series of consecutive requests.
#[derive(Default)]
struct Streak {
    bytes: Range<u64>,
    requests: u64,
}

impl Streak {
    /// Says whether the streak is long, now that `request` has extended it or begun a new one.
    fn add(&mut self, request: Range<u64>) -> bool {
        if request.start != self.bytes.end {
            self.bytes.start = request.start;
            self.requests = 0;
        }
        self.bytes.end = request.end;
        self.requests += 1;
        self.requests >= STREAK_REQUESTS && self.bytes.end - self.bytes.start >= STREAK_BYTES
    }
}

impl Tiled {
    pub(super) fn new(source: &Arc<dyn ReadAt>, runs: Runs, cache: &Arc<Cache>, owner: Owner) -> Self {
        let cache = CacheRef::new(cache);
        match Transposed::new(source, &runs).filter(|_| source.is_quick_with_ranges()) {
            Some(transposed) => {
                let tile_bytes = transposed.best_read_bytes() as u64;
                Self { gathered: Box::new(transposed), tile_bytes, is_sequential: false, cache, owner }
            }
            None => {
                let gathered = Box::new(Strided::new(source, runs));
                Self { gathered, tile_bytes: STRIDED_TILE_BYTES, is_sequential: true, cache, owner }
            }
        }
    }
}

impl ReadAt for Tiled {
    fn size(&self) -> u64 {
        self.gathered.size()
    }

    fn read_at(&self, mut offset: u64, mut dst: &mut [u8]) -> Result<()> {
        let request = checked_range("a read", offset, dst.len() as u64, self.size())?;
        let cache = self.cache.get()?;
        let streak = cache.record((self.owner, STREAK), 0, || Ok(Mutex::new(Streak::default())))?;
        let is_in_order = streak.lock().add(request.clone());
        while !dst.is_empty() {
            let number = offset / self.tile_bytes;
            let tile_start = number * self.tile_bytes;
            let tile_bytes = self.tile_bytes.min(self.size() - tile_start);
            let (part, rest) = dst.split_at_mut((request.end.min(tile_start + tile_bytes) - offset) as usize);
            let is_small = request.end - request.start < tile_bytes / 2;
            if cache.contains((self.owner, number)) || (is_in_order && is_small) {
                let make = || self.gathered.read_vec("a tile", tile_start, tile_bytes);
                let tile = cache.get_or_make((self.owner, number), tile_bytes as usize, make)?;
                tile.read_at(offset - tile_start, part)?;
            } else {
                self.gathered.read_at(offset, part)?;
            }
            offset += part.len() as u64;
            dst = rest;
        }
        Ok(())
    }

    fn is_sequential(&self) -> bool {
        self.is_sequential
    }

    fn prefetch(&self, range: Range<u64>) {
        self.gathered.prefetch(range);
    }

    fn best_read_bytes(&self) -> usize {
        self.tile_bytes as usize
    }
}
