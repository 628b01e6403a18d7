//! One thread's progress through its task.
//!
//! A task is a range of positions. It consists of *runs*: items that lie side by side in one source. A run is read
//! through *windows* of whole blocks. The bytes of a window are either decoded where they lie in the guarded mapping,
//! or are first read into a *stage*, which is small enough to stay in the CPU's cache.

use std::ops::Range;
use std::time::Instant;

use super::Plan;
use super::sources::{Source, Sources};
use crate::error::Result;
use crate::support::scratch::SCRATCH_BYTES;

/// The most of the mapping that is read between two looks at the clock. If it is not cached after all, this many
/// bytes are fetched page by page.
const MAPPED_WINDOW_BYTES: usize = 32 << 10;

#[derive(Default)]
pub(super) struct Cursor {
    /// The positions that are left.
    pub task: Range<usize>,
    /// The items that are left of the current run.
    run: Range<u64>,
    /// The number of the run's source.
    source: usize,
    /// The items of the current window.
    window: Range<u64>,
    /// If the window lies in a mapping: when it was opened, and the number of its source.
    mapped_since: Option<(Instant, usize)>,
    /// The stage for a window that outgrows the one that the caller lends.
    large_stage: Vec<u8>,
}

impl Cursor {
    /// Fills `dst` with the next items of the task. `stage` must be the same memory at every call, unchanged.
    pub(super) fn read(&mut self, plan: &Plan, stage: &mut [u8], mut dst: &mut [u8]) -> Result<()> {
        let item_bytes = plan.decoding.output.item_bytes();
        while !dst.is_empty() {
            if self.run.is_empty() {
                self.start_run(plan)?;
            }
            let wanted_bytes = dst.len().min((self.run.end - self.run.start) as usize * item_bytes);
            let count = self.step(plan, stage, &mut dst[..wanted_bytes])?;
            let (filled, rest) = dst.split_at_mut(count * item_bytes);
            plan.decoding.check(self.run.start, filled)?;
            self.run.start += count as u64;
            self.task.start += count;
            dst = rest;
        }
        if self.task.is_empty() {
            self.close_window(plan, self.mapped_since.map(|_| Instant::now()));
        }
        Ok(())
    }

    #[inline]
    fn start_run(&mut self, plan: &Plan) -> Result<()> {
        self.run = plan.request.first_run(self.task.clone());
        if let Some(cold_range) = &plan.cold_range {
            cold_range.load(plan.decoding.blocks.bytes_of(self.run.clone()));
        }
        if let Sources::Parts(..) = plan.sources {
            let blocks = plan.decoding.blocks;
            let bytes = blocks.bytes_of(self.run.clone());
            let source_end;
            (self.source, source_end) = plan.sources.open_at(bytes.start)?;
            if bytes.end > source_end {
                self.run.end = blocks.item_at(source_end);
            }
        }
        Ok(())
    }

    /// Fills the start of `dst`, which lies within the run, from one window. Returns how many items that gave.
    #[inline]
    fn step(&mut self, plan: &Plan, stage: &mut [u8], dst: &mut [u8]) -> Result<usize> {
        let decoding = &plan.decoding;
        let item_bytes = decoding.output.item_bytes();
        let wanted = dst.len() >> item_bytes.ilog2();
        let first = self.run.start;
        let source = plan.sources.get(self.source);
        if !self.window.contains(&first) && !self.open_mapped_window(plan, source) {
            let window = decoding.blocks.first_blocks(self.run.clone(), plan.window_bytes);
            let bytes = decoding.blocks.bytes_of(window.clone());
            let length = (bytes.end - bytes.start) as usize;
            // Bytes that need no decoding skip the stage, unless the layout wants longer reads than `dst`.
            if decoding.is_copy() && (dst.len() >= length || length <= SCRATCH_BYTES) {
                return plan.fetch(source, bytes, dst).map(|()| wanted);
            }
            plan.fetch(source, bytes, self.stage(stage, length))?;
            self.window = window;
        }

        let count = wanted.min((self.window.end - first) as usize);
        let bytes = decoding.blocks.bytes_of(first..first + count as u64);
        let dst = &mut dst[..count * item_bytes];
        if self.mapped_since.is_none() {
            let window = decoding.blocks.bytes_of(self.window.clone());
            let staged = self.stage(stage, (window.end - window.start) as usize);
            let stored = &staged[(bytes.start - window.start) as usize..(bytes.end - window.start) as usize];
            decoding.decode(stored, first, dst);
        } else if !source.reader.read_mapped(source.own(bytes), |stored| decoding.decode(stored, first, dst))
        {
            // The mapping has failed, so the next window will be read positionally.
            self.close_window(plan, None);
            return Ok(0);
        }
        Ok(count)
    }

    /// Closes the window, and says whether the next one could be opened in the mapping.
    #[inline]
    fn open_mapped_window(&mut self, plan: &Plan, source: &Source) -> bool {
        let now = self.mapped_since.map(|_| Instant::now());
        self.close_window(plan, now);
        let blocks = plan.decoding.blocks;
        // A stretch that is partly new is better read whole, in one system call.
        let stretch = blocks.first_blocks(self.run.clone(), plan.window_bytes);
        if !plan.suits_mapping(source, blocks.bytes_of(stretch)) {
            return false;
        }
        self.window = blocks.first_blocks(self.run.clone(), MAPPED_WINDOW_BYTES);
        self.mapped_since = Some((now.unwrap_or_else(Instant::now), self.source));
        true
    }

    #[inline(always)]
    fn close_window(&mut self, plan: &Plan, now: Option<Instant>) {
        self.window = 0..0;
        if let Some(((opened, source), now)) = self.mapped_since.take().zip(now) {
            plan.note_mapped_time(plan.sources.get(source), now - opened);
        }
    }

    /// The memory for a window of `length` bytes.
    fn stage<'s>(&'s mut self, lent: &'s mut [u8], length: usize) -> &'s mut [u8] {
        if length <= lent.len() {
            return &mut lent[..length];
        }
        if self.large_stage.len() < length {
            self.large_stage = vec![0; length];
        }
        &mut self.large_stage[..length]
    }
}
