//! Warms tensors on a slow mount as they come into use, and those after them: see
//! [`WarmOnUse::Auto`](crate::WarmOnUse::Auto).
//!
//! A call only adds ranges to a list. One thread for each checkpoint takes all that is listed and warms it, again and
//! again. So a program that maps every tensor at once gets one warming, with one set of threads and one memory budget.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::completion::Reason;
use super::extents::{Collector, Extents};
use super::loader::BLOCK_BYTES;
use super::range_set::RangeSet;
use super::{Warming, job};
use crate::catalog::Entry;
use crate::shard::{Shard, WarmSettings};
use crate::store::{DiskFile, ReadAt};
use crate::support::threads;
use crate::sys::{self, Access, Identity, Mapping};
use crate::tensor::{ReadAhead, Tensor, Usage};

/// A larger tensor is likely to be a table, of which a program uses a few rows.
const LARGE_BYTES: u64 = 256 << 20;

/// A smaller view, such as a row, takes too few reads to gain.
const LEAST_VIEW_BYTES: u64 = 1 << 20;

/// How far past a tensor it reads. The distance doubles each time that the program comes halfway.
const FIRST_DISTANCE: u64 = 32 << 20;
const LONGEST_DISTANCE: u64 = 128 << 20;

/// A view's runs are joined across gaps that the kernel's own read-ahead would cover.
const GAP_BYTES: u64 = 128 << 10;

pub(super) struct Ahead {
    this: Weak<Self>,
    settings: WarmSettings,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    files: HashMap<Identity, FileState>,
    /// What is to be warmed next.
    listed: Vec<Extents>,
    has_thread: bool,
    running: Option<Warming>,
    /// How often it has been stopped.
    stops: u64,
    distance: u64,
}

#[derive(Default)]
struct FileState {
    /// What has been listed, at any time.
    requested: RangeSet,
    /// What the program has advised to be [`Access::Random`].
    random: RangeSet,
    /// The bytes of large tensors, once they have been looked for.
    large: Option<RangeSet>,
    bypasses_cache: Option<bool>,
}

impl Ahead {
    pub(super) fn new(settings: WarmSettings) -> Arc<Self> {
        let state = Mutex::new(State { distance: FIRST_DISTANCE, ..State::default() });
        Arc::new_cyclic(|this| Self { this: this.clone(), settings, state })
    }

    /// The life of its thread.
    fn serve(&self) {
        loop {
            let mut state = self.state.lock();
            let listed = std::mem::take(&mut state.listed);
            if listed.is_empty() {
                state.has_thread = false;
                state.running = None;
                return;
            }
            let stops = state.stops;
            drop(state);

            let mut collector = Collector::default();
            for Extents { file, ranges } in listed {
                ranges.into_iter().for_each(|range| collector.add(&file, range));
            }
            let warming = job::start(collector.finish(), self.settings, sys::available_memory, Reason::Ahead);
            let mut state = self.state.lock();
            state.running = Some(warming.clone());
            let was_stopped = state.stops != stops;
            drop(state);
            if was_stopped {
                warming.cancel();
            }
            // A read that needs the bytes reports the same failure.
            let _ = warming.wait();
        }
    }
}

impl ReadAhead for Ahead {
    fn start(&self, tensor: &Tensor, usage: Usage) {
        if !tensor.is_whole() && tensor.size_in_bytes() < LEAST_VIEW_BYTES {
            return;
        }
        let stored = tensor.all_stored();
        if usage == Usage::Mapping && stored.iter().any(|stored| is_large(stored.entry())) {
            return;
        }
        let mut own = Collector::default();
        tensor.for_each_extent(GAP_BYTES, 0, &mut |file, range| own.add(file, range));
        let mut own = own.finish();
        own.retain(|extents| extents.file.is_on_slow_mount());

        let mut state = self.state.lock();
        for Extents { file, ranges } in own {
            if ranges.iter().any(|range| state.file(&file).random.overlaps(range.clone())) {
                continue;
            }
            if usage == Usage::WholeRead
                && *state.file(&file).bypasses_cache.get_or_insert_with(|| bypasses_cache(&file))
            {
                continue;
            }
            state.list(&file, &ranges);
            // What follows a view, such as the share of one rank, may be meant for another.
            let owner =
                stored.iter().find(|stored| stored.files().iter().any(|held| Arc::ptr_eq(held, &file)));
            if let Some(owner) = owner.filter(|_| tensor.is_whole()) {
                ranges.iter().for_each(|range| state.list_after(&file, range.end, owner.shard()));
            }
        }
        if !state.listed.is_empty()
            && !state.has_thread
            && let Some(this) = self.this.upgrade()
        {
            // Without a thread the list waits for the next call.
            state.has_thread = threads::spawn("tensormap-warm", move || this.serve()).is_ok();
        }
    }

