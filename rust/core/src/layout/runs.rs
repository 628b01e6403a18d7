//! The geometry of strided data: equal runs of bytes at regular steps.

use std::ops::Range;

use smallvec::SmallVec;

use crate::error::Result;
use crate::store::ReadAt;
use crate::support::interrupt;

/// The smallest page. A shorter gap holds no whole one, so fetching it costs nothing.
const PAGE_BYTES: u64 = 4 << 10;

/// The kernel cuts a prefetch short at the mount's read-ahead size, which is seldom less than this.
const HINT_BYTES: u64 = 128 << 10;

/// One axis along which runs repeat.
#[derive(Clone, Copy, Hash)]
pub(super) struct Axis {
    pub size: u64,
    /// Bytes from one index to the next, as stored.
    pub stored_step: u64,
    /// The same in the row-major result.
    pub result_step: u64,
}

pub(super) type Axes = SmallVec<[Axis; 4]>;

/// Runs that, laid end to end, make a row-major tensor.
#[derive(Clone, Hash)]
pub(crate) struct Runs {
    pub(super) start: u64,
    pub(super) run_bytes: u64,
    /// Outermost first.
    pub(super) axes: Axes,
}

impl Runs {
    /// `steps` gives the size and the stored step of each axis, outermost first.
    pub(crate) fn new(start: u64, run_bytes: u64, steps: impl IntoIterator<Item = (u64, u64)>) -> Self {
        let mut axes = Axes::new();
        for (size, stored_step) in steps {
            match axes.last_mut() {
                Some(outer) if Some(outer.stored_step) == size.checked_mul(stored_step) => {
                    outer.size *= size;
                    outer.stored_step = stored_step;
                }
                _ => axes.push(Axis { size, stored_step, result_step: 0 }),
            }
        }
        let mut result_step = run_bytes;
        for axis in axes.iter_mut().rev() {
            axis.result_step = result_step;
            result_step *= axis.size;
        }
        Self { start, run_bytes, axes }
    }

    /// The stored bytes, if they are one run.
    pub(crate) fn as_range(&self) -> Option<Range<u64>> {
        self.axes.is_empty().then(|| self.start..self.start + self.run_bytes)
    }

    pub(super) fn result_bytes(&self) -> u64 {
        self.axes.first().map_or(self.run_bytes, |axis| axis.size * axis.result_step)
    }

    /// Whether short runs are stored in another order than they are read in, as in a transposed matrix.
    pub(super) fn is_permuted(&self) -> bool {
        let steps = self.axes.iter().map(|axis| axis.stored_step).filter(|step| *step > 0);
        self.run_bytes < 512 && !steps.is_sorted_by(|outer, inner| outer >= inner)
    }

    /// Where the byte at `offset` of the result is stored.
    pub(super) fn locate(&self, offset: u64) -> u64 {
        let steps = self.axes.iter().map(|axis| offset / axis.result_step % axis.size * axis.stored_step);
        self.start + steps.sum::<u64>() + offset % self.run_bytes
    }

    /// The axes of the largest box that starts at `offset` and has at most `length` bytes, and its size in bytes.
    /// `None` if not even one run fits.
    pub(super) fn largest_box(&self, offset: u64, length: u64) -> Option<(Axes, u64)> {
        let fits = |axis: &Axis| offset.is_multiple_of(axis.result_step) && axis.result_step <= length;
        let mut axes = Axes::from_slice(&self.axes[self.axes.iter().position(fits)?..]);
        let Axis { size, result_step, .. } = axes[0];
        axes[0].size = (size - offset / result_step % size).min(length / result_step);
        let bytes = axes[0].size * result_step;
        Some((axes, bytes))
    }

    /// Hints to `source` at the pages that hold `range` of the result, and at no others.
    pub(super) fn prefetch(&self, source: &dyn ReadAt, range: Range<u64>) {
        let mut hint = |extent: Range<u64>| {
            extent.clone().step_by(HINT_BYTES as usize).try_for_each(|start| {
                source.prefetch(start..extent.end.min(start + HINT_BYTES));
                interrupt::check()
            })
        };
        let (mut offset, end) = (range.start, range.end.min(self.result_bytes()));
        while offset < end {
            let start = self.locate(offset);
            let part = match self.largest_box(offset, end - offset) {
                Some((axes, _)) => Self { start, run_bytes: self.run_bytes, axes },
                None => Self::new(start, (self.run_bytes - offset % self.run_bytes).min(end - offset), []),
            };
            if part.for_each_extent(PAGE_BYTES - 1, &mut hint).is_err() {
                return;
            }
            offset += part.result_bytes();
        }
    }

    /// Visits stored ranges that cover every run, joining runs up to `max_gap` bytes apart.
    pub(crate) fn for_each_extent(
        &self,
        max_gap: u64,
        visit: &mut dyn FnMut(Range<u64>) -> Result<()>,
    ) -> Result<()> {
        let mut axes = self.axes.clone();
        axes.sort_unstable_by_key(|axis| std::cmp::Reverse(axis.stored_step));
        // Axes that overlap are joined too, so that there are never more extents than bytes.
        let mut span = self.run_bytes;
        let mut extent_bytes = self.run_bytes;
        let mut apart = axes.len();
        for (position, axis) in axes.iter().enumerate().rev() {
            let joins =
                axis.stored_step < span || (apart == position + 1 && axis.stored_step - span <= max_gap);
            span += (axis.size - 1) * axis.stored_step;
            if joins {
                extent_bytes = span;
                apart = position;
            }
        }
        for_each_index(&axes[..apart], self.start, 0, &mut |stored, _| visit(stored..stored + extent_bytes))
    }
}

/// Visits the stored offset and the result offset of every index of `axes`.
pub(super) fn for_each_index(
    axes: &[Axis],
    stored: u64,
    result: u64,
    visit: &mut impl FnMut(u64, u64) -> Result<()>,
) -> Result<()> {
    let Some((axis, inner)) = axes.split_first() else { return visit(stored, result) };
    (0..axis.size).try_for_each(|index| {
        for_each_index(inner, stored + index * axis.stored_step, result + index * axis.result_step, visit)
    })
}
