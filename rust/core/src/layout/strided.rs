//! Reads strided data as row-major bytes.
//!
//! A request is cut into boxes of whole runs. Within a box, runs that lie close together are fetched as one
//! piece, gaps included, and many pieces are fetched at once with [`ReadAt::read_ranges`].

use std::ops::Range;
use std::sync::Arc;

use super::runs::{Axes, Axis, Runs, for_each_index};
use crate::error::Result;
use crate::store::{ReadAt, checked_range};
use crate::support::scratch::{SCRATCH_BYTES, with_scratch};

/// A run this long is worth a system call of its own.
const LONG_RUN_BYTES: u64 = 16 << 10;

/// Copying a gap this long costs about as much as describing one more range to the kernel.
const MAX_GAP_BYTES: u64 = 256;

/// Pieces fetched at once.
const BATCH: usize = 1024;

pub(super) struct Strided {
    source: Arc<dyn ReadAt>,
    runs: Runs,
}

/// A contiguous stored range that holds several runs.
struct Piece {
    result: usize,
    /// How many indices of the outermost of its axes it holds.
    size: u64,
}

impl Strided {
    pub(super) fn new(source: &Arc<dyn ReadAt>, runs: Runs) -> Self {
        Self { source: Arc::clone(source), runs }
    }

    /// Where a range of the result is stored, if it lies within one run.
    fn within_one_run(&self, offset: u64, length: u64) -> Option<u64> {
        let run_bytes = self.runs.run_bytes;
        (offset < self.size() && length <= run_bytes - offset % run_bytes).then(|| self.runs.locate(offset))
    }

    fn read_box(&self, start: u64, mut axes: Axes, dst: &mut [u8]) -> Result<()> {
        let run_bytes = self.runs.run_bytes;
        axes.retain(|axis| axis.size > 1);
        axes.sort_by_key(|axis| std::cmp::Reverse(axis.stored_step));
        if run_bytes >= LONG_RUN_BYTES {
            return for_each_index(&axes, start, 0, &mut |stored, result| {
                self.source.read_at(stored, &mut dst[result as usize..][..run_bytes as usize])
            });
        }

        // A piece spans the `inner` axes whole, and `per_piece` indices of the `cut` one.
        let mut inner = Axes::new();
        let mut inner_span = run_bytes;
        let mut cut = Axis { size: 1, stored_step: 0, result_step: 0 };
        let mut per_piece = 1;
        while let Some(&axis) = axes.last().filter(|axis| axis.stored_step <= inner_span + MAX_GAP_BYTES) {
            axes.pop();
            let room =
                (SCRATCH_BYTES as u64 - inner_span).checked_div(axis.stored_step).map_or(u64::MAX, |n| n + 1);
            if room < axis.size {
                cut = axis;
                per_piece = room;
                break;
            }
            inner.insert(0, axis);
            inner_span += (axis.size - 1) * axis.stored_step;
        }
        inner.push(cut);
        // Writing in order is faster than reading in order, since the piece is in the CPU's cache.
        inner.sort_by_key(|axis| std::cmp::Reverse(if axis.size > 1 { axis.result_step } else { u64::MAX }));
        let cut_position = inner.iter().position(|axis| axis.result_step == cut.result_step).unwrap_or(0);

        with_scratch(|scratch| {
            let mut ranges = Vec::<Range<u64>>::new();
            let mut pieces = Vec::<Piece>::new();
            let mut filled = 0;
            let mut flush = |ranges: &mut Vec<Range<u64>>, pieces: &mut Vec<Piece>, filled: usize| {
                self.source.read_ranges(ranges, &mut scratch[..filled])?;
                let mut position = 0;
                for (range, piece) in ranges.drain(..).zip(pieces.drain(..)) {
                    inner[cut_position].size = piece.size;
                    spread(&inner, run_bytes as usize, &scratch[position..], &mut dst[piece.result..]);
                    position += (range.end - range.start) as usize;
                }
                Result::<()>::Ok(())
            };
            for_each_index(&axes, start, 0, &mut |stored, result| {
                for first in (0..cut.size).step_by(per_piece as usize) {
                    let size = per_piece.min(cut.size - first);
                    let stored = stored + first * cut.stored_step;
                    let span = inner_span + (size - 1) * cut.stored_step;
                    if ranges.len() == BATCH || filled + span as usize > SCRATCH_BYTES {
                        flush(&mut ranges, &mut pieces, std::mem::take(&mut filled))?;
                    }
                    ranges.push(stored..stored + span);
                    pieces.push(Piece { result: (result + first * cut.result_step) as usize, size });
                    filled += span as usize;
                }
                Ok(())
            })?;
            flush(&mut ranges, &mut pieces, filled)
        })
    }
}

/// Copies the runs of one piece to their places. `axes` is not empty.
pub(super) fn spread(axes: &[Axis], run_bytes: usize, piece: &[u8], dst: &mut [u8]) {
    let size = axes[0].size as usize;
    let stored_step = axes[0].stored_step as usize;
    let result_step = axes[0].result_step as usize;
    macro_rules! copy {
        ($length:expr) => {
            for index in 0..size {
                dst[index * result_step..][..$length]
                    .copy_from_slice(&piece[index * stored_step..][..$length]);
            }
        };
    }
    match (&axes[1..], run_bytes) {
        ([], 1) => copy!(1),
        ([], 2) => copy!(2),
        ([], 4) => copy!(4),
        ([], 8) => copy!(8),
        ([], _) => copy!(run_bytes),
        (inner, _) => (0..size).for_each(|index| {
            spread(inner, run_bytes, &piece[index * stored_step..], &mut dst[index * result_step..])
        }),
    }
}

impl ReadAt for Strided {
    fn size(&self) -> u64 {
        self.runs.result_bytes()
    }

    fn read_at(&self, mut offset: u64, mut dst: &mut [u8]) -> Result<()> {
        checked_range("a read", offset, dst.len() as u64, self.size())?;
        while !dst.is_empty() {
            let stored = self.runs.locate(offset);
            let length = dst.len() as u64;
            let largest = self.runs.largest_box(offset, length);
            let rest_of_run = self.runs.run_bytes - offset % self.runs.run_bytes;
            let bytes = largest.as_ref().map_or(rest_of_run.min(length), |(_, bytes)| *bytes);
            let (part, rest) = dst.split_at_mut(bytes as usize);
            match largest {
                Some((axes, _)) if bytes > self.runs.run_bytes => self.read_box(stored, axes, part)?,
                _ => self.source.read_at(stored, part)?,
            }
            offset += bytes;
            dst = rest;
        }
        Ok(())
    }

    fn is_sequential(&self) -> bool {
        self.source.is_sequential()
    }

    fn read_if_cached(&self, offset: u64, dst: &mut [u8]) -> Result<bool> {
        match self.within_one_run(offset, dst.len() as u64) {
            Some(stored) => self.source.read_if_cached(stored, dst),
            None => self.read_at(offset, dst).map(|()| true),
        }
    }

    fn prefetch(&self, range: Range<u64>) {
        self.runs.prefetch(&*self.source, range);
    }
}