    fn advise(&self, file: &DiskFile, range: Range<u64>, access: Access) {
        let mut state = self.state.lock();
        if access != Access::Random {
            return state.file(file).random.remove(range);
        }
        let is_under_way = state.file(file).requested.overlaps(range.clone()) && state.has_thread;
        state.file(file).random.extend(&[range]);
        if is_under_way {
            let running = state.stop();
            // Cancelling may log, which can call into the program.
            drop(state);
            running.inspect(Warming::cancel);
        }
    }

    fn forget(&self, file: &DiskFile, range: Range<u64>) {
        self.state.lock().file(file).requested.remove(range);
    }
}

impl State {
    fn file(&mut self, file: &DiskFile) -> &mut FileState {
        self.files.entry(file.identity()).or_default()
    }

    /// Lists what has not been requested of `ranges`.
    fn list(&mut self, file: &Arc<DiskFile>, ranges: &[Range<u64>]) {
        let requested = &mut self.file(file).requested;
        let new: Vec<_> = ranges.iter().flat_map(|range| requested.gaps_in(range.clone())).collect();
        if !new.is_empty() {
            requested.extend(&new);
            self.listed.push(Extents { file: Arc::clone(file), ranges: new });
        }
    }

    /// Lists the tensors after `start`, unless the first half of the way has been requested.
    fn list_after(&mut self, file: &Arc<DiskFile>, start: u64, shard: &Shard) {
        let distance = self.distance;
        let FileState { requested, random, large, .. } = self.file(file);
        let large = large.get_or_insert_with(|| large_tensors_in(file, shard));
        let end = ((start + distance) / BLOCK_BYTES * BLOCK_BYTES).min(file.size());
        let small = large.gaps_in(start..end).into_iter();
        let wanted = small.flat_map(|range| random.gaps_in(range));
        let new: Vec<_> = wanted.flat_map(|range| requested.gaps_in(range)).collect();
        if new.first().is_some_and(|first| first.start - start < distance / 2) {
            self.list(file, &new);
            self.distance = LONGEST_DISTANCE.min(2 * distance);
        }
    }

    /// Drops what is listed, and gives the warming to cancel. The next call that needs any of their bytes asks again.
    fn stop(&mut self) -> Option<Warming> {
        self.listed.clear();
        self.files.values_mut().for_each(|file| file.requested = RangeSet::default());
        self.distance = FIRST_DISTANCE;
        self.stops += 1;
        self.running.take()
    }
}

/// Whether copying reads would fetch again what warming has cached. Such a mount refuses a shared mapping.
fn bypasses_cache(file: &DiskFile) -> bool {
    file.descriptor().is_ok_and(|descriptor| Mapping::shared(&descriptor, 1).is_err())
}

fn is_large(entry: &Entry) -> bool {
    entry.dtype.size_in_bytes(entry.shape.iter().product()).is_some_and(|bytes| bytes > LARGE_BYTES)
}

fn large_tensors_in(file: &Arc<DiskFile>, shard: &Shard) -> RangeSet {
    let mut ranges = Vec::new();
    for entry in shard.catalog.entries.iter().filter(|entry| is_large(entry)) {
        entry.for_each_blob(&mut |blob| {
            let whole =
                shard.origins[blob.file as usize].on_disk().filter(|whole| Arc::ptr_eq(&whole.file, file));
            ranges.extend(whole.map(|whole| whole.slice(blob.offset..blob.offset + blob.length).range));
        });
    }
    RangeSet::of(ranges)
}
