//! Reads a tensor whose boxes lie in several files.

use std::ops::Range;
use std::sync::Arc;

use super::{Context, open_blob};
use crate::catalog::{Entry, Joined};
use crate::error::Result;
use crate::store::{ReadAt, checked_range};

pub(super) fn open(entry: &Entry, joined: &Joined, context: &Context) -> Result<Arc<dyn ReadAt>> {
    let boxes = joined.boxes.iter().map(|blob| open_blob(blob, context)).collect::<Result<_>>()?;
    // The axes after the last one that is cut are whole in every box, so they count as one large element.
    let cut_axes = joined.cuts.iter().rposition(|cuts| cuts.len() > 2).map_or(1, |axis| axis + 1);
    Ok(Arc::new(Grid {
        cuts: joined.cuts[..cut_axes].to_vec(),
        boxes,
        element_bytes: entry.dtype.block_bytes() * entry.shape[cut_axes..].iter().product::<u64>(),
        size: entry.dtype.block_bytes() * entry.shape.iter().product::<u64>(),
    }))
}

struct Grid {
    cuts: Vec<Vec<u64>>,
    boxes: Vec<Arc<dyn ReadAt>>,
    element_bytes: u64,
    size: u64,
}

impl Grid {
    /// The box that holds the byte at `offset`, and its range from that byte to the end of the box's row.
    fn run_at(&self, offset: u64) -> (&dyn ReadAt, Range<u64>) {
        let mut outer = offset / self.element_bytes;
        let mut box_number = 0;
        let mut box_stride = 1;
        let mut start = offset % self.element_bytes;
        let mut byte_stride = self.element_bytes;
        let mut row_bytes = None;
        for cuts in self.cuts.iter().rev() {
            let axis_size = cuts[cuts.len() - 1];
            let index = outer % axis_size;
            outer /= axis_size;
            let cell = cuts.partition_point(|cut| *cut <= index) - 1;
            box_number += cell * box_stride;
            box_stride *= cuts.len() - 1;
            start += (index - cuts[cell]) * byte_stride;
            byte_stride *= cuts[cell + 1] - cuts[cell];
            row_bytes.get_or_insert(byte_stride);
        }
        let row_bytes = row_bytes.expect("a grid has an axis");
        (&*self.boxes[box_number], start..(start / row_bytes + 1) * row_bytes)
    }

    /// The ranges of boxes that make up `range`, in order.
    fn runs(&self, mut range: Range<u64>) -> impl Iterator<Item = (&dyn ReadAt, Range<u64>)> {
        std::iter::from_fn(move || {
            if range.is_empty() {
                return None;
            }
            let (source, run) = self.run_at(range.start);
            let length = (run.end - run.start).min(range.end - range.start);
            range.start += length;
            Some((source, run.start..run.start + length))
        })
    }
}

impl ReadAt for Grid {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, mut dst: &mut [u8]) -> Result<()> {
        let range = checked_range("a read", offset, dst.len() as u64, self.size)?;
        self.runs(range).try_for_each(|(source, run)| {
            let part = dst.split_off_mut(..(run.end - run.start) as usize);
            source.read_at(run.start, part.expect("the runs add up to the range"))
        })
    }

    fn best_read_bytes(&self) -> usize {
        self.boxes[0].best_read_bytes()
    }

    fn prefetch(&self, range: Range<u64>) {
        self.runs(range.start..range.end.min(self.size)).for_each(|(source, run)| source.prefetch(run));
    }
}
