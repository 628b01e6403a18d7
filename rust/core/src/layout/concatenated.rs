//! The row-major bytes of tensors that are laid side by side along one axis.
//!
//! The result is a series of *slabs*, one for each index of the axes before that one. A slab has one run of each part.

use std::ops::Range;
use std::sync::Arc;

use crate::error::Result;
use crate::store::{ReadAt, checked_range};
use crate::support::scratch::with_scratch_of;

pub(crate) struct Concatenated {
    parts: Vec<Arc<dyn ReadAt>>,
    /// Where the run of each part starts in a slab, and then the size of a slab.
    starts: Vec<u64>,
    slab_count: u64,
    is_sequential: bool,
    best_read_bytes: usize,
}

impl Concatenated {
    /// The size of each part is a multiple of `slab_count`. There is a part, and either all are empty or none.
    pub(crate) fn new(parts: Vec<Arc<dyn ReadAt>>, slab_count: u64) -> Self {
        let mut starts = vec![0];
        for part in &parts {
            starts.push(starts[starts.len() - 1] + part.size() / slab_count.max(1));
        }
        let is_sequential = parts.iter().any(|part| part.is_sequential());
        let best_read_bytes = parts.iter().map(|part| part.best_read_bytes()).max().expect("there is a part");
        Self { parts, starts, slab_count, is_sequential, best_read_bytes }
    }

    /// Whether the parts lie one after another.
    pub(crate) fn is_one_slab(&self) -> bool {
        self.slab_count == 1
    }

    /// The part that has the byte at `offset` of a slab.
    #[inline]
    pub(crate) fn part_at(&self, offset: u64) -> usize {
        self.starts[1..].partition_point(|end| *end <= offset)
    }

    /// The bytes that `part` has in a slab.
    #[inline]
    pub(crate) fn run_of(&self, part: usize) -> Range<u64> {
        self.starts[part]..self.starts[part + 1]
    }

    fn slab_bytes(&self) -> u64 {
        self.starts[self.parts.len()]
    }

    /// The parts that have some of `range`, each with those bytes in its own offsets.
    pub(crate) fn shares_of(&self, range: Range<u64>) -> impl Iterator<Item = (usize, Range<u64>)> {
        let slab_bytes = self.slab_bytes();
        let parts = match range.end.checked_sub(1).filter(|last| *last >= range.start) {
            None => 0..0,
            Some(last) if last / slab_bytes > range.start / slab_bytes => 0..self.parts.len(),
            Some(last) => self.part_at(range.start % slab_bytes)..self.part_at(last % slab_bytes) + 1,
        };
        let share = move |part| {
            let Range { start, end } = self.run_of(part);
            let before = |offset| {
                offset / slab_bytes * (end - start) + u64::clamp(offset % slab_bytes, start, end) - start
            };
            (part, before(range.start)..before(range.end))
        };
        parts.map(share).filter(|(_, share)| !share.is_empty())
    }

    /// Reads `share` of `part` into its places in `dst`, which starts at `offset` of the result.
    fn read_share(&self, part: usize, share: Range<u64>, offset: u64, dst: &mut [u8]) -> Result<()> {
        let run = self.run_of(part);
        let run_bytes = run.end - run.start;
        let place =
            |at: u64| (at / run_bytes * self.slab_bytes() + run.start + at % run_bytes - offset) as usize;
        let source = &self.parts[part];
        let length = (share.end - share.start) as usize;
        if share.start / run_bytes == (share.end - 1) / run_bytes {
            return source.read_at(share.start, &mut dst[place(share.start)..][..length]);
        }
        // The runs are neighbours in the part, so many are read at once and then spread out.
        with_scratch_of(length.min(source.best_read_bytes()), |stage| {
            let mut at = share.start;
            while at < share.end {
                let staged_bytes = stage.len().min((share.end - at) as usize);
                source.read_at(at, &mut stage[..staged_bytes])?;
                let mut staged = &stage[..staged_bytes];
                while !staged.is_empty() {
                    let (bytes, rest) =
                        staged.split_at(staged.len().min((run_bytes - at % run_bytes) as usize));
                    dst[place(at)..][..bytes.len()].copy_from_slice(bytes);
                    at += bytes.len() as u64;
                    staged = rest;
                }
            }
            Ok(())
        })
    }
}

impl ReadAt for Concatenated {
    fn size(&self) -> u64 {
        self.slab_count * self.slab_bytes()
    }

    fn read_at(&self, offset: u64, dst: &mut [u8]) -> Result<()> {
        let range = checked_range("a read", offset, dst.len() as u64, self.size())?;
        self.shares_of(range).try_for_each(|(part, share)| self.read_share(part, share, offset, dst))
    }

    fn is_sequential(&self) -> bool {
        self.is_sequential
    }

    fn best_read_bytes(&self) -> usize {
        self.best_read_bytes
    }

    /// If its first byte is cached, the others are taken to be.
    fn read_if_cached(&self, offset: u64, dst: &mut [u8]) -> Result<bool> {
        let range = checked_range("a read", offset, dst.len() as u64, self.size())?;
        if let Some((part, share)) = self.shares_of(range).next()
            && !self.parts[part].read_if_cached(share.start, &mut [0])?
        {
            return Ok(false);
        }
        self.read_at(offset, dst).map(|()| true)
    }

    fn prefetch(&self, range: Range<u64>) {
        let within = range.start..range.end.min(self.size());
        self.shares_of(within).for_each(|(part, share)| self.parts[part].prefetch(share));
    }
}
